"""Inverses of the landmarks' kernel matrix that stay bounded where it is nearly singular."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np

from slicewise._core.threads import serial_blas
from slicewise._core.types import Floats

Inverse: TypeAlias = Callable[[Floats], Floats]


def symmetrised(matrix: Floats) -> Floats:
    total: Floats = np.add(matrix, matrix.T, dtype=np.float64, order="F")
    total /= 2
    return total


def _ridge(matrix: Floats, rounding: float) -> float:
    return float(2 * rounding * np.sqrt(len(matrix)) * (max(matrix.max(), -matrix.min()) or 1.0))


def ridged(matrix: Floats, rounding: float) -> Floats:
    """For a matrix whose small eigenvalues have one sign: that of the kernel's fall from 0."""
    total, sign = symmetrised(matrix), -1 if matrix.mean() > matrix[0, 0] else 1
    total.flat[:: len(total) + 1] += sign * _ridge(matrix, rounding)
    return total


def ridge_inverse(matrix: Floats, rounding: float) -> Inverse:
    from scipy.linalg import cho_solve, lapack, lu_factor, lu_solve

    with serial_blas():  # SciPy may only now have loaded its own.
        factor, failed = lapack.dpotrf(ridged(matrix, rounding), True, False, overwrite_a=True)
        if not failed:
            return partial(cho_solve, (factor, True), check_finite=False)
        factors = lu_factor(ridged(matrix, rounding), overwrite_a=True, check_finite=False)
    return partial(lu_solve, factors, check_finite=False)


def filtered_inverse(matrix: Floats, rounding: float, cross: Floats, truth: Floats) -> Inverse:
    """For a matrix that may be indefinite, so that an eigenvalue can lie anywhere near 0.

    Those are damped as far as best reproduces `truth`, the kernel among a few other points, from
    `cross`, the kernel between them and the landmarks.
    """
    values, vectors = np.linalg.eigh(symmetrised(np.nan_to_num(matrix)))
    features, ridge = cross @ vectors, _ridge(matrix, rounding)

    def misfit(gains: Floats) -> float:
        return float(np.linalg.norm(np.triu(truth - (features * gains) @ features.T, 1)))

    cuts = np.geomspace(ridge, ridge / rounding, 24)
    gains = min(((1 / (values + 1j * cut)).real for cut in cuts), key=misfit)
    return partial(np.matmul, (vectors * gains) @ vectors.T)
