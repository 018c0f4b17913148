"""Kernel sums in plain float64 NumPy, and the accuracy contract as assertions."""

import numpy as np
from numpy.testing import assert_array_less
from scipy.spatial.distance import cdist
from scipy.special import gamma, kv

import slicewise as sw


def _matern(nu, r):
    u = np.sqrt(2 * nu) * r
    if nu == 1.5:
        return (1 + u) * np.exp(-u)
    return np.where(u == 0, 1.0, 2 * (u / 2) ** nu * kv(nu, u) / gamma(nu))


_CURVES = {
    sw.Gaussian: lambda kernel, r: np.exp(-(r**2) / 2),
    sw.Laplace: lambda kernel, r: np.exp(-r),
    sw.Matern: lambda kernel, r: _matern(kernel.nu, r),
    sw.RationalQuadratic: lambda kernel, r: (1 + r**2 / (2 * kernel.alpha)) ** -kernel.alpha,
    sw.InverseMultiquadric: lambda kernel, r: 1 / np.sqrt(1 + r**2),
    sw.Multiquadric: lambda kernel, r: np.sqrt(1 + r**2),
    sw.Energy: lambda kernel, r: -r,
    sw.Riesz: lambda kernel, r: -(r**kernel.power),
    sw.ThinPlate: lambda kernel, r: r**2 * np.log(r),
    sw.Logarithmic: lambda kernel, r: np.log(r),
    sw.Radial: lambda kernel, r: np.asarray(kernel.function(r), np.float64),
}


def as_rows(points):
    points = np.asarray(points, np.float64)
    return points.reshape(len(points), -1)


def radial(kernel, r):
    """Return F(r) from the kernel's definition. Where F(0) is not finite, it counts as 0."""
    with np.errstate(all="ignore"):
        values = _CURVES[type(kernel)](kernel, r / getattr(kernel, "scale", 1.0))
    values[(r == 0) & ~np.isfinite(values)] = 0
    return values


def matrix(kernel, x, y):
    """Return the (M, N) kernel matrix."""
    return radial(kernel, cdist(as_rows(y), as_rows(x)))


def sums(kernel, x, y=None, weights=None):
    x, y = as_rows(x), as_rows(x if y is None else y)
    weights = np.ones(len(x)) if weights is None else np.asarray(weights, np.float64)
    parts = np.array_split(y, 1 + min(len(y) - 1, len(x) * len(y) // 2**17))
    return np.concatenate([matrix(kernel, x, part) @ weights for part in parts])


def gradients(kernel, x, y, weights):
    """Return the (M, d) or (M, C, d) gradients in the targets. Coincident pairs add 0."""
    x, y = as_rows(x), as_rows(y)
    r = cdist(y, x)
    pulls = kernel.radial_derivative(r) / np.where(r == 0, 1, r)
    slopes = [(pulls * (y[:, k, None] - x[:, k])) @ weights for k in range(x.shape[1])]
    return np.stack(slopes, axis=-1)


def median_distance(x):
    sample = as_rows(x)[:: 1 + len(x) // 400]
    distances = cdist(sample, sample)
    return float(np.median(distances[distances > 0]))


def relative_error(estimate, truth):
    """Return Σ|ŝ − s| / Σ|s| in the worst column of sums or gradients."""
    assert estimate.shape == truth.shape
    axes = (0, *range(2, truth.ndim))
    sizes = np.maximum(np.abs(truth).sum(axis=axes), np.finfo(float).tiny)
    return float(np.max(np.abs(estimate - truth).sum(axis=axes) / sizes))


def _assert_anchored(truth, rows, kernel, x, y, weights):
    expected = sums(kernel, x, as_rows(x if y is None else y)[rows], weights)
    room = 1e-7 * np.maximum(np.abs(expected), np.abs(truth).mean(axis=0)) + 1e-300
    assert_array_less(np.abs(truth[rows] - expected), room)


def reference(kernel, x, y=None, weights=None):
    """Return the true sums at every target.

    NumPy is too slow for all the pairs of a large problem. There the library's float64 tiles do
    them, and NumPy confirms random rows and the extreme ones.
    """
    x, y = as_rows(x), None if y is None else as_rows(y)
    count = len(x if y is None else y)
    if len(x) * count <= 10**6:
        return sums(kernel, x, y, weights)
    truth = sw.kernel_sum(x, y, weights, kernel=kernel, tol=0)
    sizes = np.abs(as_rows(truth)).sum(axis=1)
    rows = [sizes.argmin(), sizes.argmax(), *np.random.default_rng(0).integers(count, size=14)]
    _assert_anchored(truth, rows, kernel, x, y, weights)
    return truth


def contract_shares(estimate, truth, tol, nonnegative=False):
    """Return how much of each clause's allowance is used. The contract holds up to 1.

    `nonnegative` marks the columns whose kernel and weights are both non-negative.
    """
    underflow = float(np.finfo(estimate.dtype).tiny) * 2.0**24
    estimate, truth = as_rows(estimate), as_rows(truth)
    errors, sizes = np.abs(estimate - truth), np.abs(truth)
    means = sizes.mean(axis=0) + underflow
    own = np.broadcast_to(nonnegative, truth.shape[1])
    return {
        "mean": (errors.mean(axis=0) / (tol * means)).max(),
        "entry": (errors / (20 * tol * np.maximum(sizes, means))).max(),
        "tenth": (errors / (0.1 * sizes + underflow))[:, own].max(initial=0),
        "sign": np.inf if (estimate[:, own] < 0).any() else 0.0,
    }


def assert_contract(estimate, truth, tol, nonnegative=False):
    assert estimate.shape == truth.shape
    shares = contract_shares(estimate, truth, tol, nonnegative)
    broken = {clause: share for clause, share in shares.items() if not share <= 1}
    assert not broken, f"times the allowed error: {broken}"


def nonnegative_columns(kernel, weights):
    """Mark the columns of weights to which the contract's non-negative clause applies."""
    r = np.geomspace(1e-6, 1e6, 999) * getattr(kernel, "scale", 1.0)
    signs = True if weights is None else as_rows(weights).min(axis=0) >= 0
    return np.logical_and(signs, (radial(kernel, r) >= 0).all())


def checked_sum(x, y=None, weights=None, *, kernel="gaussian", tol=1e-3, rng=0, **options):
    """Assert the contract for one call, and return its report."""
    estimate, report = sw.kernel_sum_with_report(
        x, y, weights, kernel=kernel, tol=tol, rng=rng, **options
    )
    truth = reference(report.kernel, x, y, weights)
    assert_contract(estimate, truth, tol, nonnegative_columns(report.kernel, weights))
    return report
