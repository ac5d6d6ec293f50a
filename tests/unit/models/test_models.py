"""The contract that every registered model keeps, each score's formula, and the patterns that each can express."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hardware import DEVICES
from planted import company, unlabelled
from shortcuts import learn_less

import kg_neo4j
from kg_neo4j.completion.fit import Completion
from kg_neo4j.datasets.splits import make_split
from kg_neo4j.errors import InputError
from kg_neo4j.graph.adjacency import Adjacency, both_ways
from kg_neo4j.graph.expressiveness import EXPRESSES
from kg_neo4j.models import MODELS, boxes, rotate, transr
from kg_neo4j.runtime.progress import Budget
from kg_neo4j.settings import Training
from kg_neo4j.training.embedding import Embedding
from kg_neo4j.training.hyperparameters import choose
from kg_neo4j.training.metrics import filtered_ranks, held_out_quality, metrics
from kg_neo4j.training.table import Gradient, Penalty, Table
from kg_neo4j.training.trainer import Trainer
from kg_neo4j.workspace import formats

DIM = 6
VARIANTS = [
    (name, norm) for name, model in MODELS.items() for norm in ((1, 2) if model.distance and model.multiplies else (2,))
]


def as_complex(row):
    return row[: DIM // 2] + 1j * row[DIM // 2 :]


def flattened(vector, normal):
    return vector - normal * (vector @ normal) / (normal @ normal)


def matrix(row):
    return np.eye(DIM) + transr.STIFFNESS * row[DIM:].reshape(DIM, DIM)


def box_distance(low, high, point):
    nearest = point.clip(low, high)
    return abs(point - nearest).sum() + boxes.INSIDE * abs(nearest - (low + high) / 2).sum()


FORMULAS = {
    "transe": lambda h, r, t, p: -np.linalg.norm(h + r - t, p),
    "transh": lambda h, r, t, p: (
        -np.linalg.norm(flattened(h, r[DIM:]) + flattened(r[:DIM], r[DIM:]) - flattened(t, r[DIM:]), p)
    ),
    "transr": lambda h, r, t, p: -np.linalg.norm(matrix(r) @ h + r[:DIM] - matrix(r) @ t, p),
    "gqe": lambda h, r, t, p: -np.linalg.norm(h + r - t, p),
    "query2box": lambda h, r, t, p: -box_distance(h + r[:DIM] - abs(r[DIM:]), h + r[:DIM] + abs(r[DIM:]), t),
    "distmult": lambda h, r, t, p: np.sum(h * r * t),
    "complex": lambda h, r, t, p: np.sum(as_complex(h) * as_complex(r) * as_complex(t).conj()).real,
    "rotate": lambda h, r, t, p: -np.linalg.norm(as_complex(h) * np.exp(1j * rotate.RADIANS * r) - as_complex(t), p),
}


def drawn(name, norm=2, inverses=True):
    """An embedding of 5 nodes and 3 types, with random rows."""
    model, generator = MODELS[name](DIM, norm), torch.Generator().manual_seed(0)
    width = model.start_relations(torch.ones(6, DIM)).shape[1]
    rows = [torch.randn(*shape, generator=generator) for shape in ((5, DIM), (6 if inverses else 3, width))]
    return Embedding(model, Table(rows[0]), Table(rows[1]), inverses)


def all_scores(embedding, relation):
    return torch.cat([scores for _, scores in embedding.blocks(np.arange(5), relation)]).numpy()


def trained(graph, device="cpu", quality=None, **settings):
    trainer = Trainer(graph, choose(graph, Training(**settings)), 0, torch.device(device))
    trainer.train(graph, Budget(), quality=quality)
    return trainer


@pytest.fixture(scope="module")
def split():
    world = company(teams=12, hide=0)
    return make_split(replace(world, edges=[edge for edge in world.edges if edge[1] != "PAID"]).tables().graph()[0], 0)


def mrr(split, embedding):
    return metrics(filtered_ranks(embedding, both_ways(split.test), Adjacency.of(split.whole)))["mrr"]


@pytest.mark.parametrize(("name", "norm"), VARIANTS)
def test_scores_follow_the_formula(name, norm):
    embedding = drawn(name, norm)
    nodes, row = embedding.nodes.weights.numpy(), embedding.relations.weights[3].numpy()
    expected = np.array([[FORMULAS[name](h, row, t, norm) for t in nodes] for h in nodes])
    heads, tails = np.indices((5, 5)).reshape(2, -1)
    assert all_scores(embedding, 3) == pytest.approx(expected, abs=2e-3)
    assert embedding.score(heads, np.full(25, 3), tails) == pytest.approx(expected.ravel(), abs=1e-4)


@pytest.mark.parametrize(("name", "norm"), VARIANTS)
def test_the_fused_gradients_are_those_of_the_plain_score(name, norm):
    model, generator = MODELS[name](DIM, norm), torch.Generator().manual_seed(1)
    queries, candidates = (torch.randn(2, size, DIM, generator=generator) for size in (3, 5))
    queries = model.start(queries)
    queries = (queries + torch.rand(queries.shape, generator=generator)).requires_grad_()
    candidates.requires_grad_()
    weights = torch.rand(2, 3, 5, generator=generator) + 0.1
    fused, plain = model.compare.all(queries, candidates), model.compare.pairs(queries[:, :, None], candidates[:, None])
    torch.testing.assert_close(
        *(torch.autograd.grad(scores, (queries, candidates), weights) for scores in (fused, plain)),
        atol=1e-4,
        rtol=1e-3,
    )


def test_transh_scores_a_shared_pool_as_if_each_query_had_projected_it():
    model, generator = MODELS["transh"](DIM), torch.Generator().manual_seed(2)
    shapes = (3, DIM), (3, 2 * DIM), (4, DIM)
    heads, relation, pool = leaves = [
        torch.randn(1, *shape, generator=generator, requires_grad=True) for shape in shapes
    ]
    vectors = model.follow(model.project(heads, relation), relation)
    fused = model.against(vectors, pool, relation, torch.float32)
    plain = model.compare.pairs(vectors[:, :, None], model.project(pool[:, None], relation[:, :, None]))
    results = [
        [scores, *torch.autograd.grad(scores.exp().sum(), leaves, retain_graph=True)] for scores in (fused, plain)
    ]
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("fused", [True, False])
@pytest.mark.parametrize("parts", [1, 2])
def test_an_update_is_adagrad_with_the_cubic_penalty(parts, fused):
    generator, ids = torch.Generator().manual_seed(3), np.array([[0, 2, 0], [3, 2, 2]])
    plain = torch.randn(5, DIM, generator=generator, requires_grad=True)
    table, optimiser = Table(plain.detach().clone()), torch.optim.Adagrad([plain], lr=0.1)
    for values in torch.randn(3, 2, 3, DIM, generator=generator):
        optimiser.zero_grad()
        cubes = plain[ids[:, :2]].unflatten(-1, (parts, -1)).norm(dim=-2).pow(3).sum()
        ((plain[ids] * values).sum() + 0.6 / 3 * cubes).backward()
        optimiser.step()
        table.update([Gradient(ids, table.gather(ids), values)], Penalty(0.6, 2, parts), 0.1, fused)
    torch.testing.assert_close(table.weights, plain.detach())


def test_the_complex_product_has_the_right_gradient():
    rows = [torch.randn(2, size, DIM, dtype=torch.float64, requires_grad=True) for size in (3, 1)]
    assert torch.autograd.gradcheck(MODELS["complex"](DIM).follow, rows)


@pytest.mark.parametrize("name", MODELS)
def test_without_separate_inverses_an_edge_scores_the_same_from_both_ends(name):
    embedding = drawn(name, inverses=False)
    assert all_scores(embedding, 2) == pytest.approx(all_scores(embedding, 3).T, abs=2e-3)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("name", "norm"), VARIANTS)
def test_every_model_learns(split, name, norm, device):
    assert mrr(split, trained(split.train, device, model=name, norm=norm, epochs=10).embedding) > 0.35


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", MODELS)
def test_every_model_completes_and_reloads_on_the_cpu(name, device, tmp_path, monkeypatch):
    learn_less(monkeypatch.setattr, folds=4)
    world = company(teams=8)
    graph, ids = world.tables().graph()
    fitted = Completion(graph, Training(model=name, epochs=6, device=device)).predict()
    best = fitted.predictions.triples[:30]
    right = np.mean([world.is_hidden(ids[h], graph.types[r], ids[t]) for h, r, t in best])
    assert right > 0.5
    assert right == pytest.approx(fitted.predictions.confidence[:30].mean(), abs=0.3)
    formats.save(fitted, tmp_path)
    again = formats.load(tmp_path).embedding
    assert again.device.type == "cpu"
    assert again.score(*graph.triples.T) == pytest.approx(fitted.embedding.score(*graph.triples.T), abs=1e-3)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", ["complex", "transr", "query2box"])
def test_equal_seeds_give_equal_weights(split, name, device):
    first, second = (trained(split.train, device, model=name, epochs=1).embedding for _ in range(2))
    torch.testing.assert_close(first.state, second.state, atol=0, rtol=0)


@pytest.mark.parametrize("device", DEVICES)
def test_the_original_transe_procedure(split, device):
    embedding = trained(split.train, device, model="transe", loss="margin", epochs=40).embedding
    assert not embedding.inverses
    assert embedding.nodes.weights.norm(dim=1).cpu().numpy() == pytest.approx(1, abs=1e-4)
    assert mrr(split, embedding) > 0.25


def test_training_stops_once_the_held_out_edges_stop_gaining(split):
    quality = held_out_quality(split.train, split.valid)
    trainer = trained(split.train, quality=quality, model="complex", epochs=200)
    assert trainer.steps * trainer.recipe.batch < 0.5 * 200 * 2 * len(split.train.triples)
    assert mrr(split, trainer.embedding) > 0.5


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": "rotat"}, "Did you mean 'rotate'"),
        ({"model": "complex", "dim": 7}, "an even number"),
        ({"model": "transr", "dim": 2000}, "up to"),
        ({"model": "distmult", "norm": 1}, "measures no distance"),
        ({"epochs": 0}, "--epochs is 0"),
    ],
)
def test_settings_that_cannot_work(split, settings, message):
    with pytest.raises(InputError, match=message):
        choose(split.train, Training(**settings))


def planted(pattern):
    """Stored edges, and edges to ask for, which follow from the pattern alone."""
    groups = [[f"{group}.{member}" for member in "abcde"] for group in range(60)]
    edges = {
        "symmetric": lambda a, b, *_: [(a, "R", b), (b, "R", a)],
        "antisymmetric": lambda a, b, c, *_: [(a, "R", b), (b, "R", c)],
        "inverse": lambda a, b, *_: [(a, "R", b), (b, "S", a)],
        "composition": lambda a, b, c, *_: [(a, "R", b), (b, "S", c), (a, "T", c)],
        "1-to-N": lambda a, *rest: [(a, "R", each) for each in rest],
    }[pattern]
    asked = [edges(*group)[-1] for group in groups[:10]]
    stored = [edge for group in groups for edge in edges(*group)]
    if pattern in ("antisymmetric", "1-to-N"):  # These two are about holding what is stored.
        return stored, asked
    return [edge for edge in stored if edge not in asked], asked


@pytest.mark.parametrize(
    ("name", "pattern"),
    [(name, pattern) for name in MODELS for pattern in sorted(frozenset.union(*EXPRESSES[name]))],
)
def test_a_model_learns_each_pattern_that_it_claims(name, pattern):
    stored, asked = planted(pattern)
    whole, ids = unlabelled(sorted({*stored, *asked})).tables().graph()
    questions, train = (unlabelled(edges).tables().triples(ids, whole.types) for edges in (asked, stored))
    graph = whole.with_triples(whole.unpack(np.sort(whole.pack(*train.T))))
    embedding = trained(graph, model=name, inverses=False, dim=32, epochs=70).embedding
    # Under a symmetric distance model a node is its own nearest answer, so the true one may come second.
    assert np.median(filtered_ranks(embedding, both_ways(questions), Adjacency.of(whole))) <= 2
    if pattern == "antisymmetric":
        heads, _, tails = questions.T
        assert (embedding.score(heads, heads * 0, tails) > embedding.score(tails, heads * 0, heads)).all()


def test_transe_cannot_be_symmetric_or_one_to_many():
    """Distances of an edge and its mirror add up to 2|r| or more, and two tails' to their distance apart or more."""
    embedding = drawn("transe")
    distances, nodes = -all_scores(embedding, 0), embedding.nodes.weights
    assert (distances + distances.T >= 2 * embedding.relations.weights[0].norm().item() - 1e-3).all()
    assert (distances[:, :, None] + distances[:, None] >= torch.cdist(nodes, nodes).numpy() - 1e-3).all()


def test_distmult_tells_direction_only_through_separate_inverses():
    """Every type is symmetric, so none is antisymmetric, and a type's inverse can only be that type itself."""
    shared, separate = drawn("distmult", inverses=False), drawn("distmult")
    assert all_scores(shared, 0) == pytest.approx(all_scores(shared, 0).T, abs=1e-5)
    assert all_scores(shared, 0) == pytest.approx(all_scores(shared, 1), abs=1e-5)
    assert all_scores(separate, 0) != pytest.approx(all_scores(separate, 1), abs=0.1)


@pytest.mark.parametrize("name", ["distmult", "complex", "transh"])
def test_no_row_composes_two_others(name):
    """A model composes if R(a, b) and S(b, c), both at a threshold, force T(a, c) for some row T. Here none does."""
    embedding = drawn(name)
    model, (first, second) = embedding.model, embedding.relations.weights[:2, None, None]

    def score(head, row, tail):
        return model.compare.pairs(model.follow(model.project(head, row), row), model.project(tail, row)).item()

    a = embedding.nodes.weights[None, :1]
    if name == "transh":
        # b and c may each slide along a normal. T forgives one direction, so of a plane of true c it misses some.
        def onward(node, row, slide):
            return model.follow(model.project(node, row), row) + slide * row[..., DIM:]

        ends = []
        for slides in ((0, 0), (1, 0), (0, 1)):
            b = onward(a, first, slides[0])
            ends.append(onward(b, second, slides[1]))
            assert min(score(a, first, b), score(b, second, ends[-1])) > -1e-4
        assert torch.linalg.matrix_rank(torch.cat([end - ends[0] for end in ends[1:]], 1)[0], atol=1e-3) == 2
        return
    # Scores are linear in the tail. For any T, some b and c meet both premises while T(a, c) is 0.
    for third in embedding.relations.weights[2:, None, None]:
        b = model.follow(a, first) / model.follow(a, first).square().sum()
        targets = torch.cat([model.follow(b, second), model.follow(a, third)], 1)[0]
        c = (torch.linalg.pinv(targets) @ torch.tensor([1.0, 0.0]))[None, None]
        assert [score(a, first, b), score(b, second, c), score(a, third, c)] == pytest.approx([1, 1, 0], abs=1e-3)


def test_a_users_own_model(split):
    try:

        @kg_neo4j.register("rolled")
        class Rolled(kg_neo4j.Model):
            def follow(self, source, relation):
                return source * relation.roll(1, -1)

        assert mrr(split, trained(split.train, model="rolled", epochs=10).embedding) > 0.35
        with pytest.raises(InputError, match="is taken"):
            kg_neo4j.register("transe")(Rolled)
    finally:
        del MODELS["rolled"]
