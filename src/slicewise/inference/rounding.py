"""When two stored values are one number."""

import numpy as np

from slicewise._core.types import Floats

# Values that differ by less than this share are one number, saved with more or fewer digits.
ROUNDING = 1e-14


def slack(values: Floats) -> Floats:
    """Return how far rounding may move each value. Whole numbers always stay apart."""
    room: Floats = np.minimum(ROUNDING * np.abs(values), 0.25)
    return room
