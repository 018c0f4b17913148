"""The kernel matrix as a SciPy linear operator: planned once, then applied many times."""

import math
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from numbers import Number
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator

from slicewise._backends.autodiff.call import SECOND_DERIVATIVE
from slicewise._backends.autodiff.frameworks import framework_of, given
from slicewise._backends.autodiff.rules import Arrays, Names, Rule, Shapes
from slicewise._backends.autodiff.slice_functions import is_slice_function
from slicewise._core.errors import InputError
from slicewise._core.inputs import (
    ResultType,
    Shape,
    as_points,
    as_weights,
    check_weight_shape,
    framework_name,
    on_both,
)
from slicewise._core.types import Floats, Seed, UserArray
from slicewise.kernels import Kernel, NonRadialKernel
from slicewise.slices.rules import as_generator
from slicewise.sums.backward import Backward
from slicewise.sums.entry import (
    KernelLike,
    check_tolerance,
    fixed_kernel,
    gradient_tolerance,
    runs_on_devices,
)
from slicewise.sums.exact import ExactSums
from slicewise.sums.geometry import spread_rows
from slicewise.sums.methods import Auto, Exact, Method, as_method
from slicewise.sums.nonradial import OwnSums, check_own_method
from slicewise.sums.plan import Plan
from slicewise.sums.problem import Problem
from slicewise.sums.scale_gradient import at_scale, scale_array, tightened
from slicewise.sums.search import Outcome, Side
from slicewise.sums.solving import (
    Report,
    apply_plan,
    choose_plan,
    column_units,
    in_units,
    measured_error,
    needs_float64,
    solve,
)
from slicewise.sums.stored import StoredMatrix


def _typical_weights(typical: Floats | None, count: int, rng: np.random.Generator) -> Floats:
    if typical is None:
        # The easiest weights and the hardest common ones: signed, with a sum of 0.
        signed = rng.standard_normal(count)
        return np.column_stack([np.ones(count), signed - signed.mean()])
    columns = typical.reshape(len(typical), -1) / column_units(typical)
    return columns if len(typical) == count else columns[rng.integers(len(typical), size=count)]


def _kernel_on_host(kernel: KernelLike, arrays: Arrays) -> KernelLike:
    if is_slice_function(getattr(kernel, "slices", None)):
        raise InputError(
            "kernel has a slice function, which an operator takes on NumPy arrays only: "
            "use kernel_sum"
        )
    return at_scale(kernel, arrays["scale"]) if "scale" in arrays else kernel


def plan_operator(
    problem: Problem, typical: Floats | None, method: Method, rng: np.random.Generator
) -> Outcome:
    """Return a plan that meets the contract in both directions, for weights like `typical`."""
    problem = problem.in_working_precision()
    problems = [problem] if problem.symmetric else [problem, problem.transposed]
    sides = [Side(ExactSums(p), _typical_weights(typical, len(p.x), rng)) for p in problems]
    # Later weights may cancel although the typical ones do not.
    for side in sides if problem.x.dtype == np.float32 else []:
        weights = np.hstack([side.weights, _typical_weights(None, len(side.weights), rng)])
        sums = side.exact(weights, spread_rows(len(side.exact.problem.y), 16))
        if needs_float64(side.exact.problem, weights, sums):
            return plan_operator(problem.in_float64(), typical, method, rng)
    outcome = choose_plan(sides, method, rng, reusable=True)
    if not math.isnan(outcome.error):
        return outcome
    views = [(side.view(outcome.plan), side.weights) for side in sides]
    return replace(outcome, error=max(measured_error(p, w, apply_plan(p, w)) for p, w in views))


class KernelOperator(LinearOperator):  # type: ignore[misc]
    """The (M, N) matrix of F(|x[n] − y[m]|), as a linear operator.

    It is one fixed linear map, symmetric when `y` is `x`, so CG and Lanczos converge on it. The
    arguments are those of `kernel_sum`, except that `weights` are only typical ones: the operator
    and its transpose meet `tol` for weights like them. Without any, it is planned for both equal
    weights and random signed ones. It keeps a copy of the points and, if it is exact and fits in
    512 MB, the matrix.

    Products with tensors or JAX arrays are differentiable in the weights, through the exact
    transpose of the map, and in the points and scale that the operator was made from.

    >>> op = KernelOperator([[0, 0], [3, 4]], kernel="energy")
    >>> op @ [1, 2]
    array([-10.,  -5.])
    """

    report: Report
    _plan: Plan | OwnSums
    _stored: StoredMatrix | None = None
    _transposed = False

    def __init__(
        self,
        x: UserArray,
        y: UserArray = None,
        *,
        kernel: KernelLike = "gaussian",
        tol: float = 1e-3,
        method: Method | str = "auto",
        rng: Seed = None,
        weights: UserArray = None,
    ) -> None:
        self._method = as_method(method)
        arrays = given(
            {"x": x}, y=None if y is x else y, weights=weights, scale=scale_array(kernel)
        )
        self._tracked: dict[str, UserArray] = {}
        if (framework := framework_of(arrays)) is not None:
            self._tracked = {
                n: v for n, v in arrays.items() if framework.tracks(v) and n != "weights"
            }
            arrays = {name: framework.detached(value) for name, value in arrays.items()}
            kernel, rng = _kernel_on_host(kernel, arrays), framework.seeded(rng)
        weights = arrays.get("weights")
        sources, targets, self._result = as_points(
            arrays["x"], arrays.get("y"), may_stay=runs_on_devices(kernel), weights=weights
        )
        typical = None if weights is None else as_weights("weights", weights, len(sources))
        sources, targets = on_both(lambda points: points.copy(), sources, targets)
        # Zeros among typical weights say nothing of later ones, so every source counts.
        generator, self._tol = as_generator(rng), check_tolerance(tol)
        fixed = fixed_kernel(kernel, sources, targets, None, generator)
        if isinstance(fixed, NonRadialKernel):
            check_own_method(fixed, self._method)
            self._plan, self.report = (
                OwnSums(fixed, sources, targets),
                Report("exact", {}, 0.0, fixed),
            )
        else:
            problem = Problem(sources, targets, fixed, self._tol)
            typical = typical if typical is not None and typical.any() else None
            outcome = plan_operator(problem, typical, self._method, generator)
            self._plan, self.report = outcome.plan, Report.of(outcome)
            self._stored = StoredMatrix.of(outcome.plan)
        self._points, self._float_name = (
            (sources, targets),
            self._result.half or self._result.dtype.name,
        )
        self._on_numpy = framework is None and self._result == ResultType(self._result.dtype)
        self._gradient_seed = generator.integers(2**63)
        super().__init__(self._result.dtype, (len(targets), len(sources)))

    def _columns(self, weights: UserArray) -> tuple[Floats, Floats, tuple[int, ...]]:
        """Return weights as columns near 1, the columns' units, and the shape of the sums."""
        checked = as_weights("weights", weights, self.shape[1])
        columns = checked.reshape(len(checked), -1)
        units = column_units(columns)
        return columns / units, units, (self.shape[0], *checked.shape[1:])

    def _product(self, weights: UserArray) -> Floats:
        columns, units, shape = self._columns(weights)
        if self._stored is None:
            sums = apply_plan(self._plan, columns)
        else:
            sums = self._stored.product(columns, self._transposed)
        return in_units(sums, units).reshape(shape)

    def _apply(self, rule: "_Product", weights: UserArray) -> UserArray:
        arrays = {"weights": weights, **self._tracked}
        if (framework := framework_of(arrays)) is not None:
            return framework.apply(rule, arrays, 0)
        return self._result.convert(rule.of(weights))

    def _by_shortcut(self, weights: Any) -> Floats | None:
        if self._stored is None or not self._on_numpy or type(weights) is not np.ndarray:
            return None
        fits = weights.shape == self.shape[1:] and weights.dtype == self.dtype
        return self._stored.shortcut(weights, self._transposed) if fits else None

    def dot(self, x: Any) -> Any:
        """Return the sums for (N,) or (N, C) weights, or the product with another operator."""
        if (sums := self._by_shortcut(x)) is not None:
            return sums
        if isinstance(x, LinearOperator | Number):
            return super().dot(x)
        return self._apply(_Product(self), x)

    def __rmatmul__(self, weights: Any) -> Any:
        if framework_name(weights) is None:
            return super().__rmatmul__(weights)
        return (self.T @ weights.T).T if weights.ndim == 2 else self.T @ weights

    def _matmat(self, weights: Floats) -> Floats:
        # SciPy's solvers take NumPy arrays, in the precision that they work in.
        return self._product(weights).astype(np.promote_types(weights.dtype, self.dtype))

    _matvec = _matmat

    def _transpose(self) -> "KernelOperator":
        transposed = copy(self)
        transposed._plan, transposed.shape = self._plan.transposed, self.shape[::-1]
        transposed._transposed = not self._transposed
        transposed._points = sources, targets = self._points[::-1]
        if sources is not targets:
            swapped = {"x": "y", "y": "x"}
            transposed._tracked = {swapped.get(n, n): v for n, v in self._tracked.items()}
        return transposed

    _adjoint = _transpose

    def error(self, weights: UserArray) -> float:
        """Measure the relative error of `op @ weights`, for weights unlike the typical ones."""
        columns, _, _ = self._columns(weights)
        return measured_error(self._plan, columns, apply_plan(self._plan, columns))

    def gradient(self, weights: UserArray, *, tol: float | None = None) -> UserArray:
        """Return the gradient of each sum in its own target, as (M, d) or (M, C, d).

        A pair of coincident points adds 0. A gradient errs more than its sum, so under
        `method="auto"` it is planned and checked anew, to `tol`, which is by default the
        operator's. A forced method gives the gradient of its own sums.
        """
        return self._apply(
            _Slopes(self, self._tol if tol is None else check_tolerance(tol)), weights
        )

    def _slopes(self, tol: float, in_float64: bool, weights: UserArray) -> Floats:
        (columns, units, shape), plan = self._columns(weights), self._plan
        if isinstance(plan, Plan) and isinstance(self._method, Auto | Exact):
            problem = replace(plan.problem.in_float64() if in_float64 else plan.problem, tol=tol)
            slopes = solve(problem, columns, self._method, self._gradient_seed, gradient=True).sums
        else:
            slopes = apply_plan(plan, columns, gradient=True)
        assert slopes is not None
        return in_units(slopes, units).reshape(*shape, -1)


@dataclass(frozen=True, eq=False)
class _Product(Rule):
    """Its arguments are the weights, and those of the operator's own that may need a gradient."""

    operator: KernelOperator

    def float_name(self, arrays: Arrays) -> str:
        return self.operator._float_name

    def shape(self, shapes: Shapes) -> Shape:
        targets, sources = self.operator.shape
        check_weight_shape("weights", shapes["weights"], sources)
        return targets, *shapes["weights"][1:]

    def of(self, weights: UserArray) -> Floats:
        return self.operator._product(weights)

    def value(self, arrays: Arrays, rng: np.random.Generator) -> Floats:
        return self.of(arrays["weights"])

    def pull_back(
        self, arrays: Arrays, cotangent: Floats, wanted: Names, rng: np.random.Generator
    ) -> list[Floats]:
        operator, transposed, kernel = self.operator, self.operator.T, self.operator.report.kernel
        (x, y), tol = operator._points, gradient_tolerance(operator._tol)
        if "scale" in wanted and isinstance(kernel, Kernel):
            x, y, tol = tightened(kernel, x, y, tol)
        slopes = (
            partial(side._slopes, tol, x.dtype == np.float64) for side in (transposed, operator)
        )
        weights = as_weights("weights", arrays["weights"], len(x))
        backward = Backward(x, y, kernel, operator._method, transposed._product, *slopes)
        return backward.gradients(arrays, weights, cotangent, wanted)


@dataclass(frozen=True, eq=False)
class _Slopes(_Product):
    """The gradients of a product in its targets."""

    tol: float

    def shape(self, shapes: Shapes) -> Shape:
        return *super().shape(shapes), self.operator._points[0].shape[1]

    def of(self, weights: UserArray) -> Floats:
        return self.operator._slopes(self.tol, False, weights)

    def pull_back(
        self, arrays: Arrays, cotangent: Floats, wanted: Names, rng: np.random.Generator
    ) -> list[Floats]:
        raise NotImplementedError(SECOND_DERIVATIVE)
