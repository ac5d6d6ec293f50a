"""Everything that fitting produces."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from kg_neo4j.completion.calibration import Calibration
from kg_neo4j.completion.ranker import Ranker
from kg_neo4j.graph.graph import Graph
from kg_neo4j.learn.embedding import Embedding
from kg_neo4j.learn.recipe import Recipe
from kg_neo4j.settings import Training


@dataclass(frozen=True)
class Predictions:
    """Likely missing edges of a graph, surest first."""

    triples: np.ndarray
    confidence: np.ndarray


@dataclass(frozen=True)
class Fitted:
    """A graph, what was learnt from it, and the edges that it likely misses."""

    graph: Graph
    training: Training
    recipe: Recipe
    embedding: Embedding
    features: list[str]
    ranker: Ranker
    calibration: Calibration
    predictions: Predictions
    quality: pd.DataFrame
    """By type: `held_out` edges, `held_out_found` (their share among as many best candidates as should be true),
    `assumed_missing` (share of the true edges) and `once_per_pair`."""
    pinned: bool = False
    """Fitted by `train`, so that later steps use it without repeating its settings."""
