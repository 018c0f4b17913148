import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import slicewise as sw
from slicewise._backends.cpu import pairs
from slicewise._backends.cpu.pairs import nearest_source
from slicewise._backends.primitives import means_and_gradients, pair_matrix, pair_sums
from slicewise._backends.torch import blocks
from slicewise._core.devices import to_host
from slicewise._core.inputs import on_both
from slicewise.kernels.formula import DISTANCE
from tests import brute_force
from tests.sums.samples import normal

ROUNDING = {np.float32: 2e-5, np.float64: 1e-12}
DTYPES = pytest.mark.parametrize("dtype", ROUNDING)
# Around the ends of vectors and of leaves.
COUNTS = st.sampled_from([1, 2, 7, 8, 9, 15, 16, 17, 47, 48, 49, 97])


@settings(max_examples=60)
@given(COUNTS, COUNTS, st.integers(1, 35), st.integers(1, 4), st.sampled_from(list(ROUNDING)))
def test_sums_and_gradients_of_any_shape(place, sources, targets, dim, columns, dtype):
    x, y = normal(sources, dim).astype(dtype), normal(targets, dim, seed=1).astype(dtype)
    weights, kernel = np.abs(normal(sources, columns, seed=2)), sw.Laplace(3.0)
    sums = pair_sums(kernel.formula(), place(x), place(y), weights)
    assert_allclose(sums, brute_force.sums(kernel, x, y, weights), ROUNDING[dtype])
    slopes = to_host(pair_sums(kernel.slope_formula(), place(x), place(y), weights, gradient=True))
    truth = brute_force.gradients(kernel, x, y, weights)
    assert_allclose(slopes, truth, rtol=0, atol=ROUNDING[dtype] * weights.sum())


@DTYPES
@pytest.mark.parametrize("kernel", [sw.Energy(), sw.Radial(lambda r: -r)], ids=["built in", "own"])
@pytest.mark.parametrize("symmetric", [False, True])
def test_work_cut_into_many_jobs(symmetric, kernel, dtype, monkeypatch, place):
    monkeypatch.setattr(pairs, "LEAST_JOB", 1e5)
    monkeypatch.setattr(blocks, "BLOCK_ENTRIES", 40_000)
    x, weights = normal(601, 7).astype(dtype), np.abs(normal(601, 3, seed=1))
    y = x if symmetric else normal(333, 7, seed=2).astype(dtype)
    sums = pair_sums(kernel.formula(), *on_both(place, x, y), weights)
    assert_allclose(sums, brute_force.sums(kernel, x, y, weights), ROUNDING[dtype])


@DTYPES
@pytest.mark.parametrize("dim", [2, 5, 300])
def test_distances_within_distant_clusters_do_not_cancel(dim, dtype, place):
    x = (0.01 * normal(120, dim) + 1e4 * (np.arange(120) % 3)[:, None]).astype(dtype)
    x[1] = x[100]
    assert_allclose(
        to_host(pair_matrix(DISTANCE, place(x), place(x))), cdist(x, x), 5 * ROUNDING[dtype]
    )


def test_a_million_float32_terms_lose_no_digits(place):
    x, y = np.zeros((10**6, 1), np.float32), np.full((1, 1), 0.1, np.float32)
    assert_allclose(pair_sums(DISTANCE, place(x), place(y), np.ones((10**6, 1))), 1e5, rtol=1e-6)


@DTYPES
def test_nearest_sources(dtype, place):
    x, y = normal(130, 6).astype(dtype), normal(75, 6, seed=1).astype(dtype)
    squares, nearest = cdist(y, x, "sqeuclidean"), np.full(75, 1.0)
    pair_sums(DISTANCE, place(x), place(y), np.ones((130, 1)), nearest=nearest)
    assert_allclose(nearest, np.minimum(squares.min(axis=1), 1), 5 * ROUNDING[dtype])
    assert_array_equal(nearest_source(x, y), squares.argmin(axis=1))


@DTYPES
@pytest.mark.parametrize("gap", [3, 30, 1e4])
@pytest.mark.parametrize(
    "kernel", [sw.Gaussian(3.0), sw.Laplace(3.0), sw.Matern(1.5, 3.0)], ids=repr
)
def test_sums_and_gradients_in_clusters_do_not_cancel(kernel, gap, dtype, place, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_ENTRIES", 4000)
    x = (normal(100, 6) + gap * (np.arange(100) % 3)[:, None]).astype(dtype)
    x[1], x[2] = x[91], np.nextafter(x[92], np.inf)
    points, weights = (place(x), place(x)), np.abs(normal(100, 2))
    sums = pair_sums(kernel.formula(), *points, weights)
    assert_allclose(sums, brute_force.sums(kernel, x, x, weights), ROUNDING[dtype])
    slopes = to_host(pair_sums(kernel.slope_formula(), *points, weights, gradient=True))
    truth = brute_force.gradients(kernel, x, x, weights)
    assert_allclose(slopes, truth, rtol=0, atol=ROUNDING[dtype] * np.abs(truth).max())


@DTYPES
@pytest.mark.parametrize(("dim", "columns"), [(3, 1), (16, 17), (33, 2), (70, 1), (130, 1)])
def test_wide_points_and_many_columns(dim, columns, dtype, place):
    x, y = normal(70, dim).astype(dtype), normal(131, dim, seed=1).astype(dtype)
    kernel, weights = sw.Gaussian(dim**0.5), np.abs(normal(70, columns))
    sums = pair_sums(kernel.formula(), place(x), place(y), weights)
    assert_allclose(sums, brute_force.sums(kernel, x, y, weights), ROUNDING[dtype])
    slopes = pair_sums(kernel.slope_formula(), place(x), place(y), weights[:, :2], gradient=True)
    truth = brute_force.gradients(kernel, x, y, weights[:, :2])
    assert_allclose(to_host(slopes), truth, rtol=0, atol=ROUNDING[dtype] * np.abs(truth).max())


@DTYPES
@pytest.mark.parametrize("wanted", [(0,), (1,), (0, 1)])
def test_means_with_gradients(wanted, dtype, place):
    pooled, kernel, sides = normal(90, 5).astype(dtype), sw.Laplace(2.0), np.arange(90) >= 40
    shares = np.abs(normal(90, 1, seed=1)) * (sides[:, None] == [False, True])
    shares /= shares.sum(axis=0)
    masses, pulls = shares.sum(axis=1), [normal(90) if side in wanted else None for side in (0, 1)]
    formulas = kernel.formula(), kernel.slope_formula()
    means = means_and_gradients(formulas, place(pooled), 40, masses, pulls)
    fields = brute_force.sums(kernel, pooled, pooled, shares)
    table, room = shares.T @ fields, ROUNDING[dtype]
    assert_allclose([*means.within, means.between], [*np.diag(table), table[0, 1]], room)
    assert_allclose(means.field, fields[:, wanted[0]], room)
    for side in wanted:
        rows = sides == side
        truth = brute_force.gradients(kernel, pooled, pooled[rows], pulls[side])
        assert_allclose(to_host(means.gradients[side]), 2 * masses[rows, None] * truth, 0, room)
