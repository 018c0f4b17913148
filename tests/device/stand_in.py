"""A device that computes on the CPU, but is as strict as a GPU, and records what crosses to it.

Its tensors say that they are on "meta". They have no `.numpy()`, do not mix with host tensors,
and work only on the thread that entered the mode, as a CUDA stream does.
"""

import math

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

from slicewise._backends.autodiff import torch_passes

STAND_IN = torch.device("meta")
COPIES = {"_to_copy", "to", "copy_"}
# TF32 and autocast round these, unless they are float64.
PRODUCTS = {"mm", "addmm", "bmm", "baddbmm", "mv", "addmv", "dot", "matmul", "einsum", "linear"}
# On a GPU, these add floats in an order that differs from run to run.
UNORDERED = {"scatter_add", "index_add", "scatter_reduce", "cumsum", "bincount", "put"}


class Remote(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, inner):
        layout = {"strides": inner.stride(), "storage_offset": inner.storage_offset()}
        remote = cls._make_wrapper_subclass(
            cls, inner.shape, dtype=inner.dtype, device=STAND_IN, **layout
        )
        remote.inner = inner
        return remote

    def __repr__(self):
        return f"Remote({tuple(self.shape)})"

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        raise AssertionError(f"{function} ran on another thread")


def _on_cpu(value):
    if isinstance(value, torch.device):
        return torch.device("cpu")
    return value.inner if isinstance(value, Remote) else value


class StandIn(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.crossings = []  # the shape of each array that was copied, either way
        self.largest = 0  # the most entries that a tensor on the device had

    @classmethod
    def _should_skip_dynamo(cls):
        return False  # Importing it takes seconds.

    def rows_crossed(self, dim):
        return sum(math.prod(shape) // dim for shape in self.crossings if dim in shape)

    @property
    def largest_crossing(self):
        return max(map(math.prod, self.crossings), default=0)

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if function is torch_passes.run_pass:
            with self:
                return torch_passes._run_pass(*args)
        name, leaves = function.overloadpacket.__name__, tree_leaves((args, kwargs))
        tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
        remotes = [tensor for tensor in tensors if isinstance(tensor, Remote)]
        asked = [leaf == STAND_IN for leaf in leaves if isinstance(leaf, torch.device)]
        remote = asked[0] if asked else bool(remotes)
        if not remote and not remotes:
            return function(*args, **kwargs or {})
        if name in COPIES:
            places = {isinstance(tensor, Remote) for tensor in tensors} | {remote}
            self.crossings += [tuple(tensors[-1].shape)] * (len(places) > 1)
        elif remotes:
            # As on a GPU, a single number may stay on the host.
            hosts = [tensor for tensor in tensors if tensor.ndim and type(tensor) is not Remote]
            assert not hosts, f"{function} mixes the host with the device"
        floats = {tensor.dtype for tensor in tensors if tensor.is_floating_point()}
        assert name not in PRODUCTS or floats == {torch.float64}, f"{function} may be rounded"
        assert name.rstrip("_") not in UNORDERED or not floats, f"{function} is not repeatable"
        found = function(*tree_map(_on_cpu, args), **tree_map(_on_cpu, kwargs or {}))
        if name in COPIES and found.data_ptr() == _on_cpu(args[0]).data_ptr() and len(places) > 1:
            found = found if name == "copy_" else found.clone()
        return tree_map(lambda value: self._wrapped(value, remotes), found) if remote else found

    def _wrapped(self, value, inputs):
        if not isinstance(value, torch.Tensor):
            return value
        self.largest = max(self.largest, value.untyped_storage().nbytes() // value.itemsize)
        changed = [own for own in inputs if own.inner is value]
        return changed[0] if changed else Remote(value)
