"""The kernels, settings, tables and figure that the poster's experiments P1 and P2 share."""

from collections.abc import Callable

import numpy as np
from matplotlib.figure import Figure

import slicewise as sw
from benchmarks.direction_rules import rules_in
from benchmarks.timing import Table

# For each kernel and method, one row a setting. A row starts with P and ends with the error.
Curves = dict[str, dict[str, np.ndarray]]

SAMPLINGS = ("iid", "orthogonal", "sobol")
SHOWN_COUNT = 640
COLOURS = {"iid": "C0", "orthogonal": "C1", "sobol": "C2", "halton": "C4", "distance": "C3"}
COLOURS |= {"design": "C5", "landmarks": "C9", "auto": "black", "exact": "grey"}


def poster_kernels(scale: float) -> dict[str, sw.Kernel]:
    return {
        "Gaussian": sw.Gaussian(scale),
        "Matérn 7/2": sw.Matern(3.5, scale),
        "Matérn 3/2": sw.Matern(1.5, scale),
        "Laplace": sw.Laplace(scale),
        "Energy": sw.Energy(),
        "Thin plate": sw.ThinPlate(scale),
    }


def slicing_rules(dim: int) -> list[str]:
    return [rule for rule in rules_in(dim) if rule != "auto"]


def counts_up_to(largest: int) -> list[int]:
    """Return 10, 20, 40, ..."""
    return [10 * 2**k for k in range((largest // 10).bit_length())]


def suited(count: int, rule: str) -> int:
    """Round down to a power of two for Sobol points, which are balanced only there."""
    return 2 ** (count.bit_length() - 1) if rule == "sobol" else count


def row_at(curve: np.ndarray, count: int) -> np.ndarray:
    """Return the last setting with P ≤ `count`."""
    return curve[curve[:, 0] <= count][-1]


def print_table(title: str, curves: Curves, cell: Callable[[np.ndarray], str]) -> None:
    table = Table(title, ["method", *curves])
    for method in curves["Gaussian"]:
        table.row(method, *(cell(own[method]) if method in own else "" for own in curves.values()))


def draw(curves: Curves, xlabel: str, ylabel: str) -> Figure:
    """Plot the last two columns, one panel a kernel. Features are dashed."""
    figure = Figure(figsize=(12, 7.5))
    figure.subplots_adjust(left=0.07, right=0.99, bottom=0.16, top=0.96, hspace=0.32)
    for panel, (name, methods) in zip(figure.subplots(2, 3).flat, curves.items(), strict=True):
        for method, curve in methods.items():
            style = {"color": COLOURS[method.split()[0]], "label": method}
            costs, errors = curve[:, -2:].T
            if method == "exact":
                panel.axvline(costs[0], linestyle=":", **style)
            else:
                line = "--" if method.endswith("features") else "*" if method == "auto" else ".-"
                panel.loglog(costs[errors > 0], errors[errors > 0], line, **style)
        panel.set(title=name, xlabel=xlabel)
        panel.minorticks_off()
        panel.set_ylim(bottom=max(panel.get_ylim()[0], 1e-10))
    figure.supylabel(ylabel, x=0.005)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="lower center", ncols=6)
    return figure
