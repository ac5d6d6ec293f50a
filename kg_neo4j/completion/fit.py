"""From a graph to its likely missing edges.

Each fold trains an embedding without some edges and asks for candidates exactly as the real job will. The held-out
edges among them teach the ranker and calibrate it. The last fold's embedding then takes in the remaining edges, so
the ranker meets the vectors that it was fitted on.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kg_neo4j.completion.candidates.generate import Candidates, retrieve
from kg_neo4j.completion.candidates.pruning import Pruning, fit_pruning
from kg_neo4j.completion.checks import require_shape
from kg_neo4j.completion.cold_start import fit_cold_start
from kg_neo4j.completion.folds import LEARNING, Fold, each_fold
from kg_neo4j.completion.lessons import FoldCandidates, Lessons, learn
from kg_neo4j.completion.model import EXPLAINED_FROM, Fitted, Predictions
from kg_neo4j.completion.ranking.features import FeatureBuilder
from kg_neo4j.completion.scorer import Scorer
from kg_neo4j.datasets.holdout import Holdout, hold_out
from kg_neo4j.evidence.context import EvidenceContext
from kg_neo4j.evidence.registry import EvidenceSet
from kg_neo4j.graph.adjacency import Adjacency
from kg_neo4j.graph.graph import Graph
from kg_neo4j.graph.schema import Schema
from kg_neo4j.runtime.arrays import find, joined
from kg_neo4j.runtime.distributed import ALONE, ProcessGroup
from kg_neo4j.runtime.progress import Budget, Progress, part, silent
from kg_neo4j.settings import Training
from kg_neo4j.training.checkpoint import discard
from kg_neo4j.training.device import choose_device
from kg_neo4j.training.embedding import Embedding
from kg_neo4j.training.hyperparameters import BRIEF_EPOCHS, choose
from kg_neo4j.training.metrics import held_out_quality
from kg_neo4j.training.trainer import Trainer

PREDICTING = "Predicting"
MANY_FOLDS = 5
STANDS_OUT = 0.25
"""Where a smaller share of the held-out edges is found, the networks learn no missing edge by heart."""
LEVELLED_FROM = 0.2
CATCH_UP = 0.2
"""The share of its training that the last embedding gets again, on the whole graph."""
AT_ONCE = 1_500_000
"""Candidates whose features are in memory together."""


class _Ranked(NamedTuple):
    """Some of the whole graph's candidates."""

    scores: np.ndarray
    likely_rows: np.ndarray
    likely_features: np.ndarray
    """Of those that may need a reason."""


class Completion:
    """`Completion(graph, training).predict()` is the whole pipeline. Constructing it fits, within the time budget.

    A group of processes shares training, retrieval and scoring, and keeps its checkpoints in `folder`. Its leader does
    the rest.
    """

    def __init__(
        self,
        graph: Graph,
        training: Training,
        progress: Progress = silent,
        workers: ProcessGroup = ALONE,
        folder: Path | None = None,
    ) -> None:
        budget = Budget(training.time_budget)
        self._graph = graph
        self._training = training
        self._progress = progress
        self._workers = workers
        self._folder = folder
        self._recipe = choose(graph, training)
        self._pruning: Pruning | None = None
        adjacency = Adjacency.of(graph)
        require_shape(graph, adjacency)
        self._schema = Schema.of(graph, adjacency)
        del adjacency  # It is quick to make again, and a fold needs the memory.

        holdout = hold_out(self._schema, training.seed)
        folds, trainer = self._run_folds(holdout, budget.share(0.75))
        if workers.is_leader:
            holdout = replace(holdout, folds=holdout.folds[: len(folds)])
            self._lessons: Lessons = workers.broadcast(learn(self._schema, holdout, folds, training, budget, progress))
        else:
            self._lessons = workers.receive()
        held_out = self._lessons.held_out
        found = np.average(held_out["held_out_found"], weights=held_out["held_out"])
        self._out_of_fold = bool(len(folds) >= MANY_FOLDS and found >= STANDS_OUT)
        del folds, holdout

        epochs = trainer.steps * trainer.queries_a_step / (2 * len(graph.triples)) * CATCH_UP
        self._embedding = trainer.train(graph, budget.share(0.9), progress, epochs=epochs, pace=0.5)
        self._embedding.forget_optimiser()

    def _run_folds(self, holdout: Holdout, budget: Budget) -> tuple[list[FoldCandidates], Trainer]:
        """Each fold that there is time for, and the last one's trainer."""
        device = choose_device(self._training.device)
        found = []
        for fold in each_fold(self._graph, holdout.folds, budget, self._progress, self._workers):
            trainer = Trainer(self._graph, self._recipe, self._training.seed, device, self._workers, self._folder)
            found.append(self._run_fold(fold, trainer, holdout, budget))
        return found, trainer

    def _run_fold(self, fold: Fold, trainer: Trainer, holdout: Holdout, budget: Budget) -> FoldCandidates:
        graph = self._graph
        workers = self._workers
        _, rest, held, progress = fold
        quality = held_out_quality(rest, held, workers) if self._recipe.epochs > BRIEF_EPOCHS else None
        embedding = trainer.train(rest, budget.share(0.5), part(progress, LEARNING, 0, 0.7), quality=quality)

        adjacency = Adjacency.of(rest)
        evidence = self._evidence(adjacency, self._schema.of_fold(rest, adjacency), embedding)
        found = retrieve(
            evidence, lambda triples, _: holdout.samples(triples), part(progress, LEARNING, 0.7, 0.85), workers
        )
        pruning = fit_pruning(graph, found, holdout.sampled, len(evidence.sources)) if workers.is_leader else None
        self._pruning = workers.broadcast(pruning)
        candidates = found.candidates(evidence.context, self._pruning)
        del found

        own = replace(candidates, triples=candidates.triples[workers.part(len(candidates.triples))])
        features = workers.gather(FeatureBuilder(evidence)(own, part(progress, LEARNING, 0.85, 1)))
        return FoldCandidates(candidates.triples, self._schema.groups(candidates.triples, rest), features)

    def _evidence(self, adjacency: Adjacency, schema: Schema, embedding: Embedding) -> EvidenceSet:
        context = EvidenceContext(schema.graph, adjacency, schema, embedding, self._training.seed, self._recipe.effort)
        return EvidenceSet.build(context, self._training.model)

    def share_predicting(self) -> tuple[Scorer, np.ndarray, list[_Ranked]]:
        """The scorer and the candidates. For the leader also their scores, in parts."""
        workers = self._workers
        lessons = self._lessons
        evidence = self._evidence(Adjacency.of(self._graph), self._schema, self._embedding)
        fitted = Fitted(
            self._graph,
            self._training,
            self._recipe,
            self._embedding,
            features=FeatureBuilder(evidence).names,
            ranker=lessons.ranker,
            calibration=lessons.calibration,
            predictions=Predictions.none(),
            scale=lessons.scale,
            held_out=lessons.held_out,
            reliability=lessons.reliability,
            out_of_fold=self._out_of_fold,
        )
        scorer = Scorer(fitted, evidence)
        if self._out_of_fold:  # Each network answers alone, and each takes the denser graph in its own way.
            best = lessons.promising
            likely = best.triples[lessons.calibration.chance(best.scores, best.groups) >= LEVELLED_FROM]
            if len(likely):
                ranker = fitted.ranker.levelled(scorer.features(likely), likely[:, 1])
                scorer = Scorer(replace(fitted, ranker=ranker), evidence)
        retrieving = part(self._progress, PREDICTING, 0, 0.4)
        candidates = retrieve(evidence, self._pruning, retrieving, workers).candidates(evidence.context)

        own = np.arange(len(candidates.triples))[workers.part(len(candidates.triples))]
        count = 1 + len(own) // AT_ONCE
        ranking = part(self._progress, PREDICTING, 0.4, 0.85)
        parts = [
            _rank(scorer, candidates, rows, part(ranking, PREDICTING, number / count, (number + 1) / count))
            for number, rows in enumerate(np.array_split(own, count))
        ]
        if self._folder:
            discard(self._folder, workers)
        return scorer, candidates.triples, [each for theirs in workers.gather(parts) for each in theirs]

    def predict(self) -> Fitted:
        """For the leader. The others of a group call `share_predicting` meanwhile."""
        scorer, triples, parts = self.share_predicting()
        ranked = _Ranked(*map(np.concatenate, zip(*parts, strict=True)))
        del parts
        facts = scorer.merge(triples, ranked.scores)

        before = self._lessons.promising
        rows = find(facts.keys, before.keys)
        calibration = self._lessons.calibration.without_drift(before.take(rows >= 0), facts.take(rows[rows >= 0]))
        cold_start = fit_cold_start(scorer.evidence, self._training.seed, Budget(self._training.time_budget).share(0.1))
        scorer = Scorer(replace(scorer.fitted, calibration=calibration, cold_start=cold_start), scorer.evidence)
        is_cold = scorer.cold.concerns(facts.triples)  # A text may name a node that has no edges.
        cold = scorer.facts(np.concatenate([scorer.cold.likely(), facts.triples[is_cold]]))
        facts = joined([facts.take(~is_cold), replace(cold, rows=np.full(len(cold.rows), -1))])
        odds = scorer.odds(facts)
        predictions, rows = scorer.listing(facts.triples, odds, facts.groups)

        sure = rows[: np.count_nonzero(predictions.confidence >= EXPLAINED_FROM)]
        described = find(ranked.likely_rows, facts.rows[sure])
        features = np.empty((len(sure), ranked.likely_features.shape[1]), np.float32)
        features[described >= 0] = ranked.likely_features[described[described >= 0]]
        if described.min(initial=0) < 0:
            features[described < 0] = scorer.features(facts.triples[sure[described < 0]])
        predictions = replace(predictions, reasons=scorer.reasons(facts.triples[sure], features))
        self._progress(PREDICTING, 1)
        return replace(scorer.fitted, predictions=predictions)


def _rank(scorer: Scorer, candidates: Candidates, rows: np.ndarray, progress: Progress) -> _Ranked:
    triples = candidates.triples[rows]
    scores, features = scorer.rank(replace(candidates, triples=triples), progress)
    # Its reversed edge can double an undirected edge's odds.
    highest = np.where(scorer.schema.undirected[triples[:, 1]], scores + np.log(2.01), scores)
    chances = scorer.fitted.calibration.chance(highest, scorer.schema.groups(triples, scorer.graph))
    likely = chances >= 0.8 * EXPLAINED_FROM
    return _Ranked(scores, rows[likely], features[likely])


def fit_together(
    graph: Graph,
    training: Training,
    folder: Path,
    team: ProcessGroup,
    progress: Progress = silent,
    timing: Callable[[str], AbstractContextManager[object]] = nullcontext,
) -> Fitted | None:
    """A full fit, as every process of a group runs it. Only the leader gets the model."""
    with timing("fit"):
        completion = Completion(graph, training, progress, team, folder)
    with timing("predict"):
        if team.is_leader:
            return completion.predict()
        completion.share_predicting()
    return None
