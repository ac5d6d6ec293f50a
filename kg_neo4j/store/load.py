"""Add the nodes and edges of checked files to the database, leaving what is there already as it is."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from kg_neo4j.errors import DatabaseError, InputError
from kg_neo4j.graph.files import Tables
from kg_neo4j.progress import Progress, silent
from kg_neo4j.store.database import BATCH, Database, Transaction, batches, quote

Edge = tuple[str, str, tuple[str, ...]]  # Source id, target id, and a value for each property column.


@dataclass(frozen=True)
class Loaded:
    """What `load` added, and what it found in the database already."""

    nodes_added: int
    nodes_present: int
    edges_added: int
    edges_present: int


def load(database: Database, tables: Tables, progress: Progress = silent) -> Loaded:
    """A node is present if one has its `id` and labels. Parallel edges are kept, as many as the file has."""
    ids = _present_nodes(database, tables)
    keys = [name for name in tables.edges if name not in ("source", "type", "target")]
    wanted: dict[str, Counter[Edge]] = defaultdict(Counter)
    for source, kind, target, *values in zip(
        *(tables.edges[name] for name in ("source", "type", "target", *keys)), strict=True
    ):
        wanted[kind][source, target, tuple(values)] += 1
    edges = {
        kind: list((counts - _present_edges(database, kind, counts, keys, ids)).elements())
        for kind, counts in wanted.items()
    }

    nodes: dict[tuple[str, ...], list[dict[str, str]]] = defaultdict(list)
    for row in tables.nodes.to_dict("records"):
        if row["id"] not in ids:
            nodes[row.pop("labels")].append({key: value for key, value in row.items() if value})
    n_nodes, n_edges, done = sum(map(len, nodes.values())), sum(map(len, edges.values())), 0
    for labels, rows in nodes.items():
        for batch in batches(rows, _batch_size(rows)):
            created = database.write(partial(_create_nodes, labels=labels, rows=batch))
            ids.update(zip((row["id"] for row in batch), created, strict=True))
            progress("Loading", (done := done + len(batch)) / (n_nodes + n_edges))
    for kind, missing in edges.items():
        for some in batches(missing):
            database.write(partial(_create_edges, kind=kind, edges=some, keys=keys, ids=ids))
            progress("Loading", (done := done + len(some)) / (n_nodes + n_edges))
    return Loaded(n_nodes, len(tables.nodes) - n_nodes, n_edges, len(tables.edges) - n_edges)


def _batch_size(rows: list[dict[str, str]]) -> int:
    """Fewer nodes a transaction where they carry long texts."""
    characters = sum(len(value) for row in rows for value in row.values()) / len(rows)
    return max(1, min(BATCH, int(5e6 / characters)))


def _present_nodes(database: Database, tables: Tables) -> dict[str, int]:
    labels = dict(zip(tables.nodes["id"], tables.nodes["labels"], strict=True))
    found: dict[str, int] = {}
    for some in batches(list(labels), 500_000):
        statement = "MATCH (n) WITH n, toStringOrNull(n.id) AS key WHERE key IN $keys RETURN key, labels(n), id(n)"
        for key, has, node in database.rows(statement, keys=some):
            if set(labels[key]) <= set(has) and (labels[key] or not has):
                if key in found:
                    raise InputError(f"The database has several nodes with the id {key!r}. Make their ids distinct.")
                found[key] = node
    return found


def _present_edges(
    database: Database, kind: str, wanted: Counter[Edge], keys: list[str], ids: dict[str, int]
) -> Counter[Edge]:
    """Those of the wanted edges that exist. An edge with other values than the file's is another edge."""
    names = {node: name for name, node in ids.items()}
    statement = (
        f"MATCH (a)-[r:{quote(kind)}]->(b) WHERE id(a) IN $sources "
        "RETURN id(a), collect(id(b)), collect([key IN $keys | coalesce(toStringOrNull(r[key]), '')])"
    )
    present: Counter[Edge] = Counter()
    for sources in batches(sorted({ids[source] for source, _, _ in wanted if source in ids})):
        for source, targets, values in database.rows(statement, sources=sources, keys=keys):
            pairs = zip(targets, values, strict=True)
            present.update((names[source], names[target], tuple(row)) for target, row in pairs if target in names)
    return present


def _create_nodes(transaction: Transaction, labels: tuple[str, ...], rows: Sequence[dict[str, str]]) -> list[int]:
    pattern = "".join(":" + quote(label) for label in labels)
    return transaction.value(f"UNWIND $rows AS row CREATE (n{pattern}) SET n = row RETURN collect(id(n))", rows=rows)


def _create_edges(
    transaction: Transaction, kind: str, edges: Sequence[Edge], keys: list[str], ids: dict[str, int]
) -> None:
    ends = list({name for source, target, _ in edges for name in (source, target)})
    check = "UNWIND $ends AS end MATCH (n) WHERE id(n) = end[0] AND toStringOrNull(n.id) = end[1] RETURN count(n)"
    if transaction.value(check, ends=[[ids[name], name] for name in ends]) != len(ends):
        raise DatabaseError("Nodes were deleted while they were being loaded. Run `load` again to finish.")
    rows: list[list[Any]] = [
        [ids[source], ids[target], {key: value for key, value in zip(keys, values, strict=True) if value}]
        for source, target, values in edges
    ]
    transaction.rows(
        "UNWIND $rows AS row MATCH (a) WHERE id(a) = row[0] MATCH (b) WHERE id(b) = row[1] "
        f"CREATE (a)-[r:{quote(kind)}]->(b)" + (" SET r = row[2]" if keys else ""),
        rows=rows,
    )
