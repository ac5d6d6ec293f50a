"""One page on a run, for someone who must decide whether to trust it. Every list on it is bounded."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kg_neo4j.completion.anchoring.scale import per_stored
from kg_neo4j.evaluation.patterns import measure
from kg_neo4j.evaluation.popular import found_by_popularity
from kg_neo4j.evidence.registry import reason_texts
from kg_neo4j.graph.graph import Graph
from kg_neo4j.jobs.history import SUMMARY_COLUMNS, History
from kg_neo4j.jobs.notes import notes_on_roles
from kg_neo4j.jobs.selection import TRIPLE, Selection
from kg_neo4j.jobs.showing import select
from kg_neo4j.reports.page import COLOURS, lay_out, write_page
from kg_neo4j.serving.drawing import DRAWN, drawing
from kg_neo4j.store.lookup.names import node_names
from kg_neo4j.workspace.policy import REUSED
from kg_neo4j.workspace.workspace import Workspace

MOST_ROWS = 100
MOST_TYPES = 20_000
CROWDED = 0.5
BEST = 200
MAPPED = 1_200
THRESHOLDS = np.arange(9, 0, -1) / 10
FEWEST_IN_A_BAND = 10


def write_report(workspace: Workspace, history: History, path: Path) -> None:
    """On the last good run or, without one, on what a run would write. Changes neither the database nor a model."""
    graph = workspace.graph
    run = history.last_good_run
    fitted, fit = workspace.models.obtain()
    workspace.progress("Drawing the report", 0)
    selection = select(workspace, fitted)
    chosen = selection.chosen(selection.types)
    if run is None:
        table = selection.summary(selection.types, chosen, selection.types)
    else:
        table = pd.DataFrame(run["types"]).set_index("type")
    table = table.reindex(columns=SUMMARY_COLUMNS[1:]).fillna({"basis": "assumed"})
    table = table.sort_values(["predictions", "edges"], ascending=False)
    compared = [name for name in table.index[:MOST_ROWS] if name in graph.types]
    missing = per_stored(fitted.scale.shares)
    type_ids = list(map(graph.types.index, compared))
    table["popular"] = pd.Series(
        found_by_popularity(selection.scorer.schema, fitted.training.seed, missing, type_ids), compared
    )
    patterns = measure(graph)
    cardinality = patterns.label_pairs.groupby("type")["cardinality"].first()
    write_page(
        "report.html",
        path,
        database=workspace.database.name,
        graph=graph,
        run=run,
        current=fit == REUSED or run is None,
        types=_rows(table, MOST_TYPES),
        notes=notes_on_roles(graph, workspace.options),
        groups=graph.roles.groups,
        crowded=table.loc[table["on_few_targets"] > CROWDED, "on_few_targets"].to_dict(),
        unchecked=table.loc[table["basis"] == "assumed", "predictions"].sum(),
        n_types=len(table),
        total=table["predictions"].sum(),
        expected=(table["predictions"] * table["expected_precision"].astype(float)).sum(),
        reliability=[row for row in fitted.reliability.tolist() if row[0] >= FEWEST_IN_A_BAND],
        thresholds=_thresholds(selection.candidates["confidence"].to_numpy()),
        patterns=_rows(patterns.types.join(cardinality).sort_values("edges", ascending=False)),
        compositions=patterns.compositions.head(MOST_ROWS).to_dict("records"),
        best=_best(workspace, selection, chosen if len(chosen) else selection.candidates.head(20)),
        labels=_map(workspace, fitted.embedding.nodes.weights.cpu().numpy()),
        runs=history.runs.head(MOST_ROWS).astype(object).to_dict("records"),
        bands=_rows(history.bands),
        backtest=history.backtest.to_dict("records"),
    )
    workspace.progress("Drawing the report", 1)


def _rows(frame: pd.DataFrame, most: int = MOST_ROWS) -> list[dict[str, Any]]:
    return frame.head(most).reset_index().to_dict("records")


def _thresholds(confidence: np.ndarray) -> list[tuple[float, int, float]]:
    """Each threshold that keeps any prediction, how many it keeps, and their expected precision."""
    kept = {threshold: confidence[confidence >= threshold] for threshold in THRESHOLDS}
    return [(threshold, len(some), some.mean()) for threshold, some in kept.items() if len(some)]


def _best(workspace: Workspace, selection: Selection, edges: pd.DataFrame) -> list[dict[str, Any]]:
    """Each type's surest come first into the list, so that a large type does not fill it."""
    rank_in_type = edges.groupby("type").cumcount().to_numpy()
    edges = edges.iloc[np.sort(np.argsort(rank_in_type, kind="stable")[:BEST])]
    triples = edges[TRIPLE].to_numpy()
    types = workspace.graph.types
    found = [each[:DRAWN] for each in selection.scorer.explain(triples)]
    drawn = np.concatenate([triples, *(each.edges for evidence in found for each in evidence)])
    nodes = np.unique(drawn[:, [0, 2]])
    names = node_names(workspace.database, workspace.snapshot, nodes)["name"].reindex(nodes).fillna("?").to_dict()
    return [
        {
            "source": names[head],
            "type": types[type_id],
            "target": names[tail],
            "confidence": confidence,
            "rules": [reason_texts(each.reason[None], [type_id], workspace.graph)[0] for each in evidence],
            **drawing(head, tail, evidence, names, types),
        }
        for (head, type_id, tail), confidence, evidence in zip(triples, edges["confidence"], found, strict=True)
    ]


def _map(workspace: Workspace, vectors: np.ndarray) -> list[dict[str, Any]]:
    nodes = _sample_nodes(workspace.graph)
    names = node_names(workspace.database, workspace.snapshot, nodes).reindex(nodes).fillna("")
    unit = vectors[nodes] / np.maximum(np.linalg.norm(vectors[nodes], axis=1, keepdims=True), 1e-9)
    points = pd.Series(zip(lay_out(unit), names["name"], strict=True))
    labels = names["labels"].replace("", "(no label)").reset_index(drop=True)
    colours = dict(zip(labels.value_counts().index, COLOURS, strict=False))
    groups = points.groupby(labels.where(labels.isin(colours), "(others)"))
    return [{"name": name, "colour": colours.get(name, "#999"), "points": list(some)} for name, some in groups]


def _sample_nodes(graph: Graph) -> np.ndarray:
    """Nodes that have edges. Rare label sets get more than their share, so that they show."""
    linked = np.unique(graph.triples[:, [0, 2]])
    label_sets = graph.label_set[linked]
    weights = np.sqrt(np.bincount(label_sets)[label_sets])
    draws = np.random.default_rng(0).random(len(linked))
    return linked[np.argsort(draws * weights)[:MAPPED]]
