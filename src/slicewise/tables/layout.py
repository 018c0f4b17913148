"""Finds the separator and the header in the first lines of a text file.

DuckDB chooses the separator, but is not asked where the data starts: it drops every row above one
that is too long, takes `#N/A` for a comment, and takes a row with one stray word for the header.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import mode
from typing import Any, NamedTuple

import duckdb
import numpy as np

from slicewise._core.errors import InputError
from slicewise._core.types import Floats
from slicewise.tables.cells import MISSING, parse_number
from slicewise.tables.database import Database
from slicewise.tables.table import TextFormat

TYPICAL_ROWS = 20
# Fewer rows than this say too little to doubt their plain reading.
TELLING_ROWS = 5
COMMA_NUMBER = re.compile(r"([-+]?\d+)(?:,(\d+)(?:[eE][-+]?\d+)?)?")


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
    separator = given.separator or _find_separator(path, head, given, database)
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


def _find_separator(path: Path, head: Sequence[str], given: TextFormat, database: Database) -> str:
    lines = [line for line in head if line.strip()]
    if _is_one_column(path, [line.strip() for line in lines], given):
        return ";"
    return _sniff_separator(path, lines, database)


def _is_one_column(path: Path, lines: Sequence[str], given: TextFormat) -> bool:
    """Tell whether lines such as 12,5 are numbers with decimal commas. Ask if it is unclear."""
    matches = [COMMA_NUMBER.fullmatch(line) for line in lines]
    start = next((place for place, match in enumerate(matches) if match), len(lines))
    numbers = [match for match in matches[start:] if match]
    fractions = [match[2] for match in numbers if match[2]]
    others = [line for line, match in zip(lines, matches, strict=True) if not match]
    if not fractions or given.decimal == "." or any(re.search(r"[,;|\t]", line) for line in others):
        return False
    padded = any(len(digits) > 1 and digits.startswith("0") for digits in fractions)
    if start or padded or given.decimal or any(match[1] == "-0" for match in numbers):
        return True
    # A program writes fractions to one length, or else without the zeros at their end.
    regular = len(set(map(len, fractions))) == 1 or not any(d.endswith("0") for d in fractions)
    if regular and len(numbers) >= TELLING_ROWS:
        raise InputError(
            f"{path}: {lines[0]!r} may be one number with a decimal comma or two whole numbers; "
            "pass --decimal , for one or --separator , for two"
        )
    return False


def _sniff_separator(path: Path, lines: Sequence[str], database: Database) -> str:
    # DuckDB would split at decimal commas, so it is asked what another separator gives.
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
    if len(columns) == 1:
        return ","
    has_numbers = any(column["type"] == "DOUBLE" for column in columns)
    fits_better = _even_rows(path, lines, separator) >= _even_rows(path, lines, ",")
    return str(separator) if has_numbers or fits_better else ","


def _even_rows(path: Path, lines: Sequence[str], separator: str) -> int:
    """Return the most rows that a separator splits into equally many cells."""
    widths = Counter(len(row.cells) for row in split_rows(path, lines, separator))
    return max((count for width, count in widths.items() if width > 1), default=0)


def _number(cell: str) -> float | None:
    return parse_number(cell.replace(",", "."))


def _is_number(cell: str) -> bool:
    return _number(cell) is not None


def _find_header(path: Path, rows: Sequence[Row], typical: Sequence[list[str]]) -> int | None:
    """Return the first row with words above the numbers, unless a row of data comes before it."""
    columns = list(zip(*typical, strict=True))
    numeric = [place for place, cells in enumerate(columns) if any(map(_is_number, cells))]
    # An index, in the first column, has no name.
    named = [place for place, cells in enumerate(columns) if place and any(cells)]
    if _is_numbered_header(path, rows):
        return 0
    for place, row in enumerate(rows):
        cells = _fit(row.cells, len(columns))
        above = [cells[column] for column in numeric]
        is_full = all(cells[column] for column in named)
        if not numeric:
            if is_full:
                return place
        elif all(map(_is_number, above)):
            below = [_fit(later.cells, len(columns)) for later in rows[place + 1 :]]
            if _may_be_names(above, [[later[column] for later in below] for column in numeric]):
                raise InputError(
                    f"{path}, line {row.line}: numbers such as {above[0]} are unlike the rows "
                    "below, and may be column names; pass --header or --no-header"
                    + (f", with --skip {row.line - 1}" if place else "")
                )
            break
        elif is_full and _are_words(above):
            return place
    return None if numeric else 0


def _are_words(cells: Sequence[str]) -> bool:
    has_words = any(cell and not MISSING.fullmatch(cell) for cell in cells)
    return has_words and not any(map(_is_number, cells))


def _may_be_names(first: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Tell whether a row of numbers, such as years or wavelengths, stands apart from the rest."""
    names = np.array([_number(cell) for cell in first], float)
    values = np.array([[_number(cell) for cell in column] for column in below], float)
    values = values[:, np.isfinite(values).all(axis=0)]
    if not values.size or len(set(names)) < len(names) or not np.isfinite(names).all():
        return False
    whole = all(cell.isdecimal() for cell in first)
    if whole and _are_years(names) and not _are_years(values).any():
        return True
    if len(names) > 3 and _evenly_spaced(names) and not _evenly_spaced(values).any():
        return True
    if values.shape[1] < TELLING_ROWS or not whole:
        return False
    low, high = values.min(axis=1), values.max(axis=1)
    far = np.maximum(low - names, names - high) > high - low
    return bool(far.all() or (len(names) > 1 and (values != values.round()).mean() > 0.8))


def _are_years(values: Floats) -> Any:
    return ((values >= 1900) & (values <= 2100)).all(axis=0)


def _evenly_spaced(values: Floats) -> Any:
    steps = np.diff(values, axis=0)
    return (np.abs(steps - steps[0]) < 0.01 * np.abs(steps[0])).all(axis=0)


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
