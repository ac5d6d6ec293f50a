import random
import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from neo4j.spatial import WGS84Point
from neo4j.vector import Vector
from planted import labelled_by_name, questions

from kg_neo4j.completion.fit import Completion
from kg_neo4j.completion.scorer import Scorer
from kg_neo4j.evidence.kernels import properties as kernels
from kg_neo4j.evidence.properties import nearest
from kg_neo4j.evidence.registry import reason_texts
from kg_neo4j.graph.adjacency import Adjacency
from kg_neo4j.properties import text_model
from kg_neo4j.properties.choice import choose_properties, with_partition
from kg_neo4j.properties.columns import columns_of, joined_columns
from kg_neo4j.properties.encoding import encode
from kg_neo4j.properties.keys import is_secret
from kg_neo4j.properties.kinds import kind_of
from kg_neo4j.properties.tokens import Normalised
from kg_neo4j.settings import Training
from kg_neo4j.workspace import formats


def column(key, values):
    [found] = columns_of(key, np.arange(len(values)), values)
    return found


def read(world, properties):
    graph, ids = world.tables().graph()
    cells = [(key, ids.get_loc(name), value) for name, own in properties.items() for key, value in own.items()]
    columns = joined_columns(each for key, node, value in cells for each in columns_of(key, np.array([node]), [value]))
    return replace(graph, properties=choose_properties(graph, columns)), ids


def by_team(world, key, value):
    """A value for each person, from the number of their team."""
    return {name: {key: value(int(name[6:].split(".")[0]))} for name in world.nodes if name.startswith("person")}


@pytest.mark.parametrize(
    ("key", "values", "kind"),
    [
        ("colour", ["red", "blue"] * 9, "category"),
        ("active", [True, False] * 9, "category"),
        ("tags", [["a", "b"], ["b"]] * 9, "category"),
        ("groupId", [1, 2] * 9, "category"),
        ("size", [1.5, 2, 3], "number"),
        ("size", ["1.5", "2", "-3"], "number"),
        ("born", ["1999-01-02", "2001-03-04T05:06:07.123456789+01:00[Europe/Berlin]"], "date"),
        ("title", ["Alien", "Heat", "Up"], "name"),
        ("plot", [f"{'word ' * 20}{each}" for each in range(5)], "text"),
        ("where", [WGS84Point((13.4, 52.5)), WGS84Point((2.3, 48.9))], "place"),
        ("where", [[52.5, 13.4], [48.9, 2.3]], "place"),
        ("embedding", [[0.1 * each] * 400 for each in range(1, 4)], "vector"),
        ("embedding", [Vector([0.1 * each] * 8, "f32") for each in range(1, 4)], "vector"),
        ("words", [[0] * 40 + [1], [1] + [0] * 40], "vector"),
        ("userId", [1, 2, 3], "id"),
        ("ref", [f"{each:032x}" for each in (2**120, 2**121 + 10)], "id"),
        ("version", ["1"] * 5, "constant"),
    ],
)
def test_what_a_property_is(key, values, kind):
    assert kind_of(column(key, values)) == kind


def test_keys_that_look_like_secrets():
    assert all(map(is_secret, ["password", "passwordHash", "API_KEY", "accessToken", "client_secret", "pwd", "ssn"]))
    assert not any(map(is_secret, ["passenger", "compass", "keyword", "spinach", "author", "tokenizer", "key"]))


@given(st.lists(st.text("abZ9 ,-", max_size=12), min_size=1, max_size=6))
def test_words_are_those_that_plain_python_finds(texts):
    words = [(row, word) for row, text in enumerate(texts) for word in re.findall("[a-z9]+", text.lower())]
    rows, hashes = Normalised(pa.array(texts, pa.large_string())).words()
    assert rows.tolist() == [row for row, _ in words]
    assert (
        len(set(zip(hashes, (word for _, word in words), strict=True)))
        == len(set(hashes))
        == len({w for _, w in words})
    )


@pytest.mark.parametrize(
    "texts", [["知识图谱", "图谱补全", "天气很好"], ["«Граф» знаний", "граф — сеть", "ясная погода"]]
)
def test_texts_of_any_script_are_alike_by_their_words(texts):
    rows = encode(column("plot", texts), "text", 3).matrix.toarray()
    assert rows[0] @ rows[1] > rows[0] @ rows[2] == 0


@pytest.mark.parametrize("kind", ["text", "vector", "place"])
def test_the_nearest_nodes_are_those_of_all_pairs(kind):
    chance = np.random.default_rng(0)
    texts = [" ".join(f"w{each}" for each in chance.integers(300, size=12)) for _ in range(200)]
    values = texts if kind == "text" else chance.normal(size=(200, 3 if kind == "place" else 16)).tolist()
    encoded = encode(column("key", values), kind, 200)
    rows = encoded.matrix.toarray()
    likeness = 1 / (1 + np.linalg.norm(rows[:, None] - rows, axis=2)) if kind == "place" else rows @ rows.T
    np.fill_diagonal(likeness, 0)
    found = nearest.find_nearest(encoded, np.zeros(200, int))
    assert found["likeness"][:, :10] == pytest.approx(-np.sort(-likeness)[:, :10], abs=1e-3)


def test_a_place_is_described_by_its_distance_from_the_node_and_its_answers():
    routes = [("port0", "TO", "port1"), ("port0", "TO", "port2"), ("port3", "TO", "port1")]
    graph, ids = labelled_by_name(routes).tables().graph()
    miles = np.array([{"port0": 0, "port1": 1, "port2": 7, "port3": 5}[name] for name in ids], np.float32)
    rows = kernels.Rows(np.arange(5), np.zeros(4, np.int32), miles)
    edge = np.array([[ids.get_loc("port0")], [0], [ids.get_loc("port3")]], np.int32)
    features = np.zeros((1, 4), np.float32)
    kernels.describe_places(Adjacency.of(graph), rows, *edge, features)
    assert features[0] == pytest.approx([1 / 5.02, 1 / 2.02, (4.02**-2 + 2.02**-2) / 2, 0.5], rel=1e-4)


def test_useless_properties_are_left_out(world):
    chance = random.Random(0)
    noise = {
        name: {"n": chance.random(), "c": chance.choice("abc"), "v": [chance.random() for _ in range(9)], "uid": name}
        for name in world.nodes
    }
    assert read(world, noise)[0].properties.names == ()
    assert read(world, by_team(world, "floor", lambda team: f"floor {team}"))[0].properties.names == ("category:floor",)


def test_properties_computed_from_the_edges_are_no_evidence(world):
    graph, ids = world.tables().graph()
    edges = np.zeros((len(ids),) * 2)
    edges[graph.triples[:, 0], graph.triples[:, 2]] = 1
    both = edges + edges.T
    steps = both / both.sum(1, keepdims=True)
    rank = np.ones(len(ids))
    for _ in range(30):
        rank = 0.15 + 0.85 * edges.T @ (rank / np.maximum(edges.sum(1), 1))
    projected = steps @ steps @ np.random.default_rng(0).normal(size=(len(ids), 32))
    computed = {"a": both.sum(1), "b": rank, "c": projected + steps @ projected, "louvain": np.arange(len(ids)) % 7}
    found = read(
        world, {name: {key: values[row].tolist() for key, values in computed.items()} for row, name in enumerate(ids)}
    )
    assert not [each.name for each in found[0].properties.used if each.is_evidence]


def test_what_no_edge_does_is_barred():
    papers = [(f"paper{new}", "CITES", f"paper{old}") for new in range(120) for old in range(new % 10, new, 10)]
    properties = {f"paper{each}": {"year": 2000 + each // 10, "shelf": f"s{each % 5}"} for each in range(120)}
    graph, ids = read(labelled_by_name(papers), properties)
    pairs = [(ids.get_loc(f"paper{a}"), 0, ids.get_loc(f"paper{b}")) for a, b in ((25, 10), (10, 25), (25, 11))]
    assert graph.properties.admits(np.array(pairs)).tolist() == [True, False, False]


def test_a_partition_is_absolute_also_for_the_evidence(world):
    graph, ids = world.tables().graph()
    people = np.flatnonzero(ids.str.startswith("person"))
    halves = list(columns_of("tenant", people, [int(name[-1]) % 2 for name in ids[people]]))
    graph = replace(graph, properties=with_partition(graph.properties, "tenant", halves, graph.n_nodes))
    fitted = Completion(graph, Training(epochs=2, time_budget=0.01)).predict()
    triples = fitted.predictions.triples[:40]
    for triple, evidence in zip(triples, Scorer.of(fitted).explain(triples), strict=True):
        nodes = np.concatenate([triple[::2], *(each.edges[:, ::2].ravel() for each in evidence)])
        assert len(set(graph.properties.partition[nodes]) - {0}) == 1


@pytest.fixture(scope="module")
def site():
    """The first twenty questions have lost every edge."""
    world, properties = questions()
    new = {edge for edge in world.edges if int(edge[0][8:]) < 20}
    world = replace(world, edges=[edge for edge in world.edges if edge not in new], hidden=world.hidden | new)
    graph, ids = read(world, properties)
    fitted = Completion(graph, Training(epochs=2)).predict()
    sure = fitted.predictions[: len(fitted.predictions.reasons)]
    edges = [(ids[head], "TAGGED", ids[tail]) for head, _, tail in sure.triples]
    return world, fitted, sure, edges


def test_text_finds_what_structure_cannot_also_for_nodes_with_no_edges(site):
    world, fitted, sure, edges = site
    true = np.array([edge in world.hidden for edge in edges])
    assert len(set(edges)) == len(edges)
    assert true.sum() > 0.8 * len(world.hidden)
    assert true.mean() == pytest.approx(sure.confidence.mean(), abs=0.12)
    assert sum(int(edge[0][8:]) < 20 for edge in edges if edge in world.hidden) > 30
    reasons = reason_texts(sure.reasons, sure.triples[:, 1], fitted.graph)
    assert "the `summary` of (a) names (b)" in reasons
    assert any("has a similar `summary` to" in reason for reason in reasons)


def test_a_saved_model_holds_no_value(site, tmp_path):
    formats.save(site[1], tmp_path)
    assert not any(word in file.read_bytes() for file in tmp_path.iterdir() for word in (b"common1", b"topic1"))
    again = formats.load(tmp_path)
    assert (again.graph.properties.names, again.cold_start.features) == (
        site[1].graph.properties.names,
        site[1].cold_start.features,
    )


def test_a_text_model_knows_meanings_and_embeds_each_text_once(tmp_path, monkeypatch):
    model = text_model.TextModel("sentence-transformers/all-MiniLM-L6-v2", tmp_path)
    texts = ["a small dog", "tax law", "a puppy"]
    first = model.embed(column("plot", texts)).values
    assert first[0] @ first[2] > first[0] @ first[1] + 0.3
    loaded = text_model._load(model.name)
    embedded = []
    encode_texts = loaded.encode
    monkeypatch.setattr(
        loaded, "encode", lambda some, **options: embedded.extend(some) or encode_texts(some, **options)
    )
    second = model.embed(column("plot", ["new", *texts[::-1]])).values
    assert embedded == ["new"]
    np.testing.assert_array_equal(second[:0:-1], first)
