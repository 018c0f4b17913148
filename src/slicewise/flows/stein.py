"""The kernel sums of SVGD, at a cost that suits a loop.

Checking a sum costs more than the sum. So only some steps are checked. The others take the field
exactly at a few particles and interpolate it, and each checked step chooses those particles anew,
until they reproduce its velocities everywhere. This is SVGD with the Nyström kernel, whose error
vanishes with the field itself, though the field's two terms do not.
"""

from dataclasses import replace

import numpy as np

from slicewise._core.types import Floats, Indices
from slicewise.kernels import Kernel
from slicewise.sums.entry import checked_sums
from slicewise.sums.exact import ExactSums
from slicewise.sums.landmarks import Landmarks
from slicewise.sums.methods import Auto, Method
from slicewise.sums.problem import Problem
from slicewise.sums.solving import planning

STEPS_BETWEEN_CHECKS = 40
# With fewer particles than this the sums are cheap anyway.
FEWEST_PARTICLES = 3000
# The number of landmarks doubles from the first count, while it stays under the last.
FIRST_LANDMARKS, MOST_LANDMARKS = 48, 768
# As for any sum, no single velocity may be off by more than this many tolerances.
ENTRY_TOLERANCES = 20


class SteinSums:
    """v(z) = mean [K(x, z) score(x) + ∇ₓ K(x, z)] at the particles of successive steps."""

    def __init__(self, tol: float, method: Method, rng: np.random.Generator) -> None:
        self.tol, self._method, self._rng = tol, method.for_loop(), rng
        self._calls = 0
        self._rows: Indices | None = None

    def __call__(self, x: Floats, scores: Floats, kernel: Kernel) -> Floats:
        problem = Problem(x, x, kernel, self.tol)
        due, self._calls = self._calls % STEPS_BETWEEN_CHECKS == 0, self._calls + 1
        if self._rows is not None and not due:
            return _interpolated(problem, scores, self._rows)
        masses, summing = np.full((len(x), 1), 1 / len(x)), (self.tol, self._method, self._rng)
        pull, _ = checked_sums(x, x, scores / len(x), kernel, *summing)
        push = checked_sums(x, x, masses, kernel, *summing, gradient=True)[0][:, 0]
        velocity = pull - push
        if due and self.tol and isinstance(self._method, Auto) and len(x) >= FEWEST_PARTICLES:
            sizes = _lengths(pull) + _lengths(push)
            self._rows = self._landmarks(problem, scores, velocity, sizes)
        return velocity

    def _landmarks(
        self, problem: Problem, scores: Floats, velocity: Floats, sizes: Floats
    ) -> Indices | None:
        """Return particles from which the velocities follow within the tolerance, if few do."""
        rows = self._rng.choice(len(sizes), FIRST_LANDMARKS, replace=False)
        allowed = ENTRY_TOLERANCES * self.tol * np.maximum(sizes, sizes.mean())
        while len(rows) <= MOST_LANDMARKS:
            errors = _lengths(_interpolated(problem, scores, rows) - velocity)
            if errors.sum() <= self.tol * sizes.sum() and (errors <= allowed).all():
                return rows
            # Drawing by the error finds the tails, and does not crowd as taking the worst would.
            errors[rows] = 0
            draws = errors**2 / self._rng.exponential(size=len(errors))
            rows = np.concatenate([rows, np.argpartition(draws, -len(rows))[-len(rows) :]])
        return None


def _lengths(rows: Floats) -> Floats:
    lengths: Floats = np.sqrt(np.einsum("nd,nd->n", rows, rows))
    return lengths


def _interpolated(problem: Problem, scores: Floats, rows: Indices) -> Floats:
    x = problem.x
    # Scores may lie outside the range of float32.
    unit = max(float(scores.max()), -float(scores.min())) or 1.0
    with planning():
        exact = ExactSums(replace(problem, y=x[rows]))
        pull = unit * exact(scores / unit)
        push = exact(np.ones((len(x), 1)), gradient=True)[:, 0]
        rounding = max(float(np.finfo(x.dtype).eps), 1e-14)
        landmarks = Landmarks(problem.kernel, x[rows], x[:0], 0.0, False, rounding)
        velocity = (pull - push) / len(x)
        unit = float(np.abs(velocity).max()) or 1.0
        return unit * landmarks.interpolant(velocity / unit)(x)
