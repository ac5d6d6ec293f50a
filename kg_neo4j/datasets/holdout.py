"""Which edges to hold out, so that the ranker has true examples of missing edges to learn from."""

from dataclasses import dataclass

import numpy as np
lazy from scipy.sparse import csr_array

from kg_neo4j.datasets.folds import positions, together
from kg_neo4j.graph.graph import Graph
from kg_neo4j.graph.schema import Schema
from kg_neo4j.runtime.arrays import pair_keys
from kg_neo4j.runtime.hashing import uniform

SHARE_RANGE = (0.03, 0.1)
ENOUGH_OF_A_TYPE = 5_000
ENOUGH_IN_ALL = 10_000
MORE_WITH_PROPERTIES = 1.5
"""They double the ranker's inputs, so it needs more examples."""
MOST_FOLDS = 10
MOST_IN_ALL = 60_000
FACTS_AT_ONCE = 20_000


@dataclass(frozen=True)
class Holdout:
    share: np.ndarray
    """Of each type, in each fold. A large type gives a smaller share, which keeps a fold close to the whole graph."""
    together: np.ndarray
    """For each type, the share of its held-out edges that go with their inverse edges."""
    folds: list[np.ndarray]
    """For each fold, a mask of the edges that it holds out. No edge is in two."""
    sampled: np.ndarray
    """For each type, the share of its pairs of nodes that a fold looks at. It is 1 unless the graph is large."""

    def samples(self, triples: np.ndarray) -> np.ndarray:
        """A mask of the edges, held out or not, whose pairs those are."""
        if self.sampled.min() == 1:
            return np.ones(len(triples), bool)
        heads, types, tails = triples.T
        return uniform(pair_keys(heads, tails)) < self.sampled[types]


def hold_out(schema: Schema, seed: int) -> Holdout:
    graph = schema.graph
    share = np.clip(ENOUGH_OF_A_TYPE / np.maximum(graph.counts, 1), *SHARE_RANGE)
    paired = together(schema.inverse_share)
    fold = (positions(graph, seed, paired) / share[graph.triples[:, 1]]).astype(int)
    fold[~graph.is_target[graph.triples[:, 1]]] = -1
    held = share * graph.counts * graph.is_target
    count = count_folds(held.sum(), bool(graph.properties.used))
    return Holdout(share, paired, [fold == number for number in range(count)], _sampled(held))


def count_folds(held_by_one: float, has_properties: bool) -> int:
    """How many folds give the ranker enough examples, if each holds out so many edges."""
    enough = ENOUGH_IN_ALL * (MORE_WITH_PROPERTIES if has_properties else 1)
    return int(np.clip(round(enough / max(held_by_one, 1)), 1, MOST_FOLDS))


def traces_of(graph: Graph, held: np.ndarray) -> np.ndarray:
    """A mask of the edges that are only there because of the `held` ones, and that a missing edge would not have.

    A fact's two ends share the chunk that it was found in, and a folded edge has its two legs.
    """
    is_trace = ~graph.is_target[graph.triples[:, 1]]
    if not is_trace.any():
        return is_trace
    traces = graph.triples[is_trace]
    ends = np.append(traces[:, 0], traces[:, 2])
    beyond = np.append(traces[:, 2], traces[:, 0])
    touches = csr_array((np.ones(len(ends), bool), (ends, beyond)), (graph.n_nodes,) * 2)

    def pairs_beside(facts: np.ndarray) -> np.ndarray:
        """The keys of each end of a fact with each node that both of its ends touch."""
        found = [np.empty(0, np.int64)]
        for some in np.array_split(facts, 1 + len(facts) // FACTS_AT_ONCE):
            rows, shared = touches[some[:, 0]].multiply(touches[some[:, 2]]).nonzero()
            found += [pair_keys(some[rows, end], shared) for end in (0, 2)]
        return np.concatenate(found)

    only_held = np.setdiff1d(pairs_beside(graph.triples[held]), pairs_beside(graph.triples[~held & ~is_trace]))
    return is_trace & np.isin(pair_keys(graph.triples[:, 0], graph.triples[:, 2]), only_held)


def _sampled(held: np.ndarray) -> np.ndarray:
    """The shares that leave `MOST_IN_ALL` of the `held` edges, taken from the largest types first."""
    ordered = np.sort(held)
    most = ((MOST_IN_ALL - ordered.cumsum() + ordered) / np.arange(len(held), 0, -1)).max()
    return np.ones(len(held)) if held.sum() <= MOST_IN_ALL else most / np.maximum(held, most)
