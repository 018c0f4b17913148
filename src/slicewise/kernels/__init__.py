"""Radial kernels F(r), each with the function f on the line for which F(r) = E f(r u)."""

from slicewise.kernels.base import Kernel
from slicewise.kernels.cramer_wold import CramerWold, SmoothedCumulative
from slicewise.kernels.gaussian import Gaussian
from slicewise.kernels.logarithmic import Logarithmic, ThinPlate
from slicewise.kernels.matern import Laplace, Matern
from slicewise.kernels.names import KERNELS, as_kernel
from slicewise.kernels.nonradial import NonRadialKernel
from slicewise.kernels.quadric import InverseMultiquadric, Multiquadric, RationalQuadratic
from slicewise.kernels.radial import FittedRadial, Radial
from slicewise.kernels.riesz import Energy, Riesz
from slicewise.kernels.smoothers import Smoothstep

__all__ = [
    "KERNELS",
    "CramerWold",
    "Energy",
    "FittedRadial",
    "Gaussian",
    "InverseMultiquadric",
    "Kernel",
    "Laplace",
    "Logarithmic",
    "Matern",
    "Multiquadric",
    "NonRadialKernel",
    "Radial",
    "RationalQuadratic",
    "Riesz",
    "SmoothedCumulative",
    "Smoothstep",
    "ThinPlate",
    "as_kernel",
]
