"""Fast kernel sums and distances between samples, in any dimension, with a checked error."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from slicewise import methods as methods
    from slicewise._core.errors import InputError as InputError
    from slicewise.kernels import Energy as Energy
    from slicewise.kernels import Gaussian as Gaussian
    from slicewise.kernels import InverseMultiquadric as InverseMultiquadric
    from slicewise.kernels import Kernel as Kernel
    from slicewise.kernels import Laplace as Laplace
    from slicewise.kernels import Logarithmic as Logarithmic
    from slicewise.kernels import Matern as Matern
    from slicewise.kernels import Multiquadric as Multiquadric
    from slicewise.kernels import Radial as Radial
    from slicewise.kernels import RationalQuadratic as RationalQuadratic
    from slicewise.kernels import Riesz as Riesz
    from slicewise.kernels import ThinPlate as ThinPlate
    from slicewise.slices import directions as directions
    from slicewise.sums.kernel_sum import kernel_sum as kernel_sum
    from slicewise.sums.kernel_sum import kernel_sum_with_report as kernel_sum_with_report
    from slicewise.sums.operator import KernelOperator as KernelOperator
    from slicewise.sums.solving import Report as Report

# Names load on first use, so a program pays only for the parts, and dependencies, that it needs.
_NAMES_BY_MODULE = {
    "_core.errors": ["InputError"],
    "kernels": [
        "Energy",
        "Gaussian",
        "InverseMultiquadric",
        "Kernel",
        "Laplace",
        "Logarithmic",
        "Matern",
        "Multiquadric",
        "Radial",
        "RationalQuadratic",
        "Riesz",
        "ThinPlate",
    ],
    "slices": ["directions"],
    "sums.kernel_sum": ["kernel_sum", "kernel_sum_with_report"],
    "sums.operator": ["KernelOperator"],
    "sums.solving": ["Report"],
}
_SUBMODULES = ["methods"]
_MODULES = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}

__all__ = sorted([*_MODULES, *_SUBMODULES])


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"{__name__}.{name}")
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
