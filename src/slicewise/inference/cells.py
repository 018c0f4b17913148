"""Each coordinate alone: its histogram, and the features that tests draw from it."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from slicewise._backends.cpu.binning import find_cells
from slicewise._core.types import Floats, Indices
from slicewise.inference.rounding import slack

COARSE_CELLS = 8
ROWS_PER_FINE_CELL = 16
# Ranks do not tell how far out a value lies, so these multiples of a column's reach are edges too.
FENCES = np.array([-1024.0, -32, -4, -1, 1, 4, 32, 1024])
# Fewer rows between two fences can show no change, and would only add noise.
FEWEST_OUTLIERS = 4


class Aspect(IntEnum):
    """The ways in which a column is tested. Each is the best test for some kind of change."""

    LOCATION = 0
    SPREAD = 1
    SHAPE = 2
    DETAIL = 3
    OUTLIERS = 4


@dataclass(frozen=True, eq=False)
class Cells:
    """The (d, cells) upper edges, and the number of fences that lie below each cell."""

    edges: Floats
    zones: Indices

    @classmethod
    def of(cls, ordered: Floats, centre: Floats, reach: Floats) -> "Cells":
        """Cut (d, rows) sorted coordinates at quantiles, closer in the tails, and at the fences."""
        dim, rows = ordered.shape
        count = 64 if dim <= 128 else 32 if dim <= 1024 else 16
        levels = np.sin(np.pi / 2 * np.arange(1, count) / count) ** 2
        edges = ordered[:, (levels * (rows - 1)).astype(int)].astype(np.float64)
        # A value that fills several edges gets a cell to itself.
        lowest, edges = np.nextafter(edges - slack(edges), -np.inf), edges + slack(edges)
        repeated = edges[:, :-1] > lowest[:, 1:]
        repeated[:, 1:] &= ~repeated[:, :-1]
        np.copyto(edges[:, :-1], lowest[:, :-1], where=repeated)
        fences = centre[:, None] + reach[:, None] * FENCES
        fences += slack(fences)
        edges = np.concatenate([edges, fences, np.full((dim, 1), np.inf)], axis=1)
        edges = np.ascontiguousarray(np.sort(edges))
        return cls(edges, (fences.T[:, :, None] < edges).sum(axis=0))

    @cached_property
    def _single_edges(self) -> Floats:
        """Rounded down, so that they have the same float32 numbers above them."""
        with np.errstate(over="ignore", under="ignore"):
            single = self.edges.astype(np.float32)
            return np.where(single > self.edges, np.nextafter(single, -np.inf), single)

    def find(self, points: Floats, columns: Indices) -> NDArray[np.uint8]:
        """Return the (columns, rows) cells of some of the points' columns."""
        single = points.dtype == np.float32
        return find_cells(points, columns, self._single_edges if single else self.edges)


def _standardised(scores: Floats, shares: Floats) -> Floats:
    scores = scores - np.vecdot(scores, shares)[:, None]
    deviations = np.sqrt(np.vecdot(scores**2, shares))[:, None]
    standardised: Floats = scores / np.where(deviations > 0, deviations, np.inf)
    return standardised


@dataclass(frozen=True, eq=False)
class CellFeatures:
    """Of each aspect, at most one feature is not 0 in a cell. Its number is −1 if none is."""

    slots: Indices  # (aspects, d, cells)
    values: Floats  # (aspects, d, cells)
    # For each feature:
    coordinates: Indices
    aspects: Indices
    means: Floats

    @classmethod
    def of(cls, cells: Cells, pooled_counts: Floats) -> "CellFeatures":
        """Leave out the features that a coordinate has too few distinct values for."""
        (dim, count), rows = pooled_counts.shape, pooled_counts[0].sum()
        shares, occupied = pooled_counts / rows, pooled_counts > 0
        ranks = (np.cumsum(pooled_counts, axis=1) - pooled_counts / 2) / rows
        fine = int(min(count - len(FENCES), rows // ROWS_PER_FINE_CELL))
        widths = [1, 1, COARSE_CELLS, fine * (fine > 2 * COARSE_CELLS), len(FENCES) + 1]
        aspects = np.repeat(np.arange(len(Aspect)), widths)

        # Wider cells are merged from these, and their indicators scaled to give Pearson's test.
        places = np.zeros((len(Aspect), dim, count), np.intp)
        angles = np.minimum(2 / np.pi * np.arcsin(np.sqrt(ranks)), 1 - 1e-12)
        for aspect in (Aspect.SHAPE, Aspect.DETAIL):
            places[aspect] = angles * widths[aspect]
        places[Aspect.OUTLIERS] = cells.zones
        starts = np.cumsum([0, *widths[:-1]])
        places += (starts[:, None] + len(aspects) * np.arange(dim))[:, :, None]
        inside = occupied & (np.array(widths) > 0)[:, None, None]
        totals = np.bincount(places.ravel(), (inside * shares).ravel(), dim * len(aspects))
        values = (1 / np.sqrt(np.where(totals > 0, totals, np.inf)))[places]
        # Tukey's formula, which is close to a multiple of the normal quantile.
        location = values[Aspect.LOCATION] = _standardised(
            ranks**0.14 - (1 - ranks) ** 0.14, shares
        )
        skew = np.vecdot(location * location, location * shares)[:, None]
        values[Aspect.SPREAD] = _standardised(location * (location - skew), shares)

        totals = totals.reshape(dim, -1)
        kept = rows * totals > np.where(aspects == Aspect.OUTLIERS, FEWEST_OUTLIERS, 1) - 0.5
        kept[:, starts[Aspect.OUTLIERS] + len(FENCES) // 2] = False  # within the reach
        kept &= occupied.sum(axis=1)[:, None] > np.where(aspects == Aspect.LOCATION, 1, 2)
        slots = np.where(inside, (np.cumsum(kept) * kept.ravel() - 1)[places], -1)
        coordinates, own = np.nonzero(kept)
        means = np.sqrt(totals[kept]) * (aspects[own] > Aspect.SPREAD)
        return cls(slots, values, coordinates, aspects[own], means)

    def combined(self, weights: Floats) -> Floats:
        """Return the (d, cells) values of a weighted sum of the features."""
        combined: Floats = np.einsum("adc,adc->dc", np.append(weights, 0)[self.slots], self.values)
        return combined
