"""Maps whole samples to slices and derivatives back, on threads and in bounded memory.

Everything on a line is float64: float32 projections would blur tight clusters that lie far apart.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self, TypeVar

import numpy as np

from slicewise._backends.cpu.sorting import Order, sort_in_place, sort_with_order
from slicewise._core.threads import blocks, run_jobs
from slicewise._core.types import Floats
from slicewise.divergences.line_metric import Lines
from slicewise.slices.families import Linear, SliceFamily

Result = TypeVar("Result")

# Slice values held at once, unless the samples are so large that a few slices exceed it.
ROUND_VALUES = 2**22
# Slice values that one job sorts, and numbers that one job's block of points spreads into.
LINE_JOB_VALUES = 2**16
BLOCK_VALUES = 2**18
# Data nearer to the origin than this many spreads loses too few digits to be worth centring.
FAR_FROM_ORIGIN = 16


@dataclass(frozen=True, eq=False)
class Projector:
    """A fitted family, and the point from which it measures if that is not the origin."""

    family: SliceFamily
    origin: Floats | None = None

    @classmethod
    def of(cls, family: SliceFamily, samples: Sequence[Floats], *, may_shift: bool) -> Self:
        """Fit the family. `may_shift` says that a constant added on a slice changes nothing."""
        origin = None
        if may_shift and type(family) is Linear:
            rows = np.sort(samples[0][:: len(samples[0]) // 16 + 1], axis=0).astype(np.float64)
            low, middle, high = (rows[len(rows) * quarter // 4] for quarter in (1, 2, 3))
            if np.abs(middle).max() > FAR_FROM_ORIGIN * (high - low).max():
                origin = middle
        return cls(family.fitted(*samples), origin)

    def each_block(
        self,
        points: Floats,
        parameters: Floats,
        work: Callable[[slice, Floats], Result],
        collect: Callable[[slice, Result], object] | None = None,
    ) -> None:
        """Call work(rows, their points in float64) in parallel, and collect in order."""

        def job(rows: slice) -> Result:
            if self.origin is None:
                return work(rows, points[rows].astype(np.float64, copy=False))
            return work(rows, points[rows] - self.origin)

        size = max(32, BLOCK_VALUES // sum(parameters.shape))
        run_jobs(job, blocks(len(points), size), collect)

    def project(self, points: Floats, parameters: Floats, out: Floats | None = None) -> Floats:
        """Return the (slices, points) values."""
        values = np.empty((len(parameters), len(points))) if out is None else out
        self.each_block(
            points,
            parameters,
            lambda rows, block: self.family.project(block, parameters, values[:, rows]),
        )
        return values

    def add_point_gradient(
        self, points: Floats, parameters: Floats, slopes: Floats, total: Floats
    ) -> None:
        """Add to `total` the gradient in the points that derivatives in the slice values give."""

        def work(rows: slice, block: Floats) -> None:
            total[rows] += self.family.pull_back_to_points(block, parameters, slopes[:, rows])

        self.each_block(points, parameters, work)

    def parameter_gradient(self, points: Floats, parameters: Floats, slopes: Floats) -> Floats:
        """Return the gradient in the parameters that derivatives in the slice values give."""
        total = np.zeros(parameters.shape)

        def work(rows: slice, block: Floats) -> Floats:
            return self.family.pull_back_to_parameters(block, parameters, slopes[:, rows])

        self.each_block(points, parameters, work, lambda _, part: np.add(total, part, out=total))
        return total


def rounds(slices: int, points: int, dim: int) -> list[slice]:
    """Cut the slices into runs whose values fit in memory together."""
    # Each round reads all points, which must not take longer than sorting.
    most = max(ROUND_VALUES // points, min(dim // 2 + 1, 64))
    return blocks(slices, -(-slices // -(-slices // most)))


def line_jobs(lines: int, points: int) -> list[slice]:
    return blocks(lines, max(1, LINE_JOB_VALUES // points))


def sorted_lines(values: Floats, weights: Floats | None) -> Lines:
    """Sort values that are not needed again."""
    if weights is not None:
        return lines_with_order(values, weights)[0]
    sort_in_place(values)
    return Lines(values)


def lines_with_order(values: Floats, weights: Floats | None) -> tuple[Lines, Order]:
    ordered, order = sort_with_order(values)
    return Lines(ordered, None if weights is None else weights.take(order)), order
