"""A metric between two samples on given slices, with its gradients."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from slicewise._backends.cpu.sorting import unsort
from slicewise._core.errors import InputError
from slicewise._core.threads import map_jobs
from slicewise._core.types import Floats
from slicewise.divergences.base import Gradients
from slicewise.divergences.line_metric import LineMetric, Lines
from slicewise.divergences.norms import norms
from slicewise.divergences.projector import (
    Projector,
    line_jobs,
    lines_with_order,
    rounds,
    sorted_lines,
)
from slicewise.divergences.samples import Samples
from slicewise.slices.families import SliceFamily


def checked_distances(metric: LineMetric, first: Lines, second: Lines) -> Floats:
    distances = np.asarray(metric.distances(first, second))
    if (
        distances.shape != (len(first.values),)
        or not ((distances >= 0) & (distances < np.inf)).all()
    ):
        raise InputError(f"metric {metric} must give one finite number of at least 0 for each line")
    return distances


def power_mean(distances: Floats, order: float) -> Floats:
    return norms(distances, 1 / distances.shape[-1], order)


class SlicedPair:
    """Works through slices in rounds, so that memory is linear in the points."""

    def __init__(self, metric: LineMetric, family: SliceFamily, samples: Samples) -> None:
        self.metric = metric
        self.points = samples.x, samples.y
        self.weights = samples.x_weights, samples.y_weights
        self.dim = samples.x.shape[1]
        self._size = len(samples.x) + len(samples.y)
        # A family fitted to rows of zero weight would not be as if they were dropped.
        kept = samples.without_weightless_rows()
        self.projector = Projector.of(family, (kept.x, kept.y), may_shift=metric.invariant)
        # Rounding need not cancel between equal samples, and the root would magnify what is left.
        self.identical = _equal(kept.x, kept.y) and _equal(kept.x_weights, kept.y_weights)

    def projections(self, parameters: Floats) -> Iterator[tuple[slice, list[Floats]]]:
        """Yield runs of slices with both samples' values, in buffers that the next run reuses."""
        parts = rounds(len(parameters), self._size, self.dim)
        buffers = [np.empty((parts[0].stop, len(points))) for points in self.points]
        for part in parts:
            rows = parameters[part]
            both = zip(self.points, buffers, strict=True)
            yield part, [self.projector.project(x, rows, out[: len(rows)]) for x, out in both]

    def distances(self, parameters: Floats) -> Floats:
        """Return the distance on each slice."""
        if self.identical:
            return np.zeros(len(parameters))

        def measure(values: list[Floats], job: slice) -> Floats:
            first, second = map(sorted_lines, (side[job] for side in values), self.weights)
            return checked_distances(self.metric, first, second)

        found: list[Floats] = []
        for _, values in self.projections(parameters):
            found += map_jobs(partial(measure, values), line_jobs(len(values[0]), self._size))
        return np.concatenate(found)

    def _differentiate(self, values: list[Floats], in_weights: list[Floats]) -> Floats:
        """Return the distances, and overwrite the values with the derivatives in them."""

        def measure(job: slice) -> Floats:
            (first, x_order), (second, y_order) = map(
                lines_with_order, (side[job] for side in values), self.weights
            )
            found = self.metric.gradients(first, second, bool(in_weights))
            for sources, targets in (found.values, values), (found.weights or (), in_weights):
                for slopes, order, out in zip(sources, (x_order, y_order), targets, strict=False):
                    unsort(slopes, order, out[job])
            return found.distances

        return np.concatenate(map_jobs(measure, line_jobs(len(values[0]), self._size)))

    def slice_gradients(self, parameters: Floats) -> tuple[Floats, Floats]:
        """Return the distance on each slice, and its gradient in that slice's parameters."""
        distances, gradients = np.empty(len(parameters)), np.zeros(parameters.shape)
        for part, values in self.projections(parameters):
            distances[part] = self._differentiate(values, [])
            for points, slopes in zip(self.points, values, strict=True):
                gradients[part] += self.projector.parameter_gradient(
                    points, parameters[part], slopes
                )
        return distances, gradients

    def gradients(self, parameters: Floats, order: float, weights: bool) -> Gradients:
        """Return (mean distance^order)^(1/order) and its gradients."""
        in_points = [np.zeros(points.shape) for points in self.points]
        in_weights = [np.zeros(len(points)) for points in self.points if weights]
        totals = in_points + in_weights
        distances = np.zeros(len(parameters))
        # A slice counts by (distance / value)^(order − 1). The value is not known until the end,
        # so the largest distance so far stands in for it.
        unit = 0.0
        for part, values in () if self.identical else self.projections(parameters):
            weight_slopes = [np.empty(side.shape) for side in values if weights]
            distances[part] = self._differentiate(values, weight_slopes)
            largest = float(distances.max())
            if largest == 0:
                continue
            if 0 < unit < largest:
                _scale(totals, (unit / largest) ** (order - 1))
            unit = largest
            shares = (distances[part] / unit) ** (order - 1)
            for points, slopes, total in zip(self.points, values, in_points, strict=True):
                slopes *= shares[:, None]
                self.projector.add_point_gradient(points, parameters[part], slopes, total)
            for slopes, total in zip(weight_slopes, in_weights, strict=True):
                total += shares @ slopes
        value = float(power_mean(distances, order))
        if value > 0:
            _scale(totals, (unit / value) ** (order - 1) / len(parameters))
        return Gradients(value, *totals)


def _scale(arrays: list[Floats], factor: float) -> None:
    for array in arrays:
        array *= factor


def _equal(first: Floats | None, second: Floats | None) -> bool:
    if first is None or second is None or first is second:
        return first is second
    return bool(first.flat[0] == second.flat[0]) and np.array_equal(first, second)
