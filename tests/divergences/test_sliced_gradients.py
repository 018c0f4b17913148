"""Gradients of sliced divergences in the points and the weights."""

import tracemalloc
from dataclasses import astuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import slicewise as sw
from slicewise.divergences import projector
from slicewise.divergences.base import Wanted
from slicewise.divergences.samples import Samples
from tests.divergences.on_slices import FAMILIES, METRICS, weighted_pair

every_metric = pytest.mark.parametrize("metric", METRICS.values(), ids=METRICS)


def assert_matches_differences(divergence, x, y, weights, step=1e-6, tolerance=1e-7):
    arguments, rng = {"x": x, "y": y, **weights}, np.random.default_rng(1)
    found = divergence.gradients(**arguments, rng=0)
    assert_allclose(found.value, divergence(**arguments, rng=0), rtol=1e-12)
    for name, value in arguments.items():
        move = rng.normal(size=value.shape)
        above, below = (
            divergence(**arguments | {name: value + s * move}, rng=0) for s in (step, -step)
        )
        slope = np.vdot(getattr(found, name), move)
        assert_allclose(slope, (above - below) / (2 * step), atol=tolerance, err_msg=name)


@every_metric
@pytest.mark.parametrize("family", FAMILIES.values(), ids=FAMILIES)
def test_every_metric_and_family(metric, family):
    assert_matches_differences(sw.Sliced(metric, family), *weighted_pair())


@pytest.mark.parametrize("p", [1, 2, 3])
@pytest.mark.parametrize("sizes", [(8, 8), (8, 6), (1, 5)])
def test_equal_weights(p, sizes):
    x, y, _ = weighted_pair(0, sizes)
    assert_matches_differences(sw.Sliced(sw.Wasserstein(p), 6, order=2.5), x, y, {})


@pytest.mark.parametrize("offset", [0, 100])
def test_the_mean_shift_correction(offset):
    x, y, weights = weighted_pair(1, dim=10)
    assert_matches_differences(sw.Sliced(slices=3), x + offset, y + offset, weights)


def test_max_sliced():
    x, y, weights = weighted_pair()
    assert_matches_differences(sw.MaxSliced(), x, y + 2, weights, step=1e-4, tolerance=1e-2)


@pytest.mark.parametrize("family", FAMILIES.values(), ids=FAMILIES)
@pytest.mark.parametrize("order", [1, 2, 400])
@pytest.mark.parametrize("limits", [["LINE_JOB_VALUES"], ["SHARE_VALUES", "ROUND_VALUES"]])
def test_cutting_the_work_changes_nothing(family, order, limits, monkeypatch):
    x, y, weights = weighted_pair(0, (80, 70))
    divergence = sw.Sliced(slices=family, order=order)
    whole = divergence.gradients(x, y, **weights, rng=0)
    for name in [*limits, "BLOCK_VALUES"]:
        monkeypatch.setattr(projector, name, 1)
    cut = divergence.gradients(x, y, **weights, rng=0)
    for found, truth in zip(astuple(cut), astuple(whole), strict=True):
        assert_allclose(found, truth, atol=1e-10 * np.abs(truth).max())


@pytest.mark.parametrize("count", [2, 8])
def test_one_side_alone(count):
    samples, divergence = Samples(*weighted_pair()[:2]), sw.Sliced(slices=count)
    both, first, second = (
        divergence._gradients(samples, np.random.default_rng(0), wanted)
        for wanted in (Wanted(), Wanted(y=False), Wanted(x=False))
    )
    assert first.y is second.x is None
    assert_array_equal(first.x, both.x)
    assert_array_equal(second.y, both.y)


@every_metric
@pytest.mark.parametrize("kind", [sw.Sliced, sw.MaxSliced])
def test_equal_samples_give_zeros(kind, metric):
    x, _, weights = weighted_pair()
    both = dict.fromkeys(weights, weights["x_weights"])
    for part in astuple(kind(metric).gradients(x, x.copy(), **both)):
        assert_array_equal(part, 0)


@every_metric
def test_the_same_rows_in_another_order_give_finite_gradients(metric):
    x, _, _ = weighted_pair()
    found = sw.Sliced(metric, 6).gradients(x, x[::-1], rng=0)
    assert 0 <= found.value < 1e-7
    assert np.abs(found.x).max() < 10


@pytest.mark.parametrize("name", ["W2", "Cramer2", "L2"])
def test_a_row_without_weight_has_a_gradient_in_its_weight_only(name):
    x, y, weights = weighted_pair()
    weights["x_weights"][2] = 0
    divergence = sw.Sliced(METRICS[name], 6)
    found = divergence.gradients(x, y, **weights, rng=0)
    weights["x_weights"][2] = 1e-7
    assert_array_equal(found.x[2], 0)
    slope = (divergence(x, y, **weights, rng=0) - found.value) / 1e-7
    assert_allclose(found.x_weights[2], slope, atol=1e-6)


def test_memory_does_not_grow_with_the_slices(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    x, y, _ = weighted_pair(0, (20_000, 20_000), dim=4)
    sw.Sliced(slices=2).gradients(x, y)
    tracemalloc.start()
    sw.Sliced(slices=256).gradients(x, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 256 * 40_000 * 8 / 4
