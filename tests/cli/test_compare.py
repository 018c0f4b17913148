"""`slicewise compare`, from the files as people save them to the verdict."""

import functools
import gzip
import io
import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from slicewise.cli import main, progress
from slicewise.comparison import compare as comparing


def table(seed, shift=0.0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "id": np.arange(80) + 80 * seed,
            "amount": rng.normal(0, 100, 80).round(2),
            "rate": (rng.normal(shift, 1, 80) / 1000).round(6),
            "spend": np.where(rng.random(80) < 0.1, np.nan, rng.integers(9, size=80) / 4),
            "town": rng.choice(["Köln", "New York"], 80),
            "day": np.datetime64("2024-01-01") + rng.integers(0, 100, 80),
            "paid": rng.random(80) < 0.5,
        }
    )


A, B = table(0), table(1, shift=1.5)
TEXT = B.to_csv(index=False)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    A.to_csv("a.csv", index=False)
    B.to_csv("b.csv", index=False)


@pytest.fixture
def run(capsys):
    def run(words, status):
        assert main(["compare", *words.split(), "--seed", "0"]) == status
        return capsys.readouterr()

    return run


def test_the_verdicts(run):
    out, err = run("a.csv b.csv", 1)
    assert out.startswith("Changed: b.csv differs from a.csv")
    assert out.splitlines()[4].split()[0] == "rate"
    assert "Left out 'id': an identifier" in out
    assert err == ""
    assert run("a.csv a.csv", 0).out.startswith("No change found")
    assert run("a.csv b.csv --min-effect 0.9", 0).out.startswith("No change of 90% or more")
    assert (
        "Left out 'rate', 'day': ignored"
        in run("a.csv b.csv --ignore rate,day --level .001", 0).out
    )


def test_json_and_html(run):
    found = json.loads(run("a.csv b.csv --json --html r.html", 1).out)
    assert found == clean_result()
    assert (found["pvalue"], found["rows"], found["columns"][0]["name"]) == (
        0.001,
        [80, 80],
        "rate",
    )
    assert found["statistic"] > 3
    row = found["extreme_rows"][1][0]
    assert float(row["cells"]["rate"]) == B.rate[row["row"] - 1]
    assert "<h1>Changed</h1>" in Path("r.html").read_text(encoding="utf-8")


def saved(write):
    buffer = io.BytesIO()
    write(buffer, index=False)
    return buffer.getvalue()


FORMS = {
    "semicolons.csv": B.to_csv(index=False, sep=";", decimal=",", date_format="%d.%m.%Y"),
    "title.csv": "Orders, March\n\n" + TEXT,
    "empty-rows.csv": TEXT.replace("\n", "\n\n,,,,,,\n", 3),
    "bom.csv": "\ufeff" + TEXT,
    "windows.csv": TEXT.replace("\n", "\r\n"),
    "capitals.csv": B[B.columns[::-1]].rename(columns=str.upper).to_csv(index=False),
    "index-and-na.csv": B.to_csv(na_rep="NA", date_format="%m/%d/%Y"),
    "t.tsv.gz": gzip.compress(TEXT.replace(",", "\t").encode()),
    "t.parquet": saved(B.to_parquet),
    "t.xlsx": saved(B.to_excel),
    "wide.csv --encoding utf-8 --encoding utf-16": TEXT.encode("utf-16"),
}


@functools.cache
def clean_result():
    return comparing.compare("a.csv", "b.csv", rng=0).to_dict()


@pytest.mark.parametrize("words", FORMS)
def test_every_form_gives_the_clean_result(run, words):
    content = FORMS[words]
    Path(words.split()[0]).write_bytes(content if isinstance(content, bytes) else content.encode())
    clean, other = clean_result(), json.loads(run(f"a.csv {words} --json", 1).out)
    for key in ("pvalue", "statistic", "rows", "columns", "extreme_rows"):
        assert other[key] == clean[key]


def test_arrays_and_two_sheets(run):
    np.save("a.npy", A[["amount", "rate"]])
    np.save("b.npy", B[["amount", "rate"]])
    assert json.loads(run("a.npy b.npy --json", 1).out)["columns"][0]["name"] == "2"
    assert "by position" in run("a.npy b.csv --columns amount,rate", 1).out
    with pd.ExcelWriter("both.xlsx") as book:
        A.to_excel(book, sheet_name="March", index=False)
        B.to_excel(book, sheet_name="April", index=False)
    assert run("both.xlsx both.xlsx --sheet March --sheet April", 1).out.startswith("Changed")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("a.csv", "Missing argument"),
        ("a.csv absent.parquet", "cannot read absent.parquet"),
        ("a.csv wide.csv", "--encoding, such as cp1252 or utf-16"),
        ("a.csv units.csv", "row 1 (line 2), column 'amount': 'EUR' is not a number"),
        ("a.csv b.csv --ignore rat", "--ignore: a.csv has no column 'rat'"),
        ("a.csv b.csv --min-effect 2", "--min-effect must be below 1"),
        ("a.csv b.csv --skip 1 --skip 2 --skip 3", "--skip is given 3 times"),
        ("a.csv b.csv --html a.csv", "must end in one of .html"),
        ("a.csv b.csv --html link.html", "also an input"),
        ("a.csv b.csv --html nowhere/r.html", "folder does not exist"),
    ],
)
def test_bad_input_gives_one_line_and_changes_no_file(run, words, message):
    Path("wide.csv").write_bytes(TEXT.encode("utf-16"))
    Path("units.csv").write_bytes(TEXT.replace("\n", "\n,EUR,,,,,\n", 1).encode())
    Path("link.html").symlink_to("a.csv")
    Path("r.html").write_text("old")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    out, err = run(f"--html r.html {words}", 2)
    assert (out, err.count("\n")) == ("", 1)
    assert message in err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_names_and_values_stay_text(run):
    for name, value in (("a.csv", "x"), ("b.csv", "\x1b]0;y\x07")):
        pd.DataFrame({"[red]\x1b[2J\nz": [value] * 20, "n": 1}).to_csv(name, index=False)
    out = run("a.csv b.csv", 1).out
    assert "[red]\\x1b[2J\\nz" in out
    assert all(line.isprintable() for line in out.split("\n"))


def test_a_fault_is_not_taken_for_a_change(run, monkeypatch):
    monkeypatch.setattr(comparing, "two_sample_test", None)
    assert "TypeError" in run("a.csv b.csv", 2).err


def test_a_closed_pipe_keeps_the_status():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "slicewise", "compare", "a.csv", "a.csv"]
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (result.returncode, result.stderr) == (0, b"")


@pytest.mark.parametrize("is_terminal", [False, True])
def test_long_work_shows_its_stage(monkeypatch, is_terminal):
    shown = threading.Event()

    class Stream(io.StringIO):
        def isatty(self):
            return is_terminal

        def write(self, text):
            if "[b]\\x1b 40%" in text:
                shown.set()
            return super().write(text)

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", Stream())
    for delay in ("LOG_SECONDS", "TERMINAL_DELAY"):
        monkeypatch.setattr(progress, delay, 0.01)
    with progress.showing_progress() as report:
        report("[b]\x1b", 0.4)
        assert shown.wait(20)
