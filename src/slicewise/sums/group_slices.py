"""The forms of many pairs of groups by landmarks and slices, from one pass over each group.

It is the estimate of `sliced_form`, whose every part is an inner product of two groups' features.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from slicewise._backends.cpu.hadamard import HadamardLines
from slicewise._backends.cpu.pairs import pair_sums
from slicewise._core.threads import blocks, map_jobs, run_jobs
from slicewise._core.types import Floats
from slicewise.sums import costs
from slicewise.sums.geometry import Core
from slicewise.sums.group_forms import Groups, exact_forms
from slicewise.sums.landmarks import Landmarks
from slicewise.sums.line_forms import CHEAP_NODES, Directions, LineGrids, has_kink, transform_size
from slicewise.sums.sliced_form import (
    BIAS_SHARE,
    FEWEST_SETS,
    TYPICAL_SLICES,
    amplification,
    carrying,
    first_landmarks,
    first_moment,
    first_set_size,
    margin,
    slope_on,
    with_landmarks,
)
from slicewise.sums.solving import EXACT_FLOAT32_ERROR, planning

FIRST_SET, SETS = 32, 32
# The share of the exact cost that the first slices may take. Without landmarks they are lost
# unless the groups differ clearly.
TRIAL_SHARE, BARE_TRIAL_SHARE = 0.2, 0.08
FEWEST_NODES, MOST_NODES = 32, 2048
# Grids are refined to lessen noise until a slice costs this many times its counting.
DEAREST_GRID = 5.0
# A smooth kernel's grids have about this many features.
SMOOTH_RANK = 32
GRID_ENTRIES, FEATURE_ENTRIES = 2**18, 2**24


@dataclass(frozen=True, eq=False)
class _Layout:
    """Grids that cover a core. `gap` is how far from f they may be between two nodes."""

    groups: Groups
    core: Core
    grids: LineGrids
    gap: float

    @property
    def landmarks(self) -> int:
        return max(1, min(2 * first_landmarks(self.grids) - 1, int(self.groups.sizes.mean() / 3)))

    def counting_cost(self) -> float:
        x = self.groups.problem.x
        return (len(x) + self.landmarks * len(self.groups.ends)) * self.grids.point_cost(x.itemsize)

    def slice_cost(self) -> float:
        groups, nodes, count = self.groups, self.grids.nodes, len(self.groups.ends)
        rank = nodes if has_kink(self.grids.kernel, groups.problem.detail) else SMOOTH_RANK
        products = count * (nodes * (100 + rank) + rank * (count / 2 if groups.all_pairs else 1))
        return self.counting_cost() + costs.products(products)

    def cost(self, slices: float) -> float:
        problem = self.groups.problem
        landmarks = self.landmarks * len(problem.x) * problem.pair_cost(1)
        return landmarks + problem.outside_cost(self.core, 1) + slices * self.slice_cost()


def _layout(groups: Groups, core: Core) -> _Layout | None:
    """Return grids whose bias is well within the tolerance, and finer ones while they are cheap."""
    problem, radius = groups.problem, core.radius or groups.problem.spread
    kernel, found = problem.kernel.sliceable(problem.dim, 2 * radius), None
    if kernel is None or len(core.far_sources) * len(groups.ends) > FEATURE_ENTRIES:
        return None
    # Rounding to nodes sums the polygon through f's values there, which for −|t| is f itself.
    length = problem.detail / math.sqrt(problem.dim)
    size = np.ptp(kernel.sliced(np.linspace(0, length, 257), problem.dim))
    step = length / (2 if has_kink(kernel, problem.detail) else 4)
    # Rounding adds noise, unless it is well within the distances that landmarks leave.
    quiet = np.median(np.sort(problem.sample_distances)[:, 1]) / (3 * math.sqrt(problem.dim))
    for nodes in FEWEST_NODES * 2 ** np.arange(math.ceil(math.log2(MOST_NODES / FEWEST_NODES)) + 1):
        grids = LineGrids.covering(kernel, problem.centre, radius, int(nodes), rounded=True)
        middles = kernel.sliced(grids.spacing * (np.arange(grids.nodes) + 0.5), problem.dim)
        gap = float(np.abs(middles - (grids.values[1:] + grids.values[:-1]) / 2).max())
        layout = _Layout(groups, core, replace(grids, transform=transform_size(problem.dim)), gap)
        cheap = layout.slice_cost() < DEAREST_GRID * layout.counting_cost() and nodes <= CHEAP_NODES
        if found and not (cheap and found.grids.spacing > quiet):
            break
        if grids.spacing <= step and gap <= BIAS_SHARE * problem.tol * size:
            found = layout
    return found


class _GroupSlices:
    """`exact` is what landmarks and far points give, and `doubt` bounds bias and rounding."""

    def __init__(self, layout: _Layout, rng: np.random.Generator) -> None:
        self.layout, self.groups, self.grids = layout, layout.groups, layout.grids
        groups, problem, far = self.groups, self.groups.problem, layout.core.far_sources
        self.basis, self.signs, self.unit = self.grids.factors
        self.weights = groups.weights.copy()
        self.weights[far] = 0
        self.rows = list(map(slice, groups.starts, groups.ends))

        none = Landmarks.none_yet(problem, softened=False).beside_slices(None)
        landmarks = with_landmarks(none, layout.landmarks, problem, layout.core, rng)
        self.points, sums = landmarks.points, self._sums_at(landmarks.points, self.weights)
        carried, partners = carrying(
            landmarks, sums.T, np.add.reduceat(self.weights, groups.starts)
        )
        self.carried = carried = carried.T.copy()
        self.exact = self._symmetric_product(carried, partners.T)
        if len(far):
            own = np.zeros((len(carried), len(far)))
            own[groups.ends.searchsorted(far, "right"), np.arange(len(far))] = groups.weights[far]
            sums = self._sums_at(problem.x[far].astype(np.float64), groups.weights + self.weights)
            self.exact += self._symmetric_product(own, sums)

        # What the grid misses of f matters only between a point and its close neighbours.
        changes = np.abs(groups.from_features(carried, carried))
        near = groups.both(groups.squared_norms() + groups.crowding(self.grids.spacing)) + changes
        self.doubt = (layout.gap + 1e-6 * np.ptp(self.grids.values)) * near
        self.doubt += groups.rounding() * amplification(np.sqrt(changes))
        if self.grids.transform:
            self._fit_control(rng)

    def _sums_at(self, targets: Floats, weights: Floats) -> Floats:
        """Return each group's sums, in the targets' precision."""
        x, formula = self.groups.problem.x, self.groups.problem.formula()

        def work(rows: slice) -> Floats:
            points = x[rows].astype(targets.dtype, copy=False)
            return pair_sums(formula, points, targets, weights[rows, None])[:, 0]

        return np.array(map_jobs(work, self.rows))

    def _symmetric_product(self, left: Floats, right: Floats) -> Floats:
        return (self.groups.from_features(left, right) + self.groups.from_features(right, left)) / 2

    def _fit_control(self, rng: np.random.Generator) -> None:
        """Take the residuals' squared means on each line as a control variate, as one form does."""
        problem = self.groups.problem
        moments = map_jobs(lambda r: first_moment(problem.x[r], self.weights[r, None]), self.rows)
        residuals = (moments - self.carried @ self.points) / problem.spread
        self.moments = residuals - residuals[len(residuals) // 2]
        lines = HadamardLines.draw(1, self.grids.transform, problem.dim, rng)
        features = self._features(lines)
        self.slope = slope_on(features**2 @ self.signs, lines.project(self.moments) ** 2)
        known = self.groups.from_features(self.moments, self.moments) / problem.dim
        self.exact += self.unit * self.slope * known

    def _features(self, lines: Directions) -> Floats:
        """Return the (groups, lines, rank) features of what the landmarks miss."""
        groups, grids, count = self.groups, self.grids, len(self.points)
        features = np.empty((len(self.rows), len(lines), len(self.signs)), np.float32)
        for run in blocks(len(features), max(1, GRID_ENTRIES // (len(lines) * grids.nodes))):
            rows = slice(self.rows[run.start].start, self.rows[run.stop - 1].stop)
            own = groups.problem.x[rows], self.weights[rows], groups.ends[run] - rows.start
            carried = self.carried[run]
            ends, copies = count * (1 + np.arange(len(carried))), (len(carried), 1)
            counts = grids.histograms(lines, *own)
            counts -= grids.histograms(lines, np.tile(self.points, copies), carried.ravel(), ends)
            flat = counts.astype(np.float32).reshape(-1, grids.nodes) @ self.basis
            features[run] = flat.reshape(features[run].shape)
        # Less a typical group, so that single precision loses nothing in the products.
        features -= features[len(features) // 2].copy()
        return features

    def _forms(self, lines: Directions) -> Floats:
        """Return the residuals' forms, summed over the lines."""
        features = self._features(lines)
        signed = features if self.signs.min(initial=1) > 0 else features * self.signs
        forms = self.groups.from_features(*(f.reshape(len(f), -1) for f in (features, signed)))
        if isinstance(lines, HadamardLines):
            means = lines.project(self.moments)
            return forms - self.slope * self.groups.from_features(means, means)
        return forms

    def estimate(self, sets: int, size: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Return the forms and their standard errors, from sets of `size` slices."""
        unit, entries = self.grids.transform or 6, self.carried.shape[0] * len(self.signs)
        most = min(FEATURE_ENTRIES / (entries + 1), 5e8 / self.layout.slice_cost(), 64 * unit)
        parts = blocks(size, unit * max(1, int(most // unit)))
        draws = [self.grids.draw(1, size, rng) for _ in range(sets)]
        own, total, squares = np.zeros((3, *self.exact.shape))

        def collect(job: tuple[Directions, slice], forms: Floats) -> None:
            own[...] += forms
            if job[1].stop == size:
                total[...] += own
                squares[...] += own**2
                own[...] = 0

        jobs = [(lines, part) for lines in draws for part in parts]
        run_jobs(lambda job: self._forms(job[0][job[1]]), jobs, collect)
        variances = np.maximum(squares - total**2 / sets, 0) / (sets * (sets - 1))
        per_slice = self.unit / size
        return self.exact + per_slice * total / sets, per_slice * np.sqrt(variances)


def _within(tol: float, forms: Floats, bounds: Floats) -> Floats:
    return np.where(bounds < tol * np.abs(forms), forms, np.nan)


def _sliced_forms(groups: Groups, alone: Floats, rng: np.random.Generator) -> Floats | None:
    """Return the forms that slices give within the tolerance, if that pays, and NaN for the rest.

    `alone` is what each pair would cost otherwise.
    """
    problem = groups.problem
    layouts = filter(None, (_layout(groups, core) for core in problem.cores))
    if (layout := min(layouts, key=lambda one: one.cost(TYPICAL_SLICES), default=None)) is None:
        return None
    unit = layout.grids.transform or FIRST_SET
    size = first_set_size(problem, unit)
    share = TRIAL_SHARE if layout.landmarks > 1 else BARE_TRIAL_SHARE
    if layout.cost(FEWEST_SETS * size) > share * alone.sum():
        return None
    slices = _GroupSlices(layout, rng)
    forms, errors = slices.estimate(FEWEST_SETS, size, rng)
    found = _within(problem.tol, forms, margin(FEWEST_SETS) * errors + slices.doubt)
    # Each pair that misses the tolerance is done by itself, which more slices may save.
    with np.errstate(all="ignore"):
        room = np.maximum(problem.tol * np.abs(forms) - slices.doubt, 0)
        needed = np.nan_to_num(FEWEST_SETS * size * (margin(SETS) * errors / room) ** 2)
    sizes = unit * np.unique(np.rint(size / unit * 1.25 ** np.arange(32))).astype(int)
    reached = np.cumsum(np.histogram(needed, np.append(-1, SETS * sizes), weights=alone)[0])
    totals = alone.sum() - reached + layout.slice_cost() * SETS * sizes
    if totals.min() < alone[np.isnan(found)].sum():
        forms, errors = slices.estimate(SETS, int(sizes[totals.argmin()]), rng)
        better = _within(problem.tol, forms, margin(SETS) * errors + slices.doubt)
        return np.where(np.isnan(better), found, better)
    return found


def group_forms(groups: Groups, rng: np.random.Generator) -> Floats:
    """Return each group's form with each column. Pairs that are cheaper by themselves are NaN."""
    problem, exact, forms = groups.problem, groups.exact_costs(), None
    alone = np.minimum(groups.pair_costs(), exact) if problem.tol else exact
    sliceable = problem.tol and problem.dim > 1 and not problem.kernel.singular
    if sliceable and alone.sum() > 10 * costs.WORTH_A_LOOK:
        with planning():
            forms = _sliced_forms(groups, alone, rng)
    forms = np.full(exact.shape, np.nan) if forms is None else forms
    if (wanted := np.isnan(forms) & (exact <= alone)).any():
        tol = problem.tol or EXACT_FLOAT32_ERROR
        forms[wanted] = _within(tol, exact_forms(groups, wanted), groups.rounding())[wanted]
    return forms
