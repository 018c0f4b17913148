"""The default statistic: many tests, each as a z-score, of which the largest counts.

Every test is the squared distance between the two sides' means of some features. There is one for
each level of kernels, one for each aspect of each column, and one for each aspect of all columns.
"""

import math

import numpy as np

from slicewise._backends.cpu import scoring
from slicewise._backends.cpu.compiler import read_only
from slicewise._core.threads import blocks, map_jobs
from slicewise._core.types import Floats, Marks
from slicewise.inference.bins import BinnedSample, pooled_subsample
from slicewise.inference.cells import Aspect, CellFeatures
from slicewise.inference.columns import Columns
from slicewise.inference.progress import SILENT, Progress
from slicewise.inference.splits import Masks, Splits
from slicewise.inference.summary import PLAN_ROWS, Plan, Summary

# Splits that measure each test's null distribution. They are drawn apart from the resamples, and
# so their noise can cost a little power but never the level.
CALIBRATION_SPLITS = 512
# These keep rounding from being scaled up.
LEAST_DEVIATION, LEAST_SKEW = 1e-2, 2e-2
MOST_SKEW = 2.0
# The joint tests and the columns' tests get about equal shares of this level.
BALANCED_LEVEL = 0.05
SCORES_AT_ONCE, FEWEST_SPLITS_AT_ONCE, FEATURES_AT_ONCE = 2**20, 64, 1024


def _normalisation(moments: Floats, handicaps: Floats) -> Floats:
    """Return the terms that map each test's cube root, nearly normal already, to a z-score.

    `moments` are the means of its first three powers. Wilson and Hilferty's formula takes out the
    skew that is left.
    """
    mean, second, third = moments
    deviation = np.sqrt(np.maximum(second - mean**2, LEAST_DEVIATION**2))
    skew = ((third - 3 * mean * second + 2 * mean**3) / deviation**3).clip(LEAST_SKEW, MOST_SKEW)
    slope = skew / 2 / deviation
    terms = [slope, 1 - slope * mean, 6 / skew, skew / 6 - 6 / skew - handicaps]
    return np.ascontiguousarray(np.transpose(terms), np.float32)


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
        self.histograms = [np.einsum("dcb->dc", own.counts, dtype=np.int64) for own in (x, y)]
        self.x_bins, self.y_bins = len(x.sums) - 1, len(y.sums) - 1
        self.rows = np.concatenate([own.counts[0, :, :-1].sum(0, np.float64) for own in (x, y)])
        self.joint = len(plan.levels) + len(Aspect)
        self._count = self.joint + len(Aspect) * len(plan.columns.names)

        movable = np.add(*self.histograms, dtype=float) - x.counts[..., -1] - y.counts[..., -1]
        self._of_cells = CellFeatures.of(plan.cells, movable)
        self.means, self.features = self._features(x, y, movable / self.rows.sum())
        # The test that each feature belongs to.
        sizes = np.array([len(level.whitening) for level in plan.levels], np.intp)
        owners = plan.columns.owners[self._of_cells.coordinates]
        self._tests = np.append(
            np.repeat(np.arange(len(sizes)), sizes),
            self.joint + len(Aspect) * owners + self._of_cells.aspects,
        )
        spreads = np.vecdot(self.features / self.rows.astype(np.float32), self.features)
        by_test = np.bincount(self._tests, spreads, self._count).astype(np.float64)
        variation = self._with_totals(by_test[:, None])[:, 0]
        self._used = np.flatnonzero(variation)
        self._variation = (variation + scoring.LEAST_SQUARE).astype(np.float32)

        handicaps, alone = np.zeros(self._count), int((self._used >= self.joint).sum())
        handicaps[self.joint :] = max(0.0, _critical(alone) - _critical(self.joint))
        splits = Splits.draw(self.x_bins, self.y_bins, CALIBRATION_SPLITS, rng)
        sums = map_jobs(lambda batch: self._power_sums(splits.masks(batch)), splits.batches)
        self._terms = _normalisation(np.sum(sums, axis=0) / splits.count, handicaps)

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

    def _features(self, x: Summary, y: Summary, shares: Floats) -> tuple[Floats, Floats]:
        """Return each feature's pooled mean, and its (features, bins) sums less that mean."""
        kernels, cells = len(self.plan.kernels), self._of_cells
        means = np.append(np.empty(kernels), cells.means)
        features = np.zeros((len(means), len(self.rows)), np.float32)
        sums = np.concatenate([x.sums[:-1], y.sums[:-1]]).T
        mean = sums.sum(axis=1) / self.rows.sum()
        sums = sums - mean[:, None] * self.rows
        for level in self.plan.levels:
            means[level.kernels] = mean[level.kernels] @ level.whitening
            features[level.kernels] = level.whitening.T @ sums[level.kernels]

        on_cells = cells.slots, cells.values, features[kernels:]
        for own, first in (x, 0), (y, self.x_bins):
            rows = self.rows[first:][: len(own.sums) - 1]
            scoring.add_cell_features(read_only(own.counts), shares, rows, first, *on_cells)
        return means, features

    def by_column(self, values: Floats) -> Floats:
        """View the columns' part of (tests, splits) values as (columns, aspects, splits)."""
        return values[self.joint :].reshape(-1, len(Aspect), values.shape[1])

    def _with_totals(self, squares: Floats) -> Floats:
        squares[len(self.plan.levels) : self.joint] = self.by_column(squares).sum(axis=0)
        return squares

    def in_parts(self, masks: Masks) -> list[Masks]:
        """Cut splits into parts that take little memory, even with many thousands of columns."""
        size = max(FEWEST_SPLITS_AT_ONCE, scoring.in_vectors(SCORES_AT_ONCE // self._count))
        return [masks[part] for part in blocks(len(masks), size)]

    def _roots(self, masks: Masks) -> Floats:
        width = scoring.in_vectors(len(masks))
        weights, scales = np.zeros((width, len(self.rows)), np.float32), np.zeros(width, np.float32)
        weights[: len(masks)], x_rows = masks, masks @ self.rows
        # This turns a squared sum into the squared gap between the means, times n m / (n + m).
        scales[: len(masks)] = 1 / (x_rows * (1 - x_rows / self.rows.sum()))
        squares = np.zeros((self._count, width), np.float32)
        for part in blocks(len(self._tests), FEATURES_AT_ONCE):
            scoring.add_squares(self.features[part] @ weights.T, self._tests[part], squares)
        scoring.likelihood_roots(self._with_totals(squares), scales, self._used, self._variation)
        return squares

    def _power_sums(self, masks: Masks) -> Floats:
        sums = np.zeros((3, self._count))
        for part in self.in_parts(masks):
            scoring.add_powers(self._roots(part), len(part), self._used, sums)
        return sums

    def of_tests(self, masks: Masks) -> Floats:
        """Return (tests, splits) scores, which are at least 0, with padding to whole vectors."""
        scores = self._roots(masks)
        scoring.normalise(scores, self._used, self._terms, self.rounding)
        return scores

    def __call__(self, masks: Masks) -> Floats:
        parts = self.in_parts(masks)
        return np.concatenate([self.of_tests(part).max(axis=0)[: len(part)] for part in parts])

    def telling(self, scores: Floats, least: float) -> tuple[Marks, Marks]:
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

    def unwhitened(self, weights: Floats) -> tuple[Floats, Floats]:
        """Turn weights on the features into values for the cells, and weights on the kernels."""
        on_kernels = np.empty(len(self.plan.kernels))
        for level in self.plan.levels:
            on_kernels[level.kernels] = level.whitening @ weights[level.kernels]
        return self._of_cells.combined(weights[len(on_kernels) :]), on_kernels
