"""What each kind of work costs, in nanoseconds of one core, as measured on an AVX2 machine.

Only the ratios matter. The planner reads no clock, so that one seed always gives one result.
Work that runs on a single thread counts double.
"""

import math

from slicewise.kernels.formula import Shape

# Below this many multiply-adds, a call's time is Python's, and float64 is free.
TINY_WORK = 1e6
# Exact sums cheaper than this are not worth a look at the points.
WORTH_A_LOOK = 4e6
# The share of the exact sum's cost that attempts may have used when they fail.
ATTEMPT_SHARE = 0.25
# Bytes that the grids of all columns of weights may take at one time.
GRID_MEMORY = 2**27

# The Python around one step of planning, and around its final check.
STEP = 1.2e6
CHECK = 2e6
CHECK_PER_TARGET = 100.0

# The first landmarks and slices of a quadratic form, for each point.
FIRST_FORM = 350.0

ORDERING_PER_POINT = 160.0
SORTING_PER_POINT = 120.0
LINE_NODE = 30.0
FOURIER_NODE = 40.0
STORED_BYTE = 0.08

_MULTIPLY_ADD = 0.021
_TILE = 0.2
_SHAPES = {
    Shape.EXPONENTIAL: 0.19,
    Shape.DAMPED: 0.42,
    Shape.DAMPED_POLE: 0.5,
    Shape.ROOT: 0.15,
    Shape.INVERSE_ROOT: 0.3,
    Shape.POWER: 0.6,
    Shape.LOGARITHM: 0.35,
    Shape.TABLE: 2.5,
    Shape.CALLBACK: 6.0,
}


def pair(shape: Shape, dim: int, itemsize: int, columns: float) -> float:
    """One source against one target, exactly."""
    single = _TILE + _MULTIPLY_ADD * (max(dim, 8) + 1.5 * columns)
    return single + _SHAPES[shape] if itemsize == 4 else 2 * single + 4 * _SHAPES[shape]


def reading_columns(columns: int, dim: int, gradient: bool) -> float:
    """The number of columns whose sums cost as much as what is read at the targets."""
    return columns * (2 + 0.75 * dim) if gradient else columns


def all_pairs(pair_cost: float, sources: int, targets: int, symmetric: bool) -> float:
    return pair_cost * sources * targets * (0.54 if symmetric else 1.0)


def slice_pass(dim: int, itemsize: int, columns: int) -> float:
    """One point on one slice, spread or read."""
    return 0.4 + 0.65 * columns + 1.15 * _MULTIPLY_ADD * dim * itemsize / 4


def products(count: float) -> float:
    """Multiply-adds in a product of float32 matrices."""
    return 1.1 * _MULTIPLY_ADD * count


def counting_pass(dim: int, itemsize: int) -> float:
    """One point on one slice, put into its cell."""
    return 0.65 + 1.15 * _MULTIPLY_ADD * dim * itemsize / 4


def spline_pass(dim: int, order: int, columns: int) -> float:
    """One point on a grid of several dimensions, spread or read."""
    return 15.0 * dim + 1.5 * columns * math.pow(order, dim - 1)


def sampling(sources: int) -> float:
    """Ordering the sources by their distance from the centre, and drawing from them."""
    return 4 * STEP + SORTING_PER_POINT * sources


def landmark_set_up(count: int, pair_cost: float) -> float:
    """Placing landmarks, and factorising their matrix."""
    return 8 * count**2 * (pair_cost + 2.5) + 0.045 * count**3
