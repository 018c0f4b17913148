"""Kernels from the caller's own function."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from slicewise._core.errors import InputError
from slicewise.kernels import Energy, Gaussian, Laplace, Multiquadric, Radial, RationalQuadratic
from slicewise.kernels.fitting import MISFIT_LIMIT
from tests.kernels.catalogue import central_difference, mean_over_sphere

RADII = np.linspace(0, 3, 19)
BROAD = [Gaussian(1), Laplace(1), RationalQuadratic(1, 1), Multiquadric(1), Energy()]
NARROW = [Gaussian(0.03), Laplace(0.03)]


def slice_deviation(kernel, dim):
    # Close enough together to resolve the narrow kernels.
    radii = (np.arange(50) + 0.5) * 0.06
    squares = mean_over_sphere(lambda t: kernel.sliced(t, dim) ** 2, radii, dim)
    return np.sqrt(np.mean(squares - kernel.radial(radii) ** 2))


@pytest.mark.parametrize("dim", [2, 16, 784])
@pytest.mark.parametrize("known", BROAD + NARROW, ids=repr)
def test_the_fit_is_as_good_as_it_says(known, dim):
    fitted = Radial(known.radial).sliceable(dim, 3.0)
    assert fitted.misfit < (1e-5 if known in BROAD else MISFIT_LIMIT)
    assert_array_equal(fitted.radial(RADII), known.radial(RADII))
    size = np.abs(known.radial(RADII)).max()
    means = mean_over_sphere(lambda t: fitted.sliced(t, dim), RADII, dim)
    assert_allclose(means, known.radial(RADII), atol=1.1 * size * fitted.misfit, rtol=0)
    # A mixture of a few Gaussians has an f of its own, with more variance than the exact one.
    assert fitted.deviation * size == pytest.approx(
        slice_deviation(known if known in BROAD else fitted, dim), rel=0.15
    )


@pytest.mark.parametrize("known", [Laplace(1), Gaussian(0.03)], ids=repr)
def test_the_fitted_derivative(known):
    fitted = Radial(known.radial).fit(16, 3.0)
    t = np.array([-0.5, -0.01, 0.02, 0.3])
    expected = central_difference(lambda gaps: fitted.sliced(gaps, 16), t)
    assert_allclose(fitted.sliced_derivative(t, 16), expected, rtol=1e-6, atol=1e-7)
    assert np.isfinite(fitted.sliced([0, 1e-320, 1e308], 16)).all()


@pytest.mark.parametrize("factor", [1e-120, 1e120])
def test_the_fit_has_no_units(factor):
    fitted = Radial(lambda r: factor * np.exp(-r / factor)).sliceable(16, 3 * factor)
    plain = Radial(lambda r: np.exp(-r)).sliceable(16, 3)
    assert_allclose(fitted.sliced(factor * RADII, 16) / factor, plain.sliced(RADII, 16), atol=1e-9)


def test_few_slices_trade_bias_for_variance_within_the_limit():
    few, many = (Radial(np.cos).sliceable(16, 3.0, count=count) for count in (100, 10**8))
    assert many.misfit < few.misfit <= MISFIT_LIMIT
    assert few.deviation < many.deviation


@pytest.mark.parametrize("dim", [16, 784])
@pytest.mark.parametrize(
    "function", [lambda r: r < 1.5, lambda r: np.maximum(0, 1 - r / 2), lambda r: np.cos(9 * r)]
)
def test_a_poor_fit_is_not_sliced(function, dim):
    kernel = Radial(function)
    assert kernel.sliceable(dim, 3.0) is None
    assert not kernel.fit(dim, 3.0).good
    assert kernel.sliceable(1, 3.0) is kernel


def test_degenerate_fits():
    assert Radial(np.cos).sliceable(3, 0.0) is None
    assert not Radial(np.zeros_like).sliceable(3, 1.0).sliced(RADII, 3).any()


def test_slicing_needs_a_fit_for_that_dimension():
    for kernel in (Radial(np.cos), Radial(np.cos).fit(2, 1.0)):
        assert kernel.sliced(-1.0, 1) == np.cos(1.0)
        for method in (kernel.sliced, kernel.sliced_derivative):
            with pytest.raises(InputError, match=r"fit\(3, radius\)"):
                method(RADII, 3)


def test_derivatives():
    assert_allclose(Radial(np.cos).radial_derivative(RADII), -np.sin(RADII), atol=1e-9)
    assert np.isfinite(Radial(np.cos).radial_derivative([5e-324, np.finfo(float).max])).all()
    given = Radial(np.exp, derivative=np.exp)
    assert_array_equal(given.radial_derivative([0.0, 1.0]), [0, np.exp(1)])


@pytest.mark.parametrize("function", [lambda r: 1 / r, np.log, np.vectorize(math.log)])
def test_singular_functions_leave_coincident_pairs_out(function):
    kernel, squares = Radial(function), np.array([[0, 4]], dtype=np.float32)
    assert kernel.singular
    assert_allclose(kernel.formula().function(squares), [[0, function(2.0)]])
    assert_allclose(kernel.slope_formula().function(squares)[0, 0], 0)
    assert kernel.sliceable(3, 1.0) is None
    with pytest.raises(InputError, match="not finite at 0"):
        kernel.fit(3, 1.0)


def test_a_function_may_overwrite_its_argument():
    r = RADII.copy()
    assert_allclose(Radial(lambda r: np.cos(r, out=r)).radial(r), np.cos(RADII))
    assert_array_equal(r, RADII)


def test_equality_follows_the_function():
    polynomial = np.polynomial.Polynomial([1, 0, 2])
    assert len({Radial(polynomial), Radial(polynomial), Radial(np.cos), Radial(np.cos)}) == 2
    assert Radial(np.cos) != Radial(np.cos).fit(2, 1.0)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda r: np.sqrt(1 - r), "nan at distance 1.16"),
        (lambda r: 1.0, r"shape \(\)"),
        (lambda r: r[:, None], "one value for each distance"),
        (lambda r: r + 1j, "real numbers"),
        (math.exp, "np.vectorize"),
        (lambda r: 1 if r < 1 else 0, "np.vectorize"),
        ("gaussian", "callable"),
    ],
)
def test_bad_functions(function, message):
    with pytest.raises(InputError, match=message):
        Radial(function).radial(RADII)
