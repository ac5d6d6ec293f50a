"""Find the nodes that share many of a node's neighbours, and count their votes for a candidate."""

from typing import NamedTuple

import numpy as np

from kg_neo4j.graph.adjacency import Adjacency
from kg_neo4j.runtime.kernels import kernel, subroutine

WORK_A_NODE = 10_000
WORK_AN_EDGE = 200
LONGEST_SCAN = 400
COMPARED = 16
MANY_RELATIONS = 256
SAMPLED_RELATIONS = 24


class Weighting(NamedTuple):
    weights: np.ndarray
    """How much it says to share each query, which is less the larger it is."""
    norms: np.ndarray
    """What gives each node a length of 1 under those."""
    effort: float

    @classmethod
    def of(cls, graph: Adjacency, effort: float = 1) -> Weighting:
        weights = _weights(graph)
        totals = _totals(graph, weights)
        return cls(weights, 1 / np.sqrt(np.maximum(totals, 1e-9), dtype=np.float32), float(effort))

    def moved_to(self, graph: Adjacency, changed: np.ndarray) -> Weighting:
        """For a graph in which a few nodes have `changed`. The others' lengths hardly do."""
        weights = _weights(graph)
        norms = self.norms.copy()
        for node in changed:
            edges = slice(*graph.start[graph.node_start[node : node + 2]])
            norms[node] = max(weights[graph.back[edges]].sum(), 1e-9) ** -0.5
        return Weighting(weights, norms, self.effort)


def _weights(graph: Adjacency) -> np.ndarray:
    return 1 / np.sqrt(graph.sizes, dtype=np.float32)


@kernel
def _totals(graph: Adjacency, weights: np.ndarray) -> np.ndarray:
    totals = np.zeros(len(graph.degrees))
    for query in range(len(weights)):
        for edge in range(graph.start[query], graph.start[query + 1]):
            totals[graph.other[edge]] += weights[query]
    return totals


@subroutine
def some_queries(graph: Adjacency, node: int) -> range:
    """All of a node's queries or, if it has very many, a sample."""
    low = graph.node_start[node]
    high = graph.node_start[node + 1]
    return range(low, high, (high - low) // SAMPLED_RELATIONS if high - low > MANY_RELATIONS else 1)


@subroutine
def position(ordered: np.ndarray, low: int, high: int, value: int) -> int:
    """Where it is from `low` up to `high`, or -1. `np.searchsorted` would take longer to compile."""
    while low < high:
        middle = (low + high) // 2
        if ordered[middle] == value:
            return middle
        low, high = (middle + 1, high) if ordered[middle] < value else (low, middle)
    return -1


@subroutine
def span(graph: Adjacency, node: int, relation: int) -> tuple[int, int]:
    query = position(graph.relation, graph.node_start[node], graph.node_start[node + 1], relation)
    return (graph.start[query], graph.start[query + 1]) if query >= 0 else (0, 0)


@subroutine
def _find_similar(
    graph: Adjacency, weighting: Weighting, node: int, similarity: np.ndarray, similar: np.ndarray
) -> int:
    """Fill in each node's cosine with `node`, leaving out the largest shared queries if there is too much to add up."""
    own = range(graph.start[graph.node_start[node]], graph.start[graph.node_start[node + 1]])
    weights, norms, effort = weighting
    allowed = effort * (WORK_A_NODE + WORK_AN_EDGE * len(own))
    largest = len(graph.other)
    while True:
        work = 0
        seen = 0
        for edge in own:
            size = graph.start[graph.back[edge] + 1] - graph.start[graph.back[edge]]
            if size <= largest:
                work = work + size
                seen = max(seen, size)
        if work <= allowed:
            break
        largest = seen * 3 // 4
    count = 0
    for edge in own:
        query = graph.back[edge]
        if graph.start[query + 1] - graph.start[query] <= largest:
            weight = weights[query]
            for shared in range(graph.start[query], graph.start[query + 1]):
                match = np.uint32(graph.other[np.uint64(shared)])
                similar[np.uint64(count)] = match
                count += similarity[match] == 0
                similarity[match] += weight
    for i in range(count):
        similarity[similar[i]] *= norms[node] * norms[similar[i]]
    similarity[node] = 0
    return count


@subroutine
def _votes(graph: Adjacency, similarity: np.ndarray, low: int, high: int) -> tuple[np.float32, ...]:
    """The sum, the sum of cubes and the greatest of a query's similarities. A long query is sampled."""
    step = 1 + (high - low) // LONGEST_SCAN
    total = np.float32(0)
    cubes = np.float32(0)
    best = np.float32(0)
    for edge in range(low, high, step):
        value = similarity[np.uint32(graph.other[np.uint64(edge)])]
        total = total + value
        cubes = cubes + value * value * value
        best = max(best, value)
    return total * step, cubes * step, best


@kernel
def describe(
    graph: Adjacency,
    weighting: Weighting,
    zeros: np.ndarray,
    node_class: np.ndarray,
    n_classes: int,
    nodes: np.ndarray,
    relations: np.ndarray,
    others: np.ndarray,
    features: np.ndarray,
) -> None:
    """Fill in `SIMILARITY_FEATURES`. Rows are sorted by node, then by relation."""
    similarity = zeros[: len(node_class)]
    rarity = zeros[len(node_class) :]
    similar = np.empty(len(node_class) + 1, np.int32)
    close = np.empty(len(node_class) + 1, np.int32)
    class_counts = np.zeros(n_classes, np.int32)
    low = 0
    while low < len(nodes):
        node = nodes[low]
        count = _find_similar(graph, weighting, node, similarity, similar)
        total = 1e-9
        cubes = 1e-18
        closest = 0.0
        for i in range(count):
            value = similarity[similar[i]]
            total = total + value
            cubes = cubes + value**3
            closest = max(closest, value)
        n_close = 0
        for i in range(count):
            close[n_close] = similar[i]
            n_close += similarity[similar[i]] ** 3 * 300 > cubes
        own = range(graph.start[graph.node_start[node]], graph.start[graph.node_start[node + 1]])
        for edge in own:
            rarity[graph.other[edge]] = 1 / graph.degrees[graph.other[edge]]

        while low < len(nodes) and nodes[low] == node:
            relation = relations[low]
            heard = 1e-18
            voters = 0.0
            fill = 0.0
            for i in range(n_close):
                first, last = span(graph, close[i], relation)
                weight = similarity[close[i]] ** 3
                heard = heard + weight
                voters = voters + weight * (last > first)
                fill = fill + weight * (last - first)
            answers_from, answers_to = span(graph, node, relation)
            for edge in range(answers_from, answers_to):
                class_counts[node_class[graph.other[edge]]] += 1

            while low < len(nodes) and nodes[low] == node and relations[low] == relation:
                other = others[low]
                row = features[low]
                first, last = span(graph, other, relation ^ 1)
                row[0], row[1], row[2] = _votes(graph, similarity, first, last)
                row[3], row[4] = row[0] / total, row[1] / (cubes * (voters / heard + 0.01))
                reversed_from, reversed_to = span(graph, other, relation)
                row[5] = _votes(graph, similarity, reversed_from, reversed_to)[1] / cubes
                row[6] = voters / heard
                row[7] = (fill / heard + 0.5) / (answers_to - answers_from + 0.5)
                row[8] = similarity[other]
                row[9] = closest
                row[12] = class_counts[node_class[other]]
                row[13] = reversed_to - reversed_from
                # Both ends of an edge are described, so scanning the end with fewer edges is enough.
                first = graph.start[graph.node_start[other]]
                last = graph.start[graph.node_start[other + 1]]
                if last - first <= len(own):
                    step = 1 + (last - first) // LONGEST_SCAN
                    common = 0
                    rare = np.float32(0)
                    for edge in range(first, last, step):
                        value = rarity[np.uint32(graph.other[np.uint64(edge)])]
                        common = common + (value > 0)
                        rare = rare + value
                    row[10] = common * step
                    row[11] = rare * step
                low += 1

            for edge in range(answers_from, answers_to):
                class_counts[node_class[graph.other[edge]]] = 0
        for edge in own:
            rarity[graph.other[edge]] = 0
        for i in range(count):
            similarity[similar[i]] = 0


@kernel
def describe_cosines(
    graph: Adjacency,
    unit: np.ndarray,
    nodes: np.ndarray,
    relations: np.ndarray,
    others: np.ndarray,
    features: np.ndarray,
) -> None:
    """Fill in `COSINE_FEATURES`: cosines between the candidate and a sample of the query's stored answers."""
    for row in range(len(nodes)):
        first, last = span(graph, nodes[row], relations[row])
        best = np.float32(0)
        total = np.float32(0)
        seen = 0
        for edge in range(first, last, 1 + (last - first) // COMPARED):
            a = unit[others[row]]
            b = unit[graph.other[edge]]
            cosine = np.float32(0)
            for i in range(len(a)):
                cosine += a[i] * b[i]
            best = max(best, cosine)
            total = total + cosine
            seen = seen + 1
        features[row, 0] = best
        features[row, 1] = total / max(seen, 1)


@kernel
def nearest(graph: Adjacency, weighting: Weighting, zeros: np.ndarray, nodes: np.ndarray, found: np.ndarray) -> None:
    """Fill each row of `found`, which starts as -1, with the nodes most like the one beside it."""
    similarity = zeros[: len(graph.node_start)]
    similar = np.empty(len(graph.node_start), np.int32)
    for row in range(len(nodes)):
        count = _find_similar(graph, weighting, nodes[row], similarity, similar)
        best = found[row]
        for match in similar[:count]:
            index = len(best)
            while index and similarity[best[index - 1]] < similarity[match]:
                index -= 1
                if index + 1 < len(best):
                    best[index + 1] = best[index]
            if index < len(best):
                best[index] = match
        for match in similar[:count]:
            similarity[match] = 0
