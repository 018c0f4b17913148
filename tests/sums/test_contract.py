"""The accuracy contract of method="auto", over kernels, dimensions, tolerances and bandwidths."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import slicewise as sw
from slicewise.sums import planner
from tests import brute_force
from tests.brute_force import assert_contract, checked_sum, nonnegative_columns, reference
from tests.sums.samples import KERNELS, LARGE, letters, normal, sheet

TOLERANCES = (1e-2, 1e-3, 1e-4)
DIMENSIONS = (1, 2, 3, 16, 50, 784)


def points(dim, factor=1):
    count = factor * {50: 8000, 784: 3500}.get(dim, LARGE)
    if dim == 16:
        return letters()[:count]
    return normal(count, dim) if dim <= 3 else sheet(count, dim)


# Half of the table: each kernel meets three dimensions, and each tolerance in one of them.
SWEEP = [
    (name, dim, TOLERANCES[(row // 2 + column // 2) % 3])
    for row, name in enumerate(KERNELS)
    for column, dim in enumerate(DIMENSIONS)
    if (row + column) % 2 == 0
]
# Sorting is exact and faster than any grid.
MAY_BE_EXACT = {("energy", 1)}


@pytest.mark.parametrize(("name", "dim", "tol"), SWEEP)
def test_every_kernel(name, dim, tol):
    # The exact near field of a singular kernel takes more points to pay for.
    x = points(dim, 2 if KERNELS[name].singular and dim >= 3 else 1)
    weights = np.column_stack([np.ones(len(x)), normal(len(x), seed=1)])
    kernel = KERNELS[name].with_scale(brute_force.median_distance(x))
    truth, methods = reference(kernel, x, None, weights), set()
    for column, asked in dict.fromkeys([(0, 1e-2), (0, tol), (1, tol)]):
        w = weights[:, column]
        sums, report = sw.kernel_sum_with_report(x, None, w, kernel=kernel, tol=asked, rng=0)
        assert_contract(sums, truth[:, column], asked, nonnegative_columns(kernel, w))
        assert report.error <= asked
        methods.add(report.method)
    assert methods != {"exact"} or (name, dim) in MAY_BE_EXACT


@pytest.mark.parametrize("tol", TOLERANCES)
@pytest.mark.parametrize(("dim", "family"), [(2, "gaussian"), (2, "laplace"), (16, "gaussian")])
def test_signed_weights_are_approximated_too(dim, family, tol):
    x = normal(LARGE, dim) if dim == 2 else sheet(LARGE, dim)
    assert checked_sum(x, None, normal(LARGE, seed=5), kernel=family, tol=tol).method != "exact"


def test_slices_take_over_where_landmarks_end(monkeypatch):
    # Otherwise that happens only at sizes that no test can afford.
    monkeypatch.setattr(planner, "MOST_LANDMARKS", 48)
    x = letters().copy()
    x[:3] *= 5
    assert checked_sum(x, kernel="laplace", tol=2.5e-3).method == "slicing"


@pytest.mark.parametrize("factor", [0.01, 0.1, 100])
@pytest.mark.parametrize("family", [sw.Gaussian, sw.Laplace])
@pytest.mark.parametrize("dim", [2, 16])
def test_bandwidths(dim, family, factor):
    x = points(dim).astype(np.float32)
    report = checked_sum(x, kernel=family(factor * brute_force.median_distance(x)))
    assert factor < 1 or report.method != "exact"


@pytest.mark.parametrize("dim", [2, 8])
@pytest.mark.parametrize(("sources", "targets"), [(2500, 30_000), (30_000, 2500)])
def test_samples_of_unequal_size(sources, targets, dim):
    x, y = normal(sources, dim), 0.5 + normal(targets, dim, seed=1)
    assert checked_sum(x, y, kernel="matern", tol=1e-2).method != "exact"


@pytest.mark.parametrize(("sources", "targets"), [(3, 300_000), (300_000, 3)])
def test_one_sample_is_tiny(sources, targets):
    checked_sum(normal(sources, 3), normal(targets, 3, seed=1), kernel=sw.Laplace(1.0))


@pytest.mark.parametrize("dim", [2, 6])
def test_each_column_of_weights_meets_the_tolerance_by_itself(dim):
    x = sheet(LARGE, dim) if dim > 3 else normal(LARGE, dim)
    columns = [np.full(LARGE, 1e20), 1e-20 * normal(LARGE, seed=3), x[:, 0] > 0, np.zeros(LARGE)]
    assert checked_sum(x, None, np.column_stack(columns), tol=1e-2).method != "exact"


@pytest.mark.parametrize("dim", [2, 8])
@pytest.mark.parametrize(
    "function",
    [lambda r: 1 / (1 + r**2 / 9), lambda r: (r < 2) * 1.0, lambda r: np.cos(r)],
    ids=["smooth", "step", "oscillating"],
)
def test_own_function(function, dim):
    checked_sum(normal(3000, dim), kernel=sw.Radial(function), tol=1e-2)


def test_float32_points_meet_a_tolerance_below_their_own_rounding():
    x = normal(LARGE, 2).astype(np.float32)
    checked_sum(x, None, normal(LARGE, seed=1), tol=2e-7)


@pytest.mark.parametrize("tol", [0, 1e-3])
def test_float32_sums_that_cancel(tol):
    x, halves = normal(1000, 8).astype(np.float32), np.repeat([1.0, -1.0], 500)
    sums = sw.kernel_sum(x, None, halves, kernel=sw.Gaussian(400.0), tol=tol)
    assert_contract(sums, brute_force.sums(sw.Gaussian(400.0), x, None, halves), 1e-3)


def test_float32_terms_that_underflow():
    x, weights = 1e-6 * normal(1000, 8).astype(np.float32), np.full(1000, 1e30)
    checked_sum(x, None, weights, kernel=sw.Riesz(8))


def test_float32_terms_that_overflow():
    x, weights = 1e6 * normal(1000, 8).astype(np.float32), np.full(1000, 1e-30)
    checked_sum(x, None, weights, kernel=sw.Riesz(8))


@pytest.mark.parametrize("name", KERNELS)
def test_small_problems_are_exact(name):
    x, y, weights = normal(100, 5), normal(70, 5, seed=1), normal(100, 2, seed=2)
    sums, report = sw.kernel_sum_with_report(x, y, weights, kernel=KERNELS[name], tol=0.1)
    assert (report.method, report.error, str(report)) == ("exact", 0, "exact")
    assert_allclose(sums, brute_force.sums(report.kernel, x, y, weights), atol=1e-11)


@pytest.mark.parametrize("method", ["auto", *sw.methods.METHODS])
def test_tolerance_zero_is_always_exact(method):
    x = normal(300, 2)
    sums, report = sw.kernel_sum_with_report(x, tol=0, method=method)
    assert report.method == "exact"
    assert_allclose(sums, brute_force.sums(report.kernel, x), rtol=1e-12)


def test_the_report_tells_the_size_of_the_error():
    x = letters()[:LARGE]
    sums, report = sw.kernel_sum_with_report(x, kernel="energy", tol=1e-2, rng=0)
    true_error = brute_force.relative_error(sums, reference(sw.Energy(), x))
    assert true_error / 2 < report.error < 2 * true_error
    assert str(report).startswith(report.method)
    assert f"{report.error:.1e}" in str(report)
