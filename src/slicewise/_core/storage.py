"""Tells the arrays that must be read chunk by chunk from those that are in memory."""

import numpy as np

# A smaller memory-mapped array is used whole, which is faster and takes little memory.
STREAMED_BYTES = 2**26


class Chunked:
    """Marks the library's own descriptions of rows that lie in files."""


def is_chunked(*values: object) -> bool:
    """Whether any of these is a Dask collection or a large mapped array. Dask is not imported."""
    for value in values:
        if isinstance(value, np.ndarray):
            if isinstance(value, np.memmap) and value.nbytes > STREAMED_BYTES and value.ndim < 3:
                return True
        elif isinstance(value, Chunked) or hasattr(type(value), "__dask_graph__"):
            return True
    return False
