"""The sums of a kernel over every pair of bins, from which any split's MMD follows.

Rows come pooled and in random order, so whatever is fitted to them is blind to the labels.
"""

from dataclasses import replace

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
from slicewise.sums.landmarks import Landmarks
from slicewise.sums.problem import Problem
from slicewise.sums.slicing import Slices, node_count, slicing_core

TILE_COLUMNS, TILE_ROWS, ROWS_PER_JOB = 384, 192, 2**15
LANDMARKS = 256
SLICES_PER_SET, FEWEST_SETS = 64, 3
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
    halves = random_splits(movable // 2, movable - movable // 2, PROBE_SPLITS, rng)
    x_rows, y_rows = (side @ sizes[:movable, None] for side in (halves, ~halves))
    return np.pad(halves / x_rows - ~halves / y_rows, ((0, 0), (0, 2)))


def _forms(sums: Floats, weights: Floats) -> Floats:
    forms: Floats = ((weights @ sums) * weights).sum(axis=1)
    return forms


def _missed(slices: Slices, by_bin: list[Floats], landmarks: Floats, carried: Floats) -> Floats:
    """Return one set of slices' estimate of what the landmarks miss."""
    count = len(by_bin)

    def on_slices(part: slice) -> Floats:
        some = slices.along(slices.directions[part])
        grids = -some.summarize(landmarks, carried)[0]

        def spread(index: int) -> None:
            if len(rows := by_bin[index]):
                grids[:, index] += some.summarize(rows, np.ones((len(rows), 1)))[0][:, 0]

        map_jobs(spread, range(count))
        total: Floats = np.sum(map_jobs(lambda own: own @ some.convolved(own).T, list(grids)), 0)
        return total

    at_once = max(FEWEST_SLICES_AT_ONCE, NODES_AT_ONCE // (count * max(count, slices.nodes)))
    parts = blocks(len(slices.directions), at_once)
    return sum(map(on_slices, parts), np.zeros((count, count))) / len(slices.directions)


def _sliced_sums(
    problem: Problem, bins: Indices, count: int, rng: np.random.Generator, progress: Progress
) -> Floats | None:
    """Sum by landmarks and slices, or return None if the exact sums are cheaper.

    Slices are added until the MMD of random splits is within the problem's `tol`, and well within
    its own spread. The observed split has no say in this.
    """
    points, kernel, (rows, dim) = problem.x, problem.kernel, problem.x.shape
    budget = costs.all_pairs(problem.pair_cost(1), rows, rows, symmetric=True)
    spreading = rows * SLICES_PER_SET * costs.slice_pass(dim, points.itemsize, 1) + count * BIN_COST
    if problem.tol == 0 or kernel.singular or 2 * FEWEST_SETS * spreading > budget:
        return None
    # Slices that agree cannot show a grid's bias, so the grids are finer than `tol` asks.
    fine, lines = replace(problem, tol=problem.tol / 25), FEWEST_SLICES_AT_ONCE * count
    core = slicing_core(fine, lines, 1)
    nodes, shortfall = node_count(fine, core.radius, lines)
    slices = Slices.covering(fine, core, np.eye(1, dim), lines)
    if slices is None or shortfall > 1:
        return None
    set_cost = spreading + SLICES_PER_SET * count * nodes * costs.LINE_NODE

    far = np.zeros(rows, np.bool_)
    far[core.far_sources] = True
    order = np.argsort(np.where(far, 0, bins + 1).astype(np.int16), kind="stable")
    points, bins, outside = points[order], bins[order], int(far.sum())
    by_bin = np.split(points, np.searchsorted(bins[outside:], np.arange(count)) + outside)[1:]
    landmarks = Landmarks.none_yet(problem, softened=False).extended(problem, LANDMARKS, rng)
    landmarks = replace(landmarks, points=landmarks.points[landmarks.inside(problem, core)])

    def at_landmarks(own: Floats) -> Floats:
        if not len(own):
            return np.zeros((len(landmarks.points), 1))
        return landmarks.summarize(own, np.ones((len(own), 1)))[0]

    seen = np.hstack(map_jobs(at_landmarks, by_bin))
    carried = landmarks.solve(seen)
    # The ridge's term keeps the estimate unbiased, although the inverse is not exact.
    sums = carried.T @ (seen + landmarks.ridge * carried)
    sums += _exact_sums(kernel.formula(), points, bins, count, outside)
    # Grids blur a kernel's kink, and so each row's pair with itself, which no other pair offsets.
    blurred = (2 * slices.values[0] + slices.values[1]) / 3
    sums += np.diag([len(own) * (kernel.radial(0.0) - blurred) for own in by_bin])

    probes = _probes(np.bincount(bins, minlength=count).astype(np.float64), rng)
    errors: list[Floats] = []
    missed, wanted, done = np.zeros_like(sums), float(FEWEST_SETS), 0.0
    while len(errors) < wanted:
        own = slices.along(directions(SLICES_PER_SET if dim > 1 else 1, dim, rng=rng))
        part = _missed(own, by_bin, landmarks.points, carried)
        missed += part
        errors.append(_forms(part, probes))
        if len(errors) >= FEWEST_SETS:
            values = _forms(sums + missed / len(errors), probes)
            allowed = min(problem.tol / 2 * abs(values.mean()), NOISE_SHARE * values.std())
            variance = np.var(errors, axis=0, ddof=1).mean()
            wanted = variance / allowed**2 if allowed else 0.0
            if wanted * set_cost > budget:
                return None
            progress(done := max(done, len(errors) / max(wanted, len(errors))))
    total: Floats = sums + missed / len(errors)
    return total


def bin_sums(
    problem: Problem, bins: Indices, count: int, rng: np.random.Generator, progress: Progress
) -> Floats:
    """Return the (count, count) sums of a symmetric problem's kernel, by the cheaper way."""
    sums = _sliced_sums(problem, bins, count, rng, progress.stage(0, 0.5))
    if sums is not None:
        return sums
    return _exact_sums(problem.formula(), problem.x, bins, count, progress=progress.stage(0.5, 1))
