"""Squared distances of a tile: a leaf of sources against a panel of targets.

A panel holds one vector's worth of targets, coordinate by coordinate. Six sources meet it at a
time, which keeps twelve AVX2 registers adding.
"""

from typing import Any

from slicewise._backends.cpu.compiler import subroutine
from slicewise._backends.cpu.vectors import (
    any_less,
    broadcast,
    filled,
    lane_sum,
    lanes,
    load,
    load_first,
    smaller,
    store,
    transpose_strip,
)

LEAF = 48
# Up to this dimension near pairs are common, and plain differences cost little.
DIRECT_DIMENSIONS = 4


@subroutine
def padded_rows(first: int, last: int) -> int:
    """How many rows of a leaf are worked on: the loops take them in threes, fours and sixes."""
    return (last - first + 12) // 12 * 12


@subroutine
def find_centre(y: Any, centre: Any) -> None:
    """Average the medians of a few triples of rows, so that no outlier moves the centre."""
    count, triples = y.shape[0], 8
    for k in range(y.shape[1]):
        total = 0.0
        for triple in range(triples):
            a = y[triple * count // (3 * triples), k]
            b = y[(triple + triples) * count // (3 * triples), k]
            c = y[(triple + 2 * triples) * count // (3 * triples), k]
            low, high = (a, b) if a < b else (b, a)
            total += low if c < low else high if c > high else c
        centre[k] = total / triples


@subroutine
def pack_targets(y: Any, centre: Any, raw: Any, centred: Any) -> None:
    """Fill panels with y, and with −2 (y − centre) and then |y − centre|². The last row repeats."""
    count, dim = y.shape
    width = lanes(y)
    for panel in range(raw.shape[0]):
        first = panel * width
        whole = dim - dim % (width // 4) if first + width <= count else 0
        for k in range(0, whole, width // 4):
            transpose_strip(y, first * dim + k, dim, raw, (panel * dim + k) * width)
        for k in range(whole, dim):
            for lane in range(width):
                row = first + lane if first + lane < count else count - 1
                raw[panel, k, lane] = y[row, k]
        norm = filled(y, 0.0)
        for k in range(dim):
            offset = load(raw, (panel * dim + k) * width) - broadcast(centre, k)
            store(centred, (panel * (dim + 1) + k) * width, offset * -2.0)
            norm += offset * offset
        store(centred, (panel * (dim + 1) + dim) * width, norm)


@subroutine
def centre_sources(x: Any, first: int, last: int, centre: Any, leaf: Any) -> None:
    """Fill a leaf with x − centre and then |x − centre|². The last row repeats.

    `leaf` has room for one more vector, so that a row's end needs no loop.
    """
    dim, width = x.shape[1], lanes(x)
    whole = dim - dim % width
    for j in range(padded_rows(first, last)):
        row = first + j if first + j < last else last
        norms = filled(x, 0.0)
        for k in range(0, whole, width):
            offsets = load(x, row * dim + k) - load(centre, k)
            store(leaf, j * (dim + 1) + k, offsets)
            norms += offsets * offsets
        if whole < dim:
            offsets = load_first(x, row * dim + whole, dim - whole)
            offsets = offsets - load_first(centre, whole, dim - whole)
            store(leaf, j * (dim + 1) + whole, offsets)
            norms += offsets * offsets
        leaf[j, dim] = lane_sum(norms)


@subroutine
def add_six_products(rows: Any, at: int, panels: Any, start: int, dim: int, sums: Any) -> Any:
    """Add to six vectors the products of a panel with six rows, the first at index `at`."""
    a, b, c, d, e, f = sums
    stride, width = rows.shape[1], lanes(rows)
    for k in range(dim):
        y = load(panels, start + k * width)
        a += y * broadcast(rows, at + k)
        b += y * broadcast(rows, at + stride + k)
        c += y * broadcast(rows, at + 2 * stride + k)
        d += y * broadcast(rows, at + 3 * stride + k)
        e += y * broadcast(rows, at + 4 * stride + k)
        f += y * broadcast(rows, at + 5 * stride + k)
    return a, b, c, d, e, f


@subroutine
def squares_by_differences(
    x: Any, first: int, last: int, count: int, raw: Any, panel: int, out: Any, at: Any
) -> Any:
    """Fill `out` from `at` on for `count` sources, and return the least. The last row repeats."""
    dim, width = x.shape[1], lanes(x)
    least = filled(x, 1e300)
    for j in range(0, count, 3):
        one = (first + j if first + j < last else last) * dim
        two = (first + j + 1 if first + j + 1 < last else last) * dim
        three = (first + j + 2 if first + j + 2 < last else last) * dim
        a = b = c = filled(x, 0.0)
        for k in range(dim):
            y = load(raw, (panel * dim + k) * width)
            u, v, w = (
                y - broadcast(x, one + k),
                y - broadcast(x, two + k),
                y - broadcast(x, three + k),
            )
            a, b, c = a + u * u, b + v * v, c + w * w
        store(out, at + j * width, a)
        store(out, at + (j + 1) * width, b)
        store(out, at + (j + 2) * width, c)
        least = smaller(smaller(a, b), smaller(c, least))
    return least


@subroutine
def tile_squares(
    x: Any,
    first: int,
    last: int,
    leaf: Any,
    raw: Any,
    centred: Any,
    panel: int,
    slack: Any,
    out: Any,
) -> Any:
    """Fill `out`, a vector a source, and return the least squared distance of each target.

    A square need be right only beside `slack` plus itself.
    """
    dim, width = x.shape[1], lanes(x)
    stride, start = dim + 1, panel * (dim + 1) * width
    norms = load(centred, start + dim * width)
    # |x|² + |y|² − 2 x·y loses digits below this: 5 bits in float32, 10 in float64.
    cancels = norms * (2.0**-5 if width > 8 else 2.0**-10) - slack
    least, near = filled(x, 1e300), False
    for j in range(0, padded_rows(first, last), 6):
        nearest = least
        # After a near pair another is likely, and the products would be wasted.
        if not near:
            at = j * stride
            a = norms + broadcast(leaf, at + dim)
            b = norms + broadcast(leaf, at + stride + dim)
            c = norms + broadcast(leaf, at + 2 * stride + dim)
            d = norms + broadcast(leaf, at + 3 * stride + dim)
            e = norms + broadcast(leaf, at + 4 * stride + dim)
            f = norms + broadcast(leaf, at + 5 * stride + dim)
            a, b, c, d, e, f = add_six_products(leaf, at, centred, start, dim, (a, b, c, d, e, f))
            store(out, j * width, a)
            store(out, (j + 1) * width, b)
            store(out, (j + 2) * width, c)
            store(out, (j + 3) * width, d)
            store(out, (j + 4) * width, e)
            store(out, (j + 5) * width, f)
            nearest = smaller(smaller(smaller(a, b), smaller(c, d)), smaller(e, f))
            near = any_less(nearest, cancels)
        if near:
            nearest = squares_by_differences(x, first + j, last, 6, raw, panel, out, j * width)
            near = any_less(nearest, cancels)
        least = smaller(least, nearest)
    return least
