"""From checked arrays to a plan and its sums: precision, scaling, measuring and the report."""

import math
from dataclasses import dataclass, replace

import numpy as np

from slicewise._core.threads import serial_blas
from slicewise._core.types import Floats, Seed
from slicewise.kernels import Kernel
from slicewise.slices.rules import as_generator
from slicewise.sums import costs
from slicewise.sums.checking import relative_error
from slicewise.sums.exact import ExactSums
from slicewise.sums.methods import Auto, Exact, Method
from slicewise.sums.plan import Plan
from slicewise.sums.problem import Problem
from slicewise.sums.search import Outcome, Side

REPORT_PROBES = 128
# Rounding errors of float32 sums stayed under this many times eps · √Σ(w K)².
ROUNDING_GROWTH = 16.0
# What "exact" promises in float32.
EXACT_FLOAT32_ERROR = 1e-4


@dataclass(frozen=True)
class Report:
    """How sums were computed.

    Attributes:
        method: "exact", "landmarks", "slicing", "fourier" or "features".
        sizes: The numbers of landmarks, slices, grid nodes and points that were summed exactly.
        error: Σ|ŝ − s| / Σ|s| in the worst column, measured at probes. It is 0 for exact sums.
        kernel: The kernel, with the scale that was used.
    """

    method: str
    sizes: dict[str, int]
    error: float
    kernel: Kernel

    @classmethod
    def of(cls, outcome: Outcome) -> "Report":
        plan = outcome.plan
        return cls(plan.method, plan.sizes, outcome.error, plan.problem.kernel)

    def __str__(self) -> str:
        if self.method == "exact":
            return "exact"
        sizes = ", ".join(f"{count:,} {name}" for name, count in self.sizes.items())
        return f"{self.method} ({sizes}), measured error {self.error:.1e}"


def column_units(weights: Floats) -> Floats:
    """Return a power of two near each column's largest weight. Dividing by it loses nothing."""
    units: Floats = np.ldexp(0.5, np.frexp(np.abs(weights).max(axis=0))[1])
    return units


def choose_plan(sides: list[Side], method: Method, rng: Seed, *, reusable: bool) -> Outcome:
    exact = sides[0].exact
    small = isinstance(method, Auto) and exact.cost(sides[0].weights.shape[1]) < costs.WORTH_A_LOOK
    if small or exact.problem.tol == 0 or isinstance(method, Exact):
        if rng is not None:
            as_generator(rng)
        return Outcome(Plan(exact))
    import scipy.linalg  # noqa: F401  Its BLAS must be loaded before it can be limited.

    with serial_blas(), np.errstate(under="ignore"):
        return method.plan(sides, as_generator(rng), reusable)


def apply_plan(plan: Plan, weights: Floats, gradient: bool = False) -> Floats:
    if plan.approximation is None:
        return plan.apply(weights, gradient=gradient)
    with serial_blas(), np.errstate(under="ignore"):
        return plan.apply(weights, gradient=gradient)


def measured_error(plan: Plan, weights: Floats, sums: Floats) -> float:
    """Return the error of a plan's sums or gradients, at probes that had no part in planning."""
    if plan.approximation is None:
        return 0.0
    count = len(sums)
    rows = np.random.default_rng(count + 1).choice(count, min(count, REPORT_PROBES), replace=False)
    return relative_error(sums[rows], plan.exact(weights, rows, gradient=sums.ndim == 3))


def needs_float64(problem: Problem, weights: Floats, sums: Floats) -> bool:
    """Whether float32 sums overflowed, or cancelled until their rounding matters."""
    if problem.x.dtype == np.float64:
        return False
    sizes = np.abs(sums).mean(axis=0)
    if not np.isfinite(sizes).all():
        return True
    if problem.kernel.nonnegative and weights.min() >= 0:
        return False
    terms = np.sqrt(np.einsum("nc,nc->c", weights, weights) * np.mean(problem.sample_values**2))
    rounding = ROUNDING_GROWTH * np.finfo(np.float32).eps * terms
    return bool((rounding > (problem.tol or EXACT_FLOAT32_ERROR) * sizes).any())


def solve(
    problem: Problem, weights: Floats, method: Method, rng: Seed, *, measure: bool = False
) -> Outcome:
    """Return the (M, C) float64 sums of (N, C) weights, and the plan that gave them.

    A forced method's error is NaN unless `measure` is set.
    """
    problem, units = problem.in_working_precision(), column_units(weights)
    scaled = weights / units
    outcome = choose_plan([Side(ExactSums(problem), scaled)], method, rng, reusable=False)
    sums = apply_plan(outcome.plan, scaled) if outcome.sums is None else outcome.sums
    if needs_float64(problem, scaled, sums):
        return solve(problem.in_float64(), weights, method, rng, measure=measure)
    if measure and math.isnan(outcome.error):
        outcome = replace(outcome, error=measured_error(outcome.plan, scaled, sums))
    with np.errstate(over="ignore", under="ignore"):
        return Outcome(outcome.plan, outcome.error, sums * units)
