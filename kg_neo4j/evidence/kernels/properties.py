"""Compare nodes by one property, and let the nodes most like each one vote on its edges."""

from typing import Any, NamedTuple

import numpy as np

from kg_neo4j.evidence.kernels.similarity import position, span
from kg_neo4j.graph.adjacency import Adjacency
from kg_neo4j.runtime.kernels import kernel, subroutine

MOST_AVERAGED = 48
"""Of a node's neighbours."""
MOST_PLACES = 256
NEXT_DOOR = 0.02
"""Of the distance at which two places are half alike."""
MOST_VOTED = 150
"""Of one voter's edges, when suggesting."""
RESCORED = 3
"""For each nearest node wanted, this many are compared exactly."""


class Rows(NamedTuple):
    """A sparse matrix, as in `Property`."""

    starts: np.ndarray
    columns: np.ndarray
    weights: np.ndarray


@subroutine
def _add(rows: Rows, node: int, factor: float, dense: np.ndarray) -> None:
    """A factor of 0 clears the row's columns."""
    for cell in range(rows.starts[node], rows.starts[node + 1]):
        dense[rows.columns[cell]] = dense[rows.columns[cell]] + factor * rows.weights[cell] if factor else 0


@subroutine
def _dot(rows: Rows, node: int, dense: np.ndarray) -> Any:
    total = np.float32(0)
    for cell in range(rows.starts[node], rows.starts[node + 1]):
        total += rows.weights[cell] * dense[rows.columns[cell]]
    return total


@subroutine
def _closeness(rows: Rows, first: int, second: int) -> float:
    width = rows.starts[first + 1] - rows.starts[first]
    if not width or rows.starts[second + 1] == rows.starts[second]:
        return 0.0
    square = 0.0
    for axis in range(width):
        square += (rows.weights[rows.starts[first] + axis] - rows.weights[rows.starts[second] + axis]) ** 2
    return 1 / (1 + np.sqrt(square))


@subroutine
def _nearness(closeness: float) -> float:
    """About one over the distance, which tells the next street from the next town."""
    return closeness / (1 - (1 - NEXT_DOOR) * closeness)


@subroutine
def _some(graph: Adjacency, low: int, high: int) -> np.ndarray:
    return graph.other[low : high : 1 + (high - low) // MOST_AVERAGED].copy()


@subroutine
def _centre(rows: Rows, nodes: np.ndarray, factor: float, dense: np.ndarray) -> float:
    """Add up the nodes' rows, and return the length of the sum."""
    for node in nodes:
        _add(rows, node, factor, dense)
    square = 1e-9
    for node in nodes[: len(nodes) * int(factor)]:
        square += _dot(rows, node, dense)
    return np.sqrt(max(square, 1e-9))


@subroutine
def _keep(nodes: np.ndarray, scores: np.ndarray, node: int, score: float) -> None:
    """Put it among the best, which are in order."""
    place = len(nodes)
    while place and score > scores[place - 1]:
        place -= 1
        if place + 1 < len(nodes):
            nodes[place + 1] = nodes[place]
            scores[place + 1] = scores[place]
    if place < len(nodes):
        nodes[place] = node
        scores[place] = score


@kernel
def describe(
    graph: Adjacency,
    rows: Rows,
    by_distance: bool,
    nearest: np.ndarray,
    likeness: np.ndarray,
    dense: np.ndarray,
    nodes: np.ndarray,
    relations: np.ndarray,
    others: np.ndarray,
    features: np.ndarray,
) -> None:
    """Fill in `SIMILARITY_FEATURES`. `dense` has three rows of zeros, as wide as `rows`."""
    voters = np.zeros((nearest.shape[1], 2), np.int64)
    neighbours = answers = graph.other[:0].copy()
    around = among = usual = 1.0
    for row in range(len(nodes)):
        node = nodes[row]
        other = others[row]
        opens_node = row == 0 or node != nodes[row - 1]
        closes_node = row + 1 == len(nodes) or node != nodes[row + 1]
        if opens_node:
            neighbours = _some(graph, graph.start[graph.node_start[node]], graph.start[graph.node_start[node + 1]])
            if not by_distance:
                _add(rows, node, 1.0, dense[0])
                around = _centre(rows, neighbours, 1.0, dense[1])
        if opens_node or relations[row] != relations[row - 1]:
            low, high = span(graph, node, relations[row])
            answers = _some(graph, low, high)
            if not by_distance:
                among = _centre(rows, answers, 1.0, dense[2])
            usual = 0.0
            for answer in answers:
                usual += (_closeness(rows, node, answer) if by_distance else _dot(rows, answer, dense[0])) / len(
                    answers
                )
            for rank, voter in enumerate(nearest[node]):
                voters[rank, 0], voters[rank, 1] = span(graph, voter, relations[row]) if voter >= 0 else (0, 0)

        if by_distance:
            features[row, 0] = _closeness(rows, node, other)
            for answer in answers:
                features[row, 2] = max(features[row, 2], _closeness(rows, answer, other))
            for neighbour in neighbours:
                features[row, 1] += _closeness(rows, neighbour, other) / len(neighbours)
        else:
            features[row, 0] = _dot(rows, other, dense[0])
            features[row, 1] = _dot(rows, other, dense[1]) / around
            features[row, 2] = _dot(rows, other, dense[2]) / among
        features[row, 3] = likeness[node, 0]
        features[row, 6] = features[row, 0] - usual

        total = 1e-6
        for rank in range(len(voters)):
            low, high = voters[rank]
            if high > low:
                total += likeness[node, rank] ** 2
                if position(graph.other, low, high, other) >= 0:
                    features[row, 4] += likeness[node, rank] ** 2
                    features[row, 5] = max(features[row, 5], likeness[node, rank])
        features[row, 4] /= total

        if not by_distance and (closes_node or relations[row] != relations[row + 1]):
            _centre(rows, answers, 0.0, dense[2])
        if not by_distance and closes_node:
            _add(rows, node, 0.0, dense[0])
            _centre(rows, neighbours, 0.0, dense[1])


@kernel
def describe_places(
    graph: Adjacency, rows: Rows, nodes: np.ndarray, relations: np.ndarray, others: np.ndarray, features: np.ndarray
) -> None:
    """Fill in `PLACE_FEATURES`."""
    for row in range(len(nodes)):
        low, high = span(graph, nodes[row], relations[row])
        answers = range(low, high, 1 + (high - low) // MOST_PLACES)
        own = _closeness(rows, nodes[row], others[row])
        features[row, 0] = _nearness(own)
        for edge in answers:
            nearness = _nearness(_closeness(rows, graph.other[edge], others[row]))
            features[row, 1] = max(features[row, 1], nearness)
            features[row, 2] += nearness**2 / len(answers)
            features[row, 3] += (_closeness(rows, nodes[row], graph.other[edge]) < own) / len(answers)


@kernel
def suggest(
    graph: Adjacency,
    nearest: np.ndarray,
    shares: np.ndarray,
    node_class: np.ndarray,
    joins: np.ndarray,
    n_classes: int,
    zeros: np.ndarray,
    nodes: np.ndarray,
    relations: np.ndarray,
    starts: np.ndarray,
    found: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Each query's best new answers: the nearest nodes themselves, and the answers that those have."""
    touched = np.empty(nearest.shape[1] * (MOST_VOTED + 1), np.int32)
    for row, node in enumerate(nodes):
        count = 0
        for rank, voter in enumerate(nearest[node]):
            if voter < 0:
                continue
            join = (relations[row] * n_classes + node_class[node]) * n_classes + node_class[voter]
            if position(joins, 0, len(joins), join) >= 0:
                zeros[voter] += 2 * shares[node, rank]
                touched[count] = voter
                count += 1
            low, high = span(graph, voter, relations[row])
            for answer in graph.other[low : min(high, low + MOST_VOTED)]:
                zeros[answer] += shares[node, rank]
                touched[count] = answer
                count += 1
        zeros[node] = 0
        low, high = span(graph, node, relations[row])
        for answer in graph.other[low:high]:
            zeros[answer] = 0
        own = slice(starts[row], starts[row + 1])
        for answer in touched[:count]:
            if zeros[answer] > 0:
                _keep(found[own], scores[own], answer, zeros[answer])
                zeros[answer] = 0


@kernel
def nearest_by_tokens(
    rows: Rows,
    holders: Rows,
    groups: np.ndarray,
    n_peers: int,
    budget: int,
    nodes: np.ndarray,
    nearest: np.ndarray,
    likeness: np.ndarray,
) -> None:
    """For each of `nodes` a row of the nearest: `n_peers` of its own group, and then some of other groups.

    `holders` is the inverted index. A node reads `budget` of its entries, so a common token counts only for some.
    Each of `rows` has its rarest tokens first.
    """
    sums = np.zeros(len(groups), np.float32)
    dense = np.zeros(len(holders.starts), np.float32)
    touched = np.empty(budget + len(dense), np.int32)
    rough = np.empty(RESCORED * nearest.shape[1], np.int32)
    rough_scores = np.empty(len(rough), np.float32)
    for row, node in enumerate(nodes):
        count = 0
        for cell in range(rows.starts[node], rows.starts[node + 1]):
            token = rows.columns[cell]
            size = holders.starts[token + 1] - holders.starts[token]
            reach = min(size, max((budget - count) // (rows.starts[node + 1] - cell), 1))
            first = holders.starts[token] + node % (size - reach + 1)
            for entry in range(first, first + reach):
                sums[holders.columns[entry]] += holders.weights[entry] * rows.weights[cell]
                touched[count] = holders.columns[entry]
                count += 1

        rough[:] = -1
        rough_scores[:] = 0
        sums[node] = 0
        split = RESCORED * n_peers
        for other in touched[:count]:
            low, high = (0, split) if groups[other] == groups[node] else (split, len(rough))
            if sums[other] > rough_scores[high - 1]:
                _keep(rough[low:high], rough_scores[low:high], other, sums[other])
            sums[other] = 0
        _add(rows, node, 1.0, dense)
        for place, other in enumerate(rough):
            if other >= 0:
                low, high = (0, n_peers) if place < split else (n_peers, nearest.shape[1])
                _keep(nearest[row, low:high], likeness[row, low:high], other, _dot(rows, other, dense))
        _add(rows, node, 0.0, dense)
