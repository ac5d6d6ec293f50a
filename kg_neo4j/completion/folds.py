"""Go through the folds of a graph, for as long as a time budget allows."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from kg_neo4j.datasets.holdout import traces_of
from kg_neo4j.graph.graph import Graph
from kg_neo4j.runtime.distributed import ALONE, ProcessGroup
from kg_neo4j.runtime.progress import Budget, Progress, part

LEARNING = "Learning from held-out edges"


class Fold(NamedTuple):
    number: int
    rest: Graph
    """The graph without the held-out edges, and without the provenance that only they explain."""
    held: np.ndarray
    """The held-out triples."""
    progress: Progress


def each_fold(
    graph: Graph, masks: Sequence[np.ndarray], budget: Budget, progress: Progress, workers: ProcessGroup = ALONE
) -> Iterator[Fold]:
    """A fold for each mask of edges to hold out. After the first, only if there is time for one like those so far."""
    start = budget.elapsed
    for number, held in enumerate(masks):
        if workers.broadcast(number > 0 and budget.left < (budget.elapsed - start) / number):
            break
        rest = graph.select(~held & ~traces_of(graph, held))
        own_progress = part(progress, LEARNING, number / len(masks), (number + 1) / len(masks))
        yield Fold(number, rest, graph.triples[held], own_progress)
    progress(LEARNING, 1)
