"""All columns together: kernels about landmarks, from a few wide ones to many narrow ones."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from slicewise._backends.cpu.pairs import pair_matrix
from slicewise._core.types import Floats, Indices
from slicewise.kernels import Gaussian, Kernel, Laplace
from slicewise.kernels.formula import DISTANCE, Formula
from slicewise.sums.landmarks import POINTS_PER_LANDMARK, _cell_means

LEVELS: list[tuple[int, Callable[[float], Kernel]]] = [
    (8, Laplace),
    (16, Gaussian),
    (32, Gaussian),
    (64, Laplace),
    (128, Gaussian),
    (256, Gaussian),
]
ROWS_PER_LANDMARK = 3
ROWS_FOR_BANDWIDTH = 256
ROWS_PER_FEATURE = 16
WIDTH = 1.0
# Directions with less than this share of a feature's mean variance are damped, not whitened.
RIDGE = 0.01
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
    def fit(
        cls, sample: Floats, landmarks: Floats, family: Callable[[float], Kernel]
    ) -> "Level | None":
        """Return the level whose bandwidth is the landmarks' spacing, if they are apart at all."""
        if len(landmarks) < 2:
            return None
        distances = pair_matrix(DISTANCE, landmarks, sample[-ROWS_FOR_BANDWIDTH:])
        # The nearest landmark may be the row itself.
        bandwidth = WIDTH * float(np.median(np.partition(distances, 1, axis=1)[:, 1]))
        if bandwidth < np.finfo(np.float32).eps:
            return None
        formula = family(bandwidth).formula()
        values = pair_matrix(
            formula, landmarks, sample[-ROWS_PER_FEATURE * max(64, len(landmarks)) :]
        )
        values = values - values.mean(axis=0)
        covariance = (values.T @ values).astype(np.float64) / len(values)
        ridge = RIDGE * np.trace(covariance) / len(landmarks) + float(np.finfo(np.float32).eps)
        covariance[np.diag_indices_from(covariance)] += ridge
        return cls(formula, landmarks, lapack.dtrtri(np.linalg.cholesky(covariance).T)[0])

    def values(self, scaled: Floats) -> Floats:
        return pair_matrix(self.formula, self.landmarks, scaled)


def fit_levels(sample: Floats) -> list[Level]:
    """Return as many levels as the scaled rows, which are in random order, can support."""
    levels: list[Level] = []
    for count, family in LEVELS:
        if levels and count * ROWS_PER_LANDMARK > len(sample):
            break
        landmarks = _cell_means(sample[: POINTS_PER_LANDMARK * count], count, sample[:0])
        if (level := Level.fit(sample, landmarks, family)) is not None:
            levels.append(level)
    return levels
