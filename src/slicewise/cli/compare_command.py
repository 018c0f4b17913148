"""`slicewise compare`."""

from collections.abc import Sequence
from pathlib import Path

import click

from slicewise.cli import options
from slicewise.cli.options import COLUMNS, PATH, Given, option
from slicewise.cli.progress import showing_progress
from slicewise.cli.reading import READING, open_tables
from slicewise.cli.terminal import show_json, show_result

UNCHANGED, CHANGED = 0, 1


@options.command("compare")
@click.argument("a", type=PATH)
@click.argument("b", type=PATH)
@option("--level", float, "The chance of finding a change where there is none.", default=0.05)
@option("--min-effect", float, "Pass over a change of less than this share of rows.", default=0.0)
@option(
    "--blocks",
    click.IntRange(min=1),
    "For dependent rows: keep runs of this length together.",
    metavar="ROWS",
)
@options.SEED
@options.SCHEDULER
@options.JSON
@option("--html", PATH, "Write a self-contained report with plots.")
@options.CHOICE_OF_COLUMNS
@option(
    "--categories",
    "NAMES",
    "Take these columns as categories, whatever they hold.",
    multiple=True,
    section=COLUMNS,
)
@option(
    "--missing",
    "WORD",
    "A further mark of a missing value, such as -999. May be repeated.",
    multiple=True,
    section=COLUMNS,
)
@option(
    "--day-first/--month-first",
    bool,
    "How to read 01/02/2024, if no date shows it.",
    section=COLUMNS,
)
@READING
def compare_command(
    a: Path,
    b: Path,
    level: float,
    min_effect: float,
    blocks: int | None,
    seed: int | None,
    scheduler: str | None,
    as_json: bool | None,
    html: Path | None,
    columns: Sequence[str],
    ignore: Sequence[str],
    categories: Sequence[str],
    missing: Sequence[str],
    day_first: bool | None,
    reading: Given,
) -> int:
    """Tell whether table B differs from A, by how much, and where.

    The exit status is 0 if no change is found, 1 if it has changed, and 2 for an error.
    """
    from slicewise.cli.choices import column_names
    from slicewise.comparison.choices import Choices
    from slicewise.comparison.compare import compare_tables
    from slicewise.comparison.wording import report_lines
    from slicewise.tables import check_output, replacing

    if html is not None:
        check_output(html, [a, b], (".html", ".htm"))
    with showing_progress() as progress:
        progress("opening the files")
        with open_tables([a, b], reading, scheduler) as tables:
            choices = Choices(
                columns=column_names(columns, tables),
                ignore=column_names(ignore, tables),
                categories=column_names(categories, tables),
                missing=missing,
                day_first=day_first,
                level=level,
                min_effect=min_effect,
                on_command_line=True,
            )
            found = compare_tables(tables, choices, blocks=blocks, progress=progress, rng=seed)
        if html is not None:
            from slicewise.report.comparison import comparison_report

            progress("writing the report")
            with replacing(html) as file:
                file.write(comparison_report(found).encode())
    if as_json:
        show_json(found.to_dict())
    else:
        show_result([*report_lines(found), *([] if html is None else [f"Wrote {html}"])])
    return CHANGED if found.changed else UNCHANGED
