"""The work that exists twice: in Numba for the host, and in torch for points on a device.

Weights, grids and sums are host arrays either way. What is as large as the points, such as
gradients and values on slices, stays where the points are.
"""

from collections.abc import Sequence
from functools import cache
from importlib import import_module
from typing import Any

from slicewise._backends.cpu import (
    line_grids,
    neighbours,
    pairs,
    sorting,
    steps,
    two_samples,
)
from slicewise._backends.cpu.line_grids import Projection
from slicewise._backends.cpu.splines import SplineGrid
from slicewise._core.devices import on_device
from slicewise._core.types import Floats
from slicewise.kernels.formula import Formula


@cache
def _in_torch(name: str) -> Any:
    return import_module(f"slicewise._backends.torch.{name}")


def pair_sums(
    formula: Formula,
    x: Floats,
    y: Floats,
    weights: Floats,
    *,
    gradient: bool = False,
    nearest: Floats | None = None,
) -> Floats:
    """Return Σ weights[n, c] G(x[n], y[m]) as an (M, C) float64 array.

    With `gradient`, each term is multiplied by y[m] − x[n], and the result is (M, C, d).
    `nearest` is lowered to each target's least squared distance to a source.
    """
    own = _in_torch("pairs") if on_device(x) or on_device(y) else pairs
    return own.pair_sums(formula, x, y, weights, gradient=gradient, nearest=nearest)


def pair_matrix(formula: Formula, x: Floats, y: Floats) -> Floats:
    """Return G(x[n], y[m]) as an (M, N) array, in at least the points' precision."""
    own = _in_torch("pairs") if on_device(x) or on_device(y) else pairs
    return own.pair_matrix(formula, x, y)


def near_sums(
    formula: Formula,
    sources: neighbours.Cells,
    targets: neighbours.Cells,
    weights: Floats,
    radius: float,
    *,
    gradient: bool = False,
) -> Floats:
    """Like `pair_sums`, over at least the pairs that are within `radius` of each other."""
    own = _in_torch("pairs") if on_device(sources.points) else neighbours
    return own.near_sums(formula, sources, targets, weights, radius, gradient=gradient)


def means_and_gradients(
    formulas: tuple[Formula, Formula],
    pooled: Floats,
    first_count: int,
    masses: Floats,
    pulls: Sequence[Floats | None],
) -> two_samples.Means:
    """Return a kernel's means within and between two pooled samples, and gradients in them."""
    own = _in_torch("pairs") if on_device(pooled) else two_samples
    return own.means_and_gradients(*formulas, pooled, first_count, masses, pulls)


def spread_on_lines(
    points: Floats, projection: Projection, weights: Floats, nodes: int, *, rounded: bool = False
) -> Floats:
    """Return (lines, C, nodes) float64 grids. Positions off a grid move to its end.

    A point's (C,) weights are shared between the nodes around it, or `rounded` to the one below.
    """
    own = _in_torch("lines") if on_device(points) else line_grids
    return own.spread_on_lines(points, projection, weights, nodes, rounded)


def read_lines(
    points: Floats, projection: Projection, grids: Floats, along: Floats | None = None
) -> Floats:
    """Interpolate (lines, C, nodes) grids, and return the sum over the lines as (C, 1, M).

    With `along`, each line's values are first multiplied by its row, which gives (C, d, M).
    """
    own = _in_torch("lines") if on_device(points) else line_grids
    return own.read_lines(points, projection, grids, along)


def grid_beside(grid: SplineGrid, points: Floats) -> SplineGrid:
    """Return the grid, or a copy of it on the device of these points."""
    return _in_torch("splines").SplineGrid(grid, points) if on_device(points) else grid


def sort_values(values: Floats) -> Floats:
    """Return finite (lines, count) values sorted on each line. They may be overwritten."""
    return (_in_torch("sorting") if on_device(values) else sorting).sort_values(values)


def sort_with_order(values: Floats) -> tuple[Floats, sorting.Order]:
    """Return finite (lines, count) values sorted on each line, and where each came from."""
    return (_in_torch("sorting") if on_device(values) else sorting).sort_with_order(values)


def unsort(ordered: Floats, order: sorting.Order, out: Floats) -> None:
    """Put each entry back where `order` says that it came from."""
    (_in_torch("sorting") if on_device(out) else sorting).unsort(ordered, order, out)


def difference(
    first: steps.Steps, second: steps.Steps, sliver: float | None = None
) -> steps.Difference:
    """Subtract step functions whose last steps end at the same place."""
    own = _in_torch("sorting") if any(map(on_device, first)) else steps
    return own.Difference.of(first, second, sliver)
