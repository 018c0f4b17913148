"""Functions of the squared distance, in the few shapes that compiled loops evaluate."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum

from slicewise._core.types import Floats


class Shape(IntEnum):
    """With z = rate · r² and coefficients c, each shape is a function of z."""

    EXPONENTIAL = 0  # c0 exp(−z)
    DAMPED = 1  # (c0 + c1 u + c2 u² + c3 u³) exp(−u), with u = √z
    DAMPED_POLE = 2  # c0 exp(−u) / u
    ROOT = 3  # c0 √(z + c1)
    INVERSE_ROOT = 4  # c0 / √(z + c1)
    POWER = 5  # c0 (z + c1)^c2
    LOGARITHM = 6  # (c0 + c1 z) log z + c2
    TABLE = 7  # c0 function(z), for a function that is positive, and smooth in log z
    CALLBACK = 8  # function(z), called on arrays: slow, but right for any function


@dataclass(frozen=True)
class Split:
    """Cuts a function in two at `radius`, with a polynomial in (r / radius)² as its smooth cap.

    The far part is the cap inside the radius and the function outside. The near part is the rest.
    """

    radius: float
    cap: tuple[float, ...]
    near: bool = False

    def of_slope(self) -> "Split":
        """Return the matching split of F′(r)/r."""
        cap = tuple(2 * k * c / self.radius**2 for k, c in enumerate(self.cap))
        return Split(self.radius, cap[1:], self.near)


@dataclass(frozen=True)
class Formula:
    """A function of r², and `at_zero`, the value that stands for it at coincident points.

    A table is built once for each `function`, so equal functions should compare equal.
    """

    shape: Shape
    rate: float = 1.0
    coefficients: tuple[float, ...] = ()
    at_zero: float = 0.0
    function: Callable[[Floats], Floats] | None = None
    split: Split | None = None
    softening: float = 0.0  # added to r² first


DISTANCE = Formula(Shape.ROOT, coefficients=(1.0, 0.0))
