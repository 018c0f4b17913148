"""Slice families. Their values and derivatives are tested through the divergences."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import slicewise as sw
from slicewise.slices import RULES
from slicewise.slices.rules import is_tight
from tests.divergences.on_slices import FAMILIES, X, Y, slice_values


@pytest.mark.parametrize(
    "family",
    [*FAMILIES.values(), sw.Polynomial(6, 1), sw.Polynomial(6, 5)],
    ids=lambda family: type(family).__name__,
)
def test_values_and_both_derivatives(family):
    rng = np.random.default_rng(0)
    points, slopes = rng.normal(size=(5, 3)), rng.normal(size=(6, 5))
    family = family.fitted(points)
    parameters, values = family.draw(3, rng), np.empty((6, 5))
    family.project(points, parameters, values)
    assert_allclose(values.T, slice_values(family, points, parameters))
    move, turn = 1e-6 * rng.normal(size=points.shape), 1e-6 * rng.normal(size=parameters.shape)
    above, below = (slice_values(family, points + s * move, parameters + s * turn) for s in (1, -1))
    change = np.vdot(family.pull_back_to_points(points, parameters, slopes), move)
    change += np.vdot(family.pull_back_to_parameters(points, parameters, slopes), turn)
    assert_allclose(change, np.vdot(slopes, (above - below).T) / 2, rtol=1e-6)


def test_circular_slices_keep_their_digits_at_the_centre():
    divergence = sw.Sliced(slices=sw.Circular(radius=1e4, directions=[[0.6, 0.8]]))
    found = divergence.gradients([[6000, 8000]], [[6000, 8000 + 2**-20]])
    assert found.value == 2**-20
    assert not found.x.any()


def test_families_are_values():
    rows = np.eye(2)
    family = sw.Linear(directions=rows)
    rows[0] = 5
    assert {pickle.loads(pickle.dumps(family))} == {sw.Linear(2, np.eye(2))}
    assert family != sw.Linear(directions=rows)
    assert sw.Sliced(slices=8) == sw.Sliced(sw.Wasserstein(2), sw.Linear(8))
    assert sw.Linear(8) != sw.Circular(8)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(("count", "dim"), [(2, 3), (3, 3), (7, 2), (100, 4), (48, 16), (70, 40)])
def test_which_sets_are_tight(rule, count, dim):
    if rule != "design" or dim <= 4:
        rows = sw.directions(count, dim, rule=rule, rng=0)
        tight = np.allclose(rows.T @ rows * dim / count, np.eye(dim), atol=1e-5)
        assert tight == is_tight(count, dim, rule)


class Broken(sw.Linear):
    def project(self, points, parameters, out):
        out[:] = np.nan


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: sw.Linear(0), "count must be"),
        (lambda: sw.Linear(8, "sobel"), "directions must be one of"),
        (lambda: sw.Linear(8, np.eye(2)), "count is 8, but directions has 2"),
        (lambda: sw.Linear(directions=[1, 0]), "one row a slice"),
        (lambda: sw.Linear, r"Linear\(...\)"),
        (lambda: sw.Circular(radius=0), "radius must be"),
        (lambda: sw.Polynomial(degree=2), "degree must be odd"),
        (lambda: sw.Polynomial(degree=999), "rescale the points"),
        (lambda: sw.CustomSlices(function=np.matmul, step=0), "step must be"),
        (lambda: lambda x, theta: theta @ x.T, r"shape \(points, slices\)"),
        (lambda: lambda x, theta: x @ theta.T * np.nan, "NaN or infinity"),
        (Broken, "NaN or infinity"),
    ],
)
def test_bad_slices(build, message):
    with pytest.raises(sw.InputError, match=message):
        sw.sliced_wasserstein(X, Y, slices=build())
