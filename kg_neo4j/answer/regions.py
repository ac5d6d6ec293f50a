"""The `box` and `point` engines. A question becomes some regions, one for each way through its unions and anchors."""

from math import prod

import numpy as np
import torch
from torch import Tensor

from kg_neo4j.answer.engine import Inferred, Members
from kg_neo4j.completion.fitted import Embedded
from kg_neo4j.errors import InputError
from kg_neo4j.graph.adjacency import Adjacency
from kg_neo4j.graph.graph import Graph
from kg_neo4j.graph.schema import Schema
from kg_neo4j.learn.device import choose_device
from kg_neo4j.learn.embedding import SCORES_A_BLOCK
from kg_neo4j.learn.recipe import choose_for_queries
from kg_neo4j.learn.trainer import Trainer
from kg_neo4j.progress import Budget, Progress
from kg_neo4j.questions.plan import BEAM, MOST_REGIONS, Join, Meet, Move, Nearest, Plan, Start, plan
from kg_neo4j.questions.question import Question
from kg_neo4j.settings import Training


def train_on_queries(graph: Graph, training: Training, progress: Progress) -> Embedded:
    budget, recipe = Budget(training.time_budget), choose_for_queries(graph, training)
    embedding = Trainer(graph, recipe, training.seed, choose_device(training.device)).train(graph, budget, progress)
    embedding.forget_optimiser(torch.device("cpu"))
    return Embedded(graph, training, recipe, embedding)


class Regions:
    def __init__(self, model: Embedded) -> None:
        self.model, self.embedding, adjacency = model, model.embedding, Adjacency.of(model.graph)
        self.schema, self.linked = Schema.of(model.graph, adjacency), adjacency.degrees > 0

    def infer(self, question: Question, members: Members) -> Inferred:
        return Inferred(1 / (1 + np.min([self._distances(each, members) for each in plan(question, self.schema)], 0)))

    def _distances(self, nearest: Nearest, members: Members) -> np.ndarray:
        regions, so_far = self.regions(nearest.source, members)
        nodes, allowed = self.embedding.nodes.weights, np.zeros(len(self.model.graph.kinds), bool)
        distances, size = np.full(len(nodes), np.inf), max(1, SCORES_A_BLOCK // len(nodes))
        for start in range(0, len(regions), size):
            scores = self.embedding.model.compare.all(regions[None, start : start + size], nodes[None])[0]
            distances = np.minimum(distances, (so_far[start : start + size, None] - scores).amin(0).numpy())
        allowed[nearest.kinds] = True
        kept = np.all([allowed[self.model.graph.kind], self.linked, *map(members, nearest.conditions)], 0)
        return np.where(kept, distances, np.inf)

    def regions(self, part: Plan, members: Members) -> tuple[Tensor, Tensor]:
        """A row for each region, and the distance that it took to get there."""
        embedding, model = self.embedding, self.embedding.model
        match part:
            case Start(question):
                nodes = np.flatnonzero(members(question) & self.linked)
                _require_few(len(nodes), question.place)
                return model.start(embedding.nodes.gather(nodes)), torch.zeros(len(nodes))
            case Nearest():
                distances = self._distances(part, members)
                nodes = np.argsort(distances, kind="stable")[: min(BEAM, np.isfinite(distances).sum())]
                return model.start(embedding.nodes.gather(nodes)), torch.from_numpy(distances[nodes]).float()
            case Move(source, relations):
                regions, so_far = self.regions(source, members)
                _require_few(len(regions) * len(relations))
                moved = model.follow(regions[:, None], embedding.relation_rows(np.array(relations, int))[None])
                return moved.flatten(0, 1), so_far.repeat_interleave(len(relations))
            case Join(parts):
                each, lengths = zip(*(self.regions(each, members) for each in parts), strict=True)
                return torch.cat(each), torch.cat(lengths)
            case Meet(parts):
                if embedding.network is None:
                    raise InputError(f"{self.model.recipe.model} follows paths only. Drop --model to intersect them.")
                found = [self.regions(each, members) for each in parts]
                _require_few(prod(len(regions) for regions, _ in found))
                ways = torch.cartesian_prod(*(torch.arange(len(regions)) for regions, _ in found)).T
                chosen = [
                    torch.stack([pair[column][way] for pair, way in zip(found, ways, strict=True)]) for column in (0, 1)
                ]
                return model.intersect(chosen[0], embedding.network.weights[0]), chosen[1].sum(0)


def _require_few(count: int, place: str = "") -> None:
    if count > MOST_REGIONS:
        raise InputError(
            f"This makes {count:,} boxes or points, one for each anchor node and alternative, and the limit is "
            f"{MOST_REGIONS:,}. Narrow the anchors, or use --engine search.{place}"
        )
