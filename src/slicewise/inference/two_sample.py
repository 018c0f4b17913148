"""The permutation test of whether two samples come from one law."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from slicewise._core import threads
from slicewise._core.errors import check_count
from slicewise._core.inputs import column_names
from slicewise._core.storage import is_chunked
from slicewise._core.types import Floats, Seed, UserArray
from slicewise.inference.bins import BinnedSample, Blocks, as_samples, as_units, into_bins
from slicewise.inference.columns import Columns
from slicewise.inference.findings import ColumnChange, find
from slicewise.inference.progress import Progress
from slicewise.inference.scores import Scores
from slicewise.inference.splits import MOST_RESAMPLES, Splits, Statistic
from slicewise.inference.witness import Witness, held_out_share
from slicewise.slices.rules import as_generator

if TYPE_CHECKING:
    from slicewise.divergences.base import Divergence
    from slicewise.kernels import Kernel

__all__ = ["ColumnChange", "TwoSampleResult", "two_sample_test"]

# A slow divergence reports its progress after this many resamples.
RESAMPLES_AT_ONCE = 32
SUMMARY_SHARE = 0.85
# With fewer numbers, threads would mostly wait for each other's Python.
SMALLEST_SHARED = 2**11


@dataclass(frozen=True, eq=False)
class TwoSampleResult:
    """Whether two samples differ, by how much, and where.

    Attributes:
        statistic: The largest z-score of the combined tests, or the divergence that was passed.
        pvalue: The share of splits of the pooled rows whose statistic is at least as large.
        effect_size: The share of rows that would have to change to make the samples alike, from
            0 to 1, as far as the witness and the changed columns show it.
        null_distribution: The statistic of each resample.
        columns: Every column with its adjusted p-value and effect size, the most changed first.
        witness: A function of points that is positive where x is denser. Its `extreme_rows` finds
            the rows that differ most.

    The effect size, the columns and the witness come from the combined tests, whatever the
    divergence.
    """

    statistic: float
    pvalue: float
    effect_size: float
    null_distribution: Floats = field(repr=False)
    columns: tuple[ColumnChange, ...] = field(repr=False)
    witness: Witness = field(repr=False)


def _concluded(
    scores: Scores, x: BinnedSample, y: BinnedSample, splits: Splits, progress: Progress
) -> TwoSampleResult:
    """`x` and `y` serve the effect size, so they may be samples of the rows that were scored."""
    found = find(scores, splits, progress.stage(SUMMARY_SHARE, 0.95))
    effect = max(found.column_effect, held_out_share(scores, found.features, x, y))
    witness = Witness.fit(scores, found.features)
    return TwoSampleResult(
        found.statistic, found.pvalue, effect, found.null_distribution, found.columns, witness
    )


def _retested(
    result: TwoSampleResult, statistic: Statistic, splits: Splits, progress: Progress
) -> TwoSampleResult:
    observed, null = float(statistic(splits.observed)[0]), np.empty(splits.count)
    for batch in splits.batches:
        masks = splits.masks(batch)
        for part in threads.blocks(len(masks), RESAMPLES_AT_ONCE):
            null[batch][part] = statistic(masks[part])
            progress((batch.start + part.stop) / splits.count)
    pvalue = splits.pvalue(int((null >= observed - statistic.rounding).sum()))
    return replace(result, statistic=observed, pvalue=pvalue, null_distribution=null)


def two_sample_test(
    x: UserArray,
    y: UserArray,
    *,
    divergence: "Divergence | Kernel | str | None" = None,
    n_resamples: int = 999,
    blocks: Blocks = None,
    columns: Mapping[Any, Sequence[int]] | None = None,
    progress: Callable[[float], object] | None = None,
    rng: Seed = None,
) -> TwoSampleResult:
    """Test whether two samples come from one law, with an exact level at any size.

    p = (1 + the resamples whose statistic is at least the observed one) / (1 + n_resamples).
    If there are no more splits than that, each is taken once. Large samples are dealt into random
    bins, which are permuted in place of rows, so time grows only linearly.

    Args:
        x, y: (N, d) and (M, d) points. Columns of data frames are matched by name. Dask
            collections and large memory-mapped arrays are read chunk by chunk.
        divergence: By default the statistic is the largest z-score of kernel tests at several
            bandwidths and of tests of each column, and no column's unit matters. Any divergence
            may take its place; a kernel or its name stands for its `SquaredMMD`.
        n_resamples: The number of random splits.
        blocks: Keeps dependent rows together: a length, for runs of consecutive rows, or a pair
            (labels of x's rows, labels of y's rows). Each sample's labels are its own.
        columns: Maps names to the numbers of the columns that make up one variable, such as
            one-hot categories. It must list every column once.
        progress: Is called with the fraction done, possibly from another thread.
        rng: A seed or generator. The same seed gives the same result on any number of threads.

    Example:
        >>> x, y = [[0, 0], [1, 0], [0, 2]], [[1, 1], [3, 0], [2, 2], [-1, 3]]
        >>> two_sample_test(x, y, divergence="energy").pvalue == 17 / 35
        True
    """
    n_resamples = check_count("n_resamples", n_resamples, most=MOST_RESAMPLES)
    report, names = Progress(progress), column_names(x)
    # A stream of its own: were the rows shuffled with the same seed, the bins would undo that.
    generator = np.random.default_rng(as_generator(rng).integers(2**63, size=2))
    if divergence is not None:
        # The default test starts sooner without the divergences.
        from slicewise.divergences.distances import as_divergence
        from slicewise.inference.divergence_statistics import statistic_of

        chosen = as_divergence(divergence)
    if is_chunked(x, y):
        from slicewise.distributed.gathering import described, read_if_small

        arrays = described({"x": x, "y": y})
        x, y = (read_if_small(arrays) or arrays).values()
    if is_chunked(x, y):
        from slicewise.distributed.two_sample import ChunkedSamples

        samples = ChunkedSamples.of(x, y)
        if divergence is None and not samples.small and not isinstance(blocks, tuple | list):
            named = Columns.of(columns, names, samples.dim)
            with threads.serial_blas():
                scores, *some = samples.scores(
                    named, blocks, generator, report.stage(0, SUMMARY_SHARE)
                )
                splits = Splits.draw(scores.x_bins, scores.y_bins, n_resamples, generator)
                result = _concluded(scores, some[0], some[1], splits, report)
            report(1.0)
            return replace(result, witness=result.witness.named(names))
        x, y = samples.gathered("blocks by labels" if divergence is None else "divergence")
    first, second = as_samples(x, y)
    named = Columns.of(columns, names, first.shape[1])
    binned = into_bins(first, second, as_units(blocks, len(first), len(second)), generator)
    splits = Splits.draw(binned[0].count, binned[1].count, n_resamples, generator)
    tiny = divergence is None and first.size + second.size <= SMALLEST_SHARED
    with threads.serial_blas(), threads.one_thread() if tiny else nullcontext():
        share = 1.0 if divergence is None else 0.2
        scores = Scores.of(*binned, named, generator, report.stage(0, share * SUMMARY_SHARE))
        result = _concluded(scores, *binned, splits, report.stage(0, share))
        if divergence is not None:
            statistic = statistic_of(chosen, *binned, generator, report.stage(share, 0.6))
            result = _retested(result, statistic, splits, report.stage(0.6, 1))
    report(1.0)
    return replace(result, witness=result.witness.named(names))
