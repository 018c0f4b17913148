"""The library's error, and checks of single options."""

import math
from collections.abc import Collection
from numbers import Integral, Real


class InputError(ValueError):
    """An argument that cannot be used. The message names it and gives the cause."""


def check_number(name: str, value: object, *, above: float, inclusive: bool = False) -> float:
    """Return `value` as a float if it is finite and above a bound."""
    if isinstance(value, (float, int, Real)) and not isinstance(value, bool):
        number = float(value)
        if abs(number) < math.inf and (number >= above if inclusive else number > above):
            return number
    bound = f"at least {above:g}" if inclusive else f"greater than {above:g}"
    raise InputError(f"{name} must be a finite number {bound}, not {value!r}")


def check_count(name: str, value: object, *, least: int = 1, most: int | None = None) -> int:
    """Return `value` as an int if it is a whole number within bounds."""
    if not isinstance(value, (int, Integral)) or isinstance(value, bool) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}")
    if most is not None and int(value) > most:
        raise InputError(f"{name} is {int(value):,}, over the limit of {most:,}")
    return int(value)


def check_choice(name: str, value: object, choices: Collection[str]) -> str:
    """Return the choice that `value` spells, in any letter case."""
    if isinstance(value, str) and value.lower() in choices:
        return value.lower()
    raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
