"""Sums at outlying targets from a stratified sample of the sources.

With heavy tails a fixed share of the targets is too far out for landmarks, and exact sums there
would take quadratic time. Their own sums are small, so a rough estimate meets the contract.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from slicewise._backends.primitives import pair_sums
from slicewise._core.types import Floats, Indices
from slicewise.sums.geometry import distances_from, largest_first
from slicewise.sums.problem import Problem

FIRST_DRAWS = 2304
BATCHES = 16
GROWTH = 4
# An estimate is trusted to this many standard errors, plus this many draws of the largest term
# that a shell can hold, which stands for what the sample has missed.
STANDARD_ERRORS, MISSED_DRAWS = 6.0, 5.0


class _Shell(NamedTuple):
    rows: Indices
    radius: float
    heaviest: Floats  # the largest size of a weight, in each column


def _shells(sources: int) -> list[slice]:
    """Cut sources, the outermost first, into shells that grow."""
    ends = [FIRST_DRAWS]
    while ends[-1] * GROWTH < sources:
        ends.append(ends[-1] * GROWTH)
    return [slice(*pair) for pair in zip([0, *ends], [*ends, sources], strict=True)]


def sampled_sources(sources: int) -> int:
    return FIRST_DRAWS * len(_shells(sources))


def _estimate(
    problem: Problem,
    weights: Floats,
    y: Floats,
    shells: list[_Shell],
    draws: int,
    rng: np.random.Generator,
) -> tuple[Floats, Floats]:
    """Return the sums at `y` over the shells, and bounds on their errors."""
    distances = distances_from(problem.centre, y)
    missed = np.zeros((len(y), weights.shape[1]))
    drawn, scaled = [], []
    for rows, radius, heaviest in shells:
        drawn.append(rows[rng.integers(len(rows), size=(BATCHES, draws // BATCHES))])
        scaled.append(weights[drawn[-1]] * (len(rows) / draws))
        closest = problem.kernel.radial(np.maximum(distances - radius, 0))
        missed += np.outer(closest, heaviest * (len(rows) / draws))
    batches = [
        pair_sums(problem.formula(), problem.x[rows], y, part)
        for rows, part in zip(np.hstack(drawn), np.hstack(scaled), strict=True)
    ]
    error = np.std(batches, axis=0, ddof=1) * np.sqrt(BATCHES)
    return np.sum(batches, axis=0), STANDARD_ERRORS * error + MISSED_DRAWS * missed


def fill_by_sampling(
    problem: Problem,
    weights: Floats,
    sums: Floats,
    rows: Indices,
    allowed: Callable[[Floats], Floats],
    rng: np.random.Generator,
) -> Indices:
    """Fill `sums` at the rows where a sample is good enough, and return the other rows.

    The kernel must decay. `allowed` gives the error that sums of a given size may have.
    """
    radii = problem.radii[0]
    order = largest_first(radii / problem.spread, len(radii))
    shells = [
        _Shell(own, radii[own].max(), np.abs(weights.take(own, axis=0)).max(axis=0))
        for own in (order[shell] for shell in _shells(len(order)))
    ]
    known = np.zeros((len(rows), weights.shape[1]))
    # Sparse neighbours are what a sample misses, so each round makes one more shell exact.
    for done, (outer, _, _) in enumerate(shells[:-1], start=1):
        y, draws = problem.y[rows], FIRST_DRAWS * (1 + done) // 2
        known += pair_sums(problem.formula(), problem.x[outer], y, weights[outer])
        found, bounds = _estimate(problem, weights, y, shells[done:], draws, rng)
        found += known
        good = (bounds <= allowed(found)).all(axis=1)
        sums[rows[good]] = found[good]
        rows, known = rows[~good], known[~good]
        if not len(rows):
            break
    return rows
