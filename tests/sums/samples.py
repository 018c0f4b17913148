"""Points, kernels and methods that the tests of sums share."""

from functools import cache
from pathlib import Path

import numpy as np

import slicewise as sw

X = np.array([[0, 0], [1, 0], [0, 2]])
Y = np.array([[1, 1], [3, 0], [2, 2], [-1, 3]])

KERNELS = {
    "gaussian": sw.Gaussian(),
    "laplace": sw.Laplace(),
    "matern": sw.Matern(1.5),
    "rational_quadratic": sw.RationalQuadratic(2.0),
    "inverse_multiquadric": sw.InverseMultiquadric(),
    "multiquadric": sw.Multiquadric(),
    "energy": sw.Energy(),
    "riesz": sw.Riesz(0.5),
    "singular_riesz": sw.Riesz(-0.4),
    "thin_plate": sw.ThinPlate(),
    "logarithmic": sw.Logarithmic(),
}
POSITIVE_DEFINITE = ["gaussian", "laplace", "matern", "rational_quadratic", "inverse_multiquadric"]

APPROXIMATIONS = {
    "slicing": sw.methods.Slicing(64),
    "both": sw.methods.Slicing(64, landmarks=48),
    "landmarks": sw.methods.Landmarks(96),
    "fourier": sw.methods.Fourier(),
    "features": sw.methods.RandomFeatures(512),
}
METHODS = {"exact": sw.methods.Exact(), **APPROXIMATIONS}

# From about this many points on, "auto" approximates easy sums of a sample with itself.
LARGE = 10_000


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def sheet(count, dim, seed=0):
    """Return points near four dimensions of the space: like images, they have few main axes."""
    axes = np.linalg.qr(normal(dim, 4, seed=dim))[0].T
    return normal(count, 4, seed=seed) @ axes + 0.05 / np.sqrt(dim) * normal(
        count, dim, seed=seed + 1
    )


@cache
def letters():
    path = Path(__file__).parents[2] / "data/letters.csv.gz"
    return np.loadtxt(path, delimiter=",", skiprows=1, usecols=range(1, 17))
