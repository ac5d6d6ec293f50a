"""Predict for nodes that have no edges, from what is popular and from their properties.

The main ranker learns from single held-out edges, so it never meets such a node. This one learns from whole nodes
that lose all their edges.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kg_neo4j.completion.anchoring.scale import per_stored
from kg_neo4j.completion.candidates.generate import Candidates, admitted, suggest
from kg_neo4j.completion.checks import FEWEST_EXAMPLES
from kg_neo4j.completion.ranking.attribution import Explainer
from kg_neo4j.completion.ranking.features import FeatureBuilder
from kg_neo4j.completion.ranking.ranker import Examples, Ranker, assign_networks, fit_ranker
from kg_neo4j.evidence.base import Breadth, LinkQueries
from kg_neo4j.evidence.degrees import POPULAR
from kg_neo4j.evidence.domains import Domains
from kg_neo4j.evidence.reasons import CASES, HELD, KIND, NO_REASON, Evidence, no_reasons
from kg_neo4j.evidence.registry import WITHOUT_EDGES, EvidenceSet
from kg_neo4j.graph.adjacency import Adjacency
from kg_neo4j.graph.relations import backward, forward, inverse, type_of
from kg_neo4j.runtime.arrays import find, grouped
from kg_neo4j.runtime.hashing import uniform
from kg_neo4j.runtime.progress import Budget, silent
from kg_neo4j.settings import ASSUMED_MISSING

BREADTH = Breadth(embedding=0, others=32, popular=12)
FOLD_SHARE = 0.1
NODES_LEARNT_FROM = 2_000
MOST_STEPS = 500
MOST_RELATIONS = 24
"""A node is asked for the relations that are commonest in its class."""
MOST_FOR_EACH_LINKED = 2
"""A class with more nodes that lack edges than this, for each that has some, is not meant to have them."""
NODES_AT_ONCE = 5_000
LISTED_FROM = 0.02


@dataclass(frozen=True)
class ColdStart:
    ranker: Ranker
    features: list[str]


class ColdScorer:
    def __init__(self, evidence: EvidenceSet, model: ColdStart | None) -> None:
        """Without a `model`, it goes by popularity alone."""
        self._context = context = evidence.context
        self._evidence = EvidenceSet(context, [each for each in evidence.sources if isinstance(each, WITHOUT_EDGES)])
        self._model = model
        self._is_cold = context.adjacency.degrees == 0
        self.describe = FeatureBuilder(self._evidence, model.features if model else None)

    def concerns(self, triples: np.ndarray) -> np.ndarray:
        """A mask of the edges with an end that has no edges."""
        return self._is_cold[triples[:, ::2]].any(1)

    @cached_property
    def domains(self) -> Domains:
        return Domains(self._context.schema, self._context.adjacency, np.ones_like(self._is_cold))

    def suggest(self, keys: np.ndarray, top: int = 0) -> np.ndarray:
        """The edges that could answer these queries."""
        breadth = replace(BREADTH, others=max(BREADTH.others, top), popular=max(BREADTH.popular, top + 3))
        queries = LinkQueries.of(keys, self._context.adjacency, self.domains, breadth)
        return admitted(self._context, suggest(self._evidence, queries).triples)

    def queries_of(self, nodes: np.ndarray) -> np.ndarray:
        adjacency = self._context.adjacency
        keys, counts = self._usual
        classes, relations = np.divmod(keys, adjacency.n_relations)
        found = [np.empty(0, np.int64)]
        for own, rows in grouped(self._context.schema.node_class[nodes]):
            commonest = relations[classes == own][np.argsort(-counts[classes == own], kind="stable")[:MOST_RELATIONS]]
            found.append(adjacency.query_keys(nodes[rows, None], commonest).ravel())
        return np.concatenate(found)

    def likely(self) -> np.ndarray:
        """For the whole graph."""
        if not self._is_cold.any():
            return self._context.graph.triples[:0]
        linked, cold = self._class_sizes
        nodes = np.flatnonzero(self._is_cold & (cold <= MOST_FOR_EACH_LINKED * linked)[self._context.schema.node_class])
        parts = []
        for some in np.array_split(nodes, 1 + len(nodes) // NODES_AT_ONCE):
            triples = self.suggest(self.queries_of(some))
            parts.append(triples[self.chances(triples) >= LISTED_FROM])
        return np.concatenate(parts)

    def chances(self, triples: np.ndarray) -> np.ndarray:
        """Of each edge, if its end without edges is like the other nodes of its class."""
        log_odds = self.log_prior(triples)
        if self._model and len(triples):
            log_odds = log_odds + self._model.ranker.score(self.features(triples), triples[:, 1])
        return 1 / (1 + np.exp(-log_odds.clip(-30, 30)))

    def log_odds(self, triples: np.ndarray, assumed: np.ndarray) -> np.ndarray:
        """Of `Predictions.odds`. Only so many of the nodes without edges can be missing them as the share allows."""
        if not len(triples):
            return np.empty(0)
        linked, cold = self._class_sizes
        classes = self._context.schema.node_class[self._cold_ends(triples)[0]]
        # Held-out edges may show that linked nodes miss little, but that says nothing of these.
        could_miss = np.minimum(per_stored(ASSUMED_MISSING) * linked / np.maximum(cold, 1), 1)
        factor = (could_miss * self._fullness)[classes] / assumed
        return np.log(self.chances(triples) * factor + 1e-12)

    def features(self, triples: np.ndarray) -> np.ndarray:
        return self.describe(Candidates(triples, np.empty(0, np.int64), np.empty((0, 0))))

    def log_prior(self, triples: np.ndarray) -> np.ndarray:
        """The log odds that a node of the class has this edge."""
        adjacency = self._context.adjacency
        nodes, relations, others = self._cold_ends(triples)
        classes = self._context.schema.node_class[nodes]
        keys, counts = self._usual
        of_class = np.append(counts, 0)[find(keys, adjacency.query_keys(classes, relations))] + 0.1
        having = adjacency.count_neighbours(others, inverse(relations)) + 0.3
        in_all = self._context.graph.counts[type_of(relations)] + 1
        chance = (having * of_class / in_all / (self._class_sizes[0][classes] + 2)).clip(max=0.98)
        return np.log(chance / (1 - chance))

    def reasons(self, triples: np.ndarray) -> np.ndarray:
        reasons = self._explainer.short(triples, self.features(triples)) if self._model else no_reasons(len(triples))
        _, relations, others = self._cold_ends(triples)
        rows = reasons[:, KIND] == NO_REASON
        reasons[rows, KIND] = POPULAR.code
        reasons[rows, HELD] = self._context.adjacency.count_neighbours(others[rows], inverse(relations[rows]))
        reasons[rows, CASES] = reasons[rows, HELD]
        return reasons

    def explain(self, triple: np.ndarray) -> list[Evidence]:
        found = self._explainer.full(triple, self.features(triple[None])[0]) if self._model else []
        return found or [Evidence(POPULAR, self.reasons(triple[None])[0], np.empty((0, 3), np.int32))]

    @cached_property
    def _explainer(self) -> Explainer:
        assert self._model
        return Explainer(self._evidence, self._model.ranker, self._model.features)

    def _cold_ends(self, triples: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each edge as the node, relation and other end that an end without edges sees."""
        heads, types, tails = triples.T
        from_head = self._is_cold[heads]
        relations = np.where(from_head, forward(types), backward(types))
        return np.where(from_head, heads, tails), relations, np.where(from_head, tails, heads)

    @cached_property
    def _usual(self) -> tuple[np.ndarray, np.ndarray]:
        """The sorted keys of a class and a relation, and the edges of each."""
        adjacency = self._context.adjacency
        of_class = adjacency.query_keys(self._context.schema.node_class[adjacency.node], adjacency.relation)
        keys, rows = np.unique(of_class, return_inverse=True)
        return keys, np.bincount(rows, adjacency.sizes)

    @cached_property
    def _class_sizes(self) -> tuple[np.ndarray, np.ndarray]:
        """Each class's nodes with edges, and without."""
        schema = self._context.schema
        cold = np.bincount(schema.node_class, self._is_cold, schema.n_classes)
        return np.bincount(schema.node_class, minlength=schema.n_classes) - cold, cold

    @cached_property
    def _fullness(self) -> np.ndarray:
        """For each class, how many edges its nodes without any are likely to miss, for each that the others have.

        Where edges are missing at random, some nodes have lost the few that they had. The numbers of nodes with one
        edge, two edges and so on tell how many (Good and Toulmin, 1956).
        """
        schema = self._context.schema
        degrees = self._context.adjacency.degrees
        linked, cold = self._class_sizes
        odds = per_stored(ASSUMED_MISSING)
        edges_lost = np.bincount(schema.node_class, degrees == 1, schema.n_classes) * odds
        terms = np.where(degrees > 0, -((-odds) ** degrees.clip(max=9)), 0)
        by_chance = np.bincount(schema.node_class, terms, schema.n_classes).clip(1e-6)
        share_by_chance = np.where(3 * cold >= by_chance, np.minimum(by_chance / np.maximum(cold, 1), 1), 0)
        usual = np.bincount(schema.node_class, degrees, schema.n_classes).clip(1) / np.maximum(linked, 1)
        return 1 - share_by_chance * (1 - np.minimum(np.maximum(edges_lost / by_chance, 1) / usual, 1))


def fit_cold_start(evidence: EvidenceSet, seed: int, budget: Budget) -> ColdStart | None:
    """`None` if there are no properties to learn from."""
    context = evidence.context
    graph = context.graph
    kinds = [type(source) for source in evidence.sources if isinstance(source, WITHOUT_EDGES)]
    if len(kinds) == 1:
        return None
    is_linked = context.adjacency.degrees > 0
    share = min(FOLD_SHARE, NODES_LEARNT_FROM / is_linked.sum())
    fold_of_node = np.where(is_linked, uniform(seed, graph.identity) // share, -1)
    parts = []
    for fold in range(int(min(round(NODES_LEARNT_FROM / share / is_linked.sum()), 1 / FOLD_SHARE))):
        is_held = fold_of_node == fold
        rest = graph.select(~is_held[graph.triples[:, ::2]].any(1))
        own = replace(context, graph=rest, adjacency=Adjacency.of(rest), schema=replace(context.schema, graph=rest))
        scorer = ColdScorer(EvidenceSet.of(own, kinds), None)
        triples = scorer.suggest(scorer.queries_of(np.flatnonzero(is_held)))
        parts.append((triples, scorer.features(triples), scorer.log_prior(triples)))
    triples, features, offsets = map(np.concatenate, zip(*parts, strict=True))
    is_true = graph.has(triples)
    if is_true.sum() < FEWEST_EXAMPLES:
        return None
    examples = Examples(features, triples[:, 1], is_true, offsets, assign_networks(graph, triples, seed))
    return ColdStart(fit_ranker(examples, graph.n_types, seed, budget, silent, MOST_STEPS), scorer.describe.names)
