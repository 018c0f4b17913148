"""What every file format offers."""

import re
import unicodedata
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from slicewise._core.errors import InputError, check_choice, check_count
from slicewise._core.types import Floats
from slicewise.tables.cells import Cells, Labels

SEPARATOR_NAMES = {"tab": "\t", r"\t": "\t", "space": " "}
# pandas saves its index without a name, and names it thus if the file is read and saved again.
INDEX_NAME = re.compile(r"(Unnamed: \d+(\.\d+)?)?")


@dataclass(frozen=True)
class TextFormat:
    """What the user says about a text file or workbook. None leaves it to be detected."""

    separator: str | None = None
    decimal: str | None = None
    header: bool | None = None
    skip: int = 0
    encoding: str = "utf-8-sig"
    sheet: str | None = None

    def __post_init__(self) -> None:
        if self.separator is not None:
            separator = SEPARATOR_NAMES.get(self.separator.lower(), self.separator)
            if len(separator) != 1 or separator.isalnum() or separator in '"\r\n.+-':
                raise InputError(
                    f"--separator must be a sign such as ';', or tab or space, not {separator!r}"
                )
            object.__setattr__(self, "separator", separator)
        if self.decimal is not None:
            check_choice("--decimal", self.decimal, [".", ","])
        check_count("--skip", self.skip, least=0)


class Cell(NamedTuple):
    """Where a row stands in its file, in words, and what one of its cells holds."""

    place: str
    text: str


def name_key(name: str) -> str:
    """Return what all spellings of a column's name have in common."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


class Table(ABC):
    """An open file of rows and columns. Without a header, the columns are named 1, 2, ..."""

    def __init__(self, path: Path, width: int, header: Sequence[str] | None = None) -> None:
        self.path = path
        self.has_header = header is not None
        self.names = [str(place + 1) for place in range(width)] if header is None else list(header)
        # Whatever was passed over or assumed, for the user to see.
        self.notes: list[str] = []

    @abstractmethod
    def numbers(self, columns: Sequence[int]) -> Floats:
        """Return those columns as (rows, columns), with NaN for whatever is not a number."""

    @abstractmethod
    def cells(self, columns: Sequence[int]) -> list[Cells]:
        """Return each of those columns as numbers if it holds nothing else, or else as text."""

    @abstractmethod
    def texts(self, column: int) -> Labels:
        """Return any column as text."""

    def as_written(self, column: int) -> Labels | None:
        """Return a column of numbers as text, if that may hold more than their float64 values."""
        return None

    @abstractmethod
    def cell(self, row: int, column: int) -> Cell:
        """Return one cell as it is written. This may be slow: it serves messages."""

    def sample_text(self, column: int) -> str:
        """Return one of a column's values as it is written, or "" if it has none."""
        return self.cell(0, column).text

    def label(self, column: int) -> str:
        """Return a column as messages name it."""
        name = self.names[column]
        return repr(name) if self.has_header and name else str(column + 1)

    def find(self, name: str) -> int | None:
        """Return the column of that name; the exact spelling wins over any other."""
        places = [place for place, own in enumerate(self.names) if own == name] or [
            place for place, own in enumerate(self.names) if name_key(own) == name_key(name)
        ]
        if len(places) > 1:
            raise InputError(f"{self.path} has {len(places)} columns named {name!r}: rename them")
        return places[0] if places else None

    def find_all(self, name: str) -> list[int]:
        """Return the column of that name, or else name[0], name[1], ... of a column of lists."""
        if (column := self.find(name)) is not None:
            return [column]
        element = re.compile(re.escape(name_key(name)) + r"\[\d+\]")
        return [place for place, own in enumerate(self.names) if element.fullmatch(name_key(own))]


def listed(labels: Iterable[str], most: int = 8) -> str:
    """Return the first few labels, and how many more there are."""
    shown = list(labels)
    more = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + more


def notes_of(tables: Iterable[Table]) -> list[str]:
    return list(dict.fromkeys(f"{table.path}: {note}" for table in tables for note in table.notes))


def require_columns(names: Iterable[str], tables: Sequence[Table], option: str) -> None:
    """Refuse a name that none of the tables has."""
    for name in names:
        if not any(table.find_all(name) for table in tables):
            known = listed(map(tables[0].label, range(len(tables[0].names))))
            raise InputError(f"{option}: {tables[0].path} has no column {name!r}; it has {known}")


@contextmanager
def naming_failures(path: Path) -> Iterator[None]:
    """Turn a failure to read a file into a message."""
    try:
        yield
    except UnicodeError as cause:
        raise InputError(
            f"{path} is not {getattr(cause, 'encoding', 'such')} text: "
            "pass its --encoding, such as cp1252 or utf-16 (once for each file, if they differ)"
        ) from None
    except (OSError, EOFError, zlib.error) as cause:
        raise InputError(f"cannot read {path}: {getattr(cause, 'strerror', '') or cause}") from None
