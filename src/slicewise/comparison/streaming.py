"""Compares tables that are larger than memory.

A random sample of the rows decides how each column is read, and gives its description. The test
and the extreme rows then take every row, part by part.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import add

import numpy as np

from slicewise._core.types import Floats, Indices
from slicewise.comparison.choices import Choices
from slicewise.comparison.columns import Column, Recipe
from slicewise.comparison.encoding import Encoding, NumberEncoding, encode_rows, spans
from slicewise.comparison.kinds import may_miss
from slicewise.distributed.running import fold
from slicewise.distributed.stored import Stored
from slicewise.sums.geometry import spread_rows
from slicewise.tables.cells import Cells, Labels, taken
from slicewise.tables.parts import Part, PartedTable
from slicewise.tables.table import Cell, Table

SAMPLE_ROWS, FEWEST_SAMPLE_ROWS, SAMPLE_CELLS = 2**18, 2**13, 2**23


def _sampled(
    columns: Sequence[int], choices: Choices, _: int, part: Part, rows: Indices
) -> list[tuple[list[Cells], list[bool]]]:
    cells = part.cells(columns)
    return [([taken(own, rows) for own in cells], [may_miss(own, choices) for own in cells])]


class SampledTable(Table):
    """Random rows of a table. Reading its cells takes a pass over all parts."""

    def __init__(self, whole: PartedTable, choices: Choices) -> None:
        super().__init__(whole.path, len(whole.names), whole.names if whole.has_header else None)
        most = min(SAMPLE_ROWS, max(FEWEST_SAMPLE_ROWS, SAMPLE_CELLS // len(whole.names)))
        self.whole, self._choices = whole, choices
        self._rows = spread_rows(len(whole), most)
        self._gaps: set[int] = set()  # the columns of which any row at all may be missing
        self.notes = list(whole.notes)
        if len(self._rows) < len(whole):
            self.notes.append(
                f"all rows are tested; the columns are described from {most:,} random ones"
            )

    def numbers(self, columns: Sequence[int]) -> Floats:
        return self.whole.numbers(columns)[self._rows]

    def cells(self, columns: Sequence[int]) -> list[Cells]:
        whole = self.whole
        groups = np.split(self._rows, np.searchsorted(self._rows, whole.ends[:-1]))
        each = zip(whole.parts, groups, whole.ends, strict=True)
        pieces = [(part, rows - (end - len(part))) for part, rows, end in each]
        found = fold(partial(_sampled, columns, self._choices), pieces, add, whole.on_dask)
        self._gaps = set(np.compress(np.any([gaps for _, gaps in found], axis=0), columns))
        return whole.joined(columns, [cells for cells, _ in found])

    def texts(self, column: int) -> Labels:
        whole = self.whole.texts(column)
        return replace(whole, codes=whole.codes[self._rows])

    def cell(self, row: int, column: int) -> Cell:
        return self.whole.cell(int(self._rows[row]), column)

    def sample_text(self, column: int) -> str:
        return self.whole.sample_text(column)

    def widened(self, encoding: Encoding, column: int) -> Encoding:
        """Flag missing values also if they are too rare for the sample."""
        if isinstance(encoding, NumberEncoding) and column in self._gaps:
            return replace(encoding, flags_missing=True)
        return encoding


@dataclass(frozen=True, eq=False)
class PartReader:
    """Reads any part of one of the two tables as the sample was read."""

    recipes: Sequence[Recipe]
    side: int
    choices: Choices

    @classmethod
    def of(cls, columns: Sequence[Column], side: int, choices: Choices) -> "PartReader":
        return cls([column.recipe for column in columns], side, choices)

    def cells(self, part: Part) -> list[Cells]:
        with part.open() as table:
            places = part.places(table, [own.match.places[self.side] for own in self.recipes])
            each = zip(self.recipes, table.cells(places), places, strict=True)
            return [
                own.read(raw, table, place, self.side, self.choices) for own, raw, place in each
            ]

    def _encoded(self, encodings: Sequence[Encoding], part: Part) -> Floats:
        return encode_rows(encodings, self.cells(part))

    def points(self, table: PartedTable, encodings: Sequence[Encoding]) -> Stored:
        pieces = [partial(self._encoded, encodings, part) for part in table.parts]
        counts, width = list(map(len, table.parts)), spans(encodings)[-1].stop
        return Stored(pieces, counts, (width,), np.dtype(np.float32), on_dask=table.on_dask)
