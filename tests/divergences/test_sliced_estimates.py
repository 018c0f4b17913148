"""The truth lies within three reported errors in at least 95% of 200 seeded runs."""

from dataclasses import replace

import numpy as np
import pytest

import slicewise as sw
from tests.divergences.on_slices import power_mean, ridge, weighted_pair


def one_sided(u, v, *_):
    return abs(u.max() - v.max())


SLICED = {
    "W2 in the plane": (2, sw.Sliced(slices=128)),
    "W2": (16, sw.Sliced()),
    "W2 with fewer slices than dimensions": (100, sw.Sliced(slices=86)),
    "W1 of a high order": (8, sw.Sliced(sw.Wasserstein(1), sw.Linear(86, "iid"), order=12)),
    "circular Cramer": (3, sw.Sliced(sw.Cramer(2), sw.Circular(86))),
    "polynomial W2": (3, sw.Sliced(slices=sw.Polynomial(86))),
    "custom L2": (2, sw.Sliced(sw.L2(0.3), sw.CustomSlices(86, function=ridge))),
}


def coverage(divergence, x, y, truth, **weights):
    runs = [divergence.estimate(x, y, **weights, rng=seed) for seed in range(200)]
    misses, errors = np.array([(abs(run.value - truth), run.error) for run in runs]).T
    return np.mean(misses <= 3 * errors), power_mean(errors, 2) / power_mean(misses, 2)


@pytest.mark.parametrize(("dim", "divergence"), SLICED.values(), ids=SLICED)
def test_sliced(dim, divergence):
    x, y, weights = weighted_pair(0, (12, 10), dim)
    many = replace(divergence, slices=replace(divergence.slices, count=2**15, directions="auto"))
    covered, pessimism = coverage(divergence, x, y, many(x, y, **weights, rng=1000), **weights)
    assert covered >= 0.95
    assert pessimism < 1.5


def test_max_sliced():
    x, y, _ = weighted_pair(0, (12, 10), dim=5)
    y = (y - y.mean(axis=0)) / y.std(axis=0)
    truth = sw.MaxSliced(slices=2**14, starts=500)(x, y, rng=1000)
    assert coverage(sw.MaxSliced(), x, y, truth)[0] >= 0.95


@pytest.mark.parametrize(
    "divergence", [sw.Sliced(one_sided, 64), sw.Sliced(slices=sw.CustomSlices(64, function=ridge))]
)
def test_slices_that_differ_from_their_opposites_cover_both_sides(divergence):
    x, y, _ = weighted_pair(dim=2)
    best = [divergence.estimate(x, y, rng=seed) for seed in range(5)]
    independent = replace(divergence, slices=replace(divergence.slices, directions="iid"))
    limit = power_mean([independent.estimate(x, y, rng=seed).error for seed in range(5)], 2)
    assert power_mean([found.error for found in best], 2) < 1.5 * limit
