"""The lengths in two samples from which steps and bandwidths are taken."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from slicewise._backends.cpu.pairs import pair_matrix
from slicewise._core.types import Floats
from slicewise.divergences.samples import Samples
from slicewise.divergences.sliced import Sliced
from slicewise.kernels.formula import DISTANCE
from slicewise.slices.rules import directions
from slicewise.sums.geometry import spread_rows

# Lengths need only be right to within a few tenths.
ROWS, PROBES, LINES = 1024, 64, 8
LEVELS = np.linspace(0.05, 0.95, 19)
# Particles are far off once they are this many of the target's radii from its middle.
FAR = 4


def some_rows(points: Floats, most: int = ROWS) -> Floats:
    rows = points if len(points) <= most else points[spread_rows(len(points), most)]
    return rows.astype(np.float64)


def positive_median(values: Floats) -> float:
    """Return the median of the values above 0, or 0 if there is none."""
    positive = values[values > 0]
    return float(np.median(positive)) if positive.size else 0.0


def column_spreads(points: Floats) -> Floats:
    """Return each column's typical distance from its median. It is 0 only for a constant one."""
    columns = np.ascontiguousarray(some_rows(points).T)
    middles = np.sort(columns)[:, columns.shape[1] // 2, None]
    offsets = np.sort(np.abs(columns - middles))
    places = ((offsets == 0).sum(axis=1) + offsets.shape[1] - 1) // 2
    spreads: Floats = offsets[np.arange(len(offsets)), places]
    if not spreads.all():
        spreads[spreads == 0] = np.ptp(points[:, spreads == 0], axis=0)
    return spreads


@dataclass(frozen=True, eq=False)
class Scales:
    """Lengths of particles `x` and a target `y`, at the start of a flow."""

    samples: Samples

    @cached_property
    def rows(self) -> tuple[Floats, Floats]:
        return some_rows(self.samples.x), some_rows(self.samples.y)

    @cached_property
    def columns(self) -> Floats:
        return column_spreads(self.samples.y)

    @cached_property
    def finest(self) -> float:
        """The spread of the target's narrowest column that varies."""
        varying = self.columns[self.columns > 0]
        return float(varying.min()) if varying.size else self.extent

    @cached_property
    def extent(self) -> float:
        """The diagonal of a box that holds both samples."""
        x, y = self.samples.x, self.samples.y
        high = np.maximum(x.max(axis=0), y.max(axis=0), dtype=np.float64)
        return float(np.linalg.norm(high - np.minimum(x.min(axis=0), y.min(axis=0))))

    @cached_property
    def spacing(self) -> float:
        """The distance between neighbours, once the particles lie like the target."""
        rows = some_rows(self.samples.y, max(2, min(len(self.samples.x), 8 * ROWS)))
        distances = pair_matrix(DISTANCE, rows, some_rows(rows, PROBES))
        nearest = np.where(distances > 0, distances, math.inf).min(axis=1)
        return positive_median(nearest[nearest < math.inf]) or 1e-3 * self.gap

    @cached_property
    def gap(self) -> float:
        """How far a typical particle has to go, as far as neighbours and a few slices show."""
        x, y = self.rows
        lines = directions(LINES, x.shape[1], rule="orthogonal", rng=0)
        first, second = (np.quantile((rows - y[0]) @ lines.T, LEVELS, axis=0) for rows in (x, y))
        sliced = math.sqrt(x.shape[1] * float(np.mean((first - second) ** 2)))
        # A line that happens to follow the data overstates it, beyond what random partners travel.
        blind = math.sqrt(np.sum((x.mean(axis=0) - y.mean(axis=0)) ** 2 + x.var(0) + y.var(0)))
        nearest = pair_matrix(DISTANCE, y, some_rows(x, PROBES)).min(axis=1)
        gap = max(min(sliced, blind), float(np.median(nearest)))
        if gap and self.samples.x_weights is None and self.samples.y_weights is None:
            return gap
        # The difference may lie in the weights, or in a few rows that were not looked at.
        whole = Sliced(slices=lines)._value(self.samples, np.random.default_rng(0))
        return max(gap, math.sqrt(x.shape[1]) * whole)

    def brought_near(self) -> Floats | None:
        """Return far-off particles shifted onto the target, and shrunk to its spread."""
        x_middle, y_middle = (np.median(rows, axis=0) for rows in self.rows)
        away, radius = (np.linalg.norm(rows - y_middle, axis=1) for rows in self.rows)
        if np.median(away) <= FAR * radius.max():
            return None
        own = column_spreads(self.samples.x)
        shares = np.divide(self.columns, own, out=np.ones(len(own)), where=own > self.columns)
        near: Floats = y_middle + (self.samples.x - x_middle) * shares
        return near
