"""`slicewise sum`."""

import sys
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from slicewise.cli import options
from slicewise.cli.groups import with_groups
from slicewise.cli.progress import showing_progress
from slicewise.cli.reading import Reading
from slicewise.cli.terminal import show


@with_groups
def sum_command(
    sources: Annotated[
        Path,
        typer.Argument(metavar="SOURCES", help=f"The points x: {options.FORMATS}"),
    ],
    targets: Annotated[
        Path | None, typer.Argument(metavar="TARGETS", help="The points y. By default, SOURCES.")
    ] = None,
    *,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", help="A .npy, .csv or .tsv file. By default, CSV on standard output."
        ),
    ] = None,
    weights: Annotated[
        str | None,
        typer.Option(metavar="FILE|NAMES", help="A file, or columns of SOURCES. By default, 1."),
    ] = None,
    kernel: options.Kernel = "gaussian",
    scale: options.Scale = None,
    nu: options.Nu = None,
    alpha: options.Alpha = None,
    power: options.Power = None,
    tol: options.Tol = 1e-3,
    method: options.Method = "auto",
    count: options.Count = None,
    landmarks: options.Landmarks = None,
    directions: options.Directions = None,
    sampling: options.Sampling = None,
    seed: options.Seed = None,
    scheduler: options.Scheduler = None,
    columns: options.Columns = None,
    ignore: options.Ignore = None,
    reading: Reading,
) -> None:
    """For each target y, add up weight × K(x, y) over all sources x."""
    # Imported late, so that --help does not wait for them.
    from slicewise import kernel_sum_with_report
    from slicewise._core.errors import check_number
    from slicewise.cli.choices import build
    from slicewise.cli.sum_inputs import read_sum_inputs
    from slicewise.distributed.running import computed
    from slicewise.kernels import KERNELS
    from slicewise.methods import METHODS
    from slicewise.tables import check_output, write_output, write_text

    check_number("--tol", tol, above=0, inclusive=True)
    chosen_kernel = build("--kernel", kernel, KERNELS, scale=scale, nu=nu, alpha=alpha, power=power)
    chosen_method = build(
        "--method",
        method,
        {"auto": None, **METHODS},
        count=count,
        landmarks=landmarks,
        directions=directions,
        sampling=sampling,
    )
    paths = [sources] if targets is None else [sources, targets]
    if output is not None:
        check_output(output, [*paths, Path(weights)] if weights else paths)

    messages = sys.stderr if output is None else sys.stdout
    with showing_progress() as progress, ExitStack() as files:
        progress("reading")
        tables = files.enter_context(reading.open(paths, scheduler))
        inputs = read_sum_inputs(tables, weights, reading.formats(len(paths))[0], columns, ignore)
        progress("summing")
        start = time.perf_counter()
        sums, report = kernel_sum_with_report(
            inputs.sources,
            inputs.targets,
            inputs.weights,
            kernel=chosen_kernel,
            tol=tol,
            method=chosen_method,
            rng=seed,
        )
        sums = computed(sums)
        seconds = time.perf_counter() - start
        if output is not None:
            progress(f"writing {output}")
            write_output(output, sums, inputs.sum_names)

    for note in inputs.notes:
        show(f"note     {note}", messages)
    if output is None:
        write_text(sys.stdout, sums, inputs.sum_names)
        sys.stdout.flush()

    sizes = ", ".join(f"{size:,} {name}" for name, size in report.sizes.items())
    verdict = "within" if report.error <= tol else "OVER"
    show(f"points   {len(inputs.sources):,} sources, {len(sums):,} targets", messages)
    show(f"columns  {inputs.columns}", messages)
    show(f"kernel   {report.kernel}", messages)
    show(f"method   {report.method}" + (f" ({sizes})" if sizes else ""), messages)
    show(f"error    {report.error:.2g} (measured, relative), {verdict} --tol {tol:g}", messages)
    show(f"time     {seconds:.3f} s for the sum", messages)
    if output is not None:
        show(f"wrote    {output}", messages)
