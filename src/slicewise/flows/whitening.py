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
    """`root` is the symmetric root of the correlations, which changes smoothly with the points."""

    deviations: Floats
    root: Floats | None = None
    inverse_root: Floats | None = None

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
        return cls(deviations, vectors * roots @ vectors.T, vectors / roots @ vectors.T)

    def whitened(self, moves: Floats) -> Floats:
        return _times(moves / self.deviations, self.inverse_root)

    def restored(self, moves: Floats) -> Floats:
        return _times(moves, self.root) * self.deviations

    def gradients(self, slopes: Floats) -> Floats:
        """Return slopes along the whitened coordinates."""
        return _times(slopes * self.deviations, self.root)


@serial_blas()
def _times(rows: Floats, matrix: Floats | None) -> Floats:
    return rows if matrix is None else rows @ matrix
