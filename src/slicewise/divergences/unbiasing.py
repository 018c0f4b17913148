"""What leaving out the pairs of a row with itself adds to a squared MMD."""

import numpy as np

from slicewise._core.errors import InputError
from slicewise._core.types import Floats
from slicewise.kernels import Kernel, NonRadialKernel
from slicewise.sums.entry import checked_sums
from slicewise.sums.methods import Auto, Exact, Method
from slicewise.sums.problem import FLOAT32_TOLERANCE
from slicewise.sums.sliced_form import STANDARD_ERRORS, Form

# The share of the tolerance that each sample's term may use.
TERM_SHARE = 0.3
ROUGHEST_TOLERANCE = 1e-2


def own_share(name: str, weights: Floats) -> float:
    """Return the share of a sample's pairs that join a row with itself."""
    if (share := float(weights @ weights)) > 1 - 1e-12:
        raise InputError(f"{name} has only one row with weight, and unbiased=True needs two")
    return share


def own_values(kernel: Kernel | NonRadialKernel, points: Floats) -> Floats:
    """Return K of each row with itself."""
    if isinstance(kernel, NonRadialKernel):
        return kernel.diagonal(points)
    return np.broadcast_to(kernel.radial(0.0), len(points))


def term_tolerance(rough: Floats, diagonal: float, tol: float, biased: float) -> float:
    """Return the tolerance for a term's sums, given a few of them and what the term subtracts."""
    size, term = float(np.abs(rough).mean()), float(rough.mean()) - diagonal
    return min(TERM_SHARE * tol * abs(biased or term) / size, ROUGHEST_TOLERANCE) if size else 0.0


def unbiasing_term(
    points: Floats,
    weights: Floats,
    kernel: Kernel | NonRadialKernel,
    tol: float,
    biased: float,
    method: Method,
    rng: np.random.Generator,
) -> Form:
    """Return the mean of K over a sample's pairs of different rows, less that over all pairs.

    Its error is a small part of `tol` times `biased`, or of the term itself if that is 0.
    """
    share, column = float(weights @ weights), weights[:, None]
    factor, diagonal = share / (1 - share), float(weights**2 @ own_values(kernel, points))
    some = points[:: max(1, len(points) // 8)].copy()
    rough = factor * checked_sums(points, some, column, kernel, 0, Exact(), None)[0]
    size, tol = (
        float(np.abs(rough).mean()),
        term_tolerance(rough, diagonal / (1 - share), tol, biased),
    )
    points = points if tol > FLOAT32_TOLERANCE else points.astype(np.float64, copy=False)
    sums, report = checked_sums(points, points, column, kernel, tol, method, rng)
    error = size * report.error / STANDARD_ERRORS if isinstance(method, Auto) else 0.0
    return Form(factor * float(weights @ sums[:, 0]) - diagonal / (1 - share), error)
