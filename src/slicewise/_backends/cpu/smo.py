"""Sequential minimal optimisation of a small dual problem of a support vector machine.

It maximises y·β − βᵀKβ/2 for low ≤ β ≤ high, and keeps Σβ. The pair of a step is chosen by its
second-order gain (Fan, Chen and Lin, 2005), as in LIBSVM.
"""

from typing import Any

import numpy as np

from slicewise._backends.cpu.compiler import compiled, subroutine
from slicewise._core.types import Floats


@subroutine
def _largest(values: Any) -> int:
    place, top = 0, values[0]
    for k in range(1, values.shape[0]):
        if values[k] > top:
            place, top = k, values[k]
    return place


@compiled
def _steps(matrix: Any, state: Any, gap: float, flat: float, most: int) -> int:
    beta, slopes, low, high = state[0], state[1], state[2], state[3]
    diagonal, gains = state[4], state[5]
    count = beta.shape[0]
    for step in range(most):
        for k in range(count):
            gains[k] = slopes[k] if beta[k] < high[k] else -np.inf
        i = _largest(gains)
        top, violated = gains[i], 0
        for k in range(count):
            rise = top - slopes[k] if beta[k] > low[k] else 0.0
            curvature = diagonal[i] + diagonal[k] - 2 * matrix[i, k]
            gains[k] = rise * abs(rise) / (curvature if curvature > flat else flat)
            violated += rise > gap
        if not violated:
            return step
        j = _largest(gains)
        curvature = max(diagonal[i] + diagonal[j] - 2 * matrix[i, j], flat)
        up, down = high[i] - beta[i], beta[j] - low[j]
        move = min((top - slopes[j]) / curvature, up, down)
        # A bound is met exactly, or rounding would leave a weight that looks free.
        beta[i] = high[i] if move == up else beta[i] + move
        beta[j] = low[j] if move == down else beta[j] - move
        for k in range(count):
            slopes[k] -= move * (np.float64(matrix[i, k]) - matrix[j, k])
    return most


def optimise(
    matrix: Floats, beta: Floats, slopes: Floats, bounds: Floats, gap: float, most_steps: int
) -> tuple[Floats, int]:
    """Return the new β and the number of steps, once no pair of slopes is `gap` out of order.

    `slopes` are y − Kβ, and the rows of `bounds` are low and high.
    """
    diagonal = matrix.diagonal()
    state = np.array([beta, slopes, *bounds, diagonal, beta], np.float64)
    flat = 1e-12 * (float(max(np.abs(diagonal).max(), np.abs(matrix[0]).max())) or 1.0)
    steps = _steps(np.ascontiguousarray(matrix), state, gap, flat, most_steps)
    return state[0], steps
