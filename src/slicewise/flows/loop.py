"""The loop that every flow runs: it steps, guards, records and stops."""

import math
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from slicewise._core.errors import InputError, check_count, check_number
from slicewise._core.types import Floats, UserArray
from slicewise.flows.drift import Reading
from slicewise.flows.result import FlowResult, FlowState
from slicewise.flows.stepping import Stepper, typical_length

Callback: TypeAlias = Callable[[FlowState], object]
Snapshots: TypeAlias = int | Iterable[int]

MOST_STEPS = 10**9
# One quiet step may only mean that its slices saw nothing.
QUIET_STEPS = 5
# Enough halvings to bring any step size that a float can hold down to one that works.
MOST_RETREATS = 1100
# A move that is this many times too long is not even tried, since its loss might overflow.
HOPELESS = 1e3


@dataclass(frozen=True)
class Controls:
    """The caller's options for the run itself."""

    steps: int
    move_tol: float
    patience: int | None
    callback: Callback | None
    snapshots: Snapshots
    progress: bool

    def __post_init__(self) -> None:
        check_count("steps", self.steps, least=0, most=MOST_STEPS)
        check_number("move_tol", self.move_tol, above=0, inclusive=True)
        if self.patience is not None:
            check_count("patience", self.patience)
        if not (self.callback is None or callable(self.callback)):
            raise InputError(f"callback must be callable, not {self.callback!r}")

    def kept_steps(self) -> set[int]:
        """Return the steps to keep besides the last. Most happens early, so most are early."""
        if isinstance(self.snapshots, Iterable):
            return {check_count("each of snapshots", k, least=0) for k in self.snapshots}
        count = min(check_count("snapshots", self.snapshots), self.steps + 1)
        growing = (self.steps + 1) ** (np.arange(count - 1) / max(1, count - 1)) - 1
        return set(np.maximum(growing.round(), np.arange(count - 1)).astype(int).tolist())


@dataclass(frozen=True)
class Limits:
    """Lengths to compare a move's root mean square with.

    `move_tol` is a share of `fine`. A move beyond `wide` must not raise the loss above the first.
    """

    fine: float
    wide: float


class Run:
    """One run. `export` turns particles, or a list of them, into a copy for the caller."""

    def __init__(
        self,
        stepper: Stepper,
        controls: Controls,
        limits: Limits,
        export: Callable[[Floats | list[Floats]], UserArray],
    ) -> None:
        self._stepper, self._controls, self._limits, self._export = (
            stepper,
            controls,
            limits,
            export,
        )
        self._wanted = controls.kept_steps()
        self._kept: dict[int, Floats] = {}
        self._losses: list[float] = []
        self._retreats = 0

    def from_start(self, x: Floats) -> FlowResult:
        # One assignment keeps both in step, wherever Ctrl-C falls.
        self._latest = -1, x
        try:
            with _progress_bar(self._controls) as show:
                stop = self._iterate(x, show)
        except KeyboardInterrupt:
            stop = "interrupted"
        step, x = self._latest
        if stop == "diverged":
            warnings.warn(
                f"the flow stopped after {step} steps: even the shortest next one blew up",
                RuntimeWarning,
                stacklevel=3,
            )
        kept = self._kept | {max(step, 0): x}
        return FlowResult(
            self._export(x),
            np.array(self._losses[: step + 1]),
            self._export(list(kept.values())),
            np.array(list(kept)),
            stop,
            self._retreats,
        )

    @property
    def last(self) -> Floats:
        """The latest particles, as the stepper has them."""
        return self._latest[1]

    def _iterate(self, x: Floats, show: Callable[[int, float], None]) -> str:
        controls, reading = self._controls, self._stepper.read(x, 0)
        if not _finite(reading):
            raise InputError("the loss or its gradient is NaN or infinite at the start")
        step = quiet = best = 0
        while True:
            self._losses.append(reading.loss)
            self._latest = step, x
            if step in self._wanted:
                self._kept[step] = x
            show(step, reading.loss)
            if controls.callback is not None:
                answer = controls.callback(FlowState(step, reading.loss, self._export(x)))
                if isinstance(answer, bool | np.bool_) and answer:
                    return "callback"
            if reading.loss < self._losses[best]:
                best = step
            if step == controls.steps:
                return "steps"
            if quiet == QUIET_STEPS:
                return "settled"
            if step - best == controls.patience:
                return "plateau"
            if (taken := self._advance(x, reading, step)) is None:
                return "diverged"
            x, reading, length = taken
            quiet = quiet + 1 if length < controls.move_tol * self._limits.fine else 0
            step += 1

    def _advance(
        self, x: Floats, reading: Reading, step: int
    ) -> tuple[Floats, Reading, float] | None:
        """Take one step, as often as it takes for it not to blow up."""
        wide = self._limits.wide
        for _ in range(MOST_RETREATS):
            with np.errstate(over="ignore", invalid="ignore"):
                move = self._stepper.move(x, reading, step)
                length = typical_length(move)
            if length <= HOPELESS * wide:
                moved = self._stepper.tidied(x + move, reading, step)
                found = self._stepper.read(moved, step + 1)
                if _finite(found) and (length <= wide or found.loss <= self._losses[0]):
                    return moved, found, length
            self._retreats += 1
            self._stepper.retreat()
        return None


def _finite(reading: Reading) -> bool:
    return math.isfinite(reading.loss) and bool(np.isfinite(reading.velocity).all())


@contextmanager
def _progress_bar(controls: Controls) -> Iterator[Callable[[int, float], None]]:
    if not controls.progress:
        yield lambda step, loss: None
        return
    from rich import progress
    from rich.console import Console

    columns = (progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn())
    with progress.Progress(*columns, "{task.description}", console=Console(stderr=True)) as bar:
        task = bar.add_task("", total=controls.steps)
        yield lambda step, loss: bar.update(task, completed=step, description=f"loss {loss:.4g}")
