"""Complete a small real graph that anyone can judge by eye, on the local server and nowhere else.

The facts come from the `countryinfo` package (Porimol Chandro, MIT), and the names of languages and currencies from
`pycountry` (the Debian iso-codes project, LGPL-2.1).
"""

from dataclasses import dataclass

import pandas as pd
lazy import pycountry
lazy from countryinfo import all_countries

from kg_neo4j.datasets.files import Tables
from kg_neo4j.datasets.files.tables import objects
from kg_neo4j.datasets.folds import hide
from kg_neo4j.jobs.complete import Result, complete
from kg_neo4j.jobs.reviews.check import Question
from kg_neo4j.runtime.imports import import_meanwhile
from kg_neo4j.runtime.progress import Progress, silent
from kg_neo4j.settings import Options, data_folder
from kg_neo4j.store.client.database import Database, open_driver
from kg_neo4j.store.client.lease import leased
from kg_neo4j.store.local import LocalServer
from kg_neo4j.store.write import demo as demo_store
from kg_neo4j.store.write.load import load
from kg_neo4j.store.write.records import write_consent
from kg_neo4j.store.write.undo import undo_all

HIDDEN_SHARE = 0.1
EDGE = ["source", "type", "target"]


@dataclass(frozen=True)
class Demo:
    server: LocalServer
    result: Result
    predictions: pd.DataFrame
    """The run's predictions that the check did not ask about, with a column `was_hidden`."""
    answers: pd.DataFrame
    """The predictions that it asked about, each with the `answer` that the hidden facts give."""
    stored: int
    hidden: int

    @property
    def found(self) -> int:
        """How many of the predictions are hidden facts."""
        return int(self.predictions["was_hidden"].sum())


def run_demo(*, mirror: str | None = None, progress: Progress = silent) -> Demo:
    """Load the countries without a tenth of their facts, and check and complete them. The server is left running."""
    import_meanwhile("torch")
    server = _server_without_user_data(mirror, progress)
    tables = countries()
    graph, ids = tables.graph()
    kept, hidden = hide(graph, HIDDEN_SHARE, seed=0)
    kept_edges, hidden_edges = (
        pd.DataFrame({"source": ids[heads], "type": pd.Index(graph.types)[types], "target": ids[tails]})
        for heads, types, tails in (kept.triples.T, hidden.T)
    )
    truth = pd.MultiIndex.from_frame(hidden_edges)
    asked = []

    def answer(question: Question) -> str:
        asked.append(
            question.prediction.to_dict() | {"answer": "yes" if tuple(question.prediction[EDGE]) in truth else "no"}
        )
        return asked[-1]["answer"]

    with open_driver(server.connection()) as driver:
        database = Database(driver)
        with leased(database):
            undo_all(database, forget_reviews=True)
        load(database, Tables(tables.nodes, kept_edges), progress)
        result = complete(database, Options(), lambda proposal: "all", progress, answer)
        write_consent(database, None)  # The demo's yes is not the user's, who may load their own graph here next.
    answers = pd.DataFrame(asked)
    edges = pd.MultiIndex.from_frame(result.predictions[EDGE])
    unasked = result.predictions.assign(was_hidden=edges.isin(truth))[
        ~edges.isin(pd.MultiIndex.from_frame(answers[EDGE]))
    ]
    return Demo(server, result, unasked, answers, len(kept_edges), len(hidden_edges))


def clear_demo(*, mirror: str | None = None, progress: Progress = silent) -> LocalServer:
    """Remove the demo's graph and predictions, which leaves its server empty."""
    server = _server_without_user_data(mirror, progress)
    with open_driver(server.connection()) as driver:
        database = Database(driver)
        with leased(database):
            undo_all(database, forget_reviews=True)
            demo_store.remove(database)
    return server


def _server_without_user_data(mirror: str | None, progress: Progress) -> LocalServer:
    """The usual local server, unless it holds anything but the demo. Then a second one, which only demos use."""
    number = 0
    while True:
        server = LocalServer(data_folder() / f"demo-{number}" if number else None)
        was_running = server.status()["running"]
        with open_driver(server.start(mirror=mirror, progress=progress)) as driver:
            if demo_store.holds_nothing_else(Database(driver)):
                return server
        if not was_running:
            server.stop()
        number += 1


def countries() -> Tables:
    infos = (country.info() for country in all_countries())
    facts = {
        info["ISO"]["alpha3"]: info
        for info in infos
        if info.get("borders") is not None and info.get("ISO", {}).get("alpha3")
    }
    nodes: dict[str, tuple[tuple[str, ...], str]] = {}
    edges = set()

    def node(label: str, code: str, name: str) -> str:
        nodes[f"{label}:{code}"] = (tuple(sorted([label, demo_store.LABEL])), name)
        return f"{label}:{code}"

    for code, info in sorted(facts.items()):
        country = node("Country", code, info["name"])
        for other in set(info["borders"]) & facts.keys():
            edges |= {(country, "BORDERS", f"Country:{other}"), (f"Country:{other}", "BORDERS", country)}
        for language in filter(None, (pycountry.languages.get(alpha_2=each) for each in info.get("languages") or ())):
            edges.add((country, "SPEAKS", node("Language", language.alpha_2, language.name)))
        for currency in filter(None, (pycountry.currencies.get(alpha_3=each) for each in info.get("currencies") or ())):
            edges.add((country, "PAYS_IN", node("Currency", currency.alpha_3, currency.name)))
        for label, type_name, name in (
            ("Region", "IN_REGION", info.get("region")),
            ("Subregion", "IN_SUBREGION", info.get("subregion")),
        ):
            if name:
                edges.add((country, type_name, node(label, name, name)))
    rows = [(key, *value) for key, value in nodes.items()]
    table = pd.DataFrame(rows, columns=["id", "labels", "name"])
    places = {f"Country:{code}": info.get("latlng") for code, info in facts.items()}
    for axis, key in enumerate(("latitude", "longitude")):
        table[key] = objects(float(place[axis]) if (place := places.get(id)) else "" for id in table["id"])
    return Tables(table, pd.DataFrame(sorted(edges), columns=EDGE))
