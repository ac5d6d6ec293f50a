"""Milliseconds for one answer with the model loaded, through Python and through plain Cypher."""

import argparse
import json
import statistics
import time
from pathlib import Path

import numpy as np
from common import COMMAND, run, scratch_home

import kg_neo4j
from kg_neo4j.graph.adjacency import Adjacency
from kg_neo4j.graph.files import read_graph, read_triples
from kg_neo4j.questions import Anchor, And
from kg_neo4j.questions.sampler import Sampler
from kg_neo4j.store.database import open_driver, quote

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("files", type=Path, nargs="+", help="as for `load`")
parser.add_argument("--shapes", nargs="*", default=["1p", "3p", "2i", "ip"])
parser.add_argument("--engines", nargs="+", default=["traverse", "search", "box"])
parser.add_argument("--box-seconds", type=float, help="the box model's --time-budget")
parser.add_argument("--questions", type=int, default=30)
arguments = parser.parse_args()
tables = read_graph(*arguments.files) if len(arguments.files) == 2 else read_triples(*arguments.files)
graph, ids = tables.graph()
sampler = Sampler(Adjacency.of(graph), np.random.default_rng(0))


def as_cypher(query, place, end, parameters):
    """One MATCH a hop, so that it means plain sets."""
    if isinstance(query, Anchor):
        node = query.nodes[0, place]
        parameters[name := f"a{len(parameters)}"] = ids[node]
        return f"MATCH ({end}:{quote(graph.kinds[graph.kind[node]][0])} {{id: ${name}}})"
    if isinstance(query, And):
        return " ".join(as_cypher(part, place, end, parameters) for part in query.parts)
    kind, back = divmod(query.relations[0, place], 2)
    start = f"{end}_{len(parameters)}"
    arrow = f"{'<' * back}-[:{quote(graph.types[kind])}]-{'>' * (1 - back)}"
    return f"{as_cypher(query.source, place, start, parameters)} MATCH ({start}){arrow}({end})"


def report(name, calls):
    """Each call is made twice, since Neo4j plans a statement the first time that it sees it."""
    times = np.empty((len(calls), 2))
    for row, column in np.ndindex(times.shape):
        start = time.perf_counter()
        calls[row]()
        times[row, column] = 1000 * (time.perf_counter() - start)
    print(
        f"| {name} | {statistics.median(times[:, 1]):.1f} | {times[:, 1].max():.0f} "
        f"| {statistics.median(times[:, 0]):.0f} |",
        flush=True,
    )


with scratch_home(), open_driver(kg_neo4j.LocalServer().start()) as driver:
    kg_neo4j.load(driver, *arguments.files)
    for label in {kind[0] for kind in graph.kinds}:
        driver.execute_query(f"CREATE CONSTRAINT FOR (n:{quote(label)}) REQUIRE n.id IS UNIQUE")
    budget = ["--time-budget", arguments.box_seconds] if arguments.box_seconds else []
    if "box" in arguments.engines:
        output, seconds = run(*COMMAND, "publish", "--json", *budget)
        print(f"Trained and published in {seconds:.0f} s: {json.loads(output)}")
    print("| Question | Median | Slowest | First time |")
    if "search" in arguments.engines:
        predictor, edges = kg_neo4j.predictor(driver), np.random.default_rng(0).permutation(graph.triples)[:200]
        named = [(kg_neo4j.nodes(graph.kinds[graph.kind[h]][0], id=ids[h]), graph.types[r]) for h, r, _ in edges]
        report("predictor.targets", [lambda each=each: predictor.targets(*each) for each in named])
    askers = {engine: kg_neo4j.asker(driver, engine=engine) for engine in arguments.engines}
    for shape in arguments.shapes:
        query, texts = sampler.draw(shape, arguments.questions)[0], []
        for place in range(arguments.questions):
            texts.append((as_cypher(query, place, "x", parameters := {}) + " RETURN x", parameters))
        for engine, asker in askers.items():
            report(
                f"{shape}, {engine}",
                [lambda a=asker, t=text: a.ask(*t, top=10, inferred_only=a.name == "box") for text in texts],
            )
        if "box" in askers:
            statements = [askers["box"].cypher(*text, inferred_only=True) for text in texts[:10]]
            report(f"{shape}, box in Cypher", [lambda each=each: driver.execute_query(*each) for each in statements])
        plain = [(text.replace("RETURN x", "RETURN count(DISTINCT x)"), values) for text, values in texts[:10]]
        report(f"{shape}, the text as it is", [lambda each=each: driver.execute_query(*each) for each in plain])
