"""Give each query engine its model: the saved one where it still serves, or a new one."""

from dataclasses import replace
from typing import TYPE_CHECKING

from kg_neo4j.completion import archive, saved
from kg_neo4j.completion.fitted import Embedded
from kg_neo4j.errors import InputError, require_known
from kg_neo4j.job.model import QUERY_MODELS, Pulled, serves
from kg_neo4j.settings import Training
from kg_neo4j.store.reviews import read_rejected

if TYPE_CHECKING:
    from kg_neo4j.answer.engine import Engine

ENGINES = ["search", "traverse", "box", "point"]
USUAL_MODELS = {"box": "query2box", "point": "gqe"}


def training_for(engine: str, training: Training) -> Training:
    require_known("engine", [engine], ENGINES)
    if engine in USUAL_MODELS and training.model == "auto":
        return replace(training, model=USUAL_MODELS[engine])
    if engine in USUAL_MODELS and (engine == "box") != (training.model == USUAL_MODELS["box"]):
        raise InputError(f"--engine {engine} cannot use {training.model}. Drop --model, or change --engine.")
    return training


def query_model(pulled: Pulled, training: Training) -> Embedded:
    """After a small change, new nodes are fitted in and the rest stays."""
    from kg_neo4j.answer.regions import train_on_queries
    from kg_neo4j.completion.carry import Change, carry_embedding
    from kg_neo4j.completion.update import MOST_CHANGE

    folder, graph = pulled.folder(QUERY_MODELS + training.model), pulled.graph
    model = pulled.open(saved.load_embedded, folder)
    if model and serves(model.training, training, pinned=True):
        if model.graph.same_as(graph):
            return model
        change = Change(model.graph, graph)
        if (changed := model.changed + change.share) <= MOST_CHANGE and change.types.min() >= 0:
            saved.save(
                model := replace(model, graph=graph, embedding=carry_embedding(model, change), changed=changed), folder
            )
            return model
    archive.check_writable(folder)
    saved.save(model := train_on_queries(graph, training, pulled.progress, folder), folder)
    return model


def load_engine(pulled: Pulled, name: str) -> "Engine":
    from kg_neo4j.answer.regions import Regions
    from kg_neo4j.answer.search import Search

    if name == "search":
        return Search(pulled.fitted(), read_rejected(pulled.database, pulled.snapshot).triples, pulled.keep)
    return Regions(query_model(pulled, training_for(name, pulled.options.training)), pulled.keep)
