"""Opens a file in the format that its name gives."""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from slicewise._core.errors import InputError
from slicewise.tables.database import Database, scratch_database
from slicewise.tables.delimited import DelimitedTable
from slicewise.tables.npy import npy_table
from slicewise.tables.table import Table, TextFormat
from slicewise.tables.typed import parquet_table
from slicewise.tables.workbook import sheet_table

PARQUET = {".parquet", ".pq"}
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
def open_table(path: Path, text_format: TextFormat | None = None) -> Iterator[Table]:
    """Open a .npy, Parquet or workbook file, or else delimited text, which may be gzipped."""
    suffix = path.suffix.lower()
    if suffix in OTHER_FORMATS:
        raise InputError(
            f"{path}: {suffix} files are not read; save it as .csv, .parquet, .xlsx or .npy"
        )
    if suffix == ".npy":
        with _naming_failures(path):
            array = npy_table(path)
        yield array
        return
    given = text_format or TextFormat()
    with scratch_database() as database:
        table: Table
        with _naming_failures(path):
            if suffix in PARQUET:
                table = parquet_table(path, database)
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


@contextmanager
def _naming_failures(path: Path) -> Iterator[None]:
    try:
        yield
    except UnicodeError as cause:
        raise InputError(
            f"{path} is not {getattr(cause, 'encoding', 'such')} text: "
            "pass its --encoding, such as cp1252 or utf-16 (once for each file, if they differ)"
        ) from None
    except (OSError, EOFError, zlib.error) as cause:
        raise InputError(f"cannot read {path}: {getattr(cause, 'strerror', '') or cause}") from None
