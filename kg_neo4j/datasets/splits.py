"""Train, valid and test edges: from a benchmark's folder, or made from a whole graph."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from kg_neo4j.datasets.files import FileSummary, Hints, Tables, read_triples
from kg_neo4j.datasets.files.reading import NO_HINTS
from kg_neo4j.datasets.folds import positions, together
from kg_neo4j.datasets.holdout import traces_of
from kg_neo4j.errors import InputError
from kg_neo4j.graph.adjacency import Adjacency
from kg_neo4j.graph.graph import Graph
from kg_neo4j.graph.schema import Schema
from kg_neo4j.runtime.arrays import best_of_each, distinct, find, pair_keys

SHARE = 0.1
MOST_HELD_OUT = 20_000
TESTED_TIMES_NODES = 1e9
"""A test edge is ranked against every node, so a graph of many nodes gets fewer."""
FEWEST_TESTED = 5_000
"""These give an MRR to about ±.005."""
BY_CHANCE = 5
"""So many edges of a kind may be absent from valid by chance."""
FILE_NAMES = {"train": ["train"], "valid": ["valid", "dev", "val", "validation"], "test": ["test"]}
SUFFIXES = [".tsv", ".txt", ".csv", ".nt", ".parquet", "2id.txt"]
"""The last is OpenKE's."""


@dataclass(frozen=True)
class SplitSummary:
    """What an evaluation learns from and is tested on."""

    files: Sequence[FileSummary]
    edges: dict[str, int]


@dataclass(frozen=True)
class Split:
    """`whole` has every edge, and is what ranks are filtered by. A node may be absent from `train`'s edges."""

    whole: Graph
    train: Graph
    valid: np.ndarray
    test: np.ndarray
    names: Sequence[str] = ()
    """Each node's name in a benchmark's files."""
    files: Sequence[FileSummary] = ()

    def summary(self) -> SplitSummary:
        edges = {"train": len(self.train.triples), "valid": len(self.valid), "test": len(self.test)}
        return SplitSummary(self.files, edges)

    def like_valid(self) -> np.ndarray:
        """A mask of the edges for folds to hold out. Where valid has no pair that train joins, nor may a fold."""
        pairs = pair_keys(self.train.triples[:, 0], self.train.triples[:, 2])
        _, rows, counts = np.unique(pairs, return_inverse=True, return_counts=True)
        is_alone = counts[rows] == 1
        joined_in_train = np.isin(pair_keys(self.valid[:, 0], self.valid[:, 2]), pairs).sum()
        expected = (1 - is_alone.mean()) * len(self.valid)
        if joined_in_train + BY_CHANCE < expected / 10 and is_alone.any():
            return is_alone
        return np.ones_like(is_alone)


def make_split(graph: Graph, seed: int) -> Split:
    """Hold out a tenth for each of valid and test. An edge and its inverse go together."""
    positions = _positions_in_parts(graph, seed)
    part_size = min(MOST_HELD_OUT, SHARE * len(positions))
    is_test = positions < min(1, _most_tested(graph) / part_size)
    is_valid = (positions >= 1) & (positions < 2)
    return _split(graph, is_valid, is_test)


def split_by_time(graph: Graph, times: np.ndarray) -> Split:
    """The latest tenth of the dated edges is test, and the tenth before it valid. Edges of one time stay together."""
    is_dated = ~np.isnan(times) & (find(graph.accepted, graph.keys) < 0)
    moments, counts = np.unique(times[is_dated], return_counts=True)
    if len(moments) < 3:
        raise InputError(
            f"The edges have {len(moments)} different times, and --split-by needs 3. Name another property."
        )
    dated = is_dated.sum()
    share_before = (np.cumsum(counts) - counts) / dated
    valid_share = min(SHARE, MOST_HELD_OUT / dated)
    test_share = min(valid_share, _most_tested(graph) / dated)
    first_test = max(2, _nearest(share_before, 1 - test_share))
    first_valid = np.clip(_nearest(share_before, share_before[first_test] - valid_share), 1, first_test - 1)
    is_test = is_dated & (times >= moments[first_test])
    is_valid = is_dated & (times >= moments[first_valid]) & ~is_test
    return _split(graph, is_valid, is_test)


def _nearest(values: np.ndarray, wanted: float) -> int:
    return int(np.abs(values - wanted).argmin())


def _split(graph: Graph, is_valid: np.ndarray, is_test: np.ndarray) -> Split:
    is_valid, is_test = (mask & graph.is_target[graph.triples[:, 1]] for mask in (is_valid, is_test))
    train = graph.select(~(is_valid | is_test | traces_of(graph, is_valid | is_test)))
    return Split(graph, train, graph.triples[is_valid], graph.triples[is_test])


def _most_tested(graph: Graph) -> float:
    return max(FEWEST_TESTED, TESTED_TIMES_NODES / graph.n_nodes)


def _positions_in_parts(graph: Graph, seed: int) -> np.ndarray:
    """For each edge, a number that is below 1 in the first held-out part, below 2 in the second, and so on."""
    inverse_share = Schema.of(graph, Adjacency.of(graph)).inverse_share
    position = positions(graph, seed, together(inverse_share))
    # Every type keeps an edge to train on.
    position[best_of_each(position, graph.triples[:, 1], np.ones(graph.n_types))] = 1
    if position.min() < 1:
        position[position == position.min()] = 0  # So that the first part has an edge, however small the graph.
    return position / min(SHARE, MOST_HELD_OUT / len(position))


def read_split(folder: Path, seed: int, hints: Hints = NO_HINTS) -> Split:
    """The files of edges `train`, `valid` and `test` in a folder. Without `valid`, a tenth of `train` serves."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Name one that holds train.tsv, valid.tsv and test.tsv.")
    tables = {}
    for part in FILE_NAMES:
        file = _find_file(folder, part)
        if file:
            # Valid and test may be too small to show their order. They are checked against train instead.
            tables[part] = read_triples(file, hints, trust_order=part != "train")
        if part != "valid" and (not file or tables[part].edges.empty):
            raise InputError(f"{folder} has no {part} triples. Add {part}.tsv, with rows of head, relation, tail.")
        if file and part != "train":
            _check_like_train(file, tables[part], tables["train"])
    nodes = pd.concat([each.nodes for each in tables.values()]).drop_duplicates("id")
    edges = pd.concat([each.edges for each in tables.values()])
    whole, ids = Tables(nodes, edges).graph()
    triples = {part: each.triples(ids, whole.types) for part, each in tables.items()}
    train = whole.with_triples(whole.unpack(distinct(whole.pack(*triples["train"].T))))
    if "valid" not in triples:
        is_valid = _positions_in_parts(train, seed) < 1
        triples["valid"] = train.triples[is_valid]
        train = whole.with_triples(train.triples[~is_valid])
    files = [summary for each in tables.values() for summary in each.files]
    return Split(whole, train, triples["valid"], triples["test"], ids.tolist(), files)


def _find_file(folder: Path, part: str) -> Path | None:
    """`train.txt` goes before OpenKE's `train2id.txt`, which is made from it."""
    for suffixes in (SUFFIXES[:-1], SUFFIXES[-1:]):
        for name in FILE_NAMES[part]:
            wanted = [name + suffix for suffix in suffixes]
            files = [file for file in sorted(folder.iterdir()) if file.name.lower().removesuffix(".gz") in wanted]
            if len(files) > 1:
                raise InputError(f"{folder} has both {files[0].name} and {files[1].name}. Keep one.")
            if files:
                return files[0]
    return None


def _check_like_train(file: Path, held_out: Tables, train: Tables) -> None:
    """A header that train lacks, or another order of columns, shows as types that train does not have."""
    is_known = held_out.edges["type"].isin(train.edges["type"].unique())
    if is_known.empty:
        return
    line = is_known.index[0]
    source, edge_type, target = held_out.edges.iloc[0][["source", "type", "target"]]
    if is_known.mean() < 0.1:
        raise InputError(
            f"{file} has types that train lacks, such as {held_out.edges['type'][~is_known].iloc[0]!r}. "
            "Give all the files the same columns, in the same order."
        )
    if not is_known.iloc[0] and is_known.iloc[1:].all() and not train.nodes["id"].isin([source, target]).any():
        raise InputError(
            f"{file}, line {line}: train has none of {source!r}, {edge_type!r} and {target!r}, so this looks like a "
            "header. Remove it. If it is an edge, move it down."
        )
