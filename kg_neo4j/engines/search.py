"""The `search` engine: carry a fuzzy set of nodes along the query, as in CQD and QTO.

A stored edge has a chance of 1, and a saved prediction its confidence. From the likeliest few nodes of each hop, the
embedding gives all other edges a small chance, which orders the answers that nothing else reaches.
Chains to one node add up as independent tries. Memory is a few numbers for each node and step.
"""

from dataclasses import dataclass
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
import torch

from kg_neo4j.completion.anchoring.scale import MOST_CONFIDENT
from kg_neo4j.completion.model import Fitted
from kg_neo4j.engines.base import Inferred, Link, Members
from kg_neo4j.graph.adjacency import Adjacency, as_triples
from kg_neo4j.graph.edge_table import NO_EDGES, EdgeTable
from kg_neo4j.graph.index import Cache, derive, uncached
from kg_neo4j.graph.relations import inverse, type_of
from kg_neo4j.graph.schema import Schema
from kg_neo4j.queries.plan import folded, relations_of
from kg_neo4j.queries.tree import All, Either, Nodes, Query, Step
from kg_neo4j.runtime.arrays import find, spans
from kg_neo4j.runtime.kernels import kernel, subroutine

BEAM_RANGE = (4, 64)
SCORES_A_HOP = 1_000_000
"""Each node of the beam scores every node, so a larger graph gets a narrower one."""
FOLLOWING_PREDICTIONS = 1_000
EMBEDDING_WEIGHT = 0.1
"""Of the edges that a node is expected to miss, the share that the saved predictions leave to the embedding."""
RULED_OUT = -1e4
"""A logit that takes no share of a softmax."""


class Arrivals(NamedTuple):
    """For each node, its two best incoming edges, best first: the chain's value, and the edge's start, relation and
    chance. `rest` is the value of all but the best."""

    value: np.ndarray
    node: np.ndarray
    relation: np.ndarray
    chance: np.ndarray
    rest: np.ndarray

    @classmethod
    def none(cls, size: int) -> Arrivals:
        return cls(
            value=np.zeros((size, 2)),
            node=np.zeros((size, 2), np.int32),
            relation=np.zeros((size, 2), np.int32),
            chance=np.zeros((size, 2), np.float32),
            rest=np.zeros(size),
        )


@dataclass(frozen=True)
class _Fuzzy:
    """How far each node is an answer to `query`, from 0 to 1, with the sets of its parts."""

    query: Query
    values: np.ndarray
    parts: list[_Fuzzy]
    arrivals: Arrivals | None = None

    def chain(self, node: int, following: tuple[Step, Link] | None = None) -> list[Link]:
        """The best edges that put `node` in this set. `following` is the step and the edge that leave it again."""
        if isinstance(self.query, Step) and self.arrivals:
            link = self._arrival(node, 0)
            if following:
                step, onward = following
                if step.rivals(self.query) and (onward.relation, onward.other) == (inverse(link.relation), link.node):
                    link = self._arrival(node, 1)
            return [*self.parts[0].chain(link.node, (self.query, link)), link]
        if isinstance(self.query, Either) and self.parts:
            return max(self.parts, key=lambda part: part.values[node]).chain(node, following)
        return [link for part in self.parts for link in part.chain(node, following)]

    def _arrival(self, node: int, rank: int) -> Link:
        assert self.arrivals
        start = int(self.arrivals.node[node, rank])
        return Link(start, int(self.arrivals.relation[node, rank]), node, float(self.arrivals.chance[node, rank]))

    def arrivals_rivalling(self, step: Step) -> Arrivals:
        """The edges into this set that `step` may not go back along."""
        for part in self.parts if isinstance(self.query, All) else [self]:
            if isinstance(part.query, Step) and part.arrivals and step.rivals(part.query):
                return part.arrivals
        return Arrivals.none(0)


class Search:
    def __init__(self, fitted: Fitted, cache: Cache = uncached) -> None:
        self.embedding = fitted.embedding
        self.adjacency, self.schema = derive(fitted.graph, cache)
        self._graph = fitted.graph
        self._missing_share = fitted.scale.missing[::2]
        self._predicted = EdgeTable(fitted.predictions.triples)
        self._confidence = fitted.predictions.confidence.astype(np.float32)
        self._stored = lru_cache(512)(partial(_edges_of, self.adjacency))
        self._sources = lru_cache(64)(partial(_sources_of, self.schema))
        self._beam = int(np.clip(SCORES_A_HOP // fitted.graph.n_nodes, *BEAM_RANGE))
        self._linked = self.adjacency.degrees > 0
        self._targets = lru_cache(64)(partial(_targets_of, self.schema, self._linked))

    def infer(self, query: Query, members: Members, rejected: EdgeTable = NO_EDGES) -> Inferred:
        if self._graph.roles.shortcuts:
            query = folded(query, self._graph.roles)
        found = self._fuzzy(query, members, rejected)
        return Inferred(found.values, found.chain)

    def likely(self, relation: int, nodes: np.ndarray | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The starts, ends and confidences of the saved predictions that lead from `nodes`, or from any."""
        nodes = np.arange(self._graph.n_nodes) if nodes is None else nodes
        found = self._predicted.leaving(nodes, relation)
        return nodes[found.rows], found.ends, self._confidence[found.edges]

    def _fuzzy(self, query: Query, members: Members, rejected: EdgeTable) -> _Fuzzy:
        unread = [step for step in query.steps if not relations_of(step, self._graph.types, self._graph.roles)]
        if isinstance(query, Nodes) or (unread and unread == query.steps):  # Only Neo4j knows these.
            return _Fuzzy(query, members(query).astype(float), [])
        parts = [self._fuzzy(child, members, rejected) for child in query.children]
        values = [part.values for part in parts]
        match query:
            case Step():
                return self._step(query, parts[0], rejected)
            case All():
                return _Fuzzy(query, np.prod(values, 0), parts)
            case Either():
                log_none = np.log1p(-np.minimum(values, 1 - 1e-15)).sum(0)
                return _Fuzzy(query, -np.expm1(log_none), parts)
        return _Fuzzy(query, 1 - values[0], [])

    def _step(self, step: Step, source: _Fuzzy, rejected: EdgeTable) -> _Fuzzy:
        values = source.values
        before = source.arrivals_rivalling(step)
        arrivals = Arrivals.none(self._graph.n_nodes)
        for relation in relations_of(step, self._graph.types, self._graph.roles):
            _follow_edges(values, before, relation, *self._stored(relation), arrivals)
            if not self._graph.is_target[type_of(relation)]:
                continue
            nodes = np.flatnonzero((values > 0) & self._sources(relation))
            if len(nodes) > FOLLOWING_PREDICTIONS:
                nodes = nodes[np.argpartition(-values[nodes], FOLLOWING_PREDICTIONS)[:FOLLOWING_PREDICTIONS]]
            nodes = nodes[np.argsort(-values[nodes], kind="stable")]  # Most later chains then displace none.

            starts, ends, chances = self.likely(relation, nodes)
            refused = rejected.leaving(starts, relation)
            chances[refused.rows[refused.ends == ends[refused.rows]]] = 0
            _follow_edges(values, before, relation, starts.astype(np.int32), ends, chances, arrivals)

            beam = nodes[: self._beam]
            targets = self._targets(relation)
            for block, scores in self.embedding.blocks(beam, relation, targets) if len(targets) else ():
                chances = self._chances_of(beam[block], relation, scores, rejected)
                _follow_inferred(values, before, relation, beam[block], targets, chances, arrivals)
        best = arrivals.value[:, 0]
        return _Fuzzy(step, np.where(best == 1, 1, best + arrivals.rest * (1 - best)), [source], arrivals)

    def _chances_of(self, nodes: np.ndarray, relation: int, scores: torch.Tensor, rejected: EdgeTable) -> np.ndarray:
        """For each of `nodes`, the embedding's chance of a missing edge to each target that has no saved prediction."""
        targets = self._targets(relation)

        def cells(rows: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            columns = find(targets, ends)
            return rows[columns >= 0], columns[columns >= 0]

        logits = scores.cpu().mul_(self.embedding.model.compare.sharpness)
        impossible = [cells(*self.adjacency.neighbours(nodes, relation))]
        if not self.schema.has_loops[type_of(relation)]:
            impossible.append(cells(np.arange(len(nodes)), nodes))
        for each in impossible:
            logits.numpy()[each] = RULED_OUT

        degrees = self.adjacency.count_neighbours(nodes, relation)
        expected_missing = (degrees + 1) * self._missing_share[type_of(relation)] * EMBEDDING_WEIGHT
        expected_missing *= self._linked[nodes]
        if self.schema.functional[relation]:
            expected_missing[degrees > 0] = 0
        chances = logits.softmax(1).numpy()
        chances *= expected_missing[:, None].astype(np.float32)
        known = (table.leaving(nodes, relation) for table in (rejected, self._predicted))
        for each in (*impossible, *(cells(edges.rows, edges.ends) for edges in known)):
            chances[each] = 0
        properties = self._graph.properties
        for row, node in enumerate(nodes if properties.has_rules else ()):
            chances[row] *= properties.admits(as_triples(node, np.full(len(targets), relation), targets))
        return chances


def _edges_of(adjacency: Adjacency, relation: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The start, the end and the chance of each stored edge of a relation."""
    groups = np.flatnonzero(adjacency.relation == relation)
    owners, edges = spans(adjacency.start[groups], adjacency.start[groups + 1])
    return adjacency.node[groups[owners]], adjacency.other[edges], np.ones(len(edges), np.float32)


def _sources_of(schema: Schema, relation: int) -> np.ndarray:
    """A mask of the nodes whose labels let a relation start there."""
    return np.isin(schema.graph.label_set, schema.source_label_sets(relation))


def _targets_of(schema: Schema, linked: np.ndarray, relation: int) -> np.ndarray:
    return np.flatnonzero(_sources_of(schema, inverse(relation)) & linked)


@subroutine
def _leaving(values: np.ndarray, before: Arrivals, relation: int, node: int) -> tuple[int, float]:
    """The node that this one must not go back to along the edge that it came by, and its value by its other edges."""
    if not len(before.rest) or before.relation[node, 0] != relation ^ 1 or before.value[node, 0] == 0:
        return -1, 0.0
    best = before.value[node, 0]
    rest = before.rest[node]
    return before.node[node, 0], values[node] * rest / (best + rest * (1 - best))


@subroutine
def _arrive(arrivals: Arrivals, node: int, relation: int, end: int, chance: float, value: float) -> None:
    lesser = min(value, arrivals.value[end, 0])
    arrivals.rest[end] += lesser * (1 - arrivals.rest[end])
    if value > arrivals.value[end, 1]:
        rank = 0 if value > arrivals.value[end, 0] else 1
        arrivals.value[end, 1] = arrivals.value[end, 0]
        arrivals.node[end, 1] = arrivals.node[end, 0]
        arrivals.relation[end, 1] = arrivals.relation[end, 0]
        arrivals.chance[end, 1] = arrivals.chance[end, 0]
        arrivals.value[end, rank] = value
        arrivals.node[end, rank] = node
        arrivals.relation[end, rank] = relation
        arrivals.chance[end, rank] = chance


@kernel
def _follow_edges(
    values: np.ndarray,
    before: Arrivals,
    relation: int,
    starts: np.ndarray,
    ends: np.ndarray,
    chances: np.ndarray,
    arrivals: Arrivals,
) -> None:
    for edge in range(len(starts)):
        node = starts[edge]
        if values[node] > 0:
            back, otherwise = _leaving(values, before, relation, node)
            value = otherwise if ends[edge] == back else values[node]
            _arrive(arrivals, node, relation, ends[edge], chances[edge], value * chances[edge])


@kernel
def _follow_inferred(
    values: np.ndarray,
    before: Arrivals,
    relation: int,
    nodes: np.ndarray,
    ends: np.ndarray,
    chances: np.ndarray,
    arrivals: Arrivals,
) -> None:
    second = arrivals.value[:, 1]
    rest = arrivals.rest
    for row in range(len(nodes)):
        node = nodes[row]
        back, otherwise = _leaving(values, before, relation, node)
        for column, end in enumerate(ends):
            chance = min(max(chances[row, column], 0.0), MOST_CONFIDENT)
            value = chance * (otherwise if end == back else values[node])
            if value > second[end]:
                _arrive(arrivals, node, relation, end, chance, value)
            else:
                rest[end] += value * (1 - rest[end])
