"""The form (p − q)ᵀ K (p − q) for many pairs of groups, exactly."""

import math
from dataclasses import dataclass

import numpy as np

from slicewise._backends.cpu.pairs import (
    LARGEST_JOB,
    TARGETS_PER_JOB,
    BlockSums,
    pair_matrix,
    pair_sums,
)
from slicewise._core.threads import blocks, map_jobs, run_jobs
from slicewise._core.types import Floats, Indices, Marks
from slicewise.sums import costs
from slicewise.sums.forms import form_rounding, term_size
from slicewise.sums.problem import Problem

# Up to this many rows, their whole matrix costs less than a call for each group.
FEW_ROWS = 256


@dataclass(frozen=True, eq=False)
class Groups:
    """A symmetric problem whose rows are sorted by group. Each group's weights add to 1.

    Every group is compared with each of `columns`, which are all groups or one.
    """

    problem: Problem
    weights: Floats
    ends: Indices
    columns: slice

    @property
    def sizes(self) -> Indices:
        return np.diff(self.ends, prepend=0)

    @property
    def starts(self) -> Indices:
        return self.ends - self.sizes

    @property
    def all_pairs(self) -> bool:
        return self.columns == slice(None)

    def pair_costs(self) -> Floats:
        """What each pair costs as a form of its own. In a symmetric matrix it stands twice."""
        first = 10 * costs.FIRST_FORM + 12 * self.problem.dim
        alone: Floats = 4 * costs.STEP + first * self.both(self.sizes.astype(float))
        return alone / 2 if self.all_pairs else alone

    def exact_costs(self) -> Floats:
        """What each pair adds to `exact_forms`. Against one group, its own term is one of them."""
        sizes = self.sizes[:, None].astype(float)
        pairs = sizes * (sizes.T / 2 if self.all_pairs else sizes[self.columns] + sizes / 2)
        found: Floats = self.problem.pair_cost(1) * pairs
        return found

    def squared_norms(self) -> Floats:
        norms: Floats = np.add.reduceat(self.weights**2, self.starts)
        return norms

    def both(self, values: Floats) -> Floats:
        """Add the two groups' values, for each pair."""
        return values[:, None] + values[self.columns]

    def rounding(self) -> Floats:
        size = term_size(self.problem, self.weights) / float(np.linalg.norm(self.weights))
        return form_rounding(self.problem, size) * np.sqrt(self.both(self.squared_norms()))

    def crowding(self, spacing: float) -> Floats:
        """Return the share of each group's pairs that are much closer than a grid's spacing."""
        x, starts = self.problem.x, self.starts
        partners = np.arange(len(x)) + 1
        partners[self.ends - 1] = starts
        gaps = [
            np.linalg.norm(x[part] - x[partners[part]], axis=1) for part in blocks(len(x), 4096)
        ]
        phases = np.concatenate(gaps) * (2 * np.pi / (spacing * math.sqrt(self.problem.dim)))
        shares: Floats = np.add.reduceat(self.weights * np.exp(-(phases**2) / 2), starts)
        return shares

    def from_products(self, own: Floats, cross: Floats) -> Floats:
        return self.both(own) - 2 * cross

    def from_features(self, left: Floats, right: Floats) -> Floats:
        """Return (left[g] − left[h]) · (right[g] − right[h]), if that product is symmetric."""
        return self.from_products(np.vecdot(left, right), left @ right[self.columns].T)


def _sums_of_group(problem: Problem, points: Floats, weights: Floats, y: Floats) -> Floats:
    if len(points) > TARGETS_PER_JOB:
        return pair_sums(problem.formula(), points, y, weights)[:, 0]
    # Targets are dear to set up, so a small group takes their place and the sums are mirrored.
    block_sums, single = BlockSums(problem.formula(), y.dtype, False), weights.astype(y.dtype)
    size = max(1, int(LARGEST_JOB / (len(points) * block_sums.pair_work(problem.dim, 1))))
    unused = np.zeros((min(size, len(y)), 1), y.dtype)
    parts = map_jobs(
        lambda rows: block_sums(y[rows], points, unused, single).mirrored, blocks(len(y), size)
    )
    return np.concatenate(parts)[:, 0]


def exact_forms(groups: Groups, wanted: Marks) -> Floats:
    """Return the forms, of which only the `wanted` ones mean anything."""
    problem, count, starts, sizes = groups.problem, len(groups.ends), groups.starts, groups.sizes
    if len(problem.x) <= FEW_ROWS:
        terms = pair_matrix(problem.formula(), problem.x, problem.x) * groups.weights
        sums = np.add.reduceat(terms, starts, axis=1) * groups.weights[:, None]
        means = np.add.reduceat(sums, starts)
        return groups.from_products(means.diagonal(), means[:, groups.columns])
    own, cross = np.zeros(count), np.zeros(wanted.shape)
    chosen = range(count)[groups.columns]
    if groups.all_pairs:
        wanted = wanted | wanted.T
    needed = np.asarray(wanted.any(axis=1))
    needed[groups.columns] |= wanted.any(axis=0)

    def work(group: int) -> None:
        rows = slice(starts[group], groups.ends[group])
        # Equal weights become ones, which float32 holds exactly.
        points, unit = problem.x[rows], groups.weights[rows].max()
        weights = groups.weights[rows, None] / unit
        if group not in chosen:
            sums = pair_sums(problem.formula(), points, points, weights)[:, 0]
            own[group] = unit * sums @ groups.weights[rows]
            return
        marks = wanted[:, chosen.index(group)].copy()
        marks[: group * groups.all_pairs], marks[group] = False, True
        first = int(marks.argmax())
        others = slice(starts[first], None) if marks[first:].all() else marks.repeat(sizes)
        sums = _sums_of_group(problem, points, weights, problem.x[others]) * groups.weights[others]
        column = cross[:, chosen.index(group)]
        column[marks] = unit * np.add.reduceat(sums, np.cumsum(sizes[marks]) - sizes[marks])
        own[group] = column[group]

    # Few large jobs are better cut up inside than shared out.
    jobs = np.flatnonzero(needed).tolist()
    for part in blocks(len(jobs), count if groups.all_pairs and len(jobs) > 16 else 1):
        run_jobs(work, jobs[part])
    if groups.all_pairs:
        cross += np.tril(cross, -1).T
    return groups.from_products(own, cross)
