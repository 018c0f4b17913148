"""Deals the rows of two samples into bins, which a test permutes in place of rows.

Bins of equally many rows, drawn at random, are as exchangeable as the rows are. So the level is
exact, and a resample costs the same for any number of rows (Domingo-Enrich, Dwivedi and Mackey,
"Cheap Permutation Testing").
"""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from slicewise._core.errors import InputError, check_count
from slicewise._core.inputs import as_points
from slicewise._core.labels import label_codes
from slicewise._core.types import Floats, Indices, UserArray

# More bins than this gain almost no power, but unequal samples need more to hold their rows.
USUAL_BINS, MOST_BINS = 128, 256
FEWEST_BINS_A_SAMPLE = 8
# Fewer bins may leave out this share of the information that the best choice would keep.
TOLERATED_LOSS = 0.01
LEFT_OVER = -1

Blocks: TypeAlias = int | tuple[UserArray, UserArray] | None


@dataclass(frozen=True, eq=False)
class BinnedSample:
    """Points with a bin for each. Bin number `count` holds the rows that no resample moves."""

    points: Floats
    bins: Indices
    count: int


def as_samples(x: UserArray, y: UserArray) -> tuple[Floats, Floats]:
    if y is None:
        raise InputError("y is None, but a test needs two samples")
    first, second, _ = as_points(x, y)
    if _is_single(x) == _is_single(y):
        return first, second
    # Ranks would tell every 0.1 in float32 from every 0.1 in float64.
    return rounded_to_single(first), rounded_to_single(second)


def _is_single(sample: UserArray) -> bool:
    types = [sample.dtype] if hasattr(sample, "dtype") else list(getattr(sample, "dtypes", [None]))
    return all(str(own).lower().endswith("float32") for own in types)


def rounded_to_single(points: Floats) -> Floats:
    """Values outside the range of float32 stay as they are."""
    with np.errstate(over="ignore", under="ignore"):
        single = points.astype(np.float32)
    return np.where(np.isfinite(single) & (single != 0), single, points)


def whole_runs(length: object, rows: int, sample: str) -> int:
    length = check_count("blocks", length)
    if length > rows:
        raise InputError(f"blocks is {length:,}, but {sample} has only {rows:,} rows")
    return rows // length


def runs(length: Any, rows: int, sample: str) -> Indices:
    """Number the whole runs of consecutive rows. A shorter last run is left over."""
    count = whole_runs(length, rows, sample)
    units: Indices = np.arange(rows) // int(length)
    units[count * length :] = LEFT_OVER
    return units


def as_units(blocks: Blocks, x_rows: int, y_rows: int) -> tuple[Indices, Indices]:
    """Number, in each sample, the sets of rows that must stay together."""
    if not isinstance(blocks, tuple | list):
        if np.asarray(blocks).ndim:
            raise InputError("blocks must be a run length, or a pair (x's labels, y's labels)")
        length = 1 if blocks is None else blocks
        return runs(length, x_rows, "x"), runs(length, y_rows, "y")
    if len(blocks) != 2:
        raise InputError(
            f"blocks must be a pair (x's labels, y's labels), but has {len(blocks)} entries"
        )
    x_units = label_codes("blocks[0]", blocks[0], x_rows)[1]
    return x_units, label_codes("blocks[1]", blocks[1], y_rows)[1]


def _bin_size(fewer: int, more: int) -> int:
    """Return the largest size that gives enough bins, and leaves few units over."""
    sizes = np.maximum(1, fewer // np.arange(FEWEST_BINS_A_SAMPLE, MOST_BINS // 2 + 1))
    sizes = sizes[fewer // sizes + more // sizes >= min(USUAL_BINS, fewer + more)]
    few = fewer // sizes
    many = np.minimum(more // sizes, np.maximum(few, MOST_BINS - few))
    information = sizes * few * many / (few + many)
    return int(sizes[np.argmax(information >= (1 - TOLERATED_LOSS) * information.max())])


def bin_layout(*totals: int) -> tuple[int, list[int]]:
    """Return the units in a bin, and each sample's number of bins, given its number of units."""
    size = _bin_size(min(totals), max(totals))
    few = min(totals) // size
    return size, [min(total // size, max(few, MOST_BINS - few)) for total in totals]


def into_bins(
    x: Floats, y: Floats, units: tuple[Indices, Indices], rng: np.random.Generator
) -> tuple[BinnedSample, BinnedSample]:
    """Give every bin of both samples the same number of units, chosen at random."""
    totals = [int(own.max()) + 1 for own in units]
    size, counts = bin_layout(*totals)

    def dealt(points: Floats, own: Indices, total: int, count: int) -> BinnedSample:
        # The entry past the last unit is the one that LEFT_OVER picks.
        bins = np.append(np.minimum(rng.permutation(total) // size, count), count)
        return BinnedSample(points, bins[own], count)

    return dealt(x, units[0], totals[0], counts[0]), dealt(y, units[1], totals[1], counts[1])


def pooled_subsample(x: Floats, y: Floats, most: int, rng: np.random.Generator) -> Floats:
    """Draw rows in random order, blind to the sample that they are in."""
    total = len(x) + len(y)
    rows = rng.choice(total, min(total, most), replace=False)
    in_x = rows < len(x)
    sample = np.empty((len(rows), x.shape[1]), x.dtype)
    sample[in_x], sample[~in_x] = x[rows[in_x]], y[rows[~in_x] - len(x)]
    return sample


def pooled(x: BinnedSample, y: BinnedSample, rng: np.random.Generator) -> tuple[Floats, Indices]:
    """Return all rows in random order, and their bins: x's, y's, then each one's left-overs."""
    movable = x.count + y.count
    x_bins = np.where(x.bins < x.count, x.bins, movable)
    y_bins = np.where(y.bins < y.count, y.bins + x.count, movable + 1)
    order = rng.permutation(len(x_bins) + len(y_bins))
    return np.concatenate([x.points, y.points])[order], np.concatenate([x_bins, y_bins])[order]
