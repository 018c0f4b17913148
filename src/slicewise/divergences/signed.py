"""Two samples on the line as one signed measure, which is all that a smoothed metric sees."""

import numpy as np

from slicewise._core.types import Floats
from slicewise.divergences.line_metric import LineGradients, Lines, Pair


class SignedLines:
    """first − second, as (lines, points) sorted values and signed weights."""

    def __init__(self, first: Lines, second: Lines) -> None:
        values = np.hstack([first.values, second.values])
        # The stable sort finds the two sorted runs and only merges them.
        order = values.argsort(kind="stable")
        order += values.shape[1] * np.arange(len(values))[:, None]
        self._order, self._first_count = order, first.values.shape[1]
        self.values: Floats = values.take(order)
        self.weights: Floats = np.hstack([first.masses(), -second.masses()]).take(order)

    def gradients(self, distances: Floats, potentials: Floats, slopes: Floats) -> LineGradients:
        """Split derivatives between the samples.

        `potentials` are those in the signed weights, and `slopes` say how they vary along the line.
        """
        in_first, in_second = self._split(potentials)
        return LineGradients(distances, self._split(self.weights * slopes), (in_first, -in_second))

    def _split(self, merged: Floats) -> Pair:
        apart = np.empty(merged.shape)
        apart.reshape(-1)[self._order] = merged
        return apart[:, : self._first_count], apart[:, self._first_count :]
