"""Formulas for compiled loops say what the kernels say."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from slicewise import kernels
from slicewise.kernels import Matern, Radial, RationalQuadratic
from slicewise.kernels.formula import Shape
from tests.kernels.catalogue import BUILT_IN, evaluate


@pytest.mark.parametrize("kernel", [*BUILT_IN, Radial(np.cos), Radial(np.log)], ids=repr)
def test_formulas_give_the_kernel_and_its_slope(kernel):
    r = np.geomspace(1e-35, 1e35, 281)
    slope = kernel.slope_formula()
    assert_allclose(evaluate(kernel.formula(), r), kernel.radial(r), rtol=1e-12, atol=1e-290)
    assert_allclose(evaluate(slope, r), kernel.radial_derivative(r) / r, rtol=1e-12, atol=1e-290)
    assert slope.at_zero == 0


@pytest.mark.parametrize(
    ("kernel", "shape", "slope_shape"),
    [
        (kernels.Gaussian(1), Shape.EXPONENTIAL, Shape.EXPONENTIAL),
        (kernels.Laplace(1), Shape.DAMPED, Shape.DAMPED_POLE),
        (Matern(3.5, 1), Shape.DAMPED, Shape.DAMPED),
        (Matern(1, 1), Shape.TABLE, Shape.TABLE),
        (kernels.Riesz(1), Shape.ROOT, Shape.INVERSE_ROOT),
        (kernels.Multiquadric(1), Shape.ROOT, Shape.INVERSE_ROOT),
        (kernels.InverseMultiquadric(1), Shape.INVERSE_ROOT, Shape.POWER),
        (RationalQuadratic(2, 1), Shape.POWER, Shape.POWER),
        (RationalQuadratic(1e5, 1), Shape.TABLE, Shape.TABLE),
        (Radial(np.cos), Shape.CALLBACK, Shape.CALLBACK),
    ],
)
def test_the_cheapest_shape_is_chosen(kernel, shape, slope_shape):
    assert (kernel.formula().shape, kernel.slope_formula().shape) == (shape, slope_shape)


@pytest.mark.parametrize("family", [Matern, RationalQuadratic])
def test_one_table_serves_every_scale(family):
    assert len({family(20, scale).formula().function for scale in (1, 2)}) == 1
    assert family(20, 1).formula().function != family(21, 1).formula().function


@pytest.mark.parametrize("kernel", BUILT_IN, ids=repr)
@pytest.mark.parametrize("scale", [1e-150, 1e150])
def test_formulas_are_finite_at_the_limits_of_scale(kernel, scale):
    kernel = kernel.with_scale(scale)
    for formula in (kernel.formula(), kernel.slope_formula()):
        assert formula.rate > 0
        assert np.isfinite([formula.rate, *formula.coefficients]).all()
