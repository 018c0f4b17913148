"""The difference of two step functions, such as two quantile functions; and interpolation."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slicewise._backends.cpu.compiler import compiled
from slicewise._core.threads import blocks, run_jobs
from slicewise._core.types import Floats, Indices

ROWS_AT_ONCE, VALUES_A_JOB = 2**8, 2**15


class Steps(NamedTuple):
    """Step functions that start at 0 and are heights[line, i] up to ends[line, i].

    Either array may have a single row, which then serves every line.
    """

    ends: Floats
    heights: Floats


@compiled
def _merge(first: Any, second: Any, sliver: float, lengths: Any, gaps: Any, steps: Any) -> None:
    one = np.uint64(1)
    last, other_last = np.uint64(first.ends.shape[1] - 1), np.uint64(second.ends.shape[1] - 1)
    for line in range(lengths.shape[0]):
        ends, other_ends = first.ends[line % len(first.ends)], second.ends[line % len(second.ends)]
        heights = first.heights[line % len(first.heights)]
        other_heights = second.heights[line % len(second.heights)]
        i = j = previous = np.uint64(0)
        start = 0.0
        for piece in range(lengths.shape[1]):
            end, other_end = ends[i], other_ends[j]
            stop = end if end < other_end else other_end
            gaps[line, piece] = heights[i] - other_heights[j]
            steps[line, piece] = i
            # Which step ends first cannot be predicted, so nothing branches on it.
            advance = np.uint64(((end <= other_end) & (i < last)) | (j == other_last))
            length = stop - start
            lengths[line, piece] = length * ((length > sliver) | (advance == previous))
            i, j, start, previous = i + advance, j + one - advance, stop, advance


@compiled
def _add_to_heights(steps: Any, slopes: Any, first: Any, second: Any) -> None:
    for line in range(steps.shape[0]):
        for piece in range(steps.shape[1]):
            step = steps[line, piece]
            first[line, step] += slopes[line, piece]
            second[line, np.uint32(piece - step)] -= slopes[line, piece]


@compiled
def _add_to_ends(steps: Any, slopes: Any, first: Any, second: Any) -> None:
    for line in range(steps.shape[0]):
        for piece in range(steps.shape[1] - 1):
            step = steps[line, piece]
            change = slopes[line, piece] - slopes[line, piece + 1]
            own = change * (steps[line, piece + 1] - step)
            first[line, step] += own
            second[line, np.uint32(piece - step)] += change - own


@dataclass(frozen=True, eq=False)
class Difference:
    """first − second, as (lines, pieces) arrays of the pieces on which it is constant."""

    lengths: Floats
    gaps: Floats
    _steps: NDArray[np.uint32]
    _counts: tuple[int, int]

    @classmethod
    def of(cls, first: Steps, second: Steps, sliver: float | None = None) -> "Difference":
        """Subtract functions whose last steps end at the same place.

        An end of one that is within `sliver` of an end of the other counts as the same.
        """
        counts = first.ends.shape[1], second.ends.shape[1]
        shape = max(len(first.ends), len(first.heights)), sum(counts) - 1
        lengths, gaps, steps = np.empty(shape), np.empty(shape), np.empty(shape, np.uint32)
        _merge(first, second, -np.inf if sliver is None else sliver, lengths, gaps, steps)
        return cls(lengths, gaps, steps, counts)

    def to_heights(self, slopes: Floats) -> tuple[Floats, Floats]:
        """Turn derivatives in the gaps into derivatives in both functions' heights."""
        return self._pull_back(_add_to_heights, slopes)

    def to_ends(self, slopes: Floats) -> tuple[Floats, Floats]:
        """Turn derivatives in the lengths into derivatives in the ends, the last one aside."""
        return self._pull_back(_add_to_ends, slopes)

    def _pull_back(self, loop: Any, slopes: Floats) -> tuple[Floats, Floats]:
        first, second = (np.zeros((len(slopes), count)) for count in self._counts)
        loop(self._steps, slopes, first, second)
        return first, second


class Maps(NamedTuple):
    """For some columns, piecewise linear maps through their first two or more rising knots."""

    columns: Indices
    counts: Indices
    knots: Floats
    heights: Floats


@compiled
def _interpolate(points: Any, maps: Any, values: Any, below: Any) -> None:
    for start in range(0, len(points), len(values)):
        rows = points[start : start + len(values)]
        for k, column in enumerate(maps.columns):
            knots, heights, count = maps.knots[k], maps.heights[k], maps.counts[k] - 1
            for i in range(len(rows)):
                values[i], below[i] = rows[i, column], 0
            # All values take each step of the search in turn, so that none waits for its last.
            while count > 1:
                half = np.uint32(count // 2)
                for i in range(len(rows)):
                    below[i] += half * np.uint32(knots[below[i] + half] <= values[i])
                count -= count // 2
            for i in range(len(rows)):
                low, high = below[i], below[i] + np.uint32(1)
                share = min(max((values[i] - knots[low]) / (knots[high] - knots[low]), 0.0), 1.0)
                rows[i, column] = heights[low] + share * (heights[high] - heights[low])


def interpolate(points: Floats, maps: Maps) -> None:
    """Map columns of C-ordered float64 points in place, several times as fast as `np.interp`."""

    def work(rows: slice) -> None:
        _interpolate(points[rows], maps, np.empty(ROWS_AT_ONCE), np.empty(ROWS_AT_ONCE, np.uint32))

    size = max(ROWS_AT_ONCE, VALUES_A_JOB // len(maps.columns))
    run_jobs(work, blocks(len(points), size), uses_blas=False)
