"""Ordinary calls that would give a confident, wrong verdict."""

import numpy as np
import pandas as pd
import pytest

import slicewise as sw

RATINGS = np.random.default_rng(0).integers(1, 6, (300, 2)) / 10


@pytest.mark.parametrize("wrap", [np.asarray, pd.DataFrame])
def test_a_float_type_is_no_change(wrap):
    single, double = wrap(np.float32(RATINGS)), wrap(RATINGS)
    for pair in ((single, double), (double, single)):
        found = sw.two_sample_test(*pair, n_resamples=99, rng=0)
        assert found.pvalue > 0.9
    assert sw.two_sample_test(single, double + 1e-3, n_resamples=99, rng=0).pvalue == 0.01


@pytest.mark.parametrize("kernel", ["multiquadric", "thin_plate", "logarithmic", sw.Riesz(-0.5)])
def test_a_kernel_that_gives_no_distance_is_refused(kernel):
    with pytest.raises(sw.InputError, match="is no distance"):
        sw.two_sample_test(RATINGS, RATINGS + 3, divergence=kernel)


def test_rounding_is_no_change():
    steps = np.column_stack([np.full(300, 3), np.rint(10 * RATINGS)])
    assert (steps * 0.1 != steps / 10).any(axis=0).all()
    assert sw.two_sample_test(steps * 0.1, steps / 10, n_resamples=99, rng=0).pvalue > 0.9
    assert sw.two_sample_test(steps + 1e15, steps + 1e15 + 1, n_resamples=99, rng=0).pvalue == 0.01
