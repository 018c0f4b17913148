"""wᵀ K w by landmarks, and by slices for what they miss, with a standard error.

For any weights α on landmarks c, wᵀKw = 2 αᵀK_cx w − αᵀK_cc α + (w − α)ᵀ K (w − α). The first two
terms are exact. The last is small and is sliced, so the estimate is unbiased.
"""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from slicewise._backends.cpu.distances import LEAF
from slicewise._backends.primitives import pair_matrix, pair_sums
from slicewise._core.threads import blocks, map_jobs
from slicewise._core.types import Floats
from slicewise.kernels.formula import Formula
from slicewise.slices import directions
from slicewise.sums import costs
from slicewise.sums.geometry import Core
from slicewise.sums.landmarks import Landmarks
from slicewise.sums.line_forms import LineGrids, has_kink
from slicewise.sums.problem import Problem
from slicewise.sums.slicing import MOST_NODES, node_count, slicing_core

# Directions of one set depend on each other, so the error is the spread between sets.
FEWEST_SETS, FIRST_SET, MOST_SETS_A_ROUND, LARGEST_SET = 12, 16, 40, 1024
# This many standard errors, plus the grid's bias, must fit in the tolerance.
STANDARD_ERRORS = 3.0
BIAS_SHARE = 0.2
# A narrow kernel sees the points' structure only in a share of the directions that is about its
# mean value. So many of those must be expected, or the spread would hide them.
RARE_SLICES = 8.0
MOST_LANDMARKS = 32 * LEAF
# The grids that one pass over sources beyond memory fills.
NODES_A_PASS = 2**21


@dataclass(frozen=True)
class Form:
    """A value and its standard error. `amplification` is how much the method magnifies rounding."""

    value: float
    error: float = 0.0
    sizes: dict[str, int] = field(default_factory=dict)
    amplification: float = 1.0


def fewest_slices(problem: Problem) -> float:
    if not problem.kernel.decays:
        return 0.0
    values = problem.sample_values
    peak = float(problem.kernel.radial(0.0))
    apart = values[values < peak * (1 - 1e-6)]
    return RARE_SLICES * peak / max(float(apart.mean()), 1e-12 * peak) if len(apart) else 0.0


def _twice_between(formula: Formula, far: Floats, x: Floats, weights: Floats) -> Floats:
    return pair_sums(formula, x, far, 2 * weights)


def _spread(grids: LineGrids, lines: Floats, length: int, x: Floats, weights: Floats) -> Floats:
    jobs = blocks(len(lines), length)
    return np.concatenate(map_jobs(lambda job: grids.spread(lines[job], x, weights[:, 0]), jobs))


class SlicedForm:
    """A growing estimate for a symmetric problem. Far points are exact, and off the grids."""

    def __init__(
        self,
        problem: Problem,
        weights: Floats,
        core: Core,
        grids: LineGrids,
        rng: np.random.Generator,
    ) -> None:
        self.problem, self.core, self.grids, self.rng = problem, core, grids, rng
        self.weights, self.outside = weights, 0.0
        if len(far := core.far_sources):
            self.weights = weights.copy()
            self.weights[far] = 0
            wide, halved = problem.in_float64(), (weights + self.weights)[:, None] / 2
            sums = wide.total(partial(_twice_between, problem.formula(), wide.x[far]), halved)
            self.outside = float(weights[far] @ sums[:, 0])
        self.mass = self.weights.sum() + (0.0 if problem.rest is None else problem.rest.mass[0])
        self.landmarks = Landmarks.none_yet(problem, softened=False).beside_slices(None)
        self.landmark_sums, self.carried, self.exact_part = np.empty(0), np.empty(0), self.outside
        self.sets: list[tuple[int, float, float]] = []

    @classmethod
    def start(
        cls, problem: Problem, weights: Floats, rng: np.random.Generator
    ) -> "SlicedForm | None":
        """Return an estimate with no slices yet, or None if the kernel cannot be sliced."""
        if problem.kernel.singular or problem.dim == 1:
            return None
        core = slicing_core(problem, FEWEST_SETS * FIRST_SET * 4, 1)
        radius = core.radius or problem.spread
        if (kernel := problem.kernel.sliceable(problem.dim, 2 * radius)) is None:
            return None
        nodes, rounded = node_count(problem, radius, 1)[0], has_kink(kernel, problem.detail)
        grids = LineGrids.covering(kernel, problem.centre, radius, nodes, rounded)
        return cls(problem, weights, core, grids, rng)

    @property
    def count(self) -> int:
        return sum(size for size, _, _ in self.sets)

    def slice_cost(self) -> float:
        x = self.problem.x
        return len(x) * self.grids.point_cost(x.itemsize) + self.grids.nodes * costs.LINE_NODE

    def landmark_cost(self, count: int) -> float:
        pair, new = self.problem.pair_cost(1), count - len(self.landmarks.points)
        return new * len(self.problem.x) * pair + costs.landmark_set_up(count, pair)

    def set_landmarks(self, count: int) -> None:
        """Grow to about `count` landmarks. Slices of the old residual are dropped."""
        problem, known = self.problem, len(self.landmarks.points)
        grown = self.landmarks.extended(problem, count - known, self.rng)
        grown = replace(grown, points=grown.points[grown.inside(problem, self.core)])
        if len(grown.points) == known:
            return
        new = replace(grown, points=grown.points[known:])
        (sums,) = problem.total(new.summarize, self.weights[:, None])
        self.landmarks, self.landmark_sums = grown, np.append(self.landmark_sums, sums)
        # The landmarks take all the mass, since any that is left would dominate each slice.
        free, even = grown.solve(
            np.column_stack([self.landmark_sums, np.ones(len(grown.points))])
        ).T
        self.carried = free + even * ((self.mass - free.sum()) / (even.sum() or np.inf))
        wide = grown.points.astype(np.float64)
        own = pair_matrix(problem.formula(), wide, wide) @ self.carried
        self.exact_part = self.outside + float(self.carried @ (2 * self.landmark_sums - own))
        self.sets = []

    def refine(self, factor: float) -> None:
        grids, nodes = (
            self.grids,
            min(MOST_NODES, 2 ** math.ceil(math.log2(self.grids.nodes * factor))),
        )
        radius = self.core.radius or self.problem.spread
        self.grids = LineGrids.covering(grids.kernel, grids.centre, radius, nodes, grids.rounded)
        self.sets = []

    def _measure(self, lines: Floats, rest: Floats | None) -> tuple[Floats, Floats]:
        """Return each slice's form of the residual, and its change on a coarser grid."""
        residual = self.grids.spread(lines, self.problem.x, self.weights)
        if rest is not None:
            residual += rest
        if len(self.carried):
            residual -= self.grids.spread(lines, self.landmarks.points, self.carried)
        forms, some = self.grids.forms(residual), slice(None, None, 1 if not self.sets else 4)
        changes = np.full(len(lines), np.nan)
        changes[some] = self.grids.coarser_forms(residual[some]) - forms[some]
        return forms, changes

    def _one_pass(self, lines: Floats, length: int) -> list[tuple[Floats, Floats]]:
        rest, work = self.problem.rest, partial(_spread, self.grids, lines, length)
        grids = None if rest is None else rest.total(work, self.problem.x.dtype)
        return map_jobs(
            lambda job: self._measure(lines[job], None if grids is None else grids[job]),
            blocks(len(lines), length),
            on=self.problem.x,
        )

    def add_sets(self, sets: int, size: int, rule: str = "auto") -> None:
        dim = self.problem.dim
        lines = np.vstack([directions(size, dim, rule=rule, rng=self.rng) for _ in range(sets)])
        # An even number of jobs, short enough for Ctrl-C and small enough for the cache.
        most = max(6, min(288, 2**18 // self.grids.nodes, int(3e8 / self.slice_cost())))
        length = 6 * math.ceil(len(lines) / (12 * math.ceil(len(lines) / (2 * most))))
        most = len(lines) if self.problem.rest is None else NODES_A_PASS // self.grids.nodes
        passes = blocks(len(lines), length * math.ceil(most / length))
        found = [job for part in passes for job in self._one_pass(lines[part], length)]
        forms, changes = np.hstack(found).reshape(2, sets, size)
        biases = np.nansum(changes, axis=1) / np.maximum(np.isfinite(changes).sum(axis=1), 1)
        self.sets += [(size, *pair) for pair in zip(forms.mean(axis=1), biases, strict=True)]

    def statistics(self) -> tuple[float, float, float]:
        """Return the value, its standard error, and a bound on the grid's bias."""
        table = np.array(self.sets)
        shares = table[:, 0] / table[:, 0].sum()
        means = shares @ table[:, 1:]
        errors = np.sqrt(
            shares**2 @ (table[:, 1:] - means) ** 2 * len(table) / max(len(table) - 1, 1)
        )
        # A change within its own noise is no sign of bias.
        bias = max(0.0, abs(means[1]) - 2 * errors[1])
        return self.exact_part + float(means[0]), float(errors[0]), float(bias) + self._unseen()

    def _unseen(self) -> float:
        """Bound the share of the pairs so close that the slices may never have parted them."""
        if not self.grids.rounded:
            return 0.0
        problem, grids, chance = self.problem, self.grids, RARE_SLICES / self.count
        gaps = problem.sample_distances
        close = gaps[gaps < chance * grids.spacing * math.sqrt(problem.dim)]
        changes = np.abs(problem.kernel.radial(close) - problem.kernel.radial(0.0))
        # Beside tight clusters, which the sample shows, single points may have near twins.
        twins = 2 * chance * abs(grids.values[1] - grids.values[0]) * self._mean_square
        return float(4 * changes.sum() / gaps.size + twins)

    @cached_property
    def _mean_square(self) -> float:
        rest = self.problem.rest
        counts = None if rest is None else rest.stands_for
        return float(np.average(self.weights**2, weights=counts))

    def result(self) -> Form:
        value, error, bias = self.statistics()
        sizes = {"landmarks": len(self.carried), "slices": self.count, "nodes": self.grids.nodes}
        return Form(
            value, math.hypot(error, bias), sizes, 1 + 16 * float(np.linalg.norm(self.carried))
        )


def forced_slices(form: SlicedForm, count: int, rule: str, landmarks: int) -> Form:
    """Return the estimate on one set of slices, whose error is not known."""
    if landmarks:
        form.set_landmarks(landmarks)
    form.add_sets(1, count, rule)
    return replace(form.result(), error=0.0)


def climb_slices(
    form: SlicedForm, exact_cost: float, floor: float, landmarks: int | None = None
) -> Form | None:
    """Add landmarks, slices and nodes until the tolerance is met, while that beats the exact form.

    Errors below `floor` are those of rounding, and pass.
    """
    problem = form.problem
    budget = costs.ATTEMPT_SHARE * exact_cost - problem.outside_cost(form.core, 1)
    fewest = max(FEWEST_SETS * FIRST_SET, fewest_slices(problem))
    landmarks = landmarks or LEAF * (3 if form.grids.rounded else 6 if problem.dim > 8 else 3)
    while True:
        if not form.sets or landmarks:
            cost = fewest * form.slice_cost() + (form.landmark_cost(landmarks) if landmarks else 0)
            if (budget := budget - cost - 2 * costs.STEP) < 0:
                return None
            if landmarks:
                form.set_landmarks(landmarks)
            form.add_sets(FEWEST_SETS, math.ceil(fewest / FEWEST_SETS))
        value, error, bias = form.statistics()
        allowed, known, landmarks = max(problem.tol * abs(value), floor), len(form.carried), 0
        if not math.isfinite(value + error + bias):
            return None
        if STANDARD_ERRORS * error + bias <= allowed:
            return form.result()
        if bias > BIAS_SHARE * allowed:
            if form.grids.nodes >= MOST_NODES or not allowed:
                return None
            form.refine(max(2, math.sqrt(2 * bias / (BIAS_SHARE * allowed))))
            continue
        # In few dimensions larger sets converge faster than independent ones.
        rate = 1.0 if problem.dim <= 3 else 2.0
        missing = form.count * (min(STANDARD_ERRORS * error / (allowed - bias), 1e6) ** rate - 1)
        more = min(3 * known, MOST_LANDMARKS)
        # Landmarks do little for a kink, whose share of the form is spread over all orders.
        payoff = 6 if form.grids.rounded else 2.5
        price = form.landmark_cost(more)
        pays = more > 1.5 * known and missing * form.slice_cost() > payoff * price
        if pays and price + fewest * form.slice_cost() < budget:
            landmarks = more
            continue
        # The spread is known by now, so slices that beat the exact form are no gamble.
        if missing * form.slice_cost() > budget + exact_cost / 2:
            return None
        # A guess from few sets is rough, so the first step stops short of it.
        missing *= 0.6 if len(form.sets) == FEWEST_SETS and missing > 2 * form.count else 1.1
        # The best sets of directions have a power of two.
        size = 2 ** math.ceil(math.log2(np.clip(missing / MOST_SETS_A_ROUND, 16, LARGEST_SET)))
        sets = int(np.clip(math.ceil(missing / size), 4, 2 * MOST_SETS_A_ROUND))
        budget -= sets * size * form.slice_cost() + costs.STEP
        form.add_sets(sets, size)
