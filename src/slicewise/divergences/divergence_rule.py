"""Divergences on tensors and JAX arrays."""

import math
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import numpy as np

from slicewise._backends.autodiff.frameworks import Framework
from slicewise._backends.autodiff.rules import Arrays, Names, ScalarRule, Shapes
from slicewise._backends.autodiff.shortcuts import Layout, Shortcut
from slicewise._backends.autodiff.slice_functions import (
    Columns,
    SliceValues,
    for_host,
    is_slice_function,
)
from slicewise._core.inputs import Shape, as_number, check_weight_shape, float_name, point_counts
from slicewise._core.types import Floats, Seed, UserArray
from slicewise.divergences.base import Divergence, Gradients, Wanted, in_given_terms, items
from slicewise.divergences.max_sliced import MaxSliced, TopFaces
from slicewise.divergences.mmd import SquaredMMD
from slicewise.divergences.samples import Batch, BatchShape, Samples
from slicewise.divergences.sliced import Sliced
from slicewise.kernels.base import ScaledKernel
from slicewise.sums.entry import gradient_tolerance
from slicewise.sums.forms import is_small
from slicewise.sums.methods import Auto, as_method
from slicewise.sums.problem import Problem
from slicewise.sums.scale_gradient import at_scale, scale_gradient, tightened

# A central difference in log(scale) with a step of this times √tol is off by about tol.
STEP = 0.7
# Where ℓ ∂ℓ is below the first share of the value, the difference is taken again more closely. It
# is 0 at the best scale, so it counts as at least the second share.
FLAT, FLATTEST = 0.6, 0.05


@dataclass(frozen=True)
class DivergenceRule(ScalarRule):
    """Its arguments are x and y, and perhaps their weights and the scale of an MMD's kernel."""

    divergence: Divergence

    def item_shapes(self, shapes: Shapes) -> Shapes:
        axes = BatchShape(shapes).axes
        return {name: shape[len(axes.get(name, ())) :] for name, shape in shapes.items()}

    def shape(self, shapes: Shapes) -> Shape:
        own = self.item_shapes(shapes)
        for side, count in zip("xy", point_counts(own["x"], own["y"]), strict=True):
            check_weight_shape(f"{side}_weights", own.get(f"{side}_weights", (count,)), count)
        return BatchShape(shapes).shape

    def shortcut(
        self, layout: Layout, dtype: np.dtype[Any], wanted: tuple[str, ...]
    ) -> Shortcut | None:
        return self.divergence._shortcut(layout, dtype, wanted)

    def _checked(self, arrays: Arrays) -> tuple[Divergence, Batch]:
        divergence = self.divergence
        if isinstance(divergence, SquaredMMD) and "scale" in arrays:
            divergence = replace(divergence, kernel=at_scale(divergence.kernel, arrays["scale"]))
        return divergence, divergence._batch(arrays)

    def value(self, arrays: Arrays, rng: np.random.Generator) -> Floats:
        divergence, batch = self._checked(arrays)
        return divergence._values(batch, rng)[0]

    def with_gradients(
        self, arrays: Arrays, wanted: Names, rng: np.random.Generator
    ) -> tuple[Floats, list[Floats]]:
        divergence, batch = self._checked(arrays)
        asked = Wanted("x" in wanted, "y" in wanted, "x_weights" in wanted or "y_weights" in wanted)
        values, gradients = np.empty(batch.shape), list[Floats]()
        for index, item, generator in items(batch, rng):
            own = {}
            if "scale" in wanted:
                found, in_scale = _with_scale_gradient(divergence, item.samples, generator, asked)
                own["scale"] = np.full(arrays["scale"].shape, in_scale)
            else:
                found = divergence._gradients(item.samples, generator, asked)
            own |= in_given_terms(found, [name for name in wanted if name != "scale"], batch, item)
            values[index] = found.value
            if not batch.shape:
                return values, [own[name] for name in wanted]
            if not gradients:
                gradients = [
                    np.empty(batch.shape + own[n].shape, float_name(arrays[n]), like=own[n])
                    for n in wanted
                ]
            for name, stacked in zip(wanted, gradients, strict=True):
                with np.errstate(over="ignore", under="ignore"):
                    stacked[index] = own[name]
        return values, gradients


def _with_scale_gradient(
    mmd: Divergence, samples: Samples, rng: np.random.Generator, wanted: Wanted
) -> tuple[Gradients, float]:
    assert isinstance(mmd, SquaredMMD)
    assert isinstance(mmd.kernel, ScaledKernel)
    kernel, method = mmd.kernel, as_method(mmd.method)
    x, y, _ = tightened(kernel, samples.x, samples.y, mmd.tol)
    if mmd.tol and isinstance(method, Auto):
        pooled = np.broadcast_to(np.zeros((), x.dtype), (len(x) + len(y), x.shape[1]))
        if not is_small(Problem(pooled, pooled, kernel.in_dimension(x.shape[1]), 0), method):
            return mmd._gradients(samples, rng, wanted), _by_difference(mmd, kernel, samples, rng)
    found = mmd._gradients(replace(samples, x=x, y=y), rng, Wanted(weights=wanted.weights))
    return found, scale_gradient(kernel, found.value, (x, y), (found.x, found.y))


def _by_difference(
    mmd: SquaredMMD, kernel: ScaledKernel, samples: Samples, rng: np.random.Generator
) -> float:
    """Approximate gradients err alike at all points, so Euler's identity would add their errors."""
    scale, kept = as_number("scale", kernel.scale), samples.without_weightless_rows()
    seed = rng.integers(2**63)

    def difference(tol: float) -> tuple[float, float]:
        """Return ℓ ∂ℓ, with an error of about `tol` times the value, and the value's size."""
        step = STEP * math.sqrt(tol)
        closer = replace(mmd, tol=gradient_tolerance(tol) * step)
        above, below = (
            replace(closer, kernel=kernel.with_scale(scale * math.exp(change)))._value(
                kept, np.random.default_rng(seed)
            )
            for change in (step, -step)
        )
        return (above - below) / (2 * step), abs(above + below) / 2

    slope, size = difference(mmd.tol)
    if abs(slope) < FLAT * size:
        slope, _ = difference(mmd.tol * max(abs(slope) / size, FLATTEST) / FLAT)
    return slope / scale


def _slices_of(divergence: Divergence) -> Any:
    """Return the slice family of a divergence or of its kernel, if there is one."""
    return getattr(getattr(divergence, "kernel", divergence), "slices", None)


def _with_slices(divergence: Any, slices: object) -> Any:
    if isinstance(divergence, SquaredMMD):
        return replace(divergence, kernel=_with_slices(divergence.kernel, slices))
    return replace(divergence, slices=slices)


def on_host(divergence: Divergence, framework: Framework, arrays: Arrays) -> Divergence:
    """Return the divergence for NumPy's side, if its slices are a function in the framework."""
    if isinstance(divergence, SquaredMMD):
        return replace(divergence, kernel=for_host(divergence.kernel, framework, arrays))
    converted: Divergence = for_host(divergence, framework, arrays)
    return converted


def _on_best_slices(
    divergence: MaxSliced, framework: Framework, arrays: Arrays, rng: Seed
) -> UserArray:
    """At a maximum, moving the slice changes nothing to first order: the search needs no trace."""
    values = SliceValues(framework, _slices_of(divergence), arrays, 0)
    untracked = {name: framework.detached(a) for name, a in {**arrays, **values.samples}.items()}
    search = TopFaces(
        **{field.name: getattr(divergence, field.name) for field in fields(MaxSliced)}
    )
    top = framework.uncompiled(partial(search.estimate, **untracked, rng=rng))
    shares = top.slice_values
    used = [face for face in range(shares.shape[-1]) if shares[..., face].any()]
    batch = BatchShape({name: tuple(np.shape(value)) for name, value in untracked.items()})
    rule = DivergenceRule(Sliced(divergence.metric, Columns(1), order=1))

    def on_face(face: int) -> UserArray:
        columns = {}
        for name, points in values.samples.items():
            parts = [
                values.of(points[batch.place(name, i)], top.best_slice[i][face][None])
                for i in np.ndindex(batch.shape)
            ]
            columns[name] = framework.stack(parts).reshape(*batch.shape, -1, 1)
        return framework.apply(rule, {**arrays, **columns}, 0)

    blend = sum(shares[..., face] * on_face(face) for face in used)
    return top.value + (blend - framework.detached(blend))


def record(divergence: Divergence, framework: Framework, arrays: Arrays, rng: Seed) -> UserArray:
    """Return the divergence in the framework, with its derivative recorded."""
    if not is_slice_function(family := _slices_of(divergence)):
        return framework.apply(DivergenceRule(divergence), arrays, rng)
    if isinstance(divergence, MaxSliced):
        return _on_best_slices(divergence, framework, arrays, rng)

    def on_columns(columns: Columns, values: Arrays) -> UserArray:
        rule = DivergenceRule(_with_slices(divergence, columns))
        return framework.apply(rule, {**arrays, **values}, 0)

    order = divergence._order if isinstance(divergence, Sliced) else 1
    return SliceValues(framework, family, arrays, rng).power_mean(on_columns, order)
