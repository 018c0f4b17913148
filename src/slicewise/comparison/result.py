"""What a comparison of two tables returns."""

import math
from dataclasses import asdict, dataclass, field
from typing import Any

from slicewise._core.types import Floats
from slicewise.comparison.matching import LeftOut
from slicewise.comparison.summaries import Distribution


@dataclass(frozen=True, eq=False)
class ColumnComparison:
    """How one column changed.

    Attributes:
        kind: "number", "date", "time", "duration", "boolean", "category", or "presence" for an
            identifier or free text, of which only the missing values are compared.
        changed: Whether `pvalue` is at most the level and `effect_size` at least `min_effect`.
        pvalue: Adjusted for the number of columns, and never below that of the whole table.
        effect_size: The share of rows that would have to change, from 0 to 1.
        distribution: A summary in words, the missing shares and a histogram of each table.
    """

    name: str
    kind: str
    changed: bool
    pvalue: float
    statistic: float
    effect_size: float
    distribution: Distribution = field(repr=False)


@dataclass(frozen=True)
class ExtremeRow:
    """A row, counted from 0, of a kind that is commoner in its table, and its cells as text."""

    index: int
    cells: dict[str, str]


@dataclass(frozen=True, eq=False)
class Comparison:
    """Whether two tables differ, by how much, and where. Printing it gives the verdict in words.

    Attributes:
        changed: Whether `pvalue` is at most `level` and `effect_size` at least `min_effect`.
        pvalue, statistic, effect_size, null_distribution: As `two_sample_test` gives them.
        names: What the two tables are called.
        rows: The number of rows of each.
        columns: The columns that were compared, the most changed first.
        unmatched: The columns that only one table has.
        left_out: The other columns whose values were not compared, each with the reason.
        extreme_rows: For each table, the rows that differ most, with their first-ranked cells.
            Empty unless it changed.
        notes: Whatever was assumed or passed over in reading.
    """

    changed: bool
    pvalue: float
    statistic: float
    effect_size: float
    level: float
    min_effect: float
    names: tuple[str, str]
    rows: tuple[int, int]
    columns: tuple[ColumnComparison, ...]
    unmatched: tuple[LeftOut, ...]
    left_out: tuple[LeftOut, ...]
    extreme_rows: tuple[tuple[ExtremeRow, ...], ...]
    notes: tuple[str, ...]
    null_distribution: Floats = field(repr=False)

    def __str__(self) -> str:
        from slicewise.comparison.wording import report_lines

        return "\n".join(report_lines(self))

    def to_dict(self) -> dict[str, Any]:
        """Return what `slicewise compare --json` prints. There, rows count from 1."""
        return {
            "changed": self.changed,
            "pvalue": self.pvalue,
            "statistic": _finite(self.statistic),
            "effect_size": self.effect_size,
            "level": self.level,
            "min_effect": self.min_effect,
            "tables": list(self.names),
            "rows": list(self.rows),
            "columns": [
                {
                    "name": column.name,
                    "kind": column.kind,
                    "changed": column.changed,
                    "pvalue": column.pvalue,
                    "statistic": _finite(column.statistic),
                    "effect_size": column.effect_size,
                    "missing": list(column.distribution.missing),
                    "summary": column.distribution.summary,
                }
                for column in self.columns
            ],
            "left_out": [asdict(column) for column in self.unmatched + self.left_out],
            "extreme_rows": [
                [{"row": row.index + 1, "cells": row.cells} for row in rows]
                for rows in self.extreme_rows
            ],
            "notes": list(self.notes),
        }


def _finite(number: float) -> float | None:
    return number if math.isfinite(number) else None
