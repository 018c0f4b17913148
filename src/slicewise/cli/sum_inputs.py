"""Reads the points and the weights of `slicewise sum`."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from slicewise._core.errors import InputError
from slicewise._core.types import Floats
from slicewise.cli.choices import column_names
from slicewise.cli.reading import Reading
from slicewise.tables import Points, Table, TextFormat, open_table, read_points, read_weights


@dataclass(frozen=True)
class SumInputs:
    """The arguments of the sum, the names of its columns, and what to tell about the files."""

    sources: Floats
    targets: Floats | None
    weights: Floats | None
    sum_names: list[str]
    columns: str
    notes: list[str]


def read_sum_inputs(
    paths: Sequence[Path],
    weights: str | None,
    reading: Reading,
    columns: Sequence[str] | None,
    ignore: Sequence[str] | None,
) -> SumInputs:
    """Read the sources, the targets if `paths` has a second, and the weights."""
    text_format = reading.formats(len(paths))[0]
    with reading.open(paths) as opened:
        # A file named twice is read once, which also lets the sum use its symmetry.
        tables = list(dict.fromkeys(opened))
        weighting = None if weights is None else _weights(weights, tables[0], text_format)
        sources, *targets = read_points(
            tables,
            columns=column_names(columns, tables),
            ignore=column_names(ignore, tables),
            weights=weighting,
        )
    values, sum_names = None, ["sum"]
    if weighting is not None:
        tables.append(weighting.table)
        if len(weighting.values) != len(sources.values):
            raise InputError(
                f"--weights: {weighting.table.path} has {len(weighting.values):,} rows "
                f"but {paths[0]} has {len(sources.values):,}"
            )
        values = weighting.values[:, 0]
        if len(weighting.columns) > 1:
            values, sum_names = weighting.values, [f"sum_{name}" for name in weighting.names]
    notes = [f"{table.path}: {note}" for table in dict.fromkeys(tables) for note in table.notes]
    target_values = targets[0].values if targets else None
    return SumInputs(sources.values, target_values, values, sum_names, sources.describe(), notes)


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
            return read_weights(table)
    if not are_columns:
        raise InputError(f"--weights {word!r} is neither a file nor columns of {sources.path}")
    return read_weights(sources, names)
