"""Tells a caller how much of a long job is done."""

from collections.abc import Callable
from dataclasses import dataclass

from slicewise._core.errors import InputError


@dataclass(frozen=True)
class Progress:
    """One stage of a job, which reports its own fractions as fractions of the whole."""

    callback: Callable[[float], object] | None = None
    start: float = 0.0
    stop: float = 1.0

    def __post_init__(self) -> None:
        if self.callback is not None and not callable(self.callback):
            raise InputError(f"progress must be a function of a fraction, not {self.callback!r}")

    def _overall(self, fraction: float) -> float:
        return min(self.start + fraction * (self.stop - self.start), self.stop)

    def stage(self, start: float, stop: float) -> "Progress":
        return Progress(self.callback, self._overall(start), self._overall(stop))

    def __call__(self, fraction: float) -> None:
        if self.callback is not None:
            self.callback(self._overall(fraction))


SILENT = Progress()
