import json

import numpy as np
import pandas as pd
import pytest
from planted import access_rights, create

import kg_neo4j

OURS = "MATCH (a)-[r {kgNeo4j: true}]->(b) RETURN a.id, substring(type(r), 10), b.id, r.confidence, r.basis"
THEIRS = "MATCH (a)-[r WHERE r.kgNeo4j IS NULL]->(b) RETURN id(r) AS id, properties(a), properties(r) ORDER BY id"


def test_deliberate_gaps_are_not_written_after_a_first_runs_check(driver, cypher, tmp_path):
    create(driver, access_rights())
    options = {"model_dir": tmp_path, "epochs": 2}
    assert len(kg_neo4j.complete(driver, dry_run=True, **options).predictions) > 100
    result = kg_neo4j.complete(
        driver, answer=lambda question: "no" if question.number <= 8 else "stop", ask=lambda _: "all", **options
    )
    assert (result.fit, result.types.loc["CAN_OPEN", "basis"], cypher(OURS)) == ("reused", "checked", [])
    assert kg_neo4j.complete(driver, yes=True, retrain=True, seed=1, **options).written == 0


def test_a_check_through_a_file(completed, run, connected, cypher, world, tmp_path):
    options = "--model-dir", tmp_path / "models"
    before = cypher(THEIRS)
    assert "Never checked" in run("runs").stdout
    assert "no terminal" in run("check", *options).stderr
    run("check", "--output", "sample.csv", "--size", 100, *options)  # Chance alone puts 40 answers .06 off.
    sample = pd.read_csv("sample.csv")
    assert (len(sample), sample["decision"].isna().all()) == (100, True)
    assert sample["type"].nunique() >= 4
    edges = list(sample[["source", "type", "target"]].itertuples(index=False, name=None))
    decisions = ["yes" if world.is_hidden(*edge) else "no" for edge in edges]
    sample.assign(decision=decisions).to_csv("sample.csv", index=False)

    assert run("check", "sample.csv", *options).exit_code == 2
    checked = json.loads(run("check", "sample.csv", "--yes", "--json", *options).stdout)
    assert list(checked) == ["answers", "is_settled", "types", "sample", "skipped", "result"]
    assert (checked["answers"], checked["result"]["fit"], cypher(THEIRS)) == (100, "reused", before)
    written = {row[:3]: row[3:] for row in cypher(OURS)}
    assert [edge in written for edge in edges] == [decision == "yes" for decision in decisions]
    assert {basis for (_, name, _), (_, basis) in written.items() if name == "FRIEND"} == {"checked"}
    true = [world.is_hidden(*edge) for edge in written]
    assert np.mean(true) == pytest.approx(np.mean([confidence for confidence, _ in written.values()]), abs=0.1)

    cypher("UNWIND range(1, 100) AS each CREATE (:Pet {id: 'pet' + each})")
    completed()
    assert "changed much since the check" in run("runs").stdout


def test_a_stated_share_and_a_complete_type_need_no_training(completed, driver, tmp_path):
    lower = completed(missing_share={"FRIEND": 0.01})
    assert (lower.fit, *lower.types.loc["FRIEND", ["predictions", "basis"]]) == ("reused", 0, "stated")
    completed()
    checked = kg_neo4j.check(
        driver, answer=lambda _: "complete", size=1, types=["HAS_SKILL"], model_dir=tmp_path / "models"
    )
    assert checked.result.types.loc["HAS_SKILL", "note"] == "checked: misses next to nothing"
    assert checked.result.types.loc["FRIEND", "predictions"] > 0


def test_a_node_can_be_ruled_out_as_a_target(completed, driver, cypher):
    [(city,)] = cypher("MATCH ()-[:PREDICTED_LIVES_IN]->(city) RETURN city.id LIMIT 1")
    assert kg_neo4j.reject(driver, target=city, types=["LIVES_IN"]).count > 0
    found = completed(min_confidence=0.001).predictions.query("type == 'LIVES_IN'")
    assert len(found)
    assert city not in set(found["target"])
