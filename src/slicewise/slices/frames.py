"""Tight frames: sets of directions whose mean of any quadratic is its mean on the sphere."""

import math
from functools import lru_cache

import numpy as np

from slicewise._core.types import Floats, Indices
from slicewise.slices.rotations import orthonormal_rows, unit_rows
from slicewise.slices.sequences import first_primes

_TIGHT_ENOUGH = 1e-9


def tightened(points: Floats, steps: int) -> Floats:
    """Return a tight frame near unit rows, by making the columns orthogonal and the rows unit."""
    count, dim = points.shape
    for _ in range(steps):
        points = orthonormal_rows(points.T).T
        squares = np.einsum("ij,ij->i", points, points)
        points /= np.sqrt(squares)[:, None]
        if np.ptp(squares) < _TIGHT_ENOUGH * dim / count:
            break
    return np.ascontiguousarray(points)


def _on_circles(turns: Indices, period: int) -> Floats:
    """Return the cosine and sine of 2π·turns/period, in adjacent columns."""
    circle = np.exp(2j * np.pi / period * np.arange(period))
    waves: Floats = circle[turns % period].view(np.float64)
    return waves


def harmonic_frame(count: int, dim: int) -> Floats:
    """Return `dim` columns of a real Fourier matrix: exactly tight for any count ≥ dim ≥ 2.

    In the plane these are equally spaced lines.
    """
    pairs, odd = divmod(dim, 2)
    lowest, *higher = range(1 + odd, count, 2)
    # The lowest frequency keeps rows distinct. Scattering the others keeps them far apart.
    scattered = np.random.default_rng(0).choice(higher, pairs - 1, replace=False)
    frequencies = np.append(lowest, scattered).astype(np.intp)
    waves = _on_circles(np.outer(np.arange(count), frequencies), 2 * count)
    return unit_rows(np.column_stack([waves, np.full((count, odd), math.sqrt(0.5))]))


@lru_cache(maxsize=64)
def _chirp_prime(dim: int) -> int:
    primes = first_primes(dim)
    return int(primes[2 * primes >= dim][0])


def chirp_capacity(dim: int) -> int:
    """Return how many distinct rows `chirp_frame` has, which is about dim²/2."""
    return 2 * _chirp_prime(dim) ** 2


def chirp_frame(count: int, dim: int) -> Floats:
    """Return the mutually unbiased bases exp(2πi(ak² + bk)/p) of Cᵖ, as real vectors cut to `dim`.

    Their inner products are nearly equal in size, which lowers the error of quartics.
    """
    prime = _chirp_prime(dim)
    a, b = np.divmod(np.arange(count)[:, None] // 2, prime)
    k = np.random.default_rng(0).permutation(prime)[: (dim + 1) // 2]
    quarter_turn = np.arange(count)[:, None] % 2 * prime
    turns = 4 * (a * k * k + b * k) + quarter_turn
    return unit_rows(_on_circles(turns, 4 * prime)[:, :dim])
