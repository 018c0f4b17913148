"""Decides what a column holds, from both tables together, and reads its cells as that."""

import math
import re
import unicodedata
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import and_

import numpy as np
from numpy.typing import NDArray

from slicewise._core.errors import InputError
from slicewise.comparison.choices import Choices
from slicewise.comparison.dates import (
    date_text,
    find_order,
    parse_date,
    parse_duration,
    parse_time,
    time_text,
)
from slicewise.comparison.matching import Match
from slicewise.comparison.spellings import twinned_numbers
from slicewise.tables.cells import (
    ALWAYS_MISSING,
    FEW_CODES,
    MISSING,
    Cells,
    Labels,
    NumberKind,
    Numbers,
    kind_of,
    parse_number,
    taken,
)
from slicewise.tables.table import Table

KINDS: tuple[NumberKind, ...] = ("boolean", "number", "date", "time", "duration")
BOOLEANS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}
NO_LABEL = re.compile(ALWAYS_MISSING, re.IGNORECASE)
LONGEST_MISSING_WORD = 9
# Labels that are tried before all are, so that free text is not parsed over and over.
PROBES = 200
# With this share of numbers or dates in one table, any other cell is a mistake and no category.
NEARLY_ALL = 0.9
# $1,234.50, (3), 12%, 3- or 4.5 kg is meant as a number.
DRESSED_NUMBER = re.compile(
    r"[-+−($€£¥\s]*(\d+|\d{1,3}([,.'’\s]\d{3})+)([.,]\d+)?([-)%$€£¥\s]*|\s[^\W\d][\w/]{0,3})"
)
FEW_LABELS = 10
SHORT_CODE = re.compile(r"[A-Z]{2,4}")
# Metres or millions as well as minutes, unless other cells of the column tell.
BARE_M = re.compile(r"[-+]?[\d.]+ ?m")

Parser = Callable[[str], float | None]


@dataclass(frozen=True, eq=False)
class _Attempt:
    """A table's column read as one kind. `strays` marks the rows that are something else."""

    numbers: Numbers
    strays: NDArray[np.bool_]
    convincing: bool


@dataclass(frozen=True)
class Parsing:
    """How a column was read: as numbers of a kind, or else as labels."""

    match: Match
    kind: NumberKind | None = None
    day_first: Sequence[bool] = (False, False)
    twinned: frozenset[float] = frozenset()
    keeps_na: bool = False

    def read(self, raw: Cells, table: Table, place: int, side: int, choices: Choices) -> Cells:
        """Read more rows of one side in the same way. They are column `place` of this table."""
        part = _tidy(raw, choices.missing, self.keeps_na)
        if self.kind is None:
            numerals = self.match.categorical or bool(self.twinned)
            return as_labels(part, numerals=numerals, twinned=self.twinned)
        attempt = _attempt(part, self.kind, self.day_first[side])
        if attempt.strays.any():
            match, attempts = (
                replace(self.match, places=(place, place)),
                [replace(attempt, convincing=True)],
            )
            raise _stray_cell(match, self.kind, attempts, [table], choices)
        return attempt.numbers


def may_miss(raw: Cells, choices: Choices) -> bool:
    """Whether these cells, read as numbers, might have a missing one."""
    return isinstance(raw, Labels) or bool(_tidy(raw, choices.missing).missing().any())


def read_column(
    match: Match, cells: Sequence[Cells], tables: Sequence[Table], choices: Choices
) -> tuple[list[Cells], Parsing]:
    """Return the column of each table as numbers of one kind, or else as labels."""
    parts = [_tidy(part, choices.missing) for part in cells]
    if match.categorical:
        codes = _as_codes(match, parts, tables, choices)
        return codes or _as_categories(match, cells, tables, choices)
    if isinstance(parts[0], Numbers) and len(set(map(kind_of, parts))) == 1:
        return parts, Parsing(match, parts[0].kind)
    mistakes = []
    for kind in KINDS:
        orders = _day_orders(match, parts, tables, choices) if kind == "date" else [False, False]
        attempts = [_attempt(part, kind, order) for part, order in zip(parts, orders, strict=True)]
        if kind == "duration" and all(map(_may_be_metres, parts)):
            break
        if not any(attempt.strays.any() for attempt in attempts):
            if kind == "number" and (codes := _as_codes(match, parts, tables, choices)):
                return codes
            return [attempt.numbers for attempt in attempts], Parsing(match, kind, orders)
        if kind != "boolean" and any(attempt.convincing for attempt in attempts):
            mistakes.append((kind, attempts))
    if mistakes:
        raise _stray_cell(match, *mistakes[0], tables, choices)
    return _as_categories(match, cells, tables, choices)


def _may_be_metres(part: Cells) -> bool:
    return isinstance(part, Labels) and all(map(BARE_M.fullmatch, part.labels[1:]))


def _as_categories(
    match: Match, cells: Sequence[Cells], tables: Sequence[Table], choices: Choices
) -> tuple[list[Cells], Parsing]:
    keeps_na = "NA" not in choices.missing and _na_is_a_value(match, cells, tables, choices)
    parts = (_tidy(part, choices.missing, keeps_na) for part in cells)
    labels: list[Cells] = [as_labels(part, numerals=match.categorical) for part in parts]
    return labels, Parsing(match, keeps_na=keeps_na)


def _na_is_a_value(
    match: Match, cells: Sequence[Cells], tables: Sequence[Table], choices: Choices
) -> bool:
    """`NA` is how R writes a missing value, and is also Namibia, North America or an answer."""
    has_na = [isinstance(part, Labels) and "NA" in part.labels for part in cells]
    has_empty = [bool(part.missing().any()) for part in cells]
    if not any(has_na):
        return False
    if any(map(and_, has_na, has_empty)):
        return True
    labels = {label for part in cells if isinstance(part, Labels) for label in part.labels[1:]}
    among_codes = 2 * sum(bool(SHORT_CODE.fullmatch(own)) for own in labels - {"NA"}) >= len(labels)
    if among_codes and any(has_empty) and not match.categorical:
        raise InputError(
            f"{tables[has_na.index(True)].path}, column {match.name!r}: 'NA' may be a code, or the "
            f"missing value that {tables[has_empty.index(True)].path} leaves empty; name the "
            f"column in {choices.option('categories')}, or NA in {choices.option('missing')}"
        )
    return among_codes


def _as_codes(
    match: Match, parts: Sequence[Cells], tables: Sequence[Table], choices: Choices
) -> tuple[list[Cells], Parsing] | None:
    """Return a column as labels if one table holds both 01234 and 1234, or 3.1 and 3.10."""
    if not (match.categorical or twinned_numbers(parts, are_codes=False)):
        return None
    written = []
    for part, table, place in zip(parts, tables, match.places, strict=True):
        text = table.as_written(place) if kind_of(part) == "number" else None
        if text is not None:
            text = replace(text, codes=np.where(part.missing(), 0, text.codes))
        written.append(part if text is None else _tidy(taken(text, np.arange(len(text))), ()))
    if not (twinned := twinned_numbers(written, are_codes=match.categorical)):
        return None
    codes: list[Cells] = [as_labels(part, numerals=True, twinned=twinned) for part in written]
    return codes, Parsing(match, twinned=twinned)


def _tidy(part: Cells, missing: Sequence[str], keeps_na: bool = False) -> Cells:
    if isinstance(part, Numbers):
        marks = [number for number in map(parse_number, missing) if number is not None]
        if not marks or part.kind != "number":
            return part
        marked = np.isin(part.values, np.array(marks, part.values.dtype))
        return Numbers(np.where(marked, np.nan, part.values))
    words, kept = set(missing), "NA" if keeps_na else ""

    def is_missing(label: str) -> bool:
        is_mark = len(label) <= LONGEST_MISSING_WORD and label != kept and NO_LABEL.fullmatch(label)
        return label in words or bool(is_mark)

    labels = (unicodedata.normalize("NFC", " ".join(label.split())) for label in part.labels)
    return part.renamed(["" if is_missing(label) else label for label in labels])


def _attempt(part: Cells, kind: NumberKind, day_first: bool) -> _Attempt:
    if isinstance(part, Numbers):
        strays = ~part.missing()
        fits = part.kind == kind or (part.kind, kind) == ("boolean", "number")
        convincing = part.kind == kind and bool(strays.any())
        if (part.kind, kind) == ("number", "boolean"):
            strays &= (part.values != 0) & (part.values != 1)
        return _Attempt(Numbers(part.values, kind), strays & (not fits), convincing)
    parsers: dict[NumberKind, Parser] = {
        "boolean": lambda text: BOOLEANS.get(text.lower()),
        "number": partial(parse_number, decimal=part.decimal),
        "date": partial(parse_date, day_first=day_first),
        "time": parse_time,
        "duration": parse_duration,
    }
    parse, probes = parsers[kind], part.labels[1 : PROBES + 1]
    dressed = kind == "number" and any(map(DRESSED_NUMBER.fullmatch, probes))
    hits = sum(
        parse(p) is not None or bool(dressed and DRESSED_NUMBER.fullmatch(p)) for p in probes
    )
    if len(probes) == PROBES and 2 * hits < PROBES:
        return _Attempt(Numbers(np.empty(0), kind), ~part.missing(), False)
    values = np.array([parse(label) for label in part.labels], float)
    read = ~np.isnan(values)
    stray = ~read
    stray[stray] = [
        bool(part.labels[k]) and not MISSING.fullmatch(part.labels[k])
        for k in np.flatnonzero(stray)
    ]
    meant = read.copy()
    if dressed and (read.any() or stray.sum() > FEW_LABELS):
        meant[stray] = [
            bool(DRESSED_NUMBER.fullmatch(part.labels[k])) for k in np.flatnonzero(stray)
        ]
    counts = part.counts()
    convincing = meant.any() and (
        counts[meant].sum() >= NEARLY_ALL * counts[meant | stray].sum()
        or meant.sum() >= 5 * (stray & ~meant).sum()
    )
    # A few durations beside words, such as "2 days" and "same day", are categories.
    convincing = convincing and (kind != "duration" or meant.sum() > FEW_CODES)
    return _Attempt(Numbers(values[part.codes], kind), stray[part.codes], bool(convincing))


def _day_orders(
    match: Match, parts: Sequence[Cells], tables: Sequence[Table], choices: Choices
) -> list[bool]:
    """Return for each table whether 01/02/2024 is the first of February."""
    if choices.day_first is not None:
        return [choices.day_first] * len(parts)
    found = [find_order(part.labels if isinstance(part, Labels) else []) for part in parts]
    shown = next((order for order, _ in found if order is not None), None)
    for table, (_, unclear) in zip(tables, found, strict=True):
        if unclear and shown is None:
            remedy = "--day-first or --month-first" if choices.on_command_line else "day_first="
            raise InputError(
                f"{table.path}, column {match.name!r}: {unclear[:40]!r} may start with the day or "
                f"the month; pass {remedy}"
            )
        if unclear:
            table.notes.append(
                f"read dates such as {unclear[:40]!r} with the {'day' if shown else 'month'} "
                "first, as in the other table"
            )
    return [bool(shown if order is None else order) for order, _ in found]


def _stray_cell(
    match: Match,
    kind: NumberKind,
    attempts: Sequence[_Attempt],
    tables: Sequence[Table],
    choices: Choices,
) -> InputError:
    side = next(side for side, attempt in enumerate(attempts) if attempt.strays.any())
    table, row = tables[side], int(attempts[side].strays.argmax())
    place, text = table.cell(row, match.places[side])
    fault = f"{text[:40]!r} is not a {kind}"
    if not attempts[side].convincing:
        fault += f", but {tables[1 - side].path} has {kind}s in this column"
    if kind == "number" and re.fullmatch(r"[-+]?\d*[.,]\d+", text):
        fault = f"the decimal mark of {text!r} is unclear"
        remedy = "pass --decimal, or save the file with one decimal mark and no thousands marks"
    elif kind == "number" and DRESSED_NUMBER.fullmatch(text):
        fault = f"{text[:40]!r} is not a plain number"
        remedy = (
            "save it without units, thousands marks or special signs, "
            f"or name the column in {choices.option('categories')} or {choices.option('ignore')}"
        )
    elif row == 0 and not table.has_header:
        remedy = "mend it, or pass --header if it is a name, or --skip if it is a title"
    else:
        remedy = (
            f"mend it, or pass {choices.option('missing')} if it marks a missing value, or name "
            f"the column in {choices.option('categories')} or {choices.option('ignore')}"
        )
    return InputError(f"{table.path}, {place}, column {match.name!r}: {fault}; {remedy}")


def as_labels(part: Cells, *, numerals: bool = False, twinned: Container[float] = ()) -> Labels:
    """Return a column as labels. With `numerals`, a number not in `twinned` has only one label."""
    if isinstance(part, Numbers):
        distinct, codes = np.unique(part.values, return_inverse=True)
        named = Labels.of([value_text(value, part.kind) for value in distinct])
        return Labels(named.codes[codes], named.labels)

    def spelling(label: str) -> str:
        number = parse_number(label, part.decimal) if numerals else None
        if number in twinned:
            return label.replace(part.decimal, ".")
        if number is not None and abs(number) < 2**53:
            return value_text(number, "number")
        return label.lower() if len(label) < 6 and label.lower() in ("true", "false") else label

    return part.renamed(list(map(spelling, part.labels)))


def value_text(value: float, kind: NumberKind) -> str:
    """Return a value in full, or "" if it is missing."""
    if math.isnan(value):
        return ""
    if kind == "number" or math.isinf(value):
        return str(value + 0).removesuffix(".0")
    if kind == "duration":
        return value_text(value, "number") + " s"
    if kind == "date":
        return date_text(value, with_time=bool(value % 86400))
    return time_text(value) if kind == "time" else str(bool(value)).lower()
