"""All columns together: kernels about landmarks, from a few wide ones to many narrow ones."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.linalg import lapack

from slicewise._backends.cpu.pairs import pair_matrix
from slicewise._core.threads import map_jobs
from slicewise._core.types import Floats, Indices
from slicewise.inference.rounding import slack
from slicewise.kernels import Gaussian, Kernel, Laplace
from slicewise.kernels.formula import DISTANCE, Formula
from slicewise.sums.landmarks import POINTS_PER_LANDMARK, cell_means


@dataclass(frozen=True)
class Design:
    """One kind of test. Few landmarks and wide kernels see broad changes, the others local ones."""

    landmarks: int
    family: Callable[[float], Kernel]
    width: float  # the bandwidth, in spacings of the landmarks
    ridge: float  # directions with less than this share of a feature's variance are damped


DESIGNS = [
    Design(16, Laplace, 2.0, 1e-2),
    Design(48, Gaussian, 2.0, 1e-3),
    Design(128, Laplace, 2.0, 1e-2),
    Design(160, Gaussian, 1.0, 1e-1),
    Design(256, Gaussian, 2.0, 1e-3),
]
FEWEST_ROWS_PER_LANDMARK = 4
ROWS_FOR_SPACING = 256
ROWS_PER_FEATURE = 16
_ROUNDING = float(np.finfo(np.float32).eps)
# A column's deviation is measured with this share of each tail pulled in, and its values count
# up to this many deviations. Tests of single columns see what lies beyond.
TAIL, REACH = 0.025, 5.0


@dataclass(frozen=True, eq=False)
class Scaling:
    """Gives every column the same weight in a distance, whatever its unit and its outliers."""

    centre: Floats
    reach: Floats
    factor: Floats

    @classmethod
    def of(cls, ordered: Floats, widths: Indices) -> "Scaling":
        """Fit to sorted coordinates, each of which shares a column with `widths` − 1 others."""
        centre = ordered[len(ordered) // 2].astype(np.float64)
        offsets, tail = ordered - centre, int(TAIL * len(ordered))
        offsets[np.abs(offsets) <= slack(centre)] = 0
        deviation = np.clip(offsets, offsets[tail], offsets[-1 - tail]).std(axis=0)
        deviation = np.where(deviation > 0, deviation, offsets.std(axis=0))
        factor = 1 / np.where(deviation > 0, deviation * np.sqrt(widths), np.inf)
        return cls(centre, REACH * deviation, factor)

    def __call__(self, points: Floats) -> Floats:
        offsets = points - self.centre
        np.minimum(offsets, self.reach, out=offsets)
        np.maximum(offsets, -self.reach, out=offsets)
        return np.multiply(offsets, self.factor, out=np.empty(points.shape, np.float32))


@dataclass(frozen=True, eq=False)
class Level:
    """The kernel between a point and each landmark, and the map that whitens these features.

    A plain MMD weighs each direction by its variance, so the noise of a few coarse ones (which
    cluster a row is in) drowns a change in all the others. Whitening gives each the same weight.
    """

    formula: Formula
    landmarks: Floats
    whitening: Floats

    @classmethod
    def fit(cls, sample: Floats, design: Design) -> "Level | None":
        """Fit to scaled rows in random order. Return None if they are all alike."""
        count = design.landmarks
        landmarks = cell_means(sample[: POINTS_PER_LANDMARK * count], count, sample[:0])
        if len(landmarks) < 2:
            return None
        distances = pair_matrix(DISTANCE, landmarks, sample[-ROWS_FOR_SPACING:])
        # The second nearest landmark, since the nearest may be the row itself.
        spacing = float(np.median(np.partition(distances, 1, axis=1)[:, 1]))
        if spacing < _ROUNDING:
            return None
        formula = design.family(design.width * spacing).formula()
        values = pair_matrix(formula, landmarks, sample[-ROWS_PER_FEATURE * max(count, 64) :])
        values -= values.mean(axis=0)
        covariance = (values.T @ values).astype(np.float64) / len(values)
        ridge = design.ridge * np.trace(covariance) / len(landmarks) + _ROUNDING
        covariance[np.diag_indices_from(covariance)] += ridge
        return cls(formula, landmarks, lapack.dtrtri(np.linalg.cholesky(covariance).T)[0])

    def values(self, scaled: Floats) -> Floats:
        return pair_matrix(self.formula, self.landmarks, scaled)


def fit_levels(sample: Floats) -> list[Level]:
    """Return a level for each design, with as many landmarks as the scaled rows can support."""
    most = max(4, len(sample) // FEWEST_ROWS_PER_LANDMARK)
    designs = dict.fromkeys(replace(d, landmarks=min(d.landmarks, most)) for d in DESIGNS)
    return [level for level in map_jobs(partial(Level.fit, sample), list(designs)) if level]
