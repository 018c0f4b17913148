"""Opens a file in the format that its name gives."""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from slicewise._core.errors import InputError
from slicewise.tables.database import scratch_database
from slicewise.tables.delimited import DelimitedTable
from slicewise.tables.npy import NpyTable
from slicewise.tables.table import Table, TextFormat

OTHER_FORMATS = {".npz", ".parquet", ".xlsx", ".xls", ".json", ".pkl", ".pt", ".h5", ".zip"}


@contextmanager
def open_table(path: Path, text_format: TextFormat | None = None) -> Iterator[Table]:
    """Open a .npy file, or else delimited text, which is unpacked if its name ends in .gz."""
    suffix = path.suffix.lower()
    if suffix in OTHER_FORMATS:
        raise InputError(f"{path}: {suffix} files are not read; save it as .npy, .csv or .tsv")
    if suffix == ".npy":
        with _naming_failures(path):
            array = NpyTable(path)
        yield array
        return
    given = text_format or TextFormat()
    with scratch_database() as database:
        with _naming_failures(path), gzip.open(path) if suffix == ".gz" else path.open("rb") as raw:
            try:
                lines = io.TextIOWrapper(raw, encoding=given.encoding)
            except LookupError:
                raise InputError(f"--encoding {given.encoding!r} is not known") from None
            text = DelimitedTable(path, lines, given, database)
        yield text


@contextmanager
def _naming_failures(path: Path) -> Iterator[None]:
    try:
        yield
    except UnicodeError as cause:
        raise InputError(
            f"{path} is not {getattr(cause, 'encoding', 'such')} text: "
            "pass its --encoding, such as cp1252 or utf-16"
        ) from None
    except (OSError, EOFError, zlib.error) as cause:
        raise InputError(f"cannot read {path}: {getattr(cause, 'strerror', '') or cause}") from None
