"""The nodes most like each node by one property. They come from an index, and never from all pairs of a large class."""

import numpy as np
import torch
from scipy.spatial import KDTree

from kg_neo4j.evidence.kernels.properties import Rows, nearest_by_tokens
from kg_neo4j.graph.index import Fields
from kg_neo4j.graph.properties import BY_DISTANCE, Property
from kg_neo4j.runtime.arrays import grouped
from kg_neo4j.runtime.kernels import in_parallel
from kg_neo4j.training.ann import inverted_lists

STRANGERS = 4
"""The nearest nodes of other classes. They come last in a row, and only suggest."""
INDEXED_FROM = 15_000
FEW_CLASSES = 8
ENTRIES_IN_ALL = 1e9
ENTRIES_A_NODE = (300, 10_000)


def peers_wanted(n_nodes: int) -> int:
    return 20 if n_nodes < 200_000 else 8


def rows_of(source: Property) -> Rows:
    return Rows(source.starts, source.columns, source.weights)


def find_nearest(source: Property, node_class: np.ndarray) -> Fields:
    """For each node, a row of the `nearest` or -1, and their `likeness`."""
    n_peers = peers_wanted(len(node_class))
    nearest = np.full((len(node_class), n_peers + STRANGERS), -1, np.int32)
    likeness = np.zeros(nearest.shape, np.float32)
    nodes = np.flatnonzero(source.present).astype(np.int32)
    if len(source.weights) == len(nodes) * source.width:
        _by_points(source, nodes, node_class[nodes], nearest, likeness)
        return {"nearest": nearest, "likeness": likeness}

    by_rarity = source.matrix[:, np.argsort(np.bincount(source.columns, minlength=source.width), kind="stable")]
    by_rarity.sort_indices()
    rows, holders = (rows_of(Property.of("", "", matrix)) for matrix in (by_rarity, by_rarity.T.tocsr()))
    budget = int(np.clip(ENTRIES_IN_ALL / len(nodes), *ENTRIES_A_NODE))

    def search(some: np.ndarray) -> None:
        found = nearest[some], likeness[some]
        nearest_by_tokens(rows, holders, node_class, n_peers, budget, some, *found)
        nearest[some], likeness[some] = found

    list(in_parallel(search, np.array_split(nodes, 8)))
    return {"nearest": nearest, "likeness": likeness}


def _by_points(
    source: Property, nodes: np.ndarray, classes: np.ndarray, nearest: np.ndarray, likeness: np.ndarray
) -> None:
    points = source.weights.reshape(len(nodes), -1)
    if source.kind in BY_DISTANCE:  # Equal points would slow the tree, and all have the same few neighbours.
        points = points + np.random.default_rng(0).normal(0, 1e-4, points.shape)
    n_peers = nearest.shape[1] - STRANGERS
    has_strangers = 1 < len(np.unique(classes)) <= FEW_CLASSES
    for own, rows in grouped(classes):
        searches = [(rows, slice(0, n_peers))]
        if has_strangers:
            searches.append((np.flatnonzero(classes != own), slice(n_peers, None)))
        for pool, columns in searches:
            wanted = len(range(nearest.shape[1])[columns])
            indices, scores = _search(points[pool], points[rows], wanted + 1, source.kind in BY_DISTANCE)
            found = nodes[pool[indices]]
            scores = np.where((found == nodes[rows, None]) | (indices < 0), 0, scores.clip(0))
            order = np.argsort(-scores, 1, kind="stable")[:, :wanted]
            cells = nodes[rows, None], columns.start + np.arange(order.shape[1])
            likeness[cells] = np.take_along_axis(scores, order, 1)
            nearest[cells] = np.where(likeness[cells] > 0, np.take_along_axis(found, order, 1), -1)


def _search(pool: np.ndarray, queries: np.ndarray, width: int, by_distance: bool) -> tuple[np.ndarray, np.ndarray]:
    width = min(width, len(pool))
    if by_distance:
        distances, indices = KDTree(pool).query(queries, range(1, width + 1), workers=torch.get_num_threads())
        return indices, 1 / (1 + distances)
    points = torch.from_numpy(pool)
    blocks = torch.from_numpy(queries).split(1_024)
    if len(pool) < INDEXED_FROM:
        best = [(block @ points.T).topk(width) for block in blocks]
        return torch.cat([each.indices for each in best]).numpy(), torch.cat([each.values for each in best]).numpy()
    lists = inverted_lists(points, distance=False)
    found = [torch.from_numpy(lists.search(block, 2 * width)) for block in blocks]
    scores = [torch.bmm(points[each], block[..., None])[..., 0] for each, block in zip(found, blocks, strict=True)]
    return torch.cat(found).numpy(), torch.cat(scores).numpy()
