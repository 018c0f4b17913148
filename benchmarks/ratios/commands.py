"""The rows of commands: a new process, from .npy files to the result.

A peer is a script. Its imports are timed in a new process, and it gets its arrays for nothing.
"""

import compileall
import io
import json
import math
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import chdir, redirect_stdout
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import ks_2samp

import slicewise as sw
from benchmarks.ratios import flows, mmd, sums
from benchmarks.ratios.data import Case
from benchmarks.ratios.interfaces import Arrays, on_numpy, one_sample, two_samples
from benchmarks.ratios.rows import TRIAL_POINTS, Peer, Prepare, Row
from benchmarks.timing import timed
from slicewise.cli import main

INTERFACE, BLOCK, RESAMPLES = "command line", 500, 999
# By the first word of a peer's name.
IMPORTS = {
    "NumPy": "numpy",
    "torch": "torch",
    "Nystroem": "sklearn.kernel_approximation",
    "KS": "scipy.stats",
}
FEWER = {768: 20_000}


def _python(*words: str, folder: str | None = None) -> str:
    done = subprocess.run([sys.executable, *words], cwd=folder, capture_output=True, text=True)
    assert done.returncode < 2, done.stderr  # 1 is a change
    return done.stdout


@cache
def _import_seconds(module: str) -> float:
    return timed(partial(_python, "-c", f"import {module}"), seconds=0.5, warm=False)[0]


def _script(peer: Peer) -> Peer:
    return replace(peer, start_up=partial(_import_seconds, IMPORTS[peer.name.split()[0]]))


def _command(line: str, arrays: Arrays) -> Prepare:
    """The result is the array out.npy, or else the value that is printed."""

    def prepare(case: Case) -> Callable:
        folder = tempfile.TemporaryDirectory()  # It is removed with the call.
        for name, array in zip("ab", arrays(case), strict=False):
            np.save(Path(folder.name, name), array)
        words = [*line.format(case=case).split(), "--seed", "0"]
        # As in an installation that has been used, the bytecode and the loops are on disk.
        compileall.compile_dir(Path(sw.__file__).parent, quiet=2)
        if case.count <= TRIAL_POINTS:
            with chdir(folder.name), redirect_stdout(io.StringIO()):
                main(words)

        def run():
            printed = _python("-m", "slicewise", *words, folder=folder.name)
            output = Path(folder.name, "out.npy")
            return np.load(output) if output.exists() else json.loads(printed).get("value")

        return run

    return prepare


def _row(feature: str, line: str, arrays: Arrays, model: Row, *peers: Peer, most=FEWER) -> Row:
    """Take the judge of the library's row."""
    scripts = [_script(peer) for peer in peers]
    return Row(feature, INTERFACE, _command(line, arrays), scripts, model.judge, model.tol, most)


def _peers(row: Row, *names: str) -> list[Peer]:
    return [peer for peer in row.peers if peer.name in names]


def _numpy_sums(case: Case, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    parts = np.array_split(y, 1 + len(y) // BLOCK)
    return np.concatenate([sums.dense_kernel(np, sums.gaussian(case), p, x).sum(1) for p in parts])


def _numpy_mmd(case: Case, x: np.ndarray, y: np.ndarray) -> float:
    def mean(one, other):
        return _numpy_sums(case, one, other).sum(dtype=float) / (len(one) * len(other))

    return mean(x, x) + mean(y, y) - 2 * mean(x, y)


def _joint_and_column_tests(x: np.ndarray, y: np.ndarray) -> tuple:
    """The energy test of the scaled columns together, and Kolmogorov–Smirnov's of each."""
    pooled = np.concatenate([x, y])
    pooled = (pooled - pooled.mean(0)) / pooled.std(0)
    signs = np.repeat([1 / len(x), -1 / len(y)], [len(x), len(y)]).astype(x.dtype)
    splits = np.tile(signs, (RESAMPLES + 1, 1))
    np.random.default_rng(0).permuted(splits[1:], axis=1, out=splits[1:])
    values = ((splits @ sums.dense_kernel(np, sw.Energy(), pooled, pooled)) * splits).sum(1)
    return np.mean(values >= values[0]), ks_2samp(x, y, method="asymp").pvalue


def _frames(case: Case) -> Callable:
    return partial(sw.compare, pd.DataFrame(case.x), pd.DataFrame(case.y), rng=0)


def _numpy_peer(function: Callable, arrays: Arrays) -> Peer:
    return Peer("NumPy", on_numpy(lambda case: partial(function, case), arrays), 2)


# Up to a third of its time grows only as the rows do.
TESTS = Peer("KS and dense", on_numpy(lambda case: _joint_and_column_tests, two_samples), 1.7)

_compare = partial(Row, "compare", judge=lambda case, result: math.nan, tol=0.0)
ROWS = [
    _row(
        "sum",
        "sum a.npy -o out.npy --scale {case.scale}",
        one_sample,
        sums.ROWS[0],
        _numpy_peer(_numpy_sums, lambda case: (case.points, case.points)),
        *_peers(sums.ROWS[0], "torch", "Nystroem"),
    ),
    _row(
        "distance",
        "distance a.npy b.npy --json --scale {case.scale}",
        two_samples,
        mmd.ROWS[0],
        _numpy_peer(_numpy_mmd, two_samples),
        *_peers(mmd.ROWS[0], "torch"),
    ),
    _row(
        flows.ROWS[0].feature,
        f"flow a.npy b.npy -o out.npy --steps {flows.FLOW_STEPS}",
        flows.noise_and_target,
        flows.ROWS[0],
        *flows.ROWS[0].peers,
        most={32: 200_000, **FEWER},
    ),
    _compare(
        INTERFACE,
        _command("compare a.npy b.npy --json", two_samples),
        [_script(TESTS)],
        most_points=FEWER,
    ),
    _compare("pandas", _frames, [TESTS], most_points={32: 100_000, **FEWER}),
]
