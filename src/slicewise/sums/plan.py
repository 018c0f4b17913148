"""A fixed linear map from weights to sums: an approximation, and the parts that are exact."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from slicewise._backends.primitives import pair_sums
from slicewise._core.threads import blocks
from slicewise._core.types import NO_ROWS, Floats, Indices
from slicewise.sums import costs
from slicewise.sums.approximation import Approximation, Field, Signs, Summary
from slicewise.sums.exact import ExactSums, sums_within
from slicewise.sums.problem import Problem


@dataclass(frozen=True, eq=False)
class Plan:
    """Pairs with one of `exact_sources` or `exact_targets` are exact, and so is the near field."""

    exact: ExactSums
    approximation: Approximation | None = None
    exact_sources: Indices = field(default_factory=lambda: NO_ROWS)
    exact_targets: Indices = field(default_factory=lambda: NO_ROWS)

    @property
    def problem(self) -> Problem:
        return self.exact.problem

    @cached_property
    def transposed(self) -> "Plan":
        if self.problem.symmetric:
            return self
        return self.exchanged(replace(self.exact, problem=self.problem.transposed))

    def exchanged(self, exact: ExactSums) -> "Plan":
        """Return this plan for the transposed problem."""
        return Plan(exact, self.approximation, self.exact_targets, self.exact_sources)

    def with_exact(self, sources: Indices, targets: Indices) -> "Plan":
        if not len(sources) + len(targets):
            return self
        return replace(
            self,
            exact_sources=np.union1d(self.exact_sources, sources),
            exact_targets=np.union1d(self.exact_targets, targets),
        )

    @property
    def method(self) -> str:
        return (self.approximation or self.exact).method

    @property
    def sizes(self) -> dict[str, int]:
        exact = {"exact sources": len(self.exact_sources), "exact targets": len(self.exact_targets)}
        sizes = {} if self.approximation is None else self.approximation.sizes
        return sizes | {name: count for name, count in exact.items() if count}

    def approximated_weights(self, weights: Floats) -> Floats:
        if not len(self.exact_sources):
            return weights
        rest = weights.copy()
        rest[self.exact_sources] = 0
        return rest

    def summarize(self, weights: Floats) -> Summary:
        assert self.approximation is not None
        rest = self.approximated_weights(weights)
        summary: Summary = self.problem.total(self.approximation.summarize, rest)
        return summary

    def read(
        self,
        field: Field,
        weights: Floats,
        rows: Indices | None = None,
        gradient: bool = False,
        signs: Signs | None = None,
    ) -> Floats:
        """Return the sums at all targets or at `rows`, given the field of these weights."""
        assert self.approximation is not None
        problem, split = self.problem, self.approximation.split
        y = problem.y if rows is None else problem.y[rows]
        sums = field(y, gradient, signs)
        if split is not None:
            near = problem.formula(gradient, replace(split, near=True))
            rest = self.approximated_weights(weights)
            sums += sums_within(problem, near, split.radius, rest, rows, gradient)
        if len(far := self.exact_sources):
            formula = problem.formula(gradient)
            sums += pair_sums(formula, problem.x[far], y, weights[far], gradient=gradient)
        places = self.exact_targets if rows is None else np.isin(rows, self.exact_targets)
        if len(targets := self.exact_targets if rows is None else rows[places]):
            sums[places] = self.exact(weights, targets, gradient)
        return sums

    def apply(self, weights: Floats, rows: Indices | None = None, gradient: bool = False) -> Floats:
        """Return (M, C) sums, or (M, C, d) gradients, for (N, C) weights."""
        if self.approximation is None:
            return self.exact(weights, rows, gradient)
        columns = max(1, costs.GRID_MEMORY // self.approximation.column_bytes)
        parts = [weights[:, part] for part in blocks(weights.shape[1], columns)]
        sums = [
            self.read(self.approximation.field(self.summarize(part)), part, rows, gradient)
            for part in parts
        ]
        return sums[0] if len(sums) == 1 else np.concatenate(sums, axis=1)
