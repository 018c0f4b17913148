import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import slicewise as sw
from slicewise._core.errors import InputError
from slicewise.distributed.dealing import ROUNDS, Dealer, shuffled
from tests.distributed.chunkings import even, frame, in_order, normal, uneven, unknown

X, Y = in_order(normal(20_000, 4)), normal(9000, 4, seed=1)


def keys(seed):
    return np.random.default_rng(seed).integers(2**64, size=ROUNDS, dtype=np.uint64)


@settings(max_examples=30)
@given(st.integers(1, 3000), st.integers(0, 99))
def test_the_shuffle_is_a_permutation(count, seed):
    assert_array_equal(np.sort(shuffled(np.arange(count), count, keys(seed))), np.arange(count))


def test_bins_are_equal_and_as_if_drawn_at_random():
    rows = np.arange(100_003)
    spreads = []
    for seed in range(8):
        bins = Dealer(2, 50_001, 500, 100, keys(seed))(rows)
        assert_array_equal(np.bincount(bins), [1000] * 100 + [3])
        assert_array_equal(bins[:-1:2], bins[1::2])
        spreads.append(np.var(np.bincount(bins, rows)[:-1] / 1000) / (rows.var() / 500))
    # Bins that were too even, as by taking turns, would make the null distribution too narrow.
    assert np.mean(spreads) == pytest.approx(1, abs=0.15)


def test_a_change_is_found_and_named_whatever_the_chunks():
    y = Y * np.float32([1, 1, 1.1, 1])
    found = sw.two_sample_test(frame(X), frame(y)[["c3", "c2", "c1", "c0"]], rng=0)
    assert (found.pvalue, found.columns[0].name) == (0.001, "c2")
    assert found.effect_size == pytest.approx(
        sw.two_sample_test(X, y, rng=0).effect_size, abs=0.015
    )
    other = sw.two_sample_test(uneven(X), unknown(y), rng=0)
    assert_allclose(other.null_distribution, found.null_distribution, atol=1e-3)

    witness = other.witness
    assert_array_equal(witness.extreme_rows(uneven(X), even(y)), witness.extreme_rows(X, y))
    assert_allclose(witness(uneven(X)).compute(), witness(X), atol=1e-6)


def test_the_level_holds_on_sorted_rows():
    pvalues = []
    for seed in range(16):
        x, y = (in_order(normal(count, 2, [seed, count])) for count in (6000, 4500))
        pvalues.append(sw.two_sample_test(even(x), even(y), n_resamples=99, rng=seed).pvalue)
    # Uniform p-values fail either bound about once in a hundred times.
    assert np.sum(np.array(pvalues) <= 0.05) <= 3
    assert 0.3 < np.mean(pvalues) < 0.7


def test_runs_of_dependent_rows_stay_together():
    x, y = (np.repeat(normal(200, 2, seed), 50, axis=0) for seed in (0, 1))
    assert sw.two_sample_test(uneven(x), even(y), rng=0).pvalue == 0.001
    assert sw.two_sample_test(uneven(x), even(y), blocks=50, rng=0).pvalue > 0.05


def test_options_that_need_the_rows_gather_them_up_to_a_limit():
    x, y = X[::4], Y[:2000]
    found = sw.two_sample_test(even(x), even(y), divergence="energy", rng=0)
    assert found.statistic == sw.two_sample_test(x, y, divergence="energy", rng=0).statistic
    with pytest.raises(InputError, match=r"divergence needs .* 29,000 rows are over the limit"):
        sw.two_sample_test(even(X), even(Y), divergence=sw.Sliced())


def test_the_float_type_alone_is_no_change():
    ratings = np.rint(Y).astype(float) / 10
    assert sw.two_sample_test(even(ratings.astype("f4")), even(ratings), rng=0).pvalue > 0.05
