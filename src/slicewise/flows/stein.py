"""The kernel sums of SVGD, at a cost that suits a loop.

Near a fixed point the field's two terms cancel, so a checked sum of each ends as the exact one.
Instead the field is taken exactly at a few particles and interpolated. This is SVGD with the
Nyström kernel, whose error vanishes with the field. Every few steps those particles are chosen
anew, until they reproduce exact velocities at many others.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from slicewise._backends.cpu.pairs import pair_matrix
from slicewise._core.types import Floats, Indices
from slicewise.flows.scales import some_rows
from slicewise.kernels import Kernel
from slicewise.kernels.formula import DISTANCE
from slicewise.sums.entry import checked_sums
from slicewise.sums.exact import ExactSums
from slicewise.sums.landmarks import Landmarks
from slicewise.sums.methods import Auto, Method
from slicewise.sums.problem import Problem
from slicewise.sums.solving import planning

STEPS_BETWEEN_CHECKS = 20
# A check looks at random particles, and at those farthest from the first landmarks.
RANDOM_PROBES, REMOTE_PROBES = 1024, 256
# With fewer particles than this the sums are cheap anyway.
FEWEST_PARTICLES = 3000
# The number of landmarks doubles from the first count, while it stays under the last.
FIRST_LANDMARKS, MOST_LANDMARKS = 48, 768
# As for any sum, no single velocity may be off by more than this many tolerances.
ENTRY_TOLERANCES = 20
# Stragglers are this many median distances from the middle, and at most this share of all.
STRAGGLING, MOST_STRAGGLERS = 4, 0.125


class SteinSums:
    """v(z) = mean [K(x, z) score(x) + ∇ₓ K(x, z)] at the particles of successive steps."""

    def __init__(self, tol: float, method: Method, rng: np.random.Generator) -> None:
        self.tol, self._method, self._rng = tol, method.for_loop(), rng
        self._calls = 0
        self._rows: Indices | None = None

    def __call__(self, x: Floats, scores: Floats, kernel: Kernel) -> Floats:
        problem = Problem(x, x, kernel, self.tol)
        if self.tol and isinstance(self._method, Auto) and len(x) >= FEWEST_PARTICLES:
            with planning():
                if self._calls % STEPS_BETWEEN_CHECKS == 0:
                    self._rows = self._landmarks(problem, scores)
                self._calls += 1
                if self._rows is not None:
                    return _velocities(problem, scores, self._rows)
        masses, summing = np.full((len(x), 1), 1 / len(x)), (self.tol, self._method, self._rng)
        pull, _ = checked_sums(x, x, scores / len(x), kernel, *summing)
        return pull - checked_sums(x, x, masses, kernel, *summing, gradient=True)[0][:, 0]

    def _landmarks(self, problem: Problem, scores: Floats) -> Indices | None:
        """Return particles from which the velocities follow within the tolerance, if few do."""
        x, rng = problem.x, self._rng
        rows = rng.choice(len(x), FIRST_LANDMARKS, replace=False)
        remote = pair_matrix(DISTANCE, x[rows], x).min(axis=1).argsort()[-REMOTE_PROBES:]
        probes = np.union1d(remote, rng.choice(len(x), RANDOM_PROBES, replace=False))
        pull, push = _terms(problem, scores, probes)
        sizes = _lengths(pull) + _lengths(push)
        allowed = ENTRY_TOLERANCES * self.tol * np.maximum(sizes, sizes.mean())
        while len(rows) <= MOST_LANDMARKS:
            others = ~np.isin(probes, rows)
            errors = others * _lengths(_field(problem, scores, rows)(x[probes]) - pull + push)
            if errors.sum() <= self.tol * sizes[others].sum() and (errors <= allowed).all():
                return rows
            # Drawing by the error finds the tails, and does not crowd as taking the worst would.
            draws = errors**2 / rng.exponential(size=len(errors))
            rows = np.union1d(rows, probes[draws.argsort()[-len(rows) :]])
        return None


def _lengths(rows: Floats) -> Floats:
    lengths: Floats = np.sqrt(np.einsum("nd,nd->n", rows, rows))
    return lengths


def _terms(problem: Problem, scores: Floats, rows: Indices) -> tuple[Floats, Floats]:
    """Return the exact pull of the scores and push of the kernel at some particles."""
    count, exact = len(scores), ExactSums(replace(problem, y=problem.x[rows]))
    unit = _unit(scores)
    push = exact(np.ones((count, 1)), gradient=True)[:, 0]
    return exact(scores / unit) * (unit / count), push / count


def _velocities(problem: Problem, scores: Floats, rows: Indices) -> Floats:
    """Stragglers are summed exactly: the check cannot see their small velocities go wrong."""
    x = problem.x
    velocity = _field(problem, scores, rows)(x)
    some = some_rows(x, REMOTE_PROBES)
    middle = np.median(some, axis=0)
    away = _lengths(x - middle.astype(x.dtype))
    far = np.flatnonzero(away > STRAGGLING * np.median(_lengths(some - middle)))
    if far.size:
        far = far[away[far].argsort()[-int(MOST_STRAGGLERS * len(x)) :]]
        velocity[far] = np.subtract(*_terms(problem, scores, far))
    return velocity


def _field(problem: Problem, scores: Floats, rows: Indices) -> Callable[[Floats], Floats]:
    """Return the field that is exact at some particles."""
    x, velocity = problem.x, np.subtract(*_terms(problem, scores, rows))
    rounding, unit = max(float(np.finfo(x.dtype).eps), 1e-14), _unit(velocity)
    field = Landmarks(problem.kernel, x[rows], x[:0], 0.0, False, rounding).interpolant(
        velocity / unit
    )
    return lambda places: unit * field(places)


def _unit(values: Floats) -> float:
    """Values may lie outside the range of float32."""
    return max(float(values.max()), -float(values.min())) or 1.0
