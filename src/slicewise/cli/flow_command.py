"""`slicewise flow`."""

import sys
import tempfile
import time
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from slicewise._core.errors import InputError
from slicewise.cli import options
from slicewise.cli.divergence_options import DivergenceOptions
from slicewise.cli.groups import with_groups
from slicewise.cli.progress import showing_progress
from slicewise.cli.reading import Reading
from slicewise.cli.terminal import show

if TYPE_CHECKING:
    from slicewise.flows.result import FlowResult
    from slicewise.flows.schemes import Euler, Momentum

PLOT_PANELS, ANIMATION_FRAMES = 6, 40
INTERRUPTED, DIVERGED = 130, 2


def _stepping(help: str, *names: str, metavar: str | None = None) -> Any:
    return Option(*names, help=help, metavar=metavar, rich_help_panel="Stepping")


def _file(help: str, *names: str) -> Any:
    return Option(*names, help=help, metavar="FILE", rich_help_panel="Outputs")


@dataclass(frozen=True)
class SchemeOptions:
    """None leaves an option to the library's default."""

    scheme: Annotated[
        str | None, _stepping("momentum, or euler for the paper's scheme.", metavar="NAME")
    ] = None
    step: Annotated[
        float | None, _stepping("For momentum, the first move's length. For euler, the step size.")
    ] = None
    momentum: Annotated[float | None, _stepping("From 0 to below 1. By default, 0.9.")] = None
    anneal: Annotated[
        bool | None, _stepping("Whether a narrow kernel starts wide.", "--anneal/--no-anneal")
    ] = None
    noise: Annotated[float | None, _stepping("For euler: the deviation of the noise.")] = None
    decay: Annotated[
        bool | None, _stepping("For euler: divide the noise of step k by k.", "--decay")
    ] = None
    fixed_slices: Annotated[
        bool | None, _stepping("For euler: draw the slices only once.", "--fixed-slices")
    ] = None

    def build(self) -> "Euler | Momentum | None":
        from slicewise._core.errors import check_choice
        from slicewise.flows.schemes import Euler, Momentum

        given = {name: value for name, value in vars(self).items() if value is not None}
        if not given:
            return None
        own = {"momentum": {"momentum", "anneal"}, "euler": {"noise", "decay", "fixed_slices"}}
        implied = "euler" if own["euler"] & given.keys() else "momentum"
        choice = check_choice("--scheme", given.pop("scheme", implied), own)
        if foreign := sorted(given.keys() - own[choice] - {"step"}):
            raise InputError(
                f"--{foreign[0].replace('_', '-')} does not apply to --scheme {choice}"
            )
        if given.pop("fixed_slices", False):
            given["slices"] = "fixed"
        return Euler(**given) if choice == "euler" else Momentum(**given)


@dataclass(frozen=True)
class Outputs:
    output: Annotated[
        Path | None,
        _file("The particles: .npy, .csv or .tsv. By default, standard output.", "--output", "-o"),
    ] = None
    losses: Annotated[Path | None, _file("The loss at each step: .npy, .csv or .tsv.")] = None
    plot: Annotated[Path | None, _file("A picture of the flow: .png, .svg or .pdf.")] = None
    animation: Annotated[Path | None, _file("An animation of the flow: .gif.")] = None

    @property
    def paths(self) -> list[Path]:
        return [path for path in vars(self).values() if path is not None]

    def check(self, inputs: list[Path]) -> None:
        """Refuse what could not be written, before the flow is paid for."""
        from slicewise._core.extras import require
        from slicewise.tables.output import ENDINGS, check_output

        kinds = ENDINGS, ENDINGS, (".png", ".svg", ".pdf"), (".gif",)
        for path, endings in zip(vars(self).values(), kinds, strict=True):
            if path is not None:
                check_output(path, inputs, endings)
        if len({path.resolve() for path in self.paths}) < len(self.paths):
            raise InputError("--output and --losses name the same file")
        if self.plot or self.animation:
            try:
                require("matplotlib", "plot").use("agg")
            except ModuleNotFoundError as missing:
                raise InputError(f"--{'plot' if self.plot else 'animation'}: {missing}") from None

    def write(self, result: "FlowResult", names: list[str]) -> None:
        from slicewise.report.flow_plots import animate_flow, plot_flow
        from slicewise.tables import replacing, write_output, write_text

        if self.output is None:
            write_text(sys.stdout, result.particles, names)
            sys.stdout.flush()
        else:
            write_output(self.output, result.particles, names)
        if self.losses is not None:
            write_output(self.losses, result.losses, ["loss"])
        if self.plot is not None:
            with replacing(self.plot) as file:
                plot_flow(result, panels=PLOT_PANELS).savefig(file, format=self.plot.name[-3:])
        if self.animation is not None:
            # The writer takes only a name, and the file must appear whole or not at all.
            with tempfile.TemporaryDirectory() as folder, replacing(self.animation) as file:
                draft = Path(folder, "flow.gif")
                animate_flow(result).save(draft, writer="pillow")
                file.write(draft.read_bytes())


@with_groups
def flow_command(
    start: Annotated[Path, Argument(metavar="START", help=f"The particles: {options.FORMATS}")],
    target: Annotated[Path, Argument(metavar="TARGET", help="The sample to move them onto.")],
    *,
    outputs: Outputs,
    steps: Annotated[int, Option(min=0, help="The most steps.")] = 300,
    patience: Annotated[
        int | None, Option(min=1, help="Stop after this many steps without a new lowest loss.")
    ] = None,
    seed: options.Seed = None,
    stepping: SchemeOptions,
    chosen: DivergenceOptions,
    columns: options.Columns = None,
    ignore: options.Ignore = None,
    reading: Reading,
) -> None:
    """Move the rows of one file onto the sample in another. Ctrl-C keeps the rows so far.

    With no option for a divergence or a scheme, it takes the fastest flow of sliced Wasserstein.
    """
    from slicewise.cli.choices import column_names, identifier_notes
    from slicewise.flows.flow import flow
    from slicewise.tables import read_points

    divergence = None if chosen == DivergenceOptions() else chosen.build()
    scheme = stepping.build()
    outputs.check([start, target])
    with showing_progress() as progress, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", RuntimeWarning)
        progress("reading")
        with reading.open([start, target]) as tables:
            names = column_names(columns, tables), column_names(ignore, tables)
            first, second = read_points(tables, columns=names[0], ignore=names[1])
        began = time.perf_counter()
        result = flow(
            first.values,
            second.values,
            divergence=divergence,
            steps=steps,
            scheme=scheme,
            patience=patience,
            callback=lambda now: progress(f"loss {now.loss:.4g}", now.step / max(steps, 1)),
            snapshots=ANIMATION_FRAMES if outputs.animation else PLOT_PANELS if outputs.plot else 1,
            rng=seed,
        )
        seconds = time.perf_counter() - began
    outputs.write(result, first.names)

    notes = [f"{table.path}: {note}" for table in tables for note in table.notes]
    notes += [] if columns else identifier_notes(first, second)
    lines = [
        *(f"note        {note}" for note in dict.fromkeys(notes)),
        *(f"warning     {warning.message}" for warning in caught),
        f"rows        {len(first.values):,} particles, {len(second.values):,} in the target",
        f"columns     {first.describe()}",
        f"divergence  {divergence or 'sliced Wasserstein'}",
        f"flow        {result}, {seconds:.2f} s",
        *(f"wrote       {path}" for path in outputs.paths),
    ]
    for line in lines:
        show(line, sys.stderr if outputs.output is None else sys.stdout)
    if result.stop in ("interrupted", "diverged"):
        raise Exit(INTERRUPTED if result.stop == "interrupted" else DIVERGED)
