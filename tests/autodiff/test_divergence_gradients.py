"""Gradients of divergences on tensors, against differences and dense formulas."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from torch.autograd import grad, gradcheck

import slicewise as sw
from tests.autodiff import cases
from tests.autodiff.cases import arrays, assert_same_gradients, dense_mmd, gap, label, leaves

KERNELS = {"energy": lambda scale: sw.Energy(), "gaussian": sw.Gaussian, "laplace": sw.Laplace}


def weighted(divergence):
    return lambda x, y, a, b: divergence(x, y, x_weights=a, y_weights=b, rng=3)


@pytest.mark.parametrize("divergence", cases.DIVERGENCES, ids=label)
def test_gradcheck(divergence):
    assert gradcheck(weighted(divergence), leaves(*arrays()), atol=1e-6, rtol=1e-4)


def test_random_features_give_the_gradient_of_their_own_value():
    divergence = sw.SquaredMMD(sw.Gaussian(1.5), method=sw.methods.RandomFeatures(8))
    # The features are float32 numbers, so the step must be long.
    assert gradcheck(weighted(divergence), leaves(*arrays()), eps=2e-3, atol=1e-4)


@pytest.mark.parametrize("divergence", cases.SEARCHES, ids=label)
def test_gradcheck_through_a_search(divergence):
    # Against one point no two matchings tie, so the peak is no kink.
    inputs = leaves(*arrays((5, 1)))
    assert gradcheck(weighted(divergence), inputs, eps=1e-4, atol=1e-4, fast_mode=True)


def test_the_gradient_at_a_smooth_peak_is_that_on_the_best_slice():
    x, y, a, b = arrays((5, 1))
    best = sw.MaxSliced().estimate(x, y, x_weights=a, y_weights=b, rng=3).best_slice
    inputs = leaves(x, y, a, b)
    both = (weighted(kind)(*inputs) for kind in (sw.MaxSliced(), sw.Sliced(slices=best[None])))
    assert_same_gradients(*both, inputs[:3], 1e-10)


@pytest.mark.parametrize("divergence", cases.DIVERGENCES + cases.SEARCHES, ids=label)
def test_torch_agrees_with_numpy(divergence):
    x, y, a, b = arrays()
    expected = divergence.gradients(x, y, x_weights=a, y_weights=b, rng=3)
    inputs = leaves(x, y, a, b)
    value = weighted(divergence)(*inputs)
    assert_allclose(value.item(), weighted(divergence)(x, y, a, b), rtol=1e-8)
    for name, found in zip(("x", "y", "x_weights", "y_weights"), grad(value, inputs), strict=True):
        assert_allclose(found, getattr(expected, name), atol=1e-7)


@pytest.mark.parametrize("unbiased", [False, True])
@pytest.mark.parametrize("kernel", cases.SCALED_KERNELS, ids=label)
def test_the_gradient_in_the_scale(kernel, unbiased):
    x, y, a, b = arrays()

    def value(scale):
        mmd = sw.SquaredMMD(replace(kernel, scale=scale), unbiased=unbiased)
        return mmd(x, y, x_weights=a, y_weights=b)

    assert gradcheck(value, leaves(kernel.scale), atol=1e-7)


def test_a_default_scale_counts_as_a_constant():
    x, y = leaves(*arrays()[:2])
    kernel = sw.SquaredMMD().kernel_for(np.vstack(arrays()[:2]), None)
    assert_same_gradients(
        sw.squared_mmd(x, y), dense_mmd("gaussian", x, y, kernel.scale), (x, y), 1e-9
    )


@settings(max_examples=25)
@given(
    counts=st.tuples(st.integers(1, 330), st.integers(1, 330)),
    dim=st.sampled_from([1, 2, 7, 64]),
    name=st.sampled_from(list(KERNELS)),
    wanted=st.sampled_from([(0,), (1,), (0, 1)]),
    dtype=st.sampled_from([torch.float32, torch.float64]),
)
def test_any_small_mmd_is_exact(counts, dim, name, wanted, dtype):
    samples = leaves(*arrays(counts, dim)[:2], dtype=dtype)
    x, y = (points.requires_grad_(side in wanted) for side, points in enumerate(samples))
    value = sw.squared_mmd(x, y, kernel=KERNELS[name](dim**0.5), tol=0)
    truth = dense_mmd(name, x, y, 1.0 if name == "energy" else dim**0.5)
    tol = 1e-4 if dtype == torch.float32 else 1e-10
    assert_same_gradients(value, truth, [samples[side] for side in wanted], tol)


@pytest.mark.parametrize("shapes", [((2, 5, 3), (4, 3)), ((2, 1, 5, 3), (3, 4, 3)), ((5,), (4,))])
@pytest.mark.parametrize("divergence", [sw.SquaredMMD("energy"), sw.Sliced(slices=4)], ids=label)
def test_batch_axes_broadcast(divergence, shapes):
    rng = np.random.default_rng(0)
    inputs = leaves(*(rng.normal(size=shape) for shape in shapes), *arrays()[2:])
    assert gradcheck(weighted(divergence), inputs, fast_mode=True)


def test_one_scale_serves_a_batch():
    x, y = np.random.default_rng(0).normal(size=(2, 3, 4, 2))
    assert gradcheck(lambda scale: sw.squared_mmd(x, y, kernel=sw.Laplace(scale)), leaves([1.3]))


def two_clusters(x):
    return x + 1e4 * (np.arange(len(x)) % 2)[:, None]


def with_outlier(x):
    return np.vstack([x[1:], np.full(x.shape[1], 1e6)])


HARD = {
    "plain": (lambda x: x, 1.0),
    "offset": (lambda x: x + 1e6, 1.0),
    "tiny": (lambda x: x * 1e-12, 1e-12),
    "huge": (lambda x: x * 1e12, 1e12),
    "outlier": (with_outlier, 1.0),
    "two clusters": (two_clusters, 1.0),
    "ties": (np.round, 1.0),
    "narrow": (lambda x: x, 0.1),
    "wide": (lambda x: x, 100.0),
}


@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.parametrize("case", HARD)
def test_hard_inputs_in_float32(case, name):
    change, unit = HARD[case]
    x, y = leaves(*map(change, arrays((200, 150), 6)[:2]), dtype=torch.float32)
    (scale,) = leaves(1.0 if name == "energy" else 3 * unit)
    value = sw.squared_mmd(x, y, kernel=KERNELS[name](scale), tol=1e-3)
    inputs = (x, y) if name == "energy" else (x, y, scale)
    assert_same_gradients(value, dense_mmd(name, x, y, scale), inputs, 1e-3)


@pytest.mark.parametrize(
    ("case", "name"),
    [
        ("plain", "energy"),
        ("offset", "gaussian"),
        ("outlier", "laplace"),
        ("two clusters", "gaussian"),
    ],
)
def test_gradients_of_large_samples_are_within_five_tolerances(case, name):
    x, y = leaves(*map(HARD[case][0], arrays((14_000, 12_000), 5)[:2]), dtype=torch.float32)
    (scale,) = leaves(3.0)
    inputs = (x, y) if name == "energy" else (x, y, scale)
    value, truth = (
        sw.squared_mmd(x, y, kernel=KERNELS[name](scale), tol=tol, rng=0) for tol in (1e-2, 0)
    )
    assert_same_gradients(value, truth, inputs, 5e-2)


EVERY_KIND = [
    sw.SquaredMMD(),
    sw.SquaredMMD("energy"),
    sw.SquaredMMD(sw.Riesz(-0.5)),
    sw.Sliced(),
    sw.Sliced(sw.Cramer(2), 8),
    sw.Sliced(sw.L2(0.5), sw.Circular(8)),
    sw.Sliced(slices=cases.FAMILIES[-1]),
    sw.MaxSliced(),
]


@pytest.mark.parametrize("count", [1, 30, 8000])
@pytest.mark.parametrize("divergence", EVERY_KIND, ids=label)
def test_equal_samples_have_gradient_zero(divergence, count):
    points = arrays((count, 1))[0]
    x, y = leaves(points, points, dtype=torch.float32)
    for value in (divergence(x, y), divergence(x, x)):
        assert value == 0
        assert not grad(value, x)[0].any()


@pytest.mark.parametrize("divergence", EVERY_KIND, ids=label)
def test_rows_of_zero_weight_are_as_if_dropped(divergence):
    x, y, a, b = arrays((8, 4))
    a[::2] = 0
    all_rows, kept = leaves(x, x[1::2])
    found = grad(weighted(divergence)(all_rows, y, 1000 * a, b), all_rows)[0]
    assert not found[::2].any()
    assert gap(found[1::2], grad(weighted(divergence)(kept, y, a[1::2], b), kept)[0]) < 1e-6


@pytest.mark.parametrize(
    "kernel", [sw.Energy(), sw.Laplace(1.0), sw.Riesz(-0.5), sw.Logarithmic(1.0)]
)
def test_coincident_points_do_not_pull(kernel):
    (x,) = leaves([[1.0, 2.0], [1.0, 2.0]])
    assert not grad(sw.squared_mmd(x, [[1.0, 2.0]], kernel=kernel), x)[0].any()


def test_a_metric_without_a_gradient_is_refused_only_when_one_is_needed():
    divergence = sw.Sliced(lambda u, v, a, b: abs(u @ a - v @ b), 4)
    x, y = leaves(*arrays()[:2])
    with torch.no_grad():
        assert divergence(x, y) > 0
    with pytest.raises(sw.InputError, match="has no gradient"):
        divergence(x, y)
