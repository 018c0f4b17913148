"""Bandwidths that follow the data: two rules of thumb, and cross-validation."""

import math

import numpy as np

from slicewise._core.types import Floats
from slicewise.estimators.log_density import LogDensity, Sample
from slicewise.estimators.profiles import GaussianProfile, Profile
from slicewise.kernels.base import SCALE_LIMITS
from slicewise.sums.fourier import LARGEST_DIMENSION
from slicewise.sums.geometry import distances_from, distinct_rows, median_distance, spread_rows

RULES = ("scott", "silverman", "cv")
# The points that cross-validation leaves out in turn, where a grid makes them cheap and elsewhere.
HELD_OUT_ON_GRIDS, HELD_OUT = 50_000, 2_000
CROSS_VALIDATION_TOLERANCE = 1e-3
MOST_HALVINGS = 40
# One point loses at most this, plus the dimension, beside the bandwidth that suits it best.
LARGEST_LOSS = 20.0
# The rules leave out rows this many median radii away, if they hold at most this share.
STRAY_RADII, STRAY_SHARE = 100.0, 0.05


def _beside_gaussian(profile: Profile, dim: int) -> float:
    """Return the bandwidth at which a kernel has the volume of a Gaussian of bandwidth 1."""
    return math.exp((GaussianProfile().log_volume(dim) - profile.log_volume(dim)) / dim)


def weighted_variances(points: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return the columns' means and variances, for weights that add up to 1."""
    # Measured from one of the points, a constant column has no variance, not even by rounding.
    origin = points[weights.argmax()]
    offsets = points - origin
    means = weights @ offsets
    offsets -= means
    return origin + means, weights @ np.square(offsets, out=offsets)


def _without_strays(sample: Sample) -> tuple[Floats, Floats]:
    """Return the points and weights of all but the few rows that would swamp a variance."""
    points, weights = sample.points, sample.weights
    rows = spread_rows(len(points), 512)
    radii = distances_from(np.median(points[rows], axis=0), points)
    apart = radii[rows][radii[rows] > 0]
    kept = radii <= (STRAY_RADII * np.median(apart) if len(apart) else np.inf)
    if kept.all() or (mass := weights[kept].sum()) < 1 - STRAY_SHARE:
        return points, weights
    return points[kept], weights[kept] / mass


def by_rule(rule: str, sample: Sample, profile: Profile) -> float:
    """Return σ n^(−1/(d+4)), or Silverman's variant, for the effective number of points."""
    dim, count = sample.points.shape[1], 1 / (sample.weights @ sample.weights)
    deviation = math.sqrt(weighted_variances(*_without_strays(sample))[1].mean())
    if not deviation:
        return 1.0
    count *= (dim + 2) / 4 if rule == "silverman" else 1
    return float(deviation * count ** (-1 / (dim + 4)) * _beside_gaussian(profile, dim))


def _without_repeats(sample: Sample) -> Sample:
    points = sample.points + 0.0  # so that −0 has the bytes of 0
    first, groups = distinct_rows(points)
    return Sample(points[first], np.bincount(groups, sample.weights).astype(np.float64))


def by_cross_validation(sample: Sample, profile: Profile) -> float:
    """Return the bandwidth with the best leave-one-out likelihood.

    A point's copies are left out with it, or repeats would drive the bandwidth to 0. Each point's
    loss is capped, or one outlier would drive it up without bound.
    """
    sample = _without_repeats(sample)
    count, dim = sample.points.shape
    if count == 1:
        return 1.0
    on_grids = dim <= LARGEST_DIMENSION and profile == GaussianProfile()
    rows = spread_rows(count, HELD_OUT_ON_GRIDS if on_grids else HELD_OUT)
    start = 2 * median_distance(sample.points) * _beside_gaussian(profile, dim) / math.sqrt(dim)
    tried: dict[float, Floats] = {}

    def best_of(*octaves: float) -> float:
        for octave in set(octaves) - tried.keys():
            bandwidth = float(np.clip(start * 2**octave, *SCALE_LIMITS))
            density = LogDensity(sample, profile, bandwidth, CROSS_VALIDATION_TOLERANCE)
            tried[octave] = density.leaving_out(rows)
        logs = np.array(list(tried.values()))
        reached = np.isfinite(best := logs.max(axis=0))
        losses = np.minimum(best[reached] - logs[:, reached], LARGEST_LOSS + dim)
        return list(tried)[np.argmin(losses @ sample.weights[rows][reached])]

    best = best_of(1, 0)
    # The likelihood may have several peaks, so look two octaves past the best.
    while best < min(tried) + 2 and min(tried) > -MOST_HALVINGS:
        best = best_of(min(tried) - 1)
    while best == max(tried) < MOST_HALVINGS:
        best = best_of(best + 1)
    for step in (1 / 2, 1 / 4, 1 / 8):
        best = best_of(best - step, best + step)
    return float(start * 2**best)
