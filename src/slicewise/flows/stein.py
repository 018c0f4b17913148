"""The kernel sums of SVGD, at a cost that suits a loop.

Near a fixed point the field's two terms cancel, so a checked sum of each ends as the exact one.
Instead the field is taken exactly at a few particles and interpolated. This is SVGD with the
Nyström kernel, whose error vanishes with the field. Every few steps those particles are chosen
anew, until they reproduce exact velocities at many others.

Far particles have velocities that are too small for that check to see. So they are sorted into
shells, each twice as far out as the last, and every shell has its own field.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np

from slicewise._backends.cpu.pairs import pair_matrix
from slicewise._core.threads import blocks, run_jobs
from slicewise._core.types import Floats, Indices
from slicewise.flows.scales import some_rows
from slicewise.kernels import Gaussian, Kernel
from slicewise.kernels.base import ScaledKernel
from slicewise.kernels.formula import DISTANCE
from slicewise.sums.entry import checked_sums
from slicewise.sums.exact import ExactSums
from slicewise.sums.landmarks import Landmarks
from slicewise.sums.methods import Auto, Method
from slicewise.sums.problem import Problem
from slicewise.sums.solving import planning

STEPS_BETWEEN_CHECKS = 20
# A check looks at random particles, and at those farthest from the first landmarks.
RANDOM_PROBES, REMOTE_PROBES = 1024, 256
# With fewer particles than this the sums are cheap anyway.
FEWEST_PARTICLES = 3000
# The number of landmarks doubles from the first count up to the second, or up to the third while
# there are so many particles for each.
FIRST_LANDMARKS, MANY_LANDMARKS, MOST_LANDMARKS, PARTICLES_A_LANDMARK = 48, 768, 6144, 16
# As for any sum, no single velocity may be off by more than this many tolerances.
ENTRY_TOLERANCES = 20
# The first shell starts this many median distances from the middle of so many rows.
FIRST_SHELL, MIDDLE_ROWS = 4, 64
# Up to this dimension, grids can sum what landmarks cannot.
GRID_DIM = 3
# Above it, outer shells are too sparse to interpolate. With wider kernels they feel about so many
# particles of each shell, drawn anew at every step.
FELT_A_SHELL = 512
# From this dimension on, matrix products on tiles of this size are the quickest exact sum.
PRODUCT_DIM, TILE = 24, 768


@dataclass(frozen=True, eq=False)
class _Shell:
    """Some particles (`places`), and those that they feel. Sums are not yet divided by N."""

    places: Floats
    sources: Floats
    scores: Floats
    kernel: Kernel
    # Whether the places are few bandwidths from the origin.
    central: bool
    # How many particles each source stands for, as a column.
    counts: Floats

    def _exact(self, places: Floats) -> ExactSums:
        return ExactSums(Problem(self.sources, places, self.kernel, 0.0))

    def terms(self, places: Floats) -> tuple[Floats, Floats]:
        """Return the exact pull of the scores and push of the kernel."""
        exact, unit = self._exact(places), _unit(self.scores)
        push = exact(self.counts, gradient=True)[:, 0]
        return exact(self.scores * (self.counts / unit)) * unit, push

    def velocities(self, places: Floats) -> Floats:
        if not (self.central and type(self.kernel) is Gaussian):
            return np.subtract(*self.terms(places))
        # A Gaussian is its own slope, so one sum serves both terms. Far out that would cancel.
        sources, slope = self.sources, float(self.kernel.scale or 0.0) ** -2
        pulls = np.multiply(sources, -slope, dtype=np.float64)
        pulls += self.scores
        columns, unit = np.ones((len(sources), sources.shape[1] + 1), sources.dtype), _unit(pulls)
        np.divide(pulls, unit, out=columns[:, 1:])
        columns *= self.counts.astype(sources.dtype)
        # Only whitened points come in float32, and their bandwidth is about their spread.
        if sources.dtype == np.float32 and sources.shape[1] >= PRODUCT_DIM:
            sums = _gaussian_sums(sources, places, slope, columns)
        else:
            sums = self._exact(places)(columns.astype(np.float64, copy=False))
        found: Floats = unit * sums[:, 1:] + slope * sums[:, :1] * places
        return found


class SteinSums:
    """v(z) = mean [K(x, z) score(x) + ∇ₓ K(x, z)] at the particles of successive steps.

    With `widens`, the bandwidth doubles from shell to shell. Under a narrow one, chance meetings of
    far particles drown their weak scores. The density stays a fixed point, since v(z) is 0 there
    whichever kernel z uses.
    """

    def __init__(
        self, tol: float, method: Method, rng: np.random.Generator, *, widens: bool = False
    ) -> None:
        self.tol, self._method, self._rng, self._widens = tol, method.for_loop(), rng, widens
        self._calls = 0
        # For each shell, its landmarks as rows of all particles, or None if few do not serve.
        self._landmarks: dict[int, Indices | None] = {}

    def __call__(self, x: Floats, scores: Floats, kernel: Kernel) -> Floats:
        if self._calls % STEPS_BETWEEN_CHECKS == 0:
            self._landmarks.clear()
        self._calls += 1
        some = some_rows(x, MIDDLE_ROWS)
        x = x - np.sort(some, axis=0)[len(some) // 2].astype(x.dtype)
        levels, velocity = _levels(x), np.empty(x.shape)
        thins = self._widens and self._approximates(x) and x.shape[1] > GRID_DIM
        everyone = np.ones(len(x))
        counts = self._thinned(levels) if thins else everyone
        with planning():
            for level in np.flatnonzero(np.bincount(levels)).tolist():
                rows = np.flatnonzero(levels == level)
                shell = self._shell(level, rows, x, scores, kernel, counts if level else everyone)
                if thins and level:
                    # A particle's own score counts once, whether or not it was drawn.
                    own = shell.kernel.radial(0.0) * (1 - counts[rows, None]) * scores[rows]
                    velocity[rows] = shell.velocities(shell.places) + own
                else:
                    velocity[rows] = self._sums(level, rows, x, shell)
        velocity /= len(x)
        return velocity

    def _approximates(self, x: Floats) -> bool:
        return bool(self.tol) and isinstance(self._method, Auto) and len(x) >= FEWEST_PARTICLES

    def _thinned(self, levels: Indices) -> Floats:
        """Return how many particles each stands for, which is 1 on average."""
        counts = np.maximum(np.bincount(levels) / FELT_A_SHELL, 1.0)[levels]
        return np.where(self._rng.random(len(levels)) * counts < 1, counts, 0.0)

    def _shell(
        self, level: int, rows: Indices, x: Floats, scores: Floats, kernel: Kernel, counts: Floats
    ) -> _Shell:
        places = x if len(rows) == len(x) else x[rows]
        if not level:
            return _Shell(places, x, scores, kernel, True, counts[:, None])
        if self._widens:
            assert isinstance(kernel, ScaledKernel)
            kernel = kernel.with_scale((kernel.scale or 0.0) * 2.0 ** (level - 1))
        felt = np.flatnonzero(counts)
        if kernel.decays:
            reach = kernel.reach(float(np.finfo(x.dtype).eps) / len(x))
            felt = felt[_lengths(x[felt]) >= _lengths(places).min() - reach]
        return _Shell(places, x[felt], scores[felt], kernel, self._widens, counts[felt, None])

    def _sums(self, level: int, rows: Indices, x: Floats, shell: _Shell) -> Floats:
        if isinstance(self._method, Auto):
            if not self._approximates(shell.places):
                return shell.velocities(shell.places)
            if level not in self._landmarks:
                found = self._chosen(shell)
                self._landmarks[level] = None if found is None else rows[found]
            if (chosen := self._landmarks[level]) is not None:
                return _field(shell, x[chosen], shell.velocities(x[chosen]))(shell.places)
            if x.shape[1] > GRID_DIM:
                return shell.velocities(shell.places)
        x, y, summing = shell.sources, shell.places, (self.tol, self._method, self._rng)
        pull, _ = checked_sums(x, y, shell.scores, shell.kernel, *summing)
        push, _ = checked_sums(x, y, shell.counts, shell.kernel, *summing, gradient=True)
        return pull - push[:, 0]

    def _chosen(self, shell: _Shell) -> Indices | None:
        """Return places from which the velocities follow within the tolerance, if few do."""
        x, rng = shell.places, self._rng
        drawn = rng.permutation(len(x))
        nearest = pair_matrix(DISTANCE, x[drawn[:FIRST_LANDMARKS]], x).min(axis=1)
        remote = nearest.argpartition(-REMOTE_PROBES)[-REMOTE_PROBES:]
        drawn = drawn[~np.isin(drawn, remote)]
        probes, drawn = np.append(drawn[:RANDOM_PROBES], remote), drawn[RANDOM_PROBES:]
        pull, push = shell.terms(x[probes])
        used, count = np.arange(len(probes)) < FIRST_LANDMARKS, FIRST_LANDMARKS
        while True:
            sizes, truth, points = _lengths(pull) + _lengths(push), pull - push, x[probes]
            errors = ~used * _lengths(_field(shell, points[used], truth[used])(points) - truth)
            allowed = ENTRY_TOLERANCES * self.tol * np.maximum(sizes, sizes.mean())
            if errors.sum() <= self.tol * sizes[~used].sum() and (errors <= allowed).all():
                return probes[used]
            if count >= MANY_LANDMARKS and 2 * count > min(
                MOST_LANDMARKS, len(x) / PARTICLES_A_LANDMARK
            ):
                return None
            if count < MANY_LANDMARKS:
                # Drawing by the error finds the tails, and does not crowd as the worst would.
                draws = errors**2 / rng.exponential(size=len(errors))
                used[draws.argsort()[-count:]] = True
            else:
                more, drawn = drawn[:count], drawn[count:]
                pull, push = map(np.vstack, zip((pull, push), shell.terms(x[more]), strict=True))
                probes, used = np.append(probes, more), np.append(used, np.ones(count, bool))
            count *= 2


def _levels(x: Floats) -> Indices:
    """Return each particle's shell, which is 0 in the middle."""
    away = _lengths(x)
    some = np.sort(some_rows(away))
    start = FIRST_SHELL * some[len(some) // 2] or np.inf
    levels: Indices = np.maximum(np.frexp(away / start)[1], 0).astype(np.intp)
    return levels


def _gaussian_sums(sources: Floats, places: Floats, slope: float, columns: Floats) -> Floats:
    """Sum many columns. If the places are the sources, each tile serves its mirror image too."""
    mirrored, sums = places is sources, np.zeros((len(places), columns.shape[1]))
    halves = [np.vecdot(points, points) / 2 for points in (places, sources)]

    def work(tile: tuple[slice, slice]) -> list[Floats]:
        rows, others = tile
        matrix = places[rows] @ sources[others].T
        matrix -= halves[0][rows, None]
        matrix -= halves[1][others]
        matrix *= slope
        # Subnormal numbers would slow the products.
        np.exp(matrix.clip(-60, 0, out=matrix), out=matrix)
        back = [matrix.T @ columns[rows]] if mirrored and rows != others else []
        return [matrix @ columns[others], *back]

    def collect(tile: tuple[slice, slice], parts: list[Floats]) -> None:
        for rows, part in zip(tile, parts, strict=False):
            sums[rows] += part

    tiles = product(blocks(len(places), TILE), blocks(len(sources), TILE))
    run_jobs(work, [(a, b) for a, b in tiles if not mirrored or a.start <= b.start], collect)
    return sums


def _field(shell: _Shell, points: Floats, velocities: Floats) -> Callable[[Floats], Floats]:
    """Return the field that has these velocities at some points."""
    rounding, unit = max(float(np.finfo(points.dtype).eps), 1e-14), _unit(velocities)
    landmarks = Landmarks(shell.kernel, points, points[:0], 0.0, False, rounding)
    field = landmarks.interpolant(velocities / unit)
    return lambda places: unit * field(places)


def _lengths(rows: Floats) -> Floats:
    lengths: Floats = np.sqrt(np.einsum("nd,nd->n", rows, rows))
    return lengths


def _unit(values: Floats) -> float:
    """Values may lie outside the range of float32."""
    return max(float(values.max()), -float(values.min())) or 1.0
