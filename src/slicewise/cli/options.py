"""The options that commands share."""

from typing import Annotated

from typer import Option

KERNEL, METHOD, TABLES = "Kernel", "Accuracy and method", "Reading tables"

Kernel = Annotated[
    str,
    Option(
        metavar="NAME",
        help="gaussian, laplace, matern, energy, riesz, rational_quadratic, multiquadric, "
        "inverse_multiquadric, thin_plate or logarithmic.",
        rich_help_panel=KERNEL,
    ),
]
Scale = Annotated[
    float | None,
    Option(help="The kernel's width. By default, the median distance.", rich_help_panel=KERNEL),
]
Nu = Annotated[float | None, Option(help="Smoothness of matern.", rich_help_panel=KERNEL)]
Alpha = Annotated[
    float | None, Option(help="Exponent of rational_quadratic.", rich_help_panel=KERNEL)
]
Power = Annotated[float | None, Option(help="Exponent of riesz.", rich_help_panel=KERNEL)]

Tol = Annotated[
    float, Option(help="The relative error to stay within; 0 is exact.", rich_help_panel=METHOD)
]
Method = Annotated[
    str,
    Option(
        metavar="NAME",
        help="auto, exact, slicing, landmarks, fourier or features.",
        rich_help_panel=METHOD,
    ),
]
Count = Annotated[
    int | None,
    Option(help="The method's number of slices, landmarks or features.", rich_help_panel=METHOD),
]
Landmarks = Annotated[
    int | None, Option(help="Landmarks to add to slicing.", rich_help_panel=METHOD)
]
Directions = Annotated[
    str | None,
    Option(
        metavar="RULE",
        help="For slicing: auto, iid, orthogonal, sobol, halton, distance or design.",
        rich_help_panel=METHOD,
    ),
]
Sampling = Annotated[
    str | None,
    Option(metavar="RULE", help="For features: iid, orthogonal or sobol.", rich_help_panel=METHOD),
]
Seed = Annotated[
    int | None, Option(min=0, help="Makes the result repeatable.", rich_help_panel=METHOD)
]

Columns = Annotated[
    list[str] | None,
    Option(
        metavar="NAMES",
        help="Use only these columns: a,b,c, or 1,2,3 without a header.",
        rich_help_panel=TABLES,
    ),
]
Ignore = Annotated[
    list[str] | None,
    Option(metavar="NAMES", help="Leave these columns out.", rich_help_panel=TABLES),
]
Separator = Annotated[
    str | None,
    Option(
        metavar="SIGN",
        help="A sign, tab or space. By default, detected (but for space).",
        rich_help_panel=TABLES,
    ),
]
Decimal = Annotated[
    str | None,
    Option(metavar="MARK", help="'.' or ','. By default, detected.", rich_help_panel=TABLES),
]
Header = Annotated[
    bool | None,
    Option(
        "--header/--no-header",
        help="Whether the first row holds names. By default, detected.",
        rich_help_panel=TABLES,
    ),
]
Skip = Annotated[
    int, Option(metavar="LINES", help="Lines to pass over at the top.", rich_help_panel=TABLES)
]
Encoding = Annotated[
    str,
    Option(
        metavar="NAME",
        help="Such as cp1252 or utf-16. By default, UTF-8.",
        show_default=False,
        rich_help_panel=TABLES,
    ),
]
