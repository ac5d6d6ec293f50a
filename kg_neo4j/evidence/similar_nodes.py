"""Whether the nodes most like one end, by their shared neighbours or by their embeddings, have the edge."""

from typing import Self

import numpy as np

from kg_neo4j.evidence.base import Block, DirectedEdges, EvidenceSource, Features, on_head, on_tail
from kg_neo4j.evidence.context import EvidenceContext
from kg_neo4j.evidence.reasons import CASES, HELD, Reason, ReasonKind, Reasons, no_reasons
from kg_neo4j.graph.adjacency import as_triples
lazy from kg_neo4j.evidence.kernels import similarity

NEAREST = 10
VOTE_FEATURES = ("votes", "close_votes", "closest_voter", "vote_share", "close_vote_share")
SIMILARITY_FEATURES = (
    *VOTE_FEATURES, "mirror_votes", "voters", "peer_fill", "similarity", "closest_peer", "common", "rare_common",
    "same_kind", "other_fill",
)  # fmt: skip
COSINE_FEATURES = ("best_likeness", "mean_likeness")


def _text(reason: Reason, like: str, end: str) -> str:
    return f"{reason.held} of the {reason.cases} nodes most like {like} have this edge {end}"


LIKE_HEAD = ReasonKind(4, "similar nodes", on_head(VOTE_FEATURES), lambda each: _text(each, "(a)", "to (b)"), "nodes")
LIKE_TAIL = ReasonKind(5, "similar nodes", on_tail(VOTE_FEATURES), lambda each: _text(each, "(b)", "from (a)"), "nodes")


class SimilarNodes(EvidenceSource):
    features = SIMILARITY_FEATURES + COSINE_FEATURES
    reason_kinds = (LIKE_HEAD, LIKE_TAIL)

    def __init__(self, context: EvidenceContext) -> None:
        self.context = context
        self._weighting = similarity.Weighting.of(context.adjacency, context.effort)
        self._directions = context.directions

    def moved_to(self, context: EvidenceContext, changed: np.ndarray) -> Self:
        moved = super().moved_to(context, changed)
        moved._weighting = self._weighting.moved_to(context.adjacency, changed)
        return moved

    def describe(self, block: Block, out: Features) -> None:
        adjacency = self.context.adjacency
        classes = self.context.schema.node_class, self.context.schema.n_classes
        with self.context.zeros.borrow() as zeros:
            out.fill(
                SIMILARITY_FEATURES, similarity.describe, adjacency, self._weighting, zeros, *classes, *block.edges
            )
        out.fill(COSINE_FEATURES, similarity.describe_cosines, adjacency, self._directions, *block.edges)

    def explain(self, kind: ReasonKind, triples: np.ndarray, most: int) -> Reasons:
        edges = DirectedEdges.from_heads(triples) if kind is LIKE_HEAD else DirectedEdges.from_tails(triples)
        nodes, indices = np.unique(edges.nodes, return_inverse=True)
        nearest = np.full((len(nodes), NEAREST), -1, np.int32)
        with self.context.zeros.borrow() as zeros:
            similarity.nearest(self.context.adjacency, self._weighting, zeros, nodes, nearest)
        voters = nearest[indices]
        steps = np.stack(np.broadcast_arrays(voters, edges.relations[:, None], edges.others[:, None]), -1)
        stored = self.context.graph.has(as_triples(*steps.reshape(-1, 3).T)).reshape(-1, NEAREST)
        votes = stored & (voters >= 0) & self.context.graph.properties.may_show(triples, steps)
        rows = no_reasons(len(triples))
        rows[:, HELD] = votes.sum(1)
        rows[:, CASES] = (voters >= 0).sum(1)
        return Reasons.one_each(kind, rows, np.where(votes[..., None], steps, -1))
