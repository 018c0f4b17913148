"""Logarithms of sums of positive terms, which never underflow, on a tree that skips far tiles.

Each target keeps its own largest term and skips by its own sum so far, so its result does not
depend on the targets beside it.
"""

import math
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

from slicewise._backends.cpu.compiler import compiled, read_only, scratch_arrays, subroutine
from slicewise._backends.cpu.distances import LEAF, squares_by_differences
from slicewise._backends.cpu.formulas import LOG2_E
from slicewise._backends.cpu.pairs import LARGEST_JOB
from slicewise._backends.cpu.vectors import (
    VECTOR_BYTES,
    any_less,
    broadcast,
    exp2,
    filled,
    if_less,
    lane_sum,
    lanes,
    load,
    load_first,
    log2,
    smaller,
    sqrt,
    store,
)
from slicewise._core.threads import blocks, run_jobs
from slicewise._core.types import NO_ROWS, Floats, Indices

MOST_PANELS_PER_JOB = 64


class Decay(IntEnum):
    """With u = r / length, and a polynomial P that is given by its coefficients c."""

    GAUSSIAN = 0  # exp(−u²)
    DAMPED = 1  # P(u) exp(−u)
    POWER = 2  # (1 + u²)^−c0
    COMPACT = 3  # P(1 − u) for u < 1, and 0 from there on


GAUSSIAN, DAMPED, POWER, COMPACT = map(int, Decay)


@dataclass(frozen=True)
class LogFormula:
    """A function of the distance that falls from 1, and whose logarithm the loops evaluate."""

    decay: Decay
    length: float
    coefficients: tuple[float, ...] = (1.0,)

    def encoded(self, dtype: np.dtype[Any]) -> tuple[int, Floats]:
        return int(self.decay), np.array((self.length, *self.coefficients), dtype)


@subroutine
def _larger(left: Any, right: Any) -> Any:
    return if_less(left, right, right, left)


@subroutine
def _log_polynomial(parameters: Any, at: Any) -> Any:
    total = broadcast(parameters, parameters.shape[0] - 1)
    for term in range(parameters.shape[0] - 2, 0, -1):
        total = total * at + broadcast(parameters, term)
    return log2(total)


@subroutine
def _to_logs(values: Any, count: int, decay: int, parameters: Any) -> None:
    """Replace squared distances by log2 of the function. `parameters` are length, c0, c1, ..."""
    step, length = lanes(values), broadcast(parameters, 0)
    limit, never = length * length, filled(values, -math.inf)
    rate = 1.0 / limit
    if decay == GAUSSIAN:
        rate = rate * -LOG2_E
        for i in range(0, count, step):
            store(values, i, load(values, i) * rate)
    elif decay == DAMPED:
        for i in range(0, count, step):
            u = sqrt(load(values, i) * rate)
            if parameters.shape[0] == 2:
                store(values, i, u * -LOG2_E)
            else:
                # Past this the polynomial is lost in the rounding of u, and must stay finite.
                near = smaller(u, filled(values, 1e18 if step == 8 else 1e9))
                store(values, i, _log_polynomial(parameters, near) - u * LOG2_E)
    elif decay == POWER:
        for i in range(0, count, step):
            store(values, i, log2(load(values, i) * rate + 1.0) * -parameters[1])
    else:
        for i in range(0, count, step):
            square = load(values, i)
            rest = (limit - square) / (length * (length + sqrt(square)))
            store(values, i, if_less(square, limit, _log_polynomial(parameters, rest), never))


@subroutine
def _add_leaf(
    leaf: int, sources: Any, own: Any, start: int, decay: int, parameters: Any, scratch: Any
) -> None:
    """Add a leaf's terms to the lanes that want it. A lane's sum is 2^top (total − lost)."""
    x, log_weights = sources
    panel, logs, wanted, state = scratch
    width, first = lanes(x), leaf * LEAF
    squares_by_differences(x, first, x.shape[0] - 1, LEAF, panel, 0, logs, 0)
    _to_logs(logs, LEAF * width, decay, parameters)
    for lane in range(min(width, own.shape[0] - start)):
        if first <= own[start + lane] < first + LEAF:
            logs[(own[start + lane] - first) * width + lane] = -math.inf
    top, total, lost = load(state, 0), load(state, width), load(state, 2 * width)
    even = odd = top
    for j in range(0, LEAF, 2):
        one = load(logs, j * width) + broadcast(log_weights, first + j)
        two = load(logs, (j + 1) * width) + broadcast(log_weights, first + j + 1)
        store(logs, j * width, one)
        store(logs, (j + 1) * width, two)
        even, odd = _larger(even, one), _larger(odd, two)
    highest, zero = _larger(even, odd), filled(x, 0.0)
    added = zero
    for j in range(LEAF):
        added += exp2(load(logs, j * width) - highest)
    # Kahan's sum, since a float32 total would drop the many small leaves.
    shrink = exp2(top - highest)
    before, added = total * shrink, added - lost * shrink
    after, mask = before + added, load(wanted, 0)
    store(state, 0, if_less(zero, mask, highest, top))
    store(state, width, if_less(zero, mask, after, total))
    store(state, 2 * width, if_less(zero, mask, (after - before) - added, lost))


@subroutine
def _squares_to_box(boxes: Any, node: int, panel: Any) -> Any:
    dim, zero = boxes.shape[2], filled(panel, 0.0)
    square = zero
    for k in range(dim):
        y = load(panel, k * lanes(panel))
        below = broadcast(boxes, 2 * node * dim + k) - y
        gap = _larger(_larger(below, y - broadcast(boxes, (2 * node + 1) * dim + k)), zero)
        square += gap * gap
    return square


@compiled
def _run(
    sources: Any, boxes: Any, targets: Any, function: Any, floors: Any, out: Any, scratch: Any
) -> None:
    y, homes, own = targets
    decay, parameters = function
    panel, logs, wanted, state = scratch
    width, leaves = lanes(y), boxes.shape[0] // 2
    zero, one, log_share = filled(y, 0.0), filled(y, 1.0), broadcast(floors, 1)
    for start in range(0, y.shape[0], width):
        last = min(start + width, y.shape[0]) - 1
        for lane in range(width):
            for k in range(y.shape[1]):
                panel[0, k, lane] = y[min(start + lane, last), k]
            state[0, lane], state[1, lane], state[2, lane] = floors[0], 0.0, 0.0
        # A near leaf first gives each lane a sum against which the others are small.
        for row in range(start, last + 1):
            if row == start or homes[row] != homes[row - 1]:
                for lane in range(width):
                    wanted[lane] = homes[min(start + lane, last)] == homes[row]
                _add_leaf(homes[row], sources, own, start, decay, parameters, scratch)
        node, least = 1, load(state, 0) + log2(load(state, width)) + log_share
        while node:
            store(logs, 0, _squares_to_box(boxes, node, panel))
            _to_logs(logs, width, decay, parameters)
            if any_less(least, load(logs, 0)) and boxes[node, 0, 0] <= boxes[node, 1, 0]:
                if node < leaves:
                    node *= 2
                    continue
                store(wanted, 0, if_less(least, load(logs, 0), one, zero))
                if homes[start] <= node - leaves <= homes[last]:
                    for lane in range(width):
                        if homes[min(start + lane, last)] == node - leaves:
                            wanted[lane] = 0
                if any_less(zero, load(wanted, 0)):
                    _add_leaf(node - leaves, sources, own, start, decay, parameters, scratch)
                    least = load(state, 0) + log2(load(state, width)) + log_share
            # On to the next sibling, or that of the first ancestor which has one.
            while node % 2:
                node //= 2
            node += node > 0
        for lane in range(last + 1 - start):
            total = float(state[1, lane]) - float(state[2, lane])
            out[start + lane] = state[0, lane] / LOG2_E + np.log(np.float64(total))


@subroutine
def _four_squares(x: Any, j: int, y: Any, out: Any) -> None:
    """Fill four columns of squared distances from source `j` on. The last source repeats."""
    last, dim, width = x.shape[0] - 1, x.shape[1], lanes(x)
    whole, rest = dim - dim % width, dim % width
    p, q = min(j, last) * dim, min(j + 1, last) * dim
    r, s = min(j + 2, last) * dim, min(j + 3, last) * dim
    for row in range(y.shape[0]):
        at = load_first(y, row * dim + whole, rest)
        a, b = at - load_first(x, p + whole, rest), at - load_first(x, q + whole, rest)
        c, d = at - load_first(x, r + whole, rest), at - load_first(x, s + whole, rest)
        a, b, c, d = a * a, b * b, c * c, d * d
        for k in range(0, whole, width):
            at = load(y, row * dim + k)
            e, f = at - load(x, p + k), at - load(x, q + k)
            g, h = at - load(x, r + k), at - load(x, s + k)
            a, b, c, d = a + e * e, b + f * f, c + g * g, d + h * h
        out[row, j], out[row, j + 1] = lane_sum(a), lane_sum(b)
        out[row, j + 2], out[row, j + 3] = lane_sum(c), lane_sum(d)


@compiled
def _run_few(x: Any, weights: Any, y: Any, own: Any, function: Any, out: Any, scratch: Any) -> None:
    log_weights = scratch[y.shape[0]]
    for j in range(0, scratch.shape[1], 4):
        _four_squares(x, j, y, scratch)
    for j in range(scratch.shape[1]):
        log_weights[j] = np.log2(weights[j]) if j < x.shape[0] else -np.inf
    for row in range(y.shape[0]):
        logs = scratch[row]
        _to_logs(logs, logs.shape[0], function[0], function[1])
        if own.shape[0]:
            logs[own[row]] = -np.inf
        top, total = -1.7e308, filled(x, 0.0)
        for j in range(logs.shape[0]):
            logs[j] += log_weights[j]
            top = logs[j] if logs[j] > top else top
        for j in range(0, logs.shape[0], lanes(x)):
            total += exp2(load(logs, j) - top)
        out[row] = top / LOG2_E + np.log(lane_sum(total))


def few_log_sums(
    formula: LogFormula, x: Floats, weights: Floats, y: Floats, own: Indices | None
) -> Floats:
    """Return what `LogSums` does, in one call, for too few float64 pairs to be worth a tree."""
    padded = len(x) + -len(x) % (VECTOR_BYTES // x.itemsize)
    out, scratch = np.empty(len(y)), np.empty((len(y) + 1, padded))
    left_out, function = NO_ROWS if own is None else own, formula.encoded(x.dtype)
    _run_few(read_only(x), read_only(weights), read_only(y), left_out, function, out, scratch)
    return out


@dataclass(frozen=True, eq=False)
class LogSums:
    """The points and boxes of a `BoxTree` in one precision, with positive weights."""

    formula: LogFormula
    points: Floats
    boxes: Floats
    log_weights: Floats  # to the base 2, filled up to whole leaves

    @classmethod
    def of(cls, formula: LogFormula, points: Floats, boxes: Floats, weights: Floats) -> "LogSums":
        log_weights = np.full(len(points) + LEAF, -np.inf, points.dtype)
        np.log2(weights, out=log_weights[: len(points)])
        return cls(formula, points, boxes, log_weights)

    def __call__(self, y: Floats, homes: Indices, own: Indices | None, share: float) -> Floats:
        """Return log Σ w[n] F(|x[n] − y[m]|) in float64, without the source `own[m]`.

        `homes` are the targets' leaves, in rising order. A source is skipped only if F at its
        distance is below `share` times the sum.
        """
        (count, dim), dtype = self.points.shape, self.points.dtype
        width = VECTOR_BYTES // dtype.itemsize
        function = self.formula.encoded(dtype)
        floors = np.array([np.finfo(dtype).min, math.log2(share)], dtype)
        sources = read_only(self.points), read_only(self.log_weights)
        out, left_out = np.empty(len(y)), NO_ROWS if own is None else own

        def work(part: slice) -> None:
            shapes = (1, dim + 1, width), (LEAF * width,), (width,), (3, width)
            targets = read_only(y[part]), homes[part], left_out[part]
            scratch = scratch_arrays(dtype, *shapes)
            _run(sources, read_only(self.boxes), targets, function, floors, out[part], scratch)

        panels = min(4 * LARGEST_JOB / (count * (dim + 16)), len(y) / 16) / width
        run_jobs(work, blocks(len(y), width * int(np.clip(panels, 1, MOST_PANELS_PER_JOB))))
        return out
