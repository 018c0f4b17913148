"""Projecting with spreading, and projecting with reading back, each in one kernel."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from slicewise._backends.torch.lines import Lines
from slicewise._backends.triton.products import launch, packed, products, rows_from

POINTS_AT_ONCE, LINES_AT_ONCE = tl.constexpr(128), tl.constexpr(32)
COUNTS = ["point_count", "line_count", "nodes", "columns"]


@triton.jit
def _cells(
    points: tl.tensor,
    rows: tl.tensor,
    directions: tl.tensor,
    shifts: tl.tensor,
    lines: tl.tensor,
    end: tl.tensor,
    WIDTH: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    """Return the (points, lines) nodes below the points, and how far past them they lie."""
    places = products(points, rows, directions, lines, WIDTH) + tl.load(shifts + lines)[None, :]
    # Written so that not even a NaN leads off the grid.
    places = tl.minimum(tl.where(places > 0, places, 0.0), end)
    cells = places.to(tl.int32)
    return cells, places - cells.to(tl.float32)


@triton.jit(do_not_specialize=COUNTS)
def spread_points(
    points: tl.tensor,
    directions: tl.tensor,
    shifts: tl.tensor,
    end: tl.tensor,
    point_count: tl.tensor,
    line_count: tl.tensor,
    nodes: tl.tensor,
    counts: tl.tensor,
    grids: tl.tensor,
    columns: tl.tensor,
    WIDTH: tl.constexpr,
    ROUNDED: tl.constexpr,
) -> None:
    """Add one block of points to all grids. They hold integers, so the order does not matter."""
    first = tl.program_id(0).to(tl.int64) * POINTS_AT_ONCE
    rows, present = rows_from(first, point_count, POINTS_AT_ONCE)
    for start in range(0, line_count, LINES_AT_ONCE):
        lines, drawn = rows_from(start, line_count, LINES_AT_ONCE)
        cells, fractions = _cells(points, rows, directions, shifts, lines, end, WIDTH)
        wanted = present[:, None] & drawn[None, :]
        for column in range(columns):
            count = tl.load(counts + rows * columns + column)[:, None]
            below = grids + (lines[None, :] + column * line_count) * nodes + cells
            if ROUNDED:
                tl.atomic_add(below, tl.broadcast_to(count, cells.shape), wanted, "relaxed")
            else:
                right = (count.to(tl.float32) * fractions).to(tl.int64)
                tl.atomic_add(below, count - right, wanted, "relaxed")
                tl.atomic_add(below + 1, right, wanted, "relaxed")


@triton.jit(do_not_specialize=COUNTS[:3])
def read_points(
    points: tl.tensor,
    directions: tl.tensor,
    shifts: tl.tensor,
    end: tl.tensor,
    point_count: tl.tensor,
    line_count: tl.tensor,
    nodes: tl.tensor,
    grids: tl.tensor,
    out: tl.tensor,
    WIDTH: tl.constexpr,
    SUMMED: tl.constexpr,
) -> None:
    """Interpolate all lines of one column at one block of points."""
    first = tl.program_id(0).to(tl.int64) * POINTS_AT_ONCE
    rows, present = rows_from(first, point_count, POINTS_AT_ONCE)
    totals = tl.zeros((POINTS_AT_ONCE,), tl.float64)
    for start in range(0, line_count, LINES_AT_ONCE):
        lines, drawn = rows_from(start, line_count, LINES_AT_ONCE)
        cells, fractions = _cells(points, rows, directions, shifts, lines, end, WIDTH)
        below = grids + lines[None, :] * nodes + cells
        left = tl.load(below)
        values = left + fractions * (tl.load(below + 1) - left)
        if SUMMED:
            totals += tl.sum(tl.where(drawn[None, :], values, 0.0), 1).to(tl.float64)
        else:
            places = out + lines[None, :] * point_count + rows[:, None]
            tl.store(places, values.to(tl.float64), present[:, None] & drawn[None, :])
    if SUMMED:
        tl.store(out + rows, totals, present)


def _launch(kernel: Any, lines: Lines, points: Tensor, *arguments: Any, **options: Any) -> None:
    centred = packed(points - lines.centre)
    launch(
        kernel,
        triton.cdiv(len(points), POINTS_AT_ONCE.value),
        *(centred, packed(lines.directions), lines.shifts.float(), lines.end),
        *(len(points), len(lines.shifts), lines.nodes, *arguments),
        WIDTH=centred.shape[1],
        **options,
    )


def spread(lines: Lines, points: Tensor, counts: Tensor, grids: Tensor) -> None:
    """Add (columns, points) weights, which are counted in units, to integer grids."""
    rows = counts.T.round().long().contiguous()
    _launch(spread_points, lines, points, rows, grids, len(counts), ROUNDED=lines.rounded)


def read(lines: Lines, points: Tensor, grids: Tensor, summed: bool) -> Tensor:
    """Return one column's (lines, points) values, or their sum as a single line."""
    out = points.new_empty((1 if summed else len(grids), len(points)), dtype=torch.float64)
    _launch(read_points, lines, points, grids.float().contiguous(), out, SUMMED=summed)
    return out
