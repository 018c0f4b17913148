"""The first try in the samples' own type, and where it must not stand."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import slicewise as sw


def far_clusters(z):
    return z + 1e5 * np.resize([1, -1], len(z))[:, None]


PAIRS = {
    "ordinary": lambda x, y: (x, y + 0.1),
    "unequal sizes": lambda x, y: (x, y[2:]),
    "offset": lambda x, y: (x + 1e5, y + 1e5),
    "far clusters": lambda x, y: (far_clusters(x), far_clusters(y)),
    "near copies": lambda x, y: (x, x + 1e-6 * y),
    "a shared outlier": lambda x, y: (np.vstack([x, x[:1] + 3e7]), np.vstack([y, x[:1] + 3e7 + 2])),
}


@pytest.mark.parametrize("make", PAIRS.values(), ids=PAIRS)
@pytest.mark.parametrize(("count", "dim"), [(40, 3), (3000, 3), (400, 200)])
@pytest.mark.parametrize("p", [1, 2])
def test_float32_gives_what_its_values_give_in_float64(make, count, dim, p):
    x, y = map(np.float32, make(*np.random.default_rng(0).normal(size=(2, count, dim))))
    divergence = sw.Sliced(sw.Wasserstein(p), 32)
    truth = divergence.gradients(np.float64(x), np.float64(y), rng=0)
    found = divergence.gradients(x, y, rng=0)
    assert_allclose([found.value, divergence(x, y, rng=0)], truth.value, rtol=2e-6)
    # Values that round to a tie may swap their partners.
    assert np.abs(found.x - truth.x).sum() < 1e-3 * np.abs(truth.x).sum()


@pytest.mark.parametrize("p", [1, 1.1])
def test_near_copies_pull_rightly_beside_a_row_that_makes_the_distance(p):
    x, noise = np.random.default_rng(0).normal(size=(2, 100, 40))
    x, y = np.float32(x), np.float32(x + 1e-6 * noise)
    y[0] += 3
    divergence = sw.Sliced(sw.Wasserstein(p), 32)
    found, truth = (divergence.gradients(own, y, rng=0).x for own in (x, np.float64(x)))
    assert np.abs(found - truth).sum() < 1e-3 * np.abs(truth).sum()


def test_shuffled_slices_are_orthonormal_and_average_to_the_sphere():
    dim, rng = 200, np.random.default_rng(0)
    sets = np.array([sw.Linear(64).draw(dim, rng) for _ in range(200)])
    assert_allclose(sets[0] @ sets[0].T, np.eye(64), atol=1e-12)
    uniform = np.abs(sw.directions(2000, dim, rule="iid", rng=rng)).mean()
    for direction in np.eye(dim)[0], np.full(dim, dim**-0.5):
        means = np.abs(sets @ direction).mean(axis=1)
        assert abs(means.mean() - uniform) < 4 * means.std() / np.sqrt(len(sets))
