"""The logarithm of a kernel density, with every entry within a tolerance."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from slicewise._backends.cpu.gaussian_logs import GaussianLogs
from slicewise._backends.cpu.log_sums import Decay, LogFormula, LogSums, few_log_sums
from slicewise._backends.cpu.tree import BoxTree
from slicewise._core.types import Floats, Indices
from slicewise.estimators.density_grids import FEWEST_POINTS, DensityGrids
from slicewise.estimators.grams import SINGLE_ROUNDING
from slicewise.estimators.inputs import Cached
from slicewise.estimators.profiles import GaussianProfile, Profile
from slicewise.sums.fourier import LARGEST_DIMENSION
from slicewise.sums.geometry import distances_from, spread_rows

# Up to this many points, sums are exact to rounding whatever the tolerance.
SMALL_SAMPLE = FEWEST_POINTS
EXACT = 1e-14
# The tolerance of the sums that grids leave over. Grids serve no tighter one.
BESIDE_GRIDS = 1e-9
# Ordering the points costs as much as summing all of them for this many targets.
WORTH_ORDERING = 256
# A point's own term is taken off a sum from a grid only if this share of it is left.
LEAST_REST = 0.02
# In bandwidths from the centre. Float32 could not tell such points from their neighbours.
FARTHEST = 1e9
# Up to this many pairs, a tree costs more than it saves.
FEW_PAIRS = 2**16
# From this dimension on, a Gaussian takes matrix products.
PRODUCT_DIMENSION = 64
# Products hold no tighter tolerance than this, and in float32 than that.
DOUBLE_PRODUCTS, SINGLE_PRODUCTS = 1e-11, 1e-6
# Float32 products do not pay if more than this share of their terms is taken again.
MOST_RETAKEN = 0.03


@dataclass(frozen=True, eq=False)
class Sample(Cached):
    """Float64 points with positive weights that add up to 1, for densities of any bandwidth."""

    points: Floats
    weights: Floats

    @cached_property
    def tree(self) -> BoxTree:
        return BoxTree.of(self.points)

    @cached_property
    def places(self) -> Indices:
        """Where each point stands in the tree."""
        places = np.empty(len(self.points), np.intp)
        places[self.tree.order] = np.arange(len(places))
        return places

    @cached_property
    def centre(self) -> Floats:
        centre: Floats = np.median(self.points[spread_rows(len(self.points), 256)], axis=0)
        return centre

    @cached_property
    def other_weights(self) -> Floats:
        """The weight of all points but each one."""
        others, heaviest = 1 - self.weights, self.weights.argmax()
        others[heaviest] = np.delete(self.weights, heaviest).sum()
        return others


@dataclass(frozen=True, eq=False)
class LogDensity(Cached):
    """A target's value depends on no other target.

    It comes from a grid, else from the tree in float32, else from the tree in float64: from the
    first whose error bound at that target is within `tol`. Where a tree cannot help a Gaussian, it
    comes from matrix products.
    """

    sample: Sample
    profile: Profile
    bandwidth: float
    tol: float

    @property
    def _formula(self) -> LogFormula:
        return self.profile.formula(self.bandwidth)

    @property
    def _tol(self) -> float:
        return max(self.tol, EXACT) if len(self.sample.points) > SMALL_SAMPLE else EXACT

    @cached_property
    def grids(self) -> DensityGrids | None:
        points, gaussian = self.sample.points, isinstance(self.profile, GaussianProfile)
        if not gaussian or points.shape[1] > LARGEST_DIMENSION or self._tol < BESIDE_GRIDS:
            return None
        grids = DensityGrids(points, self.sample.weights, self.bandwidth, self._tol)
        return grids if grids.patches else None

    @cached_property
    def _products(self) -> GaussianLogs:
        sample, count = self.sample, len(self.sample.points)
        terms = sample.points, sample.weights, self.bandwidth, sample.centre
        if self._tol >= SINGLE_PRODUCTS:
            single, rows = GaussianLogs(*terms, np.float32), spread_rows(count, 16)
            if single.block(sample.points[rows], rows, self._tol)[1] <= MOST_RETAKEN:
                return single
        return GaussianLogs(*terms, np.float64)

    @cached_property
    def _double(self) -> LogSums:
        tree = self.sample.tree
        return LogSums.of(self._formula, tree.points, tree.boxes, self.sample.weights[tree.order])

    def _in_single(self, points: Floats) -> Floats:
        offsets = np.clip((points - self.sample.centre) / self.bandwidth, -FARTHEST, FARTHEST)
        single: Floats = offsets.astype(np.float32)
        return single

    @cached_property
    def _single(self) -> LogSums:
        tree = self.sample.tree
        points, boxes = self._in_single(tree.points), self._in_single(tree.boxes)
        return LogSums.of(self.profile.formula(1.0), points, boxes, self.sample.weights[tree.order])

    def _single_error(self, radii: Floats, log_sums: Floats | float) -> Floats:
        """Bound what float32 does to the sums at targets `radii` bandwidths from the centre.

        The terms that matter have exponents near `depth`. Each is off by its own rounding, and by
        its slope times the rounding of the coordinates.
        """
        depth, formula = np.abs(log_sums), self._formula
        steepness = formula.coefficients[0] if formula.decay == Decay.POWER else 0.0
        own = (depth + 2) * (4 + math.sqrt(self.sample.points.shape[1])) + steepness
        bound: Floats = SINGLE_ROUNDING * (own + (np.sqrt(2 * depth) + 3) * radii)
        return bound

    def _by_tree(self, y: Floats, own: Indices | None, tol: float) -> Floats:
        homes = self.sample.tree.homes(y)
        left, logs = np.argsort(homes, kind="stable"), np.full(len(y), -np.inf)

        def fill(sums: LogSums, rows: Indices, targets: Floats) -> None:
            places = None if own is None else self.sample.places[own[rows]]
            logs[rows] = sums(targets, homes[rows], places, tol / 2)

        # Near the edge of a compact kernel, no rounding is small beside the value.
        if self._formula.decay != Decay.COMPACT:
            radii = distances_from(self.sample.centre, y) / self.bandwidth
            if len(rows := left[self._single_error(radii[left], 10.0) <= tol / 3]):
                fill(self._single, rows, self._in_single(y.take(rows, axis=0)))
                left = left[self._single_error(radii[left], logs[left]) > tol / 3]
        if len(left):
            fill(self._double, left, y.take(left, axis=0))
        return logs

    def _exactly(self, y: Floats, own: Indices | None) -> Floats:
        """Sum so closely that it makes no difference whether the points are ordered."""
        if len(y) >= WORTH_ORDERING or "tree" in vars(self.sample):
            return self._by_tree(y, own, BESIDE_GRIDS)
        flat = BoxTree.of(self.sample.points, ordered=False)
        sums = LogSums.of(self._formula, flat.points, flat.boxes, self.sample.weights)
        return sums(y, np.zeros(len(y), np.intp), own, BESIDE_GRIDS)

    def _by_grids(self, grids: DensityGrids, y: Floats, own: Indices | None) -> Floats:
        sums, least = grids(y), grids.least_sum
        own_terms = 0.0 if own is None else self.sample.weights[own]
        sums -= own_terms
        rest = np.flatnonzero(sums < least + LEAST_REST * own_terms)
        logs: Floats = np.log(np.maximum(sums, least, out=sums), out=sums)
        if len(rest):
            logs[rest] = self._exactly(y[rest], None if own is None else own[rest])
        return logs

    def _log_sums(self, y: Floats, own: Indices | None) -> Floats:
        points = self.sample.points
        if len(points) <= SMALL_SAMPLE and len(points) * len(y) <= FEW_PAIRS:
            return few_log_sums(self._formula, points, self.sample.weights, y, own)
        with np.errstate(over="ignore", under="ignore", invalid="ignore"):
            if isinstance(self.profile, GaussianProfile) and y.shape[1] >= PRODUCT_DIMENSION:
                return self._products(y, own, max(self._tol, DOUBLE_PRODUCTS))
            if self.grids is None:
                return self._by_tree(y, own, self._tol)
            return self._by_grids(self.grids, y, own)

    def _log_densities(self, y: Floats, own: Indices | None) -> Floats:
        logs, dim = self._log_sums(y, own), y.shape[1]
        logs -= self.profile.log_volume(dim) + dim * math.log(self.bandwidth)
        return logs

    def __call__(self, y: Floats) -> Floats:
        return self._log_densities(y, None)

    def leaving_out(self, rows: Indices) -> Floats:
        """Return the log density at these points of the sample, each from all the others."""
        logs = self._log_densities(self.sample.points.take(rows, axis=0), rows)
        return logs - np.log(self.sample.other_weights[rows])
