"""The NumPy way of small commands is as exact as the loops."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import slicewise as sw
from slicewise._backends.cpu import plain
from slicewise.kernels.formula import DISTANCE


def hard_points(dtype):
    """Far from 0, with an outlier, copies, and two tight clusters."""
    x = np.random.default_rng(0).normal(size=(600, 5))
    x[:100] = 50 + 1e-3 * x[:100]
    x[0], x[200:210] = 1e7, x[300]
    return (x + 1000).astype(dtype)


@pytest.mark.parametrize(("dtype", "error"), [(np.float32, 1e-6), (np.float64, 1e-12)])
def test_every_distance_keeps_its_digits(dtype, error):
    x = hard_points(dtype)
    np.testing.assert_allclose(plain.pair_matrix(DISTANCE, x, x[::2]), cdist(x[::2], x), rtol=error)


@pytest.mark.parametrize(("dtype", "error"), [(np.float32, 1e-5), (np.float64, 1e-12)])
@pytest.mark.parametrize(
    "kernel", [sw.Gaussian(1e-3), sw.Laplace(2.0), sw.Matern(2.5, 2.0), sw.Multiquadric(3.0)]
)
def test_sums(kernel, dtype, error):
    x, weights = hard_points(dtype), np.random.default_rng(1).random((600, 2))
    assert not plain.serves(kernel.formula(), x, x)
    with plain.last_job(*x.shape):
        assert plain.serves(kernel.formula(), x, x)
        sums = sw.kernel_sum(x, x, weights, kernel=kernel, tol=0)
    np.testing.assert_allclose(sums, kernel.radial(cdist(x, x)) @ weights, rtol=error)
