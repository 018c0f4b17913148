"""The short way of `sums/small.py`, for the squared MMD of two samples without weights."""

from functools import lru_cache
from typing import Any

import numpy as np

from slicewise._backends.autodiff.rules import Arrays, Names
from slicewise._backends.cpu.compiler import read_only
from slicewise._backends.cpu.small import all_pairs, constant
from slicewise._core.inputs import Shape
from slicewise._core.types import Floats
from slicewise.kernels import Kernel
from slicewise.sums.defaults import Pool
from slicewise.sums.small import LARGEST, are_floats, encoded, holds, is_small, ordinary


@lru_cache(maxsize=64)
def _at_zero(kernel: Kernel, dim: int) -> float:
    return float(kernel.in_dimension(dim).radial(0.0))


@lru_cache(maxsize=64)
def _signed_masses(first: int, second: int, dtype: np.dtype[Any]) -> Floats:
    return read_only(np.repeat([1 / first, -1 / second], [first, second]).astype(dtype))


def is_small_pair(kernel: object, method: object, x: Shape, y: Shape) -> bool:
    if not (x and y and x[1:] == y[1:] and x[0] > 1 < y[0]):
        return False
    pooled = x[0] + y[0], *x[1:]
    return is_small(kernel, method, pooled, pooled)


def small_mmd(
    kernel: Any, method: object, tol: float, unbiased: bool, arrays: Arrays, wanted: Names
) -> list[Floats] | None:
    """Return the value and the wanted gradients, in the points' type."""
    # A sample that needs a gradient comes first, so that the other's need not be found.
    x, y = (arrays["x"], arrays["y"]) if "x" in wanted or not wanted else (arrays["y"], arrays["x"])
    if len(arrays) > 2 or not (
        are_floats(x, y) and is_small_pair(kernel, method, x.shape, y.shape)
    ):
        return None
    if (pooled := ordinary(np.concatenate((x, y)))) is None:
        return None
    (count, dim), dtype = pooled.shape, pooled.dtype
    kernel = Pool(pooled).scaled(kernel) if kernel.needs_scale else kernel
    formula = encoded(kernel, dim, dtype, tol, False)
    slope = encoded(kernel, dim, dtype, tol, True) if wanted else formula
    if formula is None or slope is None:
        return None

    masses, sums = _signed_masses(len(x), len(y), dtype), np.empty(count, dtype)
    found = np.zeros((0, x.size, pooled.size)[len(wanted)], dtype)
    value, sizes, slopes = all_pairs(pooled, pooled, masses, masses, formula, slope, sums, found)
    # The value cancels more than its gradients do, so they need only be finite.
    if not (holds((abs(value), sizes[1]), pooled, tol) and slopes[0] < LARGEST):
        return None
    gradients = found[: x.size], found[x.size :]
    if unbiased:
        for own, gradient in zip(np.split(pooled, [len(x)]), gradients, strict=True):
            # Each pair's share grows from 1/n² to 1/n(n − 1), and a row's own pair is left out.
            n = len(own)
            weights, factors = constant(1 / n, n, dtype), constant(1 / n / (n - 1), n, dtype)
            value += all_pairs(own, own, weights, factors, formula, slope, sums, gradient)[0]
            value -= _at_zero(kernel, dim) / (n - 1)
    shaped = [gradients[n == "y" and len(wanted) == 2].reshape(arrays[n].shape) for n in wanted]
    return [np.array(value, dtype), *shaped]
