"""What every rule promises: shape, unit rows, no bias, seeds and refusals."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import betainc

from slicewise._core.errors import InputError
from slicewise.slices import RULES, directions, random_rotation, sobol_uniforms
from slicewise.slices.rotations import rotated
from slicewise.slices.sequences import first_primes, halton_points

quick = settings(derandomize=True, deadline=None, max_examples=40, database=None)


def assert_unit_rows(rows, count, dim):
    assert rows.shape == (count, dim)
    assert rows.dtype == np.float64
    assert rows.flags.c_contiguous
    np.testing.assert_allclose(np.linalg.norm(rows, axis=1), 1, rtol=0, atol=1e-12)


@pytest.mark.parametrize("rule", RULES)
@quick
@given(count=st.integers(1, 700), dim=st.integers(1, 70), seed=st.integers(0, 2**32))
def test_any_size_gives_unit_rows_that_the_seed_fixes(rule, count, dim, seed):
    dim = 1 + dim % 4 if rule == "design" else dim
    rows = directions(count, dim, rule=rule, rng=seed)
    assert_unit_rows(rows, count, dim)
    np.testing.assert_array_equal(rows, directions(count, dim, rule=rule, rng=seed))


@pytest.mark.parametrize("rule", [rule for rule in RULES if rule != "design"])
@pytest.mark.parametrize(("count", "dim"), [(1, 1), (1, 3072), (40, 784), (301, 300), (20_000, 3)])
def test_extreme_shapes(rule, count, dim):
    assert_unit_rows(directions(count, dim, rule=rule, rng=0), count, dim)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(("count", "dim"), [(2, 1), (2, 3), (7, 3)])
def test_each_row_is_uniform(rule, count, dim):
    rng, draws = np.random.default_rng(0), 300
    rows = np.array([directions(count, dim, rule=rule, rng=rng) for _ in range(draws)])
    # Each coordinate is uniform on [−1, 1] in three dimensions, and ±1 in one.
    levels = np.linspace(-0.9, 0.9, 10)
    expected = (levels + 1) / 2 if dim == 3 else 0.5
    # By the Dvoretzky–Kiefer–Wolfowitz bound, a uniform coordinate fails once in 10⁵.
    bound = np.sqrt(np.log(2e5) / (2 * draws))
    assert np.abs((rows[..., None] < levels).mean(axis=0) - expected).max() < bound


@pytest.mark.parametrize(("count", "dim"), [(64, 16), (3, 100), (100, 100), (110, 100)])
def test_means_of_one_row_are_unbiased_in_higher_dimension(count, dim):
    rng, draws = np.random.default_rng(0), 300
    ends = np.array([directions(count, dim, rng=rng)[[0, -1]] for _ in range(draws)])
    # Means of fourth powers are too skewed for a normal bound, and those of ranks are not.
    ranks = betainc(0.5, (dim - 1) / 2, ends**2)
    for values, mean in [(ends, 0), (ends**2, 1 / dim), (ranks, 1 / 2), (ranks**2, 1 / 3)]:
        assert (np.abs(values.mean(axis=0) - mean) < 5 * values.std() / np.sqrt(draws)).all()


@pytest.mark.parametrize("dim", [1, 2, 16, 96, 97, 200])
def test_rotations_are_orthogonal(dim):
    rotation = random_rotation(dim, 0)
    np.testing.assert_allclose(rotation @ rotation.T, np.eye(dim), rtol=0, atol=1e-12)


@pytest.mark.parametrize("shape", [(3, 100), (100, 3), (60, 61)])
def test_rotating_keeps_inner_products(shape):
    points = directions(*shape, rule="iid", rng=0)
    turned = rotated(points, np.random.default_rng(1))
    np.testing.assert_allclose(turned @ turned.T, points @ points.T, rtol=0, atol=1e-12)


@pytest.mark.parametrize("rule", RULES)
def test_generators_advance_and_results_are_the_callers_own(rule):
    rng = np.random.default_rng(0)
    first = directions(64, 3, rule=rule, rng=rng)
    assert not np.allclose(first, directions(64, 3, rule=rule, rng=rng))
    kept = first.copy()
    first[:] = 0
    np.testing.assert_array_equal(kept, directions(64, 3, rule=rule, rng=0))


def test_a_new_process_agrees_and_auto_needs_no_scipy():
    sizes = [(256, 3), (1000, 3), (100, 16), (900, 100), (10, 784)]
    script = (
        "import sys; from slicewise.slices import directions\n"
        f"print([directions(*size, rng=0)[-1, -1].item() for size in {sizes}])\n"
        "assert 'scipy.stats' not in sys.modules"
    )
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert run.stdout.strip() == str([directions(*size, rng=0)[-1, -1].item() for size in sizes])


def test_sobol_uniforms_fill_every_stratum_of_the_open_interval():
    points = sobol_uniforms(64, 20, 0)
    assert (np.sort((points * 64).astype(int), axis=0) == np.arange(64)[:, None]).all()
    assert points.min() > 0
    np.testing.assert_array_equal(sobol_uniforms(50, 20, 0), points[:50])


def test_halton_points_fill_every_stratum():
    points = halton_points(125, 4, np.random.default_rng(0))
    for column, strata in zip(points.T, [64, 81, 125, 49], strict=True):
        assert sorted((column[:strata] * strata).astype(int)) == list(range(strata))


def test_primes():
    assert first_primes(1).tolist() == [2]
    assert first_primes(6).tolist() == [2, 3, 5, 7, 11, 13]
    assert first_primes(1000)[-1] == 7919


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"count": 0}, "count must be a whole number"),
        ({"count": 2.5}, "count must be a whole number"),
        ({"count": True}, "count must be a whole number"),
        ({"dim": -1}, "dim must be a whole number"),
        ({"dim": "3"}, "dim must be a whole number"),
        ({"count": 10**12}, "count × dim is .* over the limit of 67,108,864"),
        ({"count": np.int64(2**40), "dim": np.int64(2**40)}, "over the limit"),
        ({"rule": "best"}, "rule must be one of 'auto', 'iid'"),
        ({"rule": "design", "dim": 5}, "at most 4 dimensions, not 5"),
        ({"rule": "sobol", "dim": 30_000}, "over the limit of 21,201"),
        ({"rng": -1}, "rng must be"),
        ({"rng": "seed"}, "rng must be"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        directions(**{"count": 8, "dim": 3, **arguments})
