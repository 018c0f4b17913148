"""The default test's one pass over the rows.

A `Plan` is made from a pooled subsample. It reduces any rows to a small `Summary`, summaries of
one sample add up, and the test needs nothing else. So the rows may lie in blocks anywhere.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from slicewise._backends.cpu.binning import add_rows, count_cells, find_cells
from slicewise._core.threads import blocks, run_jobs
from slicewise._core.types import Floats, Indices
from slicewise.inference.bins import BinnedSample
from slicewise.inference.columns import Columns, cell_edges
from slicewise.inference.kernel_features import Level, Scaling, fit_levels
from slicewise.inference.progress import SILENT, Progress

PLAN_ROWS = 4096
ROWS_PER_JOB = 2**14
# The features of this many rows stay in cache.
ROWS_AT_ONCE = 1024


@dataclass(frozen=True, eq=False)
class Summary:
    """What each bin of one sample holds. The last bin is that of the left-overs."""

    counts: NDArray[np.int32]  # (bins, coordinates, cells)
    sums: list[Floats]  # (bins, landmarks) for each level

    @property
    def rows(self) -> Floats:
        rows: Floats = self.counts[:, 0].sum(axis=1, dtype=np.float64)
        return rows

    def __add__(self, other: "Summary") -> "Summary":
        sums: list[Floats] = [
            own + others for own, others in zip(self.sums, other.sums, strict=True)
        ]
        return Summary(self.counts + other.counts, sums)


@dataclass(frozen=True, eq=False)
class Plan:
    """Cells, landmarks and bandwidths. The level is exact because none depends on the labels."""

    columns: Columns
    categories: Indices
    edges: Floats
    scaling: Scaling
    levels: list[Level]

    @classmethod
    def of(cls, sample: Floats, columns: Columns) -> "Plan":
        """Plan from about `PLAN_ROWS` rows of both samples pooled, in random order."""
        ordered = np.sort(sample, axis=0)
        scaling = Scaling.of(ordered, columns.widths[columns.owners])
        levels = fit_levels(scaling(sample))
        return cls(columns, columns.are_categories(sample), cell_edges(ordered), scaling, levels)

    def _empty(self, bins: int) -> Summary:
        sums: list[Floats] = [np.zeros((bins, len(level.landmarks))) for level in self.levels]
        return Summary(np.zeros((bins, *self.edges.shape), np.int32), sums)

    def summarize(self, sample: BinnedSample, progress: Progress = SILENT) -> Summary:
        """Summarize a sample, or any of its rows."""
        total = self._empty(sample.count + 1)

        def work(job: slice) -> Summary:
            points, bins = sample.points[job], sample.bins[job]
            summary = self._empty(sample.count + 1)
            for part in blocks(len(points), ROWS_AT_ONCE):
                count_cells(find_cells(points[part], self.edges), bins[part], summary.counts)
                scaled = self.scaling(points[part])
                for level, sums in zip(self.levels, summary.sums, strict=True):
                    add_rows(level.values(scaled), bins[part], sums)
            return summary

        def collect(job: slice, summary: Summary) -> None:
            nonlocal total
            total += summary
            progress(job.stop / len(sample.points))

        run_jobs(work, blocks(len(sample.points), ROWS_PER_JOB), collect)
        return total
