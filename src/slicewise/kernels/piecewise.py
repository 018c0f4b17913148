"""A function on the line as polynomials between cells, for sums in linear time.

Cut the line into cells, and give a point its offset from the middle of its cell. For a target at u
and a source at v, k cells before it, g(k + u − v) is a polynomial in u and v. So the sources of a
cell act through their moments Σ w vʳ.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from slicewise._core.errors import InputError
from slicewise._core.types import Floats, Indices

TERMS = 16
MOST_CELLS = 256
# Relative to the function's size: the error of a fit, and the sum of its coefficients.
FIT_ERROR, FIT_GROWTH = 2e-14, 200.0


class Expansions(NamedTuple):
    """Polynomials in cell units. Entry [r, q] of a matrix multiplies vʳ u^q."""

    near: Floats  # one matrix for each k from −reach to reach, right for v > u
    jumps: Floats  # what to add for v ≤ u, at each k where g is not smooth
    knots: Indices  # those k
    far: Floats  # g is far[side, 0] + far[side, 1] · |gap| below (side 0) and above its reach
    kink: float  # g′(0+), if g′ is to count as 0 at 0


@dataclass(frozen=True, eq=False)
class Piecewise:
    """The function height · g(gap / cell)."""

    expansions: Expansions
    cell: float
    height: float = 1.0

    def scaled(self, width: float, height: float) -> "Piecewise":
        return Piecewise(self.expansions, self.cell * width, self.height * height)


def piecewise(
    function: Callable[[Floats], Floats], reach: float, *, smooth: bool, kink: float = 0.0
) -> Piecewise:
    """Expand a function that is affine beyond ±reach, to rounding.

    It must be smooth, except at 0 and ±reach if `smooth` is false.
    """
    size = float(np.abs(function(np.linspace(-reach, reach, 33))).max())
    for cells in (2**doublings for doublings in range(MOST_CELLS.bit_length())):
        cell, knots = reach / cells, [] if smooth else [-cells, 0, cells]
        spans = [(k, -1, int(k not in knots)) for k in range(-cells, cells + 1)]
        fits = []
        for span in spans + [(k, 0, 1) for k in knots]:
            coefficients, error = _fit(function, cell, *span)
            if error > FIT_ERROR * size or np.abs(coefficients).sum() > FIT_GROWTH * size:
                break
            fits.append(_in_both_offsets(coefficients))
        else:
            near, above = np.split(np.array(fits), [len(spans)])
            places = np.array(knots, np.intp)
            edge, beyond = function(reach * np.array([[-1.0, 1.0], [-2.0, 2.0]]))
            far = np.column_stack([2 * edge - beyond, (beyond - edge) / cells])
            # A slope that is only rounding would grow without bound over long gaps.
            far[np.abs(far) < FIT_ERROR * size] = 0
            jumps = above - near[places + cells]
            return Piecewise(Expansions(near, jumps, places, far, kink * cell), cell)
    raise InputError("the smoother is too rough to be summed accurately")


@cache
def half_distance() -> Piecewise:
    """Return −|gap| / 2. It is the same function at every scale: pass one to `scaled` twice."""
    above = _in_both_offsets(np.eye(TERMS)[1] / -2)[None]
    far = np.array([[0.0, -0.5], [0.0, -0.5]])
    return Piecewise(Expansions(-above, 2 * above, np.zeros(1, np.intp), far, -0.5), 1.0)


def _fit(
    function: Callable[[Floats], Floats], cell: float, middle: int, low: int, high: int
) -> tuple[Floats, float]:
    """Return the power series in t of function(cell (middle + t)) on [low, high], and its error."""
    series = Chebyshev.interpolate(lambda t: function(cell * (middle + t)), TERMS + 3, (low, high))
    kept = series.truncate(TERMS).convert(kind=Polynomial).coef
    return np.pad(kept, (0, TERMS - len(kept))), float(np.abs(series.coef[TERMS:]).max())


def _in_both_offsets(coefficients: Floats) -> Floats:
    """Expand Σ c[m] (u − v)^m."""
    matrix = np.zeros((TERMS, TERMS))
    for r in range(TERMS):
        for q in range(TERMS - r):
            matrix[r, q] = (-1) ** r * math.comb(q + r, r) * coefficients[q + r]
    return matrix
