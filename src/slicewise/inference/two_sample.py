"""The permutation test of whether two samples come from one law."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from slicewise._core.errors import check_count
from slicewise._core.inputs import _column_names, as_points
from slicewise._core.threads import serial_blas
from slicewise._core.types import Floats, Seed, UserArray
from slicewise.inference.bins import Blocks, as_units, into_bins, pooled_subsample
from slicewise.inference.columns import Columns
from slicewise.inference.findings import ColumnChange, find
from slicewise.inference.progress import Progress
from slicewise.inference.scores import Scores
from slicewise.inference.splits import MOST_RESAMPLES, Splits
from slicewise.inference.summary import PLAN_ROWS, Plan
from slicewise.inference.witness import Witness, held_out_share
from slicewise.slices.rules import as_generator

__all__ = ["ColumnChange", "TwoSampleResult", "two_sample_test"]


@dataclass(frozen=True, eq=False)
class TwoSampleResult:
    statistic: float
    pvalue: float
    effect_size: float
    null_distribution: Floats = field(repr=False)
    columns: tuple[ColumnChange, ...] = field(repr=False)
    witness: Witness = field(repr=False)


@serial_blas()
def two_sample_test(
    x: UserArray,
    y: UserArray,
    *,
    n_resamples: int = 999,
    blocks: Blocks = None,
    columns: Mapping[Any, Sequence[int]] | None = None,
    progress: Callable[[float], object] | None = None,
    rng: Seed = None,
) -> TwoSampleResult:
    n_resamples = check_count("n_resamples", n_resamples, most=MOST_RESAMPLES)
    report, generator, names = Progress(progress), as_generator(rng), _column_names(x)
    first, second, _ = as_points(x, y)
    named = Columns.of(columns, names, first.shape[1])
    bx, by = into_bins(first, second, as_units(blocks, len(first), len(second)), generator)
    splits = Splits.draw(bx.count, by.count, n_resamples, generator)
    plan = Plan.of(pooled_subsample(first, second, PLAN_ROWS, generator), named)
    sx, sy = plan.summarize(bx, report.stage(0, 0.4)), plan.summarize(by, report.stage(0.4, 0.8))
    scores = Scores(plan, sx, sy, generator)
    found = find(scores, sx, sy, splits, report.stage(0.8, 0.9))
    effect = max(found.column_effect, held_out_share(scores, found.features, bx, by))
    witness = Witness.fit(scores, found.features).named(names)
    report(1.0)
    return TwoSampleResult(
        found.statistic, found.pvalue, effect, found.null_distribution, found.columns, witness
    )
