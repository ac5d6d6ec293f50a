"""Compile loops with numba, and run them on every core that torch may use."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import numba
import numpy as np
import torch
from numba.extending import register_jitable

from kg_neo4j.runtime.arrays import firsts
from kg_neo4j.runtime.machine import cores

torch.set_num_threads(min(torch.get_num_threads(), cores()))  # torch knows nothing of a container's CPU quota.

OPTIONS: frozendict[str, Any] = frozendict(fastmath=True, error_model="numpy", no_cfunc_wrapper=True)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compiled on first use, and cached on disk."""
    compiled = numba.njit(nogil=True, **OPTIONS)(function)
    with suppress(RuntimeError):  # Neither the package's folder nor the user's cache can be written.
        compiled.enable_caching()
    return compiled


def subroutine(function: Callable[..., Any]) -> Callable[..., Any]:
    """For kernels to call. It needs no entry from Python, which takes longer to compile than most functions do."""
    return register_jitable(**OPTIONS)(function)


def in_parallel[T, R](work: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """`map` on threads. Results come in order, and the items never depend on the number of cores."""
    if len(items) < 2:
        yield from map(work, items)
        return
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        yield from pool.map(work, items)


def cut(nodes: np.ndarray, size: int) -> list[slice]:
    """Split sorted `nodes` into slices of about `size`, never through one node's rows."""
    starts = np.flatnonzero(firsts(nodes))
    bounds = [*starts[firsts(starts // size)].tolist(), len(nodes)]
    return [slice(*pair) for pair in zip(bounds, bounds[1:], strict=False)]
