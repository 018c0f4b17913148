"""Measures an estimate against exact sums, and finds the targets that must be exact.

Random probes find the mean error, but miss the few targets where it is worst. So targets are
ranked by how likely they are to break the contract, and probed ever more thinly down that list.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from slicewise._core.devices import to_host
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
WARNING_SHARE = 0.15
CHECK_PROBES = BULK_PROBES + SUSPECT_PROBES


def magnitudes(values: Floats) -> Floats:
    """Return the absolute values of (M, C) sums, or the lengths of (M, C, d) gradients."""
    sizes: Floats = np.abs(values) if values.ndim == 2 else np.sqrt(np.vecdot(values, values))
    return to_host(sizes)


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


def _allowed(tol: float, positive: Marks, sums: Floats, means: Floats) -> Floats:
    allowed = ENTRY_TOLERANCES * tol * np.maximum(magnitudes(sums), means)
    if positive.any():
        np.minimum(allowed, POSITIVE_SHARE * np.maximum(sums, 0), out=allowed, where=positive)
    return allowed


@dataclass(frozen=True, eq=False)
class Gauge:
    """Judges any target by its estimate and its signs. It holds none of the points."""

    tol: float
    positive: Marks
    means: Floats
    length: float
    peaks: Callable[[Floats], Floats] | None

    def risks(self, y: Floats, signs: Signs, allowed: Floats) -> list[Floats]:
        """Return a few guesses at each target's error, over the error that it is allowed."""
        strictness = _ratios(self.means, allowed).max(axis=1)
        risks = [strictness]
        if signs.nearest is not None:
            # Errors grow with the squared distance from the landmarks.
            risks = [strictness * (1 + signs.nearest / self.length**2)]
        if signs.doubt is not None:
            risks.append(_ratios(signs.doubt, allowed).max(axis=1))
        if self.peaks is not None:
            risks.append(strictness * (self.peaks(y) + self.tol))
        return risks


@dataclass(frozen=True, eq=False)
class Noise:
    """What the probes showed of the errors: their mean, and their ratio to the doubt."""

    mean: Floats
    least_doubt: Floats | float = 0.0
    ratio: Floats | float = 0.0

    def swamps(self, sizes: Floats, positive: Marks, signs: Signs, allowed: Floats) -> Marks:
        unsafe: Marks = np.any((sizes < NOISE_FLOOR * self.mean) & positive, axis=1)
        if signs.doubt is not None:
            likely = (signs.doubt + self.least_doubt) * self.ratio
            unsafe |= (likely > DOUBT_MARGIN * allowed).any(axis=1)
        return unsafe


@dataclass(frozen=True, eq=False)
class Screen:
    """Carries a verdict on a sample over to the other targets.

    One is trusted if it passes the same rules, and is no riskier than some trusted row was.
    """

    gauge: Gauge
    noise: Noise
    limits: list[float]

    def unsafe(self, y: Floats, sums: Floats, signs: Signs) -> Marks:
        gauge = self.gauge
        allowed = _allowed(gauge.tol, gauge.positive, sums, gauge.means)
        unsafe = self.noise.swamps(np.abs(sums), gauge.positive, signs, allowed)
        for risk, limit in zip(gauge.risks(y, signs, allowed), self.limits, strict=True):
            unsafe |= ~(risk <= limit)
        return unsafe


@dataclass(frozen=True, eq=False)
class Verdict:
    """The error that is left once `suspects` are exact, and whether that meets the contract."""

    error: float
    passed: bool
    suspects: Indices
    avoidable: int = 0  # the suspects whose sums are large enough for a better plan to serve
    screen: Screen | None = None  # if the targets were a sample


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

    @cached_property
    def _allowed(self) -> Callable[[Floats, Floats], Floats]:
        return partial(_allowed, self.exact.problem.tol, self._positive)

    def _counted(self, sizes: Floats) -> Floats:
        """Weigh a sample's rows, so that its few extreme ones do not count as typical."""
        counts = self.exact.problem.stands_for
        return sizes if counts is None else sizes * (counts / counts.mean())[:, None]

    def allowed_if_sampled(self, count: int) -> Callable[[Floats], Floats]:
        """Return the error that sums of a given size may have, if `count` of them are sampled."""
        totals = np.abs(self.sums).sum(axis=0)
        share = SAMPLED_SHARE * self.exact.problem.tol * totals / count
        return lambda sums: np.minimum(self._allowed(sums, totals / len(self.sums)), share)

    def _gauge(self, plan: Plan, means: Floats) -> Gauge:
        assert plan.approximation is not None
        problem, blur, peaks = self.exact.problem, plan.approximation.blur, None
        if blur > 0 and not self._gradient:
            weights = np.abs(plan.approximated_weights(self.weights))
            shares = (weights / np.where(means == 0, np.inf, means)).max(axis=1)
            harmless = ENTRY_TOLERANCES * problem.tol / 2
            peaks = hidden_peaks(problem, shares, blur, harmless, self.rng)
        return Gauge(problem.tol, self._positive, means, max(blur, 1e-3 * problem.detail), peaks)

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
        if not np.isfinite(means := self._counted(magnitudes(sums)).mean(axis=0)).all():
            return Verdict(np.inf, False, NO_ROWS)
        allowed, listed = self._allowed(sums, means), max(1, count // 4)
        gauge = self._gauge(plan, means)
        risks = gauge.risks(self.exact.problem.y, signs, allowed)
        for risk in risks:
            risk[plan.exact_targets] = 0
        suspects = riskiest(risks, listed)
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
        noise = Noise(mean)
        if signs.doubt is not None:
            least = 4 * signs.doubt[random_rows].mean(axis=0)
            doubt = signs.doubt[rows] + least
            ratios = np.sort(errors / np.where(doubt > 0, doubt, np.inf), axis=0)
            # One freak among the probes must not condemn every target.
            noise = Noise(mean, least, np.minimum(ratios[-1], 4 * ratios[-1 - len(rows) // 10]))
        unsafe = noise.swamps(sizes, self._positive, signs, allowed)
        if cut or used.max() > WARNING_SHARE or unsafe.any():
            cut = self._second_look(suspects, cut, unsafe, means)
        unsafe[suspects[:cut]] = True

        estimate = from_rank[ranks + spans > cut][:1].sum(axis=0) + len(bulk) * mean
        upper = estimate + 3 * len(bulk) * bulk_errors.std(axis=0) / np.sqrt(len(bulk_errors))
        # An exact entry may turn out far smaller than its estimate.
        trusted = ~unsafe
        trusted[rows] = True
        totals = trusted @ self._counted(sizes)
        error = _worst_ratio(estimate, totals)
        passed = (
            cut < listed
            and error <= MEAN_MARGIN * tol
            and _worst_ratio(upper, totals) <= UPPER_MARGIN * tol
            and not bad[len(ranks) :].any()
        )
        rows, screen = np.flatnonzero(unsafe), None
        if self.exact.problem.stands_for is not None:
            screen = Screen(gauge, noise, [float(risk[~unsafe].max(initial=0)) for risk in risks])
        avoidable = int((sizes[rows] > means / 4).all(axis=1).sum())
        return Verdict(error, passed, rows, avoidable, screen)
