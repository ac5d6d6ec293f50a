"""The query language, the engines that infer, and box lookup inside Neo4j."""

import json

import numpy as np
import pytest

import kg_neo4j
from kg_neo4j.errors import InputError
from kg_neo4j.jobs import publish
from kg_neo4j.queries.sampler import SHAPES
from kg_neo4j.store.local import VERSIONS
from kg_neo4j.store.lookup import boxes as box_lookup
from kg_neo4j.store.lookup.stored_answers import Stored

QUICK = {"epochs": 30, "dim": 32}
MATES = "MATCH (:Team {name: $team})<-[:MEMBER_OF]-(p)"


@pytest.mark.parametrize("engine", ["search", "box", "point"])
def test_each_engine_finds_what_a_missing_edge_hides(loaded, cypher, world, engine):
    asker = kg_neo4j.asker(loaded, engine=engine, **({} if engine == "search" else QUICK))
    found = []
    for person, _, team in sorted(edge for edge in world.hidden if edge[1] == "MEMBER_OF"):
        city = f"city{int(team[4:]) % 6}"
        text = f"{MATES}-[:LIVES_IN]->({{name: '{city}'}}) WHERE p.name <> 'x' RETURN p"
        answers = asker.ask(text, {"team": team})
        assert set(answers.query("stored")["name"]) == {node["name"] for (node,) in cypher(text, team=team)}
        assert answers["score"].is_monotonic_decreasing
        assert all("Person" in labels for labels in answers["labels"])
        found.append(person in answers.query("not stored")["name"].tolist()[:4])
    assert np.mean(found) > 0.75

    friends = "MATCH ({name: 'person0.0'})-[:HAS_SKILL]->()<-[:HAS_SKILL]-(p) RETURN p.name"
    assert "person0.0" not in asker.ask(friends, top=500)["name"].tolist()
    assert asker.ask(friends, top=2)["stored"].tolist() == [True, True, False, False]
    assert asker.ask(friends, top=2, inferred_only=True)["stored"].tolist() == [False, False]
    assert len(asker.ask(friends + " LIMIT 3")) == 3
    nothing = asker.ask(f"{MATES} RETURN p", {"team": "Team1"})
    assert (len(nothing), "Did you mean 'team1'" in nothing.attrs["hint"]) == (0, True)


def test_search_shows_its_chain_and_negates(loaded, world):
    person, _, team = min(edge for edge in world.hidden if edge[1] == "MEMBER_OF")
    asker, members = kg_neo4j.asker(loaded), kg_neo4j.nodes("Team", name=team).into("MEMBER_OF")
    answers = asker.ask(members.out("PAID") | members.along("FRIEND"), top=30, inferred_only=True)
    for name, chain in zip(answers["name"], answers["chain"], strict=True):
        assert chain[0]["target"] == team
        assert name in (chain[1]["source"], chain[1]["target"])
        assert [link["stored"] for link in chain] == [
            (link["source"], link["type"], link["target"]) in world.edges for link in chain
        ]
        assert not all(link["stored"] for link in chain)
    assert person in asker.ask(members, inferred_only=True, top=3)["name"].tolist()
    assert person not in asker.ask(members & ~kg_neo4j.nodes(name=person))["name"].tolist()
    with pytest.raises(InputError, match="no negation"):
        kg_neo4j.query(loaded, f"{MATES} WHERE NOT (p)-[:PAID]->() RETURN p", {"team": team}, engine="box")


def test_transe_follows_paths_only(loaded):
    asker = kg_neo4j.asker(loaded, engine="point", model="transe", **QUICK)
    cities = asker.ask(f"{MATES}-[:LIVES_IN]->(c) RETURN c", {"team": "team1"})
    assert sorted(cities["name"]) == [f"city{number}" for number in range(6)]
    with pytest.raises(InputError, match="paths only"):
        asker.ask(f"{MATES}-[:LIVES_IN]->({{name: 'city1'}}) RETURN p", {"team": "team1"})


def test_the_command(run, loaded, connected, tmp_path):
    (tmp_path / "q.cypher").write_text(f"\ufeff{MATES} RETURN p;\r\n{MATES} RETURN p.name AS who LIMIT 1;", "utf-8")
    first, second = json.loads(run("query", "--file", "q.cypher", "--param", "team=team1", "--json").stdout)
    assert {"properties", "score", "stored"} < set(first["answers"][0])
    assert [list(answer["properties"]) for answer in second["answers"]] == [["who"]]
    assert "missing" in run("query", f"{MATES} RETURN p", "--param", "team=team1").stdout
    shown = run("query", f"{MATES} RETURN p", "--param", "team=team1", "--engine", "traverse", "--show-cypher").stdout
    assert shown.startswith(':param p0 => "team1";\nMATCH')
    assert "query 1: The parameter" in run("query", "--file", "q.cypher").stderr


LOOKUPS = [
    f"{MATES}-[:FRIEND]-(q) RETURN q",
    f"{MATES}-[:HAS_SKILL]->({{name: 'skill3'}}), (p)-[:PAID]->(q) RETURN q.name AS name",
    f"{MATES} WHERE p.name ENDS WITH '1' MATCH (p)-[:FRIEND|PAID]->(q) WHERE q.name > 'person2' RETURN q",
    f"{MATES} RETURN p UNION MATCH (t)<-[:MEMBER_OF]-(p) WHERE t.name IN ['team2', 'team3'] RETURN p",
    "MATCH ({name: 'person0.0'})-[:MEMBER_OF]->()<-[:MEMBER_OF]-(p) RETURN p",
    f"{MATES} RETURN p LIMIT 11",
]


def _summary(driver, statement, parameters):
    return driver.execute_query(statement, parameters).summary.gql_status_objects


@pytest.mark.parametrize("version", VERSIONS)
def test_lookups_in_plain_cypher_give_pythons_top_ten(loaded, cypher, cookbook, monkeypatch, version):
    """Neo4j takes seconds to plan each, so the versions share them."""
    lookups = LOOKUPS[VERSIONS.index(version) :: 2]
    for module in (publish, box_lookup):
        monkeypatch.setattr(module, "FEW", 100)
    before = cypher("MATCH (n) RETURN properties(n)")
    kg_neo4j.publish(loaded, **QUICK)
    cypher("DROP INDEX kgNeo4jVectors")
    done = kg_neo4j.publish(loaded, **QUICK)
    assert cypher("MATCH (v:KgNeo4jVector) RETURN count(v)") == [(done.vectors,)] == [(len(before),)]
    assert done.candidates
    assert done.recall >= 0.95
    asker = kg_neo4j.asker(loaded, engine="box")
    for candidates, texts in ((0, lookups), (300, lookups[:1])):
        cypher("MATCH (model:KgNeo4jPublished) SET model.candidates = $candidates", candidates=candidates)
        for text in texts:
            answers, (statement, parameters) = asker.ask(text, {"team": "team1"}), asker.cypher(text, {"team": "team1"})
            rows = [
                (node if isinstance(node, str) else node["name"], *rest)
                for node, *rest in cypher(statement, **parameters)
            ]
            assert sorted(row[0] for row in rows if row[2]) == sorted(answers.query("stored")["name"])
            assert [row[0] for row in rows if not row[2]] == answers.query("not stored")["name"].tolist()
            assert [row[1] for row in rows] == pytest.approx(answers["score"].tolist(), abs=1e-4)
    assert "DEPRECATION" not in [each.raw_classification for each in _summary(loaded, statement, parameters)]

    team, city = kg_neo4j.nodes(name="team1").into("MEMBER_OF"), kg_neo4j.nodes(name="city2").into("LIVES_IN")
    branches = [{"anchor": "team1", "path": [["MEMBER_OF", True]]}, {"anchor": "city2", "path": [["LIVES_IN", True]]}]
    names = dict(cypher("MATCH (n) RETURN id(n), n.name"))
    for name, question, parameters in [
        ("path", team.out("FRIEND"), {"anchor": "team1", "path": [["MEMBER_OF", True], ["FRIEND", False]]}),
        ("intersection", team & city, {"branches": branches}),
        ("union", team | city, {"branches": branches}),
    ]:
        scores = asker.database.read(lambda tx, q=question: asker.scores(Stored(tx, [q], asker.workspace.snapshot), q))
        ten = [names[id] for id in asker.workspace.snapshot.ids[np.argsort(-scores)[:10]]]
        assert [
            row[0]["name"] for row in cypher((cookbook / "boxes" / f"{name}.cypher").read_text(), **parameters)
        ] == ten

    cypher("MATCH (n {name: $name}) SET n.id = 'another'", name=ten[0])
    assert [row[0]["name"] for row in cypher((cookbook / "boxes" / "union.cypher").read_text(), **parameters)][
        :9
    ] == ten[1:]
    cypher("MATCH (n {id: 'another'}) SET n.id = n.name")
    kg_neo4j.undo(loaded, all=True)
    assert cypher("MATCH (n) RETURN properties(n)") == before
    assert not cypher("SHOW INDEXES YIELD type WHERE type <> 'LOOKUP'")


def test_no_engine_gives_a_rejected_edge_or_rests_on_a_deleted_one(completed, loaded, cypher, cookbook, tmp_path):
    models = {"model_dir": tmp_path / "models"}
    kg_neo4j.publish(loaded, **models, **QUICK)
    askers = [kg_neo4j.asker(loaded, engine=engine, **models) for engine in ("search", "box")]
    edge = completed().predictions.query("type == 'MEMBER_OF'").head(1)
    person, team = edge.iloc[0][["source", "target"]]

    def found():
        text = f"{MATES} RETURN p.name"
        statement, parameters = askers[1].cypher(text, {"team": team})
        path = (cookbook / "boxes" / "path.cypher").read_text()
        lists = [asker.ask(text, {"team": team})["name"].tolist() for asker in askers]
        lists.append([row[0] for row in cypher(statement, **parameters)])
        lists.append([row[0]["name"] for row in cypher(path, anchor=team, path=[["MEMBER_OF", True]])])
        return [person in names for names in lists]

    assert found() == [True] * 4
    kg_neo4j.reject(loaded, edge)
    assert found() == [False] * 4

    paid = "MATCH ({name: $payer})-[r:PAID]->(p)"
    [(payer, payee)] = cypher("MATCH (a)-[:PAID]->(b) RETURN a.name, b.name LIMIT 1")
    cypher(f"{paid} WHERE p.name = $payee DELETE r", payer=payer, payee=payee)
    answers = askers[0].ask(f"{paid} RETURN p", {"payer": payer}).set_index("name")
    assert answers["score"].get(payee, 0) < 0.1


@pytest.mark.parametrize("name", ["東京{}", "https://example.org/" + "long/" * 12 + "{}"])
def test_a_vector_serves_only_the_node_that_it_was_published_for(driver, cypher, name):
    names = [name.format(chr(ord("亜") + number)) for number in range(12)]
    cypher(
        "UNWIND range(0, 10) AS i MERGE (hub:Hub {name: 'hub' + i % 2}) CREATE (hub)-[:HAS]->(:Item {name: $names[i]})",
        names=names,
    )
    kg_neo4j.publish(driver, epochs=1, dim=8)
    asker = kg_neo4j.asker(driver, engine="box")
    text = "MATCH (:Hub {name: 'hub0'})-[:HAS]->(x) RETURN x.name"
    statement, parameters = asker.cypher(text, inferred_only=True)

    def inferred():
        return {row[0] for row in cypher(statement, **parameters)}

    assert inferred() == set(names[1:10:2])
    # A dump and load gives every node another element id, and leaves the ids in our records as they were.
    cypher("MATCH (n:KgNeo4jVector|KgNeo4jPublished) SET n.node = 'old' + n.node, n.self = 'old' + n.self")
    with pytest.raises(InputError, match="another copy"):
        asker.cypher(text)
    assert kg_neo4j.publish(driver).vectors == cypher("MATCH (v:KgNeo4jVector) RETURN count(v)")[0][0] == 13
    assert inferred() == set(names[1:10:2])
    cypher("MATCH (n {name: $old}) SET n.name = $new", old=names[1], new=names[11])  # As on a reused id.
    assert inferred() == set(names[3:10:2])


def test_a_lookup_through_a_hub_fits_in_the_servers_memory(driver, cypher, monkeypatch):
    monkeypatch.setattr(publish, "FEW", 10**6)
    cypher(
        "CREATE (a:Hub {id: 'a'}), (b:Hub {id: 'b'}) WITH a, b UNWIND range(1, 14000) AS id "
        "WITH id, CASE WHEN id <= 9000 THEN a ELSE b END AS hub CREATE (hub)-[:HAS]->(:Item {id: id})"
    )
    kg_neo4j.publish(driver, epochs=0.1, dim=8)
    asker = kg_neo4j.asker(driver, engine="box")
    statement, parameters = asker.cypher("MATCH (:Hub {id: 'a'})-[:HAS]->(x) RETURN x.id", inferred_only=True)
    assert [id > 9000 for id, _, _ in cypher(statement, **parameters)] == [True] * 10


def test_a_run_keeps_the_vectors_current(completed, loaded, cypher, tmp_path):
    kg_neo4j.publish(loaded, model_dir=tmp_path / "models", **QUICK)
    first = cypher("MATCH (v:KgNeo4jVector) RETURN v.set, count(v)")
    completed()
    assert cypher("MATCH (v:KgNeo4jVector) RETURN v.set, count(v)") == first
    cypher("MATCH (v:KgNeo4jVector) SET v.old = v.vector")
    cypher("MATCH (team {id: 'team3'}) CREATE (:Entity:Person {id: 'new'})-[:MEMBER_OF]->(team)")
    cypher("MATCH (team {id: 'team4'}) CREATE (:Entity:Person {id: 'newer'})-[:MEMBER_OF]->(team)")
    cypher("MATCH (n {id: 'person0.0'}) DETACH DELETE n")
    completed()
    assert cypher("MATCH (v:KgNeo4jVector) RETURN v.set, count(v)") == [(first[0][0], first[0][1] + 1)]
    assert cypher("MATCH (v:KgNeo4jVector) WHERE v.old IS NULL OR v.old <> v.vector RETURN count(v)") == [(2,)]
    asker = kg_neo4j.asker(loaded, engine="box", model_dir=tmp_path / "models")
    text = "MATCH ({id: 'new'})-[:FRIEND]->(p) RETURN p.id"
    statement, parameters = asker.cypher(text)
    assert [row[0] for row in cypher(statement, **parameters)] == asker.ask(text)["name"].tolist()

    cypher("MATCH (n:KgNeo4jVector|KgNeo4jPublished) REMOVE n.stamp, n.basis, n.self")  # As 0.2.0 published them.
    kg_neo4j.publish(loaded, model_dir=tmp_path / "models")
    [(name, count)] = cypher("MATCH (v:KgNeo4jVector) RETURN v.set, count(v)")
    assert (name != first[0][0], count) == (True, first[0][1] + 1)


def test_evaluate_queries(run, loaded, connected, world, tmp_path, monkeypatch):
    monkeypatch.setattr("kg_neo4j.evaluation.queries.SAMPLED_A_SHAPE", 20)
    sampled = json.loads(run("evaluate", "--queries", "--engine", "point", "--epochs", 20, "--json").stdout)
    assert [row["shape"] for row in sampled["shapes"]] == list(SHAPES)
    assert sampled["hits_at_3"] == pytest.approx(np.mean([row["hits_at_3"] for row in sampled["shapes"]]), abs=1e-5)

    hidden = sorted(edge for edge in world.hidden if edge[1] == "LIVES_IN")
    for name, edges in (("train", world.edges), ("valid", hidden[:1]), ("test", hidden[1:])):
        (tmp_path / f"{name}.tsv").write_text("".join("\t".join(edge) + "\n" for edge in edges))
    path = [{"relation": "LIVES_IN", "inverse": False}]
    lines = [{"shape": "1p", "branches": [{"anchor": h, "path": path}], "hard": [t]} for h, _, t in hidden[1:]]
    (tmp_path / "test-1p.jsonl").write_text("\n".join(map(json.dumps, lines)))
    assert kg_neo4j.evaluate_queries(tmp_path, tmp_path, epochs=4, time_budget=1).overall["hits_at_1"] > 0.9
