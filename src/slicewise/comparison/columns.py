"""Reads the columns that two tables share, and sets aside those that name rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from slicewise._core.errors import InputError
from slicewise.comparison.choices import Choices
from slicewise.comparison.kinds import Parsing, as_labels, read_column, value_text
from slicewise.comparison.matching import LeftOut, Match, match_columns
from slicewise.comparison.spellings import less_offset
from slicewise.tables.cells import Cells, Labels, Numbers
from slicewise.tables.identifiers import ID_NAME, are_whole, is_identifier, names_rows
from slicewise.tables.table import Table, listed, name_key, notes_of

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
        if all(part.is_empty() for part in parts):
            left_out.append(LeftOut(match.name, "empty"))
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
            notes += offset_notes
            notes += _near_spellings(match.name, list(map(_labelled, columns[-1].parts)))
    if not columns:
        reasons = listed(f"{column.name!r} ({column.reason})" for column in left_out)
        raise InputError(
            f"no column is left to compare: {reasons}; name those to keep in "
            f"{choices.option('columns')}"
            + ", or pass --separator"
            * (alone and choices.on_command_line)
        )
    left_out = matching.left_out + left_out
    return SharedColumns(columns, matching.unmatched, left_out, notes_of(tables) + notes)


def _why_not(match: Match, parts: Sequence[Cells], alone: bool) -> str:
    """Return why a column's values say nothing about its table's distribution, or ""."""
    if match.required or match.categorical:
        return ""
    filled = [part for part in parts if not part.is_empty()]
    if texts := [part for part in filled if isinstance(part, Labels)]:
        if not all(map(names_rows, texts)):
            return ""
        example = texts[0].labels[1]
        is_prose = sum(" " in label for label in texts[0].labels[1:6]) > 2
        return f"{'free text' if is_prose else 'an identifier'}, such as {example[:40]!r}"
    numbers = [part for part in filled if isinstance(part, Numbers)]
    return "an identifier" if not alone and is_identifier(match.name, numbers) else ""


def _are_codes(match: Match, parts: Sequence[Cells]) -> bool:
    """The numbers of a `store_id` have no order."""
    return bool(ID_NAME.fullmatch(match.name)) and not match.required and are_whole(parts)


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
            if not ((values.astype(np.float32) == values) | np.isnan(values)).all():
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
