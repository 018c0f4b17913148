"""The drift of a sliced metric, on fresh slices or on fixed ones."""

from dataclasses import replace

import numpy as np

from slicewise._backends.cpu.sorting import unsort
from slicewise._core.threads import map_jobs
from slicewise._core.types import Floats
from slicewise.divergences.base import Gradients, Wanted
from slicewise.divergences.line_metric import LineMetric, Lines
from slicewise.divergences.norms import ratio
from slicewise.divergences.projector import Projector, line_jobs, lines_with_order, sorted_lines
from slicewise.divergences.samples import Samples, masses
from slicewise.divergences.sliced import Sliced
from slicewise.divergences.sliced_kernel import SlicedKernel
from slicewise.divergences.sliced_pair import SlicedPair, power_mean
from slicewise.divergences.smoothed import L2
from slicewise.divergences.wasserstein import Cramer
from slicewise.flows.drift import Drift, Reading, between, descent
from slicewise.flows.scales import LEVELS, LINES, Scales
from slicewise.kernels.smoothers import as_smoother

# The most values of the sorted target that are kept: 128 MB.
KEPT_VALUES = 2**24
# An annealed smoother starts at this many gaps between the samples on a slice.
WIDEST = 2.0


def kernel_metric(sliced: Sliced) -> L2 | Cramer | None:
    """Return the metric, if the square of this divergence is a squared MMD."""
    metric = sliced.metric
    if sliced._order == 2 and (
        isinstance(metric, L2) or (type(metric) is Cramer and metric.p == 2)
    ):
        return metric
    return None


class SlicedDrift(Drift):
    """Minus the gradient of half the squared metric. With `squared`, the loss is that square."""

    def __init__(
        self,
        sliced: Sliced,
        scales: Scales,
        rng: np.random.Generator,
        *,
        anneal: bool,
        squared: bool,
    ) -> None:
        samples = scales.samples
        self._samples = replace(samples, y=samples.y.astype(np.float64, copy=False))
        self._sliced, self._rng, self._power = sliced, rng, 1 + squared
        self._metric, self._dim = sliced._metric, samples.x.shape[1]
        self._projector = Projector.of(
            sliced._family, (samples.y, samples.x), may_shift=self._metric.invariant
        )
        self._goal: Lines | None = None
        size = sliced._family.count * (len(samples.x) + len(samples.y))
        self.random = sliced._slices_vary(self._dim)
        if not self.random and size <= KEPT_VALUES:
            values = self._projector.project(samples.y, sliced._draw(self._dim, rng))
            self._goal = sorted_lines(values, samples.y_weights)
        self._widening = self._first_widening(scales) if anneal else 1.0

    def _first_widening(self, scales: Scales) -> float:
        metric = self._metric
        if not (isinstance(metric, L2) and metric.nonnegative_kernel):
            return 1.0
        parameters = self._sliced._draw(self._dim, self._rng)[:LINES]
        values = (self._projector.project(rows, parameters) for rows in scales.rows)
        first, second = (np.quantile(side, LEVELS, axis=1) for side in values)
        gap = float(np.sqrt(np.mean((first - second) ** 2)))
        return max(1.0, WIDEST * gap / as_smoother(metric.smoother).deviation)

    def read(self, x: Floats, sharpness: float = 1.0) -> Reading:
        samples, metric = replace(self._samples, x=x), self._metric
        parameters = self._sliced._draw(self._dim, self._rng)
        widening = between(self._widening, 1.0, sharpness)
        if widening == 1:
            found = descent(self._gradients(metric, samples, parameters), samples, squared=False)
            return Reading(found.loss**self._power, found.velocity)
        assert isinstance(metric, L2)
        smoother = as_smoother(metric.smoother)
        wider = replace(metric, smoother=replace(smoother, scale=widening * smoother.scale))  # type: ignore[type-var]
        found = descent(self._gradients(wider, samples, parameters), samples, squared=False)
        # Every width then pulls equally hard.
        return Reading(self._loss(samples, parameters), widening**2 * found.velocity)

    def read_at(self, x: Floats, places: Floats) -> Reading:
        if (metric := kernel_metric(self._sliced)) is None:
            return super().read_at(x, places)
        samples, parameters = replace(self._samples, x=x), self._sliced._draw(self._dim, self._rng)
        family = replace(self._projector.family, count=len(parameters), directions=parameters)
        weights = [-masses(samples.x_weights, len(x)), masses(samples.y_weights, len(samples.y))]
        slopes = SlicedKernel(metric, family).sums(
            np.concatenate([x, samples.y]),
            places,
            np.concatenate(weights)[:, None],
            gradient=True,
            rng=self._rng,
        )
        return Reading(self._loss(samples, parameters), slopes[:, 0])

    def _loss(self, samples: Samples, parameters: Floats) -> float:
        distances = SlicedPair(self._metric, self._projector.family, samples).distances(parameters)
        return float(power_mean(distances, self._sliced._order) ** self._power)

    def _gradients(self, metric: LineMetric, samples: Samples, parameters: Floats) -> Gradients:
        order, goal = self._sliced._order, self._goal
        if goal is None:
            pair = SlicedPair(metric, self._projector.family, samples)
            return pair.gradients(parameters, order, Wanted(y=False))
        values, total = self._projector.project(samples.x, parameters), np.zeros(samples.x.shape)

        def differentiate(job: slice) -> Floats:
            lines, places = lines_with_order(values[job], samples.x_weights)
            kept = Lines(goal.values[job], None if goal.weights is None else goal.weights[job])
            found = metric.gradients(lines, kept, False)
            unsort(found.values[0], places, values[job])
            return found.distances

        jobs = line_jobs(len(values), len(samples.x) + len(samples.y))
        distances = np.concatenate(map_jobs(differentiate, jobs))
        value = power_mean(distances, order)
        shares = ratio(distances, value) ** (order - 1) / len(distances)
        self._projector.add_point_gradient(samples.x, parameters, values, total, shares)
        return Gradients(float(value), total, None)
