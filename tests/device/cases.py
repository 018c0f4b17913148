"""Calls that take NumPy arrays or tensors alike, and return their values and gradients."""

import numpy as np
import torch

import slicewise as sw
from tests.devices import DEVICE

METHODS = {
    "exact": sw.methods.Exact(),
    "slicing": sw.methods.Slicing(24),
    "both": sw.methods.Slicing(24, landmarks=48),
    "landmarks": sw.methods.Landmarks(48),
    "features": sw.methods.RandomFeatures(64),
}
SLICED = {
    "W2": sw.Sliced(sw.Wasserstein(2), 12),
    "W1": sw.Sliced(sw.Wasserstein(1), 12, order=2),
    "W3 on circles": sw.Sliced(sw.Wasserstein(3), sw.Circular(12, radius=30.0)),
    "Cramér": sw.Sliced(sw.Cramer(1.5), 12),
}


def tensors(*arrays, device=DEVICE):
    return [None if array is None else torch.tensor(array).to(device) for array in arrays]


def with_gradients(call, *arguments):
    """Return a call's value, and the gradients of a weighted sum of it in all its arguments."""
    leaves = [argument.detach().requires_grad_() for argument in arguments]
    value = call(*leaves)
    shares = torch.arange(value.numel(), device=value.device).view_as(value).to(value.dtype).cos()
    return [value.detach(), *torch.autograd.grad(value, leaves, shares + 2)]


def assert_close(found, truth, room):
    """Compare arrays or tensors, relative to the largest entry of each."""
    for own, true in zip(found, truth, strict=True):
        own, true = (a.cpu().numpy() if isinstance(a, torch.Tensor) else a for a in (own, true))
        assert (own.shape, own.dtype) == (true.shape, true.dtype)
        np.testing.assert_allclose(own, true, rtol=0, atol=room * np.abs(true).max())
