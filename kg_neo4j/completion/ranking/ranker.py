"""A few small networks that turn a candidate's features into the log odds of its being a held-out edge.

Each leaves one part of the candidates out of its training, so every one gets a score from a network that never
saw its label. On the whole graph a candidate gets the networks' mean, unless there were many folds: a missing edge is
then labelled false so often that the networks which see it learn it by heart.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, pad, silu

from kg_neo4j.completion.ranking.adam import Adam
from kg_neo4j.graph.graph import Graph
from kg_neo4j.runtime.hashing import mix
from kg_neo4j.runtime.progress import Budget, Progress

STAGE = "Fitting the ranker"
NETWORKS = 4
WIDTH = 64
BATCH = 512
NEGATIVES_A_POSITIVE = 6
EPOCHS = 8
EPOCHS_WHEN_WIDE = 5
WIDE = 150
"""Features. With more, a step is dear, and further epochs only learn the examples by heart."""
STEP_RANGE = (200, 5_000)
RATE = 0.01
WARM_UP_STEPS = 20
REFINED_AFTER = 0.15
"""The share of training after which negatives are sampled by their scores."""
DECAY = 1_500
"""Weight decay times steps. Many examples need less of it."""
BLOCK = 1_024
MOST_TYPES = 500
NOISE = 12
"""Over the root of the positives: the noise on each input. With few, a network would learn their quirks by heart."""
LEAST_NOISE = 0.25


@dataclass(frozen=True)
class Examples:
    """Candidates of graphs with edges held out. `offsets` is the log of the share of its type that was held out."""

    features: np.ndarray
    types: np.ndarray
    held: np.ndarray
    offsets: np.ndarray
    left_out_by: np.ndarray
    """The network that does not train on each. It is the same for an edge in every fold."""


@dataclass(frozen=True)
class Ranker:
    scaling: Tensor
    """For each feature: the size at which it turns logarithmic, then its mean and spread after that."""
    weights: Tensor
    """All of each network's parameters, one row a network."""

    def inputs(self, features: np.ndarray) -> Tensor:
        raw = torch.from_numpy(features)
        size, mean, spread = self.scaling
        return raw.abs().div_(size).add_(1).log_().copysign_(raw).sub_(mean).div_(spread).clamp_(-6, 6)

    def logits(self, inputs: Tensor, types: Tensor, networks: slice = slice(None)) -> Tensor:
        """(networks, rows). A type shifts and scales the first layer, and has its own bias."""
        n = inputs.shape[-1]
        weights = self.weights[networks]
        sizes = _sizes(n)
        sizes.append(weights.shape[1] - sum(sizes))
        first, bias, second, second_bias, last, direct, by_type = weights.split(sizes, 1)
        present, types = types.unique(return_inverse=True)
        by_type = by_type.unflatten(1, (-1, 2 * WIDTH + 1)).index_select(1, present)
        shift, scale, base = by_type.split([WIDTH, WIDTH, 1], 2)
        scale = 1 + scale
        shift = torch.addcmul(shift, scale, bias[:, None])  # Once for each type, rather than for each row.
        hidden = inputs.expand(len(weights), -1, -1) @ first.unflatten(1, (n, WIDTH))
        hidden = silu(torch.addcmul(_rows_of(shift, types), hidden, _rows_of(scale, types)))
        hidden = hidden + silu(torch.baddbmm(second_bias[:, None], hidden, second.unflatten(1, (WIDTH, WIDTH))))
        return (_rows_of(base, types) + hidden @ last[..., None])[..., 0] + direct @ inputs.T - 3

    def for_types(self, types: np.ndarray) -> Ranker:
        """With these types in this order. -1 is a new one, which is scored as no type in particular."""
        shared, by_type = self.weights.tensor_split([sum(_sizes(self.scaling.shape[1]))], 1)
        by_type = pad(by_type.unflatten(1, (-1, 2 * WIDTH + 1)), (0, 0, 0, 1))
        return Ranker(self.scaling, torch.cat([shared, by_type[:, types].flatten(1)], 1))

    @torch.no_grad()
    def levelled(self, features: np.ndarray, types: np.ndarray) -> Ranker:
        """With each network's bias for each type set so that the networks agree on these candidates, on average."""
        type_ids = torch.from_numpy(types).long()
        logits = self.logits(self.inputs(features), type_ids)
        weights = self.weights.clone()
        biases = weights[:, sum(_sizes(features.shape[1])) + 2 * WIDTH :: 2 * WIDTH + 1]
        biases.index_add_(1, type_ids, (logits.mean(0) - logits) / type_ids.bincount()[type_ids])
        return Ranker(self.scaling, weights)

    @torch.no_grad()
    def score(self, features: np.ndarray, types: np.ndarray, left_out_by: np.ndarray | None = None) -> np.ndarray:
        """Log odds without the offset: the networks' mean, or from the one network that left each row out."""
        if left_out_by is None:
            shares = [(slice(None), np.arange(len(features)))]
        else:
            shares = [(slice(each, each + 1), np.flatnonzero(left_out_by == each)) for each in range(NETWORKS)]
        scores = np.empty(len(features), np.float32)
        for networks, rows in shares:
            for block in np.split(rows, range(BLOCK, len(rows), BLOCK)):
                logits = self.logits(self.inputs(features[block]), torch.from_numpy(types[block]), networks)
                scores[block] = logits.mean(0).numpy()
        return scores


def assign_networks(graph: Graph, triples: np.ndarray, seed: int) -> np.ndarray:
    """Which network leaves each edge out. It goes by the two nodes' identities, so it holds as the graph changes."""
    ends = np.sort(graph.identity[triples[:, ::2]], 1)
    return (mix(seed, *ends.T) % NETWORKS).astype(np.int8)


def _rows_of(table: Tensor, types: Tensor) -> Tensor:
    """From (networks, types, numbers) to (networks, rows, numbers). Indexing whole rows of a matrix is quickest."""
    rows = torch.arange(len(table))[:, None] * table.shape[1] + types
    return table.flatten(0, 1).index_select(0, rows.ravel()).unflatten(0, rows.shape)


def _sizes(n_features: int) -> list[int]:
    return [n_features * WIDTH, WIDTH, WIDTH * WIDTH, WIDTH, WIDTH, n_features]


def fit_ranker(
    examples: Examples, n_types: int, seed: int, budget: Budget, progress: Progress, most_steps: int = STEP_RANGE[1]
) -> Ranker:
    if n_types > MOST_TYPES:  # The rare ones share their parameters, or each step would take time for every type.
        slots = np.argsort(np.argsort(-np.bincount(examples.types, examples.held, n_types))).clip(max=MOST_TYPES - 1)
        shared = replace(examples, types=slots[examples.types])
        return fit_ranker(shared, MOST_TYPES, seed, budget, progress, most_steps).for_types(slots)
    random = np.random.default_rng(seed)
    ranker = _untrained(examples.features, n_types, random)
    positives = int(examples.held.sum())
    epochs = EPOCHS_WHEN_WIDE if examples.features.shape[1] > WIDE else EPOCHS
    steps = int(np.clip(epochs * positives * (1 + NEGATIVES_A_POSITIVE) / BATCH, STEP_RANGE[0], most_steps))
    optimiser = Adam(ranker.weights, min(1, DECAY / steps))
    interest = np.ones(len(examples.held))
    noise = min(NOISE / math.sqrt(positives), 1)
    refined = False
    step = 0
    done = 0.0
    while done < 1:
        # Most candidates are plainly false. Sample those by how doubtful they are, and correct the odds for it.
        if done > REFINED_AFTER and not refined:
            scores = ranker.score(examples.features, examples.types, examples.left_out_by)
            interest = np.exp(0.75 * scores.clip(-12, 2))
            refined = True
        rates = np.minimum(interest * NEGATIVES_A_POSITIVE * positives / interest.sum(), 1)
        rows = random.permutation(np.flatnonzero(examples.held | (random.random(len(rates)) < rates)))
        offsets = (examples.offsets - np.log(rates)).astype(np.float32)
        for batch in np.array_split(rows, math.ceil(len(rows) / BATCH)):
            inputs = ranker.inputs(examples.features[batch])
            if noise > LEAST_NOISE:
                inputs += noise * torch.from_numpy(random.standard_normal(inputs.shape, np.float32))
            loss = _loss(ranker, examples, batch, inputs, offsets[batch])
            step += 1
            optimiser.step(loss, RATE * min(1 - done, step / WARM_UP_STEPS))
            done = step / steps
            if step >= STEP_RANGE[0] / 2:  # Fewer steps would be of no use, whatever the budget.
                done = max(done, budget.used)
            progress(STAGE, min(done, 1))
            if done >= 1 or (done > REFINED_AFTER and not refined):
                break
    return Ranker(ranker.scaling, ranker.weights.detach())


def _loss(ranker: Ranker, examples: Examples, rows: np.ndarray, inputs: Tensor, offsets: np.ndarray) -> Tensor:
    logits = ranker.logits(inputs, torch.from_numpy(examples.types[rows])) + torch.from_numpy(offsets)
    labels = torch.from_numpy(examples.held[rows]).float().expand_as(logits)
    seen = torch.from_numpy(examples.left_out_by[rows] != np.arange(NETWORKS)[:, None]).float()
    return binary_cross_entropy_with_logits(logits, labels, seen)


def _untrained(features: np.ndarray, n_types: int, random: np.random.Generator) -> Ranker:
    sample = features[random.integers(len(features), size=5_000)]
    sizes = np.array([np.quantile(column[column > 0], 0.2) if column.any() else 1 for column in np.abs(sample).T])
    scaled = np.sign(sample) * np.log1p(np.abs(sample) / sizes)
    scaling = np.stack([sizes, scaled.mean(0), np.maximum(scaled.std(0), 0.2)])
    n = features.shape[1]
    spreads = np.repeat([n**-0.5, 0, WIDTH**-0.5, 0, 0.3 * WIDTH**-0.5, 0, 0], [*_sizes(n), n_types * (2 * WIDTH + 1)])
    weights = random.standard_normal((NETWORKS, len(spreads))) * spreads
    return Ranker(torch.from_numpy(scaling).float(), torch.from_numpy(weights).float())
