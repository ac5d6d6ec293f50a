"""Tell CoDEx's test triples from its verified false ones, by a confidence threshold chosen on valid."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from kg_neo4j.completion.live import Live
from kg_neo4j.completion.pipeline import Completion
from kg_neo4j.graph.files import read_triples
from kg_neo4j.graph.splits import read_split
from kg_neo4j.settings import Training

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folders", type=Path, nargs="+", help="each with valid_negatives and test_negatives too")
for folder in parser.parse_args().folders:
    split = read_split(folder, 0)
    live, scored = Live(Completion(split.train, Training()).predict()), {}
    for name, true in (("valid", split.valid), ("test", split.test)):
        false = read_triples(folder / f"{name}_negatives.tsv.gz").triples(pd.Index(split.names), split.whole.types)
        confidence, scores = live.score(np.vstack([true, false]))
        # The ranker's score orders the many whose confidence rounds to 0.
        scored[name] = confidence + 1e-5 * scores.clip(-40, 40), np.arange(len(confidence)) < len(true)
    (valid, valid_truth), (test, truth) = scored.values()
    bar = max(np.unique(valid), key=lambda bar: np.mean((valid >= bar) == valid_truth))
    print(
        f"{folder.name}: accuracy {np.mean((test >= bar) == truth):.3f}, AUC {roc_auc_score(truth, test):.3f}. "
        f"At 0.5 or more: {np.mean(test[truth] >= 0.5):.1%} of the true, "
        f"{np.mean(test[~truth] >= 0.5):.1%} of the false.",
        flush=True,
    )
