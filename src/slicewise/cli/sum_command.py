"""`slicewise sum`."""

import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import click

from slicewise._core.errors import check_number
from slicewise.cli import options
from slicewise.cli.options import PATH, Given, group, option
from slicewise.cli.progress import showing_progress
from slicewise.cli.reading import READING, open_tables, text_formats
from slicewise.cli.terminal import show


@options.command("sum")
@click.argument("sources", type=PATH)
@click.argument("targets", type=PATH, required=False)
@option("-o --output", PATH, "A .npy, .csv or .tsv file. By default, CSV on standard output.")
@option("--weights", "FILE|NAMES", "A file, or columns of SOURCES. By default, 1.")
@option("--tol", float, "The relative error to stay within; 0 is exact.", default=1e-3)
@options.SEED
@options.SCHEDULER
@group("kernel_options", "Kernel", options.KERNEL)
@group(
    "method_options",
    "Method",
    options.METHOD,
    option("--count", int, "The method's number of slices, landmarks or features."),
    option("--landmarks", int, "Landmarks to add to slicing."),
    options.DIRECTIONS,
    option("--sampling", "RULE", "For features: iid, orthogonal or sobol."),
)
@options.CHOICE_OF_COLUMNS
@READING
def sum_command(
    sources: Path,
    targets: Path | None,
    output: Path | None,
    weights: str | None,
    tol: float,
    seed: int | None,
    scheduler: str | None,
    kernel_options: Given,
    method_options: Given,
    columns: Sequence[str],
    ignore: Sequence[str],
    reading: Given,
) -> None:
    """For each target y, add up weight × K(x, y) over all sources x.

    Each is a row of its table. TARGETS are by default the SOURCES.
    """
    # Imported late, so that --help and the other commands do not wait for them.
    from slicewise import kernel_sum_with_report
    from slicewise._backends.cpu.plain import last_job
    from slicewise.cli.choices import build, build_kernel
    from slicewise.cli.inputs import read_sum_inputs
    from slicewise.distributed.running import computed
    from slicewise.methods import METHODS
    from slicewise.tables import check_output, write_output, write_text

    check_number("--tol", tol, above=0, inclusive=True)
    kernel, sizes = build_kernel(kernel_options), dict(method_options)
    method = build("--method", sizes.pop("method", "auto"), {"auto": None, **METHODS}, sizes)
    paths = [sources] if targets is None else [sources, targets]
    if output is not None:
        check_output(output, [*paths, Path(weights)] if weights else paths)

    messages = sys.stderr if output is None else sys.stdout
    with showing_progress() as progress, ExitStack() as files:
        progress("reading")
        tables = files.enter_context(open_tables(paths, reading, scheduler))
        inputs = read_sum_inputs(
            tables, weights, text_formats(reading, len(paths))[0], columns, ignore
        )
        progress("summing")
        start = time.perf_counter()
        x, y = inputs.sources, inputs.targets
        with last_job(max(len(x), 0 if y is None else len(y)), x.shape[1]):
            sums, report = kernel_sum_with_report(
                x, y, inputs.weights, kernel=kernel, tol=tol, method=method, rng=seed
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

    used = ", ".join(f"{size:,} {name}" for name, size in report.sizes.items())
    verdict = "within" if report.error <= tol else "OVER"
    show(f"points   {len(x):,} sources, {len(sums):,} targets", messages)
    show(f"columns  {inputs.columns}", messages)
    show(f"kernel   {report.kernel}", messages)
    show(f"method   {report.method}" + (f" ({used})" if used else ""), messages)
    show(f"error    {report.error:.2g} (measured, relative), {verdict} --tol {tol:g}", messages)
    show(f"time     {seconds:.3f} s for the sum", messages)
    if output is not None:
        show(f"wrote    {output}", messages)
