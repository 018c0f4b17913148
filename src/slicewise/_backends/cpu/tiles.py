"""Exact work on one block of targets, tile by tile, on one thread."""

from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slicewise._backends.cpu.compiler import compiled, read_only, scratch_arrays, subroutine
from slicewise._backends.cpu.distances import (
    DIRECT_DIMENSIONS,
    LEAF,
    centre_sources,
    find_centre,
    pack_targets,
    padded_rows,
    squares_by_differences,
    tile_squares,
)
from slicewise._backends.cpu.formulas import DIRECT, SLACK, TINY, Encoded, evaluate
from slicewise._backends.cpu.vectors import (
    VECTOR_BYTES,
    any_less,
    broadcast,
    filled,
    lane_sum,
    lanes,
    load,
    smaller,
    store,
)
from slicewise._core.types import Floats, Indices


class Task(IntEnum):
    SUM = 0  # out[m, c] = Σ w[n, c] G(x[n], y[m])
    GRADIENT = 1  # out[m, c·d + k] = Σ w[n, c] G(x[n], y[m]) (y[m, k] − x[n, k])
    MATRIX = 2  # out[n, m] = G(x[n], y[m]), in the working precision


SUM, GRADIENT, MATRIX = map(int, Task)
# Sums in the working precision are this many leaves long before they are added in float64.
LEAVES_PER_FLUSH = 16
# In a gradient, a pair this near (in squares, beside the distance from the centre) loses 5 bits.
NEAR_PAIR = 2.0**-10
SPARE_VALUES = 2**16
_ALL_WANTED = np.empty((0, 0), np.bool_)


@subroutine
def _add_sums(values: Any, count: int, weights: Any, partial: Any, panel: int) -> None:
    width, columns = lanes(values), weights.shape[0]
    for column in range(columns):
        a = b = c = d = filled(values, 0.0)
        for j in range(0, count, 4):
            a += load(values, j * width) * broadcast(weights, column * LEAF + j)
            b += load(values, (j + 1) * width) * broadcast(weights, column * LEAF + j + 1)
            c += load(values, (j + 2) * width) * broadcast(weights, column * LEAF + j + 2)
            d += load(values, (j + 3) * width) * broadcast(weights, column * LEAF + j + 3)
        at = (panel * columns + column) * width
        store(partial, at, load(partial, at) + ((a + b) + (c + d)))


@subroutine
def _add_mirrored(values: Any, count: int, target_weights: Any, panel: int, mirrored: Any) -> None:
    width = lanes(values)
    for column in range(target_weights.shape[0]):
        weight = load(target_weights, column * target_weights.shape[1] + panel * width)
        for j in range(count):
            at = (column * LEAF + j) * width
            store(mirrored, at, load(mirrored, at) + weight * load(values, j * width))


@subroutine
def _add_gradients(
    values: Any, weights: Any, x: Any, first: int, rows: int, raw: Any, partial: Any, panel: int
) -> None:
    width, columns, dim = lanes(values), weights.shape[0], x.shape[1]
    for column in range(columns):
        # Differences are taken first: near a kink the slope is huge, and they are tiny.
        for k in range(0, dim, 2):
            other = k + 1 if k + 1 < dim else k
            y, z = load(raw, (panel * dim + k) * width), load(raw, (panel * dim + other) * width)
            a = b = filled(values, 0.0)
            for j in range(rows):
                pull = load(values, j * width) * broadcast(weights, column * LEAF + j)
                a += pull * (y - broadcast(x, (first + j) * dim + k))
                b += pull * (z - broadcast(x, (first + j) * dim + other))
            at = ((panel * columns + column) * dim + k) * width
            store(partial, at, load(partial, at) + a)
            if other != k:
                store(partial, at + width, load(partial, at + width) + b)


@subroutine
def _add_gradients_by_products(
    values: Any,
    count: int,
    weights: Any,
    leaf: Any,
    centred: Any,
    pulls: Any,
    partial: Any,
    panel: int,
) -> None:
    """Take y Σ pull − Σ pull x, which is three times faster, for a tile with no near pair."""
    width, columns, stride = lanes(values), weights.shape[0], leaf.shape[1]
    dim, zero = stride - 1, filled(values, 0.0)
    for column in range(columns):
        total = zero
        for j in range(count):
            pull = load(values, j * width) * broadcast(weights, column * LEAF + j)
            store(pulls, j * width, pull)
            total += pull
        total = total * -0.5  # Panels hold −2 y.
        for k in range(0, dim, 6):
            a = b = c = d = e = f = zero
            for j in range(count):
                pull, at = load(pulls, j * width), j * stride + k
                a += pull * broadcast(leaf, at)
                b += pull * broadcast(leaf, at + 1)
                c += pull * broadcast(leaf, at + 2)
                d += pull * broadcast(leaf, at + 3)
                e += pull * broadcast(leaf, at + 4)
                f += pull * broadcast(leaf, at + 5)
            for own in range(k, k + 6 if k + 6 < dim else dim):
                at = ((panel * columns + column) * dim + own) * width
                y = load(centred, (panel * stride + own) * width)
                store(partial, at, load(partial, at) + (y * total - a))
                a, b, c, d, e = b, c, d, e, f


@subroutine
def _flush(partial: Any, out: Any) -> None:
    width = lanes(partial)
    for panel in range(partial.shape[0]):
        first = panel * width
        for column in range(partial.shape[1]):
            for lane in range(width if first + width < out.shape[0] else out.shape[0] - first):
                out[first + lane, column] += partial[panel, column, lane]
            store(partial, (panel * partial.shape[1] + column) * width, filled(partial, 0.0))


@compiled
def _run(
    task: int,
    inputs: tuple[Any, ...],
    formula: tuple[Any, ...],
    outputs: tuple[Any, ...],
    scratch: tuple[Any, ...],
) -> None:
    x, y, w, target_weights, leaves, wanted = inputs
    out, mirrored_out, nearest, matrix = outputs
    centre, raw, centred, leaf, weights, squares, values, partial, mirrored = scratch
    width, direct = lanes(x), x.shape[1] <= DIRECT_DIMENSIONS or formula[0][DIRECT] != 0
    slack = broadcast(formula[0], SLACK)
    find_centre(y, centre)
    pack_targets(y, centre, raw, centred)
    for index in range(leaves.shape[0]):
        first = leaves[index] * LEAF
        rows = x.shape[0] - first if x.shape[0] - first < LEAF else LEAF
        last = first + rows - 1
        count = padded_rows(first, last)
        if not direct:
            centre_sources(x, first, last, centre, leaf)
        for column in range(weights.shape[0]):
            for j in range(count):
                weights[column, j] = w[first + j, column] if j < rows else 0
        for panel in range(raw.shape[0]):
            if wanted.shape[0] and not wanted[index, panel * width // LEAF]:
                continue
            if direct:
                least = squares_by_differences(
                    x, first, last, count, raw, panel, squares, np.intp(0)
                )
            else:
                least = tile_squares(x, first, last, leaf, raw, centred, panel, slack, squares)
            store(nearest, panel * width, smaller(load(nearest, panel * width), least))
            if task == GRADIENT and target_weights.shape[0]:
                evaluate(squares, values, count * width, formula[2], formula[3])
                _add_mirrored(values, count, target_weights, panel, mirrored)
            evaluate(squares, values, count * width, formula[0], formula[1])
            if task == SUM:
                _add_sums(values, count, weights, partial, panel)
                _add_mirrored(values, count, target_weights, panel, mirrored)
            elif task == GRADIENT:
                norms = load(centred, ((panel + 1) * centred.shape[1] - 1) * width)
                if direct or any_less(least, norms * NEAR_PAIR + broadcast(formula[0], TINY)):
                    _add_gradients(values, weights, x, first, rows, raw, partial, panel)
                else:
                    _add_gradients_by_products(
                        values, count, weights, leaf, centred, squares, partial, panel
                    )
            else:
                for j in range(rows):
                    at = (first + j) * matrix.shape[1] + panel * width
                    store(matrix, at, load(values, j * width))
        for column in range(target_weights.shape[0]):
            for j in range(rows):
                at = (column * LEAF + j) * width
                mirrored_out[index * LEAF + j, column] = lane_sum(load(mirrored, at))
                store(mirrored, at, filled(x, 0.0))
        if (index + 1) % LEAVES_PER_FLUSH == 0 or index + 1 == leaves.shape[0]:
            _flush(partial, out)


@dataclass(frozen=True)
class BlockResult:
    out: Floats
    mirrored: Floats  # the sums at the sources, from the targets' weights
    nearest: Floats  # each target's least squared distance to a source


def _new_scratch(
    dtype: np.dtype[Any], panels: int, dim: int, columns: int, entries: int, mirrored: int
) -> tuple[Floats, ...]:
    """The last two arrays must be zero. `_run` leaves the first of them so."""
    width = VECTOR_BYTES // dtype.itemsize
    unset = scratch_arrays(
        dtype,
        (dim,),
        (panels, dim, width),
        (panels, dim + 1, width),
        (LEAF + 1 + width // (dim + 1), dim + 1),
        (columns, LEAF),
        (LEAF * width,),
        (LEAF * width,),
    )
    return (
        *unset,
        np.zeros((panels, entries, width), dtype),
        np.zeros((mirrored, LEAF, width), dtype),
    )


@lru_cache(maxsize=8)
def _spares(sizes: tuple[Any, ...]) -> list[tuple[Floats, ...]]:
    """The scratch of finished small blocks, since making it takes as long as running them."""
    return []


def run_block(
    task: Task,
    formula: Encoded,
    x: Floats,
    y: Floats,
    weights: Floats,
    target_weights: Floats | None = None,
    near: tuple[Indices, NDArray[np.bool_]] | None = None,
    mirrored_formula: Encoded | None = None,
) -> BlockResult:
    """Do a task for all pairs, or for the leaves of sources that `near` lists.

    Its second array marks, for each of those leaves, the leaves of targets that want it.
    Beside a gradient, the mirrored sums are those of `mirrored_formula`, on the same distances.
    Arrays are C-ordered and of one float type. Sums are float64.
    """
    (count, dim), dtype, columns = y.shape, x.dtype, weights.shape[1]
    width = VECTOR_BYTES // dtype.itemsize
    panels = -(-count // width)
    entries = (columns, columns * dim, 0)[task]
    padded = np.zeros((0 if target_weights is None else columns, panels * width), dtype)
    if target_weights is not None:
        padded[:, :count] = target_weights.T
    leaves, wanted = near or (np.arange(-(-len(x) // LEAF)), _ALL_WANTED)
    out = np.zeros((count, entries))
    mirrored = np.empty((len(x), len(padded)))
    nearest = np.full(panels * width, np.inf, dtype)
    matrix = np.empty((len(x) if task == Task.MATRIX else 0, panels * width), dtype)
    sizes = dtype, panels, dim, columns, entries, len(padded)
    spares = _spares(sizes) if count * (2 * dim + entries) < SPARE_VALUES else []
    try:
        scratch = spares.pop()
        scratch[-1].fill(0)
    except IndexError:
        scratch = _new_scratch(*sizes)
    inputs = (read_only(x), read_only(y), read_only(weights), padded, leaves, wanted)
    formulas = formula + (mirrored_formula or formula)
    _run(int(task), inputs, formulas, (out, mirrored, nearest, matrix), scratch)
    spares.append(scratch)
    return BlockResult(matrix[:, :count] if task == Task.MATRIX else out, mirrored, nearest[:count])
