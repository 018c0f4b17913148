"""Sums and gradients over all pairs of a few hundred points, in one call on one thread.

Tiles would spend such a problem's time on padding and scratch. Here each panel of targets meets
all sources at once, and a sample's distances to itself are found once and mirrored.
"""

from typing import Any, TypeAlias

import numpy as np

from slicewise._backends.cpu import plain
from slicewise._backends.cpu.compiler import compiled, subroutine
from slicewise._backends.cpu.distances import squares_by_differences
from slicewise._backends.cpu.formulas import Encoded, encode, evaluate
from slicewise._backends.cpu.vectors import (
    VECTOR_BYTES,
    any_less,
    broadcast,
    filled,
    if_less,
    lane_sum,
    lanes,
    load,
    load_first,
    smaller,
    sqrt,
    store,
    transpose_strip,
)
from slicewise._core.inputs import FLOAT32_RANGE
from slicewise._core.types import Floats
from slicewise.kernels.formula import DISTANCE

# Past this dimension, products about a centre beat plain differences, even with their checks.
DIRECT_DIMENSIONS = 32
# A square below this share of a target's squared distance from the centre would lose 5 bits.
NEAR = 2.0**-5
# Terms are added in runs of this length, so that rounding does not grow with their number.
RUN = 32
# Scratch up to this size is kept, since making it would take a good part of the time.
SPARE_VALUES = 2**16
# Two float32 coordinates under this size can differ by so little that the square underflows.
SPECK = 1e-10

# The size of a result, and the sum of the sizes of the terms that were added to make it.
Sizes: TypeAlias = tuple[float, float]


@compiled
def is_ordinary(values: Floats) -> bool:
    """Whether all values are finite, and the largest is well within float32's range."""
    width = lanes(values)
    whole = values.size - values.size % width
    rest = load_first(values, whole, values.size - whole)
    total = rest * rest
    for start in range(0, whole, width):
        total += load(values, start) * load(values, start)
    return bool(values.size / FLOAT32_RANGE**2 < lane_sum(total) < FLOAT32_RANGE**2)


@subroutine
def _are_points(values: Any) -> bool:
    """Whether the values are ordinary, and their type can square every difference of them."""
    width, zero = lanes(values), filled(values, 0.0)
    least = speck = filled(values, SPECK)
    for start in range(0, values.size if values.itemsize == 4 else 0, width):
        left = values.size - start
        own = load(values, start) if left >= width else load_first(values, start, left)
        size = zero - smaller(own, zero - own)
        least = smaller(least, if_less(zero, size, size, speck))
    return is_ordinary(values) and not any_less(least, speck)


@subroutine
def _transpose(rows: Any, at: int, count: int, dim: int, out: Any, out_at: int) -> None:
    """Store the columns of `count` rows as vectors. The last row fills any lanes left."""
    width = lanes(rows)
    whole, flat = dim - dim % (width // 4) if count == width else 0, rows.flat
    for k in range(0, whole, width // 4):
        transpose_strip(rows, at + k, dim, out, out_at + k * width)
    for k in range(whole, dim):
        store(out, out_at + k * width, broadcast(rows, at + (count - 1) * dim + k))
    for lane in range(count - 1):
        for k in range(whole, dim):
            out[np.uintp(out_at + k * width + lane)] = flat[at + lane * dim + k]


@subroutine
def _centre(x: Any, centred: Any, centre: Any, norms: Any) -> None:
    """Measure the rows from the median of three, and find their squared norms.

    Centred rows lie a vector apart, or a column would fall into a few sets of the cache.
    """
    (count, dim), width = x.shape, lanes(x)
    for k in range(dim):
        a, b, c = x[0, k], x[count // 2, k], x[count - 1, k]
        centre[k] = max(min(a, b), min(max(a, b), c))
    for n in range(count):
        norms[n] = _gap(x, n * dim, centre, 0, dim)
        for k in range(0, dim, width):
            own = load(x, n * dim + k) if k + width <= dim else load_first(x, n * dim + k, dim - k)
            store(centred, n * (dim + width) + k, own - load(centre, k))


@subroutine
def _gap(x: Any, at: int, y: Any, other: int, dim: int) -> Any:
    """Return the squared distance of two rows."""
    width = lanes(x)
    whole = dim - dim % width
    rest = load_first(x, at + whole, dim - whole) - load_first(y, other + whole, dim - whole)
    total = rest * rest
    for k in range(0, whole, width):
        offsets = load(x, at + k) - load(y, other + k)
        total += offsets * offsets
    return lane_sum(total)


@subroutine
def _six_products(
    vectors: Any, count: int, numbers: Any, at: int, along: int, across: int, out: Any, row: int
) -> None:
    """Store Σ vectors[k] · numbers[at + k · along + j · across] as vector `row` + j, for j < 6."""
    width = lanes(vectors)
    a = b = c = d = e = f = filled(vectors, 0.0)
    for k in range(count):
        vector, place = load(vectors, k * width), at + k * along
        a += vector * broadcast(numbers, place)
        b += vector * broadcast(numbers, place + across)
        c += vector * broadcast(numbers, place + 2 * across)
        d += vector * broadcast(numbers, place + 3 * across)
        e += vector * broadcast(numbers, place + 4 * across)
        f += vector * broadcast(numbers, place + 5 * across)
    store(out, row * width, a)
    store(out, (row + 1) * width, b)
    store(out, (row + 2) * width, c)
    store(out, (row + 3) * width, d)
    store(out, (row + 4) * width, e)
    store(out, (row + 5) * width, f)


@subroutine
def _finish_squares(
    x: Any, y: Any, first: int, known: int, norm: Any, norms: Any, squares: Any, limits: Any
) -> None:
    """Turn products into squared distances, and take those that cancel again by differences."""
    (count, dim), width = x.shape, lanes(x)
    store(limits, 0, norm * NEAR)
    for n in range(known, count):
        square = norm + broadcast(norms, n) - 2.0 * load(squares, n * width)
        store(squares, n * width, square)
        for lane in range(width if any_less(square, norm * NEAR) else 0):
            if squares[n * width + lane] < limits[lane]:
                target = min(first + lane, len(y) - 1)
                squares[n * width + lane] = _gap(x, n * dim, y, target * dim, dim)


@subroutine
def _pull_by_differences(x: Any, pulls: Any, panel: Any) -> None:
    """Replace the panel's targets y by Σ pulls[n] (y − x[n])."""
    (count, dim), width = x.shape, lanes(x)
    for i in range(0, dim, 3):
        j, k = min(i + 1, dim - 1), min(i + 2, dim - 1)
        u, v, w = load(panel, i * width), load(panel, j * width), load(panel, k * width)
        a = b = c = filled(x, 0.0)
        for n in range(count):
            pull = load(pulls, n * width)
            a += pull * (u - broadcast(x, n * dim + i))
            b += pull * (v - broadcast(x, n * dim + j))
            c += pull * (w - broadcast(x, n * dim + k))
        store(panel, i * width, a)
        store(panel, j * width, b)
        store(panel, k * width, c)


@subroutine
def _add_up(values: Any, weights: Any) -> None:
    """Replace the first two vectors by the weighted sum of all, and that of their sizes."""
    width, zero = lanes(values), filled(values, 0.0)
    total = size = zero
    for start in range(0, len(weights), RUN):
        part = zero
        for n in range(start, min(start + RUN, len(weights))):
            term = load(values, n * width) * broadcast(weights, n)
            part += term
            size = size - smaller(term, zero - term)
        total += part
    store(values, 0, total)
    store(values, width, size)


@subroutine
def _add_rows(panel: Any, count: int, dim: int, out: Any, at: int, spare: Any) -> None:
    """Add the first lanes of a panel to rows of `out`."""
    width = lanes(panel)
    whole = dim - dim % width
    for k in range(0, whole, width):
        _transpose(panel, k * width, width, width, spare, 0)
        for lane in range(count):
            place = at + lane * dim + k
            store(out, place, load(out, place) + load(spare, lane * width))
    for lane in range(count):
        for k in range(whole, dim):
            out[np.uintp(at + lane * dim + k)] += panel[np.uintp(k * width + lane)]


@compiled
def _all_pairs(
    x: Floats,
    y: Floats,
    weights: Floats,
    factors: Floats,
    sums: Floats,
    gradients: Floats,
    distinct: Floats,
    work: Floats,
    symmetric: bool,
    checks: bool,
    parameters: Floats,
    table: Floats,
    slope_parameters: Floats,
    slope_table: Floats,
) -> tuple[float, Sizes, Sizes]:
    if checks and not (
        _are_points(x)
        and (symmetric or _are_points(y))
        and is_ordinary(weights)
        and is_ordinary(factors)
    ):
        return 0.0, (0.0, 0.0), (0.0, 0.0)
    (sources, dim), width, zero = x.shape, lanes(x), filled(x, 0.0)
    by_products, length = dim > DIRECT_DIMENSIONS and sources >= 6, sources * width
    # `work` holds a panel of targets, raw and centred; a value for each source; the squares of
    # this panel, or of all if they are mirrored; and the centred sources, their centre and norms.
    panel = work[-np.int64(work.ctypes.data) % VECTOR_BYTES // work.itemsize :]
    offsets = panel[dim * width :]
    values = offsets[dim * width :]
    kept = values[length + width :]
    centred = kept[length * (1 + symmetric * (sources // width)) + 2 * width :]
    stride = dim + width
    centre, norms = centred[sources * stride :], centred[(sources + 1) * stride :]
    if by_products:
        _centre(x, centred, centre, norms)
    total = sum_size = sum_terms = gradient_size = gradient_terms = 0.0
    listed = 0
    for first in range(0, len(y), width):
        count, known = min(width, len(y) - first), first * symmetric
        squares, norm = kept[known * sources :], zero
        _transpose(y, first * dim, count, dim, panel, 0)
        if by_products:
            for k in range(dim):
                offset = load(panel, k * width) - broadcast(centre, k)
                store(offsets, k * width, offset)
                norm += offset * offset
            for start in range(known, sources, 6):
                n = min(start, sources - 6)
                _six_products(offsets, dim, centred, n * stride, 1, stride, squares, n)
            _finish_squares(x, y, first, known, norm, norms, squares, values)
        else:
            squares_by_differences(
                x, known, sources - 1, sources - known, panel, 0, squares, known * width
            )
        for earlier in range(0, known, width):
            _transpose(
                kept, earlier * sources + first * width, count, width, squares, earlier * width
            )
        for n in range(first, sources if len(distinct) else 0):
            for lane in range(min(n - first, width)):
                distinct[np.uintp(listed + lane)] = squares[np.uintp(n * width + lane)]
            listed += min(n - first, width)
        if len(sums):
            evaluate(squares, values, length, parameters, table)
            _add_up(values, weights)
            for lane in range(count):
                sums[first + lane] = values[lane]
                total += np.float64(values[lane]) * factors[first + lane]
                sum_size += abs(values[lane] * factors[first + lane])
                sum_terms += abs(values[width + lane] * factors[first + lane])
        if first * dim < len(gradients):
            evaluate(squares, values, length, slope_parameters, slope_table)
            own = load_first(factors, first, count)
            mirrored = load_first(weights, known, count * symmetric)
            terms, strength, least = zero, zero, norm
            for n in range(sources):
                share = own * broadcast(weights, n) + mirrored * broadcast(factors, n * symmetric)
                square = load(squares, n * width)
                pull = if_less(zero, square, share * load(values, n * width), zero)
                store(values, n * width, pull)
                strength += pull
                terms = terms - smaller(pull, zero - pull) * sqrt(square)
                least = smaller(least, if_less(zero, square, square, norm))
            if by_products and not any_less(least, norm * NEAR**2):
                for start in range(0, dim, 6):
                    k = min(start, dim - 6)
                    _six_products(values, sources, centred, k, stride, 1, panel, k)
                for k in range(0, dim * width, width):
                    store(panel, k, strength * load(offsets, k) - load(panel, k))
            else:
                _pull_by_differences(x, values, panel)
            lengths = zero
            for k in range(0, dim * width, width):
                lengths += load(panel, k) * load(panel, k)
            gradient_size += lane_sum(sqrt(lengths))
            gradient_terms += lane_sum(terms)
            rows = min(count, len(gradients) // dim - first)
            _add_rows(panel, rows, dim, gradients, first * dim, offsets)
    return total, (sum_size, sum_terms), (gradient_size, gradient_terms)


class AllPairs:
    """The loop for one shape of sources. `symmetric` says that the targets are the sources.

    With `checks`, input that is not ordinary gives results of size 0.
    """

    def __init__(
        self,
        shape: tuple[int, int],
        formula: Encoded,
        slope: Encoded,
        *,
        symmetric: bool,
        checks: bool = True,
    ) -> None:
        (count, dim), self.nothing = shape, formula[0][:0]
        width = VECTOR_BYTES // self.nothing.itemsize
        vectors = 4 + 2 * dim + count * (2 + symmetric * (count // width))
        self._size = width * vectors + (dim > DIRECT_DIMENSIONS) * (count + 1) * (dim + width + 1)
        self._fixed = symmetric, checks, *formula, *slope
        self._spares: list[Floats] = []

    def __call__(
        self,
        x: Floats,
        y: Floats,
        weights: Floats,
        factors: Floats,
        sums: Floats,
        gradients: Floats,
        distinct: Floats,
    ) -> tuple[float, Sizes, Sizes]:
        """Store s[m] = Σ weights[n] F(x[n], y[m]), and add the gradient of factors · s in y.

        Arrays are `loop_ready` and of one type. Outputs are flat, and may be `nothing`.
        `gradients` may end before the targets do. If x is y it moves with it, and `distinct` gets
        the square of each pair of different rows.
        Return factors · s, and the sizes of it and of the gradients.
        """
        try:
            work = self._spares.pop()
        except IndexError:
            work = np.empty(self._size, x.dtype)
        found = _all_pairs(x, y, weights, factors, sums, gradients, distinct, work, *self._fixed)
        if self._size <= SPARE_VALUES:
            self._spares.append(work)
        return found


def loop_ready(array: Floats) -> Floats:
    """Return a C-ordered, writable array, so that one compiled loop serves all."""
    return array if array.flags.carray else array.copy()


def distances_among(points: Floats) -> Floats:
    """Return the distance of each pair of different rows, in no particular order."""
    if plain.serves(DISTANCE, points, points):
        return plain.pair_matrix(DISTANCE, points, points)[np.triu_indices(len(points), 1)]
    x, (count, dim), formula = loop_ready(points), points.shape, encode(DISTANCE, points.dtype)
    pairs = AllPairs((count, dim), formula, formula, symmetric=True, checks=False)
    unread, squares = np.empty(count, x.dtype), np.empty(count * (count - 1) // 2, x.dtype)
    pairs(x, x, unread, unread, pairs.nothing, pairs.nothing, squares)
    return np.sqrt(squares, out=squares)
