"""The loops of the default two-sample test. Rows of float32 that they change fill whole vectors."""

import math
from typing import Any

import numpy as np

from slicewise._backends.cpu.compiler import compiled, subroutine
from slicewise._backends.cpu.vectors import (
    VECTOR_BYTES,
    any_less,
    broadcast,
    exp2,
    filled,
    if_less,
    load,
    log2,
    sqrt,
    store,
)

LANES = VECTOR_BYTES // 4
LN_2 = math.log(2)
# Features have variance 1, so these are free of units. They keep rounding from being scaled up.
LEAST_SQUARE, MOST_EXPLAINED = 1e-4, 0.995


def in_vectors(count: int) -> int:
    """Round a row's length up to whole vectors."""
    return count + -count % LANES


@compiled
def choose_at_random(words: Any, wanted: int, masks: Any) -> None:
    """Mark `wanted` places in each row, from a random 32-bit word for each place."""
    places = masks.shape[1]
    for row in range(len(masks)):
        left = wanted
        for place in range(places):
            chosen = np.int64(words[row, place]) * (places - place) >> 32 < left
            masks[row, place] = chosen
            left -= chosen


@compiled
def scale_rows(points: Any, centre: Any, reach: Any, factor: Any, out: Any) -> None:
    for row in range(len(points)):
        for k in range(len(centre)):
            offset, limit = points[row, k] - centre[k], reach[k]
            offset = offset if offset < limit else limit
            out[row, k] = (offset if offset > -limit else -limit) * factor[k]


@compiled
def decay(squares: Any, rooted: Any) -> None:
    """Turn each z into exp(−z), or into exp(−√z) in the columns where `rooted` is 1."""
    width, zero = len(rooted), filled(rooted, 0.0)
    for row in range(len(squares)):
        for k in range(0, width, LANES):
            z, marks = load(squares, row * width + k), load(rooted, k)
            z = if_less(zero, z, z, zero)
            if any_less(zero, marks):
                z = if_less(zero, marks, sqrt(z), z)
            store(squares, row * width + k, exp2(z * (-1 / LN_2)))


@compiled
def add_cell_features(
    counts: Any, shares: Any, rows: Any, first_bin: int, slots: Any, values: Any, features: Any
) -> None:
    """Add each cell's counts, less those that its share leads one to expect, to its features."""
    for k in range(counts.shape[0]):
        for cell in range(counts.shape[1]):
            own, share = counts[k, cell], shares[k, cell]
            for aspect in range(len(slots)):
                if slots[aspect, k, cell] >= 0:
                    sums = features[slots[aspect, k, cell], first_bin:]
                    value = values[aspect, k, cell]
                    for place in range(len(rows)):
                        sums[place] += value * (own[place] - share * rows[place])


@compiled
def add_squares(gaps: Any, tests: Any, sums: Any) -> None:
    """Add the square of gaps[f] to the row sums[tests[f]]."""
    width = sums.shape[1]
    for row in range(len(gaps)):
        first = tests[row] * width
        for k in range(0, width, LANES):
            gap = load(gaps, row * width + k)
            store(sums, first + k, load(sums, first + k) + gap * gap)


@subroutine
def _cube_roots(row: Any) -> None:
    for k in range(0, len(row), LANES):
        store(row, k, log2(load(row, k)) * (1 / 3))
    for k in range(0, len(row), LANES):
        store(row, k, exp2(load(row, k)))


@compiled
def likelihood_roots(squares: Any, scales: Any, tests: Any, variation: Any) -> None:
    """Turn these tests' squares, times each split's scale, into cube roots of likelihood ratios.

    A large change also spreads the bins, and so the null, which would cap its score. The
    likelihood ratio of an analysis of variance has no such cap.
    """
    for test in tests:
        row, total = squares[test], broadcast(variation, test)
        share, factor = MOST_EXPLAINED / total, total * -LN_2
        for k in range(0, len(row), LANES):
            left = 1.0 - load(row, k) * load(scales, k) * share
            store(row, k, factor * log2(left) + LEAST_SQUARE)
        _cube_roots(row)


@compiled
def add_powers(roots: Any, count: int, tests: Any, sums: Any) -> None:
    """Add up the first three powers of the first `count` roots of these tests."""
    for test in tests:
        first = second = third = 0.0
        for k in range(count):
            root = np.float64(roots[test, k])
            first, second, third = first + root, second + root * root, third + root * root * root
        sums[0, test] += first
        sums[1, test] += second
        sums[2, test] += third


@compiled
def normalise(roots: Any, tests: Any, terms: Any, least: float) -> None:
    """Turn r into c ∛(a r + b) + d, with each test's four terms, or into 0 if under `least`."""
    zero, floor = filled(roots, 0.0), filled(roots, least)
    for test in tests:
        row, own = roots[test], terms[test]
        for k in range(0, len(row), LANES):
            value = broadcast(own, 0) * load(row, k) + broadcast(own, 1)
            store(row, k, if_less(zero, value, value, zero))
        _cube_roots(row)
        for k in range(0, len(row), LANES):
            score = broadcast(own, 2) * load(row, k) + broadcast(own, 3)
            store(row, k, if_less(floor, score, score, zero))


@compiled
def step_down(scores: Any, order: Any, bars: Any, largest: Any, reached: Any) -> None:
    """Raise `largest` by each column's (aspects, splits) scores, and count where it meets a bar."""
    for column in order:
        for own in scores[column]:
            for k in range(len(largest)):
                largest[k] = own[k] if own[k] > largest[k] else largest[k]
        bar, count = bars[column], 0
        for k in range(len(largest)):
            count += largest[k] >= bar
        reached[column] += count
