"""G0: which points a slice takes for neighbours, for linear slices and those of degree 5."""

from dataclasses import replace

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

import slicewise as sw
from examples.common import parse_options

POINTS = np.array([[-0.9, 0.5], [0.7, 0.9]])
SMOOTHER = sw.L2(0.15)
FAMILIES = {"linear": sw.Linear(), "degree 5": sw.Polynomial(degree=5)}
SLICES = 4


def slice_values(family: sw.SliceFamily, theta: np.ndarray, points: np.ndarray) -> np.ndarray:
    values = np.empty((1, len(points)))
    family.project(points, theta[None], values)
    return values[0]


def similarity(family: sw.SliceFamily, theta: np.ndarray) -> float:
    """Return the kernel of one slice between the two points, as a share of its largest value."""
    kernel = sw.SlicedKernel(SMOOTHER, replace(family, directions=theta[None]))
    own, other = sw.kernel_sum(POINTS[:1], POINTS, kernel=kernel)
    return other / own


def main(arguments=None) -> dict[str, list[float]]:
    """Return the similarities on each family's slices, from the highest down."""
    options = parse_options(__doc__, arguments)
    axis = np.linspace(-1.5, 1.5, 40 if options.quick else 200)
    grid = np.stack(np.meshgrid(axis, axis), axis=-1)
    figure, found = Figure(figsize=(9, 5), layout="constrained"), {}
    for panels, (name, family) in zip(figure.subplots(2, SLICES), FAMILIES.items(), strict=True):
        thetas = sw.directions(40, family.parameter_count(2), rule="iid", rng=0)
        ranked = sorted(((similarity(family, t), tuple(t)) for t in thetas), reverse=True)
        shown = [ranked[place] for place in (0, 4, 12, -1)]
        found[name] = [value for value, _ in shown]
        for panel, (value, theta) in zip(panels, shown, strict=True):
            values = slice_values(family, np.array(theta), grid.reshape(-1, 2))
            levels = np.sort(slice_values(family, np.array(theta), POINTS))
            colour = colormaps["RdYlGn"](value)
            panel.contour(
                axis, axis, values.reshape(grid.shape[:2]), levels, colors=[colour], linestyles="-"
            )
            panel.plot(*POINTS.T, "ko")
            panel.set(
                title=f"{name}: k = {value:.2f}",
                aspect="equal",
                xticks=[],
                yticks=[],
                facecolor="0.85",
            )
    options.save(figure, "paper_g0")
    return found


if __name__ == "__main__":
    main()
