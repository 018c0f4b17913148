"""How fast the mean of P slices tends to the kernel F, for each rule and for Fourier features.

The first experiment of Hertrich, Jahn and Quellmalz, "Fast Summation of Radial Kernels via QMC
Slicing". Run it as `python -m examples.poster_p1_approximation`.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import beta

import slicewise as sw
from benchmarks.timing import Table
from examples import poster
from examples.common import parse_options
from slicewise.methods import RandomFeatures

POINTS_PER_RUN = 20
LARGEST_FITTED = 1280
# For comparison only: the rate (error at P = 640) of this experiment on 300 points, and the rate of
# the worst-case error, where the distance points are the sets that the poster's authors published.
COMPARED = [(name, "distance") for name in ("Gaussian", "Matérn 3/2", "Laplace", "Energy")]
COMPARED += [("Gaussian", "iid"), ("Gaussian", "orthogonal")]
REFERENCE = {
    3: ["2.14 (2e-07)", "2.13 (1e-06)", "1.26 (8e-05)", "1.27 (8e-05)", "0.48 (1e-02)", "(2e-03)"],
    10: ["1.39 (9e-05)", "0.90 (1e-03)", "0.69 (3e-03)", "0.73 (3e-03)", "0.51 (1e-02)", "(4e-03)"],
    16: ["1.15 (5e-04)", "0.78 (3e-03)", "0.64 (4e-03)", "0.73 (5e-03)", "0.51 (1e-02)", "(3e-03)"],
    50: ["0.82 (3e-03)", "0.67 (6e-03)", "0.60 (7e-03)", "0.74 (8e-03)", "0.50 (1e-02)", "(4e-03)"],
}
REFERENCE_WORST_CASE = {3: 0.749, 10: 0.556, 16: 0.540, 50: 0.529}


def estimates(
    x: np.ndarray, kernels: dict[str, sw.Kernel], count: int, rng: np.random.Generator
) -> Iterator[tuple[str, str, int, np.ndarray]]:
    """Yield the kernel's name, the method, its count, and its estimate of F(|x|) at each x."""
    dim = x.shape[1]
    for rule in poster.slicing_rules(dim):
        t = x @ sw.directions(poster.suited(count, rule), dim, rule=rule, rng=rng).T
        for name, kernel in kernels.items():
            yield name, rule, t.shape[1], kernel.sliced(t, dim).mean(axis=1)
    origin = np.zeros((1, dim))
    for sampling in poster.SAMPLINGS:
        method = RandomFeatures(poster.suited(count, sampling), sampling=sampling)
        for name, kernel in kernels.items():
            if kernel.positive_definite:
                values = sw.kernel_sum(origin, x, kernel=kernel, method=method, rng=rng)
                yield name, f"{sampling} features", method.count, values


def measure(dim: int, largest: int, runs: int) -> poster.Curves:
    """Return mean absolute errors at P = 10, 20, ..., `largest`. Each run has its own points."""
    rng = np.random.default_rng(0)
    samples = rng.normal(size=(runs, POINTS_PER_RUN, dim))
    # In units of the median norm, the errors of −r compare with those of the other kernels.
    samples /= np.median(np.linalg.norm(samples, axis=2))
    kernels = poster.poster_kernels(1.0)
    errors = {name: defaultdict(lambda: defaultdict(float)) for name in kernels}
    for x in samples:
        truth = {name: kernel.radial(np.linalg.norm(x, axis=1)) for name, kernel in kernels.items()}
        for p in poster.counts_up_to(largest):
            for name, method, count, estimate in estimates(x, kernels, p, rng):
                errors[name][method][count] += np.abs(estimate - truth[name]).mean() / runs
    return {
        name: {method: np.array(list(curve.items())) for method, curve in methods.items()}
        for name, methods in errors.items()
    }


def rate(curve: np.ndarray) -> float:
    """Fit error ∝ P^(−rate), leaving out errors that have reached the accuracy of f."""
    fitted = curve[(curve[:, 0] <= LARGEST_FITTED) & (curve[:, 1] > 1e-12)]
    return float(-np.polyfit(*np.log(fitted).T, 1)[0])


def worst_case_rate(dim: int, count: int) -> float:
    """Return the rate of distance points' worst-case error, between `count` and twice as many.

    By Stolarsky's principle its square, in the Sobolev space of order d/2, is proportional to the
    mean distance on the sphere less the mean distance among the points ±ξ.
    """
    on_sphere = 2 ** (dim - 1) * beta(dim / 2, (dim - 1) / 2) / beta(0.5, (dim - 1) / 2)
    sets = (sw.directions(p, dim, rule="distance", rng=0) for p in (count, 2 * count))
    few, many = (on_sphere - cdist(xi, np.vstack([xi, -xi])).mean() for xi in sets)
    return float(np.log2(few / many) / 2)


def variances(sets: int, dim: int = 16) -> dict[str, tuple[float, float, float]]:
    """Return P × mean squared error for 10 and 100 iid directions, and the theorem's V or bound."""
    # For x = (1, 0, ..., 0), a projection is a direction's first coordinate.
    projections = sw.directions(100 * sets, dim, rule="iid", rng=0)[:, 0]
    rows = {}
    for name, kernel in poster.poster_kernels(1.0).items():
        value = float(kernel.radial(1.0))
        if kernel.positive_definite:
            stated = 1 - value**2
        elif name == "Energy":
            stated = float(kernel.sliced(1.0, dim)) ** 2 / dim - 1
        else:
            continue
        errors = kernel.sliced(projections, dim) - value
        few, many = (p * np.mean(errors.reshape(-1, p).mean(axis=1) ** 2) for p in (10, 100))
        rows[name] = few, many, stated
    return rows


def report(results: dict[int, poster.Curves], shown: int, sets: int) -> None:
    def cell(curve: np.ndarray) -> str:
        return f"{rate(curve):.2f} ({poster.row_at(curve, shown)[1]:.0e})"

    for dim, curves in results.items():
        poster.print_table(f"Rate (error at P = {shown}), d = {dim}", curves, cell)
    title = f"Beside the authors' point sets, whose errors are at P = {poster.SHOWN_COUNT}"
    table = Table(title, ["d", "sets", *map(", ".join, COMPARED)])
    for dim, curves in results.items():
        table.row(dim, "slicewise", *(cell(curves[name][method]) for name, method in COMPARED))
        table.row(dim, "reference", *REFERENCE[dim])
    table = Table("Rate of the worst-case error", ["d", "slicewise", "reference", "theory"])
    for dim in results:
        rates = worst_case_rate(dim, shown), REFERENCE_WORST_CASE[dim], dim / (2 * dim - 2)
        table.row(dim, *(f"{value:.3f}" for value in rates))
    table = Table("P × mean squared error, d = 16", ["kernel", "P = 10", "P = 100", "theorem"])
    for name, row in variances(sets).items():
        table.row(name, *(f"{value:.3f}" for value in row))


def main(arguments: Sequence[str] | None = None) -> dict[int, poster.Curves]:
    options = parse_options(__doc__, arguments, repeats=(5, 50))
    if options.quick:
        sizes, shown, sets = {3: 160, 16: 160}, 160, 1000
    else:
        sizes = {3: 5120} | dict.fromkeys((10, 16, 50), LARGEST_FITTED)
        shown, sets = poster.SHOWN_COUNT, 10_000
    results = {dim: measure(dim, largest, options.repeats) for dim, largest in sizes.items()}
    report(results, shown, sets)
    options.save(poster.draw(results[3], "P", "mean absolute error, d = 3"), "poster_p1")
    return results


if __name__ == "__main__":
    main()
