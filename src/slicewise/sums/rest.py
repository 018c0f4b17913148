"""The sources of a problem that are not in memory, and are reached only by adding over them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from slicewise._core.types import Floats

# From points and their (N, C) weights to an array, or a list of arrays, that adds over rows.
Additive: TypeAlias = Callable[[Floats, Floats], Any]


@dataclass(frozen=True, eq=False)
class Rest:
    """What a problem's `x` leaves out. That holds the farthest and heaviest rows, and a sample.

    Every row of `x` is a real source with its real weight, so any of them can be summed exactly.
    """

    total: Callable[[Additive, np.dtype[Any]], Any]  # one pass, with points of this type
    mass: Floats  # (C,) sums of the weights
    centre: Floats
    radius: float  # no row is farther from the centre
    stands_for: Floats  # the number of sources that each row of `x` is typical of


def added(first: Any, second: Any) -> Any:
    """Add two arrays, or two lists of arrays entry by entry."""
    if isinstance(first, list):
        return [own + other for own, other in zip(first, second, strict=True)]
    return first + second
