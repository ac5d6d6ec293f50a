"""What the folds teach: the ranker, its calibration, and how well each type is predicted."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from kg_neo4j.completion.anchoring.scale import Scale, per_stored
from kg_neo4j.completion.checks import require_examples, require_signal
from kg_neo4j.completion.ranking.calibration import Calibration, FoldScores, calibrate, reliability
from kg_neo4j.completion.ranking.merge import Facts
from kg_neo4j.completion.ranking.ranker import Examples, Ranker, assign_networks, fit_ranker
from kg_neo4j.datasets.holdout import Holdout
from kg_neo4j.graph.adjacency import Adjacency
from kg_neo4j.graph.schema import Schema, type_of_group
from kg_neo4j.runtime.arrays import best_of_each, joined
from kg_neo4j.runtime.progress import Budget, Progress
from kg_neo4j.settings import Training


class FoldCandidates(NamedTuple):
    """The candidates of a graph with some edges held out."""

    triples: np.ndarray
    groups: np.ndarray
    features: list[np.ndarray]
    """Each process describes a share of them."""


@dataclass(frozen=True)
class Lessons:
    ranker: Ranker
    calibration: Calibration
    scale: Scale
    held_out: pd.DataFrame
    reliability: np.ndarray
    promising: Facts
    """The folds' best candidates that were not held out. The whole graph will have them as candidates too."""


def learn(
    schema: Schema,
    holdout: Holdout,
    folds: list[FoldCandidates],
    training: Training,
    budget: Budget,
    progress: Progress,
) -> Lessons:
    graph = schema.graph
    examples = _examples(schema, holdout, folds, training.seed)
    ranker = fit_ranker(examples, graph.n_types, training.seed, budget.share(0.5), progress)
    scores = ranker.score(examples.features, examples.types, examples.left_out_by)
    del examples

    by_fold = np.split(scores, np.cumsum([len(fold.triples) for fold in folds])[:-1])
    parts = [_facts(schema, *each) for each in zip(folds, holdout.folds, by_fold, strict=True)]
    facts = joined([own for own, _ in parts])
    scored = FoldScores(facts.scores, facts.groups, np.concatenate([held for _, held in parts]))

    held_edges = graph.triples[np.any(holdout.folds, 0)]
    held_out = np.bincount(held_edges[holdout.samples(held_edges), 1], minlength=graph.n_types)
    require_signal(schema, scored, held_out / len(folds) / holdout.sampled)
    calibration, bounds = calibrate(scored, holdout)
    scale = Scale.assuming(bounds)
    quality = _quality(schema, holdout, scored, per_stored(scale.shares), held_out)
    best = best_of_each(scored.scores, scored.groups, 2 * held_out.repeat(2))
    promising = facts.take(best[~scored.held[best]])
    return Lessons(ranker, calibration, scale, quality, reliability(calibration, scored, holdout), promising)


def _examples(schema: Schema, holdout: Holdout, folds: list[FoldCandidates], seed: int) -> Examples:
    triples = np.concatenate([fold.triples for fold in folds])
    types = triples[:, 1]
    held = schema.graph.has(triples)
    require_examples(schema.graph, held)
    features = _taken_features(folds, len(triples))
    return Examples(features, types, held, np.log(holdout.share)[types], assign_networks(schema.graph, triples, seed))


def _taken_features(folds: list[FoldCandidates], n_rows: int) -> np.ndarray:
    """All in one array. They are moved out of the folds, since a copy would be the run's peak of memory."""
    if len(folds) == len(folds[0].features) == 1:
        return folds[0].features.pop()
    features = np.empty((n_rows, folds[0].features[0].shape[1]), np.float32)
    start = 0
    for fold in folds:
        while fold.features:
            part = fold.features.pop(0)
            features[start : start + len(part)] = part
            start += len(part)
    return features


def _facts(schema: Schema, fold: FoldCandidates, held_mask: np.ndarray, scores: np.ndarray) -> tuple[Facts, np.ndarray]:
    """A fold's facts, and a mask of those that were held out."""
    held = schema.graph.select(held_mask)
    is_held = held.has(fold.triples)
    # A rival of a held-out edge, for a node's only answer or a pair's direction, is known not to be missing. So it says
    # nothing of those that are.
    is_reverse = schema.one_way[fold.triples[:, 1]] & held.has(fold.triples[:, ::-1])
    rows = is_held | (schema.keeps_functional(fold.triples, Adjacency.of(held)) & ~is_reverse)
    facts = Facts.merge(schema, fold.triples[rows], fold.groups[rows], scores[rows])
    return facts, np.isin(facts.keys, schema.facts(fold.triples[is_held]))


def _quality(
    schema: Schema, holdout: Holdout, scored: FoldScores, missing: np.ndarray, held_out: np.ndarray
) -> pd.DataFrame:
    graph = schema.graph
    types = type_of_group(scored.groups)
    best = best_of_each(scored.scores, types, np.round(held_out * (1 + missing / holdout.share)))
    found = np.bincount(types[best], scored.held[best], graph.n_types)
    columns = {
        "held_out": held_out,
        "held_out_found": found / np.maximum(held_out, 1),
        "once_per_pair": schema.once_per_pair,
        "undirected": schema.undirected,
    }
    return pd.DataFrame(columns, pd.Index(graph.types, name="type"))
