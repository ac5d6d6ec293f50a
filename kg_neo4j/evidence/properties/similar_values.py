"""Whether the two ends have like values, and whether the nodes with values like one end's have the edge."""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import Self
from zlib import crc32

import numpy as np

from kg_neo4j.evidence.base import (
    Block,
    DirectedEdges,
    EvidenceSource,
    Features,
    LinkQueries,
    Proposals,
    on_head,
    on_tail,
)
from kg_neo4j.evidence.context import EvidenceContext, Scratch
from kg_neo4j.evidence.reasons import CASES, DETAILS, HELD, Reason, ReasonKind, Reasons, no_reasons
from kg_neo4j.graph.adjacency import as_triples
from kg_neo4j.graph.properties import BY_DISTANCE, ORDERED, PLACE, REFERENCE, Property
lazy from kg_neo4j.evidence.kernels import properties as kernels
lazy from kg_neo4j.evidence.properties import nearest as index
lazy from kg_neo4j.runtime.kernels import cut, in_parallel

VOTES = ("value_votes", "closest_value_voter")
SIMILARITY_FEATURES = ("alike", "like_neighbours", "like_answers", "like_nearest", *VOTES, "more_alike")
"""The other end against this one, against its neighbours and against its answers. Then this one's nearest nodes and
their votes. Last, how much more alike the two ends are than this one and its answers."""
ORDER_FEATURES = ("rank", "rank_gap")
PLACE_FEATURES = ("nearness", "nearest_answer", "near_answers", "within_reach")
"""The other end against this one, its nearest answer and all its answers. Then the share of those that lie farther."""


def _votes_text(reason: Reason, like: str, end: str) -> str:
    nodes = "1 node that has" if reason.held == 1 else f"{reason.held} nodes that have"
    return f"{like} has a similar `{reason.property}` to {nodes} this edge {end}"


LIKE_HEAD = ReasonKind(6, "similar values", on_head(VOTES), lambda each: _votes_text(each, "(a)", "to (b)"), "values")
LIKE_TAIL = ReasonKind(7, "similar values", on_tail(VOTES), lambda each: _votes_text(each, "(b)", "from (a)"), "values")
ALIKE = ReasonKind(
    8,
    "similar values",
    on_head(["alike"]) + on_tail(["alike"]),
    lambda reason: f"(a) and (b) have a similar `{reason.property}`",
    "values",
)


class SimilarValues(EvidenceSource):
    reason_kinds = (LIKE_HEAD, LIKE_TAIL, ALIKE)

    def __init__(self, context: EvidenceContext) -> None:
        self.context = context
        used = enumerate(context.graph.properties.used)
        self._used = {number: each for number, each in used if each.is_evidence and each.kind != REFERENCE}
        self.features = tuple(name for each in self._used.values() for name in _names(each))
        width = max((each.width for each in self._used.values()), default=0)
        self._dense = Scratch(partial(np.zeros, (3, width), np.float32))
        for each in self._used.values():
            if not each.memo:
                each.memo.update(self._find_nearest(each))

    def _find_nearest(self, source: Property) -> dict[str, np.ndarray]:
        properties = self.context.graph.properties
        found = self.context.cache(
            f"nearest-{crc32(source.name.encode())}",
            (properties.names, crc32(properties.stamps)),
            partial(index.find_nearest, source, self.context.schema.node_class),
        )
        nearest = found["nearest"]
        if len(properties.partition):
            nearest = np.where(properties.may_see(properties.partition[:, None], nearest), nearest, -1)
        likeness = found["likeness"] * (nearest >= 0)
        voters = slice(0, -index.STRANGERS)
        return {
            "voters": np.ascontiguousarray(nearest[:, voters]),
            "likeness": np.ascontiguousarray(likeness[:, voters]),
            "strangers": nearest[:, -index.STRANGERS :].copy(),
            "strangeness": likeness[:, -index.STRANGERS :].copy(),
        }

    @cached_property
    def _all_nearest(self) -> tuple[np.ndarray, np.ndarray]:
        """By every property, side by side, with shares that add up to about 1."""
        memos = [each.memo for each in self._used.values()]
        squares = [np.hstack([memo["likeness"], memo["strangeness"]]) ** 2 for memo in memos]
        shares = [each / (each.sum(1, keepdims=True) + 0.05) / len(memos) for each in squares]
        return np.hstack([memo[name] for memo in memos for name in ("voters", "strangers")]), np.hstack(shares)

    def moved_to(self, context: EvidenceContext, changed: np.ndarray) -> Self:
        return type(self)(context)

    def propose(self, queries: LinkQueries) -> Iterator[Proposals]:
        blocks = cut(queries.nodes, 2_000) if self._used else []
        return in_parallel(partial(self._propose, queries, self._all_nearest if blocks else ()), blocks)

    def _propose(self, queries: LinkQueries, nearest: tuple[np.ndarray, ...], block: slice) -> Proposals:
        context = self.context
        wanted = queries.breadth.from_others(queries.degrees[block]) * 3 // 2
        starts = np.append(0, np.cumsum(wanted))
        found = np.full(starts[-1], -1, np.int32)
        scores = np.zeros(starts[-1], np.float32)
        classes = context.schema.node_class, context.schema.joins, context.schema.n_classes
        asked = queries.nodes[block], queries.relations[block]
        with context.zeros.borrow() as zeros:
            kernels.suggest(context.adjacency, *nearest, *classes, zeros, *asked, starts, found, scores)
        some = found >= 0
        return Proposals.of(np.arange(block.start, block.stop).repeat(wanted)[some], found[some], scores[some])

    def describe(self, block: Block, out: Features) -> None:
        nodes, _, others = block.edges
        for each in self._used.values():
            names = _names(each)
            out[names[: len(SIMILARITY_FEATURES)]] = self._compare(each, block.edges)
            if each.kind == PLACE:
                arguments = self.context.adjacency, index.rows_of(each), *block.edges
                out.fill(names[len(SIMILARITY_FEATURES) :], kernels.describe_places, *arguments)
            if each.kind in ORDERED:
                ranks = np.append(each.weights, 0)
                own, theirs = (ranks[each.starts[ends]] * each.present[ends] for ends in (nodes, others))
                gap = (own - theirs) * (each.present[nodes] & each.present[others])
                out[names[len(SIMILARITY_FEATURES) :]] = np.stack([own, gap], 1)

    def _compare(self, source: Property, edges: DirectedEdges) -> np.ndarray:
        table = np.zeros((len(edges.nodes), len(SIMILARITY_FEATURES)), np.float32)
        nearest = source.memo["voters"], source.memo["likeness"]
        with self._dense.borrow() as dense:
            arguments = index.rows_of(source), source.kind in BY_DISTANCE, *nearest, dense
            kernels.describe(self.context.adjacency, *arguments, *map(np.ascontiguousarray, edges), table)
        return table

    def explain(self, kind: ReasonKind, triples: np.ndarray, most: int) -> Reasons:
        """Names the property that speaks most clearly."""
        edges = DirectedEdges.from_tails(triples) if kind is LIKE_TAIL else DirectedEdges.from_heads(triples)
        tables = np.stack([self._compare(each, edges) for each in self._used.values()])
        alike, nearest, votes = (
            tables[..., SIMILARITY_FEATURES.index(name)] for name in ("alike", "like_nearest", "value_votes")
        )
        clarity = alike / np.maximum(nearest, 1e-6) if kind is ALIKE else votes
        best = clarity.argmax(0)
        rows = no_reasons(len(triples))
        rows[:, DETAILS.start] = np.array(list(self._used))[best]
        if kind is ALIKE:
            rows[:, HELD] = rows[:, CASES] = clarity.max(0) > 0.5
            return Reasons.one_each(kind, rows, np.empty((len(triples), 0, 3), np.int32))

        voters = np.stack([each.memo["voters"][edges.nodes] for each in self._used.values()])[best, range(len(best))]
        steps = np.stack(np.broadcast_arrays(voters, edges.relations[:, None], edges.others[:, None]), -1)
        has_edge = self.context.graph.has(as_triples(*steps.reshape(-1, 3).T)).reshape(voters.shape) & (voters >= 0)
        has_edge &= self.context.graph.properties.may_show(triples, steps)
        rows[:, HELD] = has_edge.sum(1)
        rows[:, CASES] = (voters >= 0).sum(1)
        return Reasons.one_each(kind, rows, np.where(has_edge[..., None], steps, -1))


def _names(source: Property) -> tuple[str, ...]:
    features: tuple[str, ...] = SIMILARITY_FEATURES
    if source.kind in ORDERED:
        features += ORDER_FEATURES
    if source.kind == PLACE:
        features += PLACE_FEATURES
    return tuple(f"{feature}:{source.name}" for feature in features)
