"""The backward pass of a kernel sum, which is more kernel sums.

For s[m, c] = Σ w[n, c] K(x[n], y[m]) and a cotangent g[m, c], the gradient in w is the sum from
the targets back to the sources with weights g. That in y[m] is Σ g[m, c] ∇s[m, c], and that in x
is the same with the two sides exchanged.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import TypeAlias

import numpy as np

from slicewise._backends.autodiff.rules import Arrays, Names
from slicewise._backends.primitives import pair_matrix
from slicewise._core.devices import beside, widened
from slicewise._core.inputs import as_narrow_as
from slicewise._core.threads import blocks, run_jobs, serial_blas
from slicewise._core.types import Floats
from slicewise.kernels import Kernel, NonRadialKernel
from slicewise.kernels.base import ScaledKernel
from slicewise.sums import costs
from slicewise.sums.methods import Auto, Exact, Method
from slicewise.sums.scale_gradient import middle, scale_gradient, scale_power

# The most entries of an (M, C, d) array of gradients, unless one column has more.
SLOPE_VALUES = 2**23
# Sums with many columns go pair by pair, in tiles of this side. NumPy's passes over a tile cost
# this much a pair, and an approximation about as much as this many pairs a point.
TILE, PAIR_OVERHEAD, TYPICAL_LANDMARKS = 192, 4.0, 1000

# From (N, C) weights to the (M, C, d) gradients of their sums in the targets.
Slopes: TypeAlias = Callable[[Floats], Floats]
Pair: TypeAlias = tuple[Floats, Floats]


def _by_columns(slopes: Slopes, weights: Floats, factors: Floats, targets: Floats) -> Floats:
    """Return Σ_c factors[m, c] ∇s[m, c], a few columns at a time."""

    def term(part: slice) -> Floats:
        found = slopes(weights[:, part])
        found *= factors[:, part, None]
        return found[:, 0] if found.shape[1] == 1 else found.sum(axis=1)

    first, *others = blocks(weights.shape[1], max(1, SLOPE_VALUES // targets.size))
    total = term(first)
    for part in others:
        total += term(part)
    return as_narrow_as(total, targets)


def _by_pairs(kernel: Kernel, x: Floats, y: Floats, weights: Floats, cotangent: Floats) -> Pair:
    """Return the exact gradients in x and y. A pair costs C + d here, and C · d by columns."""
    formula, centre = kernel.slope_formula(), middle(x, y)
    x, y = x - centre, y - centre
    in_x, in_y = np.zeros(x.shape, like=x), np.zeros(y.shape, like=y)
    weights, cotangent = beside(weights, x), beside(cotangent, y)
    side = math.isqrt(widened(TILE**2, x))

    def work(job: tuple[slice, slice]) -> Pair:
        sources, targets = x[job[0]], y[job[1]]
        pulls = cotangent[job[1]] @ weights[job[0]].T
        pulls *= pair_matrix(formula, sources, targets)
        at_sources = pulls.sum(axis=0)[:, None] * sources - pulls.T @ targets
        return at_sources, pulls.sum(axis=1)[:, None] * targets - pulls @ sources

    def collect(job: tuple[slice, slice], found: Pair) -> None:
        in_x[job[0]] += found[0]
        in_y[job[1]] += found[1]

    with serial_blas():
        run_jobs(work, list(product(blocks(len(x), side), blocks(len(y), side))), collect, on=x)
    return in_x, in_y


@dataclass(frozen=True, eq=False)
class Backward:
    """The sums that a backward pass is made of. `y` is `x` if they are one argument."""

    x: Floats
    y: Floats
    kernel: Kernel | NonRadialKernel
    method: Method
    sums_at_sources: Callable[[Floats], Floats]
    slopes_at_sources: Slopes
    slopes_at_targets: Slopes

    def _pairs_are_cheaper(self, columns: int) -> bool:
        sources, targets, dim = len(self.x), len(self.y), self.x.shape[1]
        shape = self.kernel.formula().shape if isinstance(self.kernel, Kernel) else None
        if shape is None or not isinstance(self.method, Auto | Exact):
            return False
        by_pairs = PAIR_OVERHEAD + costs.pair(shape, 3 * dim + columns, 8, 0)
        by_columns = costs.pair(
            shape, dim, self.x.itemsize, costs.reading_columns(columns, dim, True)
        )
        pairs = sources * targets
        return pairs * by_pairs < 2 * by_columns * min(
            pairs, (sources + targets) * TYPICAL_LANDMARKS
        )

    def _in_points(self, weights: Floats, cotangent: Floats, wanted: Names) -> dict[str, Floats]:
        x, y, found = self.x, self.y, {}
        sides = [
            name for name in ("xy" if y is not x else "x") if name in wanted or "scale" in wanted
        ]
        if sides and isinstance(self.kernel, Kernel) and self._pairs_are_cheaper(weights.shape[1]):
            in_x, in_y = _by_pairs(self.kernel, x, y, weights, cotangent)
            return {"x": in_x + in_y} if y is x else {"x": in_x, "y": in_y}
        if y is x:
            weights, cotangent = np.hstack([weights, cotangent]), np.hstack([cotangent, weights])
        if "x" in sides:
            found["x"] = _by_columns(self.slopes_at_sources, cotangent, weights, x)
        if "y" in sides:
            found["y"] = _by_columns(self.slopes_at_targets, weights, cotangent, y)
        return found

    def gradients(
        self, arrays: Arrays, weights: Floats, cotangent: Floats, wanted: Names
    ) -> list[Floats]:
        """Return the wanted gradients, each in the shape of its argument in `arrays`."""
        weights, cotangent = weights.reshape(len(self.x), -1), cotangent.reshape(len(self.y), -1)
        kernel, dim, scaled = self.kernel, self.x.shape[1], "scale" in wanted
        found = self._in_points(weights, cotangent, wanted)
        in_points = list(found.values())
        scaled_kernel = kernel if scaled and isinstance(kernel, ScaledKernel) else None
        if "weights" in wanted or (scaled_kernel and scale_power(scaled_kernel, dim)):
            found["weights"] = self.sums_at_sources(cotangent)
        if scaled_kernel:
            value = float((weights * found.get("weights", 0.0)).sum())
            samples = [self.x, self.y][: len(in_points)]
            found["scale"] = np.array(scale_gradient(scaled_kernel, value, samples, in_points))
        return [found[name].reshape(np.shape(arrays[name])) for name in wanted]
