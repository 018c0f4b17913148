"""Changes that reading a column as float64, or a word as missing, could hide."""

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
