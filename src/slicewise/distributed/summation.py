"""Plans sums whose sources and targets both lie in chunks.

A plan is made and checked on a sample of the targets, and then serves all those that its screen
trusts. The others are a smaller problem of the same kind, until they fit in memory.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from slicewise._core import storage
from slicewise._core.errors import InputError
from slicewise._core.types import Floats, Marks
from slicewise.distributed.blocks import Block, Known, joined
from slicewise.distributed.rows import Rows
from slicewise.distributed.survey import Held, Survey, rows_in_memory, sample_size
from slicewise.kernels import Kernel, NonRadialKernel
from slicewise.sums.approximation import Field, Signs
from slicewise.sums.checking import Screen
from slicewise.sums.entry import checked_sums
from slicewise.sums.exact import ExactSums
from slicewise.sums.geometry import distances_from
from slicewise.sums.methods import Auto, Exact, Method
from slicewise.sums.plan import Plan
from slicewise.sums.problem import Problem
from slicewise.sums.search import Outcome, Side
from slicewise.sums.solving import Report, choose_plan, measured_error, needs_float64, planning

# The targets that one exact pass carries to the sources, in numbers.
CARRIED_NUMBERS = 2**20
# For fewer targets, exact sums are quicker than gathering the sources.
WORTH_GATHERING = 2048
# Some of the targets are held to a tighter tolerance if their sums are this much above the mean.
LARGER_SUMS = 1.5


@dataclass(frozen=True, eq=False)
class _Stage:
    """A field with the sources that it leaves out, and what tells the targets that it serves."""

    plan: Plan
    weights: Floats
    field: Field
    screen: Screen | None
    centre: Floats
    radius: float  # of the grids

    @classmethod
    def of(cls, outcome: Outcome, weights: Floats) -> "_Stage":
        plan, problem, sources = outcome.plan, outcome.plan.problem, outcome.plan.exact_sources
        assert outcome.field is not None
        radius = math.inf
        if "nodes" in plan.sizes:
            radius = float(np.delete(problem.radii[1], plan.exact_targets).max(initial=0))
        few = Problem(problem.x[sources], problem.y[:0].copy(), problem.kernel, problem.tol)
        bare = Plan(ExactSums(few), plan.approximation, np.arange(len(sources)))
        return cls(bare, weights[sources], outcome.field, outcome.screen, problem.centre, radius)

    def sums(self, y: Floats, signs: Signs | None = None) -> Floats:
        problem = self.plan.problem
        exact = ExactSums(replace(problem, y=y.astype(problem.x.dtype, copy=False)))
        return replace(self.plan, exact=exact).read(self.field, self.weights, signs=signs)

    def screened(self, y: Floats) -> tuple[Floats, Marks]:
        """Return the sums, and mark those that cannot be trusted."""
        y, signs = y.astype(self.centre.dtype, copy=False), Signs()
        sums = self.sums(y, signs if self.screen else None)
        unsafe = self.screen.unsafe(y, sums, signs) if self.screen else np.zeros(len(y), np.bool_)
        if self.radius < math.inf:
            unsafe |= distances_from(self.centre, y) > self.radius
        return sums, unsafe

    def leaves(self, block: Block) -> Block:
        return block[self.screened(block.points)[1]]


@dataclass(frozen=True, eq=False)
class Sums:
    """Gives the (M, C) float64 sums of any chunk of the targets, without the sources."""

    stages: list[_Stage]
    last: Callable[[Floats], Floats] | None
    known: Known
    known_sums: Floats
    # Those of all targets, if they are few enough to have been kept while the plan was made.
    whole: Floats | None = None

    def __call__(self, block: Block) -> Floats:
        sums, y = np.empty((len(block), self.known_sums.shape[1])), block.points
        left = np.arange(len(block))
        for stage in self.stages:
            if len(left):
                sums[left], unsafe = stage.screened(y)
                left, y = left[unsafe], y[unsafe]
        if self.last is not None and len(left):
            sums[left] = self.last(y)
        own, places = self.known.find(block)
        sums[places] = self.known_sums[own]
        return sums


def _exact(kernel: Kernel | NonRadialKernel, y: Floats, x: Floats, weights: Floats) -> Floats:
    return checked_sums(x, y.astype(x.dtype, copy=False), weights, kernel, 0, Exact(), None)[0]


def _screened(
    stage: _Stage, most: int, keep: bool, block: Block
) -> tuple[list[int], Block, list[Floats]]:
    sums, unsafe = stage.screened(block.points)
    left = np.flatnonzero(unsafe)
    return [len(left)], block[left[:most]], [sums] * keep


def _left_by(stage: _Stage, targets: Rows, keep: bool) -> tuple[Rows, Block | None, list[Floats]]:
    """Return the targets that a stage does not serve, and bring them along if they are few.

    With `keep`, each chunk's sums come too.
    """
    most = sample_size(targets.dim)
    counts, first, sums = targets.total(
        partial(_screened, stage, most, keep),
        lambda one, later: (one[0] + later[0], (one[1] + later[1])[:most], one[2] + later[2]),
    )
    return targets.then(stage.leaves, counts), first if sum(counts) <= most else None, sums


class Summation:
    """The weights must be in units of their largest, as `column_units` gives them."""

    def __init__(
        self,
        sources: Held,
        kernel: Kernel | NonRadialKernel,
        tol: float,
        method: Method,
        rng: np.random.Generator,
        measure: bool = False,
    ) -> None:
        self.sources, self.kernel, self.tol = sources, kernel, tol
        self.method, self.rng, self.measure = method, rng, measure
        self._means: Floats | None = None
        self._reports: list[Report] = []

    @property
    def report(self) -> Report:
        """That of the first plan, which serves most targets, with the largest error of any."""
        if not self._reports:
            return Report("exact", {}, 0.0, self.kernel)
        return replace(self._reports[0], error=max(own.error for own in self._reports))

    def _planned(self, problem: Problem) -> Outcome | None:
        """Return an approximation with its sums at the problem's targets, if one serves."""
        weights = self.sources.weights
        side = Side(ExactSums(problem), weights)
        outcome = choose_plan([side], self.method, self.rng, reusable=False)
        if (approximation := outcome.plan.approximation) is None:
            return None
        if approximation.split is not None:
            raise InputError(
                f"method {self.method} sums near pairs of {self.kernel} exactly, which needs the "
                "points in memory: use method='auto'"
            )
        if outcome.sums is None:
            field = approximation.field(outcome.plan.summarize(weights))
            # Only a sample's far targets are left to a later stage.
            plan = outcome.plan if problem.stands_for is None else _on_grids(outcome.plan)
            sums = plan.read(field, weights)
            error = measured_error(plan, weights, sums) if self.measure else outcome.error
            outcome = Outcome(outcome.plan, error, sums, field)
        assert outcome.sums is not None
        if needs_float64(problem, self.sources.noise_weights, outcome.sums):
            return self._planned(problem.in_float64())
        return outcome

    def _tighter(self, sums: Floats, stands_for: Floats | None = None) -> float | None:
        """An entry's allowance follows the mean of all sums, not that of the targets at hand."""
        means = np.average(np.abs(sums), axis=0, weights=stands_for)
        self._means = means if self._means is None else self._means
        excess = float((means / np.where(self._means > 0, self._means, np.inf)).max())
        return self.tol / excess if excess > LARGER_SUMS and isinstance(self.method, Auto) else None

    def _approximated(self, y: Floats, stands_for: Floats | None = None) -> Outcome | None:
        if isinstance(self.kernel, NonRadialKernel):
            return None
        problem = Problem(
            self.sources.points, y, self.kernel, self.tol, self.sources.rest, stands_for
        )
        outcome = self._planned(problem.in_working_precision())
        if outcome is not None and (tol := self._tighter(np.asarray(outcome.sums), stands_for)):
            outcome = self._planned(replace(problem, tol=tol).in_working_precision())
        if outcome is not None:
            self._reports.append(Report.of(outcome))
        return outcome

    def _gather_for(self, targets: int) -> None:
        """In memory there are near fields too, and exact sums skip more."""
        sources = self.sources
        if sources.rest is not None and sources.fits and targets >= WORTH_GATHERING:
            self.sources = sources.gathered()

    def _in_memory(self, y: Floats, plan: bool) -> Floats:
        y = y.astype(self.sources.points.dtype, copy=False)
        if plan and self.sources.rest is not None:
            if (outcome := self._approximated(y)) is not None:
                return np.asarray(outcome.sums)
            self._gather_for(len(y))
        x, weights, rest = self.sources.points, self.sources.weights, self.sources.rest
        if rest is not None:
            return self._exactly(y, x.dtype)
        solve = partial(checked_sums, x, y, weights, self.kernel, measure=self.measure)
        sums, report = solve(self.tol, self.method, self.rng)
        if report.method != "exact" and (tol := self._tighter(sums)):
            sums, report = solve(tol, self.method, self.rng)
        self._reports += [report] * (report.method != "exact")
        return sums

    def _exactly(self, y: Floats, dtype: np.dtype[np.floating]) -> Floats:
        sources, work = self.sources, partial(_exact, self.kernel, y)
        assert sources.rest is not None
        x = sources.points.astype(dtype)
        sums: Floats = work(x, sources.weights) + sources.rest.total(work, dtype)
        if isinstance(self.kernel, Kernel):
            problem = Problem(x, y.astype(dtype), self.kernel, self.tol)
            if needs_float64(problem, sources.noise_weights, sums):
                return self._exactly(y, np.dtype(np.float64))
        return sums

    def _in_batches(self, targets: Rows) -> tuple[Block, Floats]:
        """Sum at targets that no summary serves. Each batch is typical of them all."""
        self._gather_for(len(targets))
        most = rows_in_memory(targets.dim)
        most = most if self.sources.rest is None else max(1, CARRIED_NUMBERS // targets.dim)
        batches, found = math.ceil(len(targets) / most), []
        for start in range(batches):
            block = targets.take(np.arange(start, len(targets), batches))
            found.append(replace(block, weights=self._in_memory(block.points, plan=False)))
        whole = joined(found)
        whole = whole[np.argsort(whole.rows)]
        return whole, whole.weights

    @planning()
    def at(self, survey: Survey, held: Held | None = None, *, keep: bool = False) -> Sums:
        """Plan for these targets. `held` are some of them, if they are at hand.

        `keep` asks for `Sums.whole`, and needs targets from which no row was dropped.
        """
        targets, dtype, small = survey.rows, self.sources.points.dtype, self.sources.rest is None
        name, few = targets.naming.name, survey.sample if survey.whole else None
        stages: list[_Stage] = []
        shape = len(targets), self.sources.weights.shape[1]
        keep = keep and 8 * math.prod(shape) <= storage.STREAMED_BYTES
        kept: list[Floats] = [np.empty(shape)] if keep else []
        while few is None:
            held = held or Held.of(Survey.of(targets) if stages else survey, dtype)
            assert held.rest is not None
            if (outcome := self._approximated(held.points, held.rest.stands_for)) is None:
                break
            stages.append(_Stage.of(outcome, self.sources.weights))
            count, held = len(targets), None
            targets, few, kept = _left_by(stages[-1], targets, keep and len(stages) == 1)
            if few is None and 2 * len(targets) > count:
                break
        last: Callable[[Floats], Floats] | None = None
        if few is not None:
            none = np.empty((0, shape[1]))
            sums = self._in_memory(few.points, plan=True) if len(few) else none
            # What the last stage leaves is known, so it need not be screened again.
            last = stages.pop().sums if stages else None
        elif small:
            last = partial(_exact, self.kernel, x=self.sources.points, weights=self.sources.weights)
            few, sums = survey.sample[:0], self.sources.weights[:0]
        else:
            few, sums = self._in_batches(targets)
        whole = None
        if kept and len(few) == len(targets):
            whole = np.concatenate(kept)
            whole[few.rows] = sums
        return Sums(stages, last, Known.of(name, few), sums, whole)


def _on_grids(plan: Plan) -> Plan:
    return replace(plan, exact_targets=plan.exact_targets[:0])
