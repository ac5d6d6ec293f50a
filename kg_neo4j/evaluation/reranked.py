"""`auto` as a benchmark asks it: the job's retrieval, features and ranker, on given questions."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from kg_neo4j.completion.features import describe
from kg_neo4j.completion.learnable import FEWEST_EXAMPLES
from kg_neo4j.completion.ranker import NETWORKS, Examples, Ranker, fit_ranker
from kg_neo4j.completion.retrieval import Stage, answer
from kg_neo4j.evidence.paths import mine
from kg_neo4j.graph.adjacency import Adjacency, as_triples, both_ways
from kg_neo4j.graph.arrays import spans
from kg_neo4j.graph.hashing import mix
from kg_neo4j.graph.schema import Schema
from kg_neo4j.graph.splits import Split
from kg_neo4j.learn.embedding import Embedding, by_relation
from kg_neo4j.learn.ranking import Scorer
from kg_neo4j.progress import Budget, Progress, silent

WIDTHS = (40, 14)
"""The fewest candidates that a question gets from the embedding, and from the rules."""
QUESTION_RANGE = (1_000, 25_000)
QUESTIONS_A_SECOND = 600


def _candidates(stage: Stage, questions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each (node, relation, candidate) for the (node, relation) `questions`, and its features.

    The two directions are asked apart. Asked together, a candidate's own slot being asked would give the answer away.
    """
    edges, rows, every = [], [], np.arange(stage.graph.n_nodes)
    for back in (0, 1):
        own = questions[questions[:, 1] & 1 == back]
        asked = [(relation, np.unique(own[places, 0]), every) for relation, places in by_relation(own[:, 1])]
        found = answer(stage, asked, WIDTHS, silent)
        edges.append(np.split(both_ways(found.triples), 2)[back])
        features = describe(stage, found, silent)
        side = features.shape[1] // 2 - 1
        if back:  # The asking end comes first.
            features[:, : 2 * side] = np.roll(features[:, : 2 * side], side, 1)
        rows.append(features)
    return np.concatenate(edges), np.concatenate(rows)


@dataclass(frozen=True)
class _Reranked:
    """The candidates come first, in the ranker's order. All other nodes follow, in the embedding's."""

    stage: Stage
    ranker: Ranker
    questions: np.ndarray

    @cached_property
    def _scored(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Every candidate's slot, node and score, sorted by slot."""
        edges, features = _candidates(self.stage, self.questions)
        slots = self._slots(edges[:, 0], edges[:, 1])
        order, scores = np.argsort(slots, kind="stable"), self.ranker.score(features, edges[:, 1].copy())
        return slots[order], edges[order, 2], scores[order].clip(-90, 90)

    def _slots(self, nodes: np.ndarray, relations: np.ndarray | int) -> np.ndarray:
        return nodes.astype(np.int64) * self.stage.adjacency.n_relations + relations

    def blocks(self, nodes: np.ndarray, relation: int) -> Iterator[tuple[slice, Tensor]]:
        slots, others, ranked = self._scored
        for block, scores in self.stage.embedding.blocks(nodes, relation):
            asked = self._slots(nodes[block], relation)
            rows, places = spans(np.searchsorted(slots, asked), np.searchsorted(slots, asked, "right"))
            scores[rows, others[places]] = torch.from_numpy(ranked[places]).to(scores.device) + scores.max() + 100
            yield block, scores


def rerank(split: Split, embedding: Embedding, seed: int, budget: Budget, progress: Progress) -> Scorer:
    """Fit a ranker on the valid edges, ready for the test questions. With too few, the embedding ranks alone."""
    train, adjacency = split.train, Adjacency.of(split.train)
    schema = Schema.of(train, adjacency)
    # A benchmark's answers need not keep to the training graph's habits.
    schema = replace(schema, single=np.zeros_like(schema.single), once_per_pair=np.zeros_like(schema.once_per_pair))
    stage = Stage(train, adjacency, schema, embedding, mine(adjacency, seed))

    questions = np.random.default_rng(seed).permutation(np.unique(both_ways(split.valid)[:, :2], axis=0))
    affordable = int(np.clip(budget.left * QUESTIONS_A_SECOND, *QUESTION_RANGE))
    edges, features = _candidates(stage, questions[:affordable])
    held = np.isin(train.pack(*as_triples(*edges.T).T), train.pack(*split.valid.T))
    if held.sum() < FEWEST_EXAMPLES:
        return embedding
    parts = (mix(seed, edges[:, 0], edges[:, 1]) % NETWORKS).astype(np.int8)
    examples = Examples(features, edges[:, 1].copy(), held, np.zeros(len(held)), parts)
    ranker = fit_ranker(examples, adjacency.n_relations, seed, budget.share(0.8), progress)
    return _Reranked(stage, ranker, both_ways(split.test)[:, :2])
