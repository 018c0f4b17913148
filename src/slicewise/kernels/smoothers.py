"""The densities φ that smooth a sample on the line, and the kernels κ that they give.

With Z and Z′ independent draws of φ, ‖φ∗p − φ∗q‖² is the squared MMD of the density of Z − Z′, and
the same for the CDFs is the squared MMD of −E|Δ + Z − Z′| / 2.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import lru_cache
from numbers import Real
from typing import Literal, TypeAlias, cast

import numpy as np

from slicewise._core.errors import InputError, check_count
from slicewise._core.types import Floats
from slicewise.kernels.base import SCALE_LIMITS, check_between
from slicewise.kernels.gaussian import Gaussian
from slicewise.kernels.piecewise import Piecewise, piecewise

CurveName: TypeAlias = Literal["cdf", "identity", "cumulative"]

HIGHEST_ORDER = 64
QUADRATURE_NODES = 48


class Smoother(ABC):
    """An even probability density. A subclass gives its curves at scale 1."""

    scale: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "scale", check_between("scale", self.scale, *SCALE_LIMITS))

    @property
    @abstractmethod
    def deviation(self) -> float:
        """The standard deviation."""

    @property
    @abstractmethod
    def reach(self) -> float:
        """The distance past which the density is lost to rounding."""

    def curve(self, name: CurveName) -> Piecewise:
        """Return the CDF, or κ for the identity or the cumulative operator."""
        height = {"cdf": 1.0, "identity": 1 / self.scale, "cumulative": self.scale}[name]
        return _unit_curve(replace(self, scale=1.0), name).scaled(self.scale, height)  # type: ignore[type-var]

    @abstractmethod
    def quadrature(self) -> tuple[Floats, Floats]:
        """Return nodes and weights for the mean of a smooth function under this density."""

    @abstractmethod
    def _curve(self, name: CurveName) -> Piecewise: ...


@lru_cache(maxsize=32)
def _unit_curve(smoother: Smoother, name: CurveName) -> Piecewise:
    return smoother._curve(name)


def normal_density(t: Floats) -> Floats:
    return np.exp(-0.5 * t * t) / math.sqrt(2 * math.pi)


def normal_mass(t: Floats) -> Floats:
    """Return the standard normal mass between 0 and t."""
    from scipy.special import erf

    masses: Floats = erf(t / math.sqrt(2)) / 2
    return masses


def half_normal_distance(t: Floats) -> Floats:
    """Return E|t + Z| / 2 for a standard normal Z."""
    return t * normal_mass(t) + normal_density(t)


@dataclass(frozen=True)
class NormalSmoother(Smoother):
    """The normal density of deviation `scale`. Callers write it as `Gaussian(scale)`."""

    scale: float

    @property
    def deviation(self) -> float:
        return self.scale

    @property
    def reach(self) -> float:
        return 8.5 * self.scale

    def quadrature(self) -> tuple[Floats, Floats]:
        nodes, weights = np.polynomial.hermite_e.hermegauss(QUADRATURE_NODES)
        return self.scale * nodes, weights / weights.sum()

    def _curve(self, name: CurveName) -> Piecewise:
        if name == "cdf":
            return piecewise(lambda t: 0.5 + normal_mass(t), self.reach, smooth=True)
        root = math.sqrt(2)
        if name == "identity":
            return piecewise(normal_density, self.reach, smooth=True).scaled(root, 1 / root)
        return piecewise(half_normal_distance, self.reach, smooth=True).scaled(root, -root)


@dataclass(frozen=True)
class Smoothstep(Smoother):
    """The smoother whose CDF is the smoothstep of this order, from −scale to scale.

    Its density is proportional to (1 − t² / scale²)^order, so order 0 is a box.

    Example:
        >>> round(Smoothstep(0.3, order=3).deviation, 6)
        0.1
    """

    scale: float
    order: int = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("order", self.order, least=0, most=HIGHEST_ORDER)

    @property
    def deviation(self) -> float:
        return self.scale / math.sqrt(2 * self.order + 3)

    @property
    def reach(self) -> float:
        return self.scale

    def quadrature(self) -> tuple[Floats, Floats]:
        from scipy.special import roots_jacobi

        nodes, weights = roots_jacobi(QUADRATURE_NODES, self.order, self.order)
        return self.scale * nodes, weights / weights.sum()

    def _curve(self, name: CurveName) -> Piecewise:
        from scipy.special import betainc

        order = self.order

        def step(y: Floats) -> Floats:
            masses: Floats = betainc(order + 1, order + 1, np.clip(y, 0, 1))
            return masses

        def density(y: Floats) -> Floats:
            return (2 * order + 1) * math.comb(2 * order, order) * 1.0 * (y * (1 - y)) ** order

        def convolved(gaps: Floats) -> Floats:
            # The expanded polynomial loses digits at high orders. This rule is exact and does not.
            nodes, weights = np.polynomial.legendre.leggauss(2 * order + 2)
            overlaps = np.maximum(0, 1 - np.abs(gaps) / 2)
            y = overlaps[..., None] * (1 + nodes) / 2
            values = density(y) if name == "identity" else step(y)
            integrals: Floats = overlaps / 2 * ((values * values[..., ::-1]) @ weights)
            return integrals / 2 if name == "identity" else -np.abs(gaps) / 2 - 2 * integrals

        if name == "cdf":
            return piecewise(lambda t: step((1 + t) / 2), 1.0, smooth=False)
        kink = -0.25 if name == "identity" and order == 0 else 0.0
        return piecewise(convolved, 2.0, smooth=False, kink=kink)


SmootherLike: TypeAlias = Smoother | Gaussian | float


def as_smoother(value: SmootherLike) -> Smoother:
    """Return a smoother as it is, or the normal one for a Gaussian kernel or a deviation."""
    if isinstance(value, Smoother):
        return value
    if isinstance(value, Gaussian) and value.scale is not None:
        return NormalSmoother(value.length)
    if isinstance(value, Real):
        return NormalSmoother(cast(float, value))
    raise InputError(
        "smoother must be Gaussian(scale), Smoothstep(scale, order) or a Gaussian's deviation, "
        f"with the scale given, not {value!r}"
    )
