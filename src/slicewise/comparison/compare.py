"""Did a table change, by how much, and where?"""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

from slicewise._core.errors import InputError
from slicewise._core.threads import map_jobs
from slicewise._core.types import Seed
from slicewise.comparison.choices import Choices
from slicewise.comparison.columns import Column, read_columns
from slicewise.comparison.encoding import Encoding, choose_encoding, encode_rows, spans
from slicewise.comparison.kinds import value_text
from slicewise.comparison.result import ColumnComparison, Comparison, ExtremeRow
from slicewise.comparison.streaming import PartReader, SampledTable
from slicewise.comparison.summaries import describe
from slicewise.inference.two_sample import two_sample_test
from slicewise.tables import PartedTable, Table, as_table
from slicewise.tables.cells import Cells, Labels, Numbers

FEWEST_RESAMPLES = 999
# A low level gets enough resamples for this many to lie beyond it.
RESAMPLES_IN_TAIL = 10
EXTREME_ROWS, EXTREME_CELLS = 5, 6
# On fewer rows, threads would only wait for each other's Python.
ROWS_FOR_THREADS = 20_000

Result = TypeVar("Result")


def compare(
    a: Any,
    b: Any,
    *,
    columns: Iterable[Any] | str = (),
    ignore: Iterable[Any] | str = (),
    categories: Iterable[Any] | str = (),
    missing: Iterable[Any] | str | float = (),
    day_first: bool | None = None,
    level: float = 0.05,
    min_effect: float = 0.0,
    blocks: Any = None,
    rng: Seed = None,
) -> Comparison:
    """Test whether the rows of two tables come from one distribution, and rank their columns.

    Columns are matched by name, and may hold numbers, categories, dates, times or booleans. A
    change in missing values is a change. Identifiers and free text are left out, and named. The
    p-value is that of `two_sample_test`: (1 + resamples at least as extreme) / (1 + resamples).

    Args:
        a, b: pandas, Polars or Arrow frames, arrays (whose columns are named 1, 2, ...), or paths.
            A folder or pattern of Parquet files may be larger than memory.
        columns: Compare only these, even if they look like identifiers.
        ignore: Leave these out.
        categories: Take these as categories, whatever they hold.
        missing: Further marks of a missing value, such as -999 or "unknown".
        day_first: How to read dates such as 01/02/2024, if none of them shows it.
        level: The chance of finding a change where there is none.
        min_effect: Pass over a change of less than this share of the rows.
        blocks: For dependent rows, as in `two_sample_test`: a run length, or labels for each table.

    Example:
        >>> a, b = np.random.default_rng(0).normal(size=(2, 500, 3)) * [1e5, 1, 1]
        >>> b[:, 2] += 0.5
        >>> found = compare(a, b, rng=0)
        >>> found.changed, found.columns[0].name
        (True, '3')
    """
    choices = Choices(
        columns=_as_words(columns),
        ignore=_as_words(ignore),
        categories=_as_words(categories),
        missing=_as_words(missing),
        day_first=day_first,
        level=level,
        min_effect=min_effect,
    )
    with as_table("a", a) as first, as_table("b", b) as second:
        return compare_tables([first, second], choices, blocks=blocks, rng=rng)


def _as_words(given: Any) -> list[str]:
    if given is None:
        return []
    several = isinstance(given, Iterable) and not isinstance(given, str)
    return [str(word) for word in (given if several else [given])]


def compare_tables(
    tables: Sequence[Table],
    choices: Choices,
    *,
    blocks: Any = None,
    progress: Callable[..., object] = lambda *_: None,
    rng: Seed = None,
) -> Comparison:
    """Compare two open tables. `progress` gets the name of a stage, and maybe the share done."""
    tables = [
        SampledTable(table, choices) if isinstance(table, PartedTable) and table.streams else table
        for table in tables
    ]
    shared = read_columns(tables, choices, progress)
    by_name = {column.name: column for column in shared.columns}
    if len(by_name) < len(shared.columns):
        raise InputError("two columns have the same name: rename one")

    progress("scaling the columns")
    encodings = _for_each(partial(_encoding, tables), shared.columns)
    x, y = (
        PartReader.of(shared.columns, side, choices).points(table.whole, encodings)
        if isinstance(table, SampledTable)
        else encode_rows(encodings, [column.parts[side] for column in shared.columns])
        for side, table in enumerate(tables)
    )
    places = (list(range(span.start, span.stop)) for span in spans(encodings))
    progress("testing")
    test = two_sample_test(
        x,
        y,
        n_resamples=max(FEWEST_RESAMPLES, math.ceil(RESAMPLES_IN_TAIL / choices.level) - 1),
        blocks=blocks,
        columns=dict(zip(by_name, places, strict=True)),
        progress=lambda fraction: progress("testing", fraction),
        rng=rng,
    )

    def counts(found: Any) -> bool:
        return bool(found.pvalue <= choices.level and found.effect_size >= choices.min_effect)

    progress("describing the columns")
    ranked = [by_name[str(change.name)] for change in test.columns]
    compared = tuple(
        ColumnComparison(
            column.name,
            column.kind,
            counts(change),
            float(change.pvalue),
            float(change.statistic),
            abs(float(change.effect_size)),
            distribution,
        )
        for column, change, distribution in zip(
            ranked, test.columns, _for_each(describe, ranked), strict=True
        )
    )
    extreme = test.witness.extreme_rows(x, y, count=EXTREME_ROWS) if counts(test) else ()
    notes = shared.notes + _too_few_rows(len(x), len(y), choices.level)
    notes += _separate_periods(ranked, choices) if counts(test) else []
    return Comparison(
        changed=counts(test),
        pvalue=float(test.pvalue),
        statistic=float(test.statistic),
        effect_size=abs(float(test.effect_size)),
        level=choices.level,
        min_effect=choices.min_effect,
        names=_names(tables),
        rows=(len(x), len(y)),
        columns=compared,
        unmatched=tuple(shared.unmatched),
        left_out=tuple(shared.left_out),
        extreme_rows=tuple(
            tuple(_row(ranked[:EXTREME_CELLS], tables, side, int(row), choices) for row in rows)
            for side, rows in enumerate(extreme)
        ),
        notes=tuple(notes),
        null_distribution=test.null_distribution,
    )


def _for_each(work: Callable[[Column], Result], columns: Sequence[Column]) -> list[Result]:
    if sum(map(len, columns[0].parts)) < ROWS_FOR_THREADS:
        return list(map(work, columns))
    return map_jobs(work, columns)


def _encoding(tables: Sequence[Table], column: Column) -> Encoding:
    encoding = choose_encoding(column.parts)
    for table, place in zip(tables, column.recipe.match.places, strict=True):
        if isinstance(table, SampledTable):
            encoding = table.widened(encoding, place)
    return encoding


def _names(tables: Sequence[Table]) -> tuple[str, str]:
    first, second = (str(table.path) for table in tables)
    return (f"{first} (A)", f"{second} (B)") if first == second else (first, second)


def _too_few_rows(first: int, second: int, level: float) -> list[str]:
    # Of all ways to split the rows, the real one and its mirror image are always as extreme.
    fewer = min(first, second)
    if fewer > 20 or math.comb(first + second, fewer) * level >= 1 + (first == second):
        return []
    return [f"there are too few rows to find any change at the level {level:g}"]


def _separate_periods(columns: Sequence[Column], choices: Choices) -> list[str]:
    """Last month's table and this month's always differ in when their rows were made."""
    notes = []
    for column in columns:
        dates = [
            p.values[~p.missing()]
            for p in column.parts
            if isinstance(p, Numbers) and p.kind == "date"
        ]
        if dates and all(map(len, dates)) and max(map(np.min, dates)) > min(map(np.max, dates)):
            notes.append(
                f"column {column.name!r} covers two separate periods; if that is expected, "
                f"name it in {choices.option('ignore')}"
            )
    return notes


def _row(
    shown: Sequence[Column], tables: Sequence[Table], side: int, row: int, choices: Choices
) -> ExtremeRow:
    cells, place = [column.parts[side] for column in shown], row
    if isinstance(table := tables[side], SampledTable):
        cells, place = PartReader.of(shown, side, choices).cells(table.whole.row(row)), 0
    return ExtremeRow(row, {c.name: _text(own, place) for c, own in zip(shown, cells, strict=True)})


def _text(cells: Cells, row: int) -> str:
    if isinstance(cells, Labels):
        return str(cells.labels[cells.codes[row]])
    value = cells.values[row]
    return value_text(float(f"{value:.7g}") if abs(value) < 1e5 else value, cells.kind)
