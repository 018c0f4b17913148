"""Sums that are exact to rounding: over all pairs, over near pairs only, or by sorting."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from slicewise._backends.cpu.neighbours import Cells, near_share
from slicewise._backends.primitives import near_sums, pair_sums
from slicewise._core.devices import beside, to_host
from slicewise._core.inputs import on_both
from slicewise._core.types import Floats, Indices
from slicewise.kernels import Energy, Kernel, Riesz
from slicewise.kernels.formula import Formula
from slicewise.sums import costs
from slicewise.sums.problem import Problem
from slicewise.sums.sorting import energy_sums

# Sums below this share of the mean weight may need pairs beyond the first radius.
SMALL_SUM = 1e-3
# Skipping must save this much, since small sums take a second pass.
LARGEST_NEAR_SHARE = 0.4
# Fewer targets than this are too scattered to share their neighbours.
SCATTERED_ROWS = 480


def sums_within(
    problem: Problem,
    formula: Formula,
    radius: float,
    weights: Floats,
    rows: Indices | None,
    gradient: bool,
) -> Floats:
    """Sum a formula over at least the pairs within `radius`, at all targets or at `rows`."""
    if rows is not None and len(rows) < SCATTERED_ROWS:
        return pair_sums(formula, problem.x, problem.y[rows], weights, gradient=gradient)
    sources, targets = problem.cells
    if rows is not None:
        targets = Cells(problem.y[rows], problem.frame)
    return near_sums(formula, sources, targets, weights, radius, gradient=gradient)


def cost_within(problem: Problem, radius: float, columns: float) -> float:
    pairs = near_share(*problem.cells, radius) * len(problem.x) * len(problem.y)
    return pairs * problem.pair_cost(columns) + ordering_cost(problem)


def ordering_cost(problem: Problem) -> float:
    points = len(problem.x) + (0 if problem.symmetric else len(problem.y))
    return points * (costs.ORDERING_PER_POINT + 2 * problem.dim)


@dataclass(frozen=True, eq=False)
class ExactSums:
    """The cheapest exact way to do one problem."""

    problem: Problem
    method = "exact"

    def _dense_cost(self, columns: float, gradient: bool = False) -> float:
        x, y = self.problem.x, self.problem.y
        mirrored = y is x and not gradient
        return costs.all_pairs(self.problem.pair_cost(columns), len(x), len(y), mirrored)

    @property
    def _sorting_cost(self) -> float:
        return costs.SORTING_PER_POINT * (len(self.problem.x) + len(self.problem.y) + 1000)

    @cached_property
    def sorts(self) -> bool:
        on_a_line = self.problem.dim == 1 and self.problem.kernel in (Energy(), Riesz(1))
        return on_a_line and self._sorting_cost < self._dense_cost(1)

    @cached_property
    def _radius(self) -> float | None:
        """The distance past which pairs are below rounding, if skipping them pays."""
        problem = self.problem
        if not problem.kernel.decays:
            return None
        dense = self._dense_cost(1)
        if dense < max(costs.WORTH_A_LOOK, 10 * ordering_cost(problem)):
            return None
        radius = problem.kernel.reach(self._rounding * SMALL_SUM / len(problem.x))
        # Distances within the sample show, before any ordering, whether most pairs are near.
        if np.mean(problem.sample_distances < radius) > LARGEST_NEAR_SHARE:
            return None
        sources, targets = map(problem.frame.project, problem.samples)
        gaps = np.linalg.norm(sources[:, :, None] - targets[:, None], axis=0)
        if np.mean(gaps < radius) > LARGEST_NEAR_SHARE / (2 if problem.symmetric else 1):
            return None
        return (
            radius if cost_within(problem, radius, 1) < 1.5 * LARGEST_NEAR_SHARE * dense else None
        )

    @property
    def _rounding(self) -> float:
        return float(np.finfo(self.problem.x.dtype).eps)

    def cost(self, columns: int, gradient: bool = False) -> float:
        read = costs.reading_columns(columns, self.problem.dim, gradient)
        if self.sorts and self.problem.whole:
            return self._sorting_cost
        if not self.problem.whole or self._radius is None:
            return self._dense_cost(read, gradient)
        return cost_within(self.problem, self._radius, read)

    def rows_cost(self, count: int, columns: float) -> float:
        return count * len(self.problem.x) * self.problem.pair_cost(columns)

    def __call__(
        self, weights: Floats, rows: Indices | None = None, gradient: bool = False
    ) -> Floats:
        problem = self.problem
        formula = problem.formula(gradient)
        y = problem.y if rows is None else problem.y[rows]
        if problem.rest is not None:
            total: Floats = problem.total(partial(exact_sums, problem.kernel, y), weights)
            return total
        if problem.dim == 1 and self.sorts:
            sums = energy_sums(*on_both(to_host, problem.x, y), weights, gradient=gradient)
            return beside(sums, y) if gradient else sums
        if len(y) < SCATTERED_ROWS or self._radius is None:
            return pair_sums(formula, problem.x, y, weights, gradient=gradient)

        sums = sums_within(problem, formula, self._radius, weights, rows, gradient)
        sizes = (
            to_host(np.abs(sums).max(axis=2)) * problem.kernel.length if gradient else np.abs(sums)
        )
        small = np.flatnonzero((sizes < SMALL_SUM * np.abs(weights).mean(axis=0)).any(axis=1))
        if len(small):
            radius = problem.kernel.reach(float(np.finfo(problem.x.dtype).tiny))
            again = small if rows is None else rows[small]
            sums[small] = sums_within(problem, formula, radius, weights, again, gradient)
        return sums


def exact_sums(kernel: Kernel, y: Floats, x: Floats, weights: Floats) -> Floats:
    """Return the (M, C) sums at `y` over some of the sources."""
    return ExactSums(Problem(x, y, kernel, 0.0))(weights)
