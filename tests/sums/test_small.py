"""The shortcuts for small sums and MMDs: what they give, and what they leave to the general way."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

import slicewise as sw
from slicewise._backends.autodiff.shortcuts import by_shortcut
from slicewise.divergences.divergence_rule import DivergenceRule
from slicewise.sums.geometry import median_distance
from slicewise.sums.methods import Auto
from slicewise.sums.sum_rule import SumRule

KERNELS = [sw.Gaussian(2.0), sw.Energy(), sw.Laplace(0.5), sw.Matern(0.8, 3.0), sw.Riesz(-0.5)]
DATA = {
    "normal": lambda x: x,
    "far": lambda x: x + 1e3,
    "two tight clusters": lambda x: 1e-3 * x + (np.arange(len(x)) % 2)[:, None],
    "copies": lambda x: x[np.arange(len(x)) // 2],
    "an outlier first": lambda x: x + 1e3 * (np.arange(len(x)) == 0)[:, None],
}
CASES = {
    "counts": st.tuples(st.integers(2, 50), st.integers(2, 50)),
    "dim": st.sampled_from([1, 2, 7, 32, 33, 50, 64]),
    "dtype": st.sampled_from([np.float32, np.float64]),
    "kernel": st.sampled_from(KERNELS),
    "data": st.sampled_from(list(DATA)),
}
QUICK = settings(max_examples=150, derandomize=True, deadline=None)


def samples(counts, dim, dtype, data):
    rng = np.random.default_rng([*counts, dim])
    return [DATA[data](rng.normal(size=(n, dim)) / dim**0.5).astype(dtype) for n in counts]


def pulled(kernel, x, y, shares):
    """Return the gradient in y of Σ shares[m, n] F(y[m], x[n])."""
    r = cdist(y, x)
    pulls = shares * kernel.radial_derivative(r) / np.where(r > 0, r, 1)
    return np.einsum("mn,mnd->md", pulls, y[:, None].astype(float) - x)


def assert_close(found, truth, dtype):
    assert (found.dtype, found.shape) == (dtype, np.shape(truth))
    assert np.abs(found - truth).sum() <= 1000 * np.finfo(dtype).eps * np.abs(truth).sum()


@QUICK
@given(symmetric=st.booleans(), **CASES)
def test_sums_and_their_gradients(symmetric, counts, dim, dtype, kernel, data):
    x, y = samples(counts, dim, dtype, data)
    y = x if symmetric else y
    weights, cotangent = (np.linspace(1, 2, len(a), dtype=dtype) ** p for a, p in [(x, 1), (y, 2)])
    arrays = {"x": x, "weights": weights} | ({} if symmetric else {"y": y})
    find, matrix = SumRule(kernel, 1e-3, Auto()).shortcut, kernel.radial(cdist(y, x))
    assert_close(by_shortcut(find, arrays)[0], matrix @ weights, dtype)

    shares = np.outer(cotangent, weights)
    in_x, in_y = pulled(kernel, y, x, shares.T), pulled(kernel, x, y, shares)
    truth = {"x": in_x + in_y if symmetric else in_x, "y": in_y, "weights": cotangent @ matrix}
    found = by_shortcut(find, arrays | {"cotangent": cotangent}, tuple(arrays))
    # Only gradients that vanish, as those between copies do, are declined.
    assert found or np.abs(truth["x"]).max() < 1e-15
    for name, gradient in zip(arrays, found or [], strict=False):
        assert_close(gradient, truth[name], dtype)


@QUICK
@given(unbiased=st.booleans(), wanted=st.sampled_from(["", "x", "y", "xy", "yx"]), **CASES)
def test_mmds_and_their_gradients(unbiased, wanted, counts, dim, dtype, kernel, data):
    x, y = samples(counts, dim, dtype, data)
    y += 1
    own = [(1 - unbiased * np.eye(n)) / (n * (n - unbiased)) for n in counts]
    between = np.full(counts, -1 / np.prod(counts))
    shares, pooled = np.block([[own[0], between], [between.T, own[1]]]), np.vstack([x, y])
    find = DivergenceRule(sw.SquaredMMD(kernel, unbiased=unbiased)).shortcut
    value, *gradients = by_shortcut(find, {"x": x, "y": y}, tuple(wanted))
    terms = shares * kernel.radial(cdist(pooled, pooled))
    assert abs(value - terms.sum()) <= 100 * np.finfo(dtype).eps * np.abs(terms).sum()
    truth = dict(
        zip("xy", np.split(2 * pulled(kernel, pooled, pooled, shares), [len(x)]), strict=True)
    )
    for name, gradient in zip(wanted, gradients, strict=True):
        assert_close(gradient, truth[name], dtype)


X = np.random.default_rng(0).normal(size=(40, 3)).astype(np.float32)


@pytest.mark.parametrize(
    "arrays",
    [
        {"x": X, "y": np.where(X > 2, np.nan, X)},
        {"x": X * 1e12},
        {"x": X * 1e-12},
        {"x": X, "weights": np.full(40, np.inf, np.float32)},
        {"x": X, "weights": X[1:, 0]},
        {"x": X, "y": X + 30},
        {"x": np.vstack([X, X + 1e-6]), "weights": np.repeat(np.float32([1, -1]), 40)},
    ],
    ids=["NaN", "huge", "tiny", "infinite", "misshapen", "underflowing", "cancelling"],
)
def test_what_is_wrong_or_delicate_is_declined(arrays):
    assert by_shortcut(SumRule(sw.Gaussian(1.0), 1e-3, Auto()).shortcut, arrays) is None


def test_an_mmd_that_cancels_is_still_within_its_tolerance():
    near = X + np.float32(1e-4)
    truth = sw.squared_mmd(X.astype(float), near.astype(float))
    assert sw.squared_mmd(X, near) == pytest.approx(truth, rel=1e-2)


def test_gaps_whose_squares_underflow_in_float32_still_pull():
    x, y = np.float32([1e-30, 1e-26, 0.5]), np.float32([1e-28, 1e-24, 1])
    found, truth = (sw.SquaredMMD("energy").gradients(a, y).x for a in (x, np.float64(x)))
    assert found == pytest.approx(truth, rel=1e-5)


@pytest.mark.parametrize("dim", [3, 40])
def test_the_median_counts_each_pair_once(dim):
    x = np.random.default_rng(0).normal(size=(37, dim))
    assert median_distance(x) == pytest.approx(np.median(cdist(x, x)[np.triu_indices(37, 1)]))


def test_a_loss_does_not_keep_what_a_later_step_overwrites():
    x = torch.tensor(X, requires_grad=True)
    first, second = (sw.energy_distance(x, torch.tensor(X + shift)) for shift in (1, 2))
    (gradient,) = torch.autograd.grad(3 * first, x)
    assert first != second
    assert np.allclose(gradient, 3 * sw.SquaredMMD("energy").gradients(X, X + 1).x)
