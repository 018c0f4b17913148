"""A fitted function Σ a[n] k(x[n], ·), whose value at a row depends on no other row."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from slicewise._backends.cpu.pairs import pair_sums
from slicewise._core.types import Floats, Indices
from slicewise.estimators.gaussian_grid import CubePlan, cube_radii
from slicewise.estimators.grams import Gram, both_in_single
from slicewise.estimators.inputs import Cached
from slicewise.estimators.operators import Operator, nearest_squares, unit_of
from slicewise.kernels import Kernel
from slicewise.sums.approximation import Field
from slicewise.sums.exact import ExactSums
from slicewise.sums.fourier import FourierGrid
from slicewise.sums.geometry import spread_rows
from slicewise.sums.landmarks import Landmarks
from slicewise.sums.plan import Plan
from slicewise.sums.problem import Problem
from slicewise.sums.solving import planning


@dataclass(frozen=True, eq=False)
class Expansion(Cached):
    """Sums over all rows. If a fit passed its check on float32 offsets, `origin` is theirs."""

    gram: Gram
    x: Floats
    weights: Floats
    origin: Floats | None = None

    def _in_precision(self, x: Floats, y: Floats, dtype: np.dtype[Any]) -> tuple[Floats, Floats]:
        """Return sources and targets in float32, if the fit and the caller's rows both were."""
        if self.origin is None or dtype != np.float32:
            return x, y
        return both_in_single(x, y, self.origin) or (x, y)

    def __call__(self, y: Floats, dtype: np.dtype[Any]) -> Floats:
        """Return the (M, C) values at float64 rows, which the caller gave in `dtype`."""
        x, y = self._in_precision(self.x, y, dtype)
        if x is self.x:
            return self.gram.sums(x, y, self.weights)
        unit = unit_of(self.weights)
        return self.gram.sums(x, y, self.weights / unit) * unit


@dataclass(frozen=True, eq=False, kw_only=True)
class _Approximated(Expansion):
    """The fit has checked its approximation among the training rows. Elsewhere sums are exact."""

    kernel: Kernel
    exact_sources: Indices

    def _exact(self, x: Floats, y: Floats) -> ExactSums:
        return ExactSums(Problem(x, y, self.kernel, 0.0))


@dataclass(frozen=True, eq=False, kw_only=True)
class GridExpansion(_Approximated):
    grid: FourierGrid
    cube: tuple[Floats, float] | None

    def _plan(self, y: Floats) -> Plan:
        exact, sources = self._exact(self.x, y), self.exact_sources
        if self.cube is None:
            return Plan(exact, self.grid, sources)
        return CubePlan(exact, self.grid, sources, centre=self.cube[0], radius=self.cube[1])

    @cached_property
    def _field(self) -> Field:
        # A copy keeps the spectrum, so that it stays out of pickles.
        return replace(self.grid).field(self._plan(self.x).summarize(self.weights))

    def __call__(self, y: Floats, dtype: np.dtype[Any]) -> Floats:
        low, high = self.grid.corner, self.grid.corner + self.grid.extent
        off_grid = np.flatnonzero(((y < low) | (y > high)).any(axis=1))
        if self.cube is not None:  # Its plan is exact outside it, and quicker.
            off_grid = off_grid[cube_radii(self.cube[0], y[off_grid]) <= self.cube[1]]
        with planning():
            sums = self._plan(y).read(self._field, self.weights)
            if len(off_grid):
                sums[off_grid] = super().__call__(y[off_grid], dtype)
            return sums


@dataclass(frozen=True, eq=False, kw_only=True)
class LandmarkExpansion(_Approximated):
    landmarks: Landmarks  # in the precision of the fit

    @cached_property
    def _short(self) -> tuple[Floats, Floats, float]:
        """The landmarks and the exact sources, the weights on them, and the weights' unit."""
        x, points, unit = self.x, self.landmarks.points, unit_of(self.weights)
        if self.origin is not None:
            x, points = (x - self.origin).astype(np.float32), points + self.origin
        # A copy keeps the factors, so that they stay out of pickles.
        landmarks, weights = replace(self.landmarks), self.weights / unit
        summary = Plan(self._exact(x, x), landmarks, self.exact_sources).summarize(weights)
        weights = np.concatenate([landmarks.solve(summary[0]), weights[self.exact_sources]])
        return np.concatenate([points, self.x[self.exact_sources]]), weights, unit

    @cached_property
    def _farthest(self) -> float:
        """The squared distance from those points past which few training rows lie."""
        points, count = self._short[0], len(self.x)
        rows = np.setdiff1d(spread_rows(count, 4096), self.exact_sources)
        squares = nearest_squares(points[: len(self.landmarks.points)], self.x[rows])
        return float(np.quantile(squares, 1 - max(len(points) / count / 4, 1e-3)))

    def __call__(self, y: Floats, dtype: np.dtype[Any]) -> Floats:
        with planning():
            (points, weights, unit), count = self._short, len(self.landmarks.points)
            points, targets = self._in_precision(points, y, dtype)
            formula, nearest = self.kernel.formula(), np.full(len(y), np.inf, targets.dtype)
            sums = pair_sums(formula, points[:count], targets, weights[:count], nearest=nearest)
            sums += pair_sums(formula, points[count:], targets, weights[count:])
            sums *= unit
            if len(far := np.flatnonzero(nearest > self._farthest)):
                sums[far] = super().__call__(y[far], dtype)
            return sums


def expansion(operator: Operator, weights: Floats) -> Expansion:
    """Return the function of these weights, summed as the operator does."""
    plan, gram, x, origin = operator.plan, operator.gram, operator.x, operator.origin
    if plan is None or (found := plan.approximation) is None:
        return Expansion(gram, x, weights, origin)
    shared: dict[str, Any] = {"kernel": plan.problem.kernel, "exact_sources": plan.exact_sources}
    if isinstance(found, Landmarks):
        return LandmarkExpansion(gram, x, weights, origin, landmarks=replace(found), **shared)
    assert isinstance(found, FourierGrid)
    cube = (plan.centre, plan.radius) if isinstance(plan, CubePlan) else None
    return GridExpansion(gram, x, weights, grid=replace(found), cube=cube, **shared)
