"""On a large graph, only the more promising suggestions become candidates, since describing one is slow.

The fold shows which buckets of suggestions often hold held-out edges. Each type keeps its best buckets.
"""

from dataclasses import dataclass

import numpy as np

from kg_neo4j.completion.candidates.generate import BUCKETS_A_SOURCE, LEVELS, Suggestions
from kg_neo4j.graph.graph import Graph

ALL_KEPT = 1_500_000
"""Up to this many suggestions are all kept."""
KEPT_AN_EDGE = 0.75
PRIOR_WEIGHT = 3
"""How many held-out edges the other types' experience with a bucket counts for."""


@dataclass(frozen=True)
class Pruning:
    passes: np.ndarray
    """For each type and bucket."""

    def __call__(self, triples: np.ndarray, buckets: np.ndarray) -> np.ndarray:
        return self.passes[triples[:, 1], buckets]


def fit_pruning(graph: Graph, fold: Suggestions, sampled: np.ndarray, n_sources: int) -> Pruning | None:
    """`fold` has the share `sampled` of each type's suggestions, made without some of `graph`'s edges."""
    types = fold.triples[:, 1].astype(np.int64)
    if (np.bincount(types, minlength=graph.n_types) / sampled).sum() <= ALL_KEPT:
        return None
    n_buckets = n_sources * BUCKETS_A_SOURCE
    cells = types * n_buckets + fold.buckets
    counts = np.bincount(cells, minlength=graph.n_types * n_buckets).reshape(-1, n_buckets)
    held = np.bincount(cells[graph.has(fold.triples)], minlength=counts.size).reshape(counts.shape)

    # All types' rate for a bucket, scaled to the type and to how its query asked, and then the type's own rate.
    usual = (held.sum(0) + 0.1) / (counts.sum(0) + 100)
    found = held.reshape(-1, LEVELS).sum(1) + PRIOR_WEIGHT
    expected = (counts * usual).reshape(-1, LEVELS).sum(1) + PRIOR_WEIGHT
    prior = usual * (found / expected).repeat(LEVELS).reshape(counts.shape)
    rate = (held + PRIOR_WEIGHT) / (counts + PRIOR_WEIGHT / prior)

    order = np.argsort(-rate, 1, kind="stable")
    sizes = np.take_along_axis(counts / sampled[:, None], order, 1)
    allowed = graph.counts * max(KEPT_AN_EDGE, ALL_KEPT / len(graph.triples))
    passes = np.empty(counts.shape, bool)
    np.put_along_axis(passes, order, sizes.cumsum(1) - sizes / 2 <= allowed[:, None], 1)
    return Pruning(passes)
