"""The tests of the other primitives, on the Triton kernels.

They run in Triton's interpreter with TRITON_INTERPRET=1, or on a GPU with TEST_DEVICE=cuda.
"""

from collections import Counter

import numpy as np
import pytest
from triton.runtime.interpreter import InterpreterBuilder, TensorHandle

import slicewise as sw
from slicewise._backends.primitives import pair_sums
from slicewise._backends.triton import lines, products, tiles
from slicewise._core.devices import SWITCH
from tests import brute_force
from tests.backends.test_formulas import *  # noqa: F403
from tests.backends.test_lines import *  # noqa: F403
from tests.backends.test_neighbours import cells  # noqa: F401
from tests.backends.test_neighbours import (
    test_a_near_field_equals_the_sum_over_all_pairs as near_field_test,
)
from tests.backends.test_pairs import *  # noqa: F403
from tests.devices import DEVICE, on_test_device
from tests.sums.samples import normal

# The interpreter computes with NumPy, which warns where a GPU is silent.
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
LAUNCHES = Counter()
if DEVICE == "cpu":
    del test_a_million_float32_terms_lose_no_digits  # noqa: F821  It would take minutes.


def in_tf32(values, rounding):
    return ((values.view(np.uint32) + np.uint32(rounding)) & np.uint32(0xFFFFE000)).view(np.float32)


def tensor_core_dot(builder, a, b, total, precision, _):
    """The interpreter's own product is plain float32, whichever precision was asked for."""
    (left, right), name = (np.ascontiguousarray(side.data) for side in (a, b)), precision.name
    if name == "TF32":
        product = in_tf32(left, 0) @ in_tf32(right, 0)
    else:
        assert name == "TF32x3"
        high, other = in_tf32(left, 0x1000), in_tf32(right, 0x1000)
        product = in_tf32(left - high, 0) @ other + high @ in_tf32(right - other, 0) + high @ other
    return TensorHandle(product + total.data, total.dtype.scalar)


@pytest.fixture(scope="module")
def place():
    def counted(kernel, *arguments, **options):
        LAUNCHES[kernel.__name__] += 1
        products.launch(kernel, *arguments, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(SWITCH, "triton")
        patch.setattr(InterpreterBuilder, "create_dot", tensor_core_dot)
        # Small problems then have several runs of sources, and several tiles in a run.
        patch.setattr(tiles, "FEWEST_PROGRAMS", 2)
        for module in (tiles, lines):
            patch.setattr(module, "launch", counted)
        yield on_test_device


@pytest.mark.parametrize("gradient", [False, True])
def test_a_near_field(gradient, cells):  # noqa: F811
    near_field_test(2 if DEVICE == "cpu" else 6, np.float32, gradient, cells)


@pytest.mark.skipif(DEVICE != "cpu", reason="a compiled kernel keeps its precision")
def test_plain_tf32_would_fail_these_tests(place, monkeypatch):
    x, y = normal(64, 30).astype(np.float32), normal(64, 30, seed=1).astype(np.float32)
    kernel, weights = sw.Gaussian(3.0), np.ones((64, 1))

    def error():
        sums = pair_sums(kernel.formula(), place(x), place(y), weights)
        return np.abs(sums / brute_force.sums(kernel, x, y, weights) - 1).max()

    assert error() < 2e-6
    monkeypatch.setattr(products, "PRECISION", "tf32")
    assert error() > 1e-4


@pytest.mark.parametrize(
    ("method", "kernels"),
    [
        (sw.methods.Exact(), {"sum_tiles"}),
        (sw.methods.Slicing(32, landmarks=48), {"sum_tiles", "spread_points", "read_points"}),
    ],
    ids=["exact", "slices and landmarks"],
)
def test_the_switch_brings_the_public_functions_to_the_kernels(method, kernels, place):
    x, mmd = normal(300, 8).astype(np.float32), sw.SquaredMMD("energy", method=method)
    points = place(x).tensor
    LAUNCHES.clear()
    sums = sw.kernel_sum(points, method=method, rng=0).numpy(force=True)
    assert LAUNCHES.keys() == kernels
    assert brute_force.relative_error(sums, sw.kernel_sum(x, method=method, rng=0)) < 1e-4
    found, truth = mmd.gradients(points, points + 1, rng=0), mmd.gradients(x, x + 1, rng=0)
    assert float(found.value) == pytest.approx(truth.value, rel=1e-4)
    assert brute_force.relative_error(found.x.numpy(force=True), truth.x) < 1e-3
