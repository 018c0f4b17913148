"""Pairs two samples of one size by nested slices, in time N log N.

Both samples are cut in half along one line, each half along a line of its own, and so on, until
single rows face each other. One such tree is rough, so further trees propose swaps of partners.
The pairing is short, but not the shortest.
"""

from functools import partial

import numpy as np

from slicewise._backends.cpu.halving import by_nested_slices
from slicewise._core.threads import map_jobs
from slicewise._core.types import Floats, Indices

SWAP_ROUNDS = 3


def partners(x: Floats, y: Floats, trees: int, rng: np.random.Generator) -> Indices:
    """Return a different row of `y` for each row of `x`."""
    generators = list(map(np.random.default_rng, rng.integers(2**63, size=trees)))
    best, *proposals = map_jobs(partial(by_nested_slices, x, y), generators)
    if not proposals:
        return best
    costs = _squares(x - y[best])
    for proposal in proposals:
        offered = _squares(x - y[proposal])
        for _ in range(SWAP_ROUNDS):
            _swap(x, y, best, costs, proposal, offered)
    return best


def _squares(rows: Floats) -> Floats:
    squares: Floats = np.einsum("nd,nd->n", rows, rows)
    return squares


def _swap(
    x: Floats, y: Floats, best: Indices, costs: Floats, proposal: Indices, offered: Floats
) -> None:
    """Give rows their proposed partner, and its owner theirs, where that shortens the two."""
    owners = np.empty_like(best)
    owners[best] = np.arange(len(best))
    rows = np.flatnonzero(offered < costs)
    others = owners[proposal[rows]]
    returned = _squares(x[others] - y[best[rows]])
    gains = costs[rows] + costs[others] - offered[rows] - returned
    # A row takes part in its best swap only.
    ranks, highest = gains.argsort().argsort(), np.full(len(best), -1)
    highest[rows] = ranks
    highest[others] = np.maximum(highest[others], ranks)
    chosen = (gains > 0) & (highest[rows] == ranks) & (highest[others] == ranks)
    rows, others = rows[chosen], others[chosen]
    best[rows], best[others] = best[others], best[rows]
    costs[rows], costs[others] = offered[rows], returned[chosen]
