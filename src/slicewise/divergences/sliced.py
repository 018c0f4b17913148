"""The generalized sliced probability metric: a power mean of distances on random slices."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice

import numpy as np

from slicewise._backends.autodiff.slice_functions import Columns
from slicewise._core.devices import beside, to_host
from slicewise._core.errors import check_number
from slicewise._core.threads import blocks, map_jobs, serial_blas
from slicewise._core.types import Floats, Indices, Seed, UserArray
from slicewise.divergences.base import Divergence, Estimate, Gradients, Wanted
from slicewise.divergences.line_metric import LineMetric, Lines, MetricLike, as_metric
from slicewise.divergences.norms import norms
from slicewise.divergences.plain_pair import paired
from slicewise.divergences.projector import (
    Projector,
    draw_slices,
    rounds,
    slices_vary,
    sorted_lines,
)
from slicewise.divergences.samples import Samples, masses
from slicewise.divergences.sliced_pair import SlicedPair, checked_distances, linear_mean, power_mean
from slicewise.divergences.wasserstein import Cramer, Wasserstein
from slicewise.slices.families import DEFAULT_COUNT, Linear, SliceFamily, SlicesLike, as_family
from slicewise.slices.nonlinear import Circular, Polynomial
from slicewise.slices.rules import is_tight

# The error is the spread of at least this many sets of slices. Small sets give skewed values, so
# more of them are drawn, up to about this many slices in all.
FEWEST_SETS, MOST_SETS, SLICES_FOR_ERROR = 6, 48, 512
# A subclass or a caller's own family is written for NumPy, so its points come to the host.
DEVICE_FAMILIES = (Linear, Circular, Polynomial, Columns)


@dataclass(frozen=True)
class SliceDivergence(Divergence):
    """A metric on the line and a family of slices, however their distances are combined."""

    # `torch.compile` may hash an object before it is built, and then reads these.
    metric: MetricLike = Wasserstein()  # noqa: RUF009
    slices: SlicesLike = Linear()  # noqa: RUF009

    def __post_init__(self) -> None:
        object.__setattr__(self, "metric", as_metric(self.metric))
        object.__setattr__(self, "slices", as_family(self.slices))

    @property
    def _metric(self) -> LineMetric:
        return as_metric(self.metric)

    @property
    def _family(self) -> SliceFamily:
        return as_family(self.slices)

    @property
    def _runs_on_devices(self) -> bool:
        metric = self._metric
        unsmoothed = type(metric) is Cramer and metric.smoother is None
        return (unsmoothed or type(metric) is Wasserstein) and type(self._family) in DEVICE_FAMILIES

    def _slices_vary(self, dim: int) -> bool:
        return slices_vary(self._metric, self._family, dim)

    def _draw(self, dim: int, rng: np.random.Generator) -> Floats:
        return draw_slices(self._metric, self._family, dim, rng)

    def _pair(self, samples: Samples) -> SlicedPair:
        return paired(self._metric, self._family, samples)


@dataclass(frozen=True)
class Sliced(SliceDivergence):
    """(E_θ metric(g_θ(x), g_θ(y))^order)^(1/order), over a family of slices g_θ.

    For W₂ on random linear slices, the part that the means' shift Δ contributes is ‖Δ‖²/d, and
    that is used in place of its average over the slices. Given directions are averaged as they are.

    Args:
        metric: `Wasserstein`, `Cramer`, `L2`, another `LineMetric`, or a function
            (u, v, u_weights, v_weights) → distance.
        slices: `Linear`, `Circular`, `Polynomial`, `CustomSlices` or another `SliceFamily`; or a
            count, a (count, d) array of directions, or a slice function.
        order: At least 1. The default is the metric's own p: 2 for `L2`, and 1 for a function.

    Example:
        >>> x, y = [[0, 0], [1, 0], [0, 2]], [[1, 1], [3, 0], [2, 2], [-1, 3]]
        >>> found = Sliced(Wasserstein(2), Linear(256)).estimate(x, y, rng=0)
        >>> float(found.value.round(3)), bool(found.error < 1e-5)
        (1.226, True)
    """

    order: float | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.order is not None:
            object.__setattr__(
                self, "order", check_number("order", self.order, above=1, inclusive=True)
            )

    @property
    def _order(self) -> float:
        return self.order or self._metric.natural_order

    def _corrects_mean_shift(self, dim: int) -> bool:
        metric, family = self.metric, self._family
        squares = type(metric) is Wasserstein and metric.p == self._order == 2
        if not (squares and type(family) is Linear and self._slices_vary(dim)):
            return False
        return not is_tight(family.count, dim, family.directions)

    def _sets(
        self, pair: SlicedPair, rng: np.random.Generator
    ) -> Iterator[tuple[float, Floats, Floats]]:
        """Yield the value, the distances and the parameters of one set of slices after another."""
        shift = None
        while True:
            parameters = self._draw(pair.dim, rng)
            distances = pair.distances(parameters)
            value = float(power_mean(distances, self._order))
            if self._corrects_mean_shift(pair.dim):
                # The distances have settled the precision in which the pair works.
                shift = pair.mean_shift() if shift is None else shift
                value = _corrected(value, shift, parameters)
            yield value, distances, parameters

    def _value(self, samples: Samples, rng: np.random.Generator) -> float:
        return self._value_on(self._pair(samples), rng)

    def _estimate(self, samples: Samples, rng: np.random.Generator) -> Estimate:
        return self._estimate_on(self._pair(samples), rng)

    @serial_blas()
    def _value_on(self, pair: SlicedPair, rng: np.random.Generator) -> float:
        return next(self._sets(pair, rng))[0]

    @serial_blas()
    def _estimate_on(self, pair: SlicedPair, rng: np.random.Generator) -> Estimate:
        family, drawn = self._family, self._sets(pair, rng)
        value, distances, parameters = next(drawn)
        error = value * pair.precision
        if self._slices_vary(pair.dim):
            # One whole set is far more accurate than several parts, but cannot show its own error.
            sets = min(max(FEWEST_SETS, SLICES_FOR_ERROR // family.count), MOST_SETS)
            others = (found[0] for found in islice(drawn, sets - 1))
            values = np.array([value, *others])
            # About their power mean, the spread also shows the bias that the root leaves.
            spread = norms(values - power_mean(values, self._order), 1 / (sets - 1), 2)
            error = max(float(spread), error)
        best = parameters[distances.argmax()].copy()
        return Estimate(value, error, np.resize(distances, family.count), best)

    @serial_blas()
    def _gradients(self, samples: Samples, rng: np.random.Generator, wanted: Wanted) -> Gradients:
        pair = self._pair(samples)
        parameters = self._draw(pair.dim, rng)
        found = pair.gradients(parameters, self._order, wanted)
        if pair.identical or not self._corrects_mean_shift(pair.dim):
            return found
        shift = pair.mean_shift()
        value = _corrected(found.value, shift, parameters)
        factor = 1 / value if value else 0.0
        pull = factor * _correction_slope(shift, parameters)
        in_points, in_weights = (found.x, found.y), (found.x_weights, found.y_weights)
        for side, sign in enumerate((1, -1)):
            _correct_gradients(
                pair, side, found.value * factor, sign * pull, in_points[side], in_weights[side]
            )
        return Gradients(value, *in_points, *in_weights)

    @serial_blas()
    def between_groups(
        self,
        groups: Sequence[Floats],
        weights: Sequence[Floats | None],
        pairs: Indices,
        rng: np.random.Generator,
    ) -> Floats:
        """Return the value for each row (i, j) of `pairs`, projecting and sorting each group once.

        Groups and weights are checked arrays as in `Samples`. All pairs share one set of slices.
        """
        metric, order, dim = self._metric, self._order, groups[0].shape[1]
        projector = Projector.of(self._family, groups, may_shift=metric.invariant)
        parameters, values = self._draw(dim, rng), np.zeros(len(pairs))

        def sort(part: slice, group: int) -> Lines:
            return sorted_lines(projector.project(groups[group], parameters[part]), weights[group])

        def measure(lines: list[Lines], job: slice) -> None:
            found = np.array([checked_distances(metric, lines[i], lines[j]) for i, j in pairs[job]])
            shares = found / len(parameters) ** (1 / order)
            values[job] = norms(np.column_stack([values[job], shares]), 1.0, order)

        for part in rounds(len(parameters), sum(map(len, groups)), dim):
            lines = map_jobs(partial(sort, part), range(len(groups)))
            size = (part.stop - part.start) * max(map(len, groups))
            map_jobs(partial(measure, lines), blocks(len(pairs), max(1, min(256, 2**21 // size))))
        if not self._corrects_mean_shift(dim):
            return values
        means = list(map(partial(linear_mean, projector), groups, weights))
        shifts = (means[i] - means[j] for i, j in pairs)
        return np.array(
            [_corrected(*both, parameters) for both in zip(values, shifts, strict=True)]
        )


def _correction_slope(shift: Floats, parameters: Floats) -> Floats:
    """Return half the gradient in Δ of ‖Δ‖²/d − mean (θ · Δ)², which is what the slices miss."""
    return shift / len(shift) - (parameters @ shift) @ parameters / len(parameters)


def _corrected(value: float, shift: Floats, parameters: Floats) -> float:
    seen = parameters @ shift
    missed = float(shift @ shift / len(shift) - seen @ seen / len(seen))
    return math.sqrt(max(0.0, value**2 + missed))


def _correct_gradients(
    pair: SlicedPair,
    side: int,
    factor: float,
    pull: Floats,
    in_points: Floats | None,
    in_weights: Floats | None,
) -> None:
    """Scale one sample's gradients, and add those of pull · (its mean)."""
    points = pair.points[side]
    shares = beside(masses(pair.weights[side], len(points)), points)
    even, each = pair.weights[side] is None, (pull / len(points)).astype(pair.projector.dtype)

    def work(rows: slice, block: Floats) -> None:
        if in_points is not None:
            in_points[rows] *= factor
            in_points[rows] += each if even else shares[rows, None] * pull
        if in_weights is not None:
            in_weights[rows] = factor * in_weights[rows] + to_host(block @ pull)

    if in_points is not None or in_weights is not None:
        pair.projector.each_block(points, pull[None], work)


def sliced_wasserstein(
    x: UserArray,
    y: UserArray,
    *,
    p: float = 2,
    slices: SlicesLike = DEFAULT_COUNT,
    x_weights: UserArray = None,
    y_weights: UserArray = None,
    rng: Seed = None,
) -> UserArray:
    """Return (mean over slices of W_p^p)^(1/p), which is `Sliced(Wasserstein(p), slices)`.

    `slices` is a count, a (count, d) array of directions or a slice family.

    Example:
        >>> x, y = [[0, 0], [1, 0], [0, 2]], [[1, 1], [3, 0], [2, 2], [-1, 3]]
        >>> float(sliced_wasserstein(x, y, p=1, slices=np.eye(2)).round(12))
        1.125
    """
    return Sliced(Wasserstein(p), slices)(x, y, x_weights=x_weights, y_weights=y_weights, rng=rng)
