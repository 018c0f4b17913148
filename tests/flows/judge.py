"""Exact W₂, and small problems to flow on."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

import slicewise as sw

ENERGY = sw.SquaredMMD("energy")


def w2(x, y):
    """Return W₂ of two samples, of which one's size divides the other's."""
    count = max(len(x), len(y))
    x, y = (np.repeat(np.asarray(p, float), count // len(p), axis=0) for p in (x, y))
    costs = cdist(x.reshape(count, -1), y.reshape(count, -1), "sqeuclidean")
    return np.sqrt(costs[linear_sum_assignment(costs)].mean())


def blobs(count=60, rows=None, dim=2):
    """Return a narrow start, and a target of three clusters."""
    rng, rows = np.random.default_rng(0), rows or count
    centres = 2 * rng.normal(size=(3, dim))
    target = centres[np.arange(rows) % 3] + 0.2 * rng.normal(size=(rows, dim))
    return 0.3 * rng.normal(size=(count, dim)), target


def share_left(result, x, y):
    return w2(result.particles, y) / w2(x, y)
