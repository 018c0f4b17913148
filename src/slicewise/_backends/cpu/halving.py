"""Orders two samples of one size alike, by halving both along the same nested lines."""

from typing import Any

import numpy as np

from slicewise._backends.cpu.compiler import compiled, subroutine
from slicewise._backends.cpu.vectors import lane_sum, lanes, load, load_first
from slicewise._core.types import Floats, Indices

# No more cells than this wait at once, since each is half the size of the one before.
DEEPEST = 64


@subroutine
def _dot(points: Any, row: int, line: Any) -> Any:
    dim, width = len(line), lanes(line)
    whole = dim - dim % width
    total = load_first(points, row * dim + whole, dim - whole) * load_first(
        line, whole, dim - whole
    )
    for k in range(0, whole, width):
        total += load(points, row * dim + k) * load(line, k)
    return lane_sum(total)


@subroutine
def _below(keys: Any, rows: Any, start: int, stop: int, limit: float) -> int:
    """Bring the keys under a limit to the front, without a branch, and return where they end."""
    end = np.uint64(start)
    for i in range(np.uint64(start), np.uint64(stop)):
        key, row = keys[i], rows[i]
        keys[i], rows[i] = keys[end], rows[end]
        keys[end], rows[end] = key, row
        end += np.uint64(key < limit)
    return np.intp(end)  # type: ignore[return-value]


@subroutine
def _select(keys: Any, rows: Any, start: int, middle: int, stop: int, draws: Any) -> None:
    """Leave no key before `middle` that is larger than one from there on."""
    while start < middle < stop:
        pivot = keys[start + int(draws[stop - 1] * (stop - start))]
        end = _below(keys, rows, start, stop, pivot)
        if end == start:
            # The pivot is the least, so it goes to the front with its equals.
            start = max(start + 1, _below(keys, rows, start, stop, np.nextafter(pivot, np.inf)))
        elif end <= middle:
            start = end
        else:
            stop = end


@compiled
def _halve(samples: Any, orders: Any, draws: Any, line: Any, keys: Any, cells: Any) -> None:
    y, y_order, waiting = samples[1], orders[1], 1
    cells[0, 0], cells[0, 1] = 0, len(y)
    while waiting:
        waiting -= 1
        start, stop = cells[waiting, 0], cells[waiting, 1]
        size, middle = stop - start, (start + stop) // 2
        if size < 2:
            continue
        # A line between two of a cell's targets follows the cell's shape.
        first = int(draws[0, middle] * size)
        second = (first + 1 + int(draws[1, middle] * (size - 1))) % size
        one, other = y[y_order[start + first]], y[y_order[start + second]]
        for k in range(len(line)):
            line[k] = one[k] - other[k]
        for side in range(2):
            points, order = samples[side], orders[side]
            for i in range(start, stop):
                keys[i] = _dot(points, order[i], line)
            _select(keys, order, start, middle, stop, draws[2])
        cells[waiting, 0] = cells[waiting + 1, 1] = middle
        cells[waiting + 1, 0] = start
        waiting += 2


def by_nested_slices(x: Floats, y: Floats, rng: np.random.Generator) -> Indices:
    """Return the row of `y` that faces each row of `x`. Both are C-ordered, finite float64."""
    count, dim = x.shape
    orders = np.arange(count), np.arange(count)
    room = np.empty(dim), np.empty(count), np.empty((DEEPEST, 2), np.intp)
    _halve((x, y), orders, rng.random((3, count)), *room)
    found = np.empty(count, np.intp)
    found[orders[0]] = orders[1]
    return found
