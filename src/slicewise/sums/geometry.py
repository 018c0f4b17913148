"""Where the points lie: typical distances, and the few that are far from the rest."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from slicewise._backends.cpu.pairs import pair_matrix
from slicewise._backends.cpu.small import SPECK, distances_among
from slicewise._core.devices import to_host, widened
from slicewise._core.threads import blocks, map_jobs, serial_blas
from slicewise._core.types import Floats, Indices
from slicewise.kernels.formula import DISTANCE

MEDIAN_ROWS = 512
# Among more rows than this, float32 ranks would tie, and then depend on the order of the rows.
FLOAT32_RANKS = 2**15


@lru_cache(maxsize=64)
def spread_rows(count: int, most: int) -> Indices:
    """Return up to `most` rows that look random, but depend on nothing but the two counts."""
    return np.sort(np.random.default_rng(count).choice(count, min(count, most), replace=False))


def _row_blocks(points: Floats) -> list[slice]:
    return blocks(len(points), max(1, widened(2**18, points) // points.shape[1]))


def distances_from(centre: Floats, points: Floats) -> Floats:
    def norms(part: slice) -> Floats:
        offsets = points[part] - centre
        lengths: Floats = np.sqrt(np.einsum("nd,nd->n", offsets, offsets))
        return to_host(lengths)

    return np.concatenate(map_jobs(norms, _row_blocks(points), on=points))


def gaps_underflow(*samples: Floats) -> bool:
    """Whether two float32 rows differ only in numbers that are too small to square."""
    parts = [sample[rows] for sample in samples for rows in _row_blocks(sample)]

    def has_specks(part: Floats) -> bool:
        sizes = np.abs(part)
        return bool(((sizes < SPECK) & (sizes > 0)).any())

    def keys(part: Floats) -> Floats:
        rows = to_host(part)
        terms, specks = rows * ranking_line(rows.shape[1]), np.abs(rows) < SPECK
        return np.stack([(terms * ~specks).sum(axis=1), (terms * specks).sum(axis=1)])

    if not any(map_jobs(has_specks, parts, on=samples[0])):
        return False
    found = np.hstack(map_jobs(keys, parts, on=samples[0]))
    coarse, fine = np.diff(found[:, found[0].argsort()])
    return bool(((coarse == 0) & (fine != 0)).any())


def _positive_median(distances: Floats) -> float:
    flat = distances.ravel()
    if not (apart := np.count_nonzero(flat > 0)):
        return 0.0
    middle = len(flat) - apart + apart // 2
    flat.partition(middle)
    return float(flat[middle] if apart % 2 else (flat[middle] + flat[:middle].max()) / 2)


def ranking_line(dim: int) -> Floats:
    """Return a direction that favours no axis."""
    line: Floats = np.cos(np.arange(dim) ** 2 + 1.0)
    return line


def even_ranks(rows: int, count: int) -> Indices:
    return (2 * np.arange(count) + 1) * rows // (2 * count)


def quantile_rows(samples: Sequence[Floats], weights: Floats | None = None) -> Floats:
    """Return the pooled rows at evenly spaced quantiles along the ranking line."""
    line, dtype = ranking_line(samples[0].shape[1]), samples[0].dtype
    line = line if sum(map(len, samples)) > FLOAT32_RANKS else line.astype(dtype)
    parts = [s[part] for s in samples for part in _row_blocks(s)]
    with serial_blas():
        places = map_jobs(lambda part: to_host(part @ line), parts, on=samples[0])
    order = np.argsort(np.concatenate(places))
    if weights is None:
        rows = order[even_ranks(len(order), MEDIAN_ROWS)]
    else:
        levels = np.cumsum(weights[order])
        rows = order[levels.searchsorted((np.arange(MEDIAN_ROWS) + 0.5) / MEDIAN_ROWS * levels[-1])]
    chosen = np.empty((MEDIAN_ROWS, len(line)), dtype)
    for sample in samples:
        own = (rows >= 0) & (rows < len(sample))
        chosen[own] = to_host(sample[rows[own]])
        rows -= len(sample)
    return chosen


def median_distance(*samples: Floats) -> float:
    """Return the median of the positive distances in the pooled samples, or 0 if there is none.

    Past `MEDIAN_ROWS` points it is taken on a subset that depends on neither a call's `rng` nor
    the order of the rows.
    """
    if sum(map(len, samples)) <= MEDIAN_ROWS:
        pooled = to_host(samples[0] if len(samples) == 1 else np.concatenate(samples))
        return _positive_median(distances_among(pooled))
    return median_among(quantile_rows(samples), samples)


def median_among(pooled: Floats, samples: Sequence[Floats]) -> float:
    """Return the median distance of rows at even ranks or, if that is 0, to the samples."""
    # The pairs between two halves tell as much as all of them.
    halves = pooled[::2].copy(), pooled[1::2].copy()
    return _positive_median(pair_matrix(DISTANCE, *halves)) or _positive_median(
        np.concatenate([distances_from(pooled[0], sample) for sample in samples])
    )


def largest_first(values: Floats, count: int) -> Indices:
    """Return the rows of the `count` largest non-negative values, as far as float32 tells them."""
    # Such floats order as their bits do. With the row below them no keys are equal, and sorting
    # them is far quicker than `argsort`.
    bits = np.minimum(values, 1e38).astype(np.float32, copy=False).view(np.int32)
    keys = np.left_shift(bits, 32, dtype=np.int64)
    keys |= np.arange(len(values), dtype=np.uint32)
    keys.partition(len(values) - count)
    rows: Indices = np.sort(keys[-count:])[::-1] & 0xFFFFFFFF
    return rows


def distinct_rows(points: Floats) -> tuple[Indices, Indices]:
    """Return one row for each distinct run of bytes, and each row's place among those."""
    whole_rows = points.view(np.dtype((np.void, points[0].nbytes)))[:, 0]
    _, rows, places = np.unique(whole_rows, return_index=True, return_inverse=True)
    return rows, places


def repeated_rows(radii: Floats) -> Indices:
    """Return at least the rows that make up a hundredth of all, given distances from one point."""
    _, places, counts = np.unique(radii, return_inverse=True, return_counts=True)
    return np.flatnonzero(counts[places] > max(1, len(radii) / 100))


@dataclass(frozen=True, eq=False)
class Core:
    """A ball that holds all but the listed sources and targets."""

    radius: float
    far_sources: Indices
    far_targets: Indices


def cores(x_radii: Floats, y_radii: Floats) -> Iterator[Core]:
    """Yield ever smaller balls: the first holds every point, the last most."""
    radii = np.sort(x_radii if y_radii is x_radii else np.concatenate([x_radii, y_radii]))
    outside, last = 0, np.inf
    while outside <= len(radii) // 8:
        radius = float(radii[-1 - outside])
        if radius < 0.8 * last:
            yield Core(radius, np.flatnonzero(x_radii > radius), np.flatnonzero(y_radii > radius))
            last = radius
        outside = max(4, 3 * outside)
