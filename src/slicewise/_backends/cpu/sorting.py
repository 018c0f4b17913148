"""Sorting each row of an array, with or without the order.

NumPy's sort takes N log N steps, and its argsort is three times slower again. Here two counting
passes order the values by a key of a few more bits than their number needs, and insertion mends
the few that share a key. Lines on which too many do are left to NumPy.
"""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from slicewise._backends.cpu.compiler import compiled, subroutine
from slicewise._core.types import Floats, Indices

Order: TypeAlias = NDArray[np.uint32]

# There are about 2 to this power keys for each value.
SPARE_BITS = 5
# Half a key and a value's place share 32 bits, which leaves too few keys for more values than this.
MOST_COUNTED = 2**21
# Without the order, NumPy is as quick outside these ranges of counts.
WORTH_COUNTING = {np.float64: range(200, MOST_COUNTED + 1), np.float32: range(2**11, 2**16)}
# Beyond this many moves a value, mending costs more than sorting again.
MOST_MOVES = 4
# The values from which the middle and the width of a line are guessed. Short lines take fewer.
SAMPLE, SHORT_SAMPLE, SHORT = 16, 6, 128
# If more of them differ and yet share a key, the line has tight clusters and is not worth counting.
MOST_CLASHES = 2


@subroutine
def _find_keys(values: Any, centre: float, width: float, bits: int, keys: Any) -> None:
    """Squeeze the line into the keys' range, so that neither tails nor outliers crowd the bulk."""
    last = (1 << 2 * bits) - 1
    half = 0.5 * last
    for i in range(len(values)):
        offset = values[i] - centre
        # Keys are used as indices, so not even a NaN may take one out of range.
        keys[i] = np.int32(half + half * offset / (abs(offset) + width)) & last


@subroutine
def _order_by_keys(keys: Any, bits: int, starts: Any, halfway: Any, order: Any) -> None:
    one, shift, mask = np.uint32(1), np.uint32(bits), np.uint32((1 << bits) - 1)
    low, high = starts[0], starts[1]
    for digit in range(len(low)):
        low[digit] = high[digit] = 0
    for i in range(len(keys)):
        key = keys[i]
        low[key & mask] += one
        high[key >> shift] += one
    below = above = np.uint32(0)
    for digit in range(len(low)):
        low[digit], below = below, below + low[digit]
        high[digit], above = above, above + high[digit]
    for i in range(len(keys)):
        key = keys[i]
        place = low[key & mask]
        low[key & mask] = place + one
        halfway[place] = (np.uint32(i) << shift) | (key >> shift)
    for i in range(len(keys)):
        entry = halfway[i]
        place = high[entry & mask]
        high[entry & mask] = place + one
        order[place] = entry >> shift


@subroutine
def _mend(ordered: Any, order: Any) -> bool:
    """Sort by insertion. Give up if that is slow."""
    moves, one = MOST_MOVES * len(order), np.uint64(1)
    largest = ordered[0]
    for i in range(len(order)):
        value = ordered[i]
        if value >= largest:
            largest = value
            continue
        row, place = order[i], np.uint64(i)
        while place > 0 and value < ordered[place - one]:
            ordered[place], order[place] = ordered[place - one], order[place - one]
            place -= one
            moves -= 1
        ordered[place], order[place] = value, row
        if moves < 0:
            return False
    return True


@subroutine
def _sort_line(values: Any, bits: int, scratch: Any, ordered: Any, order: Any) -> bool:
    """Fill `ordered` and `order`, unless counting would be slow."""
    keys, halfway, starts = scratch
    stride = len(values) // (SAMPLE if len(values) > SHORT else SHORT_SAMPLE) + 1
    last = (len(values) - 1) // stride
    sample = ordered[: last + 1]
    for i in range(last + 1):
        value, place = values[i * stride], i
        while place > 0 and value < sample[place - 1]:
            sample[place] = sample[place - 1]
            place -= 1
        sample[place] = value
    width = sample[last - last // 4] - sample[last // 4]
    if width == 0:
        width = sample[last] - sample[0] + 1e-300
    centre, clashes = sample[last // 2], 0
    _find_keys(sample, centre, width, bits, keys)
    for i in range(last):
        clashes += (keys[i] == keys[i + 1]) & (sample[i] < sample[i + 1])
    if clashes > MOST_CLASHES:
        return False
    _find_keys(values, centre, width, bits, keys)
    _order_by_keys(keys, bits, starts, halfway, order)
    for i in range(len(order)):
        ordered[i] = values[order[i]]
    return _mend(ordered, order)


@compiled
def _sort_lines(values: Any, bits: int, scratch: Any, ordered: Any, order: Any, done: Any) -> None:
    for line in range(len(values)):
        done[line] = _sort_line(values[line], bits, scratch, ordered[line], order[line])


@compiled
def _scatter(ordered: Any, order: Any, out: Any) -> None:
    for line in range(order.shape[0]):
        for i in range(order.shape[1]):
            out[line, order[line, i]] = ordered[line, i]


def _counting(count: int) -> tuple[int, tuple[Order, Order, Order]]:
    """Return the bits of each pass, and room to work in."""
    place_bits = (count - 1).bit_length()
    bits = min((place_bits + SPARE_BITS + 1) // 2, 32 - place_bits)
    keys, halfway = np.empty(count, np.uint32), np.empty(count, np.uint32)
    return bits, (keys, halfway, np.empty((2, 2**bits), np.uint32))


def _counted(values: Floats) -> tuple[Floats, Order, Indices]:
    """Return the sorted values, their order, and the lines on which both are still to be found."""
    count = values.shape[1]
    ordered, order = np.empty(values.shape), np.empty(values.shape, np.uint32)
    done = np.zeros(len(values), np.bool_)
    if count <= MOST_COUNTED:
        _sort_lines(np.ascontiguousarray(values), *_counting(count), ordered, order, done)
    return ordered, order, np.flatnonzero(~done)


def sort_with_order(values: Floats) -> tuple[Floats, Order]:
    """Return finite (lines, count) values sorted on each line, in float64, and their places."""
    ordered, order, left = _counted(values)
    if left.size:
        order[left] = places = values[left].argsort()
        ordered[left] = values[left[:, None], places]
    return ordered, order


def sort_values(values: Floats) -> Floats:
    """Return finite (lines, count) values sorted on each line, in float64. They may be lost."""
    if values.shape[1] not in WORTH_COUNTING[values.dtype.type]:
        values.sort()
        return values.astype(np.float64, copy=False)
    ordered, _, left = _counted(values)
    for line in left:
        values[line].sort()
        ordered[line] = values[line]
    return ordered


def unsort(ordered: Floats, order: Order, out: Floats) -> None:
    """Put each entry back where `order` says that it came from."""
    _scatter(np.ascontiguousarray(ordered), order, out)


@subroutine
def _gap(values: Any, others: Any) -> float:
    """Return the root mean square difference. Four sums keep the adder busy."""
    a = b = c = d = 0.0
    for i in range(len(values)):
        gap = np.float64(values[i]) - others[i]
        a, b, c, d = b, c, d, a + gap * gap
    return math.sqrt((a + b + c + d) / len(values))


@compiled
def _match_sorted(first: Any, second: Any, distances: Any) -> None:
    for line in range(len(first)):
        distances[line] = _gap(first[line], second[line])


@compiled
def _match_counted(
    first: Any, second: Any, slopes: bool, bits: int, scratch: Any, sides: Any, distances: Any
) -> int:
    """Return the number of lines that were left as they are, with a distance of −1."""
    values, others, order, other_order = sides
    left = 0
    for line in range(len(first)):
        own, other = first[line], second[line]
        if not (
            _sort_line(own, bits, scratch, values, order)
            and _sort_line(other, bits, scratch, others, other_order)
        ):
            distances[line], left = -1, left + 1
            continue
        distances[line] = distance = _gap(values, others)
        factor = 1 / (len(values) * distance) if distance > 0 else 0.0
        for i in range(len(values) if slopes else 0):
            slope = factor * (values[i] - others[i])
            own[order[i]], other[other_order[i]] = slope, -slope
    return left


def _match_by_numpy(first: Floats, second: Floats, slopes: bool) -> Floats:
    distances = np.empty(len(first))
    if not slopes:
        first.sort()
        second.sort()
        _match_sorted(first, second, distances)
        return distances
    orders = first.argsort(), second.argsort()
    values, others = map(np.take_along_axis, (first, second), orders, (1, 1))
    _match_sorted(values, others, distances)
    gaps = (values - others) / np.where(distances > 0, first.shape[1] * distances, np.inf)[:, None]
    np.put_along_axis(first, orders[0], gaps, 1)
    np.put_along_axis(second, orders[1], -gaps, 1)
    return distances


def match_ranks(first: Floats, second: Floats, *, slopes: bool) -> Floats:
    """Return the root mean square gap between values of equal rank, on each line.

    Both C-ordered arrays are overwritten; with `slopes`, by its derivatives in their values.
    """
    lines, count = first.shape
    if count > MOST_COUNTED or not (slopes or count in WORTH_COUNTING[first.dtype.type]):
        return _match_by_numpy(first, second, slopes)
    distances = np.empty(lines)
    sides = np.empty(count), np.empty(count), np.empty(count, np.uint32), np.empty(count, np.uint32)
    if _match_counted(first, second, slopes, *_counting(count), sides, distances):
        left = distances < 0
        values, others = first[left], second[left]
        distances[left] = _match_by_numpy(values, others, slopes)
        first[left], second[left] = values, others
    return distances
