"""Count the cases of rules that name a node, and how often two relations occur at one node."""

import numpy as np

from kg_neo4j.evidence.kernels.similarity import LONGEST_SCAN, position, some_queries, span
from kg_neo4j.graph.adjacency import Adjacency
from kg_neo4j.runtime.kernels import kernel, subroutine

WORK_A_QUERY = 12_000
SMOOTHING = 4
"""Added to a rule's cases, so that one seen twice is not taken for certain."""


@subroutine
def _tally(
    graph: Adjacency, effort: float, low: int, high: int, shared: np.ndarray, touched: np.ndarray, roles: np.ndarray
) -> int:
    """Count how many of the nodes `other[low:high]` are in each query, and have each relation. Many are sampled."""
    work = 0
    for member in graph.other[low : high : 1 + (high - low) // 64]:
        work += min(graph.degrees[member], LONGEST_SCAN)
    step = 1 + work * (1 + (high - low) // 64) // int(effort * WORK_A_QUERY)
    count = 0
    weight = np.float32((high - low) / max(len(range(low, high, step)), 1))
    for member in graph.other[low:high:step]:
        for query in some_queries(graph, member):
            roles[graph.relation[query]] += weight
            if graph.start[query + 1] - graph.start[query] <= LONGEST_SCAN:  # A hub's edges say little about it.
                for edge in range(graph.start[query], graph.start[query + 1]):
                    body = np.uint32(graph.back[np.uint64(edge)])
                    touched[np.uint64(count)] = body
                    count += shared[body] == 0
                    shared[body] += weight
    # One sighting in a sample stands for itself alone.
    for body in touched[: count if step > 1 else 0]:
        shared[body] = min(shared[body] - weight + 1, graph.start[body + 1] - graph.start[body])
    return count


@kernel
def describe(
    graph: Adjacency,
    effort: float,
    zeros: np.ndarray,
    nodes_having: np.ndarray,
    nodes: np.ndarray,
    relations: np.ndarray,
    others: np.ndarray,
    features: np.ndarray,
) -> None:
    """Fill in `CONSTANT_FEATURES`. Rows are sorted by query. `nodes_having` has a count for each relation."""
    shared = zeros
    touched = np.empty(len(graph.node) + 1, np.int32)
    longest = int(effort * LONGEST_SCAN)
    roles = np.zeros(graph.n_relations, np.float32)
    n_nodes = len(graph.node_start) - 1
    row = 0
    while row < len(nodes):
        node = nodes[row]
        relation = relations[row]
        low, high = span(graph, node, relation)
        count = _tally(graph, effort, low, high, shared, touched, roles)
        size = np.float32(high - low)
        usual = size / np.float32(nodes_having[relation ^ 1] + 1)
        while row < len(nodes) and nodes[row] == node and relations[row] == relation:
            other = others[row]
            out = features[row]
            row += 1
            if low == high:
                continue
            first = second = third = squares = total = seen = supported = np.float32(0)
            sibling = siblings = cosine = lift = unmet = np.float32(0)
            role_sum = 0.0
            least_role = 0.0
            best_role = 0.0
            for query in some_queries(graph, other):
                own = graph.relation[query]
                role = np.log((roles[own] + 0.5) / (nodes_having[own] * size / n_nodes + 0.5))
                role_sum = role_sum + role
                least_role = min(least_role, np.log((roles[own] + 0.1) / (size + 0.1)))
                best_role = max(best_role, roles[own] / (nodes_having[own] + SMOOTHING))
                step = 1 + (graph.start[query + 1] - graph.start[query]) // longest
                for edge in range(graph.start[query], graph.start[query + 1], step):
                    body = np.uint32(graph.back[np.uint64(edge)])
                    held = shared[body]
                    cases = np.float32(graph.start[body + 1] - graph.start[body] - 1)
                    seen += 1
                    if held == 0:
                        unmet = max(unmet, cases * usual)
                        continue
                    precision = held / (cases + np.float32(SMOOTHING))
                    third = max(third, min(second, precision))
                    first, second = max(first, precision), max(second, min(first, precision))
                    squares = squares + precision * precision
                    total = total + precision
                    supported = supported + 1
                    alike = held * precision / (size + np.float32(1))
                    cosine = max(cosine, alike)
                    lift = lift + held / (cases * usual + np.float32(1))
                    if own == relation ^ 1:
                        sibling = max(sibling, precision)
                        siblings = siblings + alike * step
            seen = max(seen, np.float32(1))
            out[0] = first
            out[1] = second
            out[2] = third
            out[3] = squares
            out[4] = total / seen
            out[5] = supported / seen
            out[6] = sibling
            out[7] = siblings
            out[8] = cosine
            out[9] = lift / seen
            out[10] = unmet
            out[11] = role_sum / max(len(some_queries(graph, other)), 1)
            out[12] = least_role
            out[13] = best_role
        for body in touched[:count]:
            shared[body] = 0
        roles[:] = 0


@kernel
def strongest(
    graph: Adjacency,
    effort: float,
    zeros: np.ndarray,
    nodes: np.ndarray,
    relations: np.ndarray,
    others: np.ndarray,
    records: np.ndarray,
) -> None:
    """For each row, sorted by query: the first query of its best rule, and how often that held and was tried."""
    shared = zeros
    touched = np.empty(len(graph.node) + 1, np.int32)
    roles = np.zeros(graph.n_relations, np.float32)
    count = 0
    low = 0
    high = 0
    counted = {-1: 0}
    for row in range(len(nodes)):
        if row == 0 or nodes[row] != nodes[row - 1] or relations[row] != relations[row - 1]:
            for body in touched[:count]:
                shared[body] = 0
            low, high = span(graph, nodes[row], relations[row])
            count = _tally(graph, effort, low, high, shared, touched, roles)
            counted.clear()
        best = 0.0
        chosen = -1
        for query in some_queries(graph, others[row]):
            step = 1 + (graph.start[query + 1] - graph.start[query]) // int(effort * LONGEST_SCAN)
            for body in graph.back[graph.start[query] : graph.start[query + 1] : step]:
                precision = shared[body] / (graph.start[body + 1] - graph.start[body] - 1 + SMOOTHING)
                if precision > best:
                    best = precision
                    chosen = body
        if chosen >= 0:
            cases = graph.other[graph.start[chosen] : graph.start[chosen + 1]]
            if chosen not in counted:  # The tally may rest on a sample, so count again.
                counted[chosen] = _common(cases, graph.other[low:high])
            records[row, 0] = chosen
            records[row, 1] = counted[chosen]
            records[row, 2] = len(cases) - 1
    for body in touched[:count]:
        shared[body] = 0


@subroutine
def _common(one: np.ndarray, other: np.ndarray) -> int:
    """How many nodes two sorted lists share."""
    few, many = (one, other) if len(one) < len(other) else (other, one)
    count = 0
    for node in few:
        count += position(many, 0, len(many), node) >= 0
    return count


@kernel
def co_occurrence(graph: Adjacency, slots: np.ndarray) -> np.ndarray:
    """For two relations, by their `slots`, the number of nodes that have both."""
    size = slots.max() + 1
    together = np.zeros((size, size), np.float32)
    for query in range(len(graph.node)):
        for beside in range(graph.node_start[graph.node[query]], graph.node_start[graph.node[query] + 1]):
            together[slots[graph.relation[query]], slots[graph.relation[beside]]] += 1
    return together


@kernel
def describe_co_occurrence(
    graph: Adjacency,
    slots: np.ndarray,
    together: np.ndarray,
    nodes: np.ndarray,
    relations: np.ndarray,
    others: np.ndarray,
    features: np.ndarray,
) -> None:
    """Fill in `CO_OCCURRENCE_FEATURES`: how often nodes with each of this one's other relations have this one."""
    for row in range(len(nodes)):
        if row and nodes[row] == nodes[row - 1] and relations[row] == relations[row - 1]:
            for column in range(3):
                features[row, column] = features[row - 1, column]
            continue
        best = 0.0
        total = 0.0
        least = 1.0
        seen = 0
        for query in some_queries(graph, nodes[row]):
            own = graph.relation[query]
            if own != relations[row]:
                share = together[slots[relations[row]], slots[own]] / (together[slots[own], slots[own]] + 1)
                best = max(best, share)
                total = total + share
                least = min(least, share)
                seen = seen + 1
        features[row, 0] = best
        features[row, 1] = total / max(seen, 1)
        features[row, 2] = least
