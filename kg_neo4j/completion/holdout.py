"""Which edges to hold out, so that the ranker has true examples of missing edges to learn from."""

from dataclasses import dataclass

import numpy as np

from kg_neo4j.graph.folds import positions, together
from kg_neo4j.graph.schema import Schema

SHARE_RANGE = (0.03, 0.1)
ENOUGH_OF_A_TYPE = 5_000
ENOUGH_IN_ALL = 10_000
MOST_FOLDS = 10


@dataclass(frozen=True)
class Holdout:
    share: np.ndarray
    """Of each type, in each fold. A large type gives a smaller share, which keeps a fold close to the whole graph."""
    together: np.ndarray
    """For each type, the share of its held-out edges that go with their twins."""
    folds: list[np.ndarray]
    """For each fold, a mark on the edges that it holds out. No edge is in two."""


def hold_out(schema: Schema, seed: int) -> Holdout:
    graph = schema.graph
    share = np.clip(ENOUGH_OF_A_TYPE / np.maximum(graph.counts, 1), *SHARE_RANGE)
    paired = together(schema.twinned)
    fold = (positions(graph, seed, paired) / share[graph.triples[:, 1]]).astype(int)
    count = int(np.clip(round(ENOUGH_IN_ALL / (share @ graph.counts)), 1, MOST_FOLDS))
    return Holdout(share, paired, [fold == number for number in range(count)])
