"""Kernel principal component analysis."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from slicewise._core.errors import check_count
from slicewise._core.inputs import ResultType
from slicewise._core.types import Floats, Seed, UserArray
from slicewise.estimators.eigenpairs import eigenpairs
from slicewise.estimators.expansion import expansion
from slicewise.estimators.grams import LinearGram, make_gram, uses_gamma
from slicewise.estimators.inputs import generator, query_points, training_points
from slicewise.estimators.ridge import KernelRidge
from slicewise.sums.entry import check_tolerance


class KernelPCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """The largest eigenpairs (λ, v) of the centred kernel matrix. Row n maps to (K v)[n] / √λ.

    Args:
        n_components: How many, or None for all that are not 0.
        kernel: "rbf" or another of scikit-learn's names, a function of two rows, or a kernel of
            this library or its name.
        gamma, degree, coef0, kernel_params: As in scikit-learn. `gamma` defaults to 1 / d.
        alpha, fit_inverse_transform: Whether to learn the way back, by ridge regression with
            this penalty.
        remove_zero_eig: Whether to drop components whose eigenvalue is 0.
        tol: The bound on each eigenvalue's relative error. Each residual ‖K v − λ v‖ is at most
            10 tol λ. Both are checked at exact probes.
        random_state: Seeds the landmarks and probes, which change a fit only within `tol`.

    Attributes:
        eigenvalues_, eigenvectors_: (C,) falling values, and (N, C) unit vectors.
        X_fit_: The training rows.

    >>> pca = KernelPCA(1, kernel="rbf", gamma=1).fit([[0.0], [0.0], [9.0], [9.0]])
    >>> pca.eigenvalues_.round(3)
    array([2.])
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        kernel: Any = "linear",
        gamma: float | None = None,
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        alpha: float = 1.0,
        fit_inverse_transform: bool = False,
        remove_zero_eig: bool = False,
        tol: float = 1e-3,
        random_state: Seed = 0,
    ) -> None:
        self.n_components = n_components
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.kernel_params = kernel_params
        self.alpha = alpha
        self.fit_inverse_transform = fit_inverse_transform
        self.remove_zero_eig = remove_zero_eig
        self.tol = tol
        self.random_state = random_state

    def fit(self, X: UserArray, y: Any = None) -> Self:
        """Find the components. `y` is ignored."""
        tol, rng = check_tolerance(self.tol), generator(self.random_state)
        x, _ = training_points(self, X)
        count, dim = x.shape
        gram = make_gram(self, x, self.gamma, 1 / dim, rng)
        if isinstance(gram, LinearGram):
            gram, count = LinearGram.centred(x), min(count, dim)
        if self.n_components is not None:
            count = min(check_count("n_components", self.n_components), len(x))
        pairs = eigenpairs(gram, x, count, tol, rng)

        positive = int(np.count_nonzero(pairs.values))
        count = positive if self.remove_zero_eig or self.n_components is None else count
        self.eigenvalues_, self.eigenvectors_ = pairs.values[:count], pairs.vectors[:, :count]
        # The weights add up to 0, so of the centring only a constant is left.
        vectors, roots = pairs.vectors[:, :positive], np.sqrt(pairs.values[:positive])
        self._expansion = expansion(pairs.operator, (vectors - vectors.mean(axis=0)) / roots)
        self._means, self.X_fit_ = pairs.means[:positive] / roots, x
        self._inverse = self._fitted_inverse() if self.fit_inverse_transform else None
        return self

    def _fitted_inverse(self) -> KernelRidge:
        ridge = KernelRidge()
        ridge.set_params(**{name: getattr(self, name) for name in ridge.get_params()})
        if self.gamma is None and uses_gamma(self.kernel):
            ridge.set_params(gamma=1 / self.n_features_in_)
        return ridge.fit(self._components(self.X_fit_, self.X_fit_.dtype), self.X_fit_)

    def _components(self, points: Floats, dtype: np.dtype[Any]) -> Floats:
        components = np.zeros((len(points), len(self.eigenvalues_)))
        if len(self._means):
            components[:, : len(self._means)] = self._expansion(points, dtype) - self._means
        return components

    def transform(self, X: UserArray) -> Floats:
        """Return each row's components, in the float type of X."""
        points, dtype = query_points(self, X)
        return np.asarray(ResultType(dtype).convert(self._components(points, dtype)))

    def inverse_transform(self, X: UserArray) -> Floats:
        """Return rows that have about these components."""
        check_is_fitted(self)
        if self._inverse is None:
            raise NotFittedError("inverse_transform needs a fit with fit_inverse_transform=True")
        return self._inverse.predict(np.asarray(X))

    @property
    def _n_features_out(self) -> int:
        return len(self.eigenvalues_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
