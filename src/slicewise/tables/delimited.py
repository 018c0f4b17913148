"""CSV and TSV files. DuckDB splits them strictly, so that no row is skipped or padded."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from slicewise._core.errors import InputError
from slicewise._core.types import Floats
from slicewise.tables.cells import (
    FEW_CODES,
    MISSING,
    Cells,
    Labels,
    Numbers,
    parse_number,
    side_by_side,
)
from slicewise.tables.database import Database
from slicewise.tables.layout import Row, find_layout, split_rows
from slicewise.tables.table import Cell, Table, TextFormat

HEAD_LINES = 200
NAN = "'NaN'::DOUBLE"
BLANK = " \t\n,;|"
FRACTION = r"\s*[-+]?\d*[.,]\d+([eE][-+]?\d+)?\s*"
# The comma of 1,234 may group thousands, so it says nothing about the decimal mark.
THOUSANDS = r"\s*[-+]?[1-9]\d{0,2},\d{3}\s*"
TOTAL = re.compile(r"((grand|sub) ?)?(totals?|sum):?", re.IGNORECASE)


class DelimitedTable(Table):
    """Works on a copy of the data in which all else is blank, so that lines keep their numbers."""

    def __init__(
        self, path: Path, lines: Iterable[str], given: TextFormat, database: Database
    ) -> None:
        self._connection = database.connection
        self._copy = database.folder / "data.csv"
        self._empty_lines: list[int] = []
        tidy = self._tidy(lines, given)
        head = _take_head(path, tidy)
        layout = find_layout(path, head, given, database)
        super().__init__(path, layout.width, layout.header.cells if layout.header else None)
        self._separator = layout.separator

        start = layout.header.line if layout.header else 0
        head[:start] = ["\n"] * start
        self._first_rows = list(split_rows(path, head, self._separator))
        if not self._first_rows:
            raise InputError(f"{path} has no rows below its header")
        with self._copy.open("w", encoding="utf-8", newline="\n") as copy:
            copy.writelines(chain(head, tidy))
        self._decimal = given.decimal or self._decimal_mark()

        if layout.title:
            self.notes.append(f"took line {start} as the header, and left out the lines above it")
        if layout.header is None:
            count = layout.width
            self.notes.append(f"read without a header, as {count} column{'s' * (count > 1)}")
        if empty := [line for line in self._empty_lines if line > start]:
            self.notes.append(f"left out empty rows: {len(empty):,}, from line {empty[0]}")

    def _tidy(self, lines: Iterable[str], given: TextFormat) -> Iterator[str]:
        """Blank the skipped and the empty lines, and record empty ones that lie between rows."""
        previous = 0
        for number, line in enumerate(lines, start=1):
            if number <= given.skip or not line.lstrip(BLANK):
                yield "\n"
                continue
            if 0 < previous < number - 1:
                self._empty_lines.extend(range(previous + 1, number))
            previous = number
            yield " ".join(line.split()) + "\n" if given.separator == " " else line

    def _query(self, query: str) -> dict[str, Any]:
        """Run a query on `cells`, whose columns are c0, c1, ...: no name of the user's is SQL."""
        cells = (
            "FROM read_csv($path, columns = $columns, delim = $separator, auto_detect = false,"
            """ header = false, quote = '"', escape = '"', comment = '', strict_mode = true,"""
            " allow_quoted_nulls = false)"
        )
        # In a file of one column, DuckDB makes rows of the blank lines.
        cells += " WHERE c0 IS NOT NULL" if len(self.names) == 1 else ""
        parameters = {
            "path": str(self._copy),
            "columns": {f"c{column}": "VARCHAR" for column in range(len(self.names))},
            "separator": self._separator,
        }
        try:
            result = self._connection.execute(f"WITH cells AS ({cells}) {query}", parameters)
            return result.fetchnumpy()
        except duckdb.Error as cause:
            raise self._explain(cause) from None

    def _rows(self) -> Iterator[Row]:
        with self._copy.open(encoding="utf-8") as lines:
            yield from split_rows(self.path, lines, self._separator)

    def _explain(self, cause: duckdb.Error) -> InputError:
        width, previous = len(self.names), 0
        for line, cells in self._rows():
            if len(cells) < width or any(cells[width:]):
                if any("\n" in cell for cell in cells):
                    return InputError(f"{self.path}: a quote is left open after line {previous}")
                return InputError(
                    f"{self.path}, line {line}: expected {width} cells separated by "
                    f"{self._separator!r} but found {len(cells)}, starting with {cells[0][:40]!r}; "
                    "mend the line, or pass --skip for a title or --separator"
                )
            previous = line
        reason = str(cause).partition("\n")[0].partition("Error: ")[2]
        if "unterminated quote" in str(cause):
            reason += ", a quote is left open or has text after it"
        return InputError(f"{self.path} cannot be read as a table: {reason}")

    def _decimal_mark(self) -> str:
        """Return the mark of most of the first fractions. The other one is then an error."""
        quoted_commas = any("," in cell for row in self._first_rows for cell in row.cells)
        if self._separator == "," and not quoted_commas:
            return "."
        [commas] = self._query(
            "SELECT 2 * count(*) FILTER (contains(cell, ',')) > count(*) AS commas FROM ("
            " FROM (SELECT unnest([*COLUMNS(*)]) AS cell FROM cells)"
            " WHERE (contains(cell, ',') OR contains(cell, '.'))"
            f" AND regexp_full_match(cell, '{FRACTION}')"
            f" AND NOT regexp_full_match(cell, '{THOUSANDS}') LIMIT 1000)"
        )["commas"]
        return "," if commas else "."

    def _as_number(self, cell: str) -> str:
        # DuckDB would read the label 2024_01 as 202401.
        foreign = f"contains({cell}, '_')"
        if self._decimal == ",":
            foreign += f" OR contains({cell}, '.')"
            cell = f"replace({cell}, ',', '.')"
        return f"CASE WHEN {foreign} THEN NULL ELSE try_cast({cell} AS DOUBLE) END"

    def _select(self, expressions: Sequence[str]) -> list[Any]:
        selected = ", ".join(f"{sql} AS e{place}" for place, sql in enumerate(expressions))
        return list(self._query(f"SELECT {selected} FROM cells").values()) if selected else []

    def numbers(self, columns: Sequence[int]) -> Floats:
        found = self._select([f"coalesce({self._as_number(f'c{c}')}, {NAN})" for c in columns])
        self._refuse_totals()
        return side_by_side(found)

    def cells(self, columns: Sequence[int]) -> list[Cells]:
        likely = [column for column in columns if self._starts_with_numbers(column)]
        selected = self._select(
            [self._as_number_or_missing(f"c{column}") for column in likely]
            # Whether a cell starts with a zero and another digit.
            + [f"coalesce(c{column} >= '00' AND c{column} < '0:', false)" for column in likely]
        )
        numbers, padded = selected[: len(likely)], selected[len(likely) :]
        codes = [c for c, own in zip(likely, padded, strict=True) if own.any() or self._repeats(c)]
        twinned = self._spelled_twice(codes)
        found: dict[int, Cells] = {
            column: Numbers(np.asarray(values))
            for column, values in zip(likely, numbers, strict=True)
            if not np.ma.is_masked(values) and column not in twinned
        }
        others = [column for column in columns if column not in found]
        texts = self._select([f"coalesce(c{column}, '')" for column in others])
        for column in reversed(others):
            found[column] = Labels.of(texts.pop().tolist(), self._decimal)
        self._refuse_totals()
        return [found[column] for column in columns]

    def texts(self, column: int) -> Labels:
        return Labels.of(self._select([f"coalesce(c{column}, '')"])[0].tolist(), self._decimal)

    as_written = texts

    def _repeats(self, column: int) -> bool:
        """Tell whether the first rows hold few values, with a fraction among them."""
        texts = {cells[column] for _, cells in self._first_rows if cells[column:]}
        return len(texts) <= FEW_CODES and any(self._decimal in text for text in texts)

    def _spelled_twice(self, columns: Sequence[int]) -> set[int]:
        """Return the columns that hold one number in two ways, such as 01234 and 1234."""
        if not columns:
            return set()
        cells = ", ".join(f"c{column}" for column in columns)
        found = self._query(
            f"SELECT place FROM (SELECT DISTINCT unnest({list(columns)}) AS place,"
            f" unnest([{cells}]) AS cell FROM cells) WHERE isfinite({self._as_number('cell')})"
            f" GROUP BY place, {self._as_number('cell')}"
            " HAVING count(*) > 1 AND (bool_or(cell >= '00' AND cell < '0:')"
            f" OR count(*) FILTER (contains(cell, '{self._decimal}')) > 1)"
        )
        return set(found["place"].tolist())

    def _starts_with_numbers(self, column: int) -> bool:
        texts = (cells[column] for _, cells in self._first_rows if cells[column:] and cells[column])
        return all(
            parse_number(t, self._decimal) is not None or MISSING.fullmatch(t) for t in texts
        )

    def _as_number_or_missing(self, cell: str) -> str:
        """Return SQL that gives NaN for a missing value, and NULL for any other word."""
        missing = f"{cell} IS NULL OR regexp_full_match(trim({cell}), '(?i)|{MISSING.pattern}')"
        return f"coalesce({self._as_number(cell)}, CASE WHEN {missing} THEN {NAN} END)"

    def _refuse_totals(self) -> None:
        """A row of totals has numbers like any other, and would pass as a point."""
        with self._copy.open("rb") as copy:
            copy.seek(max(0, self._copy.stat().st_size - 256 * len(self.names) - 4096))
            ending = copy.read().decode(errors="ignore").strip("\n").split("\n")
        for cell in ending[-1].split(self._separator):
            word = cell.strip('" ')
            # A word that other rows have too is only a label.
            if TOTAL.fullmatch(word) and not any(word in r.cells for r in self._first_rows[:-1]):
                raise InputError(f"{self.path} ends with a row of totals ({word!r}): remove it")

    def cell(self, row: int, column: int) -> Cell:
        line, cells = next(islice(self._rows(), row, None))
        return Cell(f"row {row + 1} (line {line})", cells[column])

    def sample_text(self, column: int) -> str:
        # Left-out columns are routine, so the first rows spare most of them a pass over the file.
        for _, cells in self._first_rows:
            if cells[column:] and cells[column]:
                return cells[column]
        found = self._query(f"SELECT c{column} AS text FROM cells WHERE trim(text) != '' LIMIT 1")
        return "".join(found["text"]).strip()


def _take_head(path: Path, lines: Iterator[str]) -> list[str]:
    """Take lines until enough of them are not blank."""
    head, filled = [], 0
    for line in lines:
        if "\0" in line:
            raise InputError(f"{path} is not text, or is UTF-16 and needs --encoding")
        head.append(line)
        filled += line != "\n"
        if filled == HEAD_LINES:
            break
    if not filled:
        raise InputError(f"{path} is empty")
    return head
