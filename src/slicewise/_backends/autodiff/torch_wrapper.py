"""The `Framework` for PyTorch."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from slicewise._backends.autodiff.call import Call
from slicewise._backends.autodiff.frameworks import HostFunction, SliceFunction
from slicewise._backends.autodiff.rules import Arrays, Rule
from slicewise._backends.autodiff.torch_passes import CALLS, record, record_shortcut
from slicewise._backends.autodiff.torch_passes import seeded as seeded
from slicewise._core.inputs import HALF_TYPES
from slicewise._core.types import Floats, Seed, UserArray


def apply(rule: Rule, arrays: Arrays, rng: Seed) -> Tensor:
    compiling = torch.compiler.is_compiling()
    if not compiling and (value := record_shortcut(rule, arrays, rng)) is not None:
        return value
    float_name = rule.float_name(arrays)
    operands = {name: value for name, value in arrays.items() if isinstance(value, Tensor)}
    # Under autocast, torch's own losses and sums are float32 too.
    if float_name in HALF_TYPES and torch.is_autocast_enabled(
        next(iter(operands.values())).device.type
    ):
        float_name = "float32"
    if isinstance(rng, Tensor):
        arrays, operands["rng"], rng = {**arrays, "rng": rng}, rng, None
    if compiling:
        from slicewise._backends.autodiff import torch_compile

        return torch_compile.apply(rule, arrays, rng, float_name)
    constants = {name: value for name, value in arrays.items() if name not in operands}
    call = Call(rule, tuple(operands), constants, rng, float_name)
    CALLS[id(call)] = call
    return record(id(call), *operands.values())


def tracks(array: UserArray) -> bool:
    return isinstance(array, Tensor) and array.requires_grad


def detached(array: UserArray) -> UserArray:
    return array.detach() if isinstance(array, Tensor) else array


def as_array(value: UserArray, like: Tensor) -> Tensor:
    if not isinstance(value, Tensor):
        return torch.tensor(np.array(value), dtype=like.dtype, device=like.device)
    return value if value.is_floating_point() else value.to(like.dtype)


def stack(arrays: Sequence[Tensor]) -> Tensor:
    return torch.stack(list(arrays))


def checkpoint(function: Callable[[], Tensor]) -> Any:
    from torch.utils.checkpoint import checkpoint

    return checkpoint(function, use_reentrant=False)


def on_host(function: SliceFunction, point: Tensor, row: Tensor) -> HostFunction:
    # Autocast holds for one thread, and the function is called from several.
    kind = point.device.type
    casting = torch.get_autocast_dtype(kind), torch.is_autocast_enabled(kind)

    def run(points: Floats, parameters: Floats) -> tuple[Floats, Callable[[Floats], list[Floats]]]:
        with torch.inference_mode(False), torch.enable_grad(), torch.autocast(kind, *casting):
            inputs = (
                as_array(points, point).requires_grad_(),
                as_array(parameters, row).requires_grad_(),
            )
            values = function(*inputs)

        def pull_back(slopes: Floats) -> list[Floats]:
            found = torch.autograd.grad(
                values, inputs, as_array(slopes, values), materialize_grads=True
            )
            return [gradient.double().numpy(force=True) for gradient in found]

        return values.double().numpy(force=True), pull_back

    return run


def uncompiled(function: Callable[[], UserArray]) -> UserArray:
    return torch.compiler.disable(function)()  # type: ignore[no-untyped-call]
