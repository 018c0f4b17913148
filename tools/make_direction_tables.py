"""Computes the tables of distance points and spherical designs that the package ships.

    python tools/make_direction_tables.py [--seconds 25]

It adds the sets that are missing and can be stopped and run again. To remake a table, delete its
file from src/slicewise/slices/tables first.
"""

import argparse
import math
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numba
import numpy as np
from scipy.linalg import hadamard
from scipy.special import eval_gegenbauer

from slicewise import slices
from slicewise._core.threads import blocks, serial_blas
from slicewise._core.types import Floats
from slicewise.slices.energy import Slope, descend, distance_slope, energy_gradient
from slicewise.slices.frames import tightened
from slicewise.slices.point_sets import DESIGN_MAX_DIM, SMALLEST_PART, TABLED_DIM, table_path
from slicewise.slices.rotations import unit_rows

POWERS_OF_TWO = [2**k for k in range(5, 13)]
POSTER_COUNTS = [10 * 2**k for k in range(10)]
# For each dimension with Kerdock bases, an irreducible polynomial of the field of dim/2 elements.
KERDOCK_MODULI = {16: 0b1011, 64: 0b100101}
# A design is accepted once no point feels a force above this, which is near rounding error.
DESIGN_FORCE = 1e-13
DESIGN_ROUNDS = 40


class OutOfTimeError(Exception):
    """The run's time is spent, and its work is saved."""


def distance_counts(dim: int) -> list[int]:
    # In higher dimension two sets of 2,048 are nearly as good as one of 4,096.
    counts = POWERS_OF_TWO if dim <= 12 or dim == 16 else POWERS_OF_TWO[:-1]
    counts = counts + (POSTER_COUNTS if dim in (3, 16) else [])
    return sorted(count for count in counts if count > dim + 1)


def design_counts(dim: int) -> list[int]:
    # With every small count, any count is a sum of tabled ones.
    return sorted({*range(dim + 1, 2 * SMALLEST_PART), *distance_counts(dim)})


def distance_energy(points: Floats) -> float:
    """Return the mean of ‖ξ − η‖ + ‖ξ + η‖ over all pairs. Larger is better."""
    total = 0.0
    for block in blocks(len(points), 64):
        sines = np.sqrt(np.maximum(1 - (points[block] @ points.T) ** 2, 0))
        total += 2 * np.sqrt(1 + sines).sum()
    return total / len(points) ** 2


def kerdock_bases(dim: int) -> Floats:
    """Return the rows of dim/2 + 1 mutually unbiased bases, the standard one last."""
    modulus = KERDOCK_MODULI[dim]
    degree, field = modulus.bit_length() - 1, range(dim // 2)

    def times(a: int, b: int) -> int:
        product = 0
        for bit in reversed(range(degree)):
            product = (product << 1) ^ (modulus * (product >> (degree - 1))) ^ (a * (b >> bit & 1))
        return product

    def conjugates(a: int) -> list[int]:
        powers = [a]
        while len(powers) < degree:
            powers.append(times(powers[-1], powers[-1]))
        return powers

    def trace(a: int) -> int:
        return int(np.bitwise_xor.reduce(conjugates(a)))

    def form(a: int, bit: int) -> int:
        terms = conjugates(a)[1 : (degree + 1) // 2]
        return bit * trace(a) + sum(trace(times(a, power)) for power in terms)

    signs = [[(-1) ** form(times(u, x), bit) for bit in (0, 1) for x in field] for u in field]
    return np.vstack([*(hadamard(dim) * row / math.sqrt(dim) for row in signs), np.eye(dim)])


def make_distance_set(count: int, dim: int) -> Floats:
    """Return the best of a few local optima of the distance energy."""
    kerdock = kerdock_bases(dim)[:count] if dim in KERDOCK_MODULI else np.empty((0, dim))
    candidates = [kerdock] if len(kerdock) == count else []
    if dim > TABLED_DIM and candidates:
        return kerdock
    rng = np.random.default_rng([dim, count])
    starts = [unit_rows(rng.standard_normal((count, dim))) for _ in range(3 if count < 200 else 1)]
    if 0 < len(kerdock) < count < 2 * len(kerdock):
        starts.append(np.vstack([kerdock, starts[0][len(kerdock) :]]))
    steps = 400 if count <= 640 else 200 if count <= 1280 else 130
    for start in starts:
        # Neighbours are so close in low dimension that float32 would blur their distances.
        start = start.astype(np.float64 if dim <= DESIGN_MAX_DIM else np.float32)
        candidates.append(tightened(descend(start, distance_slope, steps).astype(np.float64), 500))
    return max(candidates, key=distance_energy) if len(candidates) > 1 else candidates[0]


def rounded(points: Floats) -> np.ndarray:
    """Return rows in the smallest type whose rounding is well under the rule's own error."""
    dim = points.shape[1]
    if dim <= DESIGN_MAX_DIM:
        return points.astype(np.float32)
    dtype = np.int16 if dim <= 9 else np.int8
    scale = np.iinfo(dtype).max / np.abs(points).max(axis=1, keepdims=True)
    return np.asarray(np.rint(points * scale), dtype=dtype)


def harmonics(degree: int, dim: int) -> int:
    """Return the number of spherical harmonics of one degree."""
    return math.comb(degree + dim - 1, dim - 1) - math.comb(degree + dim - 3, dim - 1)


def design_degree(count: int, dim: int) -> int:
    """Return the highest even degree whose conditions use at most a set share of the freedom.

    Nearer to the limit, designs take far longer to find. Tight frames always exist.
    """
    usable = (0.9 if count <= 512 else 0.5) * (count * (dim - 1) - math.comb(dim, 2))
    degree = 2
    while math.comb(degree + 2 + dim - 1, dim - 1) - 1 <= usable:
        degree += 2
    return degree


@numba.njit(fastmath={"contract"})  # type: ignore[untyped-decorator]
def odd_chebyshev_series(coefficients: Floats, cosines: Floats) -> Floats:
    """Overwrite t with Σ coefficients[j]·T₂ⱼ₊₁(t), by Clenshaw's recurrence."""
    for t in cosines:
        factor, last, before = 4 * t * t - 2, np.zeros_like(t), np.zeros_like(t)
        for coefficient in coefficients[::-1]:
            for i in range(len(t)):
                before[i] = factor[i] * last[i] + (coefficient - before[i])
            last, before = before, last
        t *= last - before
    return cosines


def design_slope(degree: int, dim: int) -> Slope:
    """Return the slope of an energy that is zero just for designs of an even degree."""

    def slope(t: Floats) -> Any:
        # Each degree is divided by its Laplace eigenvalue, so that all are equally stiff.
        return sum(
            harmonics(k, dim) * eval_gegenbauer(k - 1, dim / 2, t) / math.comb(k + dim - 2, k - 1)
            for k in range(2, degree + 1, 2)
        )

    series = np.polynomial.chebyshev.chebinterpolate(slope, degree - 1)[1::2]
    return partial(odd_chebyshev_series, series / series.sum())


def make_design(count: int, dim: int, deadline: float) -> Floats:
    """Return a design near the distance points, which keeps it evenly spread."""
    slope = design_slope(design_degree(count, dim), dim)
    saved = Path(tempfile.gettempdir()) / f"slicewise_design_{dim}_{count}.npy"
    rng = np.random.default_rng([dim, count])
    points = slices.directions(count, dim, rule="distance", rng=rng)
    if saved.exists():
        points = np.load(saved)
        saved.unlink()
    for _ in range(DESIGN_ROUNDS):
        force = np.abs(energy_gradient(points, slope)).max()
        if force < DESIGN_FORCE * math.sqrt(count) and is_design(points):
            return points
        if time.monotonic() > deadline:
            np.save(saved, points)
            raise OutOfTimeError
        if force < DESIGN_FORCE * math.sqrt(count):
            points = unit_rows(points + 0.1 * rng.standard_normal(points.shape))
        points = descend(points, slope, 30 if count > 3000 else 400, until=1e-16)
    raise RuntimeError(f"found no design of {count} points in {dim} dimensions")


def is_design(points: Floats) -> bool:
    """Tell a design from a local minimum, by the moments of a few projections."""
    count, dim = points.shape
    cosines = points @ unit_rows(np.random.default_rng(0).standard_normal((8, dim))).T
    return all(
        np.abs(eval_gegenbauer(k, dim / 2 - 1, cosines).mean(axis=0)).max() < 1e-12
        for k in range(2, design_degree(count, dim) + 1, 2)
    )


def wanted_sets() -> Iterator[tuple[str, int, int]]:
    for dim in [*range(3, TABLED_DIM + 1), 50, 64]:
        yield from (("distance", count, dim) for count in distance_counts(dim))
    for dim in range(DESIGN_MAX_DIM, 2, -1):
        yield from (("design", count, dim) for count in design_counts(dim))


def add_missing_sets(deadline: float) -> None:
    for rule, count, dim in wanted_sets():
        path = table_path(rule, dim)
        sets = dict(np.load(path)) if path.exists() else {}
        if str(count) in sets:
            continue
        if time.monotonic() > deadline:
            raise OutOfTimeError
        if rule == "design":
            sets[str(count)] = make_design(count, dim, deadline)
        else:
            sets[str(count)] = rounded(make_distance_set(count, dim))
        # Replacing the file whole keeps the table readable if the run is stopped.
        draft = path.with_name("draft.npz")
        np.savez_compressed(draft, **sets)
        draft.replace(path)
        print(f"{rule}: {count} points in {dim} dimensions", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=float, default=math.inf, help="stop after about this")
    deadline = time.monotonic() + parser.parse_args().seconds
    try:
        with serial_blas():
            add_missing_sets(deadline)
    except OutOfTimeError:
        raise SystemExit("Out of time: run again to continue.") from None


if __name__ == "__main__":
    main()
