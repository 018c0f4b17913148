"""The first two passes: checking and sampling the rows, and finding the extreme ones."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from slicewise._core.types import Floats, Indices
from slicewise.distributed.blocks import Block, Known, joined
from slicewise.distributed.rows import Rows
from slicewise.distributed.stored import Naming
from slicewise.sums.fourier import LARGEST_DIMENSION
from slicewise.sums.geometry import distances_from, spread_rows
from slicewise.sums.rest import Additive, Rest, added

SAMPLE_ROWS, FEWEST_SAMPLE_ROWS, SAMPLE_NUMBERS = 2**15, 2**12, 2**22
# For each row that is held for being far, and for being heavy, so many are sampled.
SAMPLED_PER_FAR, SAMPLED_PER_HEAVY = 32, 128
# Rows of up to this many numbers are brought into memory if no summary serves them.
GATHERED_NUMBERS = 2**25


def sample_size(dim: int) -> int:
    return min(SAMPLE_ROWS, max(FEWEST_SAMPLE_ROWS, SAMPLE_NUMBERS // dim))


def rows_in_memory(dim: int) -> int:
    """Return how many rows may be gathered. Each takes a few numbers beside its coordinates."""
    return GATHERED_NUMBERS // (dim + 4)


def rows_on_lines() -> int:
    """Return how many rows may be gathered as one value each, with its weight."""
    return GATHERED_NUMBERS // 2


@dataclass(frozen=True, eq=False)
class Facts:
    """What the first pass finds in some chunks. The arrays have a number for each weight column."""

    sample: Block
    magnitude: float
    counted: list[int]  # the rows with weight, in each chunk
    least: Floats
    most: Floats
    mean: Floats
    mean_size: Floats

    def __add__(self, later: "Facts") -> "Facts":
        return Facts(
            self.sample + later.sample,
            max(self.magnitude, later.magnitude),
            self.counted + later.counted,
            np.minimum(self.least, later.least),
            np.maximum(self.most, later.most),
            self.mean + later.mean,
            self.mean_size + later.mean_size,
        )


def _facts(
    naming: Naming, weighting: Naming | None, count: int, ranks: Indices, block: Block
) -> Facts:
    magnitude, weights = naming.magnitude(block.points, block.rows[0]), block.weights
    if weighting is not None:
        weighting.magnitude(weights, block.rows[0])
    # Dividing first keeps the sums finite.
    shares, counted = weights / count, [int(np.count_nonzero(weights.any(axis=1)))]
    sums = weights.min(axis=0), weights.max(axis=0), shares.sum(axis=0), np.abs(shares).sum(axis=0)
    return Facts(block.at_ranks(ranks), magnitude, counted, *sums)


@dataclass(frozen=True, eq=False)
class Survey:
    """Checked rows, without those of no weight, and a sample of them that no chunking changes."""

    rows: Rows
    sample: Block
    stands_for: Floats  # how many rows each of the sample is typical of
    magnitude: float
    mass: Floats  # (C,) sums of the weights
    size: Floats  # (C,) sums of their absolute values

    @classmethod
    def of(
        cls,
        rows: Rows,
        unit: Callable[[Facts], Floats] | None = None,
        most: int | None = None,
    ) -> "Survey":
        """Take one pass, or two if some weights are 0. They are divided by what `unit` returns."""
        count, most = len(rows), most or sample_size(rows.dim)
        work = partial(_facts, rows.naming, rows.weight_naming, count, spread_rows(count, most))
        facts = rows.total(work)
        factors, sample = 1.0 if unit is None else 1 / unit(facts), facts.sample
        if 0 < sum(facts.counted) < count:
            rows = rows.then(
                lambda block: block[np.flatnonzero(block.weights.any(axis=1))], facts.counted
            )
            sample = rows.take(spread_rows(len(rows), most))
        stands_for = np.full(len(sample), len(rows) / len(sample))
        found = cls(rows, sample, stands_for, facts.magnitude, facts.mean, facts.mean_size)
        found = found.scaled(factors)
        return replace(found, mass=found.mass * count, size=found.size * count)

    @property
    def whole(self) -> bool:
        return len(self.sample) == len(self.rows)

    def scaled(self, factors: Floats | float) -> "Survey":
        if np.all(factors == 1):
            return self
        rows, sample = self.rows.then(lambda b: b.scaled(factors)), self.sample.scaled(factors)
        mass, size = self.mass * factors, self.size * np.abs(factors)
        return replace(self, rows=rows, sample=sample, mass=mass, size=size)

    def pooled(self, later: "Survey", offset: int) -> "Survey":
        """Return both, with the later one's rows numbered from `offset`."""
        return Survey(
            self.rows + later.rows.then(lambda block: block.renumbered(offset)),
            self.sample + later.sample.renumbered(offset),
            np.concatenate([self.stands_for, later.stands_for]),
            max(self.magnitude, later.magnitude),
            self.mass + later.mass,
            self.size + later.size,
        )


def _largest(values: Floats, count: int) -> Indices:
    return np.argpartition(values, -min(count, len(values)))[-count:]


@dataclass(frozen=True, eq=False)
class _Extremes:
    """Keeps the rows that a plan must see, and that a sample would miss."""

    centre: Floats
    far: int
    heavy: int
    size: Floats
    longest: bool

    def __call__(self, block: Block) -> Block:
        points, weights = block.points, block.weights
        kept = [_largest(distances_from(self.centre, points), self.far)]
        if self.heavy:
            shares = np.abs(weights) / np.where(self.size > 0, self.size, 1)
            kept += [_largest(shares.max(axis=1), self.heavy), weights.argmin(axis=0)]
        if points.shape[1] <= LARGEST_DIMENSION:
            kept += [np.array([own.argmin(), own.argmax()]) for own in points.T]
        if self.longest:
            kept.append(_largest(distances_from(np.zeros(points.shape[1]), points), 1))
        return block[np.unique(np.concatenate(kept))]

    def merged(self, first: Block, later: Block) -> Block:
        return self(first + later)


def _on_rest(work: Additive, dtype: np.dtype[Any], held: Known, block: Block) -> Any:
    weights = block.weights.copy()
    weights[held.find(block)[1]] = 0
    return work(block.points.astype(dtype, copy=False), weights)


def _total(rows: Rows, held: Known, work: Additive, dtype: np.dtype[Any]) -> Any:
    return rows.total(partial(_on_rest, work, dtype, held), added)


@dataclass(frozen=True, eq=False)
class Held:
    """The rows that stay in memory while a plan is made, and the way to all the others."""

    rows: Rows
    points: Floats
    weights: Floats
    rest: Rest | None = None

    @classmethod
    def of(cls, survey: Survey, dtype: np.dtype[Any], *, longest: bool = False) -> "Held":
        """Take one pass. `longest` also keeps the row of the largest norm, to fit slices to."""
        rows, sample = survey.rows, survey.sample
        if survey.whole:
            return cls(rows, sample.points.astype(dtype), sample.weights)
        centre = np.median(sample.points[:: 1 + len(sample) // 2048], axis=0).astype(dtype)
        far = max(1, len(sample) // SAMPLED_PER_FAR)
        heavy = 0 if rows.weight_naming is None else max(1, len(sample) // SAMPLED_PER_HEAVY)
        extremes = _Extremes(centre, far, heavy, survey.size, longest)
        special = rows.total(extremes, extremes.merged)
        both = joined([special, sample])
        places = np.unique(both.rows, return_index=True)[1]
        held, stands_for = both[places], np.append(np.ones(len(special)), survey.stands_for)[places]
        radius = float(np.sort(distances_from(centre, special.points))[-far])
        total = partial(_total, rows, Known.of(rows.naming.name, held))
        rest = Rest(total, survey.mass - held.weights.sum(axis=0), centre, radius, stands_for)
        return cls(rows, held.points.astype(dtype), held.weights, rest)

    @property
    def fits(self) -> bool:
        return len(self.rows) <= rows_in_memory(self.rows.dim)

    def gathered(self) -> "Held":
        block = self.rows.take()
        return Held(self.rows, block.points.astype(self.points.dtype, copy=False), block.weights)

    @property
    def noise_weights(self) -> Floats:
        """Weights on the held rows whose squares add up to about those of all rows."""
        if self.rest is None:
            return self.weights
        return self.weights * np.sqrt(self.rest.stands_for)[:, None]
