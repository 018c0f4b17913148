"""Calls Python from a compiled JAX program on the CPU, through XLA's foreign function interface.

JAX's own callbacks move a program to another thread, which takes longer than a small sum. The
structures are the leading fields of those in xla/ffi/api/c_api.h, whose layout is stable.
"""

import ctypes
import hashlib
import math
from collections.abc import Callable, Sequence
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_int64, c_size_t, c_void_p
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

TARGET = "slicewise_call"
METADATA_EXTENSION, UNKNOWN_ERROR = 1, 2
# A buffer has its size, extension and type, a word each, and then the address of its data.
DATA = 3

Function = Callable[[Sequence[NDArray[Any]]], Sequence[NDArray[Any]]]
Layout = tuple[Any, tuple[int, ...], np.dtype[Any]]


def _structure(**fields: Any) -> Any:
    head = [("size", c_size_t), ("extension", c_void_p)]
    return type("Structure", (ctypes.Structure,), {"_fields_": [*head, *fields.items()]})


_Version = _structure(major=c_int, minor=c_int)
_Error = _structure(message=c_char_p, code=c_int)
_Api = _structure(
    version=_Version, internal=c_void_p, create_error=CFUNCTYPE(c_void_p, POINTER(_Error))
)
_Buffers = _structure(count=c_int64, types=c_void_p, buffers=POINTER(POINTER(c_void_p)))
_Frame = _structure(
    api=POINTER(_Api), context=c_void_p, stage=c_int, operands=_Buffers, results=_Buffers
)


class _Metadata(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("version", _Version), ("traits", ctypes.c_uint32))


class _Extension(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("type", c_int),
        ("next", c_void_p),
        ("metadata", POINTER(_Metadata)),
    )


# Programs refer to these by key, for as long as the process lives.
_FUNCTIONS: dict[int, tuple[Function, list[Layout], list[Layout]]] = {}


def _run(frame: Any) -> None:
    if frame.extension:
        extension = _Extension.from_address(frame.extension)
        if extension.type == METADATA_EXTENSION:
            # Minor versions only add fields. Those that do not tell theirs accept 0.1.
            minor = frame.api[0].version.minor if frame.api else 1
            version = _Version(ctypes.sizeof(_Version), None, 0, minor)
            extension.metadata[0].version, extension.metadata[0].traits = version, 0
            return
    given, results = frame.operands.buffers, frame.results.buffers
    function, inputs, outputs = _FUNCTIONS[c_int64.from_address(given[0][DATA]).value]
    operands = [
        np.ndarray(shape, dtype, memory.from_address(given[place][DATA]))
        for place, (memory, shape, dtype) in enumerate(inputs, 1)
    ]
    found = function(operands)
    for place, (memory, shape, dtype) in enumerate(outputs):
        np.ndarray(shape, dtype, memory.from_address(results[place][DATA]))[...] = found[place]


@CFUNCTYPE(c_void_p, c_void_p)  # type: ignore[untyped-decorator]
def _handler(address: int) -> Any:
    frame = _Frame.from_address(address)
    try:
        _run(frame)
    except BaseException as failure:  # ctypes would print it and go on.
        message = f"{type(failure).__name__}: {failure}".encode(errors="replace")
        return frame.api[0].create_error(
            _Error(ctypes.sizeof(_Error), None, message, UNKNOWN_ERROR)
        )
    return None


jax.ffi.register_ffi_target(TARGET, jax.ffi.pycapsule(_handler))  # type: ignore[no-untyped-call]


def _layouts(arrays: Sequence[Any]) -> list[Layout]:
    return [
        (ctypes.c_char * (math.prod(a.shape) * a.dtype.itemsize), a.shape, a.dtype) for a in arrays
    ]


def call_directly(
    function: Function,
    description: str,
    results: Sequence[jax.ShapeDtypeStruct],
    operands: Sequence[jax.Array],
) -> Any:
    """Return a function's results. It is kept for good, so it should hold little memory.

    Functions with the same description must be the same. The program then does not depend on the
    process, and JAX's cache on disk can serve it.
    """
    inputs, outputs = _layouts(operands), _layouts(results)
    whole = repr((description, [layout[1:] for layout in inputs + outputs]))
    key = np.frombuffer(hashlib.blake2b(whole.encode(), digest_size=8).digest(), np.uint32)
    _FUNCTIONS[key.view(np.int64).item()] = function, inputs, outputs
    return jax.ffi.ffi_call(TARGET, results, vmap_method="sequential")(key, *operands)
