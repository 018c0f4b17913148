"""Turns options into kernels, methods and column names."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from slicewise._core.errors import InputError, check_choice
from slicewise.comparison.columns import is_identifier
from slicewise.tables import Points, Table
from slicewise.tables.cells import Numbers


def build(option: str, name: str, classes: Mapping[str, Any], **parameters: object) -> Any:
    """Return the dataclass of that name with the parameters given, or the name if it has none."""
    choice = check_choice(option, name.replace("-", "_"), classes)
    chosen = classes[choice]
    given = {key: value for key, value in parameters.items() if value is not None}
    fields = {field.name for field in dataclasses.fields(chosen)} if chosen else set()
    for key in given:
        if key not in fields:
            raise InputError(f"--{key} does not apply to {option} {choice}")
    return chosen(**given) if chosen else choice


def column_names(words: Sequence[str] | None, tables: Sequence[Table]) -> list[str]:
    """Split at commas, but for a word that is a column's name as it stands."""
    names = []
    for word in words or []:
        is_name = any(table.find_all(word) for table in tables)
        names += [word] if is_name else [name.strip() for name in word.split(",")]
    return names


def identifier_notes(*samples: Points) -> list[str]:
    """Name the coordinates that `compare` would leave out as identifiers."""
    named = next((own for own in samples if own.table.has_header), samples[0])
    return [
        f"column {name!r} looks like an identifier, but counts as a coordinate; "
        "--ignore leaves it out"
        for place, name in enumerate(named.names)
        if len(named.columns) > 1
        and is_identifier(name, [Numbers(own.values[:, place]) for own in samples])
    ]
