"""The Matérn kernels, of which the Laplace kernel is the one with ν = 1/2."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from slicewise._core.types import Floats
from slicewise.kernels.base import ScaledKernel, check_between
from slicewise.kernels.formula import Formula, Shape
from slicewise.kernels.spectrum import (
    Numbers,
    Spectrum,
    gamma_quantile,
    gamma_span,
    gamma_spread,
)

NU_LIMITS = (0.01, 100.0)
# Past this u = √(2ν) r, F underflows for every ν within the limits.
VANISHED = 2000.0
# F exp(u) as a polynomial in u.
POLYNOMIALS = {
    0.5: (1.0, 0.0, 0.0, 0.0),
    1.5: (1.0, 1.0, 0.0, 0.0),
    2.5: (1.0, 1.0, 1 / 3, 0.0),
    3.5: (1.0, 1.0, 2 / 5, 1 / 15),
}


class _MaternFamily(ScaledKernel):
    nu: float

    positive_definite = decays = True

    def formula(self) -> Formula:
        return _formula(self.nu, 2 * self.nu / self._unit**2, factor=1.0, at_zero=1.0)

    def slope_formula(self) -> Formula:
        nu, rate = self.nu, 2 * self.nu / self._unit**2
        if nu > 1:
            return _formula(nu - 1, rate, factor=-0.5 * rate / (nu - 1), at_zero=0.0)
        if nu == 0.5:
            return Formula(Shape.DAMPED_POLE, rate, (-rate,))
        return Formula(Shape.TABLE, rate, (-rate,), function=_SlopeOfSquare(nu))

    def _radial(self, r: Floats) -> Floats:
        return _matern(self.nu, math.sqrt(2 * self.nu) * r)

    def _radial_derivative(self, r: Floats) -> Floats:
        root = math.sqrt(2 * self.nu)
        return -root * _descent(self.nu, root * r)

    def _reach(self, depth: float) -> float:
        if self.nu == 0.5:
            return depth
        distances, depths = _depths(self.nu)
        return float(distances[depths.searchsorted(depth)]) / math.sqrt(2 * self.nu)

    def _spectrum(self, dim: int) -> Spectrum:
        return _MaternSpectrum(dim, self.nu)


@dataclass(frozen=True)
class Laplace(_MaternFamily):
    """F(r) = exp(−r / scale). A scale of None is the median distance."""

    scale: float | None = None

    nu = 0.5


@dataclass(frozen=True)
class Matern(_MaternFamily):
    """F(r) = 2 (u/2)^ν K_ν(u) / Γ(ν), with u = √(2ν) r / scale and ν from 0.01 to 100.

    As ν grows it tends to the Gaussian. A scale of None is the median distance.
    """

    nu: float = 1.5
    scale: float | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "nu", check_between("nu", self.nu, *NU_LIMITS))
        super().__post_init__()


def _formula(nu: float, rate: float, *, factor: float, at_zero: float) -> Formula:
    if nu in POLYNOMIALS:
        return Formula(Shape.DAMPED, rate, tuple(factor * c for c in POLYNOMIALS[nu]), at_zero)
    return Formula(Shape.TABLE, rate, (factor,), at_zero, _MaternOfSquare(nu))


def _bessel_term(nu: float, order: float, u: Floats) -> Floats:
    """Return 2 (u/2)^ν K_order(u) exp(u) / Γ(ν), for an order of at most 2."""
    if nu == order and nu in (0.5, 1.5):
        return 1 + (nu - 0.5) * u
    from scipy.special import kve

    # K overflows below this floor.
    u = np.maximum(u, 1e-300 if order <= 1 else 1e-150)
    term: Floats = 2 / math.gamma(nu) * (u / 2) ** nu * kve(order, u)
    return term


def _undamped(nu: float, u: Floats) -> Floats:
    """Return F exp(u). K_ν overflows at large ν, but this recurrence adds only moderate terms."""
    if nu <= 2:
        return _bessel_term(nu, nu, u)
    steps = math.ceil(nu) - 2
    order = nu - steps
    lower, upper = _bessel_term(order - 1, order - 1, u), _bessel_term(order, order, u)
    quarter_squares = u * u / 4
    for _ in range(steps):
        lower, upper = upper, upper + lower * quarter_squares / (order * (order - 1))
        order += 1
    return upper


def _damp(values: Floats, u: Floats) -> Floats:
    # In two halves, because exp(−u) underflows before the product does.
    half = np.exp(-u / 2)
    return values * half * half


def _matern(nu: float, u: Floats) -> Floats:
    u = np.minimum(u, VANISHED)
    return np.where(u == 0, 1.0, np.minimum(_damp(_undamped(nu, u), u), 1.0))


def _descent(nu: float, u: Floats) -> Floats:
    """Return −dF/du."""
    u = np.minimum(u, VANISHED)
    if nu > 1:
        return u * _matern(nu - 1, u) / (2 * (nu - 1))
    return _damp(_bessel_term(nu, 1 - nu, u), u)


@lru_cache(maxsize=64)
def _depths(nu: float) -> tuple[Floats, Floats]:
    """Return values of u that are 2% apart, and −log F at each."""
    u = np.geomspace(1e-3, VANISHED, 730)
    return u, u - np.log(_undamped(nu, u))


@dataclass(frozen=True)
class _MaternOfSquare:
    nu: float

    def __call__(self, z: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return _matern(self.nu, np.sqrt(z, dtype=np.float64))


@dataclass(frozen=True)
class _SlopeOfSquare:
    nu: float

    def __call__(self, z: Floats) -> Floats:
        u: Floats = np.sqrt(z, dtype=np.float64)
        with np.errstate(all="ignore"):
            return _descent(self.nu, u) / u


@dataclass(frozen=True)
class _MaternSpectrum(Spectrum):
    """ρ² = dim · G(dim/2) / G(ν)."""

    nu: float

    @property
    def tail_powers(self) -> tuple[float, float]:
        return self.dim, 2 * self.nu

    @property
    def spread(self) -> float:
        return gamma_spread(self.dim / 2) + gamma_spread(self.nu)

    @property
    def span(self) -> tuple[float, float]:
        low, high = gamma_span(self.dim / 2)
        # f′ weighs by ρ, which takes 1/2 from the shape of the heavy tail.
        heavy = gamma_span(self.nu - 0.5)[0] if self.nu > 0.5 else -math.inf
        return low - gamma_span(self.nu)[1], high - heavy

    def log_weight(self, x: Numbers) -> Numbers:
        softplus = _log1p_exp(math.log(2 * self.nu / self.dim) - 2 * x)
        return -2 * self.nu * x - (self.nu + self.dim / 2) * softplus

    def lengths(self, uniforms: Floats) -> Floats:
        squares = self.dim * gamma_quantile(self.dim / 2, uniforms[:, 0])
        return np.sqrt(squares / gamma_quantile(self.nu, uniforms[:, 1]))


def _log1p_exp(y: Numbers) -> Numbers:
    """Return log(1 + exp(y)). NumPy's complex log1p loses the digits of small arguments."""
    if not np.iscomplexobj(y):
        real: Numbers = np.logaddexp(0, y)
        return real
    z = np.exp(y)
    logs: Numbers = 0.5 * np.log1p(2 * z.real + np.abs(z) ** 2) + 1j * np.angle(1 + z)
    return logs
