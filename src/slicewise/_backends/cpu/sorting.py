"""Sorting each row of an array, with or without the order.

NumPy's sort takes N log N steps, and its argsort is three times slower again. Here two counting
passes order the values by a key of a few more bits than their number needs, and insertion mends
the few that share a key. Lines on which too many do are left to NumPy.
"""

from collections.abc import Sequence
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
# Without the order, NumPy is as quick on fewer values than this.
FEWEST_COUNTED = 200
# Beyond this many moves a value, mending costs more than sorting again.
MOST_MOVES = 4
# The values from which the middle and the width of a line are guessed.
SAMPLE = 16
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


@compiled
def _sort_lines(values: Any, sample: Any, bits: int, scratch: Any, out: Any) -> None:
    keys, halfway, starts = scratch
    all_ordered, all_orders, done = out
    last = sample.shape[1] - 1
    for line in range(len(values)):
        source, ordered, order = values[line], all_ordered[line], all_orders[line]
        width = sample[line, last - last // 4] - sample[line, last // 4]
        if width == 0:
            width = sample[line, last] - sample[line, 0] + 1e-300
        centre, clashes = sample[line, last // 2], 0
        _find_keys(sample[line], centre, width, bits, keys)
        for i in range(last):
            clashes += (keys[i] == keys[i + 1]) & (sample[line, i] < sample[line, i + 1])
        if clashes > MOST_CLASHES:
            continue
        _find_keys(source, centre, width, bits, keys)
        _order_by_keys(keys, bits, starts, halfway, order)
        for i in range(len(order)):
            ordered[i] = source[order[i]]
        done[line] = _mend(ordered, order)


@compiled
def _scatter(ordered: Any, order: Any, out: Any) -> None:
    for line in range(order.shape[0]):
        for i in range(order.shape[1]):
            out[line, order[line, i]] = ordered[line, i]


def _counted(values: Floats) -> tuple[Floats, Order, Indices]:
    """Return the sorted values, their order, and the lines on which both are still to be found."""
    count = values.shape[1]
    ordered, order = np.empty(values.shape), np.empty(values.shape, np.uint32)
    done = np.zeros(len(values), np.bool_)
    if count <= MOST_COUNTED:
        place_bits = (count - 1).bit_length()
        bits = min((place_bits + SPARE_BITS + 1) // 2, 32 - place_bits)
        scratch = *np.empty((2, count), np.uint32), np.empty((2, 2**bits), np.uint32)
        sample = np.sort(values[:, :: count // SAMPLE + 1])
        _sort_lines(np.ascontiguousarray(values), sample, bits, scratch, (ordered, order, done))
    return ordered, order, np.flatnonzero(~done)


def sort_with_order(values: Floats) -> tuple[Floats, Order]:
    """Return finite (lines, count) values sorted on each line, and where each came from."""
    ordered, order, left = _counted(values)
    if left.size:
        order[left] = places = values[left].argsort()
        ordered[left] = values[left[:, None], places]
    return ordered, order


def sort_values(values: Floats) -> Floats:
    """Return finite (lines, count) values sorted on each line. They may be overwritten."""
    if not FEWEST_COUNTED <= values.shape[1] <= MOST_COUNTED:
        values.sort()
        return values
    ordered, _, left = _counted(values)
    for line in left:
        values[line].sort()
        ordered[line] = values[line]
    return ordered


def unsort(ordered: Floats, order: Order, out: Floats) -> None:
    """Put each entry back where `order` says that it came from."""
    _scatter(np.ascontiguousarray(ordered), order, out)


@compiled
def _match(first: Any, second: Any, distances: Any) -> None:
    (values, order, out), (others, other_order, other_out) = first, second
    count = values.shape[1]
    for line in range(len(values)):
        # Four sums keep the adder busy.
        a = b = c = d = 0.0
        for i in range(count):
            values[line, i] -= others[line, i]
        for i in range(count):
            a, b, c, d = b, c, d, a + values[line, i] * values[line, i]
        distances[line] = distance = np.sqrt((a + b + c + d) / count)
        factor = 1 / (count * distance) if distance > 0 else 0.0
        for i in range(count if len(out) else 0):
            out[line, order[line, i]] = factor * values[line, i]
        for i in range(count if len(other_out) else 0):
            other_out[line, other_order[line, i]] = -factor * values[line, i]


def match_ranks(first: Floats, second: Floats, outs: Sequence[Floats | None]) -> Floats:
    """Return the root mean square gap between values of equal rank, on each line.

    Its derivatives in either side's values go to `outs`, where that has an array.
    """
    distances = np.empty(len(first))
    own, other = (
        (*sort_with_order(values), values[:0] if out is None else out)
        for values, out in zip((first, second), outs, strict=True)
    )
    _match(own, other, distances)
    return distances
