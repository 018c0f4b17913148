"""The search for the best slice."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import slicewise as sw
from tests.divergences.on_slices import FAMILIES, METRICS, distances, weighted_pair


def planted(count=1500, dim=100):
    """Return two samples of one law, and a direction."""
    rng = np.random.default_rng(0)
    return *rng.normal(size=(2, count, dim)), sw.directions(1, dim, rng=rng)[0]


def on_slice(metric, direction, x, y):
    return sw.Sliced(metric, direction[None])(x, y)


def test_a_sample_against_its_own_shift():
    x, _, direction = planted(100)
    assert_allclose(sw.max_sliced_wasserstein(x, x + 3 * np.eye(100)[7], rng=0), 3)
    assert_allclose(sw.max_sliced_wasserstein(x**3, x**3 + 3 * direction, p=1, rng=0), 3)


@pytest.mark.parametrize("name", ["W1", "W2", "Cramer2", "L2"])
def test_finds_a_planted_shift(name):
    x, y, direction = planted()
    y += 3 * direction
    found = sw.MaxSliced(METRICS[name]).estimate(x, y, rng=0)
    assert found.value >= 0.99 * on_slice(METRICS[name], direction, x, y)
    # Densities that barely overlap gain little from more distance, so L2 trades it for noise.
    assert abs(found.best_slice @ direction) > (0.8 if name == "L2" else 0.95)


@pytest.mark.parametrize("factor", [0.3, 2])
@pytest.mark.parametrize("name", ["W2", "Cramer2"])
def test_finds_a_planted_change_of_variance(name, factor):
    x, y, direction = planted()
    y += (factor - 1) * np.outer(y @ direction, direction)
    found = sw.MaxSliced(METRICS[name]).estimate(x, y, rng=0)
    assert found.value >= 0.99 * on_slice(METRICS[name], direction, x, y)
    assert abs(found.best_slice @ direction) > 0.9


def test_finds_a_change_of_shape_that_two_moments_miss():
    x, y, direction = planted(dim=10)
    y += np.outer(np.sign(y @ direction) - y @ direction, direction)
    assert abs(sw.MaxSliced().estimate(x, y, rng=0).best_slice @ direction) > 0.99


def ranges(u, v, *_):
    return abs(u.mean() - v.mean()) + abs(u.std() - v.std())


CASES = {name: (metric, sw.Linear(32)) for name, metric in METRICS.items()}
CASES |= {name: (sw.Wasserstein(), replace(family, count=32)) for name, family in FAMILIES.items()}
CASES["function"] = ranges, sw.Linear(32)


@pytest.mark.parametrize(("metric", "family"), CASES.values(), ids=CASES)
def test_beats_many_random_slices_and_returns_its_own(metric, family):
    x, y, weights = weighted_pair()
    found = sw.MaxSliced(metric, family, starts=3).estimate(x, y, **weights, rng=0)
    sampled = replace(family, count=256).draw(3, np.random.default_rng(1))
    many = replace(family, count=256, directions=sampled)
    assert found.value >= sw.MaxSliced(metric, many)(x, y, **weights)
    own = replace(family, count=1, directions=found.best_slice[None])
    assert_allclose(sw.Sliced(metric, own)(x, y, **weights), found.value)
    assert_allclose(np.linalg.norm(found.best_slice), 1)


def test_given_directions_are_the_only_candidates():
    x, y, _ = weighted_pair()
    family = sw.Linear(directions=np.eye(3))
    truth = distances(sw.Wasserstein(), family, x, y)
    assert_allclose(sw.max_sliced_wasserstein(x, y, slices=family), truth.max())


@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_the_search_has_no_unit(unit):
    x, y, _ = weighted_pair(0, (30, 20), dim=6)
    found = sw.MaxSliced().estimate(x, y, rng=0)
    scaled = sw.max_sliced_wasserstein(unit * x, unit * y, rng=0)
    assert_allclose(scaled / unit, found.value, rtol=1e-4)


@pytest.mark.parametrize("seed", range(12))
def test_the_gradient_does_not_turn_with_the_slice(seed):
    """Turning both samples changes nothing, which one matching's gradient at a kink would deny."""
    x, y = np.random.default_rng(seed).normal(size=(2, 12, 3))
    found = sw.MaxSliced().gradients(x, y, rng=0)
    torque = x.T @ found.x + y.T @ found.y
    assert np.abs(torque - torque.T).max() < 3e-3 * found.value
