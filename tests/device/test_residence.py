"""On a strict stand-in for a GPU, nothing as large as the points crosses to or from the host."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import torch

import slicewise as sw
from slicewise._backends.torch import blocks, pairs
from slicewise._core import devices
from slicewise.divergences import projector
from tests.device.cases import METHODS, SLICED, assert_close, tensors, with_gradients
from tests.device.stand_in import STAND_IN, StandIn
from tests.sums.samples import normal, sheet

# No other axis has this length, so the rows of points that cross can be counted.
DIM = 37


@pytest.fixture
def check(monkeypatch):
    """Runs a call on the stand-in and through Numba, compares them, and returns the stand-in."""

    def run(call, *arrays, room=2e-3, counted=True, sorts=False):
        monkeypatch.setenv(devices.SWITCH, "numba")
        given = tensors(*arrays, device="cpu")
        # The host sorts float32 slices as they are, where rounding may swap two neighbours.
        truth = with_gradients(call, *(own.double() if sorts else own for own in given))
        if sorts:
            truth = [own.to(like.dtype) for own, like in zip(truth, given[:1] + given, strict=True)]
        monkeypatch.setenv(devices.SWITCH, "torch")
        # Work is then cut into as many jobs as on the host, so that a thread would be seen.
        monkeypatch.setattr(devices, "WIDENING", 1)
        with StandIn() as device:
            arguments = tensors(*arrays, device=STAND_IN)
            device.crossings.clear()
            found = with_gradients(call, *arguments)
            crossings, device.crossings = device.crossings, []
            assert {result.device for result in found} == {STAND_IN}
            assert_close(found, truth, room)
        device.crossings = crossings
        if counted:
            *_, count, dim = arrays[0].shape
            # Samples and landmarks cross, but all of them together are not one copy of x.
            assert device.rows_crossed(dim) < count
            assert device.largest_crossing < count * dim / 4
        return device

    return run


def samples(count, others):
    return sheet(count, DIM).astype(np.float32), sheet(others, DIM, seed=5).astype(np.float32) + 0.1


def test_the_stand_in_is_strict():
    with StandIn() as device:
        host = torch.ones(3, 2)
        remote = host.to(STAND_IN)
        for wrong, message in [
            (lambda: remote + host, "mixes"),
            (lambda: remote[torch.tensor([0])], "mixes"),
            (lambda: remote @ remote.T, "rounded"),
            (lambda: remote.cumsum(0), "repeatable"),
            (remote.numpy, "numpy"),
        ]:
            with pytest.raises((AssertionError, TypeError, RuntimeError), match=message):
                wrong()
        with ThreadPoolExecutor() as pool, pytest.raises(AssertionError, match="another thread"):
            pool.submit(remote.neg).result()
        assert (2 * remote).cpu().tolist() == [[2, 2]] * 3
    assert device.crossings == [(3, 2), (3, 2)]


@pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
def test_sums(method, check):
    def call(x, y, weights, scale):
        return sw.kernel_sum(x, y, weights, kernel=sw.Laplace(scale), method=method, rng=0)

    check(call, *samples(8000, 300), 1 + normal(8000) ** 2, np.float32(3))


def test_planned_sums(check):
    x = samples(12_000, 1)[0]
    check(partial(sw.kernel_sum, rng=0), x, room=1e-2)
    assert sw.kernel_sum_with_report(x, rng=0)[1].method == "landmarks"


@pytest.mark.parametrize("method", ["exact", "both"])
def test_operators(method, check):
    def call(x, y, weights):
        operator = sw.KernelOperator(x, y, kernel="energy", method=METHODS[method], rng=0)
        return operator.T @ (operator @ weights)

    check(call, *samples(8000, 300), 1 + normal(8000, 2) ** 2)


def test_sums_with_many_columns(check):
    call = partial(sw.kernel_sum, kernel=sw.Gaussian(2.0))
    check(call, *samples(2400, 200), normal(2400, 9))


@pytest.mark.parametrize(
    ("mmd", "count"),
    [
        (sw.SquaredMMD("energy", unbiased=True), 600),
        (sw.SquaredMMD("energy"), 24_000),
        (sw.SquaredMMD(method=METHODS["both"], unbiased=True), 8000),
    ],
    ids=["small", "planned", "forced"],
)
def test_squared_mmd(mmd, count, check):
    def call(x, y, weights):
        return mmd(x, y, x_weights=weights, rng=0)

    check(call, *samples(count, count // 2), 1 + normal(count) ** 2, room=5e-2)


@pytest.mark.parametrize("divergence", SLICED.values(), ids=SLICED)
@pytest.mark.parametrize("weighted", [False, True])
def test_sliced(divergence, weighted, check, monkeypatch):
    def call(x, y, weights=None):
        return divergence(x, y, y_weights=weights, rng=0)

    monkeypatch.setattr(projector, "BLOCK_VALUES", 2**15)
    check(call, *samples(2000, 2000), *[normal(2000) ** 2] * weighted, room=1e-5, sorts=True)


def test_a_slice_function_and_a_batch(check):
    slices = sw.CustomSlices(5, function=lambda x, rows: (x.double() @ rows.double().T).tanh())
    x, y = samples(2000, 500)
    check(partial(sw.Sliced(slices=slices), rng=0), x.reshape(2, -1, DIM), y)
    check(partial(sw.energy_distance, rng=0), x.reshape(2, -1, DIM), y)


def test_max_sliced(check):
    check(
        partial(sw.MaxSliced(slices=8, starts=2, steps=3), rng=0), *samples(4000, 500), sorts=True
    )


def test_results_that_record_no_gradient():
    x, y = samples(2000, 300)
    with StandIn() as device:
        x, y = tensors(x, y, device=STAND_IN)
        device.crossings.clear()
        found = [
            sw.kernel_sum_with_report(x, y, kernel="energy")[0],
            sw.KernelOperator(x, y, kernel="energy").gradient(np.ones(2000)),
            SLICED["W2"].estimate(x, y).error,
            sw.SquaredMMD("energy").gradients(x.expand(2, -1, -1), y).x,
        ]
    assert {result.device for result in found} == {STAND_IN}
    assert device.largest_crossing < 2000 * DIM / 4


@pytest.mark.parametrize(
    ("dim", "options"),
    [
        (1, {"kernel": "energy"}),
        (2, {"kernel": sw.Gaussian(0.02), "tol": 0}),
        (2, {"kernel": sw.Logarithmic(1.0), "method": "fourier"}),
        (3, {"kernel": sw.Gaussian(2.0), "method": "fourier"}),
    ],
    ids=["sorted", "near pairs", "grid and near pairs", "grid"],
)
def test_few_dimensions(dim, options, check, monkeypatch):
    monkeypatch.setattr(pairs, "LEAVES_AT_ONCE", 16)
    count = 9000 if options.get("tol") == 0 else 1500
    # A grid is checked at probes, which become exact, and rounding may choose other ones.
    room = 1e-3 if "method" in options else 1e-12
    check(partial(sw.kernel_sum, **options, rng=0), normal(count, dim), room=room, counted=False)


@pytest.mark.parametrize(
    "call",
    [
        partial(sw.kernel_sum, kernel=sw.Radial(lambda r: 1 / (1 + r**2))),
        partial(sw.squared_mmd, kernel=sw.SlicedKernel(slices=4), rng=0),
        partial(sw.Sliced(sw.Cramer(2, sw.Gaussian(1.0)), 4), rng=0),
    ],
    ids=["own kernel", "sliced kernel", "smoothed metric"],
)
def test_what_goes_through_the_host_is_right(call, check):
    device = check(call, *samples(100, 80), room=1e-6, counted=False)
    assert (100, DIM) in device.crossings


def test_memory_is_linear(check, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_ENTRIES", 2**17)
    monkeypatch.setattr(projector, "ROUND_VALUES", 2**15)
    x, y = samples(1500, 1500)
    for call in (sw.energy_distance, sw.sliced_wasserstein):
        assert check(partial(call, rng=0), x, y, counted=False).largest <= max(2**17, 2 * x.size)
