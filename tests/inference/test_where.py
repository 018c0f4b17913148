"""Where a change is: the columns, their effect sizes, the witness and the extreme rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import binom, norm

import slicewise as sw


def kuiper(x, y):
    values = np.concatenate([x, y])[:, None]
    return np.ptp((x <= values).mean(axis=1) - (y <= values).mean(axis=1))


def test_one_small_column_among_many_large_ones_ranks_first():
    x, y = np.random.default_rng(0).normal(size=(2, 1000, 60)) * 1e5
    x[:, 7], y[:, 7] = x[:, 7] / 1e5, y[:, 7] / 1e5 + 0.35
    result = sw.two_sample_test(x, y, n_resamples=199, rng=0)
    first, second, *_ = result.columns
    assert (first.name, first.pvalue, result.pvalue) == (7, 0.005, 0.005)
    assert second.pvalue > 0.05
    assert sorted(column.name for column in result.columns) == list(range(60))


def test_a_huge_change_stands_far_above_the_null():
    x, y = np.random.default_rng(0).normal(size=(2, 2000, 200))
    y[:, 1] += 3
    result = sw.two_sample_test(x, y, n_resamples=199, rng=0)
    assert result.columns[0].statistic > result.null_distribution.max() + 2.5


def test_effects_are_shares_of_rows_and_break_ties_in_the_ranking():
    x, y = np.random.default_rng(0).normal(size=(2, 1500, 4))
    y = y * [1, 1, 2, 0] + [0.5, 2, 0, 0]
    x[:, 3] = 0
    result = sw.two_sample_test(x, y, rng=0)
    assert [column.name for column in result.columns] == [1, 2, 0, 3]
    for column in result.columns:
        exact = kuiper(x[:, column.name], y[:, column.name])
        assert exact - 0.025 <= column.effect_size <= exact + 1e-12
    assert result.columns[-1] == sw.ColumnChange(3, 0.0, 1.0, 0.0)


@pytest.mark.parametrize("rows", [2000, 50_000])
def test_overall_effect_does_not_grow_with_the_rows(rows):
    x, y = np.random.default_rng(0).normal(size=(2, rows, 4))
    effect = sw.two_sample_test(x, y + 0.25, n_resamples=99, rng=0).effect_size
    assert effect == pytest.approx(2 * norm.cdf(0.25) - 1, abs=0.04)
    assert sw.two_sample_test(x, y, n_resamples=99, rng=0).effect_size < 3 / rows**0.5


@pytest.mark.parametrize("levels", [slice(None), slice(1, None)], ids=["all", "all but one"])
def test_categories_and_missing_values_count_as_one_column_each(levels):
    rng = np.random.default_rng(0)

    def table(counts, missing):
        categories = np.eye(4)[rng.permutation(np.repeat(range(4), counts))][:, levels]
        absent = np.arange(1000) < missing
        value = np.where(absent, 0, rng.normal(size=1000))
        return np.column_stack([rng.normal(size=1000), value, absent, categories])

    x, y = table([250, 250, 250, 250], 0), table([100, 350, 150, 400], 120)
    columns = {"age": [0], "income": [1, 2], "region": range(3, x.shape[1])}
    region, income, age = sw.two_sample_test(x, y, columns=columns, rng=0).columns
    assert (region.name, region.pvalue, income.name, income.pvalue) == (
        ("region", 0.001, "income", 0.001)
    )
    assert region.effect_size == pytest.approx(0.25)
    assert 0.12 <= income.effect_size < 0.17
    assert age.pvalue > 0.05


def test_unchanged_columns_raise_few_alarms_beside_a_changed_one():
    rng, runs, alarms = np.random.default_rng(0), 60, 0
    for _ in range(runs):
        x, y = rng.normal(size=(2, 40, 12))
        y[:, 0] += 3
        first, second, *_ = sw.two_sample_test(x, y, n_resamples=99, rng=rng).columns
        assert first.name == 0
        alarms += second.pvalue <= 0.1
    assert alarms <= binom.ppf(0.999, runs, 0.1)


def test_witness_of_a_binary_column_is_the_density_contrast():
    x, y = np.arange(64) < 48, np.arange(64) < 8
    values = sw.two_sample_test(x, y, rng=0).witness([1, 0])
    contrast = np.array([48 - 8, 16 - 56]) / np.array([48 + 8, 16 + 56])
    # Every test sees the same, and each one that counts adds its estimate.
    terms = values / (2 * contrast)
    assert_allclose(terms, np.round(terms[0]), rtol=0.06)
    assert terms[0] > 0.9


@pytest.fixture(scope="module")
def planted():
    x, y = np.random.default_rng(0).normal(size=(2, 3000, 3))
    x[:150] = 0.2 * x[:150] + [2, -2, 0]
    y[:150] = 0.2 * y[:150] + [-2, -2, 1]
    return x, y, sw.two_sample_test(x, y, rng=0).witness


def test_extreme_rows_are_the_planted_ones(planted):
    x, y, witness = planted
    x_rows, y_rows = witness.extreme_rows(x, y, count=40)
    assert (x_rows < 150).mean() > 0.8
    assert (y_rows < 150).mean() > 0.8
    assert_array_equal(x_rows, np.argsort(-witness(x), kind="stable")[:40])
    assert_array_equal(y_rows, np.argsort(witness(y), kind="stable")[:40])
    assert [len(rows) for rows in witness.extreme_rows(x[:3], y)] == [3, 10]


def test_witness_takes_new_points(planted):
    witness = planted[2]
    values = witness(np.float32([[2, -2, 0], [0, 0, 0], [-2, -2, 1]]))
    assert values.dtype == np.float32
    assert min(values[0], -values[2]) > 3 * abs(values[1])
    assert np.isfinite(witness([[1e100, 0, -1e100]])).all()
    with pytest.raises(sw.InputError, match="points has 2 dimensions but the samples have 3"):
        witness([[0, 0]])
    with pytest.raises(sw.InputError, match="y has NaN at row 0"):
        witness.extreme_rows([[0, 0, 0]], [[0, np.nan, 0]])
