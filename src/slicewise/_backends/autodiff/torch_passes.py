"""A call's two passes as one torch operator, and the autograd functions around it.

Only this pairing serves `vmap`, `torch.func.grad` and `torch.compile` together, and raises for
what it cannot give. An operator alone answers a forward-mode derivative with zeros.
"""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.autograd import forward_ad

from slicewise._backends.autodiff.call import SECOND_DERIVATIVE, Call
from slicewise._backends.autodiff.rules import Arrays, Rule, ScalarRule, weighted
from slicewise._backends.autodiff.shortcuts import by_shortcut
from slicewise._core.device_arrays import DeviceArray
from slicewise._core.devices import backend
from slicewise._core.inputs import HALF_TYPES, result_type, stays_on_device
from slicewise._core.types import Seed

# An operator takes no Python objects, so it finds its call by number.
CALLS: WeakValueDictionary[int, Call] = WeakValueDictionary()
OPERATOR = "slicewise::run_pass"
_PLAIN_CLASSES, _PLAIN_TYPES = (Tensor, torch.nn.Parameter), (torch.float32, torch.float64)


def seeded(rng: Seed) -> Seed:
    if rng is None or isinstance(rng, torch.Generator):
        device = "cpu" if rng is None else rng.device
        return int(torch.randint(2**63 - 1, (), generator=rng, device=device))
    return rng.tolist() if isinstance(rng, Tensor) else rng


def _on_host(tensor: Tensor) -> NDArray[Any]:
    return (tensor if tensor.is_cpu else tensor.detach().cpu()).numpy(force=True)


def _run_pass(key: int, backward: bool, wanted: str, operands: Sequence[Tensor]) -> list[Tensor]:
    """Points on a GPU are passed on as they are, and all else as NumPy arrays.

    CPU tensors share their memory with NumPy.
    """
    call, names = CALLS[key], wanted.split()
    served = ("x", "y") if backend(operands[0].device.type) != "numba" else ()
    arrays: list[Any] = [
        operand.detach() if name in served and stays_on_device(operand) else _on_host(operand)
        for name, operand in zip_longest(call.names, operands)
    ]
    results = call.backward(names, arrays) if backward else call.forward(names, arrays, seeded)
    tensors = (r.tensor if isinstance(r, DeviceArray) else torch.from_numpy(r) for r in results)
    return list(tensors) if operands[0].is_cpu else [t.to(operands[0].device) for t in tensors]


def _shapes_only(key: int, backward: bool, wanted: str, operands: Sequence[Tensor]) -> list[Tensor]:
    specs = (CALLS[key].backward_specs if backward else CALLS[key].forward_specs)(
        wanted.split(), operands
    )
    return [operands[0].new_empty(shape, dtype=getattr(torch, dtype)) for shape, dtype in specs]


def _item_by_item(
    info: Any, axes: Any, key: int, backward: bool, wanted: str, operands: Sequence[Tensor]
) -> tuple[list[Tensor], list[int]]:
    columns = [
        [operand] * info.batch_size if axis is None else operand.unbind(axis)
        for operand, axis in zip(operands, axes[-1], strict=True)
    ]
    results = [run_pass(key, backward, wanted, item) for item in zip(*columns, strict=True)]
    return [torch.stack(parts) for parts in zip(*results, strict=True)], [0] * len(results[0])


# `custom_op` would import the compiler, which takes seconds, and triple the cost of a call.
torch.library.define(
    OPERATOR,
    "(int key, bool backward, str wanted, Tensor[] operands) -> Tensor[]",
    tags=(torch.Tag.nondeterministic_seeded, torch.Tag.cudagraph_unsafe),
)
torch.library.impl(OPERATOR, "default", _run_pass)
torch.library.register_fake(OPERATOR, _shapes_only)
torch.library.register_vmap(OPERATOR, _item_by_item)
run_pass = torch.ops.slicewise.run_pass.default


class _Forward(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(*inputs: Any) -> tuple[Tensor, ...]:
        key, kept, *operands = inputs
        return tuple(run_pass(key, False, kept, operands))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
        ctx.key, ctx.kept, *operands = inputs
        ctx.call = CALLS[ctx.key]
        ctx.save_for_backward(*operands, *output[1:])
        ctx.set_materialize_grads(False)

    @staticmethod
    def backward(ctx: Any, cotangent: Tensor | None, *others: Any) -> tuple[Tensor | None, ...]:
        # The kept gradients are outputs too, so a derivative of them arrives here.
        if any(other is not None for other in others[1:]):
            raise NotImplementedError(SECOND_DERIVATIVE)
        names, saved = ctx.call.names, ctx.saved_tensors
        if cotangent is None:
            return (None,) * (2 + len(names))
        operands = dict(zip(names, saved, strict=False))
        kept = dict(zip(ctx.kept.split(), saved[len(names) + 1 :], strict=True))
        wanted = [name for name, need in zip(names, ctx.needs_input_grad[2:], strict=True) if need]
        # Under vmap, a tensor does not show in the forward pass that it needs a gradient.
        if all(name in kept for name in wanted):
            found = [weighted(cotangent, kept[name], operands[name].shape) for name in wanted]
        else:
            inputs = *saved[: len(names) + 1], cotangent
            if torch.is_grad_enabled() or _is_traced():
                found = _Backward.apply(ctx.key, " ".join(wanted), *inputs)  # type: ignore[no-untyped-call]
            else:
                found = _run_pass(ctx.key, True, " ".join(wanted), inputs)
        return None, None, *map(dict(zip(wanted, found, strict=True)).get, names)


class _PlainForward(torch.autograd.Function):
    """`_Forward` where no transform or tracer is at work, in the form that costs least."""

    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> tuple[Tensor, ...]:
        key, kept, *operands = inputs
        output = tuple(_run_pass(key, False, kept, operands))
        _Forward.setup_context(ctx, inputs, output)
        return output

    backward = staticmethod(_Forward.backward)


class _Backward(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(*inputs: Any) -> tuple[Tensor, ...]:
        key, wanted, *operands = inputs
        return tuple(run_pass(key, True, wanted, operands))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
        pass

    @staticmethod
    def backward(ctx: Any, *cotangents: Any) -> None:
        raise NotImplementedError(SECOND_DERIVATIVE)


class _Shortcut(torch.autograd.Function):
    """A value whose gradients are known already, as those of a `ScalarRule` are."""

    @staticmethod
    def forward(ctx: Any, found: list[NDArray[Any]], *operands: Tensor) -> Tensor:
        ctx.gradients = found[1:]
        ctx.save_for_backward(*operands)
        return torch.from_numpy(found[0])

    @staticmethod
    def backward(ctx: Any, cotangent: Tensor) -> tuple[Tensor | None, ...]:
        gradients = map(torch.from_numpy, ctx.gradients)
        if torch.is_grad_enabled():
            gradients = (_Final.apply(own, *ctx.saved_tensors) for own in gradients)  # type: ignore[assignment, no-untyped-call]
        return None, *[cotangent * own for own in gradients]


class _Final(torch.autograd.Function):
    """Marks a gradient as depending on the operands, in a way that has no derivative."""

    @staticmethod
    def forward(ctx: Any, gradient: Tensor, *operands: Tensor) -> Tensor:
        return gradient.clone()

    backward = staticmethod(_Backward.backward)


def _is_traced() -> bool:
    return bool(torch._C._are_functorch_transforms_active() or torch._C._len_torch_dispatch_stack())


def record_shortcut(rule: Rule, arrays: Arrays, rng: Seed) -> Tensor | None:
    """Return a rule's value by its short way, if the arguments are plain CPU tensors."""
    if _is_traced() or torch._C._is_tracing() or forward_ad._current_level >= 0:
        return None
    on_host, wanted = {}, []
    for name, tensor in arrays.items():
        if type(tensor) not in _PLAIN_CLASSES or tensor.dtype not in _PLAIN_TYPES:
            return None
        if not tensor.is_cpu or tensor.layout != torch.strided:
            return None
        on_host[name] = tensor.numpy(force=True)
        if tensor.requires_grad and torch.is_grad_enabled():
            wanted.append(name)
    if (wanted and not isinstance(rule, ScalarRule)) or backend("cpu") != "numba":
        return None
    if not (found := by_shortcut(rule.shortcut, on_host, tuple(wanted), rng)):
        return None
    if not wanted:
        return torch.from_numpy(found[0])
    value: Tensor = _Shortcut.apply(found, *[arrays[name] for name in wanted])  # type: ignore[no-untyped-call]
    return value


def record(key: int, *operands: Tensor) -> Tensor:
    """Return the value of the call with this number, with its derivative recorded."""
    call, device = CALLS[key], operands[0].device
    arrays = dict(zip(call.names, operands, strict=True))
    if any(operand.device != device for operand in operands):
        # As in torch itself, a single number may stay on the CPU.
        arrays = {
            n: array.to(device) if n in ("scale", "rng") else array for n, array in arrays.items()
        }
        result_type(np.dtype(np.float64), **arrays)
    wanted = [name for name, array in arrays.items() if array.requires_grad]
    kept = " ".join(call.keeps(wanted)) if torch.is_grad_enabled() else ""
    # Widening out here rounds a gradient only after a loss scale has lifted it.
    wide = (a.float() if a.is_floating_point() and a.itemsize < 4 else a for a in arrays.values())
    function = _Forward if _is_traced() else _PlainForward
    value: Tensor = function.apply(key, kept, *wide)[0]  # type: ignore[no-untyped-call]
    return value.to(getattr(torch, call.float_name)) if call.float_name in HALF_TYPES else value
