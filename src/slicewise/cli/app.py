"""The list of commands, and how each failure ends."""

import sys
import traceback
from collections.abc import Sequence

import typer

from slicewise._core.errors import InputError
from slicewise.cli.compare_command import compare_command
from slicewise.cli.distance_command import distance_command
from slicewise.cli.flow_command import flow_command
from slicewise.cli.sum_command import sum_command
from slicewise.cli.terminal import show

FAILED = 2
INTERRUPTED = 130

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("compare")(compare_command)
app.command("distance")(distance_command)
app.command("flow")(flow_command)
app.command("sum")(sum_command)


@app.callback()
def _describe() -> None:
    """Compare tables, measure distances between samples and add up kernels, in any dimension."""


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
    except Exception:
        # Python would end with status 1, which `compare` keeps for a change.
        traceback.print_exc()
        return _fail("this is a fault in slicewise; please report it with the lines above")
    if status == INTERRUPTED:
        show("slicewise: interrupted", sys.stderr)
    return int(status or 0)


def _fail(message: str) -> int:
    show(f"slicewise: error: {message}", sys.stderr)
    return FAILED
