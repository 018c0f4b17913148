"""Scrambled low-discrepancy sequences in the open unit cube."""

import math

import numpy as np

from slicewise._core.errors import check_count
from slicewise._core.types import Floats, Indices

SOBOL_MAX_DIM = 21_201
_BITS = 30


def first_primes(count: int) -> Indices:
    """Return the `count` smallest primes."""
    # Rosser's bound on the n-th prime holds from n = 6.
    n = max(count, 6)
    is_prime = np.ones(int(n * math.log(n * math.log(n))) + 1, dtype=bool)
    is_prime[:2] = False
    for factor in range(2, math.isqrt(len(is_prime)) + 1):
        is_prime[factor * factor :: factor] = False
    return np.flatnonzero(is_prime)[:count]


def sobol_points(count: int, dim: int, rng: np.random.Generator) -> Floats:
    """Return the start of a scrambled Sobol sequence."""
    check_count("dim of Sobol points", dim, most=SOBOL_MAX_DIM)
    from scipy.stats import qmc  # Takes 0.7 s, which other rules must not pay.

    # SciPy spawns from a generator's seed, and so would ignore its state.
    sequence = qmc.Sobol(dim, bits=_BITS, rng=int(rng.integers(2**63)))
    corners: Floats = sequence.random_base2((count - 1).bit_length())[:count]
    # Cell centres are never 0, 1/2 or 1, where the normal quantile is infinite or zero.
    return corners + 0.5 ** (_BITS + 1)


def halton_points(count: int, dim: int, rng: np.random.Generator) -> Floats:
    """Return the start of a Halton sequence, each digit scrambled by a random affine map.

    SciPy stores whole permutations of the digits, which takes gigabytes in high dimension.
    """
    bases = first_primes(dim)
    points = np.zeros((count, dim))
    place = np.ones(dim, dtype=np.int64)
    index = np.arange(count)[:, None]
    # Larger bases run out of digits first, so the unfinished columns are the leading ones.
    while unfinished := int(np.count_nonzero(place < count)):
        base, unit = bases[:unfinished], place[:unfinished]
        digits = (index // unit * rng.integers(1, base) + rng.integers(base)) % base
        unit *= base
        points[:, :unfinished] += digits / unit
    points += (rng.integers(2**20, size=dim) + 0.5) / 2**20 / place
    return points
