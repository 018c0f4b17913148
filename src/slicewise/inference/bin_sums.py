"""The sums of a kernel over every pair of bins, from which any split's MMD follows.

Rows come pooled and in random order, so whatever is fitted to them is blind to the labels.
"""

from dataclasses import dataclass, replace

import numpy as np

from slicewise._backends.cpu.binning import add_rows
from slicewise._backends.cpu.pairs import pair_matrix
from slicewise._core.threads import blocks, map_jobs, run_jobs
from slicewise._core.types import Floats, Indices
from slicewise.inference.progress import SILENT, Progress
from slicewise.inference.splits import random_splits
from slicewise.kernels.formula import Formula
from slicewise.slices import directions
from slicewise.sums import costs
from slicewise.sums.geometry import Core
from slicewise.sums.landmarks import Landmarks
from slicewise.sums.problem import Problem
from slicewise.sums.sliced_form import fewest_slices
from slicewise.sums.slicing import Slices, node_count

TILE_COLUMNS, TILE_ROWS, ROWS_PER_JOB = 384, 192, 2**15
LANDMARKS = 256
SLICES_PER_SET, FEWEST_SETS, USUAL_SETS = 64, 3, 8
# Every bin has a grid on each slice, so long grids take a set's slices a few at a time.
FEWEST_SLICES_AT_ONCE, NODES_AT_ONCE = 6, 2**22
# Python's share of spreading one bin, in nanoseconds.
BIN_COST = 3e5
PROBE_SPLITS = 64
# An error of this share of the null distribution's deviation costs under 5% of the efficiency.
NOISE_SHARE = 0.3


def _exact_sums(
    formula: Formula,
    points: Floats,
    bins: Indices,
    count: int,
    leading: int | None = None,
    progress: Progress = SILENT,
) -> Floats:
    """Sum over all pairs, or over those that hold one of the `leading` rows."""
    sums = np.zeros((count, count))
    leading = len(points) if leading is None else leading

    def work(job: tuple[slice, slice]) -> Floats:
        columns, rows = job
        by_column, by_bin = np.zeros((count, len(bins[columns]))), np.zeros((count, count))
        for part in blocks(len(bins[rows]), TILE_ROWS):
            tile = pair_matrix(formula, points[columns], points[rows][part])
            add_rows(tile, bins[rows][part], by_column)
        add_rows(by_column.T, bins[columns], by_bin)
        return by_bin if rows == columns else by_bin + by_bin.T

    for band in blocks(leading, 16 * TILE_COLUMNS):  # so that the list of jobs stays short
        jobs = []
        for first in range(band.start, band.stop, TILE_COLUMNS):
            columns = slice(first, min(first + TILE_COLUMNS, band.stop))
            later = range(columns.stop, len(points), ROWS_PER_JOB)
            jobs += [(columns, columns), *((columns, slice(k, k + ROWS_PER_JOB)) for k in later)]
        run_jobs(work, jobs, lambda _, part: sums.__iadd__(part))
        progress(1 - (1 - band.stop / leading) ** 2)
    return sums


def _probes(sizes: Floats, rng: np.random.Generator) -> Floats:
    """Return weights on the bins that compare random halves of the movable ones."""
    movable = len(sizes) - 2
    halves = random_splits(
        movable // 2, movable - movable // 2, PROBE_SPLITS, int(rng.integers(2**63))
    )
    x_rows, y_rows = (side @ sizes[:movable, None] for side in (halves, ~halves))
    return np.pad(halves / x_rows - ~halves / y_rows, ((0, 0), (0, 2)))


def _forms(sums: Floats, weights: Floats) -> Floats:
    forms: Floats = ((weights @ sums) * weights).sum(axis=1)
    return forms


@dataclass(frozen=True, eq=False)
class _Parts:
    """The sums as an exact part, and what is left for slices: each bin less its landmarks."""

    exact: Floats
    by_bin: list[Floats]
    landmarks: Floats
    carried: Floats

    @classmethod
    def of(
        cls, problem: Problem, core: Core, bins: Indices, count: int, rng: np.random.Generator
    ) -> "_Parts":
        keys = bins.astype(np.int16)
        keys[core.far_sources] = -1
        order = np.argsort(keys, kind="stable")
        points = problem.x[order]
        far, *by_bin = np.split(points, np.searchsorted(keys[order], np.arange(count)))
        landmarks = Landmarks.none_yet(problem, softened=False).beside_slices(None)
        landmarks = landmarks.extended(problem, LANDMARKS, rng)
        landmarks = replace(landmarks, points=landmarks.points[landmarks.inside(problem, core)])

        def at_landmarks(own: Floats) -> Floats:
            if not len(own):
                return np.zeros((len(landmarks.points), 1))
            return landmarks.summarize(own, np.ones((len(own), 1)))[0]

        seen = np.hstack(map_jobs(at_landmarks, by_bin))
        carried = landmarks.solve(seen)
        exact = carried.T @ (2 * seen - landmarks.matrix @ carried)
        of_far = _exact_sums(problem.formula(), points, bins[order], count, len(far))
        return cls((exact + exact.T) / 2 + of_far, by_bin, landmarks.points, carried)

    def _total(self, slices: Slices) -> Floats:
        grids = -slices.summarize(self.landmarks, self.carried)[0]

        def spread(index: int) -> None:
            if len(rows := self.by_bin[index]):
                grids[:, index] += slices.summarize(rows, np.ones((len(rows), 1)))[0][:, 0]

        map_jobs(spread, range(len(self.by_bin)))
        total: Floats = np.sum(map_jobs(lambda own: own @ slices.convolved(own).T, list(grids)), 0)
        return total

    def rest(self, slices: Slices, lines: Floats) -> Floats:
        """Return the estimate, on these directions, of what the exact part lacks."""
        count = len(self.by_bin)
        at_once = max(FEWEST_SLICES_AT_ONCE, NODES_AT_ONCE // (count * max(count, slices.nodes)))
        totals = (self._total(slices.along(lines[part])) for part in blocks(len(lines), at_once))
        return sum(totals, np.zeros((count, count))) / len(lines)


def _sliced_sums(
    problem: Problem, bins: Indices, count: int, rng: np.random.Generator, progress: Progress
) -> Floats | None:
    """Sum by landmarks and slices, or return None if the exact sums are cheaper.

    Slices are added until the MMD of random splits is within the problem's `tol`, and well within
    its own spread. The observed split has no say in this.
    """
    kernel, (rows, dim) = problem.kernel, problem.x.shape
    budget = costs.all_pairs(problem.pair_cost(1), rows, rows, symmetric=True)
    spreading = rows * SLICES_PER_SET * costs.slice_pass(dim, 8, 1) + count * BIN_COST
    if problem.tol == 0 or kernel.singular or 2 * FEWEST_SETS * spreading > budget:
        return None
    # Slices that agree cannot show a grid's bias, so the grids are finer than `tol` asks. The
    # fewer the dimensions, the more pairs are close enough to be blurred.
    fine = replace(problem, tol=problem.tol / (8 if dim > 2 else 25))
    grids, lines = FEWEST_SLICES_AT_ONCE * count, SLICES_PER_SET if dim > 1 else 1

    def set_cost(core: Core) -> float:
        nodes, shortfall = node_count(fine, core.radius, grids)
        return spreading + lines * count * nodes * costs.LINE_NODE if shortfall <= 1 else np.inf

    core = min(
        fine.cores, key=lambda core: USUAL_SETS * set_cost(core) + fine.outside_cost(core, 1)
    )
    slices, affordable = Slices.covering(fine, core, np.eye(1, dim), grids), budget / set_cost(core)
    wanted = fewest = max(FEWEST_SETS, fewest_slices(problem) / SLICES_PER_SET if dim > 1 else 0)
    if slices is None or 2 * fewest > affordable:
        return None

    parts = _Parts.of(problem, core, bins, count, rng)
    # Grids blur a kernel's kink, and so each row's pair with itself, which no other pair offsets.
    blur = kernel.radial(0.0) - (2 * slices.values[0] + slices.values[1]) / 3
    known = parts.exact + np.diag([len(own) * blur for own in parts.by_bin])
    probes = _probes(np.bincount(bins, minlength=count).astype(np.float64), rng)
    rests: list[Floats] = []
    total, done = np.zeros_like(known), 0.0
    while len(rests) < wanted:
        rest = parts.rest(slices, directions(lines, dim, rng=rng))
        total += rest
        rests.append(_forms(rest, probes))
        if len(rests) >= FEWEST_SETS:
            values = _forms(known + total / len(rests), probes)
            allowed = min(problem.tol / 2 * abs(values.mean()), NOISE_SHARE * values.std())
            variance = np.var(rests, axis=0, ddof=1).mean()
            wanted = max(fewest, variance / allowed**2 if allowed else 0.0)
            if wanted - len(rests) > affordable:
                return None
            progress(done := max(done, len(rests) / max(wanted, len(rests))))
    sums: Floats = known + total / len(rests)
    return sums


def bin_sums(
    problem: Problem, bins: Indices, count: int, rng: np.random.Generator, progress: Progress
) -> Floats:
    """Return the (count, count) sums of a symmetric problem's kernel, by the cheaper way."""
    sums = _sliced_sums(problem, bins, count, rng, progress.stage(0, 0.5))
    if sums is not None:
        return sums
    return _exact_sums(problem.formula(), problem.x, bins, count, progress=progress.stage(0.5, 1))
