"""Ask every slot that could miss an edge for its likeliest answers: by embedding, and by rules."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch

from kg_neo4j.evidence import paths
from kg_neo4j.graph.adjacency import Adjacency, as_triples
from kg_neo4j.graph.arrays import distinct, find
from kg_neo4j.graph.graph import Graph
from kg_neo4j.graph.schema import Schema
from kg_neo4j.kernels import cut, in_parallel
from kg_neo4j.learn.embedding import Embedding
from kg_neo4j.learn.ranking import known_answers
from kg_neo4j.progress import Progress, part

STAGE = "Finding candidates"
WIDTHS = (4, 2)
"""The fewest candidates that a slot gets from the embedding, and from the rules."""
USUAL_SHARE = 0.25
"""A node with no edge of a relation is asked for one if at least this share of its kind has one."""

SLOT_FEATURES = ["best_new", "all_new", "all_stored", "mean_stored", "best_pull", "all_pull"]
MASKED = -1e9


@dataclass(frozen=True)
class Stage:
    """One graph (the whole, or a fold's share of it) with what has been learnt from it."""

    graph: Graph
    adjacency: Adjacency
    schema: Schema
    embedding: Embedding
    rules: paths.Rules | None


@dataclass(frozen=True)
class Candidates:
    """Edges that could be added, and a row of `SLOT_FEATURES` for each slot that was asked."""

    triples: np.ndarray
    slots: np.ndarray
    slot_features: np.ndarray


def retrieve(stage: Stage, progress: Progress) -> Candidates:
    """The candidates of the whole graph."""
    linked = np.flatnonzero(stage.adjacency.degrees)
    questions = ((relation, *_ends(stage, relation, linked)) for relation in range(stage.adjacency.n_relations))
    return answer(stage, questions, WIDTHS, progress)


def answer(
    stage: Stage, questions: Iterable[tuple[int, np.ndarray, np.ndarray]], widths: tuple[int, int], progress: Progress
) -> Candidates:
    """The candidates for each (relation, nodes to ask, nodes that may answer). Fuller slots get above `widths`."""
    graph, adjacency = stage.graph, stage.adjacency
    found, slots, features = [], [], []
    share = 0.7 if stage.rules else 1
    for relation, nodes, pool in questions:
        if len(nodes) and len(pool):
            nodes = nodes[np.argsort(adjacency.filled(nodes, relation), kind="stable")]  # So that a block wants alike.
            rows, others, summary = _by_embedding(stage, relation, nodes, pool, widths[0])
            found.append(as_triples(nodes[rows], np.full(len(rows), relation), others))
            slots.append(nodes.astype(np.int64) * adjacency.n_relations + relation)
            features.append(summary)
        progress(STAGE, share * (relation + 1) / adjacency.n_relations)
    if not slots:
        return Candidates(graph.triples[:0], np.empty(0, np.int64), np.empty((0, len(SLOT_FEATURES)), np.float32))
    order = np.argsort(np.concatenate(slots))
    keys, slot_features = np.concatenate(slots)[order], np.concatenate(features)[order]
    if stage.rules:
        suggested, slot_features[:, 4:] = _by_rules(
            stage, stage.rules, keys, widths[1], part(progress, STAGE, share, 1)
        )
        found.append(suggested)
    triples = np.concatenate(found)
    # Where a type is stored once for each pair, the pair's chance is the sum of its two directions'.
    triples = np.concatenate([triples, triples[stage.schema.once_per_pair[triples[:, 1]], ::-1]])
    triples = graph.unpack(distinct(graph.pack(*triples.T)))
    return Candidates(triples[stage.schema.admits(triples, graph, adjacency)], keys, slot_features)


def _ends(stage: Stage, relation: int, linked: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The nodes to ask, and the nodes that may answer."""
    kind, adjacency, schema = stage.graph.kind, stage.adjacency, stage.schema
    nodes, pool = (linked[np.isin(kind[linked], kinds)] for kinds in schema.kind_pairs(relation))
    filled = adjacency.filled(nodes, relation)
    usual = (np.bincount(kind[nodes], filled > 0) >= USUAL_SHARE * np.bincount(kind[nodes]))[kind[nodes]]
    asked = usual & (filled == 0) if schema.single[relation] else usual | (filled > 0)
    if schema.single[relation ^ 1]:
        pool = pool[adjacency.filled(pool, relation ^ 1) == 0]
    return nodes[asked], pool


def _by_embedding(
    stage: Stage, relation: int, nodes: np.ndarray, pool: np.ndarray, width: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The best new answers as (row in `nodes`, node), and each slot's features."""
    adjacency, schema, kind, device = stage.adjacency, stage.schema, stage.graph.kind, stage.embedding.device
    filled = adjacency.filled(nodes, relation)
    wanted = np.minimum(width + filled * 2 // 5, len(pool))
    column = np.full(stage.graph.n_nodes, -1)
    column[pool] = np.arange(len(pool))
    barred = _barred_kinds(schema, relation)
    sharpness = stage.embedding.model.compare.sharpness
    rows, others, features = [], [], np.zeros((len(nodes), len(SLOT_FEATURES)), np.float32)

    def cells(owners: np.ndarray, answers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return owners[column[answers] >= 0], column[answers[column[answers] >= 0]]

    for block, scores in stage.embedding.blocks(nodes, relation, pool):
        asking, size = nodes[block], len(scores)
        stored = cells(*known_answers(adjacency, asking, relation))
        stored_logits = scores[stored].cpu().numpy().astype(float) * sharpness
        scores[stored] = MASKED
        if schema.once_per_pair[relation >> 1]:
            scores[cells(*known_answers(adjacency, asking, relation ^ 1))] = MASKED
        if not schema.has_loops[relation >> 1]:
            scores[cells(np.arange(size), asking)] = MASKED
        if barred is not None:
            table, own, theirs = barred
            scores.masked_fill_(torch.from_numpy(table[own[kind[asking]]][:, theirs[kind[pool]]]).to(device), MASKED)
        values, columns = scores.topk(int(wanted[block].max()))
        total = scores.sub_(values[:, :1]).mul_(sharpness).clamp_(min=-60).exp_().sum(1).log_().cpu().numpy()
        logits = values.cpu().numpy() * sharpness
        row, place = np.nonzero((np.arange(logits.shape[1]) < wanted[block, None]) & (logits > MASKED * sharpness / 2))
        rows.append(row + block.start)
        others.append(pool[columns.cpu().numpy()[row, place]])

        best, counts = np.maximum(logits[:, 0], -1e3), np.bincount(stored[0], minlength=size)
        above = np.clip(stored_logits - best[stored[0]], -50, 50)
        features[block, 0], features[block, 1] = best, best + total
        features[block, 2] = best + np.log(np.exp(total) + np.bincount(stored[0], np.exp(above), size))
        features[block, 3] = best + np.bincount(stored[0], above, size) / np.maximum(counts, 1)
    return np.concatenate(rows), np.concatenate(others), features


def _barred_kinds(schema: Schema, relation: int) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """The kind pairs that `relation` never joins, with each kind's row and column. `None` if it joins all."""
    (sources, rows), (targets, columns) = (
        np.unique(kinds, return_inverse=True) for kinds in schema.kind_pairs(relation)
    )
    if len(rows) == len(sources) * len(targets):
        return None
    table = np.ones((len(sources), len(targets)), bool)
    table[rows, columns] = False
    every = np.arange(len(schema.graph.kinds))
    return np.pad(table, (0, 1), constant_values=True), find(sources, every), find(targets, every)


def _by_rules(
    stage: Stage, rules: paths.Rules, slots: np.ndarray, width: int, progress: Progress
) -> tuple[np.ndarray, np.ndarray]:
    """The edges that the rules favour most, and each slot's last two features."""
    nodes, relations = (each.astype(np.int32) for each in np.divmod(slots, stage.adjacency.n_relations))
    wanted = width + stage.adjacency.filled(nodes, relations) // 7
    starts = np.append(0, np.cumsum(wanted))
    found, strongest = np.full(starts[-1], -1, np.int32), np.zeros((len(slots), 2), np.float32)

    def work(block: slice) -> int:
        room, bounds = paths.Paths.room(stage.adjacency), starts[block.start : block.stop + 1]
        paths.suggest(stage.adjacency, room, rules, nodes[block], relations[block], bounds, found, strongest[block])
        return block.stop

    for done in in_parallel(work, cut(nodes, 2_000)):
        progress(STAGE, done / len(nodes))
    return as_triples(nodes.repeat(wanted), relations.repeat(wanted), found)[found >= 0], strongest
