"""Two checked samples in chunks, whose weights each add to 1."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from slicewise._core.errors import InputError
from slicewise._core.inputs import check_weight_shape, column_order, point_counts, working_type
from slicewise._core.types import Floats, UserArray
from slicewise.distributed.blocks import Block, fingerprints
from slicewise.distributed.rows import Rows
from slicewise.distributed.stored import Stored, as_stored
from slicewise.distributed.survey import Facts, Survey
from slicewise.divergences.samples import Samples, as_probabilities


def _rows(points: Stored, weights: UserArray, order: list[int] | None) -> Rows:
    if weights is None:
        return Rows.of(points, None, order)
    stored = as_stored(f"{points.name}_weights", weights)
    check_weight_shape(stored.name, stored.shape, len(points))
    if stored.row_shape:
        raise InputError(
            f"{stored.name} must have one number a point, but has shape {stored.shape}"
        )
    return Rows.of(points, stored, order)


def _mean_weight(rows: Rows, facts: Facts) -> Floats:
    name = f"{rows.naming.name}_weights"
    if facts.least[0] < 0:
        row = rows.total(lambda block: block.rows[block.weights[:, 0] < 0][:1].tolist())[0]
        raise InputError(f"{name} is negative at row {row} (rows count from 0)")
    if facts.most[0] == 0:
        raise InputError(f"{name} is all zero")
    return facts.mean


def _fingerprint(block: Block) -> int:
    # Weights were normalised by sums whose last bits depend on the chunks.
    return int(fingerprints(block.points, block.weights.astype(np.float32)).sum())


@dataclass(frozen=True, eq=False)
class Pair:
    """`dtype` is that of the result, and `first_count` the length of x with all its rows."""

    sides: tuple[Survey, Survey]
    dtype: np.dtype[Any]
    first_count: int

    @classmethod
    def of(cls, x: UserArray, y: UserArray, x_weights: UserArray, y_weights: UserArray) -> "Pair":
        if y is None:
            raise InputError("y is None, but a divergence needs two samples")
        first, second = as_stored("x", x), as_stored("y", y)
        point_counts(first.shape, second.shape)
        both = _rows(first, x_weights, None), _rows(second, y_weights, column_order(first, second))
        x_side, y_side = (
            Survey.of(rows, partial(_mean_weight, rows)).scaled(1 / len(rows)) for rows in both
        )
        return cls((x_side, y_side), np.promote_types(first.dtype, second.dtype), len(first))

    @property
    def working(self) -> np.dtype[Any]:
        return working_type(self.dtype, max(side.magnitude for side in self.sides))

    @property
    def signed(self) -> Survey:
        """x less y."""
        return self.sides[0].pooled(self.sides[1].scaled(-1.0), self.first_count)

    @cached_property
    def identical(self) -> bool:
        x, y = self.sides
        if len(x.rows) != len(y.rows) or x.magnitude != y.magnitude:
            return False
        return (x.rows.total(_fingerprint) - y.rows.total(_fingerprint)) % 2**64 == 0

    @cached_property
    def samples(self) -> Samples:
        """The sampled rows, which are all of them if both sides are `whole`."""
        x, y = (side.sample for side in self.sides)
        weights = (as_probabilities("weights", own.weights[:, 0], len(own))[0] for own in (x, y))
        return Samples(x.points.astype(self.working), y.points.astype(self.working), *weights)
