"""A preconditioner for ridge from a few weighted rows that stand for all.

A step costs two products and nothing for each pair of a row and a landmark, so it suits a grid.
With G = D K D, the rows S and their masses m, it is r − (G_SS + α w / m)⁻¹ (G r)_S on S. That is
the inverse of the problem on S alone, in the kernel's own inner product u·G v.
"""

from collections.abc import Callable

import numpy as np
from scipy import linalg

from slicewise._backends.cpu.pairs import nearest_source
from slicewise._core.types import Floats
from slicewise.estimators.operators import Operator

# Rows for each volume of the kernel that the sample fills, by dimension.
ROWS_PER_VOLUME, FEWEST_ROWS, MOST_ROWS = (12, 30, 60), 400, 4096
# Rows that are drawn to measure each mass.
DRAWS_PER_ROW = 24
# A region whose sums are below this many α is easy for conjugate gradients as it is.
SPARSE = 10.0


def coreset_inverse(
    operator: Operator, weights: Floats, alpha: float, rng: np.random.Generator
) -> Callable[[Floats], Floats]:
    """Return the map from residuals to the directions z, stacked on G z."""
    x, roots = operator.x, np.sqrt(weights)[:, None]
    sums = np.maximum(operator(weights[:, None])[:, 0], weights)
    volumes = weights / (sums + SPARSE * alpha) * (sums / (sums + SPARSE * alpha))
    count = int(min(FEWEST_ROWS + ROWS_PER_VOLUME[x.shape[1] - 1] * volumes.sum(), MOST_ROWS))
    # Evenly in space, and also by weight, since finer detail counts where rows are dense.
    chances = 0.85 * volumes / volumes.sum() + 0.15 * weights / weights.sum()
    drawn = rng.choice(len(x), DRAWS_PER_ROW * count, p=chances)
    rows = np.unique(drawn[:count])
    shares = weights[drawn] / chances[drawn] / len(drawn)
    masses = np.bincount(nearest_source(x[rows], x[drawn]), shares, len(rows))
    rows, masses = rows[masses > 0], np.minimum(masses, sums[rows])[masses > 0]

    matrix = operator.gram.matrix(x[rows], x[rows])
    matrix[np.diag_indices_from(matrix)] += alpha / masses
    factor = linalg.cho_factor(matrix.T, overwrite_a=True, check_finite=False)

    def inverse(residuals: Floats) -> Floats:
        near = operator.at(rows, roots * residuals)
        stacked = np.concatenate([residuals, residuals])
        directions, images = np.split(stacked, 2)
        directions[rows] -= linalg.cho_solve(factor, near, check_finite=False) / roots[rows]
        operator(roots * directions, out=images)
        images *= roots
        return stacked

    return inverse
