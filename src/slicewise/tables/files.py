"""Opens a file in the format that its name gives."""

import glob
import gzip
import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from slicewise._core.errors import InputError
from slicewise.tables.npy import npy_table
from slicewise.tables.parts import (
    PARQUET,
    STREAMED_CELLS,
    Part,
    PartedTable,
    cut_into_parts,
    parquet_files,
)
from slicewise.tables.table import Table, TextFormat, naming_failures

# Each reader is imported only for its own format, since DuckDB takes longer than a small job.
if TYPE_CHECKING:
    from slicewise.tables.database import Database

WORKBOOKS = {".xlsx", ".xlsm"}
UNREAD = {".xls", ".ods", ".npz", ".json", ".jsonl", ".pkl", ".pt", ".h5", ".zip", ".feather"}


@contextmanager
def open_table(
    path: Path, text_format: TextFormat | None = None, *, on_dask: bool = False
) -> Iterator[Table]:
    """Open a .npy, Parquet or workbook file, or else delimited text, which may be gzipped.

    A folder, or a pattern that is no file's own name, stands for its Parquet files. Those, and
    large Parquet and .npy files, come in parts; with `on_dask`, small ones do too.
    """
    several = path.is_dir() or (glob.escape(str(path)) != str(path) and not path.exists())
    suffix = "" if several else path.suffix.lower()
    if suffix in UNREAD:
        raise InputError(
            f"{path}: {suffix} files are not read; save it as .csv, .parquet, .xlsx or .npy"
        )
    if suffix == ".npy":
        yield _array(path, on_dask)
        return
    from slicewise.tables.database import scratch_database

    with scratch_database() as database:
        if several:
            files, notes = parquet_files(path)
            table = _parted(path, files, database, on_dask)
            table.notes += notes
        elif suffix in PARQUET:
            table = _parquet(path, database, on_dask)
        else:
            table = _text(path, text_format or TextFormat(), database)
        yield table


def _array(path: Path, on_dask: bool) -> Table:
    with naming_failures(path):
        array = npy_table(path)
    rows, width = len(array), len(array.names)
    if not on_dask and rows * width <= STREAMED_CELLS:
        return array
    return PartedTable(path, list(cut_into_parts(path, [rows], width)), True, on_dask)


def _parquet(path: Path, database: "Database", on_dask: bool) -> Table:
    from slicewise.tables.typed import parquet_layout, parquet_table

    with naming_failures(path):
        if not on_dask and parquet_layout(path, database).cells <= STREAMED_CELLS:
            return parquet_table(path, database)
    return _parted(path, [path], database, on_dask)


def _parted(path: Path, files: Sequence[Path], database: "Database", on_dask: bool) -> Table:
    """Read only each file's footer."""
    from slicewise.tables.typed import parquet_layout

    parts, types = list[Part](), set()
    for file in files:
        with naming_failures(file):
            layout = parquet_layout(file, database)
        has_lists = layout.width > len(layout.types)
        parts += cut_into_parts(file, layout.groups, layout.width, by_column=not has_lists)
        types.add(layout.types)
    return PartedTable(path, parts, len(types) == 1, on_dask)


def _text(path: Path, given: TextFormat, database: "Database") -> Table:
    from slicewise.tables.delimited import DelimitedTable

    with naming_failures(path):
        if path.suffix.lower() in WORKBOOKS:
            from slicewise.tables.workbook import sheet_table

            return sheet_table(path, given, database)
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as raw:
            try:
                lines = io.TextIOWrapper(raw, encoding=given.encoding)
            except LookupError:
                raise InputError(f"--encoding {given.encoding!r} is not known") from None
            return DelimitedTable(path, lines, given, database)
