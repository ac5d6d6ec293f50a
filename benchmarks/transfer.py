"""Pull and write-back against the plain ways to do them, and the pull's memory with long texts on the nodes."""

import argparse
import sys
from pathlib import Path

import neo4j
import numpy as np
import pandas as pd
from common import loaded, median_seconds, run

import kg_neo4j
from kg_neo4j.graph.adjacency import Adjacency
from kg_neo4j.graph.schema import Schema
from kg_neo4j.store.client.database import Database, batches
from kg_neo4j.store.client.lease import leased
from kg_neo4j.store.read.pull import pull
from kg_neo4j.store.write.predictions import Writer, differences, read_predictions
from kg_neo4j.store.write.records import Run

REASON = "(a)-[:INTERACTS]->()<-[:EXPRESSES]-(b) held in 412 of 440 cases"
EDGES_TO_WRITE = 50_000
PULL_MEMORY = """
import tracemalloc, kg_neo4j
from kg_neo4j.store.client.database import Database
from kg_neo4j.store.read.pull import pull
with kg_neo4j.connect() as (driver, _):
    tracemalloc.start()
    pull(Database(driver))
    print(tracemalloc.get_traced_memory()[1])
"""

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("graph", type=Path, help="a folder with nodes.csv.gz and edges.csv.gz")

with loaded(parser.parse_args().graph) as (driver, hidden, _):
    database = Database(driver)
    statement = "MATCH (a)-[r]->(b) RETURN elementId(a), type(r), elementId(b)"
    plain = median_seconds(lambda: driver.execute_query(statement, result_transformer_=neo4j.Result.to_df), 1)
    first, ours = (median_seconds(lambda: pull(database), times) for times in (1, 5))
    print(f"Pull: {ours:.2f} s against {plain:.1f} s, {plain / ours:.0f}x (the server's first: {plain / first:.0f}x)")

    # The hidden edges stand in for predictions.
    snapshot = pull(database)
    nodes = database.rows("MATCH (n) RETURN n.id, elementId(n), id(n)")
    element = {name: element for name, element, _ in nodes}
    number = dict(zip(element, snapshot.nodes_at(np.array([node[2] for node in nodes])), strict=True))
    edges = hidden.to_frame(False, ["source", "type", "target"]).sample(
        min(EDGES_TO_WRITE, len(hidden)), random_state=0
    )
    edges = edges.sort_values(["type", "source", "target"]).assign(confidence=0.5, reason=REASON)
    edges = edges.assign(head=edges["source"].map(number), tail=edges["target"].map(number))

    def bare():
        for kind, some in edges.groupby("type"):
            ends = zip(some["source"], some["target"], strict=True)
            for rows in batches(
                [{"a": element[a], "b": element[b], "confidence": 0.5, "reason": REASON} for a, b in ends]
            ):
                driver.execute_query(
                    "UNWIND $rows AS row MATCH (a) WHERE elementId(a) = row.a MATCH (b) WHERE elementId(b) = row.b "
                    f"CREATE (a)-[:PREDICTED_{kind} {{confidence: row.confidence, reason: row.reason}}]->(b)",
                    rows=rows,
                )

    once = dict(
        zip(snapshot.graph.types, Schema.of(snapshot.graph, Adjacency.of(snapshot.graph)).once_per_pair, strict=True)
    )

    def safe():
        everywhere = np.ones(snapshot.graph.n_nodes, bool)
        mirrored, stored = {name for name in once if once[name]}, read_predictions(database, [])
        wanted = edges[["type", "head", "tail", "confidence", "reason"]].assign(basis="assumed")
        changes = differences(snapshot, wanted, stored, touching=everywhere, once_per_pair=mirrored)
        with leased(database), Run.recorded(database, {}) as record:
            Writer(database, snapshot.scope, record.id, record.record).apply(changes)

    def clear():
        driver.execute_query("MATCH ()-[r]->() WHERE type(r) STARTS WITH 'PREDICTED_' DELETE r")
        kg_neo4j.undo(driver, all=True)

    seconds = pd.DataFrame([[median_seconds(work, 1, clear) for work in (bare, safe)] for _ in range(5)]).median()
    print(f"Write {len(edges):,} edges: {seconds[1]:.2f} s against {seconds[0]:.2f} s, {seconds[0] / seconds[1]:.2f}x")

    without = int(run(sys.executable, "-c", PULL_MEMORY)[0])
    with driver.session() as session:
        session.run("MATCH (n) CALL (n) { SET n.text = n.id + $text } IN TRANSACTIONS", text="word " * 2000).consume()
    with_text = int(run(sys.executable, "-c", PULL_MEMORY)[0])
    print(f"Pull memory: {without / 1e6:.0f} MB, and {with_text / 1e6:.0f} MB with texts: {with_text / without:.2f}x")
