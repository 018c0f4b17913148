"""Measures an estimate against exact sums, and finds the targets that must be exact.

Random probes find the mean error, but miss the few targets where it is worst. So targets are
ranked by how likely they are to break the contract, and probed ever more thinly down that list.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from slicewise._core.devices import to_host
from slicewise._core.types import Floats, Indices, Marks
from slicewise.sums.approximation import Signs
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
# The look is repeated if the trusted sums make up less than this share of the estimated mean.
INFLATED = 0.7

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
    screen: Screen | None = None  # if the targets were a sample


@lru_cache(maxsize=16)
def _probed_ranks(listed: int) -> Indices:
    ranks: Indices = np.unique(np.geomspace(5, listed + 5, SUSPECT_PROBES + 1).astype(int) - 5)
    return ranks[(ranks >= 0) & (ranks < listed)]


class Check:
    """Looks at estimated sums or gradients. Probed entries are replaced by exact values.

    It takes a first look when it is made. If that is `promising`, a `verdict` may follow.
    Of gradients, only the total error is bounded.
    """

    def __init__(
        self, plan: Plan, weights: Floats, sums: Floats, signs: Signs, rng: np.random.Generator
    ) -> None:
        self.exact, self.weights, self.sums, self._rng = plan.exact, weights, sums, rng
        self._problem, self._gradient = plan.problem, sums.ndim == 3
        kernel_positive = self._problem.nonnegative and not self._gradient
        self._positive = np.logical_and(weights.min(axis=0) >= 0, kernel_positive)
        self._allowed = partial(_allowed, self._problem.tol, self._positive)
        self.probed = np.zeros(len(sums), np.bool_)
        self._sizes = magnitudes(sums)
        self._means = self._counted(self._sizes).mean(axis=0)
        self.promising = bool(np.isfinite(self._means).all()) and self._first_look(plan, signs)

    def _counted(self, sizes: Floats) -> Floats:
        """Weigh a sample's rows, so that its few extreme ones do not count as typical."""
        counts = self._problem.stands_for
        return sizes if counts is None else sizes * (counts / counts.mean())[:, None]

    def allowed_if_sampled(self, count: int) -> Callable[[Floats], Floats]:
        """Return the error that sums of a given size may have, if `count` of them are sampled."""
        share = SAMPLED_SHARE * self._problem.tol * self._means * len(self.sums) / count
        return lambda sums: np.minimum(self._allowed(sums, self._means), share)

    def _trusted_totals(self) -> Floats:
        """Add up the sizes of the sums. A suspect's may turn out far smaller than its estimate."""
        self._unsafe[self._suspects[: self._cut]] = True
        totals: Floats = (self.probed | ~self._unsafe) @ self._counted(self._sizes)
        return totals

    def _new_gauge(self, plan: Plan) -> Gauge:
        assert plan.approximation is not None
        problem, means, blur, peaks = self._problem, self._means, plan.approximation.blur, None
        if blur > 0 and not self._gradient:
            weights = np.abs(plan.approximated_weights(self.weights))
            shares = (weights / np.where(means == 0, np.inf, means)).max(axis=1)
            harmless = ENTRY_TOLERANCES * problem.tol / 2
            peaks = hidden_peaks(problem, shares, blur, harmless, self._rng)
        return Gauge(problem.tol, self._positive, means, max(blur, 1e-3 * problem.detail), peaks)

    def _probe(self, rows: Indices) -> tuple[Floats, Floats]:
        """Return the errors at `rows`, and the share of its allowance that each row uses."""
        truth = self.exact(self.weights, rows, self._gradient)
        errors = magnitudes(self.sums[rows] - truth)
        self.sums[rows], self._sizes[rows], self.probed[rows] = truth, magnitudes(truth), True
        used = _ratios(errors, self._allowed(truth, self._means)).max(axis=1)
        return errors, np.zeros_like(used) if self._gradient else used

    def _random_others(self, suspects: Indices) -> Indices:
        count = len(self.sums)
        listed = np.zeros(count, np.bool_)
        listed[suspects] = True
        rows = self._rng.choice(count, min(count, 2 * BULK_PROBES), replace=False)
        others: Indices = rows[~listed[rows]][:BULK_PROBES]
        return others

    def _first_look(self, plan: Plan, signs: Signs) -> bool:
        """Probe down the list of suspects, and at random. Return whether the latter were good."""
        count, means = len(self.sums), self._means
        allowed, listed = self._allowed(self.sums, means), max(1, count // 4)
        self._gauge = self._new_gauge(plan)
        self._risks = self._gauge.risks(self._problem.y, signs, allowed)
        for risk in self._risks:
            risk[plan.exact_targets] = 0
        self._suspects = riskiest(self._risks, listed)

        # Each probed rank stands for the suspects from it to the next.
        ranks = _probed_ranks(listed)
        self._ends = np.append(ranks[1:], listed)
        random_rows = self._random_others(self._suspects)
        rows = np.concatenate([self._suspects[ranks], random_rows])
        estimates = self.sums[rows]
        errors, used = self._probe(rows)
        bad = used > ENTRY_MARGIN

        # Suspects are exact to well past the last bad probe, and until the rest add up to little.
        stand_for = (self._ends - ranks)[:, None] * errors[: len(ranks)]
        self._from_rank = np.cumsum(stand_for[::-1], axis=0)[::-1]
        shares = _ratios(self._from_rank, count * means).max(axis=1)
        self._cut = max(
            2 * int(ranks[bad[: len(ranks)]].max(initial=-2)) + 4,
            int(self._ends[shares > SUSPECTS_SHARE * self._problem.tol].max(initial=0)),
        )

        # The random probes have had no say so far.
        self._bulk_errors = errors[len(ranks) :] if len(random_rows) else np.zeros_like(errors)
        self._noise = Noise(self._bulk_errors.mean(axis=0))
        if signs.doubt is not None:
            least = 4 * signs.doubt[random_rows].mean(axis=0)
            doubt = signs.doubt[rows] + least
            ratios = np.sort(errors / np.where(doubt > 0, doubt, np.inf), axis=0)
            # One freak among the probes must not condemn every target.
            ratio = np.minimum(ratios[-1], 4 * ratios[-1 - len(rows) // 10])
            self._noise = Noise(self._noise.mean, least, ratio)
        self._unsafe = self._noise.swamps(self._sizes, self._positive, signs, allowed)
        self._unsure = bool(self._cut or used.max() > WARNING_SHARE or self._unsafe.any())
        if bad[len(ranks) :].any() or self._cut >= listed:
            return False
        # Wild estimates at a few suspects can inflate the mean, and with it every allowance.
        if self._unsure and ((trusted := self._trusted_totals() / count) < INFLATED * means).any():
            self._means, self.sums[rows], self.probed[rows] = trusted, estimates, False
            self._sizes[rows] = magnitudes(estimates)
            return self._first_look(plan, signs)
        return True

    def _second_look(self, most_avoidable: float) -> bool:
        """Move the cut down the list until many probes just past it are all good.

        Return False as soon as too many suspects have sums large enough for a better plan to serve.
        """
        suspects, unsafe = self._suspects, self._unsafe
        swamped = int(unsafe[suspects].sum()) if self._unsure else 0
        while True:
            unsafe[suspects[: self._cut]] = True
            large = self._sizes[np.flatnonzero(unsafe)] > self._means / 4
            if large.all(axis=1).sum() > most_avoidable:
                return False
            if not self._unsure or self._cut >= len(suspects):
                return True
            band = suspects[self._cut : 2 * max(self._cut, swamped) + BULK_PROBES]
            rest = band[~(unsafe[band] | self.probed[band])]
            count = min(len(rest), int(np.clip(len(band) / 8, BULK_PROBES, 4 * BULK_PROBES)))
            rows = self._rng.choice(rest, count, replace=False)
            self._unsure = not len(rows) or self._probe(rows)[1].max() > ENTRY_MARGIN * 2 / 3
            self._cut += len(band) * self._unsure

    def verdict(self, most_avoidable: float) -> Verdict | None:
        """Return None once over `most_avoidable` sums must be exact. Asking again goes on."""
        if not self._second_look(most_avoidable):
            return None
        tol, unsafe, errors = self._problem.tol, self._unsafe, self._bulk_errors
        bulk = len(self.sums) - len(self._suspects)
        estimate = self._from_rank[self._ends > self._cut][:1].sum(axis=0) + bulk * self._noise.mean
        upper = estimate + 3 * bulk * errors.std(axis=0) / np.sqrt(len(errors))
        totals = self._trusted_totals()
        error = _worst_ratio(estimate, totals)
        passed = (
            self._cut < len(self._suspects)
            and error <= MEAN_MARGIN * tol
            and _worst_ratio(upper, totals) <= UPPER_MARGIN * tol
        )
        screen = None
        if self._problem.stands_for is not None:
            limits = [float(risk[~unsafe].max(initial=0)) for risk in self._risks]
            screen = Screen(self._gauge, self._noise, limits)
        return Verdict(error, passed, np.flatnonzero(unsafe), screen)
