"""The speed and the reported errors of MMDs: `python -m benchmarks.distances`."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch

import slicewise as sw
from benchmarks import datasets
from benchmarks.mmd_peers import blocked_mmd
from benchmarks.timing import Table, duration, run_parts, seeded, timed

SCALE = 5.6  # The median distance of normal points in 16 dimensions.
KERNELS = {"energy": sw.Energy(), "gaussian": sw.Gaussian(SCALE)}


def over_seeds(call: Callable[..., float], truth: float, seeds: int = 8) -> tuple[float, float]:
    """Return the mean time and the largest relative error."""
    time, values = seeded(lambda seed: call(rng=seed), seeds)
    return time, np.abs(np.divide(values, truth) - 1).max()


def large() -> None:
    """GeomLoss would need 30 GB at this size, so the peer is the blocked torch sum."""
    columns = ["kernel", "samples", "slicewise", "largest error", "blocked torch", "ratio"]
    table = Table("Squared MMD, 2 × 50,000 × 16, float32, default tol", columns)
    x, y = datasets.normal(50_000, 16), datasets.normal(50_000, 16, 1)
    for name, kernel in KERNELS.items():
        theirs, _ = timed(partial(blocked_mmd, kernel, *map(torch.from_numpy, (x, y))), warm=False)
        for label, other in [("shifted by 0.1", y + 0.1), ("of one law", y)]:
            truth = sw.squared_mmd(x, other, kernel=name, tol=0)
            ours, error = over_seeds(partial(sw.squared_mmd, x, other, kernel=name), truth)
            cells = duration(ours), f"{error:.2%}", duration(theirs), f"{theirs / ours:.0f}×"
            table.row(name, label, *cells)


def honesty() -> None:
    columns = ["data", "kernel", "approximated", "within 3 errors", "within tol"]
    table = Table("Reported errors of the squared MMD, 200 seeds, 2 × 12,000 points", columns)
    for draw, dim, shift, name, tol in [
        (datasets.normal, 8, 0.0, "energy", 0.02),
        (datasets.normal, 8, 0.0, "gaussian", 0.01),
        (datasets.normal, 2, 0.0, "laplace", 0.01),
        (datasets.heavy_tailed, 16, 0.2, "energy", 0.01),
    ]:
        x, y = draw(12_000, dim), draw(12_000, dim, 1) + np.float32(shift)
        truth = sw.squared_mmd(x, y, kernel=name, tol=0)
        found = [sw.SquaredMMD(name, tol=tol).estimate(x, y, rng=seed) for seed in range(200)]
        misses, errors = np.array([(abs(f.value - truth), f.error) for f in found]).T
        shares = misses > 1e-5 * truth, misses <= 3 * errors, misses <= tol * truth
        label = f"{draw.__name__}, d={dim}, shift {shift}, tol {tol}"
        table.row(label, name, *(f"{share.mean():.1%}" for share in shares))


PARTS = [large, honesty]

if __name__ == "__main__":
    run_parts(PARTS)
