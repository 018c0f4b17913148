"""Ways to compute kernel sums, for the `method` argument."""

from slicewise.sums.methods import (
    METHODS,
    Exact,
    Fourier,
    Landmarks,
    Method,
    RandomFeatures,
    Slicing,
)

__all__ = ["METHODS", "Exact", "Fourier", "Landmarks", "Method", "RandomFeatures", "Slicing"]
