"""The rules that turn velocities into moves."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from slicewise._core.threads import serial_blas
from slicewise._core.types import Floats
from slicewise.flows.drift import Drift, Reading
from slicewise.flows.whitening import Whitening

# The length of a move: one number, or one a coordinate. It gets the particles, the move in units of
# that length, and the sharpness.
Lengths: TypeAlias = Callable[[Floats, Floats, float], Any]

# Over this last share of the steps the moves shrink to nothing, which lets their noise die out.
COOLING_SHARE = 0.25
# Speeds are remembered for about 1 / (1 − this) steps.
SPEED_MEMORY = 0.7
# A particle under this share of the typical speed is not brought up to the full length of a move.
# In SVGD a straggler feels only its own score, over the number of particles, and must come back.
SLOWEST, SLOWEST_IF_RIGID = 0.1, 1e-8
# While a particle's velocity stays this parallel to its heading, its moves grow by this factor.
STEADY_COSINE, GROWTH = 0.95, 1.2
# One whose velocity turns further from its heading than this loses half of its momentum.
TURNED_COSINE = -0.5
# A random drift is read twice this often. Where the cosine of the two is low, full moves would be
# mostly noise, so they shrink with its root.
STEPS_BETWEEN_DOUBLES, LEAST_AGREEMENT, ENOUGH_AGREEMENT = 10, 0.01, 0.25
# The first move is blurred by this share, since a kernel never parts particles that coincide.
JITTER = 0.01
# Its multiples spread evenly over the unit interval.
GOLDEN = (math.sqrt(5) - 1) / 2


def cooling(step: int, steps: int) -> float:
    return min(1.0, (steps - step) / max(1.0, COOLING_SHARE * steps))


def typical_length(rows: Floats) -> float:
    """Return the root mean square of the rows' lengths."""
    return math.sqrt(_inner(rows, rows) / len(rows))


class Stepper(ABC):
    """The state of one run. Steps count from 0."""

    @abstractmethod
    def read(self, x: Floats, step: int) -> Reading:
        """Return the loss of `x`, and the velocities for this step."""

    @abstractmethod
    def move(self, x: Floats, reading: Reading, step: int) -> Floats:
        """Return what to add to `x`."""

    def tidied(self, moved: Floats, reading: Reading, step: int) -> Floats:
        """Return particles that have just moved, without what rounding did to them."""
        return moved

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
        reading = self._drift.read_at(x, x + noise * self._rng.standard_normal(x.shape))
        self.speeds_per_noise[step] = typical_length(reading.velocity) / noise
        return reading

    def move(self, x: Floats, reading: Reading, step: int) -> Floats:
        return self._shrink * self._size(step + 1) * reading.velocity

    def retreat(self) -> None:
        self._shrink /= 2


class MomentumStepper(Stepper):
    """Averages each particle's velocities, each divided by its recent speed.

    So the size of the gradient does not matter, and the length of a move comes from the data.
    With `rigid`, the particles speed up only together, and each coordinate has its own speed, so
    that a steep one cannot drown a flat one. A `jump` takes the place of the first move.
    With `units`, lengths and directions are those of the coordinates that it gives.
    """

    def __init__(
        self,
        drift: Drift,
        lengths: Lengths,
        momentum: float,
        steps: int,
        rng: np.random.Generator,
        *,
        rigid: bool = False,
        jump: Floats | None = None,
        units: Callable[[Floats], Whitening | None] = lambda x: None,
    ) -> None:
        self._drift, self._lengths, self._momentum = drift, lengths, momentum
        self._steps, self._rng, self._rigid, self._jump = steps, rng, rigid, jump
        self._units = units
        self._shrink = self._agreement = 1.0
        self._forget()

    def _forget(self) -> None:
        self._heading: Any = None
        self._square: Any = 0.0
        self._gain: Any = 1.0
        self._count = 0

    def _sharpness(self, step: int) -> float:
        return min(1.0, step / max(1.0, (1 - COOLING_SHARE) * self._steps))

    def read(self, x: Floats, step: int) -> Reading:
        sharpness = self._sharpness(step)
        # Wider kernels keep coming back, and momentum blends them in. A narrow one alone would
        # strand the particles that it cannot see.
        sharpness *= step * GOLDEN % 1 if sharpness < 1 else 1
        reading = self._drift.read(x, sharpness)
        if self._drift.random and step % STEPS_BETWEEN_DOUBLES == 0:
            first, second = reading.velocity, self._drift.read(x, sharpness).velocity
            sizes = len(x) * typical_length(first) * typical_length(second)
            agreement = max(_inner(first, second) / (sizes or math.inf), LEAST_AGREEMENT)
            self._agreement = (self._agreement + agreement) / 2 if step else agreement
        return reading

    @serial_blas()
    def move(self, x: Floats, reading: Reading, step: int) -> Floats:
        jump = self._shrink * self._jump if step == 0 and self._jump is not None else None
        start = x if jump is None else x + jump
        units = self._units(start)
        if jump is None:
            velocity = reading.velocity if units is None else units.whitened(reading.velocity)
            move = self._steered(velocity, cooling(step, self._steps))
        else:
            move = np.zeros_like(x)
        if step == 0:
            move += (
                self._shrink * JITTER / math.sqrt(x.shape[1]) * self._rng.standard_normal(x.shape)
            )
        move *= self._lengths(start, move, self._sharpness(step))
        if units is not None:
            move = units.restored(move)
        if jump is not None:
            move += jump
        self._shrink = min(1.0, GROWTH * self._shrink)
        return move

    def _steered(self, velocity: Floats, cooled: float) -> Floats:
        """Return the move, in units of its length."""
        self._count += 1
        square = velocity * velocity if self._rigid else _dots(velocity, velocity)
        square *= (1 - SPEED_MEMORY) * square.shape[1]
        self._square *= SPEED_MEMORY
        self._square += square
        speed = np.divide(self._square, 1 - SPEED_MEMORY**self._count, out=square)
        np.sqrt(speed, out=speed)
        speed += (SLOWEST_IF_RIGID if self._rigid else SLOWEST) * float(np.mean(speed)) or math.inf
        if self._heading is None:
            self._heading = np.zeros_like(velocity)
        cosines = _cosines(velocity, self._heading)
        steady = _cosines(_mean(velocity), _mean(self._heading)) if self._rigid else cosines
        factors = np.where(steady > STEADY_COSINE, GROWTH if cooled == 1 else 1.0, 1 / GROWTH)
        self._gain = np.maximum(self._gain * np.where(steady < 0, 0.5, factors), 1.0)
        self._heading *= np.where(cosines < TURNED_COSINE, self._momentum / 2, self._momentum)
        self._heading += velocity * np.divide(1 - self._momentum, speed, out=speed)
        trust = min(1.0, math.sqrt(self._agreement / ENOUGH_AGREEMENT))
        share = self._shrink * trust * cooled / (1 - self._momentum**self._count)
        move: Floats = self._heading * (share if self._rigid else share * self._gain)
        if self._rigid:
            move += (self._gain - 1) * _mean(move)
        return move

    def retreat(self) -> None:
        self._shrink /= 2 * GROWTH
        self._forget()


# einsum is quick on narrow rows, and its sums do not depend on the number of BLAS threads.


def _mean(rows: Floats) -> Any:
    return np.einsum("nd->d", rows)[None] / len(rows)


def _inner(first: Floats, second: Floats) -> float:
    return float(np.einsum("nd,nd->", first, second))


def _dots(first: Floats, second: Floats) -> Any:
    return np.einsum("nd,nd->n", first, second)[:, None]


def _cosines(first: Floats, second: Floats) -> Any:
    sizes = np.sqrt(_dots(first, first)) * np.sqrt(_dots(second, second))
    return _dots(first, second) / np.where(sizes > 0, sizes, 1.0)
