"""The commands on folders of Parquet files, which are read part by part."""

import json

import numpy as np
import pandas as pd
import pytest

import slicewise as sw
from slicewise.cli import main
from slicewise.comparison import streaming
from slicewise.tables import files, parts
from tests import brute_force
from tests.distributed.chunkings import in_order, normal

X, Y = in_order(normal(12_000, 4)), normal(9000, 4, seed=1, shift=0.2)
NAMES = list("pqrs")


@pytest.fixture(autouse=True)
def small_tables(monkeypatch, tmp_path):
    for module in (files, parts):
        monkeypatch.setattr(module, "STREAMED_CELLS", 20_000)
    monkeypatch.setattr(parts, "PART_CELLS", 30_000)
    monkeypatch.setattr(streaming, "SAMPLE_ROWS", 2000)
    monkeypatch.chdir(tmp_path)


def folder(path, table, count=2):
    """Write files whose numbers sort otherwise as text, the last with its columns reversed."""
    path.mkdir()
    for number, rows in zip((9, 10, 11), np.array_split(table.index, count), strict=False):
        columns = table.columns[:: -1 if number == 10 else 1]
        table.loc[rows, columns].to_parquet(path / f"part.{number}.parquet", index=False)
    table[:0].to_parquet(path / "part.0.parquet", index=False)
    (path / "_SUCCESS").touch()


def table(points, **more):
    return pd.DataFrame(points, columns=NAMES).assign(**more)


@pytest.fixture
def run(capsys):
    def run(line, status=0):
        found = main(line.split())
        out, err = capsys.readouterr()
        assert found == status, err
        return err if status == 2 else json.loads(out) if "--json" in line else out

    return run


def test_distance_of_a_folder_and_a_pattern(run, tmp_path):
    a, b = np.arange(len(X)) % 3, np.ones(len(Y))
    folder(tmp_path / "a", table(X, w=a, label="text"))
    folder(tmp_path / "b", table(Y, w=b))
    found = run(
        "distance a b/*.parquet --divergence energy --weights w --standardize --seed 0 --json"
    )
    deviations = np.vstack([X, Y]).std(axis=0, dtype=float)
    truth = sw.energy_distance(X / deviations, Y / deviations, x_weights=a, tol=0)
    assert found["value"] == pytest.approx(truth, rel=1e-2)
    assert (found["rows"], found["columns"]) == ([12_000, 9000], NAMES)
    assert found["notes"] == ["a: left out column 'label' (text, such as 'text')"]


@pytest.mark.parametrize("source", ["x", "x.npy"])
def test_sums_come_in_the_order_of_the_rows(run, tmp_path, source):
    x = np.vstack([X, X + 1])
    folder(tmp_path / "x", table(x))
    np.save("x.npy", x)
    run(f"sum {source} --scale 3 --tol 0.01 --seed 0 -o s.npy")
    truth = brute_force.sums(sw.Gaussian(3.0), x, x[::97])
    brute_force.assert_contract(np.load("s.npy")[::97], truth, 1e-2)


def test_a_small_folder_is_one_table(run, tmp_path):
    rows = table(X[:300], kind=[None] * 150 + ["u", "v"] * 75)
    folder(tmp_path / "a", rows.astype({"kind": object}))
    rows.to_parquet("a.parquet")
    table(Y[:200], kind="u").to_parquet("b.parquet")
    whole, parted = (run(f"compare {a} b.parquet --seed 0 --json", 1) for a in ("a.parquet", "a"))
    assert parted == whole | {"tables": ["a", "b.parquet"]}


def mixed(points, seed, rare):
    rng, count = np.random.default_rng(seed), len(points)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 300, count), "D")
    kind = rng.choice(["u", "v", "w"], count, p=[0.5, 0.5 - rare, rare])
    return table(points, id=np.arange(count), day=days.strftime("%d/%m/%Y"), kind=kind)


def test_compare_tests_every_row(run, tmp_path):
    a, b = mixed(X, 0, 0.001), mixed(normal(9000, 4, seed=1), 1, 0.01)
    folder(tmp_path / "a", a)
    folder(tmp_path / "b", b)
    found = run("compare a b --seed 0 --json --html report.html", 1)
    assert found["rows"] == [12_000, 9000]
    assert [(c["name"], c["kind"]) for c in found["columns"] if c["changed"]] == [
        ("kind", "category")
    ]
    assert {c["name"]: c["kind"] for c in found["columns"]}["day"] == "date"
    assert found["left_out"] == [{"name": "id", "reason": "an identifier"}]
    assert "described from 2,000 random ones" in found["notes"][0]
    for row in found["extreme_rows"][1]:
        assert row["cells"]["kind"] == b["kind"][row["row"] - 1] == "w"


def test_missing_values_that_the_sample_lacks_still_count(tmp_path, monkeypatch):
    monkeypatch.setattr(streaming, "SAMPLE_ROWS", 200)
    b = table(normal(9000, 4, seed=1))
    b.loc[np.setdiff1d(np.arange(60), streaming.spread_rows(9000, 200)), "r"] = np.nan
    folder(tmp_path / "b", b)
    found = sw.compare(table(X), tmp_path / "b", rng=0)
    assert [column.name for column in found.columns if column.changed] == ["r"]


def test_every_command_on_a_cluster(run, client, tmp_path):
    table(X[::2]).to_parquet("a.parquet")
    folder(tmp_path / "b", table(Y[:3000]))

    def tasks():
        return client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)

    found = []
    for line, status in [
        ("compare a.parquet b --json", 1),
        ("distance a.parquet b --divergence energy --json", 0),
        ("sum a.parquet b --scale 3 -o s.npy", 0),
    ]:
        before = tasks()
        found.append(run(f"{line} --seed 0 --scheduler {client.scheduler.address}", status))
        assert tasks() > before
    assert (found[0]["pvalue"], found[0]["rows"]) == (0.001, [6000, 3000])
    assert found[1]["value"] == pytest.approx(sw.energy_distance(X[::2], Y[:3000], tol=0), rel=1e-2)
    truth = brute_force.sums(sw.Gaussian(3.0), X[::2], Y[:3000:50])
    brute_force.assert_contract(np.load("s.npy")[::50], truth, 1e-3)


@pytest.mark.parametrize("command", ["distance a b", "sum b", "compare a b"])
def test_a_bad_file_is_named(run, tmp_path, command):
    folder(tmp_path / "a", table(X))
    folder(tmp_path / "b", table(Y))
    last = tmp_path / "b" / "part.11.parquet"
    table(Y[:3]).drop(columns="q").to_parquet(last)
    assert f"{last} has other columns than the first file beside it: they differ in 'q'" in run(
        command, 2
    )
    table(Y[:3], q=["1", "two", "3"]).to_parquet(last)
    message = run(command, 2)
    assert f"{last}, row 2, column 'q': 'two' is not a" in message
    whole = last.read_bytes()
    last.write_bytes(whole[:4] + bytes(60) + whole[64:])
    assert f"{last} cannot be read as a table" in run(command, 2)
    last.write_bytes(whole[:-20])
    assert "part.11.parquet cannot be read as a table" in run(command, 2)


def test_a_nan_is_named_by_its_file_and_row(run):
    x = np.vstack([X, X])
    x[20_000, 1] = np.nan
    table(x).to_parquet("x.parquet", row_group_size=5000)
    assert "x.parquet, row 20001, column 'q'" in run("sum x.parquet", 2)


def test_paths_that_hold_no_parquet(run, tmp_path):
    (tmp_path / "empty").mkdir()
    table(X[:9]).to_csv("x.csv", index=False)
    assert "empty: it holds no .parquet file" in run("sum empty", 2)
    assert "*.csv: it matches no .parquet file" in run("sum *.csv", 2)
    assert "--scheduler needs Parquet or .npy files" in run("sum x.csv --scheduler unused://", 2)
    np.save("x.npy", X[:9])
    assert "--scheduler unknown://: " in run("sum x.npy --scheduler unknown://", 2)
