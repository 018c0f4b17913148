"""This machine's limits, and how near the inner loops come: `python -m benchmarks limits`.

Everything runs on one core.
"""

import time
from collections.abc import Callable
from functools import cache, partial

import numpy as np

import slicewise as sw
from benchmarks import datasets
from benchmarks.timing import Table, run_parts
from slicewise._backends.cpu.cells import add_to_cells, read_cells
from slicewise._backends.cpu.compiler import compiled, scratch_arrays
from slicewise._backends.cpu.line_grids import read_lines, spread_on_lines
from slicewise._backends.cpu.pairs import pair_sums
from slicewise._backends.cpu.vectors import VECTOR_BYTES, lanes, load, store
from slicewise._core.threads import one_thread
from slicewise.sums.slicing import DIRECTIONS_PER_JOB, POINTS_PER_JOB, node_spacing, onto_grids

TYPES = ("float32", "float64")
# What follows a pair's distance: scale it, take the exponential by a polynomial, weigh and add.
GAUSSIAN_MULTIPLIES = {"float32": 9, "float64": 15}
NODES = 512


@compiled
def _multiply_add(values, rounds):
    width = lanes(values)
    a, b, c = load(values, 0), load(values, width), load(values, 2 * width)
    d, e, f = load(values, 3 * width), load(values, 4 * width), load(values, 5 * width)
    step = load(values, 6 * width)
    for _ in range(rounds):
        a, b, c = a * step + step, b * step + step, c * step + step
        d, e, f = d * step + step, e * step + step, f * step + step
    store(values, 0, a + b + c + d + e + f)


@compiled
def _read(values, rounds):
    width = lanes(values)
    a = b = c = d = load(values, 0)
    for _ in range(rounds):
        for i in range(0, values.shape[0], 4 * width):
            a, b = a + load(values, i), b + load(values, i + width)
            c, d = c + load(values, i + 2 * width), d + load(values, i + 3 * width)
    store(values, 0, a + b + c + d)


@compiled
def _scatter(values, grid, cells, rounds):
    for _ in range(rounds):
        for i in range(0, cells.shape[0], lanes(values)):
            add_to_cells(load(values, 0), load(values, i), grid, cells, i)


@compiled
def _gather(values, grid, cells, rounds):
    for _ in range(rounds):
        for i in range(0, cells.shape[0], lanes(values)):
            store(values, i, read_cells(load(values, i), grid, cells, i))


def nanoseconds(call: Callable[[], object], count: float) -> float:
    """Return the least time of a few calls, for each of the `count` things that one does."""
    times = []
    with one_thread():
        for _ in range(6):
            start = time.perf_counter()
            call()
            times.append(time.perf_counter() - start)
    return min(times) / count * 1e9


@cache
def multiply_add(dtype: str) -> float:
    values, rounds = np.full(7 * VECTOR_BYTES, 0.5, dtype), 5_000_000
    count = 6 * rounds * VECTOR_BYTES / values.itemsize
    return nanoseconds(partial(_multiply_add, values, rounds), count)


@cache
def cell_access(spreading: bool) -> float:
    """The time to add to a random cell of a grid in the first cache, or to interpolate in one."""
    cells, rounds = np.random.default_rng(0).integers(NODES, size=2048, dtype=np.uint32), 5000
    grid = np.zeros((NODES, 2), np.float64 if spreading else np.float32)
    loop, values = _scatter if spreading else _gather, np.ones(len(cells), np.float32)
    return nanoseconds(partial(loop, values, grid, cells, rounds), rounds * len(cells))


def machine() -> None:
    table = Table("One core", ["limit", "a second"])
    for dtype in TYPES:
        table.row(f"{dtype} multiply-adds", f"{1 / multiply_add(dtype):.1f} G")
    for name, size in [("16 kB", 2**14), ("256 kB", 2**18), ("8 MB", 2**23), ("512 MB", 2**29)]:
        (values,), rounds = scratch_arrays(np.dtype(np.float32), (size // 4,)), 2**29 // size
        values[:] = 0
        rate = 1 / nanoseconds(partial(_read, values, rounds), rounds * size)
        table.row(f"reading {name}", f"{rate:.0f} GB")
    table.row("additions to random cells", f"{1 / cell_access(True):.2f} G")
    table.row("reads of random cells", f"{1 / cell_access(False):.2f} G")


def _against(table: Table, names: tuple[object, ...], taken: float, least: float) -> None:
    table.row(*names, f"{taken:.2f}", f"{least:.2f}", f"{least / taken:.0%}")


def tile() -> None:
    table = Table("The exact Gaussian tile", ["d", "type", "ns a pair", "limit", "reached"])
    for dim, sources in [(2, 40_000), (32, 20_000), (768, 3000)]:
        for dtype in TYPES:
            x, y = (datasets.normal(n, dim, n).astype(dtype) for n in (sources, 960))
            call = partial(pair_sums, sw.Gaussian(dim**0.5).formula(), x, y, np.ones((sources, 1)))
            least = (dim + GAUSSIAN_MULTIPLIES[dtype]) * multiply_add(dtype)
            _against(table, (dim, dtype), nanoseconds(call, len(x) * len(y)), least)


def slicing() -> None:
    columns = ["d", "step", "ns a point and line", "limit", "reached"]
    table = Table("The slicing loop in float32", columns)
    for dim, lines in [(2, DIRECTIONS_PER_JOB), (32, DIRECTIONS_PER_JOB), (768, 324)]:
        x = datasets.normal(POINTS_PER_JOB // (1 + dim // 256), dim)
        spacing = node_spacing(dim**0.5 + 3, dim, NODES)
        projection = onto_grids(np.zeros(dim), sw.directions(lines, dim, rng=0), spacing, NODES)
        spread = partial(spread_on_lines, x, projection, np.ones((len(x), 1)), NODES, False)
        read = partial(read_lines, x, projection, spread(), None)
        for name, call in [("project and spread", spread), ("project and read", read)]:
            least = dim * multiply_add("float32") + cell_access(call is spread)
            _against(table, (dim, name), nanoseconds(call, len(x) * lines), least)


PARTS = [machine, tile, slicing]

if __name__ == "__main__":
    run_parts(PARTS)
