"""`flow`: particles that descend a divergence towards a target sample."""

import warnings
from dataclasses import replace
from functools import partial

import numpy as np

from slicewise._core.errors import InputError
from slicewise._core.inputs import ResultType, as_points
from slicewise._core.threads import serial_blas
from slicewise._core.types import Floats, Seed, UserArray
from slicewise.divergences.base import Divergence
from slicewise.divergences.distances import as_divergence
from slicewise.divergences.mmd import SquaredMMD
from slicewise.divergences.samples import Samples, as_probabilities
from slicewise.divergences.sliced import Sliced, SliceDivergence
from slicewise.divergences.sliced_kernel import SlicedKernel
from slicewise.flows.drift import Drift, GradientDrift, between
from slicewise.flows.kernel_drift import KernelDrift
from slicewise.flows.loop import Callback, Controls, Limits, Run, Snapshots
from slicewise.flows.result import FlowResult, exported
from slicewise.flows.scales import Scales
from slicewise.flows.schemes import Euler, Momentum, check_scheme
from slicewise.flows.sliced_drift import SlicedDrift
from slicewise.flows.stepping import EulerStepper, MomentumStepper, Stepper
from slicewise.flows.theory import FlowConstants, flow_constants
from slicewise.flows.transport import Transport
from slicewise.kernels import Kernel
from slicewise.slices.rules import as_generator

# The first move of `Momentum` as a share of the gap, and the last as a share of the spacing.
FIRST_MOVE, LAST_MOVE = 0.3, 0.5


def flow(
    x: UserArray,
    target: UserArray,
    *,
    divergence: Divergence | Kernel | str | None = None,
    steps: int = 300,
    scheme: Euler | Momentum | None = None,
    x_weights: UserArray = None,
    target_weights: UserArray = None,
    move_tol: float = 1e-9,
    patience: int | None = None,
    callback: Callback | None = None,
    snapshots: Snapshots = 2,
    progress: bool = False,
    rng: Seed = None,
) -> FlowResult:
    """Move the particles `x` onto a target sample, along dx/dt = −∇ divergence(x, target).

    No scheme is sure to reach the target, so look at `losses`. A step that blows up is taken again
    at half its length, and Ctrl-C returns the particles so far.

    Args:
        x: The particles, (N, d). They are left untouched.
        target: The target, (M, d).
        divergence: Any divergence with a gradient, or a kernel such as "energy" for its squared
            MMD. With neither it nor a scheme, each step transports the particles along one
            orthonormal frame of slices, which is a flow of sliced W₂ and by far the fastest. If the
            sizes are equal and there are no weights, its last steps land each particle on a target
            row of its own.
        steps: The most steps. Schedules are stretched over them.
        scheme: `Momentum()`, the default for a given divergence, or the paper's `Euler(...)`.
            With a scheme, the default divergence is `Sliced()`.
        x_weights: The particles' fixed masses. One of mass 0 stays where it is.
        target_weights: The masses of the target's rows.
        move_tol: Stop once the moves stay under this share of the spread of the target.
        patience: Stop after this many steps without a new lowest loss.
        callback: Gets a `FlowState` at the start and after each step. Returning True stops.
        snapshots: How many states to keep in `trajectory`, ever further apart, or after which
            steps. The last is always kept.
        progress: Whether to draw a progress bar on standard error.
        rng: Anything that `np.random.default_rng` takes.

    Example:
        >>> found = flow([0.0, 1.0, 2.0], [30.0, 10.0, 20.0])
        >>> found.particles, found.stop
        (array([10., 20., 30.]), 'settled')
    """
    controls = Controls(steps, move_tol, patience, callback, snapshots, progress)
    check_scheme(scheme)
    divergence = None if divergence is None else as_divergence(divergence)
    given, result_type = _checked(x, target, x_weights, target_weights)
    scales, generator = Scales(given.without_weightless_rows()), as_generator(rng)
    export = partial(_exported, given, result_type, np.ndim(x) == 1)
    start = scales.samples.x.astype(np.float64)
    with serial_blas():
        stepper, constants = _stepper(divergence, scheme, scales, steps, generator)
        limits = Limits(scales.finest or np.inf, scales.extent or np.inf)
        result = Run(stepper, controls, limits, export).from_start(start)
    result = replace(result, target=scales.samples.y)
    if not isinstance(stepper, EulerStepper) or constants is None:
        return result
    if result.retreats:
        warnings.warn(
            f"the Euler step was too long, and was halved {result.retreats} times",
            RuntimeWarning,
            stacklevel=2,
        )
    distances = (
        np.sqrt(result.losses.clip(0)) if isinstance(divergence, SquaredMMD) else result.losses
    )
    margins = _noise_margins(stepper, constants, distances[:-1])
    return replace(result, constants=constants, noise_margins=margins)


def _checked(
    x: UserArray, target: UserArray, x_weights: UserArray, target_weights: UserArray
) -> tuple[Samples, ResultType]:
    if target is None:
        raise InputError("target is None, but a flow needs a sample to move towards")
    first, second, result_type = as_points(
        x, target, y_name="target", x_weights=x_weights, target_weights=target_weights
    )
    x_weights, _ = as_probabilities("x_weights", x_weights, len(first))
    y_weights, _ = as_probabilities("target_weights", target_weights, len(second))
    return Samples(first, second, x_weights, y_weights), result_type


def _exported(
    given: Samples, result_type: ResultType, flat: bool, moved: Floats | list[Floats]
) -> UserArray:
    """Put the weightless particles back."""
    if given.x_weights is not None and not given.x_weights.all():
        points = np.empty(np.shape(moved)[:-2] + given.x.shape)
        points[...] = given.x
        points[..., given.x_weights > 0, :] = moved
        moved = points
    return exported(result_type, flat, moved)


def _stepper(
    divergence: Divergence | None,
    scheme: Euler | Momentum | None,
    scales: Scales,
    steps: int,
    rng: np.random.Generator,
) -> tuple[Stepper, FlowConstants | None]:
    if divergence is None and scheme is None:
        return Transport(scales, steps, rng), None
    divergence, scheme = divergence or Sliced(), scheme or Momentum()
    if isinstance(scheme, Momentum):
        return _with_momentum(divergence, scheme, scales, steps, rng), None
    if scheme.slices == "fixed":
        divergence = _with_fixed_slices(divergence, scales.samples, rng)
    drift = _drift(divergence, scales, rng, anneal=False)
    if isinstance(drift, KernelDrift):
        divergence = drift.divergence
    constants = flow_constants(divergence, scales.samples.x.shape[1])
    if scheme.step is None:
        if constants.safe_step is None:
            reasons = " ".join(constants.failures)
            raise InputError(
                f"give Euler a step, since none is known to be safe. {reasons}".strip()
            )
        scheme = replace(scheme, step=constants.safe_step)
    return EulerStepper(drift, scheme.step_at, scheme.noise_at, steps, rng), constants


def _with_momentum(
    divergence: Divergence, scheme: Momentum, scales: Scales, steps: int, rng: np.random.Generator
) -> Stepper:
    # Particles that flow in from afar scatter, and few kernels gather them again.
    near, jump = None if scheme.step else scales.brought_near(), None
    if near is not None:
        jump, scales = near - scales.samples.x, Scales(replace(scales.samples, x=near))
    drift = _drift(divergence, scales, rng, anneal=scheme.anneal)
    first = scheme.step or FIRST_MOVE * scales.gap
    last = min(first, LAST_MOVE * scales.spacing)

    def lengths(x: Floats, move: Floats, sharpness: float) -> float:
        return between(first, last, sharpness)

    return MomentumStepper(drift, lengths, scheme.momentum, steps, rng, jump=jump)


def _drift(
    divergence: Divergence, scales: Scales, rng: np.random.Generator, *, anneal: bool
) -> Drift:
    if type(divergence) is Sliced:
        return SlicedDrift(divergence, scales, rng, anneal=anneal, squared=False)
    if type(divergence) is SquaredMMD:
        kernel = divergence.kernel
        if isinstance(kernel, Kernel):
            return KernelDrift(divergence, scales, rng, anneal=anneal)
        if isinstance(kernel, SlicedKernel) and not divergence.unbiased:
            sliced = Sliced(kernel.metric, kernel.slices)
            return SlicedDrift(sliced, scales, rng, anneal=anneal, squared=True)
    squared = not isinstance(divergence, SliceDivergence)
    return GradientDrift(divergence, scales.samples, rng, squared=squared)


def _with_fixed_slices(
    divergence: Divergence, samples: Samples, rng: np.random.Generator
) -> Divergence:
    if isinstance(divergence, SquaredMMD) and isinstance(divergence.kernel, SlicedKernel):
        pooled = np.concatenate([samples.x, samples.y])
        return replace(divergence, kernel=divergence.kernel_for(pooled, rng))
    if not isinstance(divergence, SliceDivergence):
        return divergence
    rows = divergence._draw(samples.x.shape[1], rng)
    family = divergence._family.fitted(samples.x, samples.y)
    return replace(divergence, slices=replace(family, count=len(rows), directions=rows))


def _noise_margins(
    stepper: EulerStepper, constants: FlowConstants, distances: Floats
) -> Floats | None:
    bound = constants.noise_constant or constants.paper_noise_constant
    if bound is None or not stepper.speeds_per_noise:
        return None
    speeds = np.array([stepper.speeds_per_noise.get(k, np.inf) for k in range(len(distances))])
    margins: Floats = np.full(len(distances), np.inf)
    with np.errstate(over="ignore"):
        np.divide(speeds, 2 * bound * distances, out=margins, where=distances > 0)
        margins *= margins
    return margins
