"""Reads tables from files and writes results to them, for every command."""

from slicewise.tables.files import open_table
from slicewise.tables.frames import as_table
from slicewise.tables.output import check_output, replacing, write_output, write_text
from slicewise.tables.parts import PartedTable
from slicewise.tables.points import Points, read_points, read_weights
from slicewise.tables.table import Table, TextFormat, notes_of

__all__ = [
    "PartedTable",
    "Points",
    "Table",
    "TextFormat",
    "as_table",
    "check_output",
    "notes_of",
    "open_table",
    "read_points",
    "read_weights",
    "replacing",
    "write_output",
    "write_text",
]
