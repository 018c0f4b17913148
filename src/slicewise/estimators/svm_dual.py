"""The dual problem of a two-class support vector machine, solved by working sets.

A few hundred rows are optimised at a time on their own small matrix. One kernel sum then brings
the slopes of all rows up to date, so the whole matrix is needed only if its entries are costly.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

import numpy as np

from slicewise._backends.cpu.smo import optimise
from slicewise._core.types import NO_ROWS, Floats, Indices
from slicewise.estimators.grams import Gram, RadialGram
from slicewise.estimators.numbered_gram import NumberedGram

SMALLEST_WORKING_SET, LARGEST_WORKING_SET = 384, 3072
# Up to this many rows, one float32 round on all of them is quicker than working sets.
WHOLE_MATRIX = 1536
# A problem that fits in one working set gets this gap, if the steps of one round reach it.
SMALL_GAP = 1e-11
# Steps of one round for each row of the working set. Steps times rows is capped for Ctrl-C.
STEPS_PER_ROW, ROUND_WORK = 100, 2e8
# One round narrows its own gap by the first factor, and one phase the whole gap by the second.
ROUND_GAIN, PHASE_GAIN = 0.2, 0.2
# Rounds without a new best gap or a gain beyond rounding, after which nothing more is hoped for.
PATIENCE = 30


@dataclass(frozen=True, eq=False)
class Machine:
    """The function Σ beta[n] k(x[n], ·) + intercept."""

    beta: Floats
    intercept: float
    steps: int
    converged: bool


@dataclass(eq=False)
class _Rows:
    """Signed weights β within their bounds, and the slopes y − Kβ of the dual objective."""

    x: Floats
    beta: Floats
    slopes: Floats
    bounds: Floats

    def subset(self, rows: Indices) -> "_Rows":
        return _Rows(self.x[rows], self.beta[rows], self.slopes[rows], self.bounds[:, rows])

    def movable(self) -> tuple[Floats, Floats]:
        """Return the slopes of the weights that may rise, and of those that may fall."""
        rising = np.where(self.beta < self.bounds[1], self.slopes, -np.inf)
        return rising, np.where(self.beta > self.bounds[0], self.slopes, np.inf)

    def free(self, rows: Indices | slice = slice(None)) -> Indices:
        beta, (low, high) = self.beta[rows], self.bounds[:, rows]
        return np.flatnonzero((beta > low) & (beta < high))

    def gap(self) -> float:
        """At the optimum, no weight that may rise has a larger slope than one that may fall."""
        rising, falling = self.movable()
        return float(rising.max() - falling.min())


def _lowest(values: Floats, count: int) -> Indices:
    return np.argpartition(values, min(count, len(values) - 1))[:count]


class _Solver:
    def __init__(self, gram: Gram, most_steps: float, stopped: Callable[[], bool]) -> None:
        self.gram, self.most_steps, self.stopped = gram, most_steps, stopped
        self.steps, self.moved = 0, 0.0

    @property
    def spent(self) -> bool:
        return self.steps >= self.most_steps or self.stopped()

    def work_on(self, rows: _Rows, gram: Gram, x: Floats, store: bool) -> None:
        self.gram, rows.x = gram, x
        if store and NumberedGram.suits(gram, x):
            self.gram, rows.x = NumberedGram(gram, x), cast(Floats, np.arange(len(x)))

    def _pull(self, sources: Floats, change: Floats, targets: Floats) -> Floats | float:
        if not len(moved := np.flatnonzero(change)):
            return 0.0
        return self.gram.sums(sources[moved], targets, change[moved, None])[:, 0]

    def round(self, rows: _Rows, chosen: Indices, gap: float) -> float:
        """Optimise the chosen rows, bring all slopes up to date, and return the gain."""
        x, before, slopes = rows.x[chosen], rows.beta[chosen], rows.slopes[chosen]
        most = min(STEPS_PER_ROW * max(len(x), 256), ROUND_WORK / len(x))
        most = int(min(most, self.most_steps - self.steps))
        matrix = self.gram.matrix(x, x)
        rows.beta[chosen], steps = optimise(
            matrix, before, slopes, rows.bounds[:, chosen], gap, most
        )
        self.steps += steps
        change = rows.beta[chosen] - before
        self.moved += np.abs(change).sum()
        if len(x) == len(rows.x):
            rows.slopes[chosen] -= np.einsum("mn,n->m", matrix, change.astype(matrix.dtype))
        else:
            rows.slopes -= self._pull(x, change, rows.x)
        return float(change @ (slopes + rows.slopes[chosen])) / 2

    def _narrow(self, rows: _Rows, goal: float) -> bool:
        """Work on the rows that are most out of order, until the gap is at most `goal`."""
        chosen, best, idle = NO_ROWS, np.inf, 0
        while not self.spent and idle < PATIENCE:
            rising, falling = rows.movable()
            if (gap := rising.max() - falling.min()) <= goal:
                return True
            size = int(np.clip(len(rows.free()), SMALLEST_WORKING_SET, LARGEST_WORKING_SET))
            # Free weights of the last round stay, or they and the new ones would zigzag.
            kept = chosen[rows.free(chosen)][: size // 2]
            rising[kept], falling[kept], each = -np.inf, np.inf, (size - len(kept)) // 2
            new = np.union1d(_lowest(-rising, each), _lowest(falling, each))
            chosen = np.concatenate([np.setdiff1d(new, kept, assume_unique=True), kept])
            gain = self.round(rows, chosen, max(ROUND_GAIN * gap, goal / 2))
            useful = gap < best or gain > 1e-13 * np.abs(rows.beta).sum()
            best, idle = min(best, gap), 0 if useful else idle + 1
        return False

    def phase(self, rows: _Rows, tol: float) -> bool:
        """Narrow the gap on the rows that could soon move, and then update the others."""
        rising, falling = rows.movable()
        top, bottom = rising.max(), falling.min()
        room = (top - bottom) / 4
        near = (rising > bottom - room) | (falling < top + room)
        active, others = np.flatnonzero(near), np.flatnonzero(~near)
        part = rows.subset(active)
        narrowed = self._narrow(part, max(PHASE_GAIN * (top - bottom), 0.8 * tol))
        if len(others):
            rows.slopes[others] -= self._pull(part.x, part.beta - rows.beta[active], rows.x[others])
        rows.beta[active], rows.slopes[active] = part.beta, part.slopes
        return narrowed

    def finish(self, rows: _Rows, signs: Floats, doubts: Floats, tol: float) -> None:
        """Reach `tol` in float64. A slope is summed anew once its doubt could make it count."""
        while True:
            rising, falling = rows.movable()
            middle = (rising.max() + falling.min()) / 2
            near = (rising + doubts > middle) | (falling - doubts < middle)
            if len(stale := np.flatnonzero(near & (doubts > 0))):
                rows.slopes[stale] = signs[stale] - self._pull(rows.x, rows.beta, rows.x[stale])
                doubts[stale] = 0
            elif rows.gap() <= tol or not self.phase(rows, tol):
                return


def fit_machine(
    gram: Gram,
    x: Floats,
    single: Floats | None,
    limits: Floats,
    tol: float,
    most_steps: float,
    stopped: Callable[[], bool],
) -> Machine:
    """Separate the rows whose limits are positive from those whose limits are negative.

    Each β lies between 0 and its limit. Most of the way is gone on `single`, the rows in float32,
    but the gap that ends the search is that of slopes which are summed anew in float64.
    """
    signs, solver = np.sign(limits), _Solver(gram, most_steps, stopped)
    bounds = np.array([np.minimum(limits, 0), np.maximum(limits, 0)])
    rows = _Rows(x, np.zeros(len(x)), signs.copy(), bounds)
    doubts: Floats = np.zeros(len(x))
    if len(x) <= SMALLEST_WORKING_SET:
        solver.round(rows, np.arange(len(x)), min(tol, SMALL_GAP))
    elif single is not None and 1e-12 < np.abs(limits).max() < 1e4:
        goal = max(0.9 * tol, 1e-4)
        solver.work_on(rows, gram, single, store=len(x) > WHOLE_MATRIX)
        if len(x) <= WHOLE_MATRIX:
            solver.round(rows, np.arange(len(x)), goal)
        while rows.gap() > goal and solver.phase(rows, goal):
            pass
        assert isinstance(gram, RadialGram)
        doubts = solver.moved * gram.single_errors(single)
        solver.work_on(rows, gram, x, store=False)
    else:
        solver.work_on(rows, gram, x, store=True)
    solver.finish(rows, signs, doubts, tol)
    rising, falling = rows.movable()
    top, bottom, free = rising.max(), falling.min(), rows.slopes[rows.free()]
    intercept = free.sum() / len(free) if len(free) else (top + bottom) / 2
    return Machine(rows.beta, float(intercept), solver.steps, bool(top - bottom <= tol))
