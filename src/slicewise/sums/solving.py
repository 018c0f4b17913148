"""From checked arrays to a plan and its sums: precision, scaling, measuring and the report."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from slicewise._core.threads import serial_blas
from slicewise._core.types import Floats, Seed
from slicewise.kernels import Kernel, NonRadialKernel
from slicewise.slices.rules import as_generator
from slicewise.sums import costs
from slicewise.sums.checking import magnitudes, relative_error
from slicewise.sums.exact import ExactSums
from slicewise.sums.geometry import distances_from
from slicewise.sums.methods import Auto, Exact, Method
from slicewise.sums.nonradial import OwnSums
from slicewise.sums.plan import Plan
from slicewise.sums.problem import Problem
from slicewise.sums.search import Outcome, Side

REPORT_PROBES, EXTREME_PROBES = 128, 12
# Rounding errors of float32 sums stayed under this many times eps · √Σ(w K)².
ROUNDING_GROWTH = 16.0
# What "exact" promises in float32.
EXACT_FLOAT32_ERROR = 1e-4
# Float32 sums below this may have lost terms to underflow.
SMALLEST_FLOAT32_SUM = 1e-25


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
    kernel: Kernel | NonRadialKernel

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


def in_units(sums: Floats, units: Floats) -> Floats:
    with np.errstate(over="ignore", under="ignore"):
        sums *= units if sums.ndim == 2 else units[:, None]
    return sums


def is_left_exact(exact: ExactSums, method: Method, columns: int, gradient: bool = False) -> bool:
    """Whether there is nothing to plan."""
    if exact.problem.tol == 0 or isinstance(method, Exact):
        return True
    return isinstance(method, Auto) and (
        exact.problem.tiny or exact.cost(columns, gradient) < costs.WORTH_A_LOOK
    )


@contextmanager
def planning() -> Iterator[None]:
    with serial_blas(), np.errstate(under="ignore", over="ignore"):
        yield


def choose_plan(sides: list[Side], method: Method, rng: Seed, *, reusable: bool) -> Outcome:
    exact = sides[0].exact
    if is_left_exact(exact, method, sides[0].weights.shape[1], sides[0].gradient):
        if rng is not None:
            as_generator(rng)
        return Outcome(Plan(exact))
    with planning():
        return method.plan(sides, as_generator(rng), reusable)


def apply_plan(plan: Plan | OwnSums, weights: Floats, gradient: bool = False) -> Floats:
    if plan.approximation is None:
        return plan.apply(weights, gradient=gradient)
    with serial_blas(), np.errstate(under="ignore"):
        return plan.apply(weights, gradient=gradient)


def measured_error(plan: Plan | OwnSums, weights: Floats, sums: Floats) -> float:
    """Return the error of a plan's sums or gradients, at probes that had no part in planning."""
    if plan.approximation is None:
        return 0.0
    # A few outliers may hold most of the error, so they are probed on their own account.
    signs = magnitudes(sums).max(axis=1), plan.problem.radii[1]
    last = -min(EXTREME_PROBES, len(sums))
    extreme = np.unique([np.argpartition(sign, last)[last:] for sign in signs])
    others = np.delete(np.arange(len(sums)), extreme)
    rng = np.random.default_rng(len(sums) + 1)
    rows = np.concatenate([extreme, rng.choice(others, min(len(others), REPORT_PROBES), False)])
    shares = np.ones((len(rows),) + (1,) * (sums.ndim - 1))
    shares[len(extreme) :] = max(1, len(others) / REPORT_PROBES)
    truth = plan.exact(weights, rows, gradient=sums.ndim == 3)
    return relative_error(shares * sums[rows], shares * truth)


def needs_float64(problem: Problem, weights: Floats, sums: Floats) -> bool:
    """Whether float32 sums or gradients left its range, or cancelled until rounding matters."""
    if problem.x.dtype == np.float64:
        return False
    sizes, gradient = magnitudes(sums).mean(axis=0), sums.ndim == 3
    norms = np.sqrt(np.einsum("nc,nc->c", weights, weights))
    if not ((sizes >= SMALLEST_FLOAT32_SUM * norms) & (sizes < np.inf)).all():
        return True
    if gradient:
        sources, targets = problem.samples
        terms = problem.kernel.radial_derivative(distances_from(sources[0], targets))
    elif problem.kernel.nonnegative and weights.min() >= 0:
        return False
    else:
        terms = problem.sample_values
    rounding = ROUNDING_GROWTH * np.finfo(np.float32).eps * norms * np.sqrt(np.mean(terms**2))
    return bool((rounding > (problem.tol or EXACT_FLOAT32_ERROR) * sizes).any())


def solve(
    problem: Problem,
    weights: Floats,
    method: Method,
    rng: Seed,
    *,
    gradient: bool = False,
    measure: bool = False,
) -> Outcome:
    """Return the plan for (N, C) weights, and its float64 (M, C) sums or (M, C, d) gradients.

    A forced method's error is NaN unless `measure` is set.
    """
    problem, units = problem.in_working_precision(), column_units(weights)
    scaled = weights / units
    side = Side(ExactSums(problem), scaled, gradient)
    outcome = choose_plan([side], method, rng, reusable=False)
    sums = apply_plan(outcome.plan, scaled, gradient) if outcome.sums is None else outcome.sums
    if needs_float64(problem, scaled, sums):
        return solve(problem.in_float64(), weights, method, rng, gradient=gradient, measure=measure)
    if measure and math.isnan(outcome.error):
        outcome = replace(outcome, error=measured_error(outcome.plan, scaled, sums))
    return Outcome(outcome.plan, outcome.error, in_units(sums, units))
