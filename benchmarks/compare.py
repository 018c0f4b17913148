"""`slicewise compare` as a user runs it: a new process, from the files to the verdict."""

import compileall
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl

import slicewise as sw
from benchmarks.timing import Table, duration, run_parts

PLANTED = "rate"


def numbers(rows: int, seed: int, shift: float = 0.0, width: int = 20) -> pl.DataFrame:
    """`rate`, moved by `shift` deviations, sits beside `amount`, which is 1e5 times larger."""
    values = np.random.default_rng(seed).standard_normal((width, rows))
    others = {f"x{place}": column for place, column in enumerate(values[2:])}
    return pl.DataFrame({"amount": 100 * values[0], PLANTED: 1e-3 * (values[1] + shift), **others})


def mixed(rows: int, seed: int, shift: float = 0.0) -> pl.DataFrame:
    """Twenty columns, with an identifier, categories, dates, booleans and missing values."""
    rng = np.random.default_rng([seed, 1])
    return numbers(rows, seed, shift, 13).with_columns(
        id=np.arange(rows) + seed * rows,
        plan=rng.choice(["free", "basic", "pro"], rows, p=[0.7, 0.2, 0.1]),
        city="city " + pl.Series(rng.zipf(1.5, rows) % 500).cast(pl.String),
        joined=np.datetime64("2020-01-01") + rng.integers(0, 1500, rows),
        active=rng.random(rows) < 0.8,
        visits=rng.poisson(3, rows),
        spend=pl.Series(
            np.where(rng.random(rows) < 0.1, np.nan, rng.lognormal(3, 1, rows))
        ).fill_nan(None),
    )


def run(paths: list[Path], *options: str) -> tuple[float, float, dict]:
    """Return the seconds and the gigabytes that the command takes, and what it prints."""
    command = [sys.executable, "-m", "slicewise", "compare", *paths, "--json", *options]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        printed = process.stdout.read()
        usage = os.wait4(process.pid, 0)[2]
    gigabytes = usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
    return time.perf_counter() - start, gigabytes, json.loads(printed)


def _time_cases(title: str, cases: list[tuple]) -> None:
    table = Table(title, ["files", "rows", "shift", "time", "memory", "p", "ranked first"])
    for make, rows, ending, shift in cases:
        with tempfile.TemporaryDirectory() as folder:
            paths = [Path(folder, name + ending) for name in "ab"]
            for seed, path in enumerate(paths):
                getattr(make(rows, seed, seed * shift), f"write_{ending[1:]}")(path)
            seconds, gigabytes, found = run(paths, "--html", str(Path(folder, "report.html")))
        table.row(
            f"{ending}, {make.__name__}",
            f"2 × {rows:,}",
            shift,
            duration(seconds),
            f"{gigabytes:.2f} GB",
            found["pvalue"],
            found["columns"][0]["name"],
        )


def small() -> None:
    compileall.compile_dir(Path(sw.__file__).parent, quiet=2)  # as pip does
    cases = [(numbers, 1000, ".csv", 0.3), (mixed, 1000, ".csv", 0.3), (mixed, 20_000, ".csv", 0.1)]
    with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, NUMBA_CACHE_DIR=folder):
        _time_cases("The first run of an installation", cases[:1])
        _time_cases("Small files, 20 columns", cases)


def large() -> None:
    cases = [(numbers, 10**6, ".parquet", 0.02), (mixed, 10**6, ".parquet", 0.02)]
    _time_cases("Large files, 20 columns", [*cases, (mixed, 10**6, ".csv", 0.02)])


def rates(runs: int = 100, rows: int = 500) -> None:
    """Beside the usual practice: SciPy's tests of single columns, with Bonferroni's correction."""
    from scipy.stats import chi2_contingency, ks_2samp

    def by_column(a: pl.DataFrame, b: pl.DataFrame) -> bool:
        pvalues = []
        for name in a.drop("id").columns:
            if a[name].dtype in (pl.String, pl.Boolean):
                labels, codes = np.unique(pl.concat([a[name], b[name]]), return_inverse=True)
                counts = [np.bincount(c, minlength=len(labels)) for c in np.split(codes, [len(a)])]
                pvalues.append(chi2_contingency(counts).pvalue)
            else:
                values = (frame[name].drop_nulls().to_physical() for frame in (a, b))
                pvalues.append(ks_2samp(*values, method="asymp").pvalue)
        return min(pvalues) * len(pvalues) <= 0.05

    gone = pl.when(pl.col("id") % 10 == 0).then(None).otherwise("x0")
    changes = {
        "none": lambda b: b,
        "rate moves 0.3 deviations": lambda b: b.with_columns(pl.col(PLANTED) + 3e-4),
        "a tenth of one column is missing": lambda b: b.with_columns(x0=gone),
        "two columns get correlation 0.8": lambda b: b.with_columns(
            x0=0.6 * b["x0"] + 0.8 * b["x1"]
        ),
    }
    columns = ["change", "runs", "compare", "SciPy, column by column"]
    table = Table(f"How often a change is found in 2 × {rows} mixed rows, at level 0.05", columns)
    for name, change in changes.items():
        count = runs if name == "none" else runs // 2
        pairs = [(mixed(rows, 2 * run), change(mixed(rows, 2 * run + 1))) for run in range(count)]
        ours = np.mean([sw.compare(*pair, rng=run).changed for run, pair in enumerate(pairs)])
        table.row(name, count, f"{ours:.3f}", f"{np.mean([by_column(*p) for p in pairs]):.3f}")


PARTS = [small, large, rates]

if __name__ == "__main__":
    run_parts(PARTS)
