"""Hits@k and MRR of a query engine on hard answers: those that traversal finds only with the test edges."""

import gzip
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kg_neo4j.completion.fit import Completion
from kg_neo4j.datasets.splits import Split
from kg_neo4j.engines.base import Engine
from kg_neo4j.engines.regions import Regions, train_on_queries
from kg_neo4j.engines.search import Search
from kg_neo4j.errors import InputError, LearningError
from kg_neo4j.graph.adjacency import Adjacency
from kg_neo4j.graph.graph import Graph
from kg_neo4j.graph.relations import is_backward, type_of
from kg_neo4j.queries import batch
from kg_neo4j.queries.plan import relations_of
from kg_neo4j.queries.sampler import SHAPES, Sampler
from kg_neo4j.queries.tree import BACKWARD, FORWARD, All, Either, Nodes, Query, Step, nodes
from kg_neo4j.runtime.arrays import distinct
from kg_neo4j.runtime.progress import Budget, Progress
from kg_neo4j.settings import Training
from kg_neo4j.training.metrics import metrics

SAMPLED_A_SHAPE = 500
TRIES = 20


@dataclass(frozen=True)
class Case:
    shape: str
    query: Query
    hard: np.ndarray


@dataclass(frozen=True)
class QueryEvaluation:
    """`shapes` has a row of metrics for each shape, and `overall` their means."""

    overall: dict[str, Any]
    shapes: pd.DataFrame


def _anchor(node: int) -> Nodes:
    return nodes(number=node)


def traverse(graph: Graph, adjacency: Adjacency, query: Query) -> np.ndarray:
    """The answers to a query whose anchors are node numbers, as plain sets."""
    parts = [traverse(graph, adjacency, child) for child in query.children]
    match query:
        case Nodes():
            return np.array([query.wanted["number"]])
        case Step():
            return distinct(adjacency.neighbours(parts[0], *relations_of(query, graph.types))[1])
    return reduce(np.intersect1d if isinstance(query, All) else np.union1d, parts)


def _before_test(split: Split) -> Adjacency:
    """Train and valid, less the edges of nodes that train lacks."""
    train = split.train
    valid = split.valid[(Adjacency.of(train).degrees[split.valid[:, ::2]] > 0).all(1)]
    return Adjacency.of(train.with_triples(train.unpack(distinct(np.append(train.keys, train.pack(*valid.T))))))


def read_cases(path: Path, split: Split) -> list[Case]:
    """From one file of JSON lines, or from a folder's `test-*.jsonl` files, gzipped or not."""
    files = [path] if path.is_file() else sorted(path.glob("test-*.jsonl*"))
    numbers = {name: number for number, name in enumerate(split.names)}
    cases = []
    for file in files:
        line = 0
        try:
            with (gzip.open if file.suffix.lower() == ".gz" else open)(file, "rt", encoding="utf-8-sig") as stream:
                for line, text in enumerate(stream, 1):  # noqa: B007
                    if text.strip() and (row := json.loads(text))["hard"]:
                        cases.append(_case(row, numbers, split.whole.types))
        except (OSError, EOFError, ValueError, KeyError, TypeError) as error:
            cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else error
            raise InputError(
                f"{file}, line {line} is not a query on this folder's nodes and types ({cause})."
            ) from None
    if not cases:
        raise InputError(f"{path} holds no queries. Name a folder of test-SHAPE.jsonl files, or one such file.")
    return cases


def _case(row: dict[str, Any], numbers: dict[str, int], types: Sequence[str]) -> Case:
    def along(query: Query, steps: list[dict[str, Any]]) -> Query:
        for step in steps:
            if step["relation"] not in types:
                raise KeyError(step["relation"])
            query = Step(query, (step["relation"],), BACKWARD if step["inverse"] else FORWARD)
        return query

    branches = [along(_anchor(numbers[each["anchor"]]), each["path"]) for each in row["branches"]]
    combined = Either.of(branches) if row.get("combine") == "or" else All.of(branches)
    hard = np.unique([numbers[name] for name in row["hard"]])
    return Case(row["shape"], along(combined, row.get("then", [])), hard)


def as_tree(queries: batch.Query, row: int, types: Sequence[str], join: type[All | Either] = All) -> Query:
    """One of a sampled batch."""
    match queries:
        case batch.Anchor(anchors):
            return _anchor(int(anchors[0, row]))
        case batch.Follow(source, relations):
            relation = int(relations[0, row])
            direction = BACKWARD if is_backward(relation) else FORWARD
            return Step(as_tree(source, row, types, join), (types[type_of(relation)],), direction)
        case batch.And(parts):
            return join.of([as_tree(part, row, types, join) for part in parts])


def sample_cases(split: Split, seed: int) -> list[Case]:
    whole = Adjacency.of(split.whole)
    before = _before_test(split)
    sampler = Sampler(whole, np.random.default_rng(seed))

    def cases(shape: str) -> Iterator[Case]:
        queries, _ = sampler.draw(shape, SAMPLED_A_SHAPE * TRIES)
        seen: set[str] = set()
        for row in range(SAMPLED_A_SHAPE * TRIES):
            query = as_tree(queries, row, split.whole.types, Either if "u" in shape else All)
            repeats = any(len(set(map(repr, part.children))) < len(part.children) for part in query.walk())
            if repeats or repr(query) in seen:
                continue
            hard = np.setdiff1d(traverse(split.whole, whole, query), traverse(split.whole, before, query), True)
            if len(hard):
                seen.add(repr(query))
                yield Case(shape, query, hard)

    found = [case for shape in SHAPES for case in islice(cases(shape), SAMPLED_A_SHAPE)]
    if not found:
        raise LearningError("No query has an answer that needs a held-out edge. Add more relationships.")
    return found


def evaluate(split: Split, queries: Path | None, name: str, training: Training, progress: Progress) -> QueryEvaluation:
    cases = read_cases(queries, split) if queries else sample_cases(split, training.seed)
    clock = Budget()
    engine: Engine
    if name == "search":
        engine = fit_search(split, training, progress)
    else:
        engine = regions = Regions(train_on_queries(split.train, training, progress))
        if regions.model.embedding.network is None:
            cases = [case for case in cases if not any(isinstance(part, All) for part in case.query.walk())]
    seconds = round(clock.elapsed, 2)
    shapes = measure(engine, split, cases, progress)
    return QueryEvaluation({"engine": name, **shapes.drop(columns="queries").mean(), "train_seconds": seconds}, shapes)


def fit_search(split: Split, training: Training, progress: Progress) -> Search:
    """The edges that are unlike valid's count as accepted, which no fold holds out."""
    train = split.train
    accepted = np.union1d(train.accepted, train.keys[~split.like_valid()])
    return Search(Completion(replace(train, accepted=accepted), training, progress).predict())


def measure(engine: Engine, split: Split, cases: list[Case], progress: Progress) -> pd.DataFrame:
    """Each hard answer is ranked among the nodes that are no answer. Means are over answers, then over queries."""
    before = _before_test(split)
    every = np.arange(split.whole.n_nodes)
    rows = []
    for done, case in enumerate(cases):
        scores = engine.infer(case.query, lambda anchor: every == traverse(split.whole, before, anchor)[0]).scores
        if np.isnan(scores).any():
            raise LearningError("The model's scores are not numbers. Train again with a lower --learning-rate.")
        others = np.sort(np.delete(scores, np.append(case.hard, traverse(split.whole, before, case.query))))
        below = np.searchsorted(others, scores[case.hard]) + np.searchsorted(others, scores[case.hard], "right")
        rows.append(metrics(1 + len(others) - below / 2) | {"shape": case.shape})
        progress("Answering queries", (done + 1) / len(cases))
    by_shape = pd.DataFrame(rows).groupby("shape")
    table = by_shape.mean().assign(queries=by_shape.size())
    return table.loc[sorted(table.index, key=lambda shape: [*SHAPES, shape].index(shape))]
