"""Piecewise polynomials that stand in for functions that are slow to evaluate."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from slicewise._core.types import Floats

ORDER = 8
# Chebyshev points of a cell, which runs from 0 to 1.
CELL_NODES = 0.5 - 0.5 * np.cos(np.pi * (np.arange(ORDER) + 0.5) / ORDER)


@dataclass(frozen=True, eq=False)
class Pieces:
    """One polynomial for each of a row of equal cells, in powers of the offset from its middle."""

    start: float
    width: float
    coefficients: Floats  # (ORDER, cells), highest power first

    @classmethod
    def through(cls, values: Floats, start: float, width: float) -> Self:
        """Interpolate values[i, cell], taken at start + width (cell + CELL_NODES[i])."""
        # Taking out the level keeps the large entries of the inverse from rounding it.
        level = values[ORDER // 2]
        inverse = np.linalg.inv(np.vander(CELL_NODES - 0.5))
        coefficients = np.einsum("ij,jk->ik", inverse, values - level)
        coefficients[-1] += level
        return cls(start, width, coefficients)

    @classmethod
    def of(
        cls, function: Callable[[Floats], Floats], start: float, end: float, width: float
    ) -> Self:
        """Interpolate a function from start to end."""
        cells = np.arange(np.ceil((end - start) / width))
        values = np.stack([function(start + width * (cells + node)) for node in CELL_NODES])
        return cls.through(values, start, width)

    @property
    def end(self) -> float:
        return self.start + self.width * len(self.coefficients[0])

    def __call__(self, x: Floats) -> Floats:
        """Evaluate between start and end."""
        place = (x - self.start) / self.width
        cells = np.minimum(place.astype(np.intp), self.coefficients.shape[1] - 1)
        offsets = place - cells - 0.5
        values: Floats = self.coefficients[0].take(cells, mode="clip")
        for row in self.coefficients[1:]:
            values *= offsets
            values += row.take(cells, mode="clip")
        return values


@dataclass(frozen=True)
class LogTable:
    """A function of t ≥ 0, as pieces in log t that go on as power laws at both ends.

    Below the pieces it is limit + a t^near_power, and above them b t^far_power.
    """

    pieces: Pieces
    limit: float
    near_power: float
    far_power: float

    def __call__(self, t: Floats) -> Floats:
        logs = np.log(t)
        inside = np.minimum(np.maximum(logs, self.pieces.start), self.pieces.end)
        values = self.pieces(inside)
        outside = np.flatnonzero(logs != inside)
        if outside.size:
            excess = logs[outside] - inside[outside]
            limits = np.where(excess < 0, self.limit, 0.0)
            powers = np.where(excess < 0, self.near_power, self.far_power)
            values[outside] = limits + (values[outside] - limits) * np.exp(powers * excess)
        return values
