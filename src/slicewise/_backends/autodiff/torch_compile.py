"""Puts a call into the graph of `torch.compile`, with no graph break."""

from collections.abc import Sequence
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import guard_scalar

from slicewise._backends.autodiff import torch_passes
from slicewise._backends.autodiff.call import Call
from slicewise._backends.autodiff.rules import Arrays, Rule
from slicewise._core.types import Seed

# Graphs refer to these for as long as the process lives. Their numbers are the same in each run
# of a program, so the compiler's cache on disk still hits.
_COMPILED_CALLS: list[Call] = []

_record = torch.compiler.allow_in_graph(torch_passes.record)  # type: ignore[no-untyped-call]


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _exists(value: object) -> bool:
    """Whether an object is real. One that the traced code makes is an empty shell until it runs."""
    return bool(vars(value))


def _describe(value: Any, leaves: list[Any]) -> Any:
    """Return a recipe for `_build`, and add to `leaves` the parts that exist already."""
    if is_dataclass(value) and not _exists(value):
        parts = [(f.name, _describe(getattr(value, f.name), leaves)) for f in fields(value)]
        return type(value), tuple(parts)
    if isinstance(value, int | float):
        value = guard_scalar(value)
    # A tensor in a rule is its kernel's scale, which is an operand too.
    leaves.append(None if isinstance(value, Tensor) else value)
    return len(leaves) - 1


def _build(recipe: Any, leaves: Sequence[Any]) -> Any:
    if isinstance(recipe, int):
        return leaves[recipe]
    built = object.__new__(recipe[0])
    for name, part in recipe[1]:
        object.__setattr__(built, name, _build(part, leaves))
    return built


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _register(recipe: Any, *leaves: Any) -> int:
    _COMPILED_CALLS.append(_build(recipe, leaves))
    torch_passes.CALLS[len(_COMPILED_CALLS)] = _COMPILED_CALLS[-1]
    return len(_COMPILED_CALLS)


def apply(rule: Rule, arrays: Arrays, rng: Seed, float_name: str) -> Tensor:
    operands = {name: value for name, value in arrays.items() if isinstance(value, Tensor)}
    # What may differ from step to step must be an input of the graph.
    operands |= {n: torch.as_tensor(v) for n, v in arrays.items() if isinstance(v, np.ndarray)}
    if isinstance(rng, int) and 0 <= rng < 2**63:
        operands["rng"], rng = torch.scalar_tensor(rng, dtype=torch.int64), None
    constants = {name: value for name, value in arrays.items() if name not in operands}
    leaves: list[Any] = []
    recipe = _describe(Call(rule, tuple(operands), constants, rng, float_name), leaves)
    value: Tensor = _record(_register(recipe, *leaves), *operands.values())
    return value
