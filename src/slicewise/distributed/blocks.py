"""Some rows in memory, with their weights and their numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from slicewise._core.errors import InputError
from slicewise._core.types import Floats, Indices, Marks

Words: TypeAlias = NDArray[np.integer[Any]]  # unsigned, of 64 bits

CHANGED = (
    "{} gave other rows, or another order, when it was read again: "
    "persist it, or save it to files first"
)


@dataclass(frozen=True, eq=False)
class Block:
    """`rows` are ascending numbers in the whole argument, and `weights` are (N, C) float64."""

    points: Floats
    weights: Floats
    rows: Indices
    first: int = 0  # how many rows of the pass come before these

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, places: Indices | Marks | slice) -> "Block":
        return Block(self.points[places], self.weights[places], self.rows[places])

    def __add__(self, later: "Block") -> "Block":
        return joined([self, later])

    def scaled(self, factors: Floats | float) -> "Block":
        return replace(self, weights=self.weights * factors)

    def renumbered(self, offset: int) -> "Block":
        return replace(self, rows=self.rows + offset)

    def at_ranks(self, ranks: Indices) -> "Block":
        """Return the rows that have some of these ascending places in the pass."""
        start, stop = np.searchsorted(ranks, [self.first, self.first + len(self)])
        return self[ranks[start:stop] - self.first]


def joined(blocks: Sequence[Block]) -> Block:
    parts = zip(*((block.points, block.weights, block.rows) for block in blocks), strict=True)
    points, weights, rows = map(np.concatenate, parts)
    return Block(points, weights, rows)


def mixed(words: Words) -> Words:
    """Scramble each word, by the last steps of SplitMix64."""
    words = (words ^ (words >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ (words >> 27)) * np.uint64(0x94D049BB133111EB)
    return words ^ (words >> 31)


def fingerprints(*arrays: Floats) -> Words:
    """Return a number for each row of these arrays side by side, equal only for equal rows."""
    words: Words = np.zeros(len(arrays[0]), np.uint64)
    for array in arrays:
        for column in array.T:
            words = mixed(words + np.add(column, 0.0, dtype=np.float64).view(np.uint64) + 1)
    return words


@dataclass(frozen=True, eq=False)
class Known:
    """Rows that an earlier pass took out. Finding them again proves that they have not moved."""

    name: str
    rows: Indices
    prints: Words

    @classmethod
    def of(cls, name: str, block: Block) -> "Known":
        return cls(name, block.rows, fingerprints(block.points[:, :32]))

    def find(self, block: Block) -> tuple[slice, Indices]:
        """Return which of these rows are in a block, and where they stand in it."""
        own = slice(*np.searchsorted(self.rows, [block.rows[0], block.rows[-1] + 1]))
        places = np.searchsorted(block.rows, self.rows[own])
        if not np.array_equal(fingerprints(block.points[places, :32]), self.prints[own]):
            raise InputError(CHANGED.format(self.name))
        return own, places
