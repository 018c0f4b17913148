"""The default flow: sliced W₂, on one orthonormal frame a step.

A step of 1 along such a frame gives the particles the target's law on each of its lines, so the
step size is known, and momentum measured worse than overshooting that step by half.

Slices match the two laws long before they match single rows. So if every particle can have a row
of its own, the last few steps pair them off and go straight there.
"""

import math

import numpy as np

from slicewise._backends.cpu.sorting import match_ranks, sort_with_order, unsort
from slicewise._core.threads import blocks, map_jobs, run_jobs
from slicewise._core.types import Floats
from slicewise.divergences.projector import (
    FAR_FROM_ORIGIN,
    Projector,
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
from slicewise.slices.families import Linear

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
TURNED_AT_ONCE = 2**12


class Transport(Stepper):
    def __init__(self, scales: Scales, steps: int, rng: np.random.Generator) -> None:
        self._samples, self._steps, self._rng = scales.samples, steps, rng
        self._scales, spreads = scales, scales.columns
        x, y = self._samples.x, self._samples.y
        self._varying = np.flatnonzero(spreads)
        # Constant columns take no part in slices.
        self._stretch, self._unstretch = np.zeros((2, len(spreads)))
        stretch = np.maximum(1, NARROWEST_COLUMN * spreads.max() / spreads[self._varying])
        self._stretch[self._varying], self._unstretch[self._varying] = stretch, 1 / stretch
        self._ranks = RankScale(scales)
        self._goal = self._ranks.apply(y)
        # Projections of far-off data would lose their digits.
        origin = self._goal[0].astype(np.float64)
        far = (np.abs(origin) > FAR_FROM_ORIGIN * spreads)[self._varying].any()
        self._projector = Projector(Linear(), origin if far else None)
        self._angle, self._shrink = rng.uniform(0, math.pi), 1.0
        weighted = self._samples.x_weights is not None or self._samples.y_weights is not None
        pairs_off = len(x) == len(y) and not weighted
        self._landing = steps - math.ceil(LANDING_SHARE * steps) * pairs_off
        self._partners: Floats | None = None

    def read(self, x: Floats, step: int) -> Reading:
        if len(self._varying) < 2:
            return self._along_axes(x)
        points, (target, weights) = self._ranks.apply(x), self._target_rows()
        frame = self._frame(points, target, step)
        lines, project = frame * self._stretch, self._projector.project
        gaps = project(points, lines)
        loss = math.sqrt(self._match(gaps, project(target, lines), weights) / len(frame))
        if step == self._steps:
            return Reading(loss, x[:0])
        if step >= self._landing:
            moves: Floats = self._partners_of(x) - x
            moves /= self._steps - step
        elif step in (0, self._steps - 1):
            # The first step removes any offset and units. The last gets each column exactly right.
            moves = self._along_axes(x).velocity
        else:
            back = frame * (OVERSHOOT * cooling(step, self._steps) * self._unstretch)
            moves = np.empty(x.shape)
            Projector(self._projector.family).each_block(
                moves, back, lambda rows, block: np.matmul(gaps[:, rows].T, back, out=block)
            )
            self._ranks.restore(x, points, moves)
        return Reading(loss, moves)

    def move(self, x: Floats, reading: Reading, step: int) -> Floats:
        return reading.velocity if self._shrink == 1 else self._shrink * reading.velocity

    def tidied(self, moved: Floats, reading: Reading, step: int) -> Floats:
        """Once the particles arrive, 2.9999999999999996 becomes the target's own 3."""
        last = step == self._steps - 1
        if last and self._partners is not None and self._shrink == 1:
            return self._partners.astype(np.float64, copy=False)
        if not last and reading.loss > ARRIVED * self._scales.finest:
            return moved

        def snap(job: slice) -> None:
            ordered, order = sort_with_order(_columns(moved, job))
            goals = sorted_lines(_columns(self._samples.y, job), None).values
            for column, spread, goal in zip(ordered, self._scales.columns[job], goals, strict=True):
                reach = ARRIVED * spread or np.inf
                nearest = goal[np.searchsorted(goal, column - reach).clip(max=len(goal) - 1)]
                np.copyto(column, nearest, where=np.abs(nearest - column) <= reach)
            unsort(ordered.copy(), order, ordered)
            moved[:, job] = ordered.T

        run_jobs(snap, self._column_jobs())
        return moved

    def retreat(self) -> None:
        self._shrink /= 2

    def _partners_of(self, x: Floats) -> Floats:
        if self._partners is None:
            y = self._samples.y
            first, second = (np.subtract(rows, y[0], dtype=np.float64) for rows in (x, y))
            if (self._stretch != 1).any():
                first *= self._stretch
                second *= self._stretch
            trees = min(1 + self._steps // STEPS_A_TREE, MOST_TREES)
            self._partners = y.take(partners(first, second, trees, self._rng), axis=0)
        return self._partners

    def _column_jobs(self) -> list[slice]:
        x, y = self._samples.x, self._samples.y
        dim = x.shape[1]
        # Fewer columns than fill a cache line would each read it anew.
        return blocks(dim, max(line_jobs(dim, len(x) + len(y))[0].stop, min(dim // 4, 8)))

    def _along_axes(self, x: Floats) -> Reading:
        moves = np.empty(x.shape)

        def match(job: slice) -> float:
            values = _columns(x, job)
            total = self._match(values, _columns(self._samples.y, job), self._samples.y_weights)
            moves[:, job] = values.T
            return total

        return Reading(math.sqrt(sum(map_jobs(match, self._column_jobs())) / x.shape[1]), moves)

    def _target_rows(self) -> tuple[Floats, Floats | None]:
        weights, count = self._samples.y_weights, len(self._goal)
        enough = max(ROWS_A_PARTICLE * len(self._samples.x), FEWEST_ROWS)
        if count <= 2 * enough:
            return self._goal, weights
        return self._goal.take(self._rng.choice(count, enough, p=weights), axis=0), None

    def _frame(self, points: Floats, target: Floats, step: int) -> Floats:
        """Return orthonormal rows, which are 0 in the constant columns."""
        varying, count = self._varying, min(len(self._varying), MOST_LINES)
        frame = np.zeros((count, points.shape[1]))
        if count == 2:
            angle = self._angle + step * GOLDEN * math.pi / 2
            cosine, sine = math.cos(angle), math.sin(angle)
            frame[:, varying] = (cosine, sine), (-sine, cosine)
            return frame
        # In high dimension random lines see almost nothing. Those from particles to targets do.
        starts, ends = (
            rows[self._rng.integers(len(rows), size=count)] for rows in (points, target)
        )
        frame[:, varying] = np.linalg.qr(((ends - starts) * self._stretch).T[varying]).Q.T
        return frame

    def _match(self, values: Floats, goals: Floats, goal_weights: Floats | None) -> float:
        """Overwrite each line's values with their optimal moves, and return the sum of W₂²."""
        weights = self._samples.x_weights

        def one_to_one(job: slice) -> float:
            distances = match_ranks(values[job], goals[job], slopes=True)
            values[job] *= -values.shape[1] * distances[:, None]
            return float(distances @ distances)

        def by_mass(job: slice) -> float:
            lines, order = lines_with_order(values[job], weights)
            found = Wasserstein(2).gradients(lines, sorted_lines(goals[job], goal_weights), False)
            unsort(found.values[0] * -found.distances[:, None] / lines.masses(), order, values[job])
            return float(found.distances @ found.distances)

        even = weights is None and goal_weights is None and values.shape == goals.shape
        jobs = line_jobs(len(values), values.shape[1] + goals.shape[1])
        return sum(map_jobs(one_to_one if even else by_mass, jobs))


def _columns(points: Floats, job: slice) -> Floats:
    """Return a copy of some columns as rows, turned in blocks that stay in cache."""
    columns = np.empty((job.stop - job.start, len(points)))
    for rows in blocks(len(points), max(TURNED_AT_ONCE // len(columns), 1)):
        columns[:, rows] = points[rows, job].T
    return columns
