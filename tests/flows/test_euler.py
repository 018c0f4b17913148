"""The paper's scheme and its constants, against dense formulas."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import slicewise as sw
from tests import brute_force
from tests.flows.judge import ENERGY, blobs, share_left

X, Y = blobs(12, 17)
SIGNS = np.concatenate([np.full(12, -1 / 12), np.full(17, 1 / 17)])
LINES = sw.directions(5, 2, rule="iid", rng=0)


def gaussian_field(x, places):
    return brute_force.gradients(sw.Gaussian(0.7), np.vstack([x, Y]), places, SIGNS)


def sliced_field(x, places):
    """The identity operator with a smoother of deviation 0.5, so that κ has variance 0.5."""
    gaps = (places[:, None] - np.vstack([x, Y])) @ LINES.T
    slopes = -2 * gaps * np.exp(-(gaps**2)) / np.sqrt(np.pi)
    return np.einsum("n,mnp,pd->md", SIGNS, slopes, LINES) / len(LINES)


@pytest.mark.parametrize(
    ("divergence", "field"),
    [
        (sw.SquaredMMD(sw.Gaussian(0.7)), gaussian_field),
        (sw.Sliced(sw.L2(0.5), LINES), sliced_field),
        (sw.SquaredMMD(sw.SlicedKernel(sw.L2(0.5), LINES)), sliced_field),
    ],
)
@pytest.mark.parametrize(
    ("options", "noises"),
    [
        ({}, [0, 0, 0]),
        ({"noise": 0.3}, [0.3, 0.3, 0.3]),
        ({"noise": 0.3, "decay": True}, [0.3, 0.15, 0.1]),
        ({"noise": lambda k: 0.1 * k}, [0.1, 0.2, 0.3]),
    ],
)
def test_steps_are_the_formula(divergence, field, options, noises):
    x, rng = X, np.random.default_rng(3)
    for noise in noises:
        x = x + 0.4 * field(x, x + noise * rng.standard_normal(x.shape))
    found = sw.flow(X, Y, divergence=divergence, scheme=sw.Euler(0.4, **options), steps=3, rng=3)
    np.testing.assert_allclose(found.particles, x, atol=1e-10)
    assert found.losses[-1] == pytest.approx(divergence(x, Y))


@pytest.mark.parametrize(
    "family",
    [
        sw.Linear(4),
        sw.Circular(4, radius=9),
        sw.Polynomial(4),
        sw.CustomSlices(4, function=lambda x, theta: np.tanh(x @ theta.T)),
    ],
)
@pytest.mark.parametrize(
    "metric", [sw.L2(0.5), sw.L2(sw.Smoothstep(0.5), "cumulative"), sw.Cramer(2)]
)
def test_every_kernel_and_family_descends_its_gradient_with_or_without_noise(metric, family):
    divergence = sw.Sliced(metric, family)
    exact = divergence.gradients(X, Y, rng=1)
    velocity = -len(X) * exact.value * exact.x
    # This noise is lost to rounding, so it only takes the other path.
    for noise in (0, 1e-30):
        scheme = sw.Euler(0.01, noise=noise, slices="fixed")
        found = sw.flow(X, Y, divergence=divergence, scheme=scheme, steps=1, rng=1)
        np.testing.assert_allclose((found.particles - X) / 0.01, velocity, atol=1e-6)


def test_fixed_slices_move_particles_along_those_alone():
    for slices, rank in [("fixed", 1), ("fresh", 2)]:
        found = sw.flow(
            X, Y, divergence=sw.Sliced(slices=1), scheme=sw.Euler(slices=slices), steps=5, rng=0
        )
        assert np.linalg.matrix_rank(found.particles - X, tol=1e-9) == rank


SAFE = [
    lambda scale: sw.SquaredMMD(sw.Gaussian(scale)),
    lambda scale: sw.SquaredMMD(sw.InverseMultiquadric(scale)),
    lambda scale: sw.SquaredMMD(sw.CramerWold(scale)),
    lambda scale: sw.SquaredMMD(sw.SmoothedCumulative(scale)),
    lambda scale: sw.SquaredMMD(sw.SlicedKernel(sw.L2(scale), 3)),
    lambda scale: sw.Sliced(sw.L2(scale), sw.Linear(2, directions="iid")),
    lambda scale: sw.Sliced(sw.L2(sw.Smoothstep(scale, 1)), 7),
    lambda scale: sw.Sliced(sw.Cramer(2, sw.Smoothstep(scale, 0)), 7),
    lambda scale: sw.Sliced(sw.Cramer(2, scale), 1),
    lambda scale: sw.Sliced(slices=7),
]


@pytest.mark.parametrize("make", SAFE)
@settings(max_examples=6)
@given(st.integers(1, 5), st.floats(0.05, 3), st.integers(0, 999))
def test_the_safe_step_lowers_the_loss_every_time(make, dim, scale, seed):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(20, dim)), 1 + rng.normal(size=(25, dim))
    scheme = sw.Euler(slices="fixed")
    losses = sw.flow(x, y, divergence=make(scale), scheme=scheme, steps=25, rng=seed).losses
    assert losses[1] < losses[0]
    assert np.diff(losses).max() < 1e-12 * losses[0]


def test_three_times_the_safe_step_is_not_safe():
    divergence = sw.SquaredMMD(sw.CramerWold(0.5))
    step = 3 * sw.flow_constants(divergence, 2).safe_step
    x, y = [[0.1, 0], [50, 0]], [[0, 0], [0, 0.01]]
    losses = sw.flow(x, y, divergence=divergence, scheme=sw.Euler(step), steps=1).losses
    assert losses[1] > losses[0]


@pytest.mark.parametrize("step", [30.0, 1e12, 1e300])
@pytest.mark.parametrize("family", [sw.Linear(4), sw.Polynomial(4)])
def test_a_step_that_blows_up_is_halved(step, family):
    x, y = blobs(20)
    with pytest.warns(RuntimeWarning, match="Euler step was too long"):
        found = sw.flow(
            x, y, divergence=sw.Sliced(slices=family), scheme=sw.Euler(step), steps=60, rng=0
        )
    assert found.retreats > 0
    assert np.isfinite(found.losses).all()
    assert share_left(found, x, y) < 2


def test_gaussian_constants():
    v, dim = 0.5, 3
    peak = 1 / np.sqrt(2 * np.pi * v)
    for kernel, a, b in [
        (sw.CramerWold(0.5), peak / v, 3 * peak / v**2),
        (sw.SmoothedCumulative(0.5), peak, peak / v),
        (sw.Gaussian(2.0), dim / 4, dim * (dim + 2) / 16),
    ]:
        found = sw.flow_constants(sw.SquaredMMD(kernel), dim)
        assert (found.lipschitz, found.noise_constant**2) == pytest.approx((a / dim, b / dim), 1e-5)
        assert found.safe_step == pytest.approx(0.99 * dim / a)
    found, bound = sw.flow_constants(sw.Sliced(sw.L2(0.5)), dim), 8 / np.sqrt(2 * np.pi)
    assert found.paper_lipschitz == pytest.approx(2 * bound**2)
    assert found.paper_noise_constant**2 == pytest.approx(4 * dim * bound**2)


@pytest.mark.parametrize("operator", ["identity", "cumulative"])
def test_smoothstep_constants_are_the_kernels_derivatives(operator):
    metric, h = sw.L2(sw.Smoothstep(0.7, 4), operator), 0.01
    kernel = sw.SlicedKernel(metric, [[1.0]])
    values = sw.kernel_sum([0.0], h * np.arange(-2, 3), kernel=kernel)
    found = sw.flow_constants(sw.SquaredMMD(kernel), 1)
    assert found.lipschitz == pytest.approx(-np.diff(values, 2)[1] / h**2, 0.01)
    assert found.noise_constant**2 == pytest.approx(np.diff(values, 4)[0] / h**4, 0.01)


@pytest.mark.parametrize(
    ("divergence", "radius", "failures", "has_step"),
    [
        (sw.Sliced(sw.L2(1.0)), None, [], True),
        (sw.Sliced(sw.Cramer(2, 1.0)), None, ["Condition 1"], True),
        (sw.Sliced(sw.Cramer(2, 1.0)), 3, [], True),
        (sw.Sliced(sw.Cramer(2)), None, ["Condition 1", "Condition 3"], False),
        (sw.Sliced(sw.L2(sw.Smoothstep(1, 1))), None, ["Condition 3"], True),
        (sw.Sliced(sw.L2(sw.Smoothstep(1, 0))), None, ["Condition 3"], False),
        (sw.Sliced(sw.L2(1.0), sw.Polynomial()), None, ["Condition 2"], False),
        (sw.Sliced(sw.L2(1.0), sw.Polynomial()), 3, [], True),
        (sw.Sliced(sw.L2(1.0), sw.Circular(radius=2)), 3, ["Condition 2"], False),
        (sw.Sliced(sw.L2(1.0), sw.Circular(radius=4)), 3, [], True),
        (ENERGY, None, ["Condition 3"], False),
        (sw.Sliced(), None, ["The theorem"], True),
        (sw.MaxSliced(), None, ["The theorem"], False),
    ],
)
def test_which_conditions_fail(divergence, radius, failures, has_step):
    found = sw.flow_constants(divergence, 2, radius=radius)
    assert [sentence[:11] for sentence in found.failures] == failures
    assert (found.safe_step is not None) == has_step
    assert (found.paper_lipschitz is None) == bool(failures)


@pytest.mark.parametrize("family", [sw.Polynomial(5), sw.Circular(5, radius=2)])
def test_the_safe_step_on_a_ball(family):
    x, y = np.random.default_rng(0).uniform(-0.6, 0.6, (2, 20, 2))
    divergence = sw.Sliced(sw.L2(0.1), family)
    scheme = sw.Euler(sw.flow_constants(divergence, 2, radius=1).safe_step, slices="fixed")
    found = sw.flow(x, y, divergence=divergence, scheme=scheme, steps=30, snapshots=31, rng=0)
    assert np.linalg.norm(found.trajectory, axis=2).max() < 1
    assert (np.diff(found.losses) < 0).all()


def test_the_noise_condition_is_measured():
    divergence = sw.SquaredMMD(sw.Gaussian(0.7))
    found = sw.flow(X, Y, divergence=divergence, scheme=sw.Euler(noise=0.2), steps=2, rng=3)
    velocity = gaussian_field(X, X + 0.2 * np.random.default_rng(3).standard_normal(X.shape))
    bound = 4 * found.constants.noise_constant**2 * 0.2**2 * divergence(X, Y)
    assert found.noise_margins.shape == (2,)
    assert found.noise_margins[0] == pytest.approx(np.sum(velocity**2) / len(X) / bound)


def test_what_the_scheme_cannot_do_is_named():
    with pytest.raises(sw.InputError, match=r"give Euler a step.*Condition 2 fails"):
        sw.flow(X, Y, divergence=sw.Sliced(sw.L2(1.0), sw.Polynomial()), scheme=sw.Euler())
    with pytest.raises(sw.InputError, match="noise needs a divergence with a kernel"):
        sw.flow(X, Y, scheme=sw.Euler(noise=0.1))
    with pytest.raises(sw.InputError, match=r"noise\(1\) must be"):
        sw.flow(X, Y, divergence=ENERGY, scheme=sw.Euler(0.1, noise=lambda k: -1))
    with pytest.raises(sw.InputError, match="no scale"):
        sw.flow_constants(sw.SquaredMMD(), 2)
