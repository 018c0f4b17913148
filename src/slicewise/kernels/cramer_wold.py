"""The kernels of the Gaussian-smoothed L2 metrics, averaged over all linear slices."""

import math
from copy import copy
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Self

import numpy as np

from slicewise._core.errors import InputError, check_count
from slicewise._core.threads import blocks
from slicewise._core.types import Floats
from slicewise.kernels.base import ScaledKernel
from slicewise.kernels.formula import Formula, Shape
from slicewise.kernels.gaussian import Gaussian
from slicewise.kernels.smoothers import half_normal_distance, normal_density, normal_mass
from slicewise.kernels.spectrum import Spectrum
from slicewise.kernels.tables import LogTable, Pieces

PEAK = 1 / math.sqrt(2 * math.pi)


@dataclass(frozen=True)
class _GaussianSliceKernel(ScaledKernel):
    """Its f is the same in every dimension, and so its F is not. Its unit is √v = √2 · scale."""

    scale: float | None = None
    dim: int | None = field(default=None, init=False)

    smooth = True
    # The slope of the Cramér–Wold kernel holds 1/scale³, which must be a float.
    _scale_limits = (1e-100, 1e100)

    @property
    def length(self) -> float:
        return self._unit * math.sqrt(self._dim)

    def in_dimension(self, dim: int) -> Self:
        placed = copy(self)
        object.__setattr__(placed, "dim", check_count("dim", dim))
        return placed

    def with_median(self, distance: float) -> Self:
        # A projection is about √dim times shorter than its vector.
        return self.with_scale(distance / math.sqrt(2 * self._dim))

    @property
    def _unit(self) -> float:
        return math.sqrt(2) * super()._unit

    @property
    def _dim(self) -> int:
        if self.dim is None:
            raise InputError(f"{self} depends on the dimension: call in_dimension(dim) first")
        return self.dim

    def _check_dimension(self, dim: int) -> None:
        if dim != self._dim:
            raise InputError(f"{self} has no sliced form for dim={dim}: call in_dimension({dim})")

    def _formula(self, factor: float, curve: "_Kummer", at_zero: float = 0.0) -> Formula:
        rate = 0.5 / self._unit**2
        if curve.a == curve.b:
            return Formula(Shape.EXPONENTIAL, rate, (factor,), at_zero)
        return Formula(Shape.TABLE, rate, (factor,), at_zero, curve)


@dataclass(frozen=True)
class CramerWold(_GaussianSliceKernel):
    """F(r) = ₁F₁(1/2; d/2; −r²/2v) / √(2πv), with v = 2 scale².

    Its squared MMD is the square of `Sliced(L2(scale))` over all directions, so `scale` is the
    deviation of the Gaussian that smooths each slice. None is the median distance / √(2d).
    Sums and distances fill in d.

    Example:
        >>> CramerWold(0.5).in_dimension(3).radial([0, 1]).round(6)
        array([0.56419, 0.42135])
    """

    positive_definite = nonnegative = True

    def formula(self) -> Formula:
        height = PEAK / self._unit
        return self._formula(height, _Kummer(0.5, self._dim / 2), at_zero=height)

    def slope_formula(self) -> Formula:
        return self._formula(-PEAK / self._dim / self._unit**3, _Kummer(1.5, self._dim / 2 + 1))

    def _radial(self, r: Floats) -> Floats:
        return PEAK / self._unit * _Kummer(0.5, self._dim / 2)(r * r / 2)

    def _radial_derivative(self, r: Floats) -> Floats:
        return -PEAK / self._dim / self._unit * (r * _Kummer(1.5, self._dim / 2 + 1)(r * r / 2))

    def _sliced(self, t: Floats, dim: int) -> Floats:
        self._check_dimension(dim)
        return normal_density(t) / self._unit

    def _sliced_derivative(self, t: Floats, dim: int) -> Floats:
        return -t * self._sliced(t, dim)

    def _spectrum(self, dim: int) -> Spectrum:
        self._check_dimension(dim)
        return Gaussian()._spectrum(1)


@dataclass(frozen=True)
class SmoothedCumulative(_GaussianSliceKernel):
    """F(r) = −√(v/2π) ₁F₁(−1/2; d/2; −r²/2v), with v = 2 scale²: a smooth energy kernel.

    Its squared MMD is the square of `Sliced(Cramer(2, scale))` over all directions, so `scale` is
    the deviation of the Gaussian that smooths each slice. None is the median distance / √(2d).
    Sums and distances fill in d.

    Example:
        >>> SmoothedCumulative(1e-6).in_dimension(3).radial([4, 8]).round(6)
        array([-1., -2.])
    """

    def formula(self) -> Formula:
        depth = -PEAK * self._unit
        return self._formula(depth, _Kummer(-0.5, self._dim / 2), at_zero=depth)

    def slope_formula(self) -> Formula:
        return self._formula(-PEAK / self._dim / self._unit, _Kummer(0.5, self._dim / 2 + 1))

    def _radial(self, r: Floats) -> Floats:
        near = np.minimum(r, _STRAIGHT)
        beyond: Floats = np.maximum(r / _STRAIGHT, 1)
        return -PEAK * self._unit * _Kummer(-0.5, self._dim / 2)(near * near / 2) * beyond

    def _radial_derivative(self, r: Floats) -> Floats:
        r = np.minimum(r, _STRAIGHT)
        return -PEAK / self._dim * self._unit * (r * _Kummer(0.5, self._dim / 2 + 1)(r * r / 2))

    def _sliced(self, t: Floats, dim: int) -> Floats:
        self._check_dimension(dim)
        return -self._unit * half_normal_distance(t)

    def _sliced_derivative(self, t: Floats, dim: int) -> Floats:
        self._check_dimension(dim)
        return -self._unit * normal_mass(t)


# From here on the cumulative kernel is a multiple of r, whose square may overflow.
_STRAIGHT = 1e20


@dataclass(frozen=True)
class _Kummer:
    """s ↦ ₁F₁(a; b; −s), for a = −1/2 or 0 < a ≤ b. SciPy's fails in high dimension."""

    a: float
    b: float

    def __call__(self, s: Floats) -> Floats:
        a, b = self.a, self.b
        with np.errstate(all="ignore"):
            if a < 0:
                return _Kummer(a + 1, b)(s) + s / b * _Kummer(a + 1, b + 1)(s)
            return np.exp(-s) if a == b else _kummer_table(a, b)(s.ravel()).reshape(s.shape)


@lru_cache(maxsize=32)
def _kummer_table(a: float, b: float) -> LogTable:
    """Tabulate E exp(−s B) for B from Beta(a, b − a), by the trapezoid rule in logit B."""
    start, end = math.log(b) - 18, math.log(b) + 36
    logits = np.arange(-end - 40 / a, 40 / (b - a) + 4, 0.25)
    logs = -np.logaddexp(0, -logits)
    masses = np.exp(a * logs - (b - a) * np.logaddexp(0, logits))
    shares = np.exp(logs)

    def means(log_s: Floats) -> Floats:
        # Slow underflows gain nothing: these terms are lost to rounding either way.
        exponents = (np.outer(np.exp(log_s[rows]), shares) for rows in blocks(len(log_s), 64))
        sums = [np.vecdot(np.exp(-np.minimum(block, 300)), masses) for block in exponents]
        values: Floats = np.concatenate(sums) / masses.sum()
        return values

    return LogTable(Pieces.of(means, start, end, 1 / 8), limit=1.0, near_power=1.0, far_power=-a)
