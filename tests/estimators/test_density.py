"""Every log density against float64 brute force."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats
from scipy.spatial.distance import cdist
from scipy.special import gamma, logsumexp
from sklearn import neighbors

import slicewise as sw
from slicewise.estimators import KernelDensity
from tests.sums.samples import X, Y, normal
from tests.sums.test_hard_inputs import CHANGES

CURVES = {
    "gaussian": lambda r: -(r**2) / 2,
    "exponential": lambda r: -r,
    "tophat": lambda r: np.log(1.0 * (r < 1)),
    "linear": lambda r: np.log(np.maximum(1 - r, 0)),
    "epanechnikov": lambda r: np.log(np.maximum(1 - r**2, 0)),
    "cosine": lambda r: np.log(np.cos(np.pi / 2 * r) * (r < 1) + 0.0),
    sw.Matern(2.5): lambda r: np.log1p(5**0.5 * r + 5 / 3 * r**2) - 5**0.5 * r,
    sw.RationalQuadratic(6): lambda r: -6 * np.log1p(r**2 / 12),
}


def log_curve(kernel, r):
    with np.errstate(divide="ignore"):
        return CURVES[kernel](np.asarray(r))


def mass_within(kernel, dim, radius):
    """Integrate the kernel over a ball, up to the area of the sphere."""
    end = min(radius, 1) if log_curve(kernel, 1.0) == -np.inf else radius
    return integrate.quad(lambda r: r ** (dim - 1) * np.exp(log_curve(kernel, r)), 0, end)[0]


def truth(model, x, y, weights=None, own=None):
    x, y, dim = np.asarray(x, float), np.asarray(y, float), x.shape[1]
    shares = np.ones((len(y), 1)) * (np.ones(len(x)) if weights is None else weights)
    if own is not None:
        shares[np.arange(len(y)), own] = 0
    if model.kernel == "gaussian":
        volume = dim / 2 * np.log(2 * np.pi)
    else:
        sphere = 2 * np.pi ** (dim / 2) / gamma(dim / 2)
        volume = np.log(sphere * mass_within(model.kernel, dim, np.inf))
    with np.errstate(divide="ignore"):
        terms = log_curve(model.kernel, cdist(y, x) / model.bandwidth_) + np.log(shares)
    return (
        logsumexp(terms, axis=1)
        - np.log(shares.sum(axis=1))
        - volume
        - dim * np.log(model.bandwidth_)
    )


def telling_rows(scores, count=40):
    """The lowest scores, ever fewer of the higher ones, and some at random."""
    ranks = np.geomspace(1, len(scores), count).astype(int) - 1
    return np.union1d(np.argsort(scores)[ranks], np.arange(min(10, len(scores))))


def check(x, y, weights=None, **options):
    model = KernelDensity(**options).fit(x, sample_weight=weights)
    # Float64 cannot hold a huge logarithm to the tolerance.
    close = {"atol": max(model.tol if len(x) > 2000 else 0, 1e-8), "rtol": 1e-13}
    rows = telling_rows(scores := model.score_samples(y))
    assert_allclose(scores[rows], truth(model, x, y[rows], weights), **close)
    rows = telling_rows(scores := model.leave_one_out_scores())
    assert_allclose(scores[rows], truth(model, x, x[rows], weights, rows), **close)
    return model


def test_known_values():
    model = KernelDensity(bandwidth=1).fit(X)
    assert_allclose(model.score_samples(Y), [-2.642113, -4.847386, -4.381532, -3.914334], atol=1e-6)
    assert model.score(Y) == pytest.approx(-15.785365, abs=1e-5)
    assert model.fit([[0]]).score([[40]]) == pytest.approx(-800.918939, abs=1e-6)
    origin = np.zeros((1, 1000))
    assert model.fit(origin).score(origin) == pytest.approx(-918.938533, abs=1e-6)


@pytest.mark.parametrize("kernel", [name for name in CURVES if isinstance(name, str)])
def test_agrees_with_scikit_learn(kernel):
    # Whole numbers put many pairs exactly on the edge of a compact kernel.
    x, weights = np.round(3 * normal(200, 3)), 1 + np.arange(200) % 3
    ours, theirs = (
        kind(kernel=kernel, bandwidth=3.0).fit(x, sample_weight=weights).score_samples(x)
        for kind in (KernelDensity, neighbors.KernelDensity)
    )
    assert_allclose(ours, theirs, atol=1e-6)


@pytest.mark.parametrize("count", [150, 3000])
@pytest.mark.parametrize("kernel", CURVES, ids=str)
def test_every_kernel(kernel, count):
    y = normal(100, 4, seed=1) * np.geomspace(0.5, 300, 100)[:, None]
    check(normal(count, 4), y, np.exp(normal(count, seed=2)), kernel=kernel, bandwidth=0.8)


@pytest.mark.parametrize(("count", "dim"), [(100, 3), (6000, 2), (2500, 8), (2100, 65)])
@pytest.mark.parametrize("change", CHANGES)
def test_hard_inputs(change, count, dim):
    x = CHANGES[change](normal(count + 300, dim)).astype(np.float32 if dim % 2 else np.float64)
    spread = float(np.median(np.abs(x - np.median(x, axis=0)))) or 1.0
    for bandwidth in ("scott", spread / 3):
        check(x[:count], x[count:], bandwidth=bandwidth)


@pytest.mark.parametrize("bandwidth", [0.02, 0.2, 200])
@pytest.mark.parametrize("dim", [1, 16, 64])
def test_narrow_and_wide_bandwidths_with_far_targets(dim, bandwidth):
    y = normal(400, dim, seed=1) * np.geomspace(1, 1e4, 400)[:, None]
    check(normal(2500, dim), y, bandwidth=bandwidth)


@pytest.mark.parametrize("tol", [1e-2, 1e-5, 1e-8, 0])
@pytest.mark.parametrize("dim", [1, 2, 3, 5])
def test_the_tolerance_holds_on_the_way_out_of_a_tight_cluster(dim, tol):
    # The worst case of a grid: all of the weight at one distance.
    x, y = 1e-3 * normal(8000, dim), np.linspace(0, 9, 200)[:, None] * np.eye(dim)[0]
    model = KernelDensity(bandwidth=1, tol=tol).fit(x)
    assert_allclose(model.score_samples(y), truth(model, x, y), atol=max(tol, 1e-11), rtol=0)
    if dim < 3 and tol:
        assert model._density.grids is not None


def test_distant_clusters_are_all_on_grids():
    x = normal(30_000, 2) + 1e4 * (np.arange(30_000) % 3)[:, None]
    model = check(x, x[:3000] + normal(3000, 2, seed=1), bandwidth=0.3)
    grids = model._density.grids
    assert np.mean(grids(x) >= grids.least_sum) > 0.99


def test_more_dimensions_than_points():
    check(normal(30, 3072), normal(10, 3072, seed=1), bandwidth=0.5)


@pytest.mark.parametrize(("count", "tol"), [(300, 1e-3), (2100, 1e-3), (2100, 1e-8)])
def test_products_with_wild_weights_and_rows_past_float32(count, tol):
    x, y = normal(count, 70), normal(600, 70, seed=1)
    x[5], y[7], y[8] = 1e30, 1e30, -1e40
    check(x, y, np.exp(20 * normal(count, seed=2)), bandwidth=0.3, tol=tol)


@settings(max_examples=25)
@given(st.integers(2, 200), st.integers(1, 6), st.floats(-3, 2), st.integers(0, 99))
def test_any_size_with_wild_weights(count, dim, log_bandwidth, seed):
    weights = np.exp(20 * normal(count, seed=seed + 1))
    check(normal(count, dim, seed=seed), 3 * normal(21, dim), weights, bandwidth=10**log_bandwidth)


@pytest.mark.parametrize("count", [60, 5000])
def test_weights_are_normalised_and_zeros_drop_out(count):
    x, weights = normal(count, 2), np.arange(count) % 4 * (np.arange(count) % 2)
    counted = check(x, x[:50], 1e6 * weights)
    dropped = KernelDensity().fit(x[1::2], sample_weight=weights[1::2])
    assert counted.bandwidth_ == pytest.approx(dropped.bandwidth_)
    assert_allclose(counted.score_samples(x), dropped.score_samples(x))


def test_one_row_cannot_be_left_out():
    with pytest.raises(sw.InputError, match="two rows"):
        KernelDensity().fit([[1.0]]).leave_one_out_scores()


@pytest.mark.parametrize("rule", ["scott", "silverman"])
def test_rules_are_those_of_scikit_learn_on_standardised_data(rule):
    x = stats.zscore(normal(500, 5))
    theirs = neighbors.KernelDensity(bandwidth=rule).fit(x).bandwidth_
    assert KernelDensity(bandwidth=rule).fit(x).bandwidth_ == pytest.approx(theirs)


@pytest.mark.parametrize("rule", ["scott", "silverman", "cv"])
def test_rules_follow_the_scale(rule):
    x = normal(200, 2)
    bandwidth = lambda points: KernelDensity(bandwidth=rule).fit(points).bandwidth_  # noqa: E731
    for factor in (1e-12, 1e12):
        assert bandwidth(factor * x) == pytest.approx(factor * bandwidth(x), abs=0, rel=1e-6)
    assert bandwidth(x + 1e6) == pytest.approx(bandwidth(x))
    assert bandwidth(CHANGES["mostly duplicates"](x)) > 0.05
    assert bandwidth(CHANGES["all equal"](x)) == bandwidth(x[:1]) == 1


def test_one_far_row_does_not_set_the_default_bandwidth():
    x = normal(900, 4)
    with_stray = KernelDensity().fit(np.r_[x, [[1e6] * 4]]).bandwidth_
    assert with_stray == pytest.approx(KernelDensity().fit(x).bandwidth_, rel=1e-3)


@pytest.mark.parametrize("kernel", ["gaussian", "exponential"])
def test_cross_validation_finds_the_best_likelihood(kernel):
    x = 0.1 * normal(400, 2) + 3 * (np.arange(400) % 4)[:, None]
    choices = np.geomspace(0.01, 1, 41)
    likelihoods = [
        KernelDensity(bandwidth=h, kernel=kernel).fit(x).leave_one_out_scores().sum()
        for h in choices
    ]
    best, model = choices[np.argmax(likelihoods)], KernelDensity(bandwidth="cv", kernel=kernel)
    for points in (x, np.vstack([x, x]), np.vstack([x, [[1e6, 0]]])):
        assert model.fit(points).bandwidth_ == pytest.approx(best, rel=0.15)


def test_cross_validation_of_a_compact_kernel_and_of_many_points():
    compact = KernelDensity(bandwidth="cv", kernel="epanechnikov").fit(normal(500, 1))
    assert 0.3 < compact.bandwidth_ < 1.5
    many = KernelDensity(bandwidth="cv").fit(normal(20_000, 2))
    assert many.bandwidth_ == pytest.approx(20_000 ** (-1 / 6), rel=0.35)


@pytest.mark.parametrize("kernel", CURVES, ids=str)
def test_samples_follow_the_density(kernel):
    model = KernelDensity(kernel=kernel, bandwidth=2).fit([[0, 0, 0], [1e4, 0, 0]], None, [3, 1])
    drawn = model.sample(20_000, random_state=0)
    assert_array_equal(drawn, model.sample(20_000, random_state=0))
    near = drawn[drawn[:, 0] < 5e3] / 2
    assert len(near) / len(drawn) == pytest.approx(0.75, abs=0.015)
    assert_allclose(near.mean(axis=0), 0, atol=0.08)
    shares = np.array([0.1, 0.5, 0.9])
    masses = [mass_within(kernel, 3, r) for r in np.quantile(np.linalg.norm(near, axis=1), shares)]
    assert_allclose(np.divide(masses, mass_within(kernel, 3, np.inf)), shares, atol=0.015)


def test_a_kernel_brings_its_scale():
    by_object = KernelDensity(kernel=sw.Laplace(0.5)).fit(X)
    by_name = KernelDensity(kernel="exponential", bandwidth=0.5).fit(X)
    assert_array_equal(by_object.score_samples(Y), by_name.score_samples(Y))
