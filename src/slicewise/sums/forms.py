"""The quadratic form wᵀ K w, to a tolerance that is relative to the form itself.

With signed weights it is a small difference of large sums, so accurate sums are not enough.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from slicewise._backends.cpu.two_samples import Means
from slicewise._backends.primitives import means_and_gradients
from slicewise._core.types import Floats
from slicewise.kernels import Energy, Riesz
from slicewise.kernels.formula import Shape
from slicewise.sums import costs, fourier
from slicewise.sums.exact import ExactSums
from slicewise.sums.geometry import distinct_rows
from slicewise.sums.memory import Memory
from slicewise.sums.methods import Auto, Exact, Method, Slicing
from slicewise.sums.problem import Problem
from slicewise.sums.sliced_form import (
    ATTEMPT_SHARE,
    STANDARD_ERRORS,
    Form,
    SlicedForm,
    climb_slices,
    forced_slices,
)
from slicewise.sums.solving import EXACT_FLOAT32_ERROR, is_left_exact, planning, solve

# Rounding errors of a form stayed under this many times eps · ‖w K‖.
ROUNDING_GROWTH = 4.0
TERM_ROWS = 256
# Merging equal rows pays if at most this share of the rows is left.
FEW_COPIES = 0.75
# Sums cannot be approximated more closely than this.
TIGHTEST_TOLERANCE = 1e-10
# A form that costs less than this is exact. It takes more planning than a sum, and its gradients
# can then share its tiles.
SMALL_FORM = 5 * costs.WORTH_A_LOOK


def term_size(problem: Problem, weights: Floats) -> float:
    """Return ‖w K‖ for a typical value of K at each point, which sets the form's rounding."""
    kernel, x = problem.kernel, problem.x
    if kernel.decays:
        return float(kernel.radial(0.0)) * math.sqrt(weights @ weights)
    radii = problem.radii[0]
    typical = float(radii.mean())
    # The farthest rows count one by one, and a few of the others stand for the rest.
    stride = -(-len(x) // TERM_ROWS)
    far = np.argpartition(radii, -TERM_ROWS)[-TERM_ROWS:] if stride > 1 else np.arange(len(x))
    rest = np.square(weights)
    squares, rest[far] = rest[far], 0
    squares = np.append(squares, np.add.reduceat(rest, np.arange(0, len(x), stride)))
    near = np.minimum(radii[::stride], radii[far].min())
    sizes = np.abs(
        kernel.radial(np.append(np.append(radii[far], near) + typical, [0, typical / 2]))
    )
    return math.hypot(*np.sqrt(squares) * np.maximum(sizes[:-2], sizes[-2:].max()))


def form_rounding(problem: Problem, size: float) -> float:
    """Return the rounding error of a form whose terms have this size."""
    return ROUNDING_GROWTH * size * float(np.finfo(problem.x.dtype).eps)


def is_small(problem: Problem, method: Method) -> bool:
    """Whether a symmetric problem's form is best taken over all its pairs."""
    cost = costs.all_pairs(problem.pair_cost(1), len(problem.x), len(problem.x), symmetric=True)
    return isinstance(method, Auto | Exact) and cost < SMALL_FORM


def after_rounding(problem: Problem, found: Form, rounding: float) -> Form | None:
    """Return a form with the error of its rounding, or None if that calls for float64."""
    allowed = (problem.tol or EXACT_FLOAT32_ERROR) * abs(found.value)
    if problem.x.dtype == np.float32 and not 2 * rounding < allowed < math.inf:
        return None
    # Rounding must not make a squared distance negative.
    value = 0.0 if -STANDARD_ERRORS * (found.error + rounding) <= found.value < 0 else found.value
    return Form(value, math.hypot(found.error, rounding), found.sizes, found.amplification)


def _exactly(problem: Problem, weights: Floats) -> Form:
    return Form(float(weights @ ExactSums(problem)(weights[:, None])[:, 0]))


def _by_sums(problem: Problem, weights: Floats, method: Method, rng: np.random.Generator) -> Form:
    """Tighten the sums until even errors that all had the weights' signs would not matter."""
    # This much cancels between two samples of one law.
    tol = problem.tol * float(np.linalg.norm(weights)) / 4
    while True:
        outcome = solve(replace(problem, tol=tol), weights[:, None], method, rng)
        assert outcome.sums is not None
        sums, sizes = outcome.sums[:, 0], outcome.plan.sizes
        value = float(weights @ sums)
        if outcome.plan.approximation is None or not isinstance(method, Auto):
            return Form(value, 0.0, sizes)
        magnitudes = np.abs(weights) @ np.maximum(np.abs(sums), np.abs(sums).mean())
        bound = max(outcome.error, tol / 4) * float(magnitudes)
        if bound <= problem.tol * abs(value) / 2:
            return Form(value, 2 * bound / STANDARD_ERRORS, sizes)
        tol *= min(0.5, problem.tol * abs(value) / (8 * bound))
        tol = tol if tol > TIGHTEST_TOLERANCE else 0.0


def _forced(problem: Problem, weights: Floats, method: Method, rng: np.random.Generator) -> Form:
    if isinstance(method, Slicing) and (form := SlicedForm.start(problem, weights, rng)):
        return forced_slices(form, method.count, method.directions, method.landmarks)
    return _by_sums(problem, weights, method, rng)


def _without_copies(problem: Problem, weights: Floats) -> tuple[Problem, Floats] | None:
    """Merge equal rows if there are many. Those that two samples share may then cancel."""
    x = problem.x
    if not isinstance(x, np.ndarray) or len(np.unique(problem.radii[0])) > FEW_COPIES * len(x):
        return None
    rows, places = distinct_rows(x)
    net = np.bincount(places, weights).astype(np.float64)
    net[np.abs(net) < 1e-13 * np.bincount(places, np.abs(weights))] = 0
    kept = np.flatnonzero(net) if net.any() else np.zeros(1, np.intp)
    if len(kept) > FEW_COPIES * len(x):
        return None
    points = x[rows[kept]]
    return replace(problem, x=points, y=points), net[kept]


def _automatically(
    problem: Problem, weights: Floats, method: Auto, floor: float, rng: np.random.Generator
) -> Form:
    memory, key = method.memory or Memory(), (problem.x.shape, problem.tol)
    last, exact_cost, found = memory.recall(key), ExactSums(problem).cost(1), None
    worth_trying = ATTEMPT_SHARE * exact_cost > costs.FIRST_FORM * len(problem.x) + costs.CHECK
    if last != {} and worth_trying and (form := SlicedForm.start(problem, weights, rng)):
        found = climb_slices(form, exact_cost, floor, last.get("landmarks") if last else None)
    if found is None and last != {} and (merged := _without_copies(problem, weights)):
        found = (
            _exactly(*merged) if len(merged[1]) < 2 else _automatically(*merged, Auto(), floor, rng)
        )
    if found is None:
        on_a_grid = last != {} and problem.dim <= fourier.LARGEST_DIMENSION
        found = _by_sums(problem, weights, method, rng) if on_a_grid else _exactly(problem, weights)
    memory.keep(key, found.sizes)
    return found


def quadratic_form(
    problem: Problem, weights: Floats, method: Method, rng: np.random.Generator
) -> Form:
    """Return wᵀ K w for a symmetric problem and (N,) weights with Σ|w| about 1.

    The error of a forced method is not known, and only that of rounding is given.
    """
    problem = problem.in_working_precision()
    rounding = form_rounding(problem, term_size(problem, weights))
    if is_small(problem, method) or is_left_exact(ExactSums(problem), method, 1):
        found = _exactly(problem, weights)
    else:
        with planning():
            if isinstance(method, Auto):
                found = _automatically(problem, weights, method, rounding, rng)
            else:
                found = _forced(problem, weights, method, rng)
    checked = after_rounding(problem, found, rounding * found.amplification)
    return checked or quadratic_form(problem.in_float64(), weights, method, rng)


def shares_tiles(problem: Problem, method: Method) -> bool:
    """Whether `form_with_gradients` is the fastest way to a form and its gradients."""
    compiled = problem.kernel.formula().shape != Shape.CALLBACK
    return compiled and is_small(problem, method) and not ExactSums(problem).sorts


def form_with_gradients(
    problem: Problem, weights: Floats, first_count: int, pulls: Sequence[Floats | None]
) -> tuple[Form, Means]:
    """Return the exact form of two pooled samples, and the means and gradients that came with it.

    The first sample's weights add to 1 and the second's to −1. The problem is in its working
    precision, and `pulls` are those of `means_and_gradients`.
    """
    formulas = problem.formula(), problem.formula(gradient=True)
    with np.errstate(all="ignore"):
        means = means_and_gradients(formulas, problem.x, first_count, np.abs(weights), pulls)
        # A power of the distance has one sign, so its means show the size of the terms for free.
        if isinstance(problem.kernel, Energy | Riesz):
            size = float(np.linalg.norm(weights * means.field))
        else:
            size = term_size(problem, weights)
        total = sum(gradient.sum() for gradient in means.gradients if gradient is not None)
    rounding = form_rounding(problem, size)
    found = Form(sum(means.within) - 2 * means.between)
    checked = after_rounding(problem, found, rounding)
    if checked is None or (problem.x.dtype == np.float32 and not math.isfinite(total)):
        return form_with_gradients(problem.in_float64(), weights, first_count, pulls)
    return checked, means
