"""`auto` as a benchmark asks it: the job's retrieval, features and ranker, on given queries."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from kg_neo4j.completion.candidates.generate import suggest
from kg_neo4j.completion.checks import FEWEST_EXAMPLES
from kg_neo4j.completion.folds import each_fold
from kg_neo4j.completion.ranking.features import FeatureBuilder
from kg_neo4j.completion.ranking.ranker import NETWORKS, Examples, Ranker, fit_ranker
from kg_neo4j.datasets.folds import positions, together
from kg_neo4j.datasets.splits import Split
from kg_neo4j.evidence.base import Breadth, LinkQueries
from kg_neo4j.evidence.context import EvidenceContext
from kg_neo4j.evidence.domains import Domains
from kg_neo4j.evidence.registry import EvidenceSet
from kg_neo4j.graph.adjacency import as_triples, both_ways
from kg_neo4j.graph.graph import Graph
from kg_neo4j.graph.index import derive
from kg_neo4j.graph.relations import is_backward
from kg_neo4j.graph.schema import Schema
from kg_neo4j.runtime.arrays import spans
from kg_neo4j.runtime.hashing import mix
from kg_neo4j.runtime.progress import Budget, Progress, part
from kg_neo4j.settings import Training
from kg_neo4j.training.embedding import Embedding
from kg_neo4j.training.from_scratch import train_from_scratch
from kg_neo4j.training.hyperparameters import Hyperparameters, choose
from kg_neo4j.training.metrics import NodeScorer

BREADTH = Breadth(embedding=40, others=14, grows=True)
QUERY_RANGE = (1_000, 25_000)
QUERIES_A_SECOND = 1_000
ENOUGH_EXAMPLES = 15_000
FOLD_SHARE = 0.07
MOST_FOLDS = 10
SPARE_WORK = 3e9
"""Queries times numbers a node, that the folds get without a budget. Two cores take about a minute."""


class _AnyAnswer(Domains):
    """A benchmark ranks every node, whatever its labels."""

    def pool(self, relation: int) -> np.ndarray:
        return np.arange(len(self.covered))


def _evidence(graph: Graph, embedding: Embedding, seed: int) -> EvidenceSet:
    # A benchmark's answers need not keep to the training graph's rules.
    used = tuple(replace(each, barred=each.barred[:0]) for each in graph.properties.used)
    graph = replace(graph, properties=replace(graph.properties, used=used))
    adjacency, schema = derive(graph)
    never = np.zeros(graph.n_types, bool)
    schema = replace(schema, functional=never.repeat(2), once_per_pair=never, undirected=never)
    return EvidenceSet.build(EvidenceContext(graph, adjacency, schema, embedding, seed))


def _candidates(evidence: EvidenceSet, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each (node, relation, candidate) for the (node, relation) `queries`, and its features, the asking end's first.

    The two directions are asked apart. Asked together, a candidate's own query being asked would give the answer away.
    """
    context = evidence.context
    describe = FeatureBuilder(evidence)
    domains = _AnyAnswer(context.schema, context.adjacency, evidence.domains.covered)
    keys = context.adjacency.query_keys(*queries.T)
    from_tail = is_backward(queries[:, 1])
    of_heads, of_tails = (
        suggest(evidence, LinkQueries.of(own, context.adjacency, domains, BREADTH, exact=True)).candidates(context)
        for own in (keys[~from_tail], keys[from_tail])
    )
    edges = np.split(both_ways(of_heads.triples), 2)[0], np.split(both_ways(of_tails.triples), 2)[1]
    features = describe(of_heads), describe.ends_swapped(describe(of_tails))
    return np.concatenate(edges), np.concatenate(features)


@dataclass(frozen=True)
class _Reranked:
    """The candidates come first, in the ranker's order. All other nodes follow, in the embedding's."""

    evidence: EvidenceSet
    ranker: Ranker
    queries: np.ndarray

    @cached_property
    def _scored(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Every candidate's query, node and score, sorted by query."""
        edges, features = _candidates(self.evidence, self.queries)
        keys = self.evidence.context.adjacency.query_keys(edges[:, 0], edges[:, 1])
        order = np.argsort(keys, kind="stable")
        scores = self.ranker.score(features, edges[:, 1])
        return keys[order], edges[order, 2], scores[order].clip(-90, 90)

    def blocks(self, nodes: np.ndarray, relation: int) -> Iterator[tuple[slice, Tensor]]:
        context = self.evidence.context
        keys, others, ranked = self._scored
        for block, scores in context.embedding.blocks(nodes, relation):
            asked = context.adjacency.query_keys(nodes[block], relation)
            rows, indices = spans(np.searchsorted(keys, asked), np.searchsorted(keys, asked, "right"))
            scores[rows, others[indices]] = torch.from_numpy(ranked[indices]).to(scores.device) + scores.max() + 100
            yield block, scores


def fit_auto(split: Split, training: Training, budget: Budget, progress: Progress, train_only: bool) -> NodeScorer:
    """The ranker learns from valid unless `train_only`, and from folds of train where that is too few examples."""
    train = split.train
    seed = training.seed
    start = budget.share(0.3 if train_only else 0.55)
    recipe = choose(train, replace(training, time_budget=training.time_budget and start.seconds), thorough=True)
    embedding = train_from_scratch(train, recipe, training, start.share(1), part(progress, "", 0, 0.5), split.valid)
    seconds = start.elapsed
    evidence = _evidence(train, embedding, seed)
    found = [] if train_only else [_examples(evidence, split.valid, budget)]

    masks = _folds(split, evidence.context.schema, recipe, training, train_only)
    if found and budget.left < 1.3 * seconds + 0.2 * budget.seconds:
        masks = []
    for fold in each_fold(train, masks, budget.share(0.7), part(progress, "", 0.5, 0.9)):
        own_training = replace(training, seed=seed + 1 + fold.number)
        own = train_from_scratch(fold.rest, recipe, own_training, budget.share(0.5), fold.progress)
        found.append(_examples(_evidence(fold.rest, own, seed), fold.held, budget))

    edges, features, held = map(np.concatenate, zip(*found, strict=True))
    if held.sum() < FEWEST_EXAMPLES:
        return embedding
    left_out_by = (mix(seed, edges[:, 0], edges[:, 1]) % NETWORKS).astype(np.int8)
    examples = Examples(features, edges[:, 1], held, np.zeros(len(held)), left_out_by)
    ranker = fit_ranker(examples, 2 * train.n_types, seed, budget.share(0.9), part(progress, "", 0.9, 1))
    return _Reranked(evidence, ranker, both_ways(split.test)[:, :2])


def _folds(
    split: Split, schema: Schema, recipe: Hyperparameters, training: Training, train_only: bool
) -> list[np.ndarray]:
    """For each fold that the ranker needs, a mask of the edges to hold out."""
    train = split.train
    like_valid = split.like_valid()
    share = min(FOLD_SHARE, ENOUGH_EXAMPLES / like_valid.sum())
    lacking = ENOUGH_EXAMPLES if train_only else ENOUGH_EXAMPLES - len(split.valid)
    count = min(round(lacking / share / like_valid.sum()), MOST_FOLDS)
    if not training.time_budget:
        count = min(count, int(SPARE_WORK // (2 * len(train.triples) * recipe.epochs * recipe.dim)))
    if train_only:
        count = max(count, 1)
    fold_of_edge = positions(train, training.seed, together(schema.inverse_share)) // share
    return [like_valid & (fold_of_edge == number) for number in range(count)]


def _examples(evidence: EvidenceSet, held: np.ndarray, budget: Budget) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The candidates for the `held` edges' queries, their features, and a mask of those edges among them."""
    graph = evidence.context.graph
    queries = np.random.default_rng(evidence.context.seed).permutation(np.unique(both_ways(held)[:, :2], axis=0))
    edges, features = _candidates(evidence, queries[: int(np.clip(budget.left * QUERIES_A_SECOND, *QUERY_RANGE))])
    return edges, features, np.isin(graph.pack(*as_triples(*edges.T).T), graph.pack(*held.T))
