"""Compiled questions against the server running the user's own text."""

import random
from collections import Counter
from itertools import count

import pytest
from planted import ODD_NAMES

import kg_neo4j
from kg_neo4j.errors import InputError
from kg_neo4j.store.client.database import quote
from kg_neo4j.store.local import VERSIONS


class Writer:
    """Writes random tree-shaped queries over nodes with an optional `k`, the labels X and Y, and the types A and B."""

    def __init__(self, seed):
        self.chance, self.numbers = random.Random(seed), count()

    def node(self, name=""):
        label = self.chance.choice(["", "", "", ":X", ":Y", ":X|Y"])
        return f"({name}{label}{self.chance.choice([''] * 5 + [' {k: 1}', ' {k: $two}'])})"

    def arrow(self):
        return self.chance.choice(["-[{}]->", "<-[{}]-", "-[{}]-"]).format(
            self.chance.choice([":A", ":A", ":B", ":A|B"])
        )

    def condition(self, names, depth=2):
        name, pick = self.chance.choice(names), self.chance.randrange(9 if depth else 5)
        if pick < 3:
            return [f"{name}.k > 0", f"{name}.k IN [0, $two]", f"{name}.k IS NULL"][pick]
        if pick == 3:
            return f"({name}){self.arrow()}{self.node()}"
        if pick == 4:
            inner = f"e{next(self.numbers)}"
            return (
                f"EXISTS {{ ({name}){self.arrow()}(){self.arrow()}({inner}) WHERE {self.condition([inner], 0)} }}"
                if depth
                else f"{name}:X"
            )
        if pick == 5:
            return f"NOT {self.condition(names, depth - 1)}"
        return (
            f"({self.condition(names, depth - 1)} {('AND', 'OR', 'OR')[pick - 6]} {self.condition(names, depth - 1)})"
        )

    def branch(self, column):
        names, text = ["v0"], f"MATCH {self.node('v0')}"
        for number in range(1, self.chance.randint(2, 5)):
            text += self.chance.choice([", ", ", ", " MATCH "])
            text += f"({self.chance.choice(names)}){self.arrow()}{self.node(f'v{number}')}"
            names.append(f"v{number}")
        where = f" WHERE {self.condition(names)}" if self.chance.random() < 0.7 else ""
        return f"{text}{where} RETURN {self.chance.choice(names)}{column} AS x"

    def query(self):
        column = self.chance.choice(["", "", ".k"])
        return " UNION ".join(self.branch(column) for _ in range(self.chance.choice([1, 1, 1, 2])))


def plain(value):
    return getattr(value, "element_id", value)


def test_stored_answers_are_those_of_the_users_own_text(driver, cypher, version):
    seed = VERSIONS.index(version)  # Each version gets queries of its own.
    chance = random.Random(seed)
    for number in range(9):
        cypher(
            f"CREATE ({chance.choice([':X', ':Y', ':X:Y'])} {{n: $n, k: $k}})", n=number, k=[0, 1, 2, None][number % 4]
        )
    for kind in "AB":  # With loops and parallel edges.
        pairs = [chance.choices(range(9), k=2) for _ in range(7)]
        cypher(
            f"UNWIND $pairs AS p MATCH (a {{n: p[0]}}), (b {{n: p[1]}}) CREATE (a)-[:{kind}]->(b)",
            pairs=pairs + pairs[:1],
        )
    asker, writer, sizes = kg_neo4j.asker(driver, engine="traverse"), Writer(seed), []
    for _ in range(25):
        text = writer.query()
        expected = Counter({plain(value) for (value,) in cypher(text, two=2)})
        try:
            answers = asker.ask(text, {"two": 2})
        except InputError as error:
            assert "No node matches this anchor" in str(error)  # noqa: PT017
            assert not expected
            continue
        found = [row["x"] for row in answers["properties"]] if ".k AS x" in text else answers["element_id"]
        assert Counter(found) == expected, text
        statement, parameters = asker.cypher(text, {"two": 2})
        assert Counter(plain(value) for (value,) in cypher(statement, **parameters)) == expected, text
        sizes.append(len(expected))
    assert sum(0 < size < 9 for size in sizes) > 5


def test_predicted_edges_count_by_their_best_product(driver, cypher):
    cypher(
        "CREATE (s {name: 's'}), (a {name: 'a'}), (b {name: 'b'}), (t {name: 't'}), (u {name: 'u'}), (v {name: 'v'}), "
        "(s)-[:T]->(a), (a)-[:T]->(u), (s)-[:PREDICTED_T {kgNeo4j: true, confidence: 0.9}]->(b), "
        "(b)-[:PREDICTED_T {kgNeo4j: true, confidence: 0.8}]->(t), (b)-[:T]->(u), "
        "(a)-[:PREDICTED_T {kgNeo4j: true, confidence: 0.6}]->(t), (a)-[:PREDICTED_T {confidence: 0.9}]->(v)"
    )
    two = "MATCH ({name: 's'})-[:T]->(m)-[:T]->(x)"
    for text, bar, expected in [
        (f"{two} RETURN x.name", None, {"u": 1}),
        (f"{two} RETURN x.name", 0.5, {"u": 1, "t": 0.72}),
        (f"{two} RETURN x.name", 0.85, {"u": 1}),
        (f"{two} WHERE (x)<-[:T]-({{name: 'b'}}) OR x.name = 'v' RETURN x.name", 0.5, {"u": 1, "t": 0.576}),
        (
            f"{two} WHERE NOT ({{name: 'a'}})-[:T]->(x) RETURN x.name UNION {two} RETURN m.name AS `x.name`",
            0.5,
            {"t": 0.72, "a": 1, "b": 0.9},
        ),
    ]:
        asker = kg_neo4j.asker(driver, engine="traverse", min_confidence=bar)
        answers, (statement, parameters) = asker.ask(text), asker.cypher(text)
        assert dict(zip(answers["name"], answers["score"], strict=True)) == pytest.approx(expected)
        assert answers["stored"].tolist() == (answers["score"] == 1).tolist()
        assert {row[0]: (*row, 1)[1] for row in cypher(statement, **parameters)} == pytest.approx(expected)


def test_odd_names_stay_text(driver, cypher):
    for name in ODD_NAMES:
        cypher(f"CREATE (:{quote(name)} {{{quote(name)}: $name}})-[:{quote(name)}]->({{name: $name}})", name=name)
    for name in ODD_NAMES:
        value = "$name" if "\\u" in name else repr(name)
        text = f"MATCH (:{quote(name)} {{{quote(name)}: {value}}})-[:{quote(name)}]->(x) RETURN x"
        for question in (text, kg_neo4j.nodes(name, **{name: name}).out(name)):
            assert kg_neo4j.query(driver, question, {"name": name}, engine="traverse")["name"].tolist() == [name]


def test_many_hops_of_one_type_get_a_quick_answer_or_a_refusal(driver, cypher, monkeypatch):
    cypher("UNWIND range(0, 8) AS k CREATE (:Member {k: k})")
    cypher("MATCH (a), (b) WHERE a.k < b.k CREATE (a)-[:A]->(b)")
    cypher("CREATE (:Ring {k: 10})-[:A]->(a)-[:A]->()-[:A]->()-[:A]->()-[:A]->({k: 11})-[:A]->(a)")
    asker = kg_neo4j.asker(driver, engine="traverse")

    def ends(start, hops):
        return sorted(asker.ask(f"MATCH ({{k: {start}}}){'-[:A]-()' * (hops - 1)}-[:A]-(x) RETURN x.k")["name"])

    assert ends(10, 5) == ["11", "None"]
    assert ends(10, 7) == []
    assert ends(0, 7) == list("012345678")
    monkeypatch.setattr("kg_neo4j.serving.asker.SECONDS_FOR_MANY_RIVALS", 1)
    with pytest.raises(InputError, match="several MATCHes"):
        ends(0, 37)  # The group has 36 edges, so there is no path to find.


def test_the_printed_statement_keeps_top_and_limit(driver, cypher):
    cypher(
        "CREATE (s {k: 0}) WITH s UNWIND range(1, 4) AS k "
        "CREATE (s)-[:T]->({k: k}), (s)-[:PREDICTED_T {kgNeo4j: true, confidence: 1 - k / 10.0}]->({k: -k})"
    )
    asker = kg_neo4j.asker(driver, engine="traverse", min_confidence=0.5)
    for limit, options in [("", {"top": 2}), (" LIMIT 5", {}), ("", {"top": 1, "inferred_only": True})]:
        text = "MATCH ({k: 0})-[:T]->(x) RETURN x.k" + limit
        statement, parameters = asker.cypher(text, **options)
        assert [row[1] for row in cypher(statement, **parameters)] == asker.ask(text, **options)["score"].tolist()
