"""Changes that reading a column as float64, or a word as missing, could hide."""

import numpy as np
import pandas as pd
import pytest

import slicewise as sw
from slicewise.comparison.dates import parse_duration


def files(folder, *columns):
    paths = [folder / "a.csv", folder / "b.csv"]
    for path, cells in zip(paths, columns, strict=True):
        path.write_text("v,w\n" + "".join(f"{cell},x\n" for cell in cells))
    return paths


@pytest.mark.parametrize("categories", [(), "v"])
@pytest.mark.parametrize(("one", "other"), [("1234", "01234"), ("3.1", "3.10")])
def test_two_spellings_in_one_file_are_two_codes(tmp_path, one, other, categories):
    paths = files(tmp_path, [one] * 250 + [other] * 250, [other] * 500)
    found = sw.compare(*paths, categories=categories, rng=0)
    assert found.changed
    assert f"'{one}' 50% → 0%" in found.columns[0].distribution.summary
    assert "different codes" in found.notes[0]


@pytest.mark.parametrize("first", [["1.50", "2.00"], ["1.5", "1.5", "2", "2.0"], ["1.5", "02"]])
def test_a_number_format_is_no_change(tmp_path, first):
    found = sw.compare(*files(tmp_path, first * 50, [1.5, 2] * 50), rng=0)
    assert not found.changed
    assert {column.name: column.kind for column in found.columns}["v"] == "number"


@pytest.mark.parametrize("form", ["array", "frame", "file"])
def test_long_integers_keep_their_last_digits(tmp_path, form):
    first = 2**60 + np.arange(200) % 3
    wrap = pd.Series if form == "frame" else np.asarray
    pair = files(tmp_path, first, first + 2) if form == "file" else (wrap(first), wrap(first + 2))
    found = sw.compare(*pair, rng=0)
    assert found.changed
    assert found.columns[0].distribution.summary.startswith("mean 0.995 → ")
    assert f"less {2**60}" in found.notes[0]


def test_a_named_index_is_a_column():
    frame = pd.DataFrame({"town": list("ab") * 20, "v": 1.5})
    found = sw.compare(frame.set_index("town"), frame.assign(town="a").set_index("town"), rng=0)
    assert (found.changed, found.columns[0].name) == (True, "town")


@pytest.mark.parametrize(
    ("first", "second", "options", "changed"),
    [
        (["NA", "NA", "", "red"], ["", "", "", "red"], {}, True),
        (["NA", "red"], ["", "red"], {}, False),
        (["NA", "DE"], ["", "DE"], {"categories": "v"}, True),
        (["NA", "DE"], ["", "DE"], {"missing": "NA"}, False),
    ],
)
def test_na_as_a_value_or_as_none(tmp_path, first, second, options, changed):
    paths = files(tmp_path, first * 20, second * 20)
    assert sw.compare(*paths, rng=0, **options).changed == changed


def test_an_unclear_na_is_asked_about(tmp_path):
    with pytest.raises(sw.InputError, match="'NA' may be a code"):
        sw.compare(*files(tmp_path, ["NA", "DE"], ["", "DE"]))


@pytest.mark.parametrize(
    "spell",
    [
        str,
        pd.Timedelta.isoformat,
        lambda own: f'"{own.to_pytimedelta()}"',
        lambda own: f"{own.total_seconds()} s",
    ],
)
def test_durations_as_text(tmp_path, spell):
    durations = pd.Series(pd.to_timedelta(np.linspace(-900, 90_000, 41), "s"))
    text, later = files(tmp_path, map(spell, durations), map(spell, 3 * durations))
    assert sw.compare(text, pd.DataFrame({"v": durations}), rng=0).effect_size == 0
    found = sw.compare(text, later, rng=0)
    assert found.changed
    assert found.columns[0].distribution.summary.startswith("mean 44,550 s → 133,650 s")


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("-1h 30m", -5400), ("-PT1M30S", -90), ("120:00:01", 432001), ("P1M", None), ("2 kg", None)],
)
def test_other_durations(text, seconds):
    assert parse_duration(text) == seconds


def test_a_dict_is_refused_by_name():
    with pytest.raises(sw.InputError, match="a is a dict: pass a data frame"):
        sw.compare({"v": [1, 2]}, {"v": [1, 2]})
