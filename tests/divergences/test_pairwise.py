import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import slicewise as sw

DIVERGENCES = [
    sw.SquaredMMD("energy"),
    sw.SquaredMMD("energy", unbiased=True),
    sw.SquaredMMD(sw.Gaussian(2.0), tol=0),
    sw.SquaredMMD(sw.Laplace(2.0), method=sw.methods.Slicing(8)),
    sw.SquaredMMD(sw.SlicedKernel(sw.Cramer(2), 8), unbiased=True),
    sw.Sliced(sw.Wasserstein(2), 16),
    sw.Sliced(sw.Cramer(1), 16),
    sw.MaxSliced(sw.Wasserstein(2), np.eye(3)),
]


def mixed_rows():
    rng = np.random.default_rng(0)
    groups = rng.choice(list("dbca"), 90)
    x = rng.standard_normal((90, 3)) + (groups == "b")[:, None]
    return x, groups, rng.integers(0, 5, 90)


@pytest.mark.parametrize("divergence", DIVERGENCES, ids=range(len(DIVERGENCES)))
def test_each_entry_is_the_divergence_of_its_pair(divergence):
    x, groups, w = mixed_rows()
    found = sw.pairwise(x, groups, divergence=divergence, weights=w, rng=1)
    assert found.labels == tuple("abcd")
    for a in "abcd":
        for b in "abcd":
            first, second = groups == max(a, b), groups == min(a, b)
            options = {"x_weights": w[first], "y_weights": w[second], "rng": 1}
            expected = divergence(x[first], x[second], **options)
            assert found[a, b] == pytest.approx(expected, rel=1e-7, abs=1e-12)


@pytest.mark.parametrize("divergence", DIVERGENCES[:3] + DIVERGENCES[5:], ids=str)
def test_against_one_group_is_a_column_of_the_matrix(divergence):
    x, groups, _ = mixed_rows()
    whole = sw.pairwise(x, groups, divergence=divergence, rng=1)
    column = sw.pairwise(x, groups, divergence=divergence, against="c", rng=1)
    assert_allclose(column.values, whole.values[:, 2], rtol=1e-9)
    assert column["b"] == column.values[1]


def test_one_default_scale_serves_all_pairs():
    x, groups, _ = mixed_rows()
    kernel = sw.Gaussian(np.median(cdist(x, x)[np.triu_indices(len(x), 1)]))
    default, explicit = (
        sw.pairwise(x, groups, divergence=sw.SquaredMMD(k)) for k in ("gaussian", kernel)
    )
    assert_allclose(default, explicit, rtol=1e-9)


@pytest.mark.parametrize("kernel", [sw.Energy(), sw.Gaussian(3.0), sw.Laplace(3.0)], ids=str)
@pytest.mark.parametrize("against", [None, 1])
def test_many_groups_are_sliced_within_the_tolerance(kernel, against):
    rng, sizes = np.random.default_rng(0), np.array([700, 9000, *range(500, 1100, 20)])
    groups = np.repeat(np.arange(len(sizes)), sizes)
    x = (rng.standard_normal((len(groups), 4)) + 0.1 * (groups % 3)[:, None]).astype(np.float32)
    x[groups == 0] = x[groups == 12] + np.float32(1e-3)
    found, truth = (
        sw.pairwise(x, groups, divergence=sw.SquaredMMD(kernel, tol=tol), against=against, rng=0)
        for tol in (0.05, 0)
    )
    assert_allclose(found, truth, rtol=0.05)
    assert not np.allclose(found, truth, rtol=1e-5, atol=0)


@pytest.mark.parametrize(("dim", "shift"), [(2, 0.0), (160, 0.3)])
def test_groups_with_heavy_tails_are_sliced_within_the_tolerance(dim, shift):
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(16), 1200)
    x = rng.standard_t(2 if dim == 2 else 5, (len(groups), dim)).astype(np.float32)
    x += shift * rng.standard_normal((16, dim))[groups]
    x[5] *= 1e4
    found, truth = (
        sw.pairwise(x, groups, divergence=sw.SquaredMMD("energy", tol=tol), rng=0)
        for tol in (0.02, 0)
    )
    assert_allclose(found, truth, rtol=0.02)
    assert not np.allclose(found, truth, rtol=1e-5, atol=0)


def test_tight_groups_meet_the_tolerance():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(40), 1000)
    centres, kernel = rng.standard_normal((40, 3)), sw.Gaussian(30.0)
    x = centres[groups] + 1e-6 * rng.standard_normal((len(groups), 3))
    found = sw.pairwise(x, groups, divergence=sw.SquaredMMD(kernel), rng=0)
    assert_allclose(
        found, 2 - 2 * np.exp(-cdist(centres, centres, "sqeuclidean") / 1800), rtol=1e-2
    )


def test_a_matrix_takes_two_labels():
    with pytest.raises(KeyError, match="two labels"):
        sw.pairwise([0, 1, 2], ["a", "b", "ab"])["ab"]


def test_near_copies_in_float32_keep_their_digits():
    x = np.random.default_rng(0).standard_normal((400, 8)).astype(np.float32)
    rows, groups = np.concatenate([x, x + np.float32(1e-4), x]), np.repeat([0, 1, 2], 400)
    mmd = sw.SquaredMMD(sw.Gaussian(4.0))
    found = sw.pairwise(rows, groups, divergence=mmd)
    assert found[0, 1] == pytest.approx(mmd(x.astype(float), rows[400:800]), rel=1e-2, abs=0)
    assert found[0, 2] == 0


def test_frames_in_and_out():
    frame = pd.DataFrame({"u": [0, 1, 3, 4], "site": ["n", "n", "s", "s"]})
    table = sw.pairwise(frame[["u"]], frame["site"]).to_pandas()
    assert_array_equal(table.loc["n"], [0, 5])
    assert sw.pairwise(frame[["u"]], frame["site"], against="n").to_pandas().loc["s", "n"] == 5


@pytest.mark.parametrize(
    ("groups", "options", "message"),
    [
        ([0, 1], {}, "one label for each of the 4 rows"),
        ([0, 0, 1, np.nan], {}, "missing label at row 3"),
        ([0, 0, 1, 1], {"against": 2}, "against is 2"),
        ([0, 0, 1, 1], {"weights": [1, 1, 0, 0]}, "all zero in group 1"),
        ([0, 0, 0, 1], {"divergence": DIVERGENCES[1]}, "group 1 has only one row"),
        ([0, 0, 1, 1], {"divergence": "energy"}, "divergence must be"),
    ],
)
def test_bad_input(groups, options, message):
    with pytest.raises(sw.InputError, match=message):
        sw.pairwise(np.arange(4), groups, **options)


def test_too_many_groups_are_refused():
    with pytest.raises(sw.InputError, match="number of groups is 10,001, over the limit"):
        sw.pairwise(np.arange(10_001), np.arange(10_001))
