"""Prints lines in which names from the user's files stay text."""

import json
import os
import sys
from collections.abc import Iterable
from typing import TextIO

from slicewise._core.text import visible

FAILED, INTERRUPTED = 2, 130


def printable(line: str, stream: TextIO) -> str:
    """Return a line with control characters and whatever the stream cannot encode escaped."""
    encoding = stream.encoding or "utf-8"
    return visible(line).encode(encoding, "backslashreplace").decode(encoding)


def show(line: str, stream: TextIO) -> None:
    print(printable(line, stream), file=stream, flush=True)


def show_result(lines: Iterable[str]) -> None:
    """Print on standard output. A reader that leaves early does not change the exit status."""
    try:
        for line in lines:
            show(line, sys.stdout)
    except BrokenPipeError:
        # Python flushes once more as it ends.
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), sys.stdout.fileno())


def show_json(value: object) -> None:
    show_result(json.dumps(value, indent=2, allow_nan=False).split("\n"))
