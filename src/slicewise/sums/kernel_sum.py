"""The public function for kernel sums."""

import numpy as np

from slicewise._core.errors import check_number
from slicewise._core.inputs import as_points, as_weights
from slicewise._core.types import Floats, Seed, UserArray
from slicewise.kernels import Kernel, as_kernel
from slicewise.sums.methods import Method, as_method
from slicewise.sums.problem import Problem, with_default_scale
from slicewise.sums.search import Outcome
from slicewise.sums.solving import Report, solve

# Above this, a few probes could not tell a rough answer from a useless one.
LOOSEST_TOLERANCE = 0.1


def check_tolerance(tol: float) -> float:
    return min(check_number("tol", tol, above=0, inclusive=True), LOOSEST_TOLERANCE)


def pose(x: Floats, y: Floats, weights: Floats | None, kernel: Kernel | str, tol: float) -> Problem:
    """Return the problem for checked points, with the kernel's scale filled in.

    The scale comes from the sources that have weight, so no sum depends on the other targets.
    """
    kernel, counted = as_kernel(kernel), x
    if kernel.needs_scale and weights is not None and not weights.all() and weights.any():
        counted = x[weights.reshape(len(x), -1).any(axis=1)]
    return Problem(x, y, with_default_scale(kernel, [counted], [counted, y]), check_tolerance(tol))


def _sum(
    x: UserArray,
    y: UserArray,
    weights: UserArray,
    kernel: Kernel | str,
    tol: float,
    method: Method | str,
    rng: Seed,
    measure: bool,
) -> tuple[UserArray, Outcome]:
    chosen = as_method(method)
    sources, targets, result = as_points(x, y, weights=weights)
    count = len(sources)
    checked = np.ones(count) if weights is None else as_weights("weights", weights, count)
    problem = pose(sources, targets, checked, kernel, tol)
    outcome = solve(problem, checked.reshape(count, -1), chosen, rng, measure=measure)
    assert outcome.sums is not None
    return result.convert(outcome.sums.reshape(len(targets), *checked.shape[1:])), outcome


def kernel_sum(
    x: UserArray,
    y: UserArray = None,
    weights: UserArray = None,
    *,
    kernel: Kernel | str = "gaussian",
    tol: float = 1e-3,
    method: Method | str = "auto",
    rng: Seed = None,
) -> UserArray:
    """Return s[m] = Σ weights[n] F(|x[n] − y[m]|), within a relative error of `tol`.

    Args:
        x: The (N, d) sources. A 1-D array is N points on a line.
        y: The (M, d) targets, by default the sources.
        weights: (N,) or (N, C) numbers of any sign, by default ones.
        kernel: A kernel or its name. A missing scale is the median distance between sources.
        tol: The bound on Σ|ŝ − s| / Σ|s| in each column. 0 is always exact.
        method: "auto", or one of `slicewise.methods`, which is obeyed whatever its error.
        rng: A seed or generator. The same seed gives the same result on any number of threads.

    Returns:
        (M,) or (M, C) sums, in the array library and float type of the points.

    >>> kernel_sum([[0, 0], [3, 4]], [[0, 0]], kernel="energy")
    array([-5.])
    """
    return _sum(x, y, weights, kernel, tol, method, rng, measure=False)[0]


def kernel_sum_with_report(
    x: UserArray,
    y: UserArray = None,
    weights: UserArray = None,
    *,
    kernel: Kernel | str = "gaussian",
    tol: float = 1e-3,
    method: Method | str = "auto",
    rng: Seed = None,
) -> tuple[UserArray, Report]:
    """Return what `kernel_sum` returns, and a report of the method and its measured error."""
    sums, outcome = _sum(x, y, weights, kernel, tol, method, rng, measure=True)
    return sums, Report.of(outcome)
