"""Powers of 1 + r²: the rational quadratic, inverse multiquadric and multiquadric kernels."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from slicewise._core.threads import blocks
from slicewise._core.types import Floats
from slicewise.kernels.base import ScaledKernel, check_between
from slicewise.kernels.formula import Formula, Shape
from slicewise.kernels.riesz import power_formula
from slicewise.kernels.spectrum import (
    FARTHEST,
    NEAREST_SMOOTH,
    Numbers,
    Spectrum,
    gamma_log_weight,
    gamma_quantile,
    gamma_span,
    gamma_spread,
)
from slicewise.kernels.sphere import moment_factor
from slicewise.kernels.tables import LogTable, Pieces

ALPHA_LIMITS = (1e-6, 1e6)
# A power multiplies the rounding of 1 + z by its exponent, so steeper ones go through a table.
STEEPEST_POWER = 16.0


class _DecayingQuadric(ScaledKernel):
    """F(r) = (1 + r² / (2α))^−α at scale 1."""

    alpha: float

    positive_definite = decays = smooth = True

    @property
    def length(self) -> float:
        return self._unit * min(1.0, math.sqrt(2 * self.alpha))

    def formula(self) -> Formula:
        return self._formula(1.0, self.alpha, at_zero=1.0)

    def slope_formula(self) -> Formula:
        return self._formula(-(self._unit**-2), self.alpha + 1, at_zero=0.0)

    def _formula(self, factor: float, decay: float, at_zero: float) -> Formula:
        rate = 0.5 / self._unit**2
        if decay <= STEEPEST_POWER:
            return power_formula(factor, -decay, rate=rate / self.alpha, shift=1.0, at_zero=at_zero)
        return Formula(Shape.TABLE, rate, (factor,), at_zero, _SteepPower(self.alpha, decay))

    def _radial(self, r: Floats) -> Floats:
        return _inverse_power(r, self.alpha, 2 * self.alpha)

    def _radial_derivative(self, r: Floats) -> Floats:
        return -self._radial(r) / (1 / r + r / (2 * self.alpha))

    def _reach(self, depth: float) -> float:
        growth = depth / self.alpha
        if growth > 1400:
            return math.inf
        return math.sqrt(-2 * self.alpha * math.expm1(-growth)) * math.exp(growth / 2)

    def _spectrum(self, dim: int) -> Spectrum:
        return _QuadricSpectrum(dim, self.alpha)


@dataclass(frozen=True)
class RationalQuadratic(_DecayingQuadric):
    """F(r) = (1 + r² / (2 alpha scale²))^−alpha, with alpha from 1e-6 to 1e6.

    As alpha grows it tends to the Gaussian. A scale of None is the median distance.
    """

    alpha: float = 1.0
    scale: float | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "alpha", check_between("alpha", self.alpha, *ALPHA_LIMITS))
        super().__post_init__()


@dataclass(frozen=True)
class InverseMultiquadric(_DecayingQuadric):
    """F(r) = 1 / √(1 + r² / scale²). A scale of None is the median distance."""

    scale: float | None = None

    alpha = 0.5

    def _sliced(self, t: Floats, dim: int) -> Floats:
        return _inverse_power(t, dim / 2)

    def _sliced_derivative(self, t: Floats, dim: int) -> Floats:
        return -dim * self._sliced(t, dim) / (1 / t + t)


@dataclass(frozen=True)
class Multiquadric(ScaledKernel):
    """F(r) = √(1 + r² / scale²). A scale of None is the median distance."""

    scale: float | None = None

    nonnegative = smooth = True

    def formula(self) -> Formula:
        return power_formula(1.0, 0.5, rate=self._unit**-2, shift=1.0, at_zero=1.0)

    def slope_formula(self) -> Formula:
        return power_formula(self._unit**-2, -0.5, rate=self._unit**-2, shift=1.0)

    def _radial(self, r: Floats) -> Floats:
        return np.hypot(1.0, r)

    def _radial_derivative(self, r: Floats) -> Floats:
        return r / self._radial(r)

    def _sliced(self, t: Floats, dim: int) -> Floats:
        return _inverse_power(t, dim / 2) + t * self._sliced_derivative(t, dim)

    def _sliced_derivative(self, t: Floats, dim: int) -> Floats:
        return _multiquadric_slope(dim)(t)


def _inverse_power(r: Floats, decay: float, spread: float = 1.0) -> Floats:
    """Return (1 + r² / spread)^−decay, also where r² overflows."""
    logs = np.log1p(r * r / spread)
    huge = np.isinf(logs)
    logs[huge] = 2 * np.log(r[huge]) - math.log(spread)
    return np.exp(-decay * logs)


@dataclass(frozen=True)
class _SteepPower:
    alpha: float
    decay: float

    def __call__(self, z: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return _inverse_power(np.sqrt(z, dtype=np.float64), self.decay, self.alpha)


@lru_cache(maxsize=32)
def _multiquadric_slope(dim: int) -> LogTable:
    from scipy.special import betainc

    def slope(logs: Floats) -> Floats:
        fractions: Floats = betainc(0.5, (dim + 1) / 2, 1 / (1 + np.exp(-2 * logs)))
        return moment_factor(dim, 1) * fractions

    pieces = Pieces.of(slope, NEAREST_SMOOTH - math.log(dim) / 2, FARTHEST, width=1 / 16)
    return LogTable(pieces, limit=0.0, near_power=1.0, far_power=0.0)


@dataclass(frozen=True)
class _QuadricSpectrum(Spectrum):
    """ρ² = dim · G(dim/2) · G(α).

    Its density is a Bessel function whose order makes it overflow. So the log of the wider of the
    two variables is convolved with that of the narrower.
    """

    alpha: float

    @property
    def tail_powers(self) -> tuple[float, float]:
        return min(self.dim, 2 * self.alpha), math.inf

    @property
    def spread(self) -> float:
        return gamma_spread(min(self.dim / 2, self.alpha))

    @property
    def span(self) -> tuple[float, float]:
        (low, high), (other_low, other_high) = gamma_span(self.dim / 2), gamma_span(self.alpha)
        return -math.hypot(low, other_low), high + other_high

    def log_weight(self, x: Numbers) -> Numbers:
        wide, narrow = sorted((self.dim / 2, self.alpha))
        step = min(0.125, 0.4 / math.sqrt(narrow))
        low, high = gamma_span(narrow)
        shifts = step * np.arange(low // step, high / step + 1)
        shift_logs = gamma_log_weight(narrow, shifts)
        sums = np.empty_like(x)
        for block in blocks(len(x), 128):
            # The cap is far past the mass, and keeps the exponential finite.
            y = 2 * x[block, None] - shifts
            logs = shift_logs + gamma_log_weight(wide, np.where(y.real > 100, 100, y))
            peaks = logs.real.max(axis=1)
            sums[block] = peaks + np.log(np.exp(logs - peaks[:, None]).sum(axis=1))
        return sums

    def lengths(self, uniforms: Floats) -> Floats:
        squares = self.dim * gamma_quantile(self.dim / 2, uniforms[:, 0])
        return np.sqrt(squares * gamma_quantile(self.alpha, uniforms[:, 1]))
