"""Turns options into kernels, methods and column names."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from slicewise._core.errors import InputError, check_choice
from slicewise.cli.options import Given
from slicewise.kernels import KERNELS, Kernel
from slicewise.tables import Table


def build(option: str, name: str, classes: Mapping[str, Any], given: Given) -> Any:
    """Return the dataclass of that name with the parameters given, or the name if it has none."""
    choice = check_choice(option, name.replace("-", "_"), classes)
    chosen = classes[choice]
    fields = {field.name for field in dataclasses.fields(chosen)} if chosen else set()
    for key in given:
        if key not in fields:
            raise InputError(f"--{key} does not apply to {option} {choice}")
    return chosen(**given) if chosen else choice


def among(given: Given, *names: str) -> dict[str, Any]:
    return {name: given[name] for name in names if name in given}


def build_kernel(given: Given) -> Kernel:
    parameters = among(given, "scale", "nu", "alpha", "power")
    kernel: Kernel = build("--kernel", given.get("kernel", "gaussian"), KERNELS, parameters)
    return kernel


def column_names(words: Sequence[str], tables: Sequence[Table]) -> list[str]:
    """Split at commas, but for a word that is a column's name as it stands."""
    names = []
    for word in words:
        is_name = any(table.find_all(word) for table in tables)
        names += [word] if is_name else [name.strip() for name in word.split(",")]
    return names
