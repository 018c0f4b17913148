"""Gaussian sums on grids in one to three dimensions, wherever their error is provably small.

Splines of order 8 with s nodes a bandwidth miss a term that is z bandwidths away by at most
8 (z / 2πs)^8 of itself. If the sum is exp(−z²/2) of the total weight, it is worst off when all
terms are z away. So one threshold on the sum bounds the relative error of every entry.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from slicewise._core.threads import blocks, run_jobs
from slicewise._core.types import Floats, Indices
from slicewise.kernels import Gaussian
from slicewise.sums.approximation import Field
from slicewise.sums.fourier import MOST_NODES, POINTS_PER_JOB, FourierGrid
from slicewise.sums.geometry import spread_rows

ORDER = 8
# The grids should serve sums down to this share of one mean weight.
SMALLEST_SUM = 1e-3
# The FFT's rounding, as a share of the total weight, with a wide margin.
ROUNDING = 1e-14
# Sparser or smaller patches are cheaper to sum exactly.
NODES_PER_POINT, FEWEST_POINTS = (16, 16, 40), 2000
# Boxes are laid out on this many points, and reach this many bandwidths beyond them.
LAYOUT_POINTS, OVERHANG = 2**14, 3.0


def bounds(points: Floats) -> tuple[Floats, Floats]:
    """Return the low and the high corner. Column by column is ten times faster than on axis 0."""
    return np.array([c.min() for c in points.T]), np.array([c.max() for c in points.T])


def _rows_inside(points: Floats, low: Floats, high: Floats) -> Indices:
    inside: NDArray[np.bool_] = np.ones(len(points), np.bool_)
    for column, least, most in zip(points.T, low, high, strict=True):
        inside &= (column >= least) & (column <= most)
    return np.flatnonzero(inside)


@dataclass(frozen=True, eq=False)
class Patch:
    """Sums for the targets in a box, from every source near enough to matter."""

    low: Floats
    high: Floats
    field: Field


class DensityGrids:
    """Grids on the crowded parts of a sample, whose weights add up to 1."""

    def __init__(self, points: Floats, weights: Floats, bandwidth: float, tol: float) -> None:
        self._count, self._bandwidth = len(points), bandwidth
        self.least_sum = max(SMALLEST_SUM / len(points), 10 * ROUNDING / tol)
        depth = max(-math.log(self.least_sum), 12.0)
        # The splines take half of the tolerance, and the sources left out an eighth.
        spacing = 2 * math.pi * (tol / 16) ** (1 / ORDER) / math.sqrt(2 * depth)
        self._margin = bandwidth * math.sqrt(2 * (depth + math.log(8 / tol)))
        self._hull = low, high = bounds(points)
        self._whole = FourierGrid(
            Gaussian(bandwidth), low, high - low, min(spacing, 0.4) * bandwidth, ORDER
        )
        sample = points[spread_rows(len(points), LAYOUT_POINTS)]
        boxes = (
            [self._hull] if self._fits(low, high, len(points)) else self._boxes(sample, len(sample))
        )
        self.patches = [self._patch(*box, points, weights) for box in boxes]

    def _grid(self, low: Floats, high: Floats) -> FourierGrid:
        overhang = OVERHANG * self._bandwidth
        corner = np.maximum(low - self._margin, self._hull[0]) - overhang
        extent = np.minimum(high + self._margin, self._hull[1]) + overhang - corner
        return replace(self._whole, corner=corner, extent=extent)

    def _fits(self, low: Floats, high: Floats, count: float) -> bool:
        nodes = math.prod(self._grid(low, high).shape)
        return nodes <= min(MOST_NODES, NODES_PER_POINT[len(low) - 1] * count)

    def _boxes(self, sample: Floats, of: int) -> Iterator[tuple[Floats, Floats]]:
        """Halve the box of a part of the sample, until it is crowded enough or nearly empty."""
        count = self._count * len(sample) / of
        if count < FEWEST_POINTS or len(sample) < 8:
            return
        low, high = bounds(sample)
        if self._fits(low, high, count):
            yield low, high
            return
        axis = np.argmax(high - low)
        if high[axis] - low[axis] > self._margin / 2:
            below = sample[:, axis] < low[axis] + (high[axis] - low[axis]) / 2
            if below.any():
                yield from self._boxes(sample[below], of)
                yield from self._boxes(sample[~below], of)

    def _patch(self, low: Floats, high: Floats, points: Floats, weights: Floats) -> Patch:
        grid, overhang = self._grid(low, high), OVERHANG * self._bandwidth
        first, last = grid.corner, grid.corner + grid.extent
        if (first > self._hull[0]).any() or (last < self._hull[1]).any():
            rows = _rows_inside(points, first, last)
            points, weights = points.take(rows, axis=0), weights[rows]
        field = grid.field(grid.summarize(points, weights[:, None]))
        return Patch(low - overhang, high + overhang, field)

    def __call__(self, y: Floats) -> Floats:
        """Return the sums, or 0 off the grids. They hold if they are at least `least_sum`."""
        sums = np.zeros(len(y))

        def read(part: slice) -> None:
            for patch in self.patches:
                rows = _rows_inside(y[part], patch.low, patch.high)
                if len(rows := rows[sums[part][rows] == 0]):
                    sums[part][rows] = patch.field(y[part].take(rows, axis=0))[:, 0]

        run_jobs(read, blocks(len(y), 2 * POINTS_PER_JOB))
        return sums
