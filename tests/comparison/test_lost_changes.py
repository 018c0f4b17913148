"""Changes that reading a column as float64, or a word as missing, could hide."""

import numpy as np
import pandas as pd
import pytest

import slicewise as sw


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


def test_a_named_index_is_noted():
    frame = pd.DataFrame({"town": list("ab") * 20, "v": np.linspace(0, 1, 40)})
    assert not sw.compare(frame, frame, rng=0).notes
    frame = frame.set_index("town")
    assert "left out the index 'town'" in sw.compare(frame, frame, rng=0).notes[0]


def test_the_code_na_beside_empty_cells_is_noted(tmp_path):
    found = sw.compare(*files(tmp_path, ["NA", "DE"] * 20, ["", "DE"] * 20), rng=0)
    assert "'NA' and an empty cell" in found.notes[0]


def test_a_dict_is_refused_by_name():
    with pytest.raises(sw.InputError, match="a is a dict: pass a data frame"):
        sw.compare({"v": [1, 2]}, {"v": [1, 2]})
