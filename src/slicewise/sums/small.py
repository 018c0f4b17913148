"""Shortcuts for small kernel sums and their gradients, and what they share with the MMD's."""

import math
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, TypeGuard, cast

import numpy as np

from slicewise._backends.autodiff.shortcuts import Layout, Shortcut
from slicewise._backends.cpu import plain
from slicewise._backends.cpu.formulas import Encoded, encode
from slicewise._backends.cpu.small import AllPairs, Sizes, is_ordinary, loop_ready
from slicewise._core.inputs import WORKING_TYPES, Shape
from slicewise._core.types import Floats
from slicewise.kernels import KERNELS, Kernel
from slicewise.kernels.formula import Shape as FormulaShape
from slicewise.sums.entry import fixed_kernel, gradient_tolerance
from slicewise.sums.methods import Auto, Exact
from slicewise.sums.problem import suits_float32
from slicewise.sums.solving import EXACT_FLOAT32_ERROR

# Beyond these, in rows of a sample and in multiply-adds, tiles on several threads are faster.
MOST_ROWS, MOST_WORK = 640, 3e7
# Rounding errors stayed under this many times eps · Σ|terms|.
ROUNDING_GROWTH = 8.0
# Outside this range, float32 may have lost terms to underflow or be about to overflow.
SMALLEST, LARGEST = 1e-15, 1e30

_KERNEL_TYPES, _SCALE_TYPES = frozenset(KERNELS.values()), (float, type(None))


def may_be_short(kernel: object, method: object) -> TypeGuard[Kernel]:
    """Whether the method may be exact, and the kernel can be remembered, since it never changes."""
    return (
        type(kernel) in _KERNEL_TYPES
        and type(getattr(kernel, "scale", None)) in _SCALE_TYPES
        and type(method) in (Auto, Exact)
        and not plain.is_preferred()
    )


def are_small(x: Shape, y: Shape, dtype: np.dtype[Any]) -> bool:
    """Whether these are the shapes and the type of two small samples."""
    if dtype not in WORKING_TYPES or not 0 < len(x) == len(y) < 3 or x[1:] != y[1:] or 0 in x + y:
        return False
    return max(x[0], y[0]) <= MOST_ROWS and x[0] * y[0] * (math.prod(x[1:]) + 32) <= MOST_WORK


def formulas(
    kernel: Kernel, dim: int, dtype: np.dtype[Any], tol: float, slopes: bool
) -> tuple[Encoded, Encoded] | None:
    """Return the kernel's formula and, with `slopes`, its slope's, if the loop can give them."""
    kernel = kernel.in_dimension(dim)
    found = [kernel.formula(), kernel.slope_formula()] if slopes else [kernel.formula()]
    for formula in found:
        if formula.shape == FormulaShape.CALLBACK:
            return None
        if dtype == np.float32 and not suits_float32(formula, tol):
            return None
    encoded = [encode(formula, dtype) for formula in found]
    return encoded[0], encoded[-1]


def rounding_check(dtype: np.dtype[Any], tol: float) -> Callable[[Sizes], bool]:
    """Return a test of whether rounding has left a result within the tolerance."""
    least_share = ROUNDING_GROWTH * float(np.finfo(dtype).eps) / (tol or EXACT_FLOAT32_ERROR)
    return lambda sizes: SMALLEST + least_share * sizes[1] < sizes[0] < LARGEST


def at_default_scale(
    scaled: Callable[[Floats, Floats, Floats | None], Kernel],
    make: Callable[[Kernel], Shortcut | None],
) -> Shortcut:
    """Return a shortcut that takes a kernel from x, y and the weights, and then makes its own."""

    def shortcut(arrays: Mapping[str, Floats]) -> list[Floats] | None:
        x, y = (
            loop_ready(a.reshape(len(a), -1)) for a in (arrays["x"], arrays.get("y", arrays["x"]))
        )
        if not (is_ordinary(x) and is_ordinary(y)):
            return None
        made = make(scaled(x, y, arrays.get("weights")))
        return None if made is None else made(arrays)

    return shortcut


@lru_cache(maxsize=64)
def sum_shortcut(
    kernel: Kernel, tol: float, layout: Layout, dtype: np.dtype[Any], wanted: tuple[str, ...]
) -> Shortcut | None:
    """The arguments are those of `kernel_sum`, and for gradients a cotangent."""
    shapes = dict(layout)
    x, y = shapes["x"], shapes.get("y", shapes["x"])
    columns = shapes.get("weights", x[:1]), shapes.get("cotangent", y[:1])
    if "scale" in shapes or not are_small(x, y, dtype) or columns != (x[:1], y[:1]):
        return None
    tol = gradient_tolerance(tol) if wanted else tol

    def make(fixed: Kernel) -> Shortcut | None:
        found = formulas(fixed, math.prod(x[1:]), dtype, tol, bool(wanted))
        return None if found is None else _Sums(found, shapes, rounding_check(dtype, tol), wanted)

    if not kernel.needs_scale:
        return make(kernel)
    return at_default_scale(lambda x, y, w: cast(Kernel, fixed_kernel(kernel, x, y, w, None)), make)


class _Sums:
    def __init__(
        self,
        encoded: tuple[Encoded, Encoded],
        shapes: Mapping[str, Shape],
        holds: Callable[[Sizes], bool],
        wanted: tuple[str, ...],
    ) -> None:
        self._shapes, self._holds, self._wanted = shapes, holds, wanted
        self._symmetric, dim = "y" not in shapes, math.prod(shapes["x"][1:])
        x, y = self._sides = (shapes["x"][0], dim), (shapes.get("y", shapes["x"])[0], dim)
        self._ones = np.ones(x[0], encoded[0][0].dtype), np.ones(y[0], encoded[0][0].dtype)
        self._from_x = AllPairs(x, *encoded, symmetric=self._symmetric)
        self._from_y = AllPairs(y, *encoded, symmetric=self._symmetric)

    def __call__(self, arrays: Mapping[str, Floats]) -> list[Floats] | None:
        x = loop_ready(arrays["x"].reshape(self._sides[0]))
        y = x if self._symmetric else loop_ready(arrays["y"].reshape(self._sides[1]))
        weights = loop_ready(arrays["weights"]) if "weights" in self._shapes else self._ones[0]
        nothing = self._from_x.nothing
        if not self._wanted:
            sums = np.empty(len(y), x.dtype)
            sizes = self._from_x(x, y, weights, self._ones[1], sums, nothing, nothing)[1]
            return [sums] if self._holds(sizes) else None
        cotangent, gradients = loop_ready(arrays["cotangent"]), []
        for name in self._wanted:
            gradients.append(np.zeros(self._shapes[name], x.dtype))
            found = gradients[-1].ravel()
            if name == "weights":
                sizes = self._from_y(y, x, cotangent, self._ones[0], found, nothing, nothing)[1]
            elif name == "x":
                sizes = self._from_y(y, x, cotangent, weights, nothing, found, nothing)[2]
            else:
                sizes = self._from_x(x, y, weights, cotangent, nothing, found, nothing)[2]
            if not self._holds(sizes):
                return None
        return gradients
