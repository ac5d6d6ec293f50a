"""The sources of evidence, and all of them built on one graph."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kg_neo4j.evidence.base import EvidenceSource
from kg_neo4j.evidence.constant_rules import ConstantRules
from kg_neo4j.evidence.context import EvidenceContext
from kg_neo4j.evidence.degrees import Degrees
from kg_neo4j.evidence.domains import Domains
from kg_neo4j.evidence.embedding import EmbeddingScores
from kg_neo4j.evidence.path_rules import PathRules
from kg_neo4j.evidence.properties.edge_weights import EdgeWeights
from kg_neo4j.evidence.properties.mentions import Mentions
from kg_neo4j.evidence.properties.similar_values import SimilarValues
from kg_neo4j.evidence.reasons import DETAILS, KIND, Reason, ReasonKind
from kg_neo4j.evidence.similar_nodes import SimilarNodes
from kg_neo4j.evidence.similar_types import SimilarTypes
from kg_neo4j.graph.graph import Graph
from kg_neo4j.graph.relations import both_directions
from kg_neo4j.runtime.arrays import distinct, find

EMBEDDING_ALONE: list[type[EvidenceSource]] = [EmbeddingScores, Degrees]
"""For a model that is chosen by name."""
SOURCES: list[type[EvidenceSource]] = [
    *EMBEDDING_ALONE,
    PathRules,
    SimilarNodes,
    ConstantRules,
    SimilarValues,
    Mentions,
    EdgeWeights,
    SimilarTypes,
]
"""For `auto`."""
WITHOUT_EDGES = (Degrees, SimilarValues, Mentions)
"""Those that can speak for a node with no edges."""


@dataclass(frozen=True)
class EvidenceSet:
    context: EvidenceContext
    sources: Sequence[EvidenceSource]

    @classmethod
    def build(cls, context: EvidenceContext, model: str = "auto") -> EvidenceSet:
        return cls.of(context, SOURCES if model == "auto" else EMBEDDING_ALONE)

    @classmethod
    def of(cls, context: EvidenceContext, kinds: Sequence[type[EvidenceSource]]) -> EvidenceSet:
        """A source that has no features for this graph is left out."""
        sources = (kind(context) for kind in kinds)
        return cls(context, [source for source in sources if source.features])

    @cached_property
    def domains(self) -> Domains:
        """Of the nodes that have edges."""
        return Domains(self.context.schema, self.context.adjacency, self.context.adjacency.degrees > 0)

    @cached_property
    def summaries(self) -> list[str]:
        return [name for source in self.sources for name in source.summaries]

    def without(self, triples: np.ndarray) -> EvidenceSet:
        """What has been learnt, on the graph without these few edges."""
        graph = self.context.graph
        rows = distinct(find(graph.keys, graph.pack(*triples.T)))
        rows = rows[rows >= 0]
        kept = np.ones(len(graph.triples), bool)
        kept[rows] = False
        context = replace(
            self.context, graph=graph.select(kept), adjacency=self.context.adjacency.without(graph.triples[rows])
        )
        return self.moved_to(context, graph.triples[rows])

    def moved_to(self, context: EvidenceContext, triples: np.ndarray) -> EvidenceSet:
        """What has been learnt, on a graph that differs by these few edges."""
        changed = np.unique(triples[:, ::2])
        return EvidenceSet(context, [source.moved_to(context, changed) for source in self.sources])


def reason_texts(
    reasons: np.ndarray, type_ids: Sequence[int] | np.ndarray, graph: Graph, more: Sequence[ReasonKind] = ()
) -> list[str]:
    """Saved reasons in words. `type_ids` are those of the predicted edges."""
    kinds = {kind.code: kind for source in SOURCES for kind in (*source.reason_kinds, *more)}
    return [
        kinds[code].text(Reason(graph, graph.types[type_id], held, cases, [each for each in details if each >= 0]))
        for (code, held, cases, *details), type_id in zip(reasons.tolist(), type_ids, strict=True)
    ]


def renumbered(reasons: np.ndarray, types: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Saved reasons with each type's new number from `types`, and a mask of those whose types all have one."""
    codes = [kind.code for source in SOURCES for kind in source.reason_kinds if kind.shows in ("path", "paths")]
    reasons = reasons.copy()
    details = reasons[:, DETAILS]
    is_relation = np.isin(reasons[:, KIND], codes)[:, None] & (details >= 0)
    details[is_relation] = both_directions(types)[details[is_relation]]
    return reasons, ~(is_relation & (details < 0)).any(1)
