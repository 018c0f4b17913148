"""Sums of a piecewise polynomial over sorted points on a line, in linear time and to rounding.

Only cells that hold points are stored, so the range of the points does not matter. A polynomial
is two vectors: its low and its high eight coefficients.
"""

from typing import Any

import numpy as np

from slicewise._backends.cpu.compiler import compiled, subroutine
from slicewise._backends.cpu.vectors import filled, lane_sum, load, store
from slicewise._core.types import Floats
from slicewise.kernels.piecewise import TERMS, Piecewise

HALF = TERMS // 2


@subroutine
def _powers(x: float, bits: Any) -> Any:
    """Return x⁰ to x⁷, and x⁸. `bits` holds each bit of the exponents, and its complement."""
    square = x * x
    fourth = square * square
    low = load(bits, 0) * x + load(bits, HALF)
    low = low * (load(bits, 2 * HALF) * square + load(bits, 3 * HALF))
    return low * (load(bits, 4 * HALF) * fourth + load(bits, 5 * HALF)), fourth * fourth


@subroutine
def _apply(matrices: Any, index: Any, moments: Any, row: int, low: Any, high: Any) -> Any:
    """Add the polynomial that one row of moments gives. The matrices are triangular."""
    at, more = index * TERMS * TERMS, filled(moments, 0.0)
    for r in range(HALF):
        low += load(matrices, at + r * TERMS) * moments[row, r]
        high += load(matrices, at + r * TERMS + HALF) * moments[row, r]
        more += load(matrices, at + (r + HALF) * TERMS) * moments[row, r + HALF]
    return low + more, high


@subroutine
def _gather(sources: Any, weights: Any, cells: Any, starts: Any, moments: Any, bits: Any) -> int:
    """Find the cells that hold sources, and their moments. Return how many there are."""
    count = i = 0
    while i < len(sources):
        cell = np.floor(sources[i])
        low = high = filled(moments, 0.0)
        cells[count], starts[count] = cell, i
        while i < len(sources) and np.floor(sources[i]) == cell:
            powers, eighth = _powers(sources[i] - cell - 0.5, bits)
            low, high = low + powers * weights[i], high + powers * (weights[i] * eighth)
            i += 1
        store(moments, count * TERMS, low)
        store(moments, count * TERMS + HALF, high)
        count += 1
    starts[count] = i
    return count


@subroutine
def _accumulate(cells: Any, moments: Any, count: int, totals: Any) -> None:
    """For the sources from each cell on up (side 0) and down: Σ w, and Σ w · distance from it."""
    for side in range(2):
        mass = moment = 0.0
        sign = 1.0 - 2.0 * side
        previous = cells[0 if side else count - 1]
        for step in range(count):
            c = step if side else count - 1 - step
            moment += mass * sign * (previous - cells[c]) + sign * moments[c, 1]
            mass, previous = mass + moments[c, 0], cells[c]
            totals[side, c, 0], totals[side, c, 1] = mass, moment


@compiled
def _sum_lines(sources: Any, weights: Any, targets: Any, g: Any, out: Any, scratch: Any) -> None:
    cells, starts, moments, totals, cursors, bits = scratch
    reach, spare = len(g.near) // 2, len(moments) - 1
    for line in range(len(sources)):
        points, masses, places = sources[line], weights[line], targets[line]
        count = _gather(points, masses, cells, starts, moments, bits)
        _accumulate(cells, moments, count, totals)
        first = t = 0
        while t < len(places):
            cell = np.floor(places[t])
            while first < count and cell - cells[first] > reach:
                first += 1
            for knot in range(len(g.knots)):
                cursors[knot, 0] = cursors[knot, 1] = 0
            low = high = filled(moments, 0.0)
            c = first
            while c < count and cells[c] - cell <= reach:
                k = np.intp(cell - cells[c])
                low, high = _apply(g.near, k + reach, moments, c, low, high)
                for knot in range(len(g.knots)):
                    if g.knots[knot] == k:
                        cursors[knot, 0], cursors[knot, 1] = starts[c], starts[c + 1]
                c += 1
            level = tilt = 0.0
            for side in range(2):
                edge, sign = first - 1 if side else c, 2.0 * side - 1.0
                if 0 <= edge < count:
                    mass, moment = totals[side, edge, 0], totals[side, edge, 1]
                    spans = mass * sign * (cell - cells[edge]) + moment
                    level += g.far[side, 0] * mass + g.far[side, 1] * spans
                    tilt += g.far[side, 1] * mass * sign
            tied, tied_at = 0.0, -1.0
            while t < len(places) and np.floor(places[t]) == cell:
                u = places[t] - cell - 0.5
                for knot in range(len(g.knots)):
                    i = cursors[knot, 0]
                    while i < cursors[knot, 1]:
                        v = points[i] - (cell - g.knots[knot]) - 0.5
                        if v > u:
                            break
                        powers, eighth = _powers(v, bits)
                        store(moments, spare * TERMS, powers * masses[i])
                        store(moments, spare * TERMS + HALF, powers * (masses[i] * eighth))
                        low, high = _apply(g.jumps, knot, moments, spare, low, high)
                        if g.knots[knot] == 0:
                            tied, tied_at = masses[i] + (tied if v == tied_at else 0.0), v
                        i += 1
                    cursors[knot, 0] = i
                powers, eighth = _powers(u, bits)
                out[0, line, t] = lane_sum((low + high * eighth) * powers) + level + tilt * u
                if len(out) > 1:
                    # Reading the coefficients one place on differentiates the polynomial.
                    store(moments, spare * TERMS, low)
                    store(moments, spare * TERMS + HALF, high)
                    at = spare * TERMS + 1
                    terms = load(moments, at) * load(bits, 6 * HALF)
                    terms += load(moments, at + HALF - 1) * load(bits, 7 * HALF) * _seventh(u)
                    kink = g.kink * tied if u == tied_at else 0.0
                    out[1, line, t] = lane_sum(terms * powers) + tilt - kink
                t += 1


@subroutine
def _seventh(x: float) -> float:
    cube = x * x * x
    return cube * cube * x


def _lane_constants() -> Floats:
    exponents = np.arange(HALF)
    bits = [row for b in range(3) for row in (exponents >> b & 1, 1 - (exponents >> b & 1))]
    # The factors of the derivative: 1 to 7 for the low coefficients, and 8 to 15 for the high.
    return np.array([*bits, (exponents + 1) % HALF, exponents + HALF], np.float64)


_LANE_CONSTANTS = _lane_constants()


def window_sums(
    function: Piecewise, sources: Floats, weights: Floats, targets: Floats, *, slopes: bool
) -> Floats:
    """Return Σ weights · function(target − source), and with `slopes` its derivative in the target.

    The arrays have one sorted row a line. The result has shape (1 or 2, lines, targets).
    """
    points = sources / function.cell
    places = points if targets is sources else targets / function.cell
    cells = int(min(points.shape[1], (points[:, -1] - points[:, 0]).max() + 2))
    scratch = (
        np.empty(cells),
        np.empty(cells + 1, np.intp),
        np.empty((cells + 1, TERMS)),
        np.empty((2, cells, 2)),
        np.empty((3, 2), np.intp),
        _LANE_CONSTANTS,
    )
    out = np.empty((1 + slopes, *targets.shape))
    _sum_lines(points, np.ascontiguousarray(weights), places, function.expansions, out, scratch)
    out[0] *= function.height
    out[1:] *= function.height / function.cell
    return out
