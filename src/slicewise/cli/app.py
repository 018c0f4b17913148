"""The list of commands, and how each failure ends."""

import gc
import sys
import traceback
from collections.abc import Sequence

import click

from slicewise._core.errors import InputError
from slicewise.cli.compare_command import compare_command
from slicewise.cli.distance_command import distance_command
from slicewise.cli.flow_command import flow_command
from slicewise.cli.sum_command import sum_command
from slicewise.cli.terminal import FAILED, INTERRUPTED, show

# Imports make many objects and no garbage. Searching them for it would slow every start.
OBJECTS_PER_COLLECTION = 200_000

app = click.Group(
    commands=[compare_command, distance_command, flow_command, sum_command],
    help="Compare tables, measure distances between samples and add up kernels, in any dimension.",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. Without arguments, this is the whole program."""
    if arguments is not None:
        return _run(arguments)
    gc.set_threshold(OBJECTS_PER_COLLECTION)
    status = _run(sys.argv[1:])
    gc.freeze()  # Or Python would search them all as it ends.
    return status


def _run(words: Sequence[str]) -> int:
    try:
        status = app(list(words) or ["--help"], prog_name="slicewise", standalone_mode=False)
    except click.ClickException as failure:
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
