"""What ties F, f and their derivatives together, for every built-in kernel."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import gammaln, kve

from slicewise.kernels import Gaussian, Laplace, Matern, RationalQuadratic
from slicewise.kernels.base import BLOCK
from tests.kernels.catalogue import BUILT_IN, DECAYING, central_difference, mean_over_sphere

every_kernel = pytest.mark.parametrize("kernel", BUILT_IN, ids=repr)
quick = settings(derandomize=True, database=None, deadline=None, max_examples=30)
RADII = np.array([1e-3, 0.3, 1.0, 3.0, 10.0])
EXTREMES = np.array([5e-324, 1e-300, 1e-160, 1e-30, 1e30, 1e160, 1e300, 1.7e308])


@every_kernel
@pytest.mark.parametrize("dim", [2, 5, 200, 783, 3072])
def test_the_mean_of_f_over_the_sphere_is_the_kernel(kernel, dim):
    means = mean_over_sphere(lambda t: kernel.sliced(t, dim), RADII, dim)
    assert_allclose(means, kernel.radial(RADII), rtol=1e-11, atol=1e-11)


@every_kernel
def test_one_dimension_needs_no_slicing(kernel):
    assert_array_equal(kernel.sliced(-RADII, 1), kernel.radial(RADII))
    assert_array_equal(kernel.sliced_derivative(-RADII, 1), -kernel.radial_derivative(RADII))


@every_kernel
def test_three_dimensions_differentiate_once_also_beyond_the_tables(kernel):
    t = np.geomspace(1e-40, 1e40, 801)
    expected = kernel.radial(t) + t * kernel.radial_derivative(t)
    assert_allclose(kernel.sliced(t, 3), expected, rtol=1e-12, atol=1e-12)


@every_kernel
@pytest.mark.parametrize("dim", [3, 783])
def test_two_more_dimensions_add_a_derivative(kernel, dim):
    t = np.geomspace(1e-20, 1e12, 801)
    expected = kernel.sliced(t, dim) + t * kernel.sliced_derivative(t, dim) / dim
    assert_allclose(kernel.sliced(t, dim + 2), expected, rtol=1e-11, atol=1e-11)


@every_kernel
def test_derivatives_match_differences(kernel):
    expected = central_difference(kernel.radial, RADII)
    assert_allclose(kernel.radial_derivative(RADII), expected, rtol=1e-6, atol=1e-6)
    expected = central_difference(lambda t: kernel.sliced(t, 5), RADII)
    assert_allclose(kernel.sliced_derivative(RADII, 5), expected, rtol=1e-6, atol=1e-6)


def test_slopes_keep_their_digits_at_tiny_gaps():
    t = np.geomspace(1e-200, 1e-12, 50)
    assert_allclose(Gaussian(1).sliced_derivative(t, 16), -16 * t, rtol=1e-6)
    assert_allclose(Laplace(1).sliced_derivative(t, 3), -2, rtol=1e-11)


@every_kernel
@pytest.mark.parametrize("dim", [1, 5])
def test_coincident_points(kernel, dim):
    assert kernel.sliced(0.0, dim) == kernel.radial(0.0) == kernel.formula().at_zero
    assert kernel.sliced_derivative(0.0, dim) == 0
    if kernel.singular:
        assert kernel.radial(0.0) == 0
        assert abs(kernel.radial(1e-300)) > 600


@every_kernel
@pytest.mark.parametrize("scale", [1e-150, 1.0, 1e150])
def test_extreme_arguments_give_no_nan_and_no_warning(kernel, scale):
    kernel = kernel.with_scale(scale)
    with np.errstate(all="raise"):
        for dim in (1, 5):
            values = kernel.sliced(EXTREMES, dim)
            assert not np.isnan([values, kernel.sliced_derivative(EXTREMES, dim)]).any()
            assert not kernel.decays or np.abs(values).max() <= 1 + 1e-12


@pytest.mark.parametrize("kernel", DECAYING, ids=repr)
def test_reach(kernel):
    assert (np.diff(kernel.radial(np.geomspace(1e-3, 1e4, 300))) <= 0).all()
    for level in (0.5, 1e-3, 1e-16, 1e-200, 1e-320):
        reach = kernel.reach(level)
        if reach < math.inf:
            assert kernel.radial(reach) < level
            assert kernel.radial(reach / 2) > level or reach < 0.01
        else:
            assert kernel.radial(1e300) > level
    assert kernel.reach(0.0) == math.inf
    assert 0 <= kernel.reach(2.0) < 0.01


@pytest.mark.parametrize("nu", [0.01, 0.5, 1, 2.000001, 7.3, 30.5, 100])
def test_matern_is_the_bessel_function_into_the_far_tail(nu):
    u = np.geomspace(1, 700, 40)
    logs = math.log(2) + nu * np.log(u / 2) + np.log(kve(nu, u)) - u - gammaln(nu)
    assert_allclose(Matern(nu, math.sqrt(2 * nu)).radial(u), np.exp(logs), rtol=1e-12)


def test_shapes_and_types_of_arguments():
    t = np.linspace(-3, 3, 6 * BLOCK + 6, dtype=np.float32).reshape(3, -1).T
    values = Laplace(1).sliced(t, 3)
    assert (values.shape, values.dtype) == (t.shape, np.float64)
    gaps = np.abs(t.astype(np.float64))
    assert_allclose(values, (1 - gaps) * np.exp(-gaps), atol=1e-12)
    assert Laplace(1).sliced([], 3).shape == (0,)


@quick
@given(st.sampled_from(BUILT_IN), st.floats(-100, 100), st.floats(1e-6, 1e3))
def test_scaling_and_symmetry(kernel, exponent, t):
    assert kernel.sliced(-t, 5) == kernel.sliced(t, 5)
    assert kernel.sliced_derivative(-t, 5) == -kernel.sliced_derivative(t, 5)
    if hasattr(kernel, "scale"):
        factor = 2.0 ** round(exponent)
        scaled = kernel.with_scale(factor * kernel.scale)
        assert scaled.sliced(factor * t, 5) == kernel.sliced(t, 5)
        assert factor * scaled.sliced_derivative(factor * t, 5) == kernel.sliced_derivative(t, 5)


@quick
@given(st.sampled_from([Matern, RationalQuadratic]), st.floats(-2, 2), st.floats(0.31, 5))
def test_any_shape_parameter_in_any_dimension(family, log_shape, log_dim):
    kernel, dim = family(10**log_shape, 1.0), round(10**log_dim)
    means = mean_over_sphere(lambda t: kernel.sliced(t, dim), RADII, dim)
    assert_allclose(means, kernel.radial(RADII), atol=1e-11)
