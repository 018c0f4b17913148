"""The default test's one pass over the rows.

A `Plan` is made from a pooled subsample. It reduces any rows to a small `Summary`, summaries of
one sample add up, and the test needs nothing else. So the rows may lie in blocks anywhere.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from slicewise._backends.cpu.binning import add_rows, count_cells
from slicewise._backends.cpu.scoring import in_vectors
from slicewise._core.threads import blocks, run_jobs
from slicewise._core.types import Floats, Indices
from slicewise.inference.bins import BinnedSample
from slicewise.inference.cells import Cells
from slicewise.inference.columns import Columns
from slicewise.inference.kernel_features import ROWS_AT_ONCE, Kernels, Level, Scaling, fit_levels
from slicewise.inference.progress import SILENT, Progress

PLAN_ROWS = 4096
COLUMNS_PER_JOB, ROWS_PER_JOB = 32, 2048
# Progress is reported after this many rows.
ROWS_PER_BAND = 2**15


@dataclass(frozen=True, eq=False)
class Summary:
    """What each bin of one sample holds. The last bin is that of the left-overs."""

    counts: NDArray[np.int32]  # (coordinates, cells, bins)
    sums: Floats  # (bins, kernels)

    def __add__(self, other: "Summary") -> "Summary":
        return Summary(self.counts + other.counts, self.sums + other.sums)


def _sorted_columns(sample: Floats) -> Floats:
    ordered = np.empty(sample.shape[::-1], sample.dtype)

    def work(part: slice) -> None:
        ordered[part] = np.ascontiguousarray(sample[:, part]).T
        ordered[part].sort()

    run_jobs(work, blocks(len(ordered), max(16, 2**16 // len(sample))))
    return ordered


@dataclass(frozen=True, eq=False)
class Plan:
    """Cells, landmarks and bandwidths. The level is exact because none depends on the labels."""

    columns: Columns
    categories: Indices
    cells: Cells
    scaling: Scaling
    kernels: Kernels
    levels: list[Level]

    @classmethod
    def of(cls, sample: Floats, columns: Columns) -> "Plan":
        """Plan from about `PLAN_ROWS` rows of both samples pooled, in random order."""
        ordered = _sorted_columns(sample)
        scaling = Scaling.of(ordered, columns.widths[columns.owners])
        cells = Cells.of(ordered, scaling.centre, scaling.reach)
        kernels, levels = fit_levels(scaling(sample))
        return cls(columns, columns.are_categories(sample), cells, scaling, kernels, levels)

    def _add(self, points: Floats, bins: Indices, total: Summary) -> None:
        """Columns are counted in place, and the kernels' sums are added in the rows' order."""

        def count(columns: slice) -> None:
            cells = self.cells.find(points, np.arange(columns.start, columns.stop))
            count_cells(cells, bins, total.counts[columns])

        def kernel_sums(rows: slice) -> Floats:
            own, sums = points[rows], np.zeros(total.sums.shape)
            for part in blocks(len(own), ROWS_AT_ONCE):
                add_rows(self.kernels(self.scaling(own[part])), bins[rows][part], sums)
            return sums

        def collect(_: object, sums: Floats | None) -> None:
            if sums is not None:
                np.add(total.sums, sums, out=total.sums)

        jobs: list[Callable[[], Floats | None]] = [
            *(partial(count, part) for part in blocks(points.shape[1], COLUMNS_PER_JOB)),
            *(partial(kernel_sums, part) for part in blocks(len(points), ROWS_PER_JOB)),
        ]
        run_jobs(lambda job: job(), jobs, collect)

    def summarize(self, sample: BinnedSample, progress: Progress = SILENT) -> Summary:
        """Summarize a sample, or any of its rows."""
        counts = np.zeros((*self.cells.edges.shape, sample.count + 1), np.int32)
        total = Summary(counts, np.zeros((sample.count + 1, in_vectors(len(self.kernels)))))
        for band in blocks(len(sample.points), ROWS_PER_BAND):
            self._add(np.ascontiguousarray(sample.points[band]), sample.bins[band], total)
            progress(band.stop / len(sample.points))
        return total
