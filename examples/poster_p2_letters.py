"""Error against time of kernel sums on the Letters data, for slicing and for Fourier features.

The second experiment of Hertrich, Jahn and Quellmalz, "Fast Summation of Radial Kernels via QMC
Slicing". Run it as `python -m examples.poster_p2_letters`.
"""

import time
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from scipy.spatial.distance import cdist

import slicewise as sw
from benchmarks.datasets import letters
from benchmarks.timing import duration, relative_error
from examples import poster
from examples.common import parse_options
from slicewise.methods import RandomFeatures, Slicing
from slicewise.sums.features import Features

# A call that takes `rng` and returns the sums.
Sum = Callable[..., np.ndarray]

# Forced slicing sizes its grid from `tol`. This one leaves the error to the directions.
GRID_TOL = 1e-4
AUTO_TOLS = (1e-2, 1e-3, 1e-4)
TARGET_ERROR = 1e-3
LANDMARKS = 256
FREQUENCIES_PER_DIRECTION = 10
# Features take longer than the exact sum before they reach this.
MOST_FREQUENCIES = 3200


def distance_features(
    x: np.ndarray, kernel: sw.Kernel, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Sum by `count` Fourier features that lie along a few distance directions."""
    dim = x.shape[1]
    lines = sw.directions(count // FREQUENCIES_PER_DIRECTION, dim, rule="distance", rng=rng)
    lengths = kernel.frequency_lengths(rng.random((count, 2)), dim)
    frequencies = lines.repeat(FREQUENCIES_PER_DIRECTION, axis=0) * lengths[:, None]
    # No public method takes frequencies. This is the code behind RandomFeatures, so times compare.
    features = Features(frequencies, x.mean(axis=0))
    return features.field(features.summarize(x, np.ones((len(x), 1))))(x)[:, 0]


def contenders(
    x: np.ndarray, kernel: sw.Kernel, counts: Sequence[int]
) -> dict[str, dict[float, Sum]]:
    """Return each method's calls by P, or by tolerance, from the roughest to the finest."""
    total = partial(sw.kernel_sum, x, kernel=kernel, tol=GRID_TOL)
    calls: dict[str, dict[float, Sum]] = {
        rule: {
            p: partial(total, method=Slicing(poster.suited(p, rule), directions=rule))
            for p in counts
        }
        for rule in poster.slicing_rules(x.shape[1])
    }
    if kernel.positive_definite:
        for sampling in poster.SAMPLINGS:
            calls[f"{sampling} features"] = {
                p: partial(total, method=RandomFeatures(size, sampling=sampling))
                for p in counts
                if (size := poster.suited(2 * p, sampling)) <= MOST_FREQUENCIES
            }
        calls["distance features"] = {
            p: partial(distance_features, x, kernel, size)
            for p in counts
            if (size := p // 2 * FREQUENCIES_PER_DIRECTION) <= MOST_FREQUENCIES
        }
    calls["landmarks + distance"] = {
        p: partial(total, method=Slicing(p, directions="distance", landmarks=LANDMARKS))
        for p in counts
    }
    calls["auto"] = {tol: partial(total, tol=tol) for tol in AUTO_TOLS}
    calls["exact"] = {0: partial(total, tol=0)}
    return calls


def score(
    call: Sum, truth: np.ndarray, trials: int, rng: np.random.Generator
) -> tuple[float, float]:
    """Return the median time, which leaves out a first call's loading, and the mean error."""
    times, errors = [], []
    for _ in range(trials):
        start = time.perf_counter()
        sums = call(rng=rng)
        times.append(time.perf_counter() - start)
        errors.append(relative_error(sums, truth))
    return float(np.median(times)), float(np.mean(errors))


def median_distance(x: np.ndarray) -> float:
    return float(np.median(cdist(*np.random.default_rng(0).choice(x, (2, 1000)))))


def measure(
    x: np.ndarray, kernel: sw.Kernel, counts: Sequence[int], trials: int
) -> dict[str, np.ndarray]:
    """Return each method's rows of (P or tolerance, seconds, relative error)."""
    rng, truth = np.random.default_rng(0), sw.kernel_sum(x, kernel=kernel, tol=0)
    return {
        method: np.array([(p, *score(call, truth, trials, rng)) for p, call in calls.items()])
        for method, calls in contenders(x, kernel, counts).items()
    }


def time_to_target(curve: np.ndarray) -> str:
    reached = curve[curve[:, 2] <= TARGET_ERROR]
    return duration(reached[:, 1].min()) if len(reached) else "–"


def report(curves: poster.Curves, shown: int) -> None:
    def cell(curve: np.ndarray) -> str:
        _, seconds, error = poster.row_at(curve, shown)
        return f"{error:.1e}, {duration(seconds)}" if error else duration(seconds)

    title = f"Error and time at P = {shown}, and of auto at tol = {AUTO_TOLS[-1]:.0e}"
    poster.print_table(title, curves, cell)
    title = f"Time of the quickest setting with an error up to {TARGET_ERROR:.0e}"
    poster.print_table(title, curves, time_to_target)


def main(arguments: Sequence[str] | None = None) -> poster.Curves:
    options = parse_options(__doc__, arguments, repeats=(1, 10))
    if options.quick:
        x, counts, shown = letters()[:1000], [10, 160], 160
    else:
        x, counts, shown = letters(), poster.counts_up_to(5120), poster.SHOWN_COUNT
    kernels = poster.poster_kernels(median_distance(x))
    curves = {name: measure(x, kernel, counts, options.repeats) for name, kernel in kernels.items()}
    report(curves, shown)
    options.save(poster.draw(curves, "seconds", "relative error"), "poster_p2")
    return curves


if __name__ == "__main__":
    main()
