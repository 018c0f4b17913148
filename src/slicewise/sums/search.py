"""Tries approximations on one problem, within a budget, until one passes the check."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from slicewise._core.types import NO_ROWS, Floats, Indices
from slicewise.sums import costs
from slicewise.sums.approximation import Approximation, Field, Signs, Summary
from slicewise.sums.checking import (
    CHECK_PROBES,
    MEAN_MARGIN,
    Check,
    Screen,
    magnitudes,
    relative_error,
)
from slicewise.sums.exact import ExactSums
from slicewise.sums.geometry import Core
from slicewise.sums.plan import Plan
from slicewise.sums.problem import Problem
from slicewise.sums.sampling import fill_by_sampling, sampled_sources

GUIDE_PROBES = 48
# The share of the tolerance at which the guide's error is worth a check.
GOAL = 0.55
# Where reading costs less than a check, more landmarks are the cheaper bet: the goal is lowered,
# down to this share.
CHEAP_GOAL = 0.45
# The share of the exact sum's cost that an accepted plan may spend on its suspects.
REPAIR_SHARE = 0.5
# Sources that weigh this many times the mean are summed exactly, the heaviest first.
HEAVY_WEIGHT, MOST_HEAVY_SOURCES = 10.0, 192


@dataclass(frozen=True, eq=False)
class Outcome:
    """A plan and its measured error. `sums` are for the weights it was planned on, if known.

    If the targets were a sample, `field` serves all those that `screen` trusts.
    """

    plan: Plan
    error: float = 0.0
    sums: Floats | None = None
    field: Field | None = None
    screen: Screen | None = None


@dataclass(eq=False)
class Side:
    """A product that must meet the contract: the sum itself, or an operator's transpose."""

    exact: ExactSums
    weights: Floats
    gradient: bool = False
    guide: tuple[Indices, Floats] | None = None

    def view(self, plan: Plan) -> Plan:
        return plan if plan.exact is self.exact else plan.exchanged(self.exact)


def _heavy_sources(side: Side) -> Indices:
    """Return the few sources that each make a peak of their own, which no smooth field has."""
    problem, sizes = side.exact.problem, np.abs(side.weights)
    if (sizes.max(axis=0) <= HEAVY_WEIGHT * sizes.mean(axis=0)).all():
        return NO_ROWS
    # Under a narrow kernel the sums are small, and so lighter sources stand out.
    values = np.abs(problem.sample_values)
    flatness = values.mean() / (values.max() or 1.0)
    least = max(HEAVY_WEIGHT / len(sizes), problem.tol * flatness / 4) * sizes.sum(axis=0)
    rows = np.flatnonzero((sizes > least).any(axis=1))
    shares = (sizes[rows] / np.where(least == 0, 1, least)).max(axis=1)
    return np.sort(rows[np.argsort(-shares)[:MOST_HEAVY_SOURCES]])


def _rows_per_row(problem: Problem) -> float:
    """Return how much faster the exact sum's cost grows than a pass's, from these rows to all."""
    if problem.rest is None or problem.stands_for is None:
        return 1.0
    return float(min(problem.rest.stands_for.mean(), problem.stands_for.mean()))


class Search:
    """The state that all attempts share. A `reusable` plan must hold for any similar weights."""

    def __init__(
        self, sides: list[Side], rng: np.random.Generator, reusable: bool, limited: bool = True
    ) -> None:
        self.sides, self.rng, self.reusable = sides, rng, reusable
        self.exact, self.problem = sides[0].exact, sides[0].exact.problem
        self.columns, self.gradient = sides[0].weights.shape[1], sides[0].gradient
        self.read_columns = costs.reading_columns(self.columns, self.problem.dim, self.gradient)
        self.exact_cost = self.exact.cost(self.columns, self.gradient) if limited else math.inf
        # Only the total error of gradients is bounded, so attempts at them seldom fail.
        share = costs.ATTEMPT_SHARE * (2 if self.gradient else 1)
        self.budget = share * self.exact_cost * _rows_per_row(self.problem)
        self.goal = GOAL * self.problem.tol
        self._reserves: list[tuple[Plan, Field, list[Check]]] = []

    @cached_property
    def _base(self) -> Plan:
        heavy = [_heavy_sources(side) for side in self.sides]
        return Plan(self.exact, None, heavy[0], heavy[-1] if self.reusable else NO_ROWS)

    def plan(self, approximation: Approximation, core: Core | None = None) -> Plan:
        plan = replace(self._base, approximation=approximation)
        return plan if core is None else plan.with_exact(core.far_sources, core.far_targets)

    def _guide_cost(self) -> float:
        missing = self.sides[0].guide is None
        return costs.STEP + missing * self.exact.rows_cost(GUIDE_PROBES, self.read_columns)

    def _check_cost(self) -> float:
        per_target: float = costs.CHECK_PER_TARGET * len(self.problem.y) * self.columns
        return costs.CHECK + per_target + self.exact.rows_cost(CHECK_PROBES, self.read_columns)

    def affords(self, cost: float) -> bool:
        """Whether an attempt that costs this much could still be guided and checked."""
        return cost + self._guide_cost() + self._check_cost() <= self.budget

    def summarize(self, plan: Plan) -> list[Summary]:
        return [side.view(plan).summarize(side.weights) for side in self.sides]

    def _guide_error(self, side: Side, plan: Plan, field: Field) -> float:
        if side.guide is None:
            count = len(side.exact.problem.y)
            rows = self.rng.choice(count, min(count, GUIDE_PROBES), replace=False)
            side.guide = rows, side.exact(side.weights, rows, side.gradient)
        rows, truth = side.guide
        estimate = side.view(plan).read(field, side.weights, rows, side.gradient)
        # The worst probe is left out: the check makes such targets exact if they are few.
        worst = magnitudes(estimate - truth).argmax(axis=0), np.arange(self.columns)
        estimate[worst] = truth[worst]
        return relative_error(estimate, truth)

    def _repaired(self, check: Check, rows: Indices) -> Indices:
        """Make the sums at `rows` good, and return those rows that had to be exact."""
        problem, sources = self.problem, len(self.problem.x)
        probed, rows = rows[check.probed[rows]], rows[~check.probed[rows]]
        saving = self.exact.rows_cost(len(rows), self.columns) * (
            1 - 3 * sampled_sources(sources) / sources
        )
        samples = problem.whole and problem.kernel.decays and not self.gradient
        if samples and saving > costs.sampling(sources):
            allowed = check.allowed_if_sampled(len(rows))
            rows = fill_by_sampling(problem, check.weights, check.sums, rows, allowed, self.rng)
        if len(rows):
            check.sums[rows] = self.exact(check.weights, rows, self.gradient)
        return np.concatenate([probed, rows])

    def _worth_a_check(self, spent: float, reading: float) -> float:
        """Return the guide's error up to which checking is a better bet than a larger attempt."""
        if not self.affords(spent + 1.4 * reading):
            return 1.1 * MEAN_MARGIN / GOAL * self.goal  # Even a slim chance is worth it.
        if not self.affords(2 * (spent + reading)):
            return self.goal
        probing = self.exact.rows_cost(CHECK_PROBES, self.read_columns)
        return self.goal * min(max(math.sqrt(reading / (1.5 * probing)), CHEAP_GOAL), 1)

    def attempt(
        self, plan: Plan, summaries: list[Summary], spent: float, reading: float
    ) -> Outcome | float:
        """Return the checked outcome, or else an error to steer by.

        `spent` is what the summaries cost, and `reading` what sums at all targets will cost.
        """
        assert plan.approximation is not None
        self.budget -= spent + self._guide_cost()
        fields = [plan.approximation.field(summary) for summary in summaries]
        pairs = list(zip(self.sides, fields, strict=True))
        guide = max(self._guide_error(side, plan, field) for side, field in pairs)
        if guide > self._worth_a_check(spent, reading):
            return guide

        self.budget -= reading + self._check_cost()
        checks = []
        for side, field in pairs:
            view, signs = side.view(plan), Signs()
            sums = view.read(field, side.weights, None, side.gradient, signs)
            checks.append(Check(view, side.weights, sums, signs, self.rng))
        if all(check.promising for check in checks):
            self._reserves = [*self._reserves[-1:], (plan, fields[0], checks)]
            another = 2 * (spent + reading) + self._check_cost()
            worth = 1.5 * another / self.exact.rows_cost(1, self.read_columns)
            if outcome := self._concluded(worth if self.affords(another) else math.inf):
                return outcome
        # The guide was too hopeful, so it must show more before the next check.
        self.goal = min(self.goal, max(guide, 1e-300)) * 0.7
        return max(guide, 1.6 * self.goal)

    def _concluded(self, most_avoidable: float) -> Outcome | None:
        """Accept or drop the last plan in reserve, or leave it there if it needs much repair."""
        plan, field, checks = self._reserves[-1]
        if (first := checks[0].verdict(most_avoidable)) is None:
            return None
        self._reserves.pop()
        verdicts = [first, *filter(None, (check.verdict(math.inf) for check in checks[1:]))]
        repair = sum(
            check.exact.rows_cost(len(verdict.suspects), self.read_columns)
            for check, verdict in zip(checks, verdicts, strict=True)
        )
        if not all(v.passed for v in verdicts) or repair > REPAIR_SHARE * self.exact_cost:
            return None
        error, sums = max(verdict.error for verdict in verdicts), checks[0].sums
        if first.screen is not None:
            return Outcome(plan, error, sums, field, first.screen)
        if self.reusable:
            return Outcome(plan.with_exact(verdicts[-1].suspects, first.suspects), error)
        repaired = self._repaired(checks[0], first.suspects)
        return Outcome(plan.with_exact(NO_ROWS, repaired), error, sums)

    def settle(self) -> Outcome | None:
        """Return the latest plan that passes with much repair, if there is one."""
        while self._reserves:
            if outcome := self._concluded(math.inf):
                return outcome
        return None
