"""Draw queries from a graph, backwards from an answer."""

import numpy as np

from kg_neo4j.graph.adjacency import Adjacency
from kg_neo4j.questions.tree import Anchor, And, Follow, Query

SHAPES = {
    "1p": ([1], 0), "2p": ([2], 0), "3p": ([3], 0), "2i": ([1, 1], 0), "3i": ([1, 1, 1], 0),
    "ip": ([1, 1], 1), "pi": ([2, 1], 0), "2u": ([1, 1], 0), "up": ([1, 1], 1),
}  # fmt: skip
"""The length of each branch, and the steps after they meet. In a shape with a `u` they are united."""
PATHS = ("1p", "2p", "3p")
TRAINED = (*PATHS, "2i", "3i")


class Sampler:
    def __init__(self, adjacency: Adjacency, random: np.random.Generator) -> None:
        self._adjacency, self._random = adjacency, random
        self.chances = np.sqrt(adjacency.degrees) / np.sqrt(adjacency.degrees).sum()
        self._bounds = np.cumsum(self.chances)

    def answers(self, size: int) -> np.ndarray:
        return np.searchsorted(self._bounds, self._random.random((1, size)) * self._bounds[-1], "right")

    def query(self, shape: str, answers: np.ndarray) -> Query:
        """Queries that have `answers` among their answers. A union's branches are drawn as an intersection's."""
        lengths, after = SHAPES[shape]
        if after:
            sources, relations = self._step(answers)
            return Follow(self.query("2i", sources), relations)
        paths = [self._path(answers, length) for length in lengths]
        return paths[0] if len(paths) == 1 else And(tuple(paths))

    def _path(self, ends: np.ndarray, length: int) -> Query:
        if not length:
            return Anchor(ends)
        sources, relations = self._step(ends)
        return Follow(self._path(sources, length - 1), relations)

    def _step(self, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The relation is drawn first and then the edge, so that rare relations come up."""
        graph = self._adjacency
        slots = self._random.integers(graph.node_start[ends], graph.node_start[ends + 1])
        return graph.other[self._random.integers(graph.start[slots], graph.start[slots + 1])], graph.relation[slots] ^ 1
