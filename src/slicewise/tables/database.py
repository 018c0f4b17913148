"""A DuckDB connection, and a scratch folder."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from slicewise._core.threads import thread_count


@dataclass(frozen=True)
class Database:
    """A connection, and a folder for the copies of text files that it reads."""

    connection: duckdb.DuckDBPyConnection
    folder: Path


@contextmanager
def scratch_database() -> Iterator[Database]:
    """Open a database that downloads nothing and leaves nothing behind."""
    with TemporaryDirectory(prefix="slicewise-") as folder:
        settings: dict[str, str | bool | int | float | list[str]] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            # This pass takes seconds on thousands of columns, and finds nothing.
            "disabled_optimizers": "common_subexpressions",
            # Or the type of a pandas column of objects would be guessed from a few of them.
            "pandas_analyze_sample": 2**40,
            "temp_directory": "",
            "threads": thread_count(),
        }
        # Connections that are open together share the database, which takes long to start.
        name = f":memory:slicewise-{os.getpid()}-{thread_count()}"
        with duckdb.connect(name, config=settings) as connection:
            connection.execute("SET enable_progress_bar = false")
            try:
                yield Database(connection, Path(folder))
            except RuntimeError as failure:
                # This is all that DuckDB leaves of Ctrl-C.
                if str(failure) == "Query interrupted":
                    raise KeyboardInterrupt from None
                raise
