"""Reads the points and the weights of `sum`, `distance` and `flow`."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from slicewise._core.errors import InputError
from slicewise._core.types import UserArray
from slicewise.cli.choices import column_names
from slicewise.cli.chunks import as_argument
from slicewise.tables import (
    Points,
    Table,
    TextFormat,
    notes_of,
    open_table,
    read_points,
    read_weights,
)
from slicewise.tables.table import require_columns


def read_samples(
    tables: Sequence[Table],
    weights: str | None,
    columns: Sequence[str],
    ignore: Sequence[str],
    *,
    streaming: bool,
) -> tuple[list[Points], list[UserArray]]:
    """Return the points of each table, and their masses or None."""
    weighting = [] if weights is None else [weights]
    require_columns(weighting, tables, "--weights")
    masses = [None if weights is None else _masses(table, weights, streaming) for table in tables]
    kept, left_out = column_names(columns, tables), column_names(ignore, tables) + weighting
    return read_points(tables, columns=kept, ignore=left_out, streaming=streaming), masses


def _masses(table: Table, name: str, streaming: bool) -> UserArray:
    if not table.find_all(name):
        table.notes.append(f"has no column {name!r}, so its rows have equal weights")
        return None
    found = read_weights(table, [name], streaming=streaming)
    values = found.values
    if values.shape[1] > 1 or values.min() < 0 or not (found.in_part or values.any()):
        raise InputError(
            f"--weights: {name!r} of {table.path} must be one column, with no negative number "
            "and not all 0"
        )
    return as_argument(found, flat=True)


@dataclass(frozen=True)
class SumInputs:
    """The arguments of the sum, the names of its columns, and what to tell about the files."""

    sources: UserArray
    targets: UserArray
    weights: UserArray
    sum_names: list[str]
    columns: str
    notes: list[str]


def read_sum_inputs(
    opened: Sequence[Table],
    weights: str | None,
    text_format: TextFormat,
    columns: Sequence[str],
    ignore: Sequence[str],
) -> SumInputs:
    """Read the sources, the targets if there is a second table, and the weights."""
    # A file named twice is read once, which also lets the sum use its symmetry.
    tables = list(dict.fromkeys(opened))
    weighting = None if weights is None else _weights(weights, tables[0], text_format)
    sources, *targets = read_points(
        tables,
        columns=column_names(columns, tables),
        ignore=column_names(ignore, tables),
        weights=weighting,
        streaming=True,
    )
    x, values, sum_names = as_argument(sources), None, ["sum"]
    if weighting is not None:
        tables.append(weighting.table)
        if len(values := as_argument(weighting, flat=True)) != len(x):
            raise InputError(
                f"--weights: {weighting.table.path} has {len(values):,} rows "
                f"but {tables[0].path} has {len(x):,}"
            )
        if len(weighting.columns) > 1:
            sum_names = [f"sum_{name}" for name in weighting.names]
    y = as_argument(targets[0]) if targets else None
    return SumInputs(x, y, values, sum_names, sources.describe(), notes_of(tables))


def _weights(word: str, sources: Table, text_format: TextFormat) -> Points:
    names = column_names([word], [sources])
    are_columns = all(sources.find(name) is not None for name in names)
    is_file = os.path.exists(word) and not os.path.isdir(word)
    if is_file and are_columns:
        raise InputError(
            f"--weights {word!r} is both a file and a column: write ./{word} for the file, "
            "or move the file"
        )
    if is_file:
        with open_table(Path(word), text_format) as table:
            return read_weights(table, streaming=True)
    if not are_columns:
        raise InputError(f"--weights {word!r} is neither a file nor columns of {sources.path}")
    return read_weights(sources, names, streaming=True)
