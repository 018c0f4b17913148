"""Gradients of sums, interpolated from exact ones at landmarks.

The gradient of an interpolated sum knows only the directions to the landmarks, and has their kinks.
But with S = F′(r)/r the true one is y Σ w S − Σ w x S, which is d + 1 sums of the kernel S. Those
are interpolated here, and need far fewer landmarks.
"""

from dataclasses import dataclass

import numpy as np

from slicewise._backends.cpu.distances import LEAF
from slicewise._backends.primitives import pair_matrix, pair_sums
from slicewise._core.devices import beside, to_host, widened
from slicewise._core.threads import blocks, run_jobs
from slicewise._core.types import Floats
from slicewise.kernels.formula import DISTANCE
from slicewise.sums.approximation import Field, Signs, Summary
from slicewise.sums.landmarks import Landmarks

# A kink is softened by this many times a landmark's distance from the next. Data whose density
# varies needs each landmark to have a width of its own.
WIDTH = 1.2
# The pole of S in Σ w S is softened by this share of that distance.
POLE_WIDTH = 0.35
VALUES_PER_JOB = 2**18


def _lifted(points: Floats, heights: Floats | float) -> Floats:
    """Add a coordinate, which softens the distances to points of height 0."""
    lifted = np.empty((len(points), points.shape[1] + 1), points.dtype, like=points)
    lifted[:, :-1], lifted[:, -1] = points, heights
    return lifted


@dataclass(frozen=True, eq=False)
class SlopeLandmarks(Landmarks):
    """Its summary is (landmarks, C, d + 1), and its fields give gradients only."""

    @property
    def column_bytes(self) -> int:
        return super().column_bytes * int(self.points.shape[1])

    def _gaps(self) -> Floats:
        """Return each landmark's distance from the next, or zeros if there is no kink to soften."""
        if self.kernel.smooth:
            return np.zeros(len(self.points))
        gaps = pair_matrix(DISTANCE, self.points, self.points)
        nearest: Floats = gaps.min(axis=1, where=gaps > 0, initial=gaps.max() or self.blur)
        return nearest

    def summarize(self, x: Floats, weights: Floats) -> Summary:
        slope = self.kernel.slope_formula()
        gradients = to_host(pair_sums(slope, x, self.points, weights, gradient=True))
        # Σ w S only tilts the field about each landmark, so it need not be exact.
        targets = _lifted(self.points, POLE_WIDTH * self._gaps())
        tilts = np.zeros(gradients.shape[:2])
        parts = blocks(len(x), max(widened(4 * VALUES_PER_JOB, x) // x.shape[1], 1024))
        run_jobs(
            lambda rows: pair_sums(slope, _lifted(x[rows], 0), targets, weights[rows]),
            parts,
            lambda _, part: np.add(tilts, part, out=tilts),
            on=x,
        )
        return [np.dstack([gradients, tilts])]

    def field(self, summary: Summary) -> Field:
        (count, dim), dtype = self.points.shape, self.points.dtype
        slope = self.kernel.slope_formula()
        centre, sums = np.median(self.points[:LEAF], axis=0), summary[0].copy()
        sums[..., :-1] -= sums[..., -1:] * (self.points - centre)[:, None]
        sources = _lifted(self.points, WIDTH * self._gaps())
        matrix = pair_matrix(slope, sources, _lifted(self.points, 0)).astype(np.float64)
        ridged = matrix.diagonal() * (1 + 2 * self.rounding * np.sqrt(count))
        np.fill_diagonal(matrix, np.where(ridged == 0, 1, ridged))
        weights = np.linalg.solve(matrix, sums.reshape(count, -1)).astype(dtype)

        def read(y: Floats, gradient: bool = True, signs: Signs | None = None) -> Floats:
            out, nearest = np.empty((len(y), sums.shape[1], dim), like=y), np.empty(len(y), dtype)
            own, some = beside(weights, y), self.points[:LEAF]

            def work(rows: slice) -> None:
                found = pair_matrix(slope, sources, _lifted(y[rows], 0)) @ own
                found = found.reshape(len(found), -1, dim + 1)
                out[rows] = found[:, :, :-1] + found[:, :, -1:] * (y[rows] - centre)[:, None]
                nearest[rows] = to_host(pair_matrix(DISTANCE, y[rows], some).min(axis=0)) ** 2

            size = widened(VALUES_PER_JOB, y) // max(weights.shape)
            run_jobs(work, blocks(len(y), max(size, 2 * LEAF)), on=y)
            if signs is not None:
                signs.nearest = nearest
            return out

        return read
