"""A Gaussian's matrix in one to three dimensions: a grid on the crowded cube, and exact tails."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from slicewise._core.types import Floats, Indices
from slicewise.estimators.density_grids import bounds
from slicewise.sums import costs
from slicewise.sums.approximation import Field, Signs
from slicewise.sums.exact import ExactSums, exact_sums
from slicewise.sums.fourier import MOST_NODES, FourierGrid, grid_cost
from slicewise.sums.plan import Plan
from slicewise.sums.problem import Problem

# Terms below this are left out.
NEGLIGIBLE = 1e-17


def cube_radii(centre: Floats, points: Floats) -> Floats:
    """Return the half side of the least cube about `centre` that holds each point."""
    radii: Floats = np.max([np.abs(c - mid) for c, mid in zip(points.T, centre, strict=True)], 0)
    return radii


@dataclass(frozen=True, eq=False, kw_only=True)
class CubePlan(Plan):
    """The exact sources lie outside a cube, and meet only the points that are within their reach.

    It lists no exact targets: those outside the cube are exact, and the others must be on the grid.
    """

    centre: Floats
    radius: float

    @property
    def _inner_radius(self) -> float:
        return self.radius - self.problem.kernel.reach(NEGLIGIBLE)

    @cached_property
    def _outer_sources(self) -> Indices:
        return np.flatnonzero(cube_radii(self.centre, self.problem.x) > self._inner_radius)

    def _rim_and_outside(self, y: Floats) -> tuple[Indices, Indices]:
        radii = cube_radii(self.centre, y)
        outer = np.flatnonzero(radii > self._inner_radius)
        return outer[radii[outer] <= self.radius], outer[radii[outer] > self.radius]

    @cached_property
    def _outer_targets(self) -> tuple[Indices, Indices]:
        return self._rim_and_outside(self.problem.y)

    def read(
        self,
        field: Field,
        weights: Floats,
        rows: Indices | None = None,
        gradient: bool = False,
        signs: Signs | None = None,
    ) -> Floats:
        assert not gradient
        problem = self.problem
        y = problem.y if rows is None else problem.y[rows]
        rim, outside = self._outer_targets if rows is None else self._rim_and_outside(y)
        sums = field(y, gradient, signs)
        sums[outside] = 0
        for targets, sources in (rim, self.exact_sources), (outside, self._outer_sources):
            if len(targets) and len(sources):
                x = problem.x[sources]
                sums[targets] += exact_sums(problem.kernel, y[targets], x, weights[sources])
        return sums


def cube_plan(problem: Problem, columns: int) -> CubePlan | None:
    """Return the cheapest plan whose entries are within `problem.tol`, if it beats all pairs."""
    kernel, centre, count = problem.kernel, problem.centre, len(problem.x)
    order = 6 if problem.tol > 1e-5 else 8
    spacing = kernel.length * problem.tol ** (1 / order) / 0.65
    radii, (low, high) = cube_radii(centre, problem.x), bounds(problem.x)
    ranked, reach = np.sort(radii), kernel.reach(NEGLIGIBLE)
    best, least = None, ExactSums(problem).cost(columns) / 2
    for outside in np.unique(np.geomspace(1, count / 4 + 1, 24).astype(int) - 1):
        radius = float(ranked[-1 - outside])
        corner = np.maximum(low, centre - radius)
        extent = np.minimum(high, centre + radius) - corner
        grid = FourierGrid(kernel, corner, extent, spacing, order)
        if math.prod(grid.shape) <= MOST_NODES and math.prod(grid.periods) <= MOST_NODES:
            pairs = 2.0 * outside * (count - ranked.searchsorted(radius - reach))
            cost = grid_cost(problem, grid, columns) + pairs * problem.pair_cost(columns)
            if cost + costs.STEP < least:
                best, least = (grid, radius), cost + costs.STEP
    if best is None:
        return None
    grid, radius = best
    far = np.flatnonzero(radii > radius)
    return CubePlan(ExactSums(problem), grid, far, centre=centre, radius=radius)
