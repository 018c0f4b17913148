"""Exact sums of −|t| on the line, by sorting."""

import numpy as np

from slicewise._core.types import Floats


def _from_the_left(x: Floats, weights: Floats, y: Floats, gradient: bool) -> Floats:
    """Return Σ w (y − x), or Σ w, over the sorted sources that lie strictly left of each target."""
    mass = np.cumsum(weights, axis=0)
    last = np.searchsorted(x, y) - 1
    if gradient:
        sums = mass[last]
    else:
        # Built from the gaps, so that no offset of the data can cancel.
        moment = np.zeros_like(mass)
        np.cumsum(mass[:-1] * np.diff(x)[:, None], axis=0, out=moment[1:])
        sums = moment[last] + mass[last] * (y - x[last])[:, None]
    sums[last < 0] = 0
    return sums


def energy_sums(x: Floats, y: Floats, weights: Floats, *, gradient: bool = False) -> Floats:
    """Return −Σ w |x − y| for (N, 1) and (M, 1) points as (M, C), or its gradient as (M, C, 1)."""
    x_order = np.argsort(x[:, 0])
    # A search for sorted targets stays in cache.
    y_order = x_order if y is x else np.argsort(y[:, 0])
    sources, targets = x[x_order, 0].astype(np.float64), y[y_order, 0].astype(np.float64)
    weights = weights[x_order]
    left = _from_the_left(sources, weights, targets, gradient)
    right = _from_the_left(-sources[::-1], weights[::-1], -targets[::-1], gradient)[::-1]
    sums = np.empty_like(left)
    sums[y_order] = right - left if gradient else -(left + right)
    return sums[..., None] if gradient else sums
