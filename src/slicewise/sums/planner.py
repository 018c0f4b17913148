"""Chooses the cheapest method that meets the tolerance: `method="auto"`.

Each method is a ladder that is climbed while the budget lasts, keeping the work done so far.
If none passes the check, the sum is exact.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from slicewise._backends.cpu.distances import LEAF
from slicewise.slices import directions
from slicewise.sums import costs, fourier
from slicewise.sums.approximation import Summary
from slicewise.sums.exact import cost_within, ordering_cost
from slicewise.sums.geometry import Core
from slicewise.sums.landmarks import NEAR_FIELD, Landmarks, SlicesWithLandmarks
from slicewise.sums.line_forms import has_kink
from slicewise.sums.memory import Sizes
from slicewise.sums.plan import Plan
from slicewise.sums.search import Outcome, Search
from slicewise.sums.slicing import Slices, slicing_core, slicing_cost
from slicewise.sums.slope_landmarks import SlopeLandmarks

MOST_LANDMARKS = 64 * LEAF
FIRST_SLICES = 128
FOURIER_LEVELS = 5
# Each step aims this far below the goal, so that most first aims hit.
AIM = 0.8


def _near_cost(search: Search, radius: float) -> float:
    if not radius:
        return 0.0
    if not search.problem.whole or not search.affords(ordering_cost(search.problem)):
        return math.inf
    return cost_within(search.problem, radius, search.read_columns)


def climb_fourier(search: Search) -> Outcome | None:
    problem, columns = search.problem, search.columns
    for level in range(FOURIER_LEVELS):
        found = fourier.cheapest_grid(problem, level, columns)
        if found is None:
            return None
        grid, core = found
        cost = fourier.grid_cost(problem, grid, columns)
        exact_parts = problem.outside_cost(core, search.read_columns)
        exact_parts += _near_cost(search, grid.near_radius)
        too_large = grid.column_bytes * columns > 4 * costs.GRID_MEMORY
        if too_large or not search.affords(cost + exact_parts):
            return None
        plan = search.plan(grid, core)
        result = search.attempt(plan, search.summarize(plan), 0.7 * cost, 0.3 * cost + exact_parts)
        if isinstance(result, Outcome):
            return result
    return None


def _joined(old: list[Summary], new: list[Summary]) -> list[Summary]:
    """Append the rows of new landmarks or slices to each side's summary."""
    return [[np.concatenate([a, b])] for (a,), (b,) in zip(old, new, strict=True)] if old else new


class LandmarkLadder:
    """Adds landmarks while that promises to reach the goal, and then slices for the rest."""

    def __init__(self, search: Search) -> None:
        self.search, self.problem = search, search.problem
        singular = self.problem.kernel.singular
        self.slopes = search.gradient and not search.reusable and not singular
        kind = SlopeLandmarks if self.slopes else Landmarks
        self.landmarks = kind.none_yet(self.problem, softened=not search.reusable)
        self.summaries: list[Summary] = []
        self.pair = self.problem.pair_cost(search.columns + self.slopes * search.read_columns)
        # Two more columns tell the doubt of each sum.
        self.read_pair = self.problem.pair_cost(search.read_columns + 2 * search.columns)
        self.near = _near_cost(search, NEAR_FIELD * self.problem.spread if singular else 0.0)

    def _costs(self, count: int) -> tuple[float, float]:
        """Return what growing to `count` landmarks costs, and what reading from them costs."""
        new = (count - len(self.landmarks.points)) * len(self.problem.x) * self.pair
        reading = count * len(self.problem.y) * self.read_pair + self.near
        return new + costs.landmark_set_up(count, self.pair), reading

    def _affords(self, count: float) -> bool:
        return count <= MOST_LANDMARKS and self.search.affords(sum(self._costs(int(count))))

    def _grow(self, count: int) -> Outcome | float:
        search, known = self.search, len(self.landmarks.points)
        spent, reading = self._costs(count)
        self.landmarks = self.landmarks.extended(self.problem, count - known, search.rng)
        if len(added := self.landmarks.points[known:]):
            new = search.summarize(search.plan(replace(self.landmarks, points=added)))
            self.summaries = _joined(self.summaries, new)
        return search.attempt(search.plan(self.landmarks), self.summaries, spent, reading)

    def climb(self, start: int | None) -> Outcome | None:
        kernel, smooth = self.problem.kernel, self.problem.kernel.smooth
        # A kink weighs most where the kernel decays, since the sums are then small beside it.
        sharp = not smooth and kernel.decays and has_kink(kernel, self.problem.detail)
        first = (1.0 if smooth else 4.0 if sharp else 3.0) * (1e-3 / self.problem.tol) ** 0.35
        count = LEAF * (math.ceil(start / LEAF) if start else int(np.clip(round(first), 1, 8)))
        while count > LEAF and not self._affords(count):
            count -= LEAF
        if not self._affords(count):
            return None
        # The error falls as a power of the count. The first guesses at it are hopeful.
        rate, hoped, last = (2.0, 4.0, None) if smooth else (1.0, 1.6, None)
        while True:
            error = self._grow(count)
            if isinstance(error, Outcome):
                return error
            if last is not None and error > 0:
                rate = max(math.log(last[1] / error) / math.log(count / last[0]), 0.3)
                hoped = 1.3 * rate
            excess = min(error / (AIM * self.search.goal), 1e12)
            last = count, min(error, 1e12)
            if not self._affords(count * max((AIM * excess) ** (1 / hoped), 1.2)):
                return self._add_slices(excess)
            count = LEAF * math.ceil(
                count * min(max(excess ** (1 / max(rate, 0.6)), 1.4), 4) / LEAF
            )
            while not self._affords(count):
                count -= LEAF
            if count <= last[0]:
                return self._add_slices(excess)

    def _within(self, core: Core, slices: Slices) -> tuple[Landmarks, list[Summary]]:
        """Return the landmarks that lie on the grids, and their sums over the core."""
        kept = self.landmarks.inside(self.problem, core)
        landmarks = replace(self.landmarks, points=self.landmarks.points[kept], split=slices.split)
        if slices.split is None and not len(core.far_sources) + len(core.far_targets):
            return landmarks, [[sums[kept]] for (sums,) in self.summaries]
        self.search.budget -= len(landmarks.points) * len(self.problem.x) * self.pair
        plan = self.search.plan(landmarks, core)
        return landmarks, self.search.summarize(plan)

    def _add_slices(self, excess: float) -> Outcome | None:
        search, problem, columns = self.search, self.problem, self.search.columns
        if self.slopes:
            return None
        if self.landmarks.softened and search.sides[0].weights.min() >= 0:
            excess *= 4  # Slices need plain landmarks, which are far worse for such weights.
        # Slices have never done much better than this, for the error that landmarks left.
        hoped = int(min(max(FIRST_SLICES, 16 * excess**2), 1e9))
        pass_cost = len(problem.x) * costs.slice_pass(problem.dim, problem.x.itemsize, columns)
        if problem.dim <= fourier.LARGEST_DIMENSION or not search.affords(2 * hoped * pass_cost):
            return None
        core = slicing_core(problem, hoped, columns)
        new = directions(FIRST_SLICES, problem.dim, rng=search.rng)
        slices = Slices.covering(problem, core, new[:0], hoped)
        if slices is None:
            return None
        fixed = 2 * self._costs(len(self.landmarks.points))[1]
        fixed += _near_cost(search, slices.split.radius if slices.split else 0.0)
        if not search.affords(slicing_cost(problem, core, hoped, columns) + fixed):
            return None
        landmarks, landmark_sums = self._within(core, slices)
        grids: list[Summary] = []
        while len(landmarks.points):
            plan = search.plan(slices.along(new), core)
            grids = _joined(grids, search.summarize(plan))
            slices = slices.along(np.concatenate([slices.directions, new]))
            count = len(slices.directions)
            plan = replace(plan, approximation=SlicesWithLandmarks(slices, landmarks))
            summaries = [sums + part for sums, part in zip(landmark_sums, grids, strict=True)]
            reading = slicing_cost(problem, core, count, columns) - count * pass_cost + fixed
            spent = len(new) * pass_cost + count * slices.nodes * columns * costs.LINE_NODE
            error = search.attempt(plan, summaries, spent, reading)
            if isinstance(error, Outcome):
                return error
            growth = min(max((error / (AIM * search.goal)) ** 2, 1.4), 1e6)
            wanted = 32 * math.ceil(count * growth / 32)
            cost = slicing_cost(problem, core, wanted, columns) - count * pass_cost + fixed
            too_large = slices.column_bytes * columns * wanted / count > 2 * costs.GRID_MEMORY
            if too_large or not search.affords(cost):
                break
            new = directions(wanted - count, problem.dim, rng=search.rng)
        return None


def plan_automatically(search: Search, last: Sizes | None = None) -> Outcome:
    """`last` is what the step before needed, in a loop."""
    problem, start = search.problem, last.get("landmarks") if last else None
    if last != {} and search.affords(0.0):
        ladders: list[Callable[[Search], Outcome | None]]
        ladders = [lambda search: LandmarkLadder(search).climb(start)]
        if problem.dim <= fourier.LARGEST_DIMENSION:
            # In three dimensions a grid is dear, and few landmarks carry a wide kernel.
            wide = (
                problem.dim == 3 and problem.kernel.smooth and problem.detail > problem.spread / 2
            )
            ladders.insert(1 if wide or start else 0, climb_fourier)
        for climb in ladders:
            if (outcome := climb(search) or search.settle()) is not None:
                return outcome
    return Outcome(Plan(search.exact))
