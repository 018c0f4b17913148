"""Linear spreading onto one grid a slice, and reading back, for points on a device."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from slicewise._backends.cpu.line_grids import Projection
from slicewise._backends.torch.blocks import fused, rows_at_once
from slicewise._core.device_arrays import as_tensor, fetch, held
from slicewise._core.fixed_point import units_of, whole
from slicewise._core.threads import blocks
from slicewise._core.types import Floats


class Lines:
    """A projection on a device. Grids are (columns, lines, nodes) there."""

    def __init__(self, projection: Projection, like: Tensor, nodes: int, rounded: bool) -> None:
        # As on the host, the centre is one that the points' type can hold.
        self.centre = as_tensor(projection.centre, like.device).to(like.dtype)
        self.directions, self.shifts = (as_tensor(part, like.device) for part in projection[1:])
        self.nodes, self.rounded = nodes, rounded
        self.end = nodes - 0.5 if rounded else (nodes - 1) * (1 - 2.0**-23)

    def parts(self, points: Tensor) -> Iterator[tuple[slice, Tensor]]:
        for rows in blocks(len(points), rows_at_once(sum(self.directions.shape))):
            yield rows, points[rows]

    def _cells(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """Return the (lines, points) nodes below the points, and how far past them they lie."""
        offsets = points.double() - self.centre
        places = torch.addmm(self.shifts[:, None], self.directions, offsets.T).clamp_(0, self.end)
        cells = places.long()
        return cells, places.sub_(cells)

    def spread(self, points: Tensor, counts: Tensor, grids: Tensor) -> None:
        """Add (columns, points) weights, which are counted in units, to integer grids."""
        if kernels := fused("lines", points):
            kernels.spread(self, points, counts, grids)
            return
        cells, fractions = self._cells(points)
        for own, grid in zip(counts, grids, strict=True):
            if self.rounded:
                grid.scatter_add_(1, cells, whole(own).expand_as(cells))
            else:
                right = whole(own * fractions)
                grid.scatter_add_(1, cells, whole(own) - right)
                grid[:, 1:].scatter_add_(1, cells, right)

    def read(self, points: Tensor, grids: Tensor, along: Tensor | None) -> Tensor:
        """Return (columns, 1 or d, points) sums over the lines."""
        if kernels := fused("lines", points):
            columns = (kernels.read(self, points, grid, along is None) for grid in grids)
        else:
            cells, fractions = self._cells(points)
            columns = (
                grid.gather(1, cells).lerp_(grid[:, 1:].gather(1, cells), fractions)
                for grid in grids
            )
        return torch.stack(
            [own.sum(0, keepdim=True) if along is None else along.T @ own for own in columns]
        )


def spread_on_lines(
    points: Any, projection: Projection, weights: Floats, nodes: int, rounded: bool
) -> Floats:
    lines = Lines(projection, points.tensor, nodes, rounded)
    columns = as_tensor(weights.T, points.tensor.device).double()
    units = units_of(columns, 1)
    grids = columns.new_zeros((len(columns), len(lines.shifts), nodes), dtype=torch.int64)
    for rows, part in lines.parts(points.tensor):
        lines.spread(part, columns[:, rows] / units, grids)
    return fetch((grids * units[..., None]).transpose(0, 1))


def read_lines(points: Any, projection: Projection, grids: Floats, along: Floats | None) -> Floats:
    device = points.tensor.device
    lines = Lines(projection, points.tensor, grids.shape[2], rounded=False)
    tables = as_tensor(np.swapaxes(grids, 0, 1), device)
    factors = None if along is None else as_tensor(along, device)
    out = tables.new_empty((len(tables), 1 if along is None else along.shape[1], len(points)))
    for rows, part in lines.parts(points.tensor):
        out[..., rows] = lines.read(part, tables, factors)
    sums: Floats = fetch(out) if along is None else held(out)
    return sums
