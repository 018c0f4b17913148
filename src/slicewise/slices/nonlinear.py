"""Circular and polynomial slices."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from slicewise._core.devices import to_host
from slicewise._core.errors import InputError, check_count, check_number
from slicewise._core.inputs import FLOAT64_RANGE
from slicewise._core.types import Floats
from slicewise.slices.families import SliceFamily
from slicewise.slices.rules import directions

MOST_MONOMIALS = 100_000
# |x|² + |c|² − 2 x·c loses more than ten bits below this share of |x|².
CANCELLATION = 2.0**-10


@dataclass(frozen=True, eq=False)
class Circular(SliceFamily):
    """g_θ(x) = ‖x − radius · θ‖, the distance to a point on a sphere about the origin.

    A radius of None is twice the largest norm in the two samples, which keeps the slices smooth
    on the data. Gradients treat it as a constant. Give one to compare several pairs on one scale.

    Example:
        >>> Circular(64).fitted(np.array([[3.0, 4.0]])).radius
        10.0
    """

    radius: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.radius is not None:
            object.__setattr__(self, "radius", check_number("radius", self.radius, above=0))
            if self.radius > 1e6 * FLOAT64_RANGE:
                raise InputError(f"radius is {self.radius:g}, too large to be squared")

    def fitted(self, *samples: Floats) -> Self:
        if self.radius is not None:
            return self
        square = max(np.einsum("ij,ij->i", x, x, dtype=np.float64).max() for x in samples)
        return replace(self, radius=2 * math.sqrt(square) or 1.0)

    def draw(self, dim: int, rng: np.random.Generator) -> Floats:
        if not self.random:
            return super().draw(dim, rng)
        # The rules spread lines evenly, and here each line is two slices.
        lines = directions((self.count + 1) // 2, dim, rule=self.directions, rng=rng)
        return np.concatenate([lines, -lines])[: self.count]

    def _centres(self, parameters: Floats) -> Floats:
        assert self.radius is not None
        return self.radius * parameters

    def project(self, points: Floats, parameters: Floats, out: Floats) -> None:
        centres, norms = self._centres(parameters), np.einsum("ij,ij->i", points, points)
        np.matmul(-2 * centres, points.T, out=out)
        out += norms
        out += np.einsum("ij,ij->i", centres, centres)[:, None]
        near = out < CANCELLATION * norms
        for line in np.flatnonzero(to_host(near.any(axis=1))):
            out[line, near[line]] = np.square(points[near[line]] - centres[line]).sum(axis=1)
        np.sqrt(out, out=out)

    def _per_distance(self, points: Floats, parameters: Floats, slopes: Floats) -> Floats:
        """Return slopes / g, and 0 at the kink where g is 0."""
        distances = np.empty(slopes.shape, like=points)
        self.project(points, parameters, distances)
        np.divide(slopes, distances, out=distances, where=distances > 0)
        return distances

    def pull_back_to_points(self, points: Floats, parameters: Floats, slopes: Floats) -> Floats:
        pulls = self._per_distance(points, parameters, slopes)
        gradient: Floats = pulls.sum(axis=0)[:, None] * points - pulls.T @ self._centres(parameters)
        return gradient

    def pull_back_to_parameters(self, points: Floats, parameters: Floats, slopes: Floats) -> Floats:
        pulls = self._per_distance(points, parameters, slopes)
        return self._centres(
            pulls.sum(axis=1)[:, None] * self._centres(parameters) - pulls @ points
        )


@dataclass(frozen=True, eq=False)
class Polynomial(SliceFamily):
    """g_θ(x) = Σ θ_α x^α over the monomials of one odd degree, in lexicographic order.

    There are C(d + degree − 1, degree) of them, and at most 100,000 are allowed.

    Example:
        >>> Polynomial(64, degree=3).parameter_count(16)
        816
    """

    degree: int = 3

    linear_in_parameters = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if check_count("degree", self.degree) % 2 == 0:
            raise InputError(f"degree must be odd, not {self.degree}: it cannot tell x from −x")

    def parameter_count(self, dim: int) -> int:
        name = f"the number of monomials of degree {self.degree} in {dim} dimensions"
        return check_count(name, math.comb(dim + self.degree - 1, self.degree), most=MOST_MONOMIALS)

    def fitted(self, *samples: Floats) -> Self:
        largest = max(max(float(points.max()), -float(points.min())) for points in samples)
        if largest and self.degree * abs(math.log(largest)) > math.log(FLOAT64_RANGE):
            raise InputError(
                f"the largest coordinate is {largest:.3g}, and its power of degree {self.degree} "
                f"is outside {1 / FLOAT64_RANGE:g} to {FLOAT64_RANGE:g}: rescale the points"
            )
        return self

    def _monomials(self, points: Floats) -> list[Floats]:
        """Return the (monomials, points) values of each degree from 1 up."""
        levels = [points.T.copy()]
        for degree in range(2, self.degree + 1):
            runs = _runs(points.shape[1], degree)
            level = np.empty((runs[-1][0].stop, len(points)), like=points)
            for coordinate, (run, tail) in zip(levels[0], runs, strict=True):
                np.multiply(coordinate, levels[-1][tail], out=level[run])
            levels.append(level)
        return levels

    def project(self, points: Floats, parameters: Floats, out: Floats) -> None:
        np.matmul(parameters, self._monomials(points)[-1], out=out)

    def pull_back_to_points(self, points: Floats, parameters: Floats, slopes: Floats) -> Floats:
        levels, pulls = self._monomials(points), parameters.T @ slopes
        gradient = np.zeros(levels[0].shape, like=points)
        for degree in range(self.degree, 1, -1):
            lower = levels[degree - 2]
            lower_pulls = np.zeros(lower.shape, like=points)
            for k, (run, tail) in enumerate(_runs(points.shape[1], degree)):
                gradient[k] += np.einsum("ij,ij->j", pulls[run], lower[tail])
                lower_pulls[tail] += pulls[run] * levels[0][k]
            pulls = lower_pulls
        return (gradient + pulls).T

    def pull_back_to_parameters(self, points: Floats, parameters: Floats, slopes: Floats) -> Floats:
        return slopes @ self._monomials(points)[-1].T


def _runs(dim: int, degree: int) -> list[tuple[slice, slice]]:
    """For each k: the monomials that start with x_k, and the lower ones that x_k multiplies."""
    runs, start = [], 0
    for k in range(dim):
        length = math.comb(dim - k + degree - 2, degree - 1)
        runs.append((slice(start, start + length), slice(-length, None)))
        start += length
    return runs
