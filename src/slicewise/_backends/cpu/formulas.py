"""Evaluates a kernel's formula on squared distances."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.polynomial import polynomial

from slicewise._backends.cpu.compiler import subroutine
from slicewise._backends.cpu.vectors import (
    broadcast,
    exp2,
    filled,
    if_less,
    lanes,
    load,
    log2,
    smaller,
    sqrt,
    store,
)
from slicewise._core.types import Floats
from slicewise.kernels.formula import Formula, Shape

EXPONENTIAL, DAMPED, DAMPED_POLE, ROOT, INVERSE_ROOT, POWER, LOGARITHM, TABLE, CALLBACK = map(
    int, Shape
)
LOG2_E = math.log2(math.e)

# Places in the array of parameters.
SHAPE, RATE, AT_ZERO, TINY, SOFTENING, C0, C1, C2, C3, DIRECT, SPLIT_SQUARE, NEAR, CAP = range(13)
CAP_TERMS = 6
SLACK = CAP + CAP_TERMS

# A table holds log2 of the function as polynomial pieces in log2 z.
TABLE_OCTAVES = 232
PIECES_PER_OCTAVE = 6
PIECE_TERMS = 6
_NO_TABLE = np.empty((0, PIECE_TERMS))

Encoded = tuple[Floats, Floats]


@lru_cache(maxsize=32)
def _table(function: Callable[[Floats], Floats]) -> Floats:
    nodes = (1 + np.polynomial.chebyshev.chebpts1(PIECE_TERMS)) / 2
    starts = np.arange(2 * TABLE_OCTAVES * PIECES_PER_OCTAVE + 1)[:, None]
    values = function(np.exp2((starts + nodes) / PIECES_PER_OCTAVE - TABLE_OCTAVES))
    underflows = (values < np.finfo(float).tiny).any(axis=1, keepdims=True)
    logarithms = np.where(underflows, -2000, np.log2(np.where(underflows, 1, values)))
    return np.ascontiguousarray(polynomial.polyfit(nodes, logarithms.T, PIECE_TERMS - 1).T)


def encode(formula: Formula, dtype: np.dtype[Any]) -> Encoded:
    """Return a formula as the parameters and the table that `evaluate` takes."""
    parameters = np.zeros(SLACK + 1, dtype)
    head = (formula.shape, formula.rate, formula.at_zero, np.finfo(dtype).tiny, formula.softening)
    parameters[: C0 + len(formula.coefficients)] = head + formula.coefficients
    # A user's function may jump, so whole-number distances must come out as whole numbers.
    parameters[DIRECT] = formula.shape == Shape.CALLBACK
    # A function that is smooth in r² does not need small squares to many digits.
    smooth = formula.shape == Shape.EXPONENTIAL
    parameters[SLACK] = 0.25 / formula.rate if smooth else formula.softening
    # A callback is split by `call_back`, after the compiled loops have given it distances.
    if (split := formula.split) and formula.shape != Shape.CALLBACK:
        parameters[SPLIT_SQUARE : CAP + len(split.cap)] = (split.radius**2, split.near, *split.cap)
    return parameters, _table(formula.function) if formula.shape == Shape.TABLE else _NO_TABLE


def call_back(formula: Formula, squares: Floats) -> Floats:
    """Evaluate a formula of shape CALLBACK on the squares that the compiled loops pass on."""
    assert formula.function is not None
    squares, split = squares.astype(np.float64, copy=False), formula.split
    limit = np.inf if split is None or not split.near else split.radius**2
    wanted = (squares > 0) & (squares < limit)
    if wanted.all():
        values = formula.function(formula.rate * squares)
    else:
        values = np.where(squares == 0, formula.at_zero, 0.0)
        if wanted.any():
            values[wanted] = formula.function(formula.rate * squares[wanted])
    if split is not None:
        inside = squares < split.radius**2
        cap = polynomial.polyval(squares[inside] / split.radius**2, split.cap)
        values = np.array(values)
        values[inside] = values[inside] - cap if split.near else cap
    return values


@subroutine
def _look_up(squares: Any, values: Any, count: int, parameters: Any, table: Any) -> None:
    for i in range(0, count, lanes(values)):
        store(values, i, log2(load(squares, i) * broadcast(parameters, RATE)))
    last = table.shape[0] - 1.0
    for i in range(count):
        place = (values[i] + float(TABLE_OCTAVES)) * PIECES_PER_OCTAVE
        place = 0.0 if place < 0 else place if place < last else last
        row = np.uintp(place)
        u = place - row
        low = table[row, 0] + u * (table[row, 1] + u * table[row, 2])
        values[i] = low + u * u * u * (table[row, 3] + u * (table[row, 4] + u * table[row, 5]))


@subroutine
def _apply_split(squares: Any, values: Any, count: int, parameters: Any) -> None:
    limit, near = broadcast(parameters, SPLIT_SQUARE), parameters[NEAR] != 0
    inverse = 1.0 / limit
    for i in range(0, count, lanes(values)):
        square, value = load(squares, i), load(values, i)
        ratio = square * inverse
        cap = broadcast(parameters, CAP + CAP_TERMS - 1)
        for term in range(CAP_TERMS - 2, -1, -1):
            cap = cap * ratio + broadcast(parameters, CAP + term)
        far = if_less(square, limit, cap, value)
        store(values, i, if_less(square, limit, value - cap, filled(values, 0.0)) if near else far)


@subroutine
def evaluate(squares: Any, values: Any, count: int, parameters: Any, table: Any) -> None:
    """Fill `values` from `count` squared distances, a whole number of vectors."""
    shape, step = parameters[SHAPE], lanes(values)
    rate, at_zero = broadcast(parameters, RATE), broadcast(parameters, AT_ZERO)
    c0, c1 = broadcast(parameters, C0), broadcast(parameters, C1)
    c2, c3 = broadcast(parameters, C2), broadcast(parameters, C3)
    tiny = broadcast(parameters, TINY)
    if parameters[SOFTENING] > 0:
        softening = broadcast(parameters, SOFTENING)
        for i in range(0, count, step):
            store(squares, i, load(squares, i) + softening)
    if shape == EXPONENTIAL:
        rate = rate * -LOG2_E
        for i in range(0, count, step):
            store(values, i, c0 * exp2(rate * load(squares, i)))
    elif shape == DAMPED:
        # Past this the exponential is 0, and the polynomial must stay finite.
        far = filled(values, 1000.0)
        for i in range(0, count, step):
            u = smaller(sqrt(rate * load(squares, i)), far)
            store(values, i, (c0 + u * (c1 + u * (c2 + u * c3))) * exp2(u * -LOG2_E))
    elif shape == DAMPED_POLE:
        for i in range(0, count, step):
            u = sqrt(rate * load(squares, i))
            store(values, i, c0 / u * exp2(u * -LOG2_E))
    elif shape == ROOT:
        for i in range(0, count, step):
            store(values, i, c0 * sqrt(rate * load(squares, i) + c1))
    elif shape == INVERSE_ROOT:
        for i in range(0, count, step):
            store(values, i, c0 / sqrt(rate * load(squares, i) + c1))
    elif shape == LOGARITHM:
        for i in range(0, count, step):
            z = rate * load(squares, i)
            store(values, i, (c0 + c1 * z) * (log2(z) * (1 / LOG2_E)) + c2)
    elif shape == CALLBACK:
        for i in range(0, count, step):
            store(values, i, load(squares, i))
        return
    else:
        if shape == POWER:
            for i in range(0, count, step):
                store(values, i, c2 * log2(rate * load(squares, i) + c1))
        else:
            _look_up(squares, values, count, parameters, table)
        # This power gives infinity. A larger one would wrap around to a small number.
        overflow = filled(values, 128.0 if step > 8 else 1024.0)
        for i in range(0, count, step):
            store(values, i, c0 * exp2(smaller(load(values, i), overflow)))
    # The other shapes are continuous at 0.
    if shape != EXPONENTIAL and shape != DAMPED and shape != ROOT:
        for i in range(0, count, step):
            store(values, i, if_less(load(squares, i), tiny, at_zero, load(values, i)))
    if parameters[SPLIT_SQUARE] > 0:
        _apply_split(squares, values, count, parameters)
