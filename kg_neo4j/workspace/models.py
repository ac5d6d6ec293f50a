"""The model for a graph: the saved one, that one brought up to date, or a new one.

torch takes over a second to import, so that waits until weights are wanted.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import cast

import numpy as np
import pandas as pd

from kg_neo4j.completion.anchoring.feedback import Feedback, scale_for
from kg_neo4j.completion.model import Embedded, Fitted, Learnt, Results
from kg_neo4j.errors import DamagedModelError, ModelError, require_known
from kg_neo4j.graph.change import Change
from kg_neo4j.graph.graph import Graph
from kg_neo4j.runtime import distributed
from kg_neo4j.runtime.progress import Progress
from kg_neo4j.settings import OTHER_TYPES, Options, Training
from kg_neo4j.workspace import archive, estimate, formats
from kg_neo4j.workspace.feedback import Reviews
from kg_neo4j.workspace.policy import FULL, MOST_CHANGED_EDGES, REUSED, UPDATED, Decision, Purpose, decide
from kg_neo4j.workspace.stopwatch import Stopwatch
lazy from kg_neo4j.completion.fit import fit_together
lazy from kg_neo4j.completion.scorer import Scorer
lazy from kg_neo4j.completion.update import update
lazy from kg_neo4j.completion.warm_start import warm_start, warm_start_embedding
lazy from kg_neo4j.engines.regions import train_on_queries
lazy from kg_neo4j.models import MODELS
lazy from kg_neo4j.training.hyperparameters import choose

QUERY_MODELS = "queries-"


@dataclass(frozen=True)
class Trained:
    """Where the model is, its held-out quality by type, and whether it was fitted just now."""

    model_dir: Path
    types: pd.DataFrame
    seconds: dict[str, float]
    trained: bool


class ModelStore:
    def __init__(
        self,
        graph: Graph,
        options: Options,
        folder: Callable[..., Path],
        reviews: Reviews,
        stopwatch: Stopwatch,
        progress: Progress,
    ) -> None:
        """`folder` gives the folder of the model with a name, by default that in `options`."""
        self.folder = folder
        self._graph = graph
        self._options = options
        self._reviews = reviews
        self._stopwatch = stopwatch
        self._progress = progress
        self._damaged: set[Path] = set()

    def results(self, purpose: Purpose = Purpose.PREDICTIONS) -> tuple[Results, Decision]:
        """As `obtain`, but a model that is reused comes without its weights."""
        with self._stopwatch.timing("fit"):
            saved = self._open(formats.load_results, self.folder())
        if saved and saved.graph.same_as(self._graph):
            _, decision = self._decide(saved, self._options.training, purpose)
            if decision == REUSED:
                return self.anchored(saved, is_saved=True), REUSED
        del saved
        return self.obtain(purpose)

    def obtain(self, purpose: Purpose = Purpose.PREDICTIONS) -> tuple[Fitted, Decision]:
        """The model on today's scale, and how it came about. Unless it is reused, it has not been saved yet."""
        fitted, decision = self._up_to_date(purpose)
        return self.anchored(fitted, is_saved=decision == REUSED), decision

    def feedback(self, model: Results) -> Feedback:
        """A share that `train` was given holds until another is."""
        is_inherited = model.pinned and self._options.missing_share is None
        stated = (model.training if is_inherited else self._options).missing_share
        if isinstance(stated, Mapping):
            stated = {name: share for name, share in stated.items() if name in (OTHER_TYPES, *self._graph.types)}
        return self._reviews.feedback(model, Training(missing_share=stated).missing_shares(self._graph.types))

    def anchored[M: Results](self, model: M, is_saved: bool) -> M:
        """With the confidences that follow from what people have said. A model that `is_saved` is saved so too."""
        with self._stopwatch.timing("predict"):
            model = replace(model, graph=self._graph)  # A saved graph lacks its properties and accepted edges.
            scale = scale_for(model, self.feedback(model))
            if scale.gives_the_same_as(model.scale):
                return replace(model, scale=scale)
            fitted = model if isinstance(model, Fitted) else formats.load(self.folder())
            fitted = Scorer.of(replace(fitted, graph=self._graph, scale=scale)).relisted()
        if is_saved:
            with suppress(ModelError):  # A folder that may only be read still serves.
                self.save(fitted)
        return cast(M, fitted)

    def _up_to_date(self, purpose: Purpose) -> tuple[Fitted, Decision]:
        require_known("model", [self._options.model], ["auto", *MODELS])
        with self._stopwatch.timing("fit"):
            if saved := self._open(formats.load, self.folder()):
                change, decision = self._decide(saved, self._options.training, purpose)
                if decision == REUSED:
                    return saved, REUSED
                if decision == UPDATED and purpose == Purpose.ANSWERS:
                    return warm_start(saved, change), UPDATED
                if decision == UPDATED:
                    archive.check_writable(self.folder())
                    return update(saved, change, self._progress), UPDATED
                del saved, change
        return self._fit(), FULL

    def fitted(self) -> Fitted:
        """The model with its predictions, saved."""
        fitted, decision = self.obtain()
        if decision != REUSED:
            self.save(fitted)
        return fitted

    def for_answers(self) -> Fitted:
        """A model for single answers. It takes in changes without training, and may then have no predictions."""
        fitted, decision = self.obtain(Purpose.ANSWERS)
        if decision == FULL:
            self.save(fitted)
        return fitted

    def for_serving(self) -> Fitted:
        """The saved model with today's predictions, however much has changed. Only if there is none does it train."""
        saved = self._open(formats.load, self.folder())
        if saved is None:
            return self.fitted()
        change = Change(saved.graph, self._graph)
        if saved.graph.properties.names != self._graph.properties.names:  # Its reasons name properties by their place.
            saved = replace(saved, predictions=saved.predictions[np.arange(len(saved.predictions.triples))])
        if change.count > MOST_CHANGED_EDGES:
            saved = warm_start(saved, change)
        elif not change.is_empty:
            saved = update(saved, change, self._progress)
        return self.anchored(saved, is_saved=False)

    def for_queries(self, training: Training) -> Embedded:
        """After a small change, new nodes are fitted in and the rest stays."""
        folder = self.folder(QUERY_MODELS + training.model)
        decision = FULL
        if model := self._open(formats.load_embedded, folder):
            change, decision = self._decide(model, training, Purpose.QUERIES)
            if decision == REUSED:
                return replace(model, graph=self._graph)
        if model and decision == UPDATED:
            embedding = warm_start_embedding(model, change)
            model = replace(model, graph=self._graph, embedding=embedding, changed=model.changed + change.share)
        else:
            archive.check_writable(folder)
            model = train_on_queries(self._graph, training, self._progress, folder)
        formats.save(model, folder)
        return model

    def train(self) -> Trained:
        results, decision = self.results(Purpose.TRAINING)
        share = self._options.missing_share
        if not results.pinned or results.training.missing_share != share:
            fitted = results if isinstance(results, Fitted) else formats.load(self.folder())
            training = replace(fitted.training, missing_share=share)
            results = self.anchored(replace(fitted, pinned=True, training=training), is_saved=False)
            self.save(results)
        types = results.quality.assign(edges=self._graph.counts)
        return Trained(self.folder(), types, self._stopwatch.seconds, decision != REUSED)

    def save(self, fitted: Results) -> None:
        assert isinstance(fitted, Fitted)
        with self._stopwatch.timing("predict"):
            formats.save(fitted, self.folder())
        self._damaged.discard(self.folder())

    def _open[T](self, load: Callable[[Path], T], folder: Path) -> T | None:
        """What is saved there, unless it is damaged or not wanted."""
        if self._options.retrain or folder in self._damaged or not archive.exists(folder):
            return None
        try:
            return load(folder)
        except DamagedModelError:
            self._damaged.add(folder)
            self._progress(f"Replacing the damaged model in {folder}", 1)
            return None

    def _decide(self, saved: Learnt, wanted: Training, purpose: Purpose) -> tuple[Change, Decision]:
        change = Change(saved.graph, self._graph)
        return change, decide(saved, change, wanted, purpose)

    def _fit(self) -> Fitted:
        archive.check_writable(self.folder())
        graph = self._graph
        training = self._options.training
        counts = graph.n_nodes, len(graph.triples), graph.n_types
        widths = choose(graph, training).dim, len(graph.properties.used)
        self._progress(estimate.announce_fit(*counts, *widths, distributed.current().size), 1)
        task = partial(fit_together, graph, training, self.folder())
        fitted = distributed.together(task, progress=self._progress, timing=self._stopwatch.timing)
        assert fitted
        return fitted
