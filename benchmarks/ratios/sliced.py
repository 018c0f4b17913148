"""The rows of sliced distances.

Peers of `sliced_wasserstein` take as many slices as it does, although their independent ones err
more. Peers of `max_sliced_wasserstein` get more starts and steps until they come close.
"""

import math
from collections.abc import Callable
from functools import cache, partial

import jax
import jax.numpy as jnp
import numpy as np
import ot
import torch

import slicewise as sw
from benchmarks.ratios.data import Case
from benchmarks.ratios.interfaces import (
    jax_gradient,
    on_dask,
    on_numpy,
    on_torch,
    torch_gradient,
    two_samples,
)
from benchmarks.ratios.rows import TRIAL_POINTS, Peer, Row

SLICES, TRUE_SLICES = 256, 1536
# The best of k random lines in the plane falls short by about (π / 2k)², and a search by 1e-4.
SLICES_IN_PLANE = 128
# Slices promise no tolerance. Their error is under the first, and a search ends within the second.
SLICING_ERROR, SEARCH_ERROR = 0.05, 0.01


def _lines(count: int, x) -> np.ndarray:
    lines = np.random.default_rng(0).standard_normal((count, x.shape[1]), x.dtype)
    return lines / np.linalg.norm(lines, axis=1, keepdims=True)


def _sorted_gaps(u: np.ndarray, v: np.ndarray) -> np.ndarray:
    u.sort()
    v.sort()
    u -= v
    return np.vecdot(u, u) / u.shape[1]


def numpy_sliced(x, y):
    lines = _lines(SLICES, x)
    return np.sqrt(_sorted_gaps(lines @ x.T, lines @ y.T).mean())


def dask_sliced(x, y):
    lines = _lines(SLICES, x)
    u, v = ((lines @ side.T).rechunk((SLICES // 4, -1)).map_blocks(np.sort) for side in (x, y))
    return ((u - v) ** 2).mean() ** 0.5


def _torch_squares(lines, x, y):
    lines = torch.nn.functional.normalize(lines)
    return ((lines @ x.T).sort().values - (lines @ y.T).sort().values).square()


def torch_sliced(x, y):
    return _torch_squares(torch.randn(SLICES, x.shape[1], dtype=x.dtype), x, y).mean().sqrt()


def jax_sliced(x, y):
    # A key that depends on the input keeps the compiler from drawing the lines beforehand.
    key = jax.random.key(x[0, 0].astype(int))
    lines = jax.random.normal(key, (SLICES, x.shape[1]), x.dtype)
    lines /= jnp.linalg.norm(lines, axis=1, keepdims=True)
    return jnp.sqrt(jnp.mean((jnp.sort(lines @ x.T) - jnp.sort(lines @ y.T)) ** 2))


def random_search(x, y):
    """What POT's `max_sliced_wasserstein_distance` does, in less time."""
    lines = _lines(SLICES_IN_PLANE, x)
    return np.sqrt(_sorted_gaps(lines @ x.T, lines @ y.T).max())


def torch_ascent(starts: int, steps: int, x, y):
    torch.manual_seed(0)
    lines = torch.nn.functional.normalize(torch.randn(starts, x.shape[1], dtype=x.dtype))
    adam = torch.optim.Adam([lines.requires_grad_()], 0.5 / math.sqrt(x.shape[1]), maximize=True)
    cooling = torch.optim.lr_scheduler.LinearLR(adam, 1.0, 0.0, steps)
    for _ in range(steps):
        adam.zero_grad()
        squares = _torch_squares(lines, x, y).mean(1)
        squares.log().sum().backward()
        adam.step()
        cooling.step()
    return squares.detach().max().sqrt()


@cache
def _true_distance(count: int, dim: int) -> float:
    """On orthonormal bases, which are exact for the shift of the means."""
    case, rng = Case(count, dim, "float64"), np.random.default_rng(1)
    lines = np.linalg.qr(rng.normal(size=(TRUE_SLICES // dim, dim, dim))).Q.reshape(-1, dim)
    return math.sqrt(_sorted_gaps(lines @ case.x.T, lines @ case.y.T).mean())


def judge(case: Case, value) -> float:
    if case.count > TRIAL_POINTS:
        return math.nan
    return abs(float(value) / _true_distance(case.count, case.dim) - 1)


def unjudged(case: Case, gradient) -> float:
    return math.nan


@cache
def _highest_found(count: int, dim: int) -> float:
    """No search is sure to find the top, so this is the distance on a wider search's slice."""
    case = Case(count, dim, "float64")
    line = sw.MaxSliced(starts=16).estimate(case.x, case.y, rng=1).best_slice[None]
    return math.sqrt(_sorted_gaps(line @ case.x.T, line @ case.y.T)[0])


def shortfall(case: Case, value) -> float:
    if case.count > TRIAL_POINTS:
        return math.nan
    return max(0.0, 1 - float(value) / _highest_found(case.count, case.dim))


def _always(function: Callable, *arguments, **options) -> Callable[[Case], Callable]:
    return lambda case: partial(function, *arguments, **options)


_ours = _always(sw.sliced_wasserstein, rng=0)
_pot = _always(ot.sliced_wasserstein_distance, n_projections=SLICES)
_numpy = on_numpy(_always(numpy_sliced), two_samples)
_dask = on_dask(_always(dask_sliced), two_samples)

# In high dimension the time is that of the matrix product, which is linear in the points.
NUMPY = [
    Peer("NumPy", _numpy, 1, 1_000_000, dims=(2, 32)),
    Peer("NumPy", _numpy, 1, 100_000, dims=(768,)),
    Peer("POT", on_numpy(_pot, two_samples), 1),
]
DASK = [Peer("Dask", _dask, 1, 200_000)]
TORCH = [Peer("torch", torch_gradient(_always(torch_sliced)), 1)]
JAX = [Peer("JAX", jax_gradient(_always(jax_sliced)), 1)]
_ascents = [
    on_torch(_always(torch_ascent, *setting), two_samples)
    for setting in [(1, 25), (1, 50), (1, 100), (4, 100), (4, 400), (32, 400)]
]
SEARCHERS = [
    Peer("random slices", on_numpy(_always(random_search), two_samples), 1, 1_000_000, dims=(2,)),
    Peer("torch ascent", _ascents[0], 1, finer=tuple(_ascents[1:]), dims=(32, 768)),
]

_value = partial(Row, "sliced_wasserstein", judge=judge, tol=SLICING_ERROR)
_gradient = partial(Row, "sliced_wasserstein with gradient", judge=unjudged, tol=SLICING_ERROR)
ROWS = [
    _value("NumPy", on_numpy(_ours, two_samples), NUMPY),
    _value("Dask", on_dask(_ours, two_samples), DASK),
    _gradient("torch", torch_gradient(_ours), TORCH),
    _gradient("JAX", jax_gradient(_ours), JAX),
    Row(
        "max_sliced_wasserstein",
        "NumPy",
        on_numpy(_always(sw.max_sliced_wasserstein, rng=0), two_samples),
        SEARCHERS,
        shortfall,
        SEARCH_ERROR,
        most_points={768: 100_000},
    ),
]
