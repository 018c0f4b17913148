"""Logarithms of Gaussian sums from matrix products, for many dimensions.

The product x·y cancels, so each exponent is known only within a margin. A term whose margin is too
wide, and which may be large enough to matter, is taken again from differences in float64.
"""

import math
from typing import Any

import numpy as np

from slicewise._backends.cpu.compiler import compiled, read_only, subroutine
from slicewise._backends.cpu.formulas import LOG2_E
from slicewise._backends.cpu.vectors import (
    any_less,
    exp2,
    filled,
    if_less,
    lane_sum,
    lanes,
    load,
    load_first,
    smaller,
    store,
)
from slicewise._core.threads import blocks, run_jobs
from slicewise._core.types import NO_ROWS, Floats, Indices

SOURCES_PER_BLOCK, TARGETS_PER_JOB = 1024, 512
# Multiply-adds of a job, which must be short for Ctrl-C.
LARGEST_JOB = 3e10
# Rows past this squared norm have no product, and a margin that every exponent is within.
FARTHEST, ENDLESS = 1e18, 1e30
# Rows of sources are filled up to whole vectors.
WIDEST = 16


@compiled
def _prepare(points: Any, centre: Any, rate: float, rounding: float, out: Any, terms: Any) -> None:
    """Fill `out` with scaled offsets. Add −norm/2 to the first row of `terms`, and set margins."""
    for row in range(points.shape[0]):
        norm = _square(points, row, centre, 0) * rate * rate
        if norm < FARTHEST:
            for k in range(points.shape[1]):
                out[row, k] = (points[row, k] - centre[0, k]) * rate
            terms[1, row] = rounding * (norm + 1 - terms[0, row])
            terms[0, row] -= norm / 2
        else:
            terms[1, row] = ENDLESS


@subroutine
def _square(x: Any, source: int, y: Any, target: int) -> float:
    dim, width, total = x.shape[1], lanes(x), filled(x, 0.0)
    whole = dim - dim % width
    for k in range(0, whole, width):
        gap = load(x, source * dim + k) - load(y, target * dim + k)
        total += gap * gap
    gap = load_first(x, source * dim + whole, dim - whole)
    gap = gap - load_first(y, target * dim + whole, dim - whole)
    return lane_sum(total + gap * gap)  # type: ignore[no-any-return]


@subroutine
def _add(state: Any, row: int, power: float, factor: float) -> None:
    """Add factor · 2^power to a target's sum, which is state[1] · 2^state[0]."""
    if power > state[0, row]:
        state[1, row] = state[1, row] * np.exp2(state[0, row] - power) + factor
        state[0, row] = power
    elif power > -np.inf:
        state[1, row] += factor * np.exp2(power - state[0, row])


@compiled
def _add_block(products: Any, first: int, sources: Any, targets: Any, limits: Any) -> int:
    """Add the terms of the sources from `first` on, and return how many were taken again."""
    x, log_weights, terms, spare = sources
    y, own, target_terms, state = targets
    rate, harmless, log_share = limits
    width, count, retaken = lanes(products), products.shape[1], 0
    margins, never = terms.shape[1] + first, filled(products, -math.inf)
    for row in range(products.shape[0]):
        at, shift, margin = row * count, target_terms[0, row], target_terms[1, row]
        if own.shape[0] and first <= own[row] < first + count:
            products[row, own[row] - first] = -math.inf
        lowest = filled(products, ENDLESS)
        for j in range(0, count, width):
            powers = load(products, at + j) + load(terms, first + j)
            store(products, at + j, powers)
            lowest = smaller(lowest, load(terms, margins + j) - powers)
        store(spare, 0, lowest)
        for lane in range(width):
            state[2, row] = max(state[2, row], -spare[lane])
        # The largest term so far is at least 2^top, but for the target's shift and margin.
        top = state[2, row]
        cut = filled(products, top + log_share - 2 * margin)
        total, wide = filled(products, 0.0), filled(products, harmless - margin)
        for j in range(0, count, width):
            powers, room = load(products, at + j), load(terms, margins + j)
            doubtful = if_less(wide, room, powers + room, never)
            if any_less(cut, doubtful):
                store(spare, 0, doubtful - cut)
                for lane in range(width):
                    if spare[lane] > 0:
                        source, retaken = first + j + lane, retaken + 1
                        half = _square(x, source, y, row) * rate * rate / 2
                        _add(state, row, log_weights[source] - half, 1.0)
                powers = if_less(cut, doubtful, never, powers)
            total += exp2(powers - top)
        rest = np.float64(lane_sum(total))
        if rest > 0:
            _add(state, row, top + shift, rest)
    return retaken


class GaussianLogs:
    """Float64 points with positive weights, whose products are taken about `centre` in `dtype`."""

    def __init__(
        self, points: Floats, weights: Floats, bandwidth: float, centre: Floats, dtype: type
    ) -> None:
        count, dim = points.shape
        self._centre, self._rate = read_only(centre[None]), math.sqrt(LOG2_E) / bandwidth
        self._rounding = (4 + math.sqrt(dim)) * float(np.finfo(dtype).eps)
        self._points, self._log_weights = read_only(points), np.log2(weights)
        self._offsets = np.zeros((count + -count % WIDEST, dim), dtype)
        terms = np.zeros((2, len(self._offsets)))
        terms[0, :count], terms[0, count:] = self._log_weights, -np.inf
        _prepare(self._points, self._centre, self._rate, self._rounding, self._offsets, terms)
        self._terms: Floats = terms.astype(dtype, copy=False)

    def block(self, y: Floats, own: Indices | None, tol: float) -> tuple[Floats, float]:
        """Return the logarithms at a few targets, and the share of terms that were taken again."""
        y, count, dtype = read_only(y), len(self._points), self._offsets.dtype
        offsets, terms = np.zeros(y.shape, dtype), np.zeros((2, len(y)))
        _prepare(y, self._centre, self._rate, self._rounding, offsets, terms)
        state = np.zeros((3, len(y)))
        state[::2] = -np.inf
        sources = self._points, self._log_weights, self._terms, np.empty(WIDEST, dtype)
        targets = y, NO_ROWS if own is None else own, terms, state
        limits, retaken = (self._rate, tol, math.log2(tol / 4 / count)), 0
        for first in range(0, count, SOURCES_PER_BLOCK):
            products = offsets @ self._offsets[first : first + SOURCES_PER_BLOCK].T
            retaken += _add_block(products, first, sources, targets, limits)
        # A sum of no terms has the power −∞ already.
        logs = state[0] / LOG2_E + np.log(np.maximum(state[1], 1e-300))
        return logs, retaken / (count * len(y))

    def __call__(self, y: Floats, own: Indices | None, tol: float) -> Floats:
        """Return log Σ w[n] exp(−|x[n] − y[m]|² / 2h²) within `tol`, but for source `own[m]`."""
        size = max(WIDEST, min(TARGETS_PER_JOB, int(LARGEST_JOB / self._points.size)))
        if len(y) <= size:
            return self.block(y, own, tol)[0]
        out = np.empty(len(y))

        def work(part: slice) -> None:
            out[part] = self.block(y[part], None if own is None else own[part], tol)[0]

        run_jobs(work, blocks(len(y), size))
        return out
