import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import identity
from scipy.sparse.linalg import LinearOperator, aslinearoperator, cg, eigsh

import slicewise as sw
from tests import brute_force
from tests.brute_force import assert_contract, reference, relative_error
from tests.sums.samples import KERNELS, LARGE, METHODS, X, Y, normal, sheet

PAIRS = [
    (method, name)
    for method in METHODS
    for name in ("gaussian", "laplace", "energy", "logarithmic")
    if method != "features" or KERNELS[name].positive_definite
]


def with_outlier(count, dim, seed=0):
    """One far point makes plans mix exact rows and columns into the approximation."""
    x = normal(count, dim, seed=seed)
    x[3] = 40
    return x


def rounding(method):
    # Features take their sines in float32.
    return 1e-5 if method == "features" else 1e-7


@pytest.mark.parametrize(("method", "name"), PAIRS)
def test_it_is_one_linear_map_and_has_a_transpose(method, name):
    x, y = with_outlier(150, 2), with_outlier(110, 2, seed=1) - 0.5
    op = sw.KernelOperator(x, y, kernel=KERNELS[name], method=METHODS[method], rng=0)
    u, v, z = normal(150, seed=2), normal(150, seed=3), normal(110, seed=4)
    assert (op.shape, op.T.shape) == ((110, 150), (150, 110))
    assert_array_equal(op @ u, op @ u)
    assert_array_equal(op.T.T @ u, op @ u)
    both, room = op @ np.column_stack([u, v]), rounding(method)
    assert relative_error(op @ (3 * u - 0.7 * v), both @ [3, -0.7]) < room
    assert abs(z @ (op @ u) - u @ (op.T @ z)) < room * np.abs(z) @ np.abs(op @ u)


@pytest.mark.parametrize(("method", "name"), PAIRS)
def test_it_is_symmetric_on_one_sample(method, name):
    op = sw.KernelOperator(
        with_outlier(150, 2), kernel=KERNELS[name], method=METHODS[method], rng=0
    )
    basis = normal(150, 4, seed=1)
    form = basis.T @ (op @ basis)
    assert_allclose(form, form.T, atol=rounding(method) * np.abs(form).max())


@pytest.mark.parametrize("method", METHODS)
def test_a_positive_definite_kernel_gives_no_negative_eigenvalue(method):
    op = sw.KernelOperator(normal(60, 2), method=METHODS[method], rng=0)
    eigenvalues = np.linalg.eigvalsh(op @ np.eye(60))
    assert eigenvalues[0] > -1e-5 * eigenvalues[-1]


@pytest.mark.parametrize("dim", [1, 3, 9])
@pytest.mark.parametrize("name", KERNELS)
def test_exact_gradients_match_differences_of_the_sums(name, dim):
    x, y, weights = normal(30, dim), normal(7, dim, seed=1), normal(30, 2, seed=2)
    kernel = KERNELS[name].with_scale(1.3)
    differences = [
        brute_force.sums(kernel, x, y + step, weights)
        - brute_force.sums(kernel, x, y - step, weights)
        for step in 1e-7 * np.eye(dim)
    ]
    slopes = sw.KernelOperator(x, y, kernel=kernel).gradient(weights)
    assert relative_error(slopes, np.stack(differences, axis=-1) / 2e-7) < 1e-6


# The slope of one random feature has no finite mean if the kernel has a kink.
@pytest.mark.parametrize(("method", "name"), [p for p in PAIRS if p != ("features", "laplace")])
def test_gradients_of_forced_methods(method, name):
    x, y, weights = normal(400, 2), normal(150, 2, seed=1), np.ones(400)
    op = sw.KernelOperator(x, y, kernel=KERNELS[name], method=METHODS[method], rng=0)
    truth = brute_force.gradients(op.report.kernel, x, y, weights)
    room = {"exact": 1e-12, "fourier": 0.02, "features": 0.5}.get(method, 0.1)
    if op.report.kernel.singular and method in ("slicing", "both", "landmarks"):
        # The near field is sized for the sums, and a pole's slope reaches further.
        room = 0.25
    assert relative_error(op.gradient(weights), truth) < room


@pytest.mark.parametrize("name", KERNELS)
def test_coincident_points_have_gradient_zero(name):
    op = sw.KernelOperator(np.full((5, 3), 0.1), kernel=KERNELS[name])
    assert_array_equal(op.gradient(np.ones(5)), np.zeros((5, 3)))


PLANNED = [(2, "gaussian", 1e-4), (2, "laplace", 1e-3), (8, "gaussian", 1e-3), (8, "energy", 1e-2)]


def cloud(count, dim, seed=0):
    return normal(count, dim, seed=seed) if dim <= 3 else sheet(count, dim, seed=seed)


@pytest.mark.parametrize(("dim", "name"), [(2, "gaussian"), (2, "laplace"), (8, "gaussian")])
def test_a_planned_operator_meets_the_contract_for_new_weights(dim, name):
    x = cloud(14_000, dim)
    x[:5] *= 6
    weights = np.column_stack([np.random.default_rng(7).random(len(x)), normal(len(x), seed=8)])
    kernel = KERNELS[name].with_scale(brute_force.median_distance(x))
    truth = reference(kernel, x, None, weights)
    for tol in (1e-2, 1e-3):
        op = sw.KernelOperator(x, kernel=kernel, tol=tol, rng=0)
        assert op.report.method != "exact" or tol < 1e-2
        assert op.report.error <= tol
        sums = op @ weights
        assert_contract(sums, truth, tol, nonnegative=[True, False])
        form = weights.T @ sums
        assert form[0, 1] == pytest.approx(form[1, 0], abs=1e-8 * form[0, 0])


@pytest.mark.parametrize(("dim", "name", "tol"), PLANNED)
def test_the_transpose_and_the_gradient_meet_the_tolerance(dim, name, tol):
    x, y = cloud(LARGE, dim), 0.3 + 1.3 * cloud(8000, dim, seed=5)
    op = sw.KernelOperator(x, y, kernel=name, tol=tol, rng=0, weights=np.ones(LARGE))
    kernel = op.report.kernel
    assert op.report.method != "exact"
    assert_contract(op.T @ np.ones(8000), reference(kernel, y, x), tol, kernel.nonnegative)
    column = np.ones((LARGE, 1))
    truth = brute_force.gradients(kernel, x, y[::80], column)
    assert relative_error(op.gradient(column)[::80], truth) < tol


def test_error_measures_weights_that_were_not_planned_for():
    x, signed = normal(800, 8), normal(800, seed=1)
    op = sw.KernelOperator(x, method=METHODS["landmarks"], rng=0, weights=np.ones(800))
    true_error = relative_error(op @ signed, brute_force.sums(op.report.kernel, x, x, signed))
    assert true_error > 3 * op.report.error
    assert true_error / 2 < op.error(signed) < 2 * true_error


def test_an_exact_float32_operator_is_right_for_weights_that_cancel():
    x, kernel = normal(1000, 8).astype(np.float32), sw.Gaussian(400.0)
    op = sw.KernelOperator(x, kernel=kernel, tol=0, weights=np.ones(1000))
    halves = np.repeat([1.0, -1.0], 500)
    assert_contract(op @ halves, brute_force.sums(kernel, x, x, halves), 1e-3)


def test_conjugate_gradients_converge_on_a_planned_operator():
    x = sheet(LARGE, 6)
    op, values = sw.KernelOperator(x, rng=0), np.sin(x[:, 0])
    assert op.report.method != "exact"
    system = op + aslinearoperator(100 * identity(LARGE))
    solution, status = cg(system, values, rtol=1e-8, maxiter=60)
    assert status == 0
    assert (
        relative_error(reference(op.report.kernel, x, x, solution) + 100 * solution, values) < 1e-2
    )


@pytest.mark.parametrize("method", ["exact", "both", "landmarks", "fourier"])
def test_lanczos_finds_the_leading_eigenvalues(method):
    x = normal(200, 2)
    op = sw.KernelOperator(x, method=METHODS[method], rng=0)
    truth = np.linalg.eigvalsh(brute_force.matrix(op.report.kernel, x, x))[-3:]
    assert_allclose(eigsh(op, 3, v0=np.ones(200))[0], truth, rtol=1e-3)


def test_it_behaves_as_a_scipy_operator():
    op = sw.KernelOperator(X, Y, kernel="energy")
    matrix, u, z = brute_force.matrix(sw.Energy(), X, Y), np.arange(3), np.arange(4)
    assert isinstance(op, LinearOperator)
    assert_allclose(op.matvec(u[:, None]), matrix @ u[:, None])
    assert_allclose(op.rmatvec(z), z @ matrix)
    assert_allclose(z @ op, z @ matrix)
    assert_allclose((2 * op) @ u, 2 * matrix @ u)
    assert_allclose((op.H @ op) @ u, matrix.T @ matrix @ u)


def test_later_changes_to_the_points_do_not_reach_it():
    x = normal(20, 2)
    op = sw.KernelOperator(x)
    before = op @ np.ones(20)
    x[:] = 0
    assert_array_equal(op @ np.ones(20), before)


@pytest.mark.parametrize("method", METHODS)
def test_it_survives_pickling(method):
    op, weights = sw.KernelOperator(normal(90, 2), method=METHODS[method], rng=0), normal(90)
    assert_array_equal(pickle.loads(pickle.dumps(op)) @ weights, op @ weights)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("targets", [None, 900])
def test_a_stored_matrix_of_several_blocks(targets, dtype):
    x, weights = normal(1700, 6).astype(dtype), normal(1700, 2, seed=2)
    y = targets and normal(targets, 6, seed=1).astype(dtype)
    kernel, room = sw.Laplace(2.0), 100 * np.finfo(dtype).eps
    op = sw.KernelOperator(x, y, kernel=kernel, tol=0)
    sums = op @ weights
    assert relative_error(sums, brute_force.sums(kernel, x, x if y is None else y, weights)) < room
    back = brute_force.sums(kernel, x if y is None else y, x, weights[:targets])
    assert relative_error(op.T @ weights[:targets], back) < room
    saved = pickle.dumps(op)
    assert len(saved) < 10 * x.nbytes
    assert_array_equal(pickle.loads(saved) @ weights, sums)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_one_vector_on_a_tiny_operator_is_checked_like_columns(dtype):
    x, y, w = (np.random.default_rng(n).normal(size=(n, 3)).astype(dtype) for n in (30, 20, 50))
    operator = sw.KernelOperator(x, y, kernel="energy")
    for side in (operator, operator.T):
        vector = w[: side.shape[1], 0]
        for size in (1, 1e-30, 1e30, 0):
            found, columns = side @ (size * vector), side @ (size * vector[:, None])
            assert found.dtype == dtype
            np.testing.assert_allclose(found, columns[:, 0], rtol=1e-6)
        with pytest.raises(sw.InputError, match="NaN"):
            side @ np.append(vector[1:], dtype("nan"))
