"""Spreads lines through the origin by descending an energy of their inner products."""

import math
from collections import deque
from collections.abc import Callable

import numpy as np

from slicewise._core.threads import blocks
from slicewise._core.types import Floats
from slicewise.slices.rotations import unit_rows

# Turns a tile of inner products into the energy's derivative at each, and may overwrite it.
Slope = Callable[[Floats], Floats]

_TILE = 192
_MEMORY = 8


def distance_slope(cosines: Floats) -> Floats:
    """Return the derivative of −‖ξ − η‖ − ‖ξ + η‖ = −2√(1 + sin θ) in cos θ."""
    sines = 1 - cosines * cosines
    np.sqrt(np.maximum(sines, np.finfo(sines.dtype).eps, out=sines), out=sines)
    sines *= np.sqrt(1 + sines)
    cosines /= sines
    return cosines


def energy_gradient(points: Floats, slope: Slope) -> Floats:
    """Return the gradient along the sphere of the energy summed over all pairs."""
    gradient = np.zeros_like(points)
    tiles = blocks(len(points), _TILE)
    columns = np.ascontiguousarray(points.T)
    for place, left in enumerate(tiles):
        for right in tiles[place:]:
            slopes = slope(points[left] @ columns[:, right])
            if right is left:
                np.fill_diagonal(slopes, 0)
            else:
                gradient[right] += slopes.T @ points[left]
            gradient[left] += slopes @ points[right]
    gradient -= points * np.einsum("ij,ij->i", gradient, points)[:, None]
    return gradient


def _quasi_newton_move(gradient: Floats, history: deque[tuple[Floats, Floats, float]]) -> Floats:
    """Return the L-BFGS step, from past moves, gradient changes and their inner products."""
    move = -gradient
    shares = []
    for past, change, curvature in reversed(history):
        shares.append(np.vdot(past, move) / curvature)
        move -= shares[-1] * change
    if history:
        _, change, curvature = history[-1]
        move *= curvature / np.vdot(change, change)
    for past, change, curvature in history:
        move += (shares.pop() - np.vdot(change, move) / curvature) * past
    return move


def descend(points: Floats, slope: Slope, steps: int, *, until: float = 1e-6) -> Floats:
    """Lower the energy by L-BFGS, for `steps` steps or until no coordinate moves by `until`.

    Near the optimum the energy changes by less than its rounding error. So there is no line
    search: steps are cut to a fraction of the spacing of the points, and since some still
    overshoot, the result is the iterate with the smallest gradient.
    """
    count, dim = points.shape
    reach = 0.3 * count ** (-1 / (dim - 1)) / math.sqrt(dim)
    history: deque[tuple[Floats, Floats, float]] = deque(maxlen=_MEMORY)
    gradient = energy_gradient(points, slope)
    best, least = points, np.vdot(gradient, gradient)
    for _ in range(steps):
        move = _quasi_newton_move(gradient, history)
        largest = float(np.abs(move).max())
        if largest < until:
            break
        moved = unit_rows(points + min(1.0, reach / largest) * move)
        new_gradient = energy_gradient(moved, slope)
        move, change = moved - points, new_gradient - gradient
        if (curvature := float(np.vdot(move, change))) > 0:
            history.append((move, change, curvature))
        else:
            history.clear()
        points, gradient = moved, new_gradient
        if (size := np.vdot(gradient, gradient)) < least:
            best, least = points, size
    return best
