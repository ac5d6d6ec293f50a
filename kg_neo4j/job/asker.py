"""Answer multi-hop questions: the stored answers from Neo4j, and the likely others from an engine."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from kg_neo4j.errors import InputError, StatementError, require_between, require_known
from kg_neo4j.graph.adjacency import Adjacency
from kg_neo4j.graph.schema import Schema
from kg_neo4j.job.engines import load_engine, training_for
from kg_neo4j.job.model import Pulled
from kg_neo4j.progress import Progress
from kg_neo4j.questions.parse import parse
from kg_neo4j.questions.plan import plan, require_plannable
from kg_neo4j.questions.question import Branch, Either, Nodes, Not, Question, require_small
from kg_neo4j.settings import Options
from kg_neo4j.store import box_lookup, lookup, traversal
from kg_neo4j.store.answers import Row, read_rows
from kg_neo4j.store.database import Database, Transaction
from kg_neo4j.store.nodes import read_names, unchanged
from kg_neo4j.store.published import read_published
from kg_neo4j.store.pull import labels_in_use, types_in_use

if TYPE_CHECKING:
    from kg_neo4j.answer.engine import Engine, Inferred

INFERRED = 10
MOST_INFERRED = 0.999
MOST_LISTED = 1_000_000
COLUMNS = ["name", "score", "stored", "properties", "labels", "element_id", "chain"]
Parameters = Mapping[str, Any] | None


class _Stale(Exception):
    """The question names a node that the loaded model does not know."""


class Asker:
    """Holds one engine, whose model is loaded at the first question that passes its checks."""

    def __init__(self, database: Database, engine: str, options: Options, progress: Progress) -> None:
        training_for(engine, options.training)
        if options.min_confidence is not None and engine != "traverse":
            raise InputError(
                "--min-confidence says which predicted edges to follow. Add --engine traverse, or drop it."
            )
        if options.source_query:
            raise InputError("A question is about stored relationships. Drop --source-query.")
        self.database, self.name, self._options, self._progress = database, engine, options, progress
        self._types: set[str] = set()
        self._labels: set[str] = set()

    @cached_property
    def pulled(self) -> Pulled:
        return Pulled(self.database, self._options, self._progress)

    @cached_property
    def engine(self) -> "Engine":
        return load_engine(self.pulled, self.name)

    @cached_property
    def _published_schema(self) -> Schema:
        published = read_published(self.database)
        if published is None:
            raise InputError("Box lookup in Cypher needs the vectors in the database. Run `kg-neo4j publish` first.")
        graph = Pulled(self.database, Options(**json.loads(published["settings"])), self._progress).graph
        return Schema.of(graph, Adjacency.of(graph))

    def refresh(self) -> None:
        """Take in what has changed in the database."""
        self.pulled = self.pulled.again()
        vars(self).pop("engine", None)

    def check(self, query: str | Question, parameters: Parameters = None) -> list[Branch]:
        """Raise for all that can be seen to be wrong without a model."""
        branches = parse(query, parameters) if isinstance(query, str) else [Branch(query)]
        for branch in branches:
            require_small(branch.question)
            for part in branch.question.walk():
                types, labels = getattr(part, "types", ()), getattr(part, "labels", ())
                if not (self._types.issuperset(types) and self._labels.issuperset(labels)):
                    self._types, self._labels = set(types_in_use(self.database)), set(labels_in_use(self.database))
                try:
                    require_known("relationship type", types, self._types)
                    require_known("label", labels, self._labels)
                except InputError as error:
                    raise InputError(f"{error}{part.place}") from None
            if self.name in ("box", "point"):
                require_plannable(branch.question)
        return branches

    def ask(
        self,
        query: str | Question,
        parameters: Parameters = None,
        *,
        top: int | None = None,
        inferred_only: bool = False,
    ) -> pd.DataFrame:
        """The stored answers and then the inferred ones, best first. docs/queries.md describes the columns."""
        require_between("top", top, 1, MOST_LISTED)
        branches = self.check(query, parameters)
        work = partial(self._answer, branches=branches, top=top, inferred_only=inferred_only)
        try:
            if self.name != "traverse" and "engine" not in vars(self):
                self.database.read(partial(self._stored, branches=branches))  # A wrong anchor shows before training.
                self.engine  # noqa: B018
            try:
                rows = self.database.read(partial(work, strict=True))
            except _Stale:
                self.refresh()
                self.engine  # noqa: B018
                rows = self.database.read(partial(work, strict=False))
        except StatementError as error:
            raise InputError(f"Neo4j refused a condition of the query ({error.said}).") from None
        frame = pd.DataFrame(rows, columns=COLUMNS)
        return frame if rows else frame.astype({"score": float, "stored": bool})

    def cypher(
        self,
        query: str | Question,
        parameters: Parameters = None,
        *,
        top: int | None = None,
        inferred_only: bool = False,
    ) -> traversal.Statement:
        """A statement and its parameters, which give `traverse`'s or `box`'s answers in any Cypher client."""
        branches = self.check(query, parameters)
        if self.name == "traverse":
            return traversal.for_people(branches, self._options.min_confidence)
        if self.name != "box":
            raise InputError(f"The {self.name} engine runs in Python. Add --engine traverse or --engine box.")
        schema = self._published_schema
        return box_lookup.lookup(
            branches,
            [plan(branch.question, schema) for branch in branches],
            schema.graph,
            top or INFERRED,
            inferred_only,
        )

    def _stored(self, transaction: Transaction, branches: Sequence[Branch]) -> list[list[int]]:
        found = [sorted(traversal.reached(transaction, branch.question)[0]) for branch in branches]
        if not any(found):
            lacking = [_lacking_anchor(transaction, branch.question) for branch in branches]
            if all(lacking) and (anchor := lacking[0]):
                raise InputError(f"No node matches this anchor. {lookup.near_names(transaction, anchor)}{anchor.place}")
        return found

    def members(self, transaction: Transaction, question: Question, strict: bool = False) -> np.ndarray:
        """Marks the graph's nodes that are stored answers."""
        snapshot, graph = self.pulled.snapshot, self.pulled.graph
        if isinstance(question, Not):
            return ~self.members(transaction, question.part)
        if isinstance(question, Nodes) and not question.tests:
            return np.array([set(question.labels) <= set(kind) for kind in graph.kinds])[graph.kind]
        ids = np.array(traversal.reached(transaction, question)[0], np.int64)
        nodes = snapshot.nodes_at(ids)
        if len(ids) <= box_lookup.FEW:  # An anchor's id may have passed to another node since the graph was read.
            nodes[~unchanged(transaction, snapshot.reading, ids, snapshot.checks[nodes])] = -1
            if strict and (nodes < 0).any():
                raise _Stale
        return np.bincount(nodes[nodes >= 0], minlength=graph.n_nodes) > 0

    def scores(self, transaction: Transaction, question: Question) -> np.ndarray:
        """The engine's score for each of the graph's nodes, stored answers included."""
        if self.name != "traverse":
            return self.engine.infer(question, partial(self.members, transaction)).scores
        ids, found = traversal.reached(transaction, question, self._options.min_confidence)
        scores = np.zeros(self.pulled.graph.n_nodes + 1)
        scores[self.pulled.snapshot.nodes_at(np.array(ids))] = found or 1
        return scores[:-1]

    def vectors(self) -> np.ndarray:
        """The node embeddings of the engine, or for `traverse` those of the model that predicts."""
        return (self.pulled.fitted() if self.name == "traverse" else self.engine).embedding.nodes.weights.cpu().numpy()

    def _answer(
        self, transaction: Transaction, branches: Sequence[Branch], top: int | None, inferred_only: bool, strict: bool
    ) -> list[tuple[Any, ...]]:
        limits = [MOST_LISTED + 1 if branch.limit is None else branch.limit for branch in branches]
        stored, seen, answers = self._stored(transaction, branches), set(), []
        for branch, ids, limit in zip(branches, stored, limits, strict=True):
            # Two nodes can give one row of properties, so telling an inferred row from the stored takes all of those.
            wanted = 0 if inferred_only else min(limit, top or limit)
            rows = _distinct(read_rows(transaction, ids, branch.columns, min(wanted or 1_000, 1_000)))
            for count, row in enumerate(islice(rows, wanted if None in branch.columns.values() else None)):
                answers += [_listed(row, 1.0, [])] if count < wanted and row.key not in seen else []
                seen.add(row.key)
        answers = answers[:top]
        wanted = min(top or (INFERRED if sum(limits) > MOST_LISTED else sum(limits)), sum(limits) - len(answers))
        inferred = [
            answer
            for branch in branches
            for answer in self._inferred(transaction, branch, np.concatenate([[], *stored]), seen, wanted, strict)
        ]
        best = {row.key: _listed(row, score, chain) for row, score, chain in sorted(inferred, key=lambda each: each[1])}
        return answers + sorted(best.values(), key=lambda answer: -answer[1])[:wanted]

    def _inferred(
        self, transaction: Transaction, branch: Branch, stored: np.ndarray, seen: set[Any], wanted: int, strict: bool
    ) -> list[tuple[Row, float, list[dict[str, Any]]]]:
        if not wanted or (self.name == "traverse" and self._options.min_confidence is None):
            return []
        if self.name == "traverse":
            ids, scores = map(np.array, traversal.reached(transaction, branch.question, self._options.min_confidence))
        else:
            found = self.engine.infer(branch.question, partial(self.members, transaction, strict=strict))
            ids, scores = self.pulled.snapshot.ids, found.scores
        whole, skipped = None in branch.columns.values(), np.isin(ids, stored)
        places = np.flatnonzero((scores > 0) & ~skipped)
        spare = 2 * wanted + 10 if whole else 200 * wanted
        if len(places) > spare:
            places = places[np.argpartition(-scores[places], spare)[:spare]]
        places = places[np.lexsort((ids[places], -scores[places]))]
        place_of = dict(zip(ids[places].tolist(), places.tolist(), strict=True))
        rows = _distinct(read_rows(transaction, list(place_of), branch.columns, wanted))
        chosen = list(islice((row for row in rows if row.key not in seen), wanted))
        nodes = [place_of[row.id] for row in chosen]
        chains = [[] for _ in nodes] if self.name == "traverse" else self._chains(transaction, found, nodes)
        return [
            (row, min(float(scores[node]), MOST_INFERRED), chain)
            for row, node, chain in zip(chosen, nodes, chains, strict=True)
            if chain is not None
        ]

    def _chains(
        self, transaction: Transaction, found: "Inferred", answers: list[int]
    ) -> list[list[dict[str, Any]] | None]:
        """Each answer's chain, with names. `None` for an answer whose node has changed since the graph was read."""
        snapshot, chains = self.pulled.snapshot, list(map(found.chain, answers))
        nodes = np.unique(
            answers + [end for chain in chains for link in chain for end in (link.node, link.other)]
        ).astype(int)
        rows = read_names(transaction, snapshot.reading, snapshot.ids[nodes], snapshot.checks[nodes])
        names = dict(
            zip(snapshot.nodes_at(np.array([row[0] for row in rows])).tolist(), (row[2] for row in rows), strict=True)
        )
        return [
            [
                {
                    "source": names.get(link.other if link.relation & 1 else link.node, "?"),
                    "type": snapshot.graph.types[link.relation >> 1],
                    "target": names.get(link.node if link.relation & 1 else link.other, "?"),
                    "stored": link.chance == 1,
                    "chance": round(link.chance, 4),
                }
                for link in chain
            ]
            if answer in names
            else None
            for answer, chain in zip(answers, chains, strict=True)
        ]


def _listed(row: Row, score: float, chain: list[dict[str, Any]]) -> tuple[Any, ...]:
    return row.name, score, score == 1, row.properties, row.labels, row.element_id, chain


def _distinct(rows: Iterable[Row]) -> Iterator[Row]:
    seen = set()
    for row in rows:
        if row.key not in seen:
            seen.add(row.key)
            yield row


def _lacking_anchor(transaction: Transaction, question: Question) -> Nodes | None:
    """An anchor that matches nothing, and without which there can be no answer."""
    if isinstance(question, Nodes):
        return question if question.wanted and not lookup.matching(transaction, question) else None
    lacking = [] if isinstance(question, Not) else [_lacking_anchor(transaction, child) for child in question.children]
    return None if isinstance(question, Either) and not all(lacking) else next(filter(None, lacking), None)
