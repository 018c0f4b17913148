"""The estimators on public data, and large fits: `python -m benchmarks estimators [PART ...]`.

The table of ratios has the other sizes and peers.
"""

import subprocess
import sys
from functools import partial

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import logsumexp
from sklearn import decomposition, neighbors
from sklearn.preprocessing import scale
from sklearn.svm import SVC

from benchmarks import datasets, labels
from benchmarks.ratios.estimators import binned_log_density
from benchmarks.timing import Table, duration, run_parts, seeded, timed
from slicewise.estimators import KernelDensity, KernelPCA, KernelSVC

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
    # Its time is that of a fit, and then the same for each query.
    peer = neighbors.KernelDensity(bandwidth=1.0)
    fitting, _ = once(partial(peer.fit, x))
    scoring, found = once(partial(peer.score_samples, x[::10]))
    theirs, error = fitting + 10 * scoring, f"{np.abs(found[:50] - truth[::10]).max():.0e}"
    table.row(
        "scikit-learn, from every 10th query", duration(theirs), error, f"{theirs / ours:.0f}×"
    )


def density_in_the_plane() -> None:
    columns = ["estimator", "time", "median error", "largest error", "ratio"]
    title = "Density, 1,000,000 normal points and queries, d = 2, bandwidth 0.1, 100 probes"
    table = Table(title, columns)
    x, y = (datasets.normal(10**6, 2, seed).astype(float) for seed in (0, 1))
    truth = true_log_density(x, y[:100], 0.1)
    calls = {"slicewise": partial(log_density, KernelDensity(bandwidth=0.1), x, y)}
    for nodes in (512, 2048):
        calls[f"KDEpy, {nodes}² nodes"] = partial(binned_log_density, x, y, 0.1, nodes)
    ours = None
    for name, call in calls.items():
        time, found = timed(call, seconds=0.5)
        errors, ours = np.abs(found[:100] - truth), ours or time
        cells = f"{np.median(errors):.0e}", f"{errors.max():.0e}", f"{time / ours:.1f}×"
        table.row(name, duration(time), *cells)


def pca() -> None:
    columns = ["type", "slicewise", "eigenvalue error", "scikit-learn, ARPACK", "ratio"]
    table = Table("PCA, 10 components of Letters, mean time and worst error of 7 seeds", columns)
    options = {"n_components": 10, "kernel": "rbf", "gamma": 1 / 16}
    for dtype in ("float32", "float64"):
        x = scale(datasets.letters()).astype(dtype)
        ours, fits = seeded(lambda seed, x=x: KernelPCA(**options, random_state=seed).fit(x), 7)
        peer = decomposition.KernelPCA(**options, eigen_solver="arpack", tol=1e-4)
        theirs, _ = once(partial(peer.fit, x))
        error = max(np.abs(fit.eigenvalues_ / peer.eigenvalues_ - 1).max() for fit in fits)
        table.row(dtype, duration(ours), f"{error:.0e}", duration(theirs), f"{theirs / ours:.0f}×")


LARGE = """
import time
import numpy as np
from slicewise.estimators import KernelPCA, KernelRidge
rng = np.random.default_rng(0)
x = rng.standard_normal(({count}, {dim}), np.float32)
if {dim} > 5:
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
    table = Table("Normal points (variances 1, 1/2, 1/3, ... at d = 30), in a new process", columns)
    for model, count, dim in [
        ("KernelPCA(10, kernel='rbf', gamma=0.25)", 500_000, 30),
        ("KernelRidge(kernel='rbf', gamma=5)", 2_000_000, 2),
        ("KernelRidge(kernel='rbf')", 500_000, 5),
    ]:
        source = LARGE.format(model=model, count=count, dim=dim)
        time, peak = map(float, subprocess.check_output([sys.executable, "-c", source]).split())
        table.row(f"`{model}`", f"{count:,} × {dim}", duration(time), f"{peak * 1.024e-6:.2f} GB")


def svm() -> None:
    columns = ["estimator", "fit and predict 10,000", "accuracy", "ratio"]
    table = Table("SVM, ten classes of Fashion-MNIST, 30,000 × 30, C=10", columns)
    x, y = datasets.fashion(30).astype(float), labels.fashion()

    def accuracy(model, count: int = 30_000) -> float:
        return model.fit(x[:count], y[:count]).score(x[-10_000:], y[-10_000:])

    accuracy(KernelSVC(), 3000)
    ours, found = once(partial(accuracy, KernelSVC(C=10)))
    table.row("slicewise", duration(ours), f"{found:.2%}", "")
    theirs, found = once(partial(accuracy, SVC(C=10, cache_size=2000)))
    table.row("scikit-learn", duration(theirs), f"{found:.2%}", f"{theirs / ours:.0f}×")


PARTS = [density, density_in_the_plane, pca, svm, growth]

if __name__ == "__main__":
    run_parts(PARTS)
