"""An argument as a list of pieces, none of which is read until a pass needs it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from slicewise._core.errors import InputError
from slicewise._core.inputs import Shape, as_numbers, checked_magnitude, column_names
from slicewise._core.storage import Chunked
from slicewise._core.types import Floats, Indices, UserArray
from slicewise.distributed.unreadable import naming_unreadable


@dataclass(frozen=True, eq=False)
class Naming:
    """What messages call an argument, its chunks and its columns."""

    name: str
    ends: Indices  # of the caller's chunks, if it has any
    columns: Sequence[Any] | None = None

    def at(self, row: int) -> str:
        chunk = np.searchsorted(self.ends, row, side="right")
        return f"{self.name} (chunk {chunk})" if len(self.ends) else self.name

    def magnitude(self, values: Floats, first_row: int) -> float:
        """Return the largest absolute value of some rows, after checking that all are finite."""
        try:
            return checked_magnitude(self.name, values)
        except InputError:
            row = first_row + int(np.isfinite(values).all(axis=1).argmin())
        return checked_magnitude(self.at(row), values, self.columns, first_row)


@dataclass(frozen=True, eq=False)
class Stored(Chunked):
    """A piece is an array, a Dask `Delayed`, or a function that reads one."""

    pieces: Sequence[Any]
    counts: Sequence[int]
    row_shape: Shape
    dtype: np.dtype[Any]
    columns: Sequence[Any] | None = None
    on_dask: bool = False
    name: str = ""

    def __len__(self) -> int:
        return sum(self.counts)

    @property
    def shape(self) -> Shape:
        return len(self), *self.row_shape

    @property
    def in_one_array(self) -> bool:
        return isinstance(self.pieces[0], np.ndarray)

    @property
    def naming(self) -> Naming:
        return Naming(self.name, np.cumsum([] if self.in_one_array else self.counts), self.columns)


def as_stored(name: str, value: UserArray) -> Stored:
    """Describe any argument. Chunks of unknown length are counted, which takes a pass."""
    if isinstance(value, Stored):
        return replace(value, name=name)
    if not hasattr(type(value), "__dask_graph__"):
        array = np.asarray(value) if isinstance(value, np.memmap) else as_numbers(name, value)
        if not array.ndim:
            raise InputError(f"{name} must have rows, but is one number")
        dtype, columns = as_numbers(name, array[:0]).dtype, column_names(value)
        return Stored([array], [len(array)], array.shape[1:], dtype, columns, name=name)
    if hasattr(value, "chunks") and hasattr(value, "to_delayed"):
        return _dask_array(name, value)
    if hasattr(value, "partitions") and hasattr(value, "ndim"):
        return _dask_frame(name, value)
    raise InputError(f"{name} must be a Dask array or data frame, not {type(value).__name__}")


def _dask_array(name: str, array: Any) -> Stored:
    if array.ndim not in (1, 2):
        raise InputError(f"{name} is a Dask array, so it must have 1 or 2 axes, not {array.shape}")
    dtype = as_numbers(name, np.empty(0, array.dtype)).dtype
    if np.isnan(array.shape).any():
        array = array.copy().compute_chunk_sizes()
    if array.ndim == 2 and array.numblocks[1] > 1:
        array = array.rechunk({0: "auto", 1: -1})
    pieces = list(array.to_delayed().ravel())
    return Stored(pieces, array.chunks[0], array.shape[1:], dtype, None, True, name)


def _dask_frame(name: str, frame: Any) -> Stored:
    import dask

    # Counting the very pieces that are read later, since an optimiser may regroup partitions.
    pieces = frame.to_delayed()
    with naming_unreadable([(f"{name} (chunk {k})", piece) for k, piece in enumerate(pieces)]):
        counts = dask.compute(*map(dask.delayed(len), pieces))
    empty = as_numbers(name, frame._meta)
    columns = list(frame.columns) if frame.ndim == 2 else None
    return Stored(pieces, counts, empty.shape[1:], empty.dtype, columns, True, name)
