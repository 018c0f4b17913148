"""Puts columns with heavy tails on the scale of their ranks.

On any line that is not an axis, the far values of one such column swamp all the others. The
particles would get each column right, and lose how the columns go together.
"""

import numpy as np
from scipy.special import ndtri

from slicewise._core.types import Floats
from slicewise.flows.scales import some_rows

# Tails are heavy once the deviation is this many spreads. A normal law has 1.5, an exponential 2.1.
HEAVY = 4.0
KNOTS = 256


class RankScale:
    """A rising, piecewise linear map for each heavy column. Samples have one row a column."""

    def __init__(self, target: Floats, spreads: Floats) -> None:
        rows = some_rows(target.T)
        self._maps = {
            int(column): _knots(target[column], spreads[column])
            for column in np.flatnonzero(rows.std(axis=0) > HEAVY * spreads)
        }

    def apply(self, values: Floats) -> Floats:
        scaled = values.copy() if self._maps else values
        for column, (knots, scores) in self._maps.items():
            scaled[column] = np.interp(values[column], knots, scores)
        return scaled

    def restore(self, scaled: Floats, moves: Floats) -> None:
        """Turn the moves of scaled points into moves in the columns' own units, in place."""
        for column, (knots, scores) in self._maps.items():
            start = scaled[column]
            before, after = np.interp([start, start + moves[column]], scores, knots)
            moves[column] = after - before


def _knots(values: Floats, spread: float) -> tuple[Floats, Floats]:
    """Return some of the values, and their normal scores at the column's own spread."""
    ordered = np.sort(values)
    knots = np.unique(ordered[np.linspace(0, len(ordered) - 1, KNOTS).round().astype(int)])
    ranks = np.searchsorted(ordered, knots) + np.searchsorted(ordered, knots, "right")
    return knots, ndtri(ranks / (2 * len(ordered))) * (spread / ndtri(0.75))
