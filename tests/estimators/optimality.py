"""What each fit promises, asserted on a float64 matrix that is formed by brute force."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_less
from scipy.sparse.linalg import LinearOperator, eigsh


def norms(columns):
    return np.linalg.norm(columns, axis=0)


def assert_ridge(model, matrix, x, y, weights=None):
    """The fit is the exact one for targets within `tol` of y, and predicts what it has fitted."""
    weights = np.ones(len(x)) if weights is None else weights
    y, dual = y.reshape(len(x), -1), model.dual_coef_.reshape(len(x), -1)
    roots, fitted = np.sqrt(weights)[:, None], matrix @ dual
    allowed = model.tol * norms(roots * (y - np.average(y, axis=0, weights=weights)))
    assert_array_less(norms(roots * (y - fitted) - model.alpha * dual / roots), allowed)
    predicted = model.predict(np.asarray(x, float)).reshape(y.shape)
    assert_array_less(norms(roots * (predicted - fitted)), allowed)


def assert_eigenpairs(model, matrix, x):
    def centred(columns):
        images = matrix @ (columns - columns.mean(axis=0))
        return images - images.mean(axis=0)

    values, vectors = model.eigenvalues_, model.eigenvectors_
    rounding = 1e-12 * max(values[0], len(x) * np.abs(matrix[0]).max())
    assert_allclose(vectors.T @ vectors, np.eye(len(values)), atol=1e-5)
    images = centred(vectors)
    assert_array_less(norms(images - values * vectors), 10 * model.tol * values + rounding)
    errors = (model.transform(np.asarray(x, float)) - np.sqrt(values) * vectors) * np.sqrt(values)
    assert_array_less(norms(errors), 10 * model.tol * values + rounding)
    if values[0]:
        operator = LinearOperator(matrix.shape, centred, dtype=float)
        start = np.random.default_rng(0).standard_normal(len(x))
        truth = eigsh(operator, len(values), which="LA", v0=start, tol=1e-6)[0][::-1]
        assert_allclose(values, truth, rtol=model.tol, atol=rounding)


def assert_machine(model, matrix, x, y):
    """Karush, Kuhn and Tucker's conditions for two classes."""
    signs, beta = np.where(y == model.classes_[1], 1, -1), np.zeros(len(x))
    beta[model.support_] = model.dual_coef_[0]
    sizes, values = signs * beta, matrix @ beta + model.intercept_
    assert abs(beta.sum()) < 1e-8 * model.C
    assert sizes.min() >= 0
    assert sizes.max() <= model.C
    assert (signs * values)[sizes < model.C].min(initial=1) > 1 - model.tol
    assert (signs * values)[sizes > 0].max() < 1 + model.tol
    assert_allclose(model.decision_function(x[:200]), values[:200], atol=1e-7)
