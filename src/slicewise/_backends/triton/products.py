"""Products of rows on tensor cores, at about the accuracy of float32."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.nn.functional import pad

# `tl.dot` defaults to TF32, which has 11 bits. Three such products give about 21.
PRECISION = tl.constexpr("tf32x3")
# The sides of a product on tensor cores are at least this long.
SMALLEST_SIDE = 16
DEPTH_STEP = tl.constexpr(32)
# With fewer warps, a tile does not fit in their registers.
SETTINGS = {"num_warps": 8, "num_stages": 2, "enable_fp_fusion": True}


def packed(rows: Tensor) -> Tensor:
    """Return float32 rows with zeros appended, up to a width that `products` takes."""
    step = SMALLEST_SIDE if rows.shape[1] <= SMALLEST_SIDE else DEPTH_STEP.value
    return pad(rows.float(), (0, -rows.shape[1] % step)).contiguous()


def launch(kernel: Any, programs: int, first: Tensor, *arguments: Any, **options: Any) -> None:
    # Triton runs on the current device, wherever its arguments are.
    with torch.cuda.device_of(first):  # type: ignore[no-untyped-call]
        kernel[(programs,)](first, *arguments, **options, **SETTINGS)


@triton.jit
def rows_from(
    first: tl.tensor, count: tl.tensor, BLOCK: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """Return a block's row numbers, and which exist. Past the end the last row repeats."""
    rows = first + tl.arange(0, BLOCK).to(tl.int64)
    return tl.minimum(rows, count - 1), rows < count


@triton.jit
def products(
    left: tl.tensor, rows: tl.tensor, right: tl.tensor, columns: tl.tensor, WIDTH: tl.constexpr
) -> tl.tensor:
    """Return left[rows] @ right[columns].T for two packed arrays."""
    STEP: tl.constexpr = min(WIDTH, DEPTH_STEP)
    axes = tl.arange(0, STEP)
    total = tl.zeros((rows.shape[0], columns.shape[0]), tl.float32)
    for start in range(0, WIDTH, STEP):
        own = tl.load(left + rows[:, None] * WIDTH + (start + axes)[None, :])
        other = tl.load(right + columns[None, :] * WIDTH + (start + axes)[:, None])
        # Tensor cores truncate as they add, so a long sum is kept outside of them.
        total += tl.dot(own, other, input_precision=PRECISION)
    return total
