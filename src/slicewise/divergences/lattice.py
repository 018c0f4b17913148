"""Integrals of H, the gap between two smoothed CDFs, for the metrics that have no closed form.

They are midpoint sums on an even lattice. H is constant away from the points, so one long cell
stands for each empty stretch, and the work does not grow with the range.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from slicewise._backends.cpu.windows import window_sums
from slicewise._core.errors import InputError
from slicewise._core.threads import blocks
from slicewise._core.types import Floats
from slicewise.divergences.line_metric import LineGradients, Lines
from slicewise.divergences.norms import gap_slopes, norms
from slicewise.divergences.signed import SignedLines
from slicewise.kernels.smoothers import Smoother

NODES_PER_DEVIATION = 16
# The relative error that this leaves where |H|^p has kinks. It is far less where it has none.
LATTICE_PRECISION = 3e-4
NODES_PER_PART = 2**18
# Beyond this many spacings from 0, neighbouring nodes round to one number.
MOST_SPACINGS = 2.0**46

# From the edges of cells and H in them, the derivatives of a distance in those values of H.
CellSlopes: TypeAlias = Callable[[Floats, Floats], Floats]
# A real or complex row for each place on the line.
Features: TypeAlias = Callable[[Floats], NDArray[Any]]


class Lattice:
    """H on one line, in parts of bounded size."""

    def __init__(self, values: Floats, weights: Floats, smoother: Smoother) -> None:
        self.spacing = smoother.deviation / NODES_PER_DEVIATION
        if max(-values[0], values[-1]) > MOST_SPACINGS * self.spacing:
            raise InputError(
                f"the smoother's scale {smoother.scale:g} is lost to rounding beside slice values "
                f"of {max(-values[0], values[-1]):.3g}: widen it, or use no smoother"
            )
        self.values, self._weights, self._cdf = values[None], weights[None], smoother.curve("cdf")
        # A tile is the run of nodes that one point can reach on one side.
        self._tile = math.ceil(smoother.reach / self.spacing) + 2
        held = np.unique(np.floor(values / (self._tile * self.spacing)))
        self._tiles = np.unique(held[:, None] + [-1, 0, 1])
        self.start = self.spacing * (self._tile * self._tiles[0])
        self.end = self.spacing * (self._tile * (self._tiles[-1] + 1))

    def parts(self) -> Iterator[tuple[Floats, Floats]]:
        """Yield the edges of consecutive cells, and H in each cell."""
        starts = self._tile * np.append(self._tiles, self._tiles[-1] + 1)
        for part in blocks(len(self._tiles), max(NODES_PER_PART, self.values.size) // self._tile):
            nodes = starts[part, None] + np.arange(self._tile)
            edges = self.spacing * np.append(nodes, starts[part.stop])
            sums = window_sums(
                self._cdf, self.values, self._weights, self._middles(edges), slopes=False
            )
            yield edges, sums[0, 0]

    def _middles(self, edges: Floats) -> Floats:
        return edges[None, :-1] + self.spacing / 2

    def pull_back(self, cell_slopes: CellSlopes) -> Floats:
        """Return the derivative in each signed weight, and how that varies along the line."""
        total = np.zeros((2, self.values.size))
        for edges, heights in self.parts():
            slopes = cell_slopes(edges, heights)[None]
            # The CDF at node − value is 1 less the CDF at value − node, and the 1 is a constant.
            sums = window_sums(self._cdf, self._middles(edges), slopes, self.values, slopes=True)
            total -= sums[:, 0]
        return total


def _on_lattices(
    first: Lines,
    second: Lines,
    smoother: Smoother,
    measure: Callable[[Lattice], tuple[float, CellSlopes]],
    slopes: bool,
) -> LineGradients:
    signed = SignedLines(first, second)
    distances, derivatives = np.empty(len(signed.values)), np.zeros((2, *signed.values.shape))
    for line, (values, weights) in enumerate(zip(signed.values, signed.weights, strict=True)):
        lattice = Lattice(values, weights, smoother)
        distances[line], cell_slopes = measure(lattice)
        if slopes and distances[line] > 0:
            derivatives[:, line] = lattice.pull_back(cell_slopes)
    return signed.gradients(distances, *derivatives)


def smoothed_cdf_norms(
    first: Lines, second: Lines, smoother: Smoother, p: float, *, slopes: bool
) -> LineGradients:
    """Return the p-norms of H. The derivatives are left at 0 unless `slopes` is set."""

    def measure(lattice: Lattice) -> tuple[float, CellSlopes]:
        parts = [norms(heights, np.diff(edges), p) for edges, heights in lattice.parts()]
        total = np.asarray(norms(np.array(parts), 1.0, p))
        return float(total), lambda edges, heights: gap_slopes(heights, np.diff(edges), p, total)

    return _on_lattices(first, second, smoother, measure, slopes)


def _sharpened(features: Features, t: Floats, spacing: float) -> NDArray[Any]:
    """Taking out the second difference makes the midpoint rule of fourth order."""
    rows: NDArray[Any] = (26 * features(t) - features(t - spacing) - features(t + spacing)) / 24
    return rows


def _drops(
    features: Features, edges: Floats, spacing: float
) -> Iterator[tuple[slice, NDArray[Any]]]:
    """Integrating by parts, H in a cell counts by how far the features fall across it."""
    for part in blocks(len(edges) - 1, 1024):
        yield (
            part,
            -np.diff(_sharpened(features, edges[part.start : part.stop + 1], spacing), axis=0),
        )


def _image(lattice: Lattice, features: Features) -> Any:
    """Return ∫ features(t) dH(t), if H ends at 0."""
    return sum(
        heights[part] @ drop
        for edges, heights in lattice.parts()
        for part, drop in _drops(features, edges, lattice.spacing)
    )


def _against(image: NDArray[Any], features: Features, spacing: float) -> CellSlopes:
    """Return the derivatives of the real inner product of `_image` with a fixed image."""
    return lambda edges, _: np.concatenate(
        [(drop @ np.conj(image)).real for _, drop in _drops(features, edges, spacing)]
    )


def transform_norms(
    first: Lines, second: Lines, smoother: Smoother, features: Features, *, slopes: bool
) -> LineGradients:
    """Return ‖∫ features(t) dH(t)‖."""

    def measure(lattice: Lattice) -> tuple[float, CellSlopes]:
        image = _image(lattice, features)
        size = float(norms(np.abs(image), 1.0, 2))
        return size, _against(image / (size or 1.0), features, lattice.spacing)

    return _on_lattices(first, second, smoother, measure, slopes)


def transform_sums(
    sources: Floats, weights: Floats, targets: Floats, smoother: Smoother, features: Features
) -> Floats:
    """Return the sums of the kernel of `transform_norms` at the targets, and their derivatives."""
    sums = np.empty((2, *targets.shape))
    for line, (points, masses, places) in enumerate(zip(sources, weights, targets, strict=True)):
        spread = Lattice(points, masses, smoother)
        read = Lattice(places, np.zeros(len(places)), smoother)
        # With a total mass other than 0, integrating by parts leaves a term at one end.
        last, first = _sharpened(features, np.array([spread.end, read.start]), spread.spacing)
        image = _image(spread, features) + masses.sum() * last
        sums[:, line] = read.pull_back(_against(image, features, read.spacing))
        sums[0, line] += (first @ np.conj(image)).real
    return sums
