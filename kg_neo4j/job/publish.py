"""Put the box model into Neo4j, and keep it current there."""

import json
from dataclasses import asdict, dataclass
from hashlib import sha256
from typing import TYPE_CHECKING, Any

import numpy as np

from kg_neo4j.job.engines import query_model, training_for
from kg_neo4j.job.model import Pulled
from kg_neo4j.settings import Options
from kg_neo4j.store import published
from kg_neo4j.store.box_lookup import FEW

if TYPE_CHECKING:
    from kg_neo4j.answer.regions import Regions

CANDIDATES = (100, 200, 400, 800, 1_600)
LEAST_RECALL = 0.95
QUERIES_A_SHAPE = 30
READING = ("exclude_types", "exclude_labels", "source_query")


@dataclass(frozen=True)
class Published:
    vectors: int
    skipped: int
    """Nodes that have no property to tell them by, or that changed meanwhile."""
    candidates: int
    """How many a lookup takes from the vector index. 0 if it compares every node."""
    recall: float | None
    """The share of the exact ten nearest that were among those candidates, on sampled queries."""


def publish(pulled: Pulled) -> Published:
    """The caller holds the lease."""
    from kg_neo4j.answer.regions import Regions

    database, training = pulled.database, training_for("box", pulled.options.training)
    regions, before = Regions(query_model(pulled, training)), published.read_published(database)
    vectors, nodes = regions.model.embedding.nodes.weights.numpy(), np.flatnonzero(regions.linked)
    if before:  # Building the index anew is quicker than adding to it, and it would mix the two sets meanwhile.
        published.drop_index(database)
    name, written = published.write_vectors(database, pulled.snapshot, nodes, vectors, pulled.progress)
    settings = asdict(regions.model.training) | {key: getattr(pulled.options, key) for key in READING}
    model, parts = _parameters(regions)
    published.switch(database, model | {"set": name, "settings": json.dumps(settings), "candidates": 0}, parts)
    candidates, recall = _try_index(pulled, regions) if written > FEW else (0, None)
    published.finish(database, candidates, _digest(pulled))
    return Published(written, len(nodes) - written, candidates, recall)


def keep_current(pulled: Pulled) -> None:
    """Publish again, as it was done last time, if the graph has changed since."""
    before = published.read_published(pulled.database)
    if before:
        options = Options(**json.loads(before["settings"]), model_dir=pulled.options.model_dir)
        same = all(getattr(options, key) == getattr(pulled.options, key) for key in READING)
        pulled = pulled.with_options(options) if same else Pulled(pulled.database, options, pulled.progress)
        if before["digest"] != _digest(pulled):
            publish(pulled)


def _digest(pulled: Pulled) -> str:
    return sha256(pulled.graph.digest.encode() + pulled.snapshot.ids.tobytes()).hexdigest()


def _parameters(regions: "Regions") -> tuple[dict[str, Any], dict[str, list[dict[str, Any]]]]:
    from kg_neo4j.models import boxes, gqe, query2box

    embedding, graph, dim = regions.model.embedding, regions.model.graph, regions.model.recipe.dim
    assert embedding.network
    # A node for each hidden unit: Neo4j takes a third of a second to read a whole layer from one property.
    columns = zip(*(layer.T.tolist() for layer in gqe.layers(embedding.network.weights, dim)), strict=True)
    units = [dict(zip(("inward", "attention", "gate"), each, strict=True)) for each in columns]
    rows = embedding.relation_rows(np.arange(2 * graph.n_types))
    relations = [
        {
            "type": graph.types[relation >> 1],
            "inverse": bool(relation & 1),
            "shift": row[:dim].tolist(),
            "growth": row[dim:].abs().tolist(),
            "loops": bool(regions.schema.has_loops[relation >> 1]),
            "kinds": np.unique(regions.schema.kind_pairs(relation)[1]).tolist(),
        }
        for relation, row in enumerate(rows)
    ]
    model = {"dim": dim, "inside": boxes.INSIDE, "remote": query2box.REMOTE, "gateBias": query2box.GATE_BIAS}
    return model, {"KgNeo4jRelation": relations, "KgNeo4jUnit": units}


def _try_index(pulled: Pulled, regions: "Regions") -> tuple[int, float]:
    """The fewest candidates that give the recall wanted, or 0, and the recall of the last number tried."""
    from kg_neo4j.graph.adjacency import Adjacency
    from kg_neo4j.questions.sampler import TRAINED, Sampler

    pulled.progress("Building the vector index", 0)
    published.build_index(pulled.database, regions.model.recipe.dim)
    embedding, graph, random = regions.model.embedding, pulled.graph, np.random.default_rng(0)
    sampler, centres, best = Sampler(Adjacency.of(graph), random), [], []
    for shape in TRAINED:
        query, answers = sampler.draw(shape, QUERIES_A_SHAPE)
        boxes = embedding.embed(query)[0]
        for box, answer in zip(boxes[0], answers[0], strict=True):
            scores = embedding.model.compare.all(box[None, None], embedding.nodes.weights[None])[0, 0].numpy()
            rivals = np.flatnonzero((graph.kind == graph.kind[answer]) & regions.linked)
            centres.append(box[: regions.model.recipe.dim].tolist())
            best.append(pulled.snapshot.ids[rivals[np.argsort(-scores[rivals])[:10]]])
    for candidates in CANDIDATES:
        found = published.index_neighbours(pulled.database, centres, candidates)
        recall = float(np.mean([np.isin(ten, ids).mean() for ten, ids in zip(best, found, strict=True)]))
        if recall >= LEAST_RECALL + 0.02:  # The sample may be kind.
            return candidates, recall
    published.drop_index(pulled.database)
    return 0, recall
