"""Slices from which to search for the best one: where the means and the variances differ most."""

import numpy as np

from slicewise._core.types import Floats
from slicewise.divergences.norms import norms, ratio
from slicewise.divergences.sliced_pair import SlicedPair

KRYLOV_WIDTH, KRYLOV_STEPS = 4, 12
# Up to this many parameters every axis is tried. Changes often sit in one column.
MOST_AXES = 256


def on_sphere(rows: Floats) -> Floats:
    """Scale each row to length 1. Rows of zeros stay."""
    rows = ratio(rows, np.abs(rows).max(axis=1))
    return ratio(rows, norms(rows, 1.0, 2))


def _variance_extremes(pair: SlicedPair, start: Floats) -> Floats:
    """Return the outer eigenvectors of the gap between the covariances, without forming them."""
    size = start.shape[1]
    if size <= KRYLOV_WIDTH * KRYLOV_STEPS:
        basis: Floats = np.eye(size)
        images = pair.moment_gaps(basis, variance=True)
    else:
        basis, images, newest = start[:0], start[:0], start
        for _ in range(KRYLOV_STEPS):
            newest = np.linalg.qr(np.vstack([basis, on_sphere(newest)]).T)[0].T[len(basis) :]
            basis = np.vstack([basis, newest])
            newest = pair.moment_gaps(newest, variance=True)
            images = np.vstack([images, newest])
    vectors: Floats = np.linalg.eigh(basis @ images.T)[1].T
    return (vectors[[0, 1, -2, -1]] if len(vectors) > 4 else vectors) @ basis


def informed_starts(pair: SlicedPair, drawn: Floats) -> Floats:
    """Return a few unit rows that the samples' moments suggest, given some random ones."""
    starts = pair.moment_gaps(drawn[:1], variance=False)
    if pair.projector.family.linear_in_parameters:
        starts = np.vstack([starts, _variance_extremes(pair, drawn[:KRYLOV_WIDTH])])
    starts = on_sphere(starts)
    return starts[starts.any(axis=1)]


def axes(size: int) -> Floats:
    return np.eye(size if size <= MOST_AXES else 0, size)
