"""Paths from a node, and rules: how often a path of some relations ends where an edge of a relation does.

The kernels that share `walk` live in this one file, because numba's cache notices changes only to a function's own.
"""

from typing import NamedTuple

import numpy as np

from kg_neo4j.evidence.kernels.similarity import MANY_RELATIONS
from kg_neo4j.evidence.reasons import MAX_LENGTH
from kg_neo4j.graph.adjacency import Adjacency
from kg_neo4j.runtime.kernels import in_parallel, kernel, subroutine

PATHS_A_NODE = 3_000
MINED_NODES = 8_000
SHARDS = 2
CAPACITIES = tuple(2**bits - 2 for bits in (13, 16, 19, 21))
"""Of the table of counts. The smallest that is enough is the quickest."""
SMOOTHING = 5
"""Added to a rule's cases, so that one seen twice is not taken for certain."""
LENGTH_CLASSES = 4


class Paths(NamedTuple):
    """Scratch memory for the paths from one node. Those that extend one path by one query form a *bundle*.

    Bundle `b` holds the paths `first[b]:first[b + 1]`, which end at `end[...]`. It extends the path `parent[b]`.
    `relation` is its last one, `shape` a hash of them all, and `chance` that of a random walk taking one of its paths.
    """

    end: np.ndarray
    bundle: np.ndarray
    first: np.ndarray
    parent: np.ndarray
    shape: np.ndarray
    length: np.ndarray
    chance: np.ndarray
    relation: np.ndarray
    last: np.ndarray
    """-1 for each node. A kernel that uses this leaves it as it was."""
    most: int
    """Paths beyond the source's own edges."""

    @classmethod
    def allocate(cls, graph: Adjacency, effort: float = 1) -> Paths:
        most = int(PATHS_A_NODE * effort)
        size = most + int(graph.degrees.max()) + 2
        dtypes = [np.int32] * 4 + [np.int64, np.int32, np.float32, np.int32]
        last = np.full(len(graph.node_start), -1, np.int32)
        return cls._make([*(np.empty(size, dtype) for dtype in dtypes), last, most])


class Rules(NamedTuple):
    """A hash table from `rule_key` to two precisions: by count of paths, and by a random walk's chance."""

    keys: np.ndarray
    values: np.ndarray
    held: np.ndarray
    """The paths for which the rule held."""
    effort: float
    """The share of the usual work that a node's evidence gets."""

    @classmethod
    def empty(cls, entries: int, effort: float) -> Rules:
        size = 1 << int(2 * entries + 2).bit_length()
        return cls(np.zeros(size, np.int64), np.zeros((size, 2), np.float32), np.zeros(size, np.float32), float(effort))


def mine(graph: Adjacency, seed: int, effort: float = 1) -> Rules:
    """Measure the rules on the paths from a sample of nodes."""
    linked = np.flatnonzero(graph.degrees).astype(np.int32)
    sources = np.random.default_rng(seed).permutation(linked)[: int(MINED_NODES / effort)]

    def count(nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        paths = Paths.allocate(graph, effort)
        for capacity in CAPACITIES:
            table = Rules.empty(capacity, effort)
            if _count(graph, paths, nodes, table, capacity):
                break
        used = table.keys != 0
        return table.keys[used], table.values[used]

    shards = in_parallel(count, np.array_split(sources, SHARDS))
    keys, counts = map(np.concatenate, zip(*shards, strict=True))
    keys, indices = np.unique(keys, return_inverse=True)
    counts = np.stack([np.bincount(indices, column, len(keys)) for column in counts.T], 1)
    # A shape's own count has the low bits clear, so it sorts just ahead of its rules.
    is_shape = keys & _RELATION_BITS == 0
    tried = counts[np.flatnonzero(is_shape)[np.cumsum(is_shape) - 1]]
    rules = Rules.empty(int((~is_shape).sum()), effort)
    values = np.column_stack([counts / (tried + np.array([SMOOTHING, 1.0])), counts[:, 0]])
    _store(rules, keys[~is_shape], values[~is_shape].astype(np.float32))
    return rules


_RELATION_BITS = 2**20 - 1


@subroutine
def rule_key(shape: int, relation: int) -> int:
    """Relation -1 stands for the shape itself."""
    return shape + relation + 1


@subroutine
def _find(keys: np.ndarray, key: int) -> int:
    index = ((key * -0x61C8864680B583EB) >> 32) & (len(keys) - 1)
    while keys[index] != key and keys[index] != 0:
        index = (index + 1) & (len(keys) - 1)
    return index


@kernel
def _store(rules: Rules, keys: np.ndarray, values: np.ndarray) -> None:
    for i in range(len(keys)):
        index = _find(rules.keys, keys[i])
        rules.keys[index] = keys[i]
        rules.values[index, 0] = values[i, 0]
        rules.values[index, 1] = values[i, 1]
        rules.held[index] = values[i, 2]


@subroutine
def walk(graph: Adjacency, paths: Paths, source: int) -> int:
    """List the simple paths from `source` in bundles 1 and up, shortest first. Return one past the last bundle.

    Every edge of `source` is taken. Beyond them, hubs are passed over first when `paths` runs short.
    """
    end, bundle, first, parent, shape, length, chance, relation = paths[:8]
    node_start = graph.node_start
    start = graph.start
    other = graph.other
    degrees = graph.degrees
    end[0] = source
    bundle[0] = 0
    first[0] = 0
    first[1] = 1
    parent[0] = -1
    shape[0] = 0
    length[0] = 0
    chance[0] = 1.0
    costs = np.zeros(33, np.int64)
    low = 0
    size = 1
    bundles = 1
    limit = degrees[source] + paths.most
    for depth in range(1, MAX_LENGTH + 1):
        high = size
        costs[:] = 0
        for path in range(low, high):
            degree = degrees[end[path]]
            costs[_bits(degree)] += degree
        spare = limit - size
        widest = 0
        while widest < 32 and costs[widest] <= spare:
            spare -= costs[widest]
            widest += 1
        for path in range(low, high):
            node = end[path]
            degree = degrees[node]
            if _bits(degree) > widest or (_bits(degree) == widest and degree > spare):
                continue
            if _bits(degree) == widest:
                spare -= degree
            # The nodes already on the path. Unused variables repeat the source.
            a = max(parent[bundle[path]], 0)
            b = max(parent[bundle[a]], 0)
            c = max(parent[bundle[b]], 0)
            a = end[a]
            b = end[b]
            c = end[c]
            for query in range(node_start[node], node_start[node + 1]):
                for edge in range(start[query], start[query + 1]):
                    to = other[edge]
                    end[size] = to
                    bundle[size] = bundles
                    size += (depth == 1) | ((to != source) & (to != node) & (to != a) & (to != b) & (to != c))
                if size > first[bundles]:
                    mixed = (shape[bundle[path]] + graph.relation[query] + 1) * -0x61C8864680B583EB
                    shape[bundles] = ((mixed ^ (mixed >> 29)) << 21) | (_RELATION_BITS + 1)
                    parent[bundles] = path
                    length[bundles] = depth
                    relation[bundles] = graph.relation[query]
                    chance[bundles] = chance[bundle[path]] / (start[query + 1] - start[query])
                    bundles += 1
                    first[bundles] = size
        low = high
        if widest < 32 and depth > 2:
            break
    return bundles


@subroutine
def _bits(number: int) -> np.int32:
    """The whole part of log2(number + 1), read from the exponent of a float."""
    return (np.float32(number + 1).view(np.int32) >> 23) - 127


@kernel
def _count(graph: Adjacency, paths: Paths, sources: np.ndarray, table: Rules, capacity: int) -> bool:
    """Add up each shape's paths, and for each relation those that end where an edge of it does.

    Return whether it went through all the `sources`. It gives up on a nearly full table if there is a larger one.
    """
    last_edge = paths.last
    earlier_edge = np.empty(len(paths.end), np.int32)
    used = 0
    for source in sources:
        bundles = walk(graph, paths, source)
        own = range(graph.start[graph.node_start[source]], graph.start[graph.node_start[source + 1]])
        for edge in own:
            earlier_edge[edge - own.start] = last_edge[graph.other[edge]]
            last_edge[graph.other[edge]] = edge
        for b in range(1, bundles):
            index = _find(table.keys, rule_key(paths.shape[b], -1))
            if table.keys[index] == 0:
                if used >= capacity * 0.8:  # What is left is kept for the rules of shapes that are counted already.
                    continue
                table.keys[index] = rule_key(paths.shape[b], -1)
                used = used + 1
            size = paths.first[b + 1] - paths.first[b]
            table.values[index, 0] += size
            table.values[index, 1] += size * paths.chance[b]
            for path in range(paths.first[b], paths.first[b + 1]):
                edge = last_edge[paths.end[path]]
                while edge >= 0:
                    key = rule_key(paths.shape[b], graph.relation[graph.back[edge]] ^ 1)
                    index = _find(table.keys, key)
                    if table.keys[index] != 0 or used < capacity:
                        used += table.keys[index] == 0
                        table.keys[index] = key
                        table.values[index, 0] += 1
                        table.values[index, 1] += paths.chance[b]
                    edge = earlier_edge[edge - own.start]
        for edge in own:
            last_edge[graph.other[edge]] = -1
        if capacity < CAPACITIES[-1] and used >= capacity * 0.8:
            return False
    return True


@subroutine
def _strength(count_precision: float, walk_precision: float, chance: float) -> float:
    """How strongly one path suggests its end."""
    return walk_precision * chance + 0.1 * count_precision * count_precision


@kernel
def suggest(
    graph: Adjacency,
    paths: Paths,
    zeros: np.ndarray,
    rules: Rules,
    nodes: np.ndarray,
    relations: np.ndarray,
    starts: np.ndarray,
    found: np.ndarray,
    scores: np.ndarray,
    strongest: np.ndarray,
) -> None:
    """Put in `found[starts[q]:starts[q + 1]]` the new nodes that the rules favour most for query `q`.

    `scores` gets their strengths, and `strongest[q]` the best one's and the sum over all. Queries are sorted by node.
    """
    strength = zeros
    reached = np.empty(len(paths.end), np.int32)
    bundles = 0
    for q in range(len(nodes)):
        if graph.node_start[nodes[q] + 1] - graph.node_start[nodes[q]] > MANY_RELATIONS:
            continue  # Each of its many queries would go through each of its many edges.
        if q == 0 or nodes[q] != nodes[q - 1]:
            bundles = walk(graph, paths, nodes[q])
        size = 0
        shape = 0
        by_count = np.float32(0)
        by_walk = np.float32(0)
        for b in range(1, bundles):
            if paths.shape[b] != shape:
                shape = paths.shape[b]
                index = _find(rules.keys, rule_key(shape, relations[q]))
                by_count = rules.values[index, 0]
                by_walk = rules.values[index, 1]
            if by_count > 0.002:
                gain = np.float32(_strength(by_count, by_walk, paths.chance[b]))
                for path in range(paths.first[b], paths.first[b + 1]):
                    reached[size] = paths.end[path]
                    size += strength[paths.end[path]] == 0
                    strength[paths.end[path]] += gain
        for query in range(graph.node_start[nodes[q]], graph.node_start[nodes[q] + 1]):
            if graph.relation[query] == relations[q]:
                for edge in range(graph.start[query], graph.start[query + 1]):
                    strength[graph.other[edge]] = 0
        # `found` is a heap with the weakest on top.
        base = starts[q]
        wanted = starts[q + 1] - starts[q]
        held = 0
        for i in range(size):
            node = reached[i]
            strongest[q, 0], strongest[q, 1] = max(strongest[q, 0], strength[node]), strongest[q, 1] + strength[node]
            if held < wanted and strength[node] > 0:
                hole = held
                held = held + 1
                while hole and strength[found[base + (hole - 1) // 2]] > strength[node]:
                    found[base + hole] = found[base + (hole - 1) // 2]
                    hole = (hole - 1) // 2
                found[base + hole] = node
            elif held and strength[node] > strength[found[base]]:
                hole = 0
                child = 1
                while child < held:
                    child += child + 1 < held and strength[found[base + child + 1]] < strength[found[base + child]]
                    if strength[found[base + child]] >= strength[node]:
                        break
                    found[base + hole] = found[base + child]
                    hole = child
                    child = 2 * child + 1
                found[base + hole] = node
        for i in range(base, base + held):
            scores[i] = strength[found[i]]
        for i in range(size):
            strength[reached[i]] = 0


@kernel
def describe(
    graph: Adjacency,
    paths: Paths,
    rules: Rules,
    nodes: np.ndarray,
    relations: np.ndarray,
    others: np.ndarray,
    features: np.ndarray,
) -> None:
    """Add up `PATH_FEATURES` over the paths from each of the sorted `nodes` to the one of `others` beside it."""
    last_row = paths.last
    earlier_row = np.empty(len(nodes), np.int32)
    low = 0
    while low < len(nodes):
        high = low
        while high < len(nodes) and nodes[high] == nodes[low]:
            earlier_row[high] = last_row[others[high]]
            last_row[others[high]] = high
            high += 1
        key = 0
        by_count = np.float32(0)
        by_walk = np.float32(0)
        for path in range(1, paths.first[walk(graph, paths, nodes[low])]):
            row = last_row[paths.end[path]]
            while row >= 0:
                b = paths.bundle[path]
                if rule_key(paths.shape[b], relations[row]) != key:
                    key = rule_key(paths.shape[b], relations[row])
                    index = _find(rules.keys, key)
                    by_count = rules.values[index, 0]
                    by_walk = rules.values[index, 1]
                column = 4 * (min(paths.length[b], LENGTH_CLASSES) - 1)
                features[row, column] = max(features[row, column], by_count)
                features[row, column + 1] += by_count
                features[row, column + 2] += _strength(by_count, by_walk, paths.chance[b])
                features[row, column + 3] += paths.chance[b]
                row = earlier_row[row]
        for row in range(low, high):
            last_row[others[row]] = -1
        low = high


@kernel
def strongest(
    graph: Adjacency,
    paths: Paths,
    rules: Rules,
    nodes: np.ndarray,
    relations: np.ndarray,
    others: np.ndarray,
    records: np.ndarray,
    routes: np.ndarray,
) -> None:
    """For each row, the highest-scoring rules, as many as `records` holds. Rows are sorted by node.

    `records[row, k]` gets the score, the number of paths, and the cases in which the rule held and was tried.
    `routes[row, k, step]` gets the relation and the node of each step of one of those paths.
    """
    last = paths.last
    earlier = np.empty(len(paths.end), np.int32)
    scores = np.empty(len(paths.end), np.float32)
    counts = np.empty(len(paths.end), np.float32)
    examples = np.empty(len(paths.end), np.int32)
    size = 1
    for row in range(len(nodes)):
        if row == 0 or nodes[row] != nodes[row - 1]:
            for path in range(1, size):
                last[paths.end[path]] = -1
            size = paths.first[walk(graph, paths, nodes[row])]
            for path in range(1, size):
                earlier[path] = last[paths.end[path]]
                last[paths.end[path]] = path
        path = last[others[row]]
        shapes = 0
        while path >= 0:
            shape = paths.shape[paths.bundle[path]]
            i = 0
            while i < shapes and paths.shape[paths.bundle[examples[i]]] != shape:
                i += 1
            if i == shapes:
                scores[i] = 0
                counts[i] = 0
                shapes = shapes + 1
            index = _find(rules.keys, rule_key(shape, relations[row]))
            scores[i] += _strength(rules.values[index, 0], rules.values[index, 1], paths.chance[paths.bundle[path]])
            counts[i] = counts[i] + 1
            examples[i] = path
            path = earlier[path]
        for i in range(shapes):  # People follow a short, precise rule more easily than many long ones.
            scores[i] /= np.sqrt(counts[i]) * 2 ** paths.length[paths.bundle[examples[i]]]
        for k in range(min(shapes, records.shape[1])):
            i = int(scores[:shapes].argmax())
            if scores[i] <= 0:
                break
            path = examples[i]
            record = records[row, k]
            index = _find(rules.keys, rule_key(paths.shape[paths.bundle[path]], relations[row]))
            record[0] = scores[i]
            record[1] = counts[i]
            record[2] = rules.held[index]
            record[3] = np.rint(rules.held[index] / rules.values[index, 0] - SMOOTHING)
            scores[i] = 0
            while path > 0:
                b = paths.bundle[path]
                step = routes[row, k, paths.length[b] - 1]
                step[0] = paths.relation[b]
                step[1] = paths.end[path]
                path = paths.parent[b]
    for path in range(1, size):
        last[paths.end[path]] = -1
