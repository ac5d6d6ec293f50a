"""The Python API. Each function takes the caller's `neo4j.Driver`, and leaves it open."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import neo4j
import pandas as pd

from kg_neo4j.errors import InputError
from kg_neo4j.graph.files import read_graph, read_triples
from kg_neo4j.graph.splits import make_split, read_split
from kg_neo4j.job import complete as job
from kg_neo4j.job.consent import Ask
from kg_neo4j.job.embeddings import embedding_frame
from kg_neo4j.job.model import Stopwatch, Trained, model_folder, obtain, read
from kg_neo4j.progress import Progress, silent
from kg_neo4j.settings import Options
from kg_neo4j.store import load as loading
from kg_neo4j.store import undo as undoing
from kg_neo4j.store.database import Database
from kg_neo4j.store.records import Run

if TYPE_CHECKING:
    from kg_neo4j.completion.fitted import Fitted
    from kg_neo4j.evaluation.inspection import Inspection
    from kg_neo4j.evaluation.ranks import Evaluation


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


def train(driver: neo4j.Driver, *, database: str | None = None, progress: Progress = silent, **options: Any) -> Trained:
    """Fit a model to the graph and save it. A saved one is kept if the graph is unchanged, unless `retrain` is set."""
    settings, watch = Options(**options), Stopwatch()
    source = Database(driver, database)
    graph, folder = read(source, settings, watch, progress).graph, model_folder(source, settings)
    fitted, trained = obtain(graph, folder, settings, watch, progress, pin=True)
    return Trained(folder, fitted.quality.assign(edges=graph.counts), watch.seconds, trained)


def predict(
    driver: neo4j.Driver, *, top: int = 20, database: str | None = None, progress: Progress = silent, **options: Any
) -> pd.DataFrame:
    """The `top` likeliest missing edges, whatever their confidence unless `min_confidence` is given. Writes nothing."""
    options = {"min_confidence": 0, **options, "max_edges": top, "dry_run": True}
    return complete(driver, database=database, progress=progress, **options).predictions


def embeddings(
    driver: neo4j.Driver, *, database: str | None = None, progress: Progress = silent, **options: Any
) -> pd.DataFrame:
    """A row of numbers for each node, indexed by `element_id`, `key`, `name` and `labels`. Trains if it has to."""
    settings, watch = Options(**options), Stopwatch()
    source = Database(driver, database)
    snapshot = read(source, settings, watch, progress)
    return embedding_frame(
        source, snapshot, obtain(snapshot.graph, model_folder(source, settings), settings, watch, progress)[0]
    )


def evaluate(
    source: neo4j.Driver | Path | str,
    *,
    model: str | Sequence[str] = "auto",
    database: str | None = None,
    progress: Progress = silent,
    **options: Any,
) -> "Evaluation":
    """Filtered ranking metrics of one model or several, on a folder's split or on one made from a database."""
    settings = Options(**options)
    if isinstance(source, neo4j.Driver):
        split = make_split(read(Database(source, database), settings, Stopwatch(), progress).graph, settings.seed)
    elif settings.exclude_types or settings.exclude_labels:
        raise InputError("A folder is evaluated whole. Drop --exclude-type and --exclude-label.")
    else:
        split = read_split(Path(source), settings.seed)
    from kg_neo4j.evaluation import ranks

    names = [model] if isinstance(model, str) else dict.fromkeys(model)
    return ranks.evaluate(split, [replace(settings.training, model=name) for name in names], progress)


def inspect(
    driver: neo4j.Driver,
    *,
    database: str | None = None,
    exclude_types: Sequence[str] = (),
    exclude_labels: Sequence[str] = (),
    progress: Progress = silent,
) -> "Inspection":
    """The graph's labels, types and relation patterns, and which models can express them."""
    settings = Options(exclude_types=exclude_types, exclude_labels=exclude_labels)
    graph = read(Database(driver, database), settings, Stopwatch(), progress).graph
    from kg_neo4j.evaluation import inspection

    return inspection.inspect(graph)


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
