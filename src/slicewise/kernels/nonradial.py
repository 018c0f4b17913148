"""Kernels that are not functions of the distance, and so do their own sums."""

from abc import ABC, abstractmethod
from typing import Self

import numpy as np

from slicewise._core.types import Floats


class NonRadialKernel(ABC):
    """A symmetric kernel k(x, y), which may be drawn at random. Points are checked arrays."""

    @property
    def random(self) -> bool:
        """Whether the kernel depends on `rng`."""
        return False

    def drawn(self, x: Floats, rng: np.random.Generator) -> Self:
        """Return the one fixed kernel that `sums` uses for these sources and this `rng`."""
        return self

    @abstractmethod
    def diagonal(self, points: Floats) -> Floats:
        """Return k(point, point) for each row, of a kernel that is already drawn."""

    @abstractmethod
    def sums(
        self,
        x: Floats,
        y: Floats,
        weights: Floats,
        *,
        gradient: bool,
        rng: np.random.Generator,
    ) -> Floats:
        """Return Σ weights[n, c] k(x[n], y[m]) in float64, exactly.

        The shape is (M, C), or (M, C, d) for the gradient in the targets.
        """
