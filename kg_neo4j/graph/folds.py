"""Choose held-out edges by a hash of their identity, so that the choice holds still as a graph grows."""

import numpy as np

from kg_neo4j.graph.graph import Graph
from kg_neo4j.graph.hashing import hash_texts, uniform


def positions(graph: Graph, seed: int, together: np.ndarray | None = None) -> np.ndarray:
    """A number in [0, 1) for each edge. A fold is the edges whose numbers fall in some range.

    `together` is, for each type, the share of its edges whose number comes from their two nodes alone. Such an edge
    is held out with its twin: the same fact stored in the other direction, or under another type.
    """
    heads, types, tails = graph.triples.T
    a, b = graph.identity[heads], graph.identity[tails]
    own = uniform(seed, a, hash_texts(graph.types)[types], b)
    if together is None or not together.any():
        return own
    low, high = np.minimum(a, b), np.maximum(a, b)
    return np.where(uniform(seed, low, high, 0) < together[types], uniform(seed, low, high, 1), own)


def hide(graph: Graph, share: float, seed: int, *, pairs: bool = False) -> tuple[Graph, np.ndarray]:
    """The graph without about `share` of its edges, and those edges. With `pairs`, twins are hidden together."""
    # The complement keeps this choice independent of the folds that the same seed gives.
    hidden = positions(graph, ~seed, np.full(graph.n_types, float(pairs))) < share
    return graph.with_triples(graph.triples[~hidden]), graph.triples[hidden]
