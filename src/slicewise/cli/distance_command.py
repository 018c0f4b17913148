"""`slicewise distance`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from slicewise._core.errors import InputError
from slicewise.cli import options
from slicewise.cli.divergence_options import DivergenceOptions
from slicewise.cli.groups import with_groups
from slicewise.cli.progress import showing_progress
from slicewise.cli.reading import Reading
from slicewise.cli.terminal import show_json, show_result

if TYPE_CHECKING:
    from slicewise._core.types import UserArray
    from slicewise.tables import Table


@with_groups
def distance_command(
    a: Annotated[Path, Argument(metavar="A", help=f"One sample: {options.FORMATS}")],
    b: Annotated[Path, Argument(metavar="B", help="The other sample.")],
    *,
    chosen: DivergenceOptions,
    weights: Annotated[
        str | None, Option(metavar="NAME", help="A column of both files that weights their rows.")
    ] = None,
    standardize: Annotated[
        bool, Option("--standardize", help="Scale each column by its deviation in both files.")
    ] = False,
    seed: options.Seed = None,
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
    columns: options.Columns = None,
    ignore: options.Ignore = None,
    reading: Reading,
) -> None:
    """Measure how far apart two samples of numbers are, with the error of that figure."""
    from slicewise.cli.choices import column_names, identifier_notes
    from slicewise.cli.chunks import as_argument, standardized
    from slicewise.tables import read_points

    divergence = chosen.build()
    with showing_progress() as progress:
        progress("reading")
        with reading.open([a, b], scheduler) as tables:
            masses = [None if weights is None else _weights(table, weights) for table in tables]
            first, second = read_points(
                tables,
                columns=column_names(columns, tables),
                ignore=column_names(ignore, tables) + ([] if weights is None else [weights]),
                streaming=True,
            )
            progress("measuring")
            x, y = map(as_argument, (first, second))
            x, y = standardized([x, y]) if standardize else (x, y)
            found = divergence.estimate(x, y, x_weights=masses[0], y_weights=masses[1], rng=seed)
    notes = list(dict.fromkeys(f"{table.path}: {note}" for table in tables for note in table.notes))
    notes += [] if columns else identifier_notes(first, second)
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
            f"columns     {first.describe()}{', standardized' * standardize}",
            f"divergence  {divergence}",
            f"value       {value:.7g}",
            f"error       {error:.2g} (one standard error of the computation, for these rows)",
        ]
    )


def _weights(table: "Table", name: str) -> "UserArray":
    from slicewise.cli.chunks import as_argument
    from slicewise.tables import read_weights

    found = read_weights(table, [name], streaming=True)
    values = found.values
    if values.shape[1] > 1 or values.min() < 0 or not (found.in_part or values.any()):
        raise InputError(
            f"--weights: {name!r} of {table.path} must be one column, with no negative number "
            "and not all 0"
        )
    return as_argument(found, flat=True)
