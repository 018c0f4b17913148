"""Each forced method against brute force."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import slicewise as sw
from slicewise.methods import Fourier, Landmarks, RandomFeatures, Slicing
from tests import brute_force
from tests.brute_force import relative_error
from tests.sums.samples import APPROXIMATIONS, KERNELS, METHODS, POSITIVE_DEFINITE, normal


def problem(dim):
    weights = np.random.default_rng(2).random((300, 2))
    return normal(300, dim), 0.3 + normal(200, dim, seed=1), weights


def scaled(name, dim):
    return KERNELS[name].with_scale(np.sqrt(dim))


def error(method, kernel, dim, seed=0):
    x, y, weights = problem(dim)
    sums = sw.kernel_sum(x, y, weights, kernel=kernel, method=method, rng=seed)
    return relative_error(sums, brute_force.sums(kernel, x, y, weights))


@pytest.mark.parametrize("dim", [1, 3, 17])
@pytest.mark.parametrize(("dtype", "room"), [(np.float32, 1e-5), (np.float64, 1e-12)])
@pytest.mark.parametrize("name", KERNELS)
def test_exact(name, dtype, room, dim):
    x, y, weights = (array.astype(dtype) for array in problem(dim))
    sums = sw.kernel_sum(x, y, weights, kernel=scaled(name, dim), method="exact")
    assert relative_error(sums, brute_force.sums(scaled(name, dim), x, y, weights)) < room


@pytest.mark.parametrize("dim", [1, 2, 6])
@pytest.mark.parametrize("family", [sw.Gaussian, sw.Laplace])
def test_exact_sums_of_narrow_kernels_are_right_in_the_tails(family, dim):
    x, y = (normal(6000, dim, seed=seed) * 0.2 ** np.arange(dim) for seed in (0, 1))
    y[::2] *= 3
    rows = np.arange(0, 6000, 75)
    sums = sw.kernel_sum(x, y, kernel=family(0.005), method="exact")
    assert_allclose(sums[rows], brute_force.sums(family(0.005), x, y[rows]), 1e-9, 1e-290)


@pytest.mark.parametrize("offset", [0, 1.7e9])
def test_the_energy_kernel_on_a_line_is_exact_at_any_size(offset):
    x, y = offset + np.round(normal(200_000), 2), offset + np.round(3 * normal(200_000, seed=1), 2)
    weights = normal(200_000, 2, seed=2)
    op = sw.KernelOperator(x, y, kernel="energy")
    assert op.report.method == "exact"
    assert_allclose((op @ weights)[:8], brute_force.sums(sw.Energy(), x, y[:8], weights), 1e-9)
    assert_allclose(op.gradient(weights)[:8, :, 0], np.sign(x - y[:8, None]) @ weights, 1e-9)


@pytest.mark.parametrize("landmarks", [0, 48])
@pytest.mark.parametrize("dim", [1, 2, 3, 16, 200])
@pytest.mark.parametrize("name", KERNELS)
def test_slicing(name, dim, landmarks):
    assert error(Slicing(400, landmarks=landmarks), scaled(name, dim), dim) < 0.04


@pytest.mark.parametrize("rule", ["iid", "orthogonal", "sobol", "halton", "distance", "design"])
def test_slicing_converges_with_every_rule(rule):
    few, many = (
        np.mean([error(Slicing(count, directions=rule), sw.Energy(), 3, s) for s in range(4)])
        for count in (8, 512)
    )
    assert many < few / 3


UNBIASED = [
    Slicing(4, directions="iid"),
    Slicing(4),
    Slicing(4, landmarks=8),
    *(RandomFeatures(16, sampling=sampling) for sampling in ("iid", "orthogonal", "sobol")),
]


@pytest.mark.parametrize("method", UNBIASED, ids=str)
def test_the_mean_of_many_draws_is_the_true_sum(method):
    x, y, kernel = normal(40, 5), normal(6, 5, seed=1), sw.Laplace(2.0)
    draws = np.array([sw.kernel_sum(x, y, kernel=kernel, method=method, rng=s) for s in range(120)])
    standard_errors = draws.std(axis=0) / np.sqrt(len(draws))
    assert (np.abs(draws.mean(axis=0) - brute_force.sums(kernel, x, y)) < 4 * standard_errors).all()


@pytest.mark.parametrize("name", ["gaussian", "laplace", "energy"])
def test_landmarks_improve_slicing(name):
    kernel = scaled(name, 16)
    assert error(Slicing(32, landmarks=96), kernel, 16) < error(Slicing(32), kernel, 16) / 1.5


@pytest.mark.parametrize("name", KERNELS)
def test_landmarks_converge(name):
    few, many = (error(Landmarks(count), scaled(name, 4), 4) for count in (10, 160))
    assert many < min(few / 2, 0.05)


def test_landmarks_are_no_more_than_the_distinct_points():
    x = np.repeat(normal(5, 3), 20, axis=0)
    sums, report = sw.kernel_sum_with_report(x, method=Landmarks(500), rng=0)
    assert report.sizes == {"landmarks": 5}
    assert_allclose(sums, brute_force.sums(report.kernel, x), rtol=1e-9)


@pytest.mark.parametrize(("dim", "tol"), [(1, 1e-8), (2, 1e-5), (3, 1e-3)])
@pytest.mark.parametrize("name", KERNELS)
def test_fourier_meets_the_tolerance(name, dim, tol):
    options = {"kernel": scaled(name, dim), "tol": tol, "method": Fourier()}
    assert brute_force.checked_sum(*problem(dim), **options).method == "fourier"


def test_fourier_refuses_four_dimensions():
    with pytest.raises(sw.InputError, match=r"at most 3 dimensions.* have 4"):
        sw.kernel_sum(normal(10, 4), method="fourier")


@pytest.mark.parametrize("sampling", ["iid", "orthogonal", "sobol"])
@pytest.mark.parametrize("name", POSITIVE_DEFINITE)
def test_random_features_converge(name, sampling):
    few, many = (
        error(RandomFeatures(n, sampling=sampling), scaled(name, 5), 5) for n in (16, 4096)
    )
    assert many < min(few / 3, 0.04)


@pytest.mark.parametrize(
    "kernel",
    [*(k for name, k in KERNELS.items() if name not in POSITIVE_DEFINITE), sw.Radial(np.cos)],
    ids=lambda kernel: type(kernel).__name__,
)
def test_random_features_refuse_kernels_that_are_not_positive_definite(kernel):
    with pytest.raises(sw.InputError, match="positive definite"):
        sw.kernel_sum(normal(10, 3), kernel=kernel, method="features")


@pytest.mark.parametrize("method", ["exact", "slicing", "both", "landmarks", "fourier"])
def test_own_function(method):
    assert error(METHODS[method], sw.Radial(lambda r: 1 / (1 + r**2 / 4)), 3) < 2e-3


@pytest.mark.parametrize(
    "function", [lambda r: (r < 4) * 1.0, lambda r: 1 / r], ids=["step", "pole"]
)
def test_a_function_without_a_good_sliced_form_is_not_sliced(function):
    with pytest.raises(sw.InputError, match="no good sliced form"):
        sw.kernel_sum(normal(50, 16), kernel=sw.Radial(function), method="slicing")


@pytest.mark.parametrize("method", ["slicing", "both", "landmarks", "fourier"])
@pytest.mark.parametrize("kernel", [sw.Logarithmic(1.0), sw.Riesz(-0.4)], ids=str)
@pytest.mark.parametrize("copies", [1, 100, 280])
def test_singular_kernels_leave_coincident_pairs_out(copies, kernel, method):
    x = normal(300, 3)
    x[:copies] = x[0]
    sums = sw.kernel_sum(x, kernel=kernel, method=METHODS[method], rng=0)
    assert relative_error(sums, brute_force.sums(kernel, x)) < 0.1


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("sources", "targets"), [(1, 1), (2, 5), (1, 100), (100, 1)])
def test_a_handful_of_points(sources, targets, method):
    x, y, kernel = normal(sources, 2), normal(targets, 2, seed=1), sw.Gaussian(2.0)
    sums = sw.kernel_sum(x, y, kernel=kernel, method=METHODS[method], rng=0)
    assert relative_error(sums, brute_force.sums(kernel, x, y)) < 0.1


@pytest.mark.parametrize("name", sw.methods.METHODS)
def test_a_method_is_obeyed_even_where_exact_is_faster(name):
    assert sw.kernel_sum_with_report(normal(50, 2), method=name, rng=0)[1].method == name


@pytest.mark.parametrize("method", ["slicing", "both", "landmarks", "features"])
def test_a_large_error_is_reported(method):
    x, kernel = normal(600, 16), sw.Gaussian(1.5)
    sums, report = sw.kernel_sum_with_report(x, kernel=kernel, method=APPROXIMATIONS[method], rng=0)
    true_error = relative_error(sums, brute_force.sums(kernel, x))
    assert true_error > 0.01
    assert true_error / 1.5 < report.error < 1.5 * true_error


def test_the_reported_error_counts_a_far_point():
    x = normal(1000, 2)
    x[0] = 1e6
    sums, report = sw.kernel_sum_with_report(x, kernel="energy", method=Landmarks(32), rng=0)
    assert relative_error(sums, brute_force.sums(sw.Energy(), x)) < 3 * report.error
