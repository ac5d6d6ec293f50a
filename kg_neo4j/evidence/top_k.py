"""The embedding's best new answers to many queries of one relation."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from kg_neo4j.evidence.context import EvidenceContext
from kg_neo4j.evidence.domains import Domains
from kg_neo4j.graph.relations import inverse, type_of
from kg_neo4j.runtime.arrays import find
lazy from kg_neo4j.training.ann import Index

MASKED = -1e9
LARGE_POOL = 6_000
MANY_QUERIES = 5_000
"""Scoring a pool of that size for this many queries costs about as much as indexing it. A huge one needs a fifth."""
MOST_OF = 0.8
"""A pool with this share of its classes' nodes goes through the index of them all, which many relations share."""


class Answers(NamedTuple):
    rows: np.ndarray
    """For each answer, its query's index."""
    nodes: np.ndarray
    log_chances: np.ndarray
    """Among the query's new answers."""
    summaries: np.ndarray
    """For each query: the best new logit, the log sum over new nodes and over all, and the mean stored logit."""


class _Best(NamedTuple):
    """The best new answers to a block of queries."""

    rows: slice
    scores: Tensor
    nodes: np.ndarray
    log_total: Tensor
    """The log of the softmax's sum over new nodes, where the best has a weight of 1."""
    stored_rows: np.ndarray
    stored_scores: np.ndarray


class TopK:
    """Scores every node that may answer, until a large pool has had many queries. From then on it uses an index."""

    def __init__(self, context: EvidenceContext, domains: Domains, exact: bool = False) -> None:
        self._context = context
        self._domains = domains
        self._exact = exact
        self._sharpness = context.embedding.model.compare.sharpness
        self._asked: Counter[tuple[int, ...]] = Counter()
        self._indexes = {} if context.indexes is None else context.indexes

    def __call__(self, relation: int, nodes: np.ndarray, wanted: np.ndarray) -> Answers:
        """`wanted` is how many answers each of `nodes` gets, and does not fall from one to the next."""
        pool = self._domains.pool(relation)
        wanted = np.minimum(wanted, len(pool))
        if index := self._index(relation, len(nodes), pool):
            blocks = self._from_index(index, relation, nodes, pool, wanted)
        else:
            blocks = self._from_all(relation, nodes, pool, wanted)
        parts = [self._answers(block, wanted[block.rows]) for block in blocks]
        return Answers(*map(np.concatenate, zip(*parts, strict=True)))

    def _answers(self, block: _Best, wanted: np.ndarray) -> Answers:
        logits = block.scores.cpu().numpy() * self._sharpness
        best = np.maximum(logits[:, 0], -1e3)
        log_new = block.log_total.cpu().numpy()
        stored = np.clip(block.stored_scores.astype(float) * self._sharpness - best[block.stored_rows], -50, 50)
        log_all = np.log(np.exp(log_new) + np.bincount(block.stored_rows, np.exp(stored), len(best)))
        n_stored = np.bincount(block.stored_rows, minlength=len(best))
        mean_stored = np.bincount(block.stored_rows, stored, len(best)) / np.maximum(n_stored, 1)
        summaries = np.stack([best, best + log_new, best + log_all, best + mean_stored], 1).astype(np.float32)

        kept = (np.arange(logits.shape[1]) < wanted[:, None]) & (logits > MASKED * self._sharpness / 2)
        rows = np.nonzero(kept)[0]
        return Answers(rows + block.rows.start, block.nodes[kept], logits[kept] - (best + log_new)[rows], summaries)

    def _index(self, relation: int, n_queries: int, pool: np.ndarray) -> Index | None:
        embedding = self._context.embedding
        if self._exact or len(pool) < LARGE_POOL:
            return None
        whole_classes = self._domains.sources(inverse(relation))
        if len(pool) > MOST_OF * len(whole_classes):
            pool = whole_classes
        key = hash(pool.tobytes()), relation if embedding.model.projects else -1
        self._asked[key] += n_queries
        pays = self._asked[key] >= MANY_QUERIES * (0.2 + 0.8 * LARGE_POOL / len(pool))
        if key not in self._indexes and (pays or self._context.indexes is not None):
            self._indexes[key] = Index(embedding, relation, pool)
        return self._indexes.get(key)

    def _from_all(self, relation: int, nodes: np.ndarray, pool: np.ndarray, wanted: np.ndarray) -> Iterator[_Best]:
        node_class = self._context.schema.node_class
        barred = self._context.schema.barred_classes(relation)

        def cells(rows: np.ndarray, answers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            columns = find(pool, answers)
            return rows[columns >= 0], columns[columns >= 0]

        for block, scores in self._context.embedding.blocks(nodes, relation, pool):
            stored, *others = (cells(*each) for each in self._excluded(relation, nodes[block]))
            stored_scores = scores[stored].cpu().numpy()
            for each in (stored, *others):
                scores[each] = MASKED
            if barred:
                _mask(scores, barred.table[barred.rows[node_class[nodes[block]]]][:, barred.columns[node_class[pool]]])
            values, columns = scores.topk(int(wanted[block].max()))
            log_total = self._weights(scores, values).sum(1).log_()
            yield _Best(block, values, pool[columns.cpu().numpy()], log_total, stored[0], stored_scores)

    def _from_index(
        self, index: Index, relation: int, nodes: np.ndarray, pool: np.ndarray, wanted: np.ndarray
    ) -> Iterator[_Best]:
        node_class = self._context.schema.node_class
        barred = self._context.schema.barred_classes(relation)
        degrees = self._context.adjacency.count_neighbours(nodes, relation)
        for block, found, scores, sample in index.blocks(nodes, relation, wanted + degrees):
            asking = nodes[block]
            excluded = self._excluded(relation, asking)
            keys = np.sort(np.concatenate([(rows << 32) + answers for rows, answers in excluded]))
            mask = (found < 0) | (find(keys, (np.arange(len(found))[:, None] << 32) + found) >= 0)
            if index.size > len(pool):
                mask |= find(pool, found) < 0
            if barred:
                mask |= barred.table[barred.rows[node_class[asking, None]], barred.columns[node_class[found]]]
            _mask(scores, mask)
            values, columns = scores.topk(min(int(wanted[block].max()), scores.shape[1]))
            # The nodes that were not found add up to what a sample of them does, of which none beats those found.
            unfound = self._weights(torch.minimum(sample, values[:, :4].amin(1, True)), values).mean(1) * len(pool)
            log_total = (self._weights(scores, values).sum(1) + unfound).log_()
            rows, answers = excluded[0]
            stored = self._context.embedding.score(asking[rows], np.full(len(rows), relation), answers)
            yield _Best(block, values, np.take_along_axis(found, columns.cpu().numpy(), 1), log_total, rows, stored)

    def _weights(self, scores: Tensor, best: Tensor) -> Tensor:
        """Each score's weight in a softmax where its row's best has 1. Overwrites `scores`."""
        return scores.sub_(best[:, :1]).mul_(self._sharpness).clamp_(min=-60).exp_()

    def _excluded(self, relation: int, nodes: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """Rows and nodes that are no new answers. The stored ones come first."""
        adjacency = self._context.adjacency
        schema = self._context.schema
        excluded = [adjacency.neighbours(nodes, relation)]
        if schema.once_per_pair[type_of(relation)]:
            excluded.append(adjacency.neighbours(nodes, inverse(relation)))
        if not schema.has_loops[type_of(relation)]:
            excluded.append((np.arange(len(nodes)), nodes))
        return excluded


def _mask(scores: Tensor, mask: np.ndarray) -> None:
    scores.masked_fill_(torch.from_numpy(mask).to(scores.device), MASKED)
