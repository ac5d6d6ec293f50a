"""Read the user's graph. The driver's cost is per record, so statements return columns, not rows."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from kg_neo4j.errors import InputError, LearningError, require_known
from kg_neo4j.graph.arrays import find
from kg_neo4j.graph.graph import Graph
from kg_neo4j.graph.hashing import hash_texts, mix
from kg_neo4j.graph.identity import neighbourhoods, shared
from kg_neo4j.progress import Progress, silent
from kg_neo4j.store.database import Database, batches, quote
from kg_neo4j.store.names import PREDICTED, is_ours, is_readable
from kg_neo4j.store.nodes import Reading, read_contents, read_keys

NODES_A_STATEMENT = 5_000
EDGES_A_STATEMENT = 1_000_000
MAX_NODE_ID = 2**31 - 1
STAGE = "Reading the graph"


@dataclass(frozen=True)
class Snapshot:
    """A pulled graph, with each node's id in the database and the check that it is still there."""

    graph: Graph
    ids: np.ndarray
    checks: np.ndarray
    reading: Reading

    @cached_property
    def _by_id(self) -> np.ndarray:
        return np.argsort(self.ids)

    def nodes_at(self, ids: np.ndarray) -> np.ndarray:
        """The graph's node at each database id, or -1."""
        return np.append(self._by_id, -1)[find(self.ids[self._by_id], ids)]


def types_in_use(database: Database) -> list[str]:
    return sorted(name for (name,) in database.rows("CALL db.relationshipTypes()"))


def pull(
    database: Database,
    unread_types: Sequence[str] = (),
    unread_labels: Sequence[str] = (),
    progress: Progress = silent,
) -> Snapshot:
    """Everything but our own predictions and records, and the types and labels to leave unread."""
    progress(STAGE, 0)
    types = types_in_use(database)
    require_known("relationship type", unread_types, types)
    if unread_labels:
        require_known("label", unread_labels, [name for (name,) in database.rows("CALL db.labels()")])
    types = [name for name in types if name not in unread_types]
    reading = Reading(read_keys(database), list(unread_types), list(unread_labels))
    listed = database.rows(f"MATCH (n) WHERE {is_readable('n')} RETURN collect(id(n))", unread=unread_labels)[0][0]
    if max(listed, default=0) > MAX_NODE_ID:
        raise InputError(f"This database has node ids above {MAX_NODE_ID:,}. Copy the part to complete into its own.")

    # Nodes come first. If an id changes hands before the edges are read, the node then fails its check.
    with ThreadPoolExecutor(3) as pool:
        some_nodes = batches(listed, NODES_A_STATEMENT)
        parts = list(pool.map(lambda ids: database.read(partial(read_contents, reading=reading, ids=ids)), some_nodes))
        progress(STAGE, 0.2)
        pairs = []
        for found in pool.map(_EdgeReader(database, listed), types):
            pairs.append(found)
            progress(STAGE, 0.2 + 0.7 * len(pairs) / len(types))
    if not parts:
        raise _empty(database, reading)

    ids, content = np.concatenate([part.ids for part in parts]), np.concatenate([part.hashes for part in parts])
    types, triples = _triples(ids, dict(zip(types, pairs, strict=True)))
    if not types:
        raise _empty(database, reading)
    graph, numbers = Graph.build(triples, types, content, [kind for part in parts for kind in part.labels])
    order = np.argsort(numbers)
    ids, checks = ids[order], content[order]
    weak = shared(checks) | np.concatenate([part.bare for part in parts])[order]
    if weak.any():
        checks = np.where(weak, mix(checks, neighbourhoods(graph.triples, hash_texts(types), ids, weak)), checks)
    progress(STAGE, 1)
    return Snapshot(graph, ids, checks, reading)


class _EdgeReader:
    """Reads a type's edges as `source << 32 | target`: whole if it is small, else a share of the sources at a time."""

    def __init__(self, database: Database, ids: list[int]) -> None:
        self._database, self._ids = database, ids
        self._large = database.rows("MATCH ()-[r]->() RETURN count(r)")[0][0] > EDGES_A_STATEMENT

    def __call__(self, name: str) -> np.ndarray:
        theirs = f"NOT {is_ours('r')}" if name.startswith(PREDICTED) else "true"
        match = f"MATCH (a)-[r:{quote(name)}]->(b)"
        collect = f"WHERE {theirs} {{}} RETURN collect(id(a) * {2**32} + id(b))"
        count = self._database.rows(f"{match} RETURN count(r)")[0][0] if self._large else 0
        shares = 1 + count // EDGES_A_STATEMENT
        if shares == 1:
            return self._packed(f"{match} {collect.format('')}")
        statement = f"{match} {collect.format('AND id(a) IN $ids')}"
        return np.concatenate([self._packed(statement, ids=self._ids[share::shares]) for share in range(shares)])

    def _packed(self, statement: str, **parameters: list[int]) -> np.ndarray:
        values = self._database.rows(statement, **parameters)[0][0]
        return np.fromiter(values, np.int64, len(values))


def _triples(ids: np.ndarray, pairs: dict[str, np.ndarray]) -> tuple[list[str], np.ndarray]:
    """Drop the edges that touch a node that was not read, and the types that then have none."""
    place = np.full(ids.max(initial=0) + 2, -1, np.int32)
    place[ids] = np.arange(len(ids))
    types: list[str] = []
    triples = np.empty((3, sum(map(len, pairs.values()))), np.int32)
    size = 0
    for name, packed in pairs.items():
        heads, tails = place.take(packed >> 32, mode="clip"), place.take(packed & 0xFFFFFFFF, mode="clip")
        read = (heads | tails) >= 0
        if count := int(read.sum()):
            rows = triples[:, size : size + count]
            rows[0], rows[1], rows[2] = heads[read], len(types), tails[read]
            types.append(name)
            size += count
    return types, triples[:, :size].T


def _empty(database: Database, reading: Reading) -> LearningError:
    if reading.unread_types or reading.unread_labels:
        return LearningError("No relationships are left to read. Exclude fewer types or labels.")
    return LearningError(
        f"The database {database.name!r} has no relationships. Check NEO4J_DATABASE, or add some with `kg-neo4j load`."
    )
