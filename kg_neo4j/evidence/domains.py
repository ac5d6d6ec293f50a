"""For each relation: the nodes to ask for a missing edge, and the nodes that may answer."""

from collections.abc import Callable
from copy import copy
from functools import lru_cache, partial

import numpy as np

from kg_neo4j.graph.adjacency import Adjacency
from kg_neo4j.graph.relations import both_directions, inverse
from kg_neo4j.graph.schema import Schema
from kg_neo4j.runtime.arrays import find, grouped

USUAL_SHARE = 0.25
"""A node with no edge of a relation is asked for one if at least this share of its class has one."""
NODES_REMEMBERED = 10**7
MANY_TYPES = 300
FEWEST_EDGES = 8


class Domains:
    """Each method gives sorted nodes."""

    def __init__(self, schema: Schema, adjacency: Adjacency, covered: np.ndarray) -> None:
        """`covered` is a mask of the nodes that there is evidence about."""
        self.covered = covered
        size = max(8, NODES_REMEMBERED // len(covered))
        nodes = np.flatnonzero(covered)
        self._schema = schema
        self._also_asked = nodes[:0]
        # These hold no reference to `self`, so that the arrays are freed as soon as it is.
        self._of_classes = lru_cache(size)(partial(_of_classes, schema.node_class[nodes], nodes))
        self._ends = lru_cache(size)(_Ends(schema, adjacency, nodes, self._of_classes))

    def sources(self, relation: int) -> np.ndarray:
        """All the nodes that `relation` may lead from."""
        return self._of_classes(_key(self._schema.class_pairs(relation)[0]))

    def asked(self, relation: int) -> np.ndarray:
        """Those of them that are likely to miss an edge of it."""
        return self._ends(relation)[0]

    def is_asked(self, nodes: np.ndarray, relation: int) -> np.ndarray:
        return (find(self.asked(relation), nodes) >= 0) | (find(self._also_asked, nodes) >= 0)

    def asking(self, nodes: np.ndarray) -> Domains:
        """With these sorted nodes asked for every relation too."""
        other = copy(self)
        other._also_asked = nodes
        return other

    def relations(self) -> list[int]:
        """Those that a pass over the whole graph asks. Among very many types, one with few edges is never likely."""
        graph = self._schema.graph
        fewest = FEWEST_EDGES if graph.n_types > MANY_TYPES else 1
        return both_directions(np.flatnonzero(graph.is_target & (graph.counts >= fewest))).tolist()

    def pool(self, relation: int) -> np.ndarray:
        """The nodes that may answer."""
        return self._ends(relation)[1]


class _Ends:
    def __init__(
        self, schema: Schema, adjacency: Adjacency, nodes: np.ndarray, of_classes: Callable[..., np.ndarray]
    ) -> None:
        self._schema = schema
        self._of_classes = of_classes
        self._class_sizes = np.bincount(schema.node_class[nodes], minlength=schema.n_classes)
        self._having = {relation: adjacency.node[queries] for relation, queries in grouped(adjacency.relation)}

    def __call__(self, relation: int) -> tuple[np.ndarray, np.ndarray]:
        schema = self._schema
        nobody = np.empty(0, np.int64)
        sources, targets = schema.class_pairs(relation)
        having = self._having.get(relation, nobody)
        counts = np.bincount(schema.node_class[having], minlength=schema.n_classes)
        usual = counts >= USUAL_SHARE * self._class_sizes
        asked = self._amended(self._of_classes(_key(sources[usual[sources]])), having, not schema.functional[relation])
        pool = self._of_classes(_key(targets))
        if schema.functional[inverse(relation)]:
            pool = self._amended(pool, self._having.get(inverse(relation), nobody), included=False)
        return asked, pool

    def _amended(self, nodes: np.ndarray, others: np.ndarray, included: bool) -> np.ndarray:
        mask = np.zeros(len(self._schema.node_class), bool)
        mask[nodes] = True
        mask[others] = included
        return np.flatnonzero(mask)


def _key(classes: np.ndarray) -> tuple[int, ...]:
    return tuple(np.unique(classes).tolist())


def _of_classes(node_class: np.ndarray, nodes: np.ndarray, classes: tuple[int, ...]) -> np.ndarray:
    return nodes[np.isin(node_class, classes)]
