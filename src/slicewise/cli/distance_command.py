"""`slicewise distance`."""

from collections.abc import Sequence
from pathlib import Path

import click

from slicewise.cli import options
from slicewise.cli.divergence_options import DIVERGENCE, build_divergence
from slicewise.cli.options import PATH, Given, option
from slicewise.cli.progress import showing_progress
from slicewise.cli.reading import READING, open_tables
from slicewise.cli.terminal import show_json, show_result


@options.command("distance")
@click.argument("a", type=PATH)
@click.argument("b", type=PATH)
@DIVERGENCE
@options.WEIGHTS
@option("--standardize", bool, "Scale each column by its deviation in both tables.")
@options.SEED
@options.SCHEDULER
@options.JSON
@options.CHOICE_OF_COLUMNS
@READING
def distance_command(
    a: Path,
    b: Path,
    chosen: Given,
    weights: str | None,
    standardize: bool | None,
    seed: int | None,
    scheduler: str | None,
    as_json: bool | None,
    columns: Sequence[str],
    ignore: Sequence[str],
    reading: Given,
) -> None:
    """Measure how far apart the numbers of two tables are, with the error of that figure."""
    from slicewise._backends.cpu.plain import last_job
    from slicewise.cli.chunks import as_argument, standardized
    from slicewise.cli.inputs import read_samples
    from slicewise.tables import notes_of

    divergence = build_divergence(chosen)
    with showing_progress() as progress:
        progress("reading")
        with open_tables([a, b], reading, scheduler) as tables:
            (first, second), masses = read_samples(tables, weights, columns, ignore, streaming=True)
            progress("measuring")
            x, y = map(as_argument, (first, second))
            x, y = standardized([x, y]) if standardize else (x, y)
            with last_job(len(x) + len(y), x.shape[1]):
                found = divergence.estimate(
                    x, y, x_weights=masses[0], y_weights=masses[1], rng=seed
                )
    notes = notes_of(tables)
    value, error = float(found.value), float(found.error)
    if as_json:
        show_json(
            {
                "value": value,
                "error": error,
                "divergence": repr(divergence),
                "rows": [len(x), len(y)],
                "columns": first.names,
                "notes": notes,
            }
        )
        return
    show_result(
        [
            *(f"note        {note}" for note in notes),
            f"rows        {len(x):,} and {len(y):,}",
            f"columns     {first.describe()}{', standardized' if standardize else ''}",
            f"divergence  {divergence}",
            f"value       {value:.7g}",
            f"error       {error:.2g} (one standard error of the computation, for these rows)",
        ]
    )
