"""Each row of docs/conventions.md, against the library that it names."""

import numpy as np
import ot
import pytest
import torch
from geomloss import SamplesLoss
from scipy import stats

import slicewise as sw

RNG = np.random.default_rng(0)
x, y = RNG.standard_normal((40, 3)), RNG.standard_normal((30, 3)) + 0.5
a, b = RNG.dirichlet(np.ones(40)), RNG.dirichlet(np.ones(30))
u, v, lines = x[:, 0], y[:, 0], sw.directions(20, 3, rng=0)
WEIGHTS = {"x_weights": a, "y_weights": b}


def same(value, rel=1e-9):
    return pytest.approx(float(value), rel=rel)


@pytest.mark.parametrize("p", [1, 2, 3])
def test_pot(p):
    ours = sw.sliced_wasserstein(x, y, p=p, slices=lines, **WEIGHTS)
    assert ours == same(ot.sliced_wasserstein_distance(x, y, a, b, p=p, projections=lines.T))
    found = sw.Sliced(sw.Wasserstein(p), lines).estimate(x, y, **WEIGHTS)
    theirs = ot.max_sliced_wasserstein_distance(x, y, a, b, p=p, projections=lines.T)
    assert found.slice_values.max() == same(theirs)
    assert sw.max_sliced_wasserstein(x, y, p=p, rng=0, **WEIGHTS) >= theirs
    assert sw.sliced_wasserstein(u, v, p=p, **WEIGHTS) ** p == same(
        ot.wasserstein_1d(u, v, a, b, p)
    )


@pytest.mark.parametrize(
    ("name", "kernel"),
    [("energy", sw.Energy()), ("gaussian", sw.Gaussian(0.7)), ("laplacian", sw.Laplace(0.7))],
)
def test_geomloss(name, kernel):
    theirs = SamplesLoss(name, blur=0.7)(*map(torch.from_numpy, (a, x, b, y)))
    # GeomLoss takes distances under 1e-4 as 1e-4, also from a point to itself.
    assert sw.squared_mmd(x, y, kernel=kernel, **WEIGHTS) / 2 == same(theirs, rel=1e-4)


def test_dcor():
    import dcor  # It compiles for a long time, which every worker would do if it stood above.

    assert sw.energy_distance(x, y) == same(dcor.energy_distance(x, y))
    theirs = dcor.energy_distance(x, y, estimation_stat="u_statistic")
    assert sw.energy_distance(x, y, unbiased=True) == same(theirs)
    theirs = dcor.energy_distance(x, y, exponent=0.5)
    assert sw.squared_mmd(x, y, kernel=sw.Riesz(0.5)) == same(theirs)
    theirs = dcor.homogeneity.energy_test_statistic(x, y)
    assert sw.energy_distance(x, y) * 40 * 30 / (40 + 30) == same(theirs)


def test_scipy():
    assert sw.energy_distance(u, v, **WEIGHTS) ** 0.5 == same(stats.energy_distance(u, v, a, b))
    theirs = stats.wasserstein_distance(u, v, a, b)
    assert sw.sliced_wasserstein(u, v, p=1, **WEIGHTS) == same(theirs)
