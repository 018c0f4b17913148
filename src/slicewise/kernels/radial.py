"""A kernel from the caller's own function of the distance."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from slicewise._core.errors import InputError, check_count, check_number
from slicewise._core.types import Floats
from slicewise.kernels.base import Kernel
from slicewise.kernels.fitting import DEFAULT_COUNT, Fit, fit_sliced
from slicewise.kernels.formula import Formula, Shape

# Balances rounding against truncation in a central difference. It is relative to the distance,
# since the function's own length is unknown.
DIFFERENCE_STEP = 1e-5
_ARRAY_HINT = "If it takes one number at a time, write it with NumPy or wrap it in np.vectorize"


@dataclass(frozen=True, eq=False)
class Radial(Kernel):
    """F(r) = function(r), where `function` maps a 1-D array of distances to as many values.

    `derivative` is F′, which is otherwise taken by differences. A function that is not finite at
    0 is singular. Above one dimension f has to be fitted:

    >>> kernel = Radial(lambda r: 1 / (1 + r**2)).fit(dim=16, radius=3.0)
    >>> kernel.sliced([0.0], 16).round(3)
    array([1.])
    """

    function: Callable[[Floats], Any]
    derivative: Callable[[Floats], Any] | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise InputError(f"function must be callable, not {self.function!r}")
        if not (self.derivative is None or callable(self.derivative)):
            raise InputError(f"derivative must be callable or None, not {self.derivative!r}")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Radial) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def _identity(self) -> tuple[Hashable, ...]:
        # Some callables, such as NumPy's polynomials, cannot be hashed.
        return tuple(_hashable(part) for part in (self.function, self.derivative))

    @property
    def singular(self) -> bool:
        return self._at_zero() is None

    def formula(self) -> Formula:
        return Formula(Shape.CALLBACK, at_zero=self._at_zero() or 0.0, function=self._of_square)

    def slope_formula(self) -> Formula:
        return Formula(Shape.CALLBACK, function=self._slope_of_square)

    def fit(self, dim: int, radius: float, *, count: int | None = None) -> "FittedRadial":
        """Return this kernel with an f for distances up to `radius`, however well it fits.

        The fit minimises bias² + variance / count, so `count` is the number of independent slices
        that it is best for. The default is large, because in a sum the errors of the slices
        mostly cancel and the bias does not.
        """
        dim = check_count("dim", dim, least=2)
        radius = check_number("radius", radius, above=0)
        count = DEFAULT_COUNT if count is None else check_count("count", count)
        if self.singular:
            raise InputError("function is not finite at 0, so no sliced form can be fitted to it")
        fit = fit_sliced(lambda fractions: self.radial(radius * fractions), dim, count)
        return FittedRadial(self.function, dim, radius, fit, derivative=self.derivative)

    def sliceable(self, dim: int, radius: float, *, count: int | None = None) -> Kernel | None:
        if check_count("dim", dim) == 1:
            return self
        if self.singular or radius == 0:
            return None
        fitted = self.fit(dim, radius, count=count)
        return fitted if fitted.good else None

    def _at_zero(self) -> float | None:
        try:
            value = float(_call("function", self.function, np.zeros(2))[0])
        except InputError as error:
            # This is how functions built on `math` say that they are infinite.
            if isinstance(error.__cause__, ArithmeticError | ValueError):
                return None
            raise
        return value if math.isfinite(value) else None

    def _radial(self, r: Floats) -> Floats:
        return _away_from_zero("function", self.function, r, self._at_zero() or 0.0)

    def _radial_derivative(self, r: Floats) -> Floats:
        if self.derivative is not None:
            return _away_from_zero("derivative", self.derivative, r, 0.0)
        above = np.minimum(r * (1 + DIFFERENCE_STEP), np.finfo(np.float64).max)
        below = r * (1 - DIFFERENCE_STEP)
        slopes = (self._radial(above) - self._radial(below)) / (above - below)
        return np.where(above == below, 0.0, slopes)

    def _sliced(self, t: Floats, dim: int) -> Floats:
        raise _not_fitted(dim)

    def _sliced_derivative(self, t: Floats, dim: int) -> Floats:
        raise _not_fitted(dim)

    def _of_square(self, z: Floats) -> Floats:
        return self.radial(_distances(z))

    def _slope_of_square(self, z: Floats) -> Floats:
        r = _distances(z)
        with np.errstate(all="ignore"):
            return np.where(r == 0, 0.0, self.radial_derivative(r) / r)


@dataclass(frozen=True, eq=False)
class FittedRadial(Radial):
    """A `Radial` whose f is fitted for one dimension and distances up to `radius`.

    F itself stays the caller's function.
    """

    dim: int
    radius: float
    _fit: Fit = field(repr=False)

    @property
    def misfit(self) -> float:
        """The largest |E f(r u) − F(r)| up to the radius, relative to the largest |F|."""
        return self._fit.misfit

    @property
    def deviation(self) -> float:
        """One slice's standard deviation (root mean square over r), relative to the largest |F|."""
        return self._fit.deviation

    @property
    def good(self) -> bool:
        """Whether misfit and deviation are small enough for slicing."""
        return self._fit.good

    def _identity(self) -> tuple[Hashable, ...]:
        return (*super()._identity(), id(self._fit))

    def _sliced(self, t: Floats, dim: int) -> Floats:
        if dim != self.dim:
            raise _not_fitted(dim)
        return self._fit.size * self._fit.profile.values(self._fractions(t))

    def _sliced_derivative(self, t: Floats, dim: int) -> Floats:
        if dim != self.dim:
            raise _not_fitted(dim)
        return self._fit.size * self._fit.profile.slopes(self._fractions(t)) / self.radius

    def _fractions(self, t: Floats) -> Floats:
        # The fit means nothing this far past the radius. The cap only keeps it finite.
        fractions: Floats = np.minimum(t / self.radius, 1e6)
        return fractions


def _hashable(value: object) -> Hashable:
    try:
        hash(value)
    except TypeError:
        return id(value)
    return value


def _not_fitted(dim: int) -> InputError:
    return InputError(f"this Radial has no sliced form for dim={dim}: call fit({dim}, radius)")


def _distances(squares: Floats) -> Floats:
    r: Floats = np.sqrt(np.maximum(squares, 0), dtype=np.float64)
    return r


def _call(name: str, function: Callable[[Floats], Any], r: Floats) -> Floats:
    try:
        with np.errstate(all="ignore"):
            values = np.asarray(function(r))
    except (ArithmeticError, TypeError, ValueError) as cause:
        raise InputError(
            f"{name} failed on an array of distances ({cause}). {_ARRAY_HINT}"
        ) from cause
    if values.shape != r.shape:
        raise InputError(
            f"{name} must return one value for each distance, "
            f"but gave shape {values.shape} for shape {r.shape}. {_ARRAY_HINT}"
        )
    if values.dtype.kind not in "biuf":
        raise InputError(f"{name} must return real numbers, not {values.dtype}")
    return values


def _away_from_zero(
    name: str, function: Callable[[Floats], Any], r: Floats, at_zero: float
) -> Floats:
    values = np.full(r.shape, at_zero)
    apart = r != 0
    if apart.any():
        values[apart] = _call(name, function, r[apart])
    if not np.isfinite(values).all():
        first = np.flatnonzero(~np.isfinite(values))[0]
        raise InputError(
            f"{name} gave {values[first]} at distance {r[first]:g}: it must be finite above 0"
        )
    return values
