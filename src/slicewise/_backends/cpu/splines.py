"""B-spline spreading onto a grid in up to three dimensions, and reading back.

A point at position p, in node spacings, touches the `order` nodes from ⌊p⌋ on along each axis.
Positions off the grid move to its edge.
"""

import math
from functools import cache
from typing import Any

import numpy as np
from numpy.polynomial import Polynomial

from slicewise._backends.cpu.compiler import compiled, subroutine
from slicewise._backends.cpu.vectors import VECTOR_BYTES, filled, lane_sum, load, store
from slicewise._core.types import Floats

# The weights along one axis fill one float64 vector.
LARGEST_ORDER = VECTOR_BYTES // 8


@cache
def spline_pieces(order: int, derivative: bool = False) -> Floats:
    """Return c such that node j has the weight Σ c[k, j] u^k, for a point at fraction u."""
    pieces = np.zeros((order, LARGEST_ORDER))
    for node in range(order):
        piece = Polynomial([0.0])
        for knot in range(order - node):
            power = Polynomial([order - 1 - node - knot, 1]) ** (order - 1)
            piece += (-1) ** knot * math.comb(order, knot) / math.factorial(order - 1) * power
        coefficients = piece.deriv(int(derivative)).coef
        pieces[: len(coefficients), node] = coefficients
    return pieces


@subroutine
def _stencil(positions: Any, point: int, pieces: Any, grid: Any, weights: Any) -> int:
    """Fill one row of `weights` an axis, and return the index of the first node."""
    dim, order, first = positions.shape[1], pieces.shape[1], 0
    for k in range(dim):
        axis = 3 - dim + k
        nodes = grid.shape[1 + axis] - (LARGEST_ORDER - order if axis == 2 else 0)
        end = nodes - order + 1 - 2.0**-20
        place = positions[point, k]
        place = 0.0 if place < 0 else place if place < end else end
        node = int(place)
        first = first * grid.shape[1 + axis] + node
        value = filled(weights, 0.0)
        for term in range(order - 1, -1, -1):
            value = value * (place - node) + load(pieces, (k * order + term) * LARGEST_ORDER)
        store(weights, axis * LARGEST_ORDER, value)
    return first


@compiled
def _transfer(
    spread: bool, positions: Any, pieces: Any, values: Any, grid: Any, along: Any
) -> None:
    dim, order = positions.shape[1], pieces.shape[1]
    columns, planes, rows, length = grid.shape
    for point in range(positions.shape[0]):
        first = _stencil(positions, point, pieces, grid, along)
        last_axis = load(along, 2 * LARGEST_ORDER)
        for column in range(columns):
            scaled, total = last_axis * values[point, column], filled(along, 0.0)
            for i in range(order if dim == 3 else 1):
                start = first + (column * planes + i) * rows * length
                plane = scaled * along[0, i] if spread else filled(along, 0.0)
                for j in range(order if dim >= 2 else 1):
                    at = start + j * length
                    if spread:
                        store(grid, at, load(grid, at) + plane * along[1, j])
                    else:
                        plane += load(grid, at) * along[1, j]
                total += plane * along[0, i]
            if not spread:
                values[point, column] = lane_sum(total * last_axis)


class SplineGrid:
    """One float64 grid of a given shape for each column of weights."""

    def __init__(self, columns: int, shape: tuple[int, ...], order: int) -> None:
        self._dim, self.order = len(shape), order
        # A whole vector is always touched, so each row ends in unused nodes.
        padded = (*[1] * (3 - len(shape)), *shape[:-1], shape[-1] + LARGEST_ORDER - order)
        self._padded = np.zeros((columns, *padded))
        self.nodes = self._padded.reshape(columns, *shape[:-1], -1)[..., : shape[-1]]

    def _run(self, spread: bool, positions: Floats, values: Floats, slope_axis: int | None) -> None:
        pieces = np.stack([spline_pieces(self.order, k == slope_axis) for k in range(self._dim)])
        _transfer(spread, positions, pieces, values, self._padded, np.ones((3, LARGEST_ORDER)))

    def add(self, positions: Floats, weights: Floats) -> None:
        """Spread (points, columns) weights from (points, dimensions) float64 positions."""
        self._run(True, positions, np.array(weights, np.float64, order="C"), None)

    def read(self, positions: Floats, slope_axis: int | None = None) -> Floats:
        """Return the spline's (points, columns) values, or its derivative along an axis."""
        values = np.zeros((len(positions), len(self._padded)))
        self._run(False, positions, values, slope_axis)
        return values
