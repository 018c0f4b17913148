"""The default flow: sliced W₂, on one orthonormal frame a step.

A step of 1 along such a frame gives the particles the target's law on each of its lines, so the
step size is known, and momentum measured worse than overshooting that step by half.

Slices match the two laws long before they match single rows. So if every particle can have a row
of its own, the last few steps pair them off and go straight there.
"""

import math
from functools import cached_property

import numpy as np

from slicewise._backends.cpu.sorting import sort_values, sort_with_order, unsort
from slicewise._core.threads import blocks, map_jobs
from slicewise._core.types import Floats
from slicewise.divergences.line_metric import Lines
from slicewise.divergences.projector import (
    ROUND_VALUES,
    line_jobs,
    lines_with_order,
    sorted_lines,
)
from slicewise.divergences.wasserstein import Wasserstein
from slicewise.flows.drift import Reading
from slicewise.flows.pairing import partners
from slicewise.flows.scales import Scales
from slicewise.flows.stepping import GOLDEN, Stepper, cooling
from slicewise.flows.tails import RankScale

OVERSHOOT = 1.5
MOST_LINES = 32
# Slices would drown a column in the noise of wider ones, so none stays narrower than this share.
NARROWEST_COLUMN = 0.25
# A larger target is sampled afresh at each step: this many rows a particle, or in all.
ROWS_A_PARTICLE, FEWEST_ROWS = 16, 2**13
# The share of the steps that goes straight to the partners, and the steps that pay for one tree.
LANDING_SHARE, STEPS_A_TREE, MOST_TREES = 0.03, 30, 32
# A value within this share of its column's spread from one of the target's is that value.
ARRIVED = 1e-8


class Transport(Stepper):
    """Samples are held with one row a column, which makes projections and moves contiguous."""

    def __init__(self, scales: Scales, steps: int, rng: np.random.Generator) -> None:
        self._samples, self._steps, self._rng = scales.samples, steps, rng
        self._scales, spreads = scales, scales.columns
        varying = spreads > 0
        self._dim = int(varying.sum())
        self._varying = slice(None) if varying.all() else varying
        self._stretch = np.maximum(1, NARROWEST_COLUMN * spreads.max() / spreads[varying])
        # Projections of far-off data would lose their digits.
        self._origin = scales.rows[1][0, :, None]
        self._target = self._local(self._samples.y)
        self._ranks = RankScale(self._target[self._varying], spreads[varying])
        self._goal = self._ranks.apply(self._target[self._varying])
        self._angle, self._shrink = rng.uniform(0, math.pi), 1.0
        x, y = self._samples.x, self._samples.y
        weighted = self._samples.x_weights is not None or self._samples.y_weights is not None
        self._pairs_off = len(x) == len(y) and not weighted
        self._landing = steps - math.ceil(LANDING_SHARE * steps) * self._pairs_off
        self._partners: Floats | None = None

    def _local(self, points: Floats) -> Floats:
        return np.subtract(points.T, self._origin, order="C")

    def read(self, x: Floats, step: int) -> Reading:
        local = self._local(x)
        if self._dim < 2:
            square, moves = self._along_axes(local)
            return Reading(math.sqrt(square), moves.T)
        square, moves = self._along_frame(local, step)
        if self._landing <= step < self._steps:
            moves = (self._partners_of(local) - local) / (self._steps - step)
        elif step in (0, self._steps - 1):
            # The first step removes any offset and units. The last gets each column exactly right.
            moves = self._along_axes(local)[1]
        return Reading(math.sqrt(square), moves.T)

    def move(self, x: Floats, reading: Reading, step: int) -> Floats:
        return reading.velocity if self._shrink == 1 else self._shrink * reading.velocity

    def tidied(self, moved: Floats, reading: Reading, step: int) -> Floats:
        """Once the particles arrive, 2.9999999999999996 becomes the target's own 3."""
        if step < self._steps - 1 and reading.loss > ARRIVED * self._scales.finest:
            return moved
        for column, spread, goal in zip(moved.T, self._scales.columns, self._sorted, strict=True):
            reach = ARRIVED * spread or np.inf
            nearest = goal[np.searchsorted(goal, column - reach).clip(max=len(goal) - 1)]
            np.copyto(column, nearest, where=np.abs(nearest - column) <= reach)
        return moved

    @cached_property
    def _sorted(self) -> Floats:
        return np.sort(np.array(self._samples.y.T, np.float64, order="C"))

    def retreat(self) -> None:
        self._shrink /= 2

    def _partners_of(self, local: Floats) -> Floats:
        if self._partners is None:
            x, y = (
                np.multiply(p[self._varying].T, self._stretch, order="C")
                for p in (local, self._target)
            )
            trees = min(1 + self._steps // STEPS_A_TREE, MOST_TREES)
            self._partners = self._target[:, partners(x, y, trees, self._rng)]
        return self._partners

    def _along_axes(self, local: Floats) -> tuple[float, Floats]:
        moves, weights = local.copy(), self._samples.y_weights
        runs = blocks(len(local), max(2, ROUND_VALUES // self._target.shape[1]))
        total = sum(self._match(moves[run], self._target[run].copy(), weights) for run in runs)
        return total / len(local), moves

    def _along_frame(self, local: Floats, step: int) -> tuple[float, Floats]:
        target, weights = self._target_rows()
        points = self._ranks.apply(local[self._varying])
        frame = self._frame(points, target, step)
        lines = frame * self._stretch
        gaps = lines @ points
        total = self._match(gaps, lines @ target, weights)
        rate = OVERSHOOT * cooling(step, self._steps)
        moves = (rate * frame / self._stretch).T @ gaps
        self._ranks.restore(points, moves)
        if len(moves) < len(local):
            moves, part = np.zeros(local.shape), moves
            moves[self._varying] = part
        return total / len(frame), moves

    def _target_rows(self) -> tuple[Floats, Floats | None]:
        weights, count = self._samples.y_weights, self._goal.shape[1]
        enough = max(ROWS_A_PARTICLE * len(self._samples.x), FEWEST_ROWS)
        if count <= 2 * enough:
            return self._goal, weights
        return self._goal.take(self._rng.choice(count, enough, p=weights), axis=1), None

    def _frame(self, points: Floats, target: Floats, step: int) -> Floats:
        if self._dim == 2:
            angle = self._angle + step * GOLDEN * math.pi / 2
            cosine, sine = math.cos(angle), math.sin(angle)
            return np.array([[cosine, sine], [-sine, cosine]])
        # In high dimension random lines see almost nothing. Those from particles to targets do.
        count = min(self._dim, MOST_LINES)
        starts, ends = (p[:, self._rng.integers(p.shape[1], size=count)] for p in (points, target))
        frame: Floats = np.linalg.qr((ends - starts) * self._stretch[:, None]).Q.T
        return frame

    def _match(self, values: Floats, goals: Floats, goal_weights: Floats | None) -> float:
        """Overwrite each line's values with their optimal moves, and return the sum of W₂²."""
        weights = self._samples.x_weights

        def one_to_one(job: slice) -> float:
            ordered, order = sort_with_order(values[job])
            gaps = np.subtract(sort_values(goals[job]), ordered, out=ordered)
            unsort(gaps, order, values[job])
            return float(np.vdot(gaps, gaps) / values.shape[1])

        def by_mass(job: slice) -> float:
            lines, order = lines_with_order(values[job], weights)
            goal: Lines = sorted_lines(goals[job], goal_weights)
            found = Wasserstein(2).gradients(lines, goal, False)
            unsort(found.values[0] * -found.distances[:, None] / lines.masses(), order, values[job])
            return float(found.distances @ found.distances)

        even = weights is None and goal_weights is None and values.shape == goals.shape
        jobs = line_jobs(len(values), values.shape[1] + goals.shape[1])
        return sum(map_jobs(one_to_one if even else by_mass, jobs))
