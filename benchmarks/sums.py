"""Kernel sums beside their peers: `python -m benchmarks.sums [PART ...]`."""

import os
import subprocess
import sys
import tempfile
import tracemalloc
from functools import partial

import numpy as np

import slicewise as sw
from benchmarks import datasets, sum_peers
from benchmarks.timing import Table, alternated, duration, relative_error, run_parts, seeded, timed

FIGURE = datasets.ROOT / "output" / "error_against_time.png"
SEEDS = 7
# Errors are measured on this many targets, and the exact sum is timed on them and scaled.
JUDGED = 6000


def with_median_scale(kernel: sw.Kernel, x: np.ndarray) -> sw.Kernel:
    return sw.kernel_sum_with_report(x, x[:1], kernel=kernel)[1].kernel


def over_seeds(call, truth: np.ndarray, seeds: int = SEEDS) -> tuple[float, float]:
    """Return the mean time and the mean error of `call(seed)`."""
    time, runs = seeded(call, seeds)
    return time, float(np.mean([relative_error(sums[:JUDGED], truth) for sums in runs]))


def auto_sum(x: np.ndarray, kernel: sw.Kernel, tol: float, seed: int) -> np.ndarray:
    return sw.kernel_sum(x, kernel=kernel, tol=tol, rng=seed)


def exact() -> None:
    table = Table("Exact Gaussian sums, x ≠ y", ["data", "type", "slicewise", "torch", "ratio"])
    letters, images = datasets.letters(), datasets.fashion()
    for name, x, y in [
        ("Letters, 10,000² × 16", letters[:10_000], letters[10_000:]),
        ("Fashion-MNIST, 8,192 × 4,096 × 784", images[:8192], images[-4096:]),
    ]:
        for dtype in ("float32", "float64"):
            sources, targets = x.astype(dtype), y.astype(dtype)
            kernel = with_median_scale(sw.Gaussian(), sources)
            ours, _ = timed(
                partial(sw.kernel_sum, sources, targets, kernel=kernel, tol=0), seconds=0.5
            )
            theirs, _ = timed(
                sum_peers.blocked_torch(sources, targets, kernel), seconds=0.5, warm=False
            )
            table.row(name, dtype, duration(ours), duration(theirs), f"{theirs / ours:.2f}×")


def slicing() -> None:
    columns = ["data", "kernel", "slicewise", "error", "simple_torch_NFFT", "error", "ratio"]
    table = Table("Plain slicing, 640 orthogonal directions, float32", columns)
    method = sw.methods.Slicing(640, directions="orthogonal")
    for name, x in [
        ("Letters", datasets.letters().astype(np.float32)),
        ("Fashion-MNIST, d=30", datasets.fashion(30)),
    ]:
        for kernel in (with_median_scale(sw.Gaussian(), x), sw.Energy()):
            truth = sw.kernel_sum(x, x[:JUDGED], kernel=kernel, tol=0)
            ours, sums = timed(partial(sw.kernel_sum, x, kernel=kernel, method=method), seconds=0.4)
            cells = [
                duration(ours),
                f"{relative_error(sums[:JUDGED], truth):.1e}",
                "not installed",
                "",
                "",
            ]
            if sum_peers.HAS_NFFT:
                theirs, sums = timed(
                    partial(sum_peers.nfft_slicing(x, kernel), 640), seconds=0.5, warm=False
                )
                error = relative_error(sums[:JUDGED], truth)
                cells[2:] = duration(theirs), f"{error:.1e}", f"{theirs / ours:.0f}×"
            table.row(name, type(kernel).__name__, *cells)


def time_at_error(curve: list[tuple[float, float]], error: float) -> tuple[str, float]:
    """Interpolate a peer's (time, error) points. If none gets there, its last time is a bound."""
    times, errors = np.log(curve).T
    if errors.min() > np.log(error):
        return "over ", curve[-1][0]
    return "", float(np.exp(np.interp(-np.log(error), np.maximum.accumulate(-errors), times)))


def auto() -> None:
    import matplotlib.pyplot as plt

    x = datasets.fashion(30)
    columns = ["kernel", "auto", "error", "peer", "its time", "ratio"]
    table = Table("Fashion-MNIST, 60,000² × 30, tol 1e-3; peers at equal error", columns)
    figure, panels = plt.subplots(1, 4, figsize=(14, 3.8), sharey=True, layout="constrained")
    kernels = (sw.Gaussian(), sw.Laplace(), sw.Matern(), sw.Energy())
    for panel, default in zip(panels, kernels, strict=True):
        kernel, name = with_median_scale(default, x), type(default).__name__
        exact_time, truth = timed(
            sum_peers.blocked_torch(x, x[:JUDGED], kernel), seconds=0.3, warm=False
        )
        exact_time *= len(x) / JUDGED
        ours = [over_seeds(partial(auto_sum, x, default, tol), truth) for tol in (1e-2, 1e-3, 1e-4)]
        curves = {}
        if sum_peers.HAS_NFFT:
            run = sum_peers.nfft_slicing(x, kernel)
            runs = [timed(partial(run, count), seconds=1e-9, warm=False) for count in (64, 256)]
            curves["simple_torch_NFFT"] = [
                (t, relative_error(sums[:JUDGED], truth)) for t, sums in runs
            ]
        if default == sw.Gaussian():
            calls = [partial(sum_peers.nystroem, x, kernel, count) for count in (64, 128, 256)]
            curves["scikit-learn Nystroem"] = [over_seeds(call, truth) for call in calls]
        time, error = ours[1]
        peers = {peer: time_at_error(curve, error) for peer, curve in curves.items()}
        for peer, (bound, theirs) in ({"exact torch": ("", exact_time)} | peers).items():
            ratio = f"{bound}{theirs / time:.1f}×"
            table.row(name, duration(time), f"{error:.1e}", peer, bound + duration(theirs), ratio)
        for label, curve in ({"slicewise, tol 1e-2 to 1e-4": ours} | curves).items():
            panel.loglog(*np.transpose(curve), "o-", label=label)
        panel.axvline(exact_time, color="grey", linestyle="--", label="exact torch")
        panel.set(title=name, xlabel="seconds")
    panels[0].set_ylabel("relative error")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    FIGURE.parent.mkdir(exist_ok=True)
    figure.savefig(FIGURE, dpi=100)
    print(f"\nWrote {FIGURE.relative_to(datasets.ROOT)}")


def overhead() -> None:
    table = Table("The worst time of auto over exact", ["points", "ratio", "case", "fastest exact"])
    cases = [
        (dim, kernel, divisor, signed)
        for dim in (2, 16, 128)
        for kernel, divisor in [
            (sw.Gaussian, 1),
            (sw.Gaussian, 4),
            (sw.Laplace, 1),
            (sw.Laplace, 30),
        ]
        for signed in (False, True)
    ]
    for count in (3000, 6000, 10_000):
        results = []
        for dim, family, divisor, signed in cases:
            x = datasets.normal(count, dim)
            weights = datasets.normal(count, 1, 1)[:, 0] if signed else None
            call = partial(
                sw.kernel_sum, x, None, weights, kernel=family((2 * dim) ** 0.5 / divisor)
            )
            ours, plain = alternated(
                partial(call, tol=1e-4 if signed else 1e-3), partial(call, tol=0)
            )
            label = (
                f"d={dim}, {family.__name__}, median/{divisor}, {'signed' if signed else 'unit'}"
            )
            results.append((ours / plain, label, plain))
        ratio, label, _ = max(results)
        table.row(f"{count:,}", f"{ratio:.2f}", label, duration(min(r[2] for r in results)))


def growth() -> None:
    columns = ["data", "kernel", "100,000", "1,000,000", "ratio", "extra memory"]
    table = Table("Growth with the points, d=16, tol 1e-3", columns)
    for draw in (datasets.normal, datasets.heavy_tailed):
        x = draw(1_000_000, 16)
        for kernel in (sw.Gaussian(), sw.Energy()):
            calls = [partial(auto_sum, x[:n], kernel, 1e-3) for n in (100_000, 1_000_000)]
            small, large = (seeded(call, 3)[0] for call in calls)
            tracemalloc.start()
            sums = calls[1](0)
            extra = tracemalloc.get_traced_memory()[1] - sums.nbytes
            tracemalloc.stop()
            cells = (
                duration(small),
                duration(large),
                f"{large / small:.1f}×",
                f"{extra / 1e6:.0f} MB",
            )
            table.row(draw.__name__, type(kernel).__name__, *cells)


START = """
import time
start = time.perf_counter()
import slicewise as sw
sw.kernel_sum
loaded = time.perf_counter()
import numpy as np
x = np.random.default_rng(0).standard_normal(({count}, {dim}), np.float32)
called = time.perf_counter()
sw.kernel_sum(x)
print(loaded - start, time.perf_counter() - called)
"""


def start_up() -> None:
    columns = ["points", "import, with all of kernel_sum", "first call, no cache", "with the cache"]
    table = Table("A new process", columns)
    for count, dim in [(100, 16), (50_000, 16)]:
        with tempfile.TemporaryDirectory() as cache:
            command = [sys.executable, "-c", START.format(count=count, dim=dim)]
            environment = os.environ | {"NUMBA_CACHE_DIR": cache}
            cold, warm = (
                subprocess.check_output(command, env=environment).split() for _ in range(2)
            )
        table.row(f"{count:,} × {dim}", *(duration(float(t)) for t in (warm[0], cold[1], warm[1])))


PARTS = [exact, slicing, auto, overhead, growth, start_up]

if __name__ == "__main__":
    run_parts(PARTS)
