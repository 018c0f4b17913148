"""The ways to split the bins into two samples, and the p-value that they give."""

import itertools
import math
from dataclasses import dataclass
from typing import Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from slicewise._backends.cpu.scoring import choose_at_random
from slicewise._core.threads import blocks
from slicewise._core.types import Floats

# A row for each split and a column for each movable bin, x's first: true where it goes to x.
Masks: TypeAlias = NDArray[np.bool_]

BATCH = 256
MOST_RESAMPLES = 10**7


class Statistic(Protocol):
    """A number for every split, larger where its two sides differ more."""

    @property
    def rounding(self) -> float:
        """Values closer than this are ties."""

    def __call__(self, masks: Masks) -> Floats: ...


def observed_split(x_bins: int, y_bins: int) -> Masks:
    return np.arange(x_bins + y_bins)[None] < x_bins


def random_splits(x_bins: int, y_bins: int, count: int, *seeds: int) -> Masks:
    masks = np.empty((count, x_bins + y_bins), np.bool_)
    words = np.random.PCG64(seeds).random_raw((masks.size + 1) // 2).view(np.uint32)
    choose_at_random(words[: masks.size].reshape(masks.shape), x_bins, masks)
    return masks


def with_left_overs(masks: Masks) -> Masks:
    """Append the two bins that stay where they are."""
    return np.concatenate([masks, np.broadcast_to([True, False], (len(masks), 2))], axis=1)


@dataclass(frozen=True, eq=False)
class Splits:
    """Random splits, or every split if there are no more. Batches can be made in any order."""

    x_bins: int
    y_bins: int
    count: int
    seed: int
    every: NDArray[np.int16] | None  # the bins of the smaller side, in each split

    @classmethod
    def draw(cls, x_bins: int, y_bins: int, count: int, rng: np.random.Generator) -> "Splits":
        seed, bins = int(rng.integers(2**63)), x_bins + y_bins
        total = math.comb(bins, x_bins)
        if total > count + 1:
            return cls(x_bins, y_bins, count, seed, None)
        fewer = min(x_bins, y_bins)
        chosen = np.fromiter(itertools.combinations(range(bins), fewer), (np.int16, (fewer,)))
        return cls(x_bins, y_bins, total, seed, chosen)

    @property
    def observed(self) -> Masks:
        return observed_split(self.x_bins, self.y_bins)

    @property
    def batches(self) -> list[slice]:
        return blocks(self.count, BATCH)

    def masks(self, batch: slice) -> Masks:
        if self.every is not None:
            masks = np.zeros((batch.stop - batch.start, self.x_bins + self.y_bins), np.bool_)
            np.put_along_axis(masks, self.every[batch], True, axis=1)
            return masks if self.x_bins <= self.y_bins else ~masks
        count = batch.stop - batch.start
        return random_splits(self.x_bins, self.y_bins, count, self.seed, batch.start)

    def pvalue(self, as_large: int) -> float:
        """Return the share of splits that reach the observed value. That split itself is one."""
        added = self.every is None
        return (as_large + added) / (self.count + added)
