"""Where a tensor's points are worked on, and the few ways between a device and the host.

Points that stay on a device, and whatever is as large as they are, travel through the engine as a
`DeviceArray`. It acts as a NumPy array, so annotations call it `Floats` too. It never turns into
one unasked: what the host needs is fetched with `to_host`. This module does not import torch.
"""

import os
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from slicewise._core.errors import check_choice
from slicewise._core.types import Floats

SWITCH = "SLICEWISE_BACKEND"
BACKENDS = ("auto", "numba", "torch", "triton")
# Blocks that suit a processor's cache are this many times too small to keep a device busy.
WIDENING = 64


class OnDevice(ABC):
    """What code that must not import torch can know of a `DeviceArray`."""

    tensor: Any

    @abstractmethod
    def fetched(self) -> NDArray[Any]:
        """Return the numbers on the host."""

    @abstractmethod
    def placed(self, array: NDArray[Any]) -> Any:
        """Return an array on the same device as this one."""


def backend(device_type: str) -> str:
    """Return the primitives that serve tensors on a type of device. Numba's run on the host."""
    chosen = check_choice(SWITCH, os.environ.get(SWITCH) or "auto", BACKENDS)
    # Apple's GPUs have no float64, without which the contract cannot be kept.
    if device_type == "mps":
        return "numba"
    if chosen == "auto":
        return "torch" if device_type == "cuda" else "numba"
    return chosen


def on_device(array: object) -> bool:
    return type(array) is not np.ndarray and isinstance(array, OnDevice)


def to_host(array: Floats) -> Floats:
    held: Any = array
    fetched: Floats = held.fetched() if on_device(array) else array
    return fetched


def beside(array: Floats, other: Floats) -> Floats:
    """Return `array` on the device of `other`, if that is on one."""
    held: Any = other
    placed: Floats = held.placed(array) if on_device(other) else array
    return placed


def as_type(array: Floats, dtype: DTypeLike) -> Floats:
    """Return a C-ordered array of this type, wherever it is. Nothing is copied without need."""
    return np.asarray(array, dtype, "C", like=array if on_device(array) else None)


def widened(size: int, points: Floats) -> int:
    """Return the size of a block of work on these points, given the size for the host."""
    return size * WIDENING if on_device(points) else size
