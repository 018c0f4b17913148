"""What a cell's text tells, and its value as a number does not."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from slicewise.comparison.matching import Match
from slicewise.inference.rounding import ROUNDING
from slicewise.tables.cells import FEW_CODES, Cells, Labels, Numbers, parse_number
from slicewise.tables.table import Table

PADDED = re.compile(r"0\d+")
WHOLE = re.compile(r"\s*[-+]?\d{1,39}\s*")
# Rounding matters to numbers whose quartiles are closer than this share of their size.
NARROW = 1e4 * ROUNDING
TYPICAL_ROWS = 1000


def twinned_numbers(parts: Sequence[Cells], *, are_codes: bool) -> frozenset[float]:
    """Return the numbers that one table spells in two ways, which stand for different codes."""
    twinned = set()
    for part in parts:
        if not isinstance(part, Labels):
            continue
        few = are_codes or len(part.labels) <= 1 + FEW_CODES
        if not few and not any(map(PADDED.fullmatch, part.labels)):
            continue
        spellings = defaultdict(list)
        for label in part.labels:
            # The sign tells 0.0 from -0.0, which are no two codes.
            if (number := parse_number(label, part.decimal)) is not None:
                spellings[number, math.copysign(1, number)].append(label)
        for (number, _), own in spellings.items():
            fractions = sum(part.decimal in label for label in own)
            if len(own) > 1 and (any(map(PADDED.fullmatch, own)) or (few and fractions > 1)):
                twinned.add(number)
    return frozenset(twinned)


def less_offset(
    match: Match, parts: Sequence[Cells], tables: Sequence[Table]
) -> tuple[Sequence[Cells], list[str]]:
    """Subtract one offset from long whole numbers whose last digits rounding would take."""
    numbers = [part for part in parts if isinstance(part, Numbers) and part.kind == "number"]
    if len(numbers) < len(parts):
        return parts, []
    typical = np.concatenate([part.values[:: 1 + len(part) // TYPICAL_ROWS] for part in numbers])
    if not (np.abs(typical := typical[np.isfinite(typical)]) >= 1 / ROUNDING).any():
        return parts, []
    low, centre, high = np.quantile(typical, [0.25, 0.5, 0.75], method="lower").tolist()
    if not 1 / ROUNDING <= abs(centre) <= 2**64 or high - low > NARROW * abs(centre):
        return parts, []
    offset, exact = int(centre), []
    for part, table, place in zip(numbers, tables, match.places, strict=True):
        if (text := table.as_written(place)) is not None:
            gaps = [int(own) - offset if WHOLE.fullmatch(own) else np.nan for own in text.labels]
            exact.append(
                Numbers(np.where(part.missing(), np.nan, np.array(gaps, float)[text.codes]))
            )
        if text is None or (exact[-1].missing() != part.missing()).any():
            least = ROUNDING * abs(centre)
            return parts, [f"column {match.name!r}: differences below {least:,.0f} may be lost"]
    return exact, [f"column {match.name!r} is compared and shown less {offset}"]
