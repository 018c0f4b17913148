"""Families of functions g_θ that map points to the line, with θ on a unit sphere."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, fields, replace
from numbers import Number
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np

from slicewise._core.errors import InputError, check_choice, check_count, check_number
from slicewise._core.inputs import as_points, is_traced
from slicewise._core.types import Floats, UserArray
from slicewise.slices.rules import MAX_ENTRIES, RULES, quick_directions

DEFAULT_COUNT = 256
# Balances rounding against truncation in a central difference.
DIFFERENCE_STEP = 1e-5


@dataclass(frozen=True, eq=False)
class SliceFamily(ABC):
    """`count` slices, whose parameters come from a direction rule or are given as rows.

    Methods take a float64 block of (n, d) points and (p, size) parameters. Values on the slices,
    and the derivatives (`slopes`) of something in those values, have shape (p, n).
    """

    count: int = DEFAULT_COUNT
    directions: str | UserArray = field(default="auto", kw_only=True)

    linear_in_parameters: ClassVar[bool] = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "count", check_count("count", self.count, most=MAX_ENTRIES))
        if self.random:
            object.__setattr__(
                self, "directions", check_choice("directions", self.directions, RULES)
            )
            return
        rows = _given_rows(self.directions)
        if self.count not in (DEFAULT_COUNT, len(rows)):
            raise InputError(f"count is {self.count}, but directions has {len(rows)} rows")
        object.__setattr__(self, "directions", rows)
        object.__setattr__(self, "count", len(rows))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SliceFamily) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def _identity(self) -> tuple[Hashable, ...]:
        values = (getattr(self, entry.name) for entry in fields(self))
        return type(self), *(v.tobytes() if isinstance(v, np.ndarray) else v for v in values)

    @property
    def random(self) -> bool:
        """Whether the slices are drawn rather than given."""
        return isinstance(self.directions, str)

    def fitted(self, *samples: Floats) -> Self:
        """Return the family with whatever it takes from the data filled in."""
        return self

    def parameter_count(self, dim: int) -> int:
        """Return the length of θ for points in `dim` dimensions."""
        return dim

    def draw(self, dim: int, rng: np.random.Generator) -> Floats:
        """Return the parameters of all slices, one a row."""
        size = self.parameter_count(dim)
        if self.random:
            lines = quick_directions(self.count, size, self.directions, rng)
            return lines if self.linear_in_parameters else either_way(lines, rng)
        rows: Floats = np.asarray(self.directions)
        if rows.shape[1] != size:
            raise InputError(
                f"directions must have one row of {size} numbers a slice, not shape {rows.shape}"
                + (": transpose it" if len(rows) == size else "")
            )
        return rows

    @abstractmethod
    def project(self, points: Floats, parameters: Floats, out: Floats) -> None:
        """Write g_θ(point) into `out`."""

    @abstractmethod
    def pull_back_to_points(self, points: Floats, parameters: Floats, slopes: Floats) -> Floats:
        """Return Σ_θ slopes · ∂g/∂point, with shape (n, d)."""

    @abstractmethod
    def pull_back_to_parameters(self, points: Floats, parameters: Floats, slopes: Floats) -> Floats:
        """Return Σ_points slopes · ∂g/∂θ, with shape (p, size)."""


def either_way(lines: Floats, rng: np.random.Generator) -> Floats:
    """Give each row a random sign. A rule takes θ and −θ for one slice, and may favour one side."""
    signed: Floats = lines * rng.choice([-1.0, 1.0], (len(lines), 1))
    return signed


def _given_rows(value: UserArray) -> Floats:
    if getattr(value, "requires_grad", False) or is_traced(value):
        raise InputError(
            "the directions of slices are constants, and cannot be traced or get a gradient: pass "
            "their numbers, or to learn them, project the points and take slices=np.eye(count)"
        )
    try:
        rows = np.array(as_points(value)[0], np.float64)
    except InputError as error:
        raise InputError(f"directions{str(error).removeprefix('x')}") from None
    if np.ndim(value) != 2:
        raise InputError(f"directions must have one row a slice, not shape {np.shape(value)}")
    rows.setflags(write=False)
    return rows


@dataclass(frozen=True, eq=False)
class Linear(SliceFamily):
    """g_θ(x) = θ · x.

    Args:
        count: The number of slices.
        directions: A rule of `slicewise.directions`, or a (count, d) array. Given rows are used
            as they are, so their lengths scale the distances.

    Example:
        >>> Linear(directions=[[1, 0], [0, 1]]).count
        2
    """

    directions: str | UserArray = "auto"

    linear_in_parameters = True

    def project(self, points: Floats, parameters: Floats, out: Floats) -> None:
        np.matmul(parameters, points.T, out=out)

    def pull_back_to_points(self, points: Floats, parameters: Floats, slopes: Floats) -> Floats:
        return slopes.T @ parameters

    def pull_back_to_parameters(self, points: Floats, parameters: Floats, slopes: Floats) -> Floats:
        return slopes @ points


@dataclass(frozen=True, eq=False)
class CustomSlices(SliceFamily):
    """g_θ(x) = function(x, θ), for (n, d) points and (p, size) unit rows θ, with shape (n, p).

    `size` defaults to d. The function is called on blocks, from several threads, so each row of
    its result must depend on that point alone. Derivatives are central differences, with a step of
    `step` in the points (by default 1e-5 of their spread); subclass `SliceFamily` for exact ones.

    Example:
        >>> CustomSlices(64, function=lambda x, theta: np.tanh(x @ theta.T)).parameter_count(3)
        3
    """

    function: Callable[[Floats, Floats], Any] = field(kw_only=True)
    size: int | None = field(default=None, kw_only=True)
    step: float | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not callable(self.function):
            raise InputError(f"function must be callable, not {self.function!r}")
        if self.size is not None:
            check_count("size", self.size)
        if self.step is not None:
            check_number("step", self.step, above=0)

    def parameter_count(self, dim: int) -> int:
        return self.size or dim

    def fitted(self, *samples: Floats) -> Self:
        rows = np.vstack([points[:: len(points) // 64 + 1] for points in samples], dtype=np.float64)
        # A square block could not show that the result is transposed.
        self._values(rows[[0, 0]], np.eye(1, self.parameter_count(rows.shape[1])))
        if self.step is not None:
            return self
        offsets = np.abs(rows - np.median(rows, axis=0)).max(axis=1)
        spread = np.median(offsets) or offsets.max() or np.abs(rows).max() or 1.0
        return replace(self, step=DIFFERENCE_STEP * float(spread))

    def _values(self, points: Floats, parameters: Floats) -> Floats:
        values = np.asarray(self.function(points, parameters), dtype=np.float64)
        if values.shape != (len(points), len(parameters)):
            raise InputError(
                "the slice function must return shape (points, slices), here "
                f"{(len(points), len(parameters))}, not {values.shape}"
            )
        if not np.isfinite(values).all():
            raise InputError("the slice function returned NaN or infinity")
        return values.T

    def project(self, points: Floats, parameters: Floats, out: Floats) -> None:
        out[:] = self._values(points, parameters)

    def pull_back_to_points(self, points: Floats, parameters: Floats, slopes: Floats) -> Floats:
        assert self.step is not None
        return _by_differences(
            lambda moved: self._values(moved, parameters).T, points, self.step, slopes.T
        )

    def pull_back_to_parameters(self, points: Floats, parameters: Floats, slopes: Floats) -> Floats:
        return _by_differences(
            lambda moved: self._values(points, moved), parameters, DIFFERENCE_STEP, slopes
        )


def _by_differences(
    function: Callable[[Floats], Floats], rows: Floats, step: float, slopes: Floats
) -> Floats:
    """Pull back through a function that treats each row alone, so that all can move at once."""
    gradient = np.empty(rows.shape)
    for column in range(rows.shape[1]):
        above, below = rows.copy(), rows.copy()
        steps = np.maximum(step, 4 * np.spacing(np.abs(rows[:, column])))
        above[:, column] += steps
        below[:, column] -= steps
        changes = np.einsum("ij,ij->i", function(above) - function(below), slopes)
        gradient[:, column] = changes / (above[:, column] - below[:, column])
    return gradient


SlicesLike: TypeAlias = SliceFamily | int | Callable[[Floats, Floats], Any] | UserArray


def as_family(value: SlicesLike) -> SliceFamily:
    """Return a family as it is, or the one that a count, an array of rows or a function means."""
    if isinstance(value, SliceFamily):
        return value
    if isinstance(value, type):
        raise InputError(f"slices is the class {value.__name__}: pass {value.__name__}(...)")
    if callable(value):
        return CustomSlices(function=value)
    if value is None or isinstance(value, Number | str):
        return Linear(check_count("slices", value))
    return Linear(directions=value)
