"""Measures an estimate against exact sums, and finds the targets that must be exact.

Random probes find the mean error, but miss the few targets where it is worst. So targets are
ranked by how likely they are to break the contract, and probed ever more thinly down that list.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from slicewise._backends.cpu.pairs import pair_sums
from slicewise._core.types import Floats, Indices
from slicewise.kernels import Gaussian, Laplace
from slicewise.sums.exact import ExactSums
from slicewise.sums.geometry import NO_ROWS, distances_from
from slicewise.sums.problem import Problem

# The contract: an entry may be off by this many tolerances of the larger of itself and the mean,
# and a sum of non-negative terms by this share of itself.
ENTRY_TOLERANCES = 20.0
POSITIVE_SHARE = 0.1

# The margins on it. A probe may use this share of what its entry is allowed.
ENTRY_MARGIN = 0.3
# The estimated error, and that plus three standard errors, may use these shares of the tolerance.
MEAN_MARGIN, UPPER_MARGIN = 0.7, 0.9
# The suspects that stay approximate may use this share of the tolerance.
SUSPECTS_SHARE = 0.35
# A non-negative sum below this many mean errors is computed exactly.
NOISE_FLOOR = 30.0

BULK_PROBES = 96
SUSPECT_PROBES = 48
CHECK_PROBES = BULK_PROBES + SUSPECT_PROBES
MOST_HOT_SPOTS = 24


def relative_error(estimate: Floats, truth: Floats) -> float:
    """Return Σ|ŝ − s| / Σ|s| for the worst column."""
    axes = (0, *range(2, truth.ndim))
    return _worst_ratio(np.abs(estimate - truth).sum(axis=axes), np.abs(truth).sum(axis=axes))


def _ratios(errors: Floats, sizes: Floats) -> Floats:
    """Divide, counting no error as 0 and what is not a number as infinite."""
    with np.errstate(all="ignore"):
        ratios = np.where(errors == 0, 0.0, errors / sizes)
    return np.where(np.isnan(ratios), np.inf, ratios)


def _worst_ratio(errors: Floats, sizes: Floats) -> float:
    return float(_ratios(errors, sizes).max())


def _hot_spots(
    problem: Problem, weights: Floats, blur: float, harmless: float, rng: np.random.Generator
) -> tuple[Indices, Floats]:
    """Return heavy sources and tight clusters, and the peak that each adds at its own place.

    `weights` are magnitudes, in units of the mean sum. A peak that is narrower than the blur is
    invisible from elsewhere, so nothing but a look at the sources can find it.
    """
    profile = problem.kernel.radial(blur * np.array([0.0, 0.1, 2.0]))
    sharpness = float(np.ptp(profile))
    total = weights.sum()
    if sharpness * total < harmless:
        return NO_ROWS, np.empty(0)
    # Enough draws, in proportion to weight, that a cluster which matters is drawn a few times.
    draws = int(np.clip(4 * sharpness * total / harmless, 96, min(4096, len(problem.y) / 8)))
    marks = (np.arange(draws) + rng.random(draws)) * (total / draws)
    rows = np.minimum(np.searchsorted(np.cumsum(weights), marks), len(weights) - 1)
    points = problem.x[rows]
    crowd = pair_sums(Gaussian(blur / 3).formula(), points, points, np.ones((draws, 1)))[:, 0]
    peaks = sharpness * np.maximum((crowd - 1) * total / draws, weights[rows])
    spots, heights = [], []
    while len(spots) < MOST_HOT_SPOTS and peaks[best := peaks.argmax()] > harmless / 4:
        spots.append(rows[best])
        heights.append(peaks[best])
        peaks[distances_from(points[best], points) < blur] = 0
    return np.array(spots, np.intp), np.array(heights)


@dataclass(frozen=True, eq=False)
class Verdict:
    """The error that is left once `suspects` are exact, and whether that meets the contract."""

    error: float
    passed: bool
    suspects: Indices


@dataclass(frozen=True, eq=False)
class Check:
    """One look at estimated (M, C) sums. Probed entries are replaced by their exact values."""

    exact: ExactSums
    weights: Floats
    sums: Floats
    rng: np.random.Generator

    @cached_property
    def _positive(self) -> NDArray[np.bool_]:
        """Marks the columns whose terms are all non-negative."""
        return np.logical_and(self.weights.min(axis=0) >= 0, self.exact.problem.nonnegative)

    def _allowed(self, sums: Floats, means: Floats) -> Floats:
        allowed = ENTRY_TOLERANCES * self.exact.problem.tol * np.maximum(np.abs(sums), means)
        own = np.where(self._positive, POSITIVE_SHARE * np.maximum(sums, 0), np.inf)
        return np.minimum(allowed, own)

    def _risks(self, nearest: Floats | None, blur: float) -> Floats:
        """Return each target's likely error, over the error that it is allowed."""
        problem = self.exact.problem
        means = np.abs(self.sums).mean(axis=0)
        means[means == 0] = np.inf
        # Errors grow with the squared distance from the landmarks.
        likely = np.full(len(self.sums), problem.tol / 2)
        if nearest is not None:
            likely *= 0.5 + nearest / (2 * max(blur, 1e-3 * problem.detail) ** 2)
        if blur > 0:
            shares = (np.abs(self.weights) / means).max(axis=1)
            harmless = ENTRY_TOLERANCES * problem.tol / 2
            spots, peaks = _hot_spots(problem, shares, blur, harmless, self.rng)
            if len(spots):
                fall = Laplace(blur / 2).formula()
                likely += pair_sums(fall, problem.x[spots], problem.y, peaks[:, None])[:, 0]
        with np.errstate(all="ignore"):
            risks: Floats = likely / np.fmin.reduce(self._allowed(self.sums, means) / means, axis=1)
        return risks

    def verdict(self, nearest: Floats | None, blur: float, already_exact: Indices) -> Verdict:
        sums, tol, count = self.sums, self.exact.problem.tol, len(self.sums)
        if not np.isfinite(sums).all():
            return Verdict(np.inf, False, NO_ROWS)
        risks = self._risks(nearest, blur)
        risks[already_exact] = 0
        listed = max(1, count // 4)
        order = np.argpartition(-risks, listed - 1)
        suspects, bulk = order[:listed], order[listed:]
        suspects = suspects[np.argsort(-risks[suspects])]

        # Each probed rank stands for the suspects from it to the next.
        ranks = np.unique(np.geomspace(5, listed + 5, SUSPECT_PROBES + 1).astype(int) - 5)
        ranks = ranks[(ranks >= 0) & (ranks < listed)]
        spans = np.diff(ranks, append=listed)
        random_rows = self.rng.choice(bulk, min(BULK_PROBES, len(bulk)), replace=False)
        rows = np.concatenate([suspects[ranks], random_rows])
        truth = self.exact(self.weights, rows)
        errors = np.abs(sums[rows] - truth)
        sums[rows] = truth
        totals = np.abs(sums).sum(axis=0)
        used = _ratios(errors, self._allowed(truth, totals / count)).max(axis=1)

        # Suspects are exact to well past the last bad probe, and until the rest add up to little.
        from_rank = np.cumsum((spans[:, None] * errors[: len(ranks)])[::-1], axis=0)[::-1]
        bad = used[: len(ranks)] > ENTRY_MARGIN
        cut = 2 * int(ranks[bad].max()) + 4 if bad.any() else 0
        heavy = _ratios(from_rank, totals).max(axis=1) > SUSPECTS_SHARE * tol
        cut = max(cut, int((ranks + spans)[heavy].max(initial=0)))
        left = from_rank[ranks + spans > cut][:1].sum(axis=0)

        # The random probes have had no say so far.
        bulk_errors = errors[len(ranks) :] if len(bulk) else np.zeros_like(errors)
        mean = bulk_errors.mean(axis=0)
        estimate = left + len(bulk) * mean
        upper = estimate + 3 * len(bulk) * bulk_errors.std(axis=0) / np.sqrt(len(bulk_errors))
        # An exact entry may turn out far smaller than its estimate.
        totals -= np.abs(sums[np.setdiff1d(suspects[:cut], rows)]).sum(axis=0)
        error = _worst_ratio(estimate, totals)
        passed = (
            cut < listed
            and error <= MEAN_MARGIN * tol
            and _worst_ratio(upper, totals) <= UPPER_MARGIN * tol
            and used[len(ranks) :].max(initial=0) <= ENTRY_MARGIN
        )
        drowned = ((sums < NOISE_FLOOR * mean) & self._positive).any(axis=1)
        return Verdict(error, passed, np.union1d(suspects[:cut], np.flatnonzero(drowned)))
