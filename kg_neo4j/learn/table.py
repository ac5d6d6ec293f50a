"""Embeddings. Training reaches them only through `gather` and `update`, so a step costs the same at any size."""

import numpy as np
import torch
from torch import Tensor


class Table:
    def __init__(self, weights: Tensor) -> None:
        self.weights = weights
        self._squares: Tensor | None = None

    def _index(self, ids: np.ndarray) -> Tensor:
        return torch.from_numpy(ids.ravel()).to(self.weights.device, torch.int64)

    def gather(self, ids: np.ndarray) -> Tensor:
        """A copy of the rows, in the shape of `ids`."""
        return self.weights.index_select(0, self._index(ids)).view(*ids.shape, -1)

    def update(self, ids: np.ndarray, gradients: Tensor, rate: float, unit: bool = False) -> None:
        """One Adagrad step on distinct rows. `unit` then rescales each to length 1."""
        if self._squares is None:
            self._squares = torch.full_like(self.weights, 1e-20)
        index = self._index(ids)
        squares = self._squares.index_select(0, index).addcmul_(gradients, gradients)
        self._squares.index_copy_(0, index, squares)
        rows = self.weights.index_select(0, index).addcmul_(gradients, squares.rsqrt_(), value=-rate)
        self.weights.index_copy_(0, index, torch.nn.functional.normalize(rows) if unit else rows)
