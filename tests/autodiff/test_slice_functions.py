"""Slices that are a torch network, whose weights get gradients."""

import numpy as np
import pytest
import torch
from torch.autograd import grad, gradcheck

import slicewise as sw
from slicewise._backends.autodiff import slice_functions
from tests.autodiff.cases import arrays, assert_same_gradients, gap, leaves

MATRIX = np.random.default_rng(1).normal(size=(3, 4))


def family(matrix, tanh=torch.tanh):
    return sw.CustomSlices(7, size=4, function=lambda x, theta: tanh(x @ matrix) @ theta.T)


USES = {
    "sliced": lambda slices: sw.Sliced(slices=slices),
    "order 1": lambda slices: sw.Sliced(sw.Cramer(2), slices, order=1),
    "mmd": lambda slices: sw.SquaredMMD(sw.SlicedKernel(sw.L2(0.5), slices), unbiased=True),
    "sum": lambda slices: (
        lambda x, y, rng: sw.kernel_sum(x, y, kernel=sw.SlicedKernel(slices=slices), rng=rng)
    ),
    "max": lambda slices: sw.MaxSliced(slices=slices),
}


@pytest.mark.parametrize("use", USES)
def test_a_networks_weights_get_their_gradient(use):
    x, y, _, _ = arrays()

    def value(x, matrix):
        return USES[use](family(matrix))(x, y, rng=0)

    inputs = leaves(x, MATRIX)
    assert gap(value(*inputs), USES[use](family(MATRIX, np.tanh))(x, y, rng=0)) < 1e-6
    assert gradcheck(value, inputs, eps=1e-4, atol=1e-4, fast_mode=True)


@pytest.mark.parametrize("use", ["sliced", "order 1", "mmd", "sum"])
def test_large_samples_keep_no_values_on_slices(use, monkeypatch):
    x, y, matrix = inputs = leaves(*arrays((50, 40))[:2], MATRIX)
    call, shapes = USES[use](family(matrix)), set()
    whole = call(x, y, rng=0)
    monkeypatch.setattr(slice_functions, "RUN_VALUES", 2 * 90)
    with torch.autograd.graph.saved_tensors_hooks(lambda t: shapes.add(t.shape) or t, lambda t: t):
        in_runs = call(x, y, rng=0)
    assert not shapes & {(50, 2), (50, 7)}
    assert_same_gradients(in_runs, whole, inputs, 1e-10)


def test_equal_samples_in_runs_have_gradient_zero(monkeypatch):
    monkeypatch.setattr(slice_functions, "RUN_VALUES", 20)
    x, matrix = leaves(arrays()[0], MATRIX)
    value = sw.Sliced(slices=family(matrix))(x, x)
    assert value == 0
    assert not any(gradient.any() for gradient in grad(value, (x, matrix)))


@pytest.mark.parametrize("use", ["sliced", "max"])
def test_a_batch_is_its_items(use):
    batch, y, matrix = inputs = leaves(
        np.stack([arrays()[0], 2 * arrays()[0]]), arrays()[1], MATRIX
    )
    divergence = USES[use](family(matrix))
    looped = torch.stack([divergence(x, y, rng=0) for x in batch])
    assert_same_gradients(divergence(batch, y, rng=0), looped, inputs, 1e-10)


@pytest.mark.parametrize("use", ["sliced", "mmd"])
def test_estimates_and_gradients_call_the_network_with_tensors(use):
    x, y, matrix = leaves(*arrays()[:2], MATRIX)
    divergence = USES[use](family(matrix))
    value = divergence(x, y, rng=0)
    assert gap(divergence.estimate(x.detach(), y.detach(), rng=0).value, value) < 1e-12
    assert gap(divergence.gradients(x.detach(), y.detach(), rng=0).x, grad(value, x)[0]) < 1e-10


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x, theta: np.ones((len(x), len(theta))), "given torch arrays and must return one"),
        (lambda x, theta: theta @ x.T, r"must return shape \(points, slices\)"),
    ],
)
def test_a_function_that_returns_something_else(function, message):
    with pytest.raises(sw.InputError, match=message):
        sw.Sliced(slices=function)(*leaves(*arrays()[:2]))


def test_bad_points_are_reported_before_the_network_sees_them():
    x, y, matrix = leaves(*arrays()[:2], MATRIX)
    with pytest.raises(sw.InputError, match="y has infinity at row 0, column 2"):
        sw.Sliced(slices=family(matrix))(x, y / torch.tensor([1, 1, 0]))


def test_an_operator_refuses_a_network():
    x, matrix = leaves(arrays()[0], MATRIX)
    with pytest.raises(sw.InputError, match="use kernel_sum"):
        sw.KernelOperator(x, kernel=sw.SlicedKernel(slices=family(matrix)))
