"""The means of a kernel within and between two samples, and gradients, from one set of tiles."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from slicewise._backends.cpu.formulas import encode
from slicewise._backends.cpu.pairs import JOBS_FOR_BALANCE, LEAST_JOB
from slicewise._backends.cpu.tiles import BlockResult, Task, run_block
from slicewise._backends.cpu.vectors import VECTOR_BYTES
from slicewise._core.threads import blocks, run_jobs
from slicewise._core.types import Floats
from slicewise.kernels.formula import Formula

PANEL = VECTOR_BYTES // 4


@dataclass(frozen=True, eq=False)
class Means:
    within: list[float]
    between: float
    # The mean of the kernel over one of the samples, at each pooled row.
    field: Floats
    gradients: list[Floats | None]


def _runs(side: slice, work: float) -> list[slice]:
    """Cut a sample into a power of two of runs, so that threads end together."""
    count, parts = side.stop - side.start, 1
    while parts < JOBS_FOR_BALANCE and work / parts > LEAST_JOB:
        parts *= 2
    runs = blocks(count, -(-count // (parts * PANEL)) * PANEL)
    return [slice(side.start + run.start, side.start + run.stop) for run in runs]


def means_and_gradients(
    formula: Formula,
    slope_formula: Formula,
    pooled: Floats,
    first_count: int,
    masses: Floats,
    pulls: Sequence[Floats | None],
) -> Means:
    """Work on a few thousand pooled rows, with masses that add to 1 in each of the two samples.

    `pulls` has, for at least one sample, the pooled rows' weights in a sum. That sum's gradients
    at the sample's own rows come back, times twice their masses.
    """
    (count, dim), dtype = pooled.shape, pooled.dtype
    values, slopes = encode(formula, dtype), encode(slope_formula, dtype)
    sides = slice(0, first_count), slice(first_count, count)
    # Both rows of a pair count with their rounded masses, or the rounding would not cancel.
    column = masses.astype(dtype)[:, None]
    masses = column[:, 0].astype(np.float64)
    weights = [None if pull is None else pull.astype(dtype)[:, None] for pull in pulls]
    fields, within = np.zeros((2, count)), [0.0, 0.0]
    gradients = np.empty((count, dim), dtype)

    def work(job: tuple[int, slice]) -> BlockResult:
        side, rows = job
        if (own := weights[side]) is not None:
            return run_block(
                Task.GRADIENT, slopes, pooled, pooled[rows], own, column[rows], None, values
            )
        # Each pair of different runs is visited once, and counts twice.
        later = slice(rows.start, sides[side].stop)
        doubled = column[later].copy()
        doubled[rows.stop - rows.start :] *= 2
        return run_block(Task.SUM, values, pooled[later], pooled[rows], doubled)

    def collect(job: tuple[int, slice], result: BlockResult) -> None:
        side, rows = job
        if weights[side] is None:
            within[side] += float(masses[rows] @ result.out[:, 0])
        else:
            gradients[rows] = result.out
            fields[side] += result.mirrored[:, 0]

    pulled = [side for side in (0, 1) if pulls[side] is not None]
    row_work = count * (2 * dim + 32)
    jobs = [
        (side, rows)
        for side in (pulled[0], 1 - pulled[0])
        for rows in _runs(sides[side], (sides[side].stop - sides[side].start) * row_work)
    ]
    if count * row_work > 2 * LEAST_JOB:
        run_jobs(work, jobs, collect, uses_blas=False)
    else:
        for job in jobs:
            collect(job, work(job))
    for side in pulled:
        gradients[sides[side]] *= 2 * column[sides[side]]
        within[side] = float(masses[sides[side]] @ fields[side, sides[side]])
    field, other = fields[pulled[0]], sides[1 - pulled[0]]
    found = [gradients[sides[side]] if side in pulled else None for side in (0, 1)]
    return Means(within, float(masses[other] @ field[other]), field, found)
