"""Measures an estimate against exact sums, and finds the targets that must be exact.

Random probes find the mean error, but miss the few targets where it is worst. So targets are
ranked by how likely they are to break the contract, and probed ever more thinly down that list.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from slicewise._core.types import Floats, Indices, Marks
from slicewise.sums.approximation import Signs
from slicewise.sums.exact import ExactSums
from slicewise.sums.geometry import NO_ROWS
from slicewise.sums.plan import Plan
from slicewise.sums.risks import hidden_peaks, riskiest

# The contract: an entry may be off by this many tolerances of the larger of itself and the mean,
# and a sum of non-negative terms by this share of itself.
ENTRY_TOLERANCES = 20.0
POSITIVE_SHARE = 0.1

# The margins on it. A probe may use this share of what its entry is allowed.
ENTRY_MARGIN = 0.3
# So may any target's doubt, at the worst ratio of error to doubt among the probes.
DOUBT_MARGIN = 0.45
# The estimated error, and that plus three standard errors, may use these shares of the tolerance.
MEAN_MARGIN, UPPER_MARGIN = 0.7, 0.9
# The suspects that stay approximate may use this share of the tolerance.
SUSPECTS_SHARE = 0.35
# Those whose sums are sampled may use this share, if every one is at its bound.
SAMPLED_SHARE = 0.4
# A non-negative sum below this many mean errors is computed exactly.
NOISE_FLOOR = 50.0

BULK_PROBES = 96
SUSPECT_PROBES = 48
# A probe that uses this share of what its entry is allowed calls for a second look.
WARNING_SHARE = 0.05
CHECK_PROBES = BULK_PROBES + SUSPECT_PROBES


def magnitudes(values: Floats) -> Floats:
    """Return the absolute values of (M, C) sums, or the lengths of (M, C, d) gradients."""
    sizes: Floats = np.abs(values) if values.ndim == 2 else np.sqrt(np.vecdot(values, values))
    return sizes


def relative_error(estimate: Floats, truth: Floats) -> float:
    """Return Σ|ŝ − s| / Σ|s| for the worst column."""
    return _worst_ratio(magnitudes(estimate - truth).sum(axis=0), magnitudes(truth).sum(axis=0))


def _ratios(errors: Floats, sizes: Floats) -> Floats:
    """Divide, counting no error as 0 and what is not a number as infinite."""
    with np.errstate(all="ignore"):
        ratios: Floats = errors / sizes
    if (unknown := np.isnan(ratios)).any():
        ratios[unknown] = np.where(np.broadcast_to(errors, ratios.shape)[unknown] == 0, 0, np.inf)
    return ratios


def _worst_ratio(errors: Floats, sizes: Floats) -> float:
    return float(_ratios(errors, sizes).max())


@dataclass(frozen=True, eq=False)
class Verdict:
    """The error that is left once `suspects` are exact, and whether that meets the contract."""

    error: float
    passed: bool
    suspects: Indices
    avoidable: int = 0  # the suspects whose sums are large enough for a better plan to serve


@dataclass(frozen=True, eq=False)
class Check:
    """One look at estimated sums or gradients. Probed entries are replaced by exact values.

    Of gradients, only the total error is bounded.
    """

    exact: ExactSums
    weights: Floats
    sums: Floats
    rng: np.random.Generator

    @property
    def _gradient(self) -> bool:
        return self.sums.ndim == 3

    @cached_property
    def _positive(self) -> Marks:
        """Marks the columns whose terms are all non-negative."""
        kernel = self.exact.problem.nonnegative and not self._gradient
        marks: Marks = np.logical_and(self.weights.min(axis=0) >= 0, kernel)
        return marks

    def _allowed(self, sums: Floats, means: Floats) -> Floats:
        allowed = ENTRY_TOLERANCES * self.exact.problem.tol * np.maximum(magnitudes(sums), means)
        if self._positive.any():
            own = POSITIVE_SHARE * np.maximum(sums, 0)
            np.minimum(allowed, own, out=allowed, where=self._positive)
        return allowed

    def allowed_if_sampled(self, count: int) -> Callable[[Floats], Floats]:
        """Return the error that sums of a given size may have, if `count` of them are sampled."""
        totals = np.abs(self.sums).sum(axis=0)
        share = SAMPLED_SHARE * self.exact.problem.tol * totals / count
        return lambda sums: np.minimum(self._allowed(sums, totals / len(self.sums)), share)

    def _risks(self, plan: Plan, signs: Signs, means: Floats, allowed: Floats) -> list[Floats]:
        """Return a few guesses at each target's error, over the error that it is allowed."""
        assert plan.approximation is not None
        problem, blur = self.exact.problem, plan.approximation.blur
        strictness = _ratios(means, allowed).max(axis=1)
        risks = [strictness]
        if signs.nearest is not None:
            # Errors grow with the squared distance from the landmarks.
            risks = [strictness * (1 + signs.nearest / max(blur, 1e-3 * problem.detail) ** 2)]
        if signs.doubt is not None:
            risks.append(_ratios(signs.doubt, allowed).max(axis=1))
        if blur > 0 and not self._gradient:
            weights = np.abs(plan.approximated_weights(self.weights))
            shares = (weights / np.where(means == 0, np.inf, means)).max(axis=1)
            harmless = ENTRY_TOLERANCES * problem.tol / 2
            if (peaks := hidden_peaks(problem, shares, blur, harmless, self.rng)) is not None:
                risks.append(strictness * (peaks + problem.tol))
        for risk in risks:
            risk[plan.exact_targets] = 0
        return risks

    def _probe(self, rows: Indices, means: Floats) -> tuple[Floats, Floats]:
        """Return the errors at `rows`, and the share of its allowance that each row uses."""
        truth = self.exact(self.weights, rows, self._gradient)
        errors = magnitudes(self.sums[rows] - truth)
        self.sums[rows] = truth
        used = _ratios(errors, self._allowed(truth, means)).max(axis=1)
        return errors, np.zeros_like(used) if self._gradient else used

    def _second_look(self, suspects: Indices, cut: int, unsafe: Marks, means: Floats) -> int:
        """Move the cut down the list until many probes just past it are all good."""
        while cut < len(suspects):
            band = suspects[cut : 2 * max(cut, int(unsafe[suspects].sum())) + BULK_PROBES]
            rest = band[~unsafe[band]]
            count = min(len(rest), int(np.clip(len(band) / 8, BULK_PROBES, 4 * BULK_PROBES)))
            rows = self.rng.choice(rest, count, replace=False)
            if len(rows) and self._probe(rows, means)[1].max() <= ENTRY_MARGIN * 2 / 3:
                break
            cut += len(band)
        return cut

    def verdict(self, plan: Plan, signs: Signs) -> Verdict:
        sums, tol, count = self.sums, self.exact.problem.tol, len(self.sums)
        if not np.isfinite(means := magnitudes(sums).mean(axis=0)).all():
            return Verdict(np.inf, False, NO_ROWS)
        allowed, listed = self._allowed(sums, means), max(1, count // 4)
        suspects = riskiest(self._risks(plan, signs, means, allowed), listed)
        bulk = np.delete(np.arange(count), suspects)

        # Each probed rank stands for the suspects from it to the next.
        ranks = np.unique(np.geomspace(5, listed + 5, SUSPECT_PROBES + 1).astype(int) - 5)
        ranks = ranks[(ranks >= 0) & (ranks < listed)]
        spans = np.diff(ranks, append=listed)
        random_rows = self.rng.choice(bulk, min(BULK_PROBES, len(bulk)), replace=False)
        rows = np.concatenate([suspects[ranks], random_rows])
        errors, used = self._probe(rows, means)
        bad, sizes = used > ENTRY_MARGIN, magnitudes(sums)

        # Suspects are exact to well past the last bad probe, and until the rest add up to little.
        from_rank = np.cumsum((spans[:, None] * errors[: len(ranks)])[::-1], axis=0)[::-1]
        cut = 2 * int(ranks[bad[: len(ranks)]].max(initial=-2)) + 4
        heavy = _ratios(from_rank, count * means).max(axis=1) > SUSPECTS_SHARE * tol
        cut = max(cut, int((ranks + spans)[heavy].max(initial=0)))

        # The random probes have had no say so far.
        bulk_errors = errors[len(ranks) :] if len(bulk) else np.zeros_like(errors)
        mean = bulk_errors.mean(axis=0)
        unsafe = ((sizes < NOISE_FLOOR * mean) & self._positive).any(axis=1)
        if signs.doubt is not None:
            doubt = signs.doubt + signs.doubt[random_rows].mean(axis=0)
            ratios = np.sort(errors / np.where(doubt[rows] > 0, doubt[rows], np.inf), axis=0)
            # One freak among the probes must not condemn every target.
            ratio = np.minimum(ratios[-1], 4 * ratios[-1 - len(rows) // 10])
            unsafe |= (doubt * ratio > DOUBT_MARGIN * allowed).any(axis=1)
        if cut or used.max() > WARNING_SHARE or unsafe.any():
            cut = self._second_look(suspects, cut, unsafe, means)
        unsafe[suspects[:cut]] = True

        estimate = from_rank[ranks + spans > cut][:1].sum(axis=0) + len(bulk) * mean
        upper = estimate + 3 * len(bulk) * bulk_errors.std(axis=0) / np.sqrt(len(bulk_errors))
        # An exact entry may turn out far smaller than its estimate.
        trusted = ~unsafe
        trusted[rows] = True
        totals = trusted @ sizes
        error = _worst_ratio(estimate, totals)
        passed = (
            cut < listed
            and error <= MEAN_MARGIN * tol
            and _worst_ratio(upper, totals) <= UPPER_MARGIN * tol
            and not bad[len(ranks) :].any()
        )
        rows = np.flatnonzero(unsafe)
        return Verdict(error, passed, rows, int((sizes[rows] > means / 4).all(axis=1).sum()))
