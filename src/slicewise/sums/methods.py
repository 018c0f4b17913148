"""The methods that a caller can force. A forced method is obeyed, whatever its error."""

from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Self

import numpy as np

from slicewise._core.errors import InputError, check_choice, check_count
from slicewise.slices import RULES, directions
from slicewise.sums import features, fourier, landmarks, slicing
from slicewise.sums.approximation import Approximation
from slicewise.sums.geometry import repeated_rows
from slicewise.sums.memory import Memory
from slicewise.sums.plan import Plan
from slicewise.sums.planner import climb_fourier, plan_automatically
from slicewise.sums.search import Outcome, Search, Side

UNMEASURED = float("nan")


class Method(ABC):
    """A way to compute kernel sums."""

    @abstractmethod
    def plan(self, sides: list[Side], rng: np.random.Generator, reusable: bool) -> Outcome:
        """Return a plan for the first side's problem, with its error if that is known."""

    def for_loop(self) -> Self:
        """Return this method for the steps of one loop, which then need not plan anew."""
        return self


@dataclass(frozen=True)
class Auto(Method):
    """The cheapest method that meets the tolerance, checked against exact sums."""

    memory: Memory | None = field(default=None, compare=False, repr=False)

    def for_loop(self) -> Self:
        return replace(self, memory=Memory())

    def plan(self, sides: list[Side], rng: np.random.Generator, reusable: bool) -> Outcome:
        search, memory = Search(sides, rng, reusable), self.memory or Memory()
        key = sides[0].weights.shape, search.problem.y.shape, search.gradient, search.problem.tol
        outcome = plan_automatically(search, memory.recall(key))
        memory.keep(key, outcome.plan.sizes)
        return outcome


@dataclass(frozen=True)
class Exact(Method):
    """Every pair that matters at the working precision."""

    def plan(self, sides: list[Side], rng: np.random.Generator, reusable: bool) -> Outcome:
        return Outcome(Plan(sides[0].exact))


@dataclass(frozen=True)
class Fourier(Method):
    """A grid in one to three dimensions, as fine as the tolerance needs and memory allows."""

    def plan(self, sides: list[Side], rng: np.random.Generator, reusable: bool) -> Outcome:
        exact = sides[0].exact
        if exact.problem.dim > fourier.LARGEST_DIMENSION:
            raise InputError(
                f"method Fourier needs at most {fourier.LARGEST_DIMENSION} dimensions, "
                f"but the points have {exact.problem.dim}"
            )
        search = Search(sides, rng, reusable, limited=False)
        if (outcome := climb_fourier(search) or search.settle()) is not None:
            return outcome
        found = fourier.cheapest_grid(exact.problem, 2, sides[0].weights.shape[1])
        assert found is not None  # A coarse grid with a near field always fits.
        grid, core = found
        return Outcome(Plan(exact, grid, core.far_sources, core.far_targets), UNMEASURED)


@dataclass(frozen=True)
class Slicing(Method):
    """The mean of `count` sums on lines, with `landmarks` to carry the smooth part.

    In one dimension there is only one line, which is summed by sorting or on one fine grid.
    """

    count: int = 256
    _: KW_ONLY
    directions: str = "auto"
    landmarks: int = 0

    def __post_init__(self) -> None:
        check_count("count", self.count, most=slicing.LARGEST_COUNT)
        check_choice("directions", self.directions, RULES)
        check_count("landmarks", self.landmarks, least=0, most=landmarks.LARGEST_COUNT)

    def plan(self, sides: list[Side], rng: np.random.Generator, reusable: bool) -> Outcome:
        exact, problem = sides[0].exact, sides[0].exact.problem
        if problem.dim == 1:
            return (Exact() if exact.sorts else Fourier()).plan(sides, rng, reusable)
        core = slicing.slicing_core(problem, self.count, sides[0].weights.shape[1])
        lines = directions(self.count, problem.dim, rule=self.directions, rng=rng)
        slices = slicing.Slices.covering(problem, core, lines)
        if slices is None:
            raise InputError(
                f"method Slicing cannot be used: no good sliced form was found for "
                f"{problem.kernel} in {problem.dim} dimensions. Use method='auto'"
            )
        approximation: Approximation = slices
        if self.landmarks:
            marks = landmarks.Landmarks.none_yet(problem, softened=False)
            marks = marks.extended(problem, self.landmarks, rng)
            if (kept := marks.inside(problem, core)).any():
                marks = replace(marks, points=marks.points[kept])
                approximation = landmarks.SlicesWithLandmarks(slices, marks)
        plan = Plan(exact, approximation, core.far_sources, core.far_targets)
        if problem.kernel.singular:
            # A grid leaves a coincident pair out only on average, and copies all err alike.
            plan = plan.with_exact(*map(repeated_rows, problem.radii))
        return Outcome(plan, UNMEASURED)


@dataclass(frozen=True)
class Landmarks(Method):
    """Exact sums at `count` landmarks, interpolated to the targets."""

    count: int = 256

    def __post_init__(self) -> None:
        check_count("count", self.count, most=landmarks.LARGEST_COUNT)

    def plan(self, sides: list[Side], rng: np.random.Generator, reusable: bool) -> Outcome:
        exact = sides[0].exact
        marks = landmarks.Landmarks.none_yet(exact.problem, softened=not reusable)
        return Outcome(Plan(exact, marks.extended(exact.problem, self.count, rng)), UNMEASURED)


@dataclass(frozen=True)
class RandomFeatures(Method):
    """`count` random frequencies, each with a cosine and a sine. For positive definite kernels."""

    count: int = 1024
    _: KW_ONLY
    sampling: str = "orthogonal"

    def __post_init__(self) -> None:
        check_count("count", self.count, most=features.LARGEST_COUNT)
        check_choice("sampling", self.sampling, features.SAMPLINGS)

    def plan(self, sides: list[Side], rng: np.random.Generator, reusable: bool) -> Outcome:
        exact, problem = sides[0].exact, sides[0].exact.problem
        frequencies = features.draw_frequencies(
            problem.kernel, self.count, problem.dim, self.sampling.lower(), rng
        )
        waves = features.Features(frequencies, problem.centre, float(problem.kernel.radial(0.0)))
        return Outcome(Plan(exact, waves), UNMEASURED)


METHODS: dict[str, type[Method]] = {
    "exact": Exact,
    "slicing": Slicing,
    "landmarks": Landmarks,
    "fourier": Fourier,
    "features": RandomFeatures,
}


_AUTO = Auto()


def as_method(value: Method | str) -> Method:
    if type(value) is str and value == "auto":
        return _AUTO
    if isinstance(value, Method):
        return value
    return METHODS.get(check_choice("method", value, ("auto", *METHODS)), Auto)()
