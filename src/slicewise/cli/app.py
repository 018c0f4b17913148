"""The list of commands, and how each failure ends."""

import sys
from collections.abc import Sequence

import typer

from slicewise._core.errors import InputError
from slicewise.cli.sum_command import sum_command
from slicewise.cli.terminal import show

FAILED = 2
INTERRUPTED = 130

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("sum")(sum_command)


@app.callback()
def _describe() -> None:
    """Fast kernel sums in any dimension, with a checked error."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    words = sys.argv[1:] if arguments is None else arguments
    try:
        status = app(list(words) or ["--help"], prog_name="slicewise", standalone_mode=False)
    except typer.TyperException as failure:
        return _fail(failure.format_message())
    except (InputError, OSError) as failure:
        return _fail(str(failure))
    except MemoryError as failure:
        return _fail(f"out of memory: {failure}")
    if status == INTERRUPTED:
        show("slicewise: interrupted", sys.stderr)
    return int(status or 0)


def _fail(message: str) -> int:
    show(f"slicewise: error: {message}", sys.stderr)
    return FAILED
