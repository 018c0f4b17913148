"""Tables whose columns have types of their own: Parquet files and data frames."""

import glob
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import duckdb

from slicewise._core.errors import InputError
from slicewise._core.types import Floats
from slicewise.tables.cells import Cells, Labels, NumberKind, Numbers, side_by_side
from slicewise.tables.database import Database
from slicewise.tables.table import Cell, Table

# Where pandas keeps an index that has no name.
SAVED_INDEX = "__index_level_"


class Field(NamedTuple):
    """A column as SQL that holds none of the user's text, and the name of its type."""

    sql: str
    type: str

    @property
    def kind(self) -> NumberKind | None:
        if self.type.endswith(("int", "integer")) or self.type in ("float", "double", "decimal"):
            return "number"
        if self.type == "interval":
            return "duration"
        if self.type == "date" or self.type.startswith("timestamp"):
            return "date"
        if self.type.startswith("time"):
            return "time"
        return "boolean" if self.type == "boolean" else None

    @property
    def as_text(self) -> str:
        return f"coalesce({self.sql}::VARCHAR, '')"

    @property
    def as_number(self) -> str:
        timed = self.kind in ("date", "time", "duration")
        number = f"epoch({self.sql})" if timed else self.sql
        precision = "FLOAT" if self.type == "float" else "DOUBLE"
        return f"coalesce(try_cast({number} AS {precision}), 'NaN'::{precision})"


class TypedTable(Table):
    """A column of equally long lists of numbers, an embedding, becomes name[0], name[1], ..."""

    def __init__(
        self, path: Path, rows: duckdb.DuckDBPyRelation, names: Sequence[str], first_row: int = 0
    ) -> None:
        self._rows, self._first_row = rows, first_row
        with reading(path):
            if not rows.limit(1).select("1").fetchall():
                raise InputError(f"{path} has no rows")
            fields = [
                named
                for place, (name, type_) in enumerate(zip(names, rows.types, strict=True))
                for named in self._fields(name, f"#{place + 1}", type_)
            ]
        super().__init__(path, len(fields), [name for name, _ in fields])
        self._columns = [field for _, field in fields]

    def _fields(self, name: str, sql: str, type_: Any) -> list[tuple[str, Field]]:
        if type_.id in ("list", "array"):
            element = type_.children[0][1].id
            if Field(sql, element).kind == "number":
                [(least, most)] = self._rows.aggregate(
                    f"min(len({sql})), max(len({sql}))"
                ).fetchall()
                if least and least == most:
                    return [
                        (f"{name}[{k}]", Field(f"{sql}[{k + 1}]", element)) for k in range(most)
                    ]
        return [("" if name.startswith(SAVED_INDEX) else name, Field(sql, type_.id))]

    def _fetch(self, expressions: Sequence[str]) -> list[Any]:
        if not expressions:
            return []
        selected = ", ".join(f"{sql} AS c{place}" for place, sql in enumerate(expressions))
        with reading(self.path):
            return list(self._rows.select(selected).fetchnumpy().values())

    def numbers(self, columns: Sequence[int]) -> Floats:
        fields = [self._columns[column] for column in columns]
        # Dates and booleans are no coordinates in a text file either.
        usable = [
            field.kind == "number" or field.type in ("interval", "varchar") for field in fields
        ]
        chosen = zip(fields, usable, strict=True)
        return side_by_side(
            self._fetch([f.as_number if use else "'NaN'::FLOAT" for f, use in chosen])
        )

    def cells(self, columns: Sequence[int]) -> list[Cells]:
        fields = [self._columns[column] for column in columns]
        numbers = iter(self._fetch([field.as_number for field in fields if field.kind]))
        # Text is fetched column by column, since as Python strings it is large.
        return [
            Numbers(next(numbers), kind) if (kind := field.kind) else self.texts(column)
            for column, field in zip(columns, fields, strict=True)
        ]

    def texts(self, column: int) -> Labels:
        return Labels.of(self._fetch([self._columns[column].as_text])[0].tolist())

    def as_written(self, column: int) -> Labels | None:
        is_long = self._columns[column].type.endswith(("bigint", "hugeint", "decimal"))
        return self.texts(column) if is_long else None

    def cell(self, row: int, column: int) -> Cell:
        with reading(self.path):
            [(text,)] = self._rows.select(self._columns[column].as_text).limit(1, row).fetchall()
        return Cell(f"row {self._first_row + row + 1}", text)

    def sample_text(self, column: int) -> str:
        texts = self._rows.select(f"{self._columns[column].as_text} AS text")
        with reading(self.path):
            return "".join(text for (text,) in texts.filter("text != ''").limit(1).fetchall())


class Layout(NamedTuple):
    """What a Parquet file's footer tells: its groups' rows, its values a row, and their types."""

    groups: list[int]
    width: int
    types: frozenset[tuple[str, str]]

    @property
    def cells(self) -> int:
        return sum(self.groups) * self.width


def _literal(path: Path) -> str:
    """Return a file's name such that it is neither a pattern nor an address."""
    path.open("rb").close()
    return glob.escape(str(path.absolute()))


def parquet_layout(path: Path, database: Database) -> Layout:
    query = """
        SELECT any_value(row_group_num_rows), sum(num_values), list((path_in_schema, type))
        FROM parquet_metadata(?) GROUP BY row_group_id ORDER BY row_group_id
    """
    with reading(path):
        found = database.connection.execute(query, [_literal(path)]).fetchall()
    groups = [rows for rows, _, _ in found]
    width = sum(values for _, values, _ in found) // max(1, sum(groups))
    return Layout(groups, max(1, width), frozenset(found[0][2] if found else ()))


def parquet_table(path: Path, database: Database, part: slice | None = None) -> TypedTable:
    """Open one Parquet file, or some of its rows."""
    literal, numbered = _literal(path), part is not None
    with reading(path):
        rows = database.connection.read_parquet(
            literal, hive_partitioning=False, file_row_number=numbered
        )
        if part is not None:
            rows = rows.filter(f"file_row_number BETWEEN {part.start:d} AND {part.stop - 1:d}")
            rows = rows.select("* EXCLUDE (file_row_number)").limit(part.stop - part.start)
        # DuckDB renames columns that differ only in case, so the names come from the schema.
        schema = database.connection.execute(
            "SELECT name, coalesce(num_children, 0) FROM parquet_schema(?)", [literal]
        ).fetchall()
    names, nested = [], 0
    for name, children in schema[1:]:
        if nested:
            nested -= 1
        else:
            names.append(name)
        nested += children
    return TypedTable(path, rows, names, 0 if part is None else part.start)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn what DuckDB cannot read into a message."""
    try:
        yield
    except duckdb.Error as cause:
        reason = str(cause).partition("\n")[0].split("Error: ")[-1]
        raise InputError(f"{path} cannot be read as a table: {reason}") from None
