"""The short way for small sums, where checking and planning would take longer than the work.

It takes NumPy arrays of ordinary floats only, and raises nothing. Whatever is wrong or delicate
(a NaN, an extreme size, sums that cancel) it declines with None, and the general way then reports
or handles it.
"""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from slicewise._backends.autodiff.rules import Arrays, Names
from slicewise._backends.cpu import plain
from slicewise._backends.cpu.compiler import read_only
from slicewise._backends.cpu.formulas import Encoded, encode
from slicewise._backends.cpu.small import Sizes, all_pairs, constant, sum_of_squares
from slicewise._core.inputs import FLOAT32_RANGE, WORKING_TYPES, Shape
from slicewise._core.types import Floats
from slicewise.kernels import KERNELS, Kernel
from slicewise.kernels.formula import Shape as FormulaShape
from slicewise.sums.entry import fixed_kernel
from slicewise.sums.methods import Auto, Exact
from slicewise.sums.problem import suits_float32
from slicewise.sums.solving import EXACT_FLOAT32_ERROR

# Beyond these, in rows of a sample and in multiply-adds, tiles on several threads are faster.
MOST_ROWS, MOST_WORK = 768, 3e7
# Rounding errors stayed under this share of the sum of the terms' sizes, by bytes a number.
ROUNDING = {dtype.itemsize: 8 * float(np.finfo(dtype).eps) for dtype in WORKING_TYPES}
# Outside this range, float32 may have lost terms to underflow or be about to overflow.
SMALLEST, LARGEST = 1e-15, 1e30

# A kernel of another class may be changed in place, and then must not be remembered.
_KERNEL_TYPES = frozenset(KERNELS.values())


def is_small(kernel: object, method: object, x: Shape, y: Shape) -> bool:
    """Whether the short way is open to points of these shapes."""
    return (
        type(kernel) in _KERNEL_TYPES
        and type(method) in (Auto, Exact)
        and 0 < len(x) == len(y) < 3
        and x[1:] == y[1:]
        and x[0] <= MOST_ROWS >= y[0]
        and x[0] * y[0] * (math.prod(x[1:]) + 32) <= MOST_WORK
        and not plain.is_preferred()
    )


def are_floats(x: Any, y: Any) -> bool:
    return type(x) is type(y) is np.ndarray and x.dtype == y.dtype in WORKING_TYPES


def ordinary(values: Floats) -> Floats | None:
    """Return rows as the loop takes them, if the largest number is well within float32's range."""
    rows = read_only(np.ascontiguousarray(values if values.ndim == 2 else values[:, None]))
    fits = rows.size / FLOAT32_RANGE**2 < sum_of_squares(rows) < FLOAT32_RANGE**2
    return rows if fits else None


def _column(values: Any, points: Floats) -> Floats | None:
    """Return one weight a point, in the points' type."""
    if values is None:
        return constant(1.0, len(points), points.dtype)
    if type(values) is not np.ndarray or values.shape != (len(points),):
        return None
    if values.dtype not in WORKING_TYPES or ordinary(values) is None:
        return None
    return read_only(np.ascontiguousarray(values, points.dtype))


@lru_cache(maxsize=64)
def encoded(
    kernel: Kernel, dim: int, dtype: np.dtype[Any], tol: float, slope: bool
) -> Encoded | None:
    """Return a kernel's formula or that of its slope, if the loop can give it in this type."""
    kernel = kernel.in_dimension(dim)
    formula = kernel.slope_formula() if slope else kernel.formula()
    if formula.shape == FormulaShape.CALLBACK:
        return None
    return encode(formula, dtype) if dtype == np.float64 or suits_float32(formula, tol) else None


def holds(sizes: Sizes, points: Floats, tol: float) -> bool:
    """Whether rounding has left a result within the tolerance."""
    result, terms = sizes
    rounding = ROUNDING[points.itemsize] * terms
    return SMALLEST < result < LARGEST and rounding < (tol or EXACT_FLOAT32_ERROR) * result


def _checked(
    kernel: Any, method: object, arrays: Arrays
) -> tuple[Floats, Floats, Floats, Any] | None:
    x, y = arrays["x"], arrays.get("y", arrays["x"])
    if "scale" in arrays or not (are_floats(x, y) and is_small(kernel, method, x.shape, y.shape)):
        return None
    x = ordinary(x)
    y = ordinary(y) if "y" in arrays else x
    if x is None or y is None or (weights := _column(arrays.get("weights"), x)) is None:
        return None
    if kernel.needs_scale:
        kernel = fixed_kernel(kernel, x, y, weights if "weights" in arrays else None, None)
    return x, y, weights, kernel


def _sums(kernel: Kernel, tol: float, x: Floats, y: Floats, weights: Floats) -> Floats | None:
    if (formula := encoded(kernel, x.shape[1], x.dtype, tol, False)) is None:
        return None
    sums = np.empty(len(y), x.dtype)
    sizes = all_pairs(x, y, weights, constant(1.0, len(y), x.dtype), formula, sums=sums)[1]
    return sums if holds(sizes, x, tol) else None


def small_sums(kernel: object, method: object, tol: float, arrays: Arrays) -> Floats | None:
    """Return the sums in the points' type, for the arguments of `kernel_sum`."""
    if (checked := _checked(kernel, method, arrays)) is None:
        return None
    x, y, weights, fixed = checked
    return _sums(fixed, tol, x, y, weights)


def small_sum_gradients(
    kernel: object, method: object, tol: float, arrays: Arrays, cotangent: Floats, wanted: Names
) -> list[Floats] | None:
    """Return the gradient of cotangent · sums in each wanted argument."""
    if (checked := _checked(kernel, method, arrays)) is None:
        return None
    x, y, weights, fixed = checked
    factors, slope = _column(cotangent, y), encoded(fixed, x.shape[1], x.dtype, tol, True)
    if factors is None or slope is None:
        return None
    gradients = []
    for name in wanted:
        if name == "weights":
            found = _sums(fixed, tol, y, x, factors)
        else:
            sides = (x, y, weights, factors) if name == "y" else (y, x, factors, weights)
            found = np.zeros(sides[1].size, x.dtype)
            sizes = all_pairs(*sides, slope, slope=slope, gradients=found)[2]
            found = found.reshape(arrays[name].shape) if holds(sizes, x, tol) else None
        if found is None:
            return None
        gradients.append(found)
    return gradients
