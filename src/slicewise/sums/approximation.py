"""What every approximate method offers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Protocol, TypeAlias

import numpy as np

from slicewise._core.types import Floats
from slicewise.kernels import Kernel
from slicewise.kernels.formula import Split

# Float64 arrays that are linear in the weights: summaries of parts of the sources add up.
Summary: TypeAlias = list[Floats]


@dataclass
class Signs:
    """Hints at each target's error, which a method with landmarks fills in as it reads."""

    nearest: Floats | None = None  # (M,) squared distances from the landmarks
    doubt: Floats | None = None  # (M, C) changes of the sums when half the landmarks are left out


class Field(Protocol):
    """The sums from one set of weighted sources, ready to be read at any targets."""

    def __call__(self, y: Floats, gradient: bool = False, signs: Signs | None = None) -> Floats:
        """Return (M, C) sums or (M, C, d) gradients, in float64."""


class Approximation(ABC):
    """A fixed kernel close to the true one, whose sums need only a small summary of the sources.

    It holds no sources or targets, so exchanging the two gives the transposed sum.
    """

    method: str
    # Detail finer than this length is lost.
    blur: float
    # If set, only the far part of the kernel is approximated.
    split: Split | None = None

    @property
    @abstractmethod
    def sizes(self) -> dict[str, int]:
        """The counts that the report shows."""

    @property
    @abstractmethod
    def column_bytes(self) -> int:
        """The memory that one column of weights needs."""

    @abstractmethod
    def summarize(self, x: Floats, weights: Floats) -> Summary: ...

    @abstractmethod
    def field(self, summary: Summary) -> Field: ...


def smooth_cap(kernel: Kernel, radius: float, terms: int) -> Split:
    """Split a kernel with a cap that joins it at `radius` with about `terms` − 1 derivatives."""
    squares = 1 + 0.06 * np.arange(terms)
    values = kernel.radial(radius * np.sqrt(squares))
    return Split(radius, tuple(np.linalg.solve(np.vander(squares, increasing=True), values)))
