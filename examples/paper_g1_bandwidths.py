"""G1: flows of 50 particles in the plane, for three kernels at four bandwidths."""

from matplotlib.figure import Figure

from benchmarks.timing import Table
from examples import paper
from examples.common import Options, parse_options

SIGMAS = (0.001, 0.01, 0.1, 1.0)


def draw_particles(options: Options, trials: dict[str, paper.Trial]) -> None:
    figure = Figure(figsize=(9, 2.3 * len(trials)), layout="constrained")
    rows = figure.subplots(len(trials), 4, squeeze=False, sharex="row", sharey="row")
    for panels, trial in zip(rows, trials.values(), strict=True):
        end = trial.run(0, snapshots=4)
        for panel, x, step in zip(panels, end.trajectory, end.trajectory_steps, strict=True):
            panel.plot(*end.target.T, "o", color="#9db4cc")
            panel.plot(*x.T, ".", color="#d95f02", markersize=4)
            panel.set(title=f"step {step}", aspect="equal", xticks=[], yticks=[])
    options.save(figure, "paper_g1_particles")


def main(arguments=None) -> dict:
    """Return the curve of each (target, method, σ), and of (target, "defaults")."""
    options = parse_options(__doc__, arguments, repeats=(1, 10))
    targets, sigmas = (
        (paper.TARGETS[1:2], SIGMAS[::2]) if options.quick else (paper.TARGETS, SIGMAS)
    )
    steps, curves, shown = 20 if options.quick else 200, {}, {}
    figure = Figure(figsize=(10, 2.6 * len(targets) + 0.4), layout="constrained")
    rows = figure.subplots(len(targets), 3, squeeze=False, sharex=True, sharey="row")
    table = Table(f"W₂ after {steps} steps", ["target", "method", *(f"σ = {s:g}" for s in sigmas)])
    for panels, name in zip(rows, targets, strict=True):
        problem = paper.in_the_plane(name)
        ours = curves[name, "defaults"] = paper.Trial(problem, steps).curve(options.repeats)
        for panel, method in zip(panels, paper.METHODS, strict=True):
            for sigma in sigmas:
                trial = paper.Trial(problem, steps, paper.divergence(method, sigma)).tuned()
                curves[name, method, sigma] = trial.curve(options.repeats)
                paper.draw_curve(panel, curves[name, method, sigma], label=f"σ = {sigma:g}")
                if (method, sigma) == ("identity", 0.1):
                    shown[name] = trial
            paper.draw_curve(panel, ours, color="black", linestyle=":", label="defaults")
            panel.set_title(f"{name}: {method}")
            table.row(name, method, *(paper.final(curves[name, method, s]) for s in sigmas))
        print(f"| {name} | defaults, from {ours[1, 0]:.3f} | {paper.final(ours)} |")
    figure.legend(*panel.get_legend_handles_labels(), loc="outside lower center", ncols=5)
    options.save(figure, "paper_g1")
    draw_particles(options, shown)
    return curves


if __name__ == "__main__":
    main()
