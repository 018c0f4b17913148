"""The command line: parse, call, print."""

from slicewise.cli.app import main

__all__ = ["main"]
