"""What a cell's text tells, and its value as a number does not."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence

from slicewise.tables.cells import FEW_CODES, Cells, Labels, parse_number

PADDED = re.compile(r"0\d+")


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
