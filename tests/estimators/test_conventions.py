"""scikit-learn's own checks, life in pipelines, searches and pickles, and bad input."""

import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_wine
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import slicewise as sw
from slicewise.estimators import KernelDensity, KernelPCA, KernelRidge, KernelSVC
from tests.sums.samples import normal, sheet

ESTIMATORS = [
    KernelDensity(),
    KernelPCA(3, kernel="rbf"),
    KernelRidge(kernel="rbf", gamma=0.1),
    KernelSVC(),
]
each_estimator = pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda e: type(e).__name__)


def labels(x):
    return (np.asarray(x)[:, 0] > np.asarray(x)[:, 1]).astype(int)


def fitted(estimator, x):
    return clone(estimator).fit(x, labels(x))


def output(model, x):
    names = ("score_samples", "transform", "decision_function", "predict")
    return next(getattr(model, name) for name in names if hasattr(model, name))(x)


@pytest.mark.parametrize("estimator", [*ESTIMATORS, KernelPCA(), KernelRidge()], ids=repr)
def test_check_estimator(estimator):
    results = check_estimator(estimator, on_fail=None, on_skip=None)
    assert len(results) > 30
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


def test_a_search_over_a_pipeline_with_kernel_objects():
    x, y = load_wine(return_X_y=True)
    pipeline = make_pipeline(StandardScaler(), KernelPCA(5, kernel="gaussian"), KernelSVC())
    grid = {"kernelsvc__kernel": [sw.Gaussian(1e-4), sw.Laplace()]}
    search = GridSearchCV(pipeline, grid, cv=3).fit(x, y)
    assert search.best_params_ == {"kernelsvc__kernel": sw.Laplace()}
    assert search.best_score_ > 0.9
    search = GridSearchCV(KernelDensity(), {"bandwidth": [0.01, 0.4, 10]}).fit(normal(200, 1))
    assert search.best_params_ == {"bandwidth": 0.4}


@pytest.mark.parametrize("dim", [2, 6])
@each_estimator
def test_a_large_fit_is_frozen(estimator, dim, monkeypatch):
    x, y = sheet(6000, 6)[:, :dim], sheet(600, 6, seed=5)[:, :dim]
    y[::50] *= 4
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    model = fitted(estimator, x)
    size, whole = len(pickle.dumps(model)), output(model, y)
    assert_array_equal(np.random.get_state()[1], state)  # noqa: NPY002
    stored = pickle.dumps(model)
    assert len(stored) < 1.01 * size
    assert_allclose(output(pickle.loads(stored), y), whole, rtol=1e-8, atol=1e-8)
    with ThreadPoolExecutor(3) as pool:
        alone = list(pool.map(lambda row: output(model, row[None])[0], y[:60:5]))
    assert_allclose(alone, whole[:60:5], rtol=1e-8, atol=1e-8)
    assert_allclose(output(model, y[::-1])[::-1], whole, rtol=1e-8, atol=1e-8)
    monkeypatch.setitem(os.environ, "OMP_NUM_THREADS", "1")
    assert_allclose(output(fitted(estimator, x), y), whole, rtol=1e-9, atol=1e-9)


@each_estimator
def test_input_types(estimator, tmp_path):
    x = np.random.default_rng(0).integers(0, 200, (40, 3)) // 20
    expected = output(fitted(estimator, x.astype(float)), x.astype(float))
    np.save(tmp_path / "x.npy", x.astype(float))
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    strided = np.repeat(x.astype(float), 2, axis=1)[:, ::2]
    forms = [x, x.astype(np.uint8), x.astype(np.float16), x.tolist(), np.asfortranarray(x)]
    for form in (*forms, mapped, strided):
        assert_allclose(output(fitted(estimator, form), form), expected, atol=1e-6)
        assert_array_equal(form, x)
    assert np.isfinite(output(fitted(estimator, x > 4), x > 4)).all()


@each_estimator
def test_the_fit_keeps_its_own_rows(estimator):
    x, y = normal(30, 2), normal(5, 2, seed=1)
    model = fitted(estimator, x)
    before = output(model, y)
    x[:] = 0
    assert_array_equal(output(model, y), before)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@each_estimator
def test_columns_are_matched_by_name(estimator, frame):
    table = frame(dict(zip("abc", normal(3, 40) * [[1], [2], [3]], strict=True)))
    model = fitted(estimator, table)
    assert_array_equal(output(model, table[["c", "a", "b"]]), output(model, table))
    with pytest.raises(sw.InputError, match="feature names"):
        output(model, frame({"a": [1.0], "b": [1.0], "z": [1.0]}))
    with pytest.raises(sw.InputError, match="NaN at row 1, column 'b'"):
        output(model, frame({"a": [1.0, 2.0], "b": [1.0, np.nan], "c": [1.0, 2.0]}))


def test_columns_labelled_by_numbers_are_matched_too():
    table = pd.DataFrame(normal(40, 3) * [1, 2, 3])
    model = KernelDensity().fit(table)
    assert model.score(table[[2, 0, 1]]) == model.score(table)
    with pytest.raises(sw.InputError, match=r"feature names of X are \[0, 1, 7\]"):
        model.score(table.rename(columns={2: 7}))


def test_a_refit_on_an_array_forgets_the_names():
    x = normal(40, 3)
    model = KernelDensity().fit(pd.DataFrame(x, columns=list("abc"))).fit(x)
    assert not hasattr(model, "feature_names_in_")
    assert np.isfinite(model.score(x))


@each_estimator
def test_bad_points(estimator):
    x = normal(20, 9)
    with pytest.raises(NotFittedError):
        output(estimator, x)
    with pytest.raises(sw.InputError, match=r"1 features, but .* is expecting 9"):
        output(fitted(estimator, x), x[:, :1])
    with pytest.raises(sw.InputError, match="0 sample"):
        fitted(estimator, x[:0])
    x[3, 2] = np.inf
    with pytest.raises(sw.InputError, match="infinity at row 3, column 2"):
        fitted(estimator, x)


@pytest.mark.parametrize("estimator", [KernelDensity(), KernelRidge(), KernelSVC()], ids=repr)
@pytest.mark.parametrize(
    ("weights", "cause"),
    [([1, 1], "one row for each"), ([0, 0, 0], "all zero"), ([1, -1, 1], "negative at row 1")],
)
def test_bad_weights(estimator, weights, cause):
    with pytest.raises(sw.InputError, match=f"sample_weight.*{cause}"):
        clone(estimator).fit(normal(3, 2), [0, 1, 0], sample_weight=weights)


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (KernelDensity(bandwidth=0), "bandwidth must be a finite number greater than 0"),
        (KernelDensity(bandwidth="scot"), "bandwidth must be one of 'scott'"),
        (KernelDensity(kernel="gausian"), "kernel must be one of 'gaussian'"),
        (KernelDensity(kernel=sw.Energy()), "finite integral"),
        (KernelDensity(kernel=sw.RationalQuadratic(1)), "alpha > 1"),
        (KernelDensity(kernel=sw.Matern(0.7)), "nu = 0.5"),
        (KernelDensity(kernel=sw.Gaussian(1), bandwidth=2), "only one of them"),
        (KernelDensity(tol=-1), "tol must be"),
        (KernelPCA(0), "n_components must be"),
        (KernelPCA(kernel="precomputed"), "kernel must be one of .*'rbf'"),
        (KernelPCA(kernel=sw.Multiquadric()), "not positive definite"),
        (KernelPCA(random_state="x"), "random_state must be"),
        (KernelRidge(-1), "alpha must be"),
        (KernelRidge([1, 2]), "alpha has 2 values, but y has 1"),
        (KernelRidge(kernel="rbf", gamma=-1), "gamma must be"),
        (KernelRidge(kernel=sw.Gaussian(), gamma=1), "has no gamma"),
        (KernelRidge(kernel=sw.Gaussian), "is the class Gaussian"),
        (KernelRidge(kernel=sw.Riesz(-0.5)), "infinite at distance 0"),
        (KernelSVC(kernel="thin_plate"), "defines no margin"),
        (KernelRidge(kernel="chi2"), "kernel 'chi2' refuses X: .*negative"),
        (KernelSVC(gamma=0), "gamma is 0, which makes the kernel a constant"),
        (KernelSVC(C=0), "C must be"),
        (KernelSVC(gamma="big"), "gamma must be one of 'scale'"),
        (KernelSVC(max_iter=-2), "max_iter must be"),
        (KernelSVC(class_weight={0: -1}), "class_weight must be"),
        (KernelSVC(class_weight={0: 0}), "1 class with weight"),
        (KernelSVC(decision_function_shape="all"), "decision_function_shape must be"),
        (KernelSVC(kernel=lambda a, b: np.ones(3)), "kernel gave the shape"),
    ],
)
def test_bad_parameters(estimator, message):
    with pytest.raises(sw.InputError, match=message):
        fitted(estimator, normal(20, 2))
