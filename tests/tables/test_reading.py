"""Files as people save them give the clean file's numbers, or a message that names the cause."""

import gzip

import numpy as np
import pytest

from slicewise._core.errors import InputError
from slicewise.tables import TextFormat, open_table, read_points

EXPECTED = [[1.5, -2], [3, 4.25], [5, 600]]
CLEAN = "a,b\n1.5,-2\n3,4.25\n5,600\n"
BODY = CLEAN.removeprefix("a,b\n")
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
LONG = "a,b\n" + "1,2\n" * 30_000


@pytest.fixture
def read(tmp_path):
    def read(content, name="t.csv", **text_format):
        path = tmp_path / name
        if isinstance(content, np.ndarray):
            np.save(path, content)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        with open_table(path, TextFormat(**text_format)) as table:
            return read_points([table])[0]

    return read


SAME = {
    "clean": CLEAN,
    "byte order mark": "\ufeff" + CLEAN,
    "mixed line ends": "a,b\r\n1.5,-2\n3,4.25\r5,600",
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "decimal commas": GERMAN,
    "decimal commas and tabs": GERMAN.replace(";", "\t"),
    "quoted decimal commas": 'a,b\n"1,5",-2\n3,"4,25"\n5,600\n',
    "title": "Survey\n\n" + CLEAN,
    "padded title": "Survey,\n,\n" + CLEAN,
    "export details": "Rows,3\nDate: today\n\n" + CLEAN,
    "separator line": "sep=;\n" + GERMAN,
    "empty rows": "\na,b\n1.5,-2\n\n  \n3,4.25\n,\n5,600\n,,,\n\n",
    "separator ends lines": CLEAN.replace("\n", ",\n"),
    "separator ends rows": "a,b\n" + BODY.replace("\n", ",\n"),
    "index": ",a,b\n0,1.5,-2\n1,3,4.25\n2,5,600\n",
    "index saved twice": ",Unnamed: 0,a,b\n0,0,1.5,-2\n1,1,3,4.25\n2,2,5,600\n",
    "labels": 'c,a,b\n#1,1.5,-2\n"x,\ny",3,4.25\n2024_01,5,600\n',
    "labels with separators": "a,b,c\n1.5,-2,x|y\n3,4.25,x|y\n5,600,x;y\n",
    "apostrophes": "c,a,b\n'90s,1.5,-2\nx,3,4.25\ndogs',5,600\n",
}


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_variants_give_the_clean_result(read, text):
    points = read(text)
    assert points.names == ["a", "b"]
    assert points.values.tolist() == EXPECTED


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (BODY, {}),
        (GERMAN.removeprefix("a;b\n"), {}),
        ("x,1.5,-2\ny,3,4.25\nz,5,600\n", {}),
        (",0,1\n0,1.5,-2\n1,3,4.25\n2,5,600\n", {}),
        ("0,1\n" + BODY, {"header": True}),
        ("2019,2020\n" + BODY, {"header": True}),
        ("Survey\n" + BODY, {"skip": 1}),
        (CLEAN.replace(",", "   "), {"separator": "space"}),
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
        ("a;b\n1,500;-2\n3;4,250\n5;600\n", {"decimal": ","}),
        (gzip.compress(CLEAN.encode()), {"name": "T.CSV.GZ"}),
        (CLEAN, {"name": "it's [a] *?.csv"}),
        (np.asfortranarray(EXPECTED).astype(">f8"), {"name": "t.npy"}),
    ],
)
def test_other_forms_and_options(read, content, options):
    assert read(content, **options).values.tolist() == EXPECTED


REFUSED = {
    "stray word": ("a,b\n1,2\n\n3,x\n", r"t.csv, row 2 \(line 4\), column 'b': 'x' is not"),
    "empty cell": ("a,b\n1,2\n,4\n", r"row 2 \(line 3\), column 'a': the cell is empty"),
    "spreadsheet error": ("a,b\n1,2\n#N/A,4\n5,6\n", "'#N/A' is not a finite number"),
    "late infinity": (LONG + "1,inf\n", r"row 30001 \(line 30002\), column 'b'"),
    "only NaN": ("a,b\n1,nan\n2,nan\n", "column 'b': 'nan'"),
    "mostly words": ("a,b\n1,x\n2,y\n3,7\n", "column 'b': 'x'.*--ignore"),
    "word in first row": ("1,x\n3,4\n5,6\n", r"row 1 \(line 1\), column 2.*--header"),
    "missing first row": ("NA,NA\n3,4\n5,6\n", "'NA' is not"),
    "missing single cell": ('a\n1\n""\n2\n', "row 2.*the cell is empty"),
    "units": ("a,b\nmm,kg\n" + BODY, "column 'a': 'mm'"),
    "long last row": ("a,b\n1,2\n4,5\n6,7,9\n", "line 4: expected 2 cells.*found 3"),
    "short row": (LONG + "4\n1,2\n", "line 30002: expected 2 cells.*found 1"),
    "open quote": (LONG + '"4,5\n1,2\n', "quote is left open after line 30001"),
    "open quote in a label": ('a,b\n1,"x\n2,y\n', "2, a quote is left open"),
    "totals": ("c,a\nx,1\ny,2\nTotal,3\n", "row of totals"),
    "thousands or decimals": ("a;b\n1,234;2\n5,678;3\n", "mark of '1,234' is unclear.*--decimal"),
    "two decimal marks": ("a;b\n1,5;1.234\n2,5;7\n", "mark of '1.234' is unclear"),
    "one column or two": ("1,5\n2,25\n3,7\n4,1\n9,75\n", "--decimal , for one or --separator ,"),
    "years": ("2019,2020\n" + BODY, "line 1: numbers such as 2019 .* --header or --no-header"),
    "years beside a name": ("land,2019,2020\nx,1,2\ny,4,3\n", "may be column names"),
    "wavelengths": ("400.5,401,401.5,402\n" + "500,300,450,3\n" * 3, "may be column names"),
    "product codes": ("877;5012\n" + "1;2\n7;3\n" * 3, "may be column names"),
    "whole numbers above fractions": ("3,1\n" + "1.5,2.5\n7.1,3.2\n" * 3, "may be column names"),
    "years below a title": ("Sales\n2019,2020\n" + BODY, "--no-header, with --skip 1"),
    "money": ("a,b\n1,$5\n2,$6\n", r"column 'b': '\$5'"),
    "numbered header": ("0,1\n" + BODY, "--header or --no-header"),
    "spaces": ("1 2\n3 4\n", "--separator"),
    "empty file": ("\n", "is empty"),
    "only a header": ("a,b\n", "no rows"),
    "other encoding": ("é,b\n1,2\n".encode("cp1252"), "--encoding"),
    "not text": (b"\0\1\2", "not text"),
}


@pytest.mark.parametrize(("content", "message"), REFUSED.values(), ids=REFUSED)
def test_faults_are_named(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        (np.array([{}, {}]), "t.npy", "not a whole .npy file of numbers"),
        (CLEAN, "t.npy", "not a whole .npy file of numbers"),
        (np.ones((2, 2, 2)), "t.npy", r"shape \(2, 2, 2\)"),
        (np.ones(2, complex), "t.npy", "real numbers"),
        (np.array([[1, np.nan], [2, np.nan]]), "t.npy", "row 1, column 2: 'nan'"),
        (gzip.compress(LONG.encode())[:-20], "t.csv.gz", "cannot read"),
        (CLEAN, "t.xlsx", "cannot be read as a workbook"),
        (CLEAN, "t.parquet", "cannot be read as a table"),
        (CLEAN, "t.pkl", "pkl files are not read"),
    ],
)
def test_bad_binary_files(read, content, name, message):
    with pytest.raises(InputError, match=message):
        read(content, name)


@pytest.mark.parametrize("text", [LONG + "1.4,2\n", LONG.replace(",", ";") + "1,4;2\n"], ids=".,")
def test_a_late_fraction_is_kept(read, text):
    assert read(text).values.tolist() == [[1, 2]] * 30_000 + [[1.4, 2]]


def test_numbers_keep_every_digit_and_their_order(read):
    values = np.random.default_rng(0).lognormal(sigma=30, size=(20_000, 2))
    text = "".join(f"{a!r},{b!r}\n" for a, b in values.tolist())
    np.testing.assert_array_equal(read(text).values, values)


def test_one_column(read):
    assert read("w\n1\n\n2.5\n\n").values.tolist() == [[1], [2.5]]
    assert read("w\n1,5\n2,25\n", separator=";").values.tolist() == [[1.5], [2.25]]
    assert read(np.arange(3), "t.npy").values.tolist() == [[0], [1], [2]]


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("w\n1,5\n2,25\n3\n", {}, [[1.5], [2.25], [3]]),
        ("1,5\n2,05\n", {}, [[1.5], [2.05]]),
        ("1,5\n-0,5\n", {}, [[1.5], [-0.5]]),
        ("1,5\n2,7\n" * 3, {"decimal": ","}, [[1.5], [2.7]] * 3),
        ("1,5\n2,7\n" * 3, {"separator": ","}, [[1, 5], [2, 7]] * 3),
        ("1,5\n2,70\n" * 3, {}, [[1, 5], [2, 70]] * 3),
        ("a,b\n" + "1,5\n2,7\n" * 3, {}, [[1, 5], [2, 7]] * 3),
        ("2019,2020\n2001,1999\n", {}, [[2019, 2020], [2001, 1999]]),
    ],
)
def test_forms_with_two_readings(read, text, options, expected):
    assert read(text, **options).values.tolist() == expected


@pytest.mark.parametrize("title", ["", "Survey\n\n", "Survey;\n"])
def test_a_table_of_words_alone(tmp_path, title):
    (tmp_path / "t.csv").write_text(title + "town;size\n" + "Rome, Italy;big\nBath;\n" * 2)
    with open_table(tmp_path / "t.csv") as table:
        assert table.names == ["town", "size"]
        assert [c.labels for c in table.cells([0, 1])] == [["", "Rome, Italy", "Bath"], ["", "big"]]


def test_whatever_is_left_out_is_noted(read):
    assert read("Title\n,label,a,none\n0,x,1,\n\n1,y,2,\n").table.notes == [
        "took line 2 as the header, and left out the lines above it",
        "left out empty rows: 1, from line 4",
        "left out column 1 (an unnamed index)",
        "left out column 'label' (text, such as 'x')",
        "left out column 'none' (empty)",
    ]


def test_names_are_never_code(read):
    points = read('"a""); DROP TABLE x; --",$path\n' + BODY)
    assert points.names == ['a"); DROP TABLE x; --', "$path"]
    assert points.values.tolist() == EXPECTED


def test_a_pattern_is_a_literal_name(tmp_path):
    (tmp_path / "a.csv").write_text(CLEAN)
    with pytest.raises(InputError, match="cannot read"), open_table(tmp_path / "*.csv"):
        pass
