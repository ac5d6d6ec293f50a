"""A model's node vectors, beside the names of their nodes."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from kg_neo4j.job.selection import node_names
from kg_neo4j.store.database import Database
from kg_neo4j.store.pull import Snapshot

if TYPE_CHECKING:
    from kg_neo4j.completion.fitted import Fitted


def embedding_frame(database: Database, snapshot: Snapshot, fitted: "Fitted") -> pd.DataFrame:
    names = node_names(database, snapshot, np.arange(snapshot.graph.n_nodes))
    vectors = fitted.embedding.nodes.weights.cpu().numpy()[names.index]
    return pd.DataFrame(vectors, pd.MultiIndex.from_frame(names[["element_id", "key", "name", "labels"]]))
