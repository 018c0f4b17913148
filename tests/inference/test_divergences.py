"""Tests with a divergence of the caller's choice, against brute force."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

import slicewise as sw
from slicewise.inference import bin_sums
from slicewise.inference.progress import SILENT
from slicewise.sums.problem import Problem
from tests import brute_force

X, Y = np.array([[0, 0], [1, 0], [0, 2]]), np.array([[1, 1], [3, 0], [2, 2], [-1, 3]])
AXES = np.eye(2)


@pytest.mark.parametrize("divergence", ["energy", sw.Energy(), sw.SquaredMMD("energy")])
@pytest.mark.parametrize("unit", [1, 1e-12, 1e12])
def test_energy_test_of_all_35_splits(divergence, unit):
    result = sw.two_sample_test(unit * X, unit * Y, divergence=divergence)
    assert result.pvalue == 17 / 35
    assert result.statistic == pytest.approx(1.340217 * unit, rel=1e-6, abs=0)


@pytest.mark.parametrize(
    "divergence",
    [
        sw.SquaredMMD(),
        sw.SquaredMMD(sw.Gaussian(1), unbiased=True),
        sw.SquaredMMD(sw.Riesz(0.5), method="exact"),
        sw.SquaredMMD(sw.Radial(lambda r: 1 / (1 + r)), unbiased=True),
        sw.SquaredMMD(sw.SlicedKernel(sw.L2(1.0), AXES), unbiased=True),
        sw.Sliced(sw.Wasserstein(1), AXES),
    ],
    ids=lambda divergence: repr(divergence)[:40],
)
def test_null_distribution_is_the_divergence_of_every_split(divergence):
    pooled = np.concatenate([Y, X])
    splits = [np.isin(range(7), rows) for rows in itertools.combinations(range(7), 4)]
    values = np.array([divergence(pooled[split], pooled[~split]) for split in splits])
    result = sw.two_sample_test(Y, X, divergence=divergence, rng=0)
    assert_allclose(np.sort(result.null_distribution), np.sort(values), rtol=1e-7, atol=1e-9)
    assert result.pvalue == np.mean(values >= values[0] - 1e-9)


@pytest.mark.parametrize("divergence", ["energy", sw.Sliced(sw.Wasserstein(1))])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_ties_survive_rounding(divergence, dtype):
    x, y = (0.1 + 0.7 * np.array(bits, dtype) for bits in ([1, 1, 1, 0, 0], [1, 0, 0, 0, 0]))
    # Fisher's exact test: all but the 120 splits with two ones on each side.
    assert sw.two_sample_test(x, y, divergence=divergence).pvalue == 132 / 252


@pytest.mark.parametrize(
    ("divergence", "error"),
    [
        (sw.SquaredMMD(), 1e-9),
        (sw.SquaredMMD("energy", unbiased=True), 1e-9),
        (sw.SquaredMMD(method=sw.methods.Landmarks(100)), 1e-2),
        (sw.Sliced(slices=AXES), 1e-9),
    ],
)
def test_statistic_counts_the_rows_that_fill_no_bin(divergence, error):
    x, y = np.split(np.random.default_rng(0).normal(size=(1000, 2)) + 1e6, [613])
    result = sw.two_sample_test(x, y + 0.5, divergence=divergence, n_resamples=99, rng=0)
    assert result.statistic == pytest.approx(divergence(x, y + 0.5, rng=0), rel=error)
    assert result.pvalue == 0.01


def test_every_resample_has_the_same_slices():
    result = sw.two_sample_test(X, Y, divergence=sw.Sliced(slices=1), n_resamples=33, rng=0)
    # Random splits repeat, and so must their values.
    assert len(np.unique(result.null_distribution.round(12))) < 30


def test_exact_bin_sums():
    rng = np.random.default_rng(0)
    points, bins = rng.standard_cauchy((1000, 5)), rng.integers(6, size=1000)
    sums = bin_sums.bin_sums(Problem(points, points, sw.Laplace(2), 0), bins, 7, rng, SILENT)
    members = np.eye(7)[bins]
    assert_allclose(sums, members.T @ brute_force.sums(sw.Laplace(2), points, weights=members))


@pytest.mark.parametrize(
    ("kernel", "dim"), [(sw.Gaussian(3), 6), (sw.Energy(), 3), (sw.Laplace(1), 1)]
)
def test_sliced_bin_sums_meet_the_tolerance_on_any_split(kernel, dim, monkeypatch):
    rng, count = np.random.default_rng(0), 22
    points, bins = rng.normal(size=(3000, dim)), np.arange(3000) % (count - 2)
    points[:2] *= 100
    points[bins < 10] += 0.1
    problem = Problem(points, points, kernel, 1e-2)
    exact = bin_sums._exact_sums(kernel.formula(), points, bins, count)
    monkeypatch.setattr(bin_sums.costs, "all_pairs", lambda *_, **__: 1e12)
    sliced = bin_sums._sliced_sums(problem, bins, count, rng, SILENT)
    signs = np.repeat([1.0, -1.0], 10)
    splits = np.pad([signs, *(rng.permutation(signs) for _ in range(50))], ((0, 0), (0, 2)))
    found, truth = (((splits @ sums) * splits).sum(axis=1) for sums in (sliced, exact))
    assert 0 < np.abs(found / truth - 1).mean() < 1e-2


def test_large_samples_are_sliced_and_within_the_tolerance():
    x, y = np.random.default_rng(0).normal(size=(2, 30_000, 4))
    y[:, 0] += 0.1
    result = sw.two_sample_test(x, y, divergence="gaussian", n_resamples=99, rng=0)
    assert result.pvalue == 0.01
    assert result.statistic == pytest.approx(sw.squared_mmd(x, y, tol=1e-3, rng=0), rel=1e-2)
