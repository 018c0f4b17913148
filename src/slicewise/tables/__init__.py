"""Reads tables from files and writes results to them, for every command."""

from slicewise.tables.files import open_table
from slicewise.tables.output import check_output, write_output, write_text
from slicewise.tables.points import Points, read_points, read_weights
from slicewise.tables.table import Table, TextFormat

__all__ = [
    "Points",
    "Table",
    "TextFormat",
    "check_output",
    "open_table",
    "read_points",
    "read_weights",
    "write_output",
    "write_text",
]
