"""Path rules: how often a path of some relations ends where an edge of the asked relation does."""

from collections.abc import Iterator
from functools import partial
from typing import Self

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
    run_by_query,
)
from kg_neo4j.evidence.context import EvidenceContext, Scratch
from kg_neo4j.evidence.reasons import MAX_LENGTH, NO_REASON, Reason, ReasonKind, Reasons, arrow
from kg_neo4j.graph.relations import inverse
lazy from kg_neo4j.evidence.kernels import paths
lazy from kg_neo4j.runtime.kernels import cut, in_parallel

LENGTHS = ("1", "2", "3", "4+")
PATH_FEATURES = tuple(f"{name}_{length}" for length in LENGTHS for name in ("best_rule", "rules", "pull", "reach"))
"""For each length: the best precision, the precisions' sum, the rule score, and a random walk's chance to arrive."""
BEST = tuple(f"best_rule_{length}" for length in LENGTHS[:3])
RULE_SCORES = tuple(f"pull_{length}" for length in LENGTHS)
RELATIVE_FEATURES = ("pull_of_best", "pull_of_all")
"""The rule score as a share of each of the summaries."""


def _text(reason: Reason) -> str:
    arrows = (arrow(relation, reason.graph.types) for relation in reason.details)
    return f"(a){'()'.join(arrows)}(b) {reason.record}"


class PathRules(EvidenceSource):
    features = PATH_FEATURES + RELATIVE_FEATURES
    summaries = ("best_rule_score", "all_rule_scores")
    reason_kinds = (
        ReasonKind(1, "path", on_head(features) + on_tail(features), _text, "paths", on_head(BEST) + on_tail(BEST)),
    )

    def __init__(self, context: EvidenceContext) -> None:
        self.context = context
        settings = context.seed, context.effort
        mined = context.cache("rules", settings, lambda: paths.mine(context.adjacency, *settings)._asdict())
        self._rules = paths.Rules(**mined)
        self._paths = Scratch(partial(paths.Paths.allocate, context.adjacency, context.effort))

    def moved_to(self, context: EvidenceContext, changed: np.ndarray) -> Self:
        moved = super().moved_to(context, changed)
        if context.adjacency.degrees.max() > self.context.adjacency.degrees.max():  # Which sets the room for paths.
            moved._paths = Scratch(partial(paths.Paths.allocate, context.adjacency, context.effort))
        return moved

    def propose(self, queries: LinkQueries) -> Iterator[Proposals]:
        return in_parallel(partial(self._propose, queries), cut(queries.nodes, 2_000))

    def _propose(self, queries: LinkQueries, block: slice) -> Proposals:
        wanted = queries.breadth.from_others(queries.degrees[block])
        starts = np.append(0, np.cumsum(wanted))
        found = np.full(starts[-1], -1, np.int32)
        scores = np.zeros(starts[-1], np.float32)
        summaries = np.zeros((len(wanted), len(self.summaries)), np.float32)
        asked = queries.nodes[block], queries.relations[block]
        with self._paths.borrow() as scratch, self.context.zeros.borrow() as zeros:
            paths.suggest(self.context.adjacency, scratch, zeros, self._rules, *asked, starts, found, scores, summaries)
        answered = np.arange(block.start, block.stop)
        some = found >= 0
        return Proposals(answered.repeat(wanted)[some], found[some], np.log(scores[some]), answered, summaries)

    def describe(self, block: Block, out: Features) -> None:
        with self._paths.borrow() as scratch:
            out.fill(PATH_FEATURES, paths.describe, self.context.adjacency, scratch, self._rules, *block.edges)
        rule_score = out[RULE_SCORES].sum(1, keepdims=True)
        rivals = block.summaries[self.summaries]
        out[RELATIVE_FEATURES] = rule_score / (np.maximum(rivals, rule_score) + 1e-6) * (rivals > 0)

    def explain(self, kind: ReasonKind, triples: np.ndarray, most: int) -> Reasons:
        """A hub may cut the walk from one end short, so both ends look."""
        head_records, head_steps = self._strongest(DirectedEdges.from_heads(triples), most)
        tail_records, tail_steps = self._strongest(DirectedEdges.from_tails(triples), most)
        records = np.concatenate([head_records, tail_records], 1)
        steps = np.concatenate([head_steps, _reversed_paths(tail_steps)], 1)
        best = np.arange(len(triples))[:, None], np.argsort(-records[..., 0], 1, kind="stable")[:, :most]
        scores, counts, held, cases = np.moveaxis(records[best], -1, 0)
        codes = np.where(scores > 0, kind.code, NO_REASON)
        rows = np.concatenate([np.stack([codes, held, cases], -1), steps[best][..., 1]], -1)
        return Reasons(rows.astype(np.int32), steps[best], counts)

    def _strongest(self, edges: DirectedEdges, most: int) -> tuple[np.ndarray, np.ndarray]:
        """The records of `paths.strongest`, and the (node, relation, other) steps of a path for each."""
        size = len(edges.nodes)
        records = np.zeros((size, most, 4))
        routes = np.full((size, most, MAX_LENGTH, 2), -1, np.int32)

        def kernel(*arrays: np.ndarray) -> None:
            with self._paths.borrow() as scratch:
                paths.strongest(self.context.adjacency, scratch, self._rules, *arrays)

        run_by_query(self.context, kernel, edges, records, routes)
        relations, ends = np.moveaxis(routes, -1, 0)
        origins = np.broadcast_to(edges.nodes[:, None, None], (size, most, 1))
        steps = np.stack([np.concatenate([origins, ends[..., :-1]], -1), relations, ends], -1)
        steps[relations < 0] = -1
        return records, steps


def _reversed_paths(steps: np.ndarray) -> np.ndarray:
    """Each path from its other end."""
    starts, relations, ends = np.moveaxis(steps, -1, 0)
    turned = np.stack([ends, np.where(relations < 0, -1, inverse(relations)), starts], -1)
    lengths = (relations >= 0).sum(-1, keepdims=True)
    return np.take_along_axis(turned, (lengths - 1 - np.arange(MAX_LENGTH))[..., None], 2)
