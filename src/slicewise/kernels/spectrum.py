"""Spectral laws of the positive definite kernels, and the sliced f(t) = E cos(ρt) that they give.

The closed forms of f are hypergeometric functions that fail in float64 from a few hundred
dimensions. This integral does not. It is taken along a ray that is turned into the complex plane,
where the cosine decays, by the trapezoid rule in x = log(ρ / typical ρ).
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from slicewise._core.types import Floats
from slicewise.kernels.tables import CELL_NODES, LogTable, Pieces

Numbers: TypeAlias = NDArray[Any]  # real or complex

# Terms under exp(−DEPTH) of the largest are lost to rounding.
DEPTH = 40.0
# Tables cover these logs of (typical ρ) · t. Beyond them f is a power law to rounding.
NEAREST_ROUGH, NEAREST_SMOOTH, FARTHEST = -30.0, -16.0, 20.0
# Beyond these x, exp(iρt) is 1 or 0 all over the table, and the weights are a geometric series.
LOWEST, HIGHEST = -55.0, 36.0


@dataclass(frozen=True)
class Spectrum(ABC):
    """The law of the length ρ of a kernel's frequencies in R^dim, at scale 1."""

    dim: int

    @property
    def typical(self) -> float:
        """The ρ at which x = 0."""
        return math.sqrt(self.dim)

    @property
    def tail_powers(self) -> tuple[float, float]:
        """The (a, b) for which the mass below ρ goes as ρ^a, and the mass above it as ρ^−b."""
        return self.dim, math.inf

    @property
    @abstractmethod
    def spread(self) -> float:
        """About the variance of log ρ², and no more. It sets how far the ray can turn."""

    @property
    @abstractmethod
    def span(self) -> tuple[float, float]:
        """The range of log (ρ / typical)² that holds all the mass."""

    @abstractmethod
    def log_weight(self, x: Numbers) -> Numbers:
        """Return the log of the density of x, up to a constant."""

    @abstractmethod
    def lengths(self, uniforms: Floats) -> Floats:
        """Return one ρ for each row of two uniform numbers."""

    def density(self, rho: Floats) -> Floats:
        # The floor gives the limit at 0.
        logs = np.log(np.clip(rho, 1e-300, 1e300))
        weights = self.log_weight(logs - math.log(self.typical))
        return np.where(rho < 0, 0.0, np.exp(weights - _ray(self).log_mass - logs))

    def sliced(self, t: Floats) -> Floats:
        return _table(self, 0)(t)

    def sliced_derivative(self, t: Floats) -> Floats:
        return _table(self, 1)(t)


@dataclass(frozen=True)
class _Ray:
    """A quadrature rule with nodes x = first + k step + i angle, and weights that add to 1."""

    first: float
    step: float
    angle: float
    weights: Numbers
    log_mass: float

    def nodes(self, count: int) -> Numbers:
        return self.first + self.step * np.arange(count) + 1j * self.angle


@lru_cache(maxsize=64)
def _ray(spectrum: Spectrum) -> _Ray:
    angle = min(math.pi / 8, math.sqrt(spectrum.spread) / 2)
    step = angle / 6
    low, high = spectrum.span
    # Turning the ray moves the mass up by less than the angle.
    x = step * np.arange(max(low / 2, LOWEST) // step, min(high / 2 + angle, HIGHEST) / step + 1)
    logs = spectrum.log_weight(x + 1j * angle)
    peak = logs.real.max()
    weights = np.exp(logs - peak)
    for end, power in zip((0, -1), spectrum.tail_powers, strict=True):
        weights[end] /= -math.expm1(-power * step)
    mass = weights.sum()
    return _Ray(x[0], step, angle, weights / mass, peak + math.log(abs(mass) * step))


@lru_cache(maxsize=32)
def _table(spectrum: Spectrum, derivative: int) -> LogTable:
    """Tabulate f or f′ in log t, with cells as wide as the ray's step.

    Then ρt takes few distinct values, and the sums for all cells are one correlation.
    """
    ray = _ray(spectrum)
    low_power, high_power = spectrum.tail_powers
    start = NEAREST_ROUGH if high_power < 4 else NEAREST_SMOOTH
    end = min(FARTHEST, math.log(DEPTH / math.sin(ray.angle)) - ray.first)
    count = len(ray.weights)
    weights = ray.weights * (1j * spectrum.typical * np.exp(ray.nodes(count))) ** derivative
    products = 1j * np.exp(start + ray.nodes(count + math.ceil((end - start) / ray.step)))
    real, imaginary = weights.real.copy(), weights.imag.copy()
    values = []
    for node in CELL_NODES:
        waves = np.exp(products * math.exp(node * ray.step))
        values.append(np.correlate(waves.real, real) - np.correlate(waves.imag, imaginary))
    return LogTable(
        Pieces.through(np.stack(values), start - math.log(spectrum.typical), ray.step),
        limit=1 - derivative,
        near_power=min(high_power, 2) - derivative,
        far_power=-low_power - derivative,
    )


# Every law here is made of gamma variables G of mean 1. These describe one of them.


def gamma_log_weight(shape: float, y: Numbers) -> Numbers:
    """Return the log of the density of y = log G, less its largest value."""
    weights: Numbers = shape * (y - np.expm1(y))
    return weights


def gamma_span(shape: float) -> tuple[float, float]:
    """Return a range of log G outside which its density is lost to rounding."""
    extent = DEPTH / shape + math.sqrt(2 * DEPTH / shape)
    return -extent, math.log1p(extent)


def gamma_spread(shape: float) -> float:
    """Return a close lower bound on the variance of log G."""
    return 1 / shape + 0.5 / shape**2


def gamma_quantile(shape: float, uniforms: Floats) -> Floats:
    """Return G at these probabilities, kept far enough from 0 to divide by."""
    from scipy.special import gammaincinv

    quantiles: Floats = np.maximum(gammaincinv(shape, uniforms) / shape, 1e-200)
    return quantiles
