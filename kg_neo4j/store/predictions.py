"""Read our predictions, and change them by a recorded difference."""

import threading
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from kg_neo4j.progress import Progress, silent
from kg_neo4j.store.database import BATCH, Database, Transaction, quote
from kg_neo4j.store.names import MARK, PREDICTED
from kg_neo4j.store.nodes import Reading, unchanged
from kg_neo4j.store.pull import Snapshot, types_in_use

ENDS = ["source", "target"]
CHECKS = ["source_check", "target_check"]
MATCH_ENDS = "UNWIND $rows AS row MATCH (a) WHERE id(a) = row[0] MATCH (b) WHERE id(b) = row[1]"


@dataclass(frozen=True)
class Difference:
    """What to change among one type's predictions.

    Both frames have the ends' ids and checks, and what was there before: `old_confidence`, `old_run` and `old_reason`,
    null for a new edge. `put` also has the `confidence` and `reason` to set, and may have the `run` to credit it to.
    """

    type: str
    once_per_pair: bool
    put: pd.DataFrame
    remove: pd.DataFrame
    stored: int = 0
    came_true: np.ndarray = field(default_factory=lambda: np.empty(0))
    """The confidences of the stored predictions that the user's graph now has as edges."""


@dataclass
class Applied:
    """How many edges were added or given a new confidence, removed, or skipped because the graph had changed."""

    written: Counter[str] = field(default_factory=Counter)
    removed: Counter[str] = field(default_factory=Counter)
    skipped: Counter[str] = field(default_factory=Counter)


Piece = tuple[Difference, pd.DataFrame]
"""Some rows of a difference."""
Recorder = Callable[[Transaction, list[Piece]], None]
"""Called inside each writing transaction, with the rows that it changes."""


def pattern(name: str) -> str:
    """Matches our predictions of a type as `r`, and nothing that the user made."""
    return f"[r:{quote(PREDICTED + name)} {{{MARK}: true}}]"


def predicted_types(database: Database) -> list[str]:
    """The types that may have predictions."""
    return [name.removeprefix(PREDICTED) for name in types_in_use(database) if name.startswith(PREDICTED)]


def read_predictions(database: Database, name: str) -> pd.DataFrame:
    values = database.rows(
        f"MATCH (a)-{pattern(name)}->(b) RETURN collect(id(a)), collect(id(b)), "
        "collect(coalesce(toFloatOrNull(r.confidence), 0.0)), collect(coalesce(toStringOrNull(r.run), '')), "
        "collect(coalesce(toStringOrNull(r.reason), ''))"
    )[0]
    kinds = {"source": np.int64, "target": np.int64, "old_confidence": float, "old_run": object, "old_reason": object}
    return pd.DataFrame({name: np.array(column, kinds[name]) for name, column in zip(kinds, values, strict=True)})


def difference(
    snapshot: Snapshot,
    name: str,
    wanted: pd.DataFrame,
    stored: pd.DataFrame | None,
    *,
    touching: np.ndarray,
    once_per_pair: bool,
) -> Difference:
    """What turns the `stored` predictions into the `wanted` ones (`head`, `tail`, `confidence`, `reason`).

    A stored one is left alone unless both of its ends were read and one of them is marked in `touching`.
    """
    put, remove = wanted.assign(old_confidence=np.nan, old_run=None, old_reason=None), wanted[:0]
    came_true = np.empty(0)
    if stored is not None:
        heads, tails = (snapshot.nodes_at(stored[end].to_numpy()) for end in ENDS)
        in_scope = (heads >= 0) & (tails >= 0) & (touching[heads] | touching[tails])
        stored = stored.assign(head=heads, tail=tails)[in_scope]
        doubled = stored.duplicated(ENDS, keep=False)  # Merging two nodes leaves these. They go, and one comes back.
        both = wanted.merge(stored[~doubled], "outer", ["head", "tail"])
        put = both[
            both["confidence"].notna() & ((both["confidence"] != both["old_confidence"]) | (both["old_reason"] == ""))
        ]
        remove = pd.concat([both[both["confidence"].isna()], stored[doubled].drop_duplicates(ENDS)])
        triples = snapshot.triples_at(name, (stored["source"].to_numpy() << 32) + stored["target"].to_numpy())
        real = snapshot.graph.has(triples) | (once_per_pair & snapshot.graph.has(triples[:, ::-1]))
        came_true = stored["old_confidence"].to_numpy()[real & (triples[:, 1] >= 0)]

    def located(edges: pd.DataFrame) -> pd.DataFrame:
        nodes = np.stack([edges["head"], edges["tail"]]).astype(np.int64)
        columns = dict(zip(ENDS + CHECKS, [*snapshot.ids[nodes], *snapshot.checks[nodes]], strict=True))
        columns |= {name: edges[name].to_numpy() for name in edges.columns.difference(["head", "tail", *ENDS])}
        return pd.DataFrame(columns).take(np.lexsort(snapshot.ids[nodes[::-1]]))

    return Difference(
        name, once_per_pair, located(put), located(remove), 0 if stored is None else len(stored), came_true
    )


class Writer:
    """Applies differences in transactions of `BATCH` edges. `applied` counts what has been committed."""

    def __init__(self, database: Database, reading: Reading, run: str, record: Recorder | None = None) -> None:
        self.applied = Applied()
        self._database, self._reading, self._run, self._record = database, reading, run, record
        self._turn = threading.Lock()

    def apply(self, differences: Sequence[Difference], progress: Progress = silent) -> Applied:
        total, done = sum(len(each.put) + len(each.remove) for each in differences), 0
        removals, additions = (
            _batches((each, getattr(each, rows)) for each in differences) for rows in ("remove", "put")
        )
        # While one batch writes, the next makes its checks. They take turns to write, or they would deadlock.
        with ThreadPoolExecutor(2) as pool:
            for step, batches in ((self._remove, removals), (self._put, additions)):
                for batch, _ in zip(batches, pool.map(step, batches), strict=True):
                    done += sum(len(rows) for _, rows in batch)
                    progress("Writing predictions", done / total)
        return self.applied

    def _remove(self, batch: list[Piece]) -> None:
        def work(transaction: Transaction) -> list[int]:
            self._note(transaction, batch)
            return [
                transaction.value(
                    f"{MATCH_ENDS} MATCH (a)-{pattern(change.type)}->(b) DELETE r RETURN count(r)",
                    rows=rows[ENDS].to_numpy().tolist(),
                )
                for change, rows in batch
            ]

        with self._turn:
            for (change, _), count in zip(batch, self._database.write(work), strict=True):
                self.applied.removed[change.type] += count

    def _put(self, batch: list[Piece]) -> None:
        ids, checks = (np.concatenate([rows[names].to_numpy() for _, rows in batch]) for names in (ENDS, CHECKS))
        bounds = np.cumsum([len(rows) for _, rows in batch])[:-1]

        def work(transaction: Transaction) -> list[int]:
            same = np.split(unchanged(transaction, self._reading, ids, checks).all(axis=1), bounds)
            sure = [
                (change, _not_stored(transaction, change, rows[marks]))
                for (change, rows), marks in zip(batch, same, strict=True)
            ]
            turn.close()  # A retried transaction holds the turn already.
            turn.enter_context(self._turn)
            self._note(transaction, sure)
            return [self._merge(transaction, *piece) for piece in sure]

        with ExitStack() as turn:
            for (change, rows), count in zip(batch, self._database.write(work), strict=True):
                self.applied.written[change.type] += count
                self.applied.skipped[change.type] += max(len(rows) - count, 0)

    def _merge(self, transaction: Transaction, change: Difference, rows: pd.DataFrame) -> int:
        columns = [rows[name].tolist() for name in (*ENDS, "confidence", "reason", "run") if name in rows]
        return transaction.value(
            f"{MATCH_ENDS} MERGE (a)-{pattern(change.type)}->(b) "
            "SET r += {confidence: row[2], reason: row[3], run: coalesce(row[4], $run)} RETURN count(r)",
            rows=list(zip(*columns, strict=True)),
            run=self._run,
        )

    def _note(self, transaction: Transaction, batch: list[Piece]) -> None:
        if self._record:
            self._record(transaction, batch)


def _not_stored(transaction: Transaction, change: Difference, rows: pd.DataFrame) -> pd.DataFrame:
    """Drop the edges that the user has added since the pull."""
    stored = transaction.value(
        "UNWIND range(0, size($sources) - 1) AS i "
        "MATCH (a) WHERE id(a) = $sources[i] MATCH (b) WHERE id(b) = $targets[i] "
        f"WITH i, EXISTS {{ (a)-[:{quote(change.type)}]-{'' if change.once_per_pair else '>'}(b) }} AS stored "
        "RETURN collect(CASE WHEN stored THEN i END)",
        sources=rows["source"].tolist(),
        targets=rows["target"].tolist(),
    )
    return rows.drop(rows.index[stored]) if stored else rows


def _batches(pieces: Iterable[Piece]) -> list[list[Piece]]:
    """Small types share a transaction, so that their common nodes are checked and committed once."""
    batches: list[list[Piece]] = []
    room = 0
    for change, rows in pieces:
        while len(rows):
            if not room:
                batches.append([])
                room = BATCH
            batches[-1].append((change, rows.iloc[:room]))
            rows, room = rows.iloc[room:], max(room - len(rows), 0)
    return batches
