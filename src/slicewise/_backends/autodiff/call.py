"""One use of a rule, as two passes from plain arrays to plain arrays of known shapes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from slicewise._backends.autodiff.rules import (
    Arrays,
    Names,
    Rule,
    ScalarRule,
    Shapes,
)
from slicewise._backends.autodiff.shortcuts import by_shortcut
from slicewise._core.devices import as_type
from slicewise._core.inputs import HALF_TYPES, Shape, named_type, rounded_to, with_shape
from slicewise._core.types import Seed, UserArray
from slicewise.slices.rules import as_generator

HostArrays: TypeAlias = Sequence[NDArray[Any]]
Pass: TypeAlias = Callable[[HostArrays], HostArrays]

SECOND_DERIVATIVE = "slicewise gives first derivatives only, and a second one was asked for"
# The state of a PCG64 generator, as 128-bit numbers in 32-bit words.
STATE_NUMBERS, STATE_WORDS = 4, 16


class Spec(NamedTuple):
    shape: Shape
    dtype: str


@dataclass(frozen=True, eq=False)
class Call:
    """The framework's arrays are the passes' operands, in the order of `names`.

    An operand named "rng" holds a seed. `constants` are the arguments that are no such arrays.
    """

    rule: Rule
    names: tuple[str, ...]
    constants: Arrays
    rng: Seed
    float_name: str

    def keeps(self, wanted: Names) -> Names:
        """Return those of the wanted arguments whose gradients the forward pass gives."""
        return wanted if isinstance(self.rule, ScalarRule) else ()

    def _shapes(self, operands: Sequence[UserArray]) -> Shapes:
        shapes = {
            name: tuple(array.shape) for name, array in zip(self.names, operands, strict=True)
        }
        return shapes | {name: np.shape(with_shape(name, v)) for name, v in self.constants.items()}

    def _arrays(self, operands: HostArrays) -> dict[str, UserArray]:
        return {**dict(zip(self.names, operands, strict=True)), **self.constants}

    def shortened(self, general: Pass, wanted: Names, operands: Sequence[UserArray]) -> Pass | None:
        """Return a pass that goes straight to its shortcut, if it has one and holds no arrays."""
        backward = len(operands) > len(self.names)
        names = (*self.names, "state", "cotangent") if backward else self.names
        used = {n: a for n, a in zip(names, operands, strict=True) if n not in ("rng", "state")}
        seeded = self.rng is None or (type(self.rng) is int and self.rng >= 0)
        if self.constants or not seeded or any(a.dtype != self.float_name for a in used.values()):
            return None
        layout = tuple((name, array.shape) for name, array in used.items())
        shortcut = self.rule.shortcut(layout, np.dtype(self.float_name), tuple(wanted))
        if shortcut is None:
            return None

        def run(arrays: HostArrays) -> HostArrays:
            if (found := shortcut(dict(zip(names, arrays, strict=False)))) is None:
                return general(arrays)
            if not backward:
                found.insert(1, _ANY_STATE)
            return found

        return run

    def forward_specs(self, kept: Names, operands: Sequence[UserArray]) -> list[Spec]:
        shapes, rule = self._shapes(operands), self.rule
        shape = rule.shape(shapes)
        dtype = "float32" if self.float_name in HALF_TYPES else self.float_name
        specs = [Spec(shape, dtype), Spec((STATE_WORDS,), "int32")]
        if isinstance(rule, ScalarRule):
            items = rule.item_shapes(shapes)
            specs += [Spec(shape + items[name], self._type(name, operands)) for name in kept]
        return specs

    def forward(
        self, kept: Names, operands: HostArrays, seeded: Callable[[Seed], Seed]
    ) -> HostArrays:
        """Return the value, the state in which its generator started, and the kept gradients."""
        arrays = self._arrays(operands)
        seed = arrays.pop("rng", None)
        found = by_shortcut(self.rule.shortcut, arrays, tuple(kept), self.rng)
        if found and found[0].dtype == self.float_name:
            return [found[0], _ANY_STATE.copy(), *found[1:]]
        rng = as_generator(seeded(self.rng) if seed is None else seed.tolist())
        if type(rng.bit_generator) is not np.random.PCG64:
            rng = np.random.default_rng(rng.integers(2**63))
        state = _packed(rng)
        if kept and isinstance(self.rule, ScalarRule):
            value, gradients = self.rule.with_gradients(arrays, kept, rng)
        else:
            value, gradients = self.rule.value(arrays, rng), []
        value = as_type((result := named_type(self.float_name)).convert(value), result.dtype)
        return [value, state, *self._in_own_types(kept, gradients, operands)]

    def backward_specs(self, wanted: Names, operands: Sequence[UserArray]) -> list[Spec]:
        shapes = (tuple(operands[self.names.index(name)].shape) for name in wanted)
        return [
            Spec(shape, self._type(n, operands)) for n, shape in zip(wanted, shapes, strict=True)
        ]

    def backward(self, wanted: Names, operands: HostArrays) -> HostArrays:
        """Return the wanted gradients. The operands end with the state and a cotangent."""
        *own, state, cotangent = operands
        arrays = self._arrays(own)
        gradients = by_shortcut(
            self.rule.shortcut, arrays | {"cotangent": cotangent}, tuple(wanted)
        )
        if gradients is None and np.isfinite(cotangent).all():
            cotangent = cotangent.astype(np.float64, copy=False)
            gradients = self.rule.pull_back(arrays, cotangent, wanted, _unpacked(state))
        elif gradients is None:
            # A gradient scaler overflows on purpose, and must see that in the gradients.
            gradients = [np.full(spec.shape, np.nan) for spec in self.backward_specs(wanted, own)]
        return self._in_own_types(wanted, gradients, own)

    def _type(self, name: str, operands: Sequence[UserArray]) -> str:
        return "float64" if operands[self.names.index(name)].dtype.itemsize == 8 else "float32"

    def _in_own_types(
        self, names: Names, gradients: HostArrays, operands: HostArrays
    ) -> HostArrays:
        both = zip(names, gradients, strict=True)
        return [rounded_to(found, self._type(name, operands)) for name, found in both]


def _packed(rng: np.random.Generator) -> NDArray[np.int32]:
    state = rng.bit_generator.state
    numbers = state["state"]["state"], state["state"]["inc"], state["has_uint32"], state["uinteger"]
    return np.frombuffer(bytearray().join(n.to_bytes(16, "little") for n in numbers), np.int32)


# For a forward pass that drew nothing.
_ANY_STATE: NDArray[Any] = _packed(np.random.default_rng(0))


def _unpacked(words: NDArray[np.int32]) -> np.random.Generator:
    parts = words.reshape(STATE_NUMBERS, -1)
    state, increment, has_spare, spare = (int.from_bytes(p.tobytes(), "little") for p in parts)
    bits = np.random.PCG64(0)
    bits.state = {
        "bit_generator": "PCG64",
        "state": {"state": state, "inc": increment},
        "has_uint32": has_spare,
        "uinteger": spare,
    }
    return np.random.Generator(bits)
