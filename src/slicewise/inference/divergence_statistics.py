"""A caller's divergence as the statistic of a test."""

import numpy as np

from slicewise._backends.cpu.binning import add_rows
from slicewise._core.errors import InputError
from slicewise._core.threads import blocks, map_jobs
from slicewise._core.types import Floats, Indices
from slicewise.divergences.base import Divergence
from slicewise.divergences.mmd import SquaredMMD
from slicewise.inference.bin_sums import bin_sums
from slicewise.inference.bins import BinnedSample, pooled
from slicewise.inference.progress import Progress
from slicewise.inference.splits import Masks, Statistic, observed_split, with_left_overs
from slicewise.kernels import Kernel, NonRadialKernel
from slicewise.sums.entry import checked_sums
from slicewise.sums.methods import Auto, Exact, as_method
from slicewise.sums.problem import Problem

# Each thread copies the rows, so larger samples leave the threads to the divergence.
LARGEST_SHARED_AMONG_THREADS = 2**18
WEIGHTS_AT_ONCE = 2**23


class Recomputed:
    """Any divergence, called anew for each split, and always with the same random numbers."""

    def __init__(
        self, divergence: Divergence, x: BinnedSample, y: BinnedSample, rng: np.random.Generator
    ) -> None:
        self._divergence, self._seed = divergence, int(rng.integers(2**63))
        self._points, self._bins = pooled(x, y, rng)
        observed = float(self(observed_split(x.count, y.count))[0])
        self.rounding = abs(observed) * float(np.finfo(self._points.dtype).eps) ** 0.5

    def _value(self, mask: Masks) -> float:
        in_x = mask[self._bins]
        return float(self._divergence(self._points[in_x], self._points[~in_x], rng=self._seed))

    def __call__(self, masks: Masks) -> Floats:
        splits = list(with_left_overs(masks))
        if self._points.size > LARGEST_SHARED_AMONG_THREADS:
            return np.array([self._value(mask) for mask in splits])
        return np.array(map_jobs(self._value, splits))


def _by_own_method(
    mmd: SquaredMMD,
    kernel: Kernel | NonRadialKernel,
    points: Floats,
    bins: Indices,
    count: int,
    rng: np.random.Generator,
) -> Floats:
    """Sum with a column of weights for each bin, by one method and one seed."""
    sums, seed, order = np.zeros((count, count)), rng.integers(2**63), rng.permutation(count)
    method, tol = as_method(mmd.method), mmd.tol if isinstance(kernel, Kernel) else 0.0
    for part in blocks(count, max(1, WEIGHTS_AT_ONCE // len(points))):
        weights = (bins[:, None] == order[part]).astype(np.float64)
        same = np.random.default_rng(seed)
        by_row = checked_sums(points, points, weights, kernel, tol, method, same)[0]
        by_bin = np.zeros((count, weights.shape[1]))
        add_rows(by_row, bins, by_bin)
        sums[:, order[part]] = by_bin
    return (sums + sums.T) / 2


class BinnedMMD:
    """The squared MMD of any split, from the kernel's sums over pairs of bins."""

    def __init__(
        self,
        mmd: SquaredMMD,
        x: BinnedSample,
        y: BinnedSample,
        rng: np.random.Generator,
        progress: Progress,
    ) -> None:
        for name, sample in (("x", x), ("y", y)):
            if mmd.unbiased and len(sample.points) < 2:
                raise InputError(f"{name} has one row, but an unbiased estimate needs two")
        points, bins = pooled(x, y, rng)
        # Under the null the MMD is what is left when sums of the kernel's own size cancel.
        points, count = points.astype(np.float64, copy=False), x.count + y.count + 2
        kernel, method = mmd.kernel_for(points, rng), as_method(mmd.method)
        if isinstance(kernel, Kernel) and isinstance(method, Auto | Exact):
            problem = Problem(points, points, kernel, mmd.tol if isinstance(method, Auto) else 0.0)
            sums = bin_sums(problem, bins, count, rng, progress)
        else:
            sums = _by_own_method(mmd, kernel, points, bins, count, rng)
        self._sums, self._rows = sums, np.bincount(bins, minlength=count).astype(np.float64)
        # Each bin's sum over the pairs of a row with itself, if those are left out.
        self._own: Floats | None = None
        if mmd.unbiased and isinstance(kernel, Kernel):
            self._own = self._rows * kernel.radial(0.0)
        elif mmd.unbiased and isinstance(kernel, NonRadialKernel):
            self._own = np.bincount(bins, kernel.diagonal(points), count).astype(np.float64)
        self.rounding = 1e-13 * float(np.abs(sums).sum()) / len(points) ** 2

    def __call__(self, masks: Masks) -> Floats:
        in_x = with_left_overs(masks)
        (n, m), from_x = (side @ self._rows for side in (in_x, ~in_x)), in_x @ self._sums
        xx, xy = (from_x * in_x).sum(axis=1), (from_x * ~in_x).sum(axis=1)
        yy = (~in_x @ self._sums * ~in_x).sum(axis=1)
        if self._own is None:
            values: Floats = xx / n**2 + yy / m**2 - 2 * xy / (n * m)
            return np.where(np.abs(values) > self.rounding, values, 0.0)
        xx, yy = xx - in_x @ self._own, yy - ~in_x @ self._own
        unbiased: Floats = xx / (n * (n - 1)) + yy / (m * (m - 1)) - 2 * xy / (n * m)
        return unbiased


def statistic_of(
    divergence: Divergence,
    x: BinnedSample,
    y: BinnedSample,
    rng: np.random.Generator,
    progress: Progress,
) -> Statistic:
    if isinstance(divergence, SquaredMMD):
        return BinnedMMD(divergence, x, y, rng, progress)
    return Recomputed(divergence, x, y, rng)
