"""Quadratic forms on slices. They need only each slice's grid, and nothing is read back."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np

from slicewise._backends.cpu.hadamard import SIZES, HadamardLines
from slicewise._backends.cpu.line_grids import Projection, count_on_lines
from slicewise._backends.primitives import spread_on_lines
from slicewise._core.types import Floats, Indices
from slicewise.kernels import Energy, Kernel, Riesz
from slicewise.slices import directions
from slicewise.sums import costs
from slicewise.sums.slicing import Slices, node_spacing, onto_grids

Directions: TypeAlias = Floats | HadamardLines

# Eigenvalues of f on a grid below this share of the largest are dropped.
NEGLIGIBLE = 1e-7
# Up to this size, they take no time to find.
CHEAP_NODES = 512
# Their f is a multiple of |t|.
LINEAR = (Energy(), Riesz(1))


def node_cost(kernel: Kernel) -> float:
    """Return what a node of a grid adds to the cost of its form."""
    return 5.0 if kernel in LINEAR else 15.0


def transform_size(dim: int) -> int:
    """Return the size of the Hadamard transform that projects fastest, or 0 if none does."""
    return max((size for size in SIZES if size <= dim), default=0)


def has_kink(kernel: Kernel, length: float) -> bool:
    """Whether F leaves F(0) more like r than like r²."""
    peak, near, further = kernel.radial(length * np.array([0, 1e-3, 2e-3]))
    return bool(abs(further - peak) < 2**1.5 * abs(near - peak))


@dataclass(frozen=True, eq=False)
class LineGrids:
    """Grids with an even number of nodes, on which wᵀ f w is taken.

    Spreading a point on two nodes would round off a kink, and with it the share of the form that
    each point has by itself. So there points are `rounded` to one node, which for −|t| has no
    bias at any spacing. Rounded grids with a `transform` size take Hadamard lines.
    """

    kernel: Kernel
    centre: Floats
    spacing: float
    nodes: int
    rounded: bool
    transform: int = 0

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

    @property
    def unbiased(self) -> bool:
        return self.rounded and self.kernel in LINEAR

    def point_cost(self, itemsize: int) -> float:
        dim = len(self.centre)
        if self.transform:
            return costs.counting_pass(12 + 2 * dim // self.transform, itemsize)
        if self.rounded:
            return costs.counting_pass(dim, itemsize)
        return costs.slice_pass(dim, itemsize, 1)

    def draw(
        self, sets: int, size: int, rng: np.random.Generator, rule: str = "auto"
    ) -> Directions:
        """Return independent sets of directions. With a transform, `size` is a multiple of it."""
        dim = len(self.centre)
        if self.transform:
            return HadamardLines.draw(sets * size // self.transform, self.transform, dim, rng)
        return np.vstack([directions(size, dim, rule=rule, rng=rng) for _ in range(sets)])

    def _projection(self, lines: Floats) -> Projection:
        return onto_grids(self.centre, lines, self.spacing, self.nodes)

    def histograms(
        self, lines: Directions, points: Floats, weights: Floats, ends: Indices
    ) -> Floats:
        """Return rounded (groups, lines, nodes) grids, for groups of rows with these ends."""
        if isinstance(lines, HadamardLines):
            return lines.histograms(points, weights, ends, (self.centre, self.spacing, self.nodes))
        return count_on_lines(points, self._projection(lines), weights, ends, self.nodes)

    def spread(self, lines: Directions, points: Floats, weights: Floats) -> Floats:
        """Return the (lines, nodes) grids of weighted points. Those of several parts add up."""
        if isinstance(lines, HadamardLines):
            grids: Floats = self.histograms(lines, points, weights, np.array([len(points)]))[0]
            return grids
        projection, column = self._projection(lines), weights[:, None]
        return spread_on_lines(points, projection, column, self.nodes, rounded=self.rounded)[:, 0]

    @cached_property
    def factors(self) -> tuple[Floats, Floats, float]:
        """f between the nodes as unit · basis · signs · basisᵀ, for weights that add to 0."""
        nodes = np.arange(self.nodes)
        matrix = self.values[np.abs(nodes[:, None] - nodes)]
        matrix -= matrix.mean(axis=0)
        sizes, vectors = np.linalg.eigh(matrix - matrix.mean(axis=1, keepdims=True))
        unit = float(np.abs(sizes).max()) or 1.0
        kept = np.abs(sizes) > NEGLIGIBLE * unit
        basis = vectors[:, kept] * np.sqrt(np.abs(sizes[kept]) / unit)
        return basis.astype(np.float32), np.sign(sizes[kept]).astype(np.float32), unit

    @cached_property
    def _spectrum(self) -> Floats:
        spectrum = np.fft.hfft(self.values)[: self.nodes + 1] / self.nodes
        spectrum[[0, -1]] /= 2
        return np.repeat(spectrum, 2)

    def forms(self, grids: Floats) -> Floats:
        """Return wᵀ f w on each grid. Beside a transform, w must add to 0."""
        forms: Floats
        if self.unbiased:
            # Each gap between nodes parts the mass below it from that above.
            below = np.cumsum(grids, axis=-1)
            parted: Floats = below[..., -1] * below.sum(axis=-1) - np.vecdot(below, below)
            return parted * (2 * float(self.values[1]))
        if self.transform and self.nodes <= CHEAP_NODES:
            basis, signs, unit = self.factors
            forms = np.square(grids @ basis) @ signs
            return forms * unit
        waves = np.fft.rfft(grids, 2 * self.nodes).view(np.float64)
        forms = np.square(waves, out=waves) @ self._spectrum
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
