import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import slicewise as sw
from tests import brute_force

X, Y = [[0, 0], [1, 0], [0, 2]], [[1, 1], [3, 0], [2, 2], [-1, 3]]
KERNELS = [
    sw.Gaussian(2.0),
    sw.Laplace(2.0),
    sw.Matern(1.5, 2.0),
    sw.RationalQuadratic(1.0, 2.0),
    sw.InverseMultiquadric(2.0),
    sw.Multiquadric(2.0),
    sw.Energy(),
    sw.Riesz(0.5),
    sw.Riesz(-0.3),
    sw.ThinPlate(2.0),
    sw.Logarithmic(2.0),
    sw.Radial(lambda r: 1 / (1 + r**2)),
]
LARGE = 12_000


def normal(count, dim, seed=0):
    return np.random.default_rng(seed).standard_normal((count, dim))


def by_matrices(kernel, x, y, a=None, b=None, unbiased=False):
    a, b = (np.ones(len(p)) if w is None else w for p, w in [(x, a), (y, b)])

    def own(points, weights):
        pairs = np.outer(weights, weights) * (1 - unbiased * np.eye(len(points)))
        return np.average(brute_force.matrix(kernel, points, points), weights=pairs)

    return (
        own(x, a)
        + own(y, b)
        - 2 * np.average(brute_force.matrix(kernel, y, x), weights=np.outer(a, b))
    )


def by_sums(kernel, x, y, a=None, b=None):
    a, b = (np.ones(len(p)) if w is None else w for p, w in [(x, a), (y, b)])
    weights = np.concatenate([a / a.sum(), -b / b.sum()])
    return weights @ brute_force.reference(kernel, np.concatenate([x, y]), None, weights)


def approximated(found):
    return found.error > 1e-6 * abs(found.value)


def test_known_values():
    close = {"abs": 5e-7}
    assert sw.energy_distance(X, Y) == pytest.approx(1.340217, **close)
    assert sw.energy_distance(X, Y, unbiased=True) == pytest.approx(0.055221, **close)
    assert sw.squared_mmd(X, Y, kernel=sw.Gaussian(1)) == pytest.approx(0.485723, **close)
    assert sw.SquaredMMD(sw.Gaussian(1), unbiased=True)(X, Y) == pytest.approx(0.017152, **close)
    assert 1000 * sw.squared_mmd(X, Y, kernel=sw.Gaussian(10)) == pytest.approx(15.399440, **close)
    assert sw.energy_distance([-1, 1], [-1, 1]) == 0
    assert sw.energy_distance([-1, 1], [-1, 1], unbiased=True) == pytest.approx(-2)


def test_two_normal_laws_have_their_known_distance():
    x, y = normal(200_000, 8), normal(200_000, 8, 1) + 1
    found = sw.squared_mmd(x, y, kernel=sw.Gaussian(8**0.5), rng=0)
    assert found == pytest.approx(0.2701, rel=0.02)


@pytest.mark.parametrize("unbiased", [False, True])
@pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: type(kernel).__name__)
def test_small_samples_match_the_matrices(kernel, unbiased):
    rng = np.random.default_rng(0)
    x, y, a, b = normal(40, 5), normal(25, 5, 1) + 0.3, rng.integers(0, 9, 40), rng.random(25)
    found = sw.SquaredMMD(kernel, unbiased=unbiased)(x, y, x_weights=a, y_weights=b)
    assert found == pytest.approx(by_matrices(kernel, x, y, a, b, unbiased), rel=1e-9)


@pytest.mark.parametrize(
    ("kernel", "dim", "shift"),
    [(k, 2, 0.0) for k in KERNELS[::2]] + [(k, 10, 0.2) for k in KERNELS[:-1] if not k.singular],
    ids=str,
)
def test_large_samples_meet_the_tolerance(kernel, dim, shift):
    x, y = (normal(n, dim, n).astype(np.float32) for n in (LARGE, LARGE - 3000))
    found = sw.SquaredMMD(kernel).estimate(x, y + shift, rng=0)
    truth = sw.squared_mmd(x, y + shift, kernel=kernel, tol=0)
    assert found.value == pytest.approx(truth, rel=1e-2)
    assert approximated(found) or kernel.singular


@pytest.mark.parametrize("kernel", [sw.Energy(), sw.Gaussian(3.0)], ids=str)
def test_one_law_with_weights_biased_and_unbiased(kernel):
    x, y, a = normal(LARGE, 6), normal(LARGE, 6, 1), np.random.default_rng(0).random(LARGE)
    truth = by_sums(kernel, x, y, a)
    found = sw.SquaredMMD(kernel).estimate(x, y, x_weights=a, rng=0)
    assert approximated(found)
    assert found.value == pytest.approx(truth, rel=1e-2)
    exact, fast = (
        sw.SquaredMMD(kernel, unbiased=True, tol=tol)(x, y, x_weights=a, rng=0) for tol in (0, 1e-2)
    )
    assert fast == pytest.approx(exact, abs=1e-2 * truth)


@pytest.mark.parametrize(("kernel", "dim"), [("energy", 300), ("gaussian", 200), ("laplace", 80)])
def test_many_dimensions_with_a_stray_row(kernel, dim):
    z = normal(8000, dim).astype(np.float32)
    z[4000:] += 0.1
    z[0] *= 100
    found = sw.SquaredMMD(kernel, tol=0.02).estimate(z[:4000], z[4000:], rng=0)
    assert approximated(found)
    exact = sw.squared_mmd(z[:4000], z[4000:], kernel=kernel, tol=0)
    assert found.value == pytest.approx(exact, rel=0.02)


def _outlier(z):
    z[0] = 1e6
    return z


def _two_clusters(z):
    z[::2] += 1e4
    return z


HARD = {
    "offset": lambda z: z + 1e6,
    "tiny": lambda z: z * 1e-12,
    "huge": lambda z: z * 1e12,
    "outlier": _outlier,
    "cauchy": lambda z: z / z[::-1, ::-1],
    "units": lambda z: z * np.geomspace(1e-3, 1e5, z.shape[1]),
    "clusters": _two_clusters,
    "ratings": lambda z: np.clip(np.rint(z), -2, 2),
    "on a line": lambda z: z[:, :1] * np.ones(z.shape[1]),
    "one column": lambda z: z[:, :1],
}


@pytest.mark.parametrize("case", HARD)
@pytest.mark.parametrize("kernel", [sw.Energy(), sw.Gaussian()], ids=str)
@pytest.mark.parametrize("count", [150, 9000])
def test_hard_data_in_float32(case, kernel, count):
    z = normal(2 * count, 4)
    z[count:] += 0.05
    z = HARD[case](z).astype(np.float32)
    kernel = kernel.with_scale(brute_force.median_distance(z))
    x, y = z[:count], z[count:]
    found = sw.squared_mmd(x, y, kernel=kernel, rng=0)
    assert found.dtype == np.float32
    assert found == pytest.approx(by_sums(kernel, x, y), rel=1e-2, abs=0)


@pytest.mark.parametrize("dim", [2, 8])
@pytest.mark.parametrize("bandwidth", [0.01, 0.1, 100])
def test_far_bandwidths(dim, bandwidth):
    x, y = (normal(9000, dim, seed).astype(np.float32) for seed in (0, 1))
    kernel = sw.Gaussian(bandwidth * brute_force.median_distance(x))
    found = sw.squared_mmd(x, y + 0.1, kernel=kernel, rng=0)
    assert found == pytest.approx(by_sums(kernel, x, y + 0.1), rel=1e-2, abs=0)


@pytest.mark.parametrize("kernel", [sw.Energy(), sw.Gaussian(3.0), sw.Laplace(3.0)], ids=str)
@pytest.mark.parametrize("noise", [1e-1, 1e-3])
def test_a_sample_against_its_jittered_copy(kernel, noise):
    x = normal(LARGE, 3).astype(np.float32)
    y = x + (noise * normal(LARGE, 3, 1)).astype(np.float32)
    found = sw.squared_mmd(x, y, kernel=kernel, rng=0)
    assert found == pytest.approx(by_sums(kernel, x, y), rel=1e-2, abs=0)


@pytest.mark.parametrize("count", [50, LARGE])
@pytest.mark.parametrize("kernel", ["energy", "gaussian"])
def test_a_sample_against_itself(count, kernel):
    x, mmd = normal(count, 5).astype(np.float32), sw.SquaredMMD(kernel)
    found = mmd.gradients(x, x.copy(), rng=0)
    assert found.value == 0
    assert not found.x.any()
    assert 0 <= mmd(x, x[::-1], rng=0) < 1e-12


def _far_halves(x, y):
    x[::2, 0] += 1e6
    y[::2, 0] += 1e6
    return x, y


def _one_row_moved(x, y):
    y = x.copy()
    y[0] += 1e-4
    return x, y


FINE = {
    "far halves": _far_halves,
    "tight clusters": lambda x, y: _far_halves(x, y + 0.1),
    "rounded copy": lambda x, y: (x, x.astype(np.float32).astype(float)),
    "one row moved": _one_row_moved,
}


@pytest.mark.parametrize("case", FINE)
def test_differences_far_finer_than_a_grid_are_not_lost(case):
    x, y = FINE[case](normal(LARGE, 8), normal(LARGE, 8, 1))
    # Between near copies, only each row's distance from its twin is left.
    twins = 2 * np.linalg.norm(x - y, axis=1).sum() / LARGE**2
    truth = twins if twins < 1e-9 else by_sums(sw.Energy(), x, y)
    assert sw.energy_distance(x, y, rng=0) == pytest.approx(truth, rel=1e-2, abs=0)


def test_rows_of_next_to_no_weight_do_not_set_the_scale():
    x, y = normal(200, 4), normal(2000, 4, 1) + 0.3
    padded, weights = (
        np.concatenate([x, 1e3 * normal(3000, 4, 2)]),
        np.repeat([1, 1e-30], [200, 3000]),
    )
    assert sw.squared_mmd(padded, y, x_weights=weights) == pytest.approx(
        sw.squared_mmd(x, y), rel=0.1
    )


def test_the_reported_error_is_honest():
    x, y = (normal(7000, 4, seed).astype(np.float32) for seed in (0, 1))
    truth, mmd = by_sums(sw.Energy(), x, y), sw.SquaredMMD("energy", tol=0.03)
    found = [mmd.estimate(x, y, rng=seed) for seed in range(100)]
    assert all(map(approximated, found))
    scores = np.array([(f.value - truth) / f.error for f in found])
    assert np.mean(np.abs(scores) <= 3) >= 0.95
    assert scores.std() > 0.5
    assert_allclose([f.value for f in found], truth, rtol=0.03)
    assert max(f.error for f in found) < 0.03 * truth / 3.7
    assert found[0].value == mmd(x, y, rng=0)


FORCED = [
    sw.methods.Slicing(128),
    sw.methods.Slicing(128, landmarks=32),
    sw.methods.Landmarks(24),
    sw.methods.RandomFeatures(512),
    sw.methods.Fourier(),
]


@pytest.mark.parametrize("method", FORCED, ids=str)
def test_a_forced_method_is_obeyed_and_its_error_reported(method):
    x, y, kernel = normal(300, 3), normal(200, 3, 1) + 0.5, sw.Gaussian(2.0)
    found = sw.SquaredMMD(kernel, method=method).estimate(x, y, rng=0)
    miss = abs(found.value - by_matrices(kernel, x, y))
    assert 1e-12 < miss < 0.15 * found.value
    assert found.error == pytest.approx(miss, rel=0.01)


@pytest.mark.parametrize("kernel", [sw.Energy(), sw.Gaussian(4.0)], ids=str)
def test_large_gradients_are_within_five_tolerances(kernel):
    x, y = normal(LARGE, 8), normal(LARGE, 8, 1) + 0.2
    loop = sw.SquaredMMD(kernel).for_loop()
    weights = np.repeat([1, -1], LARGE) * 2 / LARGE**2
    truth = brute_force.gradients(kernel, np.concatenate([x, y]), x[::200], weights)
    for seed in range(2):
        miss = np.linalg.norm(loop.gradients(x, y, rng=seed).x[::200] - truth)
        assert 1e-6 < miss / np.linalg.norm(truth) < 0.05


def _around_a_line(count, seed):
    rng = np.random.default_rng(seed)
    return rng.random((count, 1)) + 0.1 * rng.random((count, 1)) ** 3 * normal(count, 16, seed + 2)


@pytest.mark.parametrize("draw", [_around_a_line, lambda count, seed: normal(count, 300, seed)])
def test_gradients_on_uneven_or_wide_data_are_not_left_exact(draw):
    x, y = (draw(6000, seed).astype(np.float32) + np.float32(0.02 * seed) for seed in (0, 1))
    pooled, weights = np.concatenate([x, y]), np.repeat([1, -1], 6000) * 2 / 6000**2
    truth = brute_force.gradients(sw.Energy(), pooled, x[::200], weights)
    found = sw.SquaredMMD("energy").gradients(x, y, rng=0).x[::200]
    assert 1e-3 < np.linalg.norm(found - truth) / np.linalg.norm(truth) < 0.05


def test_the_default_scale_depends_on_neither_order_nor_units():
    x, y = normal(900, 5), normal(700, 5, 1) + 0.3
    expected = sw.squared_mmd(x, y)
    others = [sw.squared_mmd(*pair) for pair in [(y, x), (x[::-1], y), (7 * x + 3, 7 * y + 3)]]
    assert_allclose(others, expected, rtol=1e-9)


@settings(max_examples=25)
@given(
    st.integers(0, 2**32), st.integers(1, 6), st.sampled_from([KERNELS[0], KERNELS[1], sw.Energy()])
)
def test_its_root_is_a_metric(seed, dim, kernel):
    rng, mmd = np.random.default_rng(seed), sw.SquaredMMD(kernel)
    x, y, z = (rng.standard_normal((rng.integers(1, 30), dim)) + rng.random() for _ in range(3))
    assert mmd(x, z) ** 0.5 <= mmd(x, y) ** 0.5 + mmd(y, z) ** 0.5 + 1e-9
    same = [mmd(y, x), mmd(rng.permutation(x), y), mmd(x + 100, y + 100)]
    assert_allclose(same, mmd(x, y), rtol=1e-7)


def test_batch_axes_broadcast():
    x, y = normal(60, 3).reshape(2, 3, 10, 3), normal(8, 3, 1)
    expected = [[sw.energy_distance(item, y) for item in row] for row in x]
    assert_allclose(sw.energy_distance(x, y), expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sw.energy_distance([1], [1, 2], unbiased=True), "x has only one row"),
        (lambda: sw.energy_distance(X, Y, y_weights=[0, 0, 1, 0], unbiased=True), "y has only one"),
        (lambda: sw.energy_distance(X, Y, x_weights=[1, -1, 1]), "x_weights is negative at row 1"),
        (lambda: sw.energy_distance(X, [[1, np.nan]]), "y has NaN at row 0"),
        (lambda: sw.SquaredMMD("gausian"), "kernel must be one of"),
        (lambda: sw.SquaredMMD(method="fast"), "method must be one of"),
        (lambda: sw.SquaredMMD(tol=-1), "tol must be"),
        (lambda: sw.SquaredMMD(unbiased="no"), "unbiased must be"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(sw.InputError, match=message):
        call()
