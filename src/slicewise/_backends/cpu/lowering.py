"""All that imports Numba: its options, and the type and the operations of `vectors.py`."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from llvmlite import ir
from numba import njit, typeof, types
from numba.extending import lower_builtin, models, register_model, type_callable, typeof_impl

from slicewise._backends.cpu.vectors import OPERATIONS, VECTOR_BYTES, Emitter, Kind, Operation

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


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.lanes = 8 * VECTOR_BYTES // dtype.bitwidth
        super().__init__(name=f"Vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


_CLASSES = {
    Kind.VECTOR: Vector,
    Kind.ARRAY: types.Array,
    Kind.FLOAT: types.Float,
    Kind.INTEGER: types.Integer,
}
_RESULTS = {Kind.INTEGER: types.intp, Kind.BOOLEAN: types.boolean, Kind.NOTHING: types.none}


def _vector_among(kinds: Sequence[Any]) -> Any:
    holders = (kind for kind in kinds if isinstance(kind, Vector | types.Array))
    return next((Vector(kind.dtype) for kind in holders), None)


@cache
def _register(operation: Operation) -> None:
    classes = [_CLASSES[kind] for kind in operation.arguments]

    def result(*kinds: Any) -> Any:
        if not all(map(isinstance, kinds, classes)):
            return None
        vector = _vector_among(kinds)
        return {Kind.VECTOR: vector, Kind.FLOAT: vector.dtype, **_RESULTS}[operation.returns]

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        emitter = Emitter(context, builder, _vector_among(signature.args))

        def operand(value: Any, kind: Any) -> Any:
            if isinstance(kind, types.Array):
                return context.make_array(kind)(context, builder, value).data
            if isinstance(kind, types.Float):
                return emitter.splat(context.cast(builder, value, kind, emitter.vector.dtype))
            return value

        emitted = operation.emit(emitter, *map(operand, values, signature.args))
        return context.get_dummy_value() if operation.returns is Kind.NOTHING else emitted

    typers = {
        1: lambda a: result(a),
        2: lambda a, b: result(a, b),
        3: lambda a, b, c: result(a, b, c),
        4: lambda a, b, c, d: result(a, b, c, d),
        5: lambda a, b, c, d, e: result(a, b, c, d, e),
    }
    type_callable(operation.function)(lambda context: typers[len(classes)])
    lower_builtin(operation.function, *classes)(lower)


def let_loops_call(holder: type) -> None:
    """Let compiled code call an object of this class as it would call its `dispatcher`."""
    typeof_impl.register(holder)(lambda held, _: typeof(held.dispatcher))


def jit(function: Callable[..., Any], from_python: bool) -> Any:
    """Return Numba's dispatcher, which compiles the function or loads it when it is called."""
    for operation in OPERATIONS:
        _register(operation)
    if not from_python:
        return njit(no_cpython_wrapper=True, **_OPTIONS)(function)
    try:
        return njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # No folder is writable, so every process compiles for itself.
        return njit(**_OPTIONS)(function)
