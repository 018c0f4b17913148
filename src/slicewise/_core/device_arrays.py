"""A tensor on which NumPy's functions and operators dispatch, so that algorithms are written once.

It offers what the engine uses, and raises TypeError for the rest. A host array that meets it is
copied to its device. A single number that comes of it is a NumPy scalar.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike, NDArray
from torch import Tensor

from slicewise._core.devices import OnDevice
from slicewise._core.fixed_point import running_sums


def as_tensor(value: Any, device: torch.device) -> Tensor:
    """Return a `DeviceArray`'s tensor, or a copy of an array or a number on the device."""
    if isinstance(value, DeviceArray):
        return value.tensor
    if np.ndim(value) == 0:
        number = np.asarray(value)
        return torch.full((), number.item(), dtype=_torch_type(number.dtype), device=device)
    # torch shares neither read-only nor reversed arrays.
    return torch.from_numpy(np.array(value, order="C")).to(device)


def held(tensor: Tensor) -> Any:
    """Return a tensor as the engine takes it."""
    return DeviceArray(tensor) if tensor.ndim else fetch(tensor)[()]


def fetch(tensor: Tensor) -> NDArray[Any]:
    return tensor.contiguous().cpu().numpy()


def _torch_type(dtype: DTypeLike) -> torch.dtype:
    found: torch.dtype = getattr(torch, np.dtype(dtype).name)
    return found


def _product(first: Tensor, second: Tensor) -> Tensor:
    """Multiply in float64, which neither TF32 nor autocast can round."""
    return (first.double() @ second.double()).to(torch.result_type(first, second))


_UFUNCS: dict[np.ufunc, Callable[..., Tensor]] = {
    np.absolute: torch.abs,
    np.add: torch.add,
    np.bitwise_and: torch.bitwise_and,
    np.copysign: torch.copysign,
    np.cos: torch.cos,
    np.divide: torch.div,
    np.greater: torch.gt,
    np.isfinite: torch.isfinite,
    np.less: torch.lt,
    np.less_equal: torch.le,
    np.matmul: _product,
    np.maximum: torch.maximum,
    np.multiply: torch.mul,
    np.negative: torch.neg,
    np.power: torch.pow,
    np.rint: torch.round,
    np.sign: torch.sign,
    np.sin: torch.sin,
    np.sqrt: torch.sqrt,
    np.square: torch.square,
    np.subtract: torch.sub,
    np.vecdot: lambda first, second: (first * second).sum(-1),
}


class DeviceArray(NDArrayOperatorsMixin, OnDevice):
    tensor: Tensor

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor

    def fetched(self) -> NDArray[Any]:
        return fetch(self.tensor)

    def placed(self, array: NDArray[Any]) -> "DeviceArray":
        return DeviceArray(self._own(array))

    def _own(self, value: Any) -> Tensor:
        return as_tensor(value, self.tensor.device)

    def __array__(self, *args: Any, **options: Any) -> NDArray[Any]:
        raise TypeError("an array on a device comes to the host only through to_host")

    def __bool__(self) -> bool:
        raise TypeError("an array on a device has no truth value")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        (out,), where = options.pop("out", (None,)), options.pop("where", None)
        fits = method == "__call__" and isinstance(out, DeviceArray | None) and not options
        if not fits or ufunc not in _UFUNCS:
            return NotImplemented
        found = _UFUNCS[ufunc](*map(self._own, inputs))
        if out is None:
            return held(found)
        out.tensor.copy_(found if where is None else found.where(self._own(where), out.tensor))
        return out

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function not in _FUNCTIONS:
            return NotImplemented
        found = _FUNCTIONS[function](self, *args, **options)
        return held(found) if isinstance(found, Tensor) else found

    def _index(self, index: Any) -> tuple[Any, ...]:
        parts = index if isinstance(index, tuple) else (index,)
        return tuple(self._own(p) if isinstance(p, np.ndarray | DeviceArray) else p for p in parts)

    def __getitem__(self, index: Any) -> Any:
        return held(self.tensor[self._index(index)])

    def __setitem__(self, index: Any, values: Any) -> None:
        self.tensor[self._index(index)] = self._own(values).to(self.tensor.dtype)

    def __len__(self) -> int:
        return len(self.tensor)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.tensor.shape)

    @property
    def ndim(self) -> int:
        return self.tensor.ndim

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(str(self.tensor.dtype).removeprefix("torch."))

    @property
    def itemsize(self) -> int:
        return self.tensor.itemsize

    @property
    def T(self) -> "DeviceArray":
        return self.transpose(*reversed(range(self.ndim)))

    def transpose(self, *axes: int) -> "DeviceArray":
        return DeviceArray(self.tensor.permute(axes))

    def reshape(self, *shape: Any) -> "DeviceArray":
        return DeviceArray(self.tensor.reshape(*shape))

    def copy(self) -> "DeviceArray":
        return DeviceArray(self.tensor.clone(memory_format=torch.contiguous_format))

    def astype(self, dtype: DTypeLike, *, copy: bool = True) -> "DeviceArray":
        if not copy and dtype == self.dtype:
            return self
        return DeviceArray(self.tensor.to(_torch_type(dtype), copy=True))

    def take(self, indices: Any, axis: int | None = None) -> Any:
        return self.reshape(-1)[indices] if axis is None else self[*[slice(None)] * axis, indices]

    def item(self, place: int) -> Any:
        return self[tuple(map(int, np.unravel_index(place, self.shape)))].item()

    def _reduced(self, reduction: Callable[..., Tensor], axis: int | None) -> Any:
        return held(reduction(self.tensor) if axis is None else reduction(self.tensor, axis))

    def sum(self, axis: int | None = None) -> Any:
        return self._reduced(torch.sum, axis)

    def max(self, axis: int | None = None) -> Any:
        return self._reduced(torch.amax, axis)

    def min(self, axis: int | None = None) -> Any:
        return self._reduced(torch.amin, axis)

    def any(self, axis: int | None = None) -> Any:
        return self._reduced(torch.any, axis)

    def all(self, axis: int | None = None) -> Any:
        return self._reduced(torch.all, axis)


def _allocated(make: Any, like: DeviceArray, shape: Any, dtype: DTypeLike = float) -> Any:
    return make(shape, dtype=_torch_type(dtype), device=like.tensor.device)


def _as_array(like: DeviceArray, array: Any, dtype: DTypeLike, order: str) -> Any:
    tensor = like._own(array).to(_torch_type(dtype)).contiguous()
    return like if tensor is like.tensor else tensor


def _joined(like: DeviceArray, arrays: Sequence[Any], axis: int = 0) -> Tensor:
    return torch.cat([like._own(array) for array in arrays], axis)


def _einsum(like: DeviceArray, subscripts: str, first: Any, second: Any, dtype: Any = None) -> Any:
    """Sum the products of two arrays that have the same subscripts."""
    inputs, kept = subscripts.split("->")
    (letters,) = set(inputs.split(","))
    own = like._own(first if dtype is None else first.astype(dtype, copy=False))
    return (own * like._own(second)).sum([k for k, name in enumerate(letters) if name not in kept])


_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.array_equal: lambda like, *both: torch.equal(*map(like._own, both)),
    np.asarray: _as_array,
    np.concatenate: _joined,
    np.cumsum: lambda like, array, axis: running_sums(array.tensor, axis),
    np.einsum: _einsum,
    np.empty: partial(_allocated, torch.empty),
    np.flip: lambda like, array, axis: array.tensor.flip(axis),
    np.hstack: lambda like, arrays: _joined(like, arrays, min(1, like.ndim - 1)),
    np.where: lambda like, *three: torch.where(*map(like._own, three)),
    np.zeros: partial(_allocated, torch.zeros),
}
