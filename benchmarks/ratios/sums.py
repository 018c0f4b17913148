"""The rows of kernel sums."""

from collections.abc import Callable, Sequence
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
from benchmarks.ratios.rows import Peer, Row
from benchmarks.timing import relative_error

TOL, PROBES, BLOCK = 1e-3, 32, 1000
KernelOf = Callable[[Case], sw.Kernel]


def gaussian(case: Case) -> sw.Kernel:
    return sw.Gaussian(case.scale)


def dense_kernel(xp, kernel: sw.Kernel, x, y):
    """The matrix as users write it in NumPy or JAX, for the Gaussian or the energy kernel."""
    squares = (x * x).sum(1)[:, None] + (y * y).sum(1) - 2 * x @ y.T
    if isinstance(kernel, sw.Gaussian):
        return xp.exp(squares * (-0.5 / kernel.scale**2))
    return -xp.sqrt(xp.maximum(squares, 1e-12))


def energy(case: Case) -> sw.Kernel:
    return sw.Energy()


def _ones(case: Case) -> np.ndarray:
    return np.ones(case.count, case.dtype)


def _signed(case: Case) -> np.ndarray:
    return np.random.default_rng(1).standard_normal(case.count).astype(case.dtype)


@cache
def _true_sums(kernel: sw.Kernel, weights: Callable, case: Case) -> np.ndarray:
    probes, parts = case.points[:PROBES].astype(float), 1 + case.count // BLOCK
    pairs = zip(*(np.array_split(a, parts) for a in (case.points, weights(case))), strict=True)
    return sum(dense_kernel(np, kernel, probes, x.astype(float)) @ w for x, w in pairs)


def _judge(kernel: KernelOf, weights: Callable, case: Case, sums) -> float:
    return relative_error(np.asarray(sums)[:PROBES], _true_sums(kernel(case), weights, case))


def _ours(case: Case, kernel: KernelOf = gaussian) -> Callable:
    return partial(sw.kernel_sum, kernel=kernel(case), rng=0)


def _torch(case: Case) -> Callable:
    if case.count > BLOCK:
        return partial(sum_peers.torch_sum, case.points, case.points, gaussian(case), (1024, 1024))
    x, factor = torch.from_numpy(case.points), -0.5 / case.scale**2
    return lambda: torch.cdist(x, x).square_().mul_(factor).exp_().sum(1)


def _torch_energy(case: Case) -> Callable:
    if case.count > BLOCK:
        return partial(sum_peers.torch_sum, case.points, case.points, sw.Energy(), (1024, 1024))
    x = torch.from_numpy(case.points)
    return lambda: -torch.cdist(x, x).sum(1)


def _scipy(case: Case) -> Callable:
    x, factor = case.points, -0.5 / case.scale**2
    return lambda: np.exp(factor * cdist(x, x, "sqeuclidean")).sum(1)


def _scipy_energy(case: Case) -> Callable:
    return lambda: -cdist(case.points, case.points).sum(1)


def _nystroem(count: int, case: Case) -> Callable:
    return partial(sum_peers.nystroem, case.points, gaussian(case), min(count, case.count), 0)


def _energy_nystroem(count: int, case: Case) -> Callable:
    """scikit-learn's takes only positive definite kernels."""
    x = torch.from_numpy(case.points)
    rows = torch.from_numpy(np.random.default_rng(0).permutation(case.count)[:count])

    def sums():
        distances = torch.cdist(x, x[rows])
        among = distances[rows].double() - 1e-4 * case.scale * torch.eye(distances.shape[1])
        return -distances @ torch.linalg.solve(among, distances.sum(0).double()).to(x.dtype)

    return sums


def _operator(case: Case) -> Callable:
    operator = sw.KernelOperator(case.points, kernel=gaussian(case), rng=0)
    product = partial(operator.dot, _signed(case))
    if operator.report.method == "exact":
        product()  # It stores the matrix, as the peer has.
    return product


def _stored_matrix(case: Case) -> Callable:
    x = torch.from_numpy(case.points)
    matrix = torch.cdist(x, x).square_().mul_(-0.5 / case.scale**2).exp_().numpy()
    return partial(matrix.dot, _signed(case))


def _stored_features(count: int, case: Case) -> Callable:
    features = sum_peers.nystroem_features(case.points, gaussian(case), min(count, case.count), 0)
    weights = _signed(case)
    return lambda: features @ (weights @ features)


def _by_count(name: str, prepare: Callable, counts: Sequence[int], dims: tuple[int, ...]) -> Peer:
    first, *finer = (partial(prepare, count) for count in counts)
    return Peer(name, first, 1, 100_000, tuple(finer), dims)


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
# At d=2 no count up to 1,024 is accurate enough, and the heavy tails are too long for one grid.
NYSTROEM = [
    _by_count("Nystroem", _nystroem, (16, 32, 64, 128), (32,)),
    _by_count("Nystroem", _nystroem, (128, 256, 512, 1024), (768,)),
]
JAX = Peer("JAX", on_jax(_jax, one_sample), 2, most_points=4000)
DASK = Peer("Dask", on_dask(_dask, one_sample), 2, most_points=4000)

ENERGY_PEERS = [
    Peer("torch", _torch_energy, 2),
    Peer("SciPy", _scipy_energy, 2, most_points=100),
    # At d=2 and d=768 no count up to 1,024 is accurate enough.
    _by_count("Nyström in torch", _energy_nystroem, (128, 256, 512, 1024), (32,)),
]
OPERATOR_PEERS = [
    Peer("stored matrix", _stored_matrix, 2),
    _by_count("stored Nystroem", _stored_features, (256, 1024), (32,)),
]

_row = partial(Row, "kernel_sum", judge=partial(_judge, gaussian, _ones), tol=TOL)
ROWS = [
    _row("NumPy", on_numpy(_ours, one_sample), [TORCH, SCIPY, *NYSTROEM]),
    _row("torch", on_torch(_ours, one_sample), [TORCH, *NYSTROEM]),
    _row("JAX", on_jax(_ours, one_sample), [JAX, *NYSTROEM]),
    _row("Dask", on_dask(_ours, one_sample), [DASK, *NYSTROEM]),
    Row(
        "kernel_sum, energy",
        "NumPy",
        on_numpy(partial(_ours, kernel=energy), one_sample),
        ENERGY_PEERS,
        partial(_judge, energy, _ones),
        TOL,
    ),
    Row(
        "KernelOperator product",
        "NumPy",
        _operator,
        OPERATOR_PEERS,
        partial(_judge, gaussian, _signed),
        TOL,
        # A million take too long to plan. At d=768 the product is exact, and so quadratic.
        {2: 100_000, 32: 100_000, 768: 10_000},
    ),
]
