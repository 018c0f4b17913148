"""Distance points and spherical designs before rotation: from tables, or else built quickly."""

from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path

import numpy as np

from slicewise._core.types import Floats
from slicewise.slices.energy import descend, distance_slope
from slicewise.slices.frames import chirp_capacity, chirp_frame, harmonic_frame, tightened
from slicewise.slices.rotations import unit_rows

DESIGN_MAX_DIM = 4
# Every dimension from 3 to this one has a table of distance points.
TABLED_DIM = 32
# One small part would spoil the accuracy of a whole union.
SMALLEST_PART = 32

# These bound the work of a first call.
_REFINED_COUNT = 128
_REFINING_STEPS = 40
_TIGHTENING_STEPS = 30
_CHIRP_MAX_DIM = 128
_CACHED_ENTRIES = 2**19


def table_path(rule: str, dim: int) -> Path:
    """Return the archive that holds a rule's sets in one dimension, each named by its count."""
    return Path(__file__).parent / "tables" / f"{rule}_{dim}.npz"


@cache
def tabled_counts(rule: str, dim: int) -> tuple[int, ...]:
    """Return the counts that have a table, in ascending order."""
    if not table_path(rule, dim).exists():
        return ()
    with np.load(table_path(rule, dim)) as archive:
        return tuple(sorted(map(int, archive.files)))


def _read_table(rule: str, count: int, dim: int) -> Floats:
    with np.load(table_path(rule, dim)) as archive:
        return unit_rows(archive[str(count)].astype(np.float64))


def _split(count: int, sizes: Sequence[int], whole: int, smallest: int) -> list[int]:
    """Take the largest of `sizes` that fit, until the rest is one of them or at most `whole`."""
    parts = []
    while count > whole and count not in sizes:
        fitting = [size for size in sizes if size <= count - smallest]
        if not fitting:
            break
        parts.append(fitting[-1])
        count -= fitting[-1]
    return [*parts, count]


def _build_distance_set(count: int, dim: int) -> Floats:
    if count in tabled_counts("distance", dim):
        # This also undoes what rounding in storage did to the quadratics.
        return tightened(_read_table("distance", count, dim), _TIGHTENING_STEPS)
    if 2 < dim <= TABLED_DIM and dim + 1 < count <= _REFINED_COUNT:
        start = unit_rows(np.random.default_rng(0).standard_normal((count, dim), np.float32))
        refined = descend(start, distance_slope, _REFINING_STEPS)
        return tightened(refined.astype(np.float64), _TIGHTENING_STEPS)
    # With far fewer than dim² directions, all tight frames are about equally good.
    if TABLED_DIM < dim <= _CHIRP_MAX_DIM and count >= max(4 * dim, dim**2 // 16):
        return tightened(chirp_frame(count, dim), _TIGHTENING_STEPS)
    return harmonic_frame(count, dim)


_cached_distance_set = lru_cache(maxsize=32)(_build_distance_set)
_cached_table = lru_cache(maxsize=32)(_read_table)


def distance_parts(count: int, dim: int) -> list[Floats]:
    """Return tight frames of low distance energy with `count` > `dim` ≥ 2 rows in all."""
    sizes: Sequence[int] = tabled_counts("distance", dim)
    whole = _REFINED_COUNT
    if TABLED_DIM < dim <= _CHIRP_MAX_DIM:
        whole = chirp_capacity(dim)
        sizes = sizes or [whole]
    parts = _split(count, sizes, whole, max(SMALLEST_PART, dim + 1))
    build = _cached_distance_set if max(parts) * dim <= _CACHED_ENTRIES else _build_distance_set
    built = {size: build(size, dim) for size in set(parts)}
    return [built[size] for size in parts]


def design_parts(count: int, dim: int) -> list[Floats]:
    """Return antipodal designs with `count` > `dim` rows in all, for `dim` 3 or 4."""
    parts = _split(count, tabled_counts("design", dim), 0, SMALLEST_PART)
    return [_cached_table("design", size, dim) for size in parts]
