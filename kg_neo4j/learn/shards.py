"""A node table split by rows: of `size` processes, number `id % size` holds the node `id`, as its row `id // size`.

Each process trains on the edges whose answers it holds, against negatives that it holds too (as in DGL-KE: Zheng et
al., SIGIR 2020). So only the queries' anchors and their gradients travel. The relations are few, so each process has a
copy, and the copies are averaged every few steps.
"""

import numpy as np
import torch
from torch import Tensor

from kg_neo4j.errors import InputError
from kg_neo4j.learn.table import Gradient, Table
from kg_neo4j.workers import Team

WIRE = torch.bfloat16
ROWS_AT_ONCE = 2**16


class Shards:
    """Every process must call the same methods in the same order."""

    def __init__(self, own: Table, n_nodes: int, team: Team) -> None:
        self._own, self._n_nodes, self._team = own, n_nodes, team

    def own_edges(self, edges: np.ndarray) -> np.ndarray:
        """The (node, relation, answer) edges that this process trains on, with each answer as its own row."""
        rank, size = self._team.rank, self._team.size
        owners = edges[:, 2] % size
        if not np.bincount(owners, minlength=size).all():
            raise InputError(f"The graph is too small to share among {size} workers. Run it without torchrun.")
        edges = edges[owners == rank]
        edges[:, 2] //= size
        return edges

    def borrow(self, ids: np.ndarray) -> Tensor:
        """The rows of any nodes. Each process asks for equally many."""
        rank, size = self._team.rank, self._team.size
        wanted = np.empty((size, ids.size), np.int32)
        mine = torch.from_numpy(np.tile(ids.ravel().astype(np.int32), (size, 1)))
        self._team.call("all_to_all_single", torch.from_numpy(wanted), mine)
        rows, owners = np.divmod(wanted, size)
        self._lent, self._lent_sizes = rows[owners == rank], (owners == rank).sum(1).tolist()
        self._lent_rows, self._sizes = self._own.gather(self._lent), np.bincount(owners[rank], minlength=size).tolist()
        self._order = torch.from_numpy(np.argsort(owners[rank], kind="stable")).to(self._own.weights.device)
        arrived = self._exchange(self._lent_rows.to(WIRE), self._lent_sizes, self._sizes)
        return arrived.index_select(0, self._order.argsort()).float().view(*ids.shape, -1)

    def repay(self, values: Tensor) -> Gradient:
        """Send the gradient of the rows last borrowed to their owners. Return that of the rows that this one lent."""
        sent = values.flatten(0, -2).to(WIRE).index_select(0, self._order)
        arrived = self._exchange(sent, self._sizes, self._lent_sizes).float()
        return Gradient(self._lent[:, None], self._lent_rows[:, None], arrived[:, None])

    def _exchange(self, rows: Tensor, sent: list[int], received: list[int]) -> Tensor:
        arrived = rows.new_empty(sum(received), rows.shape[1])
        self._team.call("all_to_all_single", arrived, rows, received, sent)
        return arrived

    def average(self, table: Table) -> None:
        self._team.call("all_reduce", table.weights.div_(self._team.size))

    def whole(self) -> Table:
        """A copy of all rows, without the optimiser's state."""
        own = self._own.weights
        weights = own.new_empty(self._n_nodes, own.shape[1])
        for rank in range(self._team.size):
            for number, rows in enumerate(weights[rank :: self._team.size].split(ROWS_AT_ONCE)):
                block = own.split(ROWS_AT_ONCE)[number] if rank == self._team.rank else own.new_empty(rows.shape)
                self._team.call("broadcast", block, rank)
                rows.copy_(block)
        return Table(weights)
