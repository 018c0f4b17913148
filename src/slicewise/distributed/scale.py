"""A kernel's default scale: the very number that the same rows would get in memory.

That comes from the rows at even quantiles along one line. Counting narrows down where they lie.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from slicewise._core.types import Floats, Indices
from slicewise.distributed.blocks import Block
from slicewise.distributed.rows import Rows
from slicewise.distributed.survey import Held, Survey
from slicewise.sums.defaults import Pool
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


def _below(edges: Floats, block: Block) -> Floats:
    """Return the number and the weight of the rows below each edge."""
    keys, weights = _keys(block.points), block.weights[:, 0]
    if np.ptp(weights) == 0:
        return np.outer([1, weights[0]], np.searchsorted(np.sort(keys), edges))
    order = np.argsort(keys)
    counts = np.searchsorted(keys[order], edges)
    return np.stack([counts, np.append(0, np.cumsum(weights[order]))[counts]])


def _distinct(block: Block) -> Block:
    """Keep one row for each key, weighing as much as all of them."""
    _, places, groups = np.unique(_keys(block.points), return_index=True, return_inverse=True)
    weights = np.bincount(groups, block.weights[:, 0], len(places)).astype(np.float64)
    return Block(block.points[places], weights[:, None], block.rows[places])


def _inside(lows: Floats, highs: Floats, block: Block) -> Block:
    keys = _keys(block.points)
    cells = np.searchsorted(lows, keys, side="right") - 1
    return _distinct(block[(cells >= 0) & (keys < highs[cells])])


def _quantile_rows(rows: Rows, sample: Floats, levels: Floats) -> Floats:
    """Return the rows at which the running sum of the weights passes these levels."""
    before = np.full(len(levels), np.inf)
    edges = np.unique(np.append(_keys(sample), [-np.inf, np.inf]))
    while True:
        ranks, below = rows.total(partial(_below, edges))
        cells, owners = np.unique(np.searchsorted(below, levels, "right") - 1, return_inverse=True)
        lows, highs, counts = edges[cells], edges[cells + 1], np.diff(ranks)[cells]
        # Cells of equal rows do not shrink, and need not.
        if counts.mean() <= ROWS_A_CELL or np.all(2 * counts[owners] > before):
            break
        before, bounded = counts[owners], np.isfinite(highs - lows)
        cuts = np.linspace(lows[bounded], highs[bounded], CUTS)
        edges = np.unique(np.concatenate([cuts.ravel(), lows, highs]))
    found = rows.total(partial(_inside, lows, highs), lambda first, later: _distinct(first + later))
    masses = np.diff(below)[cells]
    places = levels + (np.cumsum(masses) - masses - below[cells])[owners]
    chosen: Indices = np.searchsorted(np.cumsum(found.weights)[:-1], places, "right")
    return found[chosen].points


def _unweighted(block: Block) -> Block:
    return replace(block, weights=np.ones((len(block), 1)))


def _is_uneven(rows: Rows) -> bool:
    if rows.weight_naming is None:
        return False
    return bool(np.ptp(rows.total(lambda block: [block.weights.min(), block.weights.max()])))


@dataclass(frozen=True, eq=False, kw_only=True)
class ChunkedPool(Pool):
    """`points` are those that are held. The scale follows the weights of a divergence's `sides`."""

    held: Held
    sides: Sequence[Survey] = ()

    def median(self) -> float:
        if self.held.rest is None:
            return super().median()
        levels = even_ranks(len(self.held.rows), MEDIAN_ROWS) + 0.5
        return median_among(self._rows_at(self.held.rows.then(_unweighted), levels), [self.points])

    def weighted_median(self) -> float:
        if not any(_is_uneven(side.rows) for side in self.sides):
            return 0.0
        x, y = (side.scaled(len(side.rows)).rows for side in self.sides)
        levels = (np.arange(MEDIAN_ROWS) + 0.5) / MEDIAN_ROWS * len(x + y)
        return median_distance(self._rows_at(x + y, levels))

    def _rows_at(self, rows: Rows, levels: Floats) -> Floats:
        return _quantile_rows(rows, self.points, levels).astype(self.points.dtype)
