"""The direction rules, and the choice between them."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from slicewise._core.errors import InputError, check_choice, check_count
from slicewise._core.threads import serial_blas
from slicewise._core.types import Floats, Seed
from slicewise.slices.point_sets import DESIGN_MAX_DIM, design_parts, distance_parts, tabled_counts
from slicewise.slices.rotations import random_bases, random_frame, rotated, rotated_union, unit_rows
from slicewise.slices.sequences import halton_points, sobol_points

# Half a gigabyte of float64.
MAX_ENTRIES = 2**26
# Past this dimension a set is shuffled instead of rotated, if it has few enough entries to keep.
ROTATED_DIM, KEPT_ENTRIES = 128, 2**20


def _iid(count: int, dim: int, rng: np.random.Generator) -> Floats:
    return unit_rows(rng.standard_normal((count, dim)))


def _orthogonal(count: int, dim: int, rng: np.random.Generator) -> Floats:
    if count <= dim:
        return random_frame(count, dim, rng)
    bases, rest = divmod(count, dim)
    rows = random_bases(bases, dim, rng).reshape(-1, dim)
    return np.concatenate([rows, random_frame(rest, dim, rng)]) if rest else rows


def _from_cube(uniforms: Floats, rng: np.random.Generator) -> Floats:
    from scipy.special import ndtri

    return rotated(unit_rows(ndtri(uniforms)), rng)


def _sobol(count: int, dim: int, rng: np.random.Generator) -> Floats:
    return _from_cube(sobol_points(count, dim, rng), rng)


def _halton(count: int, dim: int, rng: np.random.Generator) -> Floats:
    return _from_cube(halton_points(count, dim, rng), rng)


def _distance(count: int, dim: int, rng: np.random.Generator) -> Floats:
    if count <= dim or dim == 1:
        return _orthogonal(count, dim, rng)
    return rotated_union(distance_parts(count, dim), rng)


def _design(count: int, dim: int, rng: np.random.Generator) -> Floats:
    if dim > DESIGN_MAX_DIM:
        raise InputError(
            f"rule 'design' works in at most {DESIGN_MAX_DIM} dimensions, not {dim}: "
            "use 'distance' or 'auto'"
        )
    if count <= dim or dim <= 2:
        return _distance(count, dim, rng)
    return rotated_union(design_parts(count, dim), rng)


def _auto(count: int, dim: int, rng: np.random.Generator) -> Floats:
    # One whole design matches distance points on kinks and is far better on smooth kernels.
    # A union of designs is worse on kinks, whose errors are the larger ones.
    draw = _design if count in tabled_counts("design", dim) else _distance
    return draw(count, dim, rng)


_RULES: dict[str, Callable[[int, int, np.random.Generator], Floats]] = {
    "auto": _auto,
    "iid": _iid,
    "orthogonal": _orthogonal,
    "sobol": _sobol,
    "halton": _halton,
    "distance": _distance,
    "design": _design,
}
RULES = tuple(_RULES)


def is_tight(count: int, dim: int, rule: str) -> bool:
    """Whether a rule's mean of any quadratic is its mean on the sphere."""
    if rule == "orthogonal":
        return count % dim == 0
    return count >= dim and rule in ("auto", "distance", "design")


def _checked(count: int, dim: int, rng: Seed) -> tuple[int, int, np.random.Generator]:
    dim, count = check_count("dim", dim), check_count("count", count)
    check_count("count × dim", count * dim, most=MAX_ENTRIES)
    return count, dim, as_generator(rng)


def as_generator(rng: Seed) -> np.random.Generator:
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError):
        raise InputError(
            f"rng must be None, a whole number of at least 0 or a NumPy generator, not {rng!r}"
        ) from None


def directions(count: int, dim: int, *, rule: str = "auto", rng: Seed = None) -> Floats:
    """Return `count` unit vectors in `dim` dimensions, as the rows of a float64 array.

    Each row is uniform on the sphere, so the mean of g(ξ) over the rows is an unbiased estimate
    of E g(ξ). The rules differ in its variance. They treat ξ and −ξ as one slice, and so are made
    for even g. Rows depend on each other, except under "iid": use a set whole, and take error
    bars from several sets.

    Args:
        count: The number of directions. count × dim may be at most 2²⁶.
        dim: The dimension of the space.
        rule: "iid", "orthogonal" (independent orthonormal bases), "sobol", "halton", "distance"
            (tight frames of low antipodal distance energy), "design" (spherical designs, for
            dim ≤ 4), or "auto" for the one that measured best.
        rng: Anything that `np.random.default_rng` takes.

    Example:
        >>> xi = directions(256, 16, rng=0)
        >>> bool(np.allclose(xi.T @ xi / 256, np.eye(16) / 16))
        True
    """
    draw = _RULES[check_choice("rule", rule, RULES)]
    count, dim, generator = _checked(count, dim, rng)
    with serial_blas():
        return draw(count, dim, generator)


@lru_cache(maxsize=4)
def _kept_set(count: int, dim: int) -> Floats:
    return np.ascontiguousarray(directions(count, dim, rng=0).T)


def quick_directions(count: int, dim: int, rule: str, rng: np.random.Generator) -> Floats:
    """Return `directions`, or in high dimension one kept set with shuffled, randomly signed axes.

    A rotation would take longer than slicing a thousand points. Shuffling leaves a bias of about
    1/√dim of one set's error, and none in the mean of a quadratic.
    """
    if rule != "auto" or dim <= ROTATED_DIM or count * dim > KEPT_ENTRIES:
        return directions(count, dim, rule=rule, rng=rng)
    columns = _kept_set(count, dim)[rng.permutation(dim)]
    columns *= np.copysign(1.0, rng.random((dim, 1)) - 0.5)
    return columns.T


def random_rotation(dim: int, rng: Seed = None) -> Floats:
    """Return a (dim, dim) orthogonal matrix from the Haar measure, reflections included."""
    return directions(dim, dim, rule="orthogonal", rng=rng)


def sobol_uniforms(count: int, dim: int, rng: Seed = None) -> Floats:
    """Return (count, dim) scrambled Sobol points, all strictly between 0 and 1."""
    return sobol_points(*_checked(count, dim, rng))
