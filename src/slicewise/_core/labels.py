"""Checks the labels that put rows into groups."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from slicewise._core.errors import InputError
from slicewise._core.types import Indices, UserArray


def label_codes(name: str, labels: UserArray, rows: int) -> tuple[NDArray[Any], Indices]:
    """Return the distinct labels in order, and each row's place among them."""
    array = np.asarray(labels.cpu() if hasattr(labels, "cpu") else labels)
    if array.shape != (rows,):
        raise InputError(
            f"{name} must have one label for each of the {rows} rows, but has shape {array.shape}"
        )
    try:
        distinct, codes = np.unique(array, return_inverse=True)
    except TypeError:
        raise InputError(f"{name} has missing labels, or labels of mixed types") from None
    if any(label is None or label != label for label in distinct[-1:]):
        raise InputError(f"{name} has a missing label at row {codes.argmax()} (rows count from 0)")
    return distinct, codes
