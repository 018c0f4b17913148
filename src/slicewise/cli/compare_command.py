"""`slicewise compare`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from slicewise.cli import options
from slicewise.cli.groups import with_groups
from slicewise.cli.progress import showing_progress
from slicewise.cli.reading import Reading
from slicewise.cli.terminal import show_json, show_result

UNCHANGED, CHANGED = 0, 1


@with_groups
def compare_command(
    a: Annotated[Path, Argument(metavar="A", help=f"The earlier table: {options.FORMATS}")],
    b: Annotated[Path, Argument(metavar="B", help="The later table.")],
    *,
    level: Annotated[
        float, Option(help="The chance of finding a change where there is none.")
    ] = 0.05,
    min_effect: Annotated[
        float, Option(help="Pass over a change of less than this share of the rows, such as 0.02.")
    ] = 0.0,
    blocks: Annotated[
        int | None,
        Option(
            metavar="ROWS", min=1, help="For dependent rows: keep runs of this length together."
        ),
    ] = None,
    seed: options.Seed = None,
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
    html: Annotated[
        Path | None, Option(metavar="FILE", help="Write a self-contained report with plots.")
    ] = None,
    columns: options.Columns = None,
    ignore: options.Ignore = None,
    categories: Annotated[
        list[str] | None,
        Option(
            metavar="NAMES",
            help="Take these columns as categories, whatever they hold.",
            rich_help_panel=options.COLUMNS,
        ),
    ] = None,
    missing: Annotated[
        list[str] | None,
        Option(
            metavar="WORD",
            help="A further mark of a missing value, such as -999. May be repeated.",
            rich_help_panel=options.COLUMNS,
        ),
    ] = None,
    day_first: Annotated[
        bool | None,
        Option(
            "--day-first/--month-first",
            help="How to read 01/02/2024, if no date shows it.",
            rich_help_panel=options.COLUMNS,
        ),
    ] = None,
    reading: Reading,
) -> int:
    """Tell whether a table has changed, by how much, and where.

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
        with reading.open([a, b], scheduler) as tables:
            choices = Choices(
                columns=column_names(columns, tables),
                ignore=column_names(ignore, tables),
                categories=column_names(categories, tables),
                missing=missing or (),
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
