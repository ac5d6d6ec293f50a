import json
import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from planted import company, unlabelled
from shortcuts import learn_less

import kg_neo4j
from kg_neo4j.completion import overlay
from kg_neo4j.completion.fit import Completion
from kg_neo4j.completion.ranking.calibration import FoldScores, calibrate
from kg_neo4j.completion.scorer import Scorer
from kg_neo4j.datasets.holdout import Holdout
from kg_neo4j.errors import LearningError, ModelError
from kg_neo4j.settings import Training
from kg_neo4j.workspace import archive, formats

FIXTURES = Path(__file__).parents[2] / "fixtures"


def predict(world, **settings):
    graph, ids = world.tables().graph()
    fitted = Completion(graph, Training(**settings)).predict()
    edges = [(ids[h], graph.types[r], ids[t]) for h, r, t in fitted.predictions.triples]
    return fitted, dict(zip(edges, fitted.predictions.confidence, strict=True))


@pytest.fixture(scope="module")
def outcome(world):
    return predict(world)


def test_finds_the_planted_edges_with_honest_confidence(world, outcome):
    sure = {edge: confidence for edge, confidence in outcome[1].items() if confidence >= 0.5}
    true = [world.is_hidden(*edge) for edge in sure]
    assert sum(true) > 0.8 * sum(kind != "PAID" for _, kind, _ in world.hidden)
    assert np.mean(true) == pytest.approx(np.mean(list(sure.values())), abs=0.08)
    assert {kind for _, kind, _ in sure} >= {"FRIEND", "HAS_SKILL", "LIVES_IN", "MEMBER_OF"}
    assert "PAID" not in {kind for _, kind, _ in sure}


def test_no_candidate_breaks_the_graphs_rules(world, outcome):
    stored = set(world.edges)
    joined = {(world.nodes[h], r, world.nodes[t]) for h, r, t in stored}
    housed = {h for h, r, _ in stored if r == "LIVES_IN"}
    for h, r, t in outcome[1]:
        assert h != t
        assert (world.nodes[h], r, world.nodes[t]) in joined
        assert not {(h, r, t), (t, r, h)} & stored
        assert (t, r, h) not in outcome[1]
        assert r != "LIVES_IN" or h not in housed


def test_pairs_missing_from_a_type_stored_both_ways_are_found(world):
    both = replace(world, edges=world.edges + [(t, r, h) for h, r, t in world.edges if r == "FRIEND"])
    sure = [
        edge for edge, confidence in predict(both, epochs=2)[1].items() if confidence >= 0.5 and edge[1] == "FRIEND"
    ]
    assert sum(world.is_hidden(*edge) for edge in sure) > 1.5 * sum(kind == "FRIEND" for _, kind, _ in world.hidden)


def test_the_seed_and_the_graph_decide_everything(monkeypatch):
    learn_less(monkeypatch.setattr, folds=5)
    small = company(teams=6)
    shuffled = replace(small, nodes=dict(reversed(small.nodes.items())), edges=small.edges[::-1])
    first = predict(small, epochs=2, seed=1)[1]
    assert first == predict(shuffled, epochs=2, seed=1)[1]
    assert first != predict(small, epochs=2, seed=2)[1]


def test_a_tiny_budget_still_gives_a_result(world):
    fitted, edges = predict(world, time_budget=0.01)
    assert edges
    assert fitted.quality["held_out"].sum() < len(world.edges) / 5


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        ([(0, 1), (1, 2), (0, 2)], "too small"),
        ([(n, n + 1) for n in range(300)], "chains or separate pairs"),
        ([(n, n + 1) for n in range(0, 600, 2)], "chains or separate pairs"),
        ([(0, n) for n in range(1, 200)], "too small or too random"),
        ([random.Random(n).sample(range(200), 2) for n in range(1000)], "too small or too random"),
    ],
    ids=["tiny", "chain", "pairs", "star", "random"],
)
def test_graphs_with_nothing_to_learn(pairs, message):
    with pytest.raises(LearningError, match=message):
        predict(unlabelled([(str(a), "T", str(b)) for a, b in pairs]), epochs=2)


def test_a_loss_that_is_no_number(world):
    with pytest.raises(LearningError, match="no longer a number"):
        predict(world, learning_rate=1e30)


@pytest.mark.parametrize("missing", [0.1, 0.02])
def test_calibration_recovers_the_chance_of_a_missing_edge(missing):
    chance = np.random.default_rng(0)
    true_rate = np.append(chance.beta(0.3, 0.6, 200_000), np.ones(20_000))
    real, fate = chance.random(len(true_rate)) < true_rate, chance.random(len(true_rate))
    is_missing, held = real & (fate < missing), real & (fate > 1 - 0.1 * (1 - missing))
    rows = ~real | is_missing | held
    odds = true_rate * (1 - missing) / (1 - true_rate * (1 - missing))
    scored = FoldScores(np.log(odds[rows] + 1e-9) * 0.9 + 0.2, np.zeros(rows.sum(), int), held[rows])
    calibration, _ = calibrate(scored, Holdout(np.array([0.1]), np.zeros(1), [held], np.ones(1)))
    assert calibration.missing[0] == pytest.approx(missing / (1 - missing), rel=0.15)
    said, truth = calibration.chance(scored.scores, scored.groups)[~scored.held], is_missing[rows][~scored.held]
    for low, high in ((0.1, 0.5), (0.5, 1)):
        band = (said >= low) & (said < high)
        assert said[band].mean() == pytest.approx(truth[band].mean(), abs=0.06)


def test_a_saved_model_opens_whole(outcome, tmp_path):
    fitted = outcome[0]
    for _ in range(2):
        formats.save(fitted, tmp_path)
    assert len(list(tmp_path.glob("*.safetensors"))) == 1
    again = kg_neo4j.load_model(tmp_path)
    assert (again.graph.digest, again.training, again.recipe) == (fitted.graph.digest, fitted.training, fitted.recipe)
    assert again.quality.equals(fitted.quality)
    for name in ("ranker", "calibration", "predictions"):
        for key, array in vars(getattr(fitted, name)).items():
            np.testing.assert_array_equal(getattr(getattr(again, name), key), array)
    np.testing.assert_array_equal(*(each.embedding.score(*fitted.graph.triples.T) for each in (again, fitted)))


def test_a_model_in_format_1_still_opens():
    """Never regenerate this folder: it stands for what users have saved."""
    fitted = kg_neo4j.load_model(FIXTURES / "model-format-1")
    world = company(teams=6)
    graph, ids = world.tables().graph()
    assert fitted.graph.digest == graph.digest
    assert sum(world.is_hidden(ids[h], graph.types[r], ids[t]) for h, r, t in fitted.predictions.triples[:20]) == 15
    heads, types, tails = graph.triples.T
    stored, scrambled = (fitted.embedding.score(heads, 2 * types, ends) for ends in (tails, tails[::-1].copy()))
    assert np.mean(stored > scrambled) > 0.8
    assert list(fitted.quality.index) == list(graph.types)
    # Its ranker, which takes fewer features, still gives the scores behind its predictions.
    best, live = fitted.predictions[:20], Scorer.of(replace(fitted, predictions=fitted.predictions[:0]))
    assert live.score(best.triples)[0] == pytest.approx(best.confidence, abs=0.05)
    assert live.reasons(best.triples)[:, 0].any()


def test_models_in_format_2_still_open():
    """Never regenerate this folder either."""
    folder, graph = FIXTURES / "model-format-2", company(teams=6).tables().graph()[0]
    fitted, boxes = kg_neo4j.load_model(folder / "auto"), formats.load_embedded(folder / "queries-query2box")
    assert fitted.graph.digest == boxes.graph.digest == graph.digest
    best, live = fitted.predictions[:20], Scorer.of(replace(fitted, predictions=fitted.predictions[:0]))
    assert live.score(best.triples)[0] == pytest.approx(best.confidence, abs=0.05)
    assert live.reasons(best.triples[: len(best.reasons)]).tolist() == best.reasons.tolist() != []
    for key, array in vars(formats.load_results(folder / "auto").predictions).items():
        np.testing.assert_array_equal(array, getattr(fitted.predictions, key))
    heads, types, tails = graph.triples.T
    stored, scrambled = (boxes.embedding.score(heads, 2 * types, ends) for ends in (tails, tails[::-1].copy()))
    assert np.mean(stored > scrambled) > 0.8
    assert boxes.embedding.network


def edit_manifest(folder, **changes):
    (folder / "model.json").write_text(json.dumps(json.loads((folder / "model.json").read_text()) | changes))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder, arrays: arrays.write_bytes(arrays.read_bytes()[:-1]), "damaged"),
        (lambda folder, arrays: arrays.write_bytes(arrays.read_bytes()[:-4] + b"flip"), "damaged"),
        (lambda folder, arrays: arrays.unlink(), "damaged"),
        (lambda folder, arrays: (folder / "model.json").write_text("[]"), "damaged"),
        (lambda folder, arrays: edit_manifest(folder, types=["A"]), "damaged"),
        (lambda folder, arrays: edit_manifest(folder, format=archive.FORMAT + 1), "newer kg-neo4j"),
    ],
)
def test_a_damaged_or_newer_model(outcome, tmp_path, damage, message):
    formats.save(outcome[0], tmp_path)
    damage(tmp_path, next(tmp_path.glob("*.safetensors")))
    with pytest.raises(ModelError, match=f"{message}.*--retrain"):
        formats.load(tmp_path)


def test_a_failed_save_keeps_the_last_model(outcome, tmp_path):
    formats.save(outcome[0], tmp_path)
    (tmp_path / "model.json.new").mkdir()
    with pytest.raises(ModelError, match="Cannot save"):
        formats.save(replace(outcome[0], training=Training(seed=9)), tmp_path)
    assert formats.load(tmp_path).training.seed == 0
    assert len(list(tmp_path.glob("*.safetensors"))) == 1


def test_rivals_of_a_nodes_only_edge_do_not_lower_the_confidence():
    """Four in five people live where their firm is. Whoever has no home stored is missing one, so 0.8 is right."""
    chance, firms = random.Random(0), {f"firm{number}": f"city{number % 40}" for number in range(400)}
    edges, homes = [(firm, "BASED_IN", city) for firm, city in firms.items()], set()
    for person, firm in enumerate(chance.choices(list(firms), k=20_000)):
        home = (str(person), "LIVES_IN", firms[firm] if chance.random() < 0.8 else f"city{chance.randrange(40)}")
        edges.append((str(person), "WORKS_AT", firm))
        homes.add(home) if chance.random() < 0.1 else edges.append(home)
    found = predict(unlabelled(edges), epochs=1, time_budget=0.01)[1]
    sure = {edge: said for edge, said in found.items() if edge[1] == "LIVES_IN" and said >= 0.5}
    assert len(sure) > 0.8 * len(homes)
    assert np.mean(list(sure.values())) == pytest.approx(np.mean([edge in homes for edge in sure]), abs=0.07)


def test_a_node_whose_edge_is_replaced_is_described_by_its_new_edges(outcome):
    fitted = outcome[0]
    graph = fitted.graph
    scorer = Scorer.of(fitted)
    removed = graph.triples[graph.triples[:, 1] == graph.types.index("LIVES_IN")][:1]
    added = np.array([[removed[0, 0], graph.types.index("MEMBER_OF"), removed[0, 2]]], np.int32)
    live = overlay.changed(scorer, removed, added, graph.label_set, graph.properties)
    afresh = Scorer.of(replace(fitted, graph=replace(live.graph)))
    candidates = np.array([[removed[0, 0], graph.types.index("PAID"), removed[0, 2]]], np.int32)
    column = fitted.features.index("head.closest_peer")
    assert live.features(candidates)[0, column] == pytest.approx(afresh.features(candidates)[0, column], rel=0.01)
