"""Turn Debian's package list into nodes.csv and edges.csv: `apt-cache dumpavail | python debian.py FOLDER`."""

import argparse
import re
import sys
from email.parser import HeaderParser
from pathlib import Path

import pandas as pd

LINKS = "Depends Pre-Depends Recommends Suggests Conflicts Breaks Replaces Provides Enhances"

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
folder, rows = parser.parse_args().folder, []
for fields in map(HeaderParser().parsestr, sys.stdin.read().strip().split("\n\n")):
    ends = [
        (link.upper().replace("-", "_"), "Package", name)
        for link in LINKS.split()
        for name in re.findall(r"(?:^|[,|])\s*([^\s:(,|]+)", fields.get(link, ""))
    ]
    ends += [("TAGGED", "Tag", tag.strip()) for tag in fields.get("Tag", "").split(",")]
    ends += [("SECTION", "Section", fields["Section"]), ("MAINTAINED_BY", "Maintainer", fields["Maintainer"])]
    ends += [("BUILT_FROM", "Source", fields.get("Source", fields["Package"]).split()[0])]
    rows += [(f"Package:{fields['Package']}", kind, f"{label}:{name}") for kind, label, name in ends if name]
edges = pd.DataFrame(rows, columns=["source", "type", "target"]).drop_duplicates()
ids = pd.concat([edges["source"], edges["target"]]).drop_duplicates()
folder.mkdir(exist_ok=True)
pd.DataFrame({"id": ids, "labels": ids.str.partition(":")[0]}).to_csv(folder / "nodes.csv", index=False)
edges.to_csv(folder / "edges.csv", index=False)
print(f"{len(ids):,} nodes and {len(edges):,} edges")
