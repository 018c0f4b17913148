"""The estimators beside their peers: `python -m benchmarks.estimators [PART ...]`.

The peers take about seven minutes in all, and scikit-learn's ridge needs 7 GB.
"""

import subprocess
import sys
from functools import partial

import numpy as np
from scipy.ndimage import map_coordinates
from scipy.spatial.distance import cdist
from scipy.special import logsumexp
from sklearn import decomposition, kernel_ridge, neighbors
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import scale
from sklearn.svm import SVC

from benchmarks import datasets, labels
from benchmarks.timing import Table, duration, run_parts, timed
from slicewise.estimators import KernelDensity, KernelPCA, KernelRidge, KernelSVC

once = partial(timed, seconds=1e-9, warm=False)


def true_log_density(x: np.ndarray, y: np.ndarray, bandwidth: float) -> np.ndarray:
    parts = np.array_split(y, 1 + len(x) * len(y) // 2**22)
    sums = [
        logsumexp(cdist(part, x, "sqeuclidean") / (-2 * bandwidth**2), axis=1) for part in parts
    ]
    return (
        np.concatenate(sums) - np.log(len(x)) - x.shape[1] * np.log(bandwidth * (2 * np.pi) ** 0.5)
    )


def log_density(model, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return model.fit(x).score_samples(y)


def density() -> None:
    columns = ["estimator", "time", "largest error of 500 log densities", "ratio"]
    table = Table("Density, Letters at its own 20,000 rows, bandwidth 1", columns)
    x = datasets.letters()
    truth = true_log_density(x, x[:500], 1.0)
    ours, found = timed(partial(log_density, KernelDensity(bandwidth=1.0), x, x))
    table.row("slicewise", duration(ours), f"{np.abs(found[:500] - truth).max():.0e}", "")
    for rtol in (0, 1e-3):
        peer = neighbors.KernelDensity(bandwidth=1.0, rtol=rtol)
        theirs, found = once(partial(log_density, peer, x, x))
        error = f"{np.abs(found[:500] - truth).max():.0e}"
        table.row(f"scikit-learn, rtol={rtol:g}", duration(theirs), error, f"{theirs / ours:.0f}×")


def binned_log_density(x: np.ndarray, y: np.ndarray, bandwidth: float, nodes: int) -> np.ndarray:
    from KDEpy import FFTKDE

    grid, values = FFTKDE(bw=bandwidth).fit(x).evaluate(nodes)
    places = (y - grid[0]) * ((nodes - 1) / (grid[-1] - grid[0]))
    # Twice as quick as RegularGridInterpolator.
    return np.log(map_coordinates(values.reshape(nodes, nodes), places.T, order=1, mode="nearest"))


def density_in_the_plane() -> None:
    columns = ["estimator", "time", "median error", "largest error", "ratio"]
    title = "Density, 1,000,000 normal points and queries, d = 2, bandwidth 0.1, 100 probes"
    table = Table(title, columns)
    x, y = (datasets.normal(10**6, 2, seed).astype(float) for seed in (0, 1))
    truth = true_log_density(x, y[:100], 0.1)
    calls = {"slicewise": partial(log_density, KernelDensity(bandwidth=0.1), x, y)}
    for nodes in (256, 512, 1024, 2048):
        calls[f"KDEpy, {nodes}² nodes"] = partial(binned_log_density, x, y, 0.1, nodes)
    ours = None
    for name, call in calls.items():
        time, found = timed(call, seconds=0.5)
        errors, ours = np.abs(found[:100] - truth), ours or time
        cells = f"{np.median(errors):.0e}", f"{errors.max():.0e}", f"{time / ours:.1f}×"
        table.row(name, duration(time), *cells)


def pca() -> None:
    columns = ["data", "slicewise", "eigenvalue error", "solver", "scikit-learn", "ratio"]
    table = Table(
        "PCA, 10 components of 20,000 rows, mean time and worst error of 7 seeds", columns
    )
    letters = scale(datasets.letters())
    for name, x, solvers in [
        ("Letters, float64", letters, ["arpack"]),
        ("Letters, float32", letters.astype(np.float32), ["arpack", "randomized"]),
        ("Fashion-MNIST, d=30, float32", datasets.fashion(30)[:20_000], ["arpack"]),
    ]:
        options = {"n_components": 10, "kernel": "rbf", "gamma": 1 / float(x.shape[1] * x.var())}
        KernelPCA(**options).fit(x)
        runs = [once(partial(KernelPCA(**options, random_state=s).fit, x)) for s in range(7)]
        ours = np.mean([time for time, _ in runs])
        for solver in solvers:
            peer = decomposition.KernelPCA(**options, eigen_solver=solver, tol=1e-4)
            theirs, _ = once(partial(peer.fit, x))
            error = max(np.abs(fit.eigenvalues_ / peer.eigenvalues_ - 1).max() for _, fit in runs)
            cells = solver, duration(theirs), f"{theirs / ours:.0f}×"
            table.row(name, duration(ours), f"{error:.0e}", *cells)


LARGE = """
import time
import numpy as np
from slicewise.estimators import KernelPCA, KernelRidge
rng = np.random.default_rng(0)
x = rng.standard_normal(({count}, {dim}), np.float32)
x /= np.sqrt(np.arange(1, {dim} + 1))
y = np.sin(2 * x[:, 0]) * x[:, 1] + 0.1 * rng.standard_normal({count})
start = time.perf_counter()
{model}.fit(x, y)
with open("/proc/self/status") as status:
    print(time.perf_counter() - start, status.read().split("VmHWM:")[1].split()[0])
"""


def growth() -> None:
    """Linux only."""
    columns = ["model", "rows", "fit", "peak of the process"]
    table = Table("Normal points with variances 1, 1/2, 1/3, ..., in a new process", columns)
    for model, count, dim in [
        ("KernelPCA(10, kernel='rbf', gamma=0.25)", 500_000, 30),
        ("KernelRidge(kernel='rbf', gamma=5)", 300_000, 2),
    ]:
        source = LARGE.format(model=model, count=count, dim=dim)
        time, peak = map(float, subprocess.check_output([sys.executable, "-c", source]).split())
        table.row(f"`{model}`", f"{count:,} × {dim}", duration(time), f"{peak * 1.024e-6:.2f} GB")


def _race(title: str, ours, peer, linear, split: tuple, measure, close) -> None:
    """Fit and predict. Nystroem gets more components until it is `close` to the peer."""
    table = Table(title, ["estimator", "fit and predict", measure.__doc__, "ratio"])
    x, y, new, truth = split

    def run(name: str, model, base: float | None = None) -> tuple[float, float]:
        time, found = once(lambda: model.fit(x, y).predict(new))
        score = measure(found, truth)
        table.row(name, duration(time), f"{score:.5g}", f"{time / base:.1f}×" if base else "")
        return time, score

    ours.fit(x[:3000], y[:3000]).predict(new[:100])
    base, _ = run("slicewise", ours)
    _, goal = run("scikit-learn", peer, base)
    for count in (500, 1000, 2000, 4000):
        model = make_pipeline(
            Nystroem(gamma=ours.gamma, n_components=count, random_state=0), linear
        )
        if close(run(f"Nystroem({count}), {type(linear).__name__}", model, base)[1], goal):
            break


def squared_error(found: np.ndarray, truth: np.ndarray) -> float:
    """mean squared test error"""
    return float(np.mean((found - truth) ** 2))


def accuracy(found: np.ndarray, truth: np.ndarray) -> float:
    """test accuracy, %"""
    return 100 * float(np.mean(found == truth))


def _fashion(count: int, y: np.ndarray) -> tuple[tuple, float]:
    """Return the first rows to train on and the last 10,000 to test on, and gamma="scale"."""
    x = datasets.fashion(30).astype(float)
    return (x[:count], y[:count], x[-10_000:], y[-10_000:]), 1 / (30 * x[:count].var())


def ridge() -> None:
    split, gamma = _fashion(20_000, np.eye(10)[labels.fashion()])
    for alpha in (1.0, 0.1):
        options = {"alpha": alpha, "kernel": "rbf", "gamma": gamma}
        _race(
            f"Ridge, Fashion-MNIST, 20,000 × 30, 10 targets, alpha={alpha:g}",
            KernelRidge(**options),
            kernel_ridge.KernelRidge(**options),
            Ridge(alpha, copy_X=False),
            split,
            squared_error,
            lambda score, goal: score <= 1.01 * goal,
        )


def svm() -> None:
    split, gamma = _fashion(30_000, labels.fashion())
    _race(
        "SVM, Fashion-MNIST, 30,000 × 30, C=10",
        KernelSVC(C=10, gamma=gamma),
        SVC(C=10, gamma=gamma, cache_size=2000),
        RidgeClassifier(0.01, copy_X=False),
        split,
        accuracy,
        lambda score, goal: score >= goal - 0.5,
    )


PARTS = [density, density_in_the_plane, pca, growth, ridge, svm]

if __name__ == "__main__":
    run_parts(PARTS)
