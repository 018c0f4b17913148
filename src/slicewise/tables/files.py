"""Opens a file in the format that its name gives."""

import glob
import gzip
import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from slicewise._core.errors import InputError
from slicewise.tables.database import Database, scratch_database
from slicewise.tables.delimited import DelimitedTable
from slicewise.tables.npy import npy_table
from slicewise.tables.parts import (
    PARQUET,
    STREAMED_CELLS,
    parquet_files,
    parted_array,
    parted_parquet,
)
from slicewise.tables.table import Table, TextFormat, naming_failures
from slicewise.tables.typed import parquet_layout, parquet_table
from slicewise.tables.workbook import sheet_table

WORKBOOKS = {".xlsx", ".xlsm"}
OTHER_FORMATS = {
    ".xls",
    ".ods",
    ".npz",
    ".json",
    ".jsonl",
    ".pkl",
    ".pt",
    ".h5",
    ".zip",
    ".feather",
}


@contextmanager
def open_table(
    path: Path, text_format: TextFormat | None = None, *, on_dask: bool = False
) -> Iterator[Table]:
    """Open a .npy, Parquet or workbook file, or else delimited text, which may be gzipped.

    A folder, or a pattern that is no file's own name, stands for its Parquet files. Those, and
    large Parquet and .npy files, come in parts; with `on_dask`, small ones do too.
    """
    if path.is_dir() or (glob.escape(str(path)) != str(path) and not path.exists()):
        files, notes = parquet_files(path)
        with scratch_database() as database:
            parted = parted_parquet(path, files, database, on_dask)
        parted.notes += notes
        yield parted
        return
    suffix = path.suffix.lower()
    if suffix in OTHER_FORMATS:
        raise InputError(
            f"{path}: {suffix} files are not read; save it as .csv, .parquet, .xlsx or .npy"
        )
    if suffix == ".npy":
        with naming_failures(path):
            array = npy_table(path)
        whole = not on_dask and len(array) * len(array.names) <= STREAMED_CELLS
        yield array if whole else parted_array(path, len(array), len(array.names), on_dask)
        return
    given = text_format or TextFormat()
    with scratch_database() as database:
        table: Table
        with naming_failures(path):
            if suffix in PARQUET:
                whole = not on_dask and parquet_layout(path, database).cells <= STREAMED_CELLS
                table = (
                    parquet_table(path, database)
                    if whole
                    else parted_parquet(path, [path], database, on_dask)
                )
            elif suffix in WORKBOOKS:
                table = sheet_table(path, given, database)
            else:
                table = _text_table(path, given, database)
        yield table


def _text_table(path: Path, given: TextFormat, database: Database) -> Table:
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as raw:
        try:
            lines = io.TextIOWrapper(raw, encoding=given.encoding)
        except LookupError:
            raise InputError(f"--encoding {given.encoding!r} is not known") from None
        return DelimitedTable(path, lines, given, database)
