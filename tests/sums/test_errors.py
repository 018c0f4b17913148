"""Bad input gets an error that names the argument and the cause."""

import numpy as np
import pytest

import slicewise as sw
from tests.sums.samples import LARGE, X, Y, normal

CALLS = pytest.mark.parametrize(
    "call", [sw.kernel_sum, sw.kernel_sum_with_report, sw.KernelOperator]
)


@CALLS
@pytest.mark.parametrize("count", [10, LARGE])
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (np.inf, "inf"), (-np.inf, "inf")])
@pytest.mark.parametrize("name", ["x", "y", "weights"])
def test_values_that_are_not_finite(name, value, word, count, call):
    arguments = {"x": normal(count, 3), "y": normal(count, 3), "weights": np.ones((count, 2))}
    arguments[name][count - 3, 1] = value
    with pytest.raises(sw.InputError, match=rf"^{name} has {word}.* row {count - 3}, column 1"):
        call(**arguments)


@CALLS
@pytest.mark.parametrize("library", ["pandas", "polars"])
@pytest.mark.parametrize(
    ("column", "message"),
    [([1.0, None], "x has NaN at row 1, column 'age'"), (["old", "young"], "x must.*column 'age'")],
)
def test_a_frames_column_is_named(column, message, library, call):
    frame = pytest.importorskip(library).DataFrame({"height": [1.0, 2.0], "age": column})
    with pytest.raises(sw.InputError, match=message):
        call(frame)


BAD_ARGUMENTS = [
    ({"x": np.empty((0, 2))}, "x is empty"),
    ({"x": []}, "x is empty"),
    ({"x": np.empty((3, 0))}, "x is empty"),
    ({"y": np.empty((0, 2))}, "y is empty"),
    ({"x": np.ones((3, 9)), "y": np.ones(9)}, "x has 9 dimensions but y has 1"),
    ({"x": np.ones((3, 1)), "y": np.ones((3, 9))}, "x has 1 dimensions? but y has 9"),
    ({"x": np.ones((3, 2, 2, 2))}, "x must have shape"),
    ({"x": 3.0}, "x must have shape"),
    ({"x": [[1, 2], [3]]}, "x must be a rectangular array"),
    ({"x": X * 1j}, "x must be .* real numbers"),
    ({"x": X * 1e200}, "rescale the points"),
    ({"weights": np.ones(4)}, "weights must have one row for each of the 3 points"),
    ({"weights": np.ones((1, 3))}, "weights must have one row"),
    ({"weights": 1.0}, "weights must have one row"),
    ({"kernel": "gausian"}, "kernel must be one of .*'gaussian'.*'energy'.*not 'gausian'"),
    ({"kernel": sw.Gaussian}, r"pass Gaussian\("),
    ({"kernel": np.exp}, r"Radial\(function\)"),
    ({"method": "slice"}, "method must be one of 'auto'.*'slicing'.*not 'slice'"),
    ({"tol": -1e-3}, "tol must be"),
    ({"tol": np.nan}, "tol must be"),
    ({"tol": "small"}, "tol must be"),
    ({"rng": "seed"}, "rng must be"),
    ({"rng": -1}, "rng must be"),
]


@CALLS
@pytest.mark.parametrize(("arguments", "message"), BAD_ARGUMENTS)
def test_bad_arguments(arguments, message, call):
    with pytest.raises(sw.InputError, match=message):
        call(**{"x": X, "y": Y} | arguments)


@CALLS
def test_tensors_on_different_devices(call):
    torch = pytest.importorskip("torch")
    with pytest.raises(sw.InputError, match="x is on device cpu but y is on device meta"):
        call(torch.ones(3, 2), torch.ones(3, 2, device="meta"))


@pytest.mark.parametrize("scale", [0, -1.0, np.inf, np.nan])
def test_a_scale_must_be_positive(scale):
    with pytest.raises(sw.InputError, match="scale must be"):
        sw.kernel_sum(X, kernel=sw.Gaussian(scale))


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        (sw.methods.Slicing, {"count": 0}, "count must be"),
        (sw.methods.Slicing, {"count": 2.5}, "count must be"),
        (sw.methods.Slicing, {"count": 10**9}, "count is .* over the limit"),
        (sw.methods.Slicing, {"directions": "random"}, "directions must be one of .*'iid'"),
        (sw.methods.Slicing, {"landmarks": -1}, "landmarks must be"),
        (sw.methods.Landmarks, {"count": 0}, "count must be"),
        (sw.methods.Landmarks, {"count": 10**6}, "count is .* over the limit"),
        (sw.methods.RandomFeatures, {"count": 10**9}, "count is .* over the limit"),
        (sw.methods.RandomFeatures, {"sampling": "halton"}, "sampling must be one of"),
    ],
)
def test_bad_options_of_methods(method, options, message):
    with pytest.raises(sw.InputError, match=message):
        method(**options)


@pytest.mark.parametrize(("dtype", "weight"), [(np.float32, 3e38), (np.float64, 1e308)])
@pytest.mark.parametrize("route", ["function", "product", "gradient"])
def test_sums_too_large_for_their_type(route, dtype, weight):
    x, weights = normal(50, 2).astype(dtype), np.full(50, weight)
    op = sw.KernelOperator(x)
    routes = {
        "function": lambda w: sw.kernel_sum(x, None, w),
        "product": op.dot,
        "gradient": op.gradient,
    }
    with pytest.raises(sw.InputError, match=f"too large for {np.dtype(dtype)}"):
        routes[route](weights)


@pytest.mark.parametrize("count", [10, 2000])
def test_a_function_that_gives_nan_is_refused(count):
    kernel = sw.Radial(lambda r: np.where(r > 1, np.nan, 1.0))
    with pytest.raises(sw.InputError, match="function"):
        sw.kernel_sum(normal(count, 3), kernel=kernel)


@pytest.mark.parametrize("action", ["dot", "gradient", "error"])
def test_an_operator_checks_each_set_of_weights(action):
    act = getattr(sw.KernelOperator(X, Y), action)
    with pytest.raises(sw.InputError, match="weights must have one row for each of the 3"):
        act(np.ones(4))
    with pytest.raises(sw.InputError, match="weights has NaN at row 1"):
        act([1, np.nan, 1])
