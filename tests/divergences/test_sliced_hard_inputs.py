"""Awkward but ordinary inputs give what float64 brute force gives on the stored values."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import slicewise as sw
from tests.divergences.on_slices import X, Y, distances, power_mean, weighted_pair

shortcuts = pytest.mark.parametrize("call", [sw.sliced_wasserstein, sw.max_sliced_wasserstein])


def one_far_point(points, rng):
    points[0] = 1e6
    return points


def mostly_duplicates(points, rng):
    return points * (rng.random((len(points), 1)) < 0.1)


CHANGES = {
    "offset": lambda points, rng: points + 1e6,
    "offset in float32": lambda points, rng: (points + 1e6).astype(np.float32),
    "Unix times": lambda points, rng: 1.7e9 + 3600 * points,
    "Unix times in float32": lambda points, rng: (1.7e9 + 3600 * points).astype(np.float32),
    "tiny": lambda points, rng: 1e-12 * points,
    "huge": lambda points, rng: (1e12 * points).astype(np.float32),
    "one far point": one_far_point,
    "Cauchy": lambda points, rng: points / rng.normal(size=points.shape),
    "lognormal": lambda points, rng: np.exp(3 * points),
    "mixed units": lambda points, rng: points * [1e-3, 1, 1e5],
    "two clusters": lambda points, rng: 1e-3 * points + 1e4 * (np.arange(len(points)) % 2)[:, None],
    "ties": lambda points, rng: np.round(points),
    "duplicates": mostly_duplicates,
    "all equal": lambda points, rng: np.ones_like(points) * rng.random(),
    "one point": lambda points, rng: points[:1],
    "one dimension": lambda points, rng: points[:, 0],
    "3072 dimensions": lambda points, rng: rng.normal(size=(min(len(points), 200), 3072)),
    "int64": lambda points, rng: (100 * points).astype(np.int64),
    "uint8": lambda points, rng: np.clip(128 + 90 * points, 0, 255).astype(np.uint8),
    "bool": lambda points, rng: points > 0,
    "float16": lambda points, rng: points.astype(np.float16),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
@pytest.mark.parametrize("sizes", [(20, 14), (3000, 3000)])
def test_awkward_values(change, sizes):
    rng = np.random.default_rng(0)
    x, y = (change(points, rng) for points in weighted_pair(0, sizes)[:2])
    family = sw.Linear(directions=sw.directions(4, x[:1].size, rng=0))
    single = x.dtype in (np.float16, np.float32)
    tolerance = 2e-7 if single else 1e-8
    metrics = [sw.Wasserstein(2), sw.Cramer(2)]
    if len(x) < 300:
        metrics.append(sw.L2(float(np.median(np.abs(np.diff(np.append(x, y) * 1.0)))) or 1.0))
    for metric in metrics:
        for weights in None, rng.integers(1, 10, len(x)):
            truth = distances(metric, family, x, y, weights)
            found = sw.Sliced(metric, family).gradients(x, y, x_weights=weights)
            assert found.value.dtype == found.x.dtype == (np.float32 if single else np.float64)
            assert_allclose(found.value, power_mean(truth, 2), rtol=tolerance)
            found = sw.MaxSliced(metric, family)(x, y, x_weights=weights)
            assert_allclose(found, truth.max(), rtol=tolerance)


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_the_search_on_awkward_values(change):
    rng = np.random.default_rng(0)
    x, y = (change(points, rng) for points in weighted_pair(0, (20, 14))[:2])
    found = sw.MaxSliced(slices=16, starts=2).estimate(x, y, rng=0)
    best = sw.Linear(directions=found.best_slice[None])
    assert_allclose(found.value, distances(sw.Wasserstein(), best, x, y), rtol=1e-5)
    assert found.value >= sw.sliced_wasserstein(x, y, slices=16, rng=0) * (1 - 1e-6)


@shortcuts
@pytest.mark.parametrize("dim", [1, 3])
def test_layouts_are_read_and_left_untouched(call, dim, tmp_path):
    x, y, _ = weighted_pair(dim=dim)
    np.save(tmp_path / "x.npy", x)
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    truth = call(x.copy(), y, rng=0)
    for layout in x, x.tolist(), np.asfortranarray(x), x.repeat(2, axis=0)[::2], mapped:
        assert call(layout, y, rng=0) == truth
        assert_array_equal(layout, mapped)


@pytest.mark.parametrize("kind", [sw.Sliced, sw.MaxSliced])
@pytest.mark.parametrize("family", [sw.Linear(16), sw.Circular(16)], ids=repr)
def test_counts_repeat_rows_and_zeros_drop_them(kind, family):
    x, y, _ = weighted_pair(0, (6, 5))
    x[1] = 1e9
    counts, divergence = np.array([3, 0, 1, 0, 2, 0]), kind(slices=family)
    found = divergence(x, y, x_weights=counts, rng=0)
    assert_allclose(found, divergence(x.repeat(counts, axis=0), y, rng=0), rtol=1e-5)
    assert_allclose(divergence.gradients(x, y, x_weights=counts, rng=0).value, found)


@shortcuts
def test_frames_are_matched_by_name(call):
    import pandas as pd
    import polars as pl

    for frame in pd.DataFrame, pl.DataFrame:
        x, y = frame({"a": X[:, 0], "b": X[:, 1]}), frame({"b": Y[:, 1], "a": Y[:, 0]})
        assert call(x, y, rng=0) == call(X, Y, rng=0)


@shortcuts
def test_equal_samples(call):
    x = weighted_pair(0, (500, 1))[0] + 1e6
    assert call(x, x) == call(x, x.copy(), p=1) == call(np.ones((4, 2)), np.ones((3, 2))) == 0


@shortcuts
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x": [[0, 0], [np.nan, 1]]}, "x has NaN at row 1"),
        ({"y": [[0, np.inf]]}, "y has infinity at row 0"),
        ({"y": np.empty((0, 2))}, "y is empty"),
        ({"x": np.ones((3, 9)), "y": np.ones(9)}, "x has 9 dimensions but y has 1"),
        ({"x_weights": [1, 2]}, "x_weights must have one row for each of the 3"),
        ({"x_weights": [0, 0, 0]}, "x_weights is all zero"),
        ({"y_weights": [1, -1, 1, 1]}, "y_weights is negative at row 1"),
        ({"p": 0}, "p must be"),
        ({"slices": 0}, "slices must be"),
        ({"slices": np.ones((2, 5))}, "transpose it"),
        ({"slices": [[np.nan, 0]]}, "directions has NaN"),
        ({"x": np.eye(784), "y": np.eye(784), "slices": sw.Polynomial()}, "80,622,640, over"),
        ({"rng": "seed"}, "rng must be"),
    ],
)
def test_errors_name_the_argument(call, arguments, message):
    with pytest.raises(sw.InputError, match=message):
        call(**{"x": X, "y": Y} | arguments)
