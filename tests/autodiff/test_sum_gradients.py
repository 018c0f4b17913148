"""Gradients of kernel sums and of operators' products on tensors."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.autograd import grad, gradcheck

import slicewise as sw
from slicewise import methods
from slicewise.sums import backward
from tests import brute_force
from tests.autodiff import cases
from tests.autodiff.cases import arrays, assert_same_gradients, dense_matrix, gap, label, leaves


def through_function(x, y, weights, **options):
    return sw.kernel_sum(x, y, weights, rng=3, **options)


def through_operator(x, y, weights, **options):
    return sw.KernelOperator(x, y, rng=3, **options) @ weights


def through_transpose(x, y, weights, **options):
    operator = sw.KernelOperator(x if y is None else y, x, rng=3, **options)
    return weights @ operator if weights.ndim == 1 else operator.T @ weights


CALLS = pytest.mark.parametrize("call", [through_function, through_operator, through_transpose])


@CALLS
@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize("kernel", cases.KERNELS, ids=label)
def test_gradcheck(kernel, symmetric, call):
    def sums(x, y, weights, scale):
        scaled = replace(kernel, scale=scale) if kernel in cases.SCALED_KERNELS else kernel
        return call(x, None if symmetric else y, weights, kernel=scaled)

    x, y, weights, _ = arrays()
    weights = weights - 1 if symmetric else np.outer(weights, [1, -2]) + 0.3
    assert gradcheck(sums, leaves(x, y, weights, 1.2), atol=1e-7, rtol=1e-5, fast_mode=True)


@CALLS
def test_random_features_give_the_gradient_of_their_own_sums(call):
    def sums(x, y, weights, scale):
        return call(x, y, weights, kernel=sw.Laplace(scale), method=methods.RandomFeatures(4))

    # The features are float32 numbers, so the step must be long.
    assert gradcheck(sums, leaves(*arrays()[:3], 1.2), eps=2e-3, atol=1e-3, fast_mode=True)


@CALLS
@pytest.mark.parametrize(
    "method",
    [
        methods.Exact(),
        methods.Slicing(256),
        methods.Slicing(64, landmarks=48),
        methods.Landmarks(144),
        methods.Fourier(),
    ],
    ids=label,
)
def test_every_method_is_near_the_true_gradient(method, call):
    x, y, weights, scale = inputs = leaves(*arrays((300, 200))[:3], 1.5)
    sums = call(x, y, weights, kernel=sw.Gaussian(scale), method=method)
    truth = dense_matrix("gaussian", x, y, scale) @ weights
    assert_same_gradients(sums**2, truth**2, inputs, 2e-2)


@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize("method", ["auto", "exact"])
@pytest.mark.parametrize("columns", [3, 64])
def test_many_columns(columns, method, symmetric, monkeypatch):
    monkeypatch.setattr(backward, "SLOPE_VALUES", 2 * 250 * 16)
    x, y, _, _ = arrays((250, 200), 16)
    x[1] = x[0]
    weights = np.random.default_rng(1).normal(size=(250, columns))
    x, y, weights, scale = leaves(x + 1e6, y + 1e6, weights, 4.0)
    y = x if symmetric else y
    sums = sw.kernel_sum(x, y, weights, kernel=sw.Laplace(scale), method=method)
    truth = dense_matrix("laplace", x, y, scale) @ weights
    assert_same_gradients(sums**2, truth**2, (x, y, weights, scale), 1e-9)


@CALLS
@pytest.mark.parametrize("kernel", [sw.Gaussian(3.0), sw.Energy()], ids=label)
def test_the_backward_pass_of_a_large_sum_is_within_five_tolerances(kernel, call):
    x, y, weights, cotangent = arrays((20_000, 16_000), 4)
    inputs = leaves(x, y, weights, dtype=torch.float32)
    sums = call(*inputs, kernel=kernel, tol=2e-3)
    in_x, in_y, in_weights = (g[:100].numpy() for g in grad(sums, inputs, torch.tensor(cotangent)))
    truth = weights[:100, None] * brute_force.gradients(kernel, y, x[:100], cotangent)
    assert gap(in_x, truth) < 1e-2
    assert (
        gap(in_y, cotangent[:100, None] * brute_force.gradients(kernel, x, y[:100], weights)) < 1e-2
    )
    assert gap(in_weights, brute_force.sums(kernel, y, x[:100], cotangent)) < 1e-2


@pytest.mark.parametrize(("spread", "gap_between"), [(1, 0), (30, 0), (1, 1e4)])
def test_the_gradient_in_the_scale_holds_however_far_the_points_spread(spread, gap_between):
    x = spread * arrays((16_000, 1), 2)[0] + gap_between * (np.arange(16_000) % 2)[:, None]
    x, (scale,) = torch.tensor(x, dtype=torch.float32), leaves(1.0)
    (found,) = grad(sw.kernel_sum(x, kernel=sw.Gaussian(scale), rng=0).sum(), scale)
    above, below = (
        sw.kernel_sum(x.double(), kernel=sw.Gaussian(1 + step), tol=0).sum()
        for step in (1e-4, -1e-4)
    )
    assert gap(found, (above - below) / 2e-4) < 5e-3


def test_an_approximate_operator_is_differentiated_as_the_linear_map_that_it_is():
    x, y, weights, cotangent = arrays((40, 30))
    operator = sw.KernelOperator(x, y, method=methods.Slicing(3), rng=0)
    (weights,) = leaves(weights)
    (found,) = grad(operator @ weights, weights, torch.tensor(cotangent))
    assert gap(found, cotangent @ (operator @ np.eye(40))) < 1e-10


def test_an_operators_gradient_is_not_differentiated_again():
    x, y, weights = leaves(*arrays()[:3])
    slopes = sw.KernelOperator(x, y, kernel="energy").gradient(weights.detach())
    assert gap(slopes, brute_force.gradients(sw.Energy(), *arrays()[:3])) < 1e-12
    with pytest.raises(NotImplementedError, match="first derivatives only"):
        slopes.sum().backward()


@CALLS
@pytest.mark.parametrize("kernel", [sw.Energy(), sw.Riesz(-0.5), sw.Logarithmic(1.0)], ids=label)
def test_coincident_points_do_not_pull(kernel, call):
    (x,) = leaves(np.ones((3, 2)))
    assert not grad(call(x, None, torch.ones(3), kernel=kernel).sum(), x)[0].any()


def test_frames_are_matched_by_name_beside_weights_that_need_a_gradient():
    frame = pytest.importorskip("pandas").DataFrame
    x, y, weights, _ = arrays(dim=2)
    (weights,) = leaves(weights)
    named = frame(x, columns=["a", "b"]), frame(y[:, ::-1], columns=["b", "a"])
    truth = dense_matrix("energy", torch.tensor(x), torch.tensor(y)) @ weights
    assert_same_gradients(sw.kernel_sum(*named, weights, kernel="energy"), truth, weights, 1e-12)


def test_small_blocks_leave_nothing_behind_for_the_next():
    x, _, weights, _ = arrays((1001, 1), 6)
    truth = brute_force.sums(sw.Energy(), x, x, weights)
    for _ in range(2):
        assert gap(sw.kernel_sum(x, None, weights, kernel="energy", tol=0), truth) < 1e-12
