"""Sliced distances from their definitions in plain float64, and the cases that tests sweep."""

from itertools import combinations_with_replacement

import numpy as np
from scipy.special import erf

import slicewise as sw
from tests.brute_force import as_rows

X = np.array([[0.0, 0], [1, 0], [0, 2]])
Y = np.array([[1.0, 1], [3, 0], [2, 2], [-1, 3]])


def ridge(points, parameters):
    """Slices that are neither odd nor even in their parameters."""
    return np.tanh(points @ parameters.T + parameters[:, 0] ** 2)


def waves(z, t):
    return np.exp(1j * z * t)


WAVES = sw.IntegralTransform(waves, np.linspace(-3, 3, 7))
METRICS = {
    "W1": sw.Wasserstein(1),
    "W2": sw.Wasserstein(2),
    "W3.5": sw.Wasserstein(3.5),
    "Cramer1": sw.Cramer(1),
    "Cramer2": sw.Cramer(2),
    "Cramer4": sw.Cramer(4),
    "smoothed Cramer2": sw.Cramer(2, sw.Smoothstep(0.5, 1)),
    "smoothed Cramer3": sw.Cramer(3, 0.3),
    "L2": sw.L2(sw.Gaussian(0.3)),
    "box L2": sw.L2(sw.Smoothstep(0.5, 0)),
    "cumulative L2": sw.L2(0.3, "cumulative"),
    "transformed L2": sw.L2(0.3, WAVES),
}
FAMILIES = {
    "linear": sw.Linear(6),
    "circular": sw.Circular(6, 5.0),
    "polynomial": sw.Polynomial(6, 3),
    "custom": sw.CustomSlices(6, function=ridge),
}


def weighted_pair(seed=0, sizes=(9, 7), dim=3):
    """Return x, y and their weights as keywords."""
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(sizes[0], dim)), 0.4 + 1.3 * rng.normal(size=(sizes[1], dim))
    return x, y, {"x_weights": 0.1 + rng.random(len(x)), "y_weights": 0.1 + rng.random(len(y))}


def shares(weights, count):
    weights = np.ones(count) if weights is None else np.asarray(weights, np.float64)
    return weights / weights.sum()


def wasserstein(p, u, v, a, b):
    (u, u_levels), (v, v_levels) = (
        (np.sort(values), np.cumsum(weights[np.argsort(values)]))
        for values, weights in ((u, a), (v, b))
    )
    edges = np.unique(np.concatenate([[0, 1], u_levels[:-1], v_levels[:-1]]))
    middles = (edges[1:] + edges[:-1]) / 2
    gaps = u[np.searchsorted(u_levels[:-1], middles)] - v[np.searchsorted(v_levels[:-1], middles)]
    return (np.diff(edges) @ np.abs(gaps) ** p) ** (1 / p)


def cramer(p, u, v, a, b):
    values, weights = np.concatenate([u, v]), np.concatenate([a, -b]).astype(np.longdouble)
    order = np.argsort(values)
    return float(np.diff(values[order]) @ np.abs(np.cumsum(weights[order])[:-1]) ** p) ** (1 / p)


def gaussian_kernel(scale, operator, gaps):
    """Return κ for a Gaussian smoother."""
    v = 2 * scale**2
    density = np.exp(-(gaps**2) / (2 * v)) / np.sqrt(2 * np.pi * v)
    if operator == "cumulative":
        return -gaps / 2 * erf(gaps / np.sqrt(2 * v)) - v * density
    return density


def on_line(metric, u, v, a, b):
    """Return a Wasserstein, a plain Cramér or a Gaussian-smoothed L2 distance."""
    if isinstance(metric, sw.L2):
        values, weights = np.concatenate([u, v]), np.concatenate([a, -b])
        kernel = gaussian_kernel(metric.smoother, metric.operator, values[:, None] - values)
        return np.sqrt(max(0, weights @ kernel @ weights))
    return (wasserstein if isinstance(metric, sw.Wasserstein) else cramer)(metric.p, u, v, a, b)


def slice_values(family, points, parameters):
    """Return the (points, slices) values."""
    if isinstance(family, sw.Circular):
        return np.linalg.norm(points[:, None] - family.radius * parameters, axis=2)
    if isinstance(family, sw.Polynomial):
        powers = combinations_with_replacement(range(points.shape[1]), family.degree)
        return np.column_stack([points[:, k].prod(axis=1) for k in powers]) @ parameters.T
    if isinstance(family, sw.CustomSlices):
        return family.function(points, parameters)
    return points @ parameters.T


def distances(metric, family, x, y, x_weights=None, y_weights=None):
    """Return the distance on each slice of a family with given directions."""
    x, y = as_rows(x), as_rows(y)
    if isinstance(family, sw.Linear):
        x, y = x - np.median(x, axis=0), y - np.median(x, axis=0)
    a, b = shares(x_weights, len(x)), shares(y_weights, len(y))
    u, v = (slice_values(family, points, family.directions).T for points in (x, y))
    return np.array([on_line(metric, *both, a, b) for both in zip(u, v, strict=True)])


def power_mean(values, order):
    return np.mean(np.asarray(values) ** order) ** (1 / order)
