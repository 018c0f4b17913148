"""Data on which a few targets err far more than the rest, so that random probes miss them."""

import numpy as np
import pytest

import slicewise as sw
from slicewise.sums.approximation import Signs
from slicewise.sums.checking import Check
from slicewise.sums.exact import ExactSums
from slicewise.sums.geometry import gaps_underflow
from slicewise.sums.landmarks import Landmarks
from slicewise.sums.plan import Plan
from slicewise.sums.problem import Problem
from tests import brute_force
from tests.sums.samples import normal

COUNT = 14_000


def student(dim, rng):
    return rng.standard_t(2, (COUNT, dim))


def lognormal(dim, rng):
    return rng.lognormal(size=(COUNT, dim))


def _unequal_groups(groups, rng):
    shares = 1 / np.arange(1, groups + 1) ** 2
    return rng.choice(groups, COUNT, p=shares / shares.sum())


def clusters(dim, rng):
    """Thirty clusters, from most of the points to a dozen, and of widths 0.01 to 1."""
    group = _unequal_groups(30, rng)
    widths, centres = 10 ** rng.uniform(-2, 0, (30, 1)), rng.standard_normal((30, dim))
    return centres[group] + widths[group] * rng.standard_normal((COUNT, dim))


def categories(dim, rng):
    return np.eye(dim)[_unequal_groups(dim, rng)] + 0.02 * rng.standard_normal((COUNT, dim))


def mixed_units(dim, rng):
    return rng.standard_normal((COUNT, dim)) * np.geomspace(1e-3, 1e5, dim)


def rare_cluster(dim, rng):
    x = rng.standard_normal((COUNT, dim))
    x[-20:] = 4 + 0.1 * x[-20:]
    return x


def repeated_row(dim, rng):
    x = rng.standard_normal((COUNT, dim))
    x[: COUNT // 100] = x[0]
    return x


def sorted_curve(dim, rng):
    times = np.sort(rng.random(COUNT))
    waves = np.sin(np.outer(times, 9 * rng.standard_normal(dim)) + np.arange(dim))
    return waves + 0.01 * rng.standard_normal((COUNT, dim))


def uneven_weights(x, rng):
    heavy, sparse = np.ones(COUNT), np.zeros(COUNT)
    heavy[rng.choice(COUNT, 3)] = COUNT
    sparse[rng.choice(COUNT, 20)] = 1
    return {
        "unit": np.ones(COUNT),
        "signed": rng.standard_normal(COUNT),
        "three heavy": heavy,
        "lognormal": rng.lognormal(0, 3, COUNT),
        "twenty non-zero": sparse,
        "one class": 1.0 * (x[:, 0] > np.quantile(x[:, 0], 0.9)),
        "two classes": np.sign(x[:, 0] - np.median(x[:, 0])),
    }


CASES = [
    (student, 30, sw.RationalQuadratic(1.0), 1, 1e-3),
    (student, 3, sw.ThinPlate(), 30, 1e-2),
    (student, 2, sw.Laplace(), 1, 1e-3),
    (lognormal, 5, sw.InverseMultiquadric(), 3, 1e-3),
    (clusters, 16, sw.Gaussian(), 0.6, 1e-3),
    (clusters, 8, sw.RationalQuadratic(1.0), 1, 1e-4),
    (categories, 16, sw.ThinPlate(), 30, 1e-3),
    (categories, 8, sw.Multiquadric(), 0.1, 1e-2),
    (mixed_units, 8, sw.Gaussian(), 0.3, 1e-4),
    (rare_cluster, 5, sw.Gaussian(), 1, 1e-3),
    (repeated_row, 5, sw.Laplace(), 1, 1e-2),
    (repeated_row, 2, sw.Logarithmic(), 1, 1e-2),
    (sorted_curve, 8, sw.Matern(1.5), 0.3, 1e-3),
]


@pytest.mark.parametrize(
    ("draw", "dim", "family", "bandwidth", "tol"),
    CASES,
    ids=[f"{draw.__name__}-{dim}-{type(family).__name__}" for draw, dim, family, *_ in CASES],
)
def test_every_entry_meets_the_contract(draw, dim, family, bandwidth, tol):
    rng = np.random.default_rng(0)
    x = draw(dim, rng).astype(np.float32)
    kernel = family.with_scale(bandwidth * brute_force.median_distance(x))
    weights = uneven_weights(x, rng)
    truths = brute_force.reference(kernel, x, None, np.column_stack(list(weights.values())))
    broken, methods = {}, set()
    for (name, w), truth in zip(weights.items(), truths.T, strict=True):
        sums, report = sw.kernel_sum_with_report(x, None, w, kernel=kernel, tol=tol, rng=0)
        positive = brute_force.nonnegative_columns(kernel, w)
        shares = brute_force.contract_shares(sums, truth, tol, positive)
        broken |= {(name, clause): share for clause, share in shares.items() if not share <= 1}
        methods.add(report.method)
    assert not broken
    assert methods != {"exact"}


@pytest.mark.parametrize("dim", [2, 5])
def test_a_few_targets_in_the_far_tail_keep_their_tiny_sums(dim):
    x, y = normal(8000, dim), normal(8000, dim, seed=1)
    y[::1000] += np.linspace(5, 30, 8)[:, None]
    assert brute_force.checked_sum(x, y, tol=1e-2).method != "exact"


@pytest.mark.parametrize("name", ["gaussian", "laplace"])
def test_the_many_outliers_of_a_large_sample_keep_their_small_sums(name):
    x = np.random.default_rng(0).standard_t(2, (100_000, 5)).astype(np.float32)
    sums, report = sw.kernel_sum_with_report(x, kernel=name, tol=1e-2, rng=0)
    assert report.method != "exact"
    rows = np.argsort(np.linalg.norm(x, axis=1))[-8000::10]
    truth = brute_force.reference(report.kernel, x, x[rows])
    assert brute_force.contract_shares(sums[rows], truth, 1e-2, nonnegative=True)["tenth"] <= 1


def test_small_sums_beside_one_class_hold_for_many_seeds():
    rng = np.random.default_rng(0)
    x, y = (rng.standard_t(2, (count, 5)).astype(np.float32) for count in (60_000, 15_000))
    one_class, kernel = x[x[:, 0] > np.quantile(x[:, 0], 0.9)], sw.RationalQuadratic(1.0, 2.7)
    truth = brute_force.reference(kernel, one_class, y)
    for seed in range(20):
        sums = sw.kernel_sum(one_class, y, kernel=kernel, rng=seed)
        brute_force.assert_contract(sums, truth, 1e-3, nonnegative=True)


def test_wild_estimates_at_outliers_do_not_loosen_the_check():
    x, weights, rng = normal(2000, 3), np.ones((2000, 1)), np.random.default_rng(0)
    problem = Problem(x, x, sw.Energy(), 1e-3)
    plan = Plan(ExactSums(problem), Landmarks.none_yet(problem, softened=True))
    truth = plan.exact(weights)
    errors = np.zeros_like(truth)
    errors[:3], errors[3:60] = 1e6 * truth[:3], 0.1 * truth[3:60]
    check = Check(plan, weights, truth + errors, Signs(doubt=np.abs(errors) + 1e-9), rng)
    verdict = check.verdict(np.inf)
    assert verdict.passed
    assert set(range(60)) <= set(verdict.suspects)


@pytest.mark.parametrize("kernel", [sw.Logarithmic(1.0), sw.Riesz(-0.5), sw.Energy()])
def test_float32_rows_that_differ_only_in_tiny_probabilities(kernel):
    logits = np.random.default_rng(0).normal(size=(1500, 3)) * 40
    x = np.exp(logits - logits.max(axis=1, keepdims=True)).astype(np.float32)
    brute_force.assert_contract(
        sw.kernel_sum(x, kernel=kernel), brute_force.sums(kernel, x, x), 1e-3
    )
    if not kernel.singular:
        found, truth = (
            sw.KernelOperator(own, kernel=kernel).gradient(np.ones(1500))
            for own in (x, np.float64(x))
        )
        assert np.abs(found - truth).sum() < 1e-3 * np.abs(truth).sum()


def test_a_column_of_tiny_numbers_alone_does_not_cost_float32():
    x = np.random.default_rng(0).normal(size=(1500, 3)).astype(np.float32)
    x[:, 0] *= np.float32(1e-33)
    assert not gaps_underflow(x, x[:5])
    assert gaps_underflow(x, x[:5] * np.float32([0, 1, 1]))
