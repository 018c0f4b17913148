"""Bins, blocks of dependent rows, and the summaries that the bins hold."""

import pickle
from functools import reduce
from operator import add

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.stats import binom, chisquare

import slicewise as sw
from slicewise.inference.bins import BinnedSample, as_units, into_bins, pooled_subsample
from slicewise.inference.columns import Columns
from slicewise.inference.splits import Splits
from slicewise.inference.summary import Plan


@settings(max_examples=60)
@given(st.integers(1, 5000), st.integers(1, 5000))
@example(35, 5000)  # about the worst case
def test_movable_bins_are_equal_and_lose_little(n, m):
    x, y = into_bins(np.empty(n), np.empty(m), as_units(None, n, m), np.random.default_rng(0))
    sizes = np.concatenate([np.bincount(s.bins, minlength=s.count)[: s.count] for s in (x, y)])
    assert np.ptp(sizes) == 0
    assert min(n + m, 128) <= len(sizes) <= 384
    used = sizes[0] * x.count * y.count / (x.count + y.count)
    assert used >= 0.9 * n * m / (n + m)


def test_blocks_stay_whole():
    rng = np.random.default_rng(0)
    labels = rng.integers(700, size=3000).astype(str)
    x, _ = into_bins(labels, labels, as_units((labels, labels), 3000, 3000), rng)
    assert len(set(zip(labels, x.bins, strict=True))) == len(set(labels))
    x, _ = into_bins(labels, labels, as_units(7, 3000, 3000), rng)
    assert not np.ptp(x.bins[:2996].reshape(-1, 7), axis=1).any()
    assert (x.bins[2996:] == x.count).all()


def test_blocks_restore_the_level_for_clustered_rows():
    rng, runs = np.random.default_rng(0), 50
    plain, blocked = [], []
    for _ in range(runs):
        labels = [np.repeat(range(15), rng.integers(2, 9, 15)) for _ in "xy"]
        x, y = (rng.normal(size=15)[own] + 0.1 * rng.normal(size=len(own)) for own in labels)
        plain.append(sw.two_sample_test(x, y, n_resamples=19, rng=rng).pvalue)
        blocked.append(sw.two_sample_test(x, y, n_resamples=19, blocks=labels, rng=rng).pvalue)
    assert np.mean(np.less_equal(plain, 0.1)) > 0.5
    assert np.less_equal(blocked, 0.1).sum() <= binom.ppf(0.999, runs, 0.1)
    assert sw.two_sample_test(x, y + 5, blocks=labels, rng=rng).pvalue == 0.001


def test_random_splits_are_uniform():
    splits = Splits(2, 3, 5000, seed=0, every=None)
    masks = np.concatenate([splits.masks(batch) for batch in splits.batches])
    distinct, counts = np.unique(masks, axis=0, return_counts=True)
    assert_array_equal(distinct.sum(axis=1), 10 * [2])
    assert chisquare(counts).pvalue > 1e-3


def test_subsample_is_blind_to_the_labels():
    rng = np.random.default_rng(0)
    draws = np.array(
        [pooled_subsample(np.zeros((9, 1)), np.ones((3, 1)), 4, rng) for _ in range(900)]
    )
    assert draws.mean(axis=0) == pytest.approx(np.full((4, 1), 0.25), abs=0.05)
    assert set(draws.sum(axis=(1, 2))) == {0, 1, 2, 3}


def test_summaries_match_brute_force_and_add_up():
    rng = np.random.default_rng(0)
    points, bins = rng.normal(size=(2500, 3)).round(1), rng.integers(5, size=2500)
    plan = pickle.loads(pickle.dumps(Plan.of(points[:500], Columns.of(None, None, 3))))
    whole = plan.summarize(BinnedSample(points, bins, 4))
    parts = np.split(rng.permutation(2500), [1, 700])
    added = reduce(add, (plan.summarize(BinnedSample(points[p], bins[p], 4)) for p in parts))

    members = np.eye(5)[bins]
    cells = np.eye(72)[(plan.cells.edges < points[:, :, None]).sum(axis=2)]
    kernels = plan.kernels
    squares = kernels.rates * cdist(plan.scaling(points), kernels.landmarks, "sqeuclidean")
    values = np.exp(-np.where(kernels.laplace, np.sqrt(squares), squares))
    for summary in (whole, added):
        assert_array_equal(summary.counts, np.einsum("nb,ndc->dcb", members, cells))
        assert_allclose(summary.sums[:, : len(kernels)], members.T @ values, rtol=1e-4, atol=1e-5)
