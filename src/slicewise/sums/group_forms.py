"""The form (p − q)ᵀ K (p − q) for many pairs of groups, from one pass over each group's points."""

import math
from dataclasses import dataclass

import numpy as np

from slicewise._backends.cpu.pairs import LARGEST_JOB, TARGETS_PER_JOB, BlockSums, pair_sums
from slicewise._core.threads import blocks, map_jobs, run_jobs
from slicewise._core.types import Floats, Indices
from slicewise.slices import directions
from slicewise.sums import costs
from slicewise.sums.forms import form_rounding, term_size
from slicewise.sums.line_forms import LineGrids, has_kink
from slicewise.sums.problem import Problem
from slicewise.sums.sliced_form import BIAS_SHARE, FEWEST_SETS, fewest_slices
from slicewise.sums.solving import EXACT_FLOAT32_ERROR, planning

# Among many pairs some are unlucky, so each must keep more standard errors than one alone would.
STANDARD_ERRORS = 4.0
FIRST_SET, SETS = 32, 24
FEWEST_NODES, MOST_NODES = 32, 2048
GRID_ENTRIES_PER_JOB = 2**21
# Eigenvalues of f on a grid below this share of the largest are dropped.
NEGLIGIBLE = 1e-7


@dataclass(frozen=True, eq=False)
class Groups:
    """A symmetric problem whose rows are sorted by group. Each group's weights add to 1.

    Every group is compared with each of `columns`, which are all groups or one.
    """

    problem: Problem
    weights: Floats
    ends: Indices
    columns: slice

    @property
    def sizes(self) -> Indices:
        return np.diff(self.ends, prepend=0)

    @property
    def all_pairs(self) -> bool:
        return self.columns == slice(None)

    def pair_costs(self) -> Floats:
        """What each pair costs by itself. In a symmetric matrix it stands twice."""
        points = (self.sizes[:, None] + self.sizes[self.columns]).astype(float)
        exact = self.problem.pair_cost(1) * points**2 / 2
        alone: Floats = costs.STEP / 2 + np.minimum(exact, 10 * costs.FIRST_FORM * points)
        return alone / 2 if self.all_pairs else alone

    def exact_cost(self) -> float:
        sizes = self.sizes.astype(float)
        cross = sizes.sum() * sizes[self.columns].sum() / (2 if self.all_pairs else 1)
        return float(cross + sizes @ sizes / 2) * self.problem.pair_cost(1)

    def squared_norms(self) -> Floats:
        norms: Floats = np.add.reduceat(self.weights**2, self.ends - self.sizes)
        return norms

    def crowding(self, spacing: float) -> Floats:
        """Return the share of each group's pairs that are much closer than a grid's spacing."""
        x, starts = self.problem.x, self.ends - self.sizes
        partners = np.arange(len(x)) + 1
        partners[self.ends - 1] = starts
        gaps = [
            np.linalg.norm(x[part] - x[partners[part]], axis=1) for part in blocks(len(x), 4096)
        ]
        phases = np.concatenate(gaps) * (2 * np.pi / (spacing * math.sqrt(self.problem.dim)))
        shares: Floats = np.add.reduceat(self.weights * np.exp(-(phases**2) / 2), starts)
        return shares

    def from_products(self, own: Floats, cross: Floats) -> Floats:
        return own[:, None] + own[self.columns] - 2 * cross


def _sums_of_group(problem: Problem, points: Floats, weights: Floats, y: Floats) -> Floats:
    if len(points) > TARGETS_PER_JOB:
        return pair_sums(problem.formula(), points, y, weights)[:, 0]
    # Targets are dear to set up, so a small group takes their place and the sums are mirrored.
    block_sums, single = BlockSums(problem.formula(), y.dtype, False), weights.astype(y.dtype)
    size = max(1, int(LARGEST_JOB / (len(points) * block_sums.pair_work(problem.dim, 1))))
    unused = np.zeros((min(size, len(y)), 1), y.dtype)
    parts = map_jobs(
        lambda rows: block_sums(y[rows], points, unused, single).mirrored, blocks(len(y), size)
    )
    return np.concatenate(parts)[:, 0]


def _exact_forms(groups: Groups) -> tuple[Floats, Floats]:
    """Return the forms and bounds on their rounding."""
    problem, count, starts = groups.problem, len(groups.ends), groups.ends - groups.sizes
    own, cross = np.zeros(count), np.zeros((count, len(starts[groups.columns])))
    chosen = range(count)[groups.columns]

    def work(group: int) -> None:
        rows = slice(starts[group], groups.ends[group])
        # Equal weights become ones, which float32 holds exactly.
        points, unit = problem.x[rows], groups.weights[rows].max()
        weights = groups.weights[rows, None] / unit
        if group not in chosen:
            sums = pair_sums(problem.formula(), points, points, weights)[:, 0]
            own[group] = unit * sums @ groups.weights[rows]
            return
        first = group if groups.all_pairs else 0
        rest = slice(starts[first], None)
        sums = _sums_of_group(problem, points, weights, problem.x[rest])
        products = unit * np.add.reduceat(sums * groups.weights[rest], starts[first:] - rest.start)
        cross[first:, chosen.index(group)], own[group] = products, products[group - first]

    # Few large jobs are better cut up inside than shared out.
    for part in blocks(count, count if groups.all_pairs and count > 16 else 1):
        run_jobs(work, range(count)[part])
    if groups.all_pairs:
        cross += np.tril(cross, -1).T
    sizes = term_size(problem, groups.weights) / np.linalg.norm(groups.weights)
    norms = groups.squared_norms()
    rounding = form_rounding(problem, float(sizes))
    return groups.from_products(own, cross), rounding * np.sqrt(
        norms[:, None] + norms[groups.columns]
    )


class _GroupSlices:
    """Each group's histograms become features whose inner products are those of the kernel."""

    def __init__(self, groups: Groups, grids: LineGrids, gap: float) -> None:
        # What the grid misses of f matters only between a point and its close neighbours.
        norms = groups.squared_norms() + groups.crowding(grids.spacing)
        self.bias = (gap + 1e-6 * np.ptp(grids.values)) * (norms[:, None] + norms[groups.columns])
        self.groups, self.grids, nodes = groups, grids, np.arange(grids.nodes)
        # Every group has the same mass, so a constant in f drops out.
        matrix = grids.values[np.abs(nodes[:, None] - nodes)]
        matrix -= matrix.mean(axis=0)
        values, vectors = np.linalg.eigh(matrix - matrix.mean(axis=1, keepdims=True))
        self.unit = float(np.abs(values).max()) or 1.0
        kept = np.abs(values) > NEGLIGIBLE * self.unit
        self.signs = np.sign(values[kept]).astype(np.float32)
        self.basis = (vectors[:, kept] * np.sqrt(np.abs(values[kept]) / self.unit)).astype(
            np.float32
        )

    def slice_cost(self) -> float:
        groups, x, (nodes, rank) = self.groups, self.groups.problem.x, self.basis.shape
        partners = len(groups.ends) / 2 if groups.all_pairs else 1
        products = len(groups.ends) * costs.products(nodes * (100 + rank) + rank * partners)
        return len(x) * self.grids.point_cost(x.itemsize) + products

    def histograms(self, lines: Floats) -> Floats:
        groups = self.groups
        counts = self.grids.histograms(lines, groups.problem.x, groups.weights, groups.ends)
        # Less a typical group, so that single precision loses nothing.
        centred: Floats = np.empty(counts.shape, np.float32)
        np.subtract(counts, counts[len(counts) // 2], out=centred, casting="same_kind")
        return centred

    def forms(self, histograms: Floats) -> Floats:
        """Return the forms, summed over the slices."""
        groups, count = self.groups, len(histograms)
        features = (histograms.reshape(-1, self.grids.nodes) @ self.basis).reshape(count, -1)
        signed = features
        if self.signs.min(initial=1) < 0:
            signed = features * np.tile(self.signs, histograms.shape[1])
        cross = features @ signed[groups.columns].T
        own = cross.diagonal() if groups.all_pairs else np.vecdot(features, signed)
        return groups.from_products(own, cross)

    def mean_forms(self, lines: Floats) -> Floats:
        entries = len(self.groups.ends) * self.grids.nodes
        size = 6 * max(1, int(min(GRID_ENTRIES_PER_JOB / entries, 5e8 / self.slice_cost()) // 6))
        total: Floats = np.zeros(self.bias.shape)
        jobs = blocks(len(lines), min(size, math.ceil(len(lines) / 2)))
        run_jobs(
            lambda job: self.forms(self.histograms(lines[job])),
            jobs,
            lambda _, part: total.__iadd__(part),
        )
        total *= self.unit / len(lines)
        return total


def _fine_enough(groups: Groups) -> _GroupSlices | None:
    """Return the coarsest grids whose bias is well within the tolerance."""
    problem = groups.problem
    radius = problem.cores[0].radius or problem.spread
    kernel = problem.kernel.sliceable(problem.dim, 2 * radius)
    if kernel is None or kernel.singular or problem.dim == 1:
        return None
    # Rounding to nodes sums the polygon through f's values there, which for −|t| is f itself.
    reach = np.linspace(0, problem.detail / math.sqrt(problem.dim), 257)
    size = np.ptp(kernel.sliced(reach, problem.dim))
    step = problem.detail / math.sqrt(problem.dim) / (2 if has_kink(kernel, problem.detail) else 4)
    for nodes in FEWEST_NODES * 2 ** np.arange(math.ceil(math.log2(MOST_NODES / FEWEST_NODES)) + 1):
        grids = LineGrids.covering(kernel, problem.centre, radius, int(nodes), rounded=True)
        middles = kernel.sliced(grids.spacing * (np.arange(grids.nodes) + 0.5), problem.dim)
        gap = np.abs(middles - (grids.values[1:] + grids.values[:-1]) / 2).max()
        if grids.spacing <= step and gap <= BIAS_SHARE * problem.tol * size:
            return _GroupSlices(groups, grids, float(gap))
    return None


def _sliced_forms(
    groups: Groups, rival: float, rng: np.random.Generator
) -> tuple[Floats, Floats] | None:
    """Return the forms and bounds on their errors, unless that would cost more than `rival`."""
    problem, slices = groups.problem, _fine_enough(groups)
    size = max(FIRST_SET, math.ceil(fewest_slices(problem) / FEWEST_SETS))
    if slices is None or FEWEST_SETS * size * slices.slice_cost() > costs.ATTEMPT_SHARE * rival:
        return None
    alone = groups.pair_costs()
    for sets in (FEWEST_SETS, SETS):
        mean, squares = np.zeros(alone.shape), np.zeros(alone.shape)
        for _ in range(sets):
            forms = slices.mean_forms(directions(size, problem.dim, rng=rng))
            mean += forms / sets
            squares += forms**2 / sets
        bounds = STANDARD_ERRORS * np.sqrt(np.maximum(squares - mean**2, 0) / (sets - 1))
        # Each pair that misses the tolerance is done by itself, which more slices may save.
        with np.errstate(all="ignore"):
            needed = np.nan_to_num(sets * size * (bounds / (problem.tol * mean)) ** 2)
        counts = sets * size * 1.25 ** np.arange(48)
        reached = np.cumsum(np.histogram(needed, np.append(-1, counts), weights=alone)[0])
        totals = alone.sum() - reached + slices.slice_cost() * np.append(0, counts[1:])
        if sets == SETS or totals.argmin() == 0:
            break
        if totals.min() > rival:
            return None
        size = 16 * math.ceil(counts[totals.argmin()] / SETS / 16)
    return mean, bounds + slices.bias


def group_forms(groups: Groups, rng: np.random.Generator) -> Floats:
    """Return each group's form with each column. Pairs that are cheaper by themselves are NaN."""
    problem, alone, exact = groups.problem, float(groups.pair_costs().sum()), groups.exact_cost()
    found = None
    if problem.tol and exact > 10 * costs.WORTH_A_LOOK:
        with planning():
            found = _sliced_forms(groups, min(alone, exact), rng)
    if found is None and (exact < alone or not problem.tol):
        found = _exact_forms(groups)
    if found is None:
        return np.full(groups.pair_costs().shape, np.nan)
    forms, bounds = found
    return np.where(bounds < (problem.tol or EXACT_FLOAT32_ERROR) * np.abs(forms), forms, np.nan)
