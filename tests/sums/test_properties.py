"""What must hold for any points, weights and kernel."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_less

import slicewise as sw
from tests import brute_force
from tests.sums.samples import APPROXIMATIONS, KERNELS, normal

# Eighths make ties common, and stay exact under the shifts below.
NUMBERS = st.integers(-80, 80).map(lambda eighths: eighths / 8)
SEEDS = st.integers(0, 2**32 - 1)
SCALED_KERNELS = st.builds(
    lambda kernel, scale: kernel.with_scale(scale),
    st.sampled_from(list(KERNELS.values())),
    st.floats(0.01, 100),
)


@st.composite
def problems(draw, largest_dim=9):
    dim, sources, targets = (draw(st.integers(1, most)) for most in (largest_dim, 60, 20))
    shapes = (sources, dim), (targets, dim), (sources, draw(st.integers(1, 3)))
    return tuple(draw(arrays(np.float64, shape, elements=NUMBERS)) for shape in shapes)


def assert_equal_to_rounding(sums, kernel, x, y, weights):
    matrix = brute_force.matrix(kernel, x, y)
    # A logarithm near its zero is only as exact as its argument.
    sizes = np.abs(matrix) + (0 if kernel.decays else 1)
    assert_array_less(np.abs(sums - matrix @ weights), 1e-10 * sizes @ np.abs(weights) + 1e-290)


@settings(max_examples=40)
@given(problems(), SCALED_KERNELS, st.sampled_from([0, -1e6, 2.0**40]), SEEDS)
def test_sums_match_brute_force_in_any_order_and_at_any_offset(problem, kernel, offset, seed):
    x, y, weights = problem
    order = np.random.default_rng(seed).permutation(len(x))
    sums = sw.kernel_sum(x[order] + offset, y + offset, weights[order], kernel=kernel)
    assert_equal_to_rounding(sums, kernel, x, y, weights)


@settings(max_examples=30)
@given(problems(), SCALED_KERNELS)
def test_the_targets_default_to_the_sources(problem, kernel):
    x, _, weights = problem
    assert_equal_to_rounding(sw.kernel_sum(x, None, weights, kernel=kernel), kernel, x, x, weights)


@settings(max_examples=30)
@given(problems(), st.integers(-100, 100), st.integers(-100, 100))
def test_units_do_not_matter(problem, length_exponent, weight_exponent):
    x, y, weights = problem
    length, unit = 2.0**length_exponent, 2.0**weight_exponent
    sums = sw.kernel_sum(length * x, length * y, unit * weights, kernel="laplace")
    assert_allclose(sums / unit, sw.kernel_sum(x, y, weights, kernel="laplace"), atol=1e-10)


@settings(max_examples=25)
@given(problems(largest_dim=2), st.sampled_from(list(APPROXIMATIONS.values())), SEEDS)
def test_every_approximation_has_a_true_transpose(problem, method, seed):
    x, y, weights = problem
    op = sw.KernelOperator(x, y, kernel=sw.Laplace(5.0), method=method, rng=seed)
    z = normal(len(y), seed=seed)
    room = 1e-5 * np.abs(z).sum() * np.abs(weights).sum()
    assert_allclose(z @ (op @ weights), (op.T @ z) @ weights, rtol=0, atol=room)


@settings(max_examples=25)
@given(SCALED_KERNELS, st.integers(1, 2), st.sampled_from([1e-2, 1e-4]), st.booleans(), SEEDS)
def test_a_fourier_grid_meets_the_tolerance_or_reports_the_miss(kernel, dim, tol, signed, seed):
    x, weights = normal(400, dim, seed=seed), normal(400, seed=seed + 1) if signed else None
    sums, report = sw.kernel_sum_with_report(
        x, None, weights, kernel=kernel, tol=tol, method="fourier", rng=seed
    )
    error = brute_force.relative_error(sums, brute_force.sums(kernel, x, None, weights))
    assert error <= max(tol, 2 * report.error)
