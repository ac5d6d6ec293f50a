"""From a graph to its likely missing edges.

Each fold trains an embedding without some edges and asks for candidates exactly as the real job will. The held-out
edges among them teach the ranker and calibrate it. The last fold's embedding then takes in the remaining edges, so
the ranker meets the vectors that it was fitted on.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from kg_neo4j.completion.calibration import Scored, calibrate, reliability
from kg_neo4j.completion.facts import DIGITS, Facts, one_answer_each
from kg_neo4j.completion.features import Describer
from kg_neo4j.completion.fitted import EXPLAINED_FROM, Fitted, Predictions
from kg_neo4j.completion.holdout import Holdout, hold_out
from kg_neo4j.completion.learnable import require_examples, require_shape, require_signal
from kg_neo4j.completion.ranker import Examples, fit_ranker, parts_of
from kg_neo4j.completion.reasons import Reasoner
from kg_neo4j.completion.retrieval import Stage, retrieve
from kg_neo4j.evidence.paths import mine
from kg_neo4j.graph.adjacency import Adjacency
from kg_neo4j.graph.arrays import best_of_each, find
from kg_neo4j.graph.graph import Graph
from kg_neo4j.graph.schema import Schema
from kg_neo4j.learn.device import choose_device
from kg_neo4j.learn.embedding import Embedding
from kg_neo4j.learn.ranking import held_out_quality
from kg_neo4j.learn.recipe import BRIEF_EPOCHS, choose
from kg_neo4j.learn.trainer import Trainer
from kg_neo4j.progress import Budget, Progress, part, silent
from kg_neo4j.settings import Training

LEARNING, PREDICTING = "Learning from held-out edges", "Predicting"
MANY_FOLDS = 5
CATCH_UP = 0.2
"""The share of its training that the last embedding gets again, on the whole graph."""


def _joined(parts: list[Scored]) -> Scored:
    return Scored(*(np.concatenate(columns) for columns in zip(*(vars(each).values() for each in parts), strict=True)))


class Completion:
    """`Completion(graph, training).predict()` is the whole pipeline. Constructing it fits, within the time budget."""

    def __init__(self, graph: Graph, training: Training, progress: Progress = silent) -> None:
        budget = Budget(training.time_budget)
        self._graph, self._training, self._progress = graph, training, progress
        self._recipe, self._device = choose(graph, training), choose_device(training.device)
        self._adjacency = Adjacency.of(graph)
        require_shape(graph, self._adjacency)
        self._schema = Schema.of(graph, self._adjacency)

        holdout = hold_out(self._schema, training.seed)
        trainer, folds, rows = self._run_folds(holdout, budget.share(0.75))
        holdout = replace(holdout, folds=holdout.folds[: len(folds)])
        self._apart = len(folds) >= MANY_FOLDS
        examples = self._examples(holdout, np.concatenate([triples for triples, _ in folds]), rows)
        self._ranker = fit_ranker(examples, graph.n_types, training.seed, budget.share(0.5), progress)
        scores = self._ranker.score(examples.features, examples.types, examples.parts)
        by_fold = np.split(scores, np.cumsum([len(triples) for triples, _ in folds])[:-1])
        self._calibrate(
            holdout, [Facts.merge(self._schema, *fold, each) for fold, each in zip(folds, by_fold, strict=True)]
        )
        epochs = trainer.steps * self._recipe.batch / (2 * len(graph.triples)) * CATCH_UP
        self._embedding = trainer.train(graph, budget.share(0.9), progress, epochs=epochs, pace=0.5)

    def _stage(self, graph: Graph, embedding: Embedding) -> Stage:
        adjacency = self._adjacency if graph is self._graph else Adjacency.of(graph)
        rules = mine(adjacency, self._training.seed) if self._training.model == "auto" else None
        return Stage(graph, adjacency, self._schema, embedding, rules)

    def _run_folds(
        self, holdout: Holdout, budget: Budget
    ) -> tuple[Trainer, list[tuple[np.ndarray, np.ndarray]], np.ndarray]:
        """The last trainer, the candidates (and which have their twin) of each fold there is time for, and features."""
        graph, folds, rows = self._graph, [], []
        for number, held in enumerate(holdout.folds):
            if number and budget.left < budget.elapsed / number:
                break
            progress = part(self._progress, LEARNING, number / len(holdout.folds), (number + 1) / len(holdout.folds))
            rest = graph.with_triples(graph.triples[~held])
            trainer = Trainer(graph, self._recipe, self._training.seed, self._device)
            quality = held_out_quality(rest, graph.triples[held]) if self._recipe.epochs > BRIEF_EPOCHS else None
            stage = self._stage(
                rest, trainer.train(rest, budget.share(0.5), part(progress, LEARNING, 0, 0.7), quality=quality)
            )
            candidates = retrieve(stage, part(progress, LEARNING, 0.7, 0.85))
            folds.append((candidates.triples, self._schema.has_twin(candidates.triples, rest)))
            rows.append(Describer(stage)(candidates, part(progress, LEARNING, 0.85, 1)))
        self._progress(LEARNING, 1)
        return trainer, folds, rows[0] if len(rows) == 1 else np.concatenate(rows)

    def _examples(self, holdout: Holdout, triples: np.ndarray, rows: np.ndarray) -> Examples:
        types, held = triples[:, 1].copy(), self._graph.has(triples)
        require_examples(self._graph, held)
        parts = parts_of(self._graph, triples, self._training.seed)
        return Examples(rows, types, held, np.log(holdout.share)[types], parts)

    def _calibrate(self, holdout: Holdout, folds: list[Facts]) -> None:
        graph, scored = self._graph, _joined([fold.scored for fold in folds])
        held_out = np.bincount(graph.triples[np.any(holdout.folds, 0), 1], minlength=graph.n_types)
        require_signal(self._schema, scored, held_out / len(folds))
        self._calibration = calibrate(scored, holdout, np.array(self._training.missing_shares(graph.types)))
        self._reliability = reliability(self._calibration, scored, holdout)

        lone, with_twin = self._calibration.missing.reshape(-1, 2).T
        missing, types = holdout.together * lone + (1 - holdout.together) * with_twin, scored.groups >> 1
        best = best_of_each(scored.scores, types, np.round(held_out * (1 + missing / holdout.share)))
        self._quality = pd.DataFrame(
            {
                "held_out": held_out,
                "held_out_found": np.bincount(types[best], scored.held[best], graph.n_types) / np.maximum(held_out, 1),
                "assumed_missing": missing / (1 + missing),
                "once_per_pair": self._schema.once_per_pair,
            },
            pd.Index(graph.types, name="type"),
        )
        best = best_of_each(scored.scores, scored.groups, held_out.repeat(2) * 2)
        best = best[~scored.held[best]]
        self._promising = np.concatenate([fold.keys for fold in folds])[best], scored[best]

    def predict(self) -> Fitted:
        graph, schema, progress = self._graph, self._schema, self._progress
        stage = self._stage(graph, self._embedding)
        candidates, describer = retrieve(stage, part(progress, PREDICTING, 0, 0.4)), Describer(stage)
        triples, rows = candidates.triples, describer(candidates, part(progress, PREDICTING, 0.4, 0.85))
        parts = parts_of(graph, triples, self._training.seed) if self._apart else None
        facts = Facts.merge(
            schema, triples, schema.has_twin(triples, graph), self._ranker.score(rows, triples[:, 1].copy(), parts)
        )

        keys, before = self._promising
        places = find(facts.keys, keys)
        calibration = self._calibration.without_drift(before[places >= 0], facts.scored[places[places >= 0]])
        confidence = calibration.confidence(facts.scored.scores, facts.scored.groups)
        confidence = one_answer_each(schema, facts.triples, confidence).round(DIGITS)
        order = np.lexsort((-facts.scored.scores, -confidence))[: np.count_nonzero(confidence)]
        sure = facts.rows[order[: np.count_nonzero(confidence >= EXPLAINED_FROM)]]
        reasons = Reasoner(describer, self._ranker, describer.names).short(triples[sure], rows[sure])
        progress(PREDICTING, 1)
        return Fitted(
            graph,
            self._training,
            self._recipe,
            self._embedding,
            describer.names,
            self._ranker,
            calibration,
            Predictions(facts.triples[order], confidence[order], reasons),
            self._quality,
            self._reliability,
            self._apart,
        )
