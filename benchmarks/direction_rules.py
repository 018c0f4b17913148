"""Measures the error and the time of each direction rule, and prints Markdown tables.

    python benchmarks/direction_rules.py {errors,rates,times}

The error is the root mean square of (mean of f(⟨x, ξ⟩) over the directions) − F(|x|), over
directions and over x on the unit sphere. For the Gaussian that is a distance of one scale.
"""

import argparse
import math
import time
import timeit
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
from scipy.special import hyp1f1, poch

from slicewise._core.types import Floats
from slicewise.slices import RULES, directions
from slicewise.slices.point_sets import DESIGN_MAX_DIM

INTEGRANDS = ("Quadratic", "Gaussian", "−|t|")
ERROR_SIZES = [
    *[(100, 2), (32, 3), (100, 3), (256, 3), (4096, 3), (256, 4), (256, 8)],
    *[(100, 16), (256, 16), (1000, 16), (4096, 16), (512, 30), (1024, 50), (2048, 64)],
    *[(256, 100), (4096, 100), (256, 784), (1024, 784)],
]
TIME_SIZES = [(256, 3), (100, 16), (256, 16), (512, 30), (4096, 32), (4096, 128), (256, 784)]
TIME_SIZES += [(1024, 784), (256, 3072)]


def sliced_gaussian(t: Floats, dim: int) -> Floats:
    """Return f for F(r) = exp(−r²/2) and |t| ≤ 1, by interpolation to rounding error."""

    def kummer(u: Floats) -> Any:
        half_square = (u + 1) / 4
        return np.exp(-half_square) * hyp1f1((1 - dim) / 2, 0.5, half_square)

    series = np.polynomial.chebyshev.chebinterpolate(kummer, 12 + int(math.sqrt(dim)))
    return np.asarray(np.polynomial.chebyshev.chebval(2 * t * t - 1, series))


def errors(rule: str, count: int, dim: int, *, sets: int = 8, targets: int = 128) -> Floats:
    """Return the error for each of INTEGRANDS."""
    rng = np.random.default_rng(0)
    misses = []
    for _ in range(sets):
        t = directions(targets, dim, rule="iid", rng=rng)
        t = t @ directions(count, dim, rule=rule, rng=rng).T
        misses.append(
            [
                dim * (t * t).mean(axis=1) - 1,
                sliced_gaussian(t, dim).mean(axis=1) - math.exp(-0.5),
                math.sqrt(math.pi) * poch(dim / 2, 0.5) * np.abs(t).mean(axis=1) - 1,
            ]
        )
    return np.asarray(np.mean(np.square(misses), axis=(0, 2)) ** 0.5)


def rules_in(dim: int) -> list[str]:
    return [rule for rule in RULES if rule != "design" or dim <= DESIGN_MAX_DIM]


def print_table(header: list[str], rows: Iterable[list[object]]) -> None:
    lines: list[Iterable[object]] = [header, ["---"] * len(header), *rows]
    for row in lines:
        print("|", " | ".join(str(cell).replace("|", r"\|") for cell in row), "|")
    print()


def print_errors() -> None:
    measured = {
        (count, dim): {rule: errors(rule, count, dim, sets=4) for rule in rules_in(dim)}
        for count, dim in ERROR_SIZES
    }
    for place, name in enumerate(INTEGRANDS):
        print(f"### {name}\n")
        rows = [
            [dim, count, *(f"{found[rule][place]:.1e}" if rule in found else "" for rule in RULES)]
            for (count, dim), found in measured.items()
        ]
        print_table(["dim", "count", *RULES], rows)


def print_rates() -> None:
    counts = 10 * 2 ** np.arange(8)
    rows: list[list[object]] = []
    for dim in (3, 10, 16, 50):
        for rule in ("iid", "orthogonal", "sobol", "distance"):
            found = np.array([errors(rule, int(count), dim)[1:] for count in counts])
            slopes = np.polyfit(np.log(counts), np.log(found), 1)[0]
            cells = (f"{-a:.2f} ({b:.0e})" for a, b in zip(slopes, found[6], strict=True))
            rows.append([dim, rule, *cells])
    print_table(["dim", "rule", *INTEGRANDS[1:]], rows)


def print_times() -> None:
    rng = np.random.default_rng(0)
    directions(8, 5)
    rows: list[list[object]] = []
    for count, dim in TIME_SIZES:
        call = partial(directions, count, dim, rng=rng)
        start = time.perf_counter()
        call()
        first = time.perf_counter() - start
        later = np.median(timeit.repeat(call, number=1, repeat=15))
        rows.append([dim, count, f"{1e3 * first:.2f}", f"{1e3 * later:.2f}"])
    print_table(["dim", "count", "first call (ms)", "later calls (ms)"], rows)


if __name__ == "__main__":
    tables = {"errors": print_errors, "rates": print_rates, "times": print_times}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("table", choices=tables)
    tables[parser.parse_args().table]()
