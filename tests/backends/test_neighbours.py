from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import slicewise as sw
from slicewise._backends.cpu.neighbours import Cells, Frame, near_share
from slicewise._backends.primitives import near_sums, pair_sums
from slicewise._backends.torch import pairs
from slicewise._core.devices import to_host
from slicewise.kernels.formula import Split
from tests.sums.samples import normal

SHAPES = {
    "round": lambda x: x,
    "flat": lambda x: x * (np.arange(x.shape[1]) == 0),
    "ties": lambda x: np.round(2 * x) / 4,
    "far away": lambda x: x + 1e9,
    "heavy tails": lambda x: x**5,
    "one place": np.zeros_like,
}


@pytest.fixture
def cells(place, monkeypatch):
    # Or else these few targets would be one run, which is near every source.
    monkeypatch.setattr(pairs, "LEAVES_AT_ONCE", 3)

    def ordered(x, y):
        frame = Frame.of(x[:96])
        return Cells(place(x), frame), Cells(place(y), frame)

    return ordered


@pytest.mark.parametrize("dim", [1, 2, 3, 10])
@pytest.mark.parametrize("shape", SHAPES)
def test_no_pair_within_the_radius_is_missed(shape, dim, cells):
    x, y = SHAPES[shape](normal(700, dim)), SHAPES[shape](normal(301, dim, seed=1))
    radius, weights = 0.25 * dim, normal(700, 2, seed=2)
    counter = sw.Radial(lambda r: 1.0 * (r <= radius)).formula()
    sums = near_sums(counter, *cells(x, y), weights, radius)
    assert_allclose(sums, (cdist(y, x) <= radius) @ weights, atol=1e-11)


@pytest.mark.parametrize("gradient", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("dim", [2, 6])
def test_a_near_field_equals_the_sum_over_all_pairs(dim, dtype, gradient, cells):
    x, y = (normal(count, dim, seed=count).astype(dtype) for count in (2000, 1700))
    radius, weights = 0.2 * dim, normal(2000, 2)
    formula = replace(sw.Laplace(1.0).formula(), split=Split(radius, (0.1,), near=True))
    sums = near_sums(formula, *cells(x, y), weights, radius, gradient=gradient)
    truth = pair_sums(formula, x, y, weights, gradient=gradient)
    assert_allclose(to_host(sums), truth, atol=1e3 * np.finfo(dtype).eps)


@pytest.mark.parametrize("dim", [1, 2, 3, 20])
def test_far_pairs_are_skipped(dim, cells):
    x = normal(20_000, dim) * 0.5 ** np.arange(dim)
    sources, targets = cells(x, x)
    assert_array_equal(np.sort(sources.order), np.arange(len(x)))
    assert near_share(sources, targets, 0.01) < 0.1
    assert near_share(sources, targets, 100.0) == 1


@pytest.mark.parametrize("dim", [2, 4, 50])
def test_a_frame_never_lengthens_a_distance(dim):
    x = normal(96, dim) ** 3
    projected = Frame.of(x).project(x).T
    assert (cdist(projected, projected) <= cdist(x, x) * (1 + 1e-12)).all()
