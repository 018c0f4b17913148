"""Arrays of every common type and layout are taken as they are, and left untouched."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import slicewise as sw
from tests.sums.samples import LARGE, METHODS, X, Y, normal

SIZES = [40, LARGE]


def through_function(x, y, weights):
    return sw.kernel_sum(x, y, weights, rng=0)


def through_operator(x, y, weights):
    return sw.KernelOperator(x, y, rng=0, weights=weights) @ weights


CALLS = pytest.mark.parametrize("call", [through_function, through_operator])


@pytest.mark.parametrize("count", SIZES)
@pytest.mark.parametrize(
    ("given", "returned"),
    [("int64", "float64"), ("uint8", "float64"), ("bool", "float64"), ("float16", "float32")],
)
def test_number_types(given, returned, count):
    x = np.random.default_rng(0).integers(2 if given == "bool" else 256, size=(count, 2))
    sums = sw.kernel_sum(x.astype(given), rng=0)
    assert sums.dtype == returned
    assert_array_equal(sums, sw.kernel_sum(x.astype(returned), rng=0))


@CALLS
def test_the_points_alone_set_the_float_type(call):
    single, weights = X.astype(np.float32), np.ones(3)
    assert call(single, None, weights).dtype == np.float32
    assert call(single, Y.astype(np.float64), weights).dtype == np.float64
    assert call(X.astype(np.float64), None, weights.astype(np.float32)).dtype == np.float64


def read_only(array, folder):
    array = array.copy()
    array.setflags(write=False)
    return array


def memory_mapped(array, folder):
    path = folder / f"{array.ndim}.npy"
    np.save(path, array)
    return np.load(path, mmap_mode="r")


LAYOUTS = {
    "list": lambda array, _: array.tolist(),
    "strided": lambda array, _: np.repeat(array, 2, axis=0)[::2],
    "backwards": lambda array, _: array[::-1].copy()[::-1],
    "fortran": lambda array, _: np.asfortranarray(array),
    "big-endian": lambda array, _: array.astype(">f8"),
    "read-only": read_only,
    "memory-mapped": memory_mapped,
}


@CALLS
@pytest.mark.parametrize("count", SIZES)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(layout, count, call, tmp_path):
    x, weights = normal(count, 2), normal(count, seed=1)
    given_x, given_weights = (LAYOUTS[layout](array, tmp_path) for array in (x, weights))
    sums = call(given_x, None, given_weights)
    assert type(sums) is np.ndarray
    assert_array_equal(sums, call(x, None, weights))


@pytest.mark.parametrize("method", METHODS)
def test_no_method_writes_to_its_inputs(method):
    arrays = normal(300, 2), normal(200, 2, seed=1), normal(300, 2, seed=2)
    copies = [array.copy() for array in arrays]
    sw.kernel_sum(*arrays, method=METHODS[method], rng=0)
    sw.KernelOperator(*arrays[:2], method=METHODS[method], rng=0).gradient(arrays[2])
    for array, copy in zip(arrays, copies, strict=True):
        assert_array_equal(array, copy)
        assert array.flags.writeable


@CALLS
@pytest.mark.parametrize("count", SIZES)
@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_columns_of_frames_are_matched_by_name(library, count, call):
    frame = pytest.importorskip(library).DataFrame
    x, y, weights = normal(count, 2) * [1, 3], normal(count, 2, seed=1) * [2, 1], np.ones(count)
    named_x, named_y = frame({"a": x[:, 0], "b": x[:, 1]}), frame({"b": y[:, 1], "a": y[:, 0]})
    assert_array_equal(call(named_x, named_y, weights), call(x, y, weights))


@CALLS
def test_tensors_come_back_as_tensors(call):
    torch = pytest.importorskip("torch")
    x, y = (torch.tensor(points, dtype=torch.float32) for points in (X, Y))
    sums = call(x, y, torch.ones(3))
    assert (type(sums), sums.dtype, sums.device) == (torch.Tensor, torch.float32, x.device)
    assert_allclose(sums.numpy(), call(X, Y, np.ones(3)), rtol=1e-5)


@CALLS
@pytest.mark.parametrize("columns", [(), (1,), (5,)])
def test_the_sums_have_the_columns_of_the_weights(columns, call):
    assert call(X, Y, np.ones((3, *columns))).shape == (4, *columns)
