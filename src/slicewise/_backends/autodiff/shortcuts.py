"""The short way for small problems, where checking and planning take longer than the work.

A shortcut is made once for some shapes, and takes NumPy arrays of one float type. It draws no
random numbers and raises nothing. Whatever is wrong or delicate (a NaN, an extreme size, terms that
cancel) it declines with None, and the general way then reports or handles it.
"""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

from slicewise._core.inputs import Shape
from slicewise._core.types import Floats, Seed, UserArray

# From arguments by name to the value and the wanted gradients. With an argument "cotangent", it
# gives only the gradients of Σ cotangent · value.
Shortcut: TypeAlias = Callable[[Mapping[str, Floats]], list[Floats] | None]
Layout: TypeAlias = tuple[tuple[str, Shape], ...]
Finder: TypeAlias = Callable[[Layout, np.dtype[Any], tuple[str, ...]], Shortcut | None]


def by_shortcut(
    find: Finder, arrays: Mapping[str, UserArray], wanted: tuple[str, ...] = (), rng: Seed = None
) -> list[Floats] | None:
    """Return the results of the shortcut for these arguments, if there is one and it accepts."""
    layout: list[tuple[str, Shape]] = []
    dtype = None
    for name, array in arrays.items():
        if type(array) is not np.ndarray or (layout and array.dtype != dtype):
            return None
        layout.append((name, array.shape))
        dtype = array.dtype
    # Any other seed may be one to refuse.
    valid = rng is None or (type(rng) is int and rng >= 0) or type(rng) is np.random.Generator
    shortcut = find(tuple(layout), dtype, wanted) if valid and dtype is not None else None
    return None if shortcut is None else shortcut(arrays)
