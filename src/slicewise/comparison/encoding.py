"""Turns columns into coordinates.

An encoding is chosen once, from the rows of both tables pooled, so it cannot favour either. It then
encodes any block of rows on its own.
"""

import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from slicewise._core.threads import blocks, run_jobs
from slicewise._core.types import Floats
from slicewise.inference.rounding import ROUNDING
from slicewise.tables.cells import Cells, Labels, Numbers

# The centre and the spread come from about this many values.
TYPICAL_VALUES = 2**15
# Past this many spreads the scale is logarithmic, so that all values keep their order in float32.
FAR, LARGEST = 1e5, float(np.finfo(np.float64).max)
# A category gets fewer coordinates in a long table, where they would take much memory.
MOST_LEVELS, FEWEST_LEVELS, CELLS_PER_CATEGORY = 32, 8, 2**25
ROWS_AT_ONCE = 2**14


class Encoding(Protocol):
    @property
    def width(self) -> int:
        """The number of coordinates."""

    def prepare(self, cells: Cells) -> Numbers:
        """Return a number for each row, doing whatever is done once for all its blocks."""

    def encode(self, values: Floats, out: Floats) -> None:
        """Fill `out`, of shape (width, rows), from a block of those numbers."""


@dataclass(frozen=True)
class NumberEncoding:
    """(value − centre) / spread, or 0 for a missing value, which a second coordinate flags."""

    centre: float
    spread: float
    flags_missing: bool

    @classmethod
    def of(cls, parts: Sequence[Numbers]) -> "NumberEncoding":
        pooled = np.concatenate([part.values for part in parts])
        typical = pooled[:: 1 + len(pooled) // TYPICAL_VALUES].astype(np.float64)
        typical = typical[np.isfinite(typical)]
        centre = _lower_median(typical) if len(typical) else 0.0
        gaps = _gaps(typical, centre)
        if not len(gaps):
            gaps = _gaps(pooled[np.isfinite(pooled)].astype(np.float64), centre)
        spread = _lower_median(gaps) if len(gaps) else 1.0
        return cls(centre, spread, bool(np.isnan(pooled).any()))

    @property
    def width(self) -> int:
        return 1 + self.flags_missing

    def prepare(self, cells: Cells) -> Numbers:
        assert isinstance(cells, Numbers)
        return cells

    def encode(self, values: Floats, out: Floats) -> None:
        with np.errstate(over="ignore"):
            scaled = np.subtract(values, self.centre, dtype=np.float64)
            size = np.abs(scaled)
            scaled[~(size > ROUNDING * abs(self.centre))] = 0
            scaled /= self.spread
        if len(far := (size > FAR * self.spread).nonzero()[0]):
            logarithm = np.log(np.abs(np.nan_to_num(scaled[far])) / FAR)
            scaled[far] = np.copysign(FAR * (1 + logarithm), scaled[far])
        out[0] = scaled
        if self.flags_missing:
            out[1] = np.isnan(values)


def _lower_median(values: Floats) -> float:
    middle = (len(values) - 1) // 2
    return float(np.partition(values, middle)[middle])


def _gaps(values: Floats, centre: float) -> Floats:
    with np.errstate(over="ignore"):
        gaps: Floats = np.minimum(np.abs(values - centre), LARGEST)
    return gaps[gaps > ROUNDING * abs(centre)]


@dataclass(frozen=True)
class CategoryEncoding:
    """One 0/1 coordinate for each common label, and for a missing value.

    Other labels are dealt by their checksum among `shared` more, where a change still shows.
    """

    common: tuple[str, ...]
    shared: int

    @classmethod
    def of(cls, parts: Sequence[Labels]) -> "CategoryEncoding":
        counts: Counter[str] = Counter()
        for part in parts:
            counts.update(dict(zip(part.labels, part.counts().tolist(), strict=True)))
        ranked = sorted(+counts, key=lambda label: (label != "", -counts[label], label))
        limit = min(max(CELLS_PER_CATEGORY // sum(map(len, parts)), FEWEST_LEVELS), MOST_LEVELS)
        shared = limit // 2 if len(ranked) > limit else 0
        return cls(tuple(ranked[: limit - shared]), shared)

    @property
    def width(self) -> int:
        return len(self.common) + self.shared

    def prepare(self, cells: Cells) -> Numbers:
        assert isinstance(cells, Labels)
        own = {label: place for place, label in enumerate(self.common)}
        places = [
            own.get(label, len(own) + zlib.crc32(label.encode()) % max(self.shared, 1))
            for label in cells.labels
        ]
        return Numbers(np.array(places, np.float32)[cells.codes])

    def encode(self, values: Floats, out: Floats) -> None:
        np.equal(np.arange(self.width, dtype=np.float32)[:, None], values, out=out)


def choose_encoding(parts: Sequence[Cells]) -> Encoding:
    """Return the encoding of a column, from its cells in each table."""
    if labels := [part for part in parts if isinstance(part, Labels)]:
        return CategoryEncoding.of(labels)
    return NumberEncoding.of([part for part in parts if isinstance(part, Numbers)])


def spans(encodings: Sequence[Encoding]) -> list[slice]:
    """Return where each column's coordinates stand in a row."""
    ends = np.cumsum([encoding.width for encoding in encodings]).tolist()
    return [slice(end - own.width, end) for end, own in zip(ends, encodings, strict=True)]


def encode_rows(encodings: Sequence[Encoding], columns: Sequence[Cells]) -> Floats:
    """Return the float32 points of some rows of one table, given column by column."""
    places = spans(encodings)
    numbers = [own.prepare(cells) for own, cells in zip(encodings, columns, strict=True)]
    points = np.empty((len(columns[0]), places[-1].stop), np.float32)

    def work(rows: slice) -> None:
        block = np.empty((points.shape[1], rows.stop - rows.start), np.float32)
        for encoding, column, place in zip(encodings, numbers, places, strict=True):
            encoding.encode(column.values[rows], block[place])
        for few in blocks(len(block), 16):
            points[rows, few] = block[few].T

    run_jobs(work, blocks(len(points), ROWS_AT_ONCE))
    return points
