"""The kernel sums of SVGD, at a cost that suits a loop.

Near a fixed point the field's two terms cancel, so a checked sum of each ends as the exact one.
Instead the field is taken exactly at a few particles and interpolated. This is SVGD with the
Nyström kernel, whose error vanishes with the field. Every few steps those particles are chosen
anew, until they reproduce exact velocities at many others.

Far particles have velocities that are too small for that check to see. So they are sorted into
shells, each twice as far out as the last, and every shell has its own field.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from slicewise._backends.cpu.pairs import pair_matrix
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
# The first shell starts this many median distances from the middle. A bandwidth that is free
# doubles with each shell after the last one that shares it.
FIRST_SHELL, SHARING_SHELLS = 4, 1
# Up to this dimension, grids can sum what landmarks cannot.
GRID_DIM = 3


@dataclass(frozen=True, eq=False)
class _Shell:
    """Some particles (`places`), and those that they feel. Sums are not yet divided by N."""

    places: Floats
    sources: Floats
    scores: Floats
    kernel: Kernel
    central: bool

    def _exact(self, places: Floats) -> ExactSums:
        return ExactSums(Problem(self.sources, places, self.kernel, 0.0))

    def terms(self, places: Floats) -> tuple[Floats, Floats]:
        """Return the exact pull of the scores and push of the kernel."""
        exact, unit = self._exact(places), _unit(self.scores)
        push = exact(np.ones((len(self.sources), 1)), gradient=True)[:, 0]
        return exact(self.scores / unit) * unit, push

    def velocities(self, places: Floats) -> Floats:
        if not (self.central and type(self.kernel) is Gaussian):
            return np.subtract(*self.terms(places))  # type: ignore[no-any-return]
        # A Gaussian is its own slope, so one sum serves both terms. Far out that would cancel.
        exact, slope = self._exact(places), float(self.kernel.scale or 0.0) ** -2
        columns = np.ones((len(self.sources), self.sources.shape[1] + 1))
        np.multiply(self.sources, -slope, out=columns[:, 1:], dtype=np.float64)
        columns[:, 1:] += self.scores
        columns[:, 1:] /= (unit := _unit(columns[:, 1:]))
        sums = exact(columns)
        found: Floats = unit * sums[:, 1:] + slope * sums[:, :1] * places
        return found


class SteinSums:
    """v(z) = mean [K(x, z) score(x) + ∇ₓ K(x, z)] at the particles of successive steps.

    With `widens`, outer shells have wider kernels. Under a narrow one, chance meetings of far
    particles drown their weak scores. The density stays a fixed point, since v(z) is 0 there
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
        velocity = np.empty(x.shape)
        with planning():
            for level, rows, shell in self._shells(x, scores, kernel):
                velocity[rows] = self._sums(level, np.arange(len(x))[rows], x, shell)
        velocity /= len(x)
        return velocity

    def _shells(
        self, x: Floats, scores: Floats, kernel: Kernel
    ) -> Iterator[tuple[int, Indices | slice, _Shell]]:
        some = some_rows(x, REMOTE_PROBES)
        middle = np.sort(some, axis=0)[len(some) // 2]
        start = FIRST_SHELL * np.sort(_lengths(some - middle))[len(some) // 2]
        away = _lengths(x - middle.astype(x.dtype))
        if not 0 < start < away.max():
            yield 0, slice(None), _Shell(x, x, scores, kernel, central=start > 0)
            return
        levels = np.frexp(away / start)[1].clip(0) * (away > 0)
        for level in np.flatnonzero(np.bincount(levels)).tolist():
            rows, own = np.flatnonzero(levels == level), kernel
            if self._widens and level > SHARING_SHELLS:
                assert isinstance(kernel, ScaledKernel)
                own = kernel.with_scale((kernel.scale or 0.0) * 2.0 ** (level - SHARING_SHELLS))
            felt: Indices | slice = slice(None)
            if level and own.decays:
                reach = own.reach(float(np.finfo(x.dtype).eps) / len(x))
                felt = np.flatnonzero(away >= away[rows].min() - reach)
            yield level, rows, _Shell(x[rows], x[felt], scores[felt], own, central=level == 0)

    def _sums(self, level: int, rows: Indices, x: Floats, shell: _Shell) -> Floats:
        if isinstance(self._method, Auto):
            if not self.tol or len(rows) < FEWEST_PARTICLES:
                return shell.velocities(shell.places)
            if level not in self._landmarks:
                found = self._chosen(shell)
                self._landmarks[level] = None if found is None else rows[found]
            if (chosen := self._landmarks[level]) is not None:
                return _field(shell, x[chosen], shell.velocities(x[chosen]))(shell.places)
            if x.shape[1] > GRID_DIM:
                return shell.velocities(shell.places)
        points, ones = (shell.sources, shell.places), np.ones((len(shell.sources), 1))
        summing = shell.kernel, self.tol, self._method, self._rng
        pull, _ = checked_sums(*points, shell.scores, *summing)
        return pull - checked_sums(*points, ones, *summing, gradient=True)[0][:, 0]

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
