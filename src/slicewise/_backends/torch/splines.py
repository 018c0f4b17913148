"""B-spline spreading onto a grid in up to three dimensions, and reading back, on a device."""

import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from slicewise._backends.cpu import splines
from slicewise._backends.torch.blocks import rows_at_once
from slicewise._core.device_arrays import as_tensor, held
from slicewise._core.fixed_point import units_of, whole
from slicewise._core.threads import blocks
from slicewise._core.types import Floats


class SplineGrid:
    """A copy of a host grid, with the same methods. Positions and results are on the device."""

    def __init__(self, grid: splines.SplineGrid, points: Any) -> None:
        self._nodes, self._order = as_tensor(grid.nodes, points.tensor.device), grid.order
        self.nodes = held(self._nodes)

    def _stencils(
        self, positions: Tensor, slope_axis: int | None
    ) -> Iterator[tuple[slice, Tensor, Tensor]]:
        """Yield rows, the flat indices of the nodes that each touches, and its share of them."""
        order, shape, device = self._order, self._nodes.shape[1:], positions.device
        steps = torch.arange(order, device=device)
        for rows in blocks(len(positions), rows_at_once(order ** len(shape))):
            part = positions[rows]
            nodes, shares = steps.new_zeros((len(part), 1)), part.new_ones((len(part), 1))
            for axis, length in enumerate(shape):
                places = part[:, axis, None].clamp(0, length - order + 1 - 2.0**-20)
                first = places.long()
                pieces = splines.spline_pieces(order, axis == slope_axis)[:, :order]
                along = (places - first) ** steps @ as_tensor(pieces, device)
                nodes = (nodes[:, :, None] * length + (first + steps)[:, None]).flatten(1)
                shares = (shares[:, :, None] * along[:, None]).flatten(1)
            yield rows, nodes, shares

    def add(self, positions: Any, weights: Floats) -> None:
        columns = as_tensor(weights.T, self._nodes.device).double()
        units, size = units_of(columns, 1), math.prod(self._nodes.shape[1:])
        counts, grids = columns / units, columns.new_zeros((len(columns), size), dtype=torch.int64)
        for rows, nodes, shares in self._stencils(positions.tensor, None):
            for own, grid in zip(counts, grids, strict=True):
                grid.scatter_add_(0, nodes.flatten(), whole(own[rows, None] * shares).flatten())
        self._nodes += (grids * units).view_as(self._nodes)

    def read(self, positions: Any, slope_axis: int | None = None) -> Any:
        values = self._nodes.new_empty((len(positions), len(self._nodes)))
        for rows, nodes, shares in self._stencils(positions.tensor, slope_axis):
            for column, grid in enumerate(self._nodes.flatten(1)):
                values[rows, column] = grid[nodes].mul_(shares).sum(1)
        return held(values)
