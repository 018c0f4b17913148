"""The one way in which loops are compiled."""

import math
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

from slicewise._backends.cpu.vectors import VECTOR_BYTES

Function = TypeVar("Function", bound=Callable[..., Any])
Array = TypeVar("Array", bound=NDArray[Any])

# Full fastmath would assume away NaN and infinity. Numba's own threads are not used, since they
# do not survive forks and concurrent calls: loops release the GIL instead.
# Loops allocate nothing, so they need no reference counts, which cost an atomic step per array.
_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"contract"},
    "no_cfunc_wrapper": True,
    "_nrt": False,
}


def compiled(function: Function) -> Function:
    """Compile a loop that Python calls, and keep the machine code on disk."""
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # No folder is writable, so every process compiles for itself.
        return cast(Function, numba.njit(**_OPTIONS)(function))


def subroutine(function: Function) -> Function:
    """Compile a function that only other loops call, which spares its Python wrapper."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def read_only(array: Array) -> Array:
    """Return a read-only view, so that writable and read-only inputs share one compiled loop."""
    view = array.view()
    view.setflags(write=False)
    return view


def scratch_arrays(dtype: np.dtype[Any], *shapes: tuple[int, ...]) -> tuple[NDArray[Any], ...]:
    """Return arrays of unset values, whose vectors do not straddle cache lines."""
    starts = [0]
    for shape in shapes:
        size = math.prod(shape) * dtype.itemsize
        starts.append(starts[-1] + size + -size % VECTOR_BYTES)
    memory = np.empty(starts.pop() + VECTOR_BYTES, np.uint8)
    skip = -memory.__array_interface__["data"][0] % VECTOR_BYTES
    places = zip(shapes, starts, strict=True)
    return tuple([np.ndarray(shape, dtype, memory, skip + start) for shape, start in places])
