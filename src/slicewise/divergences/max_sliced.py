"""The largest distance over a family of slices, found by ascent on the sphere."""

from dataclasses import dataclass, field
from itertools import product, zip_longest
from typing import NamedTuple

import numpy as np

from slicewise._core.errors import check_count
from slicewise._core.threads import blocks, serial_blas
from slicewise._core.types import Floats, Seed, UserArray
from slicewise.divergences.base import Estimate, Gradients, Wanted
from slicewise.divergences.norms import ratio
from slicewise.divergences.projector import ignores_sign
from slicewise.divergences.samples import Samples
from slicewise.divergences.sliced import SliceDivergence
from slicewise.divergences.sliced_pair import SlicedPair
from slicewise.divergences.starts import axes, informed_starts, on_sphere
from slicewise.divergences.wasserstein import Wasserstein
from slicewise.slices.families import DEFAULT_COUNT, SlicesLike

# A climb ends once this many steps together gain less than this share of the value.
PATIENCE, SMALLEST_GAIN = 6, 1e-6
# It also ends once its next step promises less than this share.
SMALLEST_PROMISE = 1e-7
# A step turns a slice by at most the angle with this tangent.
LONGEST_STEP = 1.0
# Random starts are at least this far from parallel, so that they do not all climb one hill.
LARGEST_COSINE = 0.95
# Climbs that end further apart than this share show a rough landscape. Then more start around the
# best slice, at angles with these tangents, for as long as that gains as much.
AGREEMENT, HOP_TANGENTS, HOP_ROUNDS = 1e-4, (0.1, 1.0), 3
DIFFERENCE_STEP = 1e-6
# In the plane neighbouring slices are nearly alike. So many are tried, or this share if it is more.
FEWEST_IN_PLANE, THINNING = 32, 8
# Slices at these angles from the top are added in turn, until they leave no more slope than this.
FACE_ANGLES, LEVEL = np.geomspace(2e-4, 2e-2, 12), 1e-3


class _Climbs(NamedTuple):
    """Where some climbs ended, and what their last steps gained."""

    distances: Floats
    parameters: Floats
    gains: Floats

    def best_first(self) -> "_Climbs":
        order = np.argsort(-self.distances, kind="stable")
        return _Climbs(*(column[order] for column in self))


@dataclass(frozen=True)
class MaxSliced(SliceDivergence):
    """sup_θ metric(g_θ(x), g_θ(y)), over a family of slices g_θ with θ on the unit sphere.

    The search climbs from the slices where the means and the variances differ most, and from the
    best of the family's random slices. It is not concave, so the value is a lower bound: the
    distance on `estimate(...).best_slice`. There `slice_values` holds where the best climbs ended,
    and `error` how far the best third of them disagree. With given directions the value is the
    largest over just those.

    Args:
        metric: As for `Sliced`. One without a gradient is climbed by finite differences.
        slices: As for `Sliced`.
        starts: The number of random slices to climb from.
        steps: The most steps of one climb.

    Example:
        >>> x = np.random.default_rng(0).normal(size=(200, 10))
        >>> found = MaxSliced().estimate(x, x + 3 * np.eye(10)[4], rng=0)
        >>> float(found.value.round(6)), int(np.abs(found.best_slice).argmax())
        (3.0, 4)
    """

    starts: int = field(default=8, kw_only=True)
    steps: int = field(default=200, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("starts", self.starts)
        check_count("steps", self.steps)

    def _search(self, pair: SlicedPair, rng: np.random.Generator) -> tuple[Floats, Floats, float]:
        """Return some slices' distances and parameters, and how far the best may fall short."""
        drawn = self._draw(pair.dim, rng)
        if not self._slices_vary(pair.dim):
            return pair.distances(drawn), drawn, 0.0
        if pair.identical:
            return np.zeros(self.starts), np.resize(drawn, (self.starts, drawn.shape[1])), 0.0
        even = ignores_sign(self._metric, self._family)
        thinned = even and drawn.shape[1] == 2
        stride = min(THINNING, max(1, len(drawn) // FEWEST_IN_PLANE)) if thinned else 1
        candidates = np.vstack([drawn[::stride], axes(drawn.shape[1])])
        chosen = _best_apart(candidates, pair.distances(candidates), self.starts, even)
        informed = informed_starts(pair, drawn)
        if not even:
            informed = np.vstack([informed, -informed])
        climbs = climb(pair, np.vstack([informed, chosen]), self.steps).best_first()
        # A top that few climbs reached suggests that there are higher ones that none did.
        good, typical = (climbs.distances[len(climbs.distances) // k] for k in (3, 2))
        for _ in range(HOP_ROUNDS):
            top = climbs.distances[0]
            if top - typical <= AGREEMENT * top:
                break
            hops = climb(pair, _around(climbs.parameters[0], self.starts, rng), self.steps, top)
            climbs = _Climbs(*map(np.concatenate, zip(climbs, hops, strict=True))).best_first()
            if climbs.distances[0] - top <= AGREEMENT * top:
                break
        top = climbs.distances[0]
        shortfall = top - good + climbs.gains[0] + AGREEMENT * top
        return climbs.distances[: self.starts], climbs.parameters[: self.starts], shortfall

    @serial_blas()
    def _estimate(self, samples: Samples, rng: np.random.Generator) -> Estimate:
        pair = self._pair(samples)
        distances, parameters, shortfall = self._search(pair, rng)
        value = float(distances.max())
        error = max(shortfall, value * pair.precision)
        return Estimate(value, error, distances, parameters[distances.argmax()].copy())

    @serial_blas()
    def _top(self, samples: Samples, rng: np.random.Generator) -> tuple[float, Floats, Floats]:
        """Return the value, and slices whose gradients blend into its own, with their shares."""
        pair = self._pair(samples)
        distances, parameters, _ = self._search(pair, rng)
        value, best = float(distances.max()), parameters[distances.argmax()][None]
        if self._slices_vary(pair.dim) and value > 0 and self._metric.differentiable:
            return value, *_faces(pair, best)
        return value, best, np.ones(1)

    @serial_blas()
    def _gradients(self, samples: Samples, rng: np.random.Generator, wanted: Wanted) -> Gradients:
        value, faces, shares = self._top(samples.without_weightless_rows(), rng)
        pair, totals = self._pair(samples), list[Floats | None]()
        for face, share in zip(faces[shares > 0], shares[shares > 0], strict=True):
            found = pair.gradients(face[None], 1.0, wanted)
            parts = found.x, found.y, found.x_weights, found.y_weights
            scaled = [None if part is None else float(share) * part for part in parts]
            totals = [
                part if total is None or part is None else total + part
                for part, total in zip_longest(scaled, totals)
            ]
        return Gradients(value, *totals)


class TopFaces(MaxSliced):
    """Its estimate holds the slices and the shares of `_top`, padded to one size for a batch."""

    def _estimate(self, samples: Samples, rng: np.random.Generator) -> Estimate:
        value, faces, shares = self._top(samples, rng)
        spare = len(FACE_ANGLES) + 1 - len(faces)
        padded = np.pad(faces, ((0, spare), (0, 0)), "edge")
        return Estimate(value, 0.0, np.pad(shares, (0, spare)), padded)


def _faces(pair: SlicedPair, top: Floats) -> tuple[Floats, Floats]:
    """Return the top and slices about it, and the shares in which their slopes cancel.

    The top is often a kink, where several matchings of the points tie. It moves with the points,
    and only this blend of the matchings' gradients is indifferent to that.
    """
    faces, slopes, shares = top, _slopes_on_sphere(pair, top)[1], np.ones(1)
    for angle in FACE_ANGLES:
        if np.linalg.norm(left := shares @ slopes) <= LEVEL:
            break
        from scipy.optimize import nnls

        beyond = on_sphere(top + angle * on_sphere(left[None]))
        faces = np.vstack([faces, beyond])
        slopes = np.vstack([slopes, _slopes_on_sphere(pair, beyond)[1]])
        # Once they are scaled to add to 1, these shares give the shortest blend.
        system = np.vstack([np.ones(len(faces)), slopes.T])
        shares = nnls(system, np.eye(1, len(system))[0])[0]
        shares /= shares.sum()
    return faces, shares


def _best_apart(candidates: Floats, distances: Floats, count: int, even: bool) -> Floats:
    """Return the best candidates, passing over those near a better one while others are left."""
    scores, chosen = ratio(distances, distances.max()), []
    for _ in range(count):
        chosen.append(candidates[scores.argmax()])
        cosines = candidates @ chosen[-1]
        scores[scores.argmax()] = -np.inf
        scores -= (np.abs(cosines) if even else cosines) > LARGEST_COSINE
    return np.array(chosen)


def _around(top: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Return slices at a range of angles from one."""
    normal = rng.standard_normal((count, len(top)))
    moves = on_sphere(normal - np.outer(normal @ top, top))
    return on_sphere(top + np.geomspace(*HOP_TANGENTS, count)[:, None] * moves)


def _slopes_on_sphere(pair: SlicedPair, parameters: Floats) -> tuple[Floats, Floats]:
    """Return the distances, and the gradients of their logarithms along the sphere."""
    if pair.metric.differentiable:
        distances, gradients = pair.slice_gradients(parameters)
    else:
        distances, (count, size) = pair.distances(parameters), parameters.shape
        gradients = np.empty((count, size))
        for row, part in product(range(count), blocks(size, 256)):
            nudges = DIFFERENCE_STEP * np.eye(part.stop - part.start, size, part.start)
            nudged = pair.distances(on_sphere(parameters[row] + nudges))
            gradients[row, part] = (nudged - distances[row]) / DIFFERENCE_STEP
    gradients = ratio(gradients, distances)
    return distances, gradients - np.vecdot(gradients, parameters)[:, None] * parameters


def climb(pair: SlicedPair, parameters: Floats, steps: int, record: float = 0.0) -> _Climbs:
    """Ascend from every row at once. `record` is the largest distance of earlier climbs."""
    distances, slopes = _slopes_on_sphere(pair, parameters)
    # For a shift of the mean, a rate of 1 lands on the top.
    rates, history = np.ones(len(parameters)), [distances.copy()]
    gains, active = np.zeros(len(parameters)), np.arange(len(parameters))
    for step in range(steps):
        squared_slopes = np.vecdot(slopes, slopes)
        np.minimum(rates, LONGEST_STEP / np.sqrt(squared_slopes + 1e-24), out=rates)
        level = rates * squared_slopes < SMALLEST_PROMISE
        gains[level], active = 0, active[~level[active]]
        if not active.size:
            break
        trials = on_sphere(parameters[active] + rates[active, None] * slopes[active])
        found, new_slopes = _slopes_on_sphere(pair, trials)
        better = found > distances[active]
        rates[active[~better]] /= 3
        risen = active[better]
        moves, bends = trials[better] - parameters[risen], slopes[risen] - new_slopes[better]
        # The Barzilai–Borwein rate, from the curvature along the last step.
        squares = np.vecdot(moves, moves)
        curvatures = np.maximum(np.vecdot(moves, bends), squares / (8 * rates[risen]))
        rates[risen] = (squares + 1e-300) / (curvatures + 1e-300)
        parameters[risen], slopes[risen] = trials[better], new_slopes[better]
        distances[risen] = found[better]
        history = [*history[-PATIENCE:], distances.copy()]
        gains[active] = (distances - history[0])[active]
        if step + 1 >= PATIENCE:
            # A climb that at its present pace cannot catch the best one ends too.
            reach = distances + gains * (steps - step) / PATIENCE
            rising = (gains > SMALLEST_GAIN * distances) & (reach >= max(distances.max(), record))
            active = active[rising[active]]
    return _Climbs(distances, parameters, gains)


def max_sliced_wasserstein(
    x: UserArray,
    y: UserArray,
    *,
    p: float = 2,
    slices: SlicesLike = DEFAULT_COUNT,
    x_weights: UserArray = None,
    y_weights: UserArray = None,
    rng: Seed = None,
) -> UserArray:
    """Return the largest W_p found on any slice, which is `MaxSliced(Wasserstein(p), slices)`.

    Example:
        >>> float(max_sliced_wasserstein([[0, 0]], [[3, 4]], rng=0).round(6))
        5.0
    """
    divergence = MaxSliced(Wasserstein(p), slices)
    return divergence(x, y, x_weights=x_weights, y_weights=y_weights, rng=rng)
