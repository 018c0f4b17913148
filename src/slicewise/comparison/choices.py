"""What the user says about the columns and the verdict."""

from collections.abc import Sequence
from dataclasses import dataclass

from slicewise._core.errors import InputError, check_number

LOWEST_LEVEL = 1e-4


@dataclass(frozen=True)
class Choices:
    """The fields are the options of `compare`. Messages spell them as the caller does."""

    columns: Sequence[str] = ()
    ignore: Sequence[str] = ()
    categories: Sequence[str] = ()
    missing: Sequence[str] = ()
    day_first: bool | None = None
    level: float = 0.05
    min_effect: float = 0.0
    on_command_line: bool = False

    def __post_init__(self) -> None:
        for name, least in (("level", LOWEST_LEVEL), ("min_effect", 0)):
            option = self.option(name).rstrip("=")
            share = check_number(option, getattr(self, name), above=least, inclusive=True)
            if share >= 1:
                raise InputError(f"{option} must be below 1, such as 0.05 for 5%, not {share:g}")
            object.__setattr__(self, name, share)

    def option(self, name: str) -> str:
        return f"--{name.replace('_', '-')}" if self.on_command_line else f"{name}="
