"""Read our predictions, and change them by a recorded difference."""

import threading
from collections.abc import Callable, Sequence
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

    Both frames have the ends' ids and checks, and what was there before: `old_confidence` and `old_run`, null for a
    new edge. `put` also has the `confidence` to set, and may have the `run` to credit it to.
    """

    type: str
    once_per_pair: bool
    put: pd.DataFrame
    remove: pd.DataFrame


@dataclass
class Applied:
    """How many edges were added or given a new confidence, removed, or skipped because the graph had changed."""

    written: dict[str, int] = field(default_factory=dict)
    removed: dict[str, int] = field(default_factory=dict)
    skipped: dict[str, int] = field(default_factory=dict)


Recorder = Callable[[Transaction, Difference, pd.DataFrame], None]
"""Called inside each writing transaction, with the rows that it changes."""


def pattern(name: str) -> str:
    """Matches our predictions of a type as `r`, and nothing that the user made."""
    return f"[r:{quote(PREDICTED + name)} {{{MARK}: true}}]"


def predicted_types(database: Database) -> list[str]:
    """The types that may have predictions."""
    return [name.removeprefix(PREDICTED) for name in types_in_use(database) if name.startswith(PREDICTED)]


def read_predictions(database: Database, name: str) -> pd.DataFrame:
    columns = database.rows(
        f"MATCH (a)-{pattern(name)}->(b) RETURN collect(id(a)), collect(id(b)), "
        "collect(coalesce(toFloatOrNull(r.confidence), 0.0)), collect(coalesce(toStringOrNull(r.run), ''))"
    )[0]
    return _stored(*columns)


def _stored(
    sources: Sequence[int], targets: Sequence[int], confidences: Sequence[float], runs: Sequence[str]
) -> pd.DataFrame:
    columns = {"source": sources, "target": targets, "old_confidence": confidences, "old_run": runs}
    return pd.DataFrame(columns).astype({"source": int, "target": int, "old_confidence": float, "old_run": object})


def difference(
    snapshot: Snapshot,
    name: str,
    wanted: pd.DataFrame,
    stored: pd.DataFrame | None,
    *,
    touching: np.ndarray,
    once_per_pair: bool,
) -> Difference:
    """What turns the `stored` predictions into the `wanted` ones (`head`, `tail`, `confidence`).

    A stored one is left alone unless both of its ends were read and one of them is marked in `touching`.
    """
    stored = _stored([], [], [], []) if stored is None else stored
    heads, tails = (snapshot.nodes_at(stored[end].to_numpy()) for end in ENDS)
    stored = stored.assign(head=heads, tail=tails)[(heads >= 0) & (tails >= 0) & (touching[heads] | touching[tails])]
    doubled = stored.duplicated(ENDS, keep=False)  # Merging two nodes leaves these. They go, and one comes back.
    both = wanted.merge(stored[~doubled], "outer", ["head", "tail"])
    put = both[both["confidence"].notna() & (both["confidence"] != both["old_confidence"])]
    remove = pd.concat([both[both["confidence"].isna()], stored[doubled].drop_duplicates(ENDS)])

    def located(edges: pd.DataFrame) -> pd.DataFrame:
        nodes = edges[["head", "tail"]].to_numpy(np.int64)
        columns = dict(zip(ENDS + CHECKS, [*snapshot.ids[nodes].T, *snapshot.checks[nodes].T], strict=True))
        return edges.assign(**columns).drop(columns=["head", "tail"]).sort_values(ENDS)

    return Difference(name, once_per_pair, located(put), located(remove))


class Writer:
    """Applies differences in transactions of `BATCH` edges. `applied` counts what has been committed."""

    def __init__(self, database: Database, reading: Reading, run: str, record: Recorder | None = None) -> None:
        self.applied = Applied()
        self._database, self._reading, self._run, self._record = database, reading, run, record
        self._turn = threading.Lock()

    def apply(self, differences: Sequence[Difference], progress: Progress = silent) -> Applied:
        total, done = sum(len(each.put) + len(each.remove) for each in differences), 0
        removals = [(each, rows) for each in differences for rows in _slices(each.remove)]
        additions = [(each, rows) for each in differences for rows in _slices(each.put)]
        # While one batch writes, the next checks its nodes. They take turns to write, or they would deadlock.
        with ThreadPoolExecutor(2) as pool:
            for step, work in ((self._remove, removals), (self._put, additions)):
                for size in pool.map(step, *zip(*work, strict=True)) if work else ():
                    progress("Writing predictions", (done := done + size) / total)
        return self.applied

    def _remove(self, change: Difference, rows: pd.DataFrame) -> int:
        def work(transaction: Transaction) -> int:
            self._note(transaction, change, rows)
            statement = f"{MATCH_ENDS} MATCH (a)-{pattern(change.type)}->(b) DELETE r RETURN count(r)"
            return transaction.value(statement, rows=rows[ENDS].to_numpy().tolist())

        with self._turn:
            _add(self.applied.removed, change.type, self._database.write(work))
        return len(rows)

    def _put(self, change: Difference, rows: pd.DataFrame) -> int:
        statement = (
            f"{MATCH_ENDS} AND NOT (a)-[:{quote(change.type)}]-{'' if change.once_per_pair else '>'}(b) "
            f"MERGE (a)-{pattern(change.type)}->(b) "
            "SET r += {confidence: row[2], run: coalesce(row[3], $run)} RETURN count(r)"
        )

        def work(transaction: Transaction) -> int:
            same = unchanged(transaction, self._reading, rows[ENDS].to_numpy(), rows[CHECKS].to_numpy())
            sure = rows[same.all(axis=1)]
            values = list(
                zip(*(sure[name].tolist() for name in (*ENDS, "confidence", "run") if name in sure), strict=True)
            )
            turn.close()  # A retried transaction holds the turn already.
            turn.enter_context(self._turn)
            self._note(transaction, change, sure)
            return transaction.value(statement, rows=values, run=self._run)

        with ExitStack() as turn:
            written = self._database.write(work)
            _add(self.applied.written, change.type, written)
            _add(self.applied.skipped, change.type, max(len(rows) - written, 0))
        return len(rows)

    def _note(self, transaction: Transaction, change: Difference, rows: pd.DataFrame) -> None:
        if self._record:
            self._record(transaction, change, rows)


def _slices(rows: pd.DataFrame) -> list[pd.DataFrame]:
    return [rows.iloc[start : start + BATCH] for start in range(0, len(rows), BATCH)]


def _add(counts: dict[str, int], name: str, count: int) -> None:
    counts[name] = counts.get(name, 0) + count
