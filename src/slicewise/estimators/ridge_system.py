"""Solves (D K D + α) b = t: by a factorisation if small, else by conjugate gradients."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy import linalg
from scipy.linalg import lapack
from sklearn.exceptions import ConvergenceWarning

from slicewise._core.errors import InputError
from slicewise._core.threads import blocks
from slicewise._core.types import Floats
from slicewise.estimators.coreset import coreset_inverse
from slicewise.estimators.expansion import Expansion, expansion
from slicewise.estimators.grams import Gram, LinearGram, RadialGram
from slicewise.estimators.nystrom import ROUNDING, Nystrom
from slicewise.estimators.operators import (
    MOST_LANDMARKS,
    Operator,
    Operators,
    are_uneven,
    storing_pays,
    unit_of,
)
from slicewise.sums import costs
from slicewise.sums.exact import ExactSums
from slicewise.sums.fourier import LARGEST_DIMENSION
from slicewise.sums.problem import Problem
from slicewise.sums.solving import planning
from slicewise.sums.stored import MOST_BYTES

# Up to the first size a factorisation is quickest. Up to the second it is the last resort.
SMALL_SYSTEM, LARGEST_FACTORISATION = 1500, 20_000
MOST_STEPS = 5000
# From this many rows on, a grid's products cost far less than a pass over landmarks.
GRID_ROWS, MOST_GRID_STEPS = 20_000, 1000
LARGEST_PRECONDITIONER = 4096
CHECK_PROBES = 384
# The shares of the goal that the operator, the solver and the two together may use.
OPERATOR_SHARE, SOLVER_SHARE, CHECK_SHARE = 0.45, 0.6, 0.85
# In a close fit, the goal is at most this many tolerances of the training residuals.
RESIDUAL_TOLERANCES = 30.0
# A float32 operator gets a float32 preconditioner, up to this ratio of trace to shift.
SINGLE_CONDITION = 1e6
# Nanoseconds of one core: a multiply-add of BLAS, a point of a grid, a pair of NumPy, and a
# stored entry.
MULTIPLY_ADD, GRID_POINT, NUMPY_PAIR, STORED_ENTRY = 0.05, 300.0, 10.0, 0.7

Product = Callable[[Floats], Floats]


def _norms(columns: Floats) -> Floats:
    norms: Floats = np.sqrt(np.einsum("nc,nc->c", columns, columns))
    return norms


def conjugate_gradients(
    product: Product,
    precondition: Product,
    solution: Floats,
    residuals: Floats,
    goals: Product,
    most_steps: int,
) -> int | None:
    """Improve each column in place until its residual meets `goals(solution)`.

    Returns the number of steps, or None if there were too many or the matrix is not definite.
    For an inner product u·G v, `precondition` stacks each direction on G times it, and `product`
    is given both.
    """
    (count, columns), directions = solution.shape, None
    active, last = np.arange(columns), np.ones(columns)
    for step in range(most_steps + 1):
        open_ = ~(_norms(residuals) <= goals(solution))[active]
        if not open_.all():
            active, last = active[open_], last[open_]
            directions = None if directions is None else directions[:, open_]
        if not len(active):
            return step
        own = slice(None) if len(active) == columns else active
        searched = precondition(residuals[:, own])
        sizes = np.einsum("nc,nc->c", residuals[:, own], searched[-count:])
        if directions is not None:
            searched += sizes / last * directions
        images = product(searched)
        curvatures = np.einsum("nc,nc->c", searched[-count:], images)
        if not ((curvatures > 0) & (sizes > 0)).all():
            break
        solution[:, own] += sizes / curvatures * searched[:count]
        residuals[:, own] -= sizes / curvatures * images
        directions, last = searched, sizes
    return None


@dataclass(frozen=True, eq=False)
class Fit:
    function: Expansion
    dual: Floats
    steps: int = 1


@dataclass(frozen=True, eq=False)
class RidgeSystem:
    """D holds the roots of the rows' positive weights, and t = D y. The dual weights are D b."""

    gram: Gram
    x: Floats
    weights: Floats
    y: Floats
    alpha: float
    tol: float

    @cached_property
    def _roots(self) -> Floats:
        return np.sqrt(self.weights)[:, None]

    @cached_property
    def _spreads(self) -> Floats:
        """The norms of the targets about their means, or of constant targets themselves."""
        means = self.weights @ self.y / self.weights.sum()
        spreads, sizes = (_norms(self._roots * y) for y in (self.y - means, self.y))
        return np.where(spreads > 1e-12 * sizes, np.maximum(spreads, 1e-9 * sizes), sizes)

    def _goals(self, solution: Floats, share: float) -> Floats:
        """Return a share of the norms that the residuals may have."""
        fitted = RESIDUAL_TOLERANCES * self.alpha * _norms(solution)
        goals: Floats = self.tol * np.clip(fitted, self.tol * self._spreads, self._spreads)
        return share * goals

    def _matrix(self) -> Floats:
        matrix = np.empty((len(self.x),) * 2)
        for rows in blocks(len(matrix), 1024):
            np.multiply(self.gram.matrix(self.x, self.x[rows]), self._roots.T, out=matrix[rows])
        matrix *= self._roots
        matrix[np.diag_indices_from(matrix)] += self.alpha
        return matrix.T  # LAPACK overwrites only Fortran order.

    def _by_cholesky(self) -> tuple[Floats, bool]:
        """Return the solution, and whether rounding is sure to have left it good."""
        matrix = self._matrix()
        rounding = ROUNDING * len(matrix) * matrix.trace()
        _, solution, failed = lapack.dposv(matrix, self._roots * self.y, overwrite_a=True)
        del matrix, _
        if failed:  # The kernel is not positive definite, or α is lost in the rounding.
            return self._by_pivoting(), False
        return solution, rounding < 1e-9 * self.alpha

    def _by_pivoting(self) -> Floats:
        targets = self._roots * self.y
        if len(targets) <= SMALL_SYSTEM or not self.alpha:
            cut = len(targets) * ROUNDING
            return np.asarray(linalg.lstsq(self._matrix(), targets, cut, lapack_driver="gelsy")[0])
        factor = linalg.lu_factor(self._matrix(), overwrite_a=True, check_finite=False)
        return np.asarray(linalg.lu_solve(factor, targets, check_finite=False))

    def _directly(self) -> Fit:
        solution, sure = self._by_cholesky()
        function = Expansion(self.gram, self.x, self._roots * solution)
        if self.alpha and not sure:
            errors = _norms(
                self._roots * (self.y - function(self.x, self.x.dtype)) - self.alpha * solution
            )
            if not (errors <= max(self.tol, 1e-6) * self._spreads).all():
                message = "alpha is lost in the rounding of the kernel: raise it, or scale X"
                warnings.warn(message, ConvergenceWarning, stacklevel=4)
        return Fit(function, function.weights)

    def _linear(self) -> Fit:
        """Solve for the d slopes, which stay exact where the dual weights cancel."""
        left, values, right = linalg.svd(self._roots * self.x, full_matrices=False)
        kept = values > ROUNDING * math.sqrt(len(self.x)) * values[0]
        left, values, targets = left[:, kept], values[kept, None], self._roots * self.y
        along = left.T @ targets
        shrunk = along / (values**2 + self.alpha)
        solution = left @ shrunk + ((targets - left @ along) / self.alpha if self.alpha else 0)
        return Fit(Expansion(self.gram, right[kept], values * shrunk), self._roots * solution)

    @cached_property
    def _costs(self) -> tuple[float, float]:
        """What one pair costs in float64, and one product with the matrix."""
        (count, dim), columns = self.x.shape, self.y.shape[1]
        if not isinstance(self.gram, RadialGram):
            return NUMPY_PAIR, NUMPY_PAIR * count**2
        problem = Problem(self.x, self.x, self.gram.kernel, 0.0)
        pair = problem.pair_cost(columns)
        ways = [
            ExactSums(problem).cost(columns) / 2 + costs.STEP,
            2 * count * MOST_LANDMARKS * pair,
        ]
        if dim <= LARGEST_DIMENSION:
            ways.append(count * columns * GRID_POINT * dim)
        if storing_pays(self.gram, self.x):
            ways.append(STORED_ENTRY * count**2 / 2)
        return pair, min(ways)

    def _keeps_features(self, landmarks: float) -> bool:
        fits = 8 * len(self.x) * landmarks <= MOST_BYTES
        return fits and self.gram.is_costly(self.x.shape[1])

    def _step_cost(self, landmarks: float) -> float:
        pair = STORED_ENTRY if self._keeps_features(landmarks) else self._costs[0]
        return self._costs[1] + 2 * len(self.x) * landmarks * pair

    def _total_cost(self, landmarks: float, missed: float) -> float:
        """Guess it, if the landmarks miss this much of the diagonal of D K D in all."""
        steps = 3.5 * math.sqrt(1 + 7 * missed / landmarks / self.alpha)
        set_up = MULTIPLY_ADD * landmarks**2 * (len(self.x) / 2 + 3 * landmarks)
        set_up += len(self.x) * landmarks * self._costs[0]
        return set_up + steps * self._step_cost(landmarks)

    def _landmarks(self, operators: Operators) -> tuple[Nystrom, float]:
        """Add landmarks while they promise to save time. Return the diagonal that they miss."""
        rng, size, count = operators.rng, len(self.x), 0
        candidates, most = operators.seeds, min(LARGEST_PRECONDITIONER, size // 4)
        least = self.alpha / self.weights.sum()
        while True:
            nystrom = Nystrom.of(self.gram, candidates, least=0.1 * least)
            rows = rng.choice(size, int(np.clip(size // 64, 256, 2**15)), replace=False)
            rests = nystrom.missed(self.x[rows])
            # A landmark that adds far less than most rows lack only makes the moments dearer.
            least = max(self.alpha / self.weights.sum(), float(np.median(rests)) / 2)
            rests *= self.weights[rows]
            missed, before, count = size * float(rests.mean()), count, len(nystrom.landmarks)
            if missed <= self.alpha or count < 1.05 * before:
                return nystrom, missed
            # In few dimensions, what is missed lies in the tails, and a few landmarks there help.
            uneven = are_uneven(rests)
            choices = [int(count * growth) for growth in (1, 1.5, 2.2, 3) if count * growth <= most]
            falls = {m: (count / m) ** (4 if uneven else 1) for m in choices or [count]}
            guesses = {m: self._total_cost(m, missed * fall) for m, fall in falls.items()}
            if (best := min(guesses, key=guesses.__getitem__)) == count:
                return nystrom, missed
            if uneven:
                new = operators.where_missed(rows, rests, best - count)
                candidates = np.concatenate([nystrom.landmarks, new])
            else:
                candidates = operators.more_landmarks(nystrom.landmarks, best)

    def _preconditioner(self, nystrom: Nystrom, missed: float) -> Callable[..., Floats]:
        """Return the inverse of D F Fᵀ D + shift, by Woodbury's identity."""
        shift, roots = self.alpha + missed / len(self.x), self._roots
        kept: Floats | None = None
        if self._keeps_features(len(nystrom.landmarks)):
            kept = roots * nystrom.features(self.x)
            inner: Floats = kept.T @ kept
        else:
            inner = nystrom.moments(self.x, roots[:, 0], shift / 10)[0]
        # Below this, the difference in Woodbury's identity is all rounding.
        shift = max(shift, 1e-11 * float(inner.trace()))
        suits_single = inner.trace() < SINGLE_CONDITION * shift
        inner[np.diag_indices_from(inner)] += shift
        factor = linalg.cho_factor(inner.T, overwrite_a=True, check_finite=False)

        def inverse(residuals: Floats, beside: Operator | None = None) -> Floats:
            if kept is not None:
                carried = linalg.cho_solve(factor, kept.T @ residuals, check_finite=False)
                return np.asarray((residuals - kept @ carried) / shift)
            features, x, unit = nystrom, self.x, unit_of(residuals)
            if suits_single and beside and beside.origin is not None:
                landmarks = (nystrom.landmarks - beside.origin).astype(np.float32)
                features, x = replace(nystrom, landmarks=landmarks), beside.points
            projected = features.project(x, roots * (residuals / unit))
            carried = linalg.cho_solve(factor, projected, check_finite=False)
            return (residuals - roots * features.combine(x, carried) * unit) / shift

        return inverse

    def _passes(
        self, operators: Operators, operator: Operator, solution: Floats, residuals: Floats
    ) -> bool:
        """Check the true residuals: the operator's own, and what exact probes add to their norm."""
        probes = operators.check_probes(operator, self._roots * solution, CHECK_PROBES)
        rows, roots = probes.rows, self._roots[probes.rows]
        true = self.y[rows] - probes.sums - self.alpha * solution[rows] / roots
        added = probes.norms(true) ** 2 - probes.norms(residuals[rows] / roots) ** 2
        goals = self._goals(solution, CHECK_SHARE)
        return bool((_norms(residuals) ** 2 + added <= goals**2).all())

    def _on_grid(self, operators: Operators) -> Fit | None:
        count, columns = self.y.shape
        # The preconditioner cancels all but α of sums that may be as large as the total weight.
        accuracy = RESIDUAL_TOLERANCES * min(self.tol, 1e-3) * self.alpha / self.weights.sum()
        if count < GRID_ROWS or (grid := operators.gaussian_grid(accuracy, columns)) is None:
            return None
        solution = np.zeros(self.y.shape)
        steps = conjugate_gradients(
            lambda stacked: stacked[count:] + self.alpha * stacked[:count],
            coreset_inverse(grid, self.weights, self.alpha, operators.rng),
            solution,
            self._roots * self.y,
            partial(self._goals, share=SOLVER_SHARE),
            MOST_GRID_STEPS,
        )
        if steps is None:
            return None
        dual = self._roots * solution
        # The recurrence may drift at the coreset's few rows, which probes would miss.
        residuals = self._roots * (self.y - grid(dual)) - self.alpha * solution
        passed = self._passes(operators, grid, solution, residuals)
        return Fit(expansion(grid, dual), dual, max(steps, 1)) if passed else None

    def _by_landmarks(self, operators: Operators) -> Fit | None:
        roots = self._roots
        nystrom, missed = self._landmarks(operators)
        precondition, targets = self._preconditioner(nystrom, missed), roots * self.y
        steps, most = 0, MOST_STEPS
        if len(self.x) <= LARGEST_FACTORISATION:
            factorising = MULTIPLY_ADD * len(self.x) ** 3 / 6
            most = min(most, 30 + int(factorising / self._step_cost(len(nystrom.landmarks)) / 2))
        goals = partial(self._goals, share=SOLVER_SHARE)
        typical, solution = precondition(targets), np.zeros_like(targets)
        while True:
            operator = operators.suited_to(roots * typical, self._goals(typical, OPERATOR_SHARE))

            def product(columns: Floats, operator: Operator = operator) -> Floats:
                return roots * operator(roots * columns) + self.alpha * columns

            inverse = partial(precondition, beside=operator)
            residuals = targets - product(solution) if solution.any() else targets.copy()
            taken = conjugate_gradients(product, inverse, solution, residuals, goals, most)
            if taken is not None:
                steps, typical = steps + taken, solution
                if self._passes(operators, operator, solution, residuals):
                    dual = roots * solution
                    return Fit(expansion(operator, dual), dual, max(steps, 1))
            else:
                solution = np.zeros_like(targets)
            if operator.exact:
                return None

    def solve(self, rng: np.random.Generator) -> Fit:
        if isinstance(self.gram, LinearGram):
            return self._linear()
        kernel = self.gram.kernel if isinstance(self.gram, RadialGram) else None
        # Only a positive diagonal can belong to a positive definite matrix.
        definite = kernel is None or (kernel.radial(0.0) > 0 and not kernel.singular)
        if len(self.x) > SMALL_SYSTEM and self.alpha and self.tol and definite:
            with planning():
                operators = Operators(self.gram, self.x, rng, self.weights)
                found = self._on_grid(operators) or self._by_landmarks(operators)
            if found is not None:
                return found
        if len(self.x) > LARGEST_FACTORISATION:
            raise InputError(
                f"alpha={self.alpha:g} with tol={self.tol:g} cannot be solved on more than "
                f"{LARGEST_FACTORISATION:,} rows: raise alpha or tol, and take a positive "
                "definite kernel"
            )
        return self._directly()
