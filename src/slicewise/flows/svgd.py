"""Stein variational gradient descent: particles that move onto a density known by its score."""

import math
import warnings
from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np

from slicewise._core.errors import InputError
from slicewise._core.inputs import as_numbers, as_points, checked_magnitude
from slicewise._core.threads import serial_blas
from slicewise._core.types import Floats, Seed, UserArray
from slicewise.flows.drift import Drift, Reading, between
from slicewise.flows.loop import Callback, Controls, Limits, Run, Snapshots
from slicewise.flows.result import FlowResult, exported
from slicewise.flows.scales import some_rows
from slicewise.flows.schemes import Euler, Momentum, check_scheme
from slicewise.flows.stein import SteinSums
from slicewise.flows.stein_end import misfit, repels
from slicewise.flows.stein_start import jump_to_fit, local_widths
from slicewise.flows.stepping import EulerStepper, MomentumStepper, Stepper, typical_length
from slicewise.flows.whitening import Whitening
from slicewise.kernels import Kernel, as_kernel
from slicewise.kernels.base import ScaledKernel
from slicewise.slices.rules import as_generator
from slicewise.sums.defaults import Pool
from slicewise.sums.entry import check_tolerance
from slicewise.sums.methods import Method, as_method

Score: TypeAlias = Callable[[UserArray], UserArray]

# The first and the last move of `Momentum`, as shares of the particles' spread.
FIRST_MOVE, LAST_MOVE = 0.3, 0.02
# The rows from which each step takes its bandwidth.
SCALE_ROWS = 256
# The bandwidth's share of the median distance in the plane, and its power 2/d in more dimensions.
# A wide kernel drags moving particles out of their mode, and a narrow one shrinks the variance.
SHARE_WHILE_MOVING, LAST_SHARE = 0.3, 0.5
# From this tolerance up, whitened points are summed in float32.
ROUGH = 1e-3
# A move of this many first spreads shows a score that no density has.
WIDEST_MOVE = 1e15
# Fewer particles than this cannot tell whether they follow the density.
FEWEST_TO_TELL = 10


def svgd(
    x: UserArray,
    score: Score,
    *,
    steps: int = 300,
    kernel: Kernel | str = "gaussian",
    scheme: Euler | Momentum | None = None,
    tol: float = 1e-2,
    method: Method | str = "auto",
    move_tol: float = 1e-12,
    patience: int | None = None,
    callback: Callback | None = None,
    snapshots: Snapshots = 2,
    progress: bool = False,
    rng: Seed = None,
) -> FlowResult:
    """Move particles along v(z) = mean [K(x, z) score(x) + ∇ₓ K(x, z)], towards a density p.

    `losses` holds the root mean square of v, which is 0 once the particles rest. A step after
    which the score is NaN or infinite is taken again at half its length. A score of the wrong sign
    is refused, and there is a warning if the default scheme ends with particles that clearly do not
    follow the density.

    Args:
        x: The particles, (N, d). They are left untouched.
        score: Maps all particles, in the library, type and shape of `x`, to ∇ log p at each.
        steps: The most steps.
        kernel: A positive definite kernel. Without a scale it takes one from the particles'
            median distance at every step, and `Momentum` then measures distances by the
            particles' covariance.
        scheme: `Momentum()`, the default, or `Euler(step)` for plain steps.
        tol: The relative error of the kernel sums.
        method: "auto", or one of `slicewise.methods`.
        move_tol: Stop once the moves stay under this share of the particles' first spread.
        patience, callback, snapshots, progress, rng: As for `flow`.

    Example:
        >>> start = np.random.default_rng(0).normal(size=200)
        >>> found = svgd(start, lambda z: (5 - z) / 2**2, rng=0).particles
        >>> float(found.mean().round(1)), float(found.std().round(1))
        (5.0, 2.0)
    """
    controls = Controls(steps, move_tol, patience, callback, snapshots, progress)
    check_scheme(scheme)
    scheme, generator = scheme or Momentum(), as_generator(rng)
    points, _, result_type = as_points(x)
    start, flat = points.astype(np.float64), np.ndim(x) == 1

    export = partial(exported, result_type, flat)
    kernel, checked_score = _checked_kernel(kernel), _CheckedScore(score, export)
    whiten = isinstance(scheme, Momentum) and kernel.needs_scale
    sums = SteinSums(check_tolerance(tol), as_method(method), generator, widens=whiten)
    drift = _SteinDrift(checked_score, start, kernel, sums, whiten=whiten)
    stepper = _stepper(drift, scheme, start, steps, generator)
    spreads = drift.units(start).deviations
    limits = Limits(float(spreads.min()), WIDEST_MOVE * float(spreads.max()))
    run = Run(stepper, controls, limits, export)
    result = run.from_start(start)
    if result.stop in ("callback", "interrupted") or len(start) < FEWEST_TO_TELL:
        return result
    scores = checked_score(run.last)
    if repels(checked_score, run.last, scores):
        raise InputError(
            "score points away from the particles however far out they are, as no density's does: "
            "it must be the gradient of log p, not of −log p"
        )
    judged = result.stop != "diverged" and isinstance(scheme, Momentum)
    if judged and (column := misfit(run.last, scores)) is not None:
        warnings.warn(
            f"after {result.steps} steps the particles do not follow the density in column "
            f"{column}: take more steps or particles, or start nearer; and check that the score is "
            "the gradient of log p, and that p falls to 0 at any edge of its support",
            RuntimeWarning,
            stacklevel=2,
        )
    return result


def _checked_kernel(kernel: Kernel | str) -> Kernel:
    found = as_kernel(kernel)
    if not (isinstance(found, Kernel) and found.positive_definite):
        raise InputError(
            f"kernel must be positive definite and radial, such as 'gaussian' or "
            f"'inverse_multiquadric', not {found}"
        )
    return found


class _CheckedScore:
    """The caller's score on (N, d) float64 arrays. It may give NaN."""

    def __init__(self, score: Score, export: Callable[[Floats], UserArray]) -> None:
        if not callable(score):
            raise InputError(f"score must be a function of the particles, not {score!r}")
        self._score, self._export = score, export

    def __call__(self, x: Floats) -> Floats:
        given = self._export(x)
        found = self._score(given)
        # A score that comes from autodiff may still hang on its graph.
        found = as_numbers("the score", found.detach() if hasattr(found, "detach") else found)
        if found.shape not in (x.shape, tuple(given.shape)):
            raise InputError(
                f"score must return the gradient of log p at each particle, with shape "
                f"{tuple(given.shape)}, not {found.shape}"
            )
        return found.reshape(x.shape).astype(np.float64, copy=False)


class _SteinDrift(Drift):
    def __init__(
        self,
        score: _CheckedScore,
        start: Floats,
        kernel: Kernel,
        sums: SteinSums,
        *,
        whiten: bool,
    ) -> None:
        self._score, self._kernel, self._sums = score, kernel, sums
        self._whiten = whiten
        scores = score(start)
        checked_magnitude("the score of x", scores)
        ranges = np.ptp(some_rows(start, SCALE_ROWS), axis=0)
        self._widths = ranges if ranges.all() else local_widths(score, start, scores)
        self._measure(start)

    def _measure(self, x: Floats) -> None:
        self._measured, self._units = x, Whitening.of(x, self._widths)
        self._offsets = self._units.whitened(x - some_rows(x, SCALE_ROWS).mean(axis=0))

    def units(self, x: Floats) -> Whitening:
        """Return the particles' own coordinates, with the density's width where they have none."""
        if x is not self._measured:
            self._measure(x)
        return self._units

    def offsets(self, x: Floats) -> Floats:
        """Return the particles in those coordinates, about their middle."""
        self.units(x)
        return self._offsets

    def jump(self, start: Floats, rng: np.random.Generator) -> Floats | None:
        """Return a first move that brings far-off particles to the density, if one is known."""
        # Particles that coincide show no slope of the score until they are parted.
        same = (start == start[0]).all(axis=0)
        parting = same * self._widths * rng.standard_normal(start.shape) if same.any() else 0.0
        scores = self._score(start + parting)
        found = jump_to_fit(start + parting, scores) if np.isfinite(scores).all() else None
        return None if found is None else found + parting

    def read(self, x: Floats, sharpness: float = 1.0) -> Reading:
        scores = self._score(x)
        if not np.isfinite(scores).all():
            return Reading(math.nan, scores)
        with serial_blas():
            return self._field(x, scores, sharpness)

    def _field(self, x: Floats, scores: Floats, sharpness: float) -> Reading:
        units = self.units(x) if self._whiten else Whitening(np.ones(1))
        points = self.offsets(x) if self._whiten else x - x[0]
        kernel = Pool(some_rows(points, SCALE_ROWS)).scaled(self._kernel)
        if self._whiten:
            assert isinstance(kernel, ScaledKernel)
            share = (SHARE_WHILE_MOVING if sharpness < 1 else LAST_SHARE) ** min(1, 2 / x.shape[1])
            kernel = kernel.with_scale(share * (kernel.scale or 0.0))
            points = points.astype(np.float32) if self._sums.tol >= ROUGH else points
        velocity = self._sums(points, units.gradients(scores), kernel)
        return Reading(typical_length(velocity), units.restored(velocity))


def _stepper(
    drift: _SteinDrift,
    scheme: Euler | Momentum,
    start: Floats,
    steps: int,
    rng: np.random.Generator,
) -> Stepper:
    if isinstance(scheme, Euler):
        if scheme.step is None or scheme.noise:
            raise InputError("scheme Euler needs a step and no noise here, such as Euler(0.1)")
        return EulerStepper(drift, scheme.step_at, scheme.noise_at, steps, rng)
    root = math.sqrt(start.shape[1])
    widest = drift.units(start).deviations.max()
    first = scheme.step / widest if scheme.step else FIRST_MOVE * root
    last = min(first, LAST_MOVE * root)

    def lengths(x: Floats, move: Floats, sharpness: float) -> Floats:
        # A straggler comes back by a share of its own distance, but does not leave by one.
        reach: Floats = np.sign(-move)
        reach *= drift.offsets(x)
        np.maximum(reach, 1.0, out=reach)
        reach *= between(first, last, sharpness)
        return reach

    jump = None if scheme.step else drift.jump(start, rng)
    return MomentumStepper(
        drift, lengths, scheme.momentum, steps, rng, rigid=True, jump=jump, units=drift.units
    )
