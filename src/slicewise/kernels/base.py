"""What every kernel offers. A family gives its curves at scale 1, and this applies the scale."""

import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from slicewise._core.errors import InputError, check_count, check_number
from slicewise._core.inputs import as_number, framework_name
from slicewise._core.threads import blocks
from slicewise._core.types import Floats
from slicewise.kernels.formula import Formula
from slicewise.kernels.spectrum import Spectrum

Curve: TypeAlias = Callable[[Floats], Floats]

# Formulas hold 1/scale², which must be a float.
SCALE_LIMITS = (1e-150, 1e150)
# Temporaries of this length stay in cache.
BLOCK = 8192
# Keeps F strictly under a level, even among subnormal numbers with three digits.
REACH_MARGIN = 1e-3


class Kernel(ABC):
    """A function F of the distance r, and its sliced form f.

    F(r) = E f(r u), where u is one coordinate of a uniform unit vector in R^dim. Methods take
    arrays of any shape and return float64.
    """

    @property
    def positive_definite(self) -> bool:
        """Whether F is known to be positive definite, whatever the points' dimension."""
        return False

    @property
    def decays(self) -> bool:
        """Whether F is known to fall monotonically to 0."""
        return False

    @property
    def nonnegative(self) -> bool:
        """Whether F is known to be at least 0."""
        return self.decays

    @property
    def singular(self) -> bool:
        """Whether F is infinite at 0. Coincident pairs then count as 0."""
        return False

    @property
    def smooth(self) -> bool:
        """Whether F is known to be analytic in r² at 0."""
        return False

    @property
    def needs_scale(self) -> bool:
        """Whether the kernel has a scale that is still to be chosen."""
        return False

    @property
    def length(self) -> float:
        """The distance over which F changes, or infinity if there is none."""
        return math.inf

    def with_scale(self, scale: float) -> Self:
        """Return the kernel at this scale. A kernel without a scale returns itself."""
        return self

    def in_dimension(self, dim: int) -> Self:
        """Return the kernel for points in `dim` dimensions. Most are the same in all."""
        return self

    def with_median(self, distance: float) -> Self:
        """Return the kernel at its default scale for data with this median distance."""
        return self.with_scale(distance)

    def radial(self, r: ArrayLike) -> Floats:
        """Return F(r)."""
        return self._even(self._radial, r)

    def radial_derivative(self, r: ArrayLike) -> Floats:
        """Return F′(r), and 0 at r = 0."""
        return self._odd(self._radial_derivative, r)

    def sliced(self, t: ArrayLike, dim: int) -> Floats:
        """Return f(t), which is even."""
        if check_count("dim", dim) == 1:
            return self.radial(t)
        return self._even(lambda gaps: self._sliced(gaps, int(dim)), t)

    def sliced_derivative(self, t: ArrayLike, dim: int) -> Floats:
        """Return f′(t), which is odd, and 0 at t = 0."""
        if check_count("dim", dim) == 1:
            return self.radial_derivative(t)
        return self._odd(lambda gaps: self._sliced_derivative(gaps, int(dim)), t)

    def sliceable(self, dim: int, radius: float, *, count: int | None = None) -> "Kernel | None":
        """Return a kernel whose `sliced` holds for distances up to `radius`, if there is one."""
        return self

    def reach(self, level: float) -> float:
        """Return a distance past which F < level, or infinity if F does not decay."""
        if not (self.decays and level > 0):
            return math.inf
        return self._unit * self._reach(max(REACH_MARGIN - math.log(level), 0.0))

    @abstractmethod
    def formula(self) -> Formula:
        """Return F in a form that compiled loops evaluate."""

    @abstractmethod
    def slope_formula(self) -> Formula:
        """Return F′(r)/r in that form. Times y − x, it is the gradient in y."""

    def spectral_density(self, rho: ArrayLike, dim: int) -> Floats:
        """Return the density of the length ρ of a frequency, for which f(t) = F(0) E cos(ρt)."""
        spectrum, unit = self._spectrum(check_count("dim", dim)), self._unit
        return _in_blocks(lambda lengths: unit * spectrum.density(unit * lengths), rho)

    def frequency_lengths(self, uniforms: ArrayLike, dim: int) -> Floats:
        """Map an (n, 2) array of uniform numbers in (0, 1) to n draws of ρ, by inverse CDFs."""
        spectrum = self._spectrum(check_count("dim", dim))
        pairs = np.asarray(uniforms, dtype=np.float64)
        if pairs.ndim != 2 or pairs.shape[1] != 2:
            raise InputError(f"uniforms must have shape (n, 2), not {pairs.shape}")
        if not ((pairs >= 0) & (pairs < 1)).all():
            raise InputError("uniforms must be at least 0 and less than 1")
        with np.errstate(under="ignore"):
            return spectrum.lengths(pairs) / self._unit

    # A family's curves, at scale 1. They get flat arrays of numbers ≥ 0, with NumPy's warnings
    # off. At 0, derivatives and singular curves may return anything.

    @abstractmethod
    def _radial(self, r: Floats) -> Floats: ...

    @abstractmethod
    def _radial_derivative(self, r: Floats) -> Floats: ...

    def _sliced(self, t: Floats, dim: int) -> Floats:
        return self._spectrum(dim).sliced(t)

    def _sliced_derivative(self, t: Floats, dim: int) -> Floats:
        return self._spectrum(dim).sliced_derivative(t)

    def _spectrum(self, dim: int) -> Spectrum:
        raise InputError(f"kernel {self} has no spectrum: it is not known to be positive definite")

    def _reach(self, depth: float) -> float:
        """Return a distance past which F ≤ exp(−depth)."""
        return math.inf

    @property
    def _unit(self) -> float:
        return 1.0

    def _even(self, curve: Curve, points: ArrayLike) -> Floats:
        unit, singular = self._unit, self.singular

        def scaled(block: Floats) -> Floats:
            gaps = _in_units(block, unit)
            return np.where(gaps == 0, 0.0, curve(gaps)) if singular else curve(gaps)

        return _in_blocks(scaled, points)

    def _odd(self, curve: Curve, points: ArrayLike) -> Floats:
        unit = self._unit

        def scaled(block: Floats) -> Floats:
            gaps = _in_units(block, unit)
            return np.where(gaps == 0, 0.0, curve(gaps) * np.sign(block) / unit)

        return _in_blocks(scaled, points)


class ScaledKernel(Kernel):
    """A kernel F(r/scale). A scale of None stands for the median distance of the data."""

    scale: float | None

    _scale_limits = SCALE_LIMITS

    def __post_init__(self) -> None:
        if self.scale is not None:
            object.__setattr__(self, "scale", self._checked_scale(self.scale))

    def _checked_scale(self, scale: float) -> float:
        """Leave a tensor as it is: it may be traced, and its value is checked where it is used."""
        if framework_name(scale) is not None:
            return scale
        return check_between("scale", scale, *self._scale_limits)

    @property
    def needs_scale(self) -> bool:
        return self.scale is None

    @property
    def length(self) -> float:
        return self._unit

    def with_scale(self, scale: float) -> Self:
        # `copy` would take a twentieth of a small sum's time.
        scaled = object.__new__(type(self))
        vars(scaled).update(vars(self), scale=self._checked_scale(scale))
        return scaled

    @property
    def _unit(self) -> float:
        if self.scale is None:
            raise InputError(f"{self} has no scale yet: give it one, or call with_scale(scale)")
        if isinstance(self.scale, float):
            return self.scale
        return self._checked_scale(as_number("scale", self.scale))


def check_between(name: str, value: object, least: float, most: float) -> float:
    """Return a positive parameter as a float, if it is within its limits."""
    number = check_number(name, value, above=0)
    if not least <= number <= most:
        raise InputError(f"{name} is {number:g}, outside the limits {least:g} to {most:g}")
    return number


def _in_units(block: Floats, unit: float) -> Floats:
    gaps: Floats = np.minimum(np.abs(block) / unit, sys.float_info.max)
    return gaps


def _in_blocks(curve: Curve, points: ArrayLike) -> Floats:
    array = np.asarray(points, dtype=np.float64)
    flat, values = array.reshape(-1), np.empty(array.size)
    with np.errstate(all="ignore"):
        for block in blocks(array.size, BLOCK):
            values[block] = curve(flat[block])
    return values.reshape(array.shape)
