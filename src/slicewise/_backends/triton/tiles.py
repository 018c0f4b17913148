"""Exact sums and gradients in one kernel: distances, the formula and the weighted sum."""

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from slicewise._backends.cpu.distances import DIRECT_DIMENSIONS
from slicewise._backends.cpu.formulas import encode
from slicewise._backends.torch.blocks import middle_row
from slicewise._backends.triton.formulas import evaluate, flat_square
from slicewise._backends.triton.products import (
    PRECISION,
    SMALLEST_SIDE,
    launch,
    packed,
    products,
    rows_from,
)
from slicewise._core.device_arrays import as_tensor
from slicewise.kernels.formula import Formula, Shape

# |x|² + |y|² − 2 x·y loses five bits below this share of |y|².
CANCELLATION = tl.constexpr(2.0**-5)
# A program keeps its targets' whole gradients in registers.
MOST_GRADIENT_DIMENSIONS = 128
# With few targets the sources are shared out too, up to about this many programs. The number does
# not depend on the device, so neither does the order of the sum.
FEWEST_PROGRAMS = 1024


@triton.jit
def _gaps(
    x: tl.tensor,
    sources: tl.tensor,
    y: tl.tensor,
    targets: tl.tensor,
    dim: tl.tensor,
    axis: tl.tensor,
) -> tl.tensor:
    return tl.load(y + targets * dim + axis)[:, None] - tl.load(x + sources * dim + axis)[None, :]


@triton.jit
def _squares_by_differences(
    x: tl.tensor, sources: tl.tensor, y: tl.tensor, targets: tl.tensor, dim: tl.tensor
) -> tl.tensor:
    squares = tl.zeros((targets.shape[0], sources.shape[0]), tl.float32)
    for axis in range(dim):
        gaps = _gaps(x, sources, y, targets, dim, axis)
        squares += gaps * gaps
    return squares


@triton.jit
def _gradients_by_differences(
    pulls: tl.tensor,
    x: tl.tensor,
    sources: tl.tensor,
    y: tl.tensor,
    targets: tl.tensor,
    dim: tl.tensor,
    entries: tl.tensor,
) -> tl.tensor:
    sums = tl.zeros((targets.shape[0], entries.shape[0]), tl.float32)
    for axis in range(dim):
        own = tl.sum(pulls * _gaps(x, sources, y, targets, dim, axis), 1)
        sums = tl.where(entries[None, :] == axis, own[:, None], sums)
    return sums


@triton.jit(do_not_specialize=["source_count", "target_count", "columns", "run"])
def sum_tiles(
    x: tl.tensor,
    y: tl.tensor,
    centred_x: tl.tensor,
    centred_y: tl.tensor,
    x_norms: tl.tensor,
    y_norms: tl.tensor,
    weights: tl.tensor,
    parameters: tl.tensor,
    out: tl.tensor,
    nearest: tl.tensor,
    flat: tl.tensor,
    source_count: tl.tensor,
    target_count: tl.tensor,
    dim: tl.tensor,
    columns: tl.tensor,
    run: tl.tensor,
    SHAPE: tl.constexpr,
    SPLIT: tl.constexpr,
    DIRECT: tl.constexpr,
    GRADIENT: tl.constexpr,
    NEAREST: tl.constexpr,
    WIDTH: tl.constexpr,
    ENTRIES: tl.constexpr,
    TARGETS: tl.constexpr,
    SOURCES: tl.constexpr,
) -> None:
    """Sum one run of sources at one block of targets, for `ENTRIES` columns or one's gradient."""
    program = tl.program_id(0).to(tl.int64)
    target_blocks, runs = tl.cdiv(target_count, TARGETS), tl.cdiv(source_count, run)
    own_run, group = program // target_blocks % runs, program // target_blocks // runs
    targets, wanted = rows_from(program % target_blocks * TARGETS, target_count, TARGETS)
    entries = tl.arange(0, ENTRIES)
    own_columns = group * ENTRIES + entries
    norms = tl.load(y_norms + targets)
    limits = norms * CANCELLATION - flat
    # A wide, smooth kernel cannot feel the cancellation, and then no tile is searched for it.
    wary = tl.max(limits, 0) >= 0
    totals = tl.zeros((TARGETS, ENTRIES), tl.float64)
    least = tl.full((TARGETS,), float("inf"), tl.float32)
    for first in range(own_run * run, tl.minimum((own_run + 1) * run, source_count), SOURCES):
        sources, present = rows_from(first, source_count, SOURCES)
        if DIRECT:
            cancels = True
            squares = _squares_by_differences(x, sources, y, targets, dim)
        else:
            squares = norms[:, None] + tl.load(x_norms + sources)[None, :]
            squares -= 2 * products(centred_y, targets, centred_x, sources, WIDTH)
            squares = tl.maximum(squares, 0.0)
            cancels = wary
            if wary:
                cancels = tl.max(limits - tl.min(squares, 1), 0) >= 0
                if cancels:
                    squares = _squares_by_differences(x, sources, y, targets, dim)
        if NEAREST:
            least = tl.minimum(least, tl.min(squares, 1))
        values = evaluate(squares, parameters, SHAPE, SPLIT)
        if GRADIENT:
            pulls = values * tl.load(weights + sources * columns + group, present, 0.0)[None, :]
            if cancels:
                sums = _gradients_by_differences(pulls, x, sources, y, targets, dim, entries)
            else:
                inside = entries[None, :] < WIDTH
                own = tl.load(centred_y + targets[:, None] * WIDTH + entries[None, :], inside, 0.0)
                at = tl.load(centred_x + sources[:, None] * WIDTH + entries[None, :], inside, 0.0)
                sums = own * tl.sum(pulls, 1)[:, None] - tl.dot(
                    pulls, at, input_precision=PRECISION
                )
        elif ENTRIES == 1:
            column = tl.load(weights + sources, present, 0.0)
            sums = tl.sum(values * column[None, :], 1)[:, None]
        else:
            places = weights + sources[:, None] * columns + own_columns[None, :]
            block = tl.load(places, present[:, None] & (own_columns[None, :] < columns), 0.0)
            sums = tl.dot(values, block, input_precision=PRECISION)
        totals += sums.to(tl.float64)
    rows = own_run * target_count + targets
    if GRADIENT:
        slopes = out + (rows[:, None] * columns + group) * dim + entries[None, :]
        tl.store(slopes, totals, wanted[:, None] & (entries[None, :] < dim))
    else:
        results = out + rows[:, None] * columns + own_columns[None, :]
        tl.store(results, totals, wanted[:, None] & (own_columns[None, :] < columns))
    if NEAREST and group == 0:
        tl.store(nearest + rows, least, wanted)


def serves(formula: Formula, dim: int, gradient: bool) -> bool:
    return formula.shape < Shape.TABLE and not (gradient and dim > MOST_GRADIENT_DIMENSIONS)


def tile_sums(
    formula: Formula, x: Tensor, y: Tensor, weights: Tensor, gradient: bool, nearest: Tensor | None
) -> Tensor:
    (sources, dim), targets, columns = x.shape, len(y), weights.shape[1]
    if gradient:
        entries, groups = max(triton.next_power_of_2(dim), SMALLEST_SIDE), columns
    else:
        entries, groups = 1 if columns == 1 else SMALLEST_SIDE, triton.cdiv(columns, SMALLEST_SIDE)
    block, step = (128 if entries <= 32 else 64), (32 if gradient else 64)
    programs = triton.cdiv(targets, block) * groups
    run = step * triton.cdiv(sources, step * max(1, FEWEST_PROGRAMS // programs))
    runs, centre = triton.cdiv(sources, run), middle_row(y)
    centred = [packed(points - centre) for points in (x, y)]
    out = weights.new_empty((runs, targets, columns, *[dim][:gradient]))
    least = x.new_empty((runs, 1 if nearest is None else targets))
    with np.errstate(over="ignore", under="ignore"):
        parameters = encode(formula, np.dtype(np.float32))[0]
    launch(
        sum_tiles,
        programs * runs,
        *(x.contiguous(), y.contiguous(), *centred, *(own.square().sum(1) for own in centred)),
        *(weights.float().contiguous(), as_tensor(parameters, x.device), out, least),
        *(min(flat_square(formula), 1e30), sources, targets, dim, columns, run),
        SHAPE=int(formula.shape),
        SPLIT=formula.split is not None,
        DIRECT=dim <= DIRECT_DIMENSIONS,
        GRADIENT=gradient,
        NEAREST=nearest is not None,
        WIDTH=centred[0].shape[1],
        ENTRIES=entries,
        TARGETS=block,
        SOURCES=step,
    )
    if nearest is not None:
        torch.minimum(nearest, least.amin(0), out=nearest)
    return out[0] if runs == 1 else out.sum(0)
