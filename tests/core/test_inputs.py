import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from slicewise import InputError
from slicewise._core.inputs import as_points, as_weights

POINTS = np.arange(6.0).reshape(3, 2)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_plain_arrays_are_not_copied(dtype):
    x = POINTS.astype(dtype)
    assert np.shares_memory(as_points(x)[0], x)


@pytest.mark.parametrize("x", [POINTS, POINTS.tolist(), POINTS.astype(np.float32) * 1e20])
def test_one_sample_stays_one_array(x):
    for first, second, _ in (as_points(x), as_points(x, x)):
        assert first is second


@pytest.mark.parametrize("size", [1e-20, 1e20])
def test_float32_whose_squares_do_not_fit_is_worked_on_in_float64(size):
    x, _, result = as_points((size * POINTS).astype(np.float32))
    assert (x.dtype, result.dtype) == (np.float64, np.float32)


def test_a_masked_array_is_taken_only_if_nothing_is_masked():
    assert_array_equal(as_points(np.ma.masked_greater(POINTS, 9))[0], POINTS)
    with pytest.raises(InputError, match="y has masked entries"):
        as_points(POINTS, np.ma.masked_greater(POINTS, 4))


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (sparse.csr_array(POINTS), "x is a sparse matrix"),
        (np.array(["2020-01-01"], "datetime64[D]"), "x must be .*datetime64"),
        (np.array(["1", "2"]), "x must be .*real numbers"),
        ([[1.0, None]], "x has NaN at row 0, column 1"),
        (1e-200 * POINTS, "rescale the points"),
    ],
)
def test_what_is_not_usable_as_points(x, message):
    with pytest.raises(InputError, match=message):
        as_points(x)


@pytest.mark.parametrize(
    ("names", "message"),
    [(["a", "c"], r"only x has \['b'\], only y has \['c'\]"), (["a", "a"], "a name is repeated")],
)
def test_frames_whose_columns_cannot_be_matched(names, message):
    frame = pytest.importorskip("pandas").DataFrame
    with pytest.raises(InputError, match=message):
        as_points(frame(POINTS, columns=["a", "b"]), frame(POINTS, columns=names))


def test_a_frame_against_an_array_is_matched_by_position():
    frame = pytest.importorskip("pandas").DataFrame(POINTS, columns=["b", "a"])
    assert_array_equal(*as_points(frame, POINTS)[:2])


def test_a_nullable_column_reports_its_missing_value():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({"a": [1.0, 2.0], "b": pandas.array([1, None], "Int64")})
    with pytest.raises(InputError, match="x has NaN at row 1, column 'b'"):
        as_points(frame)


def test_weights_become_float64_and_keep_their_shape():
    for given in ([True, False, True], np.ones((3, 2), np.float16), np.uint8([255, 0, 1])):
        weights = as_weights("weights", given, 3)
        assert weights.dtype == np.float64
        assert_array_equal(weights, given)
