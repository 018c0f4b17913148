"""Data frames and arrays in memory, as tables."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from slicewise._core.errors import InputError
from slicewise._core.inputs import host_readable
from slicewise.tables.files import open_table
from slicewise.tables.npy import ArrayTable
from slicewise.tables.table import Table


@contextmanager
def as_table(name: str, source: Any) -> Iterator[Table]:
    """Open a path, a pandas, Polars or Arrow frame, or an array. Messages call it `name`."""
    if isinstance(source, str | os.PathLike):
        with open_table(Path(source)) as table:
            yield table
        return
    if hasattr(type(source), "__dask_graph__"):
        raise InputError(f"{name} is on Dask: pass {name}.compute(), or a folder of Parquet files")
    if isinstance(source, Mapping):
        raise InputError(f"{name} is a dict: pass a data frame, such as pandas.DataFrame({name})")
    if hasattr(source, "to_frame"):
        source = source.to_frame()
    if hasattr(source, "collect"):
        raise InputError(f"{name} is a lazy frame: pass {name}.collect()")
    if not hasattr(source, "columns"):
        try:
            array = np.asarray(host_readable(name, source))
        except ValueError as cause:
            raise InputError(f"{name} must be a data frame, an array or a path ({cause})") from None
        yield ArrayTable(Path(name), array)
        return
    if hasattr(source, "iloc"):
        source = _with_named_index(source)
    names = [str(column) for column in getattr(source, "column_names", None) or source.columns]
    if not names:
        raise InputError(f"{name} has no columns")
    # A series needs no name, though a nameless column beside others is taken for an index.
    names = ["0"] if names == [""] else names
    types = {str(dtype).lower() for dtype in set(getattr(source, "dtypes", ()))}
    only_floats = types in ({"float32"}, {"float64"}) and len(source)
    if only_floats and (array := np.asarray(source)).dtype.kind == "f":
        yield ArrayTable(Path(name), array, names=names)
        return
    from slicewise.tables.database import scratch_database
    from slicewise.tables.typed import TypedTable, reading

    with scratch_database() as database:
        with reading(Path(name)):
            frame = _plain_pandas(source) if hasattr(source, "iloc") else _Stream(source)
            database.connection.register("frame", frame)
            rows = database.connection.table("frame")
        yield TypedTable(Path(name), rows, names)


class _Stream:
    """Shows DuckDB only the Arrow stream, since it would ask for pyarrow to read a Polars frame."""

    def __init__(self, frame: Any) -> None:
        # DuckDB rejects the way in which Polars exports a column of no type.
        if hasattr(frame, "with_columns"):
            untyped = (column for column in frame if str(column.dtype) == "Null")
            frame = frame.with_columns(column.cast(str) for column in untyped)
        self._frame = frame

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._frame.__arrow_c_stream__(requested_schema)


def _with_named_index(frame: Any) -> Any:
    """An index with a name is a column, as it is in a saved file."""
    levels = [own for own in frame.index.names if own is not None and own not in frame.columns]
    return frame.reset_index(levels) if levels else frame


def _plain_pandas(frame: Any) -> Any:
    """Return a frame without the types that DuckDB does not know."""
    plain = frame.set_axis([f"c{place}" for place in range(frame.shape[1])], axis=1)
    for name, dtype in plain.dtypes.items():
        if dtype.name.startswith("Sparse"):
            plain[name] = plain[name].sparse.to_dense()
        elif dtype.name.startswith("period"):
            plain[name] = plain[name].dt.start_time
        elif dtype.name.startswith(("category", "interval")):
            plain[name] = plain[name].astype("string")
    return plain
