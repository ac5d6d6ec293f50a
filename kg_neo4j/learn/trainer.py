"""The one trainer. It takes batches of query trees, and touches only the rows that a batch names."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from kg_neo4j.errors import LearningError
from kg_neo4j.graph.graph import Graph
from kg_neo4j.learn import batches, losses
from kg_neo4j.learn.device import product_dtype
from kg_neo4j.learn.embedding import Embedding
from kg_neo4j.learn.recipe import Recipe
from kg_neo4j.learn.schedule import Schedule
from kg_neo4j.learn.table import Table
from kg_neo4j.progress import Budget, Progress, silent

STAGE = "Training embeddings"
GROUP_SIZE = 16


class _Gathered(NamedTuple):
    table: Table
    ids: np.ndarray
    rows: Tensor


class Trainer:
    """Draws from its own generators only, so equal seeds give equal embeddings."""

    def __init__(self, graph: Graph, recipe: Recipe, seed: int, device: torch.device) -> None:
        self.recipe, self._dtype = recipe, product_dtype(device)
        self._random = np.random.default_rng(seed)
        model, generator = recipe.build(), torch.Generator().manual_seed(seed)

        def start(rows: int) -> Tensor:
            if recipe.loss == "margin":
                return normalize(torch.rand(rows, recipe.dim, generator=generator) - 0.5)
            return torch.randn(rows, recipe.dim, generator=generator).mul_(1e-3)

        relations = model.start_relations(start(graph.n_types * (2 if recipe.inverses else 1)))
        nodes = start(graph.n_nodes)
        self.embedding = Embedding(model, Table(nodes.to(device)), Table(relations.to(device)), recipe.inverses)

    def train(
        self,
        graph: Graph,
        budget: Budget,
        progress: Progress = silent,
        *,
        epochs: float | None = None,
        pace: float = 1,
        quality: Callable[[Embedding], float] | None = None,
    ) -> Embedding:
        """Train further on `graph`, at `pace` times the learning rate. Stop early once `quality` stops rising."""
        steps = math.ceil((epochs or self.recipe.epochs) * 2 * len(graph.triples) / self.recipe.batch)
        check = (lambda: quality(self.embedding)) if quality else None
        schedule = Schedule(steps, budget, check)
        for rate, batch in zip(schedule, self._batches(graph), strict=False):
            if not math.isfinite(self.step(batch, rate * pace * self.recipe.learning_rate)):
                raise LearningError(
                    "Training broke down: the loss is no longer a number. Lower --learning-rate, or try another --seed."
                )
            progress(STAGE, schedule.done)
        progress(STAGE, 1)
        return self.embedding

    def _batches(self, graph: Graph) -> Iterator[batches.Batch]:
        size, negatives = self.recipe.batch, self.recipe.negatives
        if self.recipe.loss == "margin":
            return batches.corrupted(graph, size, negatives, self._random)
        if self.embedding.model.projects:
            return batches.by_relation(graph, size // GROUP_SIZE, GROUP_SIZE, negatives, self._random)
        return batches.shared_pool(graph, size, negatives, self._random)

    def step(self, batch: batches.Batch, rate: float) -> float:
        """Update the rows that `batch` names, and return its loss."""
        embedding, model = self.embedding, self.embedding.model
        gathered: list[_Gathered] = []

        def gather(table: Table, ids: np.ndarray) -> Tensor:
            gathered.append(_Gathered(table, ids, table.gather(ids).requires_grad_()))
            return gathered[-1].rows

        vectors, relation = embedding.embed(batch.query, gather)
        assert relation is not None
        pool = model.project(gather(embedding.nodes, batch.pool), relation)
        if batch.log_rates is None:
            loss = losses.margin_ranking(model.compare.pairs(vectors, pool))
        else:
            log_rates = torch.from_numpy(batch.log_rates).to(embedding.device)
            scores = model.compare.all(vectors, pool, self._dtype)
            loss = losses.sampled_softmax(scores, log_rates, model.compare.sharpness)
        loss.backward()
        with torch.no_grad():
            for table in (embedding.nodes, embedding.relations):
                self._update(table, [each for each in gathered if each.table is table], vectors.shape[1], rate)
        return loss.item()

    def _update(self, table: Table, gathered: list[_Gathered], n_queries: int, rate: float) -> None:
        model, is_nodes = self.embedding.model, table is self.embedding.nodes
        ids, places = np.unique(np.concatenate([each.ids.ravel() for each in gathered]), return_inverse=True)
        total = table.weights.new_zeros(len(ids), table.weights.shape[1])
        indexes = torch.from_numpy(places).to(total.device).split([each.ids.size for each in gathered])
        weight = 3 * self.recipe.regularisation / model.compare.sharpness
        for (_, _, rows), index in zip(gathered, indexes, strict=True):
            if rows.grad is None:
                continue
            if weight and (is_nodes or not model.distance):  # Negatives, which follow the answers, pay no penalty.
                rows.grad[:, :n_queries].add_(model.penalty_gradient(rows[:, :n_queries]), alpha=weight)
            total.index_add_(0, index, rows.grad.flatten(0, 1))
        table.update(ids, total, rate, unit=is_nodes and self.recipe.loss == "margin")
