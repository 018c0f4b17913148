"""Each metric on the line against its definition."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import betainc, ndtr

import slicewise as sw
from tests.divergences.on_slices import WAVES, cramer, on_line, shares, wasserstein, weighted_pair

U, V, WEIGHTS = weighted_pair(dim=1)
A, B = (shares(weights, 0) for weights in WEIGHTS.values())
SMOOTHERS = [0.3, *(sw.Smoothstep(0.7, order) for order in (0, 1, 2, 15, 64))]
# Few distinct values, so that there are ties within and between the samples.
weighted_values = st.lists(
    st.tuples(st.integers(-5, 5), st.integers(1, 9)), min_size=1, max_size=12
)


def cdf_gap(smoother):
    """Return a fine grid, and the gap between the two smoothed CDFs on it."""
    t = np.linspace(-8, 8, 16_001)
    offsets = t[:, None] - np.vstack([U, V]).T
    if isinstance(smoother, float):
        cdfs = ndtr(offsets / smoother)
    else:
        shape = smoother.order + 1
        cdfs = betainc(shape, shape, np.clip((1 + offsets / smoother.scale) / 2, 0, 1))
    return t, cdfs @ np.concatenate([A, -B])


@settings(max_examples=60)
@given(weighted_values, weighted_values, st.sampled_from([1, 1.5, 2, 3, 4]))
def test_unsmoothed_metrics_with_ties_and_weights(first, second, p):
    (u, a), (v, b) = np.array(first, float).T, np.array(second, float).T
    for metric, truth in (sw.Wasserstein(p), wasserstein), (sw.Cramer(p), cramer):
        found = sw.Sliced(metric)(u, v, x_weights=a, y_weights=b)
        assert_allclose(found**p, truth(p, u, v, a / a.sum(), b / b.sum()) ** p, atol=1e-10)


@pytest.mark.parametrize("smoother", SMOOTHERS, ids=repr)
def test_smoothed_metrics_are_integrals_of_the_smoothed_gap(smoother):
    t, gap = cdf_gap(smoother)
    step, masses = t[1] - t[0], np.diff(gap)
    transformed = np.exp(0.5j * np.outer(WAVES.nodes, t[1:] + t[:-1])) @ masses
    # The grid blurs the jumps of a box.
    density_error = 1e-3 if getattr(smoother, "order", 1) == 0 else 1e-5
    for metric, truth, error in [
        (sw.L2(smoother), np.sqrt(masses @ masses / step), density_error),
        (sw.L2(smoother, "fourier"), np.sqrt(masses @ masses / step), density_error),
        (sw.L2(smoother, "cumulative"), np.sqrt(gap @ gap * step), 1e-7),
        (sw.Cramer(2, smoother), np.sqrt(gap @ gap * step), 1e-7),
        (sw.Cramer(1, smoother), np.abs(gap).sum() * step, 1e-7),
        (sw.Cramer(3, smoother), np.cbrt(np.sum(np.abs(gap) ** 3) * step), 1e-7),
        (sw.L2(smoother, WAVES), np.sqrt(WAVES.weights @ np.abs(transformed) ** 2), 1e-6),
    ]:
        found = sw.Sliced(metric, [[1.0]]).estimate(U, V, **WEIGHTS)
        assert abs(found.value - truth) <= error * truth + found.error, metric


def test_a_users_fourier_transform_obeys_plancherel():
    transform = sw.IntegralTransform(
        lambda z, t: np.exp(-1j * z * t) / np.sqrt(2 * np.pi), np.linspace(-20, 20, 201)
    )
    own, named = (sw.Sliced(sw.L2(0.3, A), [[1.0]])(U, V) for A in (transform, "fourier"))
    assert_allclose(own, named, rtol=1e-5)


@pytest.mark.parametrize("operator", ["identity", "cumulative"])
@pytest.mark.parametrize("scale", [1e-9, 0.01, 0.1, 1.0, 100.0])
@pytest.mark.parametrize("outlier", [0, 1e6])
def test_gaussian_smoothing_at_any_width(operator, scale, outlier):
    u, v, weights = weighted_pair(1, (150, 120), dim=1)
    u[0] += outlier
    metric = sw.L2(scale, operator)
    truth = on_line(metric, u[:, 0], v[:, 0], *(shares(w, 0) for w in weights.values()))
    assert_allclose(sw.Sliced(metric)(u, v, **weights), truth, rtol=1e-9)


def test_smoothing_stays_linear_when_the_range_dwarfs_the_smoother():
    assert_allclose(sw.Sliced(sw.Cramer(3, 1e-3))([0], [1e9]), 1000, rtol=1e-9)
    with pytest.raises(sw.InputError, match="smoother's scale"):
        sw.Sliced(sw.Cramer(3, 1e-9))([0], [8e9])


@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_high_powers_neither_overflow_nor_underflow(unit):
    divergence = sw.Sliced(sw.Wasserstein(200), order=300)
    assert_allclose(divergence([0, unit], [0, 4 * unit]), 3 * unit * 0.5 ** (1 / 200))


@pytest.mark.parametrize("count", [3, 40, 2000])
def test_rounding_in_the_weights_moves_no_mass(count):
    rng = np.random.default_rng(count)
    values, repeats = rng.normal(size=count), rng.integers(1, 9, count)
    assert sw.sliced_wasserstein(values, values.repeat(repeats), p=10, x_weights=repeats) == 0


def test_a_users_function_gets_values_and_weights():
    def mean_gap(u, v, u_weights, v_weights):
        return abs(u @ u_weights - v @ v_weights)

    assert_allclose(sw.Sliced(mean_gap, 4)(U, V, **WEIGHTS), abs(A @ U - B @ V)[0])
    with pytest.raises(sw.InputError, match="no gradient"):
        sw.Sliced(mean_gap).gradients(U, V)


def test_a_users_class_gives_gradients():
    class MeanGap(sw.LineMetric):
        def distances(self, first, second):
            return self.gradients(first, second, False).distances

        def gradients(self, first, second, weights):
            gaps = sum(s * np.vecdot(x.values, x.masses()) for s, x in ((1, first), (-1, second)))
            signs = np.sign(gaps)[:, None]
            return sw.LineGradients(abs(gaps), (signs * first.masses(), -signs * second.masses()))

    found = sw.Sliced(MeanGap(), 4).gradients([0, 1], [3, 4, 5], rng=0)
    assert_allclose([found.value, *found.x, *found.y], [3.5, -1 / 2, -1 / 2, 1 / 3, 1 / 3, 1 / 3])
    with pytest.raises(sw.InputError, match="in the weights"):
        sw.Sliced(MeanGap(), 4).gradients([0, 1], [3, 4, 5], x_weights=[1, 2])


@pytest.mark.parametrize("result", [np.nan, np.inf, -1.0, [1.0, 2.0]])
def test_a_users_function_must_give_a_distance(result):
    with pytest.raises(sw.InputError, match="one finite number"):
        sw.Sliced(lambda *_: result)(U, V)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: sw.Wasserstein(0.5), "p must be"),
        (lambda: sw.Cramer(np.inf), "p must be"),
        (lambda: sw.Cramer(2, -1.0), "scale must be"),
        (lambda: sw.L2(sw.Gaussian()), "scale given"),
        (lambda: sw.L2(sw.Laplace(1)), "smoother must be"),
        (lambda: sw.L2(1.0, "cumulativ"), "'identity', 'cumulative', 'fourier'"),
        (lambda: sw.Smoothstep(1.0, 65), "order is 65"),
        (lambda: sw.IntegralTransform(np.add, [2, 1]), "increase"),
        (lambda: sw.IntegralTransform(np.add, [1, 2], [1, -1]), "weights must be"),
        (lambda: sw.IntegralTransform(None, [1, 2]), "callable"),
        (lambda: sw.Sliced(sw.Wasserstein), r"Wasserstein\(...\)"),
        (lambda: sw.Sliced("wasserstein"), "metric must be"),
        (lambda: sw.Sliced(order=0.5), "order must be"),
        (lambda: sw.MaxSliced(starts=0), "starts must be"),
    ],
)
def test_bad_options(build, message):
    with pytest.raises(sw.InputError, match=message):
        build()
