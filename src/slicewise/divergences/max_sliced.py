"""The largest distance over a family of slices, found by ascent on the sphere."""

from dataclasses import dataclass, field

import numpy as np

from slicewise._core.errors import check_count
from slicewise._core.threads import serial_blas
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
# A step turns a slice by at most the angle with this tangent.
LONGEST_STEP = 1.0
# Random starts are at least this far from parallel, so that they do not all climb one hill.
LARGEST_COSINE = 0.95
DIFFERENCE_STEP = 1e-6


@dataclass(frozen=True)
class MaxSliced(SliceDivergence):
    """sup_θ metric(g_θ(x), g_θ(y)), over a family of slices g_θ with θ on the unit sphere.

    The search climbs from the slices where the means and the variances differ most, and from the
    best of the family's random slices. It is not concave, so the value is a lower bound: the
    distance on `estimate(...).best_slice`. There `slice_values` holds where the best climbs ended,
    and `error` how far they disagree. With given directions it is the largest over just those.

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
        informed, candidates = (
            informed_starts(pair, drawn),
            np.vstack([drawn, axes(drawn.shape[1])]),
        )
        if not even:
            informed = np.vstack([informed, -informed])
        chosen = _best_apart(candidates, pair.distances(candidates), self.starts, even)
        distances, parameters, gains = _climb(pair, np.vstack([informed, chosen]), self.steps)
        best = np.argsort(-distances, kind="stable")[: self.starts]
        # A top that few climbs reached suggests that there are higher ones that none did.
        shortfall = distances[best[0]] - np.sort(distances)[-3:][0] + gains[best[0]]
        return distances[best], parameters[best], shortfall + SMALLEST_GAIN * distances[best[0]]

    @serial_blas()
    def _estimate(self, samples: Samples, rng: np.random.Generator) -> Estimate:
        distances, parameters, shortfall = self._search(self._pair(samples), rng)
        value = float(distances.max())
        error = max(shortfall, self._least_error(value, samples))
        return Estimate(value, error, distances, parameters[distances.argmax()].copy())

    @serial_blas()
    def _gradients(self, samples: Samples, rng: np.random.Generator, wanted: Wanted) -> Gradients:
        # At a maximum, moving the slice changes nothing to first order.
        best = self._estimate(samples.without_weightless_rows(), rng).best_slice
        return self._pair(samples).gradients(best[None], 1.0, wanted)


def _best_apart(candidates: Floats, distances: Floats, count: int, even: bool) -> Floats:
    """Return the best candidates, passing over those near a better one while others are left."""
    scores, chosen = ratio(distances, distances.max()), []
    for _ in range(count):
        chosen.append(candidates[scores.argmax()])
        cosines = candidates @ chosen[-1]
        scores[scores.argmax()] = -np.inf
        scores -= (np.abs(cosines) if even else cosines) > LARGEST_COSINE
    return np.array(chosen)


def _slopes_on_sphere(pair: SlicedPair, parameters: Floats) -> tuple[Floats, Floats]:
    """Return the distances, and the gradients of their logarithms along the sphere."""
    if pair.metric.differentiable:
        distances, gradients = pair.slice_gradients(parameters)
    else:
        distances, nudges = (
            pair.distances(parameters),
            DIFFERENCE_STEP * np.eye(parameters.shape[1]),
        )
        nudged = np.array([pair.distances(on_sphere(row + nudges)) for row in parameters])
        gradients = (nudged - distances[:, None]) / DIFFERENCE_STEP
    gradients = ratio(gradients, distances)
    return distances, gradients - np.vecdot(gradients, parameters)[:, None] * parameters


def _climb(pair: SlicedPair, parameters: Floats, steps: int) -> tuple[Floats, Floats, Floats]:
    """Ascend from every row at once. Return the distances, the ends, and their last gains."""
    distances, slopes = _slopes_on_sphere(pair, parameters)
    # For a shift of the mean, a rate of 1 lands on the top.
    rates, history = np.ones(len(parameters)), [distances.copy()]
    gains, active = np.zeros(len(parameters)), np.flatnonzero(slopes.any(axis=1))
    for step in range(steps):
        if not active.size:
            break
        steepness = np.maximum(np.linalg.norm(slopes[active], axis=1), 1e-12)
        rates[active] = np.minimum(rates[active], LONGEST_STEP / steepness)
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
            rising = (gains > SMALLEST_GAIN * distances) & (reach >= distances.max())
            active = active[rising[active]]
    return distances, parameters, gains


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
