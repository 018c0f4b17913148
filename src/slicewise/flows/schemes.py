"""The ways to step that a caller can choose."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import TypeAlias

from slicewise._core.errors import InputError, check_choice, check_number

# A number, or a function of the step k = 1, 2, ...
Schedule: TypeAlias = float | Callable[[int], float]


def _check_flag(name: str, value: object) -> None:
    if value not in (True, False):
        raise InputError(f"{name} must be True or False, not {value!r}")


def _value(name: str, schedule: Schedule, k: int) -> float:
    if callable(schedule):
        return check_number(f"{name}({k})", schedule(k), above=0, inclusive=True)
    return schedule


@dataclass(frozen=True)
class Euler:
    """The paper's scheme: x ← x + η v(x + β U), with U fresh standard normal numbers.

    For a kernel, v(z) = ∇ [mean k(z, y) − mean k(z, x)]; in general it is minus the gradient of
    half the squared distance, per unit of mass. Noise moves only the places at which v is read.

    Args:
        step: η, or a function of k = 1, 2, ... that gives it. None is the safe step of
            `flow_constants`, which is often far smaller than the best one.
        noise: β, in the units of the data, or a function of k that gives it.
        decay: Whether the noise of step k is divided by k.
        slices: "fresh" draws a sliced divergence's slices at every step, and "fixed" only once.

    Example:
        >>> Euler(0.5, noise=0.1, decay=True).noise_at(4)
        0.025
    """

    step: Schedule | None = None
    _: KW_ONLY
    noise: Schedule = 0.0
    decay: bool = False
    slices: str = "fresh"

    def __post_init__(self) -> None:
        if not (self.step is None or callable(self.step)):
            object.__setattr__(self, "step", check_number("step", self.step, above=0))
        if not callable(self.noise):
            noise = check_number("noise", self.noise, above=0, inclusive=True)
            object.__setattr__(self, "noise", noise)
        _check_flag("decay", self.decay)
        object.__setattr__(self, "slices", check_choice("slices", self.slices, ("fresh", "fixed")))

    def step_at(self, k: int) -> float:
        assert self.step is not None
        return _value("step", self.step, k)

    def noise_at(self, k: int) -> float:
        return _value("noise", self.noise, k) / (k if self.decay else 1)


@dataclass(frozen=True)
class Momentum:
    """Moves each particle along its running mean velocity, by a length that comes from the data.

    The length falls from a share of the gap between the samples to a share of the distance between
    neighbours, and to 0 over the last quarter of the steps. A particle that keeps its direction
    speeds up.

    Args:
        step: The length of the first move, in the units of the data. None takes it from the data,
            and first shifts particles that are far off onto the target.
        momentum: The share of the mean velocity that each step keeps, from 0 up to below 1.
        anneal: Whether a narrow kernel or smoother starts as wide as the gap between the samples
            and shrinks to its own scale. One without a scale ends at the neighbours' distance.
            `svgd` does not anneal.

    Example:
        >>> Momentum(momentum=0.5)
        Momentum(step=None, momentum=0.5, anneal=True)
    """

    step: float | None = None
    _: KW_ONLY
    momentum: float = 0.9
    anneal: bool = True

    def __post_init__(self) -> None:
        if self.step is not None:
            object.__setattr__(self, "step", check_number("step", self.step, above=0))
        momentum = check_number("momentum", self.momentum, above=0, inclusive=True)
        if momentum >= 1:
            raise InputError(f"momentum must be less than 1, not {self.momentum!r}")
        object.__setattr__(self, "momentum", momentum)
        _check_flag("anneal", self.anneal)


def check_scheme(scheme: object) -> None:
    if not (scheme is None or isinstance(scheme, Euler | Momentum)):
        raise InputError(f"scheme must be Euler(...), Momentum(...) or None, not {scheme!r}")
