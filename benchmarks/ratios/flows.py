"""The rows of flows: a few steps, with all that comes before and after them."""

import math
import warnings
from collections.abc import Callable
from functools import cache, partial

import numpy as np

import slicewise as sw
from benchmarks import flow_peers
from benchmarks.ratios.data import Case
from benchmarks.ratios.interfaces import on_numpy, one_sample
from benchmarks.ratios.rows import TRIAL_POINTS, Peer, Prepare, Row

FLOW_STEPS, STEIN_STEPS = 10, 5
# A peer of `flow` gets more steps until it has left no more than this share of the distance.
GOAL = 0.05


@cache
def _noise(shape: tuple[int, ...], dtype: str) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(shape, dtype)


def noise_and_target(case: Case) -> tuple[np.ndarray, ...]:
    return _noise(case.y.shape, case.dtype), case.y


def share_left(case: Case, particles) -> float:
    """Of the sliced W₂ at the start, on lines that no flow has seen."""
    if case.count > TRIAL_POINTS:
        return math.nan
    lines = np.random.default_rng(1).normal(size=(32, case.dim))
    end, start, target = (np.sort(lines @ rows.T) for rows in (particles, *noise_and_target(case)))
    return float(np.linalg.norm(end - target) / np.linalg.norm(start - target))


def _flow(case: Case) -> Callable:
    return lambda x, y: sw.flow(x, y, steps=FLOW_STEPS, rng=0).particles


def _transfer(steps: int) -> Prepare:
    return on_numpy(lambda case: partial(flow_peers.transfer, steps=steps), noise_and_target)


def _svgd(case: Case) -> Callable:
    def run(x):
        # So few steps do not arrive, which `svgd` reports.
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            return sw.svgd(x, np.negative, steps=STEIN_STEPS, rng=0).particles

    return run


def _stein_loop(field: Callable) -> Prepare:
    def run(scale, x):
        for _ in range(STEIN_STEPS):
            x = x + 0.1 * field(x, -x, scale)
        return x

    return on_numpy(lambda case: partial(run, case.scale), one_sample)


_longer = tuple(_transfer(FLOW_STEPS * 2**k) for k in range(1, 6))
ROWS = [
    Row(
        f"flow, {FLOW_STEPS} steps",
        "NumPy",
        on_numpy(_flow, noise_and_target),
        [
            Peer("NumPy loop", _transfer(FLOW_STEPS), 1, most, _longer, dims=(dim,))
            for dim, most in {2: 1_000_000, 32: 200_000, 768: 10_000}.items()
        ],
        share_left,
        4 * GOAL,
        most_points={768: 50_000},
    ),
    Row(
        f"svgd, {STEIN_STEPS} steps",
        "NumPy",
        on_numpy(_svgd, one_sample),
        [
            Peer("torch loop", _stein_loop(flow_peers.dense_stein_step), 2, dims=(2, 32)),
            Peer("torch loop", _stein_loop(flow_peers.dense_stein_step), 2, 4000, dims=(768,)),
            Peer("NumPy loop", _stein_loop(flow_peers.small_stein_step), 2, most_points=100),
        ],
        lambda case, particles: math.nan,
        1e-2,
        most_points={32: 200_000, 768: 10_000},
    ),
]
