"""Tries approximations on one problem, within a budget, until one passes the check."""

import math
from dataclasses import dataclass, field

import numpy as np

from slicewise._core.types import Floats, Indices
from slicewise.sums import costs
from slicewise.sums.approximation import Field, Summary
from slicewise.sums.checking import CHECK_PROBES, Check, relative_error
from slicewise.sums.exact import ExactSums
from slicewise.sums.geometry import NO_ROWS
from slicewise.sums.plan import Plan

GUIDE_PROBES = 48
# The share of the tolerance at which the guide's error is worth a check.
GOAL = 0.55
# The share of the exact sum's cost that an accepted plan may spend on its suspects.
REPAIR_SHARE = 0.5


@dataclass(frozen=True, eq=False)
class Outcome:
    """A plan and its measured error. `sums` are for the weights it was planned on, if known."""

    plan: Plan
    error: float = 0.0
    sums: Floats | None = None


@dataclass(eq=False)
class Side:
    """A product that must meet the contract: the sum itself, or an operator's transpose."""

    exact: ExactSums
    weights: Floats
    guide_rows: Indices = field(default_factory=lambda: NO_ROWS)
    guide_sums: Floats | None = None

    def view(self, plan: Plan) -> Plan:
        return plan if plan.exact is self.exact else plan.exchanged(self.exact)


class Search:
    """The state that all attempts share. A `reusable` plan must hold for any similar weights."""

    def __init__(
        self, sides: list[Side], rng: np.random.Generator, reusable: bool, limited: bool = True
    ) -> None:
        self.sides, self.rng, self.reusable = sides, rng, reusable
        self.exact, self.problem = sides[0].exact, sides[0].exact.problem
        self.columns = sides[0].weights.shape[1]
        self.exact_cost = self.exact.cost(self.columns) if limited else math.inf
        self.budget = costs.ATTEMPT_SHARE * self.exact_cost
        self.goal = GOAL * self.problem.tol

    def _guide_cost(self) -> float:
        missing = self.sides[0].guide_sums is None
        return costs.STEP + missing * self.exact.rows_cost(GUIDE_PROBES, self.columns)

    def _check_cost(self) -> float:
        per_target = costs.CHECK_PER_TARGET * len(self.problem.y) * self.columns
        return costs.CHECK + per_target + self.exact.rows_cost(CHECK_PROBES, self.columns)

    def affords(self, cost: float) -> bool:
        """Whether an attempt that costs this much could still be guided and checked."""
        return cost + self._guide_cost() + self._check_cost() <= self.budget

    def summarize(self, plan: Plan) -> list[Summary]:
        return [side.view(plan).summarize(side.weights) for side in self.sides]

    def _guide_error(self, side: Side, plan: Plan, field: Field) -> float:
        if side.guide_sums is None:
            count = len(side.exact.problem.y)
            side.guide_rows = self.rng.choice(count, min(count, GUIDE_PROBES), replace=False)
            side.guide_sums = side.exact(side.weights, side.guide_rows)
        estimate = side.view(plan).read(field, side.weights, side.guide_rows)
        # The worst probe is left out: the check makes such targets exact if they are few.
        worst = np.abs(estimate - side.guide_sums).argmax(axis=0), np.arange(self.columns)
        estimate[worst] = side.guide_sums[worst]
        return relative_error(estimate, side.guide_sums)

    def attempt(
        self, plan: Plan, summaries: list[Summary], spent: float, reading: float
    ) -> Outcome | float:
        """Return the checked outcome, or else an error above the goal to steer by.

        `spent` is what the summaries cost, and `reading` what sums at all targets will cost.
        """
        assert plan.approximation is not None
        self.budget -= spent + self._guide_cost()
        fields = [plan.approximation.field(summary) for summary in summaries]
        pairs = list(zip(self.sides, fields, strict=True))
        guide = max(self._guide_error(side, plan, field) for side, field in pairs)
        if guide > self.goal:
            return guide

        self.budget -= reading + self._check_cost()
        checks, verdicts = [], []
        for side, field in pairs:
            view = side.view(plan)
            nearest = np.full(len(view.problem.y), np.inf)
            sums = view.read(field, side.weights, nearest=nearest)
            checks.append(Check(side.exact, side.weights, sums, self.rng))
            known = nearest if np.isfinite(nearest[0]) else None
            verdicts.append(checks[-1].verdict(known, plan.approximation.blur, view.exact_targets))
        error = max(verdict.error for verdict in verdicts)
        repair = sum(
            side.exact.rows_cost(len(verdict.suspects), self.columns)
            for side, verdict in zip(self.sides, verdicts, strict=True)
        )
        if not all(v.passed for v in verdicts) or repair > REPAIR_SHARE * self.exact_cost:
            # The guide was too hopeful, so it must show more before the next check.
            self.goal = min(self.goal, max(guide, 1e-300)) * 0.7
            return max(guide, 2 * self.goal)

        targets = verdicts[0].suspects
        if self.reusable:
            return Outcome(plan.with_exact(verdicts[-1].suspects, targets), error)
        sums = checks[0].sums
        if len(targets):
            sums[targets] = self.exact(self.sides[0].weights, targets)
        return Outcome(plan.with_exact(NO_ROWS, targets), error, sums)
