"""The public functions on the device path, against brute force and NumPy under one seed."""

from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.autograd import gradcheck

import slicewise as sw
from slicewise._core.devices import SWITCH, backend
from tests import brute_force
from tests.device.cases import METHODS, SLICED, assert_close, tensors, with_gradients
from tests.devices import DEVICE
from tests.sums.samples import KERNELS, X, Y, normal, sheet

HARD = {
    "offset": lambda x: x + 1e6,
    "tiny": lambda x: x * 1e-12,
    "huge": lambda x: x * 1e12,
    "outlier": lambda x: np.vstack([x[1:], x[:1] + 1e6]),
    "heavy tails": lambda x: x / x[::-1, ::-1],
    "units": lambda x: x * np.geomspace(1e-3, 1e5, x.shape[1]),
    "clusters": lambda x: x + 1e4 * (np.arange(len(x)) % 2)[:, None],
    "duplicates": lambda x: x[np.arange(len(x)) % 7],
    "all equal": np.ones_like,
    "one point": lambda x: x[:1],
    "one dimension": lambda x: x[:, 0],
    "wide": lambda x: np.tile(x[:20], 384),
}
DIVERGENCES = {
    "energy": sw.SquaredMMD("energy"),
    "unbiased": sw.SquaredMMD(sw.Matern(0.8, 2.0), unbiased=True),
    **SLICED,
    "polynomial": sw.Sliced(slices=sw.Polynomial(6)),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("case", HARD)
def test_hard_inputs(case, dtype):
    x, y = (HARD[case](normal(n, 8, seed=n)).astype(dtype) for n in (300, 260))
    for kernel in ("gaussian", "energy", "logarithmic"):
        sums, report = sw.kernel_sum_with_report(*tensors(x, y), kernel=kernel, tol=0)
        truth = brute_force.sums(report.kernel, x, y)
        brute_force.assert_contract(sums.numpy(force=True), truth, 1e-5)
    for divergence in (sw.SquaredMMD("energy", tol=1e-4), SLICED["W2"]):
        found = divergence.gradients(*tensors(x, y), rng=0)
        truth = divergence.gradients(x.astype(float), y.astype(float), rng=0)
        expected = [dtype(truth.value), abs(truth.x).sum(0).astype(dtype)]
        # Equal rows may share out their gradients in any order.
        assert_close([found.value, found.x.abs().sum(0)], expected, 1e-3)


@pytest.mark.parametrize(
    ("law", "kernel"),
    [("sheet", "gaussian"), ("sheet", "energy"), ("tails", "laplace"), ("plane", "matern")],
)
def test_planned_sums_keep_the_contract(law, kernel):
    x = {
        "sheet": sheet(16_000, 12),
        "tails": np.random.default_rng(0).standard_t(2, (30_000, 5)),
        "plane": normal(16_000, 2) + 1e4,
    }[law].astype(np.float32)
    sums, report = sw.kernel_sum_with_report(*tensors(x), kernel=KERNELS[kernel], tol=1e-2, rng=0)
    assert report.method != "exact"
    truth = brute_force.reference(report.kernel, x, x[::10])
    brute_force.assert_contract(sums.numpy(force=True)[::10], truth, 1e-2, kernel != "energy")


@pytest.mark.parametrize("kernel", ["gaussian", "thin_plate", "singular_riesz"])
@pytest.mark.parametrize("method", ["exact", "slicing", "both", "landmarks"])
def test_one_seed_gives_the_sums_of_numpy(method, kernel):
    x, weights = normal(600, 6), normal(600, 2, seed=1)
    options = {"kernel": KERNELS[kernel], "method": METHODS[method], "rng": 3}
    ours, theirs = sw.KernelOperator(*tensors(x), **options), sw.KernelOperator(x, **options)
    found = ours @ tensors(weights)[0], ours.gradient(weights)
    assert_close(found, (theirs @ weights, theirs.gradient(weights)), 1e-6)
    assert ours.report.sizes == theirs.report.sizes


@settings(max_examples=40)
@given(st.integers(2, 30), st.integers(2, 30), st.integers(1, 6), st.booleans(), st.data())
def test_one_seed_gives_the_divergences_of_numpy(count, others, dim, weighted, data):
    divergence = DIVERGENCES[data.draw(st.sampled_from(list(DIVERGENCES)))]
    x, y = normal(count, dim), normal(others, dim, seed=1)
    # Two rows always have weight.
    weights = np.maximum(normal(count), np.arange(count) < 2) if weighted else None
    truth = divergence.gradients(x, y, x_weights=weights, rng=0)
    x, y, weights = tensors(x, y, weights)
    found = divergence.gradients(x, y, x_weights=weights, rng=0)
    names = ["value", "x", "y", "x_weights"][: 3 + weighted]
    assert_close(*([getattr(side, name) for name in names] for side in (found, truth)), 1e-8)


@pytest.mark.parametrize("divergence", DIVERGENCES.values(), ids=DIVERGENCES)
def test_gradients_match_differences(divergence):
    arguments = tensors(normal(5, 5), normal(4, 5, seed=1), 1 + normal(5) ** 2)
    assert gradcheck(
        lambda x, y, weights: divergence(x, y, x_weights=weights, rng=0),
        [argument.requires_grad_() for argument in arguments],
        fast_mode=True,
    )


@pytest.mark.parametrize("divergence", ["energy", "W2"])
def test_equal_samples(divergence):
    x = normal(50, 6)
    found = with_gradients(DIVERGENCES[divergence], *tensors(x, x))
    assert not any(result.any() for result in found)


@pytest.mark.parametrize(
    "dtype", [torch.int64, torch.uint8, torch.bool, torch.half, torch.bfloat16]
)
def test_other_types(dtype):
    x, y = (points.abs().to(dtype) for points in tensors(X, Y))
    expected = dtype if dtype.is_floating_point else torch.float64
    for call in (sw.kernel_sum, sw.energy_distance, partial(sw.sliced_wasserstein, rng=0)):
        found, truth = call(x, y), call(*(p.double().numpy(force=True) for p in (x, y)))
        assert (found.dtype, found.device) == (expected, x.device)
        assert_close([found.double()], [truth], 4 * torch.finfo(expected).eps + 1e-14)


def test_strided_points_are_left_untouched_and_mix_with_arrays():
    x, y = normal(9, 400).T[::2], normal(50, 9)
    strided = tensors(normal(9, 400))[0].T[::2]
    for call in (sw.kernel_sum, sw.energy_distance, partial(sw.sliced_wasserstein, rng=0)):
        assert_close([call(strided, y), call(y.tolist(), strided)], [call(x, y), call(y, x)], 1e-12)
    assert_close([strided], [x], 0)


def test_an_operator_keeps_its_own_points():
    (x,), weights = tensors(normal(40, 5)), np.ones(40)
    operator = sw.KernelOperator(x)
    before = operator @ weights
    x.zero_()
    assert torch.equal(operator @ weights, before)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda x: x / (x != x[3, 1]), "x has infinity at row 3, column 1"),
        (lambda x: x.abs().sub(x[2, 0].abs()).mul(torch.inf), "x has (NaN|infinity) at row 0"),
        (lambda x: x[:0], "x is empty"),
        (lambda x: x[:, :2], "x has 2 dimensions but y has 3"),
        (lambda x: x * 1e200, "outside the limits"),
        (lambda x: x * 1j, "x must be a rectangular array of real numbers"),
    ],
)
@pytest.mark.parametrize("call", [sw.kernel_sum, sw.sliced_wasserstein])
def test_bad_points(call, spoil, message):
    (x,) = tensors(normal(5, 3))
    with pytest.raises(sw.InputError, match=message):
        call(spoil(x), x)


def test_a_gradient_is_not_dropped_silently():
    with pytest.raises(sw.InputError, match="x requires a gradient"):
        sw.kernel_sum_with_report(tensors(normal(5, 3))[0].requires_grad_())


@pytest.fixture
def careless_torch():
    before = torch.get_float32_matmul_precision()

    def call(function):
        torch.set_float32_matmul_precision("medium")
        with torch.autocast(torch.device(DEVICE).type, torch.bfloat16):
            return function()

    yield call
    torch.set_float32_matmul_precision(before)


@pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
def test_results_repeat_to_the_bit_whatever_torch_may_round(method, careless_torch):
    def total(x, y):
        sums = sw.kernel_sum(x, y, method=method, rng=0)
        return sums + sw.squared_mmd(x, y, method=method, rng=0) + SLICED["W1"](x, y, rng=0)

    points = tensors(*(normal(n, 20, seed=n).astype(np.float32) for n in (700, 500)))
    run = partial(with_gradients, total, *points)
    assert all(map(torch.equal, run(), careless_torch(run)))


def test_transforms():
    x, y = tensors(normal(3, 20, 5), normal(15, 5, seed=1))
    for call in (sw.energy_distance, lambda x, y: sw.kernel_sum(x, y, kernel="energy").sum()):
        found = torch.vmap(torch.func.grad(call), (0, None))(x, y)
        assert_close(found, [with_gradients(call, item, y)[1] / 3 for item in x], 1e-12)


@pytest.mark.parametrize(
    ("switch", "expected"),
    [
        ("", ["numba", "torch", "numba", "numba"]),
        ("numba", ["numba"] * 4),
        ("torch", ["torch", "torch", "torch", "numba"]),
        ("Triton", ["triton", "triton", "triton", "numba"]),
    ],
)
def test_the_switch(switch, expected, monkeypatch):
    monkeypatch.setenv(SWITCH, switch)
    assert list(map(backend, ["cpu", "cuda", "xpu", "mps"])) == expected


def test_a_misspelt_switch(monkeypatch):
    monkeypatch.setenv(SWITCH, "cuda")
    with pytest.raises(sw.InputError, match=f"{SWITCH} must be one of 'auto', 'numba'"):
        sw.kernel_sum(torch.ones(3, 2))
