"""Knowledge-graph completion for Neo4j. Names are imported on first use, so that `--help` stays quick."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kg_neo4j.api import complete as complete
    from kg_neo4j.api import embeddings as embeddings
    from kg_neo4j.api import evaluate as evaluate
    from kg_neo4j.api import inspect as inspect
    from kg_neo4j.api import load as load
    from kg_neo4j.api import load_model as load_model
    from kg_neo4j.api import predict as predict
    from kg_neo4j.api import train as train
    from kg_neo4j.api import undo as undo
    from kg_neo4j.demo import clear_demo as clear_demo
    from kg_neo4j.demo import run_demo as run_demo
    from kg_neo4j.errors import KgError as KgError
    from kg_neo4j.job.complete import Result as Result
    from kg_neo4j.job.consent import Proposal as Proposal
    from kg_neo4j.job.export import write_csv as write_csv
    from kg_neo4j.models import Model as Model
    from kg_neo4j.models import register as register
    from kg_neo4j.settings import Options as Options
    from kg_neo4j.store.connect import connect as connect
    from kg_neo4j.store.local import LocalServer as LocalServer

_HOMES = {
    "api": ["complete", "embeddings", "evaluate", "inspect", "load", "load_model", "predict", "train", "undo"],
    "demo": ["clear_demo", "run_demo"],
    "errors": ["KgError"],
    "job.complete": ["Result"],
    "job.consent": ["Proposal"],
    "job.export": ["write_csv"],
    "models": ["Model", "register"],
    "settings": ["Options"],
    "store.connect": ["connect"],
    "store.local": ["LocalServer"],
}
__all__ = [name for names in _HOMES.values() for name in names]


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{home}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
