"""The kernel matrix of a training set as ever closer operators, and exact probes to judge them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from slicewise._backends.cpu.distances import LEAF
from slicewise._backends.cpu.pairs import pair_sums
from slicewise._core.threads import blocks
from slicewise._core.types import Floats, Indices
from slicewise.estimators.gaussian_grid import CubePlan, cube_plan
from slicewise.estimators.grams import Gram, RadialGram
from slicewise.estimators.nystrom import Nystrom
from slicewise.kernels import Gaussian
from slicewise.kernels.formula import DISTANCE
from slicewise.sums.exact import ExactSums
from slicewise.sums.fourier import LARGEST_DIMENSION
from slicewise.sums.landmarks import Landmarks
from slicewise.sums.plan import Plan
from slicewise.sums.planner import climb_fourier
from slicewise.sums.problem import Problem
from slicewise.sums.search import Search, Side
from slicewise.sums.solving import apply_plan, column_units
from slicewise.sums.stored import MOST_BYTES, StoredMatrix

GUIDE_PROBES = 192
# All pairs err only by rounding, and a Gaussian's grid hardly more: a part of the probes will do.
THINNING = 6
ROWS_PER_READ = 2**16
# The first landmarks: cell means, and then points that are far from all of those.
CENTRAL_SEEDS, REMOTE_SEEDS = 3 * LEAF, 32
MOST_LANDMARKS = 170 * LEAF
# The error of a smooth kernel falls at least as this power of the number of landmarks. Where that
# promises enough within the first factor, they grow so. Otherwise they grow by the second.
SLOW_RATE, SHORT_STEP, LONG_STEP = 1.2, 6.0, 3.0
# With fewer points for each landmark than this, the exact operator is about as quick.
POINTS_PER_LANDMARK = 10
# With this many points for each, landmarks are worth choosing well, and no attempt costs much.
AMPLE_POINTS = 100
# Values are uneven if their mean square is this many times their squared mean. A few rows tell.
UNEVEN, PILOT_ROWS = 8.0, 2048
# The rows farthest from the seeds are exact: one for this many landmarks.
LANDMARKS_PER_EXACT_ROW = 8
# Landmarks magnify rounding, so float32 must leave them this much room.
LANDMARK_ROUNDING = 500.0
FINEST_GRID = 1e-13


def unit_of(values: Floats) -> float:
    """Return a power of two near the largest value, which keeps sums within float32's range."""
    return math.ldexp(0.5, math.frexp(max(values.max(), -values.min()))[1])


def nearest_squares(landmarks: Floats, y: Floats) -> Floats:
    """Return each target's squared distance from the nearest landmark."""
    squares = np.full(len(y), np.inf, y.dtype)
    pair_sums(DISTANCE, landmarks, y, np.zeros((len(landmarks), 1)), nearest=squares)
    return squares


def are_uneven(values: Floats) -> bool:
    return bool(len(values) * (values @ values) > UNEVEN * values.sum() ** 2)


def storing_pays(gram: Gram, x: Floats) -> bool:
    """Whether a stored matrix would be far quicker than one that is computed for each product."""
    fits = 2 * len(x) ** 2 < MOST_BYTES  # half of it, in float32
    return fits and isinstance(gram, RadialGram) and gram.is_costly(x.shape[1])


@dataclass(frozen=True, eq=False)
class Probes:
    """Exact sums at random rows. Each row stands for `1 / chances` of the rows like it."""

    rows: Indices
    chances: Floats
    sums: Floats
    weights: Floats  # the rows' own weights, divided by their chances

    def norms(self, values: Floats) -> Floats:
        """Estimate each column's weighted norm over all rows, from its values at the probes."""
        norms: Floats = np.sqrt(self.weights @ values**2)
        return norms


@dataclass(frozen=True, eq=False)
class Operator:
    """One fixed symmetric map. With an `origin`, its plan works on float32 offsets from that."""

    gram: Gram
    x: Floats
    plan: Plan | None = None
    origin: Floats | None = None

    @property
    def exact(self) -> bool:
        """Whether nothing is closer to the true matrix."""
        return self.plan is None

    @property
    def points(self) -> Floats:
        return self.x if self.plan is None else self.plan.problem.x

    @property
    def method(self) -> str:
        return "exact" if self.plan is None else self.plan.method

    @cached_property
    def _stored(self) -> StoredMatrix | None:
        if not isinstance(self.gram, RadialGram):
            return None
        return StoredMatrix.of(
            self.plan or Plan(ExactSums(Problem(self.x, self.x, self.gram.kernel, 0.0)))
        )

    def at(self, rows: Indices, weights: Floats) -> Floats:
        """Return some rows of a plan's product."""
        assert self.plan is not None
        unit = unit_of(weights)
        return self.plan.apply(weights / unit, rows) * unit

    def _parts(self, weights: Floats) -> Iterator[tuple[slice, Floats]]:
        plan, count = self.plan, len(weights)
        if self._stored is not None:
            yield slice(None), self._stored.product(weights, False)
        elif plan is None:
            yield slice(None), self.gram.sums(self.x, self.x, weights)
        elif count <= ROWS_PER_READ or not isinstance(plan.approximation, Landmarks):
            yield slice(None), apply_plan(plan, weights)
        else:
            field = plan.approximation.field(plan.summarize(weights))
            for part in blocks(count, ROWS_PER_READ):
                yield part, plan.read(field, weights, np.arange(part.start, part.stop))

    def __call__(self, weights: Floats, out: Floats | None = None) -> Floats:
        """Return the product, in `out` if given. It needs little memory beside that."""
        out, unit = np.empty(weights.shape) if out is None else out, unit_of(weights)
        scaled = np.divide(weights, unit, out=np.empty(weights.shape, self.points.dtype))
        for part, sums in self._parts(scaled):
            np.multiply(sums, unit, out=out[part])
        return out


class Operators:
    """Offers a grid, then ever more landmarks, then all pairs in float32, and then in float64.

    A solver asks for an operator that suits its present answer, solves, and checks on fresh
    probes. If that fails it asks again, and gets a closer one.
    """

    def __init__(
        self, gram: Gram, x: Floats, rng: np.random.Generator, row_weights: Floats | None = None
    ) -> None:
        self.gram, self.x, self.rng = gram, x, rng
        self._row_weights = np.ones(len(x)) if row_weights is None else row_weights
        working: tuple[Floats, Floats] = gram.in_single(x) or (x, np.zeros(x.shape[1]))
        self._single, self._origin = working
        self._grids_left = 3 if x.shape[1] <= LARGEST_DIMENSION else 0
        self._count = 0
        self._single_left, self._strictness = self._single is not x, 1.0
        # Landmarks are evaluated for each product, and a stored matrix only once.
        points_each = POINTS_PER_LANDMARK * (4 if storing_pays(gram, x) else 1)
        self._most = min(MOST_LANDMARKS, len(x) // points_each)

    def _problem(self, single: bool, tol: float = 0.0) -> Problem:
        assert isinstance(self.gram, RadialGram)
        points = self._single if single else self.x
        return Problem(points, points, self.gram.kernel, tol)

    def more_landmarks(self, known: Floats, count: int) -> Floats:
        """Return float64 landmarks followed by new ones, up to `count` in all."""
        if not isinstance(self.gram, RadialGram):
            rows = self.rng.choice(len(self.x), min(count - len(known), len(self.x)), replace=False)
            return np.concatenate([known, self.x[rows]])
        problem = self._problem(single=True)
        start = (known - self._origin).astype(problem.x.dtype)
        landmarks = replace(Landmarks.none_yet(problem, softened=False), points=start)
        added = landmarks.extended(problem, count - len(known), self.rng).points[len(known) :]
        return np.concatenate([known, added + self._origin])

    def where_missed(self, rows: Indices, missed: Floats, count: int) -> Floats:
        """Draw up to `count` of these rows, each in proportion to what landmarks miss of it."""
        count = min(count, int(np.count_nonzero(missed)))
        drawn = self.rng.choice(rows, count, replace=False, p=missed / missed.sum())
        return np.asarray(self.x[drawn])

    def _grown(self, known: Floats, count: int) -> Floats:
        """In few dimensions, what is missed lies in the tails, and landmarks there help most."""
        if len(known) > len(self.seeds) and len(self.x) > AMPLE_POINTS * len(known):
            rows = self.rng.choice(len(self.x), 4 * count, replace=False)
            nystrom = Nystrom.of(self.gram, known)
            if are_uneven(nystrom.missed(self.x[rows[:PILOT_ROWS]])):
                missed = nystrom.missed(self.x[rows])
                return np.concatenate([known, self.where_missed(rows, missed, count - len(known))])
        return self.more_landmarks(known, count)

    @cached_property
    def _central_seeds(self) -> Floats:
        return self.more_landmarks(self.x[:0], CENTRAL_SEEDS)

    @cached_property
    def _remote_first(self) -> Indices:
        """All rows, from the farthest from any central seed to the nearest."""
        seeds = (self._central_seeds - self._origin).astype(self._single.dtype)
        return np.argsort(-nearest_squares(seeds, self._single))

    @cached_property
    def seeds(self) -> Floats:
        """The first landmarks. A small cluster that the central ones miss gets a remote one."""
        ranks = np.unique(np.geomspace(8, len(self.x) // 8 + 8, REMOTE_SEEDS).astype(int) - 8)
        return np.concatenate([self._central_seeds, self.x[self._remote_first[ranks]]])

    @cached_property
    def _shares(self) -> Floats:
        """How probes are spread along the ranks: by weight, and ever thinner away from the top."""
        steep, own = 1 / (np.arange(len(self.x)) + 32.0), self._row_weights[self._remote_first]
        gentle = np.sqrt(own * steep)
        parts = zip((0.15, 0.6, 0.25), (steep, gentle, own), strict=True)
        return np.asarray(sum(share / part.sum() * part for share, part in parts))

    def probes(self, weights: Floats, count: int, x: Floats | None = None) -> Probes:
        """Sum exactly at about `count` fresh rows, most of them remote, of these working points."""
        own = self._row_weights[self._remote_first]
        chances = np.minimum(count * self._shares, 1.0)
        # Evenly spaced along the ranks, so that no long run of them is missed.
        ends = np.cumsum(chances)
        ranks = np.searchsorted(ends, np.arange(self.rng.random(), ends[-1]))
        rows, chances = self._remote_first[ranks], chances[ranks]
        x, unit = self.x if x is None else x, unit_of(weights)
        scaled = np.divide(weights, unit, out=np.empty(weights.shape, x.dtype))
        sums = self.gram.sums(x, x[rows], scaled) * unit
        return Probes(rows, chances, sums, own[ranks] / chances)

    def check_probes(self, operator: Operator, weights: Floats, count: int) -> Probes:
        """Landmarks are probed in their own precision, which has been found to be ample."""
        if operator.method == "exact" or isinstance(operator.plan, CubePlan):
            return self.probes(weights, count // THINNING)
        return self.probes(weights, count, operator.points)

    def _excess(self, plan: Plan, weights: Floats, guide: Probes, allowed: Floats) -> float:
        """Return the plan's error over what is allowed, in the worst column."""
        unit = unit_of(weights)
        errors = guide.norms(plan.apply(weights / unit, guide.rows) * unit - guide.sums)
        return float(np.nan_to_num(np.max(errors / allowed), nan=np.inf))

    @property
    def _gaussian_grids(self) -> bool:
        gaussian = isinstance(self.gram, RadialGram) and isinstance(self.gram.kernel, Gaussian)
        return gaussian and self._grids_left > 0

    def gaussian_grid(self, accuracy: float, columns: int) -> Operator | None:
        """Return a grid whose every entry has this accuracy, if there is one that pays."""
        if not self._gaussian_grids or accuracy < FINEST_GRID:
            return None
        plan = cube_plan(self._problem(False, min(accuracy, 1e-3)), columns)
        return None if plan is None else Operator(self.gram, self.x, plan)

    def _grid(self, weights: Floats, allowed: Floats) -> Operator | None:
        if self._gaussian_grids:
            # The entries' errors add up to a small part of this bound.
            norms = np.linalg.norm(weights, axis=0)
            bounds = np.sqrt(len(self.x) * self._row_weights.sum()) * norms
            accuracy = 10 * float(np.min(allowed / np.maximum(bounds, allowed)))
            return self.gaussian_grid(accuracy, weights.shape[1])
        guide = self.probes(weights, GUIDE_PROBES)
        sizes = np.maximum(guide.norms(guide.sums), allowed)
        exact = ExactSums(self._problem(False, min(float(np.min(allowed / sizes)), 1e-3) / 2))
        search = Search([Side(exact, weights / column_units(weights))], self.rng, reusable=True)
        # The operator serves many products, so it may cost as much to plan as one exact product.
        search.budget = search.exact_cost
        outcome = climb_fourier(search)
        return None if outcome is None else Operator(self.gram, self.x, outcome.plan)

    def _landmarks(self, single: bool, weights: Floats, allowed: Floats) -> Plan | None:
        exact, points, most = ExactSums(self._problem(single)), self.seeds, self._most
        if max(self._count, len(points)) > most:
            return None
        guide = self.probes(weights, GUIDE_PROBES, exact.problem.x)
        none_yet = Landmarks.none_yet(exact.problem, softened=False)
        # The error falls as a power of the count. The first guess at that is hopeful.
        rate, last, near = 4.0, None, False
        while (count := max(self._count, len(points))) <= most:
            points = self._grown(points, count) if count > len(points) else points
            offsets = (points - self._origin).astype(np.float32) if single else points
            remote = np.sort(self._remote_first[: count // LANDMARKS_PER_EXACT_ROW])
            plan = Plan(exact, replace(none_yet, points=offsets), remote, remote)
            self._count = 3 * count // 2
            # A step that promises enough is not measured, since the solver's own check follows.
            if near or (excess := min(self._excess(plan, weights, guide, allowed), 1e30)) <= 1:
                return plan
            if last is not None:
                rate = max(math.log(last[1] / excess) / math.log(count / last[0]), 0.5)
            last = count, excess
            # In few dimensions the error falls ever faster, and small steps are cheap beside n².
            hopeless = count * excess ** (1 / (1.5 * rate)) > most
            if count == most or (hopeless and AMPLE_POINTS * count > len(self.x)):
                break
            growth = max((1.25 * excess) ** (1 / SLOW_RATE), 1.5)
            near = rate >= 1 and growth < SHORT_STEP and count * growth < most
            self._count = min(int(count * (growth if near else min(growth, LONG_STEP))), most)
        self._count = most + 1
        return None

    def suited_to(self, weights: Floats, allowed: Floats) -> Operator:
        """Return an operator whose error on each column has at most the `allowed` norm."""
        if not isinstance(self.gram, RadialGram):
            return Operator(self.gram, self.x)
        allowed = np.maximum(allowed * self._strictness, np.finfo(float).tiny)
        self._strictness /= 1.5
        if self._grids_left and (grid := self._grid(weights, allowed)) is not None:
            self._grids_left -= 1
            return grid
        self._grids_left, single, rounding = 0, Plan(ExactSums(self._problem(True))), np.inf
        if self._single_left:
            few = self.probes(weights, GUIDE_PROBES // THINNING)
            rounding = self._excess(single, weights, few, allowed)
        in_single = rounding * LANDMARK_ROUNDING <= 1
        if (plan := self._landmarks(in_single, weights, allowed)) is not None:
            return Operator(self.gram, self.x, plan, self._origin if in_single else None)
        self._single_left = False
        if rounding <= 1:
            return Operator(self.gram, self.x, single, self._origin)
        return Operator(self.gram, self.x)
