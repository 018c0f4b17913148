"""The way into the engine, for everything that has checked its arrays already."""

from typing import TypeAlias

from slicewise._core.errors import check_number
from slicewise._core.types import Floats, Seed
from slicewise.kernels import Kernel, NonRadialKernel, Radial, as_kernel
from slicewise.sums.defaults import Pool
from slicewise.sums.methods import Method
from slicewise.sums.nonradial import OwnSums, check_own_method
from slicewise.sums.problem import Problem
from slicewise.sums.solving import Report, solve

KernelLike: TypeAlias = Kernel | NonRadialKernel | str

# Above this, a few probes could not tell a rough answer from a useless one.
LOOSEST_TOLERANCE = 0.1
# A gradient errs more than its value, and a backward pass is allowed this many tolerances.
GRADIENT_TOLERANCES = 5.0


def check_tolerance(tol: float) -> float:
    return min(check_number("tol", tol, above=0, inclusive=True), LOOSEST_TOLERANCE)


def gradient_tolerance(tol: float) -> float:
    return min(GRADIENT_TOLERANCES * tol, LOOSEST_TOLERANCE)


def runs_on_devices(kernel: KernelLike) -> bool:
    """Whether a kernel's points can stay on a device. The other kernels call NumPy code."""
    return not isinstance(kernel, Radial | NonRadialKernel)


def fixed_kernel(
    kernel: KernelLike, x: Floats, y: Floats, weights: Floats | None, rng: Seed
) -> Kernel | NonRadialKernel:
    """Return the kernel for checked points, with its scale or its slices filled in.

    They come from the sources that have weight, so no sum depends on the other targets.
    """
    kernel, counted = as_kernel(kernel), x
    uses_points = isinstance(kernel, NonRadialKernel) or kernel.needs_scale
    if uses_points and weights is not None and not weights.all() and weights.any():
        counted = x[weights.reshape(len(x), -1).any(axis=1)]
    return Pool(counted, [y]).completed(kernel, rng)


def checked_sums(
    x: Floats,
    y: Floats,
    weights: Floats,
    kernel: Kernel | NonRadialKernel,
    tol: float,
    method: Method,
    rng: Seed,
    *,
    gradient: bool = False,
    measure: bool = False,
) -> tuple[Floats, Report]:
    """Return float64 (M, C) sums, or their (M, C, d) gradients in the targets, within `tol`.

    All arguments are checked already: the kernel is fixed, and the weights are (N, C) float64.
    """
    if isinstance(kernel, NonRadialKernel):
        check_own_method(kernel, method)
        return OwnSums(kernel, x, y).apply(weights, gradient), Report("exact", {}, 0.0, kernel)
    if not weights.all() and 0 < (counted := weights.any(axis=1)).mean() < 0.5:
        x, weights = x[counted], weights[counted]
    problem = Problem(x, y, kernel, tol)
    outcome = solve(problem, weights, method, rng, gradient=gradient, measure=measure)
    assert outcome.sums is not None
    return outcome.sums, Report.of(outcome)
