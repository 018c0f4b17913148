"""A metric between two samples on given slices, with its gradients."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from slicewise._backends.cpu.sorting import match_ranks
from slicewise._backends.primitives import unsort
from slicewise._core.devices import as_type, on_device, to_host
from slicewise._core.errors import InputError
from slicewise._core.threads import map_jobs, run_jobs
from slicewise._core.types import Floats
from slicewise.divergences.base import Gradients, Wanted
from slicewise.divergences.line_metric import LineMetric, Lines
from slicewise.divergences.norms import norms
from slicewise.divergences.projector import (
    SHARE_VALUES,
    Projector,
    line_jobs,
    lines_with_order,
    rounds,
    shares,
    sorted_lines,
)
from slicewise.divergences.samples import Samples, masses
from slicewise.divergences.wasserstein import Wasserstein
from slicewise.slices.families import SliceFamily


def checked_distances(metric: LineMetric, first: Lines, second: Lines) -> Floats:
    return _checked(metric, metric.distances(first, second), len(first.values))


def _checked(metric: LineMetric, found: Floats, lines: int) -> Floats:
    distances = np.asarray(to_host(found))
    if distances.shape != (lines,) or not 0 <= distances.min() <= distances.max() < np.inf:
        raise InputError(f"metric {metric} must give one finite number of at least 0 for each line")
    return distances


def power_mean(distances: Floats, order: float) -> Floats:
    return norms(distances, 1 / distances.shape[-1], order)


def linear_mean(projector: Projector, points: Floats, weights: Floats | None) -> Floats:
    """Return the mean as linear slices see it: the gradient of its value in their direction."""
    slopes = masses(weights, len(points))[None]
    mean: Floats = projector.parameter_gradient(points, np.zeros((1, points.shape[1])), slopes)[0]
    return mean


class _Pulls:
    """Σ over slices of (distance / unit)^(order − 1) times the gradient of the distance.

    The true unit is the power mean, which is not known until the end. The largest distance so far
    stands in for it, so that no order overflows.
    """

    def __init__(self, totals: list[Floats | None], order: float) -> None:
        self.totals, self._power, self.unit = totals, order - 1, 0.0

    def admit(self, distances: Floats) -> Floats:
        """Raise the unit to these distances, and return how much each counts."""
        largest = float(distances.max())
        if 0 < self.unit < largest:
            self.scale((self.unit / largest) ** self._power)
        self.unit = max(self.unit, largest)
        return (distances / (self.unit or 1.0)) ** self._power

    def scale(self, factor: float) -> None:
        for total in self.totals:
            if total is not None and factor != 1:
                total *= factor

    def add(self, other: "_Pulls") -> None:
        other.scale(float(self.admit(np.array([other.unit]))[0]))
        for total, more in zip(self.totals, other.totals, strict=True):
            if total is not None and more is not None:
                total += more


class SlicedPair:
    """Works through slices in rounds, so that memory is linear in the points."""

    def __init__(
        self,
        metric: LineMetric,
        family: SliceFamily,
        samples: Samples,
        projector: Projector | None = None,
    ) -> None:
        self.metric = metric
        self.points = samples.x, samples.y
        self.weights = samples.x_weights, samples.y_weights
        self.dim = samples.x.shape[1]
        self._size, self._type = len(samples.x) + len(samples.y), samples.x.dtype
        # A family fitted to rows of zero weight would not be as if they were dropped.
        kept = samples.without_weightless_rows()
        self.projector = projector or Projector.of(
            family, (kept.x, kept.y), may_shift=metric.invariant
        )
        if self._size * self.dim <= SHARE_VALUES:
            # Once for all threads.
            dtype = self.projector.dtype
            self.points = as_type(samples.x, dtype), as_type(samples.y, dtype)
        # Rounding need not cancel between equal samples, and the root would magnify what is left.
        self.identical = _equal(kept.x, kept.y) and _equal(kept.x_weights, kept.y_weights)
        # The usual loss in training has a loop of its own, which keeps each line in cache.
        even = samples.x_weights is samples.y_weights is None and len(samples.x) == len(samples.y)
        squares = type(metric) is Wasserstein and metric.p == 2
        self._matches_ranks = even and squares and not on_device(samples.x)

    @property
    def precision(self) -> float:
        """The relative error that is left when the choice of slices makes no difference."""
        return max(float(np.finfo(self._type).eps), self.metric.precision)

    def mean_shift(self) -> Floats:
        """Return the mean of x less that of y, on linear slices."""
        x_mean, y_mean = map(partial(linear_mean, self.projector), self.points, self.weights)
        return x_mean - y_mean

    def moment_gaps(self, parameters: Floats, *, variance: bool) -> Floats:
        """Return the gradient in each slice of the gap between its two means, or half variances."""
        total = np.zeros(parameters.shape)
        for part, values in self.projections(parameters):
            for points, weights, slopes, sign in zip(
                self.points, self.weights, values, (1, -1), strict=True
            ):
                shares = masses(weights, len(points))
                slopes[:] = (slopes - (slopes @ shares)[:, None]) * shares if variance else shares
                total[part] += sign * self.projector.parameter_gradient(
                    points, parameters[part], slopes
                )
        return total

    def projections(self, parameters: Floats) -> Iterator[tuple[slice, list[Floats]]]:
        """Yield runs of slices with both samples' values, in buffers that the next run reuses."""
        parts = rounds(len(parameters), self._size, self.dim)
        dtype = self.projector.dtype
        buffers = [np.empty((parts[0].stop, len(x)), dtype, like=x) for x in self.points]
        for part in parts:
            rows = parameters[part]
            both = zip(self.points, buffers, strict=True)
            yield part, [self.projector.project(x, rows, out[: len(rows)]) for x, out in both]

    def _shares(self, parameters: Floats) -> list[Floats]:
        if on_device(self.points[0]):
            return [parameters]
        count, size = parameters.shape
        return [parameters[run] for run in shares(count, self._size, max(size, self.dim))]

    def _line_jobs(self, values: list[Floats]) -> list[slice]:
        lines = len(values[0])
        return [slice(lines)] if on_device(values[0]) else line_jobs(lines, self._size)

    def distances(self, parameters: Floats) -> Floats:
        """Return the distance on each slice."""
        if self.identical:
            return np.zeros(len(parameters))
        return np.concatenate(map_jobs(self._distances, self._shares(parameters)))

    def _match(self, values: list[Floats], job: slice, *, slopes: bool) -> Floats:
        found = match_ranks(values[0][job], values[1][job], slopes=slopes)
        return _checked(self.metric, found, len(found))

    def _distances(self, parameters: Floats) -> Floats:
        def measure(values: list[Floats], job: slice) -> Floats:
            if self._matches_ranks:
                return self._match(values, job, slopes=False)
            first, second = map(sorted_lines, (side[job] for side in values), self.weights)
            return checked_distances(self.metric, first, second)

        found: list[Floats] = []
        for _, values in self.projections(parameters):
            found += map_jobs(partial(measure, values), self._line_jobs(values))
        return np.concatenate(found)

    def _differentiate(self, values: list[Floats], outs: Sequence[Floats | None]) -> Floats:
        """Return the distances, and fill `outs` with their derivatives where it has arrays.

        It stands for x's and y's values and then their weights, and the first two are `values`.
        """

        def measure(job: slice) -> Floats:
            (first, x_order), (second, y_order) = map(
                lines_with_order, (side[job] for side in values), self.weights
            )
            found = self.metric.gradients(first, second, outs[-1] is not None)
            if outs[-1] is not None and found.weights is None:
                raise InputError(f"metric {self.metric} gives no gradient in the weights")
            slopes = (*found.values, *(found.weights or ()))
            for place, out in enumerate(outs):
                if out is not None:
                    unsort(slopes[place], (x_order, y_order)[place % 2], out[job])
            return _checked(self.metric, found.distances, len(first.values))

        matches = self._matches_ranks and outs[-1] is None
        work = partial(self._match, values, slopes=True) if matches else measure
        return np.concatenate(map_jobs(work, self._line_jobs(values)))

    def slice_gradients(self, parameters: Floats) -> tuple[Floats, Floats]:
        """Return the distance on each slice, and its gradient in that slice's parameters."""
        found = map_jobs(self._slice_gradients, self._shares(parameters))
        distances, gradients = map(np.concatenate, zip(*found, strict=True))
        return distances, gradients

    def _slice_gradients(self, parameters: Floats) -> tuple[Floats, Floats]:
        distances, gradients = np.empty(len(parameters)), np.zeros(parameters.shape)
        for part, values in self.projections(parameters):
            distances[part] = self._differentiate(values, [*values, None, None])
            for points, slopes in zip(self.points, values, strict=True):
                gradients[part] += self.projector.parameter_gradient(
                    points, parameters[part], slopes
                )
        return distances, gradients

    def gradients(self, parameters: Floats, order: float, wanted: Wanted) -> Gradients:
        """Return (mean distance^order)^(1/order) and its wanted gradients."""
        if self.identical:
            return Gradients(0.0, *self._zeros(wanted))
        distances: list[Floats] = []
        merged: list[_Pulls] = []

        def collect(_: Floats, found: tuple[Floats, _Pulls]) -> None:
            distances.append(found[0])
            if merged:
                merged[0].add(found[1])
            else:
                merged.append(found[1])

        run_jobs(partial(self._pulls, order, wanted), self._shares(parameters), collect)
        value, pulls = float(power_mean(np.concatenate(distances), order)), merged[0]
        if value > 0:
            pulls.scale((pulls.unit / value) ** (order - 1) / len(parameters))
        return Gradients(value, *pulls.totals)

    def _zeros(self, wanted: Wanted) -> list[Floats | None]:
        x, y = self.points
        return [
            np.zeros(x.shape, self.projector.dtype, like=x) if wanted.x else None,
            np.zeros(y.shape, self.projector.dtype, like=y) if wanted.y else None,
            *(np.zeros(len(points)) if wanted.weights else None for points in self.points),
        ]

    def _pulls(self, order: float, wanted: Wanted, parameters: Floats) -> tuple[Floats, _Pulls]:
        distances, pulls = np.empty(len(parameters)), _Pulls(self._zeros(wanted), order)
        for part, values in self.projections(parameters):
            outs = [values[0] if wanted.x else None, values[1] if wanted.y else None]
            outs += [np.empty(side.shape, like=side) if wanted.weights else None for side in values]
            distances[part] = self._differentiate(values, outs)
            counts = pulls.admit(distances[part])
            for place, (slopes, total) in enumerate(zip(outs, pulls.totals, strict=True)):
                if slopes is None or total is None:
                    continue
                if place < 2:
                    self.projector.add_point_gradient(
                        self.points[place], parameters[part], slopes, total, counts
                    )
                else:
                    total += to_host(counts @ slopes)
        return distances, pulls


def _equal(first: Floats | None, second: Floats | None) -> bool:
    if first is None or second is None or first is second:
        return first is second
    return first.item(0) == second.item(0) and np.array_equal(first, second)
