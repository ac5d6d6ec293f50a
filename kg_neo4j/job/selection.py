"""Choose which of a model's predictions a run keeps, and describe them for people."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from kg_neo4j.graph.arrays import best_of_each, distinct
from kg_neo4j.settings import Options
from kg_neo4j.store.database import BATCH, Database
from kg_neo4j.store.nodes import read_names
from kg_neo4j.store.pull import Snapshot

if TYPE_CHECKING:
    from kg_neo4j.completion.fitted import Fitted

FEW_HELD_OUT = 10


@dataclass(frozen=True)
class Selection:
    """The predictions of `types` that touch one of the labels asked for."""

    snapshot: Snapshot
    fitted: "Fitted"
    options: Options
    types: Sequence[str]

    @property
    def touching(self) -> np.ndarray:
        graph = self.snapshot.graph
        return graph.labelled(self.options.labels) if self.options.labels else np.ones(graph.n_nodes, bool)

    def candidates(self) -> pd.DataFrame:
        """`head`, `type`, `tail` and `confidence`, surest first, whatever the confidence."""
        predictions, touching, asked = self.fitted.predictions, self.touching, set(self.types)
        heads, types, tails = predictions.triples.T
        wanted = np.array([name in asked for name in self.snapshot.graph.types])
        frame = pd.DataFrame({"head": heads, "type": types, "tail": tails, "confidence": predictions.confidence})
        return frame[wanted[types] & (touching[heads] | touching[tails])]

    def chosen(self) -> pd.DataFrame:
        """The candidates that clear the bar and fit under the cap."""
        candidates = self.candidates()
        sure = candidates[candidates["confidence"] >= self.options.min_confidence]
        if self.options.max_edges is not None:
            return sure.head(self.options.max_edges)
        rows = best_of_each(sure["confidence"].to_numpy(), sure["type"].to_numpy(), self.snapshot.graph.counts)
        return sure.iloc[np.sort(rows)]

    def summary(self, chosen: pd.DataFrame, agreed: Sequence[str]) -> pd.DataFrame:
        """A row for each of `types`. `note` says why one has no predictions."""
        graph, candidates = self.snapshot.graph, self.candidates()
        by_type, every = chosen.groupby("type")["confidence"], range(graph.n_types)
        table = self.fitted.quality.assign(
            edges=graph.counts,
            predictions=by_type.size().reindex(every, fill_value=0).to_numpy(),
            expected_precision=by_type.mean().reindex(every).to_numpy(),
            best_confidence=candidates.groupby("type")["confidence"].max().reindex(every, fill_value=0).to_numpy(),
        )
        table["note"] = [
            "" if row.predictions else self._why_none(row, name in agreed) for name, row in table.iterrows()
        ]
        return table[table.index.isin(self.types)]

    def _why_none(self, row: pd.Series, agreed: bool) -> str:
        if row.best_confidence and row.best_confidence >= self.options.min_confidence:
            return "--max-edges was reached" if agreed else "not agreed to: ask for it with --type"
        if row.held_out < FEW_HELD_OUT:
            return "too few edges to check"
        if row.assumed_missing < 0.01:
            return "seems to miss next to nothing"
        if not row.best_confidence:
            return "no likely candidate" + " with those labels" * bool(self.options.labels)
        return f"best confidence {row.best_confidence:.3g} is below {self.options.min_confidence:g}"


def node_names(database: Database, snapshot: Snapshot, nodes: np.ndarray) -> pd.DataFrame:
    """The `key`, `name`, `labels` and `element_id` of those of `nodes` that have not changed, indexed by node."""
    names = pd.concat(
        database.read(
            partial(read_names, reading=snapshot.reading, ids=snapshot.ids[some], checks=snapshot.checks[some])
        )
        for some in np.split(nodes, range(BATCH, len(nodes), BATCH))
    )
    names.index = snapshot.nodes_at(names.index.to_numpy(np.int64))
    labels = np.array([";".join(kind) for kind in snapshot.graph.kinds], object)
    return names.assign(labels=labels[snapshot.graph.kind[names.index]])


def named(database: Database, snapshot: Snapshot, edges: pd.DataFrame) -> pd.DataFrame:
    """`edges` with their ends' names. One whose end has changed is left out."""
    names = node_names(database, snapshot, distinct(edges[["head", "tail"]].to_numpy().ravel()))
    edges = edges[edges["head"].isin(names.index) & edges["tail"].isin(names.index)]
    ends = {"source": names.loc[edges["head"]], "target": names.loc[edges["tail"]]}
    return pd.DataFrame(
        {
            "source": ends["source"]["key"].to_numpy(),
            "type": np.array(snapshot.graph.types, object)[edges["type"]],
            "target": ends["target"]["key"].to_numpy(),
            "confidence": edges["confidence"].to_numpy(),
        }
        | {f"{end}_{name}": ends[end][name].to_numpy() for name in ("name", "labels", "element_id") for end in ends}
    )
