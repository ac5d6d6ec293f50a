"""What large graphs get, tried on small ones by lowering the sizes at which it begins."""

import numpy as np
import pytest
import torch
from planted import company

from kg_neo4j.engines.regions import train_on_queries
from kg_neo4j.evidence import top_k
from kg_neo4j.evidence.context import EvidenceContext
from kg_neo4j.evidence.domains import Domains
from kg_neo4j.graph.adjacency import Adjacency, as_triples
from kg_neo4j.graph.graph import Graph
from kg_neo4j.graph.schema import Schema
from kg_neo4j.runtime.progress import Budget, silent
from kg_neo4j.settings import Training
from kg_neo4j.training import hyperparameters as recipe
from kg_neo4j.training.metrics import filtered_ranks, metrics
from kg_neo4j.training.trainer import Trainer


@pytest.fixture(scope="module")
def town():
    return company(teams=240)


@pytest.fixture
def indexed(monkeypatch):
    monkeypatch.setattr(top_k, "LARGE_POOL", 2_000)
    monkeypatch.setattr(top_k, "MANY_QUERIES", 1)


@pytest.mark.parametrize("model", ["complex", "transe", "transh", "query2box"])
def test_the_index_finds_what_scoring_every_node_finds(town, indexed, model):
    graph = town.tables().graph()[0]
    chosen = recipe.choose(graph, Training(model=model, dim=30, epochs=4))
    embedding, adjacency = Trainer(graph, chosen, 0, torch.device("cpu")).train(graph, Budget()), Adjacency.of(graph)
    context = EvidenceContext(graph, adjacency, Schema.of(graph, adjacency), embedding)
    domains = Domains(context.schema, adjacency, adjacency.degrees > 0)
    relation = 2 * graph.types.index("FRIEND")
    nodes = domains.asked(relation)
    nodes = nodes[np.argsort(adjacency.count_neighbours(nodes, relation))]
    answerers = top_k.TopK(context, domains, exact=True), top_k.TopK(context, domains)
    exact, quick = (each(relation, nodes, np.full(len(nodes), 4)) for each in answerers)
    assert answerers[1]._indexes
    triples = [as_triples(nodes[each.rows], np.full(len(each.rows), relation), each.nodes) for each in (exact, quick)]
    assert context.schema.admits(triples[1], graph, adjacency).all()
    assert np.isin(*(graph.pack(*each.T) for each in (triples[0][::4], triples[1]))).mean() > 0.75
    assert np.median(abs(exact.summaries - quick.summaries), 0).max() < 0.3


@pytest.mark.parametrize("model", ["complex", "transh", "query2box"])
@pytest.mark.parametrize("asked", [3, 150])
def test_a_pool_scores_the_same_in_tiles(world, monkeypatch, model, asked):
    graph = world.tables().graph()[0]
    trained = Trainer(graph, recipe.choose(graph, Training(model=model, dim=8, epochs=1)), 0, torch.device("cpu"))
    learnt = trained.train(graph, Budget())

    def scores():
        pools = None, np.arange(1, graph.n_nodes, 5)
        return [torch.cat([each for _, each in learnt.blocks(np.arange(asked), 1, pool)]) for pool in pools]

    whole = scores()
    monkeypatch.setattr("kg_neo4j.training.embedding.NUMBERS_A_TILE", 8 * 7)
    monkeypatch.setattr("kg_neo4j.training.embedding.SCORES_A_BLOCK", 1)
    torch.testing.assert_close(scores(), whole, atol=1e-3, rtol=1e-3)


def test_boxes_learn_in_many_small_batches(town, monkeypatch):
    monkeypatch.setattr(recipe, "THOROUGH_NODES", 300)
    graph, ids = town.tables().graph()
    model = train_on_queries(graph, Training(model="query2box", epochs=15), silent)
    assert model.recipe.groups > 1
    hidden = [(ids.get_loc(a), 2 * graph.types.index(name), ids.get_loc(b)) for a, name, b in sorted(town.hidden)]
    whole = Graph.build(
        np.vstack([graph.triples, np.array(hidden) // [1, 2, 1]]), graph.types, graph.identity, [()] * len(ids)
    )[0]
    assert metrics(filtered_ranks(model.embedding, np.array(hidden), Adjacency.of(whole)))["hits_at_10"] > 0.5
