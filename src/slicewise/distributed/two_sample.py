"""The permutation test on samples that lie in chunks: one pass to sample, and one to summarize."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from slicewise._core.errors import InputError
from slicewise._core.inputs import column_order, point_counts, working_type
from slicewise._core.types import Floats, UserArray
from slicewise.distributed.blocks import Block
from slicewise.distributed.dealing import ROUNDS, Dealer
from slicewise.distributed.rows import Rows
from slicewise.distributed.stored import as_stored
from slicewise.distributed.survey import SAMPLE_NUMBERS, Survey, rows_in_memory, sample_size
from slicewise.inference.bins import (
    BinnedSample,
    Blocks,
    bin_layout,
    rounded_to_single,
    whole_runs,
)
from slicewise.inference.columns import Columns
from slicewise.inference.progress import Progress
from slicewise.inference.scores import Scores
from slicewise.inference.summary import PLAN_ROWS, Plan, Summary

# The effect size is measured on the sample, so that is larger than a sum's, if the rows are short.
SAMPLE_GROWTH = 4


def _summary(plan: Plan, deal: Dealer, dtype: np.dtype[Any], block: Block) -> Summary:
    points = block.points.astype(dtype, copy=False)
    return plan.summarize(BinnedSample(points, deal(block.rows), deal.count))


def _in_single(block: Block) -> Block:
    return replace(block, points=rounded_to_single(block.points))


@dataclass(frozen=True, eq=False)
class ChunkedSamples:
    """Two samples that have not been read yet."""

    sides: tuple[Rows, Rows]
    dtype: np.dtype[Any]

    @classmethod
    def of(cls, x: UserArray, y: UserArray) -> "ChunkedSamples":
        if y is None:
            raise InputError("y is None, but a test needs two samples")
        first, second = as_stored("x", x), as_stored("y", y)
        point_counts(first.shape, second.shape)
        sides = Rows.of(first), Rows.of(second, None, column_order(first, second))
        if first.dtype != second.dtype:
            # As in memory: ranks would tell every 0.1 in float32 from every 0.1 in float64.
            sides = sides[0].then(_in_single), sides[1].then(_in_single)
        return cls(sides, np.promote_types(first.dtype, second.dtype))

    @property
    def dim(self) -> int:
        return self.sides[0].dim

    @property
    def small(self) -> bool:
        return max(map(len, self.sides)) <= sample_size(self.dim)

    def gathered(self, option: str) -> list[Floats]:
        """Return both samples whole, for an option that needs them so."""
        rows, most = sum(map(len, self.sides)), rows_in_memory(self.dim)
        if not self.small and rows > most:
            raise InputError(
                f"{option} needs the samples in memory, and their {rows:,} rows are over the limit "
                f"of {most:,}: leave it out, or pass np.asarray of each sample"
            )
        return [Survey.of(side, most=len(side)).sample.points for side in self.sides]

    def scores(
        self, columns: Columns, blocks: Blocks, rng: np.random.Generator, progress: Progress
    ) -> tuple[Scores, BinnedSample, BinnedSample]:
        """Return the scores of all rows, and a sample of each side in its bins."""
        length, counts = 1 if blocks is None else blocks, list(map(len, self.sides))
        runs = [whole_runs(length, count, name) for count, name in zip(counts, "xy", strict=True)]
        assert isinstance(length, int | np.integer)
        size, bins = bin_layout(*runs)
        keys = rng.integers(2**64, size=(2, ROUNDS), dtype=np.uint64)
        dealers = [Dealer(int(length), runs[k], size, bins[k], keys[k]) for k in (0, 1)]

        most = sample_size(self.dim)
        most = max(most, min(SAMPLE_GROWTH * most, SAMPLE_NUMBERS // self.dim))
        surveys = [Survey.of(side, most=most) for side in self.sides]
        progress(0.1)
        dtype = working_type(self.dtype, max(survey.magnitude for survey in surveys))
        x, y = (
            BinnedSample(survey.sample.points.astype(dtype), deal(survey.sample.rows), deal.count)
            for survey, deal in zip(surveys, dealers, strict=True)
        )
        # As if drawn from the pooled rows, blind to the sample that they are in.
        in_x = rng.choice(sum(counts), min(PLAN_ROWS, most), replace=False) < counts[0]
        pooled = np.empty((len(in_x), self.dim), dtype)
        for own, points in ((in_x, x.points), (~in_x, y.points)):
            pooled[own] = points[rng.choice(len(points), own.sum(), replace=False)]
        plan, summaries = Plan.of(pooled, columns), []
        for side, deal, done in zip(self.sides, dealers, (counts[0] / sum(counts), 1), strict=True):
            summaries.append(side.total(partial(_summary, plan, deal, dtype)))
            progress(0.1 + 0.9 * done)
        return Scores(plan, summaries[0], summaries[1], rng), x, y
