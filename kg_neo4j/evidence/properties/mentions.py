"""Whether one end's value names the other end: a foreign key, or a name in a text."""

from collections.abc import Iterator
from typing import Self

import numpy as np

from kg_neo4j.evidence.base import Block, EvidenceSource, Features, LinkQueries, Proposals, on_head, on_tail
from kg_neo4j.evidence.context import EvidenceContext
from kg_neo4j.evidence.reasons import CASES, DETAILS, HELD, ReasonKind, Reasons, no_reasons
from kg_neo4j.graph.properties import REFERENCE
from kg_neo4j.runtime.arrays import spans

FEATURES = ("mentions", "mention_rarity", "mentioned")
"""How often this end names the other, 1 over how many nodes do, and how many nodes this end names."""
MOST_SUGGESTED = 30
HEAD_NAMES = ReasonKind(
    9, "mention", on_head(FEATURES[:2]), lambda reason: f"the `{reason.property}` of (a) names (b)", "values"
)
TAIL_NAMES = ReasonKind(
    10, "mention", on_tail(FEATURES[:2]), lambda reason: f"the `{reason.property}` of (b) names (a)", "values"
)


class Mentions(EvidenceSource):
    reason_kinds = (HEAD_NAMES, TAIL_NAMES)

    def __init__(self, context: EvidenceContext) -> None:
        self.context = context
        used = enumerate(context.graph.properties.used)
        self._used = {number: each for number, each in used if each.kind == REFERENCE}
        self.features = tuple(f"{name}:{each.name}" for each in self._used.values() for name in FEATURES)
        for each in self._used.values():
            if not each.memo:
                rarity = 1 / np.maximum(np.bincount(each.columns, minlength=each.width), 1)
                each.memo.update(rarity=rarity, named_by=each.matrix.T.tocsr())

    def moved_to(self, context: EvidenceContext, changed: np.ndarray) -> Self:
        return type(self)(context)

    def propose(self, queries: LinkQueries) -> Iterator[Proposals]:
        for each in self._used.values():
            for is_naming, matrix in ((True, each.matrix), (False, each.memo["named_by"])):
                starts = matrix.indptr[queries.nodes]
                rows, cells = spans(starts, np.minimum(matrix.indptr[queries.nodes + 1], starts + MOST_SUGGESTED))
                others = matrix.indices[cells]
                yield Proposals.of(rows, others, each.memo["rarity"][others if is_naming else queries.nodes[rows]])

    def describe(self, block: Block, out: Features) -> None:
        nodes, _, others = block.edges
        for each in self._used.values():
            counts = each.matrix[nodes, others]
            columns = counts, (counts > 0) * each.memo["rarity"][others], each.starts[nodes + 1] - each.starts[nodes]
            out[tuple(f"{name}:{each.name}" for name in FEATURES)] = np.stack(columns, 1)

    def explain(self, kind: ReasonKind, triples: np.ndarray, most: int) -> Reasons:
        ends = triples[:, ::2].T if kind is HEAD_NAMES else triples[:, ::-2].T
        counts = np.stack([each.matrix[*ends] for each in self._used.values()])
        rows = no_reasons(len(triples))
        rows[:, HELD] = rows[:, CASES] = counts.max(0)
        rows[:, DETAILS.start] = np.array(list(self._used))[counts.argmax(0)]
        return Reasons.one_each(kind, rows, np.empty((len(triples), 0, 3), np.int32))
