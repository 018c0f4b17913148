"""Each kernel of a sliced metric gives that metric as its MMD."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import slicewise as sw
from slicewise.divergences import projector
from slicewise.kernels.sphere import moment_factor
from tests.brute_force import assert_contract
from tests.divergences.on_slices import (
    FAMILIES,
    METRICS,
    WAVES,
    gaussian_kernel,
    slice_values,
    weighted_pair,
)

WITH_KERNELS = {
    name: metric for name, metric in METRICS.items() if "L2" in name or "Cramer2" in name
}
CLOSED_FORMS = [(sw.CramerWold, "identity"), (sw.SmoothedCumulative, "cumulative")]
KAPPAS = {
    "Cramer2": lambda gaps: -np.abs(gaps) / 2,
    "L2": lambda gaps: gaussian_kernel(0.3, "identity", gaps),
    "cumulative L2": lambda gaps: gaussian_kernel(0.3, "cumulative", gaps),
    "transformed L2": lambda gaps: (
        np.cos(gaps[..., None] * WAVES.nodes)
        @ (WAVES.weights * np.exp(-((0.3 * WAVES.nodes) ** 2)))
    ),
}


def sums(kernel, x, y, weights, gradient=False):
    return kernel.sums(x, y, weights, gradient=gradient, rng=np.random.default_rng(0))


@pytest.mark.parametrize(("kind", "operator"), CLOSED_FORMS)
@pytest.mark.parametrize(("dim", "tolerance"), [(1, 1e-10), (2, 1e-10), (3, 1e-7), (16, 1e-2)])
def test_closed_forms_are_the_mean_over_all_directions(kind, operator, dim, tolerance):
    x, y, weights = weighted_pair(dim=dim)
    sliced = sw.Sliced(sw.L2(0.5, operator), 4096)(x, y, **weights, rng=0)
    assert_allclose(sw.SquaredMMD(kind(0.5))(x, y, **weights), sliced**2, rtol=tolerance)


def test_sliced_cramer_is_the_energy_distance():
    x, y, weights = weighted_pair()
    truth = sw.energy_distance(x, y, **weights) / (2 * moment_factor(3, 1))
    assert_allclose(sw.Sliced(sw.Cramer(2), 4096)(x, y, **weights, rng=0) ** 2, truth, rtol=1e-4)


@pytest.mark.parametrize("kind", [sw.CramerWold, sw.SmoothedCumulative])
@pytest.mark.parametrize("method", ["auto", sw.methods.Slicing(1024)], ids=repr)
@pytest.mark.parametrize("dim", [2, 16])
def test_closed_forms_in_sums(kind, method, dim):
    x = np.random.default_rng(0).standard_normal((6000, dim), np.float32)
    found, report = sw.kernel_sum_with_report(x, kernel=kind(), method=method, rng=0)
    assert report.kernel.dim == dim
    assert_contract(found[:50], report.kernel.radial(cdist(x[:50], x)).sum(axis=1), 1e-3)


@pytest.mark.parametrize("metric", WITH_KERNELS.values(), ids=WITH_KERNELS)
@pytest.mark.parametrize("family", [*FAMILIES.values(), sw.Circular(6)], ids=[*FAMILIES, "fitted"])
def test_monte_carlo_kernels_use_the_slices_of_the_same_seed(metric, family):
    x, y, weights = weighted_pair()
    truth = sw.Sliced(metric, family)(x, y, **weights, rng=4) ** 2
    found = sw.SquaredMMD(sw.SlicedKernel(metric, family))(x, y, **weights, rng=4)
    assert_allclose(found, truth, rtol=1e-9)


@pytest.mark.parametrize(
    "metric",
    [*WITH_KERNELS.values(), sw.L2(sw.Smoothstep(0.5), sw.IntegralTransform(np.hypot, [1, 2]))],
    ids=[*WITH_KERNELS, "not of a difference"],
)
def test_unbiased_mmd_leaves_out_the_diagonal(metric):
    x, y, _ = weighted_pair(0, (4, 3))
    pooled = np.vstack([x, y])
    kernel = sw.SlicedKernel(metric, 4).drawn(pooled, np.random.default_rng(1))
    matrix = sw.kernel_sum(pooled, weights=np.eye(7), kernel=kernel)
    assert_allclose(kernel.diagonal(pooled), matrix.diagonal(), rtol=1e-5, atol=1e-14)
    np.fill_diagonal(matrix, 0)
    truth = matrix[:4, :4].sum() / 12 + matrix[4:, 4:].sum() / 6 - 2 * matrix[:4, 4:].mean()
    assert_allclose(sw.SquaredMMD(kernel, unbiased=True)(x, y), truth, atol=1e-5)


@pytest.mark.parametrize("name", KAPPAS)
@pytest.mark.parametrize("family", FAMILIES.values(), ids=FAMILIES)
def test_monte_carlo_sums_and_gradients(name, family, monkeypatch):
    monkeypatch.setattr(projector, "ROUND_VALUES", 1)
    x, y, _ = weighted_pair()
    rng = np.random.default_rng(1)
    kernel = sw.SlicedKernel(METRICS[name], family).drawn(x, rng)
    weights, move = rng.normal(size=(len(x), 2)), 1e-6 * rng.normal(size=y.shape)

    def truth(targets):
        u, v = (slice_values(family, points, kernel.slices.directions) for points in (x, targets))
        return KAPPAS[name](v[:, None] - u).mean(axis=2) @ weights

    tolerance = 1e-5 if name == "transformed L2" else 1e-12
    assert_allclose(sw.kernel_sum(x, y, weights, kernel=kernel), truth(y), atol=tolerance)
    assert_allclose(sums(kernel, x, x, weights), truth(x), atol=tolerance)
    changes = np.einsum("mcd,md->mc", sums(kernel, x, y, weights, gradient=True), move)
    assert_allclose(changes, (truth(y + move) - truth(y - move)) / 2, atol=1e-13 + 1e-5 * tolerance)


@pytest.mark.parametrize("name", ["Cramer2", "box L2"])
def test_kinks_have_no_slope_at_coincident_points(name):
    x, kernel = np.tile([0.3, -1.7, 2.9], (13, 1)), sw.SlicedKernel(METRICS[name], 7)
    for targets in x, x[:5].copy(), x[:1].copy():
        assert_allclose(sums(kernel, x, targets, np.ones((13, 1)), gradient=True), 0, atol=1e-11)


@pytest.mark.parametrize(("unit", "offset"), [(1e-12, 0), (1e12, 0), (1, 1e9)])
def test_monte_carlo_sums_have_no_unit_or_origin(unit, offset):
    x, y = (points * unit + offset for points in weighted_pair()[:2])
    directions = sw.directions(5, 3, rng=0)
    truth = -np.abs((y[:, None] - x) @ directions.T).mean(axis=2).sum(axis=1) / 2
    found = sw.kernel_sum(x, y, kernel=sw.SlicedKernel(sw.Cramer(2), directions))
    assert_allclose(found, truth, rtol=1e-12)


def test_sums_of_a_density_are_never_negative():
    found = sw.kernel_sum([0, 0.3], np.linspace(0, 30, 500), kernel=sw.SlicedKernel(sw.L2(1.0)))
    assert found.min() >= 0
    assert_array_equal(sw.kernel_sum([0], [1e15], kernel=sw.SlicedKernel(sw.L2(1.0))), 0)


@pytest.mark.parametrize("metric", [sw.Wasserstein(2), sw.Cramer(1), np.subtract])
def test_other_metrics_have_no_kernel(metric):
    with pytest.raises(sw.InputError, match="metric must be L2"):
        sw.SlicedKernel(metric)
