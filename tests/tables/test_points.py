"""Choosing columns, and matching them between two tables."""

import pytest

from slicewise._core.errors import InputError
from slicewise.tables import open_table, read_points


@pytest.fixture
def read_both(tmp_path):
    def read_both(first, second, **choice):
        (tmp_path / "x.csv").write_text(first)
        (tmp_path / "y.csv").write_text(second)
        with open_table(tmp_path / "x.csv") as x, open_table(tmp_path / "y.csv") as y:
            return [points.values.tolist() for points in read_points([x, y], **choice)]

    return read_both


@pytest.mark.parametrize(
    ("first", "second", "choice"),
    [
        ("x_box,b\n1,2\n", "B ,label,X Box\n4,t,3\n", {}),
        ("a,day,b\n1,18.10.2024,2\n", "a,b\n3,4\n", {}),
        ("r,R\n1,2\n", "R,r\n4,3\n", {}),
        ("a,b\n1,2\n", "3,4\n", {}),
        ("a,b\n1,2\n", "id,b,a\n9,4,3\n", {"ignore": ["ID"]}),
        ("b,c,a\n2,,1\n", "3,4\n", {"columns": ["a", "b"]}),
        ("9,1,2\n", "9,3,4\n", {"ignore": ["1"]}),
    ],
)
def test_columns_are_matched(read_both, first, second, choice):
    assert read_both(first, second, **choice) == [[[1, 2]], [[3, 4]]]


@pytest.mark.parametrize(
    ("second", "choice", "message"),
    [
        ("a,c\n3,4\n", {}, "x.csv has numbers in 'b' and only .*y.csv has numbers in 'c'"),
        ("a,b\n3,word\n", {}, "x.csv has numbers in 'b'"),
        ("a,b,b\n3,4,5\n", {}, "two columns named 'b'"),
        ("3,4,5\n", {}, "has 2 columns of numbers but .* has 3"),
        ("a,b\n3,4\n", {"ignore": ["z"]}, "--ignore: .* no column 'z'; it has 'a', 'b'"),
        ("a,b\n3,4\n", {"ignore": ["a", "b"]}, "no columns left"),
        ("a,b\n3,word\n", {"columns": ["b"]}, "'word' is not a finite number"),
    ],
)
def test_mismatches_are_named(read_both, second, choice, message):
    with pytest.raises(InputError, match=message):
        read_both("a,b\n1,2\n", second, **choice)
