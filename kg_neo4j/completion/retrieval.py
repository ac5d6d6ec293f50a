"""Ask every slot that could miss an edge for its likeliest answers: by embedding, and by rules."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial

import numpy as np
import torch

from kg_neo4j.evidence import paths
from kg_neo4j.graph.adjacency import Adjacency, as_triples, both_ways
from kg_neo4j.graph.arrays import distinct, find
from kg_neo4j.graph.graph import Graph
from kg_neo4j.graph.schema import Schema
from kg_neo4j.kernels import cut, in_parallel
from kg_neo4j.learn.embedding import Embedding, by_relation
from kg_neo4j.learn.ranking import known_answers
from kg_neo4j.progress import Progress, part, silent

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

    @cached_property
    def degrees(self) -> np.ndarray:
        return self.adjacency.degrees

    @cached_property
    def _largest_degree(self) -> int:
        return int(self.degrees.max())

    def room(self) -> paths.Paths:
        return paths.Paths.room(self._largest_degree)

    def askable(self, relation: int) -> np.ndarray:
        """The nodes that have some edge, and the labels that `relation` leads from."""
        return np.flatnonzero(np.isin(self.graph.kind, self.schema.kind_pairs(relation)[0]) & (self.degrees > 0))

    @cached_property
    def ends(self) -> Callable[[int], tuple[np.ndarray, np.ndarray]]:
        """For a relation, the nodes to ask and the nodes that may answer."""
        return lru_cache(max(8, 10**7 // self.graph.n_nodes))(
            partial(_ends, self.schema, self.adjacency, np.flatnonzero(self.degrees))
        )


@dataclass(frozen=True)
class Candidates:
    """Edges that could be added, and a row of `SLOT_FEATURES` for each slot that was asked."""

    triples: np.ndarray
    slots: np.ndarray
    slot_features: np.ndarray


def retrieve(stage: Stage, progress: Progress) -> Candidates:
    """The candidates of the whole graph."""
    questions = ((relation, *stage.ends(relation)) for relation in range(stage.adjacency.n_relations))
    return answer(stage, questions, WIDTHS, progress)


def answer(
    stage: Stage,
    questions: Iterable[tuple[int, np.ndarray, np.ndarray]],
    widths: tuple[int, int],
    progress: Progress = silent,
    growing: bool = True,
) -> Candidates:
    """The candidates for each (relation, nodes to ask, nodes that may answer). Fuller slots get more, if `growing`."""
    graph, adjacency = stage.graph, stage.adjacency
    found, slots, features = [graph.triples[:0]], [adjacency.key[:0]], [np.empty((0, len(SLOT_FEATURES)), np.float32)]
    share = 0.7 if stage.rules else 1
    for relation, nodes, pool in questions:
        if len(nodes) and len(pool):
            filled = adjacency.filled(nodes, relation)
            order = np.argsort(filled, kind="stable")  # So that a block wants alike.
            nodes, wanted = nodes[order], np.minimum(widths[0] + growing * filled[order] * 2 // 5, len(pool))
            rows, others, summary = _by_embedding(stage, relation, nodes, pool, wanted)
            found.append(as_triples(nodes[rows], np.full(len(rows), relation), others))
            slots.append(adjacency.slots(nodes, relation))
            features.append(summary)
        progress(STAGE, share * (relation + 1) / adjacency.n_relations)
    order = np.argsort(np.concatenate(slots))
    keys, slot_features = np.concatenate(slots)[order], np.concatenate(features)[order]
    if stage.rules:
        nodes, relations = (each.astype(np.int32) for each in np.divmod(keys, adjacency.n_relations))
        wanted = widths[1] + growing * adjacency.filled(nodes, relations) // 7
        suggested, slot_features[:, 4:] = _by_rules(stage, nodes, relations, wanted, part(progress, STAGE, share, 1))
        found.append(suggested)
    triples = np.concatenate(found)
    # Where a type is stored once for each pair, the pair's chance is the sum of its two directions'.
    triples = np.concatenate([triples, triples[stage.schema.once_per_pair[triples[:, 1]], ::-1]])
    triples = graph.unpack(distinct(graph.pack(*triples.T)))
    return Candidates(triples[stage.schema.admits(triples, graph, adjacency)], keys, slot_features)


def summarise(stage: Stage, triples: np.ndarray, known: Candidates | None = None) -> Candidates:
    """`triples`, with those of their slots that `retrieve` would ask. Slots that `known` has are not asked again."""
    slots, questions, kept = distinct(stage.adjacency.slots(*both_ways(triples).T[:2])), [], []
    nodes, relations = np.divmod(slots, stage.adjacency.n_relations)
    places = find(known.slots, slots) if known else np.full(len(slots), -1)
    for relation, rows in by_relation(relations):
        asked, pool = stage.ends(relation)
        rows = rows[find(asked, nodes[rows]) >= 0]
        questions.append((relation, nodes[rows[places[rows] < 0]], pool))
        kept.append(places[rows[places[rows] >= 0]])
    found = answer(stage, questions, (1, 0), growing=False)
    slots, features = found.slots, found.slot_features
    if known and kept:
        rows = np.concatenate(kept)
        slots, features = np.append(slots, known.slots[rows]), np.vstack([features, known.slot_features[rows]])
    return Candidates(triples, np.sort(slots), features[np.argsort(slots)])


def _ends(schema: Schema, adjacency: Adjacency, linked: np.ndarray, relation: int) -> tuple[np.ndarray, np.ndarray]:
    kind = schema.graph.kind
    nodes, pool = (linked[np.isin(kind[linked], kinds)] for kinds in schema.kind_pairs(relation))
    filled = adjacency.filled(nodes, relation)
    usual = (np.bincount(kind[nodes], filled > 0) >= USUAL_SHARE * np.bincount(kind[nodes]))[kind[nodes]]
    asked = usual & (filled == 0) if schema.single[relation] else usual | (filled > 0)
    if schema.single[relation ^ 1]:
        pool = pool[adjacency.filled(pool, relation ^ 1) == 0]
    return nodes[asked], pool


def _by_embedding(
    stage: Stage, relation: int, nodes: np.ndarray, pool: np.ndarray, wanted: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The best new answers as (row in `nodes`, node), and each slot's features."""
    adjacency, schema, kind, device = stage.adjacency, stage.schema, stage.graph.kind, stage.embedding.device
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
    stage: Stage, nodes: np.ndarray, relations: np.ndarray, wanted: np.ndarray, progress: Progress
) -> tuple[np.ndarray, np.ndarray]:
    """The edges that the rules favour most, and each slot's last two features."""
    starts = np.append(0, np.cumsum(wanted))
    found, strongest = np.full(starts[-1], -1, np.int32), np.zeros((len(nodes), 2), np.float32)

    def work(block: slice) -> int:
        room, bounds = stage.room(), starts[block.start : block.stop + 1]
        paths.suggest(
            stage.adjacency, room, stage.rules, nodes[block], relations[block], bounds, found, strongest[block]
        )
        return block.stop

    for done in in_parallel(work, cut(nodes, 2_000)):
        progress(STAGE, done / len(nodes))
    return as_triples(nodes.repeat(wanted), relations.repeat(wanted), found)[found >= 0], strongest
