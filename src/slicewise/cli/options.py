"""How options are declared, and those that commands share."""

from collections.abc import Callable, Mapping
from functools import partial, reduce
from pathlib import Path
from typing import Any

import click

from slicewise.cli.terminal import INTERRUPTED

Declaration = Callable[..., Any]
# The options of a group that the user gave, by name. The others are left to the library.
Given = Mapping[str, Any]

FORMATS = (
    "A table is a CSV or TSV file (which may be .gz), a .parquet, .xlsx or .npy file, "
    "or a folder or quoted pattern of Parquet files."
)
KERNEL_NAMES = (
    "gaussian (the default), laplace, matern, energy, riesz, rational_quadratic, multiquadric, "
    "inverse_multiquadric, thin_plate, logarithmic, cramer_wold or smoothed_cumulative."
)
COLUMNS = "Columns"
PATH = click.Path(readable=False, path_type=Path)


class _Option(click.Option):
    def __init__(self, *arguments: Any, section: str = "Options", **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self.section = section


class _Command(click.Command):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            return INTERRUPTED

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for own in self.get_params(ctx):
            if isinstance(own, click.Option) and (record := own.get_help_record(ctx)):
                sections.setdefault(getattr(own, "section", "Options"), []).append(record)
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records)


def command(name: str) -> Callable[[Callable[..., Any]], click.Command]:
    return click.command(name, cls=_Command, epilog=FORMATS)


def option(name: str, kind: Any, help: str, **settings: Any) -> Declaration:
    """Declare an option. Its `kind` is a type, or else the word that stands for its text."""
    if isinstance(kind, str):
        settings["metavar"] = kind
    elif kind is bool:
        settings.update(is_flag=True, default=None)
    else:
        settings["type"] = kind
    return partial(_declare, name.split(), {"help": help, **settings})


def _declare(names: list[str], settings: dict[str, Any], function: Any, **more: Any) -> Any:
    return click.option(*names, cls=_Option, show_default=True, **settings, **more)(function)


def together(*declarations: Declaration) -> Declaration:
    def declare(function: Any, **more: Any) -> Any:
        return reduce(lambda inner, own: own(inner, **more), reversed(declarations), function)

    return declare


def group(name: str, section: str, *declarations: Declaration) -> Declaration:
    """Hand the command these options as one parameter, a `Given`."""

    def collect(context: click.Context, parameter: click.Parameter, value: Any) -> None:
        given = context.params.setdefault(name, {})
        if value is not None and value != ():
            given[parameter.name] = value

    return partial(together(*declarations), section=section, callback=collect, expose_value=False)


KERNEL = together(
    option("--kernel", "NAME", KERNEL_NAMES),
    option("--scale", float, "The kernel's width. By default, the median distance."),
    option("--nu", float, "Smoothness of matern."),
    option("--alpha", float, "Exponent of rational_quadratic."),
    option("--power", float, "Exponent of riesz."),
)
METHOD = option("--method", "NAME", "auto, exact, slicing, landmarks, fourier or features.")
DIRECTIONS = option(
    "--directions", "RULE", "Of slices: auto, iid, orthogonal, sobol, halton, distance or design."
)
WEIGHTS = option("--weights", "NAME", "A column, of one table or both, that weights the rows.")
SEED = option("--seed", click.IntRange(min=0), "Makes the result repeatable.", metavar="INTEGER")
SCHEDULER = option(
    "--scheduler", "ADDRESS", "Work on this Dask cluster, whose workers must see the files."
)
JSON = option("--json as_json", bool, "Print the result as JSON.")
CHOICE_OF_COLUMNS = partial(
    together(
        option("--columns", "NAMES", "Use only these: a,b,c, or 1,2,3 without a header."),
        option("--ignore", "NAMES", "Leave these columns out."),
    ),
    multiple=True,
    section=COLUMNS,
)
