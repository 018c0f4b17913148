"""The rows of the squared MMD, the energy distance, their gradients and `pairwise`."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

import dcor
import jax.numpy as jnp
import numpy as np
import torch
from geomloss import SamplesLoss
from scipy.spatial.distance import cdist
from sklearn.kernel_approximation import Nystroem

import slicewise as sw
from benchmarks.mmd_peers import blocked_gradient, blocked_mmd, blocked_pairwise, torch_kernel
from benchmarks.ratios.data import Case
from benchmarks.ratios.interfaces import (
    jax_gradient,
    on_dask,
    on_jax,
    on_numpy,
    on_torch,
    torch_gradient,
    two_samples,
)
from benchmarks.ratios.rows import Peer, Prepare, Row
from benchmarks.ratios.sums import KernelOf, dense_kernel, energy, gaussian
from slicewise import nn

TOL, PROBES, BLOCK, MOST_JUDGED = 1e-2, 32, 1000, 10_000


def _wide(points: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(points).double()


@cache
def _true_value(kernel: KernelOf, case: Case) -> float:
    return float(blocked_mmd(kernel(case), _wide(case.x), _wide(case.y)))


def _judge_value(kernel: KernelOf, case: Case, value) -> float:
    if case.count > MOST_JUDGED:
        return math.nan
    return abs(float(value) / _true_value(kernel, replace(case, dtype="float64")) - 1)


@cache
def _true_gradient(kernel: KernelOf, case: Case) -> np.ndarray:
    probes, mean = _wide(case.x[:PROBES]).requires_grad_(), 2 / len(case.x) ** 2
    for sample, sign in [(case.x, 1), (case.y, -1)]:
        for part in np.array_split(sample, 1 + len(sample) // BLOCK):
            (sign * mean * torch_kernel(kernel(case), probes, _wide(part)).sum()).backward()
    return probes.grad.numpy()


def _judge_gradient(kernel: KernelOf, case: Case, gradient) -> float:
    truth = _true_gradient(kernel, replace(case, dtype="float64"))
    return float(np.linalg.norm(np.asarray(gradient[:PROBES]) - truth) / np.linalg.norm(truth))


def _three_means(matrix: Callable) -> Callable:
    return lambda x, y: matrix(x, x).mean() + matrix(y, y).mean() - 2 * matrix(x, y).mean()


def _dense(xp, kernel: KernelOf, case: Case) -> Callable:
    return _three_means(partial(dense_kernel, xp, kernel(case)))


def _scipy(kernel: KernelOf, case: Case) -> Callable:
    if kernel is energy:
        return _three_means(lambda x, y: -cdist(x, y))
    factor = -0.5 / case.scale**2
    return _three_means(lambda x, y: np.exp(factor * cdist(x, y, "sqeuclidean")))


def _geomloss(kernel: KernelOf, case: Case) -> Callable:
    loss = SamplesLoss(kernel.__name__, blur=case.scale, backend="tensorized")
    return lambda x, y: 2 * loss(x, y)


def _dask(case: Case) -> Callable:
    mmd = _dense(np, gaussian, case)
    return lambda x, y: mmd(x.rechunk((BLOCK, -1)), y.rechunk((BLOCK, -1)))


def _nystroem(count: int) -> Prepare:
    def mmd(case: Case) -> float:
        options = {"n_components": min(count, case.count), "random_state": 0}
        # In float32 its rounding would be over the tolerance.
        points = case.points.astype(float, copy=False)
        features = Nystroem(gamma=0.5 / case.scale**2, **options).fit_transform(points)
        first, second = features.reshape(2, len(case.x), -1).mean(axis=1)
        return np.square(first - second).sum()

    return lambda case: partial(mmd, case)


def _torch_peers(kernel: KernelOf) -> list[Peer]:
    blocked = on_torch(lambda case: partial(blocked_mmd, kernel(case)), two_samples)
    geomloss = on_torch(partial(_geomloss, kernel), two_samples)
    return [Peer("torch", blocked, 2), Peer("GeomLoss", geomloss, 2, most_points=2000)]


def _numpy_peers(kernel: KernelOf) -> list[Peer]:
    return [
        *_torch_peers(kernel),
        Peer("SciPy", on_numpy(partial(_scipy, kernel), two_samples), 2, most_points=100),
        Peer("NumPy", on_numpy(partial(_dense, np, kernel), two_samples), 2, most_points=100),
    ]


def _loss_row(name: str, kernel: KernelOf) -> Row:
    ours = torch_gradient(lambda case: nn.MMDLoss(kernel(case)))
    by_formula = on_torch(lambda case: partial(blocked_gradient, kernel(case)), two_samples)
    peers = [
        Peer("torch by hand", by_formula, 2),
        Peer("GeomLoss", torch_gradient(partial(_geomloss, kernel)), 2, most_points=2000),
    ]
    return Row(name, "torch", ours, peers, partial(_judge_gradient, kernel), 5 * TOL, STAND_INS)


def _groups(case: Case) -> np.ndarray:
    """As many groups as each has rows."""
    count = math.isqrt(case.count)
    return case.points[: count**2].reshape(count, count, -1)


def _pairwise(case: Case) -> Callable:
    groups = _groups(case)
    labels = np.repeat(range(len(groups)), len(groups))
    return partial(sw.pairwise, groups.reshape(len(labels), -1), labels, rng=0)


def _judge_pairwise(case: Case, found) -> float:
    """The largest error among the first group's last pairs."""
    groups, count = _groups(case), 8
    truth = [blocked_mmd(sw.Energy(), _wide(groups[0]), _wide(y)) for y in groups[-count:]]
    return float(np.abs(np.asarray(found)[0, -count:] / truth - 1).max())


def _scipy_pairwise(groups: np.ndarray) -> np.ndarray:
    rows = groups.reshape(-1, groups.shape[2])
    means = cdist(rows, rows).reshape(2 * groups.shape[:2]).mean(axis=(1, 3))
    return 2 * means - means.diagonal() - means.diagonal()[:, None]


def _mmd(case: Case) -> Callable:
    return partial(sw.squared_mmd, kernel=gaussian(case), rng=0)


def _energy(case: Case) -> Callable:
    return partial(sw.energy_distance, rng=0)


STAND_INS, FEWER_GROUPS = {768: 50_000}, {2: 90_000, 32: 90_000, 768: 22_500}
_finer = tuple(map(_nystroem, (64, 128, 256)))
NYSTROEM = Peer("Nystroem", _nystroem(32), 1, 100_000, finer=_finer, dims=(2, 32))
DCOR = Peer("dcor", on_numpy(lambda case: dcor.energy_distance, two_samples), 2, most_points=500)
DASK = Peer("Dask", on_dask(_dask, two_samples), 2, most_points=4000)
JAX = Peer("JAX", on_jax(partial(_dense, jnp, energy), two_samples), 2, most_points=4000)
JAX_GRADIENT = Peer("JAX", jax_gradient(partial(_dense, jnp, energy)), 2, most_points=4000)
PAIRWISE_PEERS = [
    Peer("torch", on_torch(lambda case: blocked_pairwise, lambda case: (_groups(case),)), 2),
    Peer("SciPy", lambda case: partial(_scipy_pairwise, _groups(case)), 2, most_points=100),
]

_row = partial(Row, tol=TOL, most_points=STAND_INS)
_mmd_row = partial(_row, "squared_mmd", judge=partial(_judge_value, gaussian))
_energy_row = partial(_row, "energy_distance", judge=partial(_judge_value, energy))
_energy_loss = _loss_row("energy loss, with gradient", energy)
ROWS = [
    _mmd_row(
        "NumPy", on_numpy(_mmd, two_samples), [*_numpy_peers(gaussian), NYSTROEM], most_points={}
    ),
    _mmd_row("Dask", on_dask(_mmd, two_samples), [DASK, NYSTROEM]),
    _energy_row(
        "NumPy", on_numpy(_energy, two_samples), [*_numpy_peers(energy), DCOR], most_points={}
    ),
    _energy_row("torch", on_torch(_energy, two_samples), _torch_peers(energy)),
    _energy_row("JAX", on_jax(_energy, two_samples), [JAX]),
    _loss_row("Gaussian MMD loss, with gradient", gaussian),
    _energy_loss,
    replace(_energy_loss, interface="JAX", prepare=jax_gradient(_energy), peers=[JAX_GRADIENT]),
    _row("pairwise", "NumPy", _pairwise, PAIRWISE_PEERS, _judge_pairwise, most_points=FEWER_GROUPS),
]
