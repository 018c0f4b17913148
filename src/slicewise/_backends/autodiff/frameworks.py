"""Finds the wrapper for a call's arrays. A framework is imported only once its arrays are here."""

from collections.abc import Callable, Sequence
from typing import Protocol, TypeAlias

from slicewise._backends.autodiff.rules import Arrays, Rule
from slicewise._core.errors import InputError
from slicewise._core.inputs import framework_name
from slicewise._core.types import Floats, Seed, UserArray

SliceFunction: TypeAlias = Callable[[UserArray, UserArray], UserArray]
# For (points, parameters): the values, and a map from their cotangent to both gradients.
HostFunction: TypeAlias = Callable[
    [Floats, Floats], tuple[Floats, Callable[[Floats], Sequence[Floats]]]
]


class Framework(Protocol):
    """What each wrapper module offers."""

    def apply(self, rule: Rule, arrays: Arrays, rng: Seed) -> UserArray:
        """Return a rule's value, with its derivative recorded."""

    def seeded(self, rng: Seed) -> Seed:
        """Return the NumPy seed that None, or the framework's own kind of seed, stands for."""

    def tracks(self, array: UserArray) -> bool:
        """Whether a gradient may be asked for in this array."""

    def detached(self, array: UserArray) -> UserArray: ...

    def as_array(self, value: UserArray, like: UserArray) -> UserArray:
        """Return any array as one of the framework's: integers and others' arrays become `like`."""

    def stack(self, arrays: Sequence[UserArray]) -> UserArray: ...

    def checkpoint(self, function: Callable[[], UserArray]) -> UserArray:
        """Call a function, which the backward pass calls again in place of keeping its arrays."""

    def on_host(self, function: SliceFunction, point: UserArray, row: UserArray) -> HostFunction:
        """Return a slice function for NumPy arrays, given a (1, d) and a (1, size) argument."""

    def uncompiled(self, function: Callable[[], UserArray]) -> UserArray:
        """Call a function that reads arrays' numbers, which a compiler must not trace."""


def framework_of(arrays: Arrays) -> Framework | None:
    """Return the wrapper for these arguments, or None if none is a tensor or a JAX array."""
    first, found = "", None
    for name, value in arrays.items():
        if (library := framework_name(value)) is None:
            continue
        if found not in (None, library):
            raise InputError(f"{first} and {name} come from different array libraries")
        first, found = name, library
    if found == "torch":
        from slicewise._backends.autodiff import torch_wrapper

        return torch_wrapper
    if found == "jax":
        from slicewise._backends.autodiff import jax_wrapper

        return jax_wrapper
    return None


def given(required: Arrays, **optional: UserArray) -> dict[str, UserArray]:
    """Return a call's arguments, without the optional ones that were left out."""
    return {**required, **{name: value for name, value in optional.items() if value is not None}}
