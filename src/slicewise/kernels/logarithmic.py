"""Kernels with a logarithm. Their scale only adds a polynomial, so they have no length."""

import math
from dataclasses import dataclass

import numpy as np

from slicewise._core.types import Floats
from slicewise.kernels.base import ScaledKernel
from slicewise.kernels.formula import Formula, Shape
from slicewise.kernels.riesz import power_formula
from slicewise.kernels.sphere import log_shift


@dataclass(frozen=True)
class Logarithmic(ScaledKernel):
    """F(r) = log(r / scale), which is singular. A scale of None is the median distance."""

    scale: float | None = None

    singular = True
    length = math.inf

    def formula(self) -> Formula:
        return Formula(Shape.LOGARITHM, self._unit**-2, (0.5, 0.0, 0.0))

    def slope_formula(self) -> Formula:
        return power_formula(self._unit**-2, -1.0, rate=self._unit**-2)

    def _radial(self, r: Floats) -> Floats:
        return np.log(r)

    def _radial_derivative(self, r: Floats) -> Floats:
        return 1 / r

    def _sliced(self, t: Floats, dim: int) -> Floats:
        return np.log(t) + log_shift(dim, 0)

    def _sliced_derivative(self, t: Floats, dim: int) -> Floats:
        return 1 / t


@dataclass(frozen=True)
class ThinPlate(ScaledKernel):
    """F(r) = (r / scale)² log(r / scale). A scale of None is the median distance."""

    scale: float | None = None

    length = math.inf

    def formula(self) -> Formula:
        return Formula(Shape.LOGARITHM, self._unit**-2, (0.0, 0.5, 0.0))

    def slope_formula(self) -> Formula:
        rate = self._unit**-2
        return Formula(Shape.LOGARITHM, rate, (rate, 0.0, rate))

    def _radial(self, r: Floats) -> Floats:
        return np.where(r == 0, 0.0, r * r * np.log(r))

    def _radial_derivative(self, r: Floats) -> Floats:
        slopes: Floats = r * (2 * np.log(r) + 1)
        return slopes

    def _sliced(self, t: Floats, dim: int) -> Floats:
        return np.where(t == 0, 0.0, dim * t * t * (np.log(t) + log_shift(dim, 2)))

    def _sliced_derivative(self, t: Floats, dim: int) -> Floats:
        return dim * t * (2 * (np.log(t) + log_shift(dim, 2)) + 1)
