import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import slicewise as sw
from slicewise._core.errors import InputError
from slicewise.distributed.histograms import Histograms
from tests import brute_force
from tests.distributed.chunkings import even, frame, in_order, normal, uneven

RNG = np.random.default_rng(0)
X, Y = in_order(normal(9000)), normal(7000, seed=1)


def far_clusters(points):
    return points + 1e4 * (points[:, 1:2] > 0)


PAIRS = {
    "one law": (X, Y),
    "shifted": (X, Y + 0.2),
    "one small": (X, Y[:3000] + 0.2),
    "offset": (X + 1e6, Y + 1e6),
    "outlier": (np.vstack([X, np.full((1, 6), 1e6, "f4")]), Y),
    "cauchy": tuple(RNG.standard_cauchy((2, 8000, 4))),
    "far clusters": (far_clusters(X), far_clusters(Y)),
    "ties": (np.rint(X[:, :2]).astype(int), np.rint(Y[:, :2]).astype(int)),
    "line": (X[:, 0], Y[:, 0]),
}


def true_mmd(kernel, x, y, a=None, b=None, unbiased=False):
    a, b = (np.ones(len(p)) if w is None else w for p, w in ((x, a), (y, b)))
    a, b = a / a.sum(), b / b.sum()
    value = -2 * b @ brute_force.reference(kernel, x, y, a)
    for points, weights in ((x, a), (y, b)):
        own = weights @ weights * unbiased
        within = weights @ brute_force.reference(kernel, points, None, weights)
        value += (within - own * brute_force.radial(kernel, np.zeros(1))[0]) / (1 - own)
    return value


@pytest.mark.parametrize(
    ("pair", "kernel"),
    [(pair, sw.Energy()) for pair in PAIRS]
    + [(pair, sw.Gaussian(2.0)) for pair in ("one law", "outlier", "cauchy", "line")],
    ids=str,
)
def test_mmd(pair, kernel):
    x, y = PAIRS[pair]
    found, truth = sw.SquaredMMD(kernel).estimate(uneven(x), even(y), rng=0), true_mmd(kernel, x, y)
    assert found.value == pytest.approx(truth, rel=1e-2)
    assert abs(found.value - truth) <= 4 * found.error + 1e-6 * truth


def test_weighted_and_unbiased_mmd():
    a, b, kernel = RNG.lognormal(size=len(X)), RNG.integers(0, 3, len(Y)), sw.Gaussian(2.0)
    biased, unbiased = (true_mmd(kernel, X, Y, a, b, flag) for flag in (False, True))
    given = {"x_weights": even(a), "y_weights": b, "kernel": kernel, "rng": 0}
    assert sw.squared_mmd(uneven(X), even(Y), **given) == pytest.approx(biased, rel=1e-2)
    found = sw.squared_mmd(uneven(X), even(Y), unbiased=True, **given)
    assert found == pytest.approx(unbiased, abs=1e-2 * biased)


@pytest.mark.parametrize("method", ["exact", "slicing", "landmarks", "features"])
def test_forced_methods(method):
    mmd, truth = (
        sw.SquaredMMD(sw.Gaussian(2.0), method=method),
        true_mmd(sw.Gaussian(2.0), X, Y + 1),
    )
    found = mmd.estimate(even(X), even(Y + 1), rng=0)
    assert abs(found.value - truth) <= min(3 * found.error + 1e-6 * truth, 0.2 * truth)


def test_the_default_kernel_is_that_of_the_rows_in_memory():
    found = sw.squared_mmd(frame(X), frame(Y + 0.3), tol=1e-4, rng=0)
    assert found == pytest.approx(sw.squared_mmd(X, Y + 0.3, tol=0), rel=1e-4)


def test_the_default_scale_follows_the_weights():
    a = np.exp(-2 * (X**2).sum(axis=1)) * (X[:, 1] < 1)
    found = sw.squared_mmd(uneven(X), even(Y), x_weights=even(a), tol=1e-4, rng=0)
    assert found == pytest.approx(sw.squared_mmd(X, Y, x_weights=a, tol=0), rel=1e-4)


@pytest.mark.parametrize("divergence", [sw.SquaredMMD(), sw.Sliced(), sw.MaxSliced()], ids=repr)
def test_equal_samples_are_at_zero_in_any_chunks(divergence):
    assert divergence(even(X), uneven(X), rng=0) == 0


@pytest.mark.parametrize("metric", [sw.Wasserstein(1), sw.Wasserstein(2), sw.Cramer(2)], ids=repr)
@pytest.mark.parametrize("pair", PAIRS)
def test_histograms_state_their_error(pair, metric):
    x, y = PAIRS[pair]
    dim = x[:1].size
    sliced = sw.Sliced(metric, np.vstack([np.eye(1, dim), sw.directions(5, dim, rng=0)]))
    found, truth = sliced.estimate(uneven(x), even(y)), sliced(x, y)
    assert abs(found.value - truth) <= min(3 * found.error + 1e-6 * truth, 2e-3 * truth)


@pytest.mark.parametrize(
    "divergence",
    [
        sw.Sliced(slices=7),
        sw.Sliced(sw.L2(0.3), sw.Circular(4)),
        sw.Sliced(sw.Wasserstein(3), sw.Polynomial(4, degree=3)),
        sw.SquaredMMD(sw.SlicedKernel(sw.Cramer(2), 4)),
    ],
    ids=["corrected", "circular", "polynomial", "kernel"],
)
def test_one_seed_gives_the_slices_of_the_rows_in_memory(divergence):
    a = RNG.integers(0, 3, len(X))
    found = divergence(uneven(X), even(Y + 0.2), x_weights=even(a), rng=0)
    assert found == pytest.approx(divergence(X, Y + 0.2, x_weights=a, rng=0), rel=2e-3)


def test_samples_too_close_for_histograms(monkeypatch):
    monkeypatch.setattr("slicewise.distributed.sliced.MOST_CELLS", 1024)
    near, sliced = X + 1e-5 * normal(len(X), seed=2), sw.Sliced(slices=np.eye(2, 6))
    weights = np.tile([1, 2], len(X) // 2)
    for options in ({}, {"x_weights": weights, "y_weights": weights}):
        found = sliced(uneven(X), even(near), **options)
        assert found == pytest.approx(sliced(X, near, **options), rel=1e-3)
    monkeypatch.setattr("slicewise.distributed.survey.GATHERED_NUMBERS", 100)
    with pytest.raises(InputError, match="too close for histograms"):
        sliced(even(X), even(near))


def test_a_shuffled_near_copy_with_too_many_rows_to_sort_is_refused(monkeypatch):
    monkeypatch.setattr("slicewise.distributed.sliced.MOST_CELLS", 1024)
    x = np.random.default_rng(0).normal(size=(60_000, 3))
    near = np.random.default_rng(1).permutation(x + 1e-11 * normal(len(x), 3))
    with pytest.raises(InputError, match="too close for histograms"):
        sw.sliced_wasserstein(even(x), even(near), slices=64, rng=0)


def test_the_best_slice_of_a_change_too_small_for_the_sample():
    x, y = normal(60_000), normal(60_000, seed=1) + np.float32(0.015)
    found, truth = (sw.MaxSliced(slices=32).estimate(*own, rng=0) for own in [(even(x), y), (x, y)])
    assert found.value == pytest.approx(truth.value, rel=0.01)
    on_slice = sw.sliced_wasserstein(x, y, slices=found.best_slice[None])
    assert found.value == pytest.approx(on_slice, rel=2e-3)


def test_small_samples_give_the_result_in_memory():
    x, y = X[:50], Y[:40]
    for divergence in (sw.SquaredMMD(unbiased=True), sw.Sliced()):
        assert divergence(even(x), frame(y), rng=0) == divergence(x, y, rng=0)


@settings(max_examples=40)
@given(st.lists(st.integers(-5, 5), min_size=2, max_size=30), st.integers(1, 29))
def test_merged_histograms_are_those_of_all_rows(values, cut):
    def counted(own):
        return Histograms.of(
            np.array([[-2.0, 0.0, 0.5]]), [(np.array([own], float), np.ones(len(own)))]
        )

    cut = min(cut, len(values) - 1)
    merged, whole = counted(values[:cut]) + counted(values[cut:]), counted(values)
    np.testing.assert_equal(vars(merged), vars(whole))
    levels, corners = merged.quantiles(0)
    assert np.trapezoid(corners, levels) == pytest.approx(np.mean(values), abs=1e-12)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (1.0 - 2 * (np.arange(9000) == 6000), "x_weights is negative at row 6000"),
        (np.zeros(9000), "x_weights is all zero"),
        (np.ones((9000, 2)), "one number a point"),
        (np.ones(8999), "one row for each of the 9000 points"),
        (1.0 * (np.arange(9000) == 5), "x has only one row with weight"),
    ],
)
def test_bad_weights(weights, message):
    with pytest.raises(InputError, match=message):
        sw.energy_distance(even(X), Y, x_weights=even(weights), unbiased=True)
