"""`slicewise distance` gives the library's value for the divergence that its options name."""

import json

import numpy as np
import polars as pl
import pytest

import slicewise as sw
from slicewise.cli import main

X = np.array([[0.0, 0], [1, 0], [0, 2]])
Y = np.array([[1.0, 1], [3, 0], [2, 2], [-1, 3]])


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pl.DataFrame({"a": X[:, 0], "b": X[:, 1], "t": "text"}).write_csv("x.csv")
    pl.DataFrame({"B": Y[:, 1], "A": Y[:, 0]}).write_parquet("y.parquet")


@pytest.fixture
def run(capsys):
    def run(words, status=0, files="x.csv y.parquet"):
        assert main(["distance", *files.split(), *words.split(), "--seed", "0"]) == status
        return capsys.readouterr()

    return run


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("--divergence energy", 1.340217),
        ("--divergence energy --unbiased", 0.055221),
        ("--scale 1", 0.485723),
        ("--kernel gaussian --scale 1 --unbiased --tol 0", 0.017152),
        ("--divergence sliced --count 4096", 1.226447),
    ],
)
def test_known_values(run, words, expected):
    found = json.loads(run(f"{words} --json").out)
    assert found["value"] == pytest.approx(expected, abs=2e-6)
    assert (found["rows"], found["columns"]) == ([3, 4], ["a", "b"])


@pytest.mark.parametrize(
    ("words", "divergence"),
    [
        ("--kernel matern --nu 2.5", sw.SquaredMMD(sw.Matern(2.5))),
        ("--p 1 --count 8 --order 2", sw.Sliced(sw.Wasserstein(1), sw.Linear(8), order=2)),
        ("--divergence max-sliced --starts 2", sw.MaxSliced(starts=2)),
        (
            "--metric cramer --slices polynomial --degree 5",
            sw.Sliced(sw.Cramer(), sw.Polynomial(degree=5)),
        ),
        (
            "--metric l2 --smoother 2 --smoothstep 1 --slices circular --radius 9",
            sw.Sliced(sw.L2(sw.Smoothstep(2, 1)), sw.Circular(radius=9)),
        ),
    ],
)
def test_options_name_the_divergence(run, words, divergence):
    found, expected = json.loads(run(f"{words} --json").out), divergence.estimate(X, Y, rng=0)
    assert (found["value"], found["error"]) == pytest.approx(
        (expected.value, expected.error), rel=1e-12
    )


def test_the_report_in_words(run):
    out = run("--divergence energy").out
    for words in ("left out column 't'", "rows        3 and 4", "value       1.340217", "error  "):
        assert words in out


def test_standardize(run):
    deviations = np.vstack([X, Y]).std(axis=0)
    found = json.loads(run("--divergence energy --standardize --json").out)
    assert found["value"] == pytest.approx(sw.energy_distance(X / deviations, Y / deviations))


def test_weights(run):
    pl.DataFrame({"v": [1, 0], "w": [9, 1]}).write_csv("u.csv")
    pl.DataFrame({"w": [5], "v": [0]}).write_csv("v.csv")
    found = json.loads(run("--p 1 --weights w --json", files="u.csv v.csv").out)
    assert found["value"] == pytest.approx(0.9)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--divergence slice", "'sliced'"),
        ("--divergence energy --scale 1", "--scale does not apply to --divergence energy"),
        ("--scale 1 --p 1", "--p does not apply"),
        ("--metric l2", "need the width --smoother"),
        ("--smoother 1", "--smoother does not apply to --metric wasserstein"),
        ("--radius 2", "--radius does not apply to --slices linear"),
        ("--weights a", "no negative number"),
    ],
)
def test_bad_options(run, words, message):
    assert message in run(words, 2).err


@pytest.mark.parametrize(
    ("name", "values"),
    [("id", [7, 3, 9]), ("storeId", [1, 1, 2]), ("index", [4, 5, 6]), ("Due date", [45300.5] * 3)],
)
def test_identifiers_and_day_numbers_are_no_coordinates(run, name, values):
    pl.DataFrame({name: values, "a": X[:, 0], "b": X[:, 1]}).write_csv("x.csv")
    found = json.loads(run("--divergence energy --json").out)
    assert found["value"] == pytest.approx(1.340217, abs=2e-6)
    assert f"left out column {name!r}" in found["notes"][0]
    assert json.loads(run("--json", files="x.csv x.csv").out)["columns"] == ["a", "b"]


@pytest.mark.parametrize("name", ["pay_to_date", "Year-to-date pay", "payToDate", "has_id"])
def test_a_name_that_only_resembles_theirs_is_a_coordinate(run, name):
    pl.DataFrame({name: [31000, 45300, 52000], "a": X[:, 0]}).write_csv("x.csv")
    assert json.loads(run("--json", files="x.csv x.csv").out)["columns"] == [name, "a"]


def test_a_counter_under_another_name_is_asked_about(run):
    pl.DataFrame({"n": range(6), "a": 0.5, "row": [1, 1, 1, 2, 2, 2]}).write_csv("n.csv")
    assert "column 'n' may number the rows" in run("", 2, "n.csv n.csv").err
    for words, columns in (("--ignore n", ["a", "row"]), ("--columns n,a", ["n", "a"])):
        assert json.loads(run(f"{words} --json", 0, "n.csv n.csv").out)["columns"] == columns
