"""The squared maximum mean discrepancy, and the energy distance."""

import math
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np

from slicewise._backends.autodiff.rules import Names
from slicewise._backends.autodiff.shortcuts import Layout, Shortcut, by_shortcut
from slicewise._core.errors import InputError
from slicewise._core.inputs import as_narrow_as
from slicewise._core.types import Floats, Seed, UserArray
from slicewise.divergences.base import Divergence, Estimate, Gradients, Wanted
from slicewise.divergences.samples import Samples, masses
from slicewise.divergences.small_mmd import mmd_shortcut
from slicewise.divergences.unbiasing import own_share, own_values, unbiasing_term
from slicewise.kernels import Kernel, NonRadialKernel, as_kernel
from slicewise.sums.defaults import Pool
from slicewise.sums.entry import (
    KernelLike,
    check_tolerance,
    checked_sums,
    gradient_tolerance,
    runs_on_devices,
)
from slicewise.sums.forms import form_with_gradients, quadratic_form, shares_tiles
from slicewise.sums.methods import Auto, Exact, Method, as_method
from slicewise.sums.problem import Problem
from slicewise.sums.scale_gradient import scale_array
from slicewise.sums.sliced_form import Form
from slicewise.sums.small import may_be_short

# The error of a random kernel is the spread of this many draws.
KERNEL_DRAWS = 12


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

    def kernel_for(
        self, pooled: Floats, rng: np.random.Generator, masses: Sequence[Floats] = ()
    ) -> Kernel | NonRadialKernel:
        """Return the kernel for these pooled rows, with its scale or its slices filled in.

        `masses` are each sample's positive weights. A sample counts for as much as it has rows.
        """
        return Pool(pooled, masses=masses).completed(as_kernel(self.kernel), rng)

    @property
    def _runs_on_devices(self) -> bool:
        return runs_on_devices(self.kernel)

    def _scale_array(self) -> UserArray:
        return scale_array(self.kernel)

    def _shortcut(
        self, layout: Layout, dtype: np.dtype[Any], wanted: tuple[str, ...]
    ) -> Shortcut | None:
        if not may_be_short(self.kernel, self.method):
            return None
        return mmd_shortcut(self.kernel, self.tol, self.unbiased, layout, dtype, wanted)

    def _checked_shortcut(self, samples: Samples, wanted: Names = ()) -> list[Floats] | None:
        """Equal numbers give equal bits, in whatever container they came."""
        even = samples.x_weights is samples.y_weights is None
        arrays = {"x": samples.x, "y": samples.y}
        return by_shortcut(self._shortcut, arrays, tuple(wanted)) if even else None

    def _value(self, samples: Samples, rng: np.random.Generator) -> float:
        short = self._checked_shortcut(samples)
        return float(short[0]) if short else _Pair(self, samples, rng).result.value

    def _estimate(self, samples: Samples, rng: np.random.Generator) -> Estimate:
        found = self._estimate_by(lambda mmd, rng: _Pair(mmd, samples, rng).result, rng)
        value = float(short[0]) if (short := self._checked_shortcut(samples)) else found.value
        return Estimate(value, math.hypot(found.error, value - found.value))

    def _estimate_by(
        self,
        evaluate: Callable[["SquaredMMD", np.random.Generator], Form],
        rng: np.random.Generator,
    ) -> Estimate:
        found = evaluate(self, rng)
        error = found.error
        if isinstance(self.kernel, NonRadialKernel) and self.kernel.random:
            others = [evaluate(self, rng).value for _ in range(KERNEL_DRAWS - 1)]
            error = math.hypot(error, float(np.std([found.value, *others], ddof=1)))
        elif not isinstance(self.method, Auto | Exact):
            # A forced method may be biased, which only a better answer can show.
            better = replace(self, method="auto")._estimate_by(evaluate, rng)
            error = math.hypot(found.value - better.value, better.error)
        return Estimate(found.value, error)

    def _gradients(self, samples: Samples, rng: np.random.Generator, wanted: Wanted) -> Gradients:
        names = ["x"] * wanted.x + ["y"] * wanted.y
        if not wanted.weights and (short := self._checked_shortcut(samples, names)):
            moves = dict(zip(names, short[1:], strict=True))
            return Gradients(float(short[0]), moves.get("x"), moves.get("y"))
        pair, sides = _Pair(self, samples, rng), (wanted.x, wanted.y)
        found = pair.in_one_pass(sides)
        # The value draws from `rng` first, as it does when no gradient is wanted.
        value = pair.result.value
        x, y = found or [pair.in_points(side) if want else None for side, want in enumerate(sides)]
        if not wanted.weights:
            return Gradients(value, x, y)
        return Gradients(value, x, y, pair.in_weights(0), pair.in_weights(1))


class _Pair:
    """One evaluation. Side 0 is x and side 1 is y."""

    def __init__(self, mmd: SquaredMMD, samples: Samples, rng: np.random.Generator) -> None:
        self.mmd, self._rng, self.method = mmd, rng, as_method(mmd.method)
        self.points = x, y = samples.x, samples.y
        self.masses = a, b = masses(samples.x_weights, len(x)), masses(samples.y_weights, len(y))
        self.identical = _equal(x, y) and _equal(a, b)
        self.pooled, self.weights = np.concatenate(self.points), np.concatenate([a, -b])
        counted, positive = self.pooled, self.masses
        if not self.weights.all():
            counted, positive = self.pooled[self.weights != 0], (a[a > 0], b[b > 0])
        self.kernel = mmd.kernel_for(counted, rng, positive)
        # The share of each sample's pairs that the value leaves out.
        self.left_out = (own_share("x", a), own_share("y", b)) if mmd.unbiased else (0.0, 0.0)
        self._start = None if isinstance(self.method, Auto) else rng.bit_generator.state
        self._forms: list[Form] = []

    def _rewound(self) -> np.random.Generator:
        """A forced method draws the same slices for every part, so that they fit together."""
        if self._start is not None:
            self._rng.bit_generator.state = self._start
        return self._rng

    def _sums(self, y: Floats, weights: Floats, tol: float, gradient: bool = False) -> Floats:
        arguments = self.pooled, y, weights[:, None], self.kernel, tol, self.method, self._rewound()
        return checked_sums(*arguments, gradient=gradient)[0][:, 0]

    def _biased(self) -> Form:
        if self.identical:
            return Form(0.0)
        if isinstance(self.kernel, NonRadialKernel):
            terms = self.weights * self._sums(self.pooled, self.weights, 0)
            return Form(max(0.0, float(terms.sum())), 1e-13 * float(np.abs(terms).sum()))
        problem = Problem(self.pooled, self.pooled, self.kernel, self.mmd.tol)
        return quadratic_form(problem, self.weights, self.method, self._rewound())

    @property
    def forms(self) -> list[Form]:
        """The biased value, and then what each side adds to the unbiased one."""
        if not self._forms:
            self._forms = [biased := self._biased()]
            for side in (0, 1) if self.mmd.unbiased else ():
                own = self.points[side], self.masses[side], self.kernel, self.mmd.tol
                self._forms.append(unbiasing_term(*own, biased.value, self.method, self._rewound()))
        return self._forms

    @property
    def result(self) -> Form:
        return Form(sum(f.value for f in self.forms), math.hypot(*(f.error for f in self.forms)))

    def _witness_weights(self, side: int) -> Floats:
        """Return the weights that take the mean over a side's own sample, less the other's."""
        weights = -self.weights if side else self.weights.copy()
        count = len(self.points[0])
        weights[slice(count, None) if side else slice(count)] /= 1 - self.left_out[side]
        return weights

    def _witness(self, side: int, gradient: bool) -> Floats:
        points = self.points[side]
        if self.identical and not self.mmd.unbiased:
            return np.zeros(points.shape, like=points) if gradient else np.zeros(len(points))
        tol = gradient_tolerance(self.mmd.tol)
        return self._sums(points, self._witness_weights(side), tol, gradient)

    def in_points(self, side: int) -> Floats:
        slopes = self._witness(side, gradient=True)
        slopes *= 2 * self.masses[side][:, None]
        return as_narrow_as(slopes, self.points[side])

    def in_weights(self, side: int) -> Floats:
        slopes = 2 * self._witness(side, gradient=False)
        if self.mmd.unbiased:
            weights, share = self.masses[side], self.left_out[side]
            own = own_values(self.kernel, self.points[side])
            mean = (self.forms[1 + side].value + weights**2 @ own) / share
            slopes += 2 * weights * (mean - own) / (1 - share)
        return slopes

    def in_one_pass(self, sides: tuple[bool, bool]) -> list[Floats | None] | None:
        """Find a small pair's value with its gradients in the wanted sides, and return those."""
        if self.identical or isinstance(self.kernel, NonRadialKernel) or not any(sides):
            return None
        problem = Problem(self.pooled, self.pooled, self.kernel, self.mmd.tol)
        problem = problem.in_working_precision()
        if not shares_tiles(problem, self.method):
            return None
        pulls = [self._witness_weights(side) if want else None for side, want in enumerate(sides)]
        biased, means = form_with_gradients(problem, self.weights, len(self.points[0]), pulls)
        self._forms = [biased]
        if self.mmd.unbiased:
            own = float(self.kernel.radial(0.0))
            both = zip(self.left_out, means.within, strict=True)
            self._forms += [Form(share * (mean - own) / (1 - share)) for share, mean in both]
        return means.gradients


def _equal(first: Floats, second: Floats) -> bool:
    # The first entries settle it nearly always.
    return first is second or (first.item(0) == second.item(0) and np.array_equal(first, second))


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
