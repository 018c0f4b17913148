"""Quadratic forms on slices. They need only each slice's grid, and nothing is read back."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from slicewise._backends.cpu.line_grids import Projection, count_on_lines
from slicewise._backends.primitives import spread_on_lines
from slicewise._core.types import Floats, Indices
from slicewise.kernels import Kernel
from slicewise.sums import costs
from slicewise.sums.slicing import Slices, node_spacing, onto_grids


def has_kink(kernel: Kernel, length: float) -> bool:
    """Whether F leaves F(0) more like r than like r²."""
    peak, near, further = kernel.radial(length * np.array([0, 1e-3, 2e-3]))
    return bool(abs(further - peak) < 2**1.5 * abs(near - peak))


@dataclass(frozen=True, eq=False)
class LineGrids:
    """Grids with an even number of nodes, on which wᵀ f w is taken.

    Spreading a point on two nodes would round off a kink, and with it the share of the form that
    each point has by itself. So there points are `rounded` to one node, which for −|t| has no
    bias at any spacing.
    """

    kernel: Kernel
    centre: Floats
    spacing: float
    nodes: int
    rounded: bool

    @classmethod
    def covering(
        cls, kernel: Kernel, centre: Floats, radius: float, nodes: int, rounded: bool
    ) -> "LineGrids":
        nodes = 8 * math.ceil(nodes / 8)
        return cls(kernel, centre, node_spacing(radius, len(centre), nodes), nodes, rounded)

    @cached_property
    def values(self) -> Floats:
        """f, as the grids see it, at nodes 0 to `nodes`."""
        if self.rounded:
            return self.kernel.sliced(self.spacing * np.arange(self.nodes + 1), len(self.centre))
        no_directions = np.empty((0, len(self.centre)))
        return Slices.spaced(
            self.kernel, self.centre, no_directions, self.spacing, self.nodes
        ).values

    def point_cost(self, itemsize: int) -> float:
        dim = len(self.centre)
        return (
            costs.counting_pass(dim, itemsize)
            if self.rounded
            else costs.slice_pass(dim, itemsize, 1)
        )

    def _projection(self, directions: Floats) -> Projection:
        return onto_grids(self.centre, directions, self.spacing, self.nodes)

    def histograms(
        self, directions: Floats, points: Floats, weights: Floats, ends: Indices
    ) -> Floats:
        """Return rounded (groups, lines, nodes) grids, for groups of rows with these ends."""
        return count_on_lines(points, self._projection(directions), weights, ends, self.nodes)

    def spread(self, directions: Floats, points: Floats, weights: Floats) -> Floats:
        """Return the (lines, nodes) grids of weighted points. Those of several parts add up."""
        projection, column = self._projection(directions), weights[:, None]
        return spread_on_lines(points, projection, column, self.nodes, rounded=self.rounded)[:, 0]

    @cached_property
    def _spectrum(self) -> Floats:
        spectrum = np.fft.hfft(self.values)[: self.nodes + 1] / self.nodes
        spectrum[[0, -1]] /= 2
        return np.repeat(spectrum, 2)

    def forms(self, grids: Floats) -> Floats:
        """Return wᵀ f w on each grid."""
        waves = np.fft.rfft(grids, 2 * self.nodes).view(np.float64)
        forms: Floats = np.square(waves, out=waves) @ self._spectrum
        return forms

    @cached_property
    def _coarser(self) -> "LineGrids":
        return replace(self, spacing=2 * self.spacing, nodes=self.nodes // 2 + 4)

    def coarser_forms(self, grids: Floats) -> Floats:
        """Return what grids of twice the spacing give. The change bounds the bias of these."""
        coarse, half = np.zeros((*grids.shape[:-1], self._coarser.nodes)), self.nodes // 2
        moved = 0 if self.rounded else grids[..., 1::2] / 2
        coarse[..., :half] = grids[..., ::2] + grids[..., 1::2] - moved
        coarse[..., 1 : half + 1] += moved
        return self._coarser.forms(coarse)
