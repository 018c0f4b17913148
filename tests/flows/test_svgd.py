"""Stein variational gradient descent."""

import numpy as np
import pytest
import torch
from scipy.special import expit, softmax

import slicewise as sw
from slicewise.flows.stein import SteinSums
from slicewise.sums.methods import Auto
from tests import brute_force

START = np.random.default_rng(0).normal(size=(150, 2))
MEAN, COVARIANCE = np.array([3.0, -2.0]), np.array([[1, 1.8], [1.8, 4]])


def normal_score(mean=MEAN, covariance=COVARIANCE):
    return lambda x: (mean - x) @ np.linalg.inv(covariance)


def dense_field(kernel, x, scores, rows=slice(None)):
    pull = brute_force.sums(kernel, x, x[rows], scores) / len(x)
    return pull, brute_force.gradients(kernel, x, x[rows], np.ones(len(x))) / len(x)


@pytest.mark.parametrize(
    ("start", "units", "offset"),
    [
        (START, 1, 0),
        (START, 1e-6, 0),
        (START, 1e6, 0),
        (START, [1e-3, 1e5], 0),
        (START, 1, 1e6),
        (0 * START, 1, 0),
        (0 * START, 1, 1e6),
        (0 * START + MEAN, 1, 0),
    ],
    ids=["plain", "narrow", "wide", "units", "far", "identical", "identical, far", "at the mode"],
)
def test_a_correlated_gaussian(start, units, offset):
    score = normal_score(MEAN * units + offset, COVARIANCE * np.outer(units, units))
    found = (sw.svgd(start, score, rng=0).particles - offset) / units
    np.testing.assert_allclose(found.mean(axis=0), MEAN, atol=0.02)
    np.testing.assert_allclose(np.cov(found.T), COVARIANCE, rtol=0.04)


def test_a_gaussian_that_is_narrow_across_the_axes():
    rng = np.random.default_rng(0)
    root = np.linalg.qr(rng.normal(size=(5, 5))).Q * np.geomspace(1e-3, 1, 5)
    found = sw.svgd(rng.normal(size=(150, 5)), normal_score(3, root @ root.T), rng=0).particles
    white = np.linalg.solve(root, (found - 3).T)
    np.testing.assert_allclose(white.mean(axis=1), 0, atol=0.02)
    np.testing.assert_allclose(np.cov(white), np.eye(5), atol=0.1)


@pytest.mark.parametrize(
    ("score", "deviation", "count"),
    [
        (lambda z: -6 * z / (5 + z * z), np.sqrt(5 / 3), 150),
        (lambda z: -6 * z / (5 + z * z), np.sqrt(5 / 3), 4000),
        (lambda z: -np.sign(z), np.sqrt(2), 150),
        (lambda z: -np.sign(z), np.sqrt(2), 4000),
    ],
    ids=["Student", "Student, interpolated", "Laplace", "Laplace, interpolated"],
)
def test_no_straggler_is_left_by_a_weak_score(score, deviation, count):
    start = np.random.default_rng(0).normal(size=count)
    found = sw.svgd(start, lambda x: score(x - 100), rng=0).particles
    assert (found.mean(), found.std()) == pytest.approx((100, deviation), abs=0.15)


@pytest.mark.parametrize(("dim", "offset"), [(2, 1000), (5, 100)])
def test_no_straggler_is_left_along_one_axis(dim, offset):
    start = np.random.default_rng(0).normal(size=(150, dim))
    found = sw.svgd(start, lambda x: 6 * (offset - x) / (5 + (x - offset) ** 2), rng=0).particles
    np.testing.assert_allclose(found.mean(axis=0), offset, atol=0.15)
    np.testing.assert_allclose(found.std(axis=0), np.sqrt(5 / 3), atol=0.2)


def test_a_logistic_regression_on_columns_in_their_own_units():
    rng = np.random.default_rng(0)
    rows = np.column_stack([np.ones(200), rng.normal(50, 10, 200), rng.normal(5e4, 1e4, 200)])
    mode = np.array([-5, 0.05, 5e-5])
    labels = rng.random(200) < expit(rows @ mode)
    for _ in range(20):
        chances = expit(rows @ mode)
        covariance = np.linalg.inv(rows.T * (chances * (1 - chances)) @ rows)
        mode += covariance @ rows.T @ (labels - chances)
    start, widths = rng.normal(size=(100, 3)), np.sqrt(covariance.diagonal())
    found = sw.svgd(start, lambda w: (labels - expit(w @ rows.T)) @ rows, rng=0).particles
    np.testing.assert_allclose((found.mean(axis=0) - mode) / widths, 0, atol=0.2)
    np.testing.assert_allclose(found.std(axis=0), widths, rtol=0.1)


@pytest.mark.parametrize(
    ("start", "score"),
    [
        (np.exp(START), lambda x: np.where(x > 0, -1.0, np.nan)),
        (np.random.default_rng(0).normal(size=(50, 200)), lambda x: -x),
    ],
    ids=["mass at an edge", "too few particles"],
)
def test_particles_that_do_not_follow_the_density_are_reported(start, score):
    with pytest.warns(RuntimeWarning, match="do not follow the density"):
        sw.svgd(start, score, steps=60, rng=0)


@pytest.mark.parametrize("scheme", [None, sw.Euler(0.1)])
@pytest.mark.parametrize("score", [lambda x: x - 3, np.sign, lambda x: 6 * x / (5 + x * x)])
def test_a_score_of_the_wrong_sign_is_refused(score, scheme):
    with pytest.raises(sw.InputError, match="not of −log p"):
        sw.svgd(START, score, steps=20, scheme=scheme, rng=0)


def test_a_valley_between_modes_is_not_taken_for_the_wrong_sign():
    with pytest.warns(RuntimeWarning, match="do not follow the density"):
        sw.svgd(START, lambda x: 50 * np.sign(x) - x, steps=2, scheme=sw.Momentum(0.1), rng=0)


def test_both_modes_of_a_mixture():
    modes = np.array([[-4.0, 0], [4, 0]])
    found = sw.svgd(START, lambda x: softmax(x @ modes.T, axis=1) @ modes - x, rng=0).particles
    for mode in modes:
        own = found[found @ mode > 0]
        assert len(own) / len(found) == pytest.approx(0.5, abs=0.1)
        np.testing.assert_allclose([own.mean(axis=0), own.std(axis=0)], [mode, [1, 1]], atol=0.1)


def test_a_mixture_with_unequal_weights_from_one_side():
    def score(x):
        return softmax(np.outer(x, [-2, 2]) + np.log([1, 2]), axis=1) @ [-2, 2] - x

    found = sw.svgd(START[:, 0] - 10, score, rng=0).particles
    assert found.shape == (150,)
    assert np.mean(found > 0) == pytest.approx(0.659, abs=0.06)


def test_one_particle_finds_the_mode():
    np.testing.assert_allclose(
        sw.svgd(START[:1], normal_score(), rng=0).particles, [MEAN], atol=1e-3
    )


@pytest.mark.parametrize("kernel", [sw.Gaussian(0.8), sw.InverseMultiquadric(0.8), sw.Laplace(2)])
def test_an_euler_step_is_the_formula(kernel):
    pull, push = dense_field(kernel, START, normal_score()(START))
    found = sw.svgd(START, normal_score(), kernel=kernel, scheme=sw.Euler(0.1), steps=1)
    np.testing.assert_allclose(found.particles, START + 0.1 * (pull - push), atol=1e-10)
    assert found.losses[0] == pytest.approx(np.linalg.norm(pull - push) / np.sqrt(len(START)))


@pytest.mark.parametrize(
    ("dim", "scale", "tails"),
    [(2, 0.7, 30), (2, 1.0, 3), (10, 4.0, 30), (10, 0.7, 30), (30, 2.0, 30)],
)
def test_many_particles_get_the_field_within_the_tolerance(dim, scale, tails):
    rng = np.random.default_rng(0)
    x = rng.standard_t(tails, (4000, dim))
    x = x[np.argsort(-np.linalg.norm(x, axis=1))]
    rows = np.r_[:20, 20:4000:20]
    pull, push = dense_field(sw.Gaussian(scale), x, 1 - x, rows)
    found = SteinSums(1e-2, Auto(), rng)(np.float32(x), 1 - x, sw.Gaussian(scale))
    errors = np.linalg.norm(found[rows] - pull + push, axis=1)
    sizes = np.linalg.norm(pull, axis=1) + np.linalg.norm(push, axis=1)
    assert errors.sum() < 1e-2 * sizes.sum()
    assert (errors < 0.2 * np.maximum(sizes, sizes.mean())).all()


def test_stragglers_among_many_particles_get_their_own_small_velocities():
    rng = np.random.default_rng(0)
    x = np.concatenate([rng.uniform(50, 500, (40, 2)), rng.normal(size=(4000, 2))])
    scores = -x / (1 + x * x)
    pull, push = dense_field(sw.Gaussian(0.7), x, scores, slice(40))
    found = SteinSums(1e-2, Auto(), rng)(x, scores, sw.Gaussian(0.7))
    np.testing.assert_allclose(found[:40], pull - push, rtol=1e-6)


def test_sparse_shells_get_their_field_from_a_sample():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4000, 6)) * np.where(np.arange(4000) < 1500, 10, 1)[:, None]
    exact, sampled = (SteinSums(tol, Auto(), rng, widens=True) for tol in (0, 1e-2))
    truth = exact(x, -x, sw.Gaussian(3))[:1500]
    errors = np.array([sampled(x, -x, sw.Gaussian(3))[:1500] - truth for _ in range(4)])
    assert 0 < np.abs(errors).mean() < 0.2 * np.abs(truth).mean()
    assert np.abs(errors.mean(axis=0)).mean() < 0.7 * np.abs(errors).mean()


def test_many_particles_find_the_moments():
    start = np.random.default_rng(0).normal(size=(4000, 2))
    found = sw.svgd(start, normal_score(), steps=120, rng=0).particles
    np.testing.assert_allclose(found.mean(axis=0), MEAN, atol=0.02)
    np.testing.assert_allclose(np.cov(found.T), COVARIANCE, rtol=0.04)


def test_steps_out_of_the_support_are_taken_back():
    found = sw.svgd(
        np.exp(START[:, 0]),
        lambda x: np.where(x > 0, 2 / x - 1, np.nan),
        scheme=sw.Momentum(50),
        rng=0,
    )
    assert found.retreats > 0
    assert found.particles.min() > 0
    assert (found.particles.mean(), found.particles.var()) == pytest.approx((3, 3), rel=0.1)


def test_a_score_that_stops_working_ends_the_run_with_the_last_good_particles():
    broken = []
    with pytest.warns(RuntimeWarning, match="stopped after 3 steps"):
        found = sw.svgd(
            START,
            lambda x: x * (np.nan if any(broken) else -1),
            callback=lambda state: broken.append(state.step == 3),
        )
    assert (found.stop, found.steps) == ("diverged", 3)
    assert np.isfinite(found.particles).all()


def test_a_score_from_torch_autograd():
    law = torch.distributions.Normal(torch.tensor([1.0, 2.0]), 0.5)

    def score(x):
        assert x.dtype == torch.float32
        x.requires_grad_()
        return torch.autograd.grad(law.log_prob(x).sum(), x, create_graph=True)[0]

    found = sw.svgd(torch.tensor(START).float(), score, steps=100, rng=0).particles
    torch.testing.assert_close(found.mean(0), law.mean, atol=0.02, rtol=0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"score": None}, "score must be a function"),
        ({"score": lambda x: x.sum(axis=1)}, r"with shape \(150, 2\), not \(150,\)"),
        ({"score": lambda x: x * np.nan}, "the score of x has NaN at row 0"),
        ({"x": [[0, np.nan]]}, "x has NaN at row 0"),
        ({"x": []}, "x is empty"),
        ({"kernel": "energy"}, "kernel must be positive definite"),
        ({"kernel": "gausian"}, "'gaussian'"),
        ({"scheme": sw.Euler()}, "Euler needs a step"),
        ({"tol": -1}, "tol must be"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(sw.InputError, match=message):
        sw.svgd(**{"x": START, "score": normal_score()} | options)
