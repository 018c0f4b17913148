"""Puts columns with heavy tails on the scale of their ranks.

On any line that is not an axis, the far values of one such column swamp all the others. The
particles would get each column right, and lose how the columns go together.
"""

from statistics import NormalDist

import numpy as np

from slicewise._backends.cpu.steps import interpolated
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
        self._maps = {int(k): _knots(target[:, k], spreads[k]) for k in np.flatnonzero(heavy)}

    def apply(self, points: Floats) -> Floats:
        scaled = points.astype(np.float64) if self._maps else points
        for column, (knots, scores) in self._maps.items():
            scaled[:, column] = interpolated(points[:, column], knots, scores)
        return scaled

    def restore(self, points: Floats, scaled: Floats, moves: Floats) -> None:
        """Turn the moves of scaled points into moves in the columns' own units, in place."""
        for column, (knots, scores) in self._maps.items():
            after = interpolated(scaled[:, column] + moves[:, column], scores, knots)
            moves[:, column] = after - np.minimum(
                np.maximum(points[:, column], knots[0]), knots[-1]
            )


def _knots(values: Floats, spread: float) -> tuple[Floats, Floats]:
    """Return some of the values, and their normal scores at the column's own spread."""
    ordered, quantile = np.sort(values).astype(np.float64), NormalDist().inv_cdf
    knots = np.unique(ordered[np.linspace(0, len(ordered) - 1, KNOTS).round().astype(int)])
    ranks = np.searchsorted(ordered, knots) + np.searchsorted(ordered, knots, "right")
    scores = np.array(list(map(quantile, (ranks / (2 * len(ordered))).tolist())))
    return knots, scores * (spread / quantile(0.75))
