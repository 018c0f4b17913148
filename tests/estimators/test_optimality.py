"""Ridge, PCA and the SVM past the size of their direct solvers, on awkward data."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import slicewise as sw
from slicewise.estimators import KernelPCA, KernelRidge, KernelSVC, operators, ridge_system
from slicewise.estimators.expansion import GridExpansion, LandmarkExpansion
from slicewise.estimators.grams import RadialGram
from slicewise.estimators.nystrom import Nystrom
from tests import brute_force
from tests.estimators.optimality import assert_eigenpairs, assert_machine, assert_ridge
from tests.sums.samples import normal, sheet
from tests.sums.test_hard_inputs import CHANGES


def targets(x):
    return np.sin(2 * x[:, 0]) + x[:, -1] + 0.3 * normal(len(x), seed=3)


def scaled(kernel, x):
    return sw.kernel_sum_with_report(x, x[:1], kernel=kernel)[1].kernel


def check_all(x, y, kernel):
    matrix = brute_force.matrix(kernel, x, x)
    ridge, pca = KernelRidge(kernel=kernel).fit(x, y), KernelPCA(3, kernel=kernel).fit(x)
    assert_ridge(ridge, matrix, x, y)
    assert_eigenpairs(pca, matrix, x)
    assert_machine(KernelSVC(kernel=kernel).fit(x, y > 0), matrix, x, y > 0)
    return ridge._parts[0][1], pca._expansion


@pytest.mark.parametrize(("count", "dtype"), [(120, np.float64), (1600, np.float32)])
@pytest.mark.parametrize("change", CHANGES)
def test_hard_inputs(change, count, dtype):
    plain = sheet(count, 6)
    x = CHANGES[change](plain).astype(dtype)
    check_all(x, targets(plain), scaled("gaussian", x))


@pytest.mark.parametrize("change", ["unix times", "one far point", "two clusters"])
def test_hard_inputs_through_landmarks(change):
    plain = sheet(4000, 6)
    x = CHANGES[change](plain)
    kernel = sw.Gaussian(0.5) if change == "two clusters" else scaled("gaussian", x)
    for function in check_all(x, targets(plain), kernel):
        assert isinstance(function, LandmarkExpansion)


def heavy_tailed(count, dim, seed=0):
    return normal(count, dim, seed=seed) / np.abs(normal(count, 1, seed=seed + 1)) ** 0.5


@pytest.mark.parametrize(
    ("x", "kernel"),
    [(normal(4000, 1), sw.InverseMultiquadric(0.5)), (heavy_tailed(5000, 2), sw.Gaussian(0.7))],
    ids=["whole", "cut"],
)
def test_grids_and_rows_outside_them(x, kernel):
    y = normal(300, x.shape[1], seed=1) * np.geomspace(1, 50, 300)[:, None]
    for function in check_all(x, targets(x), kernel):
        assert isinstance(function, GridExpansion)
        assert function.cube is None or len(function.exact_sources)
        truth = brute_force.sums(kernel, x, y, function.weights)
        assert_allclose(function(y, y.dtype), truth, atol=5e-3 * truth.std())


def test_rows_beside_a_narrow_grid_count_its_tails_once():
    x, kernel = heavy_tailed(5000, 2), sw.Gaussian(0.7)
    x[:, 0] = np.tanh(x[:, 0])
    model = KernelRidge(kernel=kernel).fit(x, targets(x))
    assert len(model._parts[0][1].exact_sources)
    y = np.c_[np.full(len(x), 1.1), x[:, 1]][np.abs(x[:, 1]) > 5]
    assert_allclose(model.predict(y), brute_force.sums(kernel, x, y, model.dual_coef_), atol=1e-9)


def test_a_large_ridge_on_a_grid_needs_no_landmarks(monkeypatch):
    monkeypatch.setattr(ridge_system, "GRID_ROWS", 0)
    monkeypatch.delattr(ridge_system.RidgeSystem, "_by_landmarks")
    x, kernel, weights = heavy_tailed(5000, 2), sw.Gaussian(1.0), np.exp(normal(5000, seed=7))
    y, matrix = np.c_[targets(x), 5 + np.cos(x[:, 1])], brute_force.matrix(kernel, x, x)
    for alpha in (1, 1e-2):
        model = KernelRidge(alpha, kernel=kernel).fit(x, y, sample_weight=weights)
        assert_ridge(model, matrix, x, y, weights)
        assert model.n_iter_ < 60


def test_landmarks_are_added_in_the_tails(monkeypatch):
    monkeypatch.setattr(operators, "AMPLE_POINTS", 1)
    x, gram, rng = normal(5000, 4), RadialGram(sw.Gaussian(2.0)), np.random.default_rng(0)
    source = operators.Operators(gram, x, rng)
    known = source.more_landmarks(source.seeds, 250)
    adapted, plain = (
        Nystrom.of(gram, grow(known, 500)).missed(x).sum()
        for grow in (source._grown, source.more_landmarks)
    )
    assert adapted < 0.7 * plain


def test_many_dimensions_in_float32():
    x, new = (normal(count, 64, seed=count).astype(np.float32) + 100 for count in (1700, 300))
    y, kernel = targets(x - 100), sw.Gaussian(8.0)
    for function in check_all(x, y, kernel):
        truth = brute_force.sums(kernel, x, new, function.weights)
        assert function.origin is not None
        assert_allclose(function(new.astype(float), new.dtype), truth, atol=1e-4 * truth.std())


def test_labels_next_to_the_boundary_are_those_of_float64():
    x = normal(600, 3)
    model = KernelSVC(C=100).fit(x, targets(x) > 0)
    values = model.decision_function(x)
    low, high = x[values < 0][:150], x[values > 0][:150]
    for _ in range(27):
        middle = (low + high) / 2
        above = model.decision_function(middle)[:, None] > 0
        low, high = np.where(above, low, middle), np.where(above, middle, high)
    assert_array_equal(model.predict(np.r_[low, high]), np.arange(300) >= 150)


def test_pca_maps_its_own_rows_as_it_maps_others():
    x, model = sheet(2000, 6), KernelPCA(5, kernel="rbf")
    assert_allclose(model.fit_transform(x), model.transform(x), atol=1e-12)


def test_rows_far_from_the_landmarks_are_exact():
    x, y, kernel = sheet(4000, 6), 3 * normal(50, 6), sw.Gaussian(3.0)
    model = KernelRidge(kernel=kernel).fit(x, targets(x))
    assert isinstance(model._parts[0][1], LandmarkExpansion)
    assert_allclose(model.predict(y), brute_force.sums(kernel, x, y, model.dual_coef_), atol=1e-9)


@pytest.mark.parametrize(
    "kernel",
    [sw.Gaussian(0.03), sw.Gaussian(0.3), sw.Gaussian(300), sw.Laplace(2), sw.Energy()],
    ids=str,
)
def test_narrow_wide_and_kinked_kernels(kernel):
    x = sheet(1600, 6)
    check_all(x, targets(x), kernel)


def test_more_dimensions_than_points():
    x = normal(60, 3072)
    check_all(x, targets(x), sw.Gaussian(60))


def test_a_small_penalty_tightens_the_operator():
    x, kernel = sheet(4000, 6), sw.Gaussian(3.0)
    model = KernelRidge(1e-5, kernel=kernel).fit(x, targets(x))
    assert_ridge(model, brute_force.matrix(kernel, x, x), x, targets(x))


def test_uneven_weights_and_targets_of_any_size():
    x, kernel, weights = sheet(2500, 6), sw.Gaussian(1.5), np.exp(2 * normal(2500, seed=7))
    y = targets(x)[:, None] * [1e-30, 1, 1e30] + [0, 1e4, 0]
    model = KernelRidge(kernel=kernel, tol=1e-4).fit(x, y, sample_weight=weights)
    assert_ridge(model, brute_force.matrix(kernel, x, x), x, y, weights)
    assert model.n_iter_ > 1


def test_a_close_fit_keeps_its_small_error():
    x, kernel = normal(2000, 4), sw.Gaussian(2.0)
    y, matrix = np.sin(x[:, 0]), brute_force.matrix(kernel, x, x)
    truth = matrix @ np.linalg.solve(matrix + 1e-6 * np.eye(2000), y)
    predicted = KernelRidge(1e-6, kernel=kernel).fit(x, y).predict(x)
    assert np.std(truth - y) < 1e-3
    assert np.std(predicted - y) == pytest.approx(np.std(truth - y), rel=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_the_largest_of_many_small_clusters_are_found(seed):
    # There are far more clusters than landmarks, and each is an eigenvector of its own.
    sizes = np.concatenate([[16, 14, 12], 3 + np.arange(800) % 5])
    x = np.repeat(normal(len(sizes), 8), sizes, axis=0)
    model = KernelPCA(3, kernel=sw.Gaussian(0.05), random_state=seed).fit(x)
    assert_allclose(model.eigenvalues_, [16, 14, 12], rtol=5e-3)


def test_a_flat_spectrum_and_a_tight_tolerance():
    x, kernel = normal(1500, 12), sw.Gaussian(3.0)
    matrix = brute_force.matrix(kernel, x, x)
    for count, tol in [(20, 1e-3), (4, 1e-8)]:
        assert_eigenpairs(KernelPCA(count, kernel=kernel, tol=tol).fit(x), matrix, x)


def test_a_hard_margin_and_a_tight_tolerance():
    x, kernel = normal(1200, 5), sw.Gaussian(1.0)
    y, model = targets(x) > 0, KernelSVC(C=1e5, kernel=kernel, tol=1e-6)
    assert_machine(model.fit(x, y), brute_force.matrix(kernel, x, x), x, y)


def test_what_needs_the_whole_matrix_is_refused_when_large():
    x = normal(20_001, 4)
    with pytest.raises(sw.InputError, match="set n_components"):
        KernelPCA(kernel="rbf").fit(x)
    for model in (KernelRidge(0, kernel="rbf"), KernelRidge(kernel="energy")):
        with pytest.raises(sw.InputError, match="more than 20,000 rows"):
            model.fit(x, x[:, 0])
