"""Flows that nobody tuned."""

from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

import slicewise as sw
from examples import paper
from slicewise.flows.pairing import partners
from tests.flows.judge import ENERGY, blobs, share_left, w2


@pytest.mark.parametrize("name", paper.TARGETS)
def test_the_papers_targets_are_reached_at_any_scale_and_offset(name):
    x, y = paper.in_the_plane(name, 500)(0)
    first = w2(x, y)
    for scale, offset in [(1, 0), (1e-6, 0), (1e6, 0), (1, 1e6)]:
        found = sw.flow(scale * x + offset, scale * y + offset, snapshots=[200], rng=0)
        # The flow itself gets there, before any landing.
        for state in (found.trajectory - offset) / scale:
            assert w2(state, y) < 0.05 * first
            assert cdist(y, state).min(axis=1).max() < 0.1


@pytest.mark.parametrize(("count", "rows"), [(40, 400), (400, 40)])
def test_unequal_sizes_end_closer_than_a_fresh_sample(count, rows):
    x, y = blobs(count, rows)
    fresh = np.random.default_rng(1).choice(y, count)
    assert w2(sw.flow(x, y, rng=0).particles, y) < 0.8 * w2(fresh, y)


def test_a_large_target_is_sampled_with_its_weights():
    rng = np.random.default_rng(0)
    y = rng.normal(size=(20_000, 3))
    weights = np.exp(y[:, 0] + y[:, 1])
    found = sw.flow(rng.random((100, 3)), y, target_weights=weights, steps=40, rng=0).particles
    np.testing.assert_allclose(found.mean(axis=0), np.average(y, 0, weights), atol=1e-9)
    np.testing.assert_allclose(np.cov(found.T), np.cov(y.T, aweights=weights), atol=0.1)


def test_equal_sizes_land_on_rows_of_their_own_by_a_short_way():
    x, y = blobs(200, dim=16)
    found = sw.flow(x, y, rng=0).particles
    assert w2(found, y) == 0
    assert np.linalg.norm(found - x) / np.sqrt(len(x)) < 1.1 * w2(x, y)


def test_whole_numbers_come_out_whole():
    rng = np.random.default_rng(0)
    y = rng.integers(5, size=(50, 3))
    found = sw.flow(rng.normal(size=(100, 3)), y, rng=0).particles
    np.testing.assert_array_equal(np.sort(found, axis=0), np.sort(y, axis=0).repeat(2, axis=0))


@settings(max_examples=40)
@given(st.integers(1, 70), st.integers(1, 4), st.integers(1, 6), st.integers(0, 99))
def test_partners_are_a_permutation_that_more_trees_only_shorten(count, dim, levels, seed):
    x, y = np.random.default_rng(seed).integers(levels, size=(2, count, dim)).astype(float)
    one, many = (partners(x, y, trees, np.random.default_rng(seed)) for trees in (1, 5))
    assert sorted(one) == sorted(many) == list(range(count))
    assert np.sum((x - y[many]) ** 2) <= np.sum((x - y[one]) ** 2)


@dataclass(frozen=True)
class MeanGap(sw.Divergence):
    def _estimate(self, samples, rng):
        return sw.Estimate(np.sum((samples.x.mean(0) - samples.y.mean(0)) ** 2), 0.0)

    def _gradients(self, samples, rng, wanted):
        gap = samples.x.mean(0) - samples.y.mean(0)
        return sw.Gradients(gap @ gap, np.tile(2 * gap / len(samples.x), (len(samples.x), 1)), None)


def test_a_users_own_divergence():
    x, y = blobs()
    found = sw.flow(x, y, divergence=MeanGap(), rng=0)
    np.testing.assert_allclose(found.particles.mean(0), y.mean(0), atol=1e-3)


DIVERGENCES = {
    "energy": ENERGY,
    "unbiased": sw.SquaredMMD("energy", unbiased=True),
    "gaussian": sw.SquaredMMD(),
    "narrow gaussian": sw.SquaredMMD(sw.Gaussian(0.05)),
    "laplace": sw.SquaredMMD("laplace"),
    "cramer-wold": sw.SquaredMMD("cramer_wold"),
    "smoothed cumulative": sw.SquaredMMD("smoothed_cumulative"),
    "sliced kernel": sw.SquaredMMD(sw.SlicedKernel(slices=8)),
    "W2": sw.Sliced(slices=8),
    "W1, fixed": sw.Sliced(sw.Wasserstein(1), sw.directions(16, 2, rng=0)),
    "narrow L2": sw.Sliced(sw.L2(0.05), 4),
    "circular": sw.Sliced(slices=sw.Circular(8)),
    "polynomial": sw.Sliced(slices=sw.Polynomial(8)),
    "max-sliced": sw.MaxSliced(slices=8, starts=1, steps=2),
}


@pytest.mark.parametrize("name", DIVERGENCES)
def test_every_divergence_gets_near(name):
    x, y = blobs()
    found = sw.flow(x, y, divergence=DIVERGENCES[name], steps=120, rng=0)
    assert share_left(found, x, y) < 0.25
    assert found.losses[-1] < 0.25 * found.losses[0]


def test_annealing_is_what_lets_a_narrow_kernel_arrive():
    x, y = blobs()
    plain = sw.Momentum(anneal=False)
    found = sw.flow(x, y, divergence=DIVERGENCES["narrow gaussian"], scheme=plain, steps=120, rng=0)
    assert share_left(found, x, y) > 0.5


@pytest.mark.parametrize("name", ["energy", "unbiased", "narrow gaussian", "W1, fixed"])
@pytest.mark.parametrize("rows", [30, 300])
def test_the_losses_are_the_divergence_of_the_trajectory(name, rows):
    (x, y), divergence = blobs(30, rows), DIVERGENCES[name]
    weights = {"x_weights": np.arange(1, 31), "y_weights": 1 + np.arange(rows) % 4}
    found = sw.flow(
        x,
        y,
        divergence=divergence,
        steps=20,
        snapshots=21,
        rng=0,
        x_weights=weights["x_weights"],
        target_weights=weights["y_weights"],
    )
    truth = [divergence(state, y, **weights) for state in found.trajectory]
    np.testing.assert_allclose(found.losses, truth, rtol=1e-2, atol=1e-12)


def test_the_losses_against_a_target_too_large_to_sum_exactly():
    x, y = blobs(30, 12_000, dim=5)
    found = sw.flow(x, y, divergence=ENERGY, steps=40, snapshots=[20], rng=0)
    truth = [sw.energy_distance(state, y, tol=0) for state in found.trajectory]
    np.testing.assert_allclose(found.losses[found.trajectory_steps], truth, rtol=0.1)


def test_too_few_slices_do_no_harm():
    x, y = blobs(20, dim=500)
    assert share_left(sw.flow(x, y, divergence=sw.Sliced(slices=8), steps=50, rng=0), x, y) < 1


@pytest.mark.parametrize("divergence", [None, ENERGY, sw.SquaredMMD()])
def test_a_start_on_the_target_stays_and_one_beside_it_is_not_thrown_off(divergence):
    _, y = blobs()
    found = sw.flow(y.copy(), y, divergence=divergence, rng=0)
    assert (found.stop, found.losses.max()) == ("settled", 0)
    np.testing.assert_array_equal(found.particles, y)
    found = sw.flow(y + 1e-4, y, divergence=divergence, steps=30, snapshots=31, rng=0)
    assert np.abs(found.trajectory - y).max() < 1e-2


def test_a_kernel_name_stands_for_its_squared_mmd():
    x, y = np.random.default_rng(0).normal(size=(2, 30, 2))
    named, built = (
        sw.flow(x, y, divergence=one, steps=3, rng=0) for one in ("energy", sw.SquaredMMD("energy"))
    )
    np.testing.assert_array_equal(named.particles, built.particles)
