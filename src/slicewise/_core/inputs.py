"""Turns what callers pass into checked NumPy arrays, and results back into their library."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import array_api_compat
import numpy as np

from slicewise._core.errors import InputError
from slicewise._core.types import Floats, UserArray

# Squared distances must neither overflow nor underflow. Float32 data outside its range is
# worked on in float64, and data outside that range is refused.
FLOAT32_RANGE = 1e8
FLOAT64_RANGE = 1e140


@dataclass(frozen=True)
class ResultType:
    """The array library, device and float type in which a caller gets results."""

    dtype: np.dtype[Any]
    namespace: Any = None
    device: Any = None

    def convert(self, values: Floats) -> UserArray:
        with np.errstate(over="ignore", under="ignore"):
            result = np.asarray(values, dtype=self.dtype)
        if not np.isfinite(result).all():
            raise InputError(
                f"the result is too large for {self.dtype}: rescale the points or the weights"
                + (", or pass the points as float64" if self.dtype == np.float32 else "")
            )
        if self.namespace is None:
            return result[()]
        return self.namespace.asarray(result, device=self.device)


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
    return not (
        value is None or isinstance(value, np.ndarray | np.generic | list)
    ) and array_api_compat.is_array_api_obj(value)


def _column_names(value: UserArray) -> list[Any] | None:
    names = getattr(value, "column_names", None) or getattr(value, "columns", None)
    return None if names is None else list(names)


def _on_host(name: str, value: UserArray) -> UserArray:
    if isinstance(value, np.ma.MaskedArray) and value.mask.any():
        raise InputError(f"{name} has masked entries: drop or fill them")
    if hasattr(value, "toarray"):
        raise InputError(f"{name} is a sparse matrix: pass {name}.toarray()")
    if not hasattr(value, "requires_grad"):
        return value
    if value.requires_grad:
        raise InputError(
            f"{name} requires a gradient, which this call does not record: pass {name}.detach()"
        )
    # NumPy has no bfloat16.
    return (value.float() if value.is_floating_point() and value.itemsize < 4 else value).cpu()


def _first_text_column(value: UserArray) -> str:
    for column in _column_names(value) or []:
        try:
            _numbers("", value[column])
        except InputError:
            return f" in column {column!r}"
    return ""


def _numbers(name: str, value: UserArray) -> Floats:
    """Return float32 for single and half precision (whose sums overflow), or else float64."""
    host = _on_host(name, value)
    try:
        array = np.asarray(host)
        if array.dtype.kind in "cmMSU":
            raise TypeError(f"its type is {array.dtype}")
        single = array.dtype.kind in "fV" and array.dtype.itemsize <= 4
        return np.asarray(array, dtype=np.float32 if single else np.float64, order="C")
    except (TypeError, ValueError) as cause:
        raise InputError(
            f"{name} must be a rectangular array of real numbers, but has something else"
            f"{_first_text_column(value)} ({cause})"
        ) from None


def _magnitude(name: str, array: Floats, columns: Sequence[Any] | None = None) -> float:
    """Return the largest absolute value, after checking that all are finite."""
    largest = max(float(array.max()), -float(array.min()))
    if not largest < np.inf:
        place = np.argwhere(~np.isfinite(array))[0]
        where = f"row {place[-2]}" if array.ndim > 1 else f"row {place[0]}"
        if array.ndim > 1 and (columns or array.shape[-1] > 1):
            where += f", column {columns[place[-1]] if columns else int(place[-1])!r}"
        kind = "NaN" if np.isnan(array[tuple(place)]) else "infinity"
        raise InputError(f"{name} has {kind} at {where} (rows count from 0)")
    return largest


def _points(name: str, value: UserArray) -> tuple[Floats, float]:
    array = _numbers(name, value)
    if array.ndim == 1:
        array = array[:, None]
    if array.ndim != 2:
        raise InputError(f"{name} must have shape (points, dimensions), not {array.shape}")
    if array.size == 0:
        raise InputError(f"{name} is empty: its shape is {array.shape}")
    return array, _magnitude(name, array, _column_names(value))


def _column_order(x: UserArray, y: UserArray) -> list[int] | None:
    """Return where each column of x stands in y, if both name their columns and they differ."""
    x_names, y_names = _column_names(x), _column_names(y)
    if x_names is None or y_names is None or x_names == y_names:
        return None
    in_x, in_y = set(x_names), {name: place for place, name in enumerate(y_names)}
    if len(in_x) < len(x_names) or len(in_y) < len(y_names):
        raise InputError("the columns of x and y cannot be matched by name: a name is repeated")
    if in_x != in_y.keys():
        raise InputError(
            f"x and y have different columns: only x has {[n for n in x_names if n not in in_y]}, "
            f"only y has {[n for n in y_names if n not in in_x]}"
        )
    return [in_y[name] for name in x_names]


def as_points(
    x: UserArray, y: UserArray = None, **companions: UserArray
) -> tuple[Floats, Floats, ResultType]:
    """Return two C-ordered (points, dimensions) arrays of one float type, and the result's type.

    Without a `y` of its own, the second array is the first, so `is` tells a symmetric problem.
    `companions` are the call's other arrays, which must live on the same device.
    """
    home = result_type(np.dtype(np.float64), x=x, y=y, **companions)
    first, magnitude = _points("x", x)
    second = first
    if y is not None and y is not x:
        order = _column_order(x, y)
        second, y_magnitude = _points("y", y)
        magnitude = max(magnitude, y_magnitude)
        if first.shape[1] != second.shape[1]:
            raise InputError(
                f"x has {first.shape[1]} dimensions but y has {second.shape[1]}"
                + (" (a 1-D array is many points on a line)" if second.shape[1] == 1 else "")
            )
        if order is not None:
            second = second.take(order, axis=1)
    if magnitude > FLOAT64_RANGE or 0 < magnitude < 1 / FLOAT64_RANGE:
        raise InputError(
            f"the largest coordinate is {magnitude:.3g}, outside the limits "
            f"{1 / FLOAT64_RANGE:g} to {FLOAT64_RANGE:g}: rescale the points"
        )
    dtype = np.promote_types(first.dtype, second.dtype)
    working = dtype if 1 / FLOAT32_RANGE < magnitude < FLOAT32_RANGE else np.dtype(np.float64)
    first, second = on_both(lambda points: points.astype(working, copy=False), first, second)
    return first, second, ResultType(dtype, home.namespace, home.device)


def on_both(change: Callable[[Floats], Any], x: Floats, y: Floats) -> tuple[Any, Any]:
    """Apply `change` to two samples, once if they are one."""
    changed = change(x)
    return changed, changed if y is x else change(y)


def as_weights(name: str, value: UserArray, count: int) -> Floats:
    """Return finite float64 weights of shape (count,) or (count, columns)."""
    array = _numbers(name, value).astype(np.float64, copy=False)
    if array.ndim not in (1, 2) or len(array) != count or array.size == 0:
        raise InputError(
            f"{name} must have one row for each of the {count} points, but has shape {array.shape}"
        )
    _magnitude(name, array, _column_names(value))
    return array
