"""Score one node as it is now, on the graph as it was read. Nothing else is read, and no model is trained."""

from dataclasses import replace

import numpy as np
import torch

from kg_neo4j.completion.model import Embedded, Fitted
from kg_neo4j.completion.scorer import Scorer
from kg_neo4j.completion.warm_start import warm_start_embedding
from kg_neo4j.graph.change import Change
from kg_neo4j.graph.graph import Graph
from kg_neo4j.graph.properties import Properties
from kg_neo4j.runtime.arrays import distinct, find, inserted
from kg_neo4j.training.table import Table
lazy from kg_neo4j.properties.one_node import with_spare_node

NEGATIVES = 1_000


def with_spare(fitted: Fitted) -> Fitted:
    """With one more node at the end, which has no edges. It can stand for any node that the model does not know."""
    graph = fitted.graph
    graph = replace(
        graph,
        identity=np.append(graph.identity, np.iinfo(np.uint64).max),
        label_set=np.pad(graph.label_set, (0, 1)),
        ids=None,
        accepted=graph.accepted[:0],
        properties=with_spare_node(graph.properties) if len(graph.properties.stamps) else graph.properties,
    )
    nodes = Table(torch.nn.functional.pad(fitted.embedding.nodes.weights.cpu(), (0, 0, 0, 1)))
    embedding = replace(fitted.embedding, nodes=nodes, relations=Table(fitted.embedding.relations.weights.cpu()))
    confirmed = distinct(graph.pack(*fitted.graph.unpack(fitted.scale.confirmed).T))
    return replace(fitted, graph=graph, embedding=embedding, scale=replace(fitted.scale, confirmed=confirmed))


def changed(
    scorer: Scorer, removed: np.ndarray, added: np.ndarray, label_set: np.ndarray, properties: Properties
) -> Scorer:
    """On the graph with a few edges more and less. What has been learnt stays."""
    graph = replace(scorer.graph, label_set=label_set, properties=properties)
    adjacency = scorer.adjacency
    keys = scorer.graph.keys
    if len(removed):
        kept = np.ones(len(keys), bool)
        kept[find(keys, graph.pack(*removed.T))] = False
        graph = graph.select(kept)
        keys = keys[kept]
        adjacency = adjacency.without(removed)
    if len(added):
        added = graph.unpack(np.sort(graph.pack(*added.T)))
        places = np.searchsorted(keys, graph.pack(*added.T))
        weights = None if graph.weights is None else np.insert(graph.weights, places, 0)
        triples = inserted(graph.triples, places, added)
        graph = replace(graph, triples=triples, weights=weights)
        keys = inserted(keys, places, graph.pack(*added.T))
        adjacency = adjacency.with_edges(added)
    vars(graph).update(keys=keys, counts=scorer.graph.counts)

    old = scorer.evidence
    context = replace(old.context, graph=graph, adjacency=adjacency, schema=replace(scorer.schema, graph=graph))
    evidence = old.moved_to(context, np.concatenate([removed, added]))
    vars(evidence)["domains"] = old.domains.asking(np.unique(added[:, ::2]))
    return Scorer(replace(scorer.fitted, graph=graph, predictions=scorer.fitted.predictions[:0]), evidence)


def fit_spare(scorer: Scorer, edges: np.ndarray) -> None:
    """Give the spare node, in place, the vector that fits these edges of its own."""
    fitted = scorer.fitted
    graph = scorer.graph
    context = scorer.evidence.context
    nodes = distinct(np.append(edges[:, ::2], np.random.default_rng(0).integers(graph.n_nodes, size=NEGATIVES)))

    def part(nodes: np.ndarray, triples: np.ndarray) -> Graph:
        own = Graph(triples, graph.types, graph.identity[nodes], graph.label_set[nodes], graph.label_sets)
        return own.with_triples(own.unpack(distinct(own.keys)))

    triples = np.stack([find(nodes, edges[:, 0]), edges[:, 1], find(nodes, edges[:, 2])], 1)
    before = part(nodes[:-1], triples[:0])
    known = replace(fitted.embedding, nodes=Table(fitted.embedding.nodes.gather(nodes[:-1])))
    model = Embedded(before, fitted.training, replace(fitted.recipe, groups=1), known)
    vector = warm_start_embedding(model, Change(before, part(nodes, triples)), only_new=True).nodes.weights[-1]
    fitted.embedding.nodes.weights[-1] = vector
    context.directions[-1] = torch.nn.functional.normalize(vector @ context.axes, dim=0).numpy()
