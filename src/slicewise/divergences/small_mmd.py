"""The shortcut for the squared MMD of two small samples without weights."""

import math
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from slicewise._backends.autodiff.shortcuts import Layout, Shortcut
from slicewise._backends.cpu.small import AllPairs, loop_ready
from slicewise._core.types import Floats
from slicewise.kernels import Kernel
from slicewise.sums.defaults import Pool
from slicewise.sums.small import LARGEST, are_small, at_default_scale, formulas, rounding_check


@lru_cache(maxsize=64)
def mmd_shortcut(
    kernel: Kernel,
    tol: float,
    unbiased: bool,
    layout: Layout,
    dtype: np.dtype[Any],
    wanted: tuple[str, ...],
) -> Shortcut | None:
    shapes = dict(layout)
    if shapes.keys() != {"x", "y"} or not are_small(shapes["x"], shapes["y"], dtype):
        return None
    # A sample that needs a gradient comes first, so that the other's need not be found.
    first, second = "yx" if wanted == ("y",) else "xy"
    counts, dim = (shapes[first][0], shapes[second][0]), math.prod(shapes["x"][1:])
    shape = sum(counts), dim
    if min(counts) < 2 or not are_small(shape, shape, dtype):
        return None
    masses = np.repeat([1 / counts[0], -1 / counts[1]], counts).astype(dtype)
    rows = {first: slice(counts[0]), second: slice(counts[0], None)}
    moved, holds = (0, counts[0], shape[0])[len(wanted)], rounding_check(dtype, tol)

    def make(fixed: Kernel) -> Shortcut | None:
        if (encoded := formulas(fixed, dim, dtype, tol, bool(wanted))) is None:
            return None
        pairs = AllPairs(shape, *encoded, symmetric=True)
        at_zero = float(fixed.in_dimension(dim).radial(0.0)) if unbiased else 0.0

        def unbiasing(own: Floats, gradient: Floats) -> float:
            """Each pair's share grows from 1/n² to 1/n(n − 1), and a row's own is left out."""
            n, within = len(own), AllPairs((len(own), dim), *encoded, symmetric=True, checks=False)
            weights, factors = np.full(n, 1 / n, dtype), np.full(n, 1 / n / (n - 1), dtype)
            outputs = np.empty(n, dtype), gradient.ravel(), pairs.nothing
            return within(own, own, weights, factors, *outputs)[0] - at_zero / (n - 1)

        def shortcut(arrays: Mapping[str, Floats]) -> list[Floats] | None:
            pooled = loop_ready(np.concatenate((arrays[first], arrays[second])).reshape(shape))
            sums, slopes = np.empty(len(pooled), dtype), np.zeros((moved, dim), dtype)
            value, (_, terms), (steepness, _) = pairs(
                pooled, pooled, masses, masses, sums, slopes.ravel(), pairs.nothing
            )
            # The value cancels more than its gradients do, so they need only be finite.
            if not (holds((abs(value), terms)) and steepness < LARGEST):
                return None
            if unbiased:
                value += sum(unbiasing(pooled[own], slopes[own]) for own in rows.values())
            return [np.array(value, dtype), *[slopes[rows[n]].reshape(shapes[n]) for n in wanted]]

        return shortcut

    if not kernel.needs_scale:
        return make(kernel)
    return at_default_scale(lambda x, y, _: Pool(np.concatenate((x, y))).scaled(kernel), make)
