"""The counting sort, and where it hands over to NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from slicewise._backends.cpu import sorting

LAWS = {
    "normal": lambda z: z,
    "heavy tails": lambda z: 1 / z,
    "ties": np.round,
    "equal": np.zeros_like,
    "mostly equal": lambda z: z * (np.abs(z) > 2),
    "tight clusters": lambda z: np.sign(z[:, ::-1]) + 1e-12 * z,
    "a tight cluster that the sample misses": lambda z: np.where(
        np.arange(z.shape[1]) % (z.shape[1] // sorting.SAMPLE + 1), 1e-12 * z, z
    ),
    "descending": lambda z: -np.sort(z),
    "all magnitudes": lambda z: np.sign(z) * 10.0 ** np.clip(100 * z[:, ::-1], -320, 280),
}


def assert_sorts(values):
    ordered, order = sorting.sort_with_order(values)
    assert_array_equal(ordered, np.sort(values))
    assert_array_equal(sorting.sort_values(values.copy()), ordered)
    restored = np.full(values.shape, np.nan)
    sorting.unsort(ordered, order, restored)
    assert_array_equal(restored, values)


@pytest.mark.parametrize("law", LAWS.values(), ids=LAWS)
@pytest.mark.parametrize("count", [1, 2, 17, 256, 257, 5000])
def test_sorts_and_unsorts(law, count):
    normal = np.random.default_rng(count).normal(size=(3, count))
    assert_sorts(np.vstack([law(normal), normal]))


@pytest.mark.parametrize("name", ["normal", "heavy tails", "ties", "descending"])
def test_ordinary_values_need_no_second_sort(name):
    values = LAWS[name](np.random.default_rng(0).normal(size=(8, 20_000)))
    assert not sorting._counted(values)[2].size


@pytest.mark.parametrize("extra", [0, 1])
def test_either_side_of_the_longest_line(extra):
    assert_sorts(np.random.default_rng(0).normal(size=(1, sorting.MOST_COUNTED + extra)))
