"""Names, parameters, flags and bad input."""

import dataclasses
import math
import pickle
import subprocess
import sys

import numpy as np
import pytest

from slicewise._core.errors import InputError
from slicewise.kernels import (
    KERNELS,
    Energy,
    Gaussian,
    Laplace,
    Matern,
    Radial,
    RationalQuadratic,
    Riesz,
    as_kernel,
)
from tests.kernels.catalogue import BUILT_IN, OTHERS

SCALED = [name for name in KERNELS if name not in ("energy", "riesz")]
DECAYS = {"positive_definite", "decays", "nonnegative"}


@pytest.mark.parametrize("name", KERNELS)
def test_names_give_the_defaults(name):
    kernel = as_kernel(name.upper())
    assert kernel == KERNELS[name]()
    assert as_kernel(kernel) is kernel
    assert kernel.needs_scale == (name in SCALED)
    assert not kernel.with_scale(2).needs_scale


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("gausian", "'gaussian', 'laplace'.*not 'gausian'"),
        (None, "kernel must be one of"),
        (Gaussian, r"Gaussian\(...\)"),
        (np.exp, r"Radial\(function\)"),
    ],
)
def test_what_is_not_a_kernel(value, message):
    with pytest.raises(InputError, match=message):
        as_kernel(value)


@pytest.mark.parametrize("kernel", BUILT_IN, ids=repr)
def test_kernels_are_values(kernel):
    assert {pickle.loads(pickle.dumps(kernel))} == {kernel}
    assert kernel.sliceable(16, 1.0) is kernel
    with pytest.raises(dataclasses.FrozenInstanceError):
        kernel.scale = 2.0


def test_with_scale_keeps_the_other_parameters():
    kernel = Matern(2.5)
    assert repr(kernel.with_scale(np.float32(2))) == "Matern(nu=2.5, scale=2.0)"
    assert kernel.scale is None
    assert Laplace(1) != Gaussian(1)


@pytest.mark.parametrize("name", SCALED)
def test_a_scale_is_needed_and_checked(name):
    kernel = as_kernel(name).in_dimension(3)
    for call in (kernel.formula, kernel.slope_formula, lambda: kernel.sliced([1.0], 3)):
        with pytest.raises(InputError, match="no scale"):
            call()
    for scale in (0, -1.0, math.nan, math.inf, 1e-200, 1e200, "1", True, [1.0]):
        with pytest.raises(InputError, match="scale"):
            KERNELS[name](scale=scale)
        with pytest.raises(InputError, match="scale"):
            kernel.with_scale(scale)


@pytest.mark.parametrize(
    ("family", "name", "values"),
    [
        (Matern, "nu", [0, 1e-3, 101, math.inf, None]),
        (RationalQuadratic, "alpha", [0, -1, 1e-7, 1e7]),
        (Riesz, "power", [0, -1, 33, math.nan]),
    ],
)
def test_bad_parameters(family, name, values):
    for value in values:
        with pytest.raises(InputError, match=name):
            family(value)


@pytest.mark.parametrize("dim", [0, 2.5, True])
def test_bad_dimension(dim):
    with pytest.raises(InputError, match="dim"):
        Energy().sliced([1.0], dim)


@pytest.mark.parametrize(
    ("kernel", "flags"),
    [
        ("gaussian", DECAYS | {"smooth"}),
        ("laplace", DECAYS),
        ("matern", DECAYS),
        ("rational_quadratic", DECAYS | {"smooth"}),
        ("inverse_multiquadric", DECAYS | {"smooth"}),
        ("multiquadric", {"nonnegative", "smooth"}),
        ("energy", set()),
        ("thin_plate", set()),
        ("logarithmic", {"singular"}),
        (Riesz(-0.5), {"singular"}),
        (Riesz(2), {"smooth"}),
        (Radial(np.cos), set()),
    ],
)
def test_flags(kernel, flags):
    every_flag = DECAYS | {"smooth", "singular"}
    assert {flag for flag in every_flag if getattr(as_kernel(kernel), flag)} == flags


def test_lengths():
    assert Gaussian(3).length == RationalQuadratic(2, 3).length == 3
    assert RationalQuadratic(0.125, 3).length == 1.5
    assert as_kernel("inverse_multiquadric").with_scale(3).length == 3
    for kernel in [*OTHERS, Radial(np.cos)]:
        assert kernel.reach(0.1) == math.inf
        assert kernel.length == (kernel.scale if kernel.nonnegative else math.inf)


def test_the_common_kernels_do_not_load_scipy():
    code = """
import sys
from slicewise.kernels import as_kernel
before = "scipy.special" in sys.modules
for name in ("gaussian", "laplace", "matern", "energy"):
    kernel = as_kernel(name).with_scale(1)
    kernel.sliced([1.0], 16), kernel.radial([1.0]), kernel.reach(0.1)
assert not before and "scipy.special" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)
