import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import slicewise as sw
from slicewise._backends.cpu import pairs
from slicewise._backends.cpu.pairs import nearest_source, pair_matrix, pair_sums
from slicewise.kernels.formula import DISTANCE
from tests import brute_force
from tests.sums.samples import normal

ROUNDING = {np.float32: 2e-5, np.float64: 1e-12}
DTYPES = pytest.mark.parametrize("dtype", ROUNDING)
# Around the ends of vectors and of leaves.
COUNTS = st.sampled_from([1, 2, 7, 8, 9, 15, 16, 17, 47, 48, 49, 97])


@settings(max_examples=60)
@given(COUNTS, COUNTS, st.integers(1, 35), st.integers(1, 4), st.sampled_from(list(ROUNDING)))
def test_sums_and_gradients_of_any_shape(sources, targets, dim, columns, dtype):
    x, y = normal(sources, dim).astype(dtype), normal(targets, dim, seed=1).astype(dtype)
    weights, kernel = np.abs(normal(sources, columns, seed=2)), sw.Laplace(3.0)
    sums = pair_sums(kernel.formula(), x, y, weights)
    assert_allclose(sums, brute_force.sums(kernel, x, y, weights), ROUNDING[dtype])
    slopes = pair_sums(kernel.slope_formula(), x, y, weights, gradient=True)
    truth = brute_force.gradients(kernel, x, y, weights)
    assert_allclose(slopes, truth, rtol=0, atol=ROUNDING[dtype] * weights.sum())


@DTYPES
@pytest.mark.parametrize("kernel", [sw.Energy(), sw.Radial(lambda r: -r)], ids=["built in", "own"])
@pytest.mark.parametrize("symmetric", [False, True])
def test_work_cut_into_many_jobs(symmetric, kernel, dtype, monkeypatch):
    monkeypatch.setattr(pairs, "LEAST_JOB", 1e5)
    x, weights = normal(601, 7).astype(dtype), np.abs(normal(601, 3, seed=1))
    y = x if symmetric else normal(333, 7, seed=2).astype(dtype)
    sums = pair_sums(kernel.formula(), x, y, weights)
    assert_allclose(sums, brute_force.sums(kernel, x, y, weights), ROUNDING[dtype])


@DTYPES
@pytest.mark.parametrize("dim", [2, 5, 300])
def test_distances_within_distant_clusters_do_not_cancel(dim, dtype):
    x = (0.01 * normal(120, dim) + 1e4 * (np.arange(120) % 3)[:, None]).astype(dtype)
    x[1] = x[100]
    assert_allclose(pair_matrix(DISTANCE, x, x), cdist(x, x), 5 * ROUNDING[dtype])


def test_a_million_float32_terms_lose_no_digits():
    x, y = np.zeros((10**6, 1), np.float32), np.full((1, 1), 0.1, np.float32)
    assert_allclose(pair_sums(DISTANCE, x, y, np.ones((10**6, 1))), 1e5, rtol=1e-6)


@DTYPES
def test_nearest_sources(dtype):
    x, y = normal(130, 6).astype(dtype), normal(75, 6, seed=1).astype(dtype)
    squares, nearest = cdist(y, x, "sqeuclidean"), np.full(75, 1.0)
    pair_sums(DISTANCE, x, y, np.ones((130, 1)), nearest=nearest)
    assert_allclose(nearest, np.minimum(squares.min(axis=1), 1), 5 * ROUNDING[dtype])
    assert_array_equal(nearest_source(x, y), squares.argmin(axis=1))
