"""wᵀ K w by landmarks, and by slices for what they miss, with a standard error.

For any weights α on landmarks c, wᵀKw = 2 αᵀK_cx w − αᵀK_cc α + (w − α)ᵀ K (w − α). The first two
terms are exact. The last is small and is sliced, so the estimate is unbiased.
"""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from slicewise._backends.cpu.distances import LEAF
from slicewise._backends.cpu.hadamard import HadamardLines
from slicewise._backends.primitives import pair_matrix, pair_sums
from slicewise._core.devices import on_device, to_host, widened
from slicewise._core.threads import blocks, map_jobs
from slicewise._core.types import Floats
from slicewise.kernels.formula import Formula
from slicewise.sums import costs
from slicewise.sums.geometry import Core
from slicewise.sums.landmarks import Landmarks
from slicewise.sums.line_forms import Directions, LineGrids, has_kink, node_cost, transform_size
from slicewise.sums.problem import Problem
from slicewise.sums.slicing import MOST_NODES, node_count, node_spacing

# Directions of one set depend on each other, so the error is the spread between sets.
FEWEST_SETS, FIRST_SET, SETS_A_ROUND, LARGEST_SET = 12, 16, 24, 1024
TYPICAL_SLICES = 400
# A bound on an error stands for this many standard errors.
STANDARD_ERRORS = 3.0
# An estimate may miss the tolerance as rarely as a normal one errs by this many: 1 time in 5,000.
CONFIDENCE = 3.7
# Nearly all first attempts lead to an answer, so they may cost this share of the exact form.
ATTEMPT_SHARE = 0.4
BIAS_SHARE = 0.2
# A narrow kernel sees the points' structure only in a share of the directions that is about its
# mean value. So many of those must be expected, or the spread would hide them.
RARE_SLICES = 8.0
FEW_LANDMARKS, MOST_LANDMARKS = 3 * LEAF, 32 * LEAF
# The grids that one pass over sources beyond memory fills.
NODES_A_PASS = 2**21


@dataclass(frozen=True)
class Form:
    """A value and its standard error. `amplification` is how much the method magnifies rounding."""

    value: float
    error: float = 0.0
    sizes: dict[str, int] = field(default_factory=dict)
    amplification: float = 1.0


def margin(sets: float) -> float:
    """Return how many standard errors must fit in the tolerance: Student's t, after Wallace."""
    return math.sqrt((sets - 1) * math.expm1(CONFIDENCE**2 / (sets - 1)))


def first_landmarks(grids: LineGrids) -> int:
    """Too few to span the space would add more noise than they take. One then takes the mass."""
    dim = len(grids.centre)
    if grids.transform and dim > FEW_LANDMARKS:
        return 1
    return FEW_LANDMARKS * (1 if grids.rounded or dim <= 8 else 2)


def with_landmarks(
    landmarks: Landmarks, count: int, problem: Problem, core: Core, rng: np.random.Generator
) -> Landmarks:
    """Return these landmarks, followed by more in the core, up to about `count`."""
    grown = landmarks.extended(problem, count - len(landmarks.points), rng)
    points = grown.points[grown.inside(problem, core)]
    return replace(grown, points=points if len(points) else problem.centre[None])


def carrying(landmarks: Landmarks, sums: Floats, masses: Floats) -> tuple[Floats, Floats]:
    """Return (landmarks, C) weights α that mimic these sums, and 2 sums − Kα.

    They take all the mass, since any that is left would dominate each slice.
    """
    solved = landmarks.solve(np.column_stack([sums, np.ones(len(sums))]))
    free, even = solved[:, :-1], solved[:, -1:]
    carried = free + even * ((masses - free.sum(axis=0)) / (even.sum() or np.inf))
    wide = landmarks.points.astype(np.float64)
    return carried, 2 * sums - pair_matrix(landmarks.kernel.formula(), wide, wide) @ carried


def amplification(norm: Any) -> Any:
    """Return how much weights of this norm on the landmarks magnify rounding."""
    return 1 + 16 * norm


def first_moment(x: Floats, weights: Floats) -> Floats:
    """Return Σ w x for (N, 1) weights. Its rounding can only make a control variate less useful."""
    column = weights[:, 0].astype(x.dtype)
    parts = [to_host(column[rows] @ x[rows]) for rows in blocks(len(x), widened(1024, x))]
    moment: Floats = np.sum(parts, axis=0, dtype=np.float64)
    return moment


def slope_on(values: Floats, controls: Floats) -> float:
    """Return the multiple of a control variate that leaves the least variance."""
    centred = controls - controls.mean(axis=-1, keepdims=True)
    return float(np.vdot(centred, values) / (np.vdot(centred, centred) or np.inf))


def fewest_slices(problem: Problem) -> float:
    if not problem.kernel.decays:
        return 0.0
    values = problem.sample_values
    peak = float(problem.kernel.radial(0.0))
    apart = values[values < peak * (1 - 1e-6)]
    return RARE_SLICES * peak / max(float(apart.mean()), 1e-12 * peak) if len(apart) else 0.0


def first_set_size(problem: Problem, unit: int) -> int:
    """Return the least multiple of `unit` with which the first sets have enough slices."""
    return unit * max(1, math.ceil(fewest_slices(problem) / (FEWEST_SETS * unit)))


def _twice_between(formula: Formula, far: Floats, x: Floats, weights: Floats) -> Floats:
    return pair_sums(formula, x, far, 2 * weights)


def _spread(grids: LineGrids, lines: Directions, length: int, x: Floats, weights: Floats) -> Floats:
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
        self.mass = self.weights.sum(keepdims=True) + (problem.rest.mass if problem.rest else 0)
        self.landmarks = Landmarks.none_yet(problem, softened=False).beside_slices(None)
        self.landmark_sums, self.exact_part = np.empty(0), self.outside
        self.carried: Floats = np.empty(0)
        self.sets: list[tuple[int, float, float]] = []
        self.controlled = False

    @classmethod
    def start(
        cls, problem: Problem, weights: Floats, rng: np.random.Generator
    ) -> "SlicedForm | None":
        """Return an estimate with no slices yet, or None if the kernel cannot be sliced."""
        if problem.kernel.singular or problem.dim == 1:
            return None
        rounded = has_kink(problem.kernel, problem.detail)

        def price(core: Core) -> tuple[float, float]:
            nodes, deficit = node_count(problem, core.radius, 1)
            forms = TYPICAL_SLICES * nodes * node_cost(problem.kernel)
            return deficit, forms + problem.outside_cost(core, 1)

        core = min(problem.cores, key=price)
        radius = core.radius or problem.spread
        if (kernel := problem.kernel.sliceable(problem.dim, 2 * radius)) is None:
            return None
        nodes = node_count(problem, radius, 1)[0]
        grids = LineGrids.covering(kernel, problem.centre, radius, nodes, rounded)
        return cls(problem, weights, core, grids, rng)

    @property
    def count(self) -> int:
        return sum(size for size, _, _ in self.sets)

    def slice_cost(self) -> float:
        x, grids = self.problem.x, self.grids
        return len(x) * grids.point_cost(x.itemsize) + grids.nodes * node_cost(grids.kernel)

    def landmark_cost(self, count: int) -> float:
        pair, new = self.problem.pair_cost(1), count - len(self.landmarks.points)
        return new * len(self.problem.x) * pair + costs.landmark_set_up(count, pair)

    def set_landmarks(self, count: int) -> None:
        """Grow to about `count` landmarks. Slices of the old residual are dropped."""
        problem, known = self.problem, len(self.landmarks.points)
        grown = with_landmarks(self.landmarks, count, problem, self.core, self.rng)
        if len(grown.points) == known:
            return
        new = replace(grown, points=grown.points[known:])
        (sums,) = problem.total(new.summarize, self.weights[:, None])
        self.landmarks, self.landmark_sums = grown, np.append(self.landmark_sums, sums)
        carried, partners = carrying(grown, self.landmark_sums[:, None], self.mass)
        self.carried = carried[:, 0]
        self.exact_part = self.outside + float(self.carried @ partners[:, 0])
        self.sets = []

    def quicken(self) -> None:
        """In many dimensions, take a control variate, and on the host Hadamard lines."""
        self.controlled = bool(size := transform_size(self.problem.dim))
        if size and not on_device(self.problem.x):
            self.grids = replace(self.grids, rounded=True, transform=size)

    def refine(self, factor: float) -> None:
        """Take finer grids, or first stop rounding for a smooth kernel, which gave it a kink."""
        grids, radius, self.sets = self.grids, self.core.radius or self.problem.spread, []
        if grids.rounded and not has_kink(self.problem.kernel, self.problem.detail):
            self.grids = replace(grids, rounded=False, transform=0)
            return
        nodes = min(MOST_NODES, 2 ** math.ceil(math.log2(grids.nodes * factor)))
        self.grids = replace(
            grids, nodes=nodes, spacing=node_spacing(radius, self.problem.dim, nodes)
        )

    def _measure(self, lines: Directions, rest: Floats | None) -> tuple[Floats, Floats]:
        """Return each slice's form of the residual, and its change on a coarser grid."""
        residual = self.grids.spread(lines, self.problem.x, self.weights)
        if rest is not None:
            residual += rest
        if len(self.carried):
            residual -= self.grids.spread(lines, self.landmarks.points, self.carried)
        forms, some = self.grids.forms(residual), slice(None, None, 1 if not self.sets else 4)
        changes = np.full(len(lines), np.nan)
        if not self.grids.unbiased:
            changes[some] = self.grids.coarser_forms(residual[some]) - forms[some]
        return forms, changes

    @cached_property
    def _moment(self) -> Floats:
        moment: Floats = self.problem.total(first_moment, self.weights[:, None])
        return moment

    def _controlled(self, lines: Directions, forms: Floats) -> Floats:
        """Take out what goes with the residual's squared mean on each line, whose average is known.

        In many dimensions it is most of the noise, and few landmarks cannot carry it.
        """
        moment = self._moment - self.carried @ self.landmarks.points
        unit = moment[None] / (np.linalg.norm(moment) or np.inf)
        means = lines.project(unit) if isinstance(lines, HadamardLines) else unit @ lines.T
        squares = means[0] ** 2
        excess: Floats = squares - 1 / len(moment)
        return forms - slope_on(forms, squares) * excess

    def _one_pass(self, lines: Directions, length: int) -> list[tuple[Floats, Floats]]:
        rest, work = self.problem.rest, partial(_spread, self.grids, lines, length)
        grids = None if rest is None else rest.total(work, self.problem.x.dtype)
        return map_jobs(
            lambda job: self._measure(lines[job], None if grids is None else grids[job]),
            blocks(len(lines), length),
            on=self.problem.x,
        )

    def add_sets(self, sets: int, size: int, rule: str = "auto") -> None:
        lines, unit = self.grids.draw(sets, size, self.rng, rule), self.grids.transform or 6
        # An even number of jobs, short enough for Ctrl-C and small enough for the cache.
        most = min(2**19 // self.grids.nodes, 288 if unit == 6 else 2048)
        most = max(unit, min(most, int(3e8 / self.slice_cost())))
        length = unit * math.ceil(len(lines) / (2 * unit * math.ceil(len(lines) / (2 * most))))
        most = len(lines) if self.problem.rest is None else NODES_A_PASS // self.grids.nodes
        passes = blocks(len(lines), length * math.ceil(most / length))
        found = [job for part in passes for job in self._one_pass(lines[part], length)]
        measured = np.hstack(found)
        if self.controlled:
            measured[0] = self._controlled(lines, measured[0])
        forms, changes = measured.reshape(2, sets, size)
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

    def margin(self) -> float:
        sizes = np.array(self.sets)[:, 0]
        return margin(sizes.sum() ** 2 / (sizes @ sizes))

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
            value, math.hypot(error, bias), sizes, amplification(np.linalg.norm(self.carried))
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
    budget = ATTEMPT_SHARE * exact_cost - problem.outside_cost(form.core, 1)
    form.quicken()
    landmarks, earlier_need = landmarks or first_landmarks(form.grids), math.inf
    while True:
        first_size = first_set_size(problem, form.grids.transform or FIRST_SET)
        first_cost = FEWEST_SETS * first_size * form.slice_cost()
        if not form.sets or landmarks:
            cost = first_cost + (form.landmark_cost(landmarks) if landmarks else 0)
            if (budget := budget - cost - 2 * costs.STEP) < 0:
                return None
            if landmarks:
                form.set_landmarks(landmarks)
            form.add_sets(FEWEST_SETS, first_size)
        value, error, bias = form.statistics()
        allowed, known, landmarks = max(problem.tol * abs(value), floor), len(form.carried), 0
        if not math.isfinite(value + error + bias):
            return None
        if form.margin() * error + bias <= allowed:
            return form.result()
        if bias > BIAS_SHARE * allowed:
            if form.grids.nodes >= MOST_NODES or not allowed:
                return None
            form.refine(max(2, math.sqrt(2 * bias / (BIAS_SHARE * allowed))))
            continue
        # In few dimensions larger sets converge faster than independent ones.
        rate = 1.0 if problem.dim <= 3 else 2.0
        excess = min(min(form.margin(), margin(SETS_A_ROUND)) * error / (allowed - bias), 1e6)
        need = form.count * excess**rate
        missing = max(need - form.count, form.count / 8)
        more = min(max(3 * known, FEW_LANDMARKS), MOST_LANDMARKS)
        # Landmarks do little for a kink, whose share of the form is spread over all orders.
        payoff, price = 6 if form.grids.rounded else 2.5, form.landmark_cost(more)
        pays = more > 1.5 * known and missing * form.slice_cost() > payoff * price + first_cost
        if pays and need < earlier_need / 1.3 and price + first_cost < budget:
            landmarks, earlier_need = more, need
            continue
        # The spread is known by now, so slices that beat the exact form are no gamble.
        if missing * form.slice_cost() > budget + exact_cost / 2:
            return None
        # A guess from few sets is rough, so the first step stops short of it.
        missing *= 0.5 if len(form.sets) == FEWEST_SETS and missing > 2 * form.count else 1.1
        # Large sets have less variance a slice, and the best have a power of two.
        share = np.clip((form.count + missing) / SETS_A_ROUND, FIRST_SET, LARGEST_SET)
        size = form.grids.transform or 2 ** math.ceil(math.log2(share))
        sets = int(np.clip(math.ceil(missing / size), 2, 4 * SETS_A_ROUND))
        budget, earlier_need = budget - sets * size * form.slice_cost() - costs.STEP, 0.0
        form.add_sets(sets, size)
