"""What a flow hands to its caller."""

from dataclasses import dataclass, field

import numpy as np

from slicewise._core.inputs import ResultType
from slicewise._core.types import Floats, Indices, UserArray
from slicewise.flows.theory import FlowConstants


@dataclass(frozen=True, eq=False)
class FlowState:
    """What a callback gets: the particles after `step` steps, as a copy, and their loss."""

    step: int
    loss: float
    particles: UserArray = field(repr=False)


@dataclass(frozen=True, eq=False)
class FlowResult:
    """Where the particles went. Points are in the caller's library, and the rest in NumPy.

    Attributes:
        particles: The particles at the end, in the shape of the start.
        losses: The loss at the start and after each step.
        trajectory: The particles at each of `trajectory_steps`, stacked on a first axis.
        trajectory_steps: The numbers of steps after which they were kept.
        stop: Why the run ended: "steps", "settled" (by `move_tol`), "plateau" (by `patience`),
            "callback", "interrupted" (by Ctrl-C) or "diverged" (no shorter step helped).
        retreats: How often a step blew up, and was taken again at half its length.
        target: The target as a matrix, with its columns in the particles' order. None for SVGD.
        constants: For `Euler`, the constants of the convergence theorem.
        noise_margins: For `Euler` with noise, E‖v(X + βU)‖² / (4λ²β²ζ²) at each step, if λ is
            known. The theorem's bound needs every one of them to be at least 1.
    """

    particles: UserArray = field(repr=False)
    losses: Floats = field(repr=False)
    trajectory: UserArray = field(repr=False)
    trajectory_steps: Indices = field(repr=False)
    stop: str
    retreats: int = 0
    target: Floats | None = field(default=None, repr=False)
    constants: FlowConstants | None = field(default=None, repr=False)
    noise_margins: Floats | None = field(default=None, repr=False)

    @property
    def steps(self) -> int:
        """The number of steps that were taken."""
        return max(0, len(self.losses) - 1)

    def __str__(self) -> str:
        if not len(self.losses):
            return f"no steps ({self.stop})"
        why = "" if self.stop == "steps" else f" ({self.stop})"
        return f"loss {self.losses[0]:.4g} to {self.losses[-1]:.4g} in {self.steps:,} steps{why}"


def exported(result_type: ResultType, flat: bool, moved: Floats | list[Floats]) -> UserArray:
    """Return a copy of particles, or a stack of several states, in the caller's terms."""
    with np.errstate(over="ignore", under="ignore"):
        points = np.array(moved, result_type.dtype)
    return result_type.convert(points[..., 0] if flat else points)
