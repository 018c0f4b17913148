"""The same parameters give scikit-learn's model."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import decomposition, kernel_ridge, svm
from sklearn.datasets import load_digits, load_wine
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.linear_model import Ridge
from sklearn.preprocessing import scale

import slicewise as sw
from slicewise.estimators import KernelPCA, KernelRidge, KernelSVC
from tests.sums.samples import normal

WINE, VINEYARDS = scale(load_wine().data), load_wine().target
DIGITS, NUMERALS = load_digits().data / 16, load_digits().target
KERNELS = [
    {},
    {"kernel": "linear"},
    {"kernel": "rbf"},
    {"kernel": "rbf", "gamma": 0.3},
    {"kernel": "poly", "degree": 2, "coef0": 0.5, "gamma": 0.1},
]


def damped(a, b, width):
    return np.exp(-np.abs(a - b).max() / width)


@pytest.mark.parametrize("options", [*KERNELS, {"kernel": "laplacian"}], ids=str)
def test_ridge(options):
    x, y, weights = WINE[::2], normal(89, 3), 0.5 + np.arange(89) % 3
    ours, theirs = (
        kind([2.0, 5.0, 2.0], **options).fit(x, y, sample_weight=weights)
        for kind in (KernelRidge, kernel_ridge.KernelRidge)
    )
    assert_allclose(ours.dual_coef_, theirs.dual_coef_, atol=1e-8)
    assert_allclose(ours.predict(WINE), theirs.predict(WINE), atol=1e-8)


def test_ridge_with_a_function_of_two_rows():
    options = {"kernel": damped, "kernel_params": {"width": 3}}
    ours, theirs = (
        kind(**options).fit(WINE[::9], VINEYARDS[::9]).predict(WINE[::7])
        for kind in (KernelRidge, kernel_ridge.KernelRidge)
    )
    assert_allclose(ours, theirs)


@pytest.mark.parametrize("kernel", ["rbf", "poly"])
def test_ridge_by_iteration(kernel):
    x, y = DIGITS[:1600], np.eye(3)[NUMERALS[:1600] % 3]
    ours = KernelRidge(kernel=kernel).fit(x, y)
    theirs = kernel_ridge.KernelRidge(kernel=kernel).fit(x, y)
    assert ours.n_iter_ > 1
    assert np.std(ours.predict(DIGITS[1600:]) - theirs.predict(DIGITS[1600:])) < 1e-3 * y.std()


def test_linear_ridge_far_from_the_origin():
    x = normal(3000, 3) + np.array([0, 0, 1.7e9])
    y = x[:, 0] + 0.1 * normal(3000, seed=1)
    truth = Ridge(fit_intercept=False, solver="svd").fit(x, y).predict(x)
    assert_allclose(KernelRidge().fit(x, y).predict(x), truth, atol=1e-5)


def test_ridge_without_a_penalty_averages_repeated_rows():
    model = KernelRidge(0, kernel="rbf").fit([[0], [0], [1]], [1, 3, 5])
    assert_allclose(model.predict([[0], [1]]), [2, 5])


def test_a_penalty_that_is_lost_in_rounding_is_reported():
    with pytest.warns(ConvergenceWarning, match="alpha is lost"):
        KernelRidge(1e-18, kernel="rbf").fit(normal(300, 1), normal(300, seed=1))


@pytest.mark.parametrize("count", [4, None])
@pytest.mark.parametrize("options", [*KERNELS, {"kernel": "cosine"}], ids=str)
def test_pca(options, count):
    ours = KernelPCA(count, fit_inverse_transform=True, alpha=0.5, **options)
    theirs = decomposition.KernelPCA(count, fit_inverse_transform=True, alpha=0.5, **options)
    components = ours.fit_transform(WINE[::2])
    assert_allclose(components, theirs.fit_transform(WINE[::2]), atol=1e-6)
    assert_allclose(ours.eigenvalues_, theirs.eigenvalues_, atol=1e-9)
    assert_allclose(ours.transform(WINE), theirs.transform(WINE), atol=1e-6)
    back = ours.inverse_transform(components)
    assert_allclose(back, theirs.inverse_transform(components), atol=1e-6)
    assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())


@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])
def test_pca_by_iteration(kernel):
    ours, theirs = (
        kind(5, kernel=kernel, random_state=0).fit(DIGITS[:900])
        for kind in (KernelPCA, decomposition.KernelPCA)
    )
    assert_allclose(ours.eigenvalues_, theirs.eigenvalues_, rtol=1e-3)
    found, truth = ours.transform(DIGITS[900:]), theirs.transform(DIGITS[900:])
    assert np.std(found * np.sign((found * truth).sum(axis=0)) - truth) < 1e-2 * truth.std()


@pytest.mark.parametrize("count", [30, 2000])
def test_components_past_the_rank(count):
    x = normal(count, 2) * [3, 1] + 1e6
    model = KernelPCA(4).fit(x)
    variances = np.linalg.eigvalsh(np.cov(x.T, bias=True))[::-1]
    assert_allclose(model.eigenvalues_, [*(count * variances), 0, 0], rtol=1e-6)
    assert_array_equal(model.transform(x)[:, 2:], 0)
    assert KernelPCA(4, remove_zero_eig=True).fit_transform(x).shape == (count, 2)
    assert KernelPCA().fit_transform(x).shape == (count, 2)
    with pytest.raises(NotFittedError, match="fit_inverse_transform"):
        model.inverse_transform(x)


def test_one_point():
    assert_array_equal(KernelPCA(2, kernel="gaussian").fit([[1.0]]).transform([[5.0]]), [[0]])
    assert KernelRidge(kernel="gaussian").fit([[1.0]], [4.0]).predict([[1.0]]) == pytest.approx(2)


SVM_OPTIONS = [
    *KERNELS,
    {"gamma": "auto", "C": 0.01},
    {"class_weight": "balanced", "C": 0.3, "break_ties": True},
    {"class_weight": {0: 0.1}, "decision_function_shape": "ovo"},
    {"kernel": lambda a, b: (1 + a @ b.T / 9) ** 2},
]


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("options", SVM_OPTIONS, ids=range(len(SVM_OPTIONS)))
def test_svm(options, classes):
    x, y = WINE[::2, :6] + 1, VINEYARDS[::2] % classes
    ours, theirs = (kind(tol=1e-8, **options).fit(x, y) for kind in (KernelSVC, svm.SVC))
    for name in ("classes_", "class_weight_", "support_", "n_support_", "dual_coef_", "intercept_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-3, err_msg=name)
    new = WINE[1::2, :6] + 1
    assert_allclose(ours.decision_function(new), theirs.decision_function(new), atol=1e-3)
    assert_array_equal(ours.predict(new), theirs.predict(new))


@pytest.mark.parametrize("classes", [2, 4, 10])
def test_svm_by_working_sets(classes):
    y, weights = NUMERALS % classes, 1 + np.arange(1300) % 3
    ours, theirs = (
        kind(gamma=0.1).fit(DIGITS[:1300], y[:1300], sample_weight=weights)
        for kind in (KernelSVC, svm.SVC)
    )
    new, truth = DIGITS[1300:], y[1300:]
    assert ours.score(new, truth) == pytest.approx(theirs.score(new, truth), abs=0.005)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=5e-3)


def test_a_linear_svm_far_from_the_origin():
    near, far = (
        KernelSVC(kernel="linear").fit(WINE + shift, VINEYARDS).decision_function(WINE + shift)
        for shift in (0, 1e8)
    )
    assert_allclose(far, near, atol=1e-5)


def test_an_svm_that_stops_early_says_so():
    with pytest.warns(ConvergenceWarning, match="stopped short"):
        model = KernelSVC(max_iter=5).fit(DIGITS[:900], NUMERALS[:900] % 2)
    assert model.n_iter_ == [5]


def test_a_kernel_that_does_its_own_sums():
    kernel = sw.SlicedKernel(sw.Cramer(2), sw.Linear(16))
    x, y = WINE[::3], VINEYARDS[::3]
    assert KernelSVC(kernel=kernel).fit(x, y).score(WINE, VINEYARDS) > 0.85
    pca = KernelPCA(2, kernel=kernel)
    assert_allclose(pca.fit_transform(x), pca.transform(x), atol=1e-8)
