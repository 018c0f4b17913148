"""Powers of the distance: the Riesz kernels, of which the energy kernel is the first power."""

from dataclasses import dataclass

from slicewise._core.errors import InputError, check_number
from slicewise._core.types import Floats
from slicewise.kernels.base import Kernel
from slicewise.kernels.formula import Formula, Shape
from slicewise.kernels.sphere import moment_factor

# The sliced form carries a factor near dim^(power/2), which must be a float.
HIGHEST_POWER = 32.0


class _RieszFamily(Kernel):
    power: float

    @property
    def singular(self) -> bool:
        return self.power < 0

    @property
    def smooth(self) -> bool:
        return self.power % 2 == 0

    def formula(self) -> Formula:
        return power_formula(-1.0, self.power / 2)

    def slope_formula(self) -> Formula:
        return power_formula(-self.power, self.power / 2 - 1)

    def _radial(self, r: Floats) -> Floats:
        return -(r**self.power)

    def _radial_derivative(self, r: Floats) -> Floats:
        return -self.power * r ** (self.power - 1)

    def _sliced(self, t: Floats, dim: int) -> Floats:
        return moment_factor(dim, self.power) * self._radial(t)

    def _sliced_derivative(self, t: Floats, dim: int) -> Floats:
        return moment_factor(dim, self.power) * self._radial_derivative(t)


@dataclass(frozen=True)
class Energy(_RieszFamily):
    """F(r) = −r, the kernel of the energy distance."""

    power = 1.0


@dataclass(frozen=True)
class Riesz(_RieszFamily):
    """F(r) = −r^power, for −1 < power ≤ 32 but not 0. A negative power is singular."""

    power: float = 1.0

    def __post_init__(self) -> None:
        power = check_number("power", self.power, above=-1)
        if power == 0:
            raise InputError("power 0 makes the kernel constant: use Logarithmic for that limit")
        if power > HIGHEST_POWER:
            raise InputError(f"power is {power:g}, over the limit of {HIGHEST_POWER:g}")
        object.__setattr__(self, "power", power)


def power_formula(
    factor: float, exponent: float, *, rate: float = 1.0, shift: float = 0.0, at_zero: float = 0.0
) -> Formula:
    """Return factor (rate r² + shift)^exponent in its cheapest shape."""
    if abs(exponent) == 0.5:
        shape = Shape.ROOT if exponent > 0 else Shape.INVERSE_ROOT
        return Formula(shape, rate, (factor, shift), at_zero)
    return Formula(Shape.POWER, rate, (factor, shift, exponent), at_zero)
