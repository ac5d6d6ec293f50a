"""The main job: pull, fit, predict, ask, write back."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import pandas as pd

from kg_neo4j.errors import KgError
from kg_neo4j.job.consent import Ask, Proposal, is_open, require_answerable, settle
from kg_neo4j.job.model import Stopwatch, model_folder, obtain, read
from kg_neo4j.job.selection import Selection, named
from kg_neo4j.progress import Progress
from kg_neo4j.settings import Options
from kg_neo4j.store.database import Database
from kg_neo4j.store.predictions import Applied, Difference, Writer, difference, predicted_types, read_predictions
from kg_neo4j.store.pull import Snapshot
from kg_neo4j.store.records import Consent, Run, check_writable, read_consent, write_consent

RUNNERS_UP = 5
COLUMNS = [
    "edges", "predictions", "written", "removed", "expected_precision",
    "held_out", "held_out_found", "assumed_missing", "once_per_pair", "note",
]  # fmt: skip


@dataclass(frozen=True)
class Result:
    """What a run predicted, and what it changed. docs/python.md describes the frames."""

    run: str | None
    """The id of the run's record. `None` if the database was left alone."""
    predictions: pd.DataFrame
    types: pd.DataFrame
    runners_up: pd.DataFrame
    """The best few candidates, if none cleared the bar."""
    written: int
    removed: int
    skipped: int
    seconds: dict[str, float]
    model_dir: Path
    trained: bool


def complete(database: Database, options: Options, ask: Ask | None, progress: Progress) -> Result:
    watch, consent = Stopwatch(), None
    if not options.dry_run:
        check_writable(database)
        consent = read_consent(database)
    snapshot = read(database, options, watch, progress)
    graph = snapshot.graph
    types = sorted(set(options.types or graph.types))
    if not options.dry_run:
        require_answerable(consent, options, ask)
        check_writable(database, types if is_open(consent, options) else _agreed(consent, types))

    folder = model_folder(database, options)
    fitted, trained = obtain(graph, folder, options, watch, progress)
    asked = selection = Selection(snapshot, fitted, options, types)
    if not options.dry_run:
        if is_open(consent, options):
            consent = _ask(database, asked, consent, ask)
        selection = replace(asked, types=_agreed(consent, types))

    with watch.timing("predict"):
        chosen = selection.chosen()
        predictions = named(database, snapshot, chosen)
        table = asked.summary(chosen, agreed=selection.types)
        runners_up = named(database, snapshot, asked.candidates().head(RUNNERS_UP if asked.chosen().empty else 0))
    run, applied = None, Applied()
    if consent is not None:
        with watch.timing("write"):
            differences = _differences(database, selection, chosen, consent)
            run, applied = _write(database, snapshot, differences, options, table, progress)
    for name in ("written", "removed"):
        table[name] = [getattr(applied, name).get(each, 0) for each in table.index]
    return Result(
        run=run,
        predictions=predictions,
        types=table[COLUMNS],
        runners_up=runners_up,
        written=sum(applied.written.values()),
        removed=sum(applied.removed.values()),
        skipped=max(sum(applied.skipped.values()), len(chosen) - len(predictions)),
        seconds=watch.seconds,
        model_dir=folder,
        trained=trained,
    )


def _agreed(consent: Consent | None, types: list[str]) -> list[str]:
    return [name for name in types if consent and consent.covers(name)]


def _ask(database: Database, selection: Selection, consent: Consent | None, ask: Ask | None) -> Consent | None:
    agreed = _agreed(consent, list(selection.types))
    offer = replace(selection, types=[name for name in selection.types if name not in agreed])
    chosen = offer.chosen().head(0 if selection.options.yes else None)
    proposal = Proposal(database.name, offer.summary(chosen, offer.types), named(database, selection.snapshot, chosen))
    answer = settle(consent, selection.options, ask, proposal)
    if answer != consent:
        write_consent(database, answer)
    return answer


def _differences(database: Database, selection: Selection, chosen: pd.DataFrame, consent: Consent) -> list[Difference]:
    snapshot, options = selection.snapshot, selection.options
    numbers, stored = {name: number for number, name in enumerate(snapshot.graph.types)}, set(predicted_types(database))
    # A run that is not narrowed also clears the predictions of a type that has left the graph.
    gone = set() if options.types else set(filter(consent.covers, stored - {*numbers, *options.exclude_types}))
    by_type, touching = chosen.groupby("type").indices, selection.touching
    return [
        difference(
            snapshot,
            name,
            chosen.iloc[by_type.get(numbers.get(name), [])].drop(columns="type"),
            read_predictions(database, name) if name in stored else None,
            touching=touching,
            once_per_pair=bool(selection.fitted.quality["once_per_pair"].get(name)),
        )
        for name in [*selection.types, *sorted(gone)]
        if name in stored or numbers[name] in by_type
    ]


def _write(
    database: Database,
    snapshot: Snapshot,
    differences: list[Difference],
    options: Options,
    table: pd.DataFrame,
    progress: Progress,
) -> tuple[str, Applied]:
    settings = {name: value for name, value in asdict(options).items() if name != "model_dir"}
    summary = {
        "nodes": snapshot.graph.n_nodes,
        "edges": len(snapshot.graph.triples),
        "types": json.loads(table.reset_index().to_json(orient="records")),
    }
    run = Run.begin(database, snapshot.reading, settings)
    writer = Writer(database, snapshot.reading, run.id, run.record)
    try:
        writer.apply(differences, progress)
    except BaseException:
        with suppress(KgError):
            run.finish("failed", writer.applied, summary)
        raise
    run.finish("done", writer.applied, summary)
    return run.id, writer.applied
