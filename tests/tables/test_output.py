"""Results are written in full, whole or not at all, and never over an input."""

import io

import numpy as np
import pytest

from slicewise._core.errors import InputError
from slicewise.tables import check_output, output, write_output, write_text


@pytest.mark.parametrize("name", ["s.npy", "s.csv", "s.TSV", "s.csv.gz", "s.tsv.gz"])
def test_every_digit_is_written(tmp_path, name):
    values = np.random.default_rng(0).lognormal(sigma=30, size=(50, 2))
    path = tmp_path / name
    check_output(path, [])
    write_output(path, values, ["a", "b"])
    separator = "\t" if "tsv" in name.lower() else ","
    back = np.load(path) if "npy" in name else np.loadtxt(path, delimiter=separator, skiprows=1)
    np.testing.assert_array_equal(back, values)
    assert list(tmp_path.iterdir()) == [path]


def test_names_are_never_formulas():
    stream = io.StringIO()
    write_text(stream, np.array([[1.0, -2.0, 3.0]]), ["=A1", 'b;=2,"\n', "sepal length (a-b)"])
    assert stream.getvalue() == '_A1,"b;_2,""\\n",sepal length (a-b)\n1.0,-2.0,3.0\n'


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("in.csv", "also an input"),
        ("soft.csv", "also an input"),
        ("hard.csv", "also an input"),
        ("folder.csv", "not a writable file"),
        ("absent/s.csv", "folder does not exist"),
        ("s.xlsx", "must end in"),
    ],
)
def test_bad_paths_are_refused(tmp_path, name, message):
    source = tmp_path / "in.csv"
    source.write_text("1\n")
    (tmp_path / "soft.csv").symlink_to(source)
    (tmp_path / "hard.csv").hardlink_to(source)
    (tmp_path / "folder.csv").mkdir()
    with pytest.raises(InputError, match=message):
        check_output(tmp_path / name, [source])


@pytest.mark.parametrize(
    ("failure", "raised"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(28, "No space left"), InputError)],
)
def test_a_failed_write_keeps_the_old_file(tmp_path, monkeypatch, failure, raised):
    def write_half(stream, *_):
        stream.write("half")
        raise failure

    monkeypatch.setattr(output, "write_text", write_half)
    path = tmp_path / "s.csv"
    path.write_text("old")
    with pytest.raises(raised):
        write_output(path, np.ones(3), ["sum"])
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]
