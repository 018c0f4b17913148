"""A kernel matrix that is kept between products, where its entries cost more than reading them."""

import numpy as np

from slicewise._core.threads import blocks, run_jobs
from slicewise._core.types import Floats
from slicewise.estimators.grams import Gram

STORED_BYTES = 2**29
SIDE = 576


class StoredMatrix:
    """The tiles on and below the diagonal. Those past `STORED_BYTES` are made for each product."""

    def __init__(self, gram: Gram, x: Floats) -> None:
        self._gram, self._x = gram, x
        self._tiles: dict[tuple[int, int], Floats] = {}

    @staticmethod
    def holds_most(x: Floats) -> bool:
        return len(x) ** 2 * x.itemsize / 2 < 1.5 * STORED_BYTES

    def __call__(self, weights: Floats) -> Floats:
        """Return the float64 product with (N, C) weights in the points' precision."""
        x, parts, out = self._x, blocks(len(self._x), SIDE), np.zeros(weights.shape)
        room = STORED_BYTES // (SIDE**2 * x.itemsize)

        def work(job: tuple[int, int]) -> tuple[Floats, Floats]:
            row, column = job
            if (tile := self._tiles.get(job)) is None:
                tile = self._gram.matrix(x[parts[column]], x[parts[row]])
                if row * (row + 1) // 2 + column < room:
                    self._tiles[job] = tile
            return tile @ weights[parts[column]], tile.T @ weights[parts[row]]

        def collect(job: tuple[int, int], sums: tuple[Floats, Floats]) -> None:
            out[parts[job[0]]] += sums[0]
            if job[0] != job[1]:
                out[parts[job[1]]] += sums[1]

        run_jobs(work, [(i, j) for i in range(len(parts)) for j in range(i + 1)], collect)
        return out
