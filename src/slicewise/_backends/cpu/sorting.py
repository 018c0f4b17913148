"""Sorting each row of an array, with or without the order.

NumPy's sort is vectorised and its argsort is three times slower. So the order comes from sorting
integers that hold a rounded value above a row number, and then mending what the rounding mixed.
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from slicewise._backends.cpu.compiler import compiled
from slicewise._core.types import Floats

Order: TypeAlias = NDArray[np.uint32]

# Up to this many values a 32-bit key leaves enough bits to tell most of them apart.
NARROW_KEY_COUNT = 8192
# Beyond this many moves a value, mending costs more than sorting again.
MOST_MOVES = 4


@compiled
def _pack(values: Any, ends: Any, levels: float, row_bits: int, keys: Any) -> None:
    for line in range(values.shape[0]):
        low, width = ends[0, line], ends[1, line] - ends[0, line]
        scale = levels / width if width > 1e-280 else 0.0
        for i in range(values.shape[1]):
            keys[line, i] = (np.int64((values[line, i] - low) * scale) << row_bits) + i


@compiled
def _unpack(values: Any, keys: Any, row_bits: int, ordered: Any, order: Any) -> bool:
    """Read the values in the keys' order, and finish by insertion. Give up if that is slow."""
    count, mask = values.shape[1], (1 << row_bits) - 1
    for line in range(values.shape[0]):
        for i in range(count):
            row = np.uint32(keys[line, i] & mask)
            order[line, i], ordered[line, i] = row, values[line, row]
        moves = MOST_MOVES * count
        for i in range(1, count):
            value = ordered[line, i]
            if value < ordered[line, i - 1]:
                row, place = order[line, i], i
                while place > 0 and value < ordered[line, place - 1]:
                    ordered[line, place] = ordered[line, place - 1]
                    order[line, place] = order[line, place - 1]
                    place -= 1
                ordered[line, place], order[line, place] = value, row
                moves -= i - place
                if moves < 0:
                    return False
    return True


@compiled
def _scatter(ordered: Any, order: Any, out: Any) -> None:
    for line in range(order.shape[0]):
        for i in range(order.shape[1]):
            out[line, order[line, i]] = ordered[line, i]


def sort_in_place(values: Floats) -> None:
    values.sort()


def sort_with_order(values: Floats) -> tuple[Floats, Order]:
    """Return finite (lines, count) values sorted on each line, and where each came from."""
    count = values.shape[1]
    row_bits = (count - 1).bit_length()
    ends = np.stack([values.min(axis=1), values.max(axis=1)])
    ordered, order = np.empty(values.shape), np.empty(values.shape, np.uint32)
    for key_type, key_bits in [(np.uint32, 32), (np.int64, 62)][count > NARROW_KEY_COUNT :]:
        keys = np.empty(values.shape, key_type)
        _pack(values, ends, 0.999 * 2.0 ** (key_bits - row_bits), row_bits, keys)
        keys.sort()
        if _unpack(values, keys, row_bits, ordered, order):
            return ordered, order
    order[:] = values.argsort()
    return np.take_along_axis(values, order, axis=1), order


def unsort(ordered: Floats, order: Order, out: Floats) -> None:
    """Put each entry back where `order` says that it came from."""
    _scatter(np.ascontiguousarray(ordered), order, out)
