"""Sliced distances between samples that lie in chunks, from their histograms on each slice."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from slicewise._core.errors import InputError
from slicewise._core.threads import blocks, map_jobs, serial_blas
from slicewise._core.types import Floats
from slicewise.distributed.blocks import Block
from slicewise.distributed.histograms import (
    LINES_AT_ONCE,
    Histograms,
    cell_edges,
    on_shared_levels,
    on_shared_places,
)
from slicewise.distributed.pairs import Pair
from slicewise.distributed.rows import Rows
from slicewise.distributed.survey import Held, rows_on_lines
from slicewise.divergences.base import Estimate
from slicewise.divergences.line_metric import Lines
from slicewise.divergences.max_sliced import MaxSliced, climb
from slicewise.divergences.norms import ratio
from slicewise.divergences.plain_pair import RESOLVED, paired
from slicewise.divergences.projector import Projector, sorted_lines
from slicewise.divergences.samples import Samples
from slicewise.divergences.sliced import SliceDivergence
from slicewise.divergences.sliced_pair import SlicedPair, checked_distances
from slicewise.divergences.starts import axes, informed_starts
from slicewise.divergences.wasserstein import Wasserstein
from slicewise.slices.families import Linear

# There are four times as many cells while a rougher count changes the distances by over this.
FIRST_CELLS, MOST_CELLS, LARGEST_CHANGE = 2**10, 2**14, 2e-3
CELLS_A_PASS = 2**19
# A larger change is refused, if the rows are too many to sort.
REFUSED_CHANGE = 1e-2
# Near copies are such on all slices, so a few of them are looked at.
STRAIGHTENED_LINES = 16
# The gap between two samples of one law wiggles within the cells, which halving need not show.
LOST_WITHIN_CELLS = 0.25
ROWS_AT_ONCE, VALUES_AT_ONCE = 2**17, 2**21
# The search for the best slice ends on all rows, where each step takes two passes.
FINAL_CLIMBS, FINAL_STEPS = 2, 8


def _projected(
    projector: Projector, parameters: Floats, block: Block
) -> Iterator[tuple[Floats, Floats, Floats]]:
    """Yield some rows at a time: their (slices, rows) values, their weights and their points."""
    for rows in blocks(len(block), max(1, min(ROWS_AT_ONCE, VALUES_AT_ONCE // len(parameters)))):
        points = block.points[rows]
        yield projector.project(points, parameters), block.weights[rows, 0], points


def _histograms(
    projector: Projector, parameters: Floats, edges: Floats, block: Block
) -> Histograms:
    return Histograms.of(edges, (part[:2] for part in _projected(projector, parameters, block)))


def _values(projector: Projector, parameters: Floats, block: Block) -> list[Floats]:
    return [projector.project(block.points, parameters)]


def _whole_lines(projector: Projector, parameters: Floats, rows: Rows) -> Lines:
    """Bring every row's values on these slices into memory, and sort them."""
    values = np.hstack(rows.total(partial(_values, projector, parameters)))
    if rows.weight_naming is None:
        return sorted_lines(values, None)
    return sorted_lines(values, np.concatenate(rows.total(lambda block: [block.weights[:, 0]])))


def _pulled_back(
    projector: Projector, parameters: Floats, slopes: list[tuple[Floats, Floats]], block: Block
) -> Floats:
    """Return the gradient in the parameters, from each line's derivative for a unit of mass."""
    total = np.zeros(parameters.shape)
    for values, weights, points in _projected(projector, parameters, block):
        for line, own in zip(values, slopes, strict=True):
            line[:] = np.interp(line, *own) * weights
        total += projector.parameter_gradient(points, parameters, values)
    return total


def _moments(projector: Projector, parameters: Floats, variance: bool, block: Block) -> Floats:
    """Return Σ w ∂g/∂θ and, for variances, Σ w g ∂g/∂θ and Σ w g."""
    total = np.zeros((3, *parameters.shape))
    mean = np.broadcast_to(block.weights.T, (len(parameters), len(block)))
    total[0] = projector.parameter_gradient(block.points, parameters, mean)
    for values, weights, points in _projected(projector, parameters, block) if variance else ():
        total[1] += projector.parameter_gradient(points, parameters, values * weights)
        total[2] += (values @ weights)[:, None]
    return total


def _relative_change(distances: Floats, others: Floats) -> float:
    known = ~np.isnan(others)
    changes = (others - distances)[known]
    # The slices' changes have any sign, so their sum may be small by chance.
    return float((abs(changes.sum()) + np.linalg.norm(changes)) / (distances[known].sum() or 1.0))


class ChunkedPair(SlicedPair):
    """Its own points are the held rows, to which the slices and the cells are fitted."""

    def __init__(self, divergence: SliceDivergence, pair: Pair) -> None:
        family = divergence._family
        longest = type(family) is not Linear
        held = Held.of(pair.signed, pair.working, longest=longest)
        in_x = held.weights[:, 0] > 0
        samples = Samples(held.points[in_x], held.points[~in_x])
        super().__init__(divergence._metric, family, samples)
        # As in memory, float32 is tried first, and stands if the distance is far above rounding.
        self._careful, self._least = self.projector, RESOLVED * np.sqrt(np.mean(held.points**2))
        if (quick := paired(self.metric, family, samples).projector).dtype == np.float32:
            self.projector = quick
        self.identical, self._held = pair.identical, held.points
        self._sides = [side.rows for side in pair.sides]
        self._cells, self._change = FIRST_CELLS, 0.0
        self.sorts = False  # whether the samples have proved too close for any cells

    @property
    def precision(self) -> float:
        if self.sorts:
            return super().precision
        return max(super().precision, self._change, LOST_WITHIN_CELLS / self._cells)

    def _counted(self, parameters: Floats) -> list[Histograms]:
        def edges_on(job: slice) -> list[Floats]:
            ordered = np.sort(self.projector.project(self._held, parameters[job]))
            return [cell_edges(line, self._cells) for line in ordered.astype(np.float64)]

        edges = np.concatenate(map_jobs(edges_on, blocks(len(parameters), LINES_AT_ONCE)))
        work = partial(_histograms, self.projector, parameters, edges)
        return [rows.total(work) for rows in self._sides]

    def _lines(self, both: list[Histograms], line: int) -> list[Lines]:
        shared = on_shared_levels if isinstance(self.metric, Wasserstein) else on_shared_places
        return shared(*(own.quantiles(line) for own in both))

    def _measured(self, parameters: Floats) -> Floats:
        """Return the distances on these cells, on half as many, and on some straightened lines."""
        fine, lines = self._counted(parameters), range(len(parameters))
        some = lines[:: -(-len(lines) // STRAIGHTENED_LINES)]
        found = np.full((3, len(lines)), np.nan)
        versions = fine, [own.coarser() for own in fine], [own.straightened() for own in fine]
        for distances, both, chosen in zip(found, versions, (lines, lines, some), strict=True):
            for line in chosen:
                distances[line] = checked_distances(self.metric, *self._lines(both, line))[0]
        return found

    def _by_sorting(self, parameters: Floats) -> Floats:
        self.projector = self._careful
        # A pass takes as many slices as fill half of the room, or one.
        lines = max(1, rows_on_lines() // 2 // sum(map(len, self._sides)))
        found = []
        for part in blocks(len(parameters), lines):
            both = (_whole_lines(self.projector, parameters[part], rows) for rows in self._sides)
            found.append(checked_distances(self.metric, *both))
        return np.concatenate(found)

    def distances(self, parameters: Floats) -> Floats:
        if self.identical:
            return np.zeros(len(parameters))
        if not self.sorts:
            found = self._by_cells(parameters)
            if self._change <= LARGEST_CHANGE:
                return found
            self.sorts = sum(map(len, self._sides)) <= rows_on_lines()
            if not self.sorts and self._change <= REFUSED_CHANGE:
                return found
            if not self.sorts:
                raise InputError(
                    "x and y are too close for histograms to resolve, as near copies are, and "
                    f"have over {rows_on_lines():,} rows, too many to sort: pass np.asarray of "
                    "each, or fewer rows"
                )
        return self._by_sorting(parameters)

    def _by_cells(self, parameters: Floats) -> Floats:
        while True:
            passes = blocks(len(parameters), CELLS_A_PASS // self._cells)
            fine, *rougher = np.hstack([self._measured(parameters[part]) for part in passes])
            self._change = max(_relative_change(fine, other) for other in rougher)
            if self.projector is not self._careful and fine.max() < self._least:
                self.projector = self._careful
            elif self._change <= LARGEST_CHANGE or self._cells >= MOST_CELLS:
                return np.asarray(fine)
            else:
                self._cells *= 4

    def slice_gradients(self, parameters: Floats) -> tuple[Floats, Floats]:
        both, distances = self._counted(parameters), np.empty(len(parameters))
        slopes: tuple[list[tuple[Floats, Floats]], ...] = [], []
        for line in range(len(parameters)):
            first, second = lines = self._lines(both, line)
            found = self.metric.gradients(first, second, False)
            distances[line] = found.distances[0]
            for own, points, in_values in zip(slopes, lines, found.values, strict=True):
                mass = points.masses()[0]
                own.append((points.values[0, mass > 0], ratio(in_values.T, mass)[mass > 0, 0]))
        x_part, y_part = (
            rows.total(partial(_pulled_back, self.projector, parameters, own))
            for rows, own in zip(self._sides, slopes, strict=True)
        )
        return distances, x_part + y_part

    def moment_gaps(self, parameters: Floats, *, variance: bool) -> Floats:
        work = partial(_moments, self.projector, parameters, variance)
        x, y = (rows.total(work) for rows in self._sides)
        gaps: Floats = x[1] - x[2] * x[0] - y[1] + y[2] * y[0] if variance else x[0] - y[0]
        return gaps

    def mean_shift(self) -> Floats:
        shift: Floats = self.moment_gaps(np.zeros((1, self.dim)), variance=False)[0]
        return shift * (not self.identical)


@serial_blas()
def best_slice(divergence: MaxSliced, pair: Pair, rng: np.random.Generator) -> Estimate:
    """Search on the sampled rows, and climb on from the slices that do best on all of them."""
    whole = ChunkedPair(divergence, pair)
    sampled = SlicedPair(whole.metric, whole.projector.family, pair.samples)
    sampled.identical = whole.identical
    on_sample, candidates, shortfall = divergence._search(sampled, rng)
    climbs = divergence._slices_vary(whole.dim) and not whole.identical
    if climbs:
        informed = informed_starts(whole, candidates)
        candidates = np.vstack([candidates, informed, -informed, axes(candidates.shape[1])])
    distances, gain = whole.distances(candidates), 0.0
    if climbs:
        order = np.argsort(-distances, kind="stable")[: divergence.starts]
        distances, candidates = distances[order], candidates[order]
        if whole.metric.differentiable and not whole.sorts:
            best, steps = slice(FINAL_CLIMBS), min(divergence.steps, FINAL_STEPS)
            distances[best], candidates[best], gains = climb(whole, candidates[best], steps)
            gain = float(gains.max())
    value = float(distances.max())
    error = gain + value * (whole.precision + shortfall / (on_sample.max() or 1.0))
    return Estimate(value, error, distances, candidates[distances.argmax()].copy())
