"""The options that choose a divergence, for `distance` and `flow`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from slicewise._core.errors import InputError, check_choice, check_number
from slicewise.cli.options import KERNEL_NAMES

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


def _mmd(help: str, *names: str, metavar: str | None = None) -> Any:
    return Option(*names, help=help, metavar=metavar, rich_help_panel="mmd and energy")


def _sliced(help: str, metavar: str | None = None) -> Any:
    return Option(help=help, metavar=metavar, rich_help_panel="sliced and max-sliced")


@dataclass(frozen=True)
class DivergenceOptions:
    """None leaves an option to the library's default."""

    divergence: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="mmd (its square), energy, sliced or max-sliced. By default, the one that the "
            "other options belong to.",
        ),
    ] = None
    kernel: Annotated[str | None, _mmd(f"{KERNEL_NAMES} By default, gaussian.", metavar="NAME")] = (
        None
    )
    scale: Annotated[float | None, _mmd("The kernel's width. By default, the median distance.")] = (
        None
    )
    nu: Annotated[float | None, _mmd("Smoothness of matern.")] = None
    alpha: Annotated[float | None, _mmd("Exponent of rational_quadratic.")] = None
    power: Annotated[float | None, _mmd("Exponent of riesz.")] = None
    unbiased: Annotated[
        bool | None, _mmd("Leave out each row's pair with itself.", "--unbiased")
    ] = None
    tol: Annotated[float | None, _mmd("The relative error; 0 is exact. By default, 0.01.")] = None
    method: Annotated[
        str | None, _mmd("auto, exact, slicing, landmarks, fourier or features.", metavar="NAME")
    ] = None
    metric: Annotated[str | None, _sliced("wasserstein (the default), cramer or l2.", "NAME")] = (
        None
    )
    p: Annotated[float | None, _sliced("Exponent of wasserstein or cramer. By default, 2.")] = None
    smoother: Annotated[
        float | None, _sliced("For cramer and l2: the deviation of a Gaussian smoother.", "SCALE")
    ] = None
    smoothstep: Annotated[
        int | None, _sliced("Smooth with a smoothstep instead, of half-width --smoother.", "ORDER")
    ] = None
    operator: Annotated[str | None, _sliced("For l2: identity or cumulative.", "NAME")] = None
    slices: Annotated[
        str | None, _sliced("linear (the default), circular or polynomial.", "NAME")
    ] = None
    count: Annotated[int | None, _sliced("The number of slices. By default, 256.")] = None
    directions: Annotated[
        str | None, _sliced("auto, iid, orthogonal, sobol, halton, distance or design.", "RULE")
    ] = None
    radius: Annotated[float | None, _sliced("Radius of circular slices.")] = None
    degree: Annotated[int | None, _sliced("Odd degree of polynomial slices.")] = None
    order: Annotated[float | None, _sliced("For sliced: the power of the mean over slices.")] = None
    starts: Annotated[int | None, _sliced("For max-sliced: random slices to climb from.")] = None

    def build(self, default: str = "mmd") -> "Divergence":
        """Return the divergence. An option that it does not have is an error."""
        given = self._given(*(name for name in vars(self) if name != "divergence"))
        fitting = (name for name in (default, *OPTIONS_OF) if given.keys() <= OPTIONS_OF[name])
        asked = next(fitting, default) if self.divergence is None else self.divergence
        choice = check_choice("--divergence", asked.replace("-", "_"), OPTIONS_OF)
        for name in given:
            if name not in OPTIONS_OF[choice]:
                raise InputError(f"--{name} does not apply to --divergence {asked}")
        return self._mmd(choice) if choice in ("mmd", "energy") else self._sliced(choice)

    def _given(self, *names: str) -> dict[str, Any]:
        return {name: value for name in names if (value := getattr(self, name)) is not None}

    def _mmd(self, choice: str) -> "Divergence":
        from slicewise.cli.choices import build
        from slicewise.divergences.mmd import SquaredMMD
        from slicewise.kernels import KERNELS

        name = "energy" if choice == "energy" else self.kernel or "gaussian"
        kernel = build("--kernel", name, KERNELS, **self._given("scale", "nu", "alpha", "power"))
        return SquaredMMD(kernel, **self._given("unbiased", "tol", "method"))

    def _sliced(self, choice: str) -> "Divergence":
        from slicewise.cli.choices import build
        from slicewise.divergences.max_sliced import MaxSliced
        from slicewise.divergences.sliced import Sliced
        from slicewise.divergences.smoothed import L2
        from slicewise.divergences.wasserstein import Cramer, Wasserstein
        from slicewise.kernels.smoothers import Smoothstep
        from slicewise.slices.families import Linear
        from slicewise.slices.nonlinear import Circular, Polynomial

        name, parameters = self.metric or "wasserstein", self._given("p", "smoother", "operator")
        if self.smoother is not None:
            check_number("--smoother", self.smoother, above=0)
            if self.smoothstep is not None:
                parameters["smoother"] = Smoothstep(self.smoother, self.smoothstep)
        elif name.lower() == "l2" or self.smoothstep is not None:
            raise InputError("--metric l2 and --smoothstep need the width --smoother")
        metrics = {"wasserstein": Wasserstein, "cramer": Cramer, "l2": L2}
        families = {"linear": Linear, "circular": Circular, "polynomial": Polynomial}
        shape = self._given("count", "directions", "radius", "degree")
        return (Sliced if choice == "sliced" else MaxSliced)(
            build("--metric", name, metrics, **parameters),
            build("--slices", self.slices or "linear", families, **shape),
            **self._given("order", "starts"),
        )
