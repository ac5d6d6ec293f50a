"""Describe each candidate edge as the head sees it, and again as the tail does."""

from functools import partial

import numpy as np
import torch
from torch.nn.functional import normalize

from kg_neo4j.completion.retrieval import Candidates, Stage
from kg_neo4j.evidence import paths, peers
from kg_neo4j.graph.arrays import find
from kg_neo4j.kernels import cut, in_parallel
from kg_neo4j.progress import Progress

STAGE = "Weighing evidence"
LIKENESS_DIM = 48
EMBEDDING_FEATURES = [
    "logit", "mirror_logit", "asked", "behind_best", "share_of_new", "share_of_all", "behind_stored",
    "filled", "mirror_filled", "degree", "usual_fill", "usual_share", "single",
]  # fmt: skip
EVIDENCE_FEATURES = [paths.PATH_FEATURES, peers.PEER_FEATURES, peers.LIKENESS_FEATURES, ["pull_of_best", "pull_of_all"]]


def feature_names(with_evidence: bool) -> list[str]:
    side = EMBEDDING_FEATURES + [name for names in EVIDENCE_FEATURES for name in names if with_evidence]
    return [f"{end}.{name}" for end in ("head", "tail") for name in side] + ["loop", "twinned"]


def describe(stage: Stage, candidates: Candidates, progress: Progress) -> np.ndarray:
    """A row of `feature_names` for each candidate."""
    features = np.empty((len(candidates.triples), len(feature_names(stage.rules is not None))), np.float32)
    heads, types, tails = candidates.triples.T
    features[:, -2], features[:, -1] = heads == tails, stage.schema.twinned[types]
    describer, width = _Describer(stage, candidates), features.shape[1] // 2 - 1
    for side, (nodes, relations, others) in enumerate([(heads, 2 * types, tails), (tails, 2 * types + 1, heads)]):
        order = np.argsort(nodes.astype(np.int64) * stage.adjacency.n_relations + relations, kind="stable")
        asked = nodes[order], relations[order], others[order]
        work = partial(describer.rows, (*asked, _logits(stage, *asked)), width)
        blocks = cut(asked[0], 10_000)
        for block, rows in zip(blocks, in_parallel(work, blocks), strict=True):
            features[order[block], side * width : (side + 1) * width] = rows
            progress(STAGE, (side + block.stop / len(order)) / 2)
    return features


def _logits(stage: Stage, nodes: np.ndarray, relations: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The edge's logit, and its mirror image's where the two ends are of one kind."""
    logits = np.zeros((len(nodes), 2), np.float32)
    logits[:, 0] = stage.embedding.score(nodes, relations, others)
    alike = stage.graph.kind[nodes] == stage.graph.kind[others]
    logits[alike, 1] = stage.embedding.score(nodes[alike], relations[alike] ^ 1, others[alike])
    return logits * stage.embedding.model.compare.sharpness


class _Describer:
    """One side's features, for rows sorted by node and relation."""

    def __init__(self, stage: Stage, candidates: Candidates) -> None:
        self._stage, self._candidates = stage, candidates
        adjacency, self._kind = stage.adjacency, stage.graph.kind.astype(np.int64)
        self._degrees = adjacency.degrees
        # For each kind and relation: the mean size of its filled slots, and the share of its slots that are filled.
        keys = self._kind[adjacency.node] * adjacency.n_relations + adjacency.relation
        self._usual_keys, places, slots = np.unique(keys, return_inverse=True, return_counts=True)
        nodes = np.bincount(self._kind)[self._usual_keys // adjacency.n_relations]
        self._usual = np.vstack([np.stack([np.bincount(places, adjacency.sizes) / slots, slots / nodes], 1), [0, 0]])
        if stage.rules:
            self._weights = peers.slot_weights(adjacency)
            vectors = stage.embedding.nodes.weights
            main_axes = torch.linalg.eigh((vectors.T @ vectors).double()).eigenvectors[:, -LIKENESS_DIM:].float()
            self._unit = normalize(vectors @ main_axes).cpu().numpy()

    def rows(self, columns: tuple[np.ndarray, ...], width: int, block: slice) -> np.ndarray:
        nodes, relations, others, logits = (column[block] for column in columns)
        adjacency, rules = self._stage.adjacency, self._stage.rules
        slots = find(self._candidates.slots, nodes.astype(np.int64) * adjacency.n_relations + relations)
        asked = (slots >= 0)[:, None]
        summary = self._candidates.slot_features[slots] * asked
        rows = np.zeros((len(nodes), width), np.float32)
        rows[:, : len(EMBEDDING_FEATURES)] = np.column_stack(
            [
                logits,
                asked,
                (logits[:, :1] - summary[:, :4]).clip(-30, 30) * asked,
                adjacency.filled(nodes, relations),
                adjacency.filled(nodes, relations ^ 1),
                self._degrees[nodes],
                self._usual[find(self._usual_keys, self._kind[nodes] * adjacency.n_relations + relations)],
                self._stage.schema.single[relations],
            ]
        )
        if rules:
            bounds = np.cumsum([len(names) for names in (EMBEDDING_FEATURES, *EVIDENCE_FEATURES[:-1])])
            _, of_paths, of_peers, of_likeness, relative = np.split(rows, bounds, 1)
            # Numba compiles once for each memory layout, and a single row would count as another.
            for kernel, context, part in (
                (paths.describe, (paths.Paths.room(adjacency), rules), of_paths),
                (peers.describe, (*self._weights, self._kind), of_peers),
                (peers.likeness, (self._unit,), of_likeness),
            ):
                own = np.zeros(part.shape, np.float32)
                kernel(adjacency, *context, nodes, relations, others, own)
                part[:] = own
            pull = of_paths[:, 2::4].sum(1, keepdims=True)
            relative[:] = pull / (np.maximum(summary[:, 4:], pull) + 1e-6) * (summary[:, 4:] > 0)
        return rows
