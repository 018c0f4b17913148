"""A kernel sum from its caller's arguments, and its derivative."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from slicewise._backends.autodiff.frameworks import Framework, given
from slicewise._backends.autodiff.rules import Arrays, Names, Rule, Shapes
from slicewise._backends.autodiff.shortcuts import Layout, Shortcut, by_shortcut
from slicewise._backends.autodiff.slice_functions import Columns, SliceValues, is_slice_function
from slicewise._core.inputs import (
    ResultType,
    Shape,
    as_points,
    as_weights,
    check_weight_shape,
    point_counts,
    rounded_to,
)
from slicewise._core.types import Floats, Seed, UserArray
from slicewise.kernels import Kernel, NonRadialKernel
from slicewise.sums.backward import Backward
from slicewise.sums.entry import checked_sums, fixed_kernel, gradient_tolerance, runs_on_devices
from slicewise.sums.methods import Method
from slicewise.sums.scale_gradient import at_scale, tightened
from slicewise.sums.small import may_be_short, sum_shortcut
from slicewise.sums.solving import Report


@dataclass(frozen=True)
class SumRule(Rule):
    """Its arguments are x, y, weights and scale, of which only x must be there."""

    kernel: Kernel | NonRadialKernel
    tol: float
    method: Method

    def shape(self, shapes: Shapes) -> Shape:
        sources, targets = point_counts(shapes["x"], shapes.get("y", shapes["x"]))
        weights = shapes.get("weights", (sources,))
        check_weight_shape("weights", weights, sources)
        return targets, *weights[1:]

    def shortcut(
        self, layout: Layout, dtype: np.dtype[Any], wanted: tuple[str, ...]
    ) -> Shortcut | None:
        short = may_be_short(self.kernel, self.method)
        return sum_shortcut(self.kernel, self.tol, layout, dtype, wanted) if short else None

    def _checked(
        self, arrays: Arrays, rng: Seed
    ) -> tuple[Floats, Floats, Floats, Kernel | NonRadialKernel, ResultType]:
        raw = arrays.get("weights")
        stay = runs_on_devices(self.kernel)
        x, y, result_type = as_points(arrays["x"], arrays.get("y"), may_stay=stay, weights=raw)
        weights = np.ones(len(x)) if raw is None else as_weights("weights", raw, len(x))
        kernel = at_scale(self.kernel, arrays["scale"]) if "scale" in arrays else self.kernel
        return x, y, weights, fixed_kernel(kernel, x, y, weights, rng), result_type

    def on_host(
        self, arrays: Arrays, rng: Seed, measure: bool = False
    ) -> tuple[Floats, ResultType, Report]:
        x, y, weights, kernel, result_type = self._checked(arrays, rng)
        # Equal numbers give equal bits, in whatever container they came.
        checked = given({"x": x}, y=None if y is x else y, weights=rounded_to(weights, x.dtype))
        if short := by_shortcut(SumRule(kernel, self.tol, self.method).shortcut, checked, (), rng):
            return short[0], result_type, Report("exact", {}, 0.0, kernel)
        arguments = x, y, weights.reshape(len(x), -1), kernel, self.tol, self.method, rng
        sums, report = checked_sums(*arguments, measure=measure)
        return sums.reshape(len(y), *weights.shape[1:]), result_type, report

    def value(self, arrays: Arrays, rng: np.random.Generator) -> Floats:
        return self.on_host(arrays, rng)[0]

    def pull_back(
        self, arrays: Arrays, cotangent: Floats, wanted: Names, rng: np.random.Generator
    ) -> list[Floats]:
        x, y, weights, kernel, _ = self._checked(arrays, rng)
        tol, start = gradient_tolerance(self.tol), rng.bit_generator.state
        if "scale" in wanted and isinstance(kernel, Kernel):
            x, y, tol = tightened(kernel, x, y, tol)

        def sums(sources: Floats, targets: Floats, gradient: bool, columns: Floats) -> Floats:
            # A forced method then draws the slices or features of the forward pass.
            rng.bit_generator.state = start
            arguments = sources, targets, columns, kernel, tol, self.method, rng
            return checked_sums(*arguments, gradient=gradient)[0]

        parts = partial(sums, y, x, False), partial(sums, y, x, True), partial(sums, x, y, True)
        return Backward(x, y, kernel, self.method, *parts).gradients(
            arrays, weights, cotangent, wanted
        )

    def record(self, framework: Framework, arrays: Arrays, rng: Seed) -> UserArray:
        """Return the sums in the framework, with their derivative recorded."""
        kernel: Any = self.kernel
        if not is_slice_function(getattr(kernel, "slices", None)):
            return framework.apply(self, arrays, rng)

        def on_columns(columns: Columns, values: Arrays) -> UserArray:
            rule = SumRule(replace(kernel, slices=columns), self.tol, self.method)
            return framework.apply(rule, {**arrays, **values}, 0)

        return SliceValues(framework, kernel.slices, arrays, rng).power_mean(on_columns, 1)
