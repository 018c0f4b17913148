"""`compare` on frames and arrays: what it finds, what it ranks first, and what it lets be."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from slicewise._core.errors import InputError
from slicewise.comparison.compare import compare

ROWS = 600


def table(seed, rows=ROWS):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "id": np.arange(rows) + seed * rows,
            "amount": rng.normal(0, 100, rows),
            "rate": rng.normal(0, 1e-3, rows),
            "spend": np.where(rng.random(rows) < 0.05, np.nan, rng.lognormal(size=rows)),
            "plan": rng.choice(["free", "basic", "pro"], rows),
            "day": np.datetime64("2024-01-01") + rng.integers(0, 100, rows),
            "active": rng.random(rows) < 0.8,
            "version": 3,
            "remark": [f"remark {seed} {row}" for row in range(rows)],
        }
    )


A, B = table(0), table(1)
EVERY_FIFTH = np.arange(ROWS) % 5 == 0
CHANGES = {
    "rate": B.rate + 5e-4,
    "amount": B.amount * 1.6,
    "spend": B.spend.mask(EVERY_FIFTH),
    "plan": B.plan.mask(EVERY_FIFTH, "team"),
    "day": B.day + np.timedelta64(20, "D"),
    "active": B.active & ~EVERY_FIFTH,
    "version": B.version.mask(EVERY_FIFTH, 4),
    "remark": B.remark.mask(EVERY_FIFTH),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_planted_change_is_ranked_first(name):
    found = compare(A, B.assign(**{name: CHANGES[name]}), rng=0)
    assert found.changed
    assert (found.columns[0].name, found.columns[0].changed) == (name, True)
    assert 0.1 < found.columns[0].effect_size < 0.35


def test_the_level_holds_on_mixed_columns():
    # More than 7 of 20 has a chance of 0.0004 at this level.
    runs = [compare(table(2 * k, 60), table(2 * k + 1, 25), level=0.1, rng=k) for k in range(20)]
    assert sum(found.changed for found in runs) <= 7


def test_a_table_equals_itself_in_any_library_order_and_case():
    other = pl.from_pandas(A[A.columns[::-1]].rename(columns=str.upper)).reverse()
    for second in (other, other.to_arrow()):
        found = compare(A, second, rng=0)
        assert (found.changed, found.effect_size) == (False, pytest.approx(0, abs=1e-9))
        assert found.pvalue > 0.9
        assert [column.name for column in found.left_out] == ["id", "remark"]


@pytest.mark.parametrize(("factor", "offset"), [(1e-12, 0), (1e12, 0), (1e200, 0), (1, 1.7e9)])
def test_units_and_offsets_do_not_matter(factor, offset):
    x, y = np.random.default_rng(0).normal(size=(2, 300, 2)) + np.array([[[0, 0]], [[0, 0.5]]])
    plain, moved = compare(x, y, rng=0), compare(x * factor + offset, y * factor + offset, rng=0)
    assert moved.columns[0].name == plain.columns[0].name == "2"
    assert moved.statistic == pytest.approx(plain.statistic, rel=1e-2)


def test_a_wild_value_hides_nothing():
    rate = CHANGES["rate"].copy()
    rate[:3] = 1e300, np.inf, -np.inf
    assert compare(A, B.assign(rate=rate), rng=0).columns[0].name == "rate"


def test_a_change_among_rare_categories_is_seen():
    rng = np.random.default_rng(0)
    common = [f"common{k}" for k in range(40)] * 50
    a, b = (common + [f"{w}{k}" for k in rng.integers(20, size=500)] for w in ("old", "new"))
    assert compare(pl.Series(a), pl.Series(b), rng=0).changed


def test_a_joint_change_is_called_one():
    x, y = np.random.default_rng(0).normal(size=(2, 500, 2))
    y[:, 0], y[:, 1] = np.sort(x[:, 0]), np.sort(x[:, 1])
    found = compare(x, y, rng=0)
    assert found.changed
    assert "No column stands out alone" in str(found)


def test_known_p_values():
    assert compare(range(50), range(1000, 1050), rng=0).pvalue == 0.001
    assert compare([[1, 2]] * 9, [[1, 2]] * 7, rng=0).pvalue == 1
    assert compare(range(50), range(1000, 1050), level=0.001, rng=0).pvalue == 0.0001
    assert "too few rows" in compare([0.5, 1.5], [70.5], rng=0).notes[0]


def test_min_effect():
    b = B.assign(version=CHANGES["version"])
    found = compare(A, b, min_effect=0.5, rng=0)
    assert (found.changed, found.pvalue, found.columns[0].changed) == (False, 0.001, False)
    assert str(found).startswith("No change of 50% or more found")
    assert compare(A, b, min_effect=0.1, rng=0).changed


def test_blocks_keep_repeated_rows_from_counting():
    a, b = np.random.default_rng(0).normal(size=(2, 20, 3)).repeat(30, axis=1)
    assert compare(a, b, rng=0).pvalue == 0.001
    assert compare(a, b, blocks=30, rng=0).pvalue > 0.01


def test_the_extreme_rows_are_the_planted_ones():
    found = compare(A, B.assign(version=CHANGES["version"]), rng=0)
    assert [(row.index % 5, row.cells["version"]) for row in found.extreme_rows[1]] == [
        (0, "4")
    ] * 5


def test_summaries_are_right():
    a = pl.DataFrame({"n": [1e6 + 1, 1e6 + 3, None, None], "c": list("xxxy")})
    b = pl.DataFrame({"n": [1e6 + 2, 1e6 + 6], "c": list("yy")})
    found = {column.name: column.distribution for column in compare(a, b, rng=0).columns}
    assert found["n"].summary == "mean 1,000,002 → 1,000,004, deviation 1 → 2, missing 50% → 0%"
    assert found["n"].shares.tolist() == [[0.25, 0, 0.25, 0, 0, 0], [0, 0.5, 0, 0, 0, 0.5]]
    assert found["c"].summary == "'x' 75% → 0%"


def test_separate_periods_and_unshared_columns_are_pointed_out():
    later = B.assign(day=B.day + np.timedelta64(100, "D"), extra=1)
    assert "'day' covers two separate periods" in compare(A, later, rng=0).notes[0]
    text = str(compare(A, A.assign(extra=1), ignore="day", rng=0))
    assert text.startswith("No change found in the shared columns")
    assert "Left out 'extra': only in b\nLeft out 'day': ignored" in text


def test_the_frames_are_left_untouched():
    frame = A.astype({"plan": "category"})
    before = frame.copy()
    compare(frame, B, rng=0)
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize(
    ("a", "b", "options", "message"),
    [
        (A, B[:0], {}, "b has no rows"),
        (np.ones((5, 9)), np.ones(5), {}, "a has 9 columns but b has 1"),
        (A, B.add_prefix("x"), {}, "no column is left that both tables have"),
        (A[["id", "remark"]], B, {}, "no column is left to compare: 'id'"),
        (A[["rate", "rate"]], B, {}, "2 columns named 'rate'"),
        (A, B, {"ignore": ["rat"]}, "ignore=: a has no column 'rat'"),
        (A, B, {"min_effect": 5}, "min_effect must be below 1"),
        (A, B, {"level": 0}, "level must be"),
        (pl.LazyFrame({"a": [1]}), B, {}, r"a.collect\(\)"),
        ([[1], [2, 3]], B, {}, "a must be a data frame"),
    ],
)
def test_bad_input(a, b, options, message):
    with pytest.raises(InputError, match=message):
        compare(a, b, **options)
