"""The kernels of a density at bandwidth 1: their logarithm, their volume, and draws from them."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import Polynomial

from slicewise._backends.cpu.log_sums import Decay, LogFormula
from slicewise._core.errors import InputError, check_choice
from slicewise._core.types import Floats
from slicewise.kernels import Gaussian, Kernel, Laplace, Matern, RationalQuadratic
from slicewise.kernels.formula import Shape


class Profile(ABC):
    """A function F of the distance that falls from F(0) = 1, and has a finite integral."""

    @abstractmethod
    def formula(self, bandwidth: float) -> LogFormula: ...

    @abstractmethod
    def log_volume(self, dim: int) -> float:
        """Return log ∫ F(|x|) dx."""

    @abstractmethod
    def draw(self, count: int, dim: int, rng: np.random.Generator) -> Floats:
        """Return points whose density is proportional to F(|x|)."""


@dataclass(frozen=True)
class GaussianProfile(Profile):
    def formula(self, bandwidth: float) -> LogFormula:
        return LogFormula(Decay.GAUSSIAN, math.sqrt(2) * bandwidth)

    def log_volume(self, dim: int) -> float:
        return dim / 2 * math.log(2 * math.pi)

    def draw(self, count: int, dim: int, rng: np.random.Generator) -> Floats:
        return rng.standard_normal((count, dim))


@dataclass(frozen=True)
class MaternProfile(Profile):
    """A mixture of Gaussians whose variance is Gamma(ν) / ν."""

    nu: float

    def formula(self, bandwidth: float) -> LogFormula:
        terms = Matern(self.nu, 1.0).formula().coefficients[: round(self.nu + 0.5)]
        return LogFormula(Decay.DAMPED, bandwidth / math.sqrt(2 * self.nu), terms)

    def log_volume(self, dim: int) -> float:
        moment = math.lgamma(self.nu + dim / 2) - math.lgamma(self.nu)
        return dim / 2 * math.log(2 * math.pi / self.nu) + moment

    def draw(self, count: int, dim: int, rng: np.random.Generator) -> Floats:
        variances = rng.gamma(self.nu + dim / 2, size=(count, 1)) / self.nu
        return np.sqrt(variances) * rng.standard_normal((count, dim))


@dataclass(frozen=True)
class QuadricProfile(Profile):
    """A mixture of Gaussians whose variance is α / Gamma(α): Student's law."""

    alpha: float

    def formula(self, bandwidth: float) -> LogFormula:
        return LogFormula(Decay.POWER, bandwidth * math.sqrt(2 * self.alpha), (self.alpha,))

    def log_volume(self, dim: int) -> float:
        moment = math.lgamma(self.alpha - dim / 2) - math.lgamma(self.alpha)
        return dim / 2 * math.log(2 * math.pi * self.alpha) + moment

    def draw(self, count: int, dim: int, rng: np.random.Generator) -> Floats:
        variances = self.alpha / rng.gamma(self.alpha - dim / 2, size=(count, 1))
        return np.sqrt(variances) * rng.standard_normal((count, dim))


@dataclass(frozen=True)
class CompactProfile(Profile):
    """A polynomial in v = 1 − r on the unit ball, which is at most its lowest term."""

    coefficients: tuple[float, ...]

    def formula(self, bandwidth: float) -> LogFormula:
        return LogFormula(Decay.COMPACT, bandwidth, self.coefficients)

    def log_volume(self, dim: int) -> float:
        ball = dim / 2 * math.log(math.pi) - math.lgamma(dim / 2 + 1)
        # In the ball, the mean of v^k is 1 / C(dim + k, k).
        mean = sum(c / math.comb(dim + k, k) for k, c in enumerate(self.coefficients))
        return ball + math.log(mean)

    def draw(self, count: int, dim: int, rng: np.random.Generator) -> Floats:
        lowest = int(np.flatnonzero(self.coefficients)[0])
        chance = Polynomial(self.coefficients[lowest:]) / self.coefficients[lowest]
        depths = np.empty(0)
        while len(depths) < count:
            tried = rng.beta(lowest + 1, dim, count)
            depths = np.concatenate([depths, tried[rng.random(count) < chance(tried)]])
        normal = rng.standard_normal((count, dim))
        points: Floats = normal * ((1 - depths[:count]) / np.linalg.norm(normal, axis=1))[:, None]
        return points


# cos(πr/2) = sin(πv/2), to rounding.
_SINE = tuple(k % 2 * (-1) ** (k // 2) * (math.pi / 2) ** k / math.factorial(k) for k in range(20))
PROFILES: dict[str, Profile] = {
    "gaussian": GaussianProfile(),
    "exponential": MaternProfile(0.5),
    "tophat": CompactProfile((1.0,)),
    "linear": CompactProfile((0.0, 1.0)),
    "epanechnikov": CompactProfile((0.0, 2.0, -1.0)),
    "cosine": CompactProfile(_SINE),
    "laplace": MaternProfile(0.5),
    "matern": MaternProfile(Matern().nu),
}


def as_profile(kernel: Kernel | str, dim: int) -> tuple[Profile, float | None]:
    """Return a kernel's profile, and its scale if it has one."""
    if isinstance(kernel, str):
        return PROFILES[check_choice("kernel", kernel, PROFILES)], None
    if isinstance(kernel, Gaussian):
        return GaussianProfile(), kernel.scale
    if isinstance(kernel, Laplace | Matern):
        if kernel.with_scale(1.0).formula().shape == Shape.DAMPED:
            return MaternProfile(kernel.nu), kernel.scale
        raise InputError(f"kernel {kernel} is too slow for a density: take nu = 0.5, 1.5, 2.5, 3.5")
    if isinstance(kernel, RationalQuadratic) and kernel.alpha > dim / 2:
        return QuadricProfile(kernel.alpha), kernel.scale
    raise InputError(
        f"kernel {kernel!r} is not known to have a finite integral in {dim} dimensions: take "
        f"Gaussian, Laplace, Matern, RationalQuadratic with alpha > {dim / 2:g}, or one of "
        + ", ".join(map(repr, PROFILES))
    )
