"""A table in parts, each of which can be read on its own and by any process."""

import glob
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from slicewise._core.errors import InputError
from slicewise._core.threads import blocks, map_jobs, run_jobs
from slicewise._core.types import Floats
from slicewise.tables.cells import Cells, Labels, joined
from slicewise.tables.npy import npy_table
from slicewise.tables.table import Cell, Table, listed, naming_failures

PARQUET = {".parquet", ".pq"}
# A table of more cells than this is never read whole. A part has about this many.
STREAMED_CELLS, PART_CELLS = 2**25, 2**23


@dataclass(frozen=True)
class Part:
    """Some rows of a Parquet or .npy file of `length` rows. `names` are those that it must have.

    It is cut from the rows `span`, if those are much quicker to read a few columns at a time.
    """

    path: Path
    start: int
    stop: int
    length: int
    span: tuple[int, int] | None = None
    names: tuple[str, ...] | None = None

    def __len__(self) -> int:
        return self.stop - self.start

    def row(self, row: int) -> "Part":
        return replace(self, start=self.start + row, stop=self.start + row + 1)

    def uncut(self) -> "Part":
        return self if self.span is None else replace(self, start=self.span[0], stop=self.span[1])

    @contextmanager
    def open(self) -> Iterator[Table]:
        rows = slice(self.start, self.stop)
        with naming_failures(self.path):
            if self.path.suffix.lower() == ".npy":
                yield npy_table(self.path, rows)
                return
            from slicewise.tables.database import scratch_database
            from slicewise.tables.typed import parquet_table

            with scratch_database() as database:
                yield parquet_table(self.path, database, rows if len(self) < self.length else None)

    def places(self, table: Table, columns: Sequence[int]) -> list[int]:
        """Return where some of the whole table's columns stand in this part."""
        if self.names is None or list(self.names) == table.names:
            return list(columns)
        if sorted(self.names) != sorted(table.names) or len(set(self.names)) < len(self.names):
            odd = sorted(set(self.names) ^ set(table.names)) or table.names
            raise InputError(
                f"{self.path} has other columns than the first file beside it: "
                f"they differ in {listed(map(repr, odd))}"
            )
        return [table.names.index(self.names[column]) for column in columns]

    def numbers(self, columns: Sequence[int]) -> Floats:
        with self.open() as table:
            return table.numbers(self.places(table, columns))

    def cells(self, columns: Sequence[int]) -> list[Cells]:
        with self.open() as table:
            return table.cells(self.places(table, columns))

    def texts(self, column: int) -> Labels:
        with self.open() as table:
            return table.texts(*self.places(table, [column]))


class PartedTable(Table):
    """Its rows are those of its parts, in their order. `on_dask` says who is to read them."""

    def __init__(self, path: Path, parts: Sequence[Part], one_type: bool, on_dask: bool) -> None:
        if not parts:
            raise InputError(f"{path} has no rows")
        with parts[0].open() as first:
            super().__init__(path, len(first.names), first.names if first.has_header else None)
        self.parts = [replace(part, names=tuple(self.names)) for part in parts]
        self.ends = np.cumsum([len(part) for part in parts])
        self._one_type, self.on_dask = one_type, on_dask

    def __len__(self) -> int:
        return int(self.ends[-1])

    @property
    def streams(self) -> bool:
        """Whether it is to be read part by part."""
        return self.on_dask or len(self) * len(self.names) > STREAMED_CELLS

    def row(self, row: int) -> Part:
        number = int(np.searchsorted(self.ends, row, side="right"))
        return self.parts[number].row(row - int(self.ends[number]) + len(self.parts[number]))

    def numbers(self, columns: Sequence[int]) -> Floats:
        out = np.empty((len(self), len(columns)), self.dtype(self.row(0).numbers(columns)))
        self.fill(out, columns)
        return out

    def dtype(self, first: Floats) -> np.dtype[Any]:
        """Return the type that holds all numbers of some columns, given the first of them."""
        single = self._one_type and first.dtype.kind == "f" and first.itemsize <= 4
        return np.dtype(np.float32 if single else np.float64)

    def fill(self, out: Floats, columns: Sequence[int]) -> None:
        """Read some columns into an array, in pieces of a bounded size."""
        pieces, start = [], 0
        for part in dict.fromkeys(map(Part.uncut, self.parts)):
            rows, width = out[start : start + len(part)], 1 + 2 * PART_CELLS // len(part)
            pieces += [(part, rows[:, few], few) for few in blocks(len(columns), width)]
            start += len(part)

        def read(piece: tuple[Part, Floats, slice]) -> None:
            part, place, few = piece
            place[:] = part.numbers(columns[few])

        run_jobs(read, pieces)

    def cells(self, columns: Sequence[int]) -> list[Cells]:
        return self.joined(columns, map_jobs(lambda part: part.cells(columns), self.parts))

    def texts(self, column: int) -> Labels:
        [whole] = self.joined([column], map_jobs(lambda part: [part.texts(column)], self.parts))
        assert isinstance(whole, Labels)
        return whole

    def joined(self, columns: Sequence[int], found: Sequence[Sequence[Cells]]) -> list[Cells]:
        """Return these columns in one piece, given some rows of them from every part."""
        paths, both = [part.path for part in self.parts], zip(columns, *found, strict=True)
        return [joined(pieces, paths, self.label(column)) for column, *pieces in both]

    def cell(self, row: int, column: int) -> Cell:
        with (part := self.row(row)).open() as table:
            place, text = table.cell(0, part.places(table, [column])[0])
        whole = part.path == self.path.absolute()
        return Cell(place if whole else f"file {part.path}, {place}", text)

    def sample_text(self, column: int) -> str:
        for part in self.parts:
            with part.open() as table:
                if text := table.sample_text(part.places(table, [column])[0]):
                    return text
        return ""


def cut_into_parts(
    path: Path, groups: Sequence[int], width: int, *, by_column: bool = False
) -> Iterator[Part]:
    """Cut a file between its groups of rows, and within those that are far too long."""
    size, length, start, stop = max(1, PART_CELLS // width), sum(groups), 0, 0
    for group in groups:
        stop += group
        if 2 * (stop - start) >= size or stop == length:
            span = (start, stop) if by_column else None
            for rows in blocks(stop - start, size if stop - start > 2 * size else 2 * size):
                yield Part(path.absolute(), start + rows.start, start + rows.stop, length, span)
            start = stop


def _in_natural_order(path: Path) -> list[str]:
    """Part 2 comes before part 10."""
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(24), name) for name in path.parts]


def parquet_files(path: Path) -> tuple[list[Path], list[str]]:
    """Return the Parquet files in a folder at any depth, or those of a pattern, and any notes."""
    root, pattern = (path, "**") if path.is_dir() else (Path(), str(path))
    # Writers keep their own records in names that start with a dot or an underscore.
    names = map(Path, glob.glob(pattern, root_dir=root, recursive=True))
    shown = (n for n in names if not any(s[0] == "_" for s in n.parts[-1 if root != path else 0 :]))
    found = sorted({root / n for n in shown if not (root / n).is_dir()}, key=_in_natural_order)
    files = [file for file in found if file.suffix.lower() in PARQUET]
    if not files:
        raise InputError(
            f"cannot read {path}: it {'holds' if path.is_dir() else 'matches'} no .parquet file"
        )
    others = [file.name for file in found if file.suffix.lower() not in PARQUET]
    notes = [f"passed over {listed(others, 3)}, as not Parquet"] * bool(others)
    if keys := sorted(
        {n.partition("=")[0] for f in files for n in f.parent.parts[len(root.parts) :] if "=" in n}
    ):
        notes.append(f"the folders' {listed(map(repr, keys))} is not read as a column")
    return files, notes
