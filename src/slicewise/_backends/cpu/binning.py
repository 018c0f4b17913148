"""Sorts values into cells, and adds rows up by bin, on one thread."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slicewise._backends.cpu.compiler import compiled, read_only, subroutine
from slicewise._backends.cpu.vectors import broadcast, filled, if_less, lanes, load, store
from slicewise._core.types import Floats, Indices

ROWS_IN_CACHE = 64
KEYS_PER_EDGE = 8


@compiled
def _find_cells(points: Any, columns: Any, edges: Any, values: Any, cells: Any) -> None:
    # Comparing with every edge beats a binary search, whose branches cannot be predicted.
    step, one, zero = lanes(values), filled(values, 1.0), filled(values, 0.0)
    for start in range(0, len(points), ROWS_IN_CACHE):
        rows = points[start : start + ROWS_IN_CACHE]
        for k in range(len(columns)):
            column, found = np.uintp(columns[k]), cells[k, start:]
            own = edges[column]
            for row in range(len(rows)):
                values[row] = rows[row, column]
            for at in range(0, len(rows), 2 * step):
                first, second = load(values, at), load(values, at + step)
                below_first = below_second = zero
                for place in range(len(own) - 1):
                    edge = broadcast(own, place)
                    below_first += if_less(edge, first, one, zero)
                    below_second += if_less(edge, second, one, zero)
                store(values, at, below_first)
                store(values, at + step, below_second)
            for row in range(len(rows)):
                found[row] = np.int32(values[row])


def find_cells(points: Floats, columns: Indices, edges: Floats) -> NDArray[np.uint8]:
    """Count the edges, of the points' type, below some columns' values. Return (columns, rows)."""
    cells = np.empty((len(columns), len(points)), np.uint8)
    points, values = np.ascontiguousarray(points), np.zeros(ROWS_IN_CACHE, points.dtype)
    _find_cells(read_only(points), columns, read_only(edges), values, cells)
    return cells


@compiled
def _count_cells(cells: Any, bins: Any, counts: Any) -> None:
    for k in range(len(cells)):
        for row in range(len(bins)):
            counts[k, cells[k, row], np.uintp(bins[row])] += 1


def count_cells(cells: NDArray[np.uint8], bins: Indices, counts: NDArray[np.int32]) -> None:
    """Add 1 to counts[k, cells[k, n], bins[n]] for every column k and row n."""
    _count_cells(cells, read_only(np.ascontiguousarray(bins)), counts)


@compiled
def add_cell_values(cells: Any, table: Any, sums: Any) -> None:
    """Add table[k, cells[k, n]] to sums[n] for every column k."""
    for k in range(len(cells)):
        for row in range(len(sums)):
            sums[row] += table[k, cells[k, row]]


@compiled
def _add_rows(values: Any, bins: Any, sums: Any) -> None:
    for row in range(values.shape[0]):
        own, added = sums[bins[row]], values[row]
        for k in range(values.shape[1]):
            own[k] += added[k]


def add_rows(values: Floats, bins: Indices, sums: Floats) -> None:
    """Add values[n] to the float64 row sums[bins[n]]."""
    _add_rows(np.ascontiguousarray(values), read_only(np.ascontiguousarray(bins)), sums)


@subroutine
def _key(value: float, centre: float, width: float, keys: int) -> Any:
    """Squeeze the line, so that neither tails nor outliers crowd the bulk."""
    offset = value - centre
    return np.uint32(np.int32(0.5 * (keys - 1) * (1 + offset / (abs(offset) + width))))


@compiled
def _index_edges(edges: Any, centres: Any, widths: Any, firsts: Any) -> None:
    keys = firsts.shape[1] - 1
    for line in range(len(edges)):
        for edge in edges[line]:
            firsts[line, _key(edge, centres[line], widths[line], keys) + np.uintp(1)] += 1


def edge_index(edges: Floats) -> tuple[Floats, Floats, Floats, NDArray[np.uint16]]:
    """Return (lines, under 2¹⁶) sorted edges with a table that starts each search near its end."""
    count = edges.shape[1]
    low, centres, high = (edges[:, count * quarter // 4].copy() for quarter in (1, 2, 3))
    widths = np.where(high > low, high - low, 1.0)
    firsts = np.zeros((len(edges), KEYS_PER_EDGE * count + 1), np.uint16)
    _index_edges(edges, centres, widths, firsts)
    closed = np.pad(edges, ((0, 0), (0, 1)), constant_values=np.inf)
    return closed, centres, widths, firsts.cumsum(axis=1, dtype=np.uint16)


@compiled
def _add_to_histograms(values: Any, weights: Any, index: Any, keys: Any, cells: Any) -> None:
    edges, centres, widths, firsts = index
    one, count = np.uintp(1), firsts.shape[1] - 1
    for line in range(len(values)):
        own, starts, found = edges[line], firsts[line], cells[line]
        centre, width = centres[line], widths[line]
        for row in range(len(keys)):
            keys[row] = _key(values[line, row], centre, width, count)
        for row in range(len(keys)):
            value, key = np.float64(values[line, row]), keys[row]
            # Few keys hold two edges, so this first step, which has no branch, is mostly the last.
            low = np.uintp(starts[key])
            low += np.uintp(own[low] <= value)
            if own[low] <= value:
                high = np.uintp(starts[key + one])
                while low < high:
                    middle = (low + high) >> one
                    low, high = (middle + one, high) if own[middle] <= value else (low, middle)
            cell = found[low]
            cell[0] += weights[row]
            cell[1] += weights[row] * value
            cell[2] = value if value < cell[2] else cell[2]
            cell[3] = value if value > cell[3] else cell[3]


def add_to_histograms(
    values: Floats, weights: Floats, index: Sequence[NDArray[Any]], cells: Floats
) -> None:
    """Add finite (lines, rows) values to each cell's mass, moment, least and largest value."""
    weights, keys = read_only(np.ascontiguousarray(weights)), np.empty(len(weights), np.uint32)
    _add_to_histograms(values, weights, tuple(index), keys, cells)
