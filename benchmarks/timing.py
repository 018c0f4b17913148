"""Timing and printing that all benchmarks share."""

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
