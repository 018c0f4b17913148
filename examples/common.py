"""The command line and the saving of figures, which all examples share."""

import argparse
import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image


@dataclass(frozen=True)
class Options:
    quick: bool
    output: Path
    repeats: int = 1

    def save(self, figure: Figure, name: str) -> None:
        """Write a PNG with a palette, which takes a third of the space."""
        self.output.mkdir(parents=True, exist_ok=True)
        path, full_colour = self.output / f"{name}.png", io.BytesIO()
        figure.savefig(full_colour, format="png", dpi=80)
        Image.open(full_colour).convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE).save(
            path, optimize=True
        )
        print(f"\nWrote {path}")


def parse_options(
    description: str | None,
    arguments: Sequence[str] | None = None,
    *,
    repeats: tuple[int, int] | None = None,
) -> Options:
    """Read --quick and --output, and --repeats if given its defaults for a (quick, full) run."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--quick", action="store_true", help="a small run of a few seconds")
    parser.add_argument(
        "--output", type=Path, default="output", help="the folder for figures (default: output)"
    )
    if repeats is None:
        return Options(**vars(parser.parse_args(arguments)))
    parser.add_argument("--repeats", type=int, help=f"runs to average (default: {repeats[1]})")
    given = parser.parse_args(arguments)
    if given.repeats is None:
        given.repeats = repeats[0] if given.quick else repeats[1]
    if given.repeats < 1:
        parser.error(f"--repeats must be at least 1, not {given.repeats}")
    return Options(**vars(given))
