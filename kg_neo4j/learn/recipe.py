"""Turn the user's settings, most of them unset, into the numbers that the trainer needs."""

from dataclasses import dataclass

import numpy as np

from kg_neo4j.errors import require_known
from kg_neo4j.graph.graph import Graph
from kg_neo4j.models import MODELS, Model
from kg_neo4j.settings import Training

RETRIEVER = "complex"


@dataclass(frozen=True)
class Recipe:
    model: str
    dim: int
    norm: int
    inverses: bool
    loss: str
    epochs: float
    batch: int
    negatives: int
    learning_rate: float
    regularisation: float

    def build(self) -> Model:
        require_known("model", [self.model], MODELS)
        return MODELS[self.model](self.dim, self.norm)


def choose(graph: Graph, training: Training) -> Recipe:
    name = RETRIEVER if training.model == "auto" else training.model
    queries = 2 * len(graph.triples)
    batch = int(np.clip(queries // 50, 64, 512))
    return Recipe(
        model=name,
        dim=training.dim or 128,
        norm=training.norm,
        inverses=True,
        loss=training.loss,
        epochs=training.epochs or float(np.clip(2e6 / queries, 3, 8)),
        batch=batch,
        negatives=training.negatives or min(256, graph.n_nodes),
        learning_rate=training.learning_rate or 0.3,
        regularisation=0.04 if training.regularisation is None else training.regularisation,
    )
