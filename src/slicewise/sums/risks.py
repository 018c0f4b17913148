"""Ranks targets by how likely their estimates are to break the contract."""

from collections.abc import Callable
from functools import partial

import numpy as np

from slicewise._backends.primitives import pair_sums
from slicewise._core.devices import to_host
from slicewise._core.threads import map_jobs
from slicewise._core.types import NO_ROWS, Floats, Indices
from slicewise.kernels import Gaussian, Laplace
from slicewise.sums.geometry import distances_from, largest_first
from slicewise.sums.problem import Problem

MOST_HOT_SPOTS = 24
# Fewer targets are ranked sooner than a thread starts.
WORTH_A_THREAD = 2**14


def _hot_spots(
    problem: Problem, weights: Floats, blur: float, harmless: float, rng: np.random.Generator
) -> tuple[Indices, Floats]:
    """Return heavy sources and tight clusters, and the peak that each adds at its own place."""
    profile = problem.kernel.radial(blur * np.array([0.0, 0.1, 2.0]))
    sharpness = float(np.ptp(profile))
    total = weights.sum()
    if sharpness * total < harmless:
        return NO_ROWS, np.empty(0)
    # Enough draws, in proportion to weight, that a cluster which matters is drawn a few times.
    draws = int(max(96, min(4 * sharpness * total / harmless, 4096, len(problem.y) / 8)))
    marks = (np.arange(draws) + rng.random(draws)) * (total / draws)
    rows = np.minimum(np.searchsorted(np.cumsum(weights), marks), len(weights) - 1)
    points = to_host(problem.x[rows])
    crowd = pair_sums(Gaussian(blur / 3).formula(), points, points, np.ones((draws, 1)))[:, 0]
    peaks = sharpness * np.maximum((crowd - 1) * total / draws, weights[rows])
    spots, heights = list[int](), list[float]()
    while len(spots) < MOST_HOT_SPOTS and peaks[best := peaks.argmax()] > harmless / 3:
        spots.append(rows[best])
        heights.append(peaks[best])
        peaks[distances_from(points[best], points) < blur] = 0
    return np.array(spots, np.intp), np.array(heights)


def hidden_peaks(
    problem: Problem, weights: Floats, blur: float, harmless: float, rng: np.random.Generator
) -> Callable[[Floats], Floats] | None:
    """Return how much of the sum at any targets may come from peaks narrower than the blur.

    `weights` are magnitudes, in units of the mean sum. Such a peak is invisible from elsewhere,
    so nothing but a look at the sources can find it.
    """
    if problem.rest is not None:
        weights = weights * problem.rest.stands_for
    spots, peaks = _hot_spots(problem, weights, blur, harmless, rng)
    if not len(spots):
        return None
    fall, places = Laplace(blur / 2).formula(), problem.x[spots]
    return lambda y: pair_sums(fall, places, y, peaks[:, None])[:, 0]


def riskiest(risks: list[Floats], count: int) -> Indices:
    """Return the `count` targets that any measure of risk ranks highest, the worst first.

    The measures take turns, since their sizes cannot be compared.
    """
    rank = partial(largest_first, count=count)
    lists = map_jobs(rank, risks) if count > WORTH_A_THREAD else list(map(rank, risks))
    turns = np.column_stack(lists).ravel()
    order = np.arange(len(turns), dtype=np.uint32)
    first_turn = np.full(len(risks[0]), len(turns), order.dtype)
    np.minimum.at(first_turn, turns, order)
    rows: Indices = turns[first_turn[turns] == order][:count]
    return rows
