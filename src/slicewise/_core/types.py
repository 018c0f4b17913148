"""Type names that the whole package shares, and the empty list of rows."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Indices: TypeAlias = NDArray[np.intp]
Marks: TypeAlias = NDArray[np.bool_]
# What callers pass and get back: arrays of any library, data frames, nested lists.
UserArray: TypeAlias = Any
# Anything that np.random.default_rng takes.
Seed: TypeAlias = Any

NO_ROWS: Indices = np.empty(0, np.intp)
