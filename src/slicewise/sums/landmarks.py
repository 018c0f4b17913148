"""Sums through landmarks (Nyström), alone or with slices for what the landmarks miss."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray

from slicewise._backends.cpu.pairs import nearest_source, pair_matrix
from slicewise._backends.primitives import pair_sums
from slicewise._core.devices import to_host
from slicewise._core.types import Floats
from slicewise.kernels import Energy, Gaussian, Kernel
from slicewise.kernels.formula import DISTANCE, Formula, Split
from slicewise.sums.approximation import Approximation, Field, Signs, Summary, smooth_cap
from slicewise.sums.geometry import Core, distances_from
from slicewise.sums.inverses import Inverse, filtered_inverse, ridge_inverse, ridged, symmetrised
from slicewise.sums.problem import Problem
from slicewise.sums.slicing import Slices

LARGEST_COUNT = 8192
POINTS_PER_LANDMARK = 6
# The best softening was between 0.8 and 1.1 of a cell's squared radius for every kernel,
# dimension and data set tried.
SOFTENING = 0.95
# A Gaussian's variance grows by at most this share.
MOST_WIDENING = 0.06
# A singular kernel is summed exactly within this share of a typical distance.
NEAR_FIELD = 0.05


def _some(points: Floats, count: int, rng: np.random.Generator) -> Floats:
    return to_host(points[rng.choice(len(points), count, replace=False)])


def _draw(problem: Problem, count: int, rng: np.random.Generator) -> Floats:
    """Return random points, from sources and targets alike, since landmarks serve both."""
    if problem.symmetric:
        return _some(problem.x, min(count, len(problem.x)), rng)
    from_y = min(len(problem.y), max(count // 2, count - len(problem.x)))
    from_x = min(len(problem.x), count - from_y)
    return rng.permutation(
        np.vstack([_some(problem.x, from_x, rng), _some(problem.y, from_y, rng)])
    )


def _cell_means(sample: Floats, count: int, fixed: Floats) -> Floats:
    """Move the first `count` points to the means of their cells. Repeated points drop out."""
    seeds = np.concatenate([fixed, sample[:count]])
    cells = nearest_source(seeds, sample)
    order = np.argsort(cells, kind="stable")
    order = order[cells[order] >= len(fixed)]
    if not len(order):
        return sample[:0]
    used, starts, sizes = np.unique(cells[order], return_index=True, return_counts=True)
    offsets = np.add.reduceat(sample[order] - seeds[cells[order]], starts)
    means: Floats = (seeds[used] + offsets / sizes[:, None]).astype(sample.dtype)
    return means


@dataclass(frozen=True, eq=False)
class Landmarks(Approximation):
    """Exact sums at a few points, interpolated to the targets.

    Plain interpolation by the kernel is a symmetric map. But a sum over many sources is smoother
    than one kernel, whose kink puts a bias into it. With `softened`, the interpolant is
    F(√(r² + b)), b being a cell's squared radius: for weights of one sign about ten times closer,
    but not symmetric, and poor when transposed. That would only rescale a Gaussian, which is
    widened instead, by a cell's variance along one axis.
    """

    kernel: Kernel
    points: Floats
    held_out: Floats
    blur: float
    softened: bool
    rounding: float  # where the inverse is cut
    split: Split | None = None
    method = "landmarks"

    @classmethod
    def none_yet(cls, problem: Problem, softened: bool) -> "Landmarks":
        kernel = problem.kernel
        split = smooth_cap(kernel, NEAR_FIELD * problem.spread, 2) if kernel.singular else None
        rounding = max(float(np.finfo(problem.x.dtype).eps), 1e-14)
        no_points = np.empty((0, problem.dim), problem.x.dtype)
        return cls(kernel, no_points, no_points, problem.spread, softened, rounding, split)

    def extended(self, problem: Problem, count: int, rng: np.random.Generator) -> "Landmarks":
        """Return these landmarks followed by up to `count` new ones."""
        sample = _draw(problem, POINTS_PER_LANDMARK * count, rng)
        points = np.concatenate([self.points, _cell_means(sample, count, self.points)])
        held_out = _draw(problem, 96, rng)
        nearest = pair_matrix(DISTANCE, points, held_out).min(axis=1)
        return replace(self, points=points, held_out=held_out, blur=float(np.median(nearest)))

    def inside(self, problem: Problem, core: Core) -> NDArray[np.bool_]:
        """Mark the landmarks that lie on grids which cover this core."""
        return distances_from(problem.centre, self.points) <= core.radius

    @property
    def sizes(self) -> dict[str, int]:
        return {"landmarks": len(self.points)}

    @property
    def column_bytes(self) -> int:
        return 32 * len(self.points)

    def basis(self, gradient: bool = False) -> Formula:
        kernel, softening = self.kernel, SOFTENING * self.blur**2 * self.softened
        if isinstance(kernel, Gaussian) and softening and kernel.scale:
            # Few landmarks span fewer axes than the points have.
            axes = min(self.points.shape[1], len(self.points) / 1.5)
            widening = min((self.blur / kernel.scale) ** 2 / axes, MOST_WIDENING)
            kernel, softening = kernel.with_scale(kernel.scale * math.sqrt(1 + widening)), 0.0
        formula = kernel.slope_formula() if gradient else kernel.formula()
        split = self.split.of_slope() if gradient and self.split else self.split
        return replace(formula, split=split, softening=softening)

    def beside_slices(self, split: Split | None) -> "Landmarks":
        """Return these landmarks with weights that are too tame to magnify a grid's error."""
        return replace(self, softened=False, split=split, rounding=float(np.finfo(np.float32).eps))

    @cached_property
    def matrix(self) -> Floats:
        return pair_matrix(self.basis(), self.points, self.points)

    def _inverse(self, rows: slice) -> Inverse:
        matrix, kernel = self.matrix[rows, rows], self.kernel
        if self.softened:
            # Such landmarks serve one sum, so their factors are not worth keeping.
            return partial(np.linalg.solve, ridged(matrix, self.rounding))
        if self.split is None and (kernel.positive_definite or kernel == Energy()):
            return ridge_inverse(matrix, self.rounding)
        cross = pair_matrix(self.basis(), self.points[rows].copy(), self.held_out)
        truth = pair_matrix(self.basis(), self.held_out, self.held_out)
        return filtered_inverse(matrix, self.rounding, cross, truth)

    @cached_property
    def solve(self) -> Inverse:
        """Maps sums at the landmarks to the weights on them that give those sums."""
        return self._inverse(slice(None))

    def summarize(self, x: Floats, weights: Floats) -> Summary:
        return [
            pair_sums(replace(self.kernel.formula(), split=self.split), x, self.points, weights)
        ]

    def field(self, summary: Summary) -> Field:
        return self.interpolant(summary[0])

    def _changes(self, sums: Floats, weights: Floats) -> list[Floats]:
        """Return how the weights change when only the even or the odd landmarks are used."""
        changes = [-weights, -weights]
        for first, change in enumerate(changes[: len(weights)]):
            rows = slice(first, None, 2)
            change[rows] += self._inverse(rows)(sums[rows])
        return changes

    def interpolant(self, sums: Floats) -> Field:
        """Return the field that has these sums at the landmarks."""
        weights, columns = self.solve(sums), sums.shape[1]

        def read(y: Floats, gradient: bool = False, signs: Signs | None = None) -> Floats:
            basis = self.basis(gradient)
            if signs is None:
                return pair_sums(basis, self.points, y, weights, gradient=gradient)
            nearest = signs.nearest = np.full(len(y), np.inf, y.dtype)
            if gradient:
                return pair_sums(basis, self.points, y, weights, gradient=True, nearest=nearest)
            stacked = np.hstack([weights, *self._changes(sums, weights)])
            found = pair_sums(basis, self.points, y, stacked, nearest=nearest)
            even, odd = np.abs(found[:, columns:-columns]), np.abs(found[:, -columns:])
            signs.doubt = np.maximum(even, odd, out=even)
            return found[:, :columns].copy()

        return read


class SlicesWithLandmarks(Approximation):
    """Landmarks carry what they can, and slices sum the rest: unbiased and symmetric."""

    method = "slicing"

    def __init__(self, slices: Slices, landmarks: Landmarks) -> None:
        self.slices = slices
        self.landmarks = landmarks.beside_slices(slices.split)
        self.blur, self.split = landmarks.blur, slices.split

    @property
    def sizes(self) -> dict[str, int]:
        return self.slices.sizes | self.landmarks.sizes

    @property
    def column_bytes(self) -> int:
        return self.slices.column_bytes

    @cached_property
    def _matrix(self) -> Floats:
        return symmetrised(self.landmarks.matrix)

    def summarize(self, x: Floats, weights: Floats) -> Summary:
        return self.landmarks.summarize(x, weights) + self.slices.summarize(x, weights)

    def field(self, summary: Summary) -> Field:
        landmarks, slices = self.landmarks, self.slices
        carried = landmarks.solve(summary[0])
        missed = slices.field([summary[1] - slices.summarize(landmarks.points, carried)[0]])
        # What the inverse leaves over keeps the estimate unbiased.
        left_over = summary[0] - self._matrix @ carried
        interpolated = landmarks.interpolant(summary[0] + left_over - missed(landmarks.points))

        def read(y: Floats, gradient: bool = False, signs: Signs | None = None) -> Floats:
            if gradient and self.split is not None:
                # The slope of a pole at each heavy landmark would add more noise than it removes.
                return slices.field(summary[1:])(y, gradient)
            return missed(y, gradient) + interpolated(y, gradient, signs)

        return read
