"""The whole job through the command line, beside another checkout's, on one server with a tenth of the edges hidden."""

import argparse
import re
from pathlib import Path

import numpy as np
import pandas as pd
from common import job, scratch_home
from graphs import whole_graph
from synthetic import bulk_import

from kg_neo4j.datasets.folds import hide

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("sizes", nargs="+", help="numbers of edges to generate, or dense:EDGES")
parser.add_argument("--other", type=Path, help="a checkout to compare with")
parser.add_argument("--times", type=int, default=1, help="the best of so many runs counts")
arguments = parser.parse_args()


print("| Edges | Checkout | Seconds | Pull, fit, predict, write | GB | Found among as many best | Estimate |")
for size in arguments.sizes:
    kind, colon, edges = size.rpartition(":")
    graph, hidden = hide(whole_graph(f"{kind}{colon}{float(edges) / 0.9}"), 0.1, 0)
    with scratch_home() as home:
        bulk_import(graph, home)
        job(Path.cwd(), home, "inspect")  # Warms the server.
        for number, checkout in enumerate(filter(None, [arguments.other, Path(__file__).parents[1]])):
            models = "--model-dir", home / f"models{number}"
            runs = []
            for _ in range(arguments.times):
                job(checkout, home, "undo", "--all", "--yes")
                runs.append(job(checkout, home, "complete", "--yes", "--retrain", *models))
            estimate = re.search("about .* GB", (home / "log").read_text())[0]
            result, seconds, memory = min(runs, key=lambda run: run[1])
            best = "--min-confidence", "0", "--max-edges", str(len(hidden)), "--output", home / f"best{number}.csv"
            job(checkout, home, "complete", "--dry-run", *best, *models)
            rows = pd.read_csv(best[-1])
            triples = graph.triples_of(rows["source"], rows["type"], rows["target"])
            found = np.isin(graph.pack(*triples.T), graph.pack(*hidden.T)).sum() / len(hidden)
            steps = ", ".join(f"{each:.1f}" for each in result["seconds"].values())
            row = f"{len(graph.triples):,}", checkout.name, f"{seconds:.1f}", steps, f"{memory:.2f}", f"{found:.3f}"
            print("|", " | ".join([*row, estimate]), "|", flush=True)
