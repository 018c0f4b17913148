"""The public function for kernel sums."""

from dataclasses import replace

from slicewise._backends.autodiff.frameworks import framework_of, given
from slicewise._backends.autodiff.shortcuts import by_shortcut
from slicewise._backends.autodiff.slice_functions import for_host
from slicewise._core.storage import is_chunked
from slicewise._core.types import Seed, UserArray
from slicewise.kernels import as_kernel
from slicewise.sums.entry import KernelLike, check_tolerance
from slicewise.sums.methods import Method, as_method
from slicewise.sums.scale_gradient import scale_array
from slicewise.sums.solving import Report
from slicewise.sums.sum_rule import SumRule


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
        (M,) or (M, C) sums, in the array library and float type of the points. On tensors and
        JAX arrays they are differentiable in x, y, the weights and the kernel's scale. For Dask
        collections the plan is made and checked now, and the sums are a lazy Dask array.

    >>> kernel_sum([[0, 0], [3, 4]], [[0, 0]], kernel="energy")
    array([-5.])
    """
    rule = SumRule(as_kernel(kernel), check_tolerance(tol), as_method(method))
    arrays = given({"x": x}, y=None if y is x else y, weights=weights, scale=scale_array(kernel))
    if short := by_shortcut(rule.shortcut, arrays, (), rng):
        return short[0]
    if (framework := framework_of(arrays)) is not None:
        return rule.record(framework, arrays, rng)
    if is_chunked(x, y, weights):
        from slicewise.distributed.sums import chunked_sums

        return chunked_sums(rule, arrays, rng)
    sums, result_type, _ = rule.on_host(arrays, rng)
    return result_type.convert(sums)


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
    """Return what `kernel_sum` returns, and a report of the method and its measured error.

    It records no gradient, and so refuses tensors that need one.
    """
    rule = SumRule(as_kernel(kernel), check_tolerance(tol), as_method(method))
    arrays = given({"x": x}, y=y, weights=weights)
    if (framework := framework_of(arrays)) is not None:
        rule = replace(rule, kernel=for_host(rule.kernel, framework, arrays))
        rng = framework.seeded(rng)
    elif is_chunked(x, y, weights):
        from slicewise.distributed.sums import chunked_sums_with_report

        return chunked_sums_with_report(rule, arrays, rng)
    sums, result_type, report = rule.on_host(arrays, rng, measure=True)
    return result_type.convert(sums), report
