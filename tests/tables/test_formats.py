"""Parquet files, workbooks and data frames hold the same cells as the text they were made from."""

import datetime as dt
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest

from slicewise._core.errors import InputError
from slicewise.tables import TextFormat, as_table, open_table, read_points

ROWS = [["a", "b"], [1.5, -2], [3, 4.25], [0.1 + 0.2, 600]]


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def points(path, **text_format):
    with open_table(path, TextFormat(**text_format)) as table:
        return read_points([table])[0]


@pytest.mark.parametrize(
    ("sheets", "options"),
    [
        ({"data": ROWS}, {}),
        ({"data": [[], [None, "Title"], [], *([None, *row] for row in ROWS)]}, {}),
        ({"data": [ROWS[0], ["1,5", -2], [], [3, "4,25"], ["0,3", 600]]}, {}),
        ({"data": ROWS, "notes": [["about"]]}, {}),
        ({"blank": [], "data": ROWS}, {}),
        ({"other": [[1, 2, 3]] * 9, "data": ROWS}, {"sheet": "data"}),
    ],
)
def test_workbooks(tmp_path, sheets, options):
    found = points(workbook(tmp_path / "t.xlsx", **sheets), **options)
    assert found.names == ROWS[0]
    np.testing.assert_allclose(found.values, ROWS[1:], rtol=1e-15)


@pytest.mark.parametrize(
    ("sheets", "options", "message"),
    [
        ({"notes": [["about"]], "data": ROWS}, {}, "'notes', 'data': choose one with --sheet"),
        ({"data": ROWS}, {"sheet": "Data2"}, "sheet 'Data2'; it has 'data'"),
        ({"data": []}, {}, "is empty"),
        ({"data": [[], *ROWS, [1, "x"]]}, {}, r"row 4 \(line 6\), column 'b': 'x'"),
    ],
)
def test_bad_workbooks(tmp_path, sheets, options, message):
    with pytest.raises(InputError, match=message):
        points(workbook(tmp_path / "t.xlsx", **sheets), **options)


def test_a_merged_cell_fills_its_rows(tmp_path):
    path = workbook(tmp_path / "t.xlsx", data=[[], *([None, *row] for row in ROWS)])
    book = openpyxl.load_workbook(path)
    book["data"].merge_cells("B3:B5")
    book.save(path)
    assert points(path).values.tolist() == [[1.5, -2], [1.5, 4.25], [1.5, 600]]


def test_a_file_of_that_very_name_wins_over_a_pattern(tmp_path):
    folder = tmp_path / "year=2024"
    folder.mkdir()
    pl.DataFrame({"a": [9.0]}).write_parquet(folder / "t1.parquet")
    pl.DataFrame({"a": [1.0]}).write_parquet(folder / "t[1].parquet")
    found = points(folder / "t[1].parquet")
    assert (found.names, found.values.tolist()) == (["a"], [[1]])
    found = points(folder / "*.parquet")
    assert (found.names, found.values.tolist()) == (["a"], [[9], [1]])
    assert found.table.notes == ["the folders' 'year' is not read as a column"]


def test_parquet_names_lists_and_precision(tmp_path):
    single = pl.Series([[1, 2], [3, 4]], dtype=pl.List(pl.Float32))
    frame = pl.DataFrame({"s": [{"x": 1, "y": [2]}] * 2, "e": single, "r": [5, 6], "R": [7, 8]})
    frame.with_columns(pl.col("r", "R").cast(pl.Float32)).write_parquet(tmp_path / "t.parquet")
    found = points(tmp_path / "t.parquet")
    assert found.names == ["e[0]", "e[1]", "r", "R"]
    assert (found.values.tolist(), found.values.dtype) == ([[1, 2, 5, 7], [3, 4, 6, 8]], "float32")
    assert found.table.find_all("E") == [1, 2]


def test_a_saved_pandas_index_is_no_coordinate(tmp_path):
    pd.DataFrame({"a": [1.0, 2.0, 3.0]}, index=[7, 3, 4]).to_parquet(tmp_path / "t.parquet")
    assert points(tmp_path / "t.parquet").names == ["a"]


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (pl.DataFrame({"a": [1.0, None]}), "row 2, column 'a': the cell is empty"),
        (pl.DataFrame(schema={"a": pl.Float64}), "has no rows"),
    ],
)
def test_bad_parquet(tmp_path, frame, message):
    frame.write_parquet(tmp_path / "t.parquet")
    with pytest.raises(InputError, match=message):
        points(tmp_path / "t.parquet")


NOON_IN_TOKYO = pd.Timestamp("1970-01-02 12:00", tz="Asia/Tokyo")


@pytest.mark.parametrize(
    ("series", "kind", "first"),
    [
        (pd.Series([3, None], dtype="Int8"), "number", 3),
        (pl.Series([3, None], dtype=pl.UInt32), "number", 3),
        (pd.Series([Decimal("1.5"), None]), "number", 1.5),
        (pd.Series([2.0, np.nan], dtype="Sparse[float]"), "number", 2),
        (pd.Series(pd.to_timedelta([90, None], "s")), "duration", 90),
        (pl.Series([True, None]), "boolean", 1),
        (pd.Series([NOON_IN_TOKYO, None]), "date", 86400 + 3 * 3600),
        (pd.Series([pd.Period("1970-02"), None]), "date", 31 * 86400),
        (pl.Series([dt.date(1970, 1, 3), None]), "date", 2 * 86400),
        (pl.Series([dt.time(1, 2), None]), "time", 3720),
    ],
)
def test_frame_types(series, kind, first):
    with as_table("a", series) as table:
        [cells] = table.cells([0])
    assert cells.kind == kind
    np.testing.assert_array_equal(cells.values, [first, np.nan])


def test_a_late_fraction_among_objects_is_kept():
    with as_table("a", pd.Series([1] * 4999 + [1.5, 1], dtype=object)) as table:
        assert table.cells([0])[0].values[4999] == 1.5
