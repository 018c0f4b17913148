"""Kernel density estimation."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.utils.validation import check_is_fitted

from slicewise._core.errors import InputError, check_choice, check_count
from slicewise._core.types import Floats, Seed, UserArray
from slicewise.estimators import bandwidths
from slicewise.estimators.inputs import generator, query_points, sample_weights, training_points
from slicewise.estimators.log_density import LogDensity, Sample
from slicewise.estimators.profiles import Profile, as_profile
from slicewise.kernels import Kernel
from slicewise.kernels.base import SCALE_LIMITS, check_between
from slicewise.sums.entry import check_tolerance


class KernelDensity(DensityMixin, BaseEstimator):  # type: ignore[misc]
    """The density p(y) = Σ w[n] F(|x[n] − y| / h) / (h^d ∫F), for weights that add up to 1.

    Args:
        bandwidth: h, or a rule that follows the data's scale: "scott", "silverman", or "cv" for
            the best leave-one-out likelihood.
        kernel: "gaussian", "tophat", "epanechnikov", "exponential", "linear" or "cosine"; or a
            `Gaussian`, `Laplace`, `Matern` or `RationalQuadratic`, whose scale, if set, is h.
        tol: The bound on the error of every log density, however far in the tail.

    Attributes:
        bandwidth_: The bandwidth that is used.

    >>> density = KernelDensity(bandwidth=1).fit([[0.0]])
    >>> density.score_samples([[0.0], [40.0]]).round(3)
    array([  -0.919, -800.919])
    """

    def __init__(
        self,
        *,
        bandwidth: float | str = "scott",
        kernel: Kernel | str = "gaussian",
        tol: float = 1e-3,
    ) -> None:
        self.bandwidth = bandwidth
        self.kernel = kernel
        self.tol = tol

    def _bandwidth(self, sample: Sample, profile: Profile, scale: float | None) -> float:
        if scale is not None:
            if self.bandwidth != "scott":
                raise InputError(
                    f"bandwidth is {self.bandwidth!r}, but kernel has the scale {scale:g}: "
                    "give only one of them"
                )
            return scale
        if not isinstance(self.bandwidth, str):
            return self.bandwidth
        rule = check_choice("bandwidth", self.bandwidth, bandwidths.RULES)
        if rule == "cv":
            return bandwidths.by_cross_validation(sample, profile)
        return bandwidths.by_rule(rule, sample, profile)

    def fit(self, X: UserArray, y: Any = None, sample_weight: UserArray = None) -> Self:
        """Keep the rows of X, and choose the bandwidth. `y` is ignored."""
        tol = check_tolerance(self.tol)
        points, _ = training_points(self, X)
        profile, scale = as_profile(self.kernel, points.shape[1])
        self._weightless, self._weightless_points = np.zeros(len(points), np.bool_), points[:0]
        if sample_weight is None:
            weights = np.full(len(points), 1 / len(points))
        else:
            weights = sample_weights(sample_weight, len(points))
            weights = weights / weights.max()
            weights /= weights.sum()
            if (weightless := weights == 0).any():
                self._weightless, self._weightless_points = weightless, points[weightless]
                points, weights = points[~weightless], weights[~weightless]
        sample = Sample(points, weights)
        bandwidth = self._bandwidth(sample, profile, scale)
        self.bandwidth_ = check_between("bandwidth", bandwidth, *SCALE_LIMITS)
        self._density = LogDensity(sample, profile, self.bandwidth_, tol)
        return self

    def score_samples(self, X: UserArray) -> Floats:
        """Return the log density at each row, in float64. It is −inf outside a compact kernel."""
        points, _ = query_points(self, X)
        return self._density(points)

    def score(self, X: UserArray, y: Any = None) -> float:
        """Return the total log likelihood of the rows. `y` is ignored."""
        return float(self.score_samples(X).sum())

    def leave_one_out_scores(self) -> Floats:
        """Return the log density at each training row, estimated from all the other rows."""
        check_is_fitted(self)
        count = len(self._density.sample.points)
        if count < 2:
            raise InputError("leave_one_out_scores needs two rows with weight, but X had 1 sample")
        scores = np.empty(len(self._weightless))
        scores[~self._weightless] = self._density.leaving_out(np.arange(count))
        if len(self._weightless_points):
            scores[self._weightless] = self._density(self._weightless_points)
        return scores

    def sample(self, n_samples: int = 1, random_state: Seed = None) -> Floats:
        """Return `n_samples` random rows from the density."""
        check_is_fitted(self)
        count, rng = check_count("n_samples", n_samples, least=0), generator(random_state)
        sample, profile = self._density.sample, self._density.profile
        centres = sample.points[rng.choice(len(sample.points), count, p=sample.weights)]
        return centres + self.bandwidth_ * profile.draw(count, self.n_features_in_, rng)
