"""Tells columns that name rows from those that measure them."""

import re
from collections.abc import Sequence

import numpy as np

from slicewise.tables.cells import Cells, Labels, Numbers

# A name such as has_id is a flag's.
ID_NAME = re.compile(
    r"(?!(?i:has|is)[ _.-]|(has|is)[A-Z])"
    r"((?i:(.*[ _.-])?(id|uuid|guid)|index|row|id[ _].*)|.*[a-z](Id|ID))"
)
# Text with more distinct values than this, in over half of its rows, has no categories,
# unless one of them is common.
FEW_VALUES = 30
FEWEST_ROWS = 5
COMMON_SHARE = 0.05
# Random whole numbers are all distinct with a chance of exp(−rows² / (2 · range)).
NO_ACCIDENT = 14


def is_identifier(name: str, parts: Sequence[Numbers]) -> bool:
    """Tell whether a column's numbers, in every table, are there to tell the rows apart."""
    is_named = bool(ID_NAME.fullmatch(name))
    # The first rows settle most columns.
    return (
        are_whole([part[:100] for part in parts])
        and all(_numbers_rows(part, is_named) for part in parts)
        and are_whole(parts)
    )


def _mostly_distinct(distinct: int, rows: int) -> bool:
    return 2 * distinct > rows if distinct > FEW_VALUES else distinct == rows >= FEWEST_ROWS


def names_rows(part: Labels) -> bool:
    """Tell whether text is an identifier or free text, and no category."""
    counts = part.counts()[1:]
    rows = int(counts.sum())
    has_common_value = counts.max() >= max(FEWEST_ROWS, COMMON_SHARE * rows)
    return _mostly_distinct(len(counts), rows) and not has_common_value


def are_whole(parts: Sequence[Cells]) -> bool:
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
