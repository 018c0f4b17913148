"""Points and their weights, chunk by chunk, and passes over them."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import pairwise
from operator import add
from typing import Any, TypeAlias, TypeVar

import numpy as np

from slicewise._core.errors import InputError
from slicewise._core.inputs import Shape, as_numbers
from slicewise._core.threads import one_thread, thread_count
from slicewise._core.types import Floats, Indices, UserArray
from slicewise.distributed.blocks import CHANGED, Block
from slicewise.distributed.running import empty_result, fold, lazy_array
from slicewise.distributed.stored import Naming, Stored
from slicewise.distributed.unreadable import naming_unreadable
from slicewise.sums.solving import planning

Result = TypeVar("Result")
Step: TypeAlias = Callable[[Block], Block]

# An array is cut into chunks of this size. Much smaller pieces are joined, to pay for their task.
CHUNK_ROWS, CHUNK_NUMBERS = 2**18, 2**22


@dataclass(frozen=True)
class _Span:
    """The rows that one piece gives to a chunk."""

    name: str
    count: int
    rows: slice

    def read(self, piece: Any) -> Floats:
        values = as_numbers(self.name, piece() if callable(piece) else piece)
        if len(values) != self.count:
            raise InputError(CHANGED.format(self.name))
        return values.reshape(self.count, -1)[self.rows]


def _spans(stored: Stored, bounds: Sequence[slice]) -> Iterator[list[tuple[_Span, Any]]]:
    """Yield, for each range of rows, the pieces that hold it."""
    naming, ends = stored.naming, np.cumsum(stored.counts)
    for rows in bounds:
        if stored.in_one_array:
            yield [
                (_Span(stored.name, rows.stop - rows.start, slice(None)), stored.pieces[0][rows])
            ]
            continue
        first, last = np.searchsorted(ends, [rows.start, rows.stop - 1], side="right")
        found = []
        for k in range(first, last + 1):
            if count := stored.counts[k]:
                start = int(ends[k]) - count
                own = slice(max(rows.start - start, 0), rows.stop - start)
                found.append((_Span(naming.at(start), count, own), stored.pieces[k]))
        yield found


def chunk_bounds(counts: Sequence[int], width: int, cut: bool = False) -> list[slice]:
    """Return the rows of each chunk: whole pieces, unless one array may be `cut`."""
    size, total = max(1, min(CHUNK_ROWS, CHUNK_NUMBERS // width)), sum(counts)
    stops = [0]
    for end in range(size, total, size) if cut else np.cumsum(counts).tolist():
        if 2 * (end - stops[-1]) >= size:
            stops.append(end)
    return [slice(*pair) for pair in pairwise(dict.fromkeys([*stops, total]))]


@dataclass(frozen=True)
class _Reader:
    """Turns a chunk's pieces, those of the points first, into a block."""

    points: Sequence[_Span]
    weights: Sequence[_Span]
    rows: slice
    order: list[int] | None

    def __call__(self, *pieces: Any) -> Block:
        def read(spans: Sequence[_Span], own: Sequence[Any]) -> Floats:
            parts = [span.read(piece) for span, piece in zip(spans, own, strict=True)]
            return parts[0] if len(parts) == 1 else np.concatenate(parts)

        points = read(self.points, pieces[: len(self.points)])
        points = points if self.order is None else points.take(self.order, axis=1)
        rows = np.arange(self.rows.start, self.rows.stop)
        if not self.weights:
            return Block(points, np.ones((len(rows), 1)), rows)
        return Block(points, read(self.weights, pieces[len(self.points) :]).astype(float), rows)


@dataclass(frozen=True, eq=False)
class Chunk:
    """`read` makes a block of the pieces, and the steps leave `count` rows of it."""

    read: _Reader
    pieces: Sequence[Any]
    count: int
    steps: tuple[Step, ...] = ()

    @property
    def named_pieces(self) -> Iterator[tuple[str, Any]]:
        names = (span.name for span in (*self.read.points, *self.read.weights))
        return zip(names, self.pieces, strict=True)


@dataclass(frozen=True, eq=False)
class _Pass:
    """What a worker needs of one pass. It holds no piece."""

    name: str
    work: Callable[[Block], Any]
    chunks: Sequence[Chunk]
    starts: Indices

    def __call__(self, number: int, *pieces: Any) -> Any:
        chunk = self.chunks[number]
        has_company = chunk.count * thread_count() <= 1.01 * self.starts[-1]
        with planning(), one_thread() if has_company else nullcontext():
            block = chunk.read(*pieces)
            for step in chunk.steps:
                block = step(block)
            if len(block) != chunk.count:
                raise InputError(CHANGED.format(self.name))
            return self.work(replace(block, first=int(self.starts[number])))


@dataclass(frozen=True, eq=False)
class Rows:
    """Rows in a fixed order. No chunk is empty."""

    chunks: Sequence[Chunk]
    dim: int
    on_dask: bool
    naming: Naming
    weight_naming: Naming | None = None

    @classmethod
    def of(
        cls, points: Stored, weights: Stored | None = None, order: list[int] | None = None
    ) -> "Rows":
        """Pair points with weights, however each is cut. `order` rearranges the columns."""
        dim = math.prod(points.row_shape)
        bounds = chunk_bounds(points.counts, dim, points.in_one_array)
        masses = [[] for _ in bounds] if weights is None else list(_spans(weights, bounds))
        chunks = []
        for rows, own, others in zip(bounds, _spans(points, bounds), masses, strict=True):
            read = _Reader([span for span, _ in own], [span for span, _ in others], rows, order)
            chunks.append(Chunk(read, [piece for _, piece in own + others], rows.stop - rows.start))
        naming = points.naming
        if order is not None and points.columns is not None:
            naming = replace(naming, columns=[points.columns[place] for place in order])
        if weights is None:
            return cls(chunks, dim, points.on_dask, naming)
        return cls(chunks, dim, points.on_dask or weights.on_dask, naming, weights.naming)

    def __len__(self) -> int:
        return sum(chunk.count for chunk in self.chunks)

    def __add__(self, later: "Rows") -> "Rows":
        naming = replace(self.naming, name=f"{self.naming.name} or {later.naming.name}")
        chunks, weights = [*self.chunks, *later.chunks], self.weight_naming or later.weight_naming
        return Rows(chunks, self.dim, self.on_dask or later.on_dask, naming, weights)

    def then(self, step: Step, counts: Sequence[int] | None = None) -> "Rows":
        """Return the rows that a step makes. If it drops any, `counts` are those that stay."""
        counts = [chunk.count for chunk in self.chunks] if counts is None else counts
        pairs = zip(self.chunks, counts, strict=True)
        chunks = [replace(own, count=n, steps=(*own.steps, step)) for own, n in pairs if n]
        return replace(self, chunks=chunks)

    def _job(self, work: Callable[[Block], Any]) -> tuple[_Pass, list[Sequence[Any]]]:
        starts = np.cumsum([0] + [chunk.count for chunk in self.chunks])
        bare = [replace(chunk, pieces=()) for chunk in self.chunks]
        return _Pass(self.naming.name, work, bare, starts), [chunk.pieces for chunk in self.chunks]

    def total(
        self, work: Callable[[Block], Result], merge: Callable[[Any, Any], Any] = add
    ) -> Result:
        """Return the merged work of all chunks. This is one pass."""
        with naming_unreadable([pair for chunk in self.chunks for pair in chunk.named_pieces]):
            result: Result = fold(*self._job(work), merge, self.on_dask)
        return result

    def take(self, ranks: Indices | None = None) -> Block:
        """Bring the rows at these ascending places, or all, into memory."""
        return self.total(lambda block: block if ranks is None else block.at_ranks(ranks))

    def mapped(
        self, work: Callable[[Block], Floats], shape: Shape, like: Stored, dtype: np.dtype[Any]
    ) -> UserArray:
        """Return `shape` numbers for each row: on Dask, lazily and in the chunks of `like`."""
        if self.on_dask:
            lazy = lazy_array(*self._job(work), [(own.count, *shape) for own in self.chunks], dtype)
            return lazy if like.in_one_array else lazy.rechunk({0: tuple(like.counts)})
        out = empty_result((len(self), *shape), dtype)

        def fill(block: Block) -> int:
            out[block.first : block.first + len(block)] = work(block)
            return len(block)

        self.total(fill)
        return out
