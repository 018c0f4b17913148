"""Orthonormal frames and rotations, drawn from the Haar measure."""

import math
from collections.abc import Sequence

import numpy as np

from slicewise._core.threads import blocks
from slicewise._core.types import Floats

# Up to this dimension one Householder QR is quicker than the several calls of Cholesky QR.
_HOUSEHOLDER_DIM = 96
_BLOCK_ROWS = 64
# A Gaussian matrix with at most this many rows per column has a condition number under 40.
_WELL_CONDITIONED_SHAPE = 0.9


def unit_rows(points: Floats) -> Floats:
    """Scale each row to length 1, in place."""
    points /= np.sqrt(np.einsum("ij,ij->i", points, points))[:, None]
    return points


def orthonormal_rows(rows: Floats) -> Floats:
    """Return the Gram–Schmidt basis of well-conditioned rows, by Cholesky QR."""
    lower = np.linalg.cholesky(rows @ rows.T)
    basis = np.empty(rows.shape)
    # NumPy has no triangular solver, and importing SciPy's takes longer than most calls here.
    for block in blocks(len(rows), _BLOCK_ROWS):
        done = slice(block.start)
        rest = rows[block] - lower[block, done] @ basis[done] if block.start else rows[block]
        np.matmul(np.linalg.inv(lower[block, block]), rest, out=basis[block])
    return basis


def _householder_rows(rows: Floats) -> Floats:
    """Return the Gram–Schmidt basis of any independent rows, or of each matrix in a stack."""
    columns, upper = np.linalg.qr(rows.mT)
    # LAPACK's choice of signs would bias the basis.
    signs = np.copysign(1.0, upper.diagonal(axis1=-2, axis2=-1))
    basis: Floats = np.multiply(columns.mT, signs[..., None], order="C")
    return basis


def _plane_rows(rows: Floats) -> Floats:
    """Return the Gram–Schmidt basis of two rows in the plane, in a tenth of LAPACK's time."""
    (a, b), (c, d) = rows.tolist()
    length, side = math.hypot(a, b), math.copysign(1.0, a * d - b * c)
    cosine, sine = a / length, b / length
    return np.array([[cosine, sine], [-side * sine, side * cosine]])


def random_frame(count: int, dim: int, rng: np.random.Generator) -> Floats:
    """Return the first `count` rows of a random rotation, without forming the others."""
    normal = rng.standard_normal((count, dim))
    if count == dim == 2:
        return _plane_rows(normal)
    if dim <= _HOUSEHOLDER_DIM:
        return _householder_rows(normal)
    safe = int(_WELL_CONDITIONED_SHAPE * dim)
    basis = orthonormal_rows(normal[:safe])
    if count <= safe:
        return basis
    last: Floats = normal[safe:]
    # The second pass removes what rounding left of the first.
    for _ in range(2):
        last = _householder_rows(last - (last @ basis.T) @ basis)
    return np.concatenate([basis, last])


def random_bases(count: int, dim: int, rng: np.random.Generator) -> Floats:
    """Return `count` independent rotations, stacked."""
    if dim <= _HOUSEHOLDER_DIM:
        return _householder_rows(rng.standard_normal((count, dim, dim)))
    return np.array([random_frame(dim, dim, rng) for _ in range(count)]).reshape(-1, dim, dim)


def rotated(points: Floats, rng: np.random.Generator) -> Floats:
    """Return the rows of `points` under one random rotation."""
    count, dim = points.shape
    if count < dim:
        # Only the span of the points needs to move.
        points = np.asarray(np.linalg.qr(points.T, mode="r")).T
    return points @ random_frame(min(count, dim), dim, rng)


def rotated_union(parts: Sequence[Floats], rng: np.random.Generator) -> Floats:
    """Join sets, each under its own rotation so that their errors are uncorrelated."""
    turned = [rotated(part, rng) for part in parts]
    return turned[0] if len(turned) == 1 else np.concatenate(turned)
