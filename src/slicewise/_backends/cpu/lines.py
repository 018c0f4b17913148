"""Linear spreading onto one grid a slice, and reading back.

A position is a number of node spacings from the first node. Positions off a grid move to its end.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from slicewise._backends.cpu.cells import add_to_cells, read_cells, split_cells
from slicewise._backends.cpu.compiler import compiled, read_only, scratch_arrays, subroutine
from slicewise._backends.cpu.distances import add_six_products, pack_targets
from slicewise._backends.cpu.vectors import (
    VECTOR_BYTES,
    broadcast,
    filled,
    if_less,
    lanes,
    load,
    smaller,
    store,
)
from slicewise._core.threads import blocks
from slicewise._core.types import Floats, Indices

# Positions are kept for this many lines at a time, while they are in cache.
LINES_AT_ONCE = 6


@subroutine
def _locate(block: Any, first: int, last_place: float) -> None:
    """Find each point's cell, and its fraction of it, on the lines from `first` on."""
    _, _, directions, shifts, _, panels, fractions, cells = block
    dim, width, length = directions.shape[1], lanes(panels), cells.shape[1]
    zero, end = filled(panels, 0.0), filled(panels, last_place)
    start = zero, zero, zero, zero, zero, zero
    for panel in range(panels.shape[0]):
        sums = add_six_products(
            directions, first * dim, panels, panel * (dim + 1) * width, dim, start
        )
        a, b, c, d, e, f = sums
        for row in range(LINES_AT_ONCE):
            at, places = row * length + panel * width, a + broadcast(shifts, first + row)
            places = smaller(if_less(zero, places, places, zero), end)
            store(fractions, at, split_cells(places, cells, at))
            a, b, c, d, e = b, c, d, e, f


@compiled
def _transfer(block: Any, values: Any, moments: Any, pieces: Any) -> None:
    """Spread `values` onto `moments`, or add to them what `pieces` hold: the other is empty."""
    points, centre, _, _, raw, panels, fractions, cells = block
    spreading = moments.shape[0] > 0
    lines, columns, count, _ = moments.shape if spreading else pieces.shape
    width, length = lanes(values), values.shape[2]
    pack_targets(points, centre, raw, panels)
    for line in range(lines):
        if line % LINES_AT_ONCE == 0:
            _locate(block, line, count * (1 - 2.0**-23))
        start = line % LINES_AT_ONCE * cells.shape[1]
        for column in range(columns):
            own = values[column, line if values.shape[1] > 1 else 0]
            if spreading:
                grid = moments[line, column]
                for i in range(0, length, width):
                    weights = load(own, i)
                    right = weights * load(fractions, start + i)
                    add_to_cells(weights, right, grid, cells, start + i)
            else:
                table = pieces[line, column]
                for i in range(0, length, width):
                    found = read_cells(load(fractions, start + i), table, cells, start + i)
                    store(own, i, load(own, i) + found)


@compiled
def _count(block: Any, weights: Any, ends: Any, grids: Any) -> None:
    """Add each weight to its cell on every line. Rows up to ends[g] belong to grids[g]."""
    points, centre, _, _, raw, panels, _, cells = block
    pack_targets(points, centre, raw, panels)
    for line in range(0, grids.shape[1], LINES_AT_ONCE):
        _locate(block, line, grids.shape[2] - 0.5)
        start = np.uintp(0)
        for group in range(ends.shape[0]):
            own, stop = grids[group, line : line + LINES_AT_ONCE], ends[group]
            # Taking the lines in turn keeps an addition from waiting for one to the same cell.
            for point in range(start, stop):
                weight = weights[point]
                for row in range(LINES_AT_ONCE):
                    own[row, cells[row, point]] += weight
            start = stop


def _whole_vectors(count: int, dtype: np.dtype[Any]) -> int:
    return count + -count % (VECTOR_BYTES // dtype.itemsize)


class Block:
    """Where a block of points lies on each line, as the compiled loop takes it."""

    def __init__(self, count: int, arrays: tuple[Floats, ...]) -> None:
        self.count, self.dtype, self._arrays = count, arrays[0].dtype, arrays

    def zeros(self, columns: int, lines: int) -> Floats:
        return np.zeros((columns, lines, _whole_vectors(self.count, self.dtype)), self.dtype)

    def transfer(self, values: Floats, moments: Floats, pieces: Floats) -> None:
        _transfer(self._arrays, values, moments, pieces)

    def count_into(self, grids: Floats, weights: Floats, ends: Indices) -> None:
        """Add weights to (groups, lines, cells) histograms, for groups that end at these rows.

        The lines of `grids` are padded to a multiple of `LINES_AT_ONCE`.
        """
        stops = np.clip(ends, 0, self.count).astype(np.uintp)
        _count(self._arrays, read_only(weights), stops, grids)


def projected_blocks(
    points: Floats, centre: Floats, directions: Floats, shift: float | Floats
) -> Iterator[tuple[slice, Block]]:
    """Yield blocks of rows at the positions (point − centre) · direction + shift."""
    dtype, dim = points.dtype, points.shape[1]
    width = VECTOR_BYTES // dtype.itemsize
    size = 4096 if dim * dtype.itemsize <= 128 else 1024
    panels = -(-min(size, len(points)) // width)
    # An odd length keeps rows in separate cache sets.
    shapes = (
        (panels, dim, width),
        (panels, dim + 1, width),
        (LINES_AT_ONCE, (panels | 1) * width),
    )
    raw, packed, fractions = scratch_arrays(dtype, *shapes)
    (cells,) = scratch_arrays(np.dtype(np.uint32), fractions.shape)
    # Panels hold −2 (point − centre).
    rows = np.zeros((len(directions) + -len(directions) % LINES_AT_ONCE, dim), dtype)
    rows[: len(directions)] = directions / -2
    origin, shifts = centre.astype(dtype), np.zeros(len(rows), dtype)
    shifts[: len(directions)] = shift
    for part in blocks(len(points), size):
        count = part.stop - part.start
        used = -(-count // width)
        arrays = read_only(points[part]), origin, rows, shifts, raw[:used], packed[:used]
        yield part, Block(count, (*arrays, fractions, cells))


_NO_GRIDS = np.empty((0, 0, 0, 2))


class LineSpreader:
    """Collects weights on float64 grids of shape (lines, columns, nodes), block by block."""

    def __init__(self, lines: int, columns: int, nodes: int) -> None:
        # Each cell's Σ w and Σ w · fraction lie side by side, and so cost one addition.
        self._moments = np.zeros((lines, columns, nodes - 1, 2))

    def add(self, block: Block, weights: Floats) -> None:
        """Spread a block's (points, columns) weights."""
        values = block.zeros(weights.shape[1], 1)
        values[:, 0, : block.count] = weights.T
        block.transfer(values, self._moments, _NO_GRIDS.astype(block.dtype))

    def grids(self) -> Floats:
        mass, right = self._moments[..., 0], self._moments[..., 1]
        grids = np.zeros((*mass.shape[:2], mass.shape[2] + 1))
        np.subtract(mass, right, out=grids[..., :-1])
        grids[..., 1:] += right
        return grids


class LineReader:
    """Interpolates grids of shape (lines, columns, nodes), for blocks of one float type."""

    def __init__(self, grids: Floats, dtype: np.dtype[Any]) -> None:
        self._pieces = np.empty((*grids.shape[:2], grids.shape[2] - 1, 2), dtype)
        self._pieces[..., 0] = grids[..., :-1]
        np.subtract(grids[..., 1:], grids[..., :-1], out=self._pieces[..., 1])

    def read(self, block: Block, *, summed: bool) -> Floats:
        """Return (columns, lines, points) values, or their sum over the lines as a single line."""
        lines, columns = self._pieces.shape[:2]
        values = block.zeros(columns, 1 if summed else lines)
        block.transfer(values, _NO_GRIDS, self._pieces)
        return values[..., : block.count]
