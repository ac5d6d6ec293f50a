"""Score candidates against query vectors. Higher is more plausible."""

from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor

from kg_neo4j.models.manhattan import NegativeL1


class Comparator(Protocol):
    @property
    def sharpness(self) -> float:
        """The factor from a score to a logit."""

    def pairs(self, queries: Tensor, candidates: Tensor) -> Tensor:
        """Each query against its own candidate: (..., dim) and (..., dim) give (...)."""

    def all(self, queries: Tensor, candidates: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
        """Each against all of its group: (g, q, dim) and (g, c, dim) give (g, q, c), computed in `dtype`."""


class Dot:
    sharpness = 1.0

    def pairs(self, queries: Tensor, candidates: Tensor) -> Tensor:
        return (queries * candidates).sum(-1)

    def all(self, queries: Tensor, candidates: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
        return queries.to(dtype) @ candidates.to(dtype).mT


@dataclass(frozen=True)
class Distance:
    """Minus the L1 or L2 distance. With two `parts`, L1 sums the moduli of complex numbers."""

    norm: int = 2
    parts: int = 1
    sharpness: float = 4.0

    def pairs(self, queries: Tensor, candidates: Tensor) -> Tensor:
        gaps = queries - candidates
        if self.norm == 2:
            return -gaps.norm(dim=-1)
        return -gaps.unflatten(-1, (self.parts, -1)).norm(dim=-2).sum(-1)

    def all(self, queries: Tensor, candidates: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
        if self.norm == 2:
            return _NegativeL2.apply(queries, candidates, dtype)
        if queries.is_cpu:
            return NegativeL1.apply(queries, candidates, self.parts)
        some = max(1, 2**27 // candidates.numel())
        return torch.cat([self.pairs(part[:, :, None], candidates[:, None]) for part in queries.split(some, 1)], 1)


class _NegativeL2(torch.autograd.Function):
    """The squared distance is |q|² - 2 q·c + |c|², so all but the root is a matrix product, both ways."""

    @staticmethod
    def forward(context: Any, queries: Tensor, candidates: Tensor, dtype: torch.dtype) -> Tensor:
        left, right = _padded(queries, -2.0, 0, dtype), _padded(candidates, 1.0, 1, dtype)
        scores = (left @ right.mT).clamp_(min=1e-6).sqrt_().neg_()
        context.save_for_backward(queries, candidates, left, right, scores)
        return scores

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        queries, candidates, left, right, scores = context.saved_tensors
        dim, weights = queries.shape[-1], gradient / scores
        pulls, pushes = (weights @ right).float(), (weights.mT @ left).float()
        return (
            (queries * pulls[..., dim, None]).sub_(pulls[..., :dim]),
            (candidates * pushes[..., dim + 1, None]).add_(pushes[..., :dim], alpha=0.5),
            None,
        )


def _padded(rows: Tensor, factor: float, place: int, dtype: torch.dtype) -> Tensor:
    """`factor * rows`, then two more columns: the squared length at `place`, and 1 at the other."""
    dim = rows.shape[-1]
    padded = rows.new_empty((*rows.shape[:-1], dim + 2), dtype=dtype)
    padded[..., :dim] = rows if factor == 1 else rows * factor
    padded[..., dim + place] = rows.norm(dim=-1).square_()
    padded[..., dim + 1 - place] = 1
    return padded
