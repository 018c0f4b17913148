"""A column's cells, as numbers or as text."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Literal, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from slicewise._core.errors import InputError
from slicewise._core.threads import blocks, run_jobs
from slicewise._core.types import Floats, Indices

# Both patterns ignore letter case, and suit DuckDB too. `None` or `-` may name a category.
ALWAYS_MISSING = r"#?n/?a|<na>|nan|nat|null|\\n|#[a-z/0]+[!?]"
MISSING = re.compile(ALWAYS_MISSING + r"|none|[-?.]", re.IGNORECASE)

# Among so few values, 3.1 beside 3.10 is a code such as a version.
FEW_CODES = 32

NumberKind: TypeAlias = Literal["number", "boolean", "date", "time", "duration"]


@dataclass(frozen=True, eq=False)
class Numbers:
    """NaN is a missing value. Moments and durations are seconds; dates count from 1970 in UTC."""

    values: Floats
    kind: NumberKind = "number"

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice) -> Self:
        return replace(self, values=self.values[rows])

    def missing(self) -> NDArray[np.bool_]:
        return np.isnan(self.values)

    def is_empty(self) -> bool:
        return math.isnan(self.values[0]) and bool(self.missing().all())


@dataclass(frozen=True, eq=False)
class Labels:
    """Row i holds `labels[codes[i]]`. The first label is "", a missing value."""

    codes: NDArray[np.int32]
    labels: list[str]
    decimal: str = "."

    @classmethod
    def of(cls, texts: Sequence[str], decimal: str = ".") -> Self:
        labels = list(dict.fromkeys(chain([""], texts)))
        places = dict(zip(labels, range(len(labels)), strict=True))
        return cls(
            np.fromiter(map(places.__getitem__, texts), np.int32, len(texts)), labels, decimal
        )

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: slice) -> Self:
        return replace(self, codes=self.codes[rows])

    def missing(self) -> NDArray[np.bool_]:
        return np.logical_not(self.codes)

    def is_empty(self) -> bool:
        return not self.codes.any()

    def counts(self) -> NDArray[np.intp]:
        return np.bincount(self.codes, minlength=len(self.labels))

    def renamed(self, labels: list[str]) -> Self:
        """Replace each label by the one in its place, and merge those that become equal."""
        if labels == self.labels:
            return self
        merged = self.of(labels, self.decimal)
        return replace(merged, codes=merged.codes[self.codes])


Cells: TypeAlias = Numbers | Labels


def kind_of(cells: Cells) -> str:
    return cells.kind if isinstance(cells, Numbers) else "text"


def taken(cells: Cells, rows: Indices) -> Cells:
    """Return some rows, without the labels that only other rows have."""
    if isinstance(cells, Numbers):
        return replace(cells, values=cells.values[rows])
    return Labels.of([cells.labels[code] for code in cells.codes[rows].tolist()], cells.decimal)


def joined(pieces: Sequence[Cells], paths: Sequence[Path], column: str) -> Cells:
    """Return one column from its pieces in these files. An empty piece may have any type."""
    filled = [k for k, piece in enumerate(pieces) if len(piece) and not piece.is_empty()] or [0]
    first = pieces[filled[0]]
    for k in filled:
        if kind_of(pieces[k]) != kind_of(first):
            raise InputError(
                f"column {column} is of the kind {kind_of(first)} in {paths[filled[0]]} "
                f"but {kind_of(pieces[k])} in {paths[k]}"
            )
    if isinstance(first, Numbers):
        values = [
            own.values if isinstance(own, Numbers) else np.full(len(own), np.nan, np.float32)
            for own in pieces
        ]
        return Numbers(np.concatenate(values), first.kind)
    texts = [own if isinstance(own, Labels) else Labels.of([""] * len(own)) for own in pieces]
    merged = Labels.of([label for own in texts for label in own.labels])
    starts = np.cumsum([0] + [len(own.labels) for own in texts])
    codes = [merged.codes[start + own.codes] for start, own in zip(starts, texts, strict=False)]
    return replace(merged, codes=np.concatenate(codes))


def side_by_side(columns: Sequence[Floats]) -> Floats:
    """Return columns as one C-ordered array. It is turned in pieces that fit in the cache."""
    out = np.empty((len(columns[0]), len(columns)), np.result_type(*{c.dtype for c in columns}))

    def turn(rows: slice) -> None:
        for few in blocks(len(columns), 16):
            out[rows, few] = np.array([column[rows] for column in columns[few]]).T

    run_jobs(turn, blocks(len(out), 4000), uses_blas=False)
    return out


def parse_number(text: str, decimal: str = ".") -> float | None:
    """Return the number that a text spells with that decimal mark, or None."""
    # Python would read the label 2024_01 as 202401.
    if "_" in text or (decimal == "," and "." in text):
        return None
    try:
        return float(text.replace(decimal, "."))
    except ValueError:
        return None
