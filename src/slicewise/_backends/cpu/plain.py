"""Sums over pairs in plain NumPy, for a process that runs one small job and ends.

They take several times as long as the loops. But Numba needs half a second to start, and several
seconds to compile on the first run of an installation.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from slicewise._core.threads import blocks, run_jobs
from slicewise._core.types import Floats
from slicewise.kernels.formula import Formula, Shape

# A job of more rows or numbers needs the loops anyway, and so does a call of more multiply-adds.
MOST_ROWS, MOST_NUMBERS, MOST_WORK = 12_000, 2**21, 5e9
WORK_PER_VALUE, PAIRS_PER_JOB, TARGETS_PER_JOB = 200, 2**17, 256
# |x|² + |y|² − 2 x·y loses 10 bits below this share of |y|².
NEAR = 2.0**-10

_jobs: list[bool] = []


@contextmanager
def last_job(rows: int, dim: int) -> Iterator[None]:
    """Declare that the process ends after this block, which works on so many rows."""
    _jobs.append(rows <= MOST_ROWS and rows * dim <= MOST_NUMBERS)
    try:
        yield
    finally:
        _jobs.pop()


def is_preferred() -> bool:
    return any(_jobs)


def serves(formula: Formula, x: Floats, y: Floats) -> bool:
    """Whether to take these pairs here. Only the commonest kernels are known."""
    return (
        is_preferred()
        and formula.shape in (Shape.EXPONENTIAL, Shape.DAMPED, Shape.ROOT)
        and formula.split is None
        and 0 < len(x) * len(y) * (x.shape[1] + WORK_PER_VALUE) <= MOST_WORK
    )


def _squares(x: Floats, y: Floats) -> Floats:
    """Return the (M, N) squared distances, in float64."""
    typical = np.sort(y[:: 1 + len(y) // 9], axis=0)
    centre = typical[len(typical) // 2]
    u, v = (np.subtract(own, centre, dtype=np.float64) for own in (x, y))
    norms = np.einsum("md,md->m", v, v)[:, None]
    squares: Floats = (-2 * v) @ u.T
    squares += np.einsum("nd,nd->n", u, u)
    squares += norms
    # A float32 result can spare 20 more.
    near = np.flatnonzero(squares <= norms * (NEAR if x.itemsize > 4 else NEAR**3))
    for few in blocks(len(near), 1 + PAIRS_PER_JOB // x.shape[1]):
        targets, sources = np.divmod(near[few], len(x))
        gaps = np.subtract(y[targets], x[sources], dtype=np.float64)
        squares[targets, sources] = np.einsum("nd,nd->n", gaps, gaps)
    return squares


@np.errstate(over="ignore", under="ignore")
def _evaluated(formula: Formula, squares: Floats, dtype: np.dtype[Any]) -> Floats:
    c, z = formula.coefficients, squares.astype(dtype, copy=False)
    z += formula.softening
    z *= formula.rate
    if formula.shape == Shape.EXPONENTIAL:
        np.exp(np.negative(z, out=z), out=z)
        z *= c[0]
    elif formula.shape == Shape.ROOT:
        np.sqrt(z + c[1], out=z)
        z *= c[0]
    else:
        # Past this the exponential is 0, and the polynomial must stay finite.
        u = np.sqrt(z, out=z).clip(max=1000)
        np.multiply(np.polyval(c[::-1], u), np.exp(-u), out=z)
    return z


def pair_matrix(formula: Formula, x: Floats, y: Floats) -> Floats:
    return _evaluated(formula, _squares(x, y), x.dtype)


def pair_sums(
    formula: Formula, x: Floats, y: Floats, weights: Floats, nearest: Floats | None
) -> Floats:
    out, wide = np.zeros((len(y), weights.shape[1])), weights.astype(np.float64)

    def work(rows: slice) -> None:
        for part in blocks(len(x), PAIRS_PER_JOB // len(y[rows])):
            squares = _squares(x[part], y[rows])
            if nearest is not None:
                nearest[rows] = np.minimum(nearest[rows], squares.min(axis=1))
            out[rows] += _evaluated(formula, squares, x.dtype) @ wide[part]

    run_jobs(work, blocks(len(y), max(TARGETS_PER_JOB, PAIRS_PER_JOB // len(x))))
    return out
