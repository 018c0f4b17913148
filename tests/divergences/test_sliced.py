"""Values of sliced divergences."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import slicewise as sw
from slicewise.divergences import projector
from slicewise.slices import RULES
from tests.divergences.on_slices import (
    FAMILIES,
    METRICS,
    X,
    Y,
    distances,
    power_mean,
    weighted_pair,
)

seeds, sizes = st.integers(0, 2**16), st.integers(1, 12)
metrics, families = (st.sampled_from(list(cases.values())) for cases in (METRICS, FAMILIES))


def test_known_values():
    assert_allclose(sw.sliced_wasserstein(X, Y, p=1, slices=np.eye(2)), 1.125)
    assert_allclose(sw.sliced_wasserstein(X, Y, slices=np.eye(2)), 1.307032, atol=1e-6)
    assert_allclose(sw.sliced_wasserstein(X, Y, slices=4096, rng=0), 1.226447, atol=1e-6)


@pytest.mark.parametrize("call", [sw.sliced_wasserstein, sw.max_sliced_wasserstein])
def test_known_values_on_the_line(call):
    assert_allclose([call([0], [3], p=p) for p in (1, 2, 7.5)], 3)
    assert_allclose(call([0, 1], [0, 1, 2], p=1), 0.5)
    assert_allclose(call([1, 0], [0], p=1, x_weights=[0.9, 0.1]), 0.9)
    assert_allclose(call([0, 1], [0], p=1, x_weights=[0.1, 0.9]), 0.9)


@pytest.mark.parametrize("slices", [sw.Linear(), sw.Linear(7), sw.Linear(256, "iid")], ids=repr)
def test_a_shift_is_measured_exactly_by_any_slices(slices):
    x = np.random.default_rng(0).exponential(size=(50, 100))
    assert_allclose(sw.sliced_wasserstein(x, x + 3 * np.eye(100)[7], slices=slices), 0.3, rtol=1e-9)


@pytest.mark.parametrize("p", [1, 2, 3])
@pytest.mark.parametrize("counts", [(60, 60), (300, 170), (9000, 9000), (9000, 7001)])
def test_equals_pot_on_the_same_directions(p, counts):
    import ot

    x, y, weights = weighted_pair(p, counts, dim=5)
    directions = sw.directions(6, 5, rng=0)
    for given_weights in {}, weights:
        normalised = (w / w.sum() for w in given_weights.values())
        truth = ot.sliced_wasserstein_distance(x, y, *normalised, p=p, projections=directions.T)
        found = sw.sliced_wasserstein(x, y, p=p, slices=directions, **given_weights)
        assert_allclose(found, truth, rtol=1e-9)


@pytest.mark.parametrize("family", FAMILIES.values(), ids=FAMILIES)
@pytest.mark.parametrize("metric", [sw.Wasserstein(3), sw.Cramer(1.5), sw.L2(0.3)], ids=repr)
def test_any_metric_family_and_order(metric, family):
    x, y, weights = weighted_pair()
    family = replace(family, directions=family.draw(3, np.random.default_rng(0)))
    truth = distances(metric, family, x, y, **weights)
    for order in None, 1, 5.5:
        found = sw.Sliced(metric, family, order=order).estimate(x, y, **weights)
        assert_allclose(found.value, power_mean(truth, order or getattr(metric, "p", 2)))
        assert_allclose(found.slice_values, truth)
        assert_array_equal(found.best_slice, family.directions[truth.argmax()])
        assert found.error < 1e-13 * found.value


@pytest.mark.parametrize("rule", RULES)
def test_every_direction_rule_converges(rule):
    assert_allclose(sw.Sliced(slices=sw.Linear(4096, rule))(X, Y, rng=0), 1.226447, rtol=0.01)


@settings(max_examples=60)
@given(metrics, families, seeds, sizes, sizes, sizes)
def test_a_pseudometric_on_shared_slices(metric, family, seed, n, m, k):
    rng, divergence = np.random.default_rng(seed), sw.Sliced(metric, family)
    x, y, z = ((rng.normal(size=(size, 3)), 0.1 + rng.random(size)) for size in (n, m, k))

    def apart(first, second):
        return divergence(first[0], second[0], x_weights=first[1], y_weights=second[1], rng=seed)

    direct, order = apart(x, y), rng.permutation(n)
    assert_allclose(apart(y, x), direct, rtol=1e-9)
    assert_allclose(apart((x[0][order], x[1][order]), y), direct, rtol=1e-9)
    assert direct <= (apart(x, z) + apart(z, y)) * (1 + 1e-9)


@settings(max_examples=40)
@given(metrics, seeds, st.sampled_from([0.7, 1e3, 1e6]))
def test_linear_slices_ignore_translation(metric, seed, offset):
    x, y, weights = weighted_pair(seed)
    divergence = sw.Sliced(metric, 6)
    moved = divergence(x + offset, y + offset, **weights, rng=seed)
    # Moving multiplies each wave of the transform by a phase, so it too is invariant.
    assert_allclose(moved, divergence(x, y, **weights, rng=seed), rtol=1e-8 + metric.precision)


@pytest.mark.parametrize("kind", [sw.Sliced, sw.MaxSliced])
def test_batch_axes_broadcast(kind):
    rng, divergence = np.random.default_rng(0), kind(slices=8)
    x, y, weights = rng.normal(size=(2, 1, 9, 3)), rng.normal(size=(3, 7, 3)), rng.random((3, 9))
    found = divergence.estimate(x, y, x_weights=weights, rng=1)
    assert found.slice_values.shape == (2, 3, 8)
    assert_array_equal(divergence(x, y, x_weights=weights, rng=1), found.value)
    for i, j in np.ndindex(2, 3):
        alone = divergence.estimate(x[i, 0], y[j], x_weights=weights[j], rng=1)
        assert (alone.value, alone.error) == (found.value[i, j], found.error[i, j])
        assert_array_equal(alone.best_slice, found.best_slice[i, j])


@pytest.mark.parametrize("family", [*FAMILIES.values(), sw.Linear(2)], ids=[*FAMILIES, "few"])
@pytest.mark.parametrize("metric", [sw.Wasserstein(2), sw.Cramer(3)], ids=repr)
def test_between_groups_equals_each_pair(metric, family, monkeypatch):
    monkeypatch.setattr(projector, "ROUND_VALUES", 1)
    x, y, weights = weighted_pair()
    groups, masses = (
        [x, y, x[:7] * 2],
        [None, weights["y_weights"] / weights["y_weights"].sum(), None],
    )
    divergence, pairs = sw.Sliced(metric, family), np.array([[0, 1], [2, 1], [0, 2], [1, 1]])
    found = divergence.between_groups(groups, masses, pairs, np.random.default_rng(3))
    for value, (i, j) in zip(found, pairs, strict=True):
        truth = divergence(groups[i], groups[j], x_weights=masses[i], y_weights=masses[j], rng=3)
        assert_allclose(value, truth)


@pytest.mark.parametrize("counts", [(700, 600), (40_000, 30_000)])
def test_one_seed_gives_one_result_on_any_threads(counts, monkeypatch):
    x, y, weights = weighted_pair(0, counts, dim=16)
    divergence = sw.Sliced(slices=200_000 // counts[0] + 3)

    def run(_=None):
        found = divergence.gradients(x, y, **weights, rng=5)
        return np.concatenate([[divergence(x, y, rng=5)], found.x.ravel(), found.y_weights])

    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(run, range(2)))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert_array_equal(results, [run()] * 2)


@pytest.mark.parametrize("dim", [3, 16])
def test_default_slices_have_a_third_of_the_error_of_independent_ones(dim):
    x, y, _ = weighted_pair(0, (100, 100), dim)
    y *= np.linspace(0.5, 2, dim)
    squares = sw.Sliced(slices=sw.directions(20_000, dim, rng=0)).estimate(x, y).slice_values ** 2
    truth = np.sqrt(squares.mean())
    errors = [sw.sliced_wasserstein(x, y, rng=seed) - truth for seed in range(30)]
    assert power_mean(errors, 2) < squares.std() / np.sqrt(256) / (2 * truth) / 3


@pytest.mark.parametrize("far", [-1e9, 1e9])
def test_a_far_row_without_weight_leaves_the_other_gradients_alone(far):
    rng = np.random.default_rng(0)
    x, y, weights = rng.normal(size=(30, 3)), rng.normal(size=(20, 3)), rng.random(30)
    plain = sw.Sliced().gradients(x, y, x_weights=weights, rng=0)
    padded = sw.Sliced().gradients(np.r_[x, [[far] * 3]], y, x_weights=np.r_[weights, 0], rng=0)
    np.testing.assert_allclose(padded.x_weights[:-1], plain.x_weights, rtol=1e-5)
