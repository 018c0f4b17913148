"""What the torch primitives share: the size of a block, and the way to the Triton kernels."""

from importlib import import_module
from typing import Any

import torch
from torch import Tensor

from slicewise._core.devices import backend
from slicewise._core.extras import require

# The most entries of a temporary, which bounds the memory beyond that of the points.
BLOCK_ENTRIES = 2**24


def fused(name: str, points: Tensor) -> Any:
    """Return a module of Triton kernels for these points, or None. The kernels are float32."""
    if points.dtype != torch.float32 or backend(points.device.type) != "triton":
        return None
    require("triton", "triton")
    return import_module(f"slicewise._backends.triton.{name}")


def rows_at_once(entries: int) -> int:
    """Return how many rows fit in a temporary, if each has this many entries."""
    return max(1, BLOCK_ENTRIES // entries)


def middle_row(points: Tensor) -> Tensor:
    """Return the median of a few rows, which no outlier moves."""
    rows = points[:: len(points) // 64 + 1]
    return rows.sort(dim=0).values[len(rows) // 2]
