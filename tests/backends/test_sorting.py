"""Sorting, where the counting sort hands over to NumPy, and matching steps."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from slicewise._backends import primitives
from slicewise._backends.cpu import sorting
from slicewise._backends.cpu.steps import Steps
from slicewise._core.devices import to_host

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


def assert_sorts(values, place=np.asarray):
    ordered, order = primitives.sort_with_order(place(values))
    assert_array_equal(to_host(ordered), np.sort(values))
    assert_array_equal(to_host(primitives.sort_values(place(values.copy()))), np.sort(values))
    restored = place(np.full(values.shape, np.nan))
    primitives.unsort(ordered, order, restored)
    assert_array_equal(to_host(restored), values)


@pytest.mark.parametrize("law", LAWS.values(), ids=LAWS)
@pytest.mark.parametrize("count", [1, 2, 17, 256, 257, 5000])
def test_sorts_and_unsorts(law, count, place):
    normal = np.random.default_rng(count).normal(size=(3, count))
    assert_sorts(np.vstack([law(normal), normal]), place)


@pytest.mark.parametrize("law", list(LAWS.values())[:-1], ids=list(LAWS)[:-1])
@pytest.mark.parametrize("count", [1, 50, 3000])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_matches_ranks(law, count, dtype):
    normal = np.random.default_rng(count).normal(size=(4, count))
    first = np.vstack([law(normal[:2]), normal[:2]]).astype(dtype)
    second = np.vstack([normal[2:], law(normal[2:])]).astype(dtype)
    gaps = np.sort(first).astype(float) - np.sort(second)
    truth = np.sqrt(np.mean(gaps**2, axis=1))
    assert_allclose(sorting.match_ranks(first.copy(), second.copy(), slopes=False), truth)
    slopes = first.copy(), second.copy()
    assert_allclose(sorting.match_ranks(*slopes, slopes=True), truth)
    for values, found, sign in zip((first, second), slopes, (1, -1), strict=True):
        # Equal values may take their partners in any order.
        expected = sign * gaps / (count * truth[:, None])
        in_order = np.take_along_axis(found, np.lexsort((-found, values)), 1)
        assert_allclose(in_order, expected, rtol=1e-6)


@pytest.mark.parametrize("name", ["normal", "heavy tails", "ties", "descending"])
def test_ordinary_values_need_no_second_sort(name):
    values = LAWS[name](np.random.default_rng(0).normal(size=(8, 20_000)))
    assert not sorting._counted(values)[2].size


@pytest.mark.parametrize("extra", [0, 1])
def test_either_side_of_the_longest_line(extra):
    assert_sorts(np.random.default_rng(0).normal(size=(1, sorting.MOST_COUNTED + extra)))


def steps(count, lines, rng):
    """Ends are eighths, so that many tie."""
    ends = np.sort(rng.integers(9, size=(lines, count))) / 8
    ends[:, -1] = 1
    return Steps(ends, rng.normal(size=(3, count)))


def height(function, line, points):
    return function.heights[line, np.searchsorted(function.ends[line % len(function.ends)], points)]


@pytest.mark.parametrize("lines", [(1, 1), (1, 3), (3, 1), (3, 3)])
@pytest.mark.parametrize("counts", [(1, 1), (1, 4), (5, 1), (7, 12)])
def test_the_difference_of_steps_and_its_adjoints(counts, lines, place):
    rng = np.random.default_rng(counts)
    both = [steps(*sizes, rng) for sizes in zip(counts, lines, strict=True)]
    found = primitives.subtracted(*(Steps(*map(place, function)) for function in both))
    lengths, gaps = to_host(found.lengths), to_host(found.gaps)
    for line in range(3):
        middles, used = np.cumsum(lengths[line]) - lengths[line] / 2, lengths[line] > 0
        truth = height(both[0], line, middles) - height(both[1], line, middles)
        assert_array_equal(gaps[line, used], truth[used])
    assert_array_equal(lengths.sum(axis=1), 1)
    # The gaps are linear in the heights, and the lengths in the ends.
    slopes = rng.normal(size=gaps.shape)
    pulled = zip(found.to_heights(place(slopes)), both, strict=True)
    total = sum(np.vecdot(to_host(own), function.heights) for own, function in pulled)
    assert_allclose(total, np.vecdot(slopes, gaps), atol=1e-13)
    pulled = zip(found.to_ends(place(slopes)), both, strict=True)
    total = sum(np.vecdot(to_host(own), function.ends) for own, function in pulled)
    assert_allclose(total + slopes[:, -1], np.vecdot(slopes, lengths), atol=1e-13)


def test_ends_that_differ_by_a_sliver_count_as_one(place):
    first = Steps(place(np.array([[0.5, 1.0]])), place(np.array([[0.0, 9.0]])))
    second = first._replace(ends=place(np.array([[0.5 + 1e-16, 1.0]])))
    assert to_host(primitives.subtracted(first, second).lengths)[0, 1] > 0
    assert to_host(primitives.subtracted(first, second, 1e-15).lengths)[0, 1] == 0
