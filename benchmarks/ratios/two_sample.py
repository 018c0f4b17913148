"""The rows of permutation tests. Each peer tests one statistic, and names no column."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.stats import false_discovery_control

import slicewise as sw
from benchmarks.ratios.data import Case
from benchmarks.ratios.interfaces import on_dask, on_numpy, one_sample, two_samples
from benchmarks.ratios.rows import Peer, Row

RESAMPLES, GROUPS = 999, 5


def dense_pvalue(x: np.ndarray, y: np.ndarray) -> float:
    """The energy test as one matrix of distances times one of permuted signs."""
    pooled = np.concatenate([x, y])
    norms, distances = np.vecdot(pooled, pooled), pooled @ (-2 * pooled.T)
    distances += norms
    distances += norms[:, None]
    np.sqrt(np.abs(distances, out=distances), out=distances)
    splits = np.tile(np.repeat([1 / len(x), -1 / len(y)], [len(x), len(y)]), (RESAMPLES + 1, 1))
    np.random.default_rng(0).permuted(splits[1:], axis=1, out=splits[1:])
    splits = splits.astype(x.dtype, copy=False)
    values = np.vecdot(splits @ distances, splits)
    return float(np.mean(values <= values[0]))


def _dcor(case: Case) -> Callable:
    from dcor.homogeneity import energy_test

    return partial(energy_test, num_resamples=RESAMPLES, random_state=0)


def _labels(case: Case) -> np.ndarray:
    """The first half is the control, 0, and the second is dealt into groups."""
    rows = np.arange(case.count)
    return np.where(rows < case.count // 2, 0, 1 + rows % GROUPS)


def _groups(case: Case) -> Callable:
    return partial(sw.compare_to_control, groups=_labels(case), control=0, rng=0)


def _dense_groups(case: Case) -> Callable:
    labels = _labels(case)
    return lambda x: false_discovery_control(
        [dense_pvalue(x[labels == 0], x[labels == k + 1]) for k in range(GROUPS)]
    )


def _test(case: Case) -> Callable:
    return partial(sw.two_sample_test, rng=0)


DENSE = Peer("dense", on_numpy(lambda case: dense_pvalue, two_samples), 2)
DCOR = Peer("dcor", on_numpy(_dcor, two_samples), 2, most_points=100)
LOOP = Peer("dense", on_numpy(_dense_groups, one_sample), 2)

# A permutation test's level is exact, so there is no error to judge.
_row = partial(Row, judge=lambda case, result: math.nan, tol=0.0)
ROWS = [
    _row("two_sample_test", "NumPy", on_numpy(_test, two_samples), [DENSE, DCOR]),
    _row("two_sample_test", "Dask", on_dask(_test, two_samples), [DENSE]),
    _row(
        "compare_to_control",
        "NumPy",
        on_numpy(_groups, one_sample),
        [LOOP],
        most_points={768: 100_000},
    ),
]
