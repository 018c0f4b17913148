"""Maps whole samples to slices and derivatives back, on threads and in bounded memory.

Values on a line are float64 by default: float32 would blur tight clusters that lie far apart.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeVar

import numpy as np

from slicewise._backends.cpu.sorting import Order
from slicewise._backends.primitives import sort_values, sort_with_order
from slicewise._core.devices import beside, to_host, widened
from slicewise._core.errors import InputError
from slicewise._core.threads import blocks, run_jobs
from slicewise._core.types import Floats
from slicewise.divergences.line_metric import LineMetric, Lines
from slicewise.slices.families import Linear, SliceFamily, either_way

Result = TypeVar("Result")

# Slice values held at once, unless the samples are so large that a few slices exceed it.
ROUND_VALUES = 2**22
# Slice values that one job sorts, and numbers that one job's block of points spreads into.
LINE_JOB_VALUES = 2**17
BLOCK_VALUES = 2**18
# The most values, or entries of a gradient, that each thread may hold on its own.
SHARE_VALUES = 2**20
# Data nearer to the origin than this many spreads loses too few digits to be worth centring.
FAR_FROM_ORIGIN = 16


@dataclass(frozen=True, eq=False)
class Projector:
    """A fitted family, and the point from which it measures if that is not the origin."""

    family: SliceFamily
    origin: Floats | None = None
    dtype: type[np.floating[Any]] = np.float64

    @classmethod
    def of(cls, family: SliceFamily, samples: Sequence[Floats], *, may_shift: bool) -> Self:
        """Fit the family. `may_shift` says that a constant added on a slice changes nothing."""
        origin = None
        if may_shift and type(family) is Linear:
            rows = to_host(samples[0][:: len(samples[0]) // 16 + 1])
            rows = np.sort(rows, axis=0).astype(np.float64)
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
        """Call work(rows, their points in `dtype`) in parallel, and collect in order."""

        def job(rows: slice) -> Result:
            if self.origin is None:
                return work(rows, points[rows].astype(self.dtype, copy=False))
            return work(rows, points[rows] - self.origin)

        size = max(32, widened(BLOCK_VALUES, points) // sum(parameters.shape))
        run_jobs(job, blocks(len(points), size), collect, on=points)

    def _typed(self, array: Floats) -> Floats:
        return array.astype(self.dtype, copy=False)

    def project(self, points: Floats, parameters: Floats, out: Floats | None = None) -> Floats:
        """Return the (slices, points) values."""
        shape, parameters = (len(parameters), len(points)), self._typed(parameters)
        values = np.empty(shape, self.dtype, like=points) if out is None else out

        def work(rows: slice, block: Floats) -> None:
            self.family.project(block, parameters, values[:, rows])
            if type(self.family) is not Linear and not np.isfinite(values[:, rows]).all():
                raise InputError(f"slices {type(self.family).__name__} gave NaN or infinity")

        self.each_block(points, parameters, work)
        return values

    def add_point_gradient(
        self,
        points: Floats,
        parameters: Floats,
        slopes: Floats,
        total: Floats,
        factors: Floats | None = None,
    ) -> None:
        """Add to `total` the gradient in the points that derivatives in the slice values give.

        Those are first multiplied by each slice's factor, and may be overwritten.
        """
        if factors is not None and self.family.linear_in_parameters:
            parameters, factors = self._typed(parameters * factors[:, None]), None

        def work(rows: slice, block: Floats) -> None:
            if factors is not None:
                slopes[:, rows] *= factors[:, None]
            total[rows] += self.family.pull_back_to_points(block, parameters, slopes[:, rows])

        self.each_block(points, parameters, work)

    def parameter_gradient(self, points: Floats, parameters: Floats, slopes: Floats) -> Floats:
        """Return the gradient in the parameters that derivatives in the slice values give."""
        total = np.zeros(parameters.shape)

        def work(rows: slice, block: Floats) -> Floats:
            own = self._typed(slopes[:, rows])
            return to_host(self.family.pull_back_to_parameters(block, parameters, own))

        self.each_block(points, parameters, work, lambda _, part: np.add(total, part, out=total))
        return total


def ignores_sign(metric: LineMetric, family: SliceFamily) -> bool:
    """Whether θ and −θ are known to give the same distance."""
    return family.linear_in_parameters and metric.invariant


def slices_vary(metric: LineMetric, family: SliceFamily, dim: int) -> bool:
    """Whether the slices are drawn, and are not all just ±1 to a metric that ignores the sign."""
    return family.random and not (ignores_sign(metric, family) and family.parameter_count(dim) == 1)


def draw_slices(
    metric: LineMetric, family: SliceFamily, dim: int, rng: np.random.Generator
) -> Floats:
    """Return the parameters of the slices on which to take a metric."""
    if family.random and not slices_vary(metric, family, dim):
        return np.ones((1, 1))
    parameters = family.draw(dim, rng)
    if family.random and family.linear_in_parameters and not metric.invariant:
        return either_way(parameters, rng)
    return parameters


def _runs(slices: int, points: int, dim: int, values: int) -> list[slice]:
    # Each run reads all points, which must not take longer than sorting.
    most = max(values // points, min(dim // 2, 128), 2)
    # An even length keeps two threads busy to the end.
    return blocks(slices, 2 * math.ceil(slices / math.ceil(slices / most) / 2))


def rounds(slices: int, points: int, dim: int) -> list[slice]:
    """Cut the slices into runs whose values fit in memory together."""
    return _runs(slices, points, dim, ROUND_VALUES)


def shares(slices: int, points: int, dim: int) -> list[slice]:
    """Cut the slices into runs that one thread takes from start to end, if each fits in cache.

    Otherwise there is one run, and the threads share each step of its rounds.
    """
    runs = _runs(slices, points, dim, LINE_JOB_VALUES)
    return runs if points * max(runs[0].stop, dim) <= SHARE_VALUES else [slice(0, slices)]


def line_jobs(lines: int, points: int) -> list[slice]:
    return blocks(lines, math.ceil(lines / math.ceil(lines * points / LINE_JOB_VALUES)))


def sorted_lines(values: Floats, weights: Floats | None) -> Lines:
    """Sort values that are not needed again."""
    return Lines(sort_values(values)) if weights is None else lines_with_order(values, weights)[0]


def lines_with_order(values: Floats, weights: Floats | None) -> tuple[Lines, Order]:
    ordered, order = sort_with_order(values)
    return Lines(ordered, None if weights is None else beside(weights, values).take(order)), order
