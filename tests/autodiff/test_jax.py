"""JAX's transforms, against NumPy and torch."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import slicewise as sw
from slicewise._backends.autodiff import slice_functions
from tests.autodiff import cases
from tests.autodiff.cases import arrays, label, leaves

SLICED = sw.Sliced(slices=2)
X, Y, A, B = arrays()


@pytest.fixture
def double():
    before = jax.config.jax_enable_x64
    jax.config.update("jax_enable_x64", True)
    yield
    jax.config.update("jax_enable_x64", before)


def summed(x, y, rng=None):
    return sw.kernel_sum(x, y, kernel=sw.SlicedKernel(slices=2), rng=rng).sum()


def assert_like_torch(function, *values, transform=jax.jit, atol=1e-12):
    tensors = leaves(*values)
    truth = function(*tensors)
    differentiated = transform(jax.value_and_grad(function, range(len(values))))
    value, gradients = differentiated(*map(jnp.asarray, values))
    assert value.dtype == jnp.float64
    assert_allclose(value, truth.item(), atol=atol)
    for found, expected in zip(gradients, torch.autograd.grad(truth, tensors), strict=True):
        assert_allclose(found, expected, atol=atol)


def eagerly(function):
    return function


@pytest.mark.parametrize("divergence", cases.DIVERGENCES + cases.SEARCHES[:2], ids=label)
def test_every_divergence_agrees_with_torch(divergence, double):
    def value(x, y, a, b):
        return divergence(x, y, x_weights=a, y_weights=b, rng=3)

    assert_like_torch(value, X, Y, A, B, transform=eagerly)


@pytest.mark.parametrize("transform", [eagerly, jax.jit])
def test_sums_batches_and_scales_agree_with_torch(transform, double):
    def value(x, y, weights, scale):
        sums = sw.kernel_sum(x[0], y, weights, kernel=sw.CramerWold(scale))
        mmds = sw.squared_mmd(x, y, kernel=sw.Laplace(scale), x_weights=weights)
        return (sums**2).sum() + (mmds**2).sum() + sw.kernel_sum(y).sum() + SLICED(x[1], Y, rng=0)

    assert_like_torch(value, np.stack([X, 2 * X]), Y, A, 1.3, transform=transform)


def test_a_python_number_as_the_scale():
    def value(scale):
        return sw.kernel_sum(X, kernel=sw.Gaussian(scale)).sum()

    assert_allclose(jax.grad(value)(1.3), (value(1.3001) - value(1.2999)) / 2e-4, rtol=1e-5)


def test_operators(double):
    operator = sw.KernelOperator(jnp.asarray(X), Y)
    assert_like_torch(lambda weights: ((operator @ weights) ** 2).sum(), A)

    def value(x, weights):
        return (sw.KernelOperator(x, Y, kernel="energy") @ weights).sum()

    assert_like_torch(value, X, A, transform=eagerly)
    with pytest.raises(sw.InputError, match="x is traced by JAX"):
        jax.jit(value)(X, A)


def network_slices(matrix):
    return sw.CustomSlices(5, function=lambda x, theta: (x @ matrix) ** 3 @ theta.T)


@pytest.mark.parametrize("run_values", [slice_functions.RUN_VALUES, 30])
def test_a_slice_functions_weights_get_their_gradient(run_values, double, monkeypatch):
    monkeypatch.setattr(slice_functions, "RUN_VALUES", run_values)
    assert_like_torch(lambda x, m: sw.Sliced(slices=network_slices(m))(x, Y, rng=0), X, np.eye(3))


def test_a_search_over_a_slice_function_works_outside_jit(double):
    def value(x, matrix):
        return sw.MaxSliced(slices=network_slices(matrix), starts=1, steps=3)(x, X[::-1] + 1, rng=0)

    assert_like_torch(value, X, np.eye(3), transform=eagerly, atol=1e-7)
    with pytest.raises(sw.InputError, match="traced by JAX"):
        jax.jit(value)(X, np.eye(3))


@pytest.mark.parametrize("call", [SLICED, summed], ids=["sliced", "sum"])
def test_keys_and_vmap(call):
    x, y = jnp.asarray(X), jnp.asarray(Y)
    step = jax.jit(jax.value_and_grad(lambda x, key: call(x, y, rng=key)))
    values, gradients = jax.vmap(step, (None, 0))(x, jax.vmap(jax.random.key)(jnp.arange(3)))
    assert gradients.shape == (3, *x.shape)
    assert_allclose(values, [call(X, Y, rng=seed) for seed in range(3)], rtol=1e-5)
    assert call(x, y, rng=jax.random.PRNGKey(2)) == call(x, y, rng=jnp.array(2)) == values[2]
    assert_allclose(jax.grad(partial(call, rng=1))(x, y), gradients[1], rtol=1e-6)


@pytest.mark.parametrize("call", [SLICED, summed], ids=["sliced", "sum"])
def test_without_a_key_each_compiled_step_draws_fresh_slices(call):
    step = jax.jit(jax.value_and_grad(call, (0, 1)))
    steps = [step(X, Y) for _ in range(3)]
    assert len({float(value) for value, _ in steps}) == 3
    for value, (in_x, in_y) in steps:
        # Both values are homogeneous of degree 1, if both passes have the same slices.
        assert_allclose(np.sum(in_x * X) + np.sum(in_y * Y), value, rtol=1e-4)


@pytest.mark.parametrize(
    ("given", "returned"),
    [
        ("float16", "float16"),
        ("bfloat16", "bfloat16"),
        ("float32", "float32"),
        ("int32", "float32"),
    ],
)
def test_results_keep_their_type(given, returned):
    x, y = jnp.asarray(X).astype(given), jnp.asarray(Y).astype(given)
    for value in (jax.jit(sw.energy_distance)(x, y), sw.kernel_sum(x), SLICED.estimate(x, y).value):
        assert (isinstance(value, jax.Array), value.dtype) == (True, returned)
    if given == returned:
        assert jax.grad(sw.energy_distance)(x, y).dtype == given


@pytest.mark.parametrize("call", [sw.energy_distance, summed])
def test_second_derivatives_and_forward_mode_raise(call):
    x, function = jnp.asarray(X), partial(call, y=Y)
    for second in (jax.hessian(function), jax.jacrev(jax.grad(function))):
        with pytest.raises(NotImplementedError, match="first derivatives only"):
            second(x)
    with pytest.raises(TypeError, match="forward-mode"):
        jax.jvp(function, (x,), (x,))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: jax.jit(SLICED)(x, x[:, :2]), "x has 3 dimensions but y has 2"),
        (lambda x: jax.jit(sw.kernel_sum)(x, x, x[1:]), "weights must have one row for each"),
        (lambda x: jax.jit(SLICED.estimate)(x, x), "x is traced by JAX"),
        (lambda x: jax.jit(lambda key: SLICED.estimate(x, x, rng=key))(0), "rng is traced by JAX"),
        (lambda x: jax.jit(lambda d: sw.Sliced(slices=d)(x, x))(x), "directions .* are constants"),
        (lambda x: jax.grad(SLICED)(x.at[1, 2].set(np.nan), x), "x has NaN at row 1, column 2"),
        (lambda x: SLICED(x, torch.ones(2, 3)), "x and y come from different array libraries"),
        (lambda x: SLICED(x, x, rng=jax.random.split(jax.random.key(0))), "rng must be one key"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(sw.InputError, match=message):
        call(jnp.asarray(X))


@pytest.mark.parametrize("y", [Y, jnp.asarray(Y)], ids=["general", "short"])
def test_bad_numbers_under_jit_are_reported_when_the_step_runs(y):
    with pytest.raises(Exception, match="x has NaN at row 0, column 0"):
        jax.jit(lambda x: sw.energy_distance(x, y))(X * np.nan).block_until_ready()


def test_compiled_shortcuts_keep_their_options_apart_and_may_decline():
    def value(x, y, scale):
        kernel = sw.Gaussian(scale)
        return (sw.kernel_sum(x, y, kernel=kernel) ** 2).sum() + sw.squared_mmd(x, y, kernel=kernel)

    both = jax.value_and_grad(lambda x, y: value(x, y, 1.0) + value(x, y, 2.0), (0, 1))
    batch = np.float32([X, 1e-10 * X]), np.float32([Y, 1e-10 * Y + 1e-9])
    values, gradients = jax.jit(jax.vmap(both))(*batch)
    for item, pair in enumerate(zip(*batch, strict=True)):
        x, y = leaves(*pair)
        truth = value(x, y, 1.0) + value(x, y, 2.0)
        assert_allclose(values[item], truth.item(), rtol=1e-5)
        for found, expected in zip(gradients, torch.autograd.grad(truth, (x, y)), strict=True):
            assert_allclose(found[item], expected, atol=1e-5 * float(expected.abs().max()))


def test_beside_other_devices_a_step_gives_the_same(monkeypatch):
    expected = jax.jit(jax.value_and_grad(sw.energy_distance))(X, Y)
    monkeypatch.setattr(jax, "devices", lambda devices=jax.devices: 2 * devices())
    found = jax.jit(jax.value_and_grad(lambda x, y: sw.energy_distance(x, y)))(X, Y)
    assert all(map(np.array_equal, found, expected))
