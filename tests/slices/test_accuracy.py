"""How well the rules, and the tables behind them, integrate."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import eval_gegenbauer

from benchmarks.direction_rules import errors, rules_in
from slicewise.slices import directions
from slicewise.slices.energy import distance_slope, energy_gradient
from slicewise.slices.point_sets import table_path, tabled_counts
from slicewise.slices.rotations import unit_rows
from tools.make_direction_tables import design_degree, distance_energy, wanted_sets


def quadratic_error(rows):
    """Return the largest error in the mean of dim·⟨x, ξ⟩², which is 1, over unit x."""
    count, dim = rows.shape
    return np.abs(np.linalg.eigvalsh(rows.T @ rows * dim / count) - 1).max()


def test_the_shipped_tables_are_those_that_the_tool_makes():
    paths = table_path("design", 3).parent.iterdir()
    tables = [(rule, int(dim)) for rule, dim in (path.stem.split("_") for path in paths)]
    shipped = {(rule, count, dim) for rule, dim in tables for count in tabled_counts(rule, dim)}
    assert shipped == set(wanted_sets())


@pytest.mark.parametrize("dim", [3, 4])
def test_every_tabled_design_is_exact_to_its_degree(dim):
    targets = directions(3, dim, rule="iid", rng=1)
    for count in tabled_counts("design", dim):
        cosines = directions(count, dim, rule="design", rng=0) @ targets.T
        for degree in range(2, design_degree(count, dim) + 1, 2):
            assert np.abs(eval_gegenbauer(degree, dim / 2 - 1, cosines).mean(axis=0)).max() < 1e-12


@pytest.mark.parametrize(
    ("count", "dim", "degree"),
    [(5, 2, 8), (1000, 2, 200), (65, 3, 8), (1001, 3, 8), (12_345, 3, 8), (77, 4, 4)],
)
def test_designs_without_a_table_are_exact_too(count, dim, degree):
    t = directions(count, dim, rule="design", rng=0)[:, 0]
    moment = np.prod([(k + 1) / (k + dim) for k in range(0, degree, 2)])
    assert np.mean(t**degree) == pytest.approx(moment, abs=1e-13)


@pytest.mark.parametrize("rule", ["orthogonal", "distance", "auto"])
@pytest.mark.parametrize(("count", "dim"), [(2, 3), (16, 16), (95, 100), (130, 784)])
def test_few_directions_are_orthonormal(rule, count, dim):
    rows = directions(count, dim, rule=rule, rng=0)
    np.testing.assert_allclose(rows @ rows.T, np.eye(count), rtol=0, atol=1e-12)


@settings(derandomize=True, deadline=None, max_examples=100, database=None)
@given(extra=st.integers(0, 1500), dim=st.integers(2, 130))
def test_distance_points_integrate_quadratics(extra, dim):
    assert quadratic_error(directions(dim + extra, dim, rule="distance", rng=0)) < 1e-3


@pytest.mark.parametrize("dim", [*range(3, 33), 50, 64])
def test_tabled_distance_points_are_tight_and_beat_random_sets(dim):
    for count in tabled_counts("distance", dim):
        rows = directions(count, dim, rule="distance", rng=0)
        assert quadratic_error(rows) < (1e-8 if count >= 4 * dim else 1e-3)
        if count <= 256:
            rivals = (directions(count, dim, rule=rule, rng=0) for rule in ("iid", "orthogonal"))
            assert distance_energy(rows) > max(map(distance_energy, rivals))


def test_kerdock_bases_are_mutually_unbiased():
    rows = directions(512, 64, rng=0)
    assert set(np.abs(rows @ rows.T).round(9).flat) == {0, 1 / 8, 1}


def test_the_energy_gradient_matches_differences():
    count, step = 200, 1e-4
    points, move = (directions(count, 5, rule="iid", rng=seed) for seed in (0, 1))
    ahead, behind = (distance_energy(unit_rows(points + h * move)) for h in (step, -step))
    slope = -2 * np.vdot(energy_gradient(points, distance_slope), move) / count**2
    assert slope == pytest.approx((ahead - behind) / (2 * step), rel=1e-2)


@pytest.mark.parametrize(
    ("count", "dim"),
    [(50, 2), (256, 3), (100, 3), (128, 4), (100, 10), (256, 16), (300, 30), (150, 100), (40, 200)],
)
def test_auto_is_no_worse_than_any_rule(count, dim):
    found = {rule: errors(rule, count, dim, sets=4, targets=256) for rule in rules_in(dim)}
    if "design" in found and dim > 2 and count not in tabled_counts("design", dim):
        # Neither rule wins everywhere here, and the kink's far larger error decides.
        assert found["auto"][2] < found.pop("design")[2]
    # Each error is estimated to about 3%. Tight frames are tight to 1e-8.
    for rule, error in found.items():
        assert (found["auto"] <= 1.15 * error + 1e-8).all(), rule


@pytest.mark.parametrize("dim", [3, 16])
def test_256_directions_have_under_a_third_of_the_error_of_iid(dim):
    assert (errors("auto", 256, dim) < errors("iid", 256, dim) / 3).all()


def test_the_error_of_the_kink_falls_at_the_optimal_rate_on_the_sphere():
    few, many = (errors("distance", count, 3)[2] for count in (40, 1280))
    assert np.log(few / many) / np.log(32) == pytest.approx(1.25, abs=0.05)
