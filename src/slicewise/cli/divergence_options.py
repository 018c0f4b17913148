"""The options that choose a divergence, for `distance` and `flow`."""

from typing import TYPE_CHECKING

from slicewise._core.errors import InputError, check_choice, check_number
from slicewise.cli.options import DIRECTIONS, KERNEL, METHOD, Given, group, option, together

if TYPE_CHECKING:
    from slicewise.divergences.base import Divergence

SLICED = {"metric", "p", "smoother", "smoothstep", "operator"}
SLICED |= {"slices", "count", "directions", "radius", "degree"}
ENERGY = {"unbiased", "tol", "method"}
OPTIONS_OF = {
    "mmd": {*ENERGY, "kernel", "scale", "nu", "alpha", "power"},
    "energy": ENERGY,
    "sliced": {*SLICED, "order"},
    "max_sliced": {*SLICED, "starts"},
}

DIVERGENCE = together(
    group(
        "chosen",
        "Options",
        option(
            "--divergence",
            "NAME",
            "mmd (its square), energy, sliced or max-sliced. By default, the one that the "
            "other options belong to.",
        ),
    ),
    group(
        "chosen",
        "mmd and energy",
        KERNEL,
        option("--unbiased", bool, "Leave out each row's pair with itself."),
        option("--tol", float, "The relative error; 0 is exact. By default, 0.01."),
        METHOD,
    ),
    group(
        "chosen",
        "sliced and max-sliced",
        option("--metric", "NAME", "wasserstein (the default), cramer or l2."),
        option("--p", float, "Exponent of wasserstein or cramer. By default, 2."),
        option("--smoother", float, "For cramer and l2: the deviation of a Gaussian smoother."),
        option("--smoothstep", int, "The order of a smoothstep instead, of half-width --smoother."),
        option("--operator", "NAME", "For l2: identity or cumulative."),
        option("--slices", "NAME", "linear (the default), circular or polynomial."),
        option("--count", int, "The number of slices. By default, 256."),
        DIRECTIONS,
        option("--radius", float, "Radius of circular slices."),
        option("--degree", int, "Odd degree of polynomial slices."),
        option("--order", float, "For sliced: the power of the mean over slices."),
        option("--starts", int, "For max-sliced: random slices to climb from."),
    ),
)


def build_divergence(given: Given) -> "Divergence":
    """Return the divergence. An option that it does not have is an error."""
    names = [name for name in given if name != "divergence"]
    fitting = (name for name, own in OPTIONS_OF.items() if own.issuperset(names))
    asked = given.get("divergence", next(fitting, "mmd"))
    choice = check_choice("--divergence", asked.replace("-", "_"), OPTIONS_OF)
    for name in names:
        if name not in OPTIONS_OF[choice]:
            raise InputError(f"--{name} does not apply to --divergence {asked}")
    return _mmd(choice, given) if choice in ("mmd", "energy") else _sliced(choice, given)


def _mmd(choice: str, given: Given) -> "Divergence":
    from slicewise.cli.choices import among, build_kernel
    from slicewise.divergences.mmd import SquaredMMD

    kernel = build_kernel({"kernel": "energy"} if choice == "energy" else given)
    return SquaredMMD(kernel, **among(given, *ENERGY))


def _sliced(choice: str, given: Given) -> "Divergence":
    from slicewise.cli.choices import among, build
    from slicewise.divergences.max_sliced import MaxSliced
    from slicewise.divergences.sliced import Sliced
    from slicewise.divergences.smoothed import L2
    from slicewise.divergences.wasserstein import Cramer, Wasserstein
    from slicewise.kernels.smoothers import Smoothstep
    from slicewise.slices.families import Linear
    from slicewise.slices.nonlinear import Circular, Polynomial

    name, parameters = given.get("metric", "wasserstein"), among(given, "p", "smoother", "operator")
    if "smoother" in given:
        check_number("--smoother", given["smoother"], above=0)
        if "smoothstep" in given:
            parameters["smoother"] = Smoothstep(given["smoother"], given["smoothstep"])
    elif name.lower() == "l2" or "smoothstep" in given:
        raise InputError("--metric l2 and --smoothstep need the width --smoother")
    metrics = {"wasserstein": Wasserstein, "cramer": Cramer, "l2": L2}
    families = {"linear": Linear, "circular": Circular, "polynomial": Polynomial}
    shape = among(given, "count", "directions", "radius", "degree")
    return (Sliced if choice == "sliced" else MaxSliced)(
        build("--metric", name, metrics, parameters),
        build("--slices", given.get("slices", "linear"), families, shape),
        **among(given, "order", "starts"),
    )
