"""The options that say how files are read, which every command takes."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from slicewise._core.errors import InputError
from slicewise.cli.options import Given, group, option

if TYPE_CHECKING:
    from slicewise.tables import Table, TextFormat

READING = partial(
    group(
        "reading",
        "Reading tables (give an option twice if the two files differ)",
        option("--separator", "SIGN", "A sign, tab or space. Detected, but for space."),
        option("--decimal", "MARK", "'.' or ','. Detected."),
        option("--header/--no-header", bool, "Whether the first row holds names. Detected."),
        option("--skip", int, "Lines to pass over at the top.", metavar="LINES"),
        option("--encoding", "NAME", "Such as cp1252 or utf-16. By default, UTF-8."),
        option("--sheet", "NAME", "A workbook's sheet. By default, the first."),
    ),
    multiple=True,
)


def text_formats(given: Given, count: int) -> "list[TextFormat]":
    """An option given once applies to every file, and one given twice to each file in turn."""
    from slicewise.tables import TextFormat

    for name, values in given.items():
        if len(values) not in (1, count):
            raise InputError(f"--{name} is given {len(values)} times, for {count} file(s)")
    return [
        TextFormat(**{name: values[place % len(values)] for name, values in given.items()})
        for place in range(count)
    ]


@contextmanager
def open_tables(
    paths: Sequence[Path], given: Given, scheduler: str | None = None
) -> "Iterator[list[Table]]":
    """Open a table for each path. A file that is named twice is opened once.

    With a `scheduler`, Dask work within the block runs on its cluster.
    """
    from slicewise.tables import PartedTable, open_table

    sources = list(zip(paths, text_formats(given, len(paths)), strict=True))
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
