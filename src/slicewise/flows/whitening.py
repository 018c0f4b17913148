"""Coordinates in which the particles have deviation 1 in every direction."""

from dataclasses import dataclass

import numpy as np

from slicewise._core.threads import serial_blas
from slicewise._core.types import Floats
from slicewise.flows.scales import some_rows

FEWEST_ROWS = 256
# Correlations need this many rows a column, and past so many columns they cost more than a step.
ROWS_A_COLUMN, MOST_COLUMNS = 5, 200
# Particles this close to a plane show no width across it.
FLAT = 1e-12


@dataclass(frozen=True, eq=False)
class Whitening:
    """`axes` are the deviations times the symmetric root of the correlations, if those are known.

    That root changes smoothly with the points, so momentum keeps its meaning.
    """

    deviations: Floats
    axes: Floats | None = None
    inverse: Floats | None = None

    @classmethod
    @serial_blas()
    def of(cls, x: Floats, widths: Floats) -> "Whitening":
        """`widths` stand in for the deviations that are 0."""
        dim = x.shape[1]
        rows = some_rows(x, max(FEWEST_ROWS, ROWS_A_COLUMN * min(dim, MOST_COLUMNS)))
        rows -= rows[0].copy()
        deviations = rows.std(axis=0)
        if not (1 < dim <= min(MOST_COLUMNS, len(rows) / ROWS_A_COLUMN) and deviations.all()):
            return cls(np.where(deviations > 0, deviations, widths))
        values, vectors = np.linalg.eigh(np.corrcoef((rows / deviations).T))
        if values[0] < FLAT:
            return cls(deviations)
        roots = np.sqrt(values)
        root, inverse = vectors * roots @ vectors.T, vectors / roots @ vectors.T
        return cls(deviations, root * deviations, inverse / deviations[:, None])

    def whitened(self, moves: Floats) -> Floats:
        return moves / self.deviations if self.inverse is None else _times(moves, self.inverse)

    def restored(self, moves: Floats) -> Floats:
        return moves * self.deviations if self.axes is None else _times(moves, self.axes)

    def gradients(self, slopes: Floats) -> Floats:
        """Return slopes along the whitened coordinates."""
        return slopes * self.deviations if self.axes is None else _times(slopes, self.axes.T)


@serial_blas()
def _times(rows: Floats, matrix: Floats) -> Floats:
    return rows @ matrix
