"""Puts columns with heavy tails on the scale of their ranks.

On any line that is not an axis, the far values of one such column swamp all the others. The
particles would get each column right, and lose how the columns go together.
"""

from statistics import NormalDist

import numpy as np

from slicewise._backends.cpu.steps import Maps, interpolate
from slicewise._core.types import Floats
from slicewise.flows.scales import Scales

# Tails are heavy once the deviation is this many spreads. A normal law has 1.5, an exponential 2.1.
HEAVY = 4.0
KNOTS = 256


class RankScale:
    """A rising, piecewise linear map for each heavy column."""

    def __init__(self, scales: Scales) -> None:
        target, rows, spreads = scales.samples.y, scales.rows[1], scales.columns
        heavy = (spreads > 0) & ((rows - rows[0]).std(axis=0) > HEAVY * spreads)
        columns = np.flatnonzero(heavy)
        counts, (knots, scores) = np.zeros_like(columns), np.zeros((2, len(columns), KNOTS))
        for k, column in enumerate(columns):
            own, own_scores = _knots(target[:, column], spreads[column])
            counts[k], knots[k, : len(own)], scores[k, : len(own)] = len(own), own, own_scores
        self._maps = Maps(columns, counts, knots, scores) if len(columns) else None

    def apply(self, points: Floats) -> Floats:
        if self._maps is None:
            return points
        scaled = np.array(points, np.float64, order="C")
        interpolate(scaled, self._maps)
        return scaled

    def restore(self, points: Floats, scaled: Floats, moves: Floats) -> None:
        """Turn the moves of scaled points into moves in the columns' own units, in place."""
        if (maps := self._maps) is not None:
            moves += scaled
            interpolate(moves, maps._replace(knots=maps.heights, heights=maps.knots))
            moves -= points


def _knots(values: Floats, spread: float) -> tuple[Floats, Floats]:
    """Return some of the values, and their normal scores at the column's own spread."""
    ordered, quantile = np.sort(values).astype(np.float64), NormalDist().inv_cdf
    knots = np.unique(ordered[np.linspace(0, len(ordered) - 1, KNOTS).round().astype(int)])
    ranks = np.searchsorted(ordered, knots) + np.searchsorted(ordered, knots, "right")
    scores = np.array(list(map(quantile, (ranks / (2 * len(ordered))).tolist())))
    return knots, scores * (spread / quantile(0.75))
