"""Knowledge-graph completion for Neo4j. Names are imported on first use, so that `--help` stays quick."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kg_neo4j.api import accept as accept
    from kg_neo4j.api import asker as asker
    from kg_neo4j.api import complete as complete
    from kg_neo4j.api import embeddings as embeddings
    from kg_neo4j.api import evaluate as evaluate
    from kg_neo4j.api import evaluate_queries as evaluate_queries
    from kg_neo4j.api import explain as explain
    from kg_neo4j.api import inspect as inspect
    from kg_neo4j.api import load as load
    from kg_neo4j.api import load_model as load_model
    from kg_neo4j.api import predict as predict
    from kg_neo4j.api import predictor as predictor
    from kg_neo4j.api import publish as publish
    from kg_neo4j.api import query as query
    from kg_neo4j.api import reject as reject
    from kg_neo4j.api import report as report
    from kg_neo4j.api import runs as runs
    from kg_neo4j.api import train as train
    from kg_neo4j.api import undo as undo
    from kg_neo4j.demo import clear_demo as clear_demo
    from kg_neo4j.demo import run_demo as run_demo
    from kg_neo4j.errors import BusyError as BusyError
    from kg_neo4j.errors import HeldBackError as HeldBackError
    from kg_neo4j.errors import KgError as KgError
    from kg_neo4j.job.complete import Result as Result
    from kg_neo4j.job.consent import Proposal as Proposal
    from kg_neo4j.job.export import write_csv as write_csv
    from kg_neo4j.job.schedule import schedule as schedule
    from kg_neo4j.models import Model as Model
    from kg_neo4j.models import register as register
    from kg_neo4j.pages.query import plot_query as plot_query
    from kg_neo4j.questions.question import nodes as nodes
    from kg_neo4j.settings import Options as Options
    from kg_neo4j.store.connect import connect as connect
    from kg_neo4j.store.local import LocalServer as LocalServer
    from kg_neo4j.workers import team as team

_HOMES = {
    "api": [
        "accept", "asker", "complete", "embeddings", "evaluate", "evaluate_queries", "explain", "inspect", "load",
        "load_model", "predict", "predictor", "publish", "query", "reject", "report", "runs", "train", "undo",
    ],
    "demo": ["clear_demo", "run_demo"],
    "errors": ["BusyError", "HeldBackError", "KgError"],
    "job.complete": ["Result"],
    "job.consent": ["Proposal"],
    "job.export": ["write_csv"],
    "job.schedule": ["schedule"],
    "questions.question": ["nodes"],
    "models": ["Model", "register"],
    "pages.query": ["plot_query"],
    "settings": ["Options"],
    "store.connect": ["connect"],
    "store.local": ["LocalServer"],
    "workers": ["team"],
}  # fmt: skip
__all__ = [name for names in _HOMES.values() for name in names]


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{home}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
