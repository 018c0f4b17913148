"""Exact sums on tensors, one tile of pairs at a time."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from slicewise._backends.cpu.distances import DIRECT_DIMENSIONS
from slicewise._backends.torch.blocks import fused, middle_row, rows_at_once
from slicewise._backends.torch.formulas import evaluate
from slicewise._core.threads import blocks
from slicewise.kernels.formula import Formula, Shape

# Below this share of |y|², a float64 |x|² + |y|² − 2 x·y has lost digits that the points have.
CANCELLATION = {torch.float32: 2.0**-22, torch.float64: 2.0**-10}


class Tile:
    """The float64 (targets, sources) squared distances, each right to the points' precision."""

    def __init__(self, formula: Formula, x: Tensor, y: Tensor) -> None:
        self.x, self.y = x.double(), y.double()
        # A user's function may jump, so whole-number distances must come out as whole numbers.
        self.direct = x.shape[1] <= DIRECT_DIMENSIONS or formula.shape == Shape.CALLBACK
        if self.direct:
            self.squares = self._gaps(0).square_()
            for axis in range(1, x.shape[1]):
                self.squares.addcmul_(gaps := self._gaps(axis), gaps)
            return
        centre = middle_row(self.y)
        self.sources, self.targets = self.x - centre, self.y - centre
        own, norms = (side.square().sum(1, keepdim=True) for side in (self.sources, self.targets))
        # With the norms as two more coordinates, one product is the whole of it.
        left = torch.cat([-2 * self.targets, norms, torch.ones_like(norms)], 1)
        self.squares = left @ torch.cat([self.sources, torch.ones_like(own), own], 1).T
        self.near = (self.squares < CANCELLATION[x.dtype] * norms).nonzero()
        for rows, columns, gaps in self._near_pairs(1):
            self.squares[rows, columns] = gaps.square().sum(1)

    def _gaps(self, axis: int) -> Tensor:
        return self.y[:, axis, None] - self.x[:, axis]

    def _near_pairs(self, copies: int) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        for part in blocks(len(self.near), rows_at_once(copies * self.x.shape[1])):
            rows, columns = self.near[part].unbind(1)
            yield rows, columns, self.y[rows] - self.x[columns]

    def gradients(self, values: Tensor, weights: Tensor) -> Tensor:
        """Return Σ weights[n, c] values[m, n] (y[m] − x[n]). The values are overwritten."""
        if self.direct:
            axes = range(self.x.shape[1])
            return torch.stack([self._gaps(axis).mul_(values) @ weights for axis in axes], 2)
        out = values.new_zeros((len(values), weights.shape[1], self.x.shape[1]))
        # Near a kink the slope is huge and the difference tiny, so that must be taken first.
        for rows, columns, gaps in self._near_pairs(weights.shape[1]):
            pulls = values[rows, columns][:, None] * weights[columns]
            # Unlike index_add_, this adds in a fixed order on CUDA.
            out.index_put_((rows,), pulls[:, :, None] * gaps[:, None], accumulate=True)
            values[rows, columns] = values.new_zeros(())
        moments = (weights[:, :, None] * self.sources[:, None]).flatten(1)
        out += (values @ weights)[:, :, None] * self.targets[:, None]
        return out.sub_((values @ moments).view_as(out))


def tile_places(sources: int, targets: int, width: int) -> Iterator[tuple[slice, slice]]:
    """Yield the targets and sources of each tile, if each point needs `width` numbers."""
    side = math.isqrt(rows_at_once(1))
    columns = min(sources, max(side, rows_at_once(targets)), rows_at_once(width))
    for rows in blocks(targets, rows_at_once(max(columns, width))):
        for part in blocks(sources, columns):
            yield rows, part


def tile_sums(
    formula: Formula, x: Tensor, y: Tensor, weights: Tensor, gradient: bool, nearest: Tensor | None
) -> Tensor:
    """Return `pair_sums` for tensors on one device. The weights are float64."""
    (sources, dim), columns = x.shape, weights.shape[1]
    if (kernels := fused("tiles", x)) and kernels.serves(formula, dim, gradient):
        found: Tensor = kernels.tile_sums(formula, x, y, weights, gradient, nearest)
        return found
    out = weights.new_zeros((len(y), columns, dim) if gradient else (len(y), columns))
    for rows, part in tile_places(sources, len(y), columns * dim if gradient else dim + columns):
        tile = Tile(formula, x[part], y[rows])
        if nearest is not None:
            nearest[rows] = nearest[rows].minimum(tile.squares.amin(1))
        values, own = evaluate(formula, tile.squares), weights[part]
        out[rows].add_(tile.gradients(values, own) if gradient else values @ own)
    return out
