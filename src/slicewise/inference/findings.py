"""Runs the default test on two summaries, and says which columns changed and by how much."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from slicewise._backends.cpu.scoring import step_down
from slicewise._core.threads import run_jobs
from slicewise._core.types import Floats, Indices
from slicewise.inference.columns import moved_shares
from slicewise.inference.progress import SILENT, Progress
from slicewise.inference.scores import BALANCED_LEVEL, Scores
from slicewise.inference.splits import Splits


@dataclass(frozen=True)
class ColumnChange:
    """What a test found in one column.

    Attributes:
        name: The column's name, or its number if it has none.
        statistic: Its score, on the scale of the default test's statistic.
        pvalue: Adjusted for all columns, so the level bounds the chance of any false alarm.
        effect_size: The share of rows that would have to change, from 0 to 1: the largest gap
            between the samples' shares of rows in one range of values, or one set of categories.
    """

    name: Hashable
    statistic: float
    pvalue: float
    effect_size: float


@dataclass(frozen=True, eq=False)
class Findings:
    """The default test's outcome, as far as it needs no second look at the rows."""

    statistic: float
    pvalue: float
    null_distribution: Floats
    columns: tuple[ColumnChange, ...]
    # The features that show the change, and the largest effect among the columns that do.
    features: NDArray[np.bool_]
    column_effect: float


def _resampled(
    scores: Scores, splits: Splits, observed: Floats, progress: Progress
) -> tuple[Floats, Indices]:
    """Return each resample's largest score, and how many resamples outdo each column.

    This is Westfall and Young's step-down: a column competes with the weaker columns, and with the
    joint tests, so that no column is called changed unless the samples are.
    """
    order = np.argsort(observed, kind="stable")
    null, as_large = np.empty(splits.count), np.zeros(len(order), np.intp)
    bars = observed - np.float32(scores.rounding)

    def work(batch: slice) -> tuple[Floats, Indices]:
        largest, reached = [], np.zeros_like(as_large)
        for masks in scores.in_parts(splits.masks(batch)):
            tests = scores.of_tests(masks)
            largest.append(tests[: scores.joint, : len(masks)].max(axis=0))
            step_down(scores.by_column(tests), order, bars, largest[-1], reached)
        return np.concatenate(largest), reached

    def collect(batch: slice, found: tuple[Floats, Indices]) -> None:
        null[batch] = found[0]
        as_large[:] += found[1]
        progress(batch.stop / splits.count)

    run_jobs(work, splits.batches, collect)
    as_large[order[::-1]] = np.maximum.accumulate(as_large[order[::-1]])
    return null, as_large


def find(scores: Scores, splits: Splits, progress: Progress = SILENT) -> Findings:
    plan, padded = scores.plan, scores.of_tests(splits.observed)
    tests, observed = padded[:, 0], scores.by_column(padded)[:, :, 0].max(axis=1)
    null, as_large = _resampled(scores, splits, observed, progress)

    effects = moved_shares(plan.columns, plan.categories, *scores.histograms)
    pvalues = map(splits.pvalue, as_large.tolist())
    changes = list(
        map(ColumnChange, plan.columns.names, observed.tolist(), pvalues, effects.tolist())
    )
    columns = tuple(changes[k] for k in np.lexsort((-effects, as_large)).tolist())
    statistic = float(tests.max())
    significant = float(np.sort(null)[int((1 - BALANCED_LEVEL) * len(null))])
    features, changed = scores.telling(tests, min(statistic, significant))
    pvalue = splits.pvalue(int((null >= statistic - scores.rounding).sum()))
    return Findings(
        statistic, pvalue, null, columns, features, float(effects[changed].max(initial=0))
    )
