"""What every divergence offers. A subclass handles one checked pair, and this does the rest."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from slicewise._core.types import Floats, Seed, UserArray
from slicewise.divergences.samples import Batch, Item, Samples, Shape, masses
from slicewise.slices.rules import as_generator


@dataclass(frozen=True, eq=False)
class Estimate:
    """A divergence with its error. Every field starts with the batch axes, if there are any.

    Attributes:
        value: What calling the divergence with the same `rng` returns.
        error: The standard error of `value` as a measure of these two samples. It does not cover
            how the samples differ from the laws that they came from.
        slice_values: The distance on each slice, or None if there are no slices.
        best_slice: The parameters of the slice with the largest distance, or None.
    """

    value: UserArray
    error: UserArray
    slice_values: UserArray = None
    best_slice: UserArray = None


@dataclass(frozen=True, eq=False)
class Gradients:
    """A divergence and its gradient in each argument, in that argument's shape.

    The gradients in the weights are None unless they were asked for.
    """

    value: UserArray
    x: UserArray
    y: UserArray
    x_weights: UserArray = None
    y_weights: UserArray = None


@dataclass(frozen=True)
class Wanted:
    """The gradients that a caller needs. A divergence may give None for the others."""

    x: bool = True
    y: bool = True
    weights: bool = False


class Divergence(ABC):
    """A measure of how far apart two weighted samples are.

    Points have shape (..., N, d) and weights (..., N). Leading axes are a batch, and broadcast;
    every item of it gets the same random numbers. Weights are normalised to add to 1.
    """

    def __call__(
        self,
        x: UserArray,
        y: UserArray,
        *,
        x_weights: UserArray = None,
        y_weights: UserArray = None,
        rng: Seed = None,
    ) -> UserArray:
        """Return the divergence: a scalar, or an array with the batch's shape."""
        batch = Batch(x, y, x_weights, y_weights)
        values = np.empty(batch.shape)
        for index, item, generator in _with_generators(batch, rng):
            values[index] = self._value(item.samples.without_weightless_rows(), generator)
        return item.result_type.convert(values)

    def estimate(
        self,
        x: UserArray,
        y: UserArray,
        *,
        x_weights: UserArray = None,
        y_weights: UserArray = None,
        rng: Seed = None,
    ) -> Estimate:
        """Return the divergence with its standard error, and what each slice found."""
        batch = Batch(x, y, x_weights, y_weights)
        estimates = []
        for _, item, generator in _with_generators(batch, rng):
            estimates.append(self._estimate(item.samples.without_weightless_rows(), generator))

        def stacked(name: str) -> UserArray:
            parts = [getattr(estimate, name) for estimate in estimates]
            if any(part is None for part in parts):
                return None
            return item.result_type.convert(np.reshape(parts, batch.shape + np.shape(parts[0])))

        return Estimate(*(stacked(field.name) for field in fields(Estimate)))

    def gradients(
        self,
        x: UserArray,
        y: UserArray,
        *,
        x_weights: UserArray = None,
        y_weights: UserArray = None,
        rng: Seed = None,
    ) -> Gradients:
        """Return the divergence and its gradients in both samples, and in the weights given.

        For a batch these are the gradients of the sum of its values.
        """
        batch = Batch(x, y, x_weights, y_weights)
        weights = {"x_weights": x_weights, "y_weights": y_weights}
        names = ["x", "y", *(name for name, value in weights.items() if value is not None)]
        values = np.empty(batch.shape)
        sums = {name: np.zeros(batch.shapes[name]) for name in names}
        for index, item, generator in _with_generators(batch, rng):
            found = self._gradients(item.samples, generator, Wanted(weights=len(names) > 2))
            values[index] = found.value
            for name in names:
                total = sums[name][batch.place(name, index)]
                total += _in_given_terms(name, getattr(found, name), item).reshape(total.shape)
        convert = item.result_type.convert
        return Gradients(convert(values), **{name: convert(sums[name]) for name in names})

    def for_loop(self) -> Self:
        """Return this divergence for the steps of one loop, which then need not plan anew.

        Its results meet the same tolerance, but may depend on the calls before them.
        """
        return self

    # What a subclass gives, on NumPy arrays.

    def _value(self, samples: Samples, rng: np.random.Generator) -> float:
        """Return the value of `_estimate`. Override this if it is cheaper without the error."""
        return float(self._estimate(samples, rng).value)

    @abstractmethod
    def _estimate(self, samples: Samples, rng: np.random.Generator) -> Estimate:
        """Return the estimate for samples whose weights are all positive."""

    @abstractmethod
    def _gradients(self, samples: Samples, rng: np.random.Generator, wanted: Wanted) -> Gradients:
        """Return the value and at least the wanted gradients.

        Those in the weights are for normalised weights, up to any added constant. Rows of zero
        weight are still there, since the gradient in their weights is not zero.
        """


def _with_generators(batch: Batch, rng: Seed) -> Iterator[tuple[Shape, Item, np.random.Generator]]:
    generator = as_generator(rng)
    state = generator.bit_generator.state if batch.shape else None
    for index, item in batch:
        if state is not None:
            generator.bit_generator.state = state
        yield index, item, generator


def _in_given_terms(name: str, gradient: Floats, item: Item) -> Floats:
    """Carry a gradient back through what the input checks did to its argument."""
    if name == "x":
        return gradient
    if name == "y":
        return gradient if item.y_columns is None else gradient[:, np.argsort(item.y_columns)]
    mean = float(gradient @ masses(getattr(item.samples, name), len(gradient)))
    return (gradient - mean) / item.totals[name == "y_weights"]
