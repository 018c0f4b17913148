"""The short way of `sums/small.py`, for the squared MMD of two samples without weights."""

from functools import lru_cache
from typing import Any

import numpy as np

from slicewise._backends.autodiff.rules import Arrays, Names
from slicewise._backends.cpu.small import all_pairs, constant
from slicewise._core.types import Floats
from slicewise.kernels import Kernel
from slicewise.sums.defaults import Pool
from slicewise.sums.small import LARGEST, encoded, holds, small_points


@lru_cache(maxsize=64)
def _at_zero(kernel: Kernel, dim: int) -> float:
    return float(kernel.in_dimension(dim).radial(0.0))


def small_mmd(
    kernel: Any, method: object, tol: float, unbiased: bool, arrays: Arrays, wanted: Names
) -> list[Floats] | None:
    """Return the value and the wanted gradients, in the points' type."""
    points = small_points(kernel, method, arrays["x"], arrays["y"]) if len(arrays) == 2 else None
    if points is None or points[0] is points[1] or min(map(len, points)) <= unbiased:
        return None
    (x, y), dim, dtype = points, points[0].shape[1], points[0].dtype
    if kernel.needs_scale:
        kernel = Pool(np.concatenate(points)).scaled(kernel)
    formula = encoded(kernel, dim, dtype, tol, False)
    slope = encoded(kernel, dim, dtype, tol, True) if wanted else formula
    if formula is None or slope is None:
        return None

    # Both samples' own pairs, and then those between them, seen from each side that moves.
    found = {name: np.zeros(arrays[name].size, dtype) for name in wanted}
    parts = [(x, x, "x"), (y, y, "y")]
    parts += [(y, x, "x") if name == "x" else (x, y, "y") for name in wanted or ["x"]]
    biased = unbiasing = terms = slopes = 0.0
    for place, (sources, targets, name) in enumerate(parts):
        count = len(targets)
        if sources is not targets:
            share = -2 / (len(sources) * count)
        else:
            share = 1 / (count * (count - 1)) if unbiased else 1 / count**2
        weights, factors = constant(1.0, len(sources), dtype), constant(share, count, dtype)
        sums = np.empty(count, dtype) if place < 3 else None
        total, sizes, (slope_size, _) = all_pairs(
            sources, targets, weights, factors, formula, slope, sums, found.get(name)
        )
        if sources is targets and unbiased:
            unbiasing += total * (share - 1 / count**2) - _at_zero(kernel, dim) * count * share
            share = 1 / count**2
        biased += share * total
        terms += abs(share) * sizes[1]
        slopes += slope_size
    # The value cancels more than its gradients do, so they need only be finite.
    if not (holds((abs(biased), terms), x, tol) and slopes < LARGEST):
        return None
    value = np.array(biased + unbiasing, dtype)
    return [value, *[found[name].reshape(arrays[name].shape) for name in wanted]]
