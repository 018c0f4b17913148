"""The public function for kernel sums."""

import numpy as np

from slicewise._core.inputs import as_points, as_weights
from slicewise._core.types import Seed, UserArray
from slicewise.sums.entry import KernelLike, check_tolerance, checked_sums, fixed_kernel
from slicewise.sums.methods import Method, as_method
from slicewise.sums.solving import Report


def _sum(
    x: UserArray,
    y: UserArray,
    weights: UserArray,
    kernel: KernelLike,
    tol: float,
    method: Method | str,
    rng: Seed,
    measure: bool,
) -> tuple[UserArray, Report]:
    chosen, tol = as_method(method), check_tolerance(tol)
    sources, targets, result = as_points(x, y, weights=weights)
    count = len(sources)
    checked = np.ones(count) if weights is None else as_weights("weights", weights, count)
    fixed, columns = (
        fixed_kernel(kernel, sources, targets, checked, rng),
        checked.reshape(count, -1),
    )
    sums, report = checked_sums(sources, targets, columns, fixed, tol, chosen, rng, measure=measure)
    return result.convert(sums.reshape(len(targets), *checked.shape[1:])), report


def kernel_sum(
    x: UserArray,
    y: UserArray = None,
    weights: UserArray = None,
    *,
    kernel: KernelLike = "gaussian",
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
    kernel: KernelLike = "gaussian",
    tol: float = 1e-3,
    method: Method | str = "auto",
    rng: Seed = None,
) -> tuple[UserArray, Report]:
    """Return what `kernel_sum` returns, and a report of the method and its measured error."""
    return _sum(x, y, weights, kernel, tol, method, rng, measure=True)
