"""`slicewise flow`."""

import sys
import tempfile
import time
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from slicewise._core.errors import InputError, check_choice
from slicewise._core.extras import require
from slicewise.cli import options
from slicewise.cli.divergence_options import DIVERGENCE, build_divergence
from slicewise.cli.options import PATH, Given, group, option
from slicewise.cli.progress import showing_progress
from slicewise.cli.reading import READING, open_tables
from slicewise.cli.terminal import FAILED, INTERRUPTED, show

if TYPE_CHECKING:
    from slicewise.flows.result import FlowResult
    from slicewise.flows.schemes import Euler, Momentum

PLOT_PANELS, ANIMATION_FRAMES = 6, 40
PICTURES = {"plot": (".png", ".svg", ".pdf"), "animation": (".gif",)}
OPTIONS_OF = {"momentum": {"momentum", "anneal"}, "euler": {"noise", "decay", "fixed_slices"}}


@options.command("flow")
@click.argument("start", type=PATH)
@click.argument("target", type=PATH)
@option("--steps", click.IntRange(min=0), "The most steps.", default=300, metavar="INTEGER")
@option("--patience", int, "Stop after this many steps without a new lowest loss.")
@options.WEIGHTS
@options.SEED
@group(
    "outputs",
    "Outputs",
    option("-o --output", PATH, "The particles: .npy, .csv or .tsv. By default, standard output."),
    option("--losses", PATH, "The loss at each step: .npy, .csv or .tsv."),
    option("--plot", PATH, "A picture of the flow: .png, .svg or .pdf."),
    option("--animation", PATH, "An animation of the flow: .gif."),
)
@group(
    "stepping",
    "Stepping",
    option("--scheme", "NAME", "momentum, or euler for the paper's scheme."),
    option("--step", float, "For momentum, the first move's length. For euler, the step size."),
    option("--momentum", float, "From 0 to below 1. By default, 0.9."),
    option("--anneal/--no-anneal", bool, "Whether a narrow kernel starts wide."),
    option("--noise", float, "For euler: the deviation of the noise."),
    option("--decay", bool, "For euler: divide the noise of step k by k."),
    option("--fixed-slices", bool, "For euler: draw the slices only once."),
)
@DIVERGENCE
@options.CHOICE_OF_COLUMNS
@READING
def flow_command(
    start: Path,
    target: Path,
    steps: int,
    patience: int | None,
    weights: str | None,
    seed: int | None,
    outputs: Given,
    stepping: Given,
    chosen: Given,
    columns: Sequence[str],
    ignore: Sequence[str],
    reading: Given,
) -> int:
    """Move the rows of one table onto the sample in another. Ctrl-C keeps the rows so far.

    With no option for a divergence or a scheme, it takes the fastest flow of sliced Wasserstein.
    """
    from slicewise.cli.inputs import read_samples
    from slicewise.flows.flow import flow
    from slicewise.tables import notes_of, write_output, write_text

    divergence = build_divergence(chosen) if chosen else None
    scheme = _scheme(dict(stepping)) if stepping else None
    _check_outputs(outputs, [start, target])
    output: Path | None = outputs.get("output")
    frames = ANIMATION_FRAMES if "animation" in outputs else PLOT_PANELS if "plot" in outputs else 1
    with showing_progress() as progress, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", RuntimeWarning)
        progress("reading")
        with open_tables([start, target], reading) as tables:
            (first, second), masses = read_samples(
                tables, weights, columns, ignore, streaming=False
            )
            as_array = output is not None and output.suffix.lower() == ".npy"
            others = [] if as_array else first.other_columns()
        began = time.perf_counter()
        result = flow(
            first.values,
            second.values,
            divergence=divergence,
            steps=steps,
            scheme=scheme,
            x_weights=masses[0],
            target_weights=masses[1],
            patience=patience,
            callback=lambda now: progress(f"loss {now.loss:.4g}", now.step / max(steps, 1)),
            snapshots=frames,
            rng=seed,
        )
        seconds = time.perf_counter() - began
    if output is None:
        write_text(sys.stdout, result.particles, first.names, others)
    else:
        write_output(output, result.particles, first.names, others)
    if "losses" in outputs:
        write_output(outputs["losses"], result.losses, ["loss"])
    if outputs.keys() & PICTURES:
        _draw(result, outputs)

    lines = [
        *(f"note        {note}" for note in notes_of(tables)),
        *(f"warning     {warning.message}" for warning in caught),
        f"rows        {len(first.values):,} particles, {len(second.values):,} in the target",
        f"columns     {first.describe()}" + f"; {len(others):,} more are copied" * bool(others),
        f"divergence  {divergence or 'sliced Wasserstein'}",
        f"flow        {result}, {seconds:.2f} s",
        *(f"wrote       {path}" for path in outputs.values()),
    ]
    for line in lines:
        show(line, sys.stderr if output is None else sys.stdout)
    return {"interrupted": INTERRUPTED, "diverged": FAILED}.get(result.stop, 0)


def _scheme(given: dict[str, Any]) -> "Euler | Momentum":
    from slicewise.flows.schemes import Euler, Momentum

    implied = "euler" if OPTIONS_OF["euler"] & given.keys() else "momentum"
    choice = check_choice("--scheme", given.pop("scheme", implied), OPTIONS_OF)
    if foreign := sorted(given.keys() - OPTIONS_OF[choice] - {"step"}):
        raise InputError(f"--{foreign[0].replace('_', '-')} does not apply to --scheme {choice}")
    if given.pop("fixed_slices", False):
        given["slices"] = "fixed"
    return Euler(**given) if choice == "euler" else Momentum(**given)


def _check_outputs(outputs: Given, inputs: list[Path]) -> None:
    """Refuse what could not be written, before the flow is paid for."""
    from slicewise.tables.output import ENDINGS, check_output

    for name, path in outputs.items():
        check_output(path, inputs, PICTURES.get(name, ENDINGS))
        if name in PICTURES:
            try:
                require("matplotlib", "plot").use("agg")
            except ModuleNotFoundError as missing:
                raise InputError(f"--{name}: {missing}") from None
    if len({path.resolve() for path in outputs.values()}) < len(outputs):
        raise InputError("--output and --losses name the same file")


def _draw(result: "FlowResult", outputs: Given) -> None:
    from slicewise.report.flow_plots import animate_flow, plot_flow
    from slicewise.tables import replacing

    if plot := outputs.get("plot"):
        with replacing(plot) as file:
            plot_flow(result, panels=PLOT_PANELS).savefig(file, format=plot.name[-3:])
    if animation := outputs.get("animation"):
        # The writer takes only a name, and the file must appear whole or not at all.
        with tempfile.TemporaryDirectory() as folder, replacing(animation) as file:
            draft = Path(folder, "flow.gif")
            animate_flow(result).save(draft, writer="pillow")
            file.write(draft.read_bytes())
