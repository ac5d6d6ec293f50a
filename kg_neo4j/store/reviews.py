"""People's verdicts: an accepted prediction becomes the user's own edge, and a rejected one leaves a record."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from kg_neo4j.graph.arrays import find
from kg_neo4j.store.database import Database, Transaction, batches, quote
from kg_neo4j.store.names import ACCEPTED, REJECTION
from kg_neo4j.store.predictions import MATCH_ENDS, pattern
from kg_neo4j.store.pull import Snapshot

ENDS = "OPTIONAL MATCH (a) WHERE elementId(a) = x.source OPTIONAL MATCH (b) WHERE elementId(b) = x.target"


@dataclass(frozen=True)
class Rejected:
    triples: np.ndarray
    amendments: list[dict[str, Any]]
    """For the records that lack an identity, or whose nodes have been loaded again under other ids."""


def read_rejected(database: Database, snapshot: Snapshot) -> Rejected:
    """An end is found by its identity, which outlasts a reload, or else by its id, which outlasts an edit."""
    rows = database.rows(
        f"MATCH (x:{REJECTION}) {ENDS} RETURN collect([elementId(x), x.type, coalesce(id(a), -1), coalesce(id(b), -1), "
        "coalesce(x.sourceIdentity, 0), coalesce(x.targetIdentity, 0)])"
    )[0][0]
    graph, numbers = snapshot.graph, np.array([row[2:] for row in rows], np.int64).reshape(-1, 4)
    by_id, identities = snapshot.nodes_at(numbers[:, :2]), numbers[:, 2:]
    nodes = find(graph.identity, identities.view(np.uint64))
    nodes = np.where(nodes >= 0, nodes, by_id)
    types = np.array([graph.types.index(row[1]) if row[1] in graph.types else -1 for row in rows], int)
    found = nodes.min(1) >= 0
    amendments = [
        {
            "id": rows[row][0],
            "ids": snapshot.ids[nodes[row]].tolist(),
            "identities": graph.identity[nodes[row]].view(np.int64).tolist(),
        }
        for row in np.flatnonzero(found & ((identities == 0) | (nodes != by_id)).any(1))
    ]
    return Rejected(np.stack([nodes[:, 0], types, nodes[:, 1]], 1)[found & (types >= 0)].astype(np.int32), amendments)


def amend(database: Database, rejected: Rejected) -> None:
    statement = (
        f"UNWIND $rows AS row MATCH (x:{REJECTION}) WHERE elementId(x) = row.id "
        "MATCH (a) WHERE id(a) = row.ids[0] MATCH (b) WHERE id(b) = row.ids[1] "
        "SET x += {source: elementId(a), sourceIdentity: coalesce(x.sourceIdentity, row.identities[0]), "
        "target: elementId(b), targetIdentity: coalesce(x.targetIdentity, row.identities[1])}"
    )
    for rows in batches(rejected.amendments):
        database.write(partial(_run, statement=statement, rows=rows))


def remove_rejected(database: Database) -> int:
    """Remove the predictions that an undo brought back, or that were rejected while a run was writing them."""
    removed = 0
    for (name,) in database.rows(f"MATCH (x:{REJECTION}) WHERE x.type IS NOT NULL RETURN DISTINCT x.type"):
        statement = (
            f"MATCH (x:{REJECTION} {{type: $rows[0]}}) {ENDS} MATCH (a)-{pattern(name)}->(b) DELETE r RETURN count(r)"
        )
        removed += database.write(partial(_run, statement=statement, rows=[name]))
    return removed


def waiting(database: Database, name: str, min_confidence: float, pairs: list[list[int]] | None) -> list[list[Any]]:
    """The predictions of a type, or those between `pairs` of ids: the two ids, and the prediction's element id."""
    ends = "" if pairs is None else MATCH_ENDS
    return database.rows(
        f"{ends} MATCH (a)-{pattern(name)}->(b) WHERE r.confidence >= $least "
        "RETURN collect(DISTINCT [id(a), id(b), elementId(r)])",
        rows=pairs,
        least=min_confidence,
    )[0][0]


def settle(database: Database, name: str, predictions: list[list[Any]], accept: bool) -> int:
    """Accept or reject some that `waiting` listed. Each is replaced in one transaction, so none is lost or doubled."""
    kind = quote(name)
    verdict = (
        f"FOREACH (_ IN CASE WHEN EXISTS {{ (a)-[:{kind}]->(b) }} THEN [] ELSE [1] END | MERGE (a)-[e:{kind}]->(b) "
        f"ON CREATE SET e = {{{ACCEPTED}: datetime(), kgNeo4jRun: r.run, kgNeo4jConfidence: r.confidence}})"
        if accept
        else f"CREATE (:{REJECTION} {{type: $name, source: elementId(a), target: elementId(b), at: datetime()}})"
    )
    statement = (
        f"UNWIND $rows AS row MATCH (a)-{pattern(name)}->(b) "
        "WHERE elementId(r) = row[2] AND id(a) = row[0] AND id(b) = row[1] "
        f"{verdict} DELETE r RETURN count(*)"
    )
    return sum(
        database.write(partial(_run, statement=statement, rows=rows, name=name)) for rows in batches(predictions)
    )


def _run(transaction: Transaction, statement: str, **parameters: Any) -> int:
    return sum(row[0] for row in transaction.rows(statement, **parameters))
