"""Calls of a function on each array library, as `Prepare`s."""

from collections.abc import Callable
from functools import partial
from typing import Any

import dask
import dask.array as da
import jax
import numpy as np
import torch

from benchmarks.ratios.data import Case
from benchmarks.ratios.rows import Prepare

jax.config.update("jax_enable_x64", True)

# From a case to the function of its arrays.
Function = Callable[[Case], Callable[..., Any]]
Arrays = Callable[[Case], tuple[np.ndarray, ...]]


def one_sample(case: Case) -> tuple[np.ndarray, ...]:
    return (case.points,)


def two_samples(case: Case) -> tuple[np.ndarray, ...]:
    return case.x, case.y


def on_numpy(function: Function, arrays: Arrays) -> Prepare:
    return lambda case: partial(function(case), *arrays(case))


def on_torch(function: Function, arrays: Arrays) -> Prepare:
    return lambda case: partial(function(case), *map(torch.from_numpy, arrays(case)))


def on_jax(function: Function, arrays: Arrays) -> Prepare:
    """Under `jit`, compiled beforehand."""

    def prepare(case: Case) -> Callable[[], Any]:
        inputs = jax.block_until_ready([jax.device_put(array) for array in arrays(case)])
        compiled = jax.jit(function(case)).lower(*inputs).compile()
        return lambda: jax.block_until_ready(compiled(*inputs))

    return prepare


def on_dask(function: Function, arrays: Arrays) -> Prepare:
    """In Dask's default chunks of whole rows, on its threads."""

    def prepare(case: Case) -> Callable[[], Any]:
        call = function(case)
        inputs = [da.from_array(array, ("auto", -1), name=False) for array in arrays(case)]
        return lambda: dask.compute(call(*inputs), traverse=False)[0]

    return prepare


def torch_gradient(loss: Function) -> Prepare:
    """Forward and backward, with the gradient in the first sample."""

    def prepare(case: Case) -> Callable[[], Any]:
        call, x, y = loss(case), torch.from_numpy(case.x).requires_grad_(), torch.from_numpy(case.y)
        return lambda: torch.autograd.grad(call(x, y), x)[0]

    return prepare


def jax_gradient(loss: Function) -> Prepare:
    return on_jax(lambda case: jax.grad(loss(case)), two_samples)
