"""The work that exists twice: in Numba for the host, and in torch for points on a device.

Weights, grids and sums are host arrays either way. What is as large as the points, such as
gradients and values on slices, stays where the points are.
"""

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any, TypeVar

from slicewise._backends.cpu import line_grids, neighbours, pairs, sorting, steps, two_samples
from slicewise._backends.cpu.line_grids import Projection
from slicewise._backends.cpu.splines import SplineGrid
from slicewise._core.devices import on_device
from slicewise._core.types import Floats
from slicewise.kernels.formula import Formula

Primitive = TypeVar("Primitive", bound=Callable[..., Any])


def _in_torch(module: str) -> Any:
    return import_module(f"slicewise._backends.torch.{module}")


def _for(primitive: Primitive, module: str, *points: Floats) -> Primitive:
    """Return a host primitive, or its namesake in a torch module if any points are on a device."""
    if not any(map(on_device, points)):
        return primitive
    namesake: Primitive = getattr(_in_torch(module), primitive.__name__)
    return namesake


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
    return _for(pairs.pair_sums, "pairs", x, y)(
        formula, x, y, weights, gradient=gradient, nearest=nearest
    )


def pair_matrix(formula: Formula, x: Floats, y: Floats) -> Floats:
    """Return G(x[n], y[m]) as an (M, N) array, in at least the points' precision."""
    return _for(pairs.pair_matrix, "pairs", x, y)(formula, x, y)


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
    return _for(neighbours.near_sums, "pairs", sources.points)(
        formula, sources, targets, weights, radius, gradient=gradient
    )


def means_and_gradients(
    formulas: tuple[Formula, Formula],
    pooled: Floats,
    first_count: int,
    masses: Floats,
    pulls: Sequence[Floats | None],
) -> two_samples.Means:
    """Return a kernel's means within and between two pooled samples, and gradients in them."""
    return _for(two_samples.means_and_gradients, "pairs", pooled)(
        *formulas, pooled, first_count, masses, pulls
    )


def spread_on_lines(
    points: Floats, projection: Projection, weights: Floats, nodes: int, *, rounded: bool = False
) -> Floats:
    """Return (lines, C, nodes) float64 grids. Positions off a grid move to its end.

    A point's (C,) weights are shared between the nodes around it, or `rounded` to the one below.
    """
    return _for(line_grids.spread_on_lines, "lines", points)(
        points, projection, weights, nodes, rounded
    )


def read_lines(
    points: Floats, projection: Projection, grids: Floats, along: Floats | None = None
) -> Floats:
    """Interpolate (lines, C, nodes) grids, and return the sum over the lines as (C, 1, M).

    With `along`, each line's values are first multiplied by its row, which gives (C, d, M).
    """
    return _for(line_grids.read_lines, "lines", points)(points, projection, grids, along)


def grid_beside(grid: SplineGrid, points: Floats) -> SplineGrid:
    """Return the grid, or a copy of it on the device of these points."""
    return _in_torch("splines").SplineGrid(grid, points) if on_device(points) else grid


def sort_values(values: Floats) -> Floats:
    """Return finite (lines, count) values sorted on each line. They may be overwritten."""
    return _for(sorting.sort_values, "sorting", values)(values)


def sort_with_order(values: Floats) -> tuple[Floats, sorting.Order]:
    """Return finite (lines, count) values sorted on each line, and where each came from."""
    return _for(sorting.sort_with_order, "sorting", values)(values)


def unsort(ordered: Floats, order: sorting.Order, out: Floats) -> None:
    """Put each entry back where `order` says that it came from."""
    _for(sorting.unsort, "sorting", out)(ordered, order, out)


def subtracted(
    first: steps.Steps, second: steps.Steps, sliver: float | None = None
) -> steps.Difference:
    """Subtract step functions whose last steps end at the same place."""
    return _for(steps.Difference, "sorting", *first).of(first, second, sliver)
