"""A kernel on row numbers, which keeps its whole matrix once enough of it has been asked for."""

from typing import Any

import numpy as np

from slicewise._core.threads import blocks, run_jobs
from slicewise._core.types import Floats
from slicewise.estimators.grams import Gram
from slicewise.sums.stored import MOST_BYTES, SIDE

# The share of all entries that is computed piecemeal first, since an easy problem needs no more.
PATIENCE = 0.1


class NumberedGram(Gram):
    """Its points are the numbers of the rows of `x`."""

    def __init__(self, gram: Gram, x: Floats) -> None:
        self._gram, self._x, self._left = gram, x, PATIENCE * len(x) ** 2
        self._whole: Floats | None = None

    @staticmethod
    def suits(gram: Gram, x: Floats) -> bool:
        return gram.is_costly(x.shape[1]) and len(x) ** 2 * x.itemsize <= MOST_BYTES

    def _filled(self) -> Floats:
        x, parts = self._x, blocks(len(self._x), SIDE)
        whole = np.empty((len(x), len(x)), x.dtype)

        def fill(place: tuple[slice, slice]) -> None:
            whole[place] = tile = self._gram.matrix(x[place[1]], x[place[0]])
            whole[place[::-1]] = tile.T

        run_jobs(fill, [(rows, part) for k, rows in enumerate(parts) for part in parts[k:]])
        return whole

    def _stored(self, entries: int) -> Floats | None:
        self._left -= entries
        if self._whole is None and self._left < 0:
            self._whole = self._filled()
        return self._whole

    def matrix(self, x: Any, y: Any) -> Floats:
        if (whole := self._stored(len(x) * len(y))) is None:
            return self._gram.matrix(self._x[x], self._x[y])
        return np.asarray(whole.take(y[:, None] * len(whole) + x))

    def sums(self, x: Any, y: Any, weights: Floats) -> Floats:
        if (whole := self._stored(len(x) * len(y))) is None:
            return self._gram.sums(self._x[x], self._x[y], weights)
        sums = np.zeros((len(whole), weights.shape[1]))
        for part in blocks(len(x), 64):
            sums += whole[x[part]].T @ weights[part].astype(whole.dtype)
        return np.asarray(sums[y])
