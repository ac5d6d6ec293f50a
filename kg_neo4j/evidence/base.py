"""What a source of evidence is asked, and what it answers."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol, Self

import numpy as np

from kg_neo4j.evidence.context import EvidenceContext
from kg_neo4j.evidence.domains import Domains
from kg_neo4j.evidence.reasons import ReasonKind, Reasons
from kg_neo4j.graph.adjacency import Adjacency
from kg_neo4j.graph.relations import backward, forward
from kg_neo4j.runtime.arrays import distinct, ordering
lazy from kg_neo4j.runtime.kernels import cut, in_parallel


class Features:
    """A table of numbers, whose columns are read and set by name."""

    def __init__(self, names: Sequence[str], n_rows: int) -> None:
        self._index = {name: index for index, name in enumerate(names)}
        self.values = np.zeros((n_rows, len(names)), np.float32)

    def __getitem__(self, names: str | tuple[str, ...]) -> np.ndarray:
        return self.values[:, self.columns(names)]

    def __setitem__(self, names: str | tuple[str, ...], values: np.ndarray) -> None:
        self.values[:, self.columns(names)] = values

    def set_rows(self, rows: np.ndarray, names: tuple[str, ...], values: np.ndarray) -> None:
        self.values[rows[:, None], [self._index[name] for name in names]] = values

    def fill(self, names: tuple[str, ...], kernel: Callable[..., None], *arguments: object) -> None:
        """Let a kernel, whose last argument is a table of zeros, fill in these columns."""
        # A view would do, but numba compiles once for each memory layout.
        table = np.zeros((len(self.values), len(names)), np.float32)
        kernel(*arguments, table)
        self[names] = table

    def columns(self, names: str | tuple[str, ...]) -> int | slice | list[int]:
        if isinstance(names, str):
            return self._index[names]
        indices = [self._index[name] for name in names]
        if indices == list(range(indices[0], indices[0] + len(indices))):
            return slice(indices[0], indices[-1] + 1)  # Several times quicker to copy.
        return indices


class DirectedEdges(NamedTuple):
    """Edges as one of their ends sees them. Each array is int32."""

    nodes: np.ndarray
    relations: np.ndarray
    others: np.ndarray

    @classmethod
    def from_heads(cls, triples: np.ndarray) -> DirectedEdges:
        heads, types, tails = triples.astype(np.int32).T
        return cls(heads, forward(types), tails)

    @classmethod
    def from_tails(cls, triples: np.ndarray) -> DirectedEdges:
        heads, types, tails = triples.astype(np.int32).T
        return cls(tails, backward(types), heads)

    def take(self, rows: slice | np.ndarray) -> DirectedEdges:
        return DirectedEdges(*(column[rows] for column in self))


@dataclass(frozen=True)
class Block:
    """Some candidates to describe, sorted by node and relation, with a row in each array for each."""

    edges: DirectedEdges
    asked: np.ndarray
    """Whether its node and relation were a query."""
    summaries: Features
    """What `propose` found out about that query, or zeros."""
    prepared: np.ndarray
    """From `prepare`."""


@dataclass(frozen=True)
class Breadth:
    """The fewest candidates that a query gets from the embedding, from each other source, and by popularity."""

    embedding: int
    others: int
    popular: int = 0
    grows: bool = False
    """Whether a query with more stored answers gets more. Then only a node with few edges gets popular ones."""

    def from_embedding(self, degrees: np.ndarray) -> np.ndarray:
        return self.embedding + degrees * 2 // 5 if self.grows else np.full(len(degrees), self.embedding)

    def from_others(self, degrees: np.ndarray) -> np.ndarray:
        return self.others + degrees // 7 if self.grows else np.full(len(degrees), self.others)


@dataclass(frozen=True)
class LinkQueries:
    """Each asks which nodes a node should reach by a relation. They are sorted by node, and then by relation."""

    nodes: np.ndarray
    relations: np.ndarray
    degrees: np.ndarray
    """How many stored answers each has."""
    domains: Domains
    breadth: Breadth
    exact: bool = False
    """Whether to score every possible answer, however many there are."""

    @classmethod
    def of(
        cls, keys: np.ndarray, adjacency: Adjacency, domains: Domains, breadth: Breadth, exact: bool = False
    ) -> LinkQueries:
        """From `Adjacency.query_keys`, in any order. Those that no node could answer are left out."""
        nodes, relations = (each.astype(np.int32) for each in np.divmod(distinct(keys), adjacency.n_relations))
        answerable = [relation for relation in distinct(relations).tolist() if len(domains.pool(relation))]
        kept = np.isin(relations, answerable)
        nodes = nodes[kept]
        relations = relations[kept]
        return cls(nodes, relations, adjacency.count_neighbours(nodes, relations), domains, breadth, exact)


@dataclass(frozen=True)
class Proposals:
    """Likely answers to some of the queries. An answer that could not be added to the graph is dropped later."""

    queries: np.ndarray
    """For each answer, its query's index."""
    others: np.ndarray
    log_strengths: np.ndarray
    """0 for a sure answer, down to about -11."""
    answered: np.ndarray
    """The index of each query that was looked at."""
    summaries: np.ndarray
    """For each of those, a row of the source's `summaries`."""

    @classmethod
    def of(cls, queries: np.ndarray, others: np.ndarray, strengths: np.ndarray) -> Proposals:
        """For a source with no summaries. Strengths run from 0 to 1."""
        return cls(queries, others, np.log(np.maximum(strengths, 1e-6)), queries[:0], np.empty((0, 0)))


class EvidenceSource(Protocol):
    """Built once for each fold, and once for the whole graph. A source needs only `features` and `describe`."""

    features: tuple[str, ...]
    """Saved in model.json: a saved ranker picks its inputs by name. One of a family ends in `:` and its member."""
    summaries: ClassVar[tuple[str, ...]] = ()
    """What `propose` finds out about each query, for `describe`."""
    reason_kinds: ClassVar[tuple[ReasonKind, ...]] = ()
    context: EvidenceContext

    def __init__(self, context: EvidenceContext) -> None:
        self.context = context

    def propose(self, queries: LinkQueries) -> Iterator[Proposals]:
        return iter(())

    def prepare(self, edges: DirectedEdges) -> np.ndarray:
        """Whatever is quicker to work out for all the candidates at once: a row for each."""
        return np.empty((len(edges.nodes), 0))

    def describe(self, block: Block, out: Features) -> None:
        """Set `features` in `out`. Several threads call this at once, and it sees each edge from both of its ends."""

    def explain(self, kind: ReasonKind, triples: np.ndarray, most: int) -> Reasons:
        """Up to `most` reasons of one of its `reason_kinds` for each edge."""
        raise LookupError(f"{type(self).__name__} gives no reasons.")

    def moved_to(self, context: EvidenceContext, changed: np.ndarray) -> Self:
        """For a graph in which a few nodes' edges have `changed`, which is too little to alter what has been learnt."""
        moved = copy(self)
        moved.context = context
        return moved


def on_head(names: Sequence[str]) -> tuple[str, ...]:
    """The ranker's names for these features as an edge's head sees them."""
    return tuple(f"head.{name}" for name in names)


def on_tail(names: Sequence[str]) -> tuple[str, ...]:
    return tuple(f"tail.{name}" for name in names)


def run_by_query(
    context: EvidenceContext, kernel: Callable[..., None], edges: DirectedEdges, *outputs: np.ndarray
) -> None:
    """Call `kernel` on threads, with blocks of `edges` sorted by node and relation, and those rows of `outputs`."""
    order = ordering(context.adjacency.query_keys(edges.nodes, edges.relations))

    def work(block: slice) -> None:
        rows = order[block]
        parts = [output[rows] for output in outputs]
        kernel(*edges.take(rows), *parts)
        for output, part in zip(outputs, parts, strict=True):
            output[rows] = part

    list(in_parallel(work, cut(edges.nodes[order], 1_000)))
