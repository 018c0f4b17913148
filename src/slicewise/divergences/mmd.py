"""The squared maximum mean discrepancy, and the energy distance."""

import math
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from slicewise._core.errors import InputError
from slicewise._core.types import Floats, Seed, UserArray
from slicewise.divergences.base import Divergence, Estimate, Gradients, Wanted
from slicewise.divergences.samples import Samples, masses
from slicewise.kernels import Kernel, NonRadialKernel, as_kernel
from slicewise.sums.entry import KernelLike, check_tolerance, checked_sums, gradient_tolerance
from slicewise.sums.forms import quadratic_form
from slicewise.sums.methods import Auto, Exact, Method, as_method
from slicewise.sums.problem import Problem, with_default_scale
from slicewise.sums.scale_gradient import scale_array
from slicewise.sums.sliced_form import STANDARD_ERRORS, Form

# The error of a random kernel is the spread of this many draws.
KERNEL_DRAWS = 12
# The share of the tolerance that each sample's correction to the unbiased value may use.
CORRECTION_SHARE = 0.15
# The sums that give it are never rougher than this.
CORRECTION_TOLERANCE = 1e-2


@dataclass(frozen=True)
class SquaredMMD(Divergence):
    """E K(X, X′) + E K(Y, Y′) − 2 E K(X, Y), over the rows of the two samples.

    It is a squared distance for positive definite kernels, and for `Energy` and `Riesz` with
    powers between 0 and 2. For the other kernels the same formula may be negative.

    Args:
        kernel: A kernel or its name. A missing scale is the median distance in the pooled
            samples, which gradients treat as a constant.
        unbiased: Whether to leave out the pairs of a row with itself. The value may then be
            negative, and is not clipped.
        tol: The bound on the error, relative to the biased value. 0 is always exact. Gradients
            are within five times `tol`.
        method: "auto", or one of `slicewise.methods`, which is obeyed whatever its error.

    Example:
        >>> from slicewise import Gaussian
        >>> x, y = [[0, 0], [1, 0], [0, 2]], [[1, 1], [3, 0], [2, 2], [-1, 3]]
        >>> float(SquaredMMD(Gaussian(1))(x, y).round(6))
        0.485723
    """

    kernel: KernelLike = "gaussian"
    _: KW_ONLY
    unbiased: bool = False
    tol: float = 1e-2
    method: Method | str = "auto"

    def __post_init__(self) -> None:
        object.__setattr__(self, "kernel", as_kernel(self.kernel))
        object.__setattr__(self, "tol", check_tolerance(self.tol))
        object.__setattr__(self, "method", as_method(self.method))
        if not isinstance(self.unbiased, bool | np.bool_):
            raise InputError(f"unbiased must be True or False, not {self.unbiased!r}")

    def for_loop(self) -> Self:
        return replace(self, method=as_method(self.method).for_loop())

    def kernel_for(self, pooled: Floats, rng: np.random.Generator) -> Kernel | NonRadialKernel:
        """Return the kernel for these pooled rows, with its scale or its slices filled in."""
        kernel = as_kernel(self.kernel)
        if isinstance(kernel, NonRadialKernel):
            return kernel.drawn(pooled, rng)
        return with_default_scale(kernel, [pooled])

    def _scale_array(self) -> UserArray:
        return scale_array(self.kernel)

    def _value(self, samples: Samples, rng: np.random.Generator) -> float:
        return _Pair(self, samples, rng).result.value

    def _estimate(self, samples: Samples, rng: np.random.Generator) -> Estimate:
        found = _Pair(self, samples, rng).result
        error = found.error
        if isinstance(self.kernel, NonRadialKernel) and self.kernel.random:
            others = [self._value(samples, rng) for _ in range(KERNEL_DRAWS - 1)]
            error = math.hypot(error, float(np.std([found.value, *others], ddof=1)))
        elif not isinstance(self.method, Auto | Exact):
            # A forced method may be biased, which only a better answer can show.
            better = replace(self, method="auto")._estimate(samples, rng)
            error = math.hypot(found.value - better.value, better.error)
        return Estimate(found.value, error)

    def _gradients(self, samples: Samples, rng: np.random.Generator, wanted: Wanted) -> Gradients:
        pair = _Pair(self, samples, rng)
        value = pair.result.value
        x, y = (
            pair.in_points(side) if want else None for side, want in enumerate((wanted.x, wanted.y))
        )
        if not wanted.weights:
            return Gradients(value, x, y)
        return Gradients(value, x, y, pair.in_weights(0), pair.in_weights(1))


class _Pair:
    """One evaluation. Side 0 is x and side 1 is y."""

    def __init__(self, mmd: SquaredMMD, samples: Samples, rng: np.random.Generator) -> None:
        self.mmd, self.rng, self.method = mmd, rng, as_method(mmd.method)
        self.points = x, y = samples.x, samples.y
        self.masses = a, b = masses(samples.x_weights, len(x)), masses(samples.y_weights, len(y))
        self.identical = _equal(x, y) and _equal(a, b)
        self.pooled, self.weights = np.concatenate(self.points), np.concatenate([a, -b])
        counted = self.pooled if self.weights.all() else self.pooled[self.weights != 0]
        self.kernel = mmd.kernel_for(counted, rng)
        # The share of each sample's pairs that the value leaves out.
        self.left_out = [float(w @ w) if mmd.unbiased else 0.0 for w in self.masses]
        for name, share in zip("xy", self.left_out, strict=True):
            if share > 1 - 1e-12:
                raise InputError(
                    f"{name} has only one row with weight, and unbiased=True needs two"
                )

    def _sums(
        self, x: Floats, y: Floats, weights: Floats, tol: float, gradient: bool = False
    ) -> tuple[Floats, float]:
        sums, report = checked_sums(
            x, y, weights[:, None], self.kernel, tol, self.method, self.rng, gradient=gradient
        )
        return sums[:, 0], report.error if isinstance(self.method, Auto) else 0.0

    @cached_property
    def _biased(self) -> Form:
        if self.identical:
            return Form(0.0)
        if isinstance(self.kernel, NonRadialKernel):
            terms = self.weights * self._sums(self.pooled, self.pooled, self.weights, 0)[0]
            return Form(max(0.0, float(terms.sum())), 1e-13 * float(np.abs(terms).sum()))
        problem = Problem(self.pooled, self.pooled, self.kernel, self.mmd.tol)
        return quadratic_form(problem, self.weights, self.method, self.rng)

    def _correction(self, side: int) -> Form:
        """Return the mean of K over one sample's pairs of different rows, less that over all."""
        points, weights, share = self.points[side], self.masses[side], self.left_out[side]
        factor, own = share / (1 - share), self._own_values(side)
        allowed = CORRECTION_SHARE * self.mmd.tol * abs(self._biased.value)
        # The sums' errors have both signs, so their mean is well within their bound.
        rough = self._sums(points, points[:: max(1, len(points) // 8)], weights, 0)[0]
        size = factor * float(np.abs(rough).mean())
        tol = min(STANDARD_ERRORS * allowed / size if size else 0.0, CORRECTION_TOLERANCE)
        if self.identical:
            tol = self.mmd.tol / 10
        wide = points if tol > 1e-5 else points.astype(np.float64, copy=False)
        sums, error = self._sums(wide, wide, weights, tol)
        value = factor * float(weights @ sums) - float(weights**2 @ own) / (1 - share)
        return Form(value, size * error / STANDARD_ERRORS)

    def _own_values(self, side: int) -> Floats:
        """Return K of each row with itself."""
        points = self.points[side]
        if isinstance(self.kernel, NonRadialKernel):
            return self.kernel.diagonal(points)
        return np.broadcast_to(self.kernel.radial(0.0), len(points))

    @cached_property
    def _corrections(self) -> list[Form]:
        return [self._correction(side) for side in (0, 1)] if self.mmd.unbiased else []

    @property
    def result(self) -> Form:
        parts = [self._biased, *self._corrections]
        return Form(sum(p.value for p in parts), math.hypot(*(p.error for p in parts)))

    def _witness(self, side: int, gradient: bool) -> Floats:
        """Return the mean of K over a side's own sample, less that over the other, at its rows."""
        points = self.points[side]
        if self.identical and not self.mmd.unbiased:
            return np.zeros(points.shape if gradient else len(points))
        parts = [-w for w in self.masses]
        parts[side] = self.masses[side] / (1 - self.left_out[side])
        tol = gradient_tolerance(self.mmd.tol)
        return self._sums(self.pooled, points, np.concatenate(parts), tol, gradient)[0]

    def in_points(self, side: int) -> Floats:
        slopes = self._witness(side, gradient=True)
        slopes *= 2 * self.masses[side][:, None]
        return slopes

    def in_weights(self, side: int) -> Floats:
        slopes = 2 * self._witness(side, gradient=False)
        if self.mmd.unbiased:
            weights, share, own = self.masses[side], self.left_out[side], self._own_values(side)
            mean = (self._corrections[side].value + weights**2 @ own) / share
            slopes += 2 * weights * (mean - own) / (1 - share)
        return slopes


def _equal(first: Floats, second: Floats) -> bool:
    # The first rows settle it nearly always.
    return first is second or (
        np.array_equal(first[0], second[0]) and np.array_equal(first, second)
    )


def squared_mmd(
    x: UserArray,
    y: UserArray,
    *,
    kernel: KernelLike = "gaussian",
    unbiased: bool = False,
    tol: float = 1e-2,
    method: Method | str = "auto",
    x_weights: UserArray = None,
    y_weights: UserArray = None,
    rng: Seed = None,
) -> UserArray:
    """Return E K(X, X′) + E K(Y, Y′) − 2 E K(X, Y). The options are those of `SquaredMMD`.

    Example:
        >>> float(squared_mmd([0], [3], kernel="energy"))
        6.0
    """
    divergence = SquaredMMD(kernel, unbiased=unbiased, tol=tol, method=method)
    return divergence(x, y, x_weights=x_weights, y_weights=y_weights, rng=rng)


def energy_distance(
    x: UserArray,
    y: UserArray,
    *,
    unbiased: bool = False,
    tol: float = 1e-2,
    method: Method | str = "auto",
    x_weights: UserArray = None,
    y_weights: UserArray = None,
    rng: Seed = None,
) -> UserArray:
    """Return 2 E|X − Y| − E|X − X′| − E|Y − Y′|, which is `SquaredMMD("energy")`.

    Example:
        >>> x, y = [[0, 0], [1, 0], [0, 2]], [[1, 1], [3, 0], [2, 2], [-1, 3]]
        >>> float(energy_distance(x, y).round(6))
        1.340217
    """
    divergence = SquaredMMD("energy", unbiased=unbiased, tol=tol, method=method)
    return divergence(x, y, x_weights=x_weights, y_weights=y_weights, rng=rng)
