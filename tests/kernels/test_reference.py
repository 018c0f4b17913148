"""Values against 40-digit arithmetic: see make_reference_values.py."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from slicewise import kernels
from slicewise.kernels import Matern, RationalQuadratic, Riesz
from slicewise.kernels.sphere import moment_factor

REFERENCE = json.loads(Path(__file__).with_name("reference_values.json").read_text())
PAIRS = REFERENCE["radial_pairs"]
KERNELS = {
    "gauss": kernels.Gaussian(1),
    "laplace": kernels.Laplace(1),
    **{f"matern_{nu}": Matern(nu, 1) for nu in (1.0, 1.5, 2.5, 3.5)},
    **{f"riesz_{power}": Riesz(power) for power in (-0.5, 0.5, 1.0, 1.5)},
    "power_4": Riesz(4),
    "thin_plate": kernels.ThinPlate(1),
    "logarithmic": kernels.Logarithmic(1),
    "inverse_multiquadric": kernels.InverseMultiquadric(1),
    "cauchy": RationalQuadratic(1, 0.5**0.5),
    "rational_quadratic_2.0": RationalQuadratic(2, 1),
    "multiquadric": kernels.Multiquadric(1),
}


@pytest.mark.parametrize("name", PAIRS["kernels"])
def test_radial_pairs(name):
    kernel, expected = KERNELS[name], PAIRS["kernels"][name]
    sign = -1 if name == "power_4" else 1
    assert_allclose(sign * kernel.radial(PAIRS["r"]), expected["F"], rtol=1e-13)
    for key, t in PAIRS["t"].items():
        dim = int(key)
        assert_allclose(sign * kernel.sliced(t, dim), expected["f"][key], rtol=1e-12, atol=1e-12)
        slopes = sign * kernel.sliced_derivative(t, dim)
        assert_allclose(slopes, expected["df"][key], rtol=1e-12, atol=1e-12 * dim**0.5)


@pytest.mark.parametrize("key", REFERENCE["riesz_constants"]["factor"])
def test_riesz_constants(key):
    table, dim = REFERENCE["riesz_constants"], int(key)
    factors = np.array([-Riesz(power).sliced(1.0, dim) for power in table["p"]])
    assert_allclose(factors, table["factor"][key], rtol=1e-13)
    variances = factors**2 / [moment_factor(dim, 2 * power) for power in table["p"]] - 1
    assert_allclose(variances, table["variance"][key], atol=1e-12)
