"""Distances from boxes to points. As with L1, no matrix product gives them."""

from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor

from kg_neo4j.models.comparators import in_slices
from kg_neo4j.models.manhattan import TILE
from kg_neo4j.runtime.kernels import in_parallel, kernel, subroutine

INSIDE = 0.3
"""The weight of the distance within a box, where that outside it has 1."""
SHARES = 2
"""Of a large batch, one for each thread. Fixed, so that the order of the sums does not depend on the cores."""
SMALL = np.float32(0.03)
_INSIDE = np.float32(INSIDE)
_REST = np.float32(1 - INSIDE)


@dataclass(frozen=True)
class BoxDistance:
    sharpness: float

    def pairs(self, queries: Tensor, candidates: Tensor) -> Tensor:
        centres, offsets = queries.chunk(2, -1)
        gaps = (candidates - centres).abs()
        return ((1 - INSIDE) * torch.minimum(gaps, offsets) - gaps).sum(-1)

    def all(self, queries: Tensor, candidates: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
        return _Fused.apply(queries, candidates) if queries.is_cpu else in_slices(self, queries, candidates)


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, queries: Tensor, candidates: Tensor) -> Tensor:
        context.arguments = queries.detach().contiguous().numpy(), candidates.detach().contiguous().numpy()
        scores = np.empty((*queries.shape[:2], candidates.shape[1]), np.float32)
        context.shares = SHARES if scores.size * candidates.shape[2] > 3e7 else 1

        def work(share: int) -> None:
            _distances(*context.arguments, share, context.shares, scores)

        list(in_parallel(work, range(context.shares)))
        return torch.from_numpy(scores)

    @staticmethod
    def backward(context: Any, weights: Tensor) -> tuple[Tensor, Tensor]:
        queries, candidates = context.arguments
        given = weights.contiguous().numpy()
        of_queries = np.zeros_like(queries)

        def work(share: int) -> np.ndarray:
            of_candidates = np.zeros_like(candidates)
            _gradients(queries, candidates, given, share, context.shares, of_queries, of_candidates)
            return of_candidates

        return torch.from_numpy(of_queries), torch.from_numpy(reduce(np.add, in_parallel(work, range(context.shares))))


@subroutine
def _term(gap: np.float32, offset: np.float32) -> np.float32:
    return _REST * (gap if gap < offset else offset) - gap


@kernel
def _distances(queries: np.ndarray, candidates: np.ndarray, share: int, shares: int, scores: np.ndarray) -> None:
    dim = candidates.shape[2]
    last = candidates.shape[1] - 1
    for group in range(len(queries)):
        points = candidates[group]
        for first in range(share * TILE, last + 1, shares * TILE):  # A tile of candidates stays in cache.
            for i in range(queries.shape[1]):
                centre, offset = queries[group, i, :dim], queries[group, i, dim:]
                row = scores[group, i]
                for j in range(first, min(first + TILE, last + 1), 4):  # Four at once, so that a box is loaded once.
                    j1, j2, j3 = min(j + 1, last), min(j + 2, last), min(j + 3, last)
                    a = b = c = d = np.float32(0)
                    for k in range(dim):
                        a += _term(abs(points[j, k] - centre[k]), offset[k])
                        b += _term(abs(points[j1, k] - centre[k]), offset[k])
                        c += _term(abs(points[j2, k] - centre[k]), offset[k])
                        d += _term(abs(points[j3, k] - centre[k]), offset[k])
                    row[j], row[j1], row[j2], row[j3] = a, b, c, d


@kernel
def _gradients(
    queries: np.ndarray,
    candidates: np.ndarray,
    weights: np.ndarray,
    share: int,
    shares: int,
    of_queries: np.ndarray,
    of_candidates: np.ndarray,
) -> None:
    dim = candidates.shape[2]
    for group, i in np.ndindex(weights.shape[:2]):
        if i * shares // weights.shape[1] != share:
            continue
        centre, offset = queries[group, i, :dim], queries[group, i, dim:]
        of_centre, of_offset = of_queries[group, i, :dim], of_queries[group, i, dim:]
        owed = SMALL * np.float32(i % 8 / 8)
        for j in range(weights.shape[2]):
            weight = weights[group, i, j]
            if abs(weight) < SMALL:  # Of the many small weights, every so many stand for the rest.
                owed += abs(weight)
                if owed < SMALL:
                    continue
                weight = SMALL if weight > 0 else -SMALL
                owed -= SMALL
            point, of_point = candidates[group, j], of_candidates[group, j]
            _add_gradient(point, centre, offset, weight, of_point, of_centre, of_offset)


@subroutine
def _add_gradient(
    point: np.ndarray,
    centre: np.ndarray,
    offset: np.ndarray,
    weight: np.float32,
    of_point: np.ndarray,
    of_centre: np.ndarray,
    of_offset: np.ndarray,
) -> None:
    for k in range(len(point)):
        gap = point[k] - centre[k]
        more = weight * _REST * np.float32(abs(gap) > offset[k])
        slope = (weight * _INSIDE + more) * np.copysign(np.float32(1), gap)
        of_centre[k] += slope
        of_point[k] -= slope
        of_offset[k] += more
