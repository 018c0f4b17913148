"""Writes results whole or not at all, and never over an input."""

import csv
import gzip
import io
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple, TextIO

import numpy as np

from slicewise._core.errors import InputError
from slicewise._core.text import visible
from slicewise._core.threads import blocks
from slicewise._core.types import Floats
from slicewise.tables.cells import Labels, parse_number

ENDINGS = (".npy", ".csv", ".tsv", ".csv.gz", ".tsv.gz")
CELLS_AT_ONCE = 2**16
# A spreadsheet may split the line at another separator, so a cell may start after any of them.
FORMULA_START = re.compile(r"""(^|[,;|])[\s"']*[-+=@][-+=@\s"']*""")


class TextColumn(NamedTuple):
    """A column to write among the numbers."""

    place: int
    name: str
    cells: Labels


def check_output(path: Path, inputs: Iterable[Path], endings: tuple[str, ...] = ENDINGS) -> None:
    """Refuse a path that could not or must not be written, before any work is done for it."""
    if not path.name.lower().endswith(endings):
        raise InputError(f"the output {path} must end in one of {', '.join(endings)}")
    with _draft(path) as draft:
        if path.exists():
            if any(source.exists() and path.samefile(source) for source in inputs):
                raise InputError(f"the output {path} is also an input: choose another name")
            if not path.is_file() or not os.access(path, os.W_OK):
                raise InputError(f"cannot write {path}: it is not a writable file")
        draft.touch()


def write_output(
    path: Path, values: Floats, names: Sequence[str], texts: Sequence[TextColumn] = ()
) -> None:
    """Write one or several columns in the format that the path's ending gives."""
    ending = path.name.lower()
    with replacing(path) as file:
        if ending.endswith(".npy"):
            np.save(file, values, allow_pickle=False)
        else:
            separator = "\t" if ending.removesuffix(".gz").endswith(".tsv") else ","
            packed = gzip.GzipFile("", "wb", 6, file, 0) if ending.endswith(".gz") else file
            with io.TextIOWrapper(packed, encoding="utf-8", newline="\n") as text:
                write_text(text, values, names, texts, separator)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yield a new file, which takes the path's place only if the block ends well."""
    with _draft(path) as draft:
        with draft.open("xb") as file:
            yield file
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(os.path.realpath(path))


def write_text(
    stream: TextIO,
    values: Floats,
    names: Sequence[str],
    texts: Sequence[TextColumn] = (),
    separator: str = ",",
) -> None:
    """Write a header and rows, with the digits that read back as the same numbers."""
    header, rows = list(names), values.reshape(len(values), -1)
    for text in texts:
        header.insert(text.place, text.name)
    writer = csv.writer(stream, delimiter=separator, lineterminator="\n")
    writer.writerow(FORMULA_START.sub(r"\1_", visible(name)) for name in header)
    shown: Callable[[str], str] = visible if stream.isatty() else str
    labels = [np.array([shown(_inert(own)) for own in t.cells.labels], object) for t in texts]
    for block in blocks(len(rows), 1 + CELLS_AT_ONCE // len(header)):
        columns = [map(repr, column) for column in rows[block].T.tolist()]
        for text, own in zip(texts, labels, strict=True):
            columns.insert(text.place, own[text.cells.codes[block]].tolist())
        lines = zip(*columns, strict=True)
        if texts:
            writer.writerows(lines)
        else:  # Numbers need no quotes, which saves time.
            stream.write("\n".join(map(separator.join, lines)) + "\n")
    stream.flush()


def _inert(cell: str) -> str:
    """Put the apostrophe that spreadsheets know before whatever they would run as a formula."""
    if cell == "-" or parse_number(cell.replace(",", ".")) is not None:
        return cell
    return FORMULA_START.sub(lambda start: start[1] + "'" + start[0][len(start[1]) :], cell)


@contextmanager
def _draft(path: Path) -> Iterator[Path]:
    """Yield a free name beside the path's real place, where renaming is atomic."""
    draft = Path(os.path.realpath(path)).with_name(f".slicewise-{os.urandom(8).hex()}.part")
    try:
        yield draft
    except OSError as cause:
        reason = cause.strerror if os.path.isdir(draft.parent) else "its folder does not exist"
        raise InputError(f"cannot write {path}: {reason or cause}") from None
    finally:
        if os.path.exists(draft):
            draft.unlink()
