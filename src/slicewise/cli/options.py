"""The options that commands share."""

from typing import Annotated

from typer import Option

KERNEL, METHOD, COLUMNS = "Kernel", "Accuracy and method", "Columns"
FORMATS = (
    "a CSV or TSV file (which may be .gz), "
    "a .parquet, .xlsx or .npy file, or a folder or quoted pattern of Parquet files."
)
KERNEL_NAMES = (
    "gaussian, laplace, matern, energy, riesz, rational_quadratic, multiquadric, "
    "inverse_multiquadric, thin_plate, logarithmic, cramer_wold or smoothed_cumulative."
)

Kernel = Annotated[str, Option(metavar="NAME", help=KERNEL_NAMES, rich_help_panel=KERNEL)]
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
Seed = Annotated[int | None, Option(min=0, help="Makes the result repeatable.")]
Scheduler = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="Work on this Dask cluster, whose workers must see the files."),
]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]

Columns = Annotated[
    list[str] | None,
    Option(
        metavar="NAMES",
        help="Use only these columns: a,b,c, or 1,2,3 without a header.",
        rich_help_panel=COLUMNS,
    ),
]
Ignore = Annotated[
    list[str] | None,
    Option(metavar="NAMES", help="Leave these columns out.", rich_help_panel=COLUMNS),
]
