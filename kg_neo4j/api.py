"""The Python API. Each function takes the caller's `neo4j.Driver`, and leaves it open."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import neo4j

from kg_neo4j.errors import InputError
from kg_neo4j.graph.files import read_graph, read_triples
from kg_neo4j.job import complete as job
from kg_neo4j.job.consent import Ask
from kg_neo4j.progress import Progress, silent
from kg_neo4j.settings import Options
from kg_neo4j.store import load as loading
from kg_neo4j.store import undo as undoing
from kg_neo4j.store.database import Database
from kg_neo4j.store.records import Run

if TYPE_CHECKING:
    from kg_neo4j.completion.fitted import Fitted


def load(
    driver: neo4j.Driver,
    nodes_or_triples: Path | str,
    edges: Path | str | None = None,
    *,
    database: str | None = None,
    progress: Progress = silent,
) -> loading.Loaded:
    """Import a node file and an edge file, or one file of triples. Loading the same files again adds nothing."""
    target, first = Database(driver, database), Path(nodes_or_triples)
    return loading.load(target, read_triples(first) if edges is None else read_graph(first, Path(edges)), progress)


def complete(
    driver: neo4j.Driver,
    *,
    database: str | None = None,
    ask: Ask | None = None,
    progress: Progress = silent,
    **options: Any,
) -> job.Result:
    """Find the likely missing edges and write them back. `options` are the fields of `Options`.

    The first write to a database needs `yes=True`, or an `ask` function that is shown a `Proposal`.
    """
    settings = Options(**options)
    return job.complete(Database(driver, database), settings, ask, progress)


def undo(
    driver: neo4j.Driver,
    *,
    all: bool = False,
    database: str | None = None,
    confirm: Callable[[undoing.Undone], bool] | None = None,
    progress: Progress = silent,
) -> undoing.Undone:
    """Restore the predictions as they were before the last run or, with `all`, remove everything that we wrote.

    `confirm` is shown what would change, if anything would, and can call it off by returning false.
    """
    target = Database(driver, database)
    run = None if all else Run.last_undoable(target)
    if not all and run is None:
        return undoing.Undone()
    plan = undoing.plan(target, run)
    if confirm and plan != undoing.Undone() and not confirm(plan):
        return undoing.Undone()
    return undoing.undo_all(target) if run is None else undoing.undo_run(target, run, progress)


def load_model(folder: Path | str) -> "Fitted":
    """Open a saved model, with no database: `Result.model_dir`, or a folder above it that holds only one."""
    from kg_neo4j.completion import saved

    folder = Path(folder).expanduser()
    inside = [] if saved.exists(folder) else sorted(folder.glob(f"*/*/{saved.MANIFEST}"))
    if len(inside) > 1:
        raise InputError(f"{folder} holds {len(inside)} models. Name one, such as {inside[0].parent}.")
    return saved.load(inside[0].parent if inside else folder)
