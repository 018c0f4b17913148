"""Finds f for a function F on [0, 1].

Inverting F(r) = E f(r u) takes (dim − 1)/2 derivatives, so it is ill-posed. Instead f is sought
among sums of functions whose means over u are known. A small misfit can hide a huge variance of
the slices, so both are measured.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Protocol

import numpy as np

from slicewise._core.threads import serial_blas
from slicewise._core.types import Floats
from slicewise.kernels.base import Curve
from slicewise.kernels.gaussian import Gaussian
from slicewise.kernels.sphere import coordinate_rule, moment_factor
from slicewise.kernels.tables import Pieces

DEFAULT_COUNT = 10**8
# Past either limit, relative to the largest |F|, a fit is not sliced.
MISFIT_LIMIT = 1e-3
DEVIATION_LIMIT = 4.0

# Chebyshev points. Every other one is fitted, and all are checked.
RADII = 0.5 - 0.5 * np.cos(np.linspace(0, np.pi, 1201))
VARIANCE_RADII = (np.arange(24) + 0.5) / 24
COSINES = 128
# Cosines alone fit neither a kink at 0 nor steady growth.
POWERS = (1, 2, 3)
# Widths of a mixture: 5% apart, then a few narrower ones that only sharpen a kink.
WIDTHS = np.concatenate([np.geomspace(1e-6, 1e-3, 20, endpoint=False), np.geomspace(1e-3, 10, 190)])


class Profile(Protocol):
    """A fitted f and its derivative, for t ≥ 0."""

    def values(self, t: Floats) -> Floats: ...

    def slopes(self, t: Floats) -> Floats: ...


@dataclass(frozen=True)
class Fit:
    """f = size · profile, where size is the largest |F|. The errors are relative to it."""

    profile: Profile
    size: float
    misfit: float
    deviation: float

    @property
    def good(self) -> bool:
        return self.misfit <= MISFIT_LIMIT and self.deviation <= DEVIATION_LIMIT


def fit_sliced(radial: Curve, dim: int, count: int) -> Fit:
    """Return the fit with the least bias² + variance / count, among the good ones if any are."""
    values = radial(RADII)
    size = float(np.abs(values).max()) or 1.0

    def measure(profile: Profile, means: Floats) -> tuple[bool, float, Fit]:
        errors = means - target
        u, masses = coordinate_rule(dim)
        slices = profile.values(np.outer(VARIANCE_RADII, u))
        variance = float(np.mean((slices - (slices @ masses)[:, None]) ** 2 @ masses))
        fit = Fit(profile, size, float(np.abs(errors).max()), math.sqrt(variance))
        return not fit.good, float(np.mean(errors**2)) + variance / count, fit

    with serial_blas(), np.errstate(under="ignore"):
        target = values / size
        poor, loss, fit = measure(*_fit_series(target, dim, count))
        # A positive mixture has |f| ≤ 1, but is slower to find, and can only be a falling F ≥ 0.
        falls = target[-1] >= 0 and (np.diff(target) <= MISFIT_LIMIT).all()
        if falls and (poor or fit.misfit > 1e-5 or fit.deviation > 1):
            *rank, mixture = measure(*_fit_mixture(target, dim))
            if rank < [poor, loss]:
                return mixture
    return fit


def _base_frequency(dim: int) -> float:
    # Projections are shorter than distances by √dim, and the half period covers eight deviations.
    return math.pi / min(1.25, 8 / math.sqrt(dim))


@dataclass(frozen=True, eq=False)
class _Series:
    """f(t) = Σ cosines[k] cos(k frequency t) + Σ powers[p] t^p."""

    frequency: float
    cosines: Floats
    powers: Floats

    def values(self, t: Floats) -> Floats:
        waves = np.polynomial.chebyshev.chebval(np.cos(self.frequency * t), self.cosines)
        return np.asarray(waves + np.polynomial.polynomial.polyval(t, self.powers))

    def slopes(self, t: Floats) -> Floats:
        chebyshev, polynomial = np.polynomial.chebyshev, np.polynomial.polynomial
        waves = chebyshev.chebval(np.cos(self.frequency * t), chebyshev.chebder(self.cosines))
        waves = -self.frequency * np.sin(self.frequency * t) * waves
        return np.asarray(waves + polynomial.polyval(t, polynomial.polyder(self.powers)))


@dataclass(frozen=True, eq=False)
class _SeriesBasis:
    """The terms of a series, mixed so that both the misfit and the variance are diagonal."""

    means: Floats  # (radii, terms): each term's mean over u
    left: Floats  # (fitted radii, modes)
    gains: Floats  # (modes,): the size of a mode's mean, at unit variance
    modes: Floats  # (terms, modes)


def _power_factors(dim: int) -> Floats:
    return np.array([moment_factor(dim, power) for power in POWERS])


@lru_cache(maxsize=8)
def _series_basis(dim: int) -> _SeriesBasis:
    u, masses = coordinate_rule(dim)
    frequency = _base_frequency(dim)
    frequencies = frequency * np.arange(COSINES)
    mean_cosine = Pieces.of(
        lambda x: np.cos(np.outer(x, u)) @ masses, 0.0, frequencies[-1], width=1 / u[-1]
    )
    means = np.hstack([mean_cosine(np.outer(RADII, frequencies)), RADII[:, None] ** POWERS])

    # The ridge keeps the series tame where projections are too rare to add variance.
    covariance = 1e-8 * np.eye(means.shape[1])
    for radius in VARIANCE_RADII:
        t = radius * u
        cosines = np.polynomial.chebyshev.chebvander(np.cos(frequency * t), COSINES - 1)
        terms = np.hstack([cosines, _power_factors(dim) * t[:, None] ** POWERS])
        terms -= masses @ terms
        covariance += (terms.T * masses) @ terms / len(VARIANCE_RADII)
    variances, axes = np.linalg.eigh(covariance)
    whitening = axes / np.sqrt(variances)
    left, gains, right = np.linalg.svd(means[::2] @ whitening, full_matrices=False)
    return _SeriesBasis(means, left, gains, whitening @ right.T)


def _fit_series(target: Floats, dim: int, count: int) -> tuple[Profile, Floats]:
    """Fit by least squares with the variance as penalty, eased until the misfit is allowed."""
    basis = _series_basis(dim)
    components = target[::2] @ basis.left
    for easing in (1.0, 1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6):
        penalty = easing * len(basis.left) / count
        coefficients = basis.modes @ (components * basis.gains / (basis.gains**2 + penalty))
        means = basis.means @ coefficients
        if np.abs(means - target).max() <= MISFIT_LIMIT or count >= DEFAULT_COUNT * easing:
            break
    powers = np.concatenate([[0.0], _power_factors(dim) * coefficients[COSINES:]])
    return _Series(_base_frequency(dim), coefficients[:COSINES], powers), means


@dataclass(frozen=True, eq=False)
class _Mixture:
    """The f of a sum of Gaussian kernels."""

    dim: int
    parts: list[tuple[float, Gaussian]]

    def values(self, t: Floats) -> Floats:
        terms = (weight * part.sliced(t, self.dim) for weight, part in self.parts)
        return sum(terms, np.zeros_like(t))

    def slopes(self, t: Floats) -> Floats:
        terms = (weight * part.sliced_derivative(t, self.dim) for weight, part in self.parts)
        return sum(terms, np.zeros_like(t))


def _fit_mixture(target: Floats, dim: int) -> tuple[Profile, Floats]:
    """Fit a positive sum of Gaussians, as every kernel is that is positive definite in all dims."""
    from scipy.optimize import nnls

    means = Gaussian(1.0).radial(RADII[:, None] / WIDTHS)
    try:
        weights = nnls(means[::2], target[::2], maxiter=20 * len(WIDTHS))[0]
    except RuntimeError:
        weights = np.zeros(len(WIDTHS))
    parts = [(float(weights[k]), Gaussian(WIDTHS[k])) for k in np.flatnonzero(weights)]
    return _Mixture(dim, parts), means @ weights
