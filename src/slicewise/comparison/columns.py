"""Reads the columns that two tables share, and sets aside those that name rows."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from slicewise._core.errors import InputError
from slicewise.comparison.choices import Choices
from slicewise.comparison.kinds import Parsing, as_labels, read_column, value_text
from slicewise.comparison.matching import LeftOut, Match, match_columns
from slicewise.comparison.spellings import less_offset, lost_code
from slicewise.tables.cells import Cells, Labels, Numbers
from slicewise.tables.table import Table, listed, name_key

ID_NAME = re.compile(r"(?i:(.*[ _.-])?(id|uuid|guid)|index|row|id[ _].*)|.*[a-z](Id|ID)")
# Text with more distinct values than this, in over half of its rows, has no categories,
# unless one of them is common.
FEW_VALUES = 30
FEWEST_ROWS = 5
COMMON_SHARE = 0.05
# Random whole numbers are all distinct with a chance of exp(−rows² / (2 · range)).
NO_ACCIDENT = 14
SPELLINGS_CHECKED = 1000
PRESENT = "present"


@dataclass(frozen=True)
class Recipe:
    """How a column's cells were made, so that further rows can be made alike."""

    parsing: Parsing
    finish: Callable[[Cells], Cells]

    @property
    def match(self) -> Match:
        return self.parsing.match

    def read(self, raw: Cells, table: Table, place: int, side: int, choices: Choices) -> Cells:
        return self.finish(self.parsing.read(raw, table, place, side, choices))


@dataclass(frozen=True, eq=False)
class Column:
    """One column of both tables. Its kind is that of its numbers, "category" or "presence"."""

    name: str
    kind: str
    parts: Sequence[Cells]
    recipe: Recipe

    @classmethod
    def of(cls, kind: str, parsed: Sequence[Cells], recipe: Recipe) -> "Column":
        return cls(recipe.match.name, kind, list(map(recipe.finish, parsed)), recipe)


@dataclass(frozen=True, eq=False)
class SharedColumns:
    """The columns to compare, those that only one table has, and the others that are left out."""

    columns: list[Column]
    unmatched: list[LeftOut]
    left_out: list[LeftOut]
    notes: list[str]


def read_columns(
    tables: Sequence[Table], choices: Choices, progress: Callable[[str], object]
) -> SharedColumns:
    """Match the columns, read them, and decide on the kind of each."""
    matching = match_columns(tables, choices)
    cells = []
    for side, table in enumerate(tables):
        progress(f"reading {table.path}")
        cells.append(table.cells([match.places[side] for match in matching.matches]))
    columns, left_out, notes = [], [], []
    alone = len(matching.matches) == 1
    for match, *raw in zip(matching.matches, *cells, strict=True):
        parsed, parsing = read_column(match, raw, tables, choices)
        parts, offset_notes = less_offset(match, parsed, tables)
        if parsing.twinned:
            number = value_text(min(parsing.twinned), "number")
            notes.append(
                f"column {match.name!r}: the spellings of {number} count as different codes"
            )
        if all(part.missing().all() for part in parts):
            left_out.append(LeftOut(match.name, "empty"))
            notes += lost_code(match.name, raw)
        elif reason := _why_not(match, parts, alone):
            if any(part.missing().any() for part in parts):
                reason += "; only its missing values are compared"
                columns.append(Column.of("presence", parts, Recipe(parsing, _presence)))
            left_out.append(LeftOut(match.name, reason))
        elif isinstance(parts[0], Numbers) and not _are_codes(match, parts):
            # If one table has only single precision, its 0.1 must be the other's 0.1.
            single = any(isinstance(part, Numbers) and _is_single(part) for part in parts)
            columns.append(
                Column.of(parts[0].kind, parts, Recipe(parsing, partial(_rounded, single)))
            )
            notes += offset_notes
        else:
            columns.append(Column.of("category", parts, Recipe(parsing, _labelled)))
            notes += offset_notes + lost_code(match.name, raw)
            notes += _near_spellings(match.name, list(map(_labelled, columns[-1].parts)))
    if not columns:
        reasons = listed(f"{column.name!r} ({column.reason})" for column in left_out)
        raise InputError(
            f"no column is left to compare: {reasons}; name those to keep in "
            f"{choices.option('columns')}"
            + ", or pass --separator"
            * (alone and choices.on_command_line)
        )
    notes = [f"{table.path}: {note}" for table in tables for note in table.notes] + notes
    return SharedColumns(
        columns, matching.unmatched, matching.left_out + left_out, list(dict.fromkeys(notes))
    )


def _why_not(match: Match, parts: Sequence[Cells], alone: bool) -> str:
    """Return why a column's values say nothing about its table's distribution, or ""."""
    if match.required or match.categorical:
        return ""
    filled = [part for part in parts if not part.missing().all()]
    if texts := [part for part in filled if isinstance(part, Labels)]:
        if not all(map(_names_rows, texts)):
            return ""
        example = texts[0].labels[1]
        is_prose = sum(" " in label for label in texts[0].labels[1:6]) > 2
        return f"{'free text' if is_prose else 'an identifier'}, such as {example[:40]!r}"
    numbers = [part for part in filled if isinstance(part, Numbers)]
    return "an identifier" if not alone and is_identifier(match.name, numbers) else ""


def is_identifier(name: str, parts: Sequence[Numbers]) -> bool:
    """Tell whether a column's numbers, in every table, are there to tell the rows apart."""
    is_named = bool(ID_NAME.fullmatch(name))
    # The first rows settle most columns.
    return (
        _are_whole([part[:100] for part in parts])
        and all(_numbers_rows(part, is_named) for part in parts)
        and _are_whole(parts)
    )


def _mostly_distinct(distinct: int, rows: int) -> bool:
    return 2 * distinct > rows if distinct > FEW_VALUES else distinct == rows >= FEWEST_ROWS


def _names_rows(part: Labels) -> bool:
    counts = part.counts()[1:]
    rows = int(counts.sum())
    has_common_value = counts.max() >= max(FEWEST_ROWS, COMMON_SHARE * rows)
    return _mostly_distinct(len(counts), rows) and not has_common_value


def _are_whole(parts: Sequence[Cells]) -> bool:
    def is_whole(part: Cells) -> bool:
        return (
            isinstance(part, Numbers)
            and part.kind == "number"
            and not (np.isinf(part.values) | (np.floor(part.values) < part.values)).any()
        )

    return all(is_whole(part[:100]) and is_whole(part) for part in parts)


def _numbers_rows(part: Numbers, is_named: bool) -> bool:
    """Tell whether whole numbers are there to tell the rows apart."""
    start = part.values[:1000]
    if not is_named and len(np.unique(start, equal_nan=False)) < len(start):
        return False
    values = np.sort(part.values[np.isfinite(part.values)])
    rows, distinct = len(values), 1 + int(np.count_nonzero(np.diff(values)))
    if is_named:
        return distinct == rows > 1 or _mostly_distinct(distinct, rows)
    if distinct < rows or rows < FEWEST_ROWS:
        return False
    span = float(values[-1] - values[0])
    return rows**2 > 2 * NO_ACCIDENT * span or bool((np.diff(part.values) == 1).all())


def _are_codes(match: Match, parts: Sequence[Cells]) -> bool:
    """The numbers of a `store_id` have no order."""
    return bool(ID_NAME.fullmatch(match.name)) and not match.required and _are_whole(parts)


def _presence(part: Cells) -> Labels:
    return Labels((~part.missing()).astype(np.int32), ["", PRESENT])


def _labelled(part: Cells) -> Labels:
    return as_labels(part) if isinstance(part, Numbers) else part


def _rounded(single: bool, part: Cells) -> Cells:
    if not (single and isinstance(part, Numbers)):
        return part
    with np.errstate(over="ignore"):
        return Numbers(part.values.astype(np.float32, copy=False), part.kind)


def _is_single(part: Numbers) -> bool:
    """Float32 values are often saved as float64, where 0.1 shows as 0.10000000149011612."""
    if part.values.dtype == np.float32:
        return True
    with np.errstate(over="ignore", invalid="ignore"):
        for values in (part.values[:100], part.values):
            if not np.array_equal(values.astype(np.float32), values, equal_nan=True):
                return False
        # Whole numbers, halves and the like fit float32 without having been rounded to it.
        return bool((np.modf(part.values * 1024)[0] != 0)[np.isfinite(part.values)].any())


def _near_spellings(name: str, parts: Sequence[Labels]) -> list[str]:
    seen: dict[str, str] = {}
    for label in (label for part in parts for label in part.labels[1:SPELLINGS_CHECKED]):
        other = seen.setdefault(name_key(label).rstrip("."), label)
        if other != label:
            return [f"column {name!r}: {other[:40]!r} and {label[:40]!r} count as different values"]
    return []
