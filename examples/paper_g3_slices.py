"""G3: linear slices against polynomial ones of degree 5, with one fresh slice a step."""

from matplotlib.figure import Figure

import slicewise as sw
from benchmarks.timing import Table
from examples import paper
from examples.common import parse_options

METRIC = sw.L2(sw.Smoothstep(0.1), "cumulative")
FAMILIES = {"linear": sw.Linear(1), "degree 5": sw.Polynomial(1, degree=5)}
# No step is known to be safe for polynomials, so the search for both starts here.
LEAST_STEP = 2.0**-6


def main(arguments=None) -> dict:
    """Return the curve of each (target, family)."""
    options = parse_options(__doc__, arguments, repeats=(1, 10))
    steps, targets = (40, paper.TARGETS[1:2]) if options.quick else (500, paper.TARGETS)
    figure, curves = Figure(figsize=(10, 3.3), layout="constrained"), {}
    panels = figure.subplots(1, len(targets), squeeze=False, sharey=True)[0]
    table = Table(f"W₂ after {steps} steps", ["target", "start", *FAMILIES])
    for panel, name in zip(panels, targets, strict=True):
        for label, family in FAMILIES.items():
            trial = paper.Trial(paper.in_the_plane(name), steps, sw.Sliced(METRIC, family))
            curve = curves[name, label] = trial.tuned(LEAST_STEP).curve(options.repeats)
            paper.draw_curve(panel, curve, label=label)
        panel.set_title(name)
        table.row(name, f"{curve[1, 0]:.3f}", *(paper.final(curves[name, f]) for f in FAMILIES))
    figure.legend(*panel.get_legend_handles_labels(), loc="outside lower center", ncols=2)
    options.save(figure, "paper_g3")
    return curves


if __name__ == "__main__":
    main()
