"""Spreadsheets. A sheet is read as the text it would be saved as, titles and all."""

import csv
import io
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from slicewise._core.errors import InputError
from slicewise.tables.database import Database
from slicewise.tables.delimited import DelimitedTable
from slicewise.tables.table import TextFormat


def sheet_table(path: Path, given: TextFormat, database: Database) -> DelimitedTable:
    """Open the sheet that is asked for, or else the first, provided that it is the largest."""
    try:
        with path.open("rb") as file:
            workbook = CalamineWorkbook.from_filelike(file)
        sheets = {
            about.name: workbook.get_sheet_by_name(about.name, load_merged_cells=True)
            for about in workbook.sheets_metadata
            if about.typ == SheetTypeEnum.WorkSheet
            and (about.visible == SheetVisibleEnum.Visible or about.name == given.sheet)
        }
    except CalamineError as cause:
        raise InputError(f"{path} cannot be read as a workbook: {cause}") from None
    sizes = {name: sheet.height * sheet.width for name, sheet in sheets.items() if sheet.height}
    if not sizes:
        raise InputError(f"{path} is empty")
    listed = ", ".join(map(repr, sizes))
    name = next(iter(sizes)) if given.sheet is None else given.sheet
    if name not in sizes:
        raise InputError(f"--sheet: {path} has no cells on a sheet {name!r}; it has {listed}")
    if given.sheet is None and sizes[name] < max(sizes.values()):
        raise InputError(f"{path} has the sheets {listed}: choose one with --sheet")
    table = DelimitedTable(path, _lines(sheets[name]), replace(given, separator="\t"), database)
    if given.sheet is None and len(sizes) > 1:
        table.notes.append(f"read the first of the sheets {listed}; --sheet chooses another")
    return table


def _lines(sheet: Any) -> Iterator[str]:
    """Yield a line for each row, so that a line's number is its row's."""
    (top, left), rows = sheet.start, sheet.to_python()
    # A cell that is merged down a column holds its value for each of those rows.
    for (first, column), (last, _) in sheet.merged_cell_ranges or []:
        if first >= top and 0 <= column - left < sheet.width:
            for row in rows[first - top + 1 : last - top + 1]:
                row[column - left] = rows[first - top][column - left]
    yield from ["\n"] * top
    for row in rows:
        line = io.StringIO()
        csv.writer(line, delimiter="\t", lineterminator="\n").writerow(map(_text, row))
        yield line.getvalue() if row != [""] else "\n"


def _text(value: object) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return " ".join(str(value).splitlines())
