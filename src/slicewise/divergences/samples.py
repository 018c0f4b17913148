"""Turns two samples with their weights and batch axes into checked pairs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from slicewise._core.errors import InputError
from slicewise._core.inputs import (
    ResultType,
    Shape,
    as_points,
    as_weights,
    column_order,
    with_shape,
)
from slicewise._core.types import Floats, UserArray

ARGUMENTS = ("x", "y", "x_weights", "y_weights")


@dataclass(frozen=True, eq=False)
class Samples:
    """Two C-ordered (points, dimensions) arrays of one float type, with finite entries.

    Weights are float64 and add to 1. None stands for equal weights.
    """

    x: Floats
    y: Floats
    x_weights: Floats | None = None
    y_weights: Floats | None = None

    def without_weightless_rows(self) -> "Samples":
        x, x_weights = drop_weightless_rows(self.x, self.x_weights)
        y, y_weights = drop_weightless_rows(self.y, self.y_weights)
        return Samples(x, y, x_weights, y_weights)


def drop_weightless_rows(points: Floats, weights: Floats | None) -> tuple[Floats, Floats | None]:
    if weights is None or weights.all():
        return points, weights
    kept = weights > 0
    return points[kept], _unless_equal(weights[kept])


def masses(weights: Floats | None, count: int) -> Floats:
    """Return the weights, spelled out if they are equal."""
    return np.full(count, 1 / count) if weights is None else weights


def _unless_equal(weights: Floats) -> Floats | None:
    return None if weights.min() == weights.max() else weights


def as_probabilities(name: str, value: UserArray, count: int) -> tuple[Floats | None, float]:
    """Return weights that add to 1 (None if they are equal), and the total that they had."""
    if value is None:
        return None, 1.0
    weights = as_weights(name, value, count)
    if weights.ndim != 1:
        raise InputError(f"{name} must have one number a point, but has shape {weights.shape}")
    if weights.min() < 0:
        raise InputError(f"{name} is negative at row {np.argmax(weights < 0)} (rows count from 0)")
    largest = float(weights.max())
    if largest == 0:
        raise InputError(f"{name} is all zero")
    # Dividing first keeps the sum finite.
    weights = weights / largest
    total = float(weights.sum())
    return _unless_equal(weights / total), total * largest


@dataclass(frozen=True, eq=False)
class Item:
    """One pair of a batch. Its samples still hold their rows of zero weight."""

    samples: Samples
    totals: tuple[float, float]
    result_type: ResultType
    y_columns: list[int] | None  # where x's columns stood in y, if they were matched by name


class BatchShape:
    """Points of shape (..., N, d) and weights of shape (..., N), whose leading axes broadcast."""

    def __init__(self, shapes: Mapping[str, Shape]) -> None:
        self.shapes = {name: shapes.get(name, ()) for name in ARGUMENTS}
        self.axes = {name: self.shapes[name][:-2] for name in ARGUMENTS}
        for name, weights in (("x", "x_weights"), ("y", "y_weights")):
            if shape := self.shapes[weights]:
                # Weights with other than one entry a point are left whole, to be refused by shape.
                self.axes[weights] = shape[:-1] if shape[-1:] == self.shapes[name][-2:][:1] else ()
        self.shape: Shape = self._broadcast() if any(self.axes.values()) else ()

    def _broadcast(self) -> Shape:
        found = ", ".join(f"{name} has {axes}" for name, axes in self.axes.items() if axes)
        try:
            shape = np.broadcast_shapes(*self.axes.values())
        except ValueError:
            raise InputError(f"the batch axes do not broadcast: {found}") from None
        if 0 in shape:
            raise InputError(f"the batch is empty: {found}")
        return shape

    def place(self, name: str, index: Shape) -> Shape:
        """Return where item `index` lies in an argument's own batch axes."""
        axes = self.axes[name]
        return tuple(
            i % size for i, size in zip(index[len(index) - len(axes) :], axes, strict=True)
        )


class Batch(BatchShape):
    """The arrays of a batch. Iterating checks them, pair by pair."""

    def __init__(
        self,
        x: UserArray,
        y: UserArray,
        x_weights: UserArray,
        y_weights: UserArray,
        *,
        may_stay: bool = False,
    ) -> None:
        self._may_stay = may_stay
        if y is None:
            raise InputError("y is None, but a divergence needs two samples")
        given = zip(ARGUMENTS, (x, y, x_weights, y_weights), strict=True)
        self._arrays = {name: with_shape(name, value) for name, value in given}
        super().__init__({name: tuple(getattr(v, "shape", ())) for name, v in self._arrays.items()})

    def __iter__(self) -> Iterator[tuple[Shape, Item]]:
        if not self.shape:
            yield (), _item(**self._arrays, may_stay=self._may_stay)
            return
        for index in np.ndindex(self.shape):
            arrays = {
                name: value[self.place(name, index)] if self.axes[name] else value
                for name, value in self._arrays.items()
            }
            try:
                item = _item(**arrays, may_stay=self._may_stay)
            except InputError as error:
                raise InputError(f"in item {list(index)} of the batch, {error}") from None
            yield index, item


def _item(
    x: UserArray, y: UserArray, x_weights: UserArray, y_weights: UserArray, may_stay: bool
) -> Item:
    first, second, result_type = as_points(
        x, y, may_stay=may_stay, x_weights=x_weights, y_weights=y_weights
    )
    x_weights, x_total = as_probabilities("x_weights", x_weights, len(first))
    y_weights, y_total = as_probabilities("y_weights", y_weights, len(second))
    samples = Samples(first, second, x_weights, y_weights)
    return Item(samples, (x_total, y_total), result_type, column_order(x, y))
