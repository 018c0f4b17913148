from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import slicewise as sw
from slicewise._backends.primitives import pair_matrix, pair_sums
from slicewise._core.devices import to_host
from slicewise.kernels.formula import Split
from tests.kernels.catalogue import BUILT_IN

OWN = sw.Radial(lambda r: 1 / (1 + r), derivative=lambda r: -1 / (1 + r) ** 2)
RADII = np.concatenate([[0], np.geomspace(1e-6, 1e4, 400)])


@pytest.fixture(params=["matrix", "sums"])
def compiled_values(place, request):
    def values(formula, radii):
        points = formula, place(np.zeros((1, 1), radii.dtype)), place(radii[:, None].copy())
        if request.param == "matrix":
            return to_host(pair_matrix(*points))[:, 0]
        return pair_sums(*points, np.ones((1, 1)))[:, 0]

    return values


@pytest.mark.parametrize(("dtype", "room"), [(np.float32, 1e-4), (np.float64, 1e-8)])
@pytest.mark.parametrize("kernel", [*BUILT_IN, OWN], ids=lambda kernel: repr(kernel)[:40])
def test_values_and_slopes_match_the_kernel(kernel, dtype, room, compiled_values):
    radii = RADII.astype(dtype)
    # A table drops the whole piece in which its function underflows.
    underflow = 1e-30 if dtype == np.float32 else 1e-280
    assert_allclose(compiled_values(kernel.formula(), radii), kernel.radial(radii), room, underflow)
    slopes = compiled_values(kernel.slope_formula(), radii) * radii
    assert_allclose(slopes, kernel.radial_derivative(radii), room, underflow)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kernel", [sw.Gaussian(1e-3), sw.Matern(3.5, 1e-3), sw.Matern(0.8, 1e-3)])
def test_far_values_underflow_to_zero(kernel, dtype, compiled_values):
    assert not compiled_values(kernel.formula(), np.geomspace(10, 1e8, 50).astype(dtype)).any()


@pytest.mark.parametrize("kernel", [sw.Laplace(1.0), sw.Logarithmic(1.0), OWN])
def test_a_split_has_a_cap_and_a_near_part_that_add_up(kernel, compiled_values):
    split, inside = Split(0.5, (2.0, -1.0, 0.25)), RADII < 0.5
    far, near = (
        compiled_values(replace(kernel.formula(), split=replace(split, near=near)), RADII)
        for near in (False, True)
    )
    assert_allclose(far[inside], 2 - (2 * RADII[inside]) ** 2 + (2 * RADII[inside]) ** 4 / 4)
    assert not near[~inside].any()
    assert_allclose(far + near, kernel.radial(RADII), atol=1e-12)


@pytest.mark.parametrize("kernel", [sw.Energy(), sw.Logarithmic(1.0), OWN])
def test_softening_is_added_to_the_squared_distance(kernel, compiled_values):
    values = compiled_values(replace(kernel.formula(), softening=0.3), RADII)
    assert_allclose(values, kernel.radial(np.sqrt(RADII**2 + 0.3)), atol=1e-12)


@pytest.mark.parametrize(("dtype", "largest"), [(np.float32, 1e8), (np.float64, 1e100)])
def test_powers_that_overflow_stay_huge(dtype, largest, compiled_values):
    radii = np.geomspace(np.sqrt(largest) * 10, largest, 50).astype(dtype)
    # A sum may be NaN, from padding of weight 0, and is then done again in float64 all the same.
    assert not (compiled_values(sw.Riesz(8).formula(), radii) >= -np.finfo(dtype).max / 4).any()
