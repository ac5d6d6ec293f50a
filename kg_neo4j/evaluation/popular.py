"""The plainest guess at missing edges: join the nodes that have most edges of the type."""

import numpy as np

from kg_neo4j.datasets.holdout import hold_out
from kg_neo4j.evidence.domains import Domains
from kg_neo4j.graph.adjacency import Adjacency
from kg_neo4j.graph.relations import backward, forward
from kg_neo4j.graph.schema import Schema
from kg_neo4j.runtime.arrays import largest_products

MOST_FOLDS = 3
MOST_PAIRS = 2_000_000


def found_by_popularity(schema: Schema, seed: int, missing: np.ndarray, types: list[int]) -> list[float]:
    """`held_out_found` for each of `types`. `missing` is each type's missing edges for each stored one."""
    graph = schema.graph
    holdout = hold_out(schema, seed)
    found = np.zeros(graph.n_types)
    held_out = np.zeros(graph.n_types)
    for is_held in holdout.folds[:MOST_FOLDS]:
        rest = graph.select(~is_held)
        adjacency = Adjacency.of(rest)
        own = schema.of_fold(rest, adjacency)
        domains = Domains(own, adjacency, adjacency.degrees > 0)
        for type_id in types:
            count = graph.counts[type_id] - rest.counts[type_id]
            wanted = round(count * (1 + missing[type_id] / holdout.share[type_id]))
            heads = domains.asked(forward(type_id))
            tails = domains.pool(forward(type_id))
            weights = (
                adjacency.count_neighbours(heads, forward(type_id)),
                adjacency.count_neighbours(tails, backward(type_id)),
            )
            size = min(2 * wanted + graph.counts[type_id], MOST_PAIRS)
            rows, columns = largest_products(weights[0] + 1.0, weights[1] + 0.1, size)
            triples = np.stack([heads[rows], np.full(len(rows), type_id), tails[columns]], 1)
            best = triples[own.admits(triples, rest, adjacency)][:wanted]
            found[type_id] += np.isin(schema.facts(graph.triples[is_held]), schema.facts(best)).sum()
            held_out[type_id] += count
    return (found / np.maximum(held_out, 1))[types].tolist()
