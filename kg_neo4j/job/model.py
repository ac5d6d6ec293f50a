"""Get the model for a pulled graph: the saved one if it still fits, or a new one."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from kg_neo4j.errors import require_known
from kg_neo4j.graph.graph import Graph
from kg_neo4j.progress import Budget, Progress
from kg_neo4j.settings import Options, Training, data_folder
from kg_neo4j.store.database import Database

if TYPE_CHECKING:
    from kg_neo4j.completion.fitted import Fitted


@dataclass
class Stopwatch:
    seconds: dict[str, float] = field(default_factory=lambda: dict.fromkeys(("pull", "fit", "predict", "write"), 0.0))

    @contextmanager
    def timing(self, step: str) -> Iterator[None]:
        clock = Budget()
        yield
        self.seconds[step] = round(self.seconds[step] + clock.elapsed, 3)


def model_folder(database: Database, options: Options) -> Path:
    """One folder for each database and model. The database's id tells apart two that have the same name."""
    root = Path(options.model_dir).expanduser() if options.model_dir else data_folder() / "models"
    names = f"{database.name}-{database.id[:12].lower()}", options.model
    return root.joinpath(*(re.sub(r"[^\w-]", "_", name) for name in names))


def obtain(graph: Graph, folder: Path, options: Options, watch: Stopwatch, progress: Progress) -> tuple["Fitted", bool]:
    """The model, and whether it was trained just now."""
    # torch takes over a second to import, so it waits until the connection and the settings are known to be good.
    from kg_neo4j.completion import saved
    from kg_neo4j.completion.pipeline import Completion
    from kg_neo4j.models import MODELS

    require_known("model", [options.model], ["auto", *MODELS])
    if not options.retrain and saved.exists(folder):
        with watch.timing("fit"):
            fitted = saved.load(folder)
        if fitted.graph.digest == graph.digest and _serves(fitted.training, options.training):
            return fitted, False
    saved.check_writable(folder)
    with watch.timing("fit"):
        completion = Completion(graph, options.training, progress)
    with watch.timing("predict"):
        fitted = completion.predict()
        saved.save(fitted, folder)
    return fitted, True


def _serves(saved: Training, wanted: Training) -> bool:
    """Whether it has every setting that the user chose, and was not cut shorter than the user allows now."""
    if saved.time_budget is not None and (wanted.time_budget is None or wanted.time_budget > saved.time_budget):
        return False
    return all(
        value in (getattr(Training, name), getattr(saved, name))
        for name, value in asdict(wanted).items()
        if name not in ("time_budget", "device")
    )
