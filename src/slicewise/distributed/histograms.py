"""A sample on several lines as fine histograms, which merge over chunks.

Each cell keeps its mass, its mean and its two extreme values. So ties, gaps and single far rows are
exact, and between them the quantile function is taken to be linear.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from slicewise._backends.cpu.binning import add_to_histograms, edge_index
from slicewise._core.threads import blocks, run_jobs
from slicewise._core.types import Floats
from slicewise.divergences.line_metric import Lines

# Past this quantile of a sample, cells grow geometrically, for the rows that it did not hold.
TAIL, TAIL_SHARE = 0.001, 8
LINES_AT_ONCE = 16


def cell_edges(ordered: Floats, cells: int) -> Floats:
    """Return edges for a sorted sample: some at even ranks, some where its gaps are wide."""
    roots = np.sqrt(np.diff(ordered))
    along = np.append(0, np.cumsum(roots / (roots.sum() or 1.0) + 1 / len(roots)))
    tails = cells // TAIL_SHARE
    inner = np.interp(np.linspace(0, along[-1], cells - 2 * tails - 1), along, ordered)
    low, high = ordered[int(TAIL * len(ordered))], ordered[-1 - int(TAIL * len(ordered))]
    beyond = (high - low) * np.geomspace(2e-3, 50, tails)
    return np.sort(np.concatenate([low - beyond, inner, high + beyond]))


@dataclass(frozen=True, eq=False)
class Histograms:
    """Each field is (lines, cells)."""

    mass: Floats
    moment: Floats
    low: Floats
    high: Floats

    @classmethod
    def of(cls, edges: Floats, parts: Iterable[tuple[Floats, Floats]]) -> "Histograms":
        """Count some rows at a time, given their (lines, rows) values and their weights."""
        index, cells = edge_index(edges), np.empty((len(edges), edges.shape[1] + 1, 4))
        cells[:] = 0, 0, np.inf, -np.inf

        def count(values: Floats, weights: Floats, lines: slice) -> None:
            add_to_histograms(values[lines], weights, [own[lines] for own in index], cells[lines])

        for values, weights in parts:
            run_jobs(partial(count, values, weights), blocks(len(edges), LINES_AT_ONCE))
        return cls(*np.moveaxis(cells, 2, 0))

    def __add__(self, other: "Histograms") -> "Histograms":
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        return Histograms(self.mass + other.mass, self.moment + other.moment, low, high)

    def coarser(self) -> "Histograms":
        """Return what half as many cells give. The change bounds the error of these."""
        even, odd = ([field[:, first::2] for field in vars(self).values()] for first in (0, 1))
        return Histograms(*even) + Histograms(*odd)

    def straightened(self) -> "Histograms":
        """Return what the cells' ends give without their means.

        Near copies differ from row to row, so no number of cells resolves them, and halving the
        cells need not show that. This does.
        """
        low, high = (np.where(self.mass > 0, end, 0) for end in (self.low, self.high))
        return replace(self, moment=self.mass * (low + high) / 2)

    def quantiles(self, line: int) -> tuple[Floats, Floats]:
        """Return the levels and the values at the corners of one line's quantile function."""
        filled = self.mass[line] > 0
        mass, moment, low, high = (field[line, filled] for field in vars(self).values())
        ends = np.cumsum(mass)
        starts, mean = np.append(0, ends[:-1]), np.clip(moment / mass, low, high)
        # A corner at this share of the cell gives it the right mean.
        share = (high - mean) / np.where(high > low, high - low, 1)
        levels = np.column_stack([starts, np.minimum(starts + share * mass, ends), ends])
        return levels.ravel() / ends[-1], np.column_stack([low, mean, high]).ravel()


def on_shared_levels(*quantiles: tuple[Floats, Floats]) -> list[Lines]:
    """Return both samples as points that match one to one, which is all that transport sees."""
    levels = np.unique(np.concatenate([own for own, _ in quantiles]))
    # Levels that differ by rounding alone would move a sliver of mass across a gap in the data.
    levels = levels[np.append(True, np.diff(levels) > 1e-14)]
    middles, masses = (levels[:-1] + levels[1:]) / 2, np.diff(levels)[None]
    return [Lines(np.interp(middles, *own)[None], masses) for own in quantiles]


def on_shared_places(*quantiles: tuple[Floats, Floats]) -> list[Lines]:
    """Return both samples as masses at the same places, so that their CDFs step together."""
    values = np.concatenate([own for _, own in quantiles])
    # The mass of a tie lies between a value and the number just below it.
    ties = values[1:][np.diff(values) == 0]
    places = np.unique(
        np.concatenate([values, np.nextafter(np.append(ties, values.min()), -np.inf)])
    )
    middles = (places[:-1] + np.diff(places) / 2)[None]
    below = (np.interp(places, own, levels, left=0) for levels, own in quantiles)
    return [Lines(middles, np.maximum(np.diff(levels), 0)[None]) for levels in below]
