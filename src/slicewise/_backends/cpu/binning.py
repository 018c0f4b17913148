"""Sorts values into cells, and adds rows up by bin, on one thread."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from slicewise._backends.cpu.compiler import compiled, read_only
from slicewise._backends.cpu.vectors import filled, if_less, lane_sum, lanes, load
from slicewise._core.types import Floats, Indices


@compiled
def _find_cells(points: Any, edges: Any, cells: Any) -> None:
    # Comparing with every edge beats a binary search, whose branches cannot be predicted.
    count, one, zero = edges.shape[1], filled(edges, 1.0), filled(edges, 0.0)
    for row in range(points.shape[0]):
        for k in range(points.shape[1]):
            value, below = filled(edges, points[row, k]), zero
            for at in range(k * count, (k + 1) * count, lanes(edges)):
                below += if_less(load(edges, at), value, one, zero)
            cells[row, k] = np.int32(lane_sum(below))


def find_cells(points: Floats, edges: Floats) -> NDArray[np.uint8]:
    """Count the edges below each value. Each column has a multiple of eight float64 edges."""
    cells = np.empty(points.shape, np.uint8)
    _find_cells(read_only(np.ascontiguousarray(points, np.float64)), read_only(edges), cells)
    return cells


@compiled
def _count_cells(cells: Any, bins: Any, counts: Any) -> None:
    for row in range(cells.shape[0]):
        own = counts[bins[row]]
        for k in range(cells.shape[1]):
            own[k, cells[row, k]] += 1


def count_cells(cells: NDArray[np.uint8], bins: Indices, counts: NDArray[np.int32]) -> None:
    """Add 1 to counts[bins[n], k, cells[n, k]] for every row n and column k."""
    _count_cells(cells, read_only(np.ascontiguousarray(bins)), counts)


@compiled
def _add_rows(values: Any, bins: Any, sums: Any) -> None:
    for row in range(values.shape[0]):
        own, added = sums[bins[row]], values[row]
        for k in range(values.shape[1]):
            own[k] += added[k]


def add_rows(values: Floats, bins: Indices, sums: Floats) -> None:
    """Add values[n] to the float64 row sums[bins[n]]."""
    _add_rows(np.ascontiguousarray(values), read_only(np.ascontiguousarray(bins)), sums)
