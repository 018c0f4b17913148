"""Exact work on all pairs of two sets of points, shared among threads."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slicewise._backends.cpu import plain
from slicewise._backends.cpu.distances import LEAF
from slicewise._backends.cpu.formulas import call_back, encode
from slicewise._backends.cpu.tiles import BlockResult, Task, run_block
from slicewise._core.threads import blocks, map_jobs, run_jobs
from slicewise._core.types import Floats, Indices
from slicewise.kernels.formula import DISTANCE, Formula, Shape

# Work is counted in multiply-adds. A job must outweigh its Python overhead, and be short enough
# for Ctrl-C. Jobs never depend on the number of threads, so neither do the results.
LEAST_JOB = 1.5e7
LARGEST_JOB = 1e9
JOBS_FOR_BALANCE = 16
# Targets that share one pass over the sources.
TARGETS_PER_JOB = 20 * LEAF
MATRIX_ENTRIES_PER_JOB = 2**16


class BlockSums:
    """Sums or gradients of one formula, on one block at a time."""

    def __init__(self, formula: Formula, dtype: np.dtype[Any], gradient: bool) -> None:
        self.formula, self.encoded = formula, encode(formula, dtype)
        self.task = Task.GRADIENT if gradient else Task.SUM
        self.in_python = formula.shape == Shape.CALLBACK

    def entries(self, dim: int, columns: int) -> int:
        return columns * dim if self.task == Task.GRADIENT else columns

    def pair_work(self, dim: int, columns: int) -> int:
        return dim + 2 * self.entries(dim, columns) + (1000 if self.in_python else 16)

    def shaped(self, out: Floats, dim: int) -> Floats:
        return out.reshape(len(out), -1, dim) if self.task == Task.GRADIENT else out

    def __call__(
        self,
        x: Floats,
        y: Floats,
        weights: Floats,
        target_weights: Floats | None = None,
        near: tuple[Indices, NDArray[np.bool_]] | None = None,
    ) -> BlockResult:
        if not self.in_python:
            return run_block(self.task, self.encoded, x, y, weights, target_weights, near)
        if near is not None:
            rows = (near[0][:, None] * LEAF + np.arange(LEAF)).ravel()
            rows = rows[rows < len(x)]
            x, weights = x[rows], weights[rows]
        out = np.zeros((len(y), self.entries(x.shape[1], weights.shape[1])))
        mirrored = np.zeros((len(x), 0 if target_weights is None else weights.shape[1]))
        nearest = np.full(len(y), np.inf, x.dtype)
        for part in blocks(len(x), max(LEAF, MATRIX_ENTRIES_PER_JOB // len(y))):
            tile = run_block(Task.MATRIX, self.encoded, x[part], y, x[part, :0])
            values = call_back(self.formula, tile.out).T
            np.minimum(nearest, tile.nearest, out=nearest)
            if self.task == Task.GRADIENT:
                for k in range(x.shape[1]):
                    pulls = values * (y[:, k, None] - x[part, k])
                    out[:, k :: x.shape[1]] += pulls @ weights[part]
            else:
                out += values @ weights[part]
            if target_weights is not None:
                mirrored[part] = values.T @ target_weights
        return BlockResult(out, mirrored, nearest)


def _whole_leaves(count: float) -> int:
    return max(1, math.ceil(count / LEAF)) * LEAF


def _even_blocks(count: int, size: float) -> list[slice]:
    return blocks(count, _whole_leaves(count / math.ceil(count / max(size, 1))))


def _pairs_per_job(pairs: float, pair_work: int) -> float:
    return min(max(pairs * pair_work / JOBS_FOR_BALANCE, LEAST_JOB), LARGEST_JOB) / pair_work


def pair_sums(
    formula: Formula,
    x: Floats,
    y: Floats,
    weights: Floats,
    *,
    gradient: bool = False,
    nearest: Floats | None = None,
) -> Floats:
    """Return Σ weights[n, c] G(x[n], y[m]) as an (M, C) float64 array.

    With `gradient`, each term is multiplied by y[m] − x[n], and the result is (M, C, d).
    `nearest` is lowered to each target's least squared distance to a source.
    """
    if not gradient and plain.serves(formula, x, y):
        return plain.pair_sums(formula, x, y, weights, nearest)
    (sources, dim), targets, columns = x.shape, len(y), weights.shape[1]
    weights = np.ascontiguousarray(weights, x.dtype)
    block_sums = BlockSums(formula, x.dtype, gradient)
    entries = block_sums.entries(dim, columns)
    # However few the sources are, each target must be packed.
    work = block_sums.pair_work(dim, columns) * max(1, LEAF // max(sources, 1))
    pairs = _pairs_per_job(sources * targets, work)
    if pairs >= sources * targets and nearest is None:
        return block_sums.shaped(block_sums(x, y, weights).out, dim)
    if y is x and not gradient and nearest is None:
        return _symmetric_sums(block_sums, x, weights, pairs)

    # Few sources leave little work a target, so a job takes more targets, while they fit in cache.
    most = max(TARGETS_PER_JOB, min(pairs / sources, 2**17 / (dim + entries)))
    rows = _even_blocks(targets, min(most, max(pairs / sources, math.sqrt(pairs))))
    parts = _even_blocks(sources, pairs / (rows[0].stop - rows[0].start) * 1.25)
    out = np.zeros((targets, entries))

    def collect(job: tuple[slice, slice], result: BlockResult) -> None:
        out[job[0]] += result.out
        if nearest is not None:
            np.minimum(nearest[job[0]], result.nearest, out=nearest[job[0]])

    jobs = [(row, part) for row in rows for part in parts]
    run_jobs(
        lambda job: block_sums(x[job[1]], y[job[0]], weights[job[1]]),
        jobs,
        collect,
        uses_blas=block_sums.in_python,
    )
    return block_sums.shaped(out, dim)


def _symmetric_sums(block_sums: BlockSums, x: Floats, weights: Floats, pairs: float) -> Floats:
    """Visit each pair of different blocks once, and add it to both."""
    count = len(x)
    size = _whole_leaves(min(TARGETS_PER_JOB, max(math.sqrt(pairs) / 2, count / 32)))
    out = np.zeros(weights.shape)

    def work(job: tuple[slice, slice]) -> BlockResult:
        row, part = job
        return block_sums(x[part], x[row], weights[part], weights[row])

    def collect(job: tuple[slice, slice], result: BlockResult) -> None:
        row, part = job
        out[row] += result.out
        # The block against itself is complete without its mirror image.
        skipped = max(0, row.stop - part.start)
        out[part][skipped:] += result.mirrored[skipped:]

    length = _whole_leaves(pairs / size)
    for band in blocks(count, 64 * size):  # so that the list of jobs stays short
        jobs = [
            (slice(first, min(first + size, count)), slice(start, start + length))
            for first in range(band.start, band.stop, size)
            for start in range(first, count, length)
        ]
        run_jobs(work, jobs, collect, uses_blas=block_sums.in_python)
    return out


def _matrix_block(formula: Formula, x: Floats, y: Floats) -> Floats:
    if plain.serves(formula, x, y):
        return plain.pair_matrix(formula, x, y)
    block = run_block(Task.MATRIX, encode(formula, x.dtype), y, x, y[:, :0]).out
    return call_back(formula, block) if formula.shape == Shape.CALLBACK else block


def _matrix_rows(x: Floats, y: Floats) -> list[slice]:
    return blocks(len(y), _whole_leaves(2 * LEAST_JOB / (len(x) * (x.shape[1] + 32))))


def pair_matrix(formula: Formula, x: Floats, y: Floats) -> Floats:
    """Return G(x[n], y[m]) as an (M, N) array, in at least the points' precision."""
    if len(x) * len(y) * (x.shape[1] + 32) <= 2 * LEAST_JOB:
        return _matrix_block(formula, x, y)
    return np.concatenate(
        map_jobs(lambda rows: _matrix_block(formula, x, y[rows]), _matrix_rows(x, y))
    )


def nearest_source(x: Floats, y: Floats) -> Indices:
    """Return, for each target, the first of its nearest sources."""
    found = map_jobs(
        lambda rows: _matrix_block(DISTANCE, x, y[rows]).argmin(axis=1), _matrix_rows(x, y)
    )
    return np.concatenate(found)
