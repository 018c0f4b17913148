"""Shows on standard error what a long command is doing."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from slicewise.cli.terminal import printable, show

# Work that ends sooner shows nothing. A log gets a line this often; a terminal gets one live line.
TERMINAL_DELAY, LOG_SECONDS, REDRAW_SECONDS = 0.5, 5.0, 0.1


class Progress:
    """Call it, from any thread, with the stage's name and the share of it that is done."""

    def __init__(self) -> None:
        self._start = time.monotonic()
        self._state: tuple[str, float | None] = ("starting", None)

    def __call__(self, stage: str, fraction: float | None = None) -> None:
        self._state = stage, fraction

    def __str__(self) -> str:
        stage, fraction = self._state
        done = "" if fraction is None else f" {fraction:.0%}"
        return f"{stage}{done} ({time.monotonic() - self._start:.0f} s)"


@contextmanager
def showing_progress() -> Iterator[Progress]:
    """Show the progress until the block ends. Print results after it."""
    progress, finished = Progress(), threading.Event()
    display = _draw if sys.stderr.isatty() else _log
    watcher = threading.Thread(target=display, args=(progress, finished), daemon=True)
    watcher.start()
    try:
        yield progress
    finally:
        finished.set()
        watcher.join()


def _log(progress: Progress, finished: threading.Event) -> None:
    while not finished.wait(LOG_SECONDS):
        show(f"slicewise: {progress}", sys.stderr)


def _draw(progress: Progress, finished: threading.Event) -> None:
    if finished.wait(TERMINAL_DELAY):
        return
    from rich.console import Console
    from rich.live import Live
    from rich.spinner import Spinner
    from rich.text import Text

    spinner = Spinner("line")
    with Live(
        spinner,
        console=Console(stderr=True),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    ) as live:
        while not finished.wait(REDRAW_SECONDS):
            spinner.update(text=Text(printable(str(progress), sys.stderr)))
            live.refresh()
