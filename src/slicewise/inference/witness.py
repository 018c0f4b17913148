"""The witness function, which says where two samples differ, and how well it tells them apart."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np
from numpy.typing import NDArray

from slicewise._backends.cpu.binning import add_cell_values
from slicewise._core.errors import InputError, check_count
from slicewise._core.inputs import checked_points, column_names, column_order, result_type
from slicewise._core.storage import is_chunked
from slicewise._core.threads import blocks, run_jobs
from slicewise._core.types import Floats, Indices, UserArray
from slicewise.inference.bins import BinnedSample
from slicewise.inference.scores import Scores
from slicewise.inference.splits import observed_split
from slicewise.inference.summary import Plan

ROWS_PER_JOB = 1024
# The overall effect is measured on at most this many rows of each sample.
HELD_OUT_ROWS = 2**18


@dataclass(frozen=True, eq=False, repr=False)
class Witness:
    """A function that is positive where x is denser, and negative where y is.

    With φ the features of the tests that found a change, and Σ their pooled covariance, it is
    the sum over those tests of (mean φ(x) − mean φ(y))ᵀ Σ⁻¹ (φ(z) − the middle of the two means).
    For samples of one size, each term estimates 2 (p − q) / (p + q) from the densities p and q.
    """

    _plan: Plan
    _cell_values: Floats
    _kernel_weights: Floats
    _offset: float
    _names: Sequence[Hashable] | None = None

    @classmethod
    def fit(
        cls, scores: Scores, features: NDArray[np.bool_], bins: NDArray[np.bool_] | bool = True
    ) -> "Witness":
        """Return the witness of the marked features, from the marked bins."""
        in_x = observed_split(scores.x_bins, scores.y_bins)[0]
        sides = np.stack([in_x & bins, ~in_x & bins], axis=1)
        shares = (sides / (scores.rows @ sides)).astype(np.float32)
        x_mean, y_mean = (scores.features[features] @ shares).T
        weights = np.zeros(len(features))
        weights[features] = x_mean - y_mean
        offset = float(weights[features] @ (scores.means[features] + (x_mean + y_mean) / 2))
        return cls(scores.plan, *scores.unwhitened(weights), offset)

    def named(self, names: Sequence[Hashable] | None) -> "Witness":
        """Return the witness that matches a data frame's columns to these names."""
        return replace(self, _names=names)

    def _values(self, points: Floats) -> Floats:
        plan, columns = self._plan, np.flatnonzero(self._cell_values.any(axis=1))
        table, used = self._cell_values[columns], np.flatnonzero(self._kernel_weights)
        kernels, weights = plan.kernels[used], self._kernel_weights[used]
        values = np.full(len(points), -self._offset)

        def work(rows: slice) -> None:
            add_cell_values(plan.cells.find(points[rows], columns), table, values[rows])
            if len(used):
                # Unlike a matrix product, this gives a row the same bits wherever it stands.
                at_rows = kernels(plan.scaling(points[rows]))[:, : len(used)]
                values[rows] += np.einsum("nk,k->n", at_rows, weights)

        run_jobs(work, blocks(len(points), ROWS_PER_JOB))
        return values

    def _order(self, name: str, points: UserArray, width: int) -> list[int] | None:
        if width != (dim := len(self._plan.cells.edges)):
            raise InputError(f"{name} has {width} dimensions but the samples have {dim}")
        try:
            return column_order(SimpleNamespace(columns=self._names), points)
        except InputError:
            raise InputError(
                f"{name} has the columns {column_names(points)} but the samples have {self._names}"
            ) from None

    def _checked(self, name: str, points: UserArray) -> Floats:
        array = checked_points(name, points)[0]
        order = self._order(name, points, array.shape[1])
        return array if order is None else array.take(order, axis=1)

    def __call__(self, points: UserArray) -> UserArray:
        """Return the witness at (M, d) points, in their array library and float type."""
        if is_chunked(points):
            from slicewise.distributed.witness import chunked_values

            return chunked_values(self, points)
        array = self._checked("points", points)
        return result_type(array.dtype, points=points).convert(self._values(array))

    def extreme_rows(
        self, x: UserArray, y: UserArray, *, count: int = 10
    ) -> tuple[Indices, Indices]:
        """Return the rows of x least like y, and of y least like x, the most extreme first."""
        count = check_count("count", count)
        return self._lowest_rows("x", x, -1, count), self._lowest_rows("y", y, 1, count)

    def _lowest_rows(self, name: str, points: UserArray, sign: int, count: int) -> Indices:
        if is_chunked(points):
            from slicewise.distributed.witness import lowest_rows

            return lowest_rows(self, name, points, sign, count)
        return lowest(sign * self._values(self._checked(name, points)), count)


def lowest(values: Floats, count: int) -> Indices:
    last = min(count, len(values)) - 1
    rows = np.flatnonzero(values <= np.partition(values, last)[last])
    return rows[np.argsort(values[rows], kind="stable")[:count]]


def held_out_share(
    scores: Scores, features: NDArray[np.bool_], x: BinnedSample, y: BinnedSample
) -> float:
    """Return the largest gap between the samples' shares of rows above a level of the witness.

    A witness flatters the rows that it was fitted to, so the odd bins are judged by that of the
    even bins, and the even by that of the odd.
    """
    if min(x.count, y.count) < 2:
        return 0.0
    halves = np.concatenate([np.arange(x.count), np.arange(y.count)]) % 2
    witnesses = [Witness.fit(scores, features, halves != half) for half in (0, 1)]

    def ordered_values(sample: BinnedSample) -> Floats:
        bins = max(2, (sample.count + 1) * HELD_OUT_ROWS // len(sample.points))
        rows = np.flatnonzero(sample.bins < bins)
        odd = sample.bins[rows] % 2 == 1
        parts = zip(witnesses, (rows[~odd], rows[odd]), strict=True)
        return np.sort(np.concatenate([own._values(sample.points[part]) for own, part in parts]))

    x_values, y_values = ordered_values(x), ordered_values(y)
    x_below = np.searchsorted(x_values, y_values, side="right") / len(x_values)
    return float((np.arange(1, len(y_values) + 1) / len(y_values) - x_below).max())
