"""The rules that turn velocities into moves. They use the array API alone."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from array_api_compat import array_namespace, device

from slicewise._core.types import Floats
from slicewise.flows.drift import Drift, Reading

# The length of a move: one number, or one for each column. It gets the particles and the sharpness.
Lengths: TypeAlias = Callable[[Floats, float], Any]

# Over this last share of the steps the moves shrink to nothing, which lets their noise die out.
COOLING_SHARE = 0.25
# Speeds are remembered for about 1 / (1 − this) steps.
SPEED_MEMORY = 0.9
# A particle under this share of the typical speed is not brought up to the full length of a move.
SLOWEST = 0.1
# While a particle's velocity stays this parallel to its heading, its moves grow by this factor.
STEADY_COSINE, GROWTH = 0.95, 1.2
# The first move is blurred by this share, since a kernel never parts particles that coincide.
JITTER = 0.01


def cooling(step: int, steps: int) -> float:
    return min(1.0, (steps - step) / max(1.0, COOLING_SHARE * steps))


def normal_like(x: Floats, rng: np.random.Generator) -> Any:
    """Return standard normal numbers, drawn on the host so that a seed means the same anywhere."""
    return array_namespace(x).asarray(rng.standard_normal(x.shape), dtype=x.dtype, device=device(x))


def typical_length(rows: Floats) -> float:
    """Return the root mean square of the rows' lengths."""
    return float(array_namespace(rows).linalg.vector_norm(rows)) / math.sqrt(rows.shape[0])


class Stepper(ABC):
    """The state of one run. Steps count from 0."""

    @abstractmethod
    def read(self, x: Floats, step: int) -> Reading:
        """Return the loss of `x`, and the velocities for this step."""

    @abstractmethod
    def move(self, x: Floats, reading: Reading, step: int) -> Floats:
        """Return what to add to `x`."""

    @abstractmethod
    def retreat(self) -> None:
        """Make moves shorter: the last one went wrong, and `move` will be asked for it again."""


class EulerStepper(Stepper):
    """x ← x + η v(x + β U). The sizes η and β are functions of the step, counted from 1."""

    def __init__(
        self,
        drift: Drift,
        size: Callable[[int], float],
        noise: Callable[[int], float],
        steps: int,
        rng: np.random.Generator,
    ) -> None:
        self._drift, self._size, self._noise, self._steps = drift, size, noise, steps
        self._rng, self._shrink = rng, 1.0
        # For each step with noise, the root mean square of the velocities over the noise.
        self.speeds_per_noise: dict[int, float] = {}

    def read(self, x: Floats, step: int) -> Reading:
        if step == self._steps or not (noise := self._noise(step + 1)):
            return self._drift.read(x)
        reading = self._drift.read_at(x, x + noise * normal_like(x, self._rng))
        self.speeds_per_noise[step] = typical_length(reading.velocity) / noise
        return reading

    def move(self, x: Floats, reading: Reading, step: int) -> Floats:
        return self._shrink * self._size(step + 1) * reading.velocity

    def retreat(self) -> None:
        self._shrink /= 2


class MomentumStepper(Stepper):
    """Moves each particle along its mean velocity, divided by its own recent speed.

    So the size of the gradient does not matter, and the length of a move comes from the data.
    """

    def __init__(
        self, drift: Drift, lengths: Lengths, momentum: float, steps: int, rng: np.random.Generator
    ) -> None:
        self._drift, self._lengths, self._momentum = drift, lengths, momentum
        self._steps, self._rng, self._shrink = steps, rng, 1.0
        self._forget()

    def _forget(self) -> None:
        self._heading: Any = 0.0
        self._square: Any = 0.0
        self._gain: Any = 1.0
        self._count = 0

    def _sharpness(self, step: int) -> float:
        return min(1.0, step / max(1.0, (1 - COOLING_SHARE) * self._steps))

    def read(self, x: Floats, step: int) -> Reading:
        return self._drift.read(x, self._sharpness(step))

    def move(self, x: Floats, reading: Reading, step: int) -> Floats:
        xp, length = array_namespace(x), self._lengths(x, self._sharpness(step))
        velocity = reading.velocity if isinstance(length, float) else reading.velocity / length
        square = xp.vecdot(velocity, velocity)
        cooled = cooling(step, self._steps)
        if self._count:
            self._adapt(xp, velocity, square, grow=cooled == 1)
        self._count += 1
        self._heading = self._momentum * self._heading + (1 - self._momentum) * velocity
        self._square = SPEED_MEMORY * self._square + (1 - SPEED_MEMORY) * square
        speed = xp.sqrt(self._square / (1 - SPEED_MEMORY**self._count))
        speed = speed + (SLOWEST * float(xp.mean(speed)) or math.inf)
        share = self._shrink * cooled / (1 - self._momentum**self._count)
        move = self._heading * (share * self._gain / speed)[:, None]
        if step == 0:
            move += self._shrink * JITTER / math.sqrt(x.shape[1]) * normal_like(x, self._rng)
        self._shrink = min(1.0, GROWTH * self._shrink)
        result: Floats = move * length
        return result

    def _adapt(self, xp: Any, velocity: Floats, square: Floats, *, grow: bool) -> None:
        """Speed up the particles that still have far to go, and slow down those that turned."""
        along = xp.vecdot(velocity, self._heading)
        level = xp.sqrt(square) * xp.sqrt(xp.vecdot(self._heading, self._heading))
        faster = xp.where(along > STEADY_COSINE * level, GROWTH if grow else 1.0, 1 / GROWTH)
        self._gain = xp.clip(self._gain * xp.where(along < 0, 0.5, faster), 1.0, None)

    def retreat(self) -> None:
        self._shrink /= 2 * GROWTH
        self._forget()
