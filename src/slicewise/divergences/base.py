"""What every divergence offers. A subclass handles one checked pair, and this does the rest."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from slicewise._backends.autodiff.frameworks import framework_of, given
from slicewise._backends.autodiff.shortcuts import Layout, Shortcut, by_shortcut
from slicewise._core.inputs import ResultType, Shape
from slicewise._core.storage import is_chunked
from slicewise._core.types import Floats, Seed, UserArray
from slicewise.divergences.samples import ARGUMENTS, Batch, Item, Samples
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
        """Return the divergence: a scalar, or an array with the batch's shape.

        On tensors and JAX arrays it is differentiable in the points, the weights, a kernel's scale
        and whatever a slice function holds. Dask collections and large memory-mapped arrays are
        read chunk by chunk.
        """
        arrays = self._arguments(x, y, x_weights, y_weights)
        if short := by_shortcut(self._shortcut, arrays, (), rng):
            return short[0][()]
        if (framework := framework_of(arrays)) is not None:
            from slicewise.divergences.divergence_rule import record

            return record(self, framework, arrays, rng)
        if is_chunked(x, y, x_weights, y_weights):
            from slicewise.distributed.divergences import chunked_estimate

            return chunked_estimate(self, arrays, rng, error=False).value
        values, result_type = self._values(Batch(x, y, x_weights, y_weights), rng)
        return result_type.convert(values)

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
        arrays = self._arguments(x, y, x_weights, y_weights)
        on_host, rng = self._on_host(arrays, rng)
        if is_chunked(x, y, x_weights, y_weights) and framework_of(arrays) is None:
            from slicewise.distributed.divergences import chunked_estimate

            return chunked_estimate(self, arrays, rng, error=True)
        batch, estimates = on_host._batch(arrays), []
        for _, item, generator in items(batch, rng):
            estimates.append(on_host._estimate(item.samples.without_weightless_rows(), generator))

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
        arrays = self._arguments(x, y, x_weights, y_weights)
        on_host, rng = self._on_host(arrays, rng)
        batch = on_host._batch(arrays)
        names = [name for name in arrays if name != "scale"]
        values = np.empty(batch.shape)
        sums: dict[str, Floats] = {}
        for index, item, generator in items(batch, rng):
            found = on_host._gradients(item.samples, generator, Wanted(weights=len(names) > 2))
            values[index] = found.value
            for name, gradient in in_given_terms(found, names, batch, item).items():
                if batch.shape:
                    if name not in sums:
                        sums[name] = np.zeros(batch.shapes[name], like=gradient)
                    sums[name][batch.place(name, index)] += gradient
                else:
                    sums[name] = gradient
        convert = item.result_type.convert
        return Gradients(convert(values), **{name: convert(sums[name]) for name in names})

    def for_loop(self) -> Self:
        """Return this divergence for the steps of one loop, which then need not plan anew.

        Its results meet the same tolerance, but may depend on the calls before them.
        """
        return self

    def _arguments(
        self, x: UserArray, y: UserArray, x_weights: UserArray, y_weights: UserArray
    ) -> dict[str, UserArray]:
        samples = {"x": x, "y": y}
        return given(samples, x_weights=x_weights, y_weights=y_weights, scale=self._scale_array())

    def _on_host(self, arrays: dict[str, UserArray], rng: Seed) -> tuple["Divergence", Seed]:
        """Return this divergence and the seed in NumPy's terms, whatever the arguments' library."""
        if (framework := framework_of(arrays)) is None:
            return self, rng
        from slicewise.divergences.divergence_rule import on_host

        return on_host(self, framework, arrays), framework.seeded(rng)

    def _batch(self, arrays: Mapping[str, UserArray]) -> Batch:
        return Batch(*map(arrays.get, ARGUMENTS), may_stay=self._runs_on_devices)

    def _values(self, batch: Batch, rng: Seed) -> tuple[Floats, ResultType]:
        values = np.empty(batch.shape)
        for index, item, generator in items(batch, rng):
            values[index] = self._value(item.samples.without_weightless_rows(), generator)
        return values, item.result_type

    # What a subclass gives, on NumPy arrays.

    @property
    def _runs_on_devices(self) -> bool:
        """Whether the methods below also take points that are on a device."""
        return False

    def _scale_array(self) -> UserArray:
        """Return the kernel's scale, if there is one and it is a tensor or a JAX array."""
        return None

    def _shortcut(
        self, layout: Layout, dtype: np.dtype[Any], wanted: tuple[str, ...]
    ) -> Shortcut | None:
        """As `Rule.shortcut`."""
        return None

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


def items(batch: Batch, rng: Seed) -> Iterator[tuple[Shape, Item, np.random.Generator]]:
    """Yield each pair with a generator, which is in the same state for all."""
    generator = as_generator(rng)
    state = generator.bit_generator.state if batch.shape else None
    for index, item in batch:
        if state is not None:
            generator.bit_generator.state = state
        yield index, item, generator


def in_given_terms(
    found: Gradients, names: Sequence[str], batch: Batch, item: Item
) -> dict[str, Floats]:
    """Carry gradients back through what the input checks did to their arguments."""
    shapes = {name: batch.shapes[name][len(batch.axes[name]) :] for name in names}
    return {
        name: _carried(name, getattr(found, name), item).reshape(shapes[name]) for name in names
    }


def _carried(name: str, gradient: Floats, item: Item) -> Floats:
    if name == "x":
        return gradient
    if name == "y":
        return gradient if item.y_columns is None else gradient[:, np.argsort(item.y_columns)]
    mean = np.average(gradient, weights=getattr(item.samples, name))
    carried: Floats = (gradient - mean) / item.totals[name == "y_weights"]
    return carried
