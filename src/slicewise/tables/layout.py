"""Finds the separator and the header in the first lines of a text file.

DuckDB chooses the separator, but is not asked where the data starts: it drops every row above one
that is too long, takes `#N/A` for a comment, and takes a row with one stray word for the header.
"""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import mode
from typing import NamedTuple

import duckdb

from slicewise._core.errors import InputError
from slicewise.tables.database import Database
from slicewise.tables.table import TextFormat

MISSING = re.compile(r"#?n/?a|null|none|#\S+[!?]|[-?.]", re.IGNORECASE)
TYPICAL_ROWS = 20


class Row(NamedTuple):
    """A row's cells, and the number of the line on which it ends."""

    line: int
    cells: list[str]


@dataclass(frozen=True)
class Layout:
    """The data is whatever follows the header, or the whole file if there is none."""

    separator: str
    width: int
    header: Row | None
    title: list[Row]


def split_rows(path: Path, lines: Iterable[str], separator: str) -> Iterator[Row]:
    """Yield the rows that are not blank."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line = 0
    try:
        for cells in reader:
            line = reader.line_num
            if cells:
                yield Row(line, [cell.strip() for cell in cells])
    except csv.Error as cause:
        raise InputError(f"{path}, line {line + 1}: is a quote left open? ({cause})") from None


def find_layout(path: Path, head: Sequence[str], given: TextFormat, database: Database) -> Layout:
    """Return the layout of a file that starts with the lines `head`, not all of them blank."""
    separator = given.separator or _sniff_separator(head, database)
    rows = list(split_rows(path, head, separator))
    typical = [row.cells for row in rows[_typical(len(rows))]]
    width = mode(len(cells) for cells in typical)
    if given.header is None:
        place = _find_header(path, rows, [_fit(cells, width) for cells in typical])
    else:
        place = 0 if given.header else None
    if place is None:
        return Layout(separator, width, None, [])
    line, names = rows[place]
    width = max([width, *(column + 1 for column, name in enumerate(names) if name)])
    return Layout(separator, width, Row(line, _fit(names, width)), rows[:place])


def _typical(count: int) -> slice:
    """Return the last of the first rows, which lie below any title and header."""
    return slice(max(count // 2, count - TYPICAL_ROWS), count)


def _fit(cells: list[str], width: int) -> list[str]:
    return (cells + [""] * width)[:width]


def _sniff_separator(head: Sequence[str], database: Database) -> str:
    # DuckDB would split at decimal commas, so it is asked whether another separator gives numbers.
    lines = [line for line in head if line.strip()]
    sample = database.folder / "sample.csv"
    sample.write_text("".join(lines[_typical(len(lines))]).replace(",", "."), encoding="utf-8")
    try:
        [(separator, columns)] = database.connection.execute(
            "SELECT Delimiter, Columns FROM sniff_csv(?, ignore_errors = true,"
            " auto_type_candidates = ['DOUBLE'])",
            [str(sample)],
        ).fetchall()
    except duckdb.InvalidInputException:
        return ","
    has_numbers = any(column["type"] == "DOUBLE" for column in columns)
    return str(separator) if len(columns) > 1 and has_numbers else ","


def _is_number(cell: str) -> bool:
    try:
        float(cell.replace(",", "."))
    except ValueError:
        return False
    return "_" not in cell


def _find_header(path: Path, rows: Sequence[Row], typical: Sequence[list[str]]) -> int | None:
    """Return the first row with words above the numbers, unless a row of data comes before it."""
    columns = list(zip(*typical, strict=True))
    numeric = [place for place, cells in enumerate(columns) if any(map(_is_number, cells))]
    # An index, in the first column, has no name.
    named = [place for place, cells in enumerate(columns) if place and any(cells)]
    if not numeric or _is_numbered_header(path, rows):
        return 0
    for place, row in enumerate(rows):
        cells = _fit(row.cells, len(columns))
        above = [cells[column] for column in numeric]
        if all(map(_is_number, above)):
            break
        has_words = any(cell and not MISSING.fullmatch(cell) for cell in above)
        if has_words and not any(map(_is_number, above)) and all(cells[c] for c in named):
            return place
    return None


def _is_numbered_header(path: Path, rows: Sequence[Row]) -> bool:
    """pandas heads the columns of a plain array with 0, 1, ..., after the index's empty name."""
    line, cells = rows[0]
    counting = [str(place) for place in range(len(cells))]
    if len(cells) > 1 and cells == ["", *counting[:-1]]:
        return True
    # A lone 0 above other whole numbers is too common to ask about.
    if cells == counting and rows[1:] and (len(cells) > 1 or "." in rows[1].cells[0]):
        raise InputError(
            f"{path}, line {line}: numbers that count from 0 may be column names or a point; "
            "pass --header or --no-header"
        )
    return False
