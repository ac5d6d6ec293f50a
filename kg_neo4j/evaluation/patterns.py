"""Measure each type's relation patterns. Large types are measured on seeded samples."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from kg_neo4j.graph.adjacency import Adjacency, as_triples
from kg_neo4j.graph.graph import Graph
from kg_neo4j.graph.relations import forward, inverse, is_backward, type_of
from kg_neo4j.graph.schema import PairIndex, Schema, overlaps
from kg_neo4j.runtime.arrays import distinct, grouped, ordering, spans

HOLDS = 0.8
"""The share of edges, or of nodes, from which a pattern counts as present."""
EDGES_SAMPLED = 400
NEIGHBOURS_SAMPLED = 200_000
PATHS_SAMPLED = 2_000
PATHS_TRIED = 8
COMPOSITIONS_KEPT = 3
MOST_TYPES = 300
"""Compositions are looked for in about so many of the largest."""


@dataclass(frozen=True)
class Patterns:
    """docs/python.md describes the frames."""

    labels: pd.DataFrame
    types: pd.DataFrame
    label_pairs: pd.DataFrame
    compositions: pd.DataFrame

    def needs(self) -> dict[str, list[str]]:
        """For each pattern, the types that have it."""
        types = self.types
        pairs = self.label_pairs
        paths = self.compositions
        return {
            "symmetric": list(types.index[types["pattern"] == "symmetric"]),
            "antisymmetric": list(types.index[types["pattern"] == "antisymmetric"]),
            "inverse": list(types.index[types["inverse_share"] >= HOLDS]),
            "composition": sorted(set(paths["type"][(paths["precision"] >= 0.5) & (paths["coverage"] >= 0.5)])),
            "1-to-N": sorted(set(pairs["type"][pairs["cardinality"] != "1-to-1"])),
        }


def measure(graph: Graph) -> Patterns:
    adjacency = Adjacency.of(graph)
    return Patterns(_labels(graph), _types(graph, adjacency), _label_pairs(graph), _compositions(graph, adjacency))


def _labels(graph: Graph) -> pd.DataFrame:
    sizes = zip(graph.label_sets, np.bincount(graph.label_set), strict=True)
    rows = [(label, size) for label_set, size in sizes for label in label_set or [""]]
    return pd.DataFrame(rows, columns=["label", "nodes"]).groupby("label").sum()


def _without_loops(graph: Graph) -> np.ndarray:
    return graph.triples[graph.triples[:, 0] != graph.triples[:, 2]]


def _types(graph: Graph, adjacency: Adjacency) -> pd.DataFrame:
    edges = _without_loops(graph)
    counts = np.bincount(edges[:, 1], minlength=graph.n_types)
    also_reversed = np.bincount(edges[:, 1], graph.has(edges[:, ::-1]), graph.n_types)
    symmetry = np.where(counts, also_reversed / np.maximum(counts, 1), np.nan)
    shared = overlaps(graph)
    is_inverse = is_backward(shared.relations) & (type_of(shared.relations) != shared.types)
    inverses, inverse_share = shared.largest(is_inverse, graph.n_types)
    # A type between different labels cannot be reversed, so any model keeps its direction for free.
    one_way = Schema.of(graph, adjacency).once_per_pair & (counts > 0)
    return pd.DataFrame(
        {
            "edges": graph.counts,
            "symmetry": symmetry,
            "antisymmetry": 1 - symmetry,
            "pattern": np.select(
                [symmetry >= HOLDS, one_way, symmetry == 0], ["symmetric", "antisymmetric", "one-way by label"], "mixed"
            ),
            "inverse": np.where(inverse_share > 0, np.array(graph.types, object)[type_of(inverses)], ""),
            "inverse_share": inverse_share.astype(float),
        },
        pd.Index(graph.types, name="type"),
    )


def _label_pairs(graph: Graph) -> pd.DataFrame:
    heads, types, tails = graph.triples.T
    edges = pd.DataFrame(
        {
            "type": types,
            "source": graph.label_set[heads],
            "target": graph.label_set[tails],
            "head": heads,
            "tail": tails,
        }
    )
    pair = ["type", "source", "target"]
    table = edges.groupby(pair).size().to_frame("edges")
    for name, end in (("sources_with_one", "head"), ("targets_with_one", "tail")):
        table[name] = (edges.groupby([*pair, end]).size() == 1).groupby(pair).mean()
    one = table[["targets_with_one", "sources_with_one"]] >= HOLDS
    table["cardinality"] = [f"{'1' if left else 'N'}-to-{'1' if right else 'N'}" for left, right in one.to_numpy()]
    table = table.reset_index()
    labels = np.array([":".join(label_set) for label_set in graph.label_sets], object)
    return table.assign(
        type=np.array(graph.types, object)[table["type"]],
        source=labels[table["source"]],
        target=labels[table["target"]],
    )


def _compositions(graph: Graph, adjacency: Adjacency) -> pd.DataFrame:
    """Two-step paths that stand for a type: `coverage` of its edges have one, and `precision` of them have the edge."""
    random = np.random.default_rng(0)
    index = PairIndex(graph)
    edges = _without_loops(graph)
    queries_of = dict(grouped(adjacency.relation))
    fewest = np.sort(graph.counts)[-MOST_TYPES] if graph.n_types > MOST_TYPES else 0
    rows = []
    for type_id, indices in grouped(edges[:, 1]):
        if len(indices) < fewest:
            continue
        sample = edges[random.permutation(indices)[:EDGES_SAMPLED]]
        found = []
        for (first, second), coverage in zip(*_paths_beside(adjacency, index, sample), strict=True):
            starts, ends = _sample_paths(adjacency, queries_of[inverse(first)], second, random)
            stored = graph.has(as_triples(starts, np.full(len(starts), forward(type_id)), ends))
            precision = stored.sum() / max(len(stored), 1)
            found.append((graph.types[type_id], f"{_step(graph, first)}(){_step(graph, second)}", precision, coverage))
        rows += sorted(found, key=lambda row: -row[2] * row[3])[:COMPOSITIONS_KEPT]
    table = pd.DataFrame(rows, columns=["type", "path", "precision", "coverage"])
    return table[(table["precision"] > 0.05) & (table["coverage"] > 0.05)].reset_index(drop=True)


def _paths_beside(adjacency: Adjacency, index: PairIndex, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The commonest pairs of relations that lead from the edges' heads to their tails, and the share that has each."""
    heads, _, tails = edges.T
    degrees = adjacency.degrees
    from_tail = degrees[tails] < degrees[heads]  # Search from the end with fewer neighbours.
    near = np.where(from_tail, tails, heads)
    far = np.where(from_tail, heads, tails)
    searched = max(1, int(np.searchsorted(np.cumsum(degrees[near]), NEIGHBOURS_SAMPLED)))
    near = near[:searched]

    # Each neighbour of the near end is a middle, from which some relations may lead onward to the far end.
    owners, first_steps = spans(*adjacency.start[adjacency.node_start[np.stack([near, near + 1])]])
    matches, onward = index.between(adjacency.other[first_steps], far[owners])
    owners = owners[matches]
    first_steps = first_steps[matches]
    back = adjacency.relation[adjacency.back[first_steps]].astype(np.int64)

    n = adjacency.n_relations
    paths = np.where(from_tail[owners], inverse(onward) * n + back, inverse(back) * n + onward)
    simple = adjacency.other[first_steps] != near[owners]
    once_an_edge = distinct((owners * n * n + paths)[simple]) % (n * n)
    paths, counts = np.unique(once_an_edge, return_counts=True)
    best = ordering(searched - counts)[:PATHS_TRIED]
    return np.stack(np.divmod(paths[best], n), 1), counts[best] / searched


def _sample_paths(
    adjacency: Adjacency, backwards: np.ndarray, second: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The distinct ends of paths drawn evenly. `backwards` is the queries that lead from a middle back to a start."""
    lows, highs = adjacency.ranges(adjacency.node[backwards], second)
    firsts = adjacency.start[backwards]
    lasts = adjacency.start[backwards + 1]
    weights = (lasts - firsts) * (highs - lows)
    drawn = random.choice(len(weights), PATHS_SAMPLED, p=weights / weights.sum())
    starts = adjacency.other[random.integers(firsts[drawn], lasts[drawn])]
    ends = adjacency.other[random.integers(lows[drawn], highs[drawn])]
    return starts[starts != ends], ends[starts != ends]


def _step(graph: Graph, relation: int) -> str:
    name = graph.types[type_of(relation)]
    return f"<-[:{name}]-" if is_backward(relation) else f"-[:{name}]->"
