"""The main job: read the graph, fit, predict, ask, write back."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import neo4j
import numpy as np
import pandas as pd

from kg_neo4j.completion.anchoring.scale import ASSUMED
from kg_neo4j.completion.model import Results
from kg_neo4j.errors import InputError, require_known
from kg_neo4j.jobs import consent, history
from kg_neo4j.jobs.consent import Ask, Proposal
from kg_neo4j.jobs.notes import notes_on_roles
from kg_neo4j.jobs.publish import keep_current
from kg_neo4j.jobs.reviews.check import USUAL_SIZE, Answer, Check
from kg_neo4j.jobs.selection import Selection
from kg_neo4j.jobs.showing import select, to_show
from kg_neo4j.jobs.writing import Writing
from kg_neo4j.runtime.imports import import_meanwhile
from kg_neo4j.runtime.progress import Progress
from kg_neo4j.settings import Options, matching_types
from kg_neo4j.store.client.database import Database
from kg_neo4j.store.client.markers import ANSWER, PREDICTED
from kg_neo4j.store.read.pull import labels_in_use, types_in_use
from kg_neo4j.store.write import reviews
from kg_neo4j.store.write.answers import discount
from kg_neo4j.store.write.edge_records import refresh
from kg_neo4j.store.write.predictions import (
    VALUES,
    Applied,
    Difference,
    Writer,
    differences,
    predicted_types,
    read_predictions,
)
from kg_neo4j.store.write.records import Run, read_consent
from kg_neo4j.workspace import archive
from kg_neo4j.workspace.folders import model_folder
from kg_neo4j.workspace.last_run import with_saved_roles
from kg_neo4j.workspace.policy import REUSED
from kg_neo4j.workspace.workspace import Workspace

TYPE_COLUMNS = [
    "edges", "predictions", "written", "removed", "expected_precision", "precision_low", "precision_high", "basis",
    "held_out", "held_out_found", "assumed_missing", "could_release", "on_few_targets", "once_per_pair", "undirected",
    "note",
]  # fmt: skip


@dataclass(frozen=True)
class Result:
    """What a run predicted, and what it changed. docs/python.md describes the frames."""

    run: str | None
    """The id of the run's record. `None` if the database was left alone."""
    predictions: pd.DataFrame
    types: pd.DataFrame
    runners_up: pd.DataFrame
    """The best few candidates, if few or none reached the threshold."""
    written: int
    removed: int
    skipped: int
    came_true: int
    seconds: dict[str, float]
    model_dir: Path
    trained: bool
    fit: str
    """`full`, `updated` or `reused`."""
    notes: list[str]
    """What the run decided about the types."""


def complete(
    database: Database, options: Options, ask: Ask | None, progress: Progress, answer: Answer | None = None
) -> Result:
    with ExitStack() as stack:
        return _Job(database, options, ask, progress, stack).run(answer)


def check_settings(driver: neo4j.Driver, name: str | None, options: Options) -> None:
    """Raise for wrong names and for a missing consent, without reading the graph."""
    database = Database(driver, name)
    if not options.source_query:
        known = [
            *types_in_use(database),
            *(each.partition("=")[0] for each in with_saved_roles(database, options).fold or ()),
        ]
        named = [*options.types, *options.exclude_types, *(options.never_predict or ())]
        require_known("relationship type", matching_types(named, known), known)
    require_known("label", [*options.labels, *options.exclude_labels], labels_in_use(database))
    if not options.dry_run:
        consent.require_answerable(read_consent(database), options, None)


@dataclass(frozen=True)
class _Plan:
    """What a run keeps. `edges` are in the graph's numbers, and the other frames are for people."""

    types: list[str]
    edges: pd.DataFrame
    predictions: pd.DataFrame
    runners_up: pd.DataFrame
    table: pd.DataFrame


class _Job:
    def __init__(
        self, database: Database, options: Options, ask: Ask | None, progress: Progress, stack: ExitStack
    ) -> None:
        options = with_saved_roles(database, options)
        self._database = database
        self._ask = ask
        self._progress = progress
        if options.retrain or not archive.exists(model_folder(database, options)):
            import_meanwhile("torch")
        self._writing = Writing(database, options, history.settings_of(options), PREDICTED, stack)
        self._workspace = Workspace(database, options, progress, cached=options.dry_run)
        self._options = self._writing.options = self._workspace.options
        self._notes = notes_on_roles(self._workspace.graph, self._options)
        for name, shortcut in self._workspace.graph.roles.shortcuts.items():
            if name in self._options.types and not (shortcut.is_named or options.dry_run):
                raise InputError(f"{name} needs a name to be written under. Give one: --fold NAME={shortcut.label}")

    def run(self, answer: Answer | None) -> Result:
        workspace = self._workspace
        writing = self._writing
        writing.check_ahead(self._options.types or workspace.graph.types, len(workspace.graph.triples), self._ask)

        model, fit = workspace.models.results()
        if answer and self._is_first_and_unchecked(model):
            if fit != REUSED:  # So that breaking off costs no training.
                workspace.models.save(model)
            Check(workspace, model).ask(answer, USUAL_SIZE)
            model = workspace.models.anchored(model, is_saved=True)
        selection = select(workspace, model)
        if writing.must_ask:
            self._settle_consent(selection)
        with workspace.timing("predict"):
            plan = self._plan(selection)

        changes = []
        if self._writing.record:
            with workspace.timing("write"):
                changes = self._differences(model, selection, plan)
            writing.guard.check_quality(model.quality)
            writing.guard.check_removals(len(workspace.graph.triples), changes)
        if fit != REUSED:  # Only now, so that a run that is held back leaves the earlier model too.
            workspace.models.save(model)

        applied = Applied()
        if self._writing.record:
            with workspace.timing("write"):
                reviews.amend(self._database, workspace.reviews.rejected)
                applied = self._write(self._writing.record, plan, changes, fit)
        return self._result(plan, changes, applied, fit)

    def _is_first_and_unchecked(self, model: Results) -> bool:
        if self._options.yes or self._options.dry_run or self._writing.consent:
            return False
        return len(self._workspace.reviews.answers) < USUAL_SIZE / 2 and bool((model.scale.basis == ASSUMED).any())

    def _settle_consent(self, selection: Selection) -> None:
        offered = sorted(set(selection.types) - set(self._writing.agreed(selection.types)))
        edges = selection.chosen(offered)
        shown = edges.head(0) if self._options.yes else edges  # With --yes, nobody sees their names and reasons.
        proposal = Proposal(
            database=self._database.name,
            types=selection.summary(offered, edges, offered),
            predictions=to_show(self._workspace, selection, shown),
            notes=self._notes,
        )
        self._writing.settle(self._ask, proposal)

    def _plan(self, selection: Selection) -> _Plan:
        types = selection.types if self._options.dry_run else self._writing.agreed(selection.types)
        edges = selection.with_reasons(selection.chosen(types))
        return _Plan(
            types=types,
            edges=edges,
            predictions=to_show(self._workspace, selection, edges),
            runners_up=to_show(self._workspace, selection, selection.runners_up()),
            table=selection.summary(selection.types, edges, types),
        )

    def _differences(self, model: Results, selection: Selection, plan: _Plan) -> list[Difference]:
        options = self._options
        graph = self._workspace.graph
        stored_types = set(predicted_types(self._database))
        types = plan.types
        if not (options.types or options.source_query):
            # A run that is not narrowed also clears the predictions of a type that is no target any more.
            unread = self._workspace.snapshot.scope.unread_types
            types = types + self._writing.agreed(sorted(stored_types - {*selection.types, *unread}))
        type_names = np.array(graph.types, object)[plan.edges["type"]]
        once_per_pair = model.quality["once_per_pair"].astype(bool)
        return differences(
            self._workspace.snapshot,
            plan.edges[["head", "tail", *VALUES]].assign(type=type_names),
            read_predictions(self._database, [name for name in types if name in stored_types]),
            touching=selection.touching,
            once_per_pair=set(once_per_pair.index[once_per_pair]),
        )

    def _write(self, record: Run, plan: _Plan, changes: list[Difference], fit: str) -> Applied:
        workspace = self._workspace
        scope = workspace.snapshot.scope
        writer = Writer(self._database, scope, record.id, record.record)
        record.start_writing(scope, history.summary_of(workspace.graph, fit, plan.table), writer.applied, changes)
        writer.apply(changes, self._progress)
        reviews.remove_rejected(self._database)
        self._note_arrivals(changes)
        keep_current(workspace)
        return writer.applied

    def _note_arrivals(self, changes: list[Difference]) -> None:
        """The predictions that came true are gone now, so the answers must remember them."""
        if len(self._workspace.reviews.answers) and not self._options.labels:
            remaining = self._workspace.reviews.remaining
            discount(self._database, {each.type: remaining[each.type] for each in changes if each.type in remaining})
            refresh(self._database, ANSWER, self._workspace.snapshot)

    def _result(self, plan: _Plan, changes: list[Difference], applied: Applied, fit: str) -> Result:
        table = plan.table.assign(
            written=[applied.written[name] for name in plan.table.index],
            removed=[applied.removed[name] for name in plan.table.index],
        )
        return Result(
            run=self._writing.record.id if self._writing.record else None,
            predictions=plan.predictions,
            types=table[TYPE_COLUMNS],
            runners_up=plan.runners_up,
            written=applied.written.total(),
            removed=applied.removed.total(),
            skipped=max(applied.skipped.total(), len(plan.edges) - len(plan.predictions)),
            came_true=sum(len(each.came_true) for each in changes),
            seconds=self._workspace.seconds,
            model_dir=self._workspace.folder(),
            trained=fit != REUSED,
            fit=fit,
            notes=self._notes,
        )
