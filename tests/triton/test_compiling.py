"""Every branch of the kernels compiles for an H100, from the arguments that the primitives pass."""

import re
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from triton.backends.compiler import GPUTarget
from triton.runtime import JITFunction, driver

import slicewise as sw
from slicewise._backends.cpu.line_grids import Projection
from slicewise._backends.primitives import read_lines, spread_on_lines
from slicewise._backends.triton import tiles
from slicewise._core.device_arrays import DeviceArray
from slicewise._core.devices import SWITCH
from slicewise.kernels.formula import Split

SM_90 = GPUTarget("cuda", 90, 32)
# The least that a block may have on any GPU from sm_80 on.
SHARED_BYTES = 99 * 1024
GAUSSIAN, LAPLACE = sw.Gaussian(1.0).formula(), sw.Laplace(1.0)


@pytest.fixture
def compiled(monkeypatch):
    """Collects each kernel in place of launching it."""
    kernels = []

    run = JITFunction.run

    def compile_only(kernel, *arguments, warmup, **options):
        kernels.append(run(kernel, *arguments, warmup=True, **options))

    absent_gpu = SimpleNamespace(
        get_current_target=lambda: SM_90, get_current_device=lambda: 0, get_current_stream=int
    )
    monkeypatch.setattr(driver, "_active", absent_gpu)
    monkeypatch.setenv(SWITCH, "triton")
    monkeypatch.setattr(JITFunction, "run", compile_only)
    return kernels


def assert_fits(kernels, on_tensor_cores=True):
    (kernel,) = kernels
    assert kernel.asm["cubin"]
    assert ".target sm_90" in kernel.asm["ptx"]
    assert kernel.metadata.shared <= SHARED_BYTES
    assert ("mma" in kernel.asm["ptx"]) == on_tensor_cores
    assert all("tf32x3" in line for line in re.findall(r"tt\.dot .*", kernel.asm["ttir"]))
    # Atomic sums of floats would not be repeatable.
    assert not re.search(r"\b(atom|red)\.\S*f(32|64)", kernel.asm["ptx"])


@pytest.mark.parametrize(
    ("formula", "dim", "columns", "task"),
    [
        (GAUSSIAN, 30, 1, "sums"),
        (LAPLACE.formula(), 784, 3, "nearest"),
        (sw.Energy().formula(), 1, 1, "sums"),
        (sw.Riesz(0.5).formula(), 16, 1, "nearest"),
        (replace(sw.ThinPlate(1.0).formula(), split=Split(1.0, (1.0, 2.0))), 3, 1, "sums"),
        (sw.Energy().slope_formula(), 30, 2, "gradient"),
        (LAPLACE.slope_formula(), 2, 1, "gradient"),
        (GAUSSIAN, tiles.MOST_GRADIENT_DIMENSIONS, 1, "gradient"),
    ],
    ids=lambda value: getattr(getattr(value, "shape", None), "name", None),
)
def test_tiles(formula, dim, columns, task, compiled):
    x, weights = torch.ones(100, dim), torch.ones(100, columns, dtype=torch.float64)
    nearest = torch.ones(100, dtype=torch.float64) if task == "nearest" else None
    tiles.tile_sums(formula, x, x, weights, task == "gradient", nearest)
    assert_fits(compiled, on_tensor_cores=dim > 4)


@pytest.mark.parametrize(
    ("task", "dim"), [("spread", 30), ("round", 784), ("read", 30), ("read apart", 3)]
)
def test_lines(task, dim, compiled):
    points = DeviceArray(torch.ones(100, dim))
    projection = Projection(np.ones(dim), np.ones((5, dim)), np.ones(5))
    if task in ("spread", "round"):
        spread_on_lines(points, projection, np.ones((100, 1)), 64, rounded=task == "round")
    else:
        along = None if task == "read" else projection.directions
        read_lines(points, projection, np.ones((5, 1, 64)), along)
    assert_fits(compiled)
