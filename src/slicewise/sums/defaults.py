"""Fills in what a kernel takes from the data: its scale, or its slices."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from slicewise._core.types import Floats, Seed
from slicewise.kernels import Kernel, NonRadialKernel
from slicewise.slices.rules import as_generator
from slicewise.sums.geometry import median_distance, quantile_rows


@dataclass(frozen=True, eq=False)
class Pool:
    """Checked rows of positive weight. `others` give the scale if all these rows are equal.

    The scale follows `masses`, the weights of each sample in the pool, which add to 1. A sample
    counts for as much as it has rows.
    """

    points: Floats
    others: Sequence[Floats] = ()
    masses: Sequence[Floats] = ()

    def median(self) -> float:
        return median_distance(self.points)

    def weighted_median(self) -> float:
        """Return 0 if the weights are even."""
        if not any(own.min() < own.max() for own in self.masses):
            return 0.0
        weights = np.concatenate([own * len(own) for own in self.masses])
        return median_distance(quantile_rows([self.points], weights))

    def scaled(self, kernel: Kernel) -> Kernel:
        kernel = kernel.in_dimension(self.points.shape[1])
        if not kernel.needs_scale:
            return kernel
        median = self.weighted_median() or self.median()
        return kernel.with_median(median or median_distance(self.points, *self.others) or 1.0)

    def completed(self, kernel: Kernel | NonRadialKernel, rng: Seed) -> Kernel | NonRadialKernel:
        if isinstance(kernel, NonRadialKernel):
            return kernel.drawn(self.points, as_generator(rng))
        return self.scaled(kernel)
