"""Spectral densities, and draws from them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from slicewise._core.errors import InputError
from slicewise.kernels import Gaussian, Laplace, Matern, Radial, RationalQuadratic
from tests.kernels.catalogue import DECAYING, OTHERS


@pytest.mark.parametrize("dim", [1, 2, 16, 3072])
def test_gaussian_and_matern_densities(dim):
    rho = dim**0.5 * np.geomspace(0.01, 30, 201)
    expected = stats.chi.pdf(rho, dim, scale=0.5)
    assert_allclose(Gaussian(2).spectral_density(rho, dim), expected, rtol=1e-10, atol=1e-300)
    for nu in (0.01, 0.5, 2.5, 100):
        expected = stats.f.pdf(rho**2 / dim, dim, 2 * nu) * 2 * rho / dim
        assert_allclose(Matern(nu, 1).spectral_density(rho, dim), expected, rtol=1e-10, atol=1e-300)


@pytest.mark.parametrize("dim", [1, 2, 16])
@pytest.mark.parametrize("alpha", [0.01, 0.5, 1, 20])
def test_rational_quadratic_density(dim, alpha):
    rho = np.geomspace(1e-3, 100, 40)
    expected = 4 / rho * (rho / 2) ** (dim / 2 + alpha) * special.kv(alpha - dim / 2, rho)
    expected /= special.gamma(alpha) * special.gamma(dim / 2)
    density = RationalQuadratic(alpha, (2 * alpha) ** -0.5).spectral_density(rho, dim)
    assert_allclose(density, expected, rtol=1e-10, atol=1e-15)


def test_density_at_zero_and_below():
    assert_allclose(Laplace(3).spectral_density([-1.0, 0.0], 1), [0, 6 / np.pi])


@pytest.mark.parametrize("kernel", DECAYING, ids=repr)
@pytest.mark.parametrize("dim", [1, 783])
def test_drawn_lengths_average_to_the_sliced_kernel(kernel, dim):
    count = 4096
    lengths = kernel.frequency_lengths(np.random.default_rng(0).random((count, 2)), dim)
    t = np.array([0.3, 1.0, 2.0]) / dim**0.5
    # A cosine's deviation is at most 1.
    means = np.cos(np.outer(t, lengths)).mean(axis=1)
    assert_allclose(means, kernel.sliced(t, dim), atol=4 / count**0.5)


@pytest.mark.parametrize("kernel", DECAYING, ids=repr)
def test_extremes_give_no_nan_and_no_warning(kernel):
    corners = [[a, b] for a in (0, 1e-300, 1 - 1e-16) for b in (0, 1e-300, 1 - 1e-16)]
    with np.errstate(all="raise"):
        assert np.isfinite(kernel.frequency_lengths(corners, 3)).all()
        assert np.isfinite(kernel.spectral_density([0, 1e-320, 1e-30, 1e30, 1e308], 3)).all()


@pytest.mark.parametrize("kernel", [*OTHERS, Radial(np.cos)], ids=repr)
def test_other_kernels_have_no_spectrum(kernel):
    with pytest.raises(InputError, match="positive definite"):
        kernel.spectral_density([1.0], 3)
    with pytest.raises(InputError, match="positive definite"):
        kernel.frequency_lengths([[0.5, 0.5]], 3)


@pytest.mark.parametrize("uniforms", [[0.5, 0.5], [[0.5]], [[0.5, 1.0]], [[np.nan, 0.5]]])
def test_bad_uniforms(uniforms):
    with pytest.raises(InputError, match="uniforms"):
        Gaussian(1).frequency_lengths(uniforms, 3)
