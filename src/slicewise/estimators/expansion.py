"""A fitted function Σ a[n] k(x[n], ·), whose value at a row depends on no other row."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from slicewise._core.types import Floats, Indices
from slicewise.estimators.grams import Gram, RadialGram
from slicewise.estimators.inputs import Cached
from slicewise.estimators.operators import Operator, nearest_squares
from slicewise.sums.approximation import Approximation, Field
from slicewise.sums.exact import ExactSums
from slicewise.sums.fourier import FourierGrid
from slicewise.sums.geometry import NO_ROWS, spread_rows
from slicewise.sums.landmarks import Landmarks
from slicewise.sums.plan import Plan
from slicewise.sums.problem import Problem
from slicewise.sums.solving import planning


@dataclass(frozen=True, eq=False)
class Expansion(Cached):
    """Sums in float64. Among the training rows they take the approximation that the fit checked.

    Elsewhere it is unchecked, so rows off its grid or far from its landmarks are exact.
    """

    gram: Gram
    x: Floats
    weights: Floats
    approximation: Approximation | None = None
    exact_sources: Indices = field(default_factory=lambda: NO_ROWS)

    @classmethod
    def of(cls, operator: Operator, weights: Floats) -> "Expansion":
        plan, gram, x = operator.plan, operator.gram, operator.x
        if plan is None or (found := plan.approximation) is None:
            return cls(gram, x, weights)
        if isinstance(found, Landmarks):
            problem = Problem(x, x, found.kernel, 0.0)
            points = found.points.astype(np.float64) + operator.origin
            found = replace(Landmarks.none_yet(problem, False), points=points, split=found.split)
        assert isinstance(found, Landmarks | FourierGrid)
        return cls(gram, x, weights, replace(found), plan.exact_sources)

    def _plan(self, y: Floats, exact_targets: Indices) -> Plan:
        assert isinstance(self.gram, RadialGram)
        exact = ExactSums(Problem(self.x, y, self.gram.kernel, 0.0))
        return Plan(exact, self.approximation, self.exact_sources, exact_targets)

    @cached_property
    def _field(self) -> Field:
        assert isinstance(self.approximation, Landmarks | FourierGrid)
        # A copy keeps the factors and spectra, so that they stay out of pickles.
        return replace(self.approximation).field(
            self._plan(self.x, NO_ROWS).summarize(self.weights)
        )

    @cached_property
    def _farthest(self) -> float:
        """The squared distance from the landmarks past which few training rows lie."""
        assert isinstance(self.approximation, Landmarks)
        landmarks, count = self.approximation.points, len(self.x)
        rows = np.setdiff1d(spread_rows(count, 4096), self.exact_sources)
        squares = nearest_squares(landmarks, self.x[rows])
        return float(np.quantile(squares, 1 - max(len(landmarks) / count / 4, 1e-3)))

    def _unchecked(self, y: Floats) -> NDArray[np.bool_]:
        if isinstance(found := self.approximation, Landmarks):
            return nearest_squares(found.points, y) > self._farthest
        assert isinstance(found, FourierGrid)
        return np.asarray(((y < found.corner) | (y > found.corner + found.extent)).any(axis=1))

    def __call__(self, y: Floats) -> Floats:
        """Return the (M, C) values at float64 rows."""
        if self.approximation is None:
            return self.gram.sums(self.x, y, self.weights)
        with planning():
            plan = self._plan(y, np.flatnonzero(self._unchecked(y)))
            return plan.read(self._field, self.weights, np.arange(len(y)))
