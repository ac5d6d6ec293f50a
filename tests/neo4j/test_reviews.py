"""Runs that follow one another: updates, guards, history, review and the schedule."""

import json

import numpy as np
import pytest

import kg_neo4j
from kg_neo4j.datasets.holdout import hold_out
from kg_neo4j.graph.adjacency import Adjacency
from kg_neo4j.graph.schema import Schema
from kg_neo4j.store.read.pull import pull

OURS = "MATCH (a)-[r {kgNeo4j: true}]->(b) RETURN a.id, substring(type(r), 10), b.id, r.confidence"
OURS += " ORDER BY r.confidence DESC, a.id, b.id"
EDGE = ["source", "type", "target"]


@pytest.mark.accurate
def test_accepted_edges_are_the_users_own(completed, run, connected, cypher, database):
    chosen = {row[:3] for row in cypher(OURS) if row[1] == "FRIEND" and row[3] >= 0.7}
    refused = run("accept", "--type", "FRIEND", "--min-confidence", 0.7)
    assert (refused.exit_code, f"{len(chosen)} predictions" in refused.stderr) == (2, True)
    assert (
        json.loads(run("accept", "--type", "FRIEND", "--min-confidence", 0.7, "-y", "--json").stdout)["accepted"]
        == len(chosen)
        > 20
    )
    accepted = "MATCH (a)-[r:FRIEND]->(b) WHERE r.kgNeo4jConfidence >= 0.7 RETURN a.id, type(r), b.id"
    graph = pull(database).graph
    held = np.any(hold_out(Schema.of(graph, Adjacency.of(graph)), 0).folds, 0)
    assert len(graph.accepted) == len(chosen)
    assert held.mean() > 0.9
    assert not np.isin(graph.keys[held], graph.accepted).any()
    assert completed().came_true == 0
    for arguments in ([], [], ["--all", "--forget-reviews"]):
        run("undo", "-y", *arguments)
        assert sorted(cypher(accepted)) == sorted(chosen)
        assert not chosen & {row[:3] for row in cypher(OURS)}


def test_rejections_outlast_undo_edits_and_a_reload(completed, driver, cypher, world, tmp_path):
    def gone():
        return not {frozenset(row[:3]) for row in cypher(OURS)} & {frozenset(row) for row in rejected.to_numpy()}

    completed(min_confidence=0.6)
    rejected = completed().predictions.groupby("type").tail(2)[EDGE]
    assert kg_neo4j.reject(driver, rejected).count == len(rejected)
    for step in (
        lambda: kg_neo4j.undo(driver),
        lambda: kg_neo4j.undo(driver),
        completed,
        lambda: (cypher("MATCH (n {id: $id}) SET n.age = 3", id=rejected["source"].iloc[0]), completed()),
        lambda: (kg_neo4j.undo(driver, all=True), cypher("MATCH (n:Entity) DETACH DELETE n")),
        lambda: (kg_neo4j.load(driver, *world.write(tmp_path)), completed()),
    ):
        step()
        assert gone()
    assert kg_neo4j.predict(driver, candidates=rejected)["note"].eq("rejected").all()
    kg_neo4j.undo(driver, all=True, forget_reviews=True)
    completed()
    assert not gone()


def test_a_reviewed_spreadsheet(completed, run, connected, cypher, tmp_path):
    rows = completed().predictions.head(5).assign(**{"Decision": ["Accept", "no", "", "YES", "accept"], "Comment": "x"})
    rows.loc[3, "source"], rows.loc[4, ["source", "source_name"]] = "1.2E+15", "nobody"

    def saved(frame):
        (tmp_path / "review.csv").write_text(
            "\ufeffReview\n\n" + frame.to_csv(sep=";", decimal=",", index=False), "utf-8"
        )
        return "review.csv"

    assert "is not clear which" in run("accept", saved(rows.rename(columns={"Decision": "Good"})), "-y").stderr
    assert "'maybe' is not understood" in run("accept", saved(rows.assign(Decision="maybe")), "-y").stderr
    result = run("accept", saved(rows), "-y")
    assert ("Accepted 2 " in result.stdout, result.stderr) == (True, "Line 8: no node matches the source 'nobody'.\n")
    assert "Rejected 1 " in run("reject", "review.csv", "-y").stdout
    real = cypher("MATCH (a)-[r]->(b) WHERE r.kgNeo4jAccepted IS NOT NULL RETURN a.name, b.name")
    assert set(real) == set(rows.loc[[0, 3], ["source_name", "target_name"]].itertuples(index=False))


def test_reviews_in_plain_cypher(completed, cypher, cookbook):
    first, second = cypher(OURS + " LIMIT 200")[:2]
    for recipe, (source, kind, target, _) in (("accept", first), ("reject", second)):
        assert cypher(
            (cookbook / "review" / f"{recipe}.cypher").read_text(), source=source, type=kind, target=target
        ) == [(1,)]
    assert completed().came_true == 0
    assert not {first[:3], second[:3]} & {row[:3] for row in cypher(OURS)}
    assert cypher("MATCH (a)-[r]->(b) WHERE r.kgNeo4jAccepted IS NOT NULL RETURN a.id, type(r), b.id") == [first[:3]]
