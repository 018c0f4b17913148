"""Deals rows into a test's bins without a list of all rows.

A keyed shuffle gives each unit its place from its number alone, so every chunk can deal its own
rows, and the bins are exactly equal however the rows are cut or sorted.
"""

from dataclasses import dataclass

import numpy as np

from slicewise._core.types import Indices
from slicewise.distributed.blocks import Words, mixed

ROUNDS = 6


def _scrambled(numbers: Words, bits: int, keys: Words) -> Words:
    """Permute the numbers of this many bits, by a Feistel network."""
    widths = [bits // 2, bits - bits // 2]
    left, right = numbers >> widths[1], numbers & np.uint64(2 ** widths[1] - 1)
    for key in keys:
        left, right = right, left ^ (mixed(right + key) >> (64 - widths[0]))
        widths.reverse()
    return (left << widths[1]) | right


def shuffled(numbers: Indices, count: int, keys: Words) -> Indices:
    """Return where a random permutation of range(count) takes these numbers."""
    bits = max(8, (count - 1).bit_length())
    places = _scrambled(numbers.astype(np.uint64), bits, keys)
    # Going on until a number is back in range keeps the map one to one.
    outside = np.flatnonzero(places >= count)
    while len(outside):
        places[outside] = _scrambled(places[outside], bits, keys)
        outside = outside[places[outside] >= count]
    return places.astype(np.intp)


@dataclass(frozen=True, eq=False)
class Dealer:
    """Puts `size` runs of `length` rows into each of `count` bins, and the others into one more."""

    length: int
    runs: int
    size: int
    count: int
    keys: Words

    def __call__(self, rows: Indices) -> Indices:
        units, bins = rows // self.length, np.full(len(rows), self.count)
        whole = units < self.runs
        bins[whole] = np.minimum(
            shuffled(units[whole], self.runs, self.keys) // self.size, self.count
        )
        return bins
