import json
from datetime import UTC, date, datetime

import numpy as np
import pytest
from neo4j.spatial import WGS84Point
from neo4j.vector import Vector
from planted import create, questions

import kg_neo4j
from kg_neo4j.errors import InputError
from kg_neo4j.properties.columns import columns_of
from kg_neo4j.store.read.properties import CUT
from kg_neo4j.workspace import cache


@pytest.mark.accurate
def test_properties_serve_every_command_and_stay_private(driver, cypher, run, connected, tmp_path, monkeypatch):
    world, properties = questions()
    create(driver, world, properties)
    cypher("MATCH (q:Question) SET q.password = 'hunter' + q.id")
    options = {"model_dir": tmp_path / "models", "epochs": 2}
    result = kg_neo4j.complete(driver, yes=True, **options)
    found = {tuple(edge) for edge in result.predictions[["source", "type", "target"]].to_numpy()}
    assert len(found & world.hidden) > 0.8 * max(len(found), len(world.hidden))

    cypher("CREATE (:Question {id: 'new', summary: 'topic3 w7x1 w7x2 common5'})")
    monkeypatch.setattr(cache, "PULLS_FROM", 0)
    for _ in range(2):  # The second reads the cache.
        assert set(kg_neo4j.predict(driver, source="new", top=2, **options)["target"]) == {"tag3", "tag7"}
    assert "topic3 w7x1" in kg_neo4j.explain(driver, "new", "TAGGED", "tag3", **options).evidence["example"][0]
    uses = {row["key"]: row["use"] for row in json.loads(run("inspect", "--json").stdout)["properties"]}
    assert (uses["password"], uses["views"]) == (
        "not read: looks like a secret",
        "not used: says nothing about the edges",
    )

    assert kg_neo4j.complete(driver, **options).fit == "updated"
    cypher("MATCH (q:Question) SET q.views = q.views + 1, q.password = 'hunter2'")
    assert kg_neo4j.complete(driver, **options).fit == "updated"
    cypher("MATCH (q {id: 'new'}) SET q.summary = 'topic5 w7x1 w7x2 common5'")
    assert kg_neo4j.complete(driver, **options).fit == "updated"
    assert set(cypher("MATCH ({id: 'new'})-->(tag) RETURN tag.id")) == {("tag5",), ("tag7",)}

    ours = cypher("MATCH (n) WHERE NOT n:Question AND NOT n:Tag RETURN n{.*}") + cypher("MATCH ()-[r]->() RETURN r{.*}")
    kept = [str(ours).encode(), *(file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())]
    assert not any(word in text for text in kept for word in (b"hunter", b"common5", b"w7x1"))

    assert "names other nodes" not in run("inspect", "--exclude-property", "summary").stdout
    assert not len(kg_neo4j.inspect(driver, properties=False).properties)
    with pytest.raises(InputError, match="Did you mean 'summary'"):
        kg_neo4j.inspect(driver, exclude_properties=["sumary"])


def test_a_vector_comes_from_the_server_as_its_numbers(database):
    """Community stores no `VECTOR`, so these go through the reading expression as parameters."""
    numbers = [[0.5, 0.25 * each] * 4 for each in range(3)]
    statement = f"UNWIND $values AS value RETURN collect({CUT})"
    [(values,)] = database.rows(statement, values=[Vector(each, "f32") for each in numbers], characters=9, items=2)
    [column] = columns_of("embedding", np.arange(3), values)
    assert column.values.tolist() == numbers


def test_each_type_of_value_is_read(driver, cypher, world):
    teams = {name: int(name[6:].split(".")[0]) for name in world.nodes if name.startswith("person")}
    properties = {
        name: {
            "day": date(2020, 1, 1 + team),
            "moment": datetime(2020, 1, 1, team, tzinfo=UTC),
            "home": WGS84Point((team, team)),
            "lat": float(team),
            "lon": 2.0 * team,
            "tags": [f"t{team}", "all"],
            "odd": team % 2 == 1,
            "teamId": f"team{team}",
            "blob": bytearray(b"x"),
            "mixed": team if team % 2 else str(team),
        }
        for name, team in teams.items()
    }
    create(driver, world, properties)
    cypher("MATCH ()-[r:PAID]->() SET r.amount = id(r) % 7")
    table = kg_neo4j.inspect(driver).properties.set_index("key")
    kinds = {
        "day": "date",
        "moment": "date",
        "home": "place",
        "lat, lon": "place",
        "tags": "category",
        "odd": "category",
    }
    assert table["kind"].to_dict().items() >= (kinds | {"amount": "weight"}).items()
    assert "names other nodes" in table.loc["teamId", "use"]
