"""Add 1% of the edges again and again, and compare each update's time and accuracy with a full run's."""

import argparse
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
from common import COMMAND, EDGE, loaded, run

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("graph", type=Path)
parser.add_argument("--steps", type=int, default=10)
parser.add_argument("--compare", type=int, nargs="*", default=[1, 10], help="the steps at which to run in full too")
arguments = parser.parse_args()

with loaded(arguments.graph, share=0.1 + 0.009 * arguments.steps) as (driver, absent, home):
    absent = absent.to_frame(False, EDGE).sample(frac=1, random_state=0)
    size = round(len(absent) * 0.009 / (0.1 + 0.009 * arguments.steps))

    def measure(name, *options):
        """The edges that are still absent count as the missing ones."""
        output, seconds = run(*COMMAND, "complete", "--yes", "--json", *options)
        result = json.loads(output)
        saved = options[options.index("--model-dir") :] if options else ()
        best = best_predictions(saved)
        pairwise = [row["type"] for row in result["types"] if row["once_per_pair"]]
        mirrored = absent[absent["type"].isin(pairwise)][EDGE[::-1]]
        true = pd.MultiIndex.from_frame(best[EDGE]).isin(list(map(tuple, np.vstack([absent, mirrored]))))
        sure = best["confidence"] >= 0.5
        print(
            f"| {name} | {result['fit']} | {seconds:.1f} | {result['written']:,} | {true.mean():.3f} "
            f"| {best['confidence'][sure].mean():.3f} | {true[sure].mean():.3f} | {result['seconds']}",
            flush=True,
        )

    def best_predictions(options):
        run(*COMMAND, "predict", "--top", len(absent), "--output", home / "best.csv", "--json", *options)
        return pd.read_csv(home / "best.csv", dtype=str, keep_default_na=False).astype({"confidence": float})

    print("| Step | Fit | Seconds | Written | Found among as many best | Said | True |")
    measure(0)
    for step in range(1, arguments.steps + 1):
        added, absent = absent[:size], absent[size:]
        added.to_csv(home / "added.csv", index=False)
        run(*COMMAND, "load", arguments.graph / "nodes.csv.gz", home / "added.csv")
        if step in arguments.compare:
            measure(step)
            measure(f"{step}, in full", "--dry-run", "--model-dir", home / "full")
            shutil.rmtree(home / "full")
        else:
            output, seconds = run(*COMMAND, "complete", "--json")
            print(
                f"| {step} | {json.loads(output)['fit']} | {seconds:.1f} | {json.loads(output)['written']:,} |",
                flush=True,
            )
