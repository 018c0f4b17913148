"""The rows of kernel sums."""

from collections.abc import Callable
from functools import cache, partial

import jax
import jax.numpy as jnp
import numpy as np
import torch
from scipy.spatial.distance import cdist

import slicewise as sw
from benchmarks import sum_peers
from benchmarks.ratios.data import Case
from benchmarks.ratios.interfaces import on_dask, on_jax, on_numpy, on_torch, one_sample
from benchmarks.ratios.rows import Peer, Prepare, Row
from benchmarks.timing import relative_error

TOL, PROBES, BLOCK = 1e-3, 32, 1000


def gaussian(case: Case) -> sw.Kernel:
    return sw.Gaussian(case.scale)


def dense_kernel(xp, kernel: sw.Kernel, x, y):
    """The matrix as users write it in NumPy or JAX, for the Gaussian or the energy kernel."""
    squares = (x * x).sum(1)[:, None] + (y * y).sum(1) - 2 * x @ y.T
    if isinstance(kernel, sw.Gaussian):
        return xp.exp(squares * (-0.5 / kernel.scale**2))
    return -xp.sqrt(xp.maximum(squares, 1e-12))


@cache
def _true_sums(case: Case) -> np.ndarray:
    probes = case.points[:PROBES].astype(float)
    parts = np.array_split(case.points, 1 + case.count // BLOCK)
    return sum(dense_kernel(np, gaussian(case), probes, p.astype(float)).sum(1) for p in parts)


def judge(case: Case, sums) -> float:
    return relative_error(np.asarray(sums)[:PROBES], _true_sums(case))


def _ours(case: Case) -> Callable:
    return partial(sw.kernel_sum, kernel=gaussian(case), rng=0)


def _torch(case: Case) -> Callable:
    if case.count > BLOCK:
        return partial(sum_peers.torch_sum, case.points, case.points, gaussian(case), (1024, 1024))
    x, factor = torch.from_numpy(case.points), -0.5 / case.scale**2
    return lambda: torch.cdist(x, x).square_().mul_(factor).exp_().sum(1)


def _scipy(case: Case) -> Callable:
    x, factor = case.points, -0.5 / case.scale**2
    return lambda: np.exp(factor * cdist(x, x, "sqeuclidean")).sum(1)


def _nystroem(count: int) -> Prepare:
    return lambda case: partial(
        sum_peers.nystroem, case.points, gaussian(case), min(count, case.count), 0
    )


def _jax(case: Case) -> Callable:
    def sums(x):
        blocks = x.reshape(-1, min(case.count, 200), case.dim)
        return jax.lax.map(lambda y: dense_kernel(jnp, gaussian(case), y, x).sum(1), blocks).ravel()

    return sums


def _dask(case: Case) -> Callable:
    def sums(x):
        rows = x.rechunk((BLOCK, -1))
        return dense_kernel(np, gaussian(case), rows, rows).sum(1)

    return sums


TORCH = Peer("torch", _torch, 2)
SCIPY = Peer("SciPy", _scipy, 2, most_points=100)
NYSTROEM = Peer(
    "Nystroem", _nystroem(16), 1, 100_000, finer=tuple(_nystroem(2**k) for k in range(5, 11))
)
JAX = Peer("JAX", on_jax(_jax, one_sample), 2, most_points=4000)
DASK = Peer("Dask", on_dask(_dask, one_sample), 2, most_points=4000)

_row = partial(Row, "kernel_sum", judge=judge, tol=TOL)
ROWS = [
    _row("NumPy", on_numpy(_ours, one_sample), [TORCH, SCIPY, NYSTROEM]),
    _row("torch", on_torch(_ours, one_sample), [TORCH, NYSTROEM]),
    _row("JAX", on_jax(_ours, one_sample), [JAX, NYSTROEM]),
    _row("Dask", on_dask(_ours, one_sample), [DASK, NYSTROEM]),
]
