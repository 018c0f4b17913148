"""The Gaussian kernel."""

import math
from dataclasses import dataclass

import numpy as np

from slicewise._core.types import Floats
from slicewise.kernels.base import ScaledKernel
from slicewise.kernels.formula import Formula, Shape
from slicewise.kernels.spectrum import (
    Numbers,
    Spectrum,
    gamma_log_weight,
    gamma_quantile,
    gamma_span,
    gamma_spread,
)


@dataclass(frozen=True)
class Gaussian(ScaledKernel):
    """F(r) = exp(−r² / (2 scale²)). A scale of None is the median distance."""

    scale: float | None = None

    positive_definite = decays = smooth = True

    def formula(self) -> Formula:
        return Formula(Shape.EXPONENTIAL, 0.5 / self._unit**2, (1.0,), at_zero=1.0)

    def slope_formula(self) -> Formula:
        return Formula(Shape.EXPONENTIAL, 0.5 / self._unit**2, (-1 / self._unit**2,))

    def _radial(self, r: Floats) -> Floats:
        return np.exp(-0.5 * r * r)

    def _radial_derivative(self, r: Floats) -> Floats:
        return -r * self._radial(r)

    def _reach(self, depth: float) -> float:
        return math.sqrt(2 * depth)

    def _spectrum(self, dim: int) -> Spectrum:
        return _GaussianSpectrum(dim)


@dataclass(frozen=True)
class _GaussianSpectrum(Spectrum):
    """ρ² = dim · G(dim/2)."""

    @property
    def spread(self) -> float:
        return gamma_spread(self.dim / 2)

    @property
    def span(self) -> tuple[float, float]:
        return gamma_span(self.dim / 2)

    def log_weight(self, x: Numbers) -> Numbers:
        return gamma_log_weight(self.dim / 2, 2 * x)

    def lengths(self, uniforms: Floats) -> Floats:
        return np.sqrt(self.dim * gamma_quantile(self.dim / 2, uniforms[:, 0]))
