"""The common case, W₁ to W₂ on random linear slices without weights, in less time.

Slices are first taken about the origin, and in the samples' own type. Rounding changes such a
distance by at most the root mean square of what it does to the values. So a distance far above
that stands, and any other is taken again with the usual care.
"""

import math
from collections.abc import Callable
from functools import cached_property
from typing import TypeVar

import numpy as np

from slicewise._backends.cpu.sorting import match_ranks
from slicewise._core.devices import on_device
from slicewise._core.types import Floats
from slicewise.divergences.base import Gradients, Wanted
from slicewise.divergences.line_metric import LineMetric
from slicewise.divergences.projector import Projector
from slicewise.divergences.samples import Samples
from slicewise.divergences.sliced_pair import SlicedPair, power_mean
from slicewise.divergences.wasserstein import Wasserstein
from slicewise.slices.families import Linear, SliceFamily

Result = TypeVar("Result")

# A distance stands if it is this share of the values' size, which is 4,096 roundings of float32.
RESOLVED = 2.0**-12
# Up to this many coordinates, a first try costs less than looking for a better origin.
FEW_NUMBERS = 2**17
# Up to this many values on all slices, and products to make them, one thread takes all in one go.
FEW_VALUES, FEW_PRODUCTS = 2**16, 2**25


def paired(metric: LineMetric, family: SliceFamily, samples: Samples) -> SlicedPair:
    """Return the quickest pair for these samples."""
    x, y = samples.x, samples.y
    if not (
        type(metric) is Wasserstein
        and metric.p <= 2
        and type(family) is Linear
        and family.random
        and samples.x_weights is samples.y_weights is None
        and not on_device(x)
    ):
        return SlicedPair(metric, family, samples)
    if x.size + y.size > FEW_NUMBERS:
        projector = Projector.of(family, (x, y), may_shift=True)
        if x.dtype == np.float64 or projector.origin is not None:
            return SlicedPair(metric, family, samples, projector)
    return _PlainPair(metric, family, samples)


class _PlainPair(SlicedPair):
    def __init__(self, metric: LineMetric, family: SliceFamily, samples: Samples) -> None:
        super().__init__(metric, family, samples, Projector(family, None, samples.x.dtype.type))
        self._samples, self._careful = samples, False

    @cached_property
    def _least_resolved(self) -> float:
        squares: list[float] = []
        for points in self.points:
            if points.size <= FEW_NUMBERS:
                squares.append(float(np.vdot(points, points)) / points.size)
                continue
            self.projector.each_block(
                points,
                points[:1],
                lambda _, block, size=points.size: float(np.vdot(block, block)) / size,  # type: ignore[misc]
                lambda _, part: squares.append(part),
            )
        return RESOLVED * math.sqrt(sum(squares) / 2)

    def _resolved(self, compute: Callable[[], Result], size: Callable[[Result], float]) -> Result:
        found = compute()
        if self._careful or self.identical or size(found) > self._least_resolved:
            return found
        self._take_care()
        return compute()

    def _take_care(self) -> None:
        super().__init__(self.metric, self.projector.family, self._samples)
        self._careful = True

    def _in_one_go(self, parameters: Floats) -> bool:
        values = len(parameters) * self._size
        few = values <= FEW_VALUES and values * self.dim <= FEW_PRODUCTS
        return few and self._matches_ranks and not (self._careful or self.identical)

    def _matched(self, lines: Floats, *, slopes: bool) -> tuple[Floats, Floats, Floats]:
        """Return the distances, and what `match_ranks` leaves of each side's values."""
        x, y = self.points
        first, second = lines @ x.T, lines @ y.T
        return match_ranks(first, second, slopes=slopes), first, second

    def distances(self, parameters: Floats) -> Floats:
        def compute() -> Floats:
            if not self._in_one_go(parameters):
                return SlicedPair.distances(self, parameters)
            return self._matched(parameters.astype(self._type, copy=False), slopes=False)[0]

        return self._resolved(compute, np.ndarray.max)

    def slice_gradients(self, parameters: Floats) -> tuple[Floats, Floats]:
        def compute() -> tuple[Floats, Floats]:
            if not self._in_one_go(parameters):
                return SlicedPair.slice_gradients(self, parameters)
            lines, (x, y) = parameters.astype(self._type, copy=False), self.points
            distances, first, second = self._matched(lines, slopes=True)
            return distances, np.add(first @ x, second @ y, dtype=np.float64)

        return self._resolved(compute, lambda found: found[0].max())

    def gradients(self, parameters: Floats, order: float, wanted: Wanted) -> Gradients:
        # Under p = 2, gaps too small to show in the distance still pull hard.
        if self.metric.natural_order < 2 and not self._careful:
            self._take_care()

        def compute() -> Gradients:
            if wanted.weights or not self._in_one_go(parameters):
                return SlicedPair.gradients(self, parameters, order, wanted)
            lines = parameters.astype(self._type, copy=False)
            distances, first, second = self._matched(lines, slopes=True)
            value = float(power_mean(distances, order))
            shares = (distances / (value or 1.0)) ** (order - 1) / len(lines)
            lines = lines * shares.astype(self._type)[:, None]
            in_x = first.T @ lines if wanted.x else None
            return Gradients(value, in_x, second.T @ lines if wanted.y else None)

        return self._resolved(compute, lambda found: found.value)
