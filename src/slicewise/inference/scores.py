"""The default statistic: many tests, each as a z-score, of which the largest counts.

Every test is the squared distance between the two sides' means of some features. There is one for
each level of kernels, one for each aspect of each column, and one for each aspect of all columns.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from slicewise._core.threads import blocks, map_jobs
from slicewise._core.types import Floats, Indices
from slicewise.inference.bins import BinnedSample, pooled_subsample
from slicewise.inference.columns import Aspect, Columns, cell_features
from slicewise.inference.progress import SILENT, Progress
from slicewise.inference.splits import Masks, Splits
from slicewise.inference.summary import PLAN_ROWS, Plan, Summary

# Splits that measure each test's null distribution. They are drawn apart from the resamples, and
# so their noise can cost a little power but never the level.
CALIBRATION_SPLITS = 512
# Features have variance 1, so these are free of units. They keep rounding from being scaled up.
LEAST_SQUARE, LEAST_DEVIATION, MOST_EXPLAINED = 1e-4, 1e-2, 0.995
# The joint tests and the columns' tests get about equal shares of this level.
BALANCED_LEVEL = 0.05
ENTRIES_AT_ONCE, FEWEST_SPLITS_AT_ONCE = 2**20, 32


@dataclass(frozen=True, eq=False)
class Normalisation:
    """Maps each test's cube root, which is nearly normal already, to a z-score."""

    mean: Floats
    deviation: Floats
    skew: Floats

    @staticmethod
    def power_sums(roots: Floats) -> Floats:
        squares = roots * roots
        return np.array([roots.sum(axis=0), squares.sum(axis=0), (squares * roots).sum(axis=0)])

    @classmethod
    def of(cls, moments: Floats) -> "Normalisation":
        """Fit to the means of the first three powers."""
        mean, second, third = moments
        deviation = np.sqrt(np.maximum(second - mean**2, LEAST_DEVIATION**2))
        skew = (third - 3 * mean * second + 2 * mean**3) / deviation**3
        return cls(mean, deviation, np.clip(skew, 1e-3, 2.0))

    def __call__(self, roots: Floats) -> Floats:
        # Wilson and Hilferty's formula takes out the skew that is left.
        z, skew = (roots - self.mean) / self.deviation, self.skew
        scores: Floats = 6 / skew * (np.cbrt(1 + skew / 2 * z) - 1) + skew / 6
        return scores


def _critical(tests: int) -> float:
    """Return, up to a constant, the z-score that the largest of so many tests seldom passes."""
    return math.sqrt(2 * math.log(2 * max(tests, 1) / BALANCED_LEVEL))


class Scores:
    """The scores of any split of two samples' bins, from their summaries alone.

    Tests are numbered: the levels, then each aspect of all columns, then the columns' aspects.
    """

    # Features are float32.
    rounding = 1e-3

    def __init__(self, plan: Plan, x: Summary, y: Summary, rng: np.random.Generator) -> None:
        self.plan = plan
        self.histograms = [own.counts.sum(axis=0, dtype=np.float64) for own in (x, y)]
        self.x_bins, self.y_bins = len(x.counts) - 1, len(y.counts) - 1
        self.rows = np.concatenate([x.rows[:-1], y.rows[:-1]])
        self._joint = len(plan.levels) + len(Aspect)
        self._count = self._joint + len(Aspect) * len(plan.columns.names)

        counts = np.concatenate([x.counts[:-1], y.counts[:-1]])
        self._cell_features, aspects = cell_features(counts.sum(axis=0, dtype=np.float64))
        tests = self._joint + len(Aspect) * plan.columns.owners[:, None] + aspects
        coordinates, places = np.nonzero(self._cell_features.any(axis=1))
        order = np.argsort(tests[coordinates, places], kind="stable")
        self._kept = coordinates[order], places[order]
        # The test that each feature belongs to.
        sizes = [len(level.landmarks) for level in plan.levels]
        self._tests = np.append(np.repeat(np.arange(len(sizes)), sizes), tests[self._kept])
        self._used, self._starts = np.unique(self._tests, return_index=True)
        self.means, self.features = self._features(x, y, counts)
        spreads = np.einsum("fb,fb,b->f", self.features, self.features, 1 / self.rows)
        self._variation = self._by_test(spreads[None]) + LEAST_SQUARE

        alone = int((self._used >= self._joint).sum())
        self._handicaps = np.full(self._count, np.inf)
        self._handicaps[self._used] = max(0.0, _critical(alone) - _critical(self._joint))
        self._handicaps[: self._joint] = 0.0
        splits = Splits.draw(self.x_bins, self.y_bins, CALIBRATION_SPLITS, rng)
        sums = map_jobs(lambda batch: self._power_sums(splits.masks(batch)), splits.batches)
        self._normalised = Normalisation.of(np.sum(sums, axis=0) / splits.count)

    @classmethod
    def of(
        cls,
        x: BinnedSample,
        y: BinnedSample,
        columns: Columns,
        rng: np.random.Generator,
        progress: Progress = SILENT,
    ) -> "Scores":
        """Plan for, and summarize, samples that are in memory."""
        plan = Plan.of(pooled_subsample(x.points, y.points, PLAN_ROWS, rng), columns)
        share = len(x.points) / (len(x.points) + len(y.points))
        x_summary = plan.summarize(x, progress.stage(0, share))
        return cls(plan, x_summary, plan.summarize(y, progress.stage(share, 1)), rng)

    def _features(self, x: Summary, y: Summary, counts: NDArray[np.int32]) -> tuple[Floats, Floats]:
        """Return each feature's pooled mean, and its (features, bins) sums less that mean."""
        means = np.empty(len(self._tests))
        features = np.empty((len(self._tests), len(self.rows)), np.float32)

        def store(places: Indices, sums: Floats) -> None:
            means[places] = sums.sum(axis=1) / self.rows.sum()
            features[places] = sums - means[places, None] * self.rows

        for test, level in enumerate(self.plan.levels):
            sums = np.concatenate([x.sums[test][:-1], y.sums[test][:-1]])
            store(np.flatnonzero(self._tests == test), level.whitening.T @ sums.T)
        (coordinates, places), (dim, _, width) = self._kept, self._cell_features.shape
        for part in blocks(dim, max(1, ENTRIES_AT_ONCE // (width * len(self.rows)))):
            sums = self._cell_features[part].mT @ counts[:, part].transpose(1, 2, 0)
            own = np.flatnonzero((coordinates >= part.start) & (coordinates < part.stop))
            store(own - len(places), sums[coordinates[own] - part.start, places[own]])
        return means, features

    def in_parts(self, masks: Masks) -> list[Masks]:
        """Cut splits into parts that take little memory, even with many thousands of columns."""
        size = max(FEWEST_SPLITS_AT_ONCE, ENTRIES_AT_ONCE // (len(self._tests) + self._count))
        return [masks[part] for part in blocks(len(masks), size)]

    def _by_test(self, squares: Floats) -> Floats:
        """Add up (any, features) squares within each test."""
        sums = np.zeros((len(squares), self._count))
        sums[:, self._used] = np.add.reduceat(squares, self._starts, axis=1)
        by_column = sums[:, self._joint :].reshape(len(squares), -1, len(Aspect))
        sums[:, len(self.plan.levels) : self._joint] = by_column.sum(axis=1)
        return sums

    def _roots(self, masks: Masks) -> Floats:
        x_rows = (masks @ self.rows)[:, None]
        # The gap between the means, times √(n m / (n + m)).
        scales = np.sqrt(x_rows * (1 - x_rows / self.rows.sum())).astype(np.float32)
        gaps = (masks / scales) @ self.features.T
        explained = self._by_test(np.square(gaps, out=gaps)) / self._variation
        # A large change also spreads the bins, and so the null, which would cap its score. The
        # likelihood ratio of an analysis of variance has no such cap.
        ratios = -self._variation * np.log1p(-MOST_EXPLAINED * explained)
        roots: Floats = np.cbrt(ratios + LEAST_SQUARE)
        return roots

    def _power_sums(self, masks: Masks) -> Floats:
        parts = [Normalisation.power_sums(self._roots(part)) for part in self.in_parts(masks)]
        sums: Floats = np.sum(parts, axis=0)
        return sums

    def of_tests(self, masks: Masks) -> Floats:
        """Return (splits, tests) scores, which are at least 0."""
        scores = self._normalised(self._roots(masks)) - self._handicaps
        return np.where(scores > self.rounding, scores, 0.0)

    def of_columns(self, masks: Masks) -> tuple[Floats, Floats]:
        """Return each split's best joint score, and its best score for each column."""
        scores = self.of_tests(masks)
        aspects = [scores[:, self._joint + aspect :: len(Aspect)] for aspect in Aspect]
        return scores[:, : self._joint].max(axis=1), np.max(aspects, axis=0)

    def __call__(self, masks: Masks) -> Floats:
        return np.concatenate([self.of_tests(part).max(axis=1) for part in self.in_parts(masks)])

    def telling(self, scores: Floats, least: float) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Mark the features, and the columns, of the tests that score at least `least`.

        Of the levels, and of each column's aspects, only the best is taken.
        """
        levels = len(self.plan.levels)
        chosen = (scores >= least) & (scores > 0)
        if levels:
            chosen[:levels] &= np.arange(levels) == scores[:levels].argmax()
        # The first row is that of all columns together.
        aspects, marks = (values[levels:].reshape(-1, len(Aspect)) for values in (scores, chosen))
        marks &= np.arange(len(Aspect)) == aspects.argmax(axis=1, keepdims=True)
        columns = marks[1:].any(axis=1)
        marks[1:][~columns] = marks[0]
        return chosen[self._tests], columns

    def unwhitened(self, weights: Floats) -> tuple[Floats, list[Floats]]:
        """Turn weights on the features into values for the cells, and weights on the landmarks."""
        levels = self.plan.levels
        *on_levels, rest = np.split(
            weights, np.cumsum([len(v.landmarks) for v in levels], dtype=int)
        )
        on_cells = np.zeros(self._cell_features.shape[::2])
        on_cells[self._kept] = rest
        on_landmarks: list[Floats] = [
            v.whitening @ own for v, own in zip(levels, on_levels, strict=True)
        ]
        return (self._cell_features @ on_cells[:, :, None])[:, :, 0], on_landmarks
