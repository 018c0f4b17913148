"""Errors and memory of sliced distances: python -m benchmarks.sliced [part ...]"""

import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

import slicewise as sw
from benchmarks import datasets
from benchmarks.timing import Table, duration, run_parts, timed

SLICES = 256


def shifted(count: int, other: int, dim: int) -> list[np.ndarray]:
    x, y = datasets.normal(count, dim, 1), 0.2 + 1.2 * datasets.normal(other, dim, 2)
    return [x.astype(float), y.astype(float)]


MEMORY = """
import time
import numpy as np
import slicewise as sw
x, y = np.random.default_rng(0).standard_normal((2, {count}, 16))
call = sw.Sliced().{method}
call(x[:500], y[:500])
start = time.perf_counter()
call(x, y)
with open("/proc/self/status") as status:
    print(time.perf_counter() - start, status.read().split("VmHWM:")[1].split()[0])
"""


def memory() -> None:
    """Linux only."""
    columns = ["points", "call", "time", "peak of the process", "of which the samples"]
    table = Table(f"Memory of W₂: d = 16, float64, {SLICES} slices", columns)
    for count, method in (100_000, "__call__"), (1_000_000, "gradients"):
        command = [sys.executable, "-c", MEMORY.format(count=count, method=method)]
        seconds, kibibytes = map(float, subprocess.check_output(command).split())
        sizes = (f"{size / 1e6:.0f} MB" for size in (1024 * kibibytes, 2 * count * 16 * 8))
        name = "value" if method == "__call__" else "value and gradients"
        table.row(f"2 × {count:,}", name, duration(seconds), *sizes)


def _differences(dim: int) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, 500, dim))
    yield "mean", x, z + 0.5
    yield "variances", x, z * np.linspace(0.5, 2, dim)
    yield "shape only", x, rng.exponential(size=x.shape) - 1
    yield "none", x, z
    letters = datasets.letters()[:, :dim]
    wide = letters[:, 2] > np.median(letters[:, 2])
    yield "Letters, by width", letters[wide][:500], letters[~wide][:500]


def accuracy() -> None:
    import ot

    columns = ["d", "difference", "slicewise", "POT", "ratio"]
    table = Table(f"Relative error of W₂: 2 × 500 points, {SLICES} slices, 60 seeds", columns)
    for dim in 3, 16:
        for name, x, y in _differences(dim):
            truth = sw.sliced_wasserstein(x, y, slices=2**15, rng=1000)
            own = [sw.sliced_wasserstein(x, y, rng=seed) for seed in range(60)]
            # On POT's own directions the two agree to rounding, and this is quicker.
            drawn = (ot.sliced.get_random_projections(dim, SLICES, seed) for seed in range(60))
            peer = [sw.sliced_wasserstein(x, y, slices=columns.T) for columns in drawn]
            errors = np.sqrt(np.mean((np.array([own, peer]) / truth - 1) ** 2, axis=1))
            ratio = f"{errors[0] / errors[1]:.2g}"
            table.row(dim, name, *(f"{error:.1e}" for error in errors), ratio)


def _divergences(count: int) -> dict[str, sw.Sliced]:
    return {
        "Wasserstein(2)": sw.Sliced(sw.Wasserstein(2), count),
        "Wasserstein(1)": sw.Sliced(sw.Wasserstein(1), count),
        "Cramer(2)": sw.Sliced(sw.Cramer(2), count),
        "Cramer(3, 0.2)": sw.Sliced(sw.Cramer(3, 0.2), count),
        "L2(0.2)": sw.Sliced(sw.L2(0.2), count),
        "L2(Smoothstep(0.5))": sw.Sliced(sw.L2(sw.Smoothstep(0.5)), count),
        "Wasserstein(2), Circular": sw.Sliced(slices=sw.Circular(count)),
        "Wasserstein(2), Polynomial": sw.Sliced(slices=sw.Polynomial(count)),
    }


def metrics() -> None:
    table = Table(f"2 × 10,000 × 16, {SLICES} slices", ["divergence", "value", "with gradients"])
    x, y = shifted(10_000, 10_000, 16)
    for name, divergence in _divergences(SLICES).items():
        divergence.gradients(x[:300], y[:300])
        calls = partial(divergence, x, y), partial(divergence.gradients, x, y)
        table.row(name, *(duration(timed(call, seconds=0.1, warm=False)[0]) for call in calls))


def coverage() -> None:
    columns = ["divergence", "within three errors", "reported / true error"]
    table = Table("Error bars: 50 and 40 points, d = 8, 100 seeds", columns)
    x, y = shifted(50, 40, 8)
    cases = {
        name: (divergence, replace(divergence, slices=replace(divergence.slices, count=2**16)))
        for name, divergence in _divergences(SLICES).items()
        if name not in ("Cramer(3, 0.2)", "L2(Smoothstep(0.5))")
    }
    for name, (divergence, thorough) in (
        cases | {"MaxSliced": (sw.MaxSliced(), sw.MaxSliced(slices=2**14, starts=500))}
    ).items():
        truth = thorough(x, y, rng=1000)
        runs = [divergence.estimate(x, y, rng=seed) for seed in range(100)]
        misses, errors = np.array([(abs(run.value - truth), run.error) for run in runs]).T
        ratio = np.linalg.norm(errors) / np.linalg.norm(misses)
        table.row(name, f"{np.mean(misses <= 3 * errors):.1%}", f"{ratio:.2g}")


def planted() -> None:
    import ot

    columns = ["change", "W₂ on that direction", "found", "cosine", "time", "POT found", "POT time"]
    table = Table("Max-sliced W₂: 2 × 5,000 × 100, changed along one direction", columns)
    x, z = (datasets.normal(5000, 100, seed).astype(float) for seed in (1, 2))
    direction = sw.directions(1, 100, rng=3)
    along = z @ direction.T @ direction
    changes = {"shift by 3": 3 * direction, "deviation × 2": along, "deviation × 0.5": -along / 2}
    for name, change in changes.items():
        y = z + change
        seconds, found = timed(partial(sw.MaxSliced().estimate, x, y, rng=0), seconds=0.1)
        peer = partial(ot.max_sliced_wasserstein_distance, x, y, n_projections=SLICES, seed=0)
        peer_seconds, peer_value = timed(peer, seconds=0.1, warm=False)
        values = sw.sliced_wasserstein(x, y, slices=direction), found.value
        cells = (f"{number:.3f}" for number in (*values, abs(direction[0] @ found.best_slice)))
        table.row(name, *cells, duration(seconds), f"{peer_value:.3f}", duration(peer_seconds))


PARTS = [memory, accuracy, metrics, coverage, planted]

if __name__ == "__main__":
    run_parts(PARTS)
