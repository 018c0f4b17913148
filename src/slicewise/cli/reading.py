"""The options that say how files are read, which every command takes."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from slicewise._core.errors import InputError

if TYPE_CHECKING:
    from slicewise.tables import Table, TextFormat

PANEL = "Reading tables (give an option twice if the two files differ)"


def _option(metavar: str, help: str) -> Any:
    return Option(metavar=metavar, help=help, rich_help_panel=PANEL)


@dataclass(frozen=True)
class Reading:
    """An option given once applies to every file, and one given twice to each file in turn."""

    separator: Annotated[
        list[str] | None, _option("SIGN", "A sign, tab or space. Detected, but for space.")
    ] = None
    decimal: Annotated[list[str] | None, _option("MARK", "'.' or ','. Detected.")] = None
    header: Annotated[
        list[bool] | None,
        Option(
            "--header/--no-header",
            help="Whether the first row holds names. Detected.",
            rich_help_panel=PANEL,
        ),
    ] = None
    skip: Annotated[list[int] | None, _option("LINES", "Lines to pass over at the top.")] = None
    encoding: Annotated[
        list[str] | None, _option("NAME", "Such as cp1252 or utf-16. By default, UTF-8.")
    ] = None
    sheet: Annotated[
        list[str] | None, _option("NAME", "A workbook's sheet. By default, the first.")
    ] = None

    def formats(self, count: int) -> "list[TextFormat]":
        """Return the format of each of `count` files."""
        from slicewise.tables import TextFormat

        given = {name: values for name, values in vars(self).items() if values}
        for name, values in given.items():
            if len(values) not in (1, count):
                raise InputError(f"--{name} is given {len(values)} times, for {count} file(s)")
        return [
            TextFormat(**{name: values[place % len(values)] for name, values in given.items()})
            for place in range(count)
        ]

    @contextmanager
    def open(self, paths: Sequence[Path], scheduler: str | None = None) -> "Iterator[list[Table]]":
        """Open a table for each path. A file that is named twice is opened once.

        With a `scheduler`, Dask work within the block runs on its cluster.
        """
        from slicewise.tables import PartedTable, open_table

        sources = list(zip(paths, self.formats(len(paths)), strict=True))
        with ExitStack() as files:
            tables = {
                source: files.enter_context(open_table(*source, on_dask=scheduler is not None))
                for source in dict.fromkeys(sources)
            }
            if scheduler is not None:
                from slicewise.distributed.cluster import connected

                if not any(isinstance(table, PartedTable) for table in tables.values()):
                    raise InputError("--scheduler needs Parquet or .npy files for its workers")
                files.enter_context(connected(scheduler))
            yield [tables[source] for source in sources]
