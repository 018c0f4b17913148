"""Many groups against one control, with the false discovery rate held to a level."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from slicewise._core.errors import InputError, check_number
from slicewise._core.inputs import as_points, column_names
from slicewise._core.labels import label_codes
from slicewise._core.threads import blocks, map_jobs, serial_blas, thread_count
from slicewise._core.types import Floats, Indices, Seed, UserArray
from slicewise.inference.bins import MOST_BINS, BinnedSample, into_bins, runs
from slicewise.inference.columns import Columns
from slicewise.inference.findings import find
from slicewise.inference.progress import SILENT, Progress
from slicewise.inference.scores import Scores
from slicewise.inference.splits import BATCH, Splits, Statistic
from slicewise.inference.witness import held_out_share
from slicewise.slices.rules import as_generator

if TYPE_CHECKING:
    from slicewise.divergences.base import Divergence
    from slicewise.kernels import Kernel

# A group's resampling stops once this many have reached its statistic. Its p-value then has a
# relative error of about one in √20.
LOSSES = 20
FIRST_RESAMPLES = 4 * BATCH
GROWTH = 4
RESAMPLES_AT_ONCE = 64
LEAST_FDR = 1e-4
# The control counts with at most this many times a group's rows: more would add nothing.
CONTROL_RATIO = 32
# Groups share the threads while each is a short job: so many numbers, and so many resamples.
LARGEST_JOB, LONGEST_JOB = 2**20, 2**15
# Of the progress that is left, since the number of rounds is not known.
SHARE_OF_ROUND = 0.7


@dataclass(frozen=True, eq=False)
class ControlResult:
    """One entry for each group but the control, in the order of their labels.

    Attributes:
        groups: The labels.
        changed: Whether the group differs from the control, at the false discovery rate asked for.
        adjusted_pvalues: Benjamini and Hochberg's. A group has changed if this is at most `fdr`.
        pvalues: Each group's own. Resampling ends once `changed` is settled, so that of a changed
            group is an upper bound.
        statistics: As in `two_sample_test`.
        effect_sizes: As in `two_sample_test`.
    """

    groups: NDArray[Any]
    changed: NDArray[np.bool_]
    adjusted_pvalues: Floats
    pvalues: Floats = field(repr=False)
    statistics: Floats = field(repr=False)
    effect_sizes: Floats


def benjamini_hochberg(pvalues: Floats) -> Floats:
    """Return the least false discovery rate at which each p-value is a discovery."""
    order, adjusted = np.argsort(pvalues)[::-1], np.empty(len(pvalues))
    ranks = np.arange(len(pvalues), 0, -1)
    adjusted[order] = np.minimum.accumulate(pvalues[order] * len(pvalues) / ranks)
    return adjusted


@dataclass(eq=False)
class _Trial:
    """One group's resampling, which can go on later.

    The p-value is Besag and Clifford's sequential one. Before that is settled, the largest value
    at which it can end stands in, so it is valid whenever it is read.
    """

    rows: Indices
    seed: int
    drawn: int = 0
    losses: int = 0
    settled: bool = False
    pvalue: float = 1.0
    statistic: float = 0.0
    effect_size: float = 0.0

    def resample(self, statistic: Statistic, splits: Splits) -> None:
        self.statistic = float(statistic(splits.observed)[0])
        least = self.statistic - statistic.rounding
        for batch in splits.batches[self.drawn // BATCH :]:
            masks = splits.masks(batch)
            for part in blocks(len(masks), RESAMPLES_AT_ONCE):
                lost = np.flatnonzero(statistic(masks[part]) >= least)
                if splits.every is None and self.losses + len(lost) >= LOSSES:
                    last = self.drawn + int(lost[LOSSES - self.losses - 1]) + 1
                    self.pvalue, self.settled = LOSSES / last, True
                    return
                self.drawn, self.losses = batch.start + part.stop, self.losses + len(lost)
        if splits.every is not None:
            self.pvalue, self.settled = splits.pvalue(self.losses), True
            return
        self.pvalue = LOSSES / (self.drawn + LOSSES - self.losses)


@dataclass(frozen=True, eq=False)
class _Study:
    points: Floats
    columns: Columns
    control: Indices
    units: Callable[[Indices], Indices]
    divergence: "Divergence | None"

    def _binned(self, rows: Indices, rng: np.random.Generator) -> tuple[BinnedSample, BinnedSample]:
        control, own, others = self.control, self.units(rows), self._control_units
        if (most := max(CONTROL_RATIO * (own.max() + 1), MOST_BINS)) <= others.max():
            places = np.full(others.max() + 2, -1)
            places[rng.choice(others.max() + 1, most, replace=False)] = np.arange(most)
            kept = np.flatnonzero(places[others] >= 0)
            control, others = control[kept], places[others[kept]]
        return into_bins(self.points[control], self.points[rows], (others, own), rng)

    @cached_property
    def _control_units(self) -> Indices:
        return self.units(self.control)

    def advance(self, trial: _Trial, resamples: int) -> None:
        """Rebuild a trial's statistic from its seed, so that none is kept, and resample it."""
        binning, scoring, describing, diverging = np.random.default_rng(trial.seed).spawn(4)
        x, y = self._binned(trial.rows, binning)
        splits = Splits.draw(x.count, y.count, FIRST_RESAMPLES, binning)
        if splits.every is None:
            splits = replace(splits, count=resamples)
        statistic: Statistic
        if self.divergence is None or not trial.drawn:
            statistic = scores = Scores.of(x, y, self.columns, scoring)
        if not trial.drawn:
            found = find(scores, Splits.draw(x.count, y.count, BATCH, describing))
            trial.effect_size = max(
                found.column_effect, held_out_share(scores, found.features, x, y)
            )
        if self.divergence is not None:
            from slicewise.inference.divergence_statistics import statistic_of

            statistic = statistic_of(self.divergence, x, y, diverging, SILENT)
        trial.resample(statistic, splits)

    def advance_all(self, trials: list[_Trial], resamples: int, progress: Progress) -> None:
        largest = max(len(trial.rows) for trial in trials)
        rows = largest + min(len(self.control), CONTROL_RATIO * largest)
        short = rows * self.points.shape[1] <= LARGEST_JOB and resamples <= LONGEST_JOB
        at_once = 4 * thread_count() if short and self.divergence is None else 1
        for part in blocks(len(trials), at_once):
            map_jobs(lambda trial: self.advance(trial, resamples), trials[part])
            progress(part.stop / len(trials))


def _units(blocks: UserArray, rows: int) -> Callable[[Indices], Indices]:
    """Return a function that numbers the blocks among one group's rows."""
    if blocks is None or np.ndim(blocks) == 0:
        length = 1 if blocks is None else blocks
        return lambda own: runs(length, len(own), "a group")
    codes = label_codes("blocks", blocks, rows)[1]
    return lambda own: np.unique(codes[own], return_inverse=True)[1]


def compare_to_control(
    x: UserArray,
    groups: UserArray,
    *,
    control: Hashable,
    fdr: float = 0.05,
    divergence: "Divergence | Kernel | str | None" = None,
    blocks: UserArray = None,
    columns: Mapping[Any, Sequence[int]] | None = None,
    progress: Callable[[float], object] | None = None,
    rng: Seed = None,
) -> ControlResult:
    """Test every group against a control, and keep the expected share of false alarms to `fdr`.

    With G groups, the k-th smallest p-value must be under k · fdr / G, which 999 resamples cannot
    reach. So each group is resampled only until it is a discovery or can never be one.

    Args:
        x: The (N, d) rows of all groups.
        groups: Each row's label.
        control: The control's label.
        fdr: The false discovery rate.
        blocks: Keeps dependent rows together: a length, for runs of a group's consecutive rows, or
            a label for each row.
        divergence, columns, progress, rng: As in `two_sample_test`.

    Example:
        >>> x = np.concatenate([np.arange(30), np.arange(30), np.arange(30) + 100])
        >>> found = compare_to_control(x, np.repeat(["old", "a", "b"], 30), control="old", rng=0)
        >>> found.groups[found.changed].tolist()
        ['b']
    """
    fdr = check_number("fdr", fdr, above=LEAST_FDR, inclusive=True)
    if fdr >= 1:
        raise InputError(f"fdr must be less than 1, not {fdr:g}")
    report, generator, chosen = Progress(progress), as_generator(rng), None
    if divergence is not None:
        from slicewise.divergences.distances import as_divergence

        chosen = as_divergence(divergence)
    points = as_points(x)[0]
    labels, codes = label_codes("groups", groups, len(points))
    if control not in (listed := labels.tolist()):
        raise InputError(f"control is {control!r}, which is not among the groups {listed[:10]}")
    if len(labels) < 2:
        raise InputError(f"groups has no label but the control's, {control!r}")
    members = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    named = Columns.of(columns, column_names(x), points.shape[1])
    study = _Study(
        points, named, members.pop(listed.index(control)), _units(blocks, len(points)), chosen
    )
    trials = [_Trial(rows, int(generator.integers(2**63))) for rows in members]

    waiting, resamples, done = trials, FIRST_RESAMPLES, 0.0
    with serial_blas():
        while waiting:
            start, done = done, done + SHARE_OF_ROUND * (1 - done)
            study.advance_all(waiting, resamples, report.stage(start, done))
            pvalues = np.array([trial.pvalue for trial in trials])
            adjusted = benjamini_hochberg(pvalues)
            waiting = [
                t for t, q in zip(trials, adjusted, strict=True) if q > fdr and not t.settled
            ]
            # With this many, a trial that has not settled is the next discovery.
            enough = LOSSES * len(trials) / (fdr * ((adjusted <= fdr).sum() + 1))
            resamples = min(
                GROWTH * resamples, max(resamples, int(enough) // BATCH * BATCH) + BATCH
            )
    report(1.0)
    return ControlResult(
        np.delete(labels, listed.index(control)),
        adjusted <= fdr,
        adjusted,
        pvalues,
        np.array([trial.statistic for trial in trials]),
        np.array([trial.effect_size for trial in trials]),
    )
