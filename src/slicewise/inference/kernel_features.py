"""All columns together: kernels about landmarks, from a few wide ones to many narrow ones."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate

import numpy as np

from slicewise._backends.cpu.binning import add_rows
from slicewise._backends.cpu.compiler import read_only
from slicewise._backends.cpu.scoring import decay, in_vectors, scale_rows
from slicewise._core.threads import blocks, map_jobs
from slicewise._core.types import Floats, Indices, Marks
from slicewise.inference.rounding import slack


@dataclass(frozen=True)
class Design:
    """One kind of test. Few landmarks and wide kernels see broad changes, the others local ones."""

    landmarks: int
    laplace: bool  # or else Gaussian
    width: float  # the bandwidth, in spacings of the landmarks
    ridge: float  # directions with less than this share of a feature's variance are damped


DESIGNS = [
    Design(16, True, 2.0, 1e-2),
    Design(128, True, 2.0, 1e-2),
    Design(48, False, 2.0, 1e-3),
    Design(160, False, 1.0, 1e-1),
    Design(256, False, 2.0, 1e-3),
]
FEWEST_ROWS_PER_LANDMARK, ROWS_PER_LANDMARK, ROWS_PER_FEATURE = 4, 6, 16
ROWS_FOR_SPACING, ROWS_FOR_DEVIATION = 256, 512
# The features of this many rows stay in cache.
ROWS_AT_ONCE = 512
_ROUNDING = float(np.finfo(np.float32).eps)
# Exponents are taken in float32 if its rounding moves them by less than this.
EXPONENT_ERROR = 1e-4
# A column's deviation is measured with this share of each tail pulled in, and its values count
# up to this many deviations. Tests of single columns see what lies beyond.
TAIL, REACH = 0.025, 5.0


@dataclass(frozen=True, eq=False)
class Scaling:
    """Gives every column the same weight in a distance, whatever its unit and its outliers."""

    centre: Floats
    reach: Floats
    factor: Floats

    @classmethod
    def of(cls, ordered: Floats, widths: Indices) -> "Scaling":
        """Fit to (d, rows) sorted coordinates, each in a column of `widths` of them."""
        rows = ordered.shape[1]
        middle, tail = ordered[:, rows // 2, None].astype(np.float64), int(TAIL * rows)

        def spread(values: Floats, centre: Floats) -> Floats:
            offsets = values - centre
            deviations: Floats = (offsets * (np.abs(offsets) > slack(centre))).std(axis=1)
            return deviations

        step = max(1, rows // ROWS_FOR_DEVIATION)
        ranks = np.arange(step // 2, rows, step).clip(tail, rows - 1 - tail)
        deviation = spread(ordered[:, ranks], middle)
        if (flat := deviation == 0).any():
            deviation[flat] = spread(ordered[flat], middle[flat])
        factor = 1 / np.where(deviation > 0, deviation * np.sqrt(widths), np.inf)
        return cls(middle[:, 0].copy(), REACH * deviation, factor)

    def __call__(self, points: Floats) -> Floats:
        scaled = np.empty(points.shape, np.float32)
        scale_rows(
            read_only(np.ascontiguousarray(points)), self.centre, self.reach, self.factor, scaled
        )
        return scaled


def _lifted(rows: Floats, dtype: type[np.floating] | np.dtype[np.floating]) -> Floats:
    """Return each row x as (x, |x|², 1)."""
    lifted = np.empty((len(rows), rows.shape[1] + 2), dtype)
    own = lifted[:, :-2]
    own[:] = rows
    lifted[:, -2], lifted[:, -1] = np.vecdot(own, own), 1
    return lifted


def _mirrored(lifted: Floats) -> Floats:
    """Return (−2 y, 1, |y|²), whose product with a lifted x is |x − y|²."""
    return np.concatenate([-2 * lifted[:, :-2], lifted[:, :-3:-1]], axis=1)


def _squared_distances(rows: Floats, others: Floats) -> Floats:
    """Rounded so that equal rows tie, whatever the order in which BLAS adds."""
    terms = _mirrored(_lifted(others, np.float64))
    least = 1e-14 * terms[:, -1].max()

    def work(part: slice) -> Floats:
        squares = _lifted(rows[part], np.float64) @ terms.T
        squares *= squares > least
        return squares.astype(np.float32)

    return np.concatenate(map_jobs(work, blocks(len(rows), ROWS_AT_ONCE // 4)))


@dataclass(frozen=True, eq=False)
class Kernels:
    """exp(−z), or exp(−√z) where `laplace`, for z = a rate × the squared distance to a landmark."""

    landmarks: Floats
    rates: Floats
    laplace: Marks

    def __len__(self) -> int:
        return len(self.rates)

    def __getitem__(self, places: Indices) -> "Kernels":
        return Kernels(self.landmarks[places], self.rates[places], self.laplace[places])

    @cached_property
    def _padded(self) -> tuple[Floats, Floats]:
        terms = _mirrored(_lifted(self.landmarks, np.float64)) * self.rates[:, None]
        single = _ROUNDING * terms[:, -1].max(initial=0) < EXPONENT_ERROR
        width = in_vectors(len(self))
        padded = np.zeros((terms.shape[1], width), np.float32 if single else np.float64)
        rooted = np.zeros(width, np.float32)
        padded[:, : len(self)], rooted[: len(self)] = terms.T, self.laplace
        return padded, rooted

    def __call__(self, scaled: Floats) -> Floats:
        """Return a row of float32 values for each scaled row, with padding to whole vectors."""
        terms, rooted = self._padded
        values = (_lifted(scaled, terms.dtype) @ terms).astype(np.float32, copy=False)
        decay(values, read_only(rooted))
        return values


@dataclass(frozen=True, eq=False)
class Level:
    """The kernels of one design, and the map that whitens their values.

    A plain MMD weighs each direction by its variance, so the noise of a few coarse ones (which
    cluster a row is in) drowns a change in all the others. Whitening gives each the same weight.
    """

    kernels: slice
    whitening: Floats

    @classmethod
    def fit(cls, design: Design, kernels: slice, values: Floats) -> "Level":
        own = values[-ROWS_PER_FEATURE * max(design.landmarks, 64) :, kernels]
        own = own - own.sum(axis=0) / len(own)
        covariance = np.divide(own.T @ own, len(own), dtype=np.float64)
        variances = np.einsum("ii->i", covariance)
        variances += design.ridge * variances.sum() / len(variances) + _ROUNDING
        return cls(kernels, np.linalg.inv(np.linalg.cholesky(covariance).T))


def _spaced_landmarks(sample: Floats, to_seeds: Floats, count: int) -> tuple[Floats, float]:
    """Return the means of the first rows' cells, and their spacing, which is 0 for equal rows."""
    cells = to_seeds[: ROWS_PER_LANDMARK * count, :count].argmin(axis=1)
    sums, sizes = np.zeros((count, sample.shape[1])), np.bincount(cells, minlength=count)
    add_rows(sample[: len(cells)], cells, sums)
    landmarks = (sums[sizes > 0] / sizes[sizes > 0, None]).astype(np.float32)
    if len(landmarks) < 2:
        return landmarks, 0.0
    squares = _squared_distances(sample[-ROWS_FOR_SPACING:], landmarks)
    # The second nearest landmark, since the nearest may be the row itself.
    seconds = np.sort(np.partition(squares, 1, axis=1)[:, 1])
    return landmarks, float(seconds[len(seconds) // 2]) ** 0.5


def fit_levels(sample: Floats) -> tuple[Kernels, list[Level]]:
    """Fit each design to scaled rows in random order, with as many landmarks as they support."""
    most = max(4, len(sample) // FEWEST_ROWS_PER_LANDMARK)
    designs = list(dict.fromkeys(replace(d, landmarks=min(d.landmarks, most)) for d in DESIGNS))
    counts = sorted({design.landmarks for design in designs}, reverse=True)
    to_seeds = _squared_distances(sample[: ROWS_PER_LANDMARK * counts[0]], sample[: counts[0]])
    found = map_jobs(lambda count: _spaced_landmarks(sample, to_seeds, count), counts)
    landmarks, spacings = (dict(zip(counts, own, strict=True)) for own in zip(*found, strict=True))
    designs = [design for design in designs if spacings[design.landmarks] > _ROUNDING]
    sizes = np.array([len(landmarks[design.landmarks]) for design in designs], np.intp)
    rates = [(1 if d.laplace else 0.5) / (d.width * spacings[d.landmarks]) ** 2 for d in designs]
    kernels = Kernels(
        np.concatenate([sample[:0], *(landmarks[design.landmarks] for design in designs)]),
        np.repeat(rates, sizes),
        np.repeat([design.laplace for design in designs], sizes),
    )
    parts = [sample[part] for part in blocks(len(sample), ROWS_AT_ONCE)]
    values, bounds = np.concatenate(map_jobs(kernels, parts)), [0, *accumulate(sizes.tolist())]
    jobs = list(zip(designs, map(slice, bounds, bounds[1:]), strict=True))
    # The longest job starts first.
    return kernels, map_jobs(lambda job: Level.fit(*job, values), jobs[::-1])[::-1]
