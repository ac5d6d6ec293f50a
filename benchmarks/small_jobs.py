"""The whole job on small graphs with properties: the first run after installing, a later one, and one without them."""

import argparse
import os
from pathlib import Path

from common import COMMAND, job, run, scratch_home

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folders", type=Path, nargs="+", help="with nodes.parquet and edges.parquet")


def complete(*options):
    job(Path.cwd(), home, "undo", "--all", "--yes")
    _, seconds, memory = job(Path.cwd(), home, "complete", "--yes", "--retrain", *options)
    return f"{seconds:.1f} s, {memory:.2f} GB"


print("| Graph | First run | Later run | Without properties |")
for folder in parser.parse_args().folders:
    with scratch_home() as home:
        run(*COMMAND, "db", "start")
        run(*COMMAND, "load", folder / "nodes.parquet", folder / "edges.parquet")
        os.environ.pop("NUMBA_CACHE_DIR", None)
        complete()  # Warms the server.
        os.environ["NUMBA_CACHE_DIR"] = str(home / "compiled")
        print(f"| {folder.name} | {complete()} | {complete()} | {complete('--no-properties')} |", flush=True)
