"""The one way in which loops are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numpy.typing import NDArray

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
