"""The one trainer. It takes batches of query trees, and touches only the rows that a batch names."""

import math
from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from kg_neo4j.errors import LearningError
from kg_neo4j.graph.adjacency import both_ways
from kg_neo4j.graph.graph import Graph
from kg_neo4j.learn import batches, losses
from kg_neo4j.learn.device import product_dtype
from kg_neo4j.learn.embedding import Embedding
from kg_neo4j.learn.recipe import Recipe
from kg_neo4j.learn.schedule import Schedule
from kg_neo4j.learn.table import Gradient, Penalty, Table
from kg_neo4j.progress import Budget, Progress, silent

STAGE = "Training embeddings"
GROUP_SIZE = 16


class Trainer:
    """Draws from its own generators only, so equal seeds give equal embeddings."""

    def __init__(self, graph: Graph, recipe: Recipe, seed: int, device: torch.device) -> None:
        self.recipe, self._dtype = recipe, product_dtype(device)
        self.steps = 0
        self._random = np.random.default_rng(seed)
        model, generator = recipe.build(), torch.Generator().manual_seed(seed)

        def start(rows: int) -> Tensor:
            if recipe.loss == "margin":
                return normalize(torch.rand(rows, recipe.dim, generator=generator) - 0.5)
            return torch.randn(rows, recipe.dim, generator=generator).mul_(1e-3)

        relations = model.start_relations(start(graph.n_types * (2 if recipe.inverses else 1)))
        nodes = start(graph.n_nodes)
        self.embedding = Embedding(model, Table(nodes.to(device)), Table(relations.to(device)), recipe.inverses)
        if recipe.shapes and model.network_size:
            self.embedding.network = Table(torch.randn(1, model.network_size, generator=generator).to(device))

    def train(
        self,
        graph: Graph,
        budget: Budget,
        progress: Progress = silent,
        *,
        epochs: float | None = None,
        pace: float = 1,
        quality: Callable[[Embedding], float] | None = None,
        only: np.ndarray | None = None,
    ) -> Embedding:
        """Train further on `graph`, at `pace` times the learning rate. Stop early once `quality` stops rising.

        `only` gives the (node, relation, answer) edges to ask, in place of all in both directions.
        """
        edges = both_ways(graph.triples) if only is None else only
        steps_an_epoch = len(edges) / self.recipe.batch
        check = (lambda: quality(self.embedding)) if quality else None
        schedule = Schedule(math.ceil((epochs or self.recipe.epochs) * steps_an_epoch), steps_an_epoch, budget, check)
        for rate, batch in zip(schedule, self._batches(graph, edges, only is None), strict=False):
            if not math.isfinite(self.step(batch, rate * pace * self.recipe.learning_rate)):
                raise LearningError(
                    "Training broke down: the loss is no longer a number. Lower --learning-rate, or try another --seed."
                )
            progress(STAGE, schedule.done)
        progress(STAGE, 1)
        return self.embedding

    def _batches(self, graph: Graph, edges: np.ndarray, whole: bool) -> Iterator[batches.Batch]:
        size, negatives, n_nodes = self.recipe.batch, self.recipe.negatives, graph.n_nodes
        if self.recipe.shapes and whole:
            return batches.of_queries(graph, self.recipe.shapes, size, negatives, self._random)
        if self.recipe.loss == "margin":
            return batches.corrupted(edges, n_nodes, size, negatives, self._random)
        if self.embedding.model.needs_groups:
            return batches.by_relation(edges, n_nodes, size // GROUP_SIZE, GROUP_SIZE, negatives, self._random)
        return batches.shared_pool(edges, n_nodes, size, negatives, self._random)

    def step(self, batch: batches.Batch, rate: float) -> float:
        """Update the rows that `batch` names, and return its loss."""
        embedding, model = self.embedding, self.embedding.model
        gathered: list[tuple[Table, np.ndarray, Tensor]] = []

        def gather(table: Table, ids: np.ndarray) -> Tensor:
            gathered.append((table, ids, table.gather(ids).requires_grad_()))
            return gathered[-1][2]

        vectors, relation = embedding.embed(batch.query, gather)
        assert relation is not None
        pool = gather(embedding.nodes, batch.pool)
        if batch.log_rates is None:
            loss = losses.margin_ranking(model.compare.pairs(vectors, model.project(pool, relation)))
        else:
            scores = model.against(vectors, pool, relation, self._dtype)
            log_rates = torch.from_numpy(batch.log_rates).to(embedding.device)
            loss = losses.sampled_softmax(scores, log_rates, model.compare.sharpness)
        values = torch.autograd.grad(loss, [rows for _, _, rows in gathered], materialize_grads=True)

        # Negatives follow the answers in a pool, and pay no penalty. Nor do translations, angles and projections.
        weight = 3 * self.recipe.regularisation / model.compare.sharpness
        for table in embedding.tables.values():
            penalty = weight * (table is embedding.nodes or not model.distance)
            gradients = [
                Gradient(ids, rows.detach(), value)
                for (owner, ids, rows), value in zip(gathered, values, strict=True)
                if owner is table
            ]
            if gradients:
                table.update(gradients, Penalty(penalty, vectors.shape[1], model.parts), rate)
        if self.recipe.loss == "margin":
            embedding.nodes.rescale(
                np.concatenate([ids.ravel() for table, ids, _ in gathered if table is embedding.nodes])
            )
        self.steps += 1
        return loss.item()
