"""The one way in which loops are compiled.

Numba takes longer to start than a small job takes, so it is imported by the first call of a loop.
"""

import math
import threading
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from slicewise._backends.cpu.vectors import VECTOR_BYTES

Function = TypeVar("Function", bound=Callable[..., Any])
Array = TypeVar("Array", bound=NDArray[Any])

_starting = threading.Lock()


class _Loop:
    def __init__(self, function: Callable[..., Any], from_python: bool) -> None:
        self._function, self._from_python = function, from_python
        self._dispatcher: Any = None

    @property
    def dispatcher(self) -> Any:
        with _starting:
            if self._dispatcher is None:
                from slicewise._backends.cpu.lowering import jit, let_loops_call

                let_loops_call(_Loop)
                self._dispatcher = jit(self._function, self._from_python)
        return self._dispatcher

    def __call__(self, *arguments: Any) -> Any:
        return (self._dispatcher or self.dispatcher)(*arguments)


def compiled(function: Function) -> Function:
    """Compile a loop that Python calls, by position, and keep the machine code on disk."""
    return cast(Function, _Loop(function, from_python=True))


def subroutine(function: Function) -> Function:
    """Compile a function that only other loops call, which spares its Python wrapper."""
    return cast(Function, _Loop(function, from_python=False))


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
