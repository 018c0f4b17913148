"""The kernels of the smoothed metrics: on the line, and averaged over all directions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import slicewise as sw
from slicewise.kernels import CramerWold, SmoothedCumulative, Smoothstep
from tests.kernels.catalogue import central_difference, evaluate, mean_over_sphere
from tests.kernels.test_reference import REFERENCE

both = pytest.mark.parametrize("kind", [CramerWold, SmoothedCumulative])
RADII = np.array([1e-3, 0.3, 1.0, 3.0, 10.0, 300.0])


@pytest.mark.parametrize("operator", ["identity", "cumulative"])
@pytest.mark.parametrize("name", REFERENCE["slice_kernels"]["kernels"])
def test_kernels_on_the_line(name, operator):
    table = REFERENCE["slice_kernels"]
    width, gaps = table["width"], np.array([table["gap"]])
    smoother = width if name == "gaussian" else Smoothstep(width, int(name.partition("_")[2]))
    metric = sw.L2(smoother, operator)
    found = metric.kernel_sums(np.zeros((1, 1)), np.ones((1, 1)), gaps, slopes=False)
    assert_allclose(found[0, 0], table["kernels"][name][operator], atol=1e-12)


@pytest.mark.parametrize("key", REFERENCE["cramer_wold"]["identity"])
def test_closed_forms(key):
    table = REFERENCE["cramer_wold"]
    for kind, operator in (CramerWold, "identity"), (SmoothedCumulative, "cumulative"):
        found = kind(table["width"]).in_dimension(int(key)).radial(table["r"])
        assert_allclose(found, table[operator][key], rtol=1e-13, atol=1e-30)


@both
@pytest.mark.parametrize("dim", [1, 2, 3, 784])
def test_forms_and_derivatives_agree(kind, dim):
    kernel = kind(0.7).in_dimension(dim)
    values, slopes = kernel.radial(RADII), kernel.radial_derivative(RADII)
    assert_allclose(evaluate(kernel.formula(), RADII), values, rtol=1e-12)
    assert_allclose(evaluate(kernel.slope_formula(), RADII) * RADII, slopes, rtol=1e-12)
    assert_allclose(kernel.formula().at_zero, kernel.radial(0.0), rtol=1e-14)
    assert_allclose(slopes, central_difference(kernel.radial, RADII), atol=1e-7)
    differences = central_difference(lambda t: kernel.sliced(t, dim), RADII)
    assert_allclose(kernel.sliced_derivative(RADII, dim), differences, atol=1e-7)
    if dim > 1:
        assert_allclose(mean_over_sphere(lambda t: kernel.sliced(t, dim), RADII, dim), values)


@both
@pytest.mark.parametrize("scale", [1e-100, 1.0, 1e100])
def test_extreme_distances_stay_finite(kind, scale):
    kernel, r = kind(scale).in_dimension(3), np.array([0, 1e-300, 1e-140, 1e30, 1e140])
    assert np.isfinite([kernel.radial(r), kernel.radial_derivative(r), kernel.sliced(r, 3)]).all()


def test_the_spectrum_is_that_of_the_smoother():
    kernel, uniforms = CramerWold(0.7).in_dimension(16), (np.arange(4000) + 0.5) / 4000
    lengths = kernel.frequency_lengths(np.column_stack([uniforms, uniforms]), 16)
    waves = kernel.radial(0) * np.cos(np.outer(RADII[:4], lengths)).mean(axis=1)
    assert_allclose(waves, kernel.sliced(RADII[:4], 16), atol=1e-4)


@pytest.mark.parametrize("dim", [1, 16, 784])
def test_the_default_scale_suits_any_dimension(dim):
    kernel = CramerWold().in_dimension(dim).with_median(5.0)
    assert 0.6 < kernel.radial(5.0) / kernel.radial(0.0) < 0.71
    assert_allclose(kernel.length, 5)


@both
def test_the_dimension_is_needed(kind):
    with pytest.raises(sw.InputError, match="in_dimension"):
        kind(1.0).radial([1.0])
    with pytest.raises(sw.InputError, match=r"in_dimension\(4\)"):
        kind(1.0).in_dimension(3).sliced([1.0], 4)
