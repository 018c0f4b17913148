"""scikit-learn's checks of arguments, with this library's errors and matching of columns."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted, validate_data

from slicewise._core.errors import InputError
from slicewise._core.inputs import (
    WORKING_TYPES,
    as_weights,
    checked_magnitude,
    column_names,
    working_type,
)
from slicewise._core.types import Floats, UserArray


@contextmanager
def as_input_errors(lead: str = "") -> Iterator[None]:
    try:
        yield
    except ValueError as cause:
        raise InputError(f"{lead}{cause}") from None


def _is_plain(X: UserArray) -> bool:
    """Whether scikit-learn has nothing to convert. Its checks take as long as a small fit."""
    return type(X) is np.ndarray and X.ndim == 2 and X.size > 0 and X.dtype in WORKING_TYPES


def _validated(estimator: Any, X: UserArray, reset: bool) -> Floats:
    options = {"dtype": [np.float64, np.float32], "ensure_all_finite": False}
    with as_input_errors():
        return np.asarray(validate_data(estimator, X, reset=reset, **options))


def _in_float64(array: Floats, names: list[Any] | None, copy: bool) -> tuple[Floats, np.dtype[Any]]:
    working_type(array.dtype, checked_magnitude("X", array, names))
    return array.astype(np.float64, order="C", copy=copy), array.dtype


def training_points(estimator: Any, X: UserArray) -> tuple[Floats, np.dtype[Any]]:
    """Return a float64 copy of the rows, and their own float type. The columns are remembered."""
    if _is_plain(X) and not hasattr(estimator, "feature_names_in_"):
        array, estimator.n_features_in_ = X, X.shape[1]
    else:
        array = _validated(estimator, X, reset=True)
    # scikit-learn remembers only labels that are strings.
    estimator._columns = column_names(X)
    return _in_float64(array, estimator._columns, copy=True)


def query_points(estimator: Any, X: UserArray) -> tuple[Floats, np.dtype[Any]]:
    """Return the rows in float64, with the columns in the order of `fit`, and their float type."""
    if not hasattr(estimator, "_columns"):
        check_is_fitted(estimator)
    fitted, given = estimator._columns, column_names(X)
    if fitted is None and _is_plain(X) and X.shape[1] == estimator.n_features_in_:
        return _in_float64(X, None, copy=False)
    if fitted and given and set(given) == set(fitted) and len(set(given)) == len(given):
        X = X.select(fitted) if hasattr(X, "column_names") else X[fitted]
        given = column_names(X)
    array = _validated(estimator, X, reset=False)
    if fitted and given and given != fitted:
        raise InputError(f"the feature names of X are {given}, but those of fit were {fitted}")
    return _in_float64(array, given, copy=False)


def required_targets(estimator: Any, y: UserArray) -> UserArray:
    if y is None:
        raise InputError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is None"
        )
    return y


def check_length(y: UserArray, count: int) -> None:
    if len(y) != count:
        raise InputError(f"y must have one row for each of the {count} rows of X, not {len(y)}")


def sample_weights(given: UserArray, count: int) -> Floats:
    """Return one float64 weight a row. None is negative, and not all are zero."""
    if given is None:
        return np.ones(count)
    weights = as_weights("sample_weight", [given] * count if np.isscalar(given) else given, count)
    if weights.ndim != 1:
        raise InputError(f"sample_weight must be one-dimensional, but has shape {weights.shape}")
    if weights.min() < 0:
        raise InputError(f"sample_weight is negative at row {weights.argmin()} (rows count from 0)")
    if not weights.any():
        raise InputError("sample_weight is all zero: at least one weight must be positive")
    return weights


def generator(random_state: Any) -> np.random.Generator:
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError):
        raise InputError(
            "random_state must be None, a whole number of at least 0 or a NumPy generator, "
            f"not {random_state!r}"
        ) from None


class Cached:
    """A dataclass whose cached properties are left out of pickles, and made again on use."""

    def __getstate__(self) -> dict[str, Any]:
        fields = getattr(self, "__dataclass_fields__")  # noqa: B009
        return {name: value for name, value in vars(self).items() if name in fields}
