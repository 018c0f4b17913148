"""Exact work on pairs of points, of which at least one set is on a device."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from slicewise._backends.cpu.distances import LEAF
from slicewise._backends.cpu.neighbours import Cells, near_leaves
from slicewise._backends.cpu.two_samples import Means
from slicewise._backends.torch.formulas import evaluate
from slicewise._backends.torch.tiles import Tile, tile_places, tile_sums
from slicewise._core.device_arrays import as_tensor, fetch, held
from slicewise._core.devices import on_device
from slicewise._core.threads import blocks
from slicewise._core.types import Floats
from slicewise.kernels.formula import Formula

# These targets meet all the sources that any of them is near. Fewer would leave a device idle.
LEAVES_AT_ONCE = 64


def _tensors(x: Any, y: Any) -> tuple[Tensor, Tensor]:
    device = (x if on_device(x) else y).tensor.device
    return as_tensor(x, device), as_tensor(y, device)


def _result(sums: Tensor, targets: Floats) -> Floats:
    result: Floats = held(sums) if sums.ndim == 3 and on_device(targets) else fetch(sums)
    return result


def pair_sums(
    formula: Formula,
    x: Floats,
    y: Floats,
    weights: Floats,
    *,
    gradient: bool = False,
    nearest: Floats | None = None,
) -> Floats:
    sources, targets = _tensors(x, y)
    columns = as_tensor(weights, sources.device).double()
    least = None if nearest is None else columns.new_full((len(y),), torch.inf)
    sums = tile_sums(formula, sources, targets, columns, gradient, least)
    if nearest is not None and least is not None:
        np.minimum(nearest, fetch(least.to(targets.dtype)), out=nearest)
    return _result(sums, y)


def pair_matrix(formula: Formula, x: Floats, y: Floats) -> Floats:
    sources, targets = _tensors(x, y)
    out = sources.new_empty((len(y), len(x)), dtype=torch.float64)
    for rows, part in tile_places(len(x), len(y), x.shape[1]):
        out[rows, part] = evaluate(formula, Tile(formula, sources[part], targets[rows]).squares)
    matrix: Floats = held(out)
    return matrix


def near_sums(
    formula: Formula,
    sources: Cells,
    targets: Cells,
    weights: Floats,
    radius: float,
    *,
    gradient: bool = False,
) -> Floats:
    x, y = _tensors(sources.ordered, targets.ordered)
    columns = as_tensor(weights[sources.order], x.device).double()
    order, within_leaf = as_tensor(targets.order, x.device), torch.arange(LEAF, device=x.device)
    out = columns.new_zeros((len(y), columns.shape[1], *x.shape[1:][:gradient]))
    for leaves in blocks(len(targets.boxes), LEAVES_AT_ONCE):
        near = near_leaves(sources, targets.boxes[leaves], radius)[0]
        if not len(near):
            continue
        # Only the last leaf can be short.
        count = len(near) * LEAF - max(0, (int(near[-1]) + 1) * LEAF - len(x))
        part = (as_tensor(near * LEAF, x.device)[:, None] + within_leaf).flatten()[:count]
        rows = slice(leaves.start * LEAF, leaves.stop * LEAF)
        out[order[rows]] = tile_sums(formula, x[part], y[rows], columns[part], gradient, None)
    return _result(out, targets.points)


def means_and_gradients(
    formula: Formula,
    slope_formula: Formula,
    pooled: Floats,
    first_count: int,
    masses: Floats,
    pulls: Sequence[Floats | None],
) -> Means:
    sides = slice(0, first_count), slice(first_count, len(pooled))
    # Both rows of a pair count with their rounded masses, or the rounding would not cancel.
    masses = masses.astype(pooled.dtype).astype(np.float64)
    fields = [pair_sums(formula, pooled[own], pooled, masses[own, None])[:, 0] for own in sides]
    gradients: list[Floats | None] = [None, None]
    for side, (own, pull) in enumerate(zip(sides, pulls, strict=True)):
        if pull is not None:
            slopes = pair_sums(slope_formula, pooled, pooled[own], pull[:, None], gradient=True)
            gradients[side] = (slopes[:, 0] * (2 * masses[own, None])).astype(pooled.dtype)
    within = [float(masses[own] @ field[own]) for own, field in zip(sides, fields, strict=True)]
    between = float(masses[sides[1]] @ fields[0][sides[1]])
    return Means(within, between, fields[pulls[0] is None], gradients)
