"""The velocity that a divergence gives each particle."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from slicewise._core.errors import InputError
from slicewise._core.types import Floats
from slicewise.divergences.base import Divergence, Gradients, Wanted
from slicewise.divergences.samples import Samples, masses


@dataclass(frozen=True, eq=False)
class Reading:
    """The loss of some particles, and a float64 velocity for each."""

    loss: float
    velocity: Floats


class Drift(ABC):
    """A velocity field that depends on the particles."""

    # Whether two readings of the same particles may differ by much.
    random = False

    @abstractmethod
    def read(self, x: Floats, sharpness: float = 1.0) -> Reading:
        """Return the loss and the velocities.

        As `sharpness` goes from 0 to 1, a bandwidth may shrink from the size of the data to its
        own. That changes the velocities only.
        """

    def read_at(self, x: Floats, places: Floats) -> Reading:
        """Return the loss of `x`, and the field that `x` makes at other places."""
        raise InputError(
            "noise needs a divergence with a kernel, whose drift is defined between the particles: "
            "SquaredMMD, or Sliced with L2 or Cramer(2) and order 2"
        )


def descent(found: Gradients, samples: Samples, *, squared: bool) -> Reading:
    """Return minus the gradient of half a squared distance, per unit of each particle's mass."""
    factor = 0.5 if squared else float(found.value)
    velocity = found.x * (-factor / masses(samples.x_weights, len(samples.x)))[:, None]
    return Reading(float(found.value), velocity)


class GradientDrift(Drift):
    """The drift of any divergence, from its gradient."""

    random = True

    def __init__(
        self, divergence: Divergence, samples: Samples, rng: np.random.Generator, *, squared: bool
    ) -> None:
        self._divergence, self._rng, self._squared = divergence.for_loop(), rng, squared
        self._samples = replace(samples, y=samples.y.astype(np.float64, copy=False))

    def read(self, x: Floats, sharpness: float = 1.0) -> Reading:
        samples = replace(self._samples, x=x)
        found = self._divergence._gradients(samples, self._rng, Wanted(y=False))
        return descent(found, samples, squared=self._squared)


def between(start: float, end: float, share: float) -> float:
    """Interpolate in the logarithm."""
    return float(start ** (1 - share) * end**share)
