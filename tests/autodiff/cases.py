"""The divergences and kernels that the tests go through, and dense torch references."""

import numpy as np
import torch

import slicewise as sw
from slicewise.methods import Exact

WAVES = sw.IntegralTransform(lambda z, t: np.exp(1j * z * t), np.linspace(-2, 2, 5))

KERNELS = [
    sw.Gaussian(1.5),
    sw.Laplace(1.5),
    sw.Matern(1.5, 1.5),
    sw.Matern(0.8, 1.5),
    sw.RationalQuadratic(2.0, 1.5),
    sw.InverseMultiquadric(1.5),
    sw.Multiquadric(1.5),
    sw.ThinPlate(1.5),
    sw.Logarithmic(1.5),
    sw.CramerWold(0.7),
    sw.SmoothedCumulative(0.7),
    sw.Energy(),
    sw.Riesz(0.5),
    sw.Riesz(-0.5),
    sw.Radial(lambda r: 1 / (1 + r**2)),
    sw.SlicedKernel(sw.Cramer(2), 4),
    sw.SlicedKernel(sw.L2(0.7), sw.Circular(4, radius=6.0)),
]
SCALED_KERNELS = [kernel for kernel in KERNELS if hasattr(kernel, "scale")]

METRICS = [
    sw.Wasserstein(1),
    sw.Wasserstein(2),
    sw.Wasserstein(3.5),
    sw.Cramer(1),
    sw.Cramer(2),
    sw.Cramer(2, 0.5),
    sw.Cramer(3, 0.5),
    sw.L2(0.5),
    sw.L2(sw.Smoothstep(1.0, 2), "cumulative"),
    sw.L2(0.5, WAVES),
]
FAMILIES = [
    sw.Linear(2),
    sw.Linear(directions=[[1.0, 2, 0], [0, 1, -1]]),
    sw.Circular(4, radius=6.0),
    sw.Polynomial(4, degree=3),
    sw.CustomSlices(4, function=lambda x, theta: (x + x**3 / 9) @ theta.T),
]
DIVERGENCES = [
    *(sw.SquaredMMD(kernel, unbiased=index % 2 == 1) for index, kernel in enumerate(KERNELS)),
    sw.SquaredMMD(sw.Gaussian(1.5), unbiased=True, method=Exact()),
    *(sw.Sliced(metric, 4) for metric in METRICS),
    *(sw.Sliced(slices=family) for family in FAMILIES),
    sw.Sliced(slices=4, order=5),
    sw.MaxSliced(slices=FAMILIES[1]),
]
# Their slices come from a search, whose last digits no finite difference can follow.
SEARCHES = [
    sw.MaxSliced(),
    sw.MaxSliced(sw.L2(0.5), sw.Circular(16, radius=6.0)),
    sw.MaxSliced(slices=FAMILIES[-1]),
]


def label(value):
    parts = (getattr(value, name, None) for name in ("kernel", "metric", "slices"))
    return "-".join(type(part).__name__ for part in (value, *parts) if part is not None)


def arrays(counts=(5, 4), dim=3, seed=0):
    """Return two samples and their weights."""
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(counts[0], dim)), 0.3 + 1.2 * rng.normal(size=(counts[1], dim))
    return x, y, rng.uniform(0.5, 2, counts[0]), rng.uniform(0.5, 2, counts[1])


def leaves(*values, dtype=torch.float64):
    return [torch.tensor(value, dtype=dtype, requires_grad=True) for value in values]


def dense_matrix(name, x, y, scale=1.0):
    """Return the (M, N) kernel matrix in float64. Coincident pairs have gradient 0."""
    r = torch.cdist(y.double(), x.double(), compute_mode="donot_use_mm_for_euclid_dist") / scale
    return {"energy": -r, "gaussian": torch.exp(-(r**2) / 2), "laplace": torch.exp(-r)}[name]


def dense_mmd(name, x, y, scale=1.0):
    pairs = ((1, x, x), (1, y, y), (-2, x, y))
    return sum(factor * dense_matrix(name, a, b, scale).mean() for factor, a, b in pairs)


def gap(found, truth):
    """Return the relative error in norm."""
    found, truth = (torch.as_tensor(value).detach().double() for value in (found, truth))
    assert found.shape == truth.shape
    return float((found - truth).norm() / truth.norm())


def assert_same_gradients(value, truth, inputs, tol):
    assert gap(value, truth) <= tol
    both = (torch.autograd.grad(result.sum(), inputs) for result in (value, truth))
    gaps = [gap(found, expected) for found, expected in zip(*both, strict=True)]
    assert all(each <= tol for each in gaps), gaps
