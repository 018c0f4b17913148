"""What each column is taken for, and what is refused rather than guessed."""

import datetime as dt

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slicewise._core.errors import InputError
from slicewise.comparison.choices import Choices
from slicewise.comparison.columns import read_columns
from slicewise.comparison.dates import parse_date
from slicewise.comparison.encoding import choose_encoding, encode_rows
from slicewise.tables import as_table
from slicewise.tables.cells import Labels, Numbers

RNG = np.random.default_rng(0)
DAY = 86400


def read(first, second, name="v", **choices):
    """Read one column beside another that is always compared."""
    frames = [
        pl.DataFrame({name: v, "other": np.linspace(0, 0.9, len(v))}) for v in (first, second)
    ]
    with as_table("a", frames[0]) as a, as_table("b", frames[1]) as b:
        return read_columns([a, b], Choices(**choices), lambda _: None)


def values(part):
    if isinstance(part, Labels):
        return [part.labels[code] or None for code in part.codes]
    return [None if np.isnan(value) else value for value in part.values]


@pytest.mark.parametrize(
    ("first", "second", "choices", "kind", "expected"),
    [
        (["1.5", " 2", "N/A", "-"], [1.5, 2.0, None, np.nan], {}, "number", [1.5, 2, None, None]),
        (["1", "?!"], [1, -999], {"missing": ["?!", "-999"]}, "number", [1, None]),
        (np.float32([0.1, 3]), [0.1, 3.0], {}, "number", [np.float32(0.1), 3]),
        (["0.10000000149011612"], [0.1], {}, "number", [np.float32(0.1)]),
        (["TRUE", "no", ""], [True, False, None], {}, "boolean", [1, 0, None]),
        (["Yes", "false"], [1, 0], {}, "boolean", [1, 0]),
        (["13/01/1970", "NA"], [dt.date(1970, 1, 13), None], {}, "date", [12 * DAY, None]),
        (["1/2/1970"], ["1970-02-01"], {"day_first": True}, "date", [31 * DAY]),
        (["1/2/1970"], ["2.1.1970"], {"day_first": False}, "date", [DAY]),
        (["1:02 PM"], [dt.time(13, 2)], {}, "time", [13 * 3600 + 120]),
        (
            ["Ko\u0308ln ", "None", "null"],
            ["Köln", "None", None],
            {},
            "category",
            ["Köln", "None", None],
        ),
        (["1", "2", "3+"], ["1", "2", "3+"], {}, "category", ["1", "2", "3+"]),
        (["1.0", "07"], [1, 7], {"categories": ["v"]}, "category", ["1", "7"]),
    ],
)
def test_spellings_of_one_column_agree(first, second, choices, kind, expected):
    column = read(first, second, **choices).columns[0]
    assert column.kind == kind
    assert [values(part) for part in column.parts] == [expected, expected]


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ([1, 2], ["1", "two"], "b, row 2, column 'v': 'two' is not a number.*missing="),
        ([1, 2], ["x", "y"], "'x' is not a number, but a has numbers"),
        ([f"{k}.5" for k in range(9)] + ["lost"] * 9,) * 2 + ("'lost' is not a number",),
        ([f"${k}" for k in range(20)],) * 2 + ("'\\$0' is not a plain number",),
        (["999", "1,234.5"],) * 2 + ("'1,234.5' is not a plain number",),
        (["2024-01-01"], ["2024-02-30"], "'2024-02-30' is not a date"),
        ([dt.date(2024, 1, 1)], [45292], "is not a number"),
        (["01/02/2024"], ["03/04/2024"], "'01/02/2024' may start with the day or the month"),
        (["13/01/2024", "01/13/2024"], ["13/01/2024"], "'01/13/2024' is not a date"),
    ],
)
def test_doubtful_cells_are_named(first, second, message):
    with pytest.raises(InputError, match=message):
        read(first, second)


def test_an_order_taken_from_the_other_table_is_noted():
    found = read(["01/02/1970"], ["13/01/1970"])
    assert values(found.columns[0].parts[0]) == [31 * DAY]
    assert "with the day first" in found.notes[0]


@pytest.mark.parametrize(
    ("name", "column", "reason"),
    [
        ("n", np.arange(6), "an identifier"),
        ("customer", RNG.permutation(2000)[:500], "an identifier"),
        ("userId", RNG.integers(10**15, size=50), "an identifier"),
        ("key", [RNG.bytes(4).hex() for _ in range(500)], "an identifier, such as"),
        ("remark", [f"said {k} words" for k in range(50)], "free text, such as 'said 0 words'"),
        ("blank", [None] * 5, "empty"),
    ],
)
def test_left_out_columns_are_named(name, column, reason):
    found = read(column, column, name)
    assert [c.name for c in found.columns] == ["other"]
    assert [(c.name, c.reason[: len(reason)]) for c in found.left_out] == [(name, reason)]


@pytest.mark.parametrize(
    ("name", "first", "second", "choices", "kind"),
    [
        ("income", RNG.integers(10**6, size=100), RNG.integers(10**6, size=100), {}, "number"),
        ("paid", [1, 2, 2], [3, 3, 1], {}, "number"),
        ("store_id", [1, 2, 2], [3, 3, 1], {}, "category"),
        ("id", np.arange(50), np.arange(50), {"columns": ["id"]}, "number"),
        ("plan", ["x", "y"] * 50, [f"junk{k}" for k in range(100)], {}, "category"),
        ("town", *[["London"] * 20 + [f"t{k}" for k in range(80)]] * 2, {}, "category"),
        ("remark", [f"r{k}" for k in range(50)], [None] * 50, {}, "presence"),
    ],
)
def test_columns_that_are_kept(name, first, second, choices, kind):
    column = read(first, second, name, **choices).columns[0]
    assert (column.name, column.kind) == (name, kind)


def test_whole_numbers_do_not_round_the_other_table():
    assert values(read([1e6, 1e6], [1e6 + 0.01] * 2).columns[0].parts[1]) == [1e6 + 0.01] * 2


def test_near_spellings_are_noted():
    assert "'Paris' and 'PARIS' count as different" in read(["Paris"], ["PARIS"]).notes[0]


@settings(max_examples=60)
@given(
    st.datetimes(dt.datetime(1970, 1, 1), dt.datetime(2060, 1, 1)),
    st.sampled_from(["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d/%m/%y", "%d %b %Y", "%B %d, %Y"]),
    st.sampled_from([" %H:%M:%S", "T%H:%M:%SZ", " %I:%M:%S %p", " %H:%M:%S-03:30"]),
)
def test_dates_read_back(moment, date_form, time_form):
    expected = moment.replace(microsecond=0, tzinfo=dt.UTC).timestamp()
    expected += 12600 * time_form.endswith("-03:30")
    assert parse_date(moment.strftime(date_form + time_form), day_first=True) == expected


@settings(max_examples=100)
@given(st.lists(st.floats(), min_size=2, max_size=20))
def test_any_numbers_become_finite_and_keep_their_order(numbers):
    column = Numbers(np.array(numbers))
    points = encode_rows([choose_encoding([column[:1], column[1:]])], [column])
    assert np.isfinite(points).all()
    known = ~column.missing()
    assert (np.diff(points[known, 0][np.argsort(column.values[known])]) >= 0).all()
    assert (points[:, 1:].sum(axis=1) == ~known).all()


def test_a_block_is_encoded_as_in_the_whole_table():
    columns = [
        Numbers(np.where(RNG.random(300) < 0.1, np.nan, RNG.normal(1e9, 1, 300))),
        Labels.of([f"c{k}" for k in RNG.integers(100, size=300)]),
    ]
    encodings = [choose_encoding([column[:100], column[100:]]) for column in columns]
    whole = encode_rows(encodings, columns)
    block = [columns[0][50:80], Labels.of(values(columns[1][50:80]))]
    np.testing.assert_array_equal(encode_rows(encodings, block), whole[50:80])
    assert (whole[:, 2:].sum(axis=1) == 1).all()
    assert 0.5 < whole[:, 0].std() < 2
