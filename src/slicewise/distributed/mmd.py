"""The squared MMD of samples that lie in chunks."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from slicewise._core.types import Floats
from slicewise.distributed.blocks import Block
from slicewise.distributed.pairs import Pair
from slicewise.distributed.scale import ChunkedPool
from slicewise.distributed.summation import Summation, Sums
from slicewise.distributed.survey import Held, Survey
from slicewise.divergences.mmd import SquaredMMD
from slicewise.divergences.unbiasing import own_share, own_values, term_tolerance
from slicewise.kernels import Kernel, NonRadialKernel, as_kernel
from slicewise.sums.entry import checked_sums
from slicewise.sums.exact import ExactSums
from slicewise.sums.forms import after_rounding, form_rounding, quadratic_form, term_size
from slicewise.sums.methods import Auto, Exact, Method, Slicing, as_method
from slicewise.sums.nonradial import check_own_method
from slicewise.sums.problem import Problem
from slicewise.sums.sliced_form import Form, SlicedForm, climb_slices, forced_slices
from slicewise.sums.solving import planning


def _on_a_plane(problem: Problem) -> Problem:
    """Lay a line in the plane, where its slices differ and so can show their error."""
    rest, widened = problem.rest, partial(np.pad, pad_width=((0, 0), (0, 1)))
    assert rest is not None
    flat = replace(
        rest,
        total=lambda work, dtype: rest.total(lambda x, weights: work(widened(x), weights), dtype),
        centre=np.append(rest.centre, 0),
    )
    return replace(problem, x=(x := widened(problem.x)), y=x, rest=flat)


def _by_slices(
    problem: Problem, held: Held, method: Auto | Slicing, rng: np.random.Generator
) -> Form | None:
    """Return the form by landmarks and slices, or None if they cannot give it."""
    if (form := SlicedForm.start(problem, held.weights[:, 0], rng)) is None:
        return None
    rounding = form_rounding(problem, term_size(problem, held.noise_weights[:, 0]))
    # A pass costs the same multiple of the held rows' as it has rows, and all pairs its square.
    exact_cost = ExactSums(problem).cost(1) * len(held.rows) / len(held.points)
    found = (
        forced_slices(form, method.count, method.directions, method.landmarks)
        if isinstance(method, Slicing)
        else climb_slices(form, exact_cost, rounding)
    )
    if found is None:
        return None
    checked = after_rounding(problem, found, rounding * found.amplification)
    return checked or _by_slices(problem.in_float64(), held, method, rng)


def _weighted(sums: Sums, block: Block) -> float:
    return float(block.weights[:, 0] @ sums(block)[:, 0])


def _form(
    survey: Survey,
    held: Held,
    kernel: Kernel | NonRadialKernel,
    tol: float,
    method: Method,
    rng: np.random.Generator,
) -> Form:
    """Return wᵀ K w."""
    if isinstance(kernel, Kernel):
        if held.rest is not None and tol and isinstance(method, Auto | Slicing):
            problem = Problem(held.points, held.points, kernel, tol, held.rest)
            problem = _on_a_plane(problem) if problem.dim == 1 else problem
            if found := _by_slices(problem.in_working_precision(), held, method, rng):
                return found
        if held.rest is None or (held.fits and isinstance(method, Auto | Exact)):
            whole = held if held.rest is None else held.gathered()
            problem = Problem(whole.points, whole.points, kernel, tol)
            return quadratic_form(problem, whole.weights[:, 0], method, rng)
    wide = replace(held, points=held.points.astype(np.float64))
    method = Exact() if isinstance(method, Auto) else method
    sums = Summation(wide, kernel, tol, method, rng).at(survey, wide)
    return Form(survey.rows.total(partial(_weighted, sums)))


def _own_pairs(kernel: Kernel | NonRadialKernel, block: Block) -> Floats:
    squares = block.weights[:, 0] ** 2
    return np.array([squares.sum(), squares @ own_values(kernel, block.points)])


def _unbiasing_term(
    mmd: SquaredMMD,
    survey: Survey,
    dtype: np.dtype[np.floating],
    kernel: Kernel | NonRadialKernel,
    biased: float,
    rng: np.random.Generator,
) -> Form:
    """Return the mean of K over a sample's pairs of different rows, less that over all pairs."""
    squares, diagonal = survey.rows.total(partial(_own_pairs, kernel))
    share = own_share(survey.rows.naming.name, np.sqrt([squares]))
    factor, held = share / (1 - share), Held.of(survey, dtype)
    weights = held.weights if held.rest is None else held.weights * held.rest.stands_for[:, None]
    some = survey.sample.points[:: max(1, len(survey.sample) // 8)].astype(dtype)
    rough = factor * checked_sums(held.points, some, weights, kernel, 0, Exact(), None)[0]
    tol = term_tolerance(rough, diagonal / (1 - share), mmd.tol, biased)
    mean = _form(survey, held, kernel, tol, as_method(mmd.method), rng)
    return Form(factor * mean.value - diagonal / (1 - share), factor * mean.error)


@planning()
def chunked_mmd(pair: Pair, mmd: SquaredMMD, rng: np.random.Generator) -> Form:
    signed, kernel, method = pair.signed, as_kernel(mmd.kernel), as_method(mmd.method)
    if own_sums := isinstance(kernel, NonRadialKernel):
        check_own_method(kernel, method)
    held = Held.of(signed, pair.working, longest=own_sums)
    kernel = ChunkedPool(held.points, held=held, sides=pair.sides).completed(kernel, rng)
    biased = Form(0.0) if pair.identical else _form(signed, held, kernel, mmd.tol, method, rng)
    forms = [biased]
    for side in pair.sides if mmd.unbiased else ():
        forms.append(_unbiasing_term(mmd, side, pair.working, kernel, biased.value, rng))
    return Form(sum(form.value for form in forms), math.hypot(*(form.error for form in forms)))
