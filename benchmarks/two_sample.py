"""Level, power and growth of the two-sample test: `python -m benchmarks.two_sample [PART ...]`."""

import subprocess
import sys
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import logsumexp

import slicewise as sw
from benchmarks import datasets
from benchmarks.labels import letters as letter_labels
from benchmarks.timing import Table, duration, run_parts, timed
from slicewise._core.threads import map_jobs

LEVEL = 0.05
Pair = tuple[np.ndarray, np.ndarray]


def rejections(draw: Callable[[np.random.Generator], Pair], runs: int, test: Callable) -> str:
    """Return the share of runs that reject, with its standard error."""

    def rejects(run: int) -> bool:
        rng = np.random.default_rng([2027, run])
        return test(*draw(rng), rng=rng) <= LEVEL

    share = np.mean(map_jobs(rejects, range(runs)))
    return f"{share:.3f} ± {np.sqrt(share * (1 - share) / runs):.3f}"


def pvalue(x: np.ndarray, y: np.ndarray, **options) -> float:
    return sw.two_sample_test(x, y, **options).pvalue


def dense_pvalue(x: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> float:
    """A test in the manner of MMD-FUSE, from full kernel matrices and 199 resamples.

    It is the soft maximum of the normalised MMDs of ten Gaussian and ten Laplace kernels.
    """
    pooled, n, m = np.concatenate([x, y]), len(x), len(y)
    weights = np.repeat([1 / n, -1 / m], [n, m]).astype(np.float32)
    splits = np.array([weights, *(rng.permutation(weights) for _ in range(199))])
    scores = []
    for metric, power in [("euclidean", 2), ("cityblock", 1)]:
        distances = cdist(pooled, pooled, metric).astype(np.float32)
        low, high = np.quantile(distances[:200][distances[:200] > 0], [0.05, 0.95])
        exponents = -(distances**power) / power
        for scale in np.linspace(low / 2, 2 * high, 10):
            # Subnormal numbers would slow the product down.
            matrix = np.exp(np.maximum(exponents / np.float32(scale**power), -30))
            np.fill_diagonal(matrix, 0)
            size = np.sqrt(np.vdot(matrix, matrix) / matrix.size)
            scores.append(((splits @ matrix) * splits).sum(axis=1) / size)
    fused = logsumexp(min(n, m) * np.array(scores, np.float64), axis=0)
    return float(np.mean(fused >= fused[0]))


def _split(rows: np.ndarray, first: int) -> Pair:
    return rows[:first], rows[first:]


def _clustered(rng: np.random.Generator) -> Pair:
    return _split(np.repeat(rng.normal(size=(60, 2)), 5, axis=0) + rng.normal(size=(300, 2)), 150)


def _contaminated(rng: np.random.Generator) -> Pair:
    return _split(np.where(rng.random((600, 2)) < 0.02, 1e6, rng.normal(size=(600, 2))), 300)


def level() -> None:
    table = Table("Rejections under a true null, level 0.05, 1,000 runs", ["null", "rate"])
    ratings = partial(np.random.Generator.choice, a=5, p=[0.05, 0.1, 0.2, 0.4, 0.25])
    for name, draw, options in [
        ("normal, 100 against 100, d=5", lambda r: _split(r.normal(size=(200, 5)), 100), {}),
        ("normal, 500 against 50, d=5", lambda r: _split(r.normal(size=(550, 5)), 500), {}),
        ("five-level ratings, 2 × 200", lambda r: _split(ratings(r, size=400), 200), {}),
        ("2% rare events, 2 × 500", lambda r: _split(r.random(1000) < 0.02, 500), {}),
        ("2% gross outliers, 2 × 300, d=2", _contaminated, {}),
        (
            "Cauchy, 403 against 201, d=2",
            lambda r: _split(r.standard_cauchy((604, 2)), 403),
            {},
        ),
        ("clusters of five rows, `blocks=5`", _clustered, {"blocks": 5}),
        ("the same without `blocks`", _clustered, {}),
        (
            "normal, 500 against 50, energy distance",
            lambda r: _split(r.normal(size=(550, 5)), 500),
            {"divergence": "energy"},
        ),
    ]:
        table.row(name, rejections(draw, 1000, partial(pvalue, n_resamples=199, **options)))


def four_gaussians(rng: np.random.Generator, axes: int = 2) -> Pair:
    centres = rng.choice([-20.0, 20.0], (4000, 2))
    noise = rng.normal(size=(4000, 2))
    noise[2000:, :axes] *= np.where((centres[2000:] > 0).all(axis=1), 1.3, 1.0)[:, None]
    return _split(centres + noise, 2000)


def gross_outliers(rng: np.random.Generator, count: int) -> Pair:
    x, y = rng.normal(size=(2, 5000, 3))
    y[:count, 0] = 1e6
    return x, y


def local_change() -> None:
    table = Table("Power on four Gaussians, 2 × 2,000, 400 runs", ["deviation 1.3", "power"])
    table.row("on both axes of one Gaussian", rejections(four_gaussians, 400, pvalue))
    table.row("on one axis only", rejections(partial(four_gaussians, axes=1), 400, pvalue))
    table = Table("Power at 2 × 5,000 × 3, 100 runs", ["values of 10⁶", "power"])
    for count in (15, 30):
        table.row(count, rejections(partial(gross_outliers, count=count), 100, pvalue))


def mean_shift(rng: np.random.Generator) -> Pair:
    return rng.normal(size=(400, 10)), rng.normal(size=(400, 10)) + 0.28 / np.sqrt(10)


def one_column(rng: np.random.Generator) -> Pair:
    return rng.normal(size=(400, 50)), rng.normal(size=(400, 50)) + 0.3 * np.eye(50)[0]


def one_correlation(rng: np.random.Generator) -> Pair:
    x, y = rng.normal(size=(2, 400, 20))
    y[:, 1] = 0.8 * y[:, 0] + 0.6 * y[:, 1]
    return x, y


def thinned_letters(rng: np.random.Generator) -> Pair:
    """Of the letters A, B, C and D, the second sample keeps half of the As."""
    labels = letter_labels()
    rows = rng.permutation(np.flatnonzero(labels <= "D"))
    kept = rows[400:][(labels[rows[400:]] != "A") | (rng.random(len(rows) - 400) < 0.5)]
    return datasets.letters()[rows[:400]], datasets.letters()[kept[:400]]


def _power(name: str, test: Callable) -> None:
    table = Table("Power at 2 × 400 rows, 200 runs", ["change", name])
    for change, draw in [
        ("mean shift of length 0.28, d=10", mean_shift),
        ("one of 50 columns shifts by 0.3", one_column),
        ("one correlation from 0 to 0.8, d=20", one_correlation),
        ("Letters A to D, half of the As dropped", thinned_letters),
    ]:
        table.row(change, rejections(draw, 200, test))


def power() -> None:
    _power("slicewise", partial(pvalue, n_resamples=199))


def dense_power() -> None:
    _power("dense, 20 kernels", dense_pvalue)


LARGE = """
import resource, time
import numpy as np
import slicewise as sw
rng = np.random.default_rng(0)
x, y = rng.normal(size=(2, {rows}, {dim}))
y += 0.012 / np.sqrt({dim})
start = time.perf_counter()
sw.two_sample_test(x[:200], y[:200], divergence={divergence!r})
middle = time.perf_counter()
result = sw.two_sample_test(x, y, divergence={divergence!r}, rng=rng)
print(middle - start, time.perf_counter() - middle, result.pvalue)
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
"""


def growth() -> None:
    columns = ["samples", "divergence", "first small call", "time", "p", "peak memory"]
    table = Table("A mean shift of length 0.012, float64, in a new process", columns)
    for rows, dim, divergence in [
        (100_000, 10, None),
        (1_000_000, 10, None),
        (10_000, 784, None),
        (100, 20_000, None),
        (1_000_000, 10, "energy"),
    ]:
        code = LARGE.format(rows=rows, dim=dim, divergence=divergence)
        first, seconds, p, peak = map(
            float, subprocess.check_output([sys.executable, "-c", code]).split()
        )
        shape, name = f"2 × {rows:,} × {dim}", divergence or "default"
        table.row(shape, name, duration(first), duration(seconds), f"{p:.3f}", f"{peak:.0f} MB")


def groups() -> None:
    columns = ["changed", "found", "false alarms", "smallest p", "time"]
    table = Table("200 groups of 100 × 10 against a control of 2,000, fdr 0.05", columns)
    labels = np.repeat(np.arange(201), [2000] + 200 * [100])
    for changed in (1, 20):
        x = datasets.normal(len(labels), 10, changed)
        x[(labels >= 1) & (labels <= changed), 0] += 0.8
        test = partial(sw.compare_to_control, x, labels, control=0, rng=0)
        seconds, result = timed(test, seconds=1e-9, warm=False)
        found, false = result.changed[:changed].sum(), result.changed[changed:].sum()
        table.row(changed, found, false, f"{result.pvalues.min():.1e}", duration(seconds))


PARTS = [level, local_change, power, dense_power, growth, groups]

if __name__ == "__main__":
    run_parts(PARTS)
