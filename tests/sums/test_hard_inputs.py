"""Awkward values give the answer of float64 brute force on the stored numbers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import slicewise as sw
from tests import brute_force
from tests.brute_force import assert_contract, checked_sum
from tests.sums.samples import KERNELS, LARGE, METHODS, X, Y, normal, sheet


def _with_rows(x, rows, value):
    changed = x.copy()
    changed[rows] = value
    return changed


CHANGES = {
    "offset": lambda x: x + 1e6,
    "unix times": lambda x: 1.7e9 + 86_400 * x,
    "tiny": lambda x: x * 1e-12,
    "huge": lambda x: x * 1e12,
    "one far point": lambda x: _with_rows(x, 7, 1e6),
    "cauchy": lambda x: x / normal(len(x), 1, seed=9),
    "lognormal": lambda x: np.exp(2 * x),
    "mixed units": lambda x: x * np.geomspace(1e-3, 1e5, x.shape[1]),
    "two clusters": lambda x: 0.1 * x + 1e4 * (np.arange(len(x)) % 2)[:, None],
    "ties": np.round,
    "mostly duplicates": lambda x: _with_rows(x, np.arange(len(x)) % 10 > 0, x[0]),
    "all equal": lambda x: np.full_like(x, 3.7),
    "constant column": lambda x: _with_rows(x.T, 0, 5.0).T,
}
# These differ from plain data by a shift or a unit, which must not cost the fast path.
AS_EASY_AS_BEFORE = ["offset", "unix times", "tiny", "huge", "one far point"]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("change", CHANGES)
def test_small(change, dtype):
    x = CHANGES[change](normal(300, 6)).astype(dtype)
    for name in ("gaussian", "laplace", "energy", "logarithmic"):
        for y in (None, x[:200]):
            sums, report = sw.kernel_sum_with_report(x, y, kernel=KERNELS[name])
            assert sums.dtype == dtype
            truth = brute_force.sums(report.kernel, x, y)
            room = 1e-5 if dtype == np.float32 else 1e-12
            assert_contract(sums, truth, room, report.kernel.nonnegative)


@pytest.mark.parametrize(
    ("dim", "name", "dtype"), [(2, "laplace", np.float64), (6, "gaussian", np.float32)]
)
@pytest.mark.parametrize("change", CHANGES)
def test_large(change, dim, name, dtype):
    x = normal(LARGE, 2) if dim == 2 else sheet(12_000, dim)
    report = checked_sum(CHANGES[change](x).astype(dtype), kernel=name)
    assert report.method != "exact" or change not in AS_EASY_AS_BEFORE


@pytest.mark.parametrize("change", CHANGES)
def test_operator_and_its_gradient(change):
    x, weights = CHANGES[change](normal(250, 6)).astype(np.float32), normal(250, seed=1)
    op = sw.KernelOperator(x, kernel="laplace")
    kernel = op.report.kernel
    assert_contract(op @ weights, brute_force.sums(kernel, x, x, weights), 1e-4)
    slopes = brute_force.gradients(kernel, x, x, weights)
    assert brute_force.relative_error(op.gradient(weights), slopes) < 1e-4


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("change", AS_EASY_AS_BEFORE)
def test_forced_methods(change, method):
    x = CHANGES[change](normal(400, 2)).astype(np.float32)
    sums, report = sw.kernel_sum_with_report(x, method=METHODS[method], rng=0)
    truth = brute_force.sums(report.kernel, x)
    assert brute_force.relative_error(sums, truth) < (0.1 if method == "features" else 2e-3)


def test_known_values():
    squares = np.array([[2, 1, 2], [9, 4, 13], [8, 5, 4], [10, 13, 2]])
    assert_allclose(sw.kernel_sum(X, Y, kernel="energy"), -np.sqrt(squares).sum(axis=1))
    densities = sw.kernel_sum(X, Y, kernel=sw.Gaussian(1.0)) / (3 * 2 * np.pi)
    assert_allclose(np.log(densities), [-2.642113, -4.847386, -4.381532, -3.914334], atol=1e-6)


@pytest.mark.parametrize("count", [200, 7000])
@pytest.mark.parametrize(("dim", "name"), [(2, "gaussian"), (6, "laplace"), (6, "energy")])
def test_targets_far_from_all_sources(dim, name, count):
    checked_sum(normal(count, dim), 25 + normal(count, dim, seed=1), kernel=name)


@pytest.mark.parametrize("name", KERNELS)
def test_one_point(name):
    for y in (None, [[1.0, 2.0]], [[4.0, 6.0]], Y):
        checked_sum([[1.0, 2.0]], y, kernel=KERNELS[name])


@pytest.mark.parametrize("count", [40, 700])
def test_fewer_points_than_dimensions(count):
    checked_sum(normal(count, 3072).astype(np.float32), normal(20, 3072, seed=1).astype(np.float32))


@pytest.mark.parametrize("count", [50, LARGE])
def test_a_flat_array_is_points_on_a_line(count):
    x = normal(count)
    assert_array_equal(sw.kernel_sum(x, rng=0), sw.kernel_sum(x[:, None], rng=0))


@pytest.mark.parametrize("count", [100, 2 * LARGE])
def test_zero_weights_are_the_same_as_dropping_their_rows(count):
    x, y = normal(count, 5), normal(count // 4, 5, seed=1)
    kept = x[:, 0] > 0
    counts = kept * np.random.default_rng(0).integers(1, 1000, count)
    sums, report = sw.kernel_sum_with_report(x, y, counts, rng=0)
    assert report.kernel == sw.kernel_sum_with_report(x[kept], y[:1], counts[kept])[1].kernel
    truth = brute_force.reference(report.kernel, x[kept], y, counts[kept])
    assert_contract(sums, truth, 1e-3, nonnegative=True)


@pytest.mark.parametrize("count", [100, LARGE])
def test_weights_that_are_all_zero_give_zero(count):
    assert not sw.kernel_sum(normal(count, 4), None, np.zeros(count)).any()


@pytest.mark.parametrize(
    "kernel", [sw.Riesz(-0.5), sw.Logarithmic(1.0), sw.Radial(lambda r: 1 / r)]
)
def test_a_singular_kernel_leaves_coincident_pairs_out(kernel):
    sums = sw.kernel_sum([0.0, 0.0, 4.0], kernel=kernel)
    assert_allclose(sums, brute_force.radial(kernel, np.array([4.0])) * [1, 1, 2])


def default_scale(x, y=None):
    return sw.kernel_sum_with_report(x, x[:1] if y is None else y)[1].kernel.scale


def test_the_default_scale_is_the_median_distance():
    assert default_scale(X) == pytest.approx(2)
    x = np.sort(normal(50_000))
    assert default_scale(x) == pytest.approx(0.6745 * np.sqrt(2), rel=0.1)


@pytest.mark.parametrize("count", [30, 50_000])
@pytest.mark.parametrize("factor", [1e-12, 3, 1e12])
def test_the_default_scale_follows_the_data(factor, count):
    x = normal(count, 3)
    assert default_scale(factor * x) == pytest.approx(factor * default_scale(x), rel=1e-12, abs=0)


@pytest.mark.parametrize(("count", "distinct"), [(100, 10), (50_000, 5000), (50_000, 1)])
def test_the_default_scale_ignores_duplicates(count, distinct):
    x = np.zeros((count, 3))
    x[:distinct] = 1e-9 * normal(distinct, 3)
    assert 1e-10 < default_scale(x) < 1e-8


def test_the_default_scale_does_not_depend_on_the_targets():
    assert default_scale(X, Y) == default_scale(X, 100 * Y)
