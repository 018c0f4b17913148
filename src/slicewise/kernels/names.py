"""Kernels by name."""

from typing import overload

from slicewise._core.errors import InputError, check_choice
from slicewise.kernels.base import Kernel
from slicewise.kernels.cramer_wold import CramerWold, SmoothedCumulative
from slicewise.kernels.gaussian import Gaussian
from slicewise.kernels.logarithmic import Logarithmic, ThinPlate
from slicewise.kernels.matern import Laplace, Matern
from slicewise.kernels.nonradial import NonRadialKernel
from slicewise.kernels.quadric import InverseMultiquadric, Multiquadric, RationalQuadratic
from slicewise.kernels.riesz import Energy, Riesz

KERNELS: dict[str, type[Kernel]] = {
    "gaussian": Gaussian,
    "laplace": Laplace,
    "matern": Matern,
    "energy": Energy,
    "riesz": Riesz,
    "thin_plate": ThinPlate,
    "logarithmic": Logarithmic,
    "rational_quadratic": RationalQuadratic,
    "inverse_multiquadric": InverseMultiquadric,
    "multiquadric": Multiquadric,
    "cramer_wold": CramerWold,
    "smoothed_cumulative": SmoothedCumulative,
}


@overload
def as_kernel(value: Kernel | str) -> Kernel: ...
@overload
def as_kernel(value: NonRadialKernel) -> NonRadialKernel: ...
def as_kernel(value: Kernel | NonRadialKernel | str) -> Kernel | NonRadialKernel:
    """Return a kernel as it is, or the default kernel of a name."""
    if type(value) is str and value in KERNELS:
        return KERNELS[value]()
    if isinstance(value, (Kernel, NonRadialKernel)):
        return value
    if isinstance(value, type) and issubclass(value, Kernel | NonRadialKernel):
        raise InputError(f"kernel is the class {value.__name__}: pass {value.__name__}(...)")
    if callable(value):
        raise InputError("kernel is a function: if it is F(distance), pass Radial(function)")
    return KERNELS[check_choice("kernel", value, KERNELS)]()
