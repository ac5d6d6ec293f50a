"""What is in a graph, and which models can express it."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from kg_neo4j.evaluation.patterns import Patterns, measure
from kg_neo4j.graph.expressiveness import EXPRESSES
from kg_neo4j.graph.graph import Graph


@dataclass(frozen=True)
class Inspection(Patterns):
    models: pd.DataFrame
    nodes: int
    edges: int
    properties: pd.DataFrame
    synonyms: list[str]
    """The groups, as `--synonyms` takes them."""
    notes: list[str]


def inspect(graph: Graph, notes: Sequence[str] = ()) -> Inspection:
    patterns = measure(graph)
    present = [pattern for pattern, types in patterns.needs().items() if types]
    rows = {}
    for name, (exactly, weakly) in EXPRESSES.items():
        weak = [pattern for pattern in present if pattern in weakly]
        lacks = [pattern for pattern in present if pattern not in exactly | weakly]
        rows[name] = {"fits": not lacks, "cannot_express": ", ".join(lacks), "weak_at": ", ".join(weak)}
    models = pd.DataFrame.from_dict(rows, "index").rename_axis("model")
    return Inspection(
        labels=patterns.labels,
        types=patterns.types,
        label_pairs=patterns.label_pairs,
        compositions=patterns.compositions,
        models=models.sort_values("fits", ascending=False, kind="stable"),
        nodes=graph.n_nodes,
        edges=len(graph.triples),
        properties=pd.DataFrame(graph.properties.report, columns=["label", "key", "kind", "nodes", "use"]).astype(
            {"nodes": "Int64"}
        ),
        synonyms=[f"{name} = {', '.join(others)}" for name, others in graph.roles.groups.items()],
        notes=list(notes),
    )
