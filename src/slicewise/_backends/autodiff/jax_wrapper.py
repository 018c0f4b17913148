"""The `Framework` for JAX: callbacks to the host, under a custom reverse-mode rule."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import zip_longest
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.core import Tracer
from jax.experimental.buffer_callback import buffer_callback

from slicewise._backends.autodiff.call import SECOND_DERIVATIVE, Call, Pass, Spec
from slicewise._backends.autodiff.frameworks import HostFunction, SliceFunction
from slicewise._backends.autodiff.rules import Arrays, Names, Rule, weighted
from slicewise._backends.autodiff.xla_calls import call_directly
from slicewise._core.errors import InputError
from slicewise._core.inputs import check_untraced, result_type
from slicewise._core.types import Floats, Seed, UserArray

PADDED_ROWS = 32


def _seed_words(key: Array) -> Array:
    """Return a key's words, the lowest first, so that `jax.random.key(n)` is the seed n."""
    words = jax.random.key_data(key) if jnp.issubdtype(key.dtype, jax.dtypes.prng_key) else key
    if words.ndim > 1:
        raise InputError(f"rng must be one key, but has shape {key.shape}: vmap over several")
    return words[::-1] if words.ndim else words


def seeded(rng: Seed) -> Seed:
    check_untraced("rng", rng)
    return _seed_words(rng).tolist() if isinstance(rng, Array) else rng


def _call_back(
    call: Call, run: Pass, wanted: Names, specs: Sequence[Spec], operands: Sequence[Array]
) -> Any:
    """Have a compiled program call the host. On one CPU device it reads the arrays in place."""
    shapes = [jax.ShapeDtypeStruct(*spec) for spec in specs]  # type: ignore[no-untyped-call]

    def on_host(*arrays: Any) -> list[Any]:
        return list(run([np.asarray(array) for array in arrays]))[: len(specs)]

    def in_place(_: object, outputs: Sequence[Any], *arrays: Any) -> None:
        for output, found in zip(outputs, on_host(*arrays), strict=True):
            np.asarray(output)[...] = found

    if [device.platform for device in jax.devices()] != ["cpu"]:
        return jax.pure_callback(on_host, shapes, *operands, vmap_method="sequential")
    if (short := call.shortened(run, wanted, operands)) is not None:
        return call_directly(short, repr((call, wanted)), shapes, operands)
    return buffer_callback(in_place, shapes, vmap_method="sequential")(*operands)


def _run_pass(
    call: Call, run: Pass, wanted: Names, specs: Sequence[Spec], operands: Sequence[Array]
) -> Sequence[Array]:
    """Compute on the host: now if the numbers are there, so that an InputError stays one."""
    if not any(isinstance(operand, Tracer) for operand in operands):
        devices = operands[0].devices()
        device = devices.pop() if operands[0].committed and len(devices) == 1 else None
        return [jax.device_put(result, device) for result in run(list(map(np.asarray, operands)))]

    @jax.custom_jvp
    def call_back(*arrays: Array) -> Any:
        return _call_back(call, run, wanted, specs, arrays)

    @call_back.defjvp
    def refuse(primals: Any, tangents: Any) -> Any:
        raise NotImplementedError(SECOND_DERIVATIVE)

    return list(call_back(*operands))


def _forward_pass(
    call: Call, kept: Names, operands: Sequence[Array], results: int | None = None
) -> Sequence[Array]:
    # JAX hands a Python number on as it is.
    operands = [jnp.asarray(operand) for operand in operands]
    run = partial(call.forward, kept, seeded=seeded)
    return _run_pass(call, run, kept, call.forward_specs(kept, operands)[:results], operands)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _recorded(call: Call, *operands: Array) -> Array:
    return _forward_pass(call, (), operands, 1)[0]


def _forward(call: Call, *primals: Any) -> tuple[Array, Any]:
    operands = [jnp.asarray(primal.value) for primal in primals]
    wanted = [name for name, primal in zip(call.names, primals, strict=True) if primal.perturbed]
    value, state, *kept = _forward_pass(call, call.keeps(wanted), operands)
    return value, (operands, state, dict(zip_longest(wanted, kept)))


def _backward(call: Call, saved: Any, cotangent: Array) -> tuple[Array | None, ...]:
    operands, state, kept = saved
    wanted = list(kept)
    specs = call.backward_specs(wanted, operands)
    found: Sequence[Array]
    if call.keeps(wanted):
        both = zip(kept.values(), specs, strict=True)
        found = [weighted(cotangent, own, shape).astype(dtype) for own, (shape, dtype) in both]
    else:
        found = _run_pass(
            call, partial(call.backward, wanted), wanted, specs, [*operands, state, cotangent]
        )
    return tuple(map(dict(zip(wanted, found, strict=True)).get, call.names))


_recorded.defvjp(_forward, _backward, symbolic_zeros=True)


def _widened(array: Array) -> Array:
    half = jnp.issubdtype(array.dtype, jnp.floating) and array.dtype.itemsize < 4
    return array.astype(jnp.float32) if half else array


def apply(rule: Rule, arrays: Arrays, rng: Seed) -> Array:
    dtype = jax.dtypes.canonicalize_dtype(jnp.dtype(rule.float_name(arrays)))
    operands = {name: _widened(value) for name, value in arrays.items() if isinstance(value, Array)}
    placed = {name: a for name, a in operands.items() if not isinstance(a, Tracer) and a.committed}
    result_type(dtype, **placed)
    if isinstance(rng, Array):
        operands["rng"], rng = _seed_words(rng), None
    constants = {name: value for name, value in arrays.items() if name not in operands}
    call = Call(rule, tuple(operands), constants, rng, dtype.name)
    value: Array = _recorded(call, *operands.values())
    return value.astype(dtype)


def tracks(array: UserArray) -> bool:
    return isinstance(array, Tracer)


def detached(array: UserArray) -> UserArray:
    return jax.lax.stop_gradient(array) if isinstance(array, Array) else array


def as_array(value: UserArray, like: Array) -> Array:
    if isinstance(value, Array) and jnp.issubdtype(value.dtype, jnp.floating):
        return value
    return jnp.asarray(value if isinstance(value, Array) else np.asarray(value), like.dtype)


def stack(arrays: Sequence[Array]) -> Array:
    return jnp.stack(arrays)


def checkpoint(function: Callable[[], Array]) -> Any:
    return jax.checkpoint(function)()


def on_host(function: SliceFunction, point: Array, row: Array) -> HostFunction:
    # What the function holds may be traced, and tracers cannot go to other threads.
    closed, held = jax.closure_convert(function, point, row)
    held = [detached(array) for array in held]

    def one(point: Array, row: Array) -> Any:
        return closed(point[None], row[None], *held)[0, 0]

    table = jax.vmap(jax.vmap(one, (None, 0)), (0, None))

    def run(points: Floats, parameters: Floats) -> tuple[Floats, Callable[[Floats], list[Floats]]]:
        # JAX compiles anew for each shape, so the rows of a shrinking search are padded.
        count, extra = len(parameters), -len(parameters) % PADDED_ROWS
        padded = np.pad(parameters, ((0, extra), (0, 0)), "edge")
        values, transposed = jax.vjp(table, as_array(points, point), as_array(padded, row))

        def pull_back(slopes: Floats) -> list[Floats]:
            in_points, in_rows = transposed(as_array(np.pad(slopes, ((0, 0), (0, extra))), values))
            return [np.asarray(in_points, np.float64), np.asarray(in_rows, np.float64)[:count]]

        return np.asarray(values, np.float64)[:, :count], pull_back

    return run


def uncompiled(function: Callable[[], UserArray]) -> UserArray:
    return function()
