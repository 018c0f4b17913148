"""Linear spreading onto one grid a slice, and reading back.

A position is a number of node spacings from the first node. Positions off a grid move to its end.
"""

from typing import Any

import numpy as np

from slicewise._backends.cpu.compiler import compiled, subroutine
from slicewise._core.types import Floats


@subroutine
def _locate(positions: Any, line: int, shift: float, count: int, cells: Any, places: Any) -> None:
    # A pass of its own, because it vectorises and the passes that follow it cannot.
    end = count - 2.0**-20
    for i in range(positions.shape[1]):
        place = positions[line, i] + shift
        place = place if place > 0.0 else 0.0
        place = place if place < end else end
        places[i] = place
        cells[i] = np.int32(place)


@compiled
def _spread(positions: Any, shifts: Any, weights: Any, moments: Any, scratch: Any) -> None:
    cells, places = scratch
    for line in range(positions.shape[0]):
        _locate(positions, line, shifts[line], moments.shape[2], cells, places)
        for column in range(weights.shape[0]):
            grid = moments[line, column]
            for i in range(positions.shape[1]):
                cell, weight = cells[i], weights[column, i]
                mass, moment = grid[cell, 0] + weight, grid[cell, 1] + weight * places[i]
                grid[cell, 0], grid[cell, 1] = mass, moment


@compiled
def _read(positions: Any, shifts: Any, pieces: Any, out: Any, summed: bool, scratch: Any) -> None:
    cells, places = scratch
    for line in range(positions.shape[0]):
        _locate(positions, line, shifts[line], pieces.shape[2], cells, places)
        for column in range(pieces.shape[1]):
            grid, row = pieces[line, column], out[column, 0 if summed else line]
            for i in range(positions.shape[1]):
                row[i] += grid[cells[i], 0] + grid[cells[i], 1] * places[i]


def _scratch(positions: Floats) -> tuple[Any, Floats]:
    return np.empty(positions.shape[1], np.uint32), np.empty(positions.shape[1])


class LineSpreader:
    """Collects weights on grids of shape (lines, columns, nodes), block by block."""

    def __init__(self, lines: int, columns: int, nodes: int) -> None:
        # Each cell's Σ w and Σ w · position lie side by side, and so cost one addition.
        self._moments = np.zeros((lines, columns, nodes - 1, 2))

    def add(self, positions: Floats, shifts: Floats, weights: Floats) -> None:
        """Spread (points, columns) weights from (lines, points) positions, each line shifted."""
        columns = np.array(weights.T, np.float64, order="C")
        _spread(positions, shifts, columns, self._moments, _scratch(positions))

    def grids(self) -> Floats:
        mass, moment = self._moments[..., 0], self._moments[..., 1]
        right = moment - mass * np.arange(mass.shape[-1])
        grids = np.zeros((*mass.shape[:2], mass.shape[2] + 1))
        grids[..., :-1] = mass - right
        grids[..., 1:] += right
        return grids


class LineReader:
    """Interpolates grids of shape (lines, columns, nodes)."""

    def __init__(self, grids: Floats) -> None:
        slopes = np.diff(grids)
        self._pieces = np.stack([grids[..., :-1] - slopes * np.arange(slopes.shape[-1]), slopes], -1)

    def read(self, positions: Floats, shifts: Floats, *, summed: bool) -> Floats:
        """Return (columns, lines, points) values, or their sum over the lines as a single line."""
        out = np.zeros((self._pieces.shape[1], 1 if summed else len(positions), positions.shape[1]))
        _read(positions, shifts, self._pieces, out, summed, _scratch(positions))
        return out
