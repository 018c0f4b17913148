"""The kernels that the tests sweep, and independent ways to evaluate them."""

import numpy as np

from slicewise.kernels import (
    Energy,
    Gaussian,
    InverseMultiquadric,
    Laplace,
    Logarithmic,
    Matern,
    Multiquadric,
    RationalQuadratic,
    Riesz,
    ThinPlate,
)
from slicewise.kernels.formula import Shape

SCALE = 0.7
DECAYING = [
    Gaussian(SCALE),
    Laplace(SCALE),
    *(Matern(nu, SCALE) for nu in (0.01, 0.25, 0.75, 1, 1.5, 2, 2.5, 3.5, 4.5, 7.3, 100)),
    *(RationalQuadratic(alpha, SCALE) for alpha in (1e-6, 0.05, 0.5, 1, 3, 16, 400, 1e6)),
    InverseMultiquadric(SCALE),
]
OTHERS = [
    Energy(),
    *(Riesz(power) for power in (-0.5, 0.5, 1, 2, 3, 4)),
    ThinPlate(SCALE),
    Logarithmic(SCALE),
    Multiquadric(SCALE),
]
BUILT_IN = DECAYING + OTHERS


def mean_over_sphere(function, radii, dim):
    """Return E function(r u) by the trapezoid rule in log tan(arcsin u), which suits poles at 0."""
    logs = np.arange(-75, 40, 1 / 64)
    cosine_logs = -0.5 * np.logaddexp(0, 2 * logs)
    u = np.exp(logs + cosine_logs)
    masses = u * np.exp((dim - 1) * cosine_logs)
    return function(np.outer(radii, u)) @ masses / masses.sum()


def evaluate(formula, r):
    """Return a formula's values, as the comments of `Shape` define them."""
    z, c = formula.rate * r * r, formula.coefficients
    u = np.sqrt(z)
    shapes = {
        Shape.EXPONENTIAL: lambda: c[0] * np.exp(-z),
        Shape.DAMPED: lambda: (c[0] + c[1] * u + c[2] * u**2 + c[3] * u**3) * np.exp(-u),
        Shape.DAMPED_POLE: lambda: c[0] * np.exp(-u) / u,
        Shape.ROOT: lambda: c[0] * np.sqrt(z + c[1]),
        Shape.INVERSE_ROOT: lambda: c[0] / np.sqrt(z + c[1]),
        Shape.POWER: lambda: c[0] * (z + c[1]) ** c[2],
        Shape.LOGARITHM: lambda: (c[0] + c[1] * z) * np.log(z) + c[2],
        Shape.TABLE: lambda: c[0] * formula.function(z),
        Shape.CALLBACK: lambda: formula.function(z),
    }
    return shapes[formula.shape]()


def central_difference(function, x, step=1e-5):
    return (function(x * (1 + step)) - function(x * (1 - step))) / (2 * step * x)
