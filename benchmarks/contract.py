"""The accuracy contract over kernels, dimensions, bandwidths, weights and tolerances.

`python -m benchmarks.contract [PART ...]`. Each part is one dimension. Every entry of every sum is
compared with the exact sum in float64.
"""

import itertools
from collections import Counter
from collections.abc import Callable
from functools import cache

import numpy as np

import slicewise as sw
from benchmarks import datasets
from benchmarks.timing import Table, run_parts
from tests import brute_force

KERNELS = [
    sw.Gaussian(),
    sw.Laplace(),
    sw.Matern(),
    sw.RationalQuadratic(),
    sw.InverseMultiquadric(),
    sw.Multiquadric(),
    sw.ThinPlate(),
    sw.Logarithmic(),
    sw.Energy(),
    sw.Riesz(0.5),
    sw.Riesz(-0.5),
]
BANDWIDTHS = (0.01, 0.1, 1, 100)
TOLERANCES = (1e-2, 1e-3, 1e-4)
CLAUSES = ("mean", "entry", "tenth")
DATA: dict[int, tuple[str, Callable[[], np.ndarray]]] = {
    1: ("heavy-tailed", lambda: datasets.heavy_tailed(20_000, 1)),
    2: ("Fashion-MNIST", lambda: datasets.fashion(2)[:20_000]),
    3: ("normal", lambda: datasets.normal(20_000, 3)),
    16: ("Letters", lambda: datasets.letters().astype(np.float32)),
    50: ("Fashion-MNIST", lambda: datasets.fashion(50)[:20_000]),
    784: ("Fashion-MNIST", lambda: datasets.fashion()[:12_000]),
}


@cache
def table() -> Table:
    columns = ["d", "data", "sums", "approximated", "broken", *(f"worst {c}" for c in CLAUSES)]
    return Table("The share of each clause's allowance that was used", columns)


def sweep(dim: int) -> None:
    name, x = DATA[dim][0], DATA[dim][1]()
    # Fewer targets than sources keep the exact sums short, and the approximations worthwhile.
    y = x[:4000] if dim > 100 else x[:8000]
    median, counts, worst = brute_force.median_distance(x), Counter(), dict.fromkeys(CLAUSES, 0.0)
    weights = np.column_stack([np.ones(len(x)), datasets.normal(len(x), 1, 1)])
    kernels = dict.fromkeys(k.with_scale(b * median) for k in KERNELS for b in BANDWIDTHS)
    for kernel in kernels:
        truths = brute_force.reference(kernel, x, y, weights)
        for column, tol in itertools.product((0, 1), TOLERANCES):
            w, seed = weights[:, column], counts["sums"]
            sums, report = sw.kernel_sum_with_report(x, y, w, kernel=kernel, tol=tol, rng=seed)
            positive = brute_force.nonnegative_columns(kernel, w)
            shares = brute_force.contract_shares(sums, truths[:, column], tol, positive)
            worst = {clause: max(worst[clause], shares[clause]) for clause in CLAUSES}
            broken = not max(shares.values()) <= 1
            counts.update(sums=1, approximated=report.method != "exact", broken=broken)
            if broken:
                print("Broken:", kernel, tol, ("unit", "signed")[column], report, shares)
    cells = [counts[key] for key in ("sums", "approximated", "broken")]
    table().row(
        dim, f"{name}, {len(x):,} × {len(y):,}", *cells, *(f"{worst[c]:.2f}" for c in CLAUSES)
    )


def _part(dim: int) -> Callable[[], None]:
    def part() -> None:
        sweep(dim)

    part.__name__ = f"d{dim}"
    return part


PARTS = [_part(dim) for dim in DATA]

if __name__ == "__main__":
    run_parts(PARTS)
