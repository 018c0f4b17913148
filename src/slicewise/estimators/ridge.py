"""Kernel ridge regression."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin

from slicewise._core.errors import InputError, check_number
from slicewise._core.inputs import ResultType, as_weights
from slicewise._core.types import Floats, Seed, UserArray
from slicewise.estimators.grams import make_gram
from slicewise.estimators.inputs import (
    generator,
    query_points,
    required_targets,
    sample_weights,
    training_points,
)
from slicewise.estimators.ridge_system import RidgeSystem
from slicewise.sums.entry import check_tolerance
from slicewise.sums.solving import column_units


def _penalties(alpha: Any, targets: int) -> Floats:
    given = np.ravel(np.asarray(alpha, object))
    values = [check_number("alpha", value, above=0, inclusive=True) for value in given]
    if len(values) not in (1, targets):
        raise InputError(f"alpha has {len(values)} values, but y has {targets} targets")
    return np.broadcast_to(values, targets)


class KernelRidge(MultiOutputMixin, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """The function f = Σ a[n] k(x[n], ·) that minimises Σ w[n] (y[n] − f(x[n]))² + alpha ‖f‖².

    Args:
        alpha: The penalty, or one for each target.
        kernel: "rbf" or another of scikit-learn's names, a function of two rows, or a kernel of
            this library or its name.
        gamma, degree, coef0, kernel_params: As in scikit-learn. `gamma` defaults to 1 / d.
        tol: The fit is the exact one for targets that differ from y by at most this share of
            their standard deviation, as a root mean square. It is checked at exact probes.
        random_state: Seeds the landmarks and probes, which change a fit only within `tol`.

    Attributes:
        dual_coef_: The weights a, in the shape of y.
        X_fit_: The training rows.
        n_iter_: The steps of conjugate gradients, or 1 after a factorisation.

    >>> model = KernelRidge(alpha=1, kernel="rbf").fit([[0.0], [9.0]], [2.0, 4.0])
    >>> model.predict([[0.0], [9.0]]).round(3)
    array([1., 2.])
    """

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        kernel: Any = "linear",
        gamma: float | None = None,
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        tol: float = 1e-3,
        random_state: Seed = 0,
    ) -> None:
        self.alpha = alpha
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.kernel_params = kernel_params
        self.tol = tol
        self.random_state = random_state

    def fit(self, X: UserArray, y: UserArray, sample_weight: UserArray = None) -> Self:
        """Fit (N,) or (N, C) targets."""
        tol, rng = check_tolerance(self.tol), generator(self.random_state)
        points, _ = training_points(self, X)
        targets = as_weights("y", required_targets(self, y), len(points))
        weights = sample_weights(sample_weight, len(points))
        kept = np.flatnonzero(weights)
        x = points if len(kept) == len(points) else points[kept]
        columns = targets.reshape(len(points), -1)[kept]
        alphas, self._units = _penalties(self.alpha, columns.shape[1]), column_units(columns)
        gram = make_gram(self, x, self.gamma, 1 / x.shape[1], rng)

        self._parts, self.n_iter_ = [], 0
        dual, heaviest = np.zeros((len(points), len(alphas))), weights.max()
        for alpha in np.unique(alphas):
            own = np.flatnonzero(alphas == alpha)
            scaled = columns[:, own] / self._units[own]
            system = RidgeSystem(gram, x, weights[kept] / heaviest, scaled, alpha / heaviest, tol)
            fit = system.solve(rng)
            self._parts.append((own, fit.function))
            self.n_iter_ += fit.steps
            dual[np.ix_(kept, own)] = fit.dual * self._units[own]
        self.X_fit_, self.dual_coef_ = points, dual.reshape(targets.shape)
        return self

    def predict(self, X: UserArray) -> Floats:
        """Return f at each row, in the float type of X."""
        points, dtype = query_points(self, X)
        values = np.empty((len(points), len(self._units)))
        for own, expansion in self._parts:
            values[:, own] = expansion(points, dtype) * self._units[own]
        shaped = values.reshape(len(points), *self.dual_coef_.shape[1:])
        return np.asarray(ResultType(dtype).convert(shaped))
