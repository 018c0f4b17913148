"""`CustomSlices` on a framework's arrays. The function runs in that framework, so whatever it
holds, such as a network's weights, gets its gradient. Its values are then the points, whose
slices are their columns.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from math import prod
from typing import Any, TypeGuard

import numpy as np

from slicewise._backends.autodiff.frameworks import Framework, HostFunction
from slicewise._backends.autodiff.rules import Arrays, Names, Rule, Shapes
from slicewise._core.errors import InputError
from slicewise._core.inputs import Shape, as_points, framework_name, point_counts
from slicewise._core.threads import blocks
from slicewise._core.types import Floats, Seed, UserArray
from slicewise.slices.families import CustomSlices, SliceFamily

# Above this many values, slices are taken in runs, which the backward pass computes again.
RUN_VALUES = 2**24


@dataclass(frozen=True, eq=False)
class Columns(SliceFamily):
    """Slice p is coordinate p. Its one parameter is that number."""

    random = False

    def __post_init__(self) -> None:
        pass

    def parameter_count(self, dim: int) -> int:
        return 1

    def draw(self, dim: int, rng: np.random.Generator) -> Floats:
        return np.arange(float(dim))[:, None]

    def project(self, points: Floats, parameters: Floats, out: Floats) -> None:
        out[:] = points.T[parameters[:, 0].astype(int)]

    def pull_back_to_points(self, points: Floats, parameters: Floats, slopes: Floats) -> Floats:
        gradient = np.zeros(points.shape, like=points)
        gradient.T[parameters[:, 0].astype(int)] = slopes
        return gradient

    def pull_back_to_parameters(self, points: Floats, parameters: Floats, slopes: Floats) -> Floats:
        return np.zeros(parameters.shape)


@dataclass(frozen=True, eq=False)
class HostSlices(CustomSlices):
    """A framework's slice function for NumPy arrays, with its exact derivatives."""

    with_pull_back: HostFunction = field(kw_only=True)

    def pull_back_to_points(self, points: Floats, parameters: Floats, slopes: Floats) -> Floats:
        return self.with_pull_back(points, parameters)[1](slopes.T)[0]

    def pull_back_to_parameters(self, points: Floats, parameters: Floats, slopes: Floats) -> Floats:
        return self.with_pull_back(points, parameters)[1](slopes.T)[1]


def _rows(shape: Shape) -> Shape:
    """Return the shape of all a batch's points as one sample."""
    return (prod(shape[:-1]), shape[-1]) if len(shape) > 2 else shape


def _as_rows(points: UserArray) -> UserArray:
    array = points if framework_name(points) else np.asarray(points)
    return array.reshape(_rows(tuple(array.shape)))


@dataclass(frozen=True)
class _Draw(Rule):
    """The parameters of a family's slices. It checks the points, which no later step sees."""

    family: SliceFamily

    def shape(self, shapes: Shapes) -> Shape:
        x = _rows(shapes["x"])
        point_counts(x, _rows(shapes.get("y", x)))
        return self.family.count, self.family.parameter_count(prod(x[1:]))

    def value(self, arrays: Arrays, rng: np.random.Generator) -> Floats:
        samples = (arrays[name] for name in ("x", "y") if name in arrays)
        x = as_points(*map(_as_rows, samples), may_stay=True)[0]
        return self.family.draw(x.shape[1], rng)

    def pull_back(
        self, arrays: Arrays, cotangent: Floats, wanted: Names, rng: np.random.Generator
    ) -> list[Floats]:
        return [np.zeros(arrays[name].shape) for name in wanted]


def is_slice_function(family: object) -> TypeGuard[CustomSlices]:
    """Whether a family is just a function. A subclass gives its own derivatives, in NumPy."""
    return type(family) is CustomSlices


class SliceValues:
    """One draw of a family's slices, for the samples among a call's arguments."""

    def __init__(
        self, framework: Framework, family: CustomSlices, arrays: Arrays, rng: Seed
    ) -> None:
        self.framework, self.family = framework, family
        names = [name for name in ("x", "y") if name in arrays]
        untracked = {name: framework.detached(value) for name, value in arrays.items()}
        self.parameters = framework.apply(_Draw(family), untracked, rng)
        samples = {name: framework.as_array(arrays[name], self.parameters) for name in names}
        self.samples = {name: x[:, None] if x.ndim == 1 else x for name, x in samples.items()}

    def of(self, points: UserArray, parameters: UserArray) -> UserArray:
        """Return the (..., N, slices) values of (..., N, d) points."""
        rows = points.reshape(-1, points.shape[-1])
        values, shape = self.family.function(rows, parameters), (len(rows), len(parameters))
        if framework_name(values) != framework_name(rows):
            raise InputError(
                f"the slice function was given {framework_name(rows)} arrays and must return one, "
                f"not {type(values).__name__}: to stay in NumPy, subclass SliceFamily"
            )
        if values.shape != shape:
            raise InputError(
                f"the slice function must return shape (points, slices), here {shape}, "
                f"not {tuple(values.shape)}"
            )
        return values.reshape(*points.shape[:-1], -1)

    def power_mean(
        self, evaluate: Callable[[Columns, Mapping[str, UserArray]], UserArray], order: float
    ) -> UserArray:
        """Return the power mean over all slices, from `evaluate`'s over the columns of values."""

        def on_run(run: slice) -> UserArray:
            values = {name: self.of(x, self.parameters[run]) for name, x in self.samples.items()}
            return evaluate(Columns(run.stop - run.start), values)

        count, points = self.family.count, sum([prod(x.shape[:-1]) for x in self.samples.values()])
        if count * points <= RUN_VALUES:
            return on_run(slice(0, count))
        runs = blocks(count, max(1, RUN_VALUES // points))
        means = [self.framework.checkpoint(partial(on_run, run)) for run in runs]
        shares = [(run.stop - run.start) / count for run in runs]
        if order == 1:
            return sum([share * mean for share, mean in zip(shares, means, strict=True)])
        # In units of the means' own size no power overflows, and where all are 0 no root is taken.
        unit = self.framework.detached(sum(means))
        equal = unit == 0
        terms = [
            share * ((mean + equal) / (unit + equal)) ** order
            for share, mean in zip(shares, means, strict=True)
        ]
        return unit * sum(terms) ** (1 / order)

    def on_host(self) -> HostSlices:
        """Return the family for code that works on NumPy arrays."""
        x, row, family = self.samples["x"], self.parameters[:1], self.family
        point = self.framework.detached(x.reshape(-1, x.shape[-1])[:1])
        self.of(point, self.parameters)
        run = self.framework.on_host(family.function, point, row)
        return HostSlices(
            family.count,
            directions=family.directions,
            size=family.size,
            function=lambda points, parameters: run(points, parameters)[0],
            with_pull_back=run,
        )


def for_host(owner: Any, framework: Framework, arrays: Arrays) -> Any:
    """Return a divergence or kernel for NumPy's side, if its slices are a framework's function."""
    if not is_slice_function(family := getattr(owner, "slices", None)):
        return owner
    return replace(owner, slices=SliceValues(framework, family, arrays, 0).on_host())
