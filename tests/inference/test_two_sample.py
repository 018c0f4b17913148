"""The default test: known values, level, power, and hard inputs."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import binom

import slicewise as sw

X, Y = [[0, 0], [1, 0], [0, 2]], [[1, 1], [3, 0], [2, 2], [-1, 3]]


def shifted(rows, dim=3, shift=0.0, seed=0):
    x, y = np.random.default_rng(seed).normal(size=(2, rows, dim))
    y[:, 0] += shift
    return x, y


def quick(x, y, **options):
    return sw.two_sample_test(x, y, **({"n_resamples": 99, "rng": 0} | options))


def assert_same(result, expected, atol=0.0):
    assert_allclose(result.statistic, expected.statistic, rtol=0, atol=atol)
    assert_allclose(result.null_distribution, expected.null_distribution, rtol=0, atol=atol)
    assert result.pvalue == expected.pvalue


@pytest.mark.parametrize("divergence", [None, "energy", sw.Sliced()])
def test_known_pvalues(divergence):
    assert quick(np.arange(50), np.arange(1000, 1050), divergence=divergence).pvalue == 0.01
    for rows in (3, 400):
        same = quick(np.full((rows, 2), 0.1), np.full((rows + 1, 2), 0.1), divergence=divergence)
        assert (same.pvalue, same.statistic, same.effect_size) == (1, 0, 0)


def test_pvalue_counts_the_observed_split_and_the_null_distribution():
    result = quick(*shifted(300), n_resamples=599)
    assert result.null_distribution.shape == (599,)
    reached = (result.null_distribution >= result.statistic - 1e-3).sum()
    assert 0 < reached < 599
    assert result.pvalue == (1 + reached) / 600


def test_tiny_samples_take_every_split_once():
    result = sw.two_sample_test(X, Y, rng=0)
    assert len(result.null_distribution) == 35
    assert result.pvalue == np.mean(result.null_distribution >= result.statistic - 1e-3)
    assert sw.two_sample_test(np.arange(5), np.arange(100, 104), rng=0).pvalue <= 2 / 126


def test_one_row():
    assert quick([0], [3]).pvalue == 1
    assert sw.two_sample_test(shifted(200)[0], [[9, 9, 9]], rng=0).pvalue < 0.02


NULLS = {
    "ratings": lambda rng: np.split(rng.integers(1, 6, 120), 2),
    "rare events": lambda rng: np.split(rng.random(1200) < 0.02, 2),
    "500 against 50": lambda rng: np.split(rng.normal(size=(550, 2)), [500]),
}


@pytest.mark.parametrize("draw", NULLS.values(), ids=NULLS)
def test_level(draw):
    rng, runs = np.random.default_rng(0), 120
    pvalues = np.array([quick(*draw(rng), n_resamples=19, rng=rng).pvalue for _ in range(runs)])
    for level in (0.05, 0.25, 0.5):
        assert (pvalues <= level).sum() <= binom.ppf(0.999, runs, level)


def test_sorted_rows_do_not_bias_the_bins():
    rng = np.random.default_rng(0)
    pvalues = [quick(*np.sort(rng.normal(size=(2, 1000))), rng=rng).pvalue for _ in range(15)]
    assert 0.2 < np.mean(pvalues) < 0.8


def test_rows_shuffled_with_the_tests_own_seed():
    rng = np.random.default_rng(0)
    x, y = (rng.permutation(np.arange(1000) < ones) for ones in (500, 400))
    assert quick(x, y, rng=0).pvalue == 0.01


def test_finds_a_local_change_that_the_median_bandwidth_misses():
    rng = np.random.default_rng(0)
    centres, noise = rng.choice([-20.0, 20.0], (2, 2000, 2)), rng.normal(size=(2, 2000, 2))
    noise[1, (centres[1] > 0).all(axis=1)] *= 1.4
    assert quick(*(centres + noise)).pvalue == 0.01
    assert quick(*(centres + noise), divergence="gaussian").pvalue > 0.01


def test_finds_a_change_that_no_column_shows():
    x, _ = shifted(1000, 4)
    x[:, 1] = (x[:, 0] + x[:, 1]) * 1e-3
    y = np.column_stack([x[::-1, 0], x[:, 1:]])
    result = quick(x, y)
    assert result.pvalue == 0.01
    assert [(c.pvalue, c.effect_size) for c in result.columns] == 4 * [(1, 0)]
    # Correlation 0.71 against 0 has a total variation of 0.29.
    assert 0.15 < result.effect_size < 0.35


def test_finds_a_few_wild_rows_among_many():
    x, y = shifted(30_000, 2)
    y[:150, 1] = 1e6
    result = quick(x, y)
    assert (result.pvalue, result.columns[0].name) == (0.01, 1)
    assert set(result.witness.extreme_rows(x, y)[1]) <= set(np.flatnonzero(y[:, 1] > 2.5))


@pytest.mark.parametrize(
    ("rows", "wild", "shape"),
    [(5000, 30, np.asarray), (5000, -30, np.exp), (100_000, 20, np.asarray)],
)
def test_finds_gross_outliers_that_ranks_hide(rows, wild, shape):
    x, y = map(shape, shifted(rows))
    y[: abs(wild), 1] = wild * 1e5
    result = sw.two_sample_test(x, y, rng=0)
    assert result.pvalue < 0.01
    assert result.columns[0].name == 1
    assert result.witness.extreme_rows(x, y)[1].max() < abs(wild)


@pytest.mark.parametrize("rows", [40, 3000])
@pytest.mark.parametrize(
    "change",
    [
        lambda p: p + 1e6,
        lambda p: p + 1.7e9,
        lambda p: p * 1e-12,
        lambda p: p * 1e12,
        lambda p: p * [1e-3, 1, 1e5],
        lambda p: (p + 1e6).astype(np.float32),
        lambda p: (p * 2.0**-40).astype(np.float32),
    ],
)
def test_offsets_and_units_change_nothing(rows, change):
    x, y = (np.round(16 * p) / 16 for p in shifted(rows, shift=6 / rows**0.5))
    result, expected = quick(change(x), change(y)), quick(x, y)
    assert_same(result, expected, atol=0.02)
    assert [c.name for c in result.columns] == [c.name for c in expected.columns]


SHAPES = {
    "one far point": lambda p: np.vstack([p, [[1e6, 1e6]]]),
    "cauchy": lambda p: np.tan(np.pi / 2 * np.tanh(p / 1.25)),
    "lognormal": lambda p: np.exp(3 * p),
    "two far clusters": lambda p: p + 1e4 * (np.arange(len(p))[:, None] % 2),
    "ties": np.round,
    "mostly duplicates": lambda p: np.vstack([p, np.zeros((9 * len(p), 2))]),
}


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_awkward_data_hides_no_shift_and_invents_none(shape):
    assert quick(*map(shape, shifted(600, 2, shift=0.7))).pvalue == 0.01
    x = shape(shifted(600, 2)[0])
    same = quick(x, x)
    assert same.pvalue > 0.5
    assert same.columns[0].effect_size == 0


def test_fewer_rows_than_dimensions():
    x, y = shifted(20, 3072, shift=8)
    result = quick(x, y)
    assert (result.pvalue, result.columns[0].name) == (0.01, 0)


def test_types_and_layouts(tmp_path):
    x, y = np.random.default_rng(0).integers(0, 2, (2, 30, 3)).astype(float)
    expected = quick(x, y)
    np.save(tmp_path / "x.npy", x)
    frozen = x.copy()
    frozen.setflags(write=False)
    layouts = [x.tolist(), np.asfortranarray(x), np.repeat(x, 2, axis=0)[::2], frozen]
    for same in [*layouts, np.load(tmp_path / "x.npy", mmap_mode="r")]:
        assert_same(quick(same, y), expected)
        assert_array_equal(same, frozen)
    for dtype in (np.int64, np.uint8, bool, np.float16):
        assert_same(quick(x.astype(dtype), y.astype(dtype)), expected)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_are_matched_by_name(frame):
    x, y = shifted(200, shift=1)
    first, second = (frame(dict(zip("abc", p.T, strict=True))) for p in (x, y))
    second = second[["c", "a", "b"]]
    result, expected = quick(first, second), quick(x, y)
    assert_same(result, expected)
    assert result.columns[0].name == "a"
    assert_array_equal(result.witness(second), expected.witness(y))
    with pytest.raises(sw.InputError, match=r"points has the columns \['a', 'b', 'z'\]"):
        result.witness(frame(dict(zip("abz", y.T, strict=True))))


@settings(max_examples=40)
@given(st.data())
def test_any_small_samples_give_a_coherent_result(data):
    dim, values = data.draw(st.integers(1, 3)), st.sampled_from([-1e9, -1, 0, 1e-9, 0.5, 1, 7])
    shapes = st.tuples(st.integers(1, 12), st.just(dim))
    x, y = (data.draw(arrays(float, shapes, elements=values)) for _ in "xy")
    result = quick(x, y)
    assert 0 < result.pvalue <= result.columns[0].pvalue <= result.columns[-1].pvalue <= 1
    assert 0 <= result.effect_size <= 1
    assert result.witness(x).mean() >= result.witness(y).mean() - 1e-3


def test_seed_fixes_the_result_on_any_threads(monkeypatch):
    x, y = shifted(20_000, shift=0.02)
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda _: quick(x, y, n_resamples=600), range(2)))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    alone = quick(x, y, n_resamples=600)
    for result in results:
        assert_same(result, alone)
        assert (result.columns, result.effect_size) == (alone.columns, alone.effect_size)
    assert_array_equal(np.random.get_state()[1], state)  # noqa: NPY002


@pytest.mark.parametrize("divergence", [None, "energy", sw.Sliced(slices=2)])
def test_progress_rises_to_one(divergence):
    seen = []
    quick(*shifted(200), divergence=divergence, progress=seen.append)
    assert seen == sorted(seen)
    assert 0 < seen[0] < seen[-1] == 1


def test_default_test_loads_nothing_slow():
    code = "import sys, slicewise as sw; sw.two_sample_test([1, 2], [3]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"scipy.stats", "slicewise.divergences.base"} & set(modules)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"x": [[0, 1], [np.nan, 2]]}, "x has NaN at row 1"),
        ({"y": pd.DataFrame({"a": [1, 2], "b": [1, np.inf]})}, "y has infinity at row 1.*'b'"),
        ({"x": np.empty((0, 2))}, "x is empty"),
        ({"y": None}, "y is None"),
        ({"x": np.ones((3, 9)), "y": [1, 2]}, "x has 9 dimensions but y has 1"),
        ({"n_resamples": 0}, "n_resamples must be a whole number of at least 1"),
        ({"n_resamples": 10**12}, "n_resamples is .* over the limit"),
        ({"divergence": "gausian"}, "kernel must be one of 'gaussian'"),
        ({"divergence": sw.Sliced}, "divergence must be a divergence"),
        ({"x": [[0, 0]], "divergence": sw.SquaredMMD(unbiased=True)}, "x has one row"),
        ({"progress": True}, "progress must be a function"),
        ({"rng": "a"}, "rng must be"),
        ({"blocks": 0}, "blocks must be a whole number"),
        ({"blocks": 4}, "blocks is 4, but x has only 3 rows"),
        ({"blocks": np.arange(7)}, "blocks must be a run length, or a pair"),
        ({"blocks": list(range(7))}, "blocks must be a pair"),
        ({"blocks": ([1, 2, 3], [1, 2])}, r"blocks\[1\] must have one label for each of the 4"),
        ({"blocks": ([1, np.nan, 3], [1, 2, 3, 4])}, r"blocks\[0\] has a missing label at row 1"),
        ({"blocks": (["a", None, "b"], [1, 2, 3, 4])}, r"blocks\[0\] has missing labels"),
        ({"columns": [[0], [1]]}, "columns must map"),
        ({"columns": {"a": [0]}}, "columns leaves out column 1"),
        ({"columns": {"a": [0, 1], "b": [1]}}, "columns lists column 1 under two names"),
        ({"columns": {"a": [0, 2]}}, r"columns\['a'\] must list numbers from 0 to 1"),
        ({"columns": {"a": [0, 1], "b": np.arange(0)}}, r"columns\['b'\] must list numbers"),
    ],
)
def test_bad_input(changes, message):
    with pytest.raises(sw.InputError, match=message):
        sw.two_sample_test(**({"x": X, "y": Y} | changes))
