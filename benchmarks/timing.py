"""Timing and printing that all benchmarks share."""

import argparse
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

# Idle BLAS and OpenMP threads spin for a moment, and would slow whatever is timed next.
SETTLE_SECONDS = 0.15


def timed(call: Callable[[], Any], *, seconds: float = 1.0, warm: bool = True) -> tuple[float, Any]:
    """Return the median time of calls repeated for about `seconds`, and the last result."""
    if warm:
        call()
    time.sleep(SETTLE_SECONDS)
    times: list[float] = []
    while sum(times) < seconds:
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return float(np.median(times)), result


def seeded(call: Callable[[int], Any], seeds: int) -> tuple[float, list[Any]]:
    """Return the mean time of `call(seed)`, warm, and its results."""
    time.sleep(SETTLE_SECONDS)
    call(seeds)
    start = time.perf_counter()
    results = [call(seed) for seed in range(seeds)]
    return (time.perf_counter() - start) / seeds, results


def alternated(*calls: Callable[[], Any], seconds: float = 0.1) -> list[float]:
    """Return the median times of calls that take turns, so that noise hits them alike."""
    times: list[list[float]] = [[] for _ in calls]
    while len(times[0]) < 3 or sum(map(sum, times)) < seconds:
        for call, own in zip(calls, times, strict=True):
            start = time.perf_counter()
            call()
            own.append(time.perf_counter() - start)
    return [float(np.median(own)) for own in times]


def run_parts(parts: Sequence[Callable[[], None]]) -> None:
    """Run the parts that the command line names, or all."""
    by_name = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(by_name)}")
    for name in parser.parse_args().parts or by_name:
        if name not in by_name:
            parser.error(f"there is no part {name!r}")
        by_name[name]()


def relative_error(estimate: Any, truth: Any) -> float:
    return float(np.abs(np.asarray(estimate) - truth).sum() / np.abs(truth).sum())


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"


class Table:
    """A Markdown table that is printed row by row, as results come in."""

    def __init__(self, title: str, columns: Sequence[str]) -> None:
        print(f"\n### {title}\n")
        self.row(*columns)
        print("|" + "---|" * len(columns), flush=True)

    def row(self, *cells: object) -> None:
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)
