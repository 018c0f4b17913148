"""What a function must offer to be differentiated. Its methods work on NumPy arrays."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from slicewise._backends.autodiff.shortcuts import Layout, Shortcut
from slicewise._core.inputs import Shape, float_name
from slicewise._core.types import Floats, UserArray

# Arguments by name. Those that a caller left out are absent.
Arrays: TypeAlias = Mapping[str, UserArray]
Shapes: TypeAlias = Mapping[str, Shape]
Names: TypeAlias = Sequence[str]


class Rule(ABC):
    """A function of arrays. `rng` starts in the same state in the forward and backward pass."""

    def float_name(self, arrays: Arrays) -> str:
        """Return the float type of the result, for the caller's own arrays."""
        return float_name(*(arrays[name] for name in ("x", "y") if name in arrays))

    @abstractmethod
    def shape(self, shapes: Shapes) -> Shape:
        """Check the arguments' shapes, and return that of the result."""

    @abstractmethod
    def value(self, arrays: Arrays, rng: np.random.Generator) -> Floats: ...

    @abstractmethod
    def pull_back(
        self, arrays: Arrays, cotangent: Floats, wanted: Names, rng: np.random.Generator
    ) -> list[Floats]:
        """Return the gradient of Σ cotangent · value in each wanted argument."""

    def shortcut(
        self, layout: Layout, dtype: np.dtype[Any], wanted: tuple[str, ...]
    ) -> Shortcut | None:
        """Return a shortcut for such arguments. If there is one, `repr` says all about the rule."""
        return None


class ScalarRule(Rule):
    """One number for each item of a batch. Its gradients share work with it, and come with it."""

    @abstractmethod
    def item_shapes(self, shapes: Shapes) -> Shapes:
        """Return the arguments' shapes without their batch axes."""

    @abstractmethod
    def with_gradients(
        self, arrays: Arrays, wanted: Names, rng: np.random.Generator
    ) -> tuple[Floats, list[Floats]]:
        """Return the values, and each one's gradients, whose shapes all start with the batch's."""

    def pull_back(
        self, arrays: Arrays, cotangent: Floats, wanted: Names, rng: np.random.Generator
    ) -> list[Floats]:
        both = zip(wanted, self.with_gradients(arrays, wanted, rng)[1], strict=True)
        return [weighted(cotangent, found, np.shape(arrays[name])) for name, found in both]


def weighted(cotangent: UserArray, gradients: UserArray, shape: Shape) -> UserArray:
    """Return Σ cotangent · gradients over the items that share an argument, in any library."""
    if not cotangent.ndim:
        return cotangent * gradients
    terms = cotangent[(..., *[None] * (gradients.ndim - cotangent.ndim))] * gradients
    padded = (1,) * (terms.ndim - len(shape)) + tuple(shape)
    shared = tuple(axis for axis in range(cotangent.ndim) if padded[axis] == 1)
    return (terms.sum(shared) if shared else terms).reshape(shape)
