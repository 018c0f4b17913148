"""Turns what callers pass into checked NumPy arrays, and results back into their library."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, cast

import array_api_compat
import numpy as np
from numpy.typing import DTypeLike

from slicewise._core.devices import as_type, backend, beside, on_device, to_host
from slicewise._core.errors import InputError
from slicewise._core.threads import blocks, map_jobs
from slicewise._core.types import Floats, UserArray

Shape: TypeAlias = tuple[int, ...]

# Squared distances must neither overflow nor underflow. Float32 data outside its range is
# worked on in float64, and data outside that range is refused.
FLOAT32_RANGE = 1e8
FLOAT64_RANGE = 1e140
# So many numbers stay in cache between the search for the largest and that for the least.
SCAN_BLOCK = 2**20
WORKING_TYPES = (np.dtype(np.float32), np.dtype(np.float64))
# The types that are worked on in float32, with their largest numbers.
HALF_TYPES = {"float16": 65504.0, "bfloat16": 3.38e38}
# The libraries that record gradients, with their array classes.
FRAMEWORKS = {"torch": "Tensor", "jax": "Array"}
_NATIVE = (type(None), np.ndarray, np.generic, list, float)


def framework_name(value: object) -> str | None:
    """Return "torch" or "jax" for one of their arrays. This imports neither."""
    if type(value) in _NATIVE:
        return None
    for name, array_class in FRAMEWORKS.items():
        if isinstance(value, getattr(sys.modules.get(name), array_class, ())):
            return name
    return None


def float_name(*points: UserArray) -> str:
    """Return the float type of a framework's results. Its own arrays decide, if there are any."""
    own = [value for value in points if framework_name(value)]
    names = {str(getattr(value, "dtype", "")).removeprefix("torch.") for value in own or points}
    if not all(name == "float32" or name in HALF_TYPES or "float8" in name for name in names):
        return "float64"
    return names.pop() if own and len(names) == 1 and names <= HALF_TYPES.keys() else "float32"


@dataclass(frozen=True)
class ResultType:
    """The array library, device and float type in which a caller gets results.

    `half` names a framework's half-precision type, to which float32 results are then rounded.
    """

    dtype: np.dtype[Any]
    namespace: Any = None
    device: Any = None
    half: str | None = None

    def convert(self, values: Floats) -> UserArray:
        result = rounded_to(values, self.dtype)
        fits = np.abs(result) <= HALF_TYPES[self.half] if self.half else np.isfinite(result)
        if not fits.all():
            wider = "float32" if self.half == "float16" else "float64"
            raise InputError(
                f"the result is too large for {self.half or self.dtype}: "
                "rescale the points or the weights"
                + (f", or pass the points as {wider}" if self.dtype == np.float32 else "")
            )
        if self.namespace is None:
            return result[()]
        dtype = self.half and getattr(self.namespace, self.half)
        return self.namespace.asarray(
            getattr(result, "tensor", result), dtype=dtype, device=self.device
        )


def result_type(dtype: np.dtype[Any], **arguments: UserArray) -> ResultType:
    """Return the library and device of the arguments that are not NumPy's, which must agree."""
    foreign = {name: value for name, value in arguments.items() if _is_foreign(value)}
    if not foreign:
        return ResultType(dtype)
    homes = {
        name: (array_api_compat.array_namespace(value), array_api_compat.device(value))
        for name, value in foreign.items()
    }
    (first, home), *others = homes.items()
    for name, other in others:
        if other[0] is not home[0]:
            raise InputError(f"{first} and {name} come from different array libraries")
        if other[1] != home[1]:
            raise InputError(f"{first} is on device {home[1]} but {name} is on device {other[1]}")
    return ResultType(dtype, *home)


def _is_foreign(value: UserArray) -> bool:
    return not isinstance(value, _NATIVE) and array_api_compat.is_array_api_obj(value)


def column_names(value: UserArray) -> list[Any] | None:
    if type(value) is np.ndarray:
        return None
    names = getattr(value, "column_names", None) or getattr(value, "columns", None)
    return None if names is None else list(names)


def _check_untracked(name: str, tensor: UserArray) -> None:
    if tensor.requires_grad:
        raise InputError(
            f"{name} requires a gradient, which this call does not record: pass {name}.detach()"
        )


def stays_on_device(value: UserArray) -> bool:
    """Whether this is a real, dense tensor on a device that torch's primitives serve."""
    if framework_name(value) != "torch" or backend(value.device.type) == "numba":
        return False
    return not value.is_complex() and value.layout == sys.modules["torch"].strided


def _left_on_device(name: str, tensor: UserArray) -> Floats:
    """Return what `as_numbers` does, without a visit to the host."""
    from slicewise._core.device_arrays import DeviceArray

    _check_untracked(name, tensor)
    single = tensor.is_floating_point() and tensor.itemsize <= 4
    return cast(Floats, DeviceArray((tensor.float() if single else tensor.double()).contiguous()))


def is_traced(value: UserArray) -> bool:
    return framework_name(value) == "jax" and isinstance(value, sys.modules["jax"].core.Tracer)


def check_untraced(name: str, value: UserArray) -> None:
    if is_traced(value):
        raise InputError(
            f"{name} is traced by JAX, and this call needs its numbers: make it outside jit, vmap "
            "and grad, which take only a divergence's value, kernel_sum and an operator's products"
        )


def host_readable(name: str, value: UserArray) -> UserArray:
    if isinstance(value, np.ma.MaskedArray) and value.mask.any():
        raise InputError(f"{name} has masked entries: drop or fill them")
    if hasattr(value, "toarray"):
        raise InputError(f"{name} is a sparse matrix: pass {name}.toarray()")
    check_untraced(name, value)
    if framework_name(value) != "torch":
        return value
    _check_untracked(name, value)
    # NumPy has no bfloat16.
    return (value.float() if value.is_floating_point() and value.itemsize < 4 else value).cpu()


def _first_text_column(value: UserArray) -> str:
    for column in column_names(value) or []:
        try:
            as_numbers("", value[column])
        except InputError:
            return f" in column {column!r}"
    return ""


def as_numbers(name: str, value: UserArray) -> Floats:
    """Return float32 for single and half precision (whose sums overflow), or else float64."""
    if type(value) is np.ndarray and value.dtype in WORKING_TYPES and value.flags.c_contiguous:
        return value
    host = host_readable(name, value)
    try:
        array = np.asarray(host)
        if array.dtype == object and hasattr(host, "isna"):
            # pandas' nullable columns hold NA, which is no float.
            array = np.where(host.isna(), np.nan, array)
        if array.dtype.kind in "cmMSU":
            raise TypeError(f"its type is {array.dtype}")
        single = array.dtype.kind in "fV" and array.dtype.itemsize <= 4
        return np.asarray(array, dtype=np.float32 if single else np.float64, order="C")
    except (TypeError, ValueError) as cause:
        raise InputError(
            f"{name} must be a rectangular array of real numbers, but has something else"
            f"{_first_text_column(value)} ({cause})"
        ) from None


def _largest(array: Floats) -> float:
    return max(float(array.max()), -float(array.min()))


def checked_magnitude(
    name: str, array: Floats, columns: Sequence[Any] | None = None, first_row: int = 0
) -> float:
    """Return the largest absolute value, after checking that all are finite."""
    if array.size <= SCAN_BLOCK or on_device(array):
        largest = _largest(array)
    else:
        flat = array.ravel(order="K")
        parts = map_jobs(lambda part: _largest(flat[part]), blocks(len(flat), SCAN_BLOCK))
        largest = float(np.max(parts))
    if not largest < np.inf:
        array = to_host(array)
        place = np.argwhere(~np.isfinite(array))[0]
        where = f"row {first_row + place[-2 if array.ndim > 1 else 0]}"
        if array.ndim > 1 and (columns or array.shape[-1] > 1):
            where += f", column {columns[place[-1]] if columns else int(place[-1])!r}"
        kind = "NaN" if np.isnan(array[tuple(place)]) else "infinity"
        raise InputError(f"{name} has {kind} at {where} (rows count from 0)")
    return largest


def with_shape(name: str, value: UserArray) -> UserArray:
    """Return nested lists as an array, and anything else as it is."""
    return as_numbers(name, value) if isinstance(value, list | tuple) else value


def as_number(name: str, value: UserArray) -> float:
    """Return the one number that an array holds."""
    array = as_numbers(name, value)
    if array.size != 1:
        raise InputError(f"{name} must be one number, but has shape {array.shape}")
    return float(array.item())


def point_shape(name: str, shape: Shape) -> Shape:
    shape = (*shape, 1) if len(shape) == 1 else shape
    if len(shape) != 2:
        raise InputError(f"{name} must have shape (points, dimensions), not {shape}")
    if 0 in shape:
        raise InputError(f"{name} is empty: its shape is {shape}")
    return shape


def point_counts(x: Shape, y: Shape, y_name: str = "y") -> tuple[int, int]:
    """Check the shapes of two samples, and return their numbers of points."""
    x, y = point_shape("x", x), point_shape(y_name, y)
    if x[1] != y[1]:
        raise InputError(
            f"x has {x[1]} dimensions but {y_name} has {y[1]}"
            + (" (a 1-D array is many points on a line)" if y[1] == 1 else "")
        )
    return x[0], y[0]


def checked_points(name: str, value: UserArray, may_stay: bool = False) -> tuple[Floats, float]:
    array = (_left_on_device if may_stay and stays_on_device(value) else as_numbers)(name, value)
    array = array.reshape(point_shape(name, array.shape))
    return array, checked_magnitude(name, array, column_names(value))


def column_order(x: UserArray, y: UserArray, y_name: str = "y") -> list[int] | None:
    """Return where each column of x stands in y, if both name their columns and they differ."""
    x_names, y_names = column_names(x), column_names(y)
    if x_names is None or y_names is None or x_names == y_names:
        return None
    in_x, in_y = set(x_names), {name: place for place, name in enumerate(y_names)}
    if len(in_x) < len(x_names) or len(in_y) < len(y_names):
        raise InputError(
            f"the columns of x and {y_name} cannot be matched by name: a name is repeated"
        )
    if in_x != in_y.keys():
        raise InputError(
            f"x and {y_name} have different columns: "
            f"only x has {[n for n in x_names if n not in in_y]}, "
            f"only {y_name} has {[n for n in y_names if n not in in_x]}"
        )
    return [in_y[name] for name in x_names]


def working_type(dtype: np.dtype[Any], magnitude: float) -> np.dtype[Any]:
    """Return the type in which to work on points whose largest coordinate is `magnitude`."""
    if magnitude > FLOAT64_RANGE or 0 < magnitude < 1 / FLOAT64_RANGE:
        raise InputError(
            f"the largest coordinate is {magnitude:.3g}, outside the limits "
            f"{1 / FLOAT64_RANGE:g} to {FLOAT64_RANGE:g}: rescale the points"
        )
    return dtype if 1 / FLOAT32_RANGE < magnitude < FLOAT32_RANGE else np.dtype(np.float64)


def as_points(
    x: UserArray,
    y: UserArray = None,
    *,
    y_name: str = "y",
    may_stay: bool = False,
    **companions: UserArray,
) -> tuple[Floats, Floats, ResultType]:
    """Return two C-ordered (points, dimensions) arrays of one float type, and the result's type.

    Without a `y` of its own, the second array is the first, so `is` tells a symmetric problem.
    `companions` are the call's other arrays, which must live on the same device. Messages call
    the second sample `y_name`. With `may_stay`, points on a GPU are left there.
    """
    home = result_type(WORKING_TYPES[1], x=x, **{y_name: y}, **companions)
    first, magnitude = checked_points("x", x, may_stay)
    second = first
    if y is not None and y is not x:
        order = column_order(x, y, y_name)
        second, y_magnitude = checked_points(y_name, y, may_stay)
        magnitude = max(magnitude, y_magnitude)
        point_counts(first.shape, second.shape, y_name)
        if order is not None:
            second = second.take(order, axis=1)
        first, second = beside(first, second), beside(second, first)
    dtype = np.promote_types(first.dtype, second.dtype)
    working = working_type(dtype, magnitude)
    first, second = on_both(lambda points: points.astype(working, copy=False), first, second)
    if home.namespace is None:
        return first, second, ResultType(dtype)
    return first, second, named_type(float_name(x, x if y is None else y), home)


def named_type(name: str, home: ResultType | None = None) -> ResultType:
    """Return a float type by its name, in the library and on the device of `home`."""
    place = (None, None) if home is None else (home.namespace, home.device)
    half = name if name in HALF_TYPES else None
    return ResultType(np.dtype("float32" if half else name), place[0], place[1], half)


def on_both(change: Callable[[Floats], Any], x: Floats, y: Floats) -> tuple[Any, Any]:
    """Apply `change` to two samples, once if they are one."""
    changed = change(x)
    return changed, changed if y is x else change(y)


def as_narrow_as(gradient: Floats, points: Floats) -> Floats:
    """Return a finished gradient in its points' float type, which may halve its memory."""
    return rounded_to(gradient, points.dtype)


def rounded_to(values: Floats, dtype: DTypeLike) -> Floats:
    """Return a C-ordered array of this type. What is too large for it becomes infinite."""
    if type(values) is np.ndarray and values.dtype == dtype and values.flags.c_contiguous:
        return values
    with np.errstate(over="ignore", under="ignore"):
        return as_type(values, dtype)


def check_weight_shape(name: str, shape: Shape, count: int) -> None:
    if len(shape) not in (1, 2) or shape[0] != count or 0 in shape:
        raise InputError(
            f"{name} must have one row for each of the {count} points, but has shape {shape}"
        )


def as_weights(name: str, value: UserArray, count: int) -> Floats:
    """Return finite float64 weights of shape (count,) or (count, columns)."""
    array = as_numbers(name, value).astype(np.float64, copy=False)
    check_weight_shape(name, array.shape, count)
    checked_magnitude(name, array, column_names(value))
    return array
