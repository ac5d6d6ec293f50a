"""Filtered test MRR of models with their default settings, through the command line."""

import argparse
import json
from pathlib import Path

from common import COMMAND, run

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folders", type=Path, nargs="+", help="each with train, valid and test triples")
parser.add_argument("--models", nargs="+", default=["transe", "transh", "transr", "distmult", "complex", "rotate"])
arguments, options = parser.parse_known_args()  # Any others go to `evaluate`.

print("| Model | Data | MRR | Mean over types | Hits@1 | Hits@10 | Most popular: MRR | Seconds |")
for model in arguments.models:
    for folder in arguments.folders:
        output, seconds = run(*COMMAND, "evaluate", folder, "--model", model, "--json", *options)
        result = json.loads(output)
        shares = [
            result["mrr"],
            result["mrr_over_types"],
            result["hits_at_1"],
            result["hits_at_10"],
            result["baseline"]["mrr"],
        ]
        print(
            f"| {model} | {folder.name} | {' | '.join(f'{share:.3f}' for share in shares)} | {seconds:.0f} |",
            flush=True,
        )
