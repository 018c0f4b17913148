"""A kernel's default scale: the very number that the same rows would get in memory.

That comes from the rows at even ranks along one line. Counting narrows down where they lie.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from slicewise._core.types import Floats, Indices
from slicewise.distributed.blocks import Block
from slicewise.distributed.rows import Rows
from slicewise.distributed.survey import Held
from slicewise.kernels import Kernel, NonRadialKernel
from slicewise.sums.geometry import (
    MEDIAN_ROWS,
    even_ranks,
    median_among,
    median_distance,
    ranking_line,
)

# Each count cuts the cells that hold a wanted row into this many, until they hold few enough rows.
CUTS, ROWS_A_CELL = 128, 16


def _keys(points: Floats) -> Floats:
    # Unlike a matrix product, this gives a row the same bits wherever it stands.
    keys: Floats = np.einsum("nd,d->n", points, ranking_line(points.shape[1]))
    return keys


def _below(edges: Floats, block: Block) -> Indices:
    return np.searchsorted(np.sort(_keys(block.points)), edges)


def _distinct(block: Block) -> Block:
    """Keep one row for each key, weighing as much as all of them."""
    _, places, groups = np.unique(_keys(block.points), return_index=True, return_inverse=True)
    weights = np.bincount(groups, block.weights[:, 0], len(places)).astype(np.float64)
    return Block(block.points[places], weights[:, None], block.rows[places])


def _inside(lows: Floats, highs: Floats, block: Block) -> Block:
    keys = _keys(block.points)
    cells = np.searchsorted(lows, keys, side="right") - 1
    found = block[(cells >= 0) & (keys < highs[cells])]
    return _distinct(Block(found.points, np.ones((len(found), 1)), found.rows))


def _quantile_rows(rows: Rows, sample: Floats) -> Floats:
    ranks, before = even_ranks(len(rows), MEDIAN_ROWS), np.full(MEDIAN_ROWS, np.inf)
    edges = np.unique(np.append(_keys(sample), [-np.inf, np.inf]))
    while True:
        below = rows.total(partial(_below, edges))
        cells, owners = np.unique(np.searchsorted(below, ranks, "right") - 1, return_inverse=True)
        lows, highs, counts = edges[cells], edges[cells + 1], np.diff(below)[cells]
        # Cells of equal rows do not shrink, and need not.
        if counts.mean() <= ROWS_A_CELL or np.all(2 * counts[owners] > before):
            break
        before, bounded = counts[owners], np.isfinite(highs - lows)
        cuts = np.linspace(lows[bounded], highs[bounded], CUTS)
        edges = np.unique(np.concatenate([cuts.ravel(), lows, highs]))
    found = rows.total(partial(_inside, lows, highs), lambda first, later: _distinct(first + later))
    places = ranks + (np.cumsum(counts) - counts - below[cells])[owners]
    chosen: Indices = np.searchsorted(np.cumsum(found.weights), places, "right")
    return found[chosen].points


def _median_distance(held: Held) -> float:
    if held.rest is None:
        return median_distance(held.points)
    chosen = _quantile_rows(held.rows, held.points).astype(held.points.dtype)
    return median_among(chosen, [held.points])


def fixed_kernel(
    kernel: Kernel | NonRadialKernel,
    held: Held,
    rng: np.random.Generator,
    others: Sequence[Floats] = (),
) -> Kernel | NonRadialKernel:
    """Fill in a kernel's scale or slices. `others` give the scale if all held rows are equal."""
    if isinstance(kernel, NonRadialKernel):
        return kernel.drawn(held.points, rng)
    kernel = kernel.in_dimension(held.rows.dim)
    if not kernel.needs_scale:
        return kernel
    scale = _median_distance(held) or median_distance(held.points, *others)
    return kernel.with_median(scale or 1.0)
