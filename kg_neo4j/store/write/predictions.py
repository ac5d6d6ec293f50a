"""Read our predictions, and change them by a recorded difference."""

import itertools
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Sequence, Set
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from kg_neo4j.graph.graph import Graph
from kg_neo4j.runtime.arrays import distinct
from kg_neo4j.runtime.progress import Progress, silent
from kg_neo4j.store.client.database import BATCH, Database, Transaction, quote
from kg_neo4j.store.client.markers import FORECAST, MARK, PREDICTED
from kg_neo4j.store.read.fingerprints import ReadScope, unchanged
from kg_neo4j.store.read.pull import Snapshot, types_in_use
from kg_neo4j.store.write import annotations
lazy from kg_neo4j.graph.schema import FEWEST_TO_BE_FUNCTIONAL

MOST_STATEMENTS = 12
ENDS = ["source", "target"]
EDGE = ["type", "head", "tail"]
VALUES = ["confidence", "reason", "basis"]
FORECAST_VALUES = ["until", "repeat"]
"""As ISO text, and as a boolean."""
FINGERPRINTS = ["source_fingerprint", "target_fingerprint"]
STORED_COLUMNS = {
    "type": object,
    "source": np.int64,
    "target": np.int64,
    "old_confidence": float,
    "old_run": object,
    "old_reason": object,
    "old_basis": object,
    "old_until": object,
    "old_repeat": object,
}
MATCH_ENDS = "UNWIND $rows AS row MATCH (a) WHERE id(a) = row[0] MATCH (b) WHERE id(b) = row[1]"


@dataclass(frozen=True)
class Difference:
    """What to change among one type's predictions.

    Both frames have the `ENDS` and their `FINGERPRINTS`, and what was there before: `old_confidence`, `old_run`,
    `old_reason` and `old_basis`, null for a new edge. `put` also has the `confidence`, `reason` and `basis` to set, and
    may have the `run` to credit it to, and `is_new` for an edge that is known not to be there.
    """

    type: str
    once_per_pair: bool
    put: pd.DataFrame
    remove: pd.DataFrame
    stored: int = 0
    came_true: np.ndarray = field(default_factory=lambda: np.empty(0))
    """The confidences of the stored predictions that the user's graph now has as edges."""
    one_target: bool = False
    """Whether no node has two outgoing edges of this type, as with LIVES_IN."""
    one_source: bool = False


@dataclass
class Applied:
    """How many edges were added or given a new confidence, removed, or skipped because the graph had changed."""

    written: Counter[str] = field(default_factory=Counter)
    removed: Counter[str] = field(default_factory=Counter)
    skipped: Counter[str] = field(default_factory=Counter)


type Recorder = Callable[[Transaction, pd.DataFrame], None]
"""Called inside each writing transaction, with the rows that it changes and their `type` and `once_per_pair`."""


def pattern(*names: str, prefix: str = PREDICTED) -> str:
    """Matches our predictions of these types as `r`, and nothing that the user made."""
    return f"[r:{'|'.join(quote(prefix + name) for name in names)} {{{MARK}: true}}]"


def patterns(names: Sequence[str], prefix: str = PREDICTED) -> list[str]:
    """A few that share the types between them. Neo4j takes about 50 ms to plan a statement, however many it names."""
    return [pattern(*names[start::MOST_STATEMENTS], prefix=prefix) for start in range(min(len(names), MOST_STATEMENTS))]


def predicted_types(database: Database, prefix: str = PREDICTED) -> list[str]:
    """The types that may have predictions."""
    return [name.removeprefix(prefix) for name in types_in_use(database) if name.startswith(prefix)]


def read_predictions(database: Database, names: Sequence[str], prefix: str = PREDICTED) -> pd.DataFrame:
    """The `STORED_COLUMNS` of these types' predictions."""
    columns: dict[str, list[Any]] = {name: [] for name in STORED_COLUMNS}
    forecast = ", collect(coalesce(toStringOrNull(r.until), '')), collect(coalesce(r.repeat = true, false))"
    for some in patterns(names, prefix):
        for type_name, *values in database.rows(
            f"MATCH (a)-{some}->(b) RETURN type(r), collect(id(a)), collect(id(b)), "
            "collect(coalesce(toFloatOrNull(r.confidence), 0.0)), collect(coalesce(toStringOrNull(r.run), '')), "
            "collect(coalesce(toStringOrNull(r.reason), '')), collect(coalesce(toStringOrNull(r.basis), ''))"
            + (forecast if prefix == FORECAST else "")
        ):
            types = [type_name.removeprefix(prefix)] * len(values[0])
            if prefix != FORECAST:
                values += [[""] * len(types), [False] * len(types)]
            for column, more in zip(columns.values(), [types, *values], strict=True):
                column += more
    return pd.DataFrame({name: np.array(column, STORED_COLUMNS[name]) for name, column in columns.items()})


def differences(
    snapshot: Snapshot, wanted: pd.DataFrame, stored: pd.DataFrame, *, touching: np.ndarray, once_per_pair: Set[str]
) -> list[Difference]:
    """What turns the `stored` predictions into the `wanted` ones, which have an `EDGE` and the `VALUES`.

    A stored one is left alone unless both of its ends were read and one of them is in the mask `touching`.
    """
    heads, tails = (snapshot.nodes_at(stored[end].to_numpy()) for end in ENDS)
    in_scope = (heads >= 0) & (tails >= 0) & (touching[heads] | touching[tails])
    stored = stored.assign(head=heads, tail=tails).drop(columns=ENDS)[in_scope]
    doubled = stored.duplicated(EDGE, keep=False)  # Merging two nodes leaves these. They go, and one comes back.
    both = wanted.astype({"type": object}).merge(stored[~doubled].astype({"type": object}), "outer", EDGE)
    is_wanted = both["confidence"].notna()
    differs = np.any([both[name] != both[f"old_{name}"] for name in VALUES + FORECAST_VALUES if name in both], axis=0)
    put = both[is_wanted & differs].assign(is_new=lambda rows: rows["old_run"].isna())
    remove = pd.concat([both[~is_wanted], stored[doubled].drop_duplicates(EDGE)])

    puts = _by_type(snapshot, put)
    removals = _by_type(snapshot, remove)
    is_real = has_come_true(snapshot.graph, stored, once_per_pair)
    confidences = stored["old_confidence"].to_numpy()
    stored_rows = stored.groupby("type").indices
    one_target, one_source = (_functional_types(snapshot.graph, end) if len(put) else set() for end in (0, 2))

    def difference(name: str) -> Difference:
        rows = stored_rows.get(name, np.empty(0, int))
        return Difference(
            name,
            name in once_per_pair,
            puts(name),
            removals(name),
            stored=len(rows),
            came_true=confidences[rows[is_real[rows]]],
            one_target=name in one_target,
            one_source=name in one_source,
        )

    return [difference(name) for name in sorted({*stored_rows, *put["type"].unique()})]


def _by_type(snapshot: Snapshot, edges: pd.DataFrame) -> Callable[[str], pd.DataFrame]:
    """A function from a type to its `edges`, with ids and fingerprints in place of the graph's node numbers."""
    nodes = np.stack([edges["head"], edges["tail"]]).astype(np.int64)
    columns = dict(zip(ENDS + FINGERPRINTS, [*snapshot.ids[nodes], *snapshot.fingerprints[nodes]], strict=True))
    frame = edges.drop(columns=["head", "tail"]).assign(**columns).sort_values(["type", *ENDS], ignore_index=True)
    types = frame.pop("type").to_numpy(object)
    return lambda name: frame.iloc[types.searchsorted(name) : types.searchsorted(name, "right")]


def has_come_true(graph: Graph, edges: pd.DataFrame, once_per_pair: Set[str]) -> np.ndarray:
    """A mask of the `edges`, with `head` and `tail` in the graph's numbers, that the graph has."""
    triples = graph.triples_of(edges["head"], edges["type"], edges["tail"])
    is_reversed = edges["type"].isin(once_per_pair).to_numpy() & graph.has(triples[:, ::-1])
    return (graph.has(triples) | is_reversed) & (triples[:, 1] >= 0)


def _functional_types(graph: Graph, end: int) -> set[str]:
    """The types in which no node is twice at this `end` (0 or 2) of an edge."""
    keys = distinct(graph.triples[:, 1].astype(np.int64) * graph.n_nodes + graph.triples[:, end])
    nodes = np.bincount(keys // graph.n_nodes, minlength=graph.n_types)
    is_functional = (nodes == graph.counts) & (nodes >= FEWEST_TO_BE_FUNCTIONAL)
    return {graph.types[type_id] for type_id in np.flatnonzero(is_functional)}


class Writer:
    """Applies differences in transactions of `BATCH` edges. `applied` counts what has been committed.

    The caller holds the lease, so that nobody else adds the same prediction meanwhile.
    """

    def __init__(
        self, database: Database, scope: ReadScope, run: str, record: Recorder | None = None, prefix: str = PREDICTED
    ) -> None:
        self._prefix = prefix
        self.applied = Applied()
        self.unverified: list[pd.DataFrame] = []
        """The rows that were not put because an end failed its fingerprint."""
        self._database = database
        self._scope = scope
        self._run = run
        self._record = record
        self._counting = threading.Lock()

    def apply(self, differences: Sequence[Difference], progress: Progress = silent) -> Applied:
        removals = _batches((each, each.remove) for each in differences)
        additions = _batches((each, each.put) for each in differences)
        total = sum(map(len, removals + additions))
        done = 0
        with ThreadPoolExecutor(2) as pool:
            for step, batches in ((self._remove, removals), (self._put, additions)):
                for batch, _ in zip(batches, pool.map(step, batches), strict=True):
                    done += len(batch)
                    progress("Writing predictions", done / total)
        annotations.put_back(self._database)
        return self.applied

    def _remove(self, batch: pd.DataFrame) -> None:
        def work(transaction: Transaction, _: None) -> Counter[str]:
            self._note(transaction, batch)
            return self._counted(transaction, f"{MATCH_ENDS} {self._same_edge(batch)} {annotations.DELETE}", batch)

        removed = self._database.write_in_turn(lambda transaction: None, work)
        with self._counting:
            self.applied.removed.update(removed)

    def _put(self, batch: pd.DataFrame) -> None:
        is_forecast = self._prefix == FORECAST
        columns = [*VALUES, *(FORECAST_VALUES if is_forecast else ()), "run"]
        more = "until: datetime(row[6]), repeat: row[7], " if is_forecast else ""
        all_new = "is_new" in batch and batch["is_new"].all()
        attempts = itertools.count()

        def check(transaction: Transaction) -> tuple[np.ndarray, np.ndarray]:
            same = unchanged(transaction, self._scope, batch[ENDS].to_numpy(), batch[FINGERPRINTS].to_numpy())
            return same.all(axis=1), np.zeros(len(batch), bool) if is_forecast else _stored(transaction, batch)

        def work(transaction: Transaction, masks: tuple[np.ndarray, np.ndarray]) -> tuple[Counter[str], np.ndarray]:
            verified, is_real = masks
            sure = batch[verified & ~is_real]
            self._note(transaction, sure)
            new = (
                f"{{{MARK}: true, confidence: row[3], reason: row[4], basis: row[5], {more}"
                f"run: coalesce(row[{2 + len(columns)}], $run)}}"
            )
            if all_new and next(attempts) == 0:  # An earlier attempt may have been committed.
                statement = f"{MATCH_ENDS} CREATE (a)-[:$($types[row[2]]) {new}]->(b)"
            else:  # MERGE would need a statement for each type.
                statement = (
                    f"{MATCH_ENDS} WITH row, a, b, COLLECT {{ {self._same_edge(batch)} RETURN r }} AS old, "
                    f"{new} AS new FOREACH (r IN old | SET r += new) "
                    "FOREACH (_ IN CASE size(old) WHEN 0 THEN [1] ELSE [] END | "
                    "CREATE (a)-[r:$($types[row[2]])]->(b) SET r = new)"
                )
            rows = sure.drop_duplicates(["type", *ENDS], keep="last")
            return self._counted(transaction, statement, rows, *columns, run=self._run), verified

        written, verified = self._database.write_in_turn(check, work)
        with self._counting:
            self.unverified.append(batch[~verified])
            self.applied.written.update(written)
            self.applied.skipped.update(Counter(batch["type"]) - written)

    def _note(self, transaction: Transaction, batch: pd.DataFrame) -> None:
        if self._record:
            self._record(transaction, batch)

    def _same_edge(self, batch: pd.DataFrame) -> str:
        return f"MATCH (a)-{pattern(*batch['type'].unique(), prefix=self._prefix)}->(b) WHERE type(r) = $types[row[2]]"

    def _counted(
        self, transaction: Transaction, statement: str, rows: pd.DataFrame, *more: str, **given: Any
    ) -> Counter[str]:
        """Each type's rows at the end of `statement`. A `row` holds its ends, its place in `$types`, and `more`."""
        places, names = pd.factorize(rows["type"])
        columns = [*(rows[end] for end in ENDS), places, *(rows[name] for name in more if name in rows)]
        counts = transaction.rows(
            f"{statement} RETURN row[2], count(*)",
            rows=list(zip(*(column.tolist() for column in columns), strict=True)),
            types=[self._prefix + name for name in names],
            **given,
        )
        return Counter({names[place]: count for place, count in counts})


def _stored(transaction: Transaction, batch: pd.DataFrame) -> np.ndarray:
    """A mask of the edges that the user has added since the pull."""
    places, names = pd.factorize(batch["type"])
    # As a plain MATCH, Neo4j would go through every edge of a hub.
    edge = f"[r:{'|'.join(map(quote, names))} WHERE type(r) = name]"
    found = transaction.value(
        "UNWIND range(0, size($sources) - 1) AS i "
        "MATCH (a) WHERE id(a) = $sources[i] MATCH (b) WHERE id(b) = $targets[i] "
        f"WITH i, a, b, $types[$places[i]] AS name RETURN collect(CASE WHEN EXISTS {{ (a)-{edge}->(b) }} "
        f"OR ($once[i] AND EXISTS {{ (a)<-{edge}-(b) }}) THEN i END)",
        sources=batch["source"].tolist(),
        targets=batch["target"].tolist(),
        places=places.tolist(),
        types=list(names),
        once=batch["once_per_pair"].tolist(),
    )
    mask = np.zeros(len(batch), bool)
    mask[found] = True
    return mask


def _batches(pieces: Iterable[tuple[Difference, pd.DataFrame]]) -> list[pd.DataFrame]:
    """Small types share a transaction, so that their common nodes are checked and committed once."""
    filled = [(change, rows) for change, rows in pieces if len(rows)]
    if not filled:
        return []
    changes, frames = zip(*filled, strict=True)
    owners = np.arange(len(frames)).repeat([len(rows) for rows in frames])
    whole = pd.concat(frames, ignore_index=True)
    for name in ("type", "once_per_pair"):
        whole[name] = np.array([getattr(change, name) for change in changes], object)[owners]
    return [whole.iloc[start : start + BATCH] for start in range(0, len(whole), BATCH)]
