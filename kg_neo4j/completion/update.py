"""Bring a model's predictions up to date with a small change, at a fraction of the cost of a fit.

The ranker and its calibration are kept. Fitting them again would need held-out edges, and the saved embedding has
trained on all but the new ones. Those new ones do test it, and a model that fails them is fitted afresh.
"""

from dataclasses import replace

import numpy as np

from kg_neo4j.completion.carry import Change, carry_over
from kg_neo4j.completion.facts import DIGITS, one_answer_each
from kg_neo4j.completion.fitted import EXPLAINED_FROM, Fitted, Predictions
from kg_neo4j.completion.live import Live
from kg_neo4j.completion.retrieval import WIDTHS, answer
from kg_neo4j.graph.arrays import find
from kg_neo4j.progress import Progress, part

STAGE = "Updating the saved model"
MOST_CHANGE = 0.15
"""Edges added and removed since the last full fit, for each edge."""
MOST_CHANGE_OF_A_TYPE = 0.5
FEW = 20
ENOUGH_TO_JUDGE = 100
RESCORED_FROM = 0.05
STEADY = 0.03
"""A confidence that moves by less stays as it was, so that the edge is not written again."""


def needs_refit(fitted: Fitted, change: Change) -> bool:
    if fitted.changed + change.share > MOST_CHANGE:
        return True
    if change.before.counts[change.reverse.types < 0].sum() > FEW:
        return True
    before = np.append(change.before.counts, 0)[change.types]
    if (abs(change.after.counts - before) > np.maximum(MOST_CHANGE_OF_A_TYPE * before, FEW)).any():
        return True
    new = change.backward(change.after.triples[change.added])
    new, graph = new[new.min(1) >= 0], fitted.graph
    foreseen = np.isin([graph.pack(*new.T), graph.pack(*new.T[::-1])], graph.pack(*fitted.predictions.triples.T)).any(0)
    expected = fitted.quality["held_out_found"].to_numpy()[new[:, 1]].sum()
    return bool(len(new) >= ENOUGH_TO_JUDGE and foreseen.sum() < expected / 2)


def update(fitted: Fitted, change: Change, progress: Progress) -> Fitted:
    """Ask again at the nodes that gained or lost an edge, and score those answers and the likelier old ones."""
    progress(STAGE, 0)
    live = Live(carry_over(fitted, change))
    stage, graph, schema = live.stage, change.after, live.stage.schema
    gone = change.forward(change.before.triples[change.reverse.added])
    touched = np.isin(np.arange(graph.n_nodes), np.concatenate([graph.triples[change.added], gone])[:, ::2])
    ends = map(stage.ends, range(stage.adjacency.n_relations))
    questions = ((relation, nodes[touched[nodes]], pool) for relation, (nodes, pool) in enumerate(ends))
    found = answer(stage, questions, WIDTHS, part(progress, STAGE, 0.2, 0.5), growing=False)

    old, was = change.forward(fitted.predictions.triples), fitted.predictions.confidence
    old, was = old[old.min(1) >= 0], was[old.min(1) >= 0]
    facts, features = live.facts(np.concatenate([found.triples, old[was >= RESCORED_FROM]]), found)
    confidence = live.fitted.calibration.confidence(facts.scored.scores, facts.scored.groups)
    places = find(facts.keys, schema.facts(old))
    kept = (places < 0) & schema.admits(old, graph, stage.adjacency)
    triples = np.concatenate([facts.triples, old[kept]])
    confidence = one_answer_each(schema, triples, np.append(confidence, was[kept])).round(DIGITS)
    steady = (places >= 0) & (abs(confidence[places] - was) < STEADY)
    triples[places[steady]], confidence[places[steady]] = old[steady], was[steady]

    order = np.argsort(-confidence, kind="stable")[: np.count_nonzero(confidence)]
    sure = order[: np.count_nonzero(confidence >= EXPLAINED_FROM)]
    reasons = live.reasons(triples[sure], features[sure] if (triples[sure] == facts.triples[sure]).all() else None)
    progress(STAGE, 1)
    predictions = Predictions(triples[order], confidence[order], reasons)
    return replace(live.fitted, predictions=predictions, changed=fitted.changed + change.share)
