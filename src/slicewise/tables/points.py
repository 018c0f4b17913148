"""Chooses the columns that are coordinates, checks them, and matches them between tables."""

import math
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from slicewise._core.errors import InputError
from slicewise._core.threads import blocks, map_jobs
from slicewise._core.types import Floats, Indices
from slicewise.tables.cells import Numbers
from slicewise.tables.identifiers import ID_NAME, are_whole, is_identifier
from slicewise.tables.output import TextColumn
from slicewise.tables.parts import Part, PartedTable
from slicewise.tables.table import INDEX_NAME, Table, listed, name_key, require_columns

# 1,234.5 or $12 or 5% is meant as a number, so its column is not left out as text.
FORMATTED_NUMBER = re.compile(
    r"[-+−($€£¥\s]*\d[\d.,'’\s]*([ed][-+]?\d+)?[-)%$€£¥\s]*|[-+]?(nan|inf)", re.IGNORECASE
)
DOTTED_DATE = re.compile(r"(\d\d?|\d{4})\.\d\d?\.\d{1,4}")
DATE_NAME = re.compile(r"(?i:(.*[ _.-])?date(time)?([ _.-].*)?)|.*[a-z]Date")
RUNNING_TOTAL = re.compile(r"(?i:[^a-z]to[ _.-]date)|[a-z]ToDate")
# The years 1950 to 2100, in the days that spreadsheets count.
SERIAL_DAYS = 18_264, 73_051
CELLS_PER_JOB = 2**20


@dataclass(frozen=True)
class Points:
    """Finite numbers from some columns of a table, or only from its first part, if `in_part`."""

    table: Table
    columns: list[int]
    values: Floats
    in_part: bool = False

    @property
    def names(self) -> list[str]:
        return [self.table.names[column] for column in self.columns]

    def describe(self) -> str:
        """Return the number of columns, and the first of their names if they have any."""
        names = f" ({listed(map(repr, self.names))})" if self.table.has_header else ""
        return f"{len(self.columns):,}{names}"

    def other_columns(self) -> list[TextColumn]:
        """Read the table's columns that are not among these."""
        places = sorted(set(range(len(self.table.names))) - set(self.columns))
        found = (TextColumn(own, self.table.names[own], self.table.texts(own)) for own in places)
        return [own for own in found if own.name or own.cells.codes.any()]


def read_points(
    tables: Sequence[Table],
    *,
    columns: Sequence[str] = (),
    ignore: Sequence[str] = (),
    weights: Points | None = None,
    streaming: bool = False,
) -> list[Points]:
    """Return the numbers of each table, with the columns in the order of the first.

    `columns` must all be numbers; without it, every column of numbers is taken but for identifiers,
    dates and the `weights`. If only some tables have a header, the names apply to those. With
    `streaming`, only the first part of a large table is read.
    """
    addressed = [table for table in tables if table.has_header] or tables
    require_columns(ignore, addressed, "--ignore")
    found = []
    for table in tables:
        asked, unwanted = (columns, ignore) if table in addressed else ((), ())
        chosen = _require(asked, table, "--columns") or range(len(table.names))
        ignored = {column for name in unwanted for column in table.find_all(name)}
        if weights and weights.table is tables[0] and not asked and _alike(table, weights.table):
            ignored |= {column for name in weights.names for column in table.find_all(name)}
        kept = [column for column in dict.fromkeys(chosen) if column not in ignored]
        found.append(_read(table, kept, all_needed=bool(asked), streaming=streaming))
    matched = [found[0], *(_match(found[0], other) for other in found[1:])]
    if not columns:
        _refuse_counters(matched)
    return matched


def read_weights(table: Table, names: Sequence[str] = (), *, streaming: bool = False) -> Points:
    """Return the named columns, or all columns of numbers."""
    chosen = _require(names, table, "--weights")
    columns = chosen or list(range(len(table.names)))
    return _read(table, columns, all_needed=bool(names), streaming=streaming)


def part_readers(points: Points, table: PartedTable) -> list[Callable[[], Floats]]:
    """Return a function for each part of the points' table, which gives its finite numbers.

    Decoding Parquet takes longer than a pass over the numbers. So it is done once, into a temporary
    file, if that takes at most half of the free space.
    """
    shape, dtype = (len(table), len(points.columns)), table.dtype(points.values)
    fits = 2 * math.prod(shape) * dtype.itemsize <= shutil.disk_usage(tempfile.gettempdir()).free
    if table.on_dask or table.parts[0].path.suffix.lower() == ".npy" or not fits:
        return [partial(_part_numbers, part, points.columns) for part in table.parts]
    with tempfile.TemporaryFile() as file:
        values = np.asarray(np.memmap(file, dtype, "w+", shape=shape))
    table.fill(values, points.columns)
    _check_finite(table, points.columns, values, _finite_counts(values), range(shape[1]))
    return [rows.view for rows in np.split(values, table.ends[:-1])]


def _part_numbers(part: Part, columns: Sequence[int]) -> Floats:
    with part.open() as table:
        return _read(table, part.places(table, columns), all_needed=True, streaming=False).values


def _alike(one: Table, other: Table) -> bool:
    """Tell whether a name means the same column in both tables."""
    return one.has_header == other.has_header and (one.has_header or one.names == other.names)


def _require(names: Sequence[str], table: Table, option: str) -> list[int]:
    require_columns(names, [table], option)
    return [column for name in names for column in table.find_all(name)]


def _read(table: Table, columns: list[int], *, all_needed: bool, streaming: bool) -> Points:
    if not columns:
        raise InputError(f"{table.path} has no columns left to use as coordinates")
    head = (
        table.parts[0] if streaming and isinstance(table, PartedTable) and table.streams else None
    )
    values = table.numbers(columns) if head is None else head.numbers(columns)
    counts = _finite_counts(values)
    kept = [
        place
        for place, column in enumerate(columns)
        if all_needed or not _leave_out(table, column, values[:, place] if counts[place] else None)
    ]
    if not kept and counts.any():
        raise InputError(
            f"{table.path} has only identifiers and dates; name those to use in --columns"
        )
    if not kept:
        raise InputError(
            f"{table.path} has no column of numbers: column {table.label(columns[0])} holds "
            f"{table.sample_text(columns[0])[:40]!r}; if that is several cells, "
            "pass --separator (such as ';' or space)"
        )
    _check_finite(table, columns, values, counts, kept)
    if len(kept) < len(columns):
        values = values.take(kept, axis=1)
    return Points(table, [columns[place] for place in kept], values, head is not None)


def _finite_counts(values: Floats) -> Indices:
    def count(rows: slice) -> Any:
        finite = np.isfinite(values[rows])
        return np.full(finite.shape[1], len(finite)) if finite.all() else finite.sum(axis=0)

    jobs = blocks(len(values), 1 + CELLS_PER_JOB // values.shape[1])
    counts: Indices = np.sum(map_jobs(count, jobs), axis=0)
    return counts


def _check_finite(
    table: Table, columns: Sequence[int], values: Floats, counts: Indices, places: Iterable[int]
) -> None:
    if faulty := [place for place in places if counts[place] < len(values)]:
        row, place = min((int(np.isfinite(values[:, place]).argmin()), place) for place in faulty)
        raise _bad_cell(table, row, columns[place])


def _why_not(name: str, values: Floats) -> str:
    """Return why a column of numbers is no coordinate, or ""."""
    if INDEX_NAME.fullmatch(name):
        return "an unnamed index"
    if ID_NAME.fullmatch(name) and are_whole([Numbers(values)]):
        # A pixel has a row too.
        unclear = name.lower() in ("row", "index") and (np.diff(values) != 1).any()
        return "" if unclear else "an identifier"
    if DATE_NAME.fullmatch(name) and not RUNNING_TOTAL.search(name):
        outside = (values < SERIAL_DAYS[0]) | (values > SERIAL_DAYS[1])
        return "" if outside.any() else "dates, as a spreadsheet's day numbers"
    return ""


def _refuse_counters(samples: Sequence[Points]) -> None:
    """Row numbers would outweigh all else, but the places of a grid look the same."""
    files = [own for own in samples if own.table.path.suffix.lower() != ".npy"]
    if not files or len(files[0].columns) < 2:
        return
    named = max(files, key=lambda own: own.table.has_header)
    for place, name in enumerate(named.names):
        if is_identifier(name, [Numbers(own.values[:, place]) for own in samples]):
            raise InputError(
                f"{named.table.path}: column {named.table.label(named.columns[place])} may number "
                "the rows or be a coordinate; leave it out with --ignore, or name all coordinates "
                "in --columns"
            )


def _leave_out(table: Table, column: int, numbers: Floats | None) -> bool:
    """Tell whether a column is no coordinate, and if so note why."""
    if numbers is not None:
        if not (reason := _why_not(table.names[column], numbers)):
            return False
    elif text := table.sample_text(column):
        if FORMATTED_NUMBER.fullmatch(text) and not DOTTED_DATE.fullmatch(text):
            return False
        reason = f"text, such as {text[:40]!r}"
    elif not table.names[column]:
        # What a separator at the end of each line leaves.
        return True
    else:
        reason = "empty"
    table.notes.append(f"left out column {table.label(column)} ({reason})")
    return True


def _bad_cell(table: Table, row: int, column: int) -> InputError:
    place, text = table.cell(row, column)
    fault = f"{text[:40]!r} is not a finite number" if text else "the cell is empty"
    if re.fullmatch(r"[-+]?\d*[.,]\d+", text):
        fault = f"the decimal mark of {text!r} is unclear"
        remedy = "pass --decimal, or save the file with one decimal mark and no thousands marks"
    elif len(table.names) == 1 and len(text.split()) > 1:
        remedy = "mend it, or pass --separator space if it is several cells"
    elif row == 0 and text and not table.has_header and table.path.suffix.lower() != ".npy":
        remedy = "mend it, or pass --header if it is a name, or --skip if it is a title"
    else:
        remedy = "mend it, or leave the column out with --ignore"
    return InputError(f"{table.path}, {place}, column {table.label(column)}: {fault}; {remedy}")


def _match(first: Points, other: Points) -> Points:
    """Return `other` with its columns in the order of `first`."""
    paths = first.table.path, other.table.path
    if not (first.table.has_header and other.table.has_header):
        if len(first.columns) != len(other.columns):
            raise InputError(
                f"{paths[0]} has {len(first.columns)} columns of numbers "
                f"but {paths[1]} has {len(other.columns)}"
            )
        if first.table.has_header or other.table.has_header:
            other.table.notes.append(f"matched its columns with those of {paths[0]} by position")
        return other
    if first.names == other.names:
        return other
    # Names that differ only in case are different columns if both tables have them.
    exact = set(first.names) == set(other.names)
    keys = [[name if exact else name_key(name) for name in p.names] for p in (first, other)]
    differences = []
    for points, own, theirs in ((first, keys[0], set(keys[1])), (other, keys[1], set(keys[0]))):
        if len(set(own)) < len(own):
            repeated = max(own, key=own.count)
            raise InputError(f"{points.table.path} has two columns named {repeated!r}: rename one")
        if alone := [n for n, key in zip(points.names, own, strict=True) if key not in theirs]:
            labels = listed(map(repr, alone))
            differences.append(f"only {points.table.path} has numbers in {labels}")
    if differences:
        raise InputError(
            f"the columns differ: {' and '.join(differences)}; choose with --columns or --ignore"
        )
    order = [keys[1].index(key) for key in keys[0]]
    return replace(
        other, columns=[other.columns[k] for k in order], values=other.values.take(order, axis=1)
    )
