"""Stands in for a plan where a kernel does its own exact sums."""

from dataclasses import dataclass

import numpy as np

from slicewise._core.errors import InputError
from slicewise._core.types import Floats
from slicewise.kernels import NonRadialKernel
from slicewise.sums.methods import Auto, Exact, Method


def check_own_method(kernel: NonRadialKernel, method: Method) -> None:
    if not isinstance(method, Auto | Exact):
        raise InputError(
            f"method {method} needs a function of the distance, and {type(kernel).__name__} is "
            "not one: use method='auto'"
        )


@dataclass(frozen=True, eq=False)
class OwnSums:
    """The kernel is already drawn, so nothing here is random."""

    kernel: NonRadialKernel
    x: Floats
    y: Floats
    approximation = None

    @property
    def transposed(self) -> "OwnSums":
        return OwnSums(self.kernel, self.y, self.x)

    def apply(self, weights: Floats, gradient: bool = False) -> Floats:
        unused = np.random.default_rng(0)
        return self.kernel.sums(self.x, self.y, weights, gradient=gradient, rng=unused)
