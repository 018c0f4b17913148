"""The default statistic: many tests, each as a z-score, of which the largest counts.

Every test is the squared distance between the two sides' means of some features. There is one for
each level of kernels, one for each aspect of each column, and one for each aspect of all columns.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from slicewise._core.threads import blocks, map_jobs
from slicewise._core.types import Floats
from slicewise.inference.bins import BinnedSample, pooled_subsample
from slicewise.inference.columns import Aspect, Columns, cell_features
from slicewise.inference.progress import SILENT, Progress
from slicewise.inference.splits import Masks, Splits
from slicewise.inference.summary import PLAN_ROWS, Plan, Summary

# Splits that measure each test's null distribution. They are drawn apart from the resamples, and
# so their noise can cost a little power but never the level.
CALIBRATION_SPLITS = 512
# Features have variance 1, so these are free of units. They keep rounding from being scaled up.
LEAST_SQUARE, LEAST_DEVIATION = 1e-4, 1e-2
# The joint tests and the columns' tests get about equal shares of this level.
BALANCED_LEVEL = 0.05
ENTRIES_AT_ONCE = 2**21


@dataclass(frozen=True, eq=False)
class Normalisation:
    """Maps each test's cube root, which is nearly normal already, to a z-score."""

    mean: Floats
    deviation: Floats
    skew: Floats

    @classmethod
    def of(cls, roots: Floats) -> "Normalisation":
        mean, deviation = roots.mean(axis=0), np.maximum(roots.std(axis=0), LEAST_DEVIATION)
        z = (roots - mean) / deviation
        return cls(mean, deviation, np.clip((z * z * z).mean(axis=0), 1e-3, 2.0))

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

    # Kernels are evaluated in float32.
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
        of_cells = (counts.transpose(1, 0, 2) @ self._cell_features).transpose(1, 0, 2)
        of_levels = [
            np.concatenate([x_sums[:-1], y_sums[:-1]]) @ level.whitening
            for level, x_sums, y_sums in zip(plan.levels, x.sums, y.sums, strict=True)
        ]
        # Each bin's sum of each feature, and the test that each feature belongs to.
        self.features = np.concatenate([*of_levels, of_cells[:, *self._kept]], axis=1)
        sizes = [len(level.landmarks) for level in plan.levels]
        self._tests = np.append(np.repeat(np.arange(len(sizes)), sizes), tests[self._kept])
        self._used, self._starts = np.unique(self._tests, return_index=True)

        alone = int((self._used >= self._joint).sum())
        self._handicaps = np.full(self._count, np.inf)
        self._handicaps[self._used] = max(0.0, _critical(alone) - _critical(self._joint))
        self._handicaps[: self._joint] = 0.0
        splits = Splits.draw(self.x_bins, self.y_bins, CALIBRATION_SPLITS, rng)
        roots = map_jobs(lambda batch: self._roots(splits.masks(batch)), splits.batches)
        self._normalised = Normalisation.of(np.concatenate(roots))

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

    def _roots(self, masks: Masks) -> Floats:
        x_rows, total = (masks @ self.rows)[:, None], self.rows.sum()
        # The gap between the means, times √(n m / (n + m)).
        contrasts = (masks - x_rows / total) / np.sqrt(x_rows * (1 - x_rows / total))
        squares = np.zeros((len(masks), self._count))
        for part in blocks(len(masks), max(16, ENTRIES_AT_ONCE // (len(self._tests) + 1))):
            gaps = contrasts[part] @ self.features
            squares[part, self._used] = np.add.reduceat(np.square(gaps, out=gaps), self._starts, 1)
        by_column = squares[:, self._joint :].reshape(len(masks), -1, len(Aspect))
        squares[:, len(self.plan.levels) : self._joint] = by_column.sum(axis=1)
        return np.cbrt(squares + LEAST_SQUARE)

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
        largest: Floats = self.of_tests(masks).max(axis=1)
        return largest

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
