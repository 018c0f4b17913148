"""G2: whether noise that falls as 1/k rescues a bandwidth that is too small, on the Swiss roll."""

import numpy as np
from matplotlib.figure import Figure

import slicewise as sw
from benchmarks.timing import Table
from examples import paper
from examples.common import parse_options

SIGMA = 0.001
NOISES = (1.0, 0.1, 0.01, 0.0)


def main(arguments=None) -> dict:
    """Return the curve of each (method, β₀)."""
    options = parse_options(__doc__, arguments, repeats=(1, 10))
    steps, noises = (20, NOISES[::3]) if options.quick else (200, NOISES)
    figure, curves = Figure(figsize=(8, 3.3), layout="constrained"), {}
    columns = ["method", "β₀", "step", "W₂", "steps at which the theorem's noise condition holds"]
    table = Table(f"Swiss roll, σ = {SIGMA}, {steps} steps", columns)
    for panel, method in zip(figure.subplots(1, 2, sharey=True), paper.METHODS[:2], strict=True):
        for noise in noises:
            trial = paper.Trial(
                paper.in_the_plane("Swiss roll"),
                steps,
                paper.divergence(method, SIGMA),
                sw.Euler(noise=noise, decay=True),
            ).tuned()
            curve = curves[method, noise] = trial.curve(options.repeats)
            held = f"{np.mean(trial.run(0).noise_margins >= 1):.0%}" if noise else ""
            table.row(method, f"{noise:g}", f"{trial.scheme.step:.2g}", paper.final(curve), held)
            paper.draw_curve(panel, curve, label=f"β₀ = {noise:g}")
        panel.set_title(method)
    figure.legend(*panel.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    options.save(figure, "paper_g2")
    return curves


if __name__ == "__main__":
    main()
