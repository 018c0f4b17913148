"""Runs the command line as `python -m slicewise`."""

from slicewise.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
