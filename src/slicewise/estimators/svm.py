"""Support vector classification."""

import math
import threading
import warnings
from functools import cache
from itertools import combinations
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import assert_all_finite, column_or_1d

from slicewise._core.errors import InputError, check_choice, check_count, check_number
from slicewise._core.threads import blocks, map_jobs, serial_blas, thread_count
from slicewise._core.types import Floats, Indices, Seed, UserArray
from slicewise.estimators.bandwidths import weighted_variances
from slicewise.estimators.grams import (
    FunctionGram,
    Gram,
    LinearGram,
    RadialGram,
    both_in_single,
    make_gram,
)
from slicewise.estimators.inputs import (
    as_input_errors,
    check_length,
    generator,
    query_points,
    required_targets,
    sample_weights,
    training_points,
)
from slicewise.estimators.svm_dual import SMALLEST_WORKING_SET, Machine, fit_machine
from slicewise.kernels import Multiquadric, Riesz, ThinPlate

# Predictions hold this many decision values at a time.
DECISIONS_PER_PASS = 2**22


@cache
def _pairs(classes: int) -> tuple[Indices, Indices]:
    """Return the first and the second class of each machine."""
    first, second = np.triu_indices(classes, 1)
    return first, second


def _check_convex(gram: Gram) -> None:
    """Refuse the library's kernels for which the dual is not convex, and its answer arbitrary."""
    kernel = gram.kernel if isinstance(gram, RadialGram) else None
    if isinstance(kernel, Multiquadric | ThinPlate) or (
        isinstance(kernel, Riesz) and kernel.power > 2
    ):
        raise InputError(
            f"kernel {kernel} defines no margin: take 'energy' or a positive definite kernel"
        )


class KernelSVC(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """scikit-learn's `SVC`: for each pair of classes, minimise ‖f‖²/2 + C Σ w[n] hinge(y[n] f).

    Args:
        C: The weight of the errors.
        kernel: "rbf" or another of scikit-learn's names, a function from two sets of rows to
            their matrix, or a kernel of this library or its name.
        gamma: A number, "scale" for 1 / (d X.var()), or "auto" for 1 / d.
        degree, coef0, class_weight, decision_function_shape, break_ties: As in scikit-learn.
        tol: The largest violation of the optimality conditions, as in LIBSVM. It is checked on
            every row, with exact sums.
        max_iter: The most steps for one pair of classes, or -1 for no limit.
        random_state: Seeds a kernel that is drawn at random. Nothing else is.

    Attributes:
        classes_, class_weight_, support_, support_vectors_, n_support_, dual_coef_, intercept_,
        n_iter_: As in scikit-learn, in the same layout.

    >>> KernelSVC().fit([[0], [1], [4], [5]], ["a", "a", "b", "b"]).predict([[0.5], [4.2]])
    array(['a', 'b'], dtype='<U1')
    """

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: float = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        class_weight: dict[Any, float] | str | None = None,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Seed = 0,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.class_weight = class_weight
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state

    def _gram_for(self, x: Floats, weights: Floats) -> Gram:
        if callable(self.kernel) and not isinstance(self.kernel, type):
            return FunctionGram(self.kernel)
        if not weights.all():
            x, weights = x[weights > 0], weights[weights > 0]
        gamma: Any = self.gamma
        default = 1 / x.shape[1]
        if isinstance(gamma, str):
            if check_choice("gamma", gamma, ("scale", "auto")) == "scale":
                means, variances = weighted_variances(x, weights / weights.sum())
                variance = variances.mean() + (means - means[0]).var()
                default = default / variance if variance else 1.0
            gamma = None
        elif gamma == 0 and self.kernel != "linear":
            raise InputError(
                "gamma is 0, which makes the kernel a constant that separates nothing: take "
                "'scale', 'auto' or a positive number"
            )
        gram = make_gram(self, x, gamma, default, generator(self.random_state))
        _check_convex(gram)
        return LinearGram.centred(x) if isinstance(gram, LinearGram) else gram

    def _labels(self, y: UserArray, weights: Floats) -> tuple[Indices, Floats]:
        """Set the classes. Return each row's class, and its weight with that of the class."""
        # scikit-learn's checks take as long as a small fit, and find nothing in such an array.
        if not (type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "biuU"):
            with as_input_errors():
                y = column_or_1d(required_targets(self, y), warn=True)
                assert_all_finite(y, input_name="y")
                check_classification_targets(y)
        check_length(y, len(weights))
        classes = np.unique(y[(kept := weights > 0)])
        by_class = np.ones(len(classes))
        if self.class_weight is not None:
            with as_input_errors():
                by_class = compute_class_weight(
                    self.class_weight, classes=classes, y=y[kept], sample_weight=weights[kept]
                )
        if not ((by_class >= 0) & (by_class < np.inf)).all():
            raise InputError(f"class_weight must be finite and not negative: {self.class_weight}")
        self.classes_, self.class_weight_ = classes[by_class > 0], by_class[by_class > 0]
        if len(self.classes_) < 2:
            raise InputError(f"y has {len(self.classes_)} class with weight, but 2 are needed")
        labels = np.searchsorted(self.classes_, y).clip(max=len(self.classes_) - 1)
        return labels, weights * self.class_weight_[labels] * (self.classes_[labels] == y)

    def _machines(self, x: Floats, members: list[Indices], limits: Floats) -> list[Machine]:
        tol = check_number("tol", self.tol, above=0)
        most_steps = math.inf if self.max_iter == -1 else check_count("max_iter", self.max_iter)
        small = len(x) <= SMALLEST_WORKING_SET
        stop, offsets = threading.Event(), None if small else self._gram.in_single(x)
        self._origin = None if offsets is None else offsets[1]

        def work(pair: tuple[Indices, Indices]) -> Machine:
            signed = np.concatenate([limits[pair[0]], -limits[pair[1]]])
            rows = np.concatenate(pair)
            single = None if offsets is None else offsets[0][rows]
            try:
                return fit_machine(
                    self._gram, x[rows], single, signed, tol, most_steps, stop.is_set
                )
            except BaseException:
                stop.set()  # Ctrl-C must not wait for the other threads' machines.
                raise

        pairs = list(combinations(members, 2))
        if small:
            return list(map(work, pairs))
        try:
            with serial_blas():
                # With few machines, the threads share each one's sums instead.
                many = len(pairs) >= 3 * thread_count()
                return map_jobs(work, pairs) if many else list(map(work, pairs))
        finally:
            stop.set()

    def fit(self, X: UserArray, y: UserArray, sample_weight: UserArray = None) -> Self:
        """Fit one machine for each pair of classes. A row's weight multiplies its C."""
        check_choice("decision_function_shape", self.decision_function_shape, ("ovr", "ovo"))
        x, _ = training_points(self, X)
        weights = sample_weights(sample_weight, len(x))
        labels, limits = self._labels(y, weights)
        limits *= check_number("C", self.C, above=0)
        self._gram = self._gram_for(x, weights)
        classes = len(self.classes_)
        members = [np.flatnonzero((labels == k) & (limits > 0)) for k in range(classes)]
        machines = self._machines(x, members, limits)
        if not all(machine.converged for machine in machines):
            message = (
                f"KernelSVC stopped short of tol={self.tol}: scale X, or raise max_iter or tol"
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=2)

        # LIBSVM's layout: a row's weights against each other class, in order.
        dual = np.zeros((classes - 1, len(x)))
        for first, second, machine in zip(*_pairs(classes), machines, strict=True):
            own, other = machine.beta[: len(members[first])], machine.beta[len(members[first]) :]
            dual[second - 1, members[first]], dual[first, members[second]] = own, other
        support = [rows[dual[:, rows].any(axis=0)] for rows in members]
        self.support_ = np.concatenate(support)
        self.support_vectors_, self.n_support_ = x[self.support_], np.array([*map(len, support)])
        self.dual_coef_ = self._sign * dual[:, self.support_]
        self._intercepts = self._sign * np.array([machine.intercept for machine in machines])
        centred = isinstance(self._gram, LinearGram)
        self.intercept_ = self._pairwise(0 * x[:1])[0] if centred else self._intercepts
        self._masses = np.array([np.abs(machine.beta).sum() for machine in machines])
        self.n_iter_ = np.array([machine.steps for machine in machines])
        return self

    @property
    def _sign(self) -> float:
        """A positive value speaks for a pair's first class, but for the second of only two."""
        return -1.0 if len(self.classes_) == 2 else 1.0

    def _values(self, vectors: Floats, y: Floats) -> Floats:
        """Return each machine's values, given the support vectors in the precision of `y`."""
        dual = self.dual_coef_
        if len(self.classes_) == 2 and len(vectors):
            return np.asarray(self._gram.sums(vectors, y, dual.T) + self._intercepts)
        classes, ends = len(self.classes_), np.cumsum(self.n_support_)
        sums = np.zeros((len(y), classes, classes - 1))
        for k in np.flatnonzero(self.n_support_):
            own = slice(ends[k] - self.n_support_[k], ends[k])
            sums[:, k] = self._gram.sums(vectors[own], y, dual[:, own].T)
        first, second = _pairs(classes)
        return np.asarray(sums[:, first, second - 1] + sums[:, second, first] + self._intercepts)

    def _pairwise(self, y: Floats) -> Floats:
        return self._values(self.support_vectors_, y)

    def _roughly(self, y: Floats) -> Floats:
        """Return values with the signs of `_pairwise`: from float32, wherever that is sure."""
        origin = self._origin
        single = None if origin is None else both_in_single(self.support_vectors_, y, origin)
        if single is None:
            return self._pairwise(y)
        assert isinstance(self._gram, RadialGram)
        values = self._values(*single)
        doubts = self._gram.single_errors(single[1])[:, None] * self._masses
        if len(unsure := np.flatnonzero(~(np.abs(values) > doubts).all(axis=1))):
            values[unsure] = self._pairwise(y[unsure])
        return values

    def _votes(self, y: Floats, with_margins: bool) -> Floats:
        """Count each class's wins. Its margins add less than a third of a vote either way."""
        classes = len(self.classes_)
        first, second = _pairs(classes)
        votes = np.empty((len(y), classes))
        for rows in blocks(len(y), DECISIONS_PER_PASS // classes**2 + 1):
            values = self._sign * (self._pairwise if with_margins else self._roughly)(y[rows])
            table = np.zeros((len(values), classes, classes))
            table[:, first, second], table[:, second, first] = values > 0, values <= 0
            votes[rows] = table.sum(axis=2)
            if with_margins:
                table[:, first, second], table[:, second, first] = values, -values
                margins = table.sum(axis=2)
                votes[rows] += margins / (3 * (np.abs(margins) + 1))
        return votes

    def decision_function(self, X: UserArray) -> Floats:
        """Return (M,) values for two classes, and else one a class ("ovr") or a pair ("ovo")."""
        y, _ = query_points(self, X)
        if len(self.classes_) == 2:
            return self._pairwise(y)[:, 0]
        by_pair = self.decision_function_shape.lower() == "ovo"
        return self._pairwise(y) if by_pair else self._votes(y, with_margins=True)

    def predict(self, X: UserArray) -> NDArray[Any]:
        """Return the class with most votes. A tie goes to the first, unless `break_ties`."""
        y, _ = query_points(self, X)
        if len(self.classes_) == 2:
            return np.asarray(self.classes_[(self._roughly(y)[:, 0] >= 0).astype(np.intp)])
        return np.asarray(self.classes_[self._votes(y, self.break_ties).argmax(axis=1)])
