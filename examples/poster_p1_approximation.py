"""How fast the mean of P slices tends to the kernel F, for each rule and for Fourier features.

The first experiment of Hertrich, Jahn and Quellmalz, "Fast Summation of Radial Kernels via QMC
Slicing". Run it as `python -m examples.poster_p1_approximation`.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from matplotlib.figure import Figure

import slicewise as sw
from benchmarks.direction_rules import rules_in
from benchmarks.timing import Table
from examples.common import parse_options
from slicewise.methods import RandomFeatures

# For each kernel and method, one row a setting. A row starts with P and ends with the error.
Curves = dict[str, dict[str, np.ndarray]]

SAMPLINGS = ("iid", "orthogonal", "sobol")
LARGEST_FITTED = 1280
SHOWN_COUNT = 640
# For comparison only: (rate, error at P = 640) of this experiment with 300 points, where the
# distance points are the sets that the poster's authors published.
REFERENCE_COLUMNS = [(name, "distance") for name in ("Gaussian", "Matérn 3/2", "Laplace", "Energy")]
REFERENCE_COLUMNS += [("Gaussian", "iid")]
REFERENCE = {
    3: [(2.14, 2e-7), (2.13, 1e-6), (1.26, 8e-5), (1.27, 8e-5), (0.48, 1e-2)],
    10: [(1.39, 9e-5), (0.90, 1e-3), (0.69, 3e-3), (0.73, 3e-3), (0.51, 1e-2)],
    16: [(1.15, 5e-4), (0.78, 3e-3), (0.64, 4e-3), (0.73, 5e-3), (0.51, 1e-2)],
    50: [(0.82, 3e-3), (0.67, 6e-3), (0.60, 7e-3), (0.74, 8e-3), (0.50, 1e-2)],
}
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
    return [10 * 2**k for k in range((largest // 10).bit_length())]


def suited(count: int, rule: str) -> int:
    """Round down to a power of two for Sobol points, which are balanced only there."""
    return 2 ** (count.bit_length() - 1) if rule == "sobol" else count


def estimates(
    x: np.ndarray, kernels: dict[str, sw.Kernel], count: int, rng: np.random.Generator
) -> Iterator[tuple[str, str, int, np.ndarray]]:
    """Yield the kernel's name, the method, its count, and its estimate of F(|x|) at each x."""
    dim = x.shape[1]
    for rule in slicing_rules(dim):
        t = x @ sw.directions(suited(count, rule), dim, rule=rule, rng=rng).T
        for name, kernel in kernels.items():
            yield name, rule, t.shape[1], kernel.sliced(t, dim).mean(axis=1)
    origin = np.zeros((1, dim))
    for sampling in SAMPLINGS:
        method = RandomFeatures(suited(count, sampling), sampling=sampling)
        for name, kernel in kernels.items():
            if kernel.positive_definite:
                values = sw.kernel_sum(origin, x, kernel=kernel, method=method, rng=rng)
                yield name, f"{sampling} features", method.count, values


def measure(dim: int, largest: int, runs: int, points: int) -> Curves:
    """Return mean absolute errors at P = 10, 20, ..., `largest`. Each run has its own points."""
    rng = np.random.default_rng(0)
    samples = rng.normal(size=(runs, points, dim))
    # In units of the median norm, the errors of −r compare with those of the other kernels.
    samples /= np.median(np.linalg.norm(samples, axis=2))
    norms, kernels = np.linalg.norm(samples, axis=2), poster_kernels(1.0)
    errors = {name: defaultdict(lambda: defaultdict(float)) for name in kernels}
    for x, r in zip(samples, norms, strict=True):
        truth = {name: kernel.radial(r) for name, kernel in kernels.items()}
        for p in counts_up_to(largest):
            for name, method, count, estimate in estimates(x, kernels, p, rng):
                errors[name][method][count] += np.abs(estimate - truth[name]).mean() / runs
    return {
        name: {method: np.array(list(curve.items())) for method, curve in methods.items()}
        for name, methods in errors.items()
    }


def variances(sets: int, dim: int = 16) -> dict[str, tuple[float, float, float]]:
    """Return P × mean squared error for 10 and 100 iid directions, and the theorem's V or bound."""
    rng = np.random.default_rng(0)
    # For x = (1, 0, ..., 0), a projection is a direction's first coordinate.
    projections = sw.directions(100 * sets, dim, rule="iid", rng=rng)[:, 0]
    rows = {}
    for name, kernel in poster_kernels(1.0).items():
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


def rate(curve: np.ndarray) -> float:
    """Fit error ∝ P^(−rate), leaving out errors that have reached the accuracy of f."""
    fitted = curve[(curve[:, 0] <= LARGEST_FITTED) & (curve[:, -1] > 1e-12)]
    return float(-np.polyfit(np.log(fitted[:, 0]), np.log(fitted[:, -1]), 1)[0])


def shown_row(curve: np.ndarray) -> np.ndarray:
    """Return the finest setting with P ≤ 640."""
    return curve[curve[:, 0] <= SHOWN_COUNT][-1]


def rate_and_error(curve: np.ndarray) -> str:
    return f"{rate(curve):.2f} ({shown_row(curve)[-1]:.0e})"


def print_table(title: str, curves: Curves, cell: Callable[[np.ndarray], str]) -> None:
    table = Table(title, ["method", *curves])
    for method in curves["Gaussian"]:
        table.row(method, *(cell(own[method]) if method in own else "" for own in curves.values()))


def print_beside_reference(results: dict[int, Curves]) -> None:
    columns = [f"{name}, {method}" for name, method in REFERENCE_COLUMNS]
    table = Table("Beside the authors' point sets", ["d", "", *columns])
    for dim, curves in results.items():
        own = [curves[name][method] for name, method in REFERENCE_COLUMNS]
        table.row(dim, "slicewise", *map(rate_and_error, own))
        table.row(dim, "reference", *(f"{r:.2f} ({error:.0e})" for r, error in REFERENCE[dim]))


def draw(curves: Curves, xlabel: str, ylabel: str) -> Figure:
    """Plot the last two columns, one panel a kernel. Features are dashed."""
    figure = Figure(figsize=(12, 7.5), layout="constrained")
    for panel, (name, methods) in zip(figure.subplots(2, 3).flat, curves.items(), strict=True):
        for method, curve in methods.items():
            style = {"color": COLOURS[method.split()[0]], "label": method}
            costs, errors = curve[:, -2:].T
            if method == "exact":
                panel.axvline(costs[0], linestyle=":", **style)
            else:
                line = "--" if method.endswith("features") else ".-"
                panel.loglog(costs[errors > 0], errors[errors > 0], line, **style)
        panel.set(title=name, xlabel=xlabel)
        panel.set_ylim(bottom=max(panel.get_ylim()[0], 1e-10), top=min(panel.get_ylim()[1], 2))
    figure.supylabel(ylabel)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=6)
    return figure


def main(arguments: Sequence[str] | None = None) -> dict[int, Curves]:
    options = parse_options(__doc__, arguments, repeats=(5, 50))
    if options.quick:
        sizes, points, sets = {3: 320, 16: 320}, 20, 1000
    else:
        sizes, points, sets = {3: 5120} | dict.fromkeys((10, 16, 50), LARGEST_FITTED), 100, 10_000
    results = {dim: measure(dim, top, options.repeats, points) for dim, top in sizes.items()}
    for dim, curves in results.items():
        shown = min(SHOWN_COUNT, sizes[dim])
        print_table(f"Rate (error at P = {shown}), d = {dim}", curves, rate_and_error)
    print_beside_reference(results)
    table = Table("P × mean squared error, d = 16", ["kernel", "P = 10", "P = 100", "theorem"])
    for name, row in variances(sets).items():
        table.row(name, *(f"{value:.3f}" for value in row))
    options.save(draw(results[3], "P", "mean absolute error, d = 3"), "poster_p1")
    return results


if __name__ == "__main__":
    main()
