"""Histograms on many lines in many dimensions, at a few additions for each point and line.

Flip the signs of a uniform unit vector by each row of a Hadamard matrix. Every result is uniform
too, and one fast transform projects a point on them all. The points are first mixed by a rotation
of the same kind, or a single large column would look alike on all those lines.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from slicewise._backends.cpu.cells import split_cells
from slicewise._backends.cpu.compiler import compiled, read_only, scratch_arrays, subroutine
from slicewise._backends.cpu.distances import pack_targets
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

# The sizes of a transform, which are powers of four.
SIZES = (64, 256)
# Enough points to pay for fetching a line's grid, and few enough for the cache.
POINTS_AT_ONCE = 256
LINES_AT_ONCE = 8


@subroutine
def _transform(values: Any, start: int, size: int) -> None:
    """Multiply `size` vectors, from index `start` on, by the Hadamard matrix."""
    width = step = lanes(values)
    while step < size * width:
        for first in range(start, start + size * width, 4 * step):
            for at in range(first, first + step, width):
                a, b = load(values, at), load(values, at + step)
                c, d = load(values, at + 2 * step), load(values, at + 3 * step)
                a, b, c, d = a + b, a - b, c + d, c - d
                store(values, at, a + c)
                store(values, at + step, b + d)
                store(values, at + 2 * step, a - c)
                store(values, at + 3 * step, b - d)
        step *= 4


@compiled
def _count(rows: Any, lines: Any, grids: Any, scratch: Any) -> None:
    """Add each weight to its cell on every line. Rows up to ends[g] belong to grids[g]."""
    points, weights, ends = rows
    centre, signs, gains, shifts = lines
    raw, panels, positions, cells = scratch
    dim, size, width = points.shape[1], signs.shape[1], lanes(points)
    zero, end = filled(points, 0.0), filled(points, grids.shape[2] - 0.5)
    pack_targets(points, centre, raw, panels)
    for panel in range(panels.shape[0]):
        for block in range(signs.shape[0]):
            first = block * size if block + 1 < signs.shape[0] else dim - size
            start = (panel * (dim + 1) + first) * width
            for k in range(size):
                at = start + k * width
                store(panels, at, load(panels, at) * broadcast(signs, block * size + k))
            _transform(panels, start, size)
    for vector in range(gains.shape[0]):
        for panel in range(panels.shape[0]):
            for line in range(size):
                total, k = zero, line
                while k < dim:
                    column = load(panels, (panel * (dim + 1) + k) * width)
                    total += column * broadcast(gains, vector * dim + k)
                    k += size
                store(positions, line * width, total)
            _transform(positions, 0, size)
            for line in range(size):
                places = load(positions, line * width) + broadcast(shifts, vector * size + line)
                places = smaller(if_less(zero, places, places, zero), end)
                split_cells(places, cells, line * cells.shape[1] + panel * width)
        for line in range(0, size, LINES_AT_ONCE):
            done, own_cells = np.uintp(0), cells[line:]
            for group in range(ends.shape[0]):
                own = grids[group, vector * size + line :]
                for point in range(done, ends[group]):
                    weight = weights[point]
                    for row in range(LINES_AT_ONCE):
                        own[row, own_cells[row, point]] += weight
                done = ends[group]


@dataclass(frozen=True, eq=False)
class HadamardLines:
    """Directions in sets of `size`, which are independent of each other."""

    signs: Floats  # (blocks, size), for the rotation; the last block ends with the last column
    gains: Floats  # (sets, d) unit vectors
    shifts: Floats  # (sets, size) offsets of the grids, uniform on two cells

    @classmethod
    def draw(cls, sets: int, size: int, dim: int, rng: np.random.Generator) -> Self:
        signs = rng.choice([-1.0, 1.0], (math.ceil(dim / size), size)) / math.sqrt(size)
        gains = rng.standard_normal((sets, dim))
        gains /= np.linalg.norm(gains, axis=1, keepdims=True)
        return cls(signs, gains, rng.uniform(0, 2, (sets, size)))

    def __len__(self) -> int:
        return self.shifts.size

    def __getitem__(self, lines: slice) -> Self:
        """Return the lines of some whole sets."""
        size = self.signs.shape[1]
        sets = slice(lines.start // size, lines.stop // size)
        return replace(self, gains=self.gains[sets], shifts=self.shifts[sets])

    def project(self, points: Floats) -> Floats:
        """Return the (points, lines) projections of a few points."""
        (count, dim), size, mixed = points.shape, self.signs.shape[1], points.astype(np.float64)
        numbers = np.arange(size)
        matrix = 1.0 - 2 * (np.bitwise_count(numbers[:, None] & numbers) % 2)
        for block, signs in enumerate(self.signs):
            columns = min(block * size, dim - size) + numbers
            mixed[:, columns] = (mixed[:, columns] * signs) @ matrix
        folded = np.zeros((count, len(self.gains), size))
        for part in blocks(dim, size):
            folded[..., : part.stop - part.start] += mixed[:, None, part] * self.gains[:, part]
        values: Floats = folded.reshape(-1, size) @ matrix
        return values.reshape(count, -1)

    def histograms(
        self, points: Floats, weights: Floats, ends: Indices, grid: tuple[Floats, float, int]
    ) -> Floats:
        """Return (groups, lines, nodes) histograms, on grids of a centre, spacing and size."""
        (centre, spacing, nodes), dtype, dim = grid, points.dtype, points.shape[1]
        width, size = VECTOR_BYTES // dtype.itemsize, self.signs.shape[1]
        most = POINTS_AT_ONCE // width
        shapes = (most, dim, width), (most, dim + 1, width), (size * width,)
        raw, panels, positions = scratch_arrays(dtype, *shapes)
        # The spare vector keeps the rows in separate cache sets.
        cells = np.empty((size, POINTS_AT_ONCE + 16), np.uint32)
        # Panels hold −2 (point − centre).
        wide = centre, self.signs, self.gains / (-2 * spacing), self.shifts + (nodes - 3) / 2
        lines, grids = tuple(a.astype(dtype) for a in wide), np.zeros((len(ends), len(self), nodes))
        for part in blocks(len(points), POINTS_AT_ONCE):
            count = part.stop - part.start
            used, stops = -(-count // width), np.clip(ends - part.start, 0, count).astype(np.uintp)
            rows = read_only(points[part]), read_only(weights[part]), stops
            _count(rows, lines, grids, (raw[:used], panels[:used], positions, cells))
        return grids
