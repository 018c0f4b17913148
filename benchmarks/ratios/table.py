"""The stored cells, and the Markdown table of them."""

import itertools
import json
from collections.abc import Sequence
from dataclasses import asdict

from benchmarks.datasets import ROOT
from benchmarks.ratios.data import Case
from benchmarks.ratios.rows import Cell, Row
from benchmarks.timing import duration

POINTS, DIMS, TYPES = (100, 10_000, 1_000_000), (2, 32, 768), ("float32", "float64")
CELLS, MARKDOWN = ROOT / "output" / "ratios.jsonl", ROOT / "output" / "ratios.md"


def label(row: Row, case: Case) -> str:
    return f"{row.feature}, {row.interface}, {case.count:,} × {case.dim}, {case.dtype}"


def store(row: Row, case: Case, cell: Cell | None) -> None:
    """`None` stands for a cell that failed."""
    with CELLS.open("a") as file:
        print(json.dumps([label(row, case), cell and asdict(cell)]), file=file)


def describe(row: Row, case: Case, cell: Cell) -> str:
    size = f" at {cell.points:,} points" if cell.points != case.count else ""
    return (
        f"{label(row, case)}: {cell.ratio:.3g}×{size}; {duration(cell.seconds)}, error "
        f"{cell.error:.0e}{' OVER TOL' * (cell.error > row.tol)}; {cell.peer} "
        f"{'~' * cell.scaled}{duration(cell.peer_seconds)}, error {cell.peer_error:.0e}"
    )


def _ratio(cell: Cell | None) -> str:
    if cell is None:
        return "–"
    rounded = float(f"{cell.ratio:.2g}")
    text = f"{rounded:,.0f}" if rounded >= 10 else f"{rounded:#.2g}"
    return f"**{text}**" if rounded < 1 else text


def _ratios(cells: Sequence[Cell | None], count: int) -> str:
    size = min((cell.points for cell in cells if cell), default=count)
    return " / ".join(map(_ratio, cells)) + (f" ({size / 1000:g}k)" if size < count else "")


def _times(cells: Sequence[Cell | None]) -> str:
    return " / ".join(duration(cell.seconds) if cell else "–" for cell in cells)


def write_markdown(rows: Sequence[Row]) -> None:
    """Write a table for each size, from the latest measurement of each cell."""
    stored = dict(map(json.loads, CELLS.read_text().splitlines()))
    cells = {name: Cell(**fields) for name, fields in stored.items() if fields}
    lines = []
    for count in POINTS:
        header = [
            "feature",
            "interface",
            *(f"d={d}" for d in DIMS),
            "time at d=32",
            "fastest peers",
        ]
        lines += [f"### {count:,} points", "", "| " + " | ".join(header) + " |"]
        lines.append("|" + "---|" * len(header))
        for row in rows:
            found = {
                dim: [cells.get(label(row, Case(count, dim, dtype))) for dtype in TYPES]
                for dim in DIMS
            }
            ratios = (_ratios(pair, count) for pair in found.values())
            peers = dict.fromkeys(cell.peer for cell in itertools.chain(*found.values()) if cell)
            columns = row.feature, row.interface, *ratios, _times(found[32]), ", ".join(peers)
            lines.append("| " + " | ".join(columns) + " |")
        lines.append("")
    MARKDOWN.write_text("\n".join(lines))
