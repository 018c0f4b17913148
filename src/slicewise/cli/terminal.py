"""Prints lines in which names from the user's files stay text."""

from typing import TextIO


def show(line: str, stream: TextIO) -> None:
    """Print one line, with control characters and whatever the stream cannot encode escaped."""
    printable = "".join(char if char.isprintable() else repr(char)[1:-1] for char in line)
    encoding = stream.encoding or "utf-8"
    print(printable.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
