"""Sums at outlying targets from a stratified sample of the sources.

With heavy tails a fixed share of the targets is too far out for landmarks, and exact sums there
would take quadratic time. Their own sums are small, so a rough estimate meets the contract.
"""

from collections.abc import Callable

import numpy as np

from slicewise._backends.cpu.pairs import pair_sums
from slicewise._core.types import Floats, Indices
from slicewise.sums.geometry import distances_from
from slicewise.sums.problem import Problem

FIRST_DRAWS = 3072
BATCHES = 16
GROWTH = 4
# An estimate is trusted to this many standard errors, plus this many draws of the largest term
# that a shell can hold, which stands for what the sample has missed.
STANDARD_ERRORS, MISSED_DRAWS = 6.0, 5.0


def _shells(sources: int, draws: int) -> list[slice]:
    """Cut sources, the outermost first, into shells that grow. The first needs no sampling."""
    ends = [draws]
    while ends[-1] * GROWTH < sources:
        ends.append(ends[-1] * GROWTH)
    return [slice(*pair) for pair in zip([0, *ends], [*ends, sources], strict=True)]


def sampled_sources(sources: int, draws: int = FIRST_DRAWS) -> int:
    return draws * len(_shells(sources, draws))


def _estimate(
    problem: Problem,
    weights: Floats,
    y: Floats,
    radii: Floats,
    order: Indices,
    draws: int,
    rng: np.random.Generator,
) -> tuple[Floats, Floats]:
    """Return sums at `y`, and bounds on their errors."""
    formula, (outer, *shells) = problem.formula(), _shells(len(order), draws)
    distances = distances_from(problem.centre, y)
    missed = np.zeros((len(y), weights.shape[1]))
    drawn, scaled = [], []
    for shell in shells:
        rows = order[shell]
        drawn.append(rows[rng.integers(len(rows), size=(BATCHES, draws // BATCHES))])
        scaled.append(weights[drawn[-1]] * (len(rows) / draws))
        closest = problem.kernel.radial(np.maximum(distances - radii[rows[0]], 0))
        missed += np.outer(closest, np.abs(weights[rows]).max(axis=0) * (len(rows) / draws))
    batches = [
        pair_sums(formula, problem.x[rows], y, part)
        for rows, part in zip(np.hstack(drawn), np.hstack(scaled), strict=True)
    ]
    error = np.std(batches, axis=0, ddof=1) * np.sqrt(BATCHES)
    sums = pair_sums(formula, problem.x[order[outer]], y, weights[order[outer]]) + sum(batches)
    return sums, STANDARD_ERRORS * error + MISSED_DRAWS * missed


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
    radii = distances_from(problem.centre, problem.x)
    order, draws = np.argsort(-radii), FIRST_DRAWS
    while len(rows) and 2 * sampled_sources(len(order), draws) < len(order):
        found, bounds = _estimate(problem, weights, problem.y[rows], radii, order, draws, rng)
        good = (bounds <= allowed(found)).all(axis=1)
        sums[rows[good]] = found[good]
        rows, draws = rows[~good], draws * GROWTH
    return rows
