"""The Python API. Each function takes the caller's `neo4j.Driver`, and leaves it open."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import neo4j
import numpy as np
import pandas as pd

from kg_neo4j.completion import archive, saved
from kg_neo4j.completion.fitted import Fitted
from kg_neo4j.errors import BusyError, InputError, require_extra
from kg_neo4j.evaluation import inspection
from kg_neo4j.graph.files import read_candidates, read_graph, read_triples
from kg_neo4j.graph.splits import Split, make_split, read_split, split_by_time
from kg_neo4j.job import complete as job
from kg_neo4j.job import publish as publishing
from kg_neo4j.job.consent import Ask
from kg_neo4j.job.engines import training_for
from kg_neo4j.job.export import check_output
from kg_neo4j.job.history import History, read_history
from kg_neo4j.job.model import QUERY_MODELS, Pulled, Trained
from kg_neo4j.job.naming import NodeName, node_names, require_nodes
from kg_neo4j.job.review import Reviewed, review
from kg_neo4j.progress import Progress, silent
from kg_neo4j.questions.question import Question
from kg_neo4j.settings import Options
from kg_neo4j.store import load as loading
from kg_neo4j.store import undo as undoing
from kg_neo4j.store.database import Database
from kg_neo4j.store.lease import leased
from kg_neo4j.store.pull import read_times
from kg_neo4j.store.records import Run

if TYPE_CHECKING:
    from kg_neo4j.evaluation.queries import QueryEvaluation
    from kg_neo4j.evaluation.ranks import Evaluation
    from kg_neo4j.job.asker import Asker
    from kg_neo4j.job.predictor import Explanation, Predictor

LISTED = 20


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
    return job.complete(Database(driver, database, patient=True), settings, ask, progress)


def _pulled(driver: neo4j.Driver, database: str | None, progress: Progress, options: dict[str, Any]) -> Pulled:
    settings = Options(**options)
    return Pulled(Database(driver, database), settings, progress)


def train(driver: neo4j.Driver, *, database: str | None = None, progress: Progress = silent, **options: Any) -> Trained:
    """Fit a model to the graph and save it. A saved one is kept if the graph is unchanged, unless `retrain` is set."""
    return _pulled(driver, database, progress, options).train()


def predictor(
    driver: neo4j.Driver, *, database: str | None = None, progress: Progress = silent, **options: Any
) -> "Predictor":
    """Load the model once, for quick answers about single nodes and edges. Trains if there is none."""
    return _predictor(driver, database, progress, options)


def _predictor(
    driver: neo4j.Driver, database: str | None, progress: Progress, options: dict[str, Any], *names: NodeName | None
) -> "Predictor":
    settings, source = Options(**options), Database(driver, database)
    require_nodes(source, [name for name in names if name is not None])
    pulled = Pulled(source, settings, progress, recall=True)
    from kg_neo4j.job.predictor import Predictor

    return Predictor(pulled)


def predict(
    driver: neo4j.Driver,
    *,
    source: NodeName | None = None,
    target: NodeName | None = None,
    candidates: pd.DataFrame | Path | str | None = None,
    top: int | None = None,
    database: str | None = None,
    progress: Progress = silent,
    **options: Any,
) -> pd.DataFrame:
    """The `top` likeliest missing edges: of the graph, from `source`, to `target`, or between the two.

    With `candidates`, the confidence of each of those. Writes nothing.
    """
    settings = Options(**options)
    if source is None and target is None and candidates is None:
        cap = top or (None if settings.top_per_node else LISTED)
        options |= {"min_confidence": settings.min_confidence or 0, "max_edges": cap, "dry_run": True}
        return complete(driver, database=database, progress=progress, **options).predictions
    if settings.labels or settings.top_per_node or (candidates is not None and (source or target)):
        raise InputError("--candidates, --source or --target go with neither --label, --top-per-node nor each other.")
    if candidates is not None and not isinstance(candidates, pd.DataFrame):
        candidates = read_candidates(Path(candidates)).rename_axis("line")  # A bad file is reported before training.
    loaded = _predictor(driver, database, progress, options, source, target)
    if candidates is not None:
        return loaded.score(candidates)
    if source is not None and target is not None:
        edges = loaded.between(source, target, settings.types).head(top or LISTED)
    elif source is not None:
        edges = loaded.targets(source, settings.types, top or LISTED)
    else:
        assert target is not None
        edges = loaded.sources(target, settings.types, top or LISTED)
    return edges[edges["confidence"] >= (settings.min_confidence or 0)]


def explain(
    driver: neo4j.Driver,
    source: NodeName,
    type: str,
    target: NodeName,
    *,
    database: str | None = None,
    progress: Progress = silent,
    **options: Any,
) -> "Explanation":
    """The confidence of any edge, and the paths, rules and similar nodes behind it."""
    loaded = _predictor(driver, database, progress, options | {"types": [type]}, source, target)
    return loaded.explain(source, type, target)


def asker(
    driver: neo4j.Driver,
    *,
    engine: str = "search",
    database: str | None = None,
    progress: Progress = silent,
    **options: Any,
) -> "Asker":
    """Load a query engine once, for quick answers to many questions."""
    from kg_neo4j.job.asker import Asker

    settings = Options(**options)
    return Asker(Database(driver, database), engine, settings, progress)


def query(
    driver: neo4j.Driver,
    question: str | Question,
    parameters: Mapping[str, Any] | None = None,
    *,
    top: int | None = None,
    inferred_only: bool = False,
    **options: Any,
) -> pd.DataFrame:
    """The stored and the likely answers to a question, in Cypher or as a tree. `options` are those of `asker`."""
    return asker(driver, **options).ask(question, parameters, top=top, inferred_only=inferred_only)


def publish(
    driver: neo4j.Driver, *, database: str | None = None, progress: Progress = silent, **options: Any
) -> publishing.Published:
    """Store the box model in the database, in place of any earlier one."""
    settings, target = Options(**options), Database(driver, database, patient=True)
    with leased(target):
        return publishing.publish(Pulled(target, settings, progress))


def embeddings(
    driver: neo4j.Driver, *, database: str | None = None, progress: Progress = silent, **options: Any
) -> pd.DataFrame:
    """A row of numbers for each node, indexed by `element_id`, `key`, `name` and `labels`. Trains if it has to."""
    pulled = _pulled(driver, database, progress, options)
    names = node_names(pulled.database, pulled.snapshot, np.arange(pulled.graph.n_nodes))
    vectors = pulled.fitted().embedding.nodes.weights.cpu().numpy()[names.index]
    return pd.DataFrame(vectors, pd.MultiIndex.from_frame(names[["element_id", "key", "name", "labels"]]))


def evaluate(
    source: neo4j.Driver | Path | str,
    *,
    model: str | Sequence[str] = "auto",
    split_by: str | None = None,
    train_only: bool = False,
    database: str | None = None,
    progress: Progress = silent,
    **options: Any,
) -> "Evaluation":
    """Filtered ranking metrics of one model or several, on a folder's split or on one made from a database."""
    settings = Options(**options)
    split = _split(source, database, settings, split_by, progress)
    from kg_neo4j.evaluation import ranks

    names = [model] if isinstance(model, str) else dict.fromkeys(model)
    return ranks.evaluate(split, [replace(settings.training, model=name) for name in names], progress, train_only)


def evaluate_queries(
    source: neo4j.Driver | Path | str,
    queries: Path | str | None = None,
    *,
    engine: str = "search",
    split_by: str | None = None,
    database: str | None = None,
    progress: Progress = silent,
    **options: Any,
) -> "QueryEvaluation":
    """An engine's metrics on the hard answers of `queries`, or of sampled ones, after training on train alone."""
    settings = Options(**options)
    training = training_for(engine, settings.training)
    if engine == "traverse":
        raise InputError("Hard answers are those that traversal does not find. Evaluate search, box or point.")
    if queries and isinstance(source, neo4j.Driver):
        raise InputError("Files of queries go with a FOLDER. On a database, give --queries no value: they are sampled.")
    split = _split(source, database, settings, split_by, progress)
    from kg_neo4j.evaluation import queries as measuring

    return measuring.evaluate(split, Path(queries) if queries else None, engine, training, progress)


def _split(
    source: neo4j.Driver | Path | str, database: str | None, settings: Options, split_by: str | None, progress: Progress
) -> Split:
    if isinstance(source, neo4j.Driver):
        pulled = Pulled(Database(source, database), settings, progress)
        if split_by is None:
            return make_split(pulled.graph, settings.seed)
        return split_by_time(
            pulled.graph, read_times(pulled.database, pulled.snapshot, split_by, settings.source_query)
        )
    if settings.exclude_types or settings.exclude_labels or settings.source_query or split_by:
        raise InputError(
            "A folder is evaluated whole. Drop --exclude-type, --exclude-label, --source-query and --split-by."
        )
    return read_split(Path(source), settings.seed)


def inspect(
    driver: neo4j.Driver, *, database: str | None = None, progress: Progress = silent, **options: Any
) -> inspection.Inspection:
    """The graph's labels, types and relation patterns, and which models can express them."""
    return inspection.inspect(_pulled(driver, database, progress, options).graph)


def accept(
    driver: neo4j.Driver,
    edges: pd.DataFrame | Path | str | None = None,
    *,
    types: Sequence[str] = (),
    min_confidence: float = 0,
    database: str | None = None,
    confirm: Callable[[Reviewed], bool] | None = None,
) -> Reviewed:
    """Turn predictions into edges of the user's own: those of `types` and `min_confidence`, and of `edges` if given."""
    settings = Options(types=types, min_confidence=min_confidence)
    return review(Database(driver, database), True, edges, settings, confirm)


def reject(
    driver: neo4j.Driver,
    edges: pd.DataFrame | Path | str | None = None,
    *,
    types: Sequence[str] = (),
    min_confidence: float = 0,
    database: str | None = None,
    confirm: Callable[[Reviewed], bool] | None = None,
) -> Reviewed:
    """Remove predictions for good. They are chosen as for `accept`."""
    settings = Options(types=types, min_confidence=min_confidence)
    return review(Database(driver, database), False, edges, settings, confirm)


def runs(driver: neo4j.Driver, *, database: str | None = None) -> History:
    """The record of each run, and how many predictions of each confidence have come true."""
    return read_history(Database(driver, database))


def report(
    driver: neo4j.Driver,
    output: Path | str,
    *,
    model_dir: Path | str | None = None,
    database: str | None = None,
    progress: Progress = silent,
) -> str | None:
    """Write an HTML page on the last good run, and return its id. Without one, on what a run would write."""
    require_extra("plots")
    check_output(Path(output))
    source = Database(driver, database)
    history = read_history(source)
    run = next((row for _, row in history.runs.iterrows() if row["status"] == "done"), None)
    settings = Options(
        **({} if run is None else run["settings"]) | {"model_dir": model_dir, "retrain": False, "device": "auto"}
    )
    from kg_neo4j.pages.report import write_report

    write_report(Pulled(source, settings, progress), history, run, Path(output))
    return None if run is None else run["run"]


def undo(
    driver: neo4j.Driver,
    *,
    all: bool = False,
    forget_reviews: bool = False,
    database: str | None = None,
    confirm: Callable[[undoing.Undone], bool] | None = None,
    progress: Progress = silent,
) -> undoing.Undone:
    """Restore the predictions as they were before the last run or, with `all`, remove everything that we wrote.

    `confirm` is shown what would change, if anything would, and can call it off by returning false.
    """
    if forget_reviews and not all:
        raise InputError("--forget-reviews goes with --all.")
    target = Database(driver, database)
    run = None if all else Run.last_undoable(target)
    plan = undoing.plan(target, run, forget_reviews) if all or run else undoing.Undone()
    if plan == undoing.Undone() or (confirm and not confirm(plan)):
        return undoing.Undone()
    with leased(target):
        if run is None:
            return undoing.undo_all(target, forget_reviews)
        if getattr(Run.last_undoable(target), "id", None) != run.id:
            raise BusyError(
                "Another run has changed the predictions meanwhile. Run `undo` again to see what it would do."
            )
        return undoing.undo_run(target, run, progress)


def load_model(folder: Path | str) -> Fitted:
    """Open a saved model, with no database: `Result.model_dir`, or a folder above it that holds only one."""
    folder = Path(folder).expanduser()
    inside = [] if archive.exists(folder) else sorted(folder.glob(f"*/*/{archive.MANIFEST}"))
    inside = [file for file in inside if not file.parent.name.startswith(QUERY_MODELS)]
    if len(inside) > 1:
        raise InputError(f"{folder} holds {len(inside)} models. Name one, such as {inside[0].parent}.")
    return saved.load(inside[0].parent if inside else folder)
