"""The Wasserstein and Cramér distances: norms of the gap between quantile functions, and CDFs."""

import math
import sys
from dataclasses import dataclass

import numpy as np

from slicewise._backends.cpu.steps import Difference, Steps
from slicewise._backends.cpu.windows import window_sums
from slicewise._backends.primitives import subtracted
from slicewise._core.errors import check_number
from slicewise._core.types import Floats
from slicewise.divergences.lattice import LATTICE_PRECISION, smoothed_cdf_norms
from slicewise.divergences.line_metric import ROUNDING, LineGradients, LineMetric, Lines, Pair
from slicewise.divergences.norms import gap_slopes, length_slopes, norms
from slicewise.divergences.smoothed import L2
from slicewise.kernels.piecewise import half_distance
from slicewise.kernels.smoothers import SmootherLike, as_smoother


@dataclass(frozen=True)
class _NormMetric(LineMetric):
    p: float = 2.0

    invariant = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "p", check_number("p", self.p, above=1, inclusive=True))

    @property
    def natural_order(self) -> float:
        return self.p


@dataclass(frozen=True)
class Wasserstein(_NormMetric):
    """W_p = (∫ |F⁻¹(u) − G⁻¹(u)|^p du)^(1/p), for p ≥ 1.

    Example:
        >>> from slicewise import Sliced
        >>> float(Sliced(Wasserstein(1))([0, 1], [0, 1, 2]).round(12))
        0.5
    """

    def distances(self, first: Lines, second: Lines) -> Floats:
        if _one_to_one(first, second):
            return norms(first.values - second.values, 1 / first.values.shape[1], self.p)
        difference = _quantile_gap(first, second)
        return norms(difference.gaps, difference.lengths, self.p)

    def gradients(self, first: Lines, second: Lines, weights: bool) -> LineGradients:
        if _one_to_one(first, second) and not weights:
            gaps: Floats = first.values - second.values
            mass = 1 / first.values.shape[1]
            distances = norms(gaps, mass, self.p)
            slopes = gap_slopes(gaps, mass, self.p, distances)
            return LineGradients(distances, (slopes, -slopes))
        difference = _quantile_gap(first, second)
        gaps, lengths = difference.gaps, difference.lengths
        distances = norms(gaps, lengths, self.p)
        in_values = difference.to_heights(gap_slopes(gaps, lengths, self.p, distances))
        if not weights:
            return LineGradients(distances, in_values)
        in_levels = difference.to_ends(length_slopes(gaps, self.p, distances))
        return LineGradients(distances, in_values, _levels_to_weights((first, second), in_levels))


@dataclass(frozen=True)
class Cramer(_NormMetric):
    """(∫ |F(t) − G(t)|^p dt)^(1/p) for p ≥ 1, after smoothing both samples if there is a smoother.

    It is exact, except with a smoother and p ≠ 2. Then the integral is a sum over 16 nodes for
    each deviation of the smoother.

    Example:
        >>> from slicewise import Sliced
        >>> float(Sliced(Cramer(2))([0], [4]))
        2.0
    """

    smoother: SmootherLike | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.smoother is not None:
            as_smoother(self.smoother)

    @property
    def precision(self) -> float:
        return ROUNDING if self.smoother is None or self.p == 2 else LATTICE_PRECISION

    def distances(self, first: Lines, second: Lines) -> Floats:
        if self.smoother is None:
            difference = _cdf_gap(first, second)
            return norms(difference.gaps, difference.lengths, self.p)
        if self.p == 2:
            return L2(self.smoother, "cumulative").distances(first, second)
        smoother = as_smoother(self.smoother)
        return smoothed_cdf_norms(first, second, smoother, self.p, slopes=False).distances

    def gradients(self, first: Lines, second: Lines, weights: bool) -> LineGradients:
        if self.smoother is not None:
            if self.p == 2:
                return L2(self.smoother, "cumulative").gradients(first, second, weights)
            return smoothed_cdf_norms(
                first, second, as_smoother(self.smoother), self.p, slopes=True
            )
        difference = _cdf_gap(first, second)
        gaps, lengths = difference.gaps, difference.lengths
        distances = norms(gaps, lengths, self.p)
        in_first, in_second = difference.to_ends(length_slopes(gaps, self.p, distances))
        in_values = in_first[:, :-1], in_second[:, :-1]
        if not weights:
            return LineGradients(distances, in_values)
        in_first, in_second = difference.to_heights(gap_slopes(gaps, lengths, self.p, distances))
        in_weights = _levels_to_weights((first, second), (in_first[:, 1:], in_second[:, 1:]))
        return LineGradients(distances, in_values, in_weights)

    def kernel_sums(
        self, sources: Floats, weights: Floats, targets: Floats, *, slopes: bool
    ) -> Floats:
        """Return the sums of the kernel of p = 2, as `L2.kernel_sums` does."""
        if self.smoother is not None:
            smoothed = L2(self.smoother, "cumulative")
            return smoothed.kernel_sums(sources, weights, targets, slopes=slopes)
        # Any cell is exact. One that spans the middle half keeps the digits of the bulk.
        quarter = sources.shape[1] // 4
        spans = sources[:, -1 - quarter] - sources[:, quarter]
        largest = max(np.abs(lines[:, [0, -1]]).max() for lines in (sources, targets))
        cell = 2.0 ** math.frexp(max(spans.min(), 1e-15 * largest))[1]
        curve = half_distance().scaled(cell, cell)
        return window_sums(curve, sources, weights, targets, slopes=slopes)


def _one_to_one(first: Lines, second: Lines) -> bool:
    equal = first.weights is None and second.weights is None
    return equal and first.values.shape == second.values.shape


def _quantile_gap(first: Lines, second: Lines) -> Difference:
    # Levels that differ by rounding alone would move a sliver of mass across a gap in the data,
    # which the root magnifies.
    sliver = sys.float_info.epsilon * math.sqrt(first.values.shape[1] + second.values.shape[1])
    own, other = (Steps(lines.levels(), lines.values) for lines in (first, second))
    return subtracted(own, other, sliver)


def _cdf_gap(first: Lines, second: Lines) -> Difference:
    end = np.maximum(first.values[:, -1:], second.values[:, -1:])

    def cdf(lines: Lines) -> Steps:
        levels = lines.levels()
        return Steps(np.hstack([lines.values, end]), np.hstack([0 * levels[:, :1], levels]))

    return subtracted(cdf(first), cdf(second))


def _levels_to_weights(lines: tuple[Lines, Lines], in_levels: Pair) -> Pair:
    """A weight raises its own level and all later ones, up to a constant for each line."""

    def outwards(own: Lines, slopes: Floats) -> Floats:
        # Adding up from the median keeps a far row's huge slope out of the others' gradients.
        lower = np.where(own.levels() < 0.5, slopes, 0.0)
        upper = slopes - lower
        found: Floats = np.flip(np.cumsum(np.flip(lower, 1), axis=1), 1)
        found[:, 1:] -= np.cumsum(upper[:, :-1], axis=1)
        return found

    first, second = map(outwards, lines, in_levels)
    return first, second
