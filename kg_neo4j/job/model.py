"""Pull the graph, and get its model: the saved one if it still fits, or a new one."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from kg_neo4j.errors import require_known
from kg_neo4j.graph.graph import Graph
from kg_neo4j.progress import Budget, Progress
from kg_neo4j.settings import Options, Training, data_folder
from kg_neo4j.store.database import Database
from kg_neo4j.store.pull import Snapshot, pull

if TYPE_CHECKING:
    from kg_neo4j.completion.fitted import Fitted


@dataclass(frozen=True)
class Trained:
    """Where the model is, its held-out quality by type, and whether it was fitted just now."""

    model_dir: Path
    types: pd.DataFrame
    seconds: dict[str, float]
    trained: bool


@dataclass
class Stopwatch:
    seconds: dict[str, float] = field(default_factory=lambda: dict.fromkeys(("pull", "fit", "predict", "write"), 0.0))

    @contextmanager
    def timing(self, step: str) -> Iterator[None]:
        clock = Budget()
        yield
        self.seconds[step] = round(self.seconds[step] + clock.elapsed, 3)


def read(database: Database, options: Options, watch: Stopwatch, progress: Progress) -> Snapshot:
    """Pull the graph, and check that it has the types and labels asked for."""
    with watch.timing("pull"):
        snapshot = pull(database, options.exclude_types, options.exclude_labels, progress)
    require_known("relationship type", options.types, snapshot.graph.types)
    require_known("label", options.labels, {label for kind in snapshot.graph.kinds for label in kind})
    return snapshot


def model_folder(database: Database, options: Options) -> Path:
    """One folder for each database and model. The database's id tells apart two that have the same name."""
    root = Path(options.model_dir).expanduser() if options.model_dir else data_folder() / "models"
    names = f"{database.name}-{database.id[:12].lower()}", options.model
    return root.joinpath(*(re.sub(r"[^\w-]", "_", name) for name in names))


def obtain(
    graph: Graph, folder: Path, options: Options, watch: Stopwatch, progress: Progress, pin: bool = False
) -> tuple["Fitted", bool]:
    """The model, and whether it was trained just now."""
    # torch takes over a second to import, so it waits until the connection and the settings are known to be good.
    from kg_neo4j.completion import saved
    from kg_neo4j.completion.pipeline import Completion
    from kg_neo4j.models import MODELS

    require_known("model", [options.model], ["auto", *MODELS])
    if not options.retrain and saved.exists(folder):
        with watch.timing("fit"):
            fitted = saved.load(folder)
        if fitted.graph.digest == graph.digest and _serves(
            fitted.training, options.training, fitted.pinned and not pin
        ):
            if pin and not fitted.pinned:
                saved.save(replace(fitted, pinned=True), folder)
            return fitted, False
    saved.check_writable(folder)
    with watch.timing("fit"):
        completion = Completion(graph, options.training, progress)
    with watch.timing("predict"):
        fitted = replace(completion.predict(), pinned=pin)
        saved.save(fitted, folder)
    return fitted, True


def _serves(saved: Training, wanted: Training, pinned: bool) -> bool:
    """Whether the settings agree. A `pinned` model also serves a run that leaves its settings unsaid."""
    wanted = replace(wanted, device=saved.device, time_budget=wanted.time_budget if saved.time_budget else None)
    return all(
        value == getattr(saved, name) or (pinned and value == getattr(Training, name))
        for name, value in asdict(wanted).items()
    )
