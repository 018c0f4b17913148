"""Measures cells of the table, and writes it: `python -m benchmarks ratios [GROUP ...]`."""

import argparse
import importlib
import itertools
import multiprocessing
import re
from collections.abc import Sequence
from multiprocessing.connection import Connection

from benchmarks.datasets import ROOT
from benchmarks.ratios import table
from benchmarks.ratios.data import Case
from benchmarks.ratios.rows import Row, measure

GROUPS = ["sums", "mmd", "sliced", "two_sample", "flows", "estimators", "commands"]
# For a cell with its peers.
LIMIT_SECONDS = 90


def _work(jobs: Sequence[tuple[Row, Case]], results: Connection) -> None:
    for row, case in jobs:
        results.send(measure(row, case))


def _measure_all(jobs: list[tuple[Row, Case]]) -> None:
    """Measure in a forked process, which shares the data and is replaced if a cell fails."""
    while jobs:
        results, sender = multiprocessing.Pipe(duplex=False)
        worker = multiprocessing.get_context("fork").Process(target=_work, args=(jobs, sender))
        worker.start()
        sender.close()
        while jobs:
            row, case = jobs.pop(0)
            try:
                cell = results.recv() if results.poll(LIMIT_SECONDS) else None
            except EOFError:
                cell = None
            table.store(row, case, cell)
            if cell is None:
                print(f"{table.label(row, case)}: failed, or over {LIMIT_SECONDS} s", flush=True)
                break
            print(table.describe(row, case, cell), flush=True)
        worker.kill()
        worker.join()


def _rows(group: str) -> list[Row]:
    return importlib.import_module(f"benchmarks.ratios.{group}").ROWS


parser = argparse.ArgumentParser(prog="python -m benchmarks ratios", description=__doc__)
parser.add_argument("groups", nargs="*", default=GROUPS, help=f"any of {', '.join(GROUPS)}")
parser.add_argument("--rows", default="", help="a pattern to find in 'feature, interface'")
parser.add_argument("--points", nargs="*", type=int, default=table.POINTS)
parser.add_argument("--dims", nargs="+", type=int, default=table.DIMS, choices=table.DIMS)
parser.add_argument("--types", nargs="+", default=table.TYPES, choices=table.TYPES)
options = parser.parse_args()

cases = list(
    itertools.starmap(Case, itertools.product(options.points, options.dims, options.types))
)
for case in cases:
    _ = case.points  # Loaded before the forks.
for group in options.groups:
    chosen = (r for r in _rows(group) if re.search(options.rows, f"{r.feature}, {r.interface}"))
    # The interfaces of a feature take turns, and share the times of their peers.
    for _, rows in itertools.groupby(chosen, key=lambda row: row.feature):
        _measure_all([(row, case) for case, row in itertools.product(cases, rows)])
if options.groups == GROUPS:
    table.write_markdown([row for group in GROUPS for row in _rows(group)])
    print(f"\nWrote {table.MARKDOWN.relative_to(ROOT)}")
