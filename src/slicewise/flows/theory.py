"""The constants of the paper's convergence theorem, and the step at which the loss must fall."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from slicewise._core.errors import InputError, check_count, check_number
from slicewise.divergences.base import Divergence
from slicewise.divergences.mmd import SquaredMMD
from slicewise.divergences.sliced import Sliced
from slicewise.divergences.sliced_kernel import SlicedKernel
from slicewise.divergences.smoothed import L2, IntegralTransform
from slicewise.divergences.wasserstein import Cramer, Wasserstein
from slicewise.flows.sliced_drift import kernel_metric
from slicewise.kernels import CramerWold, Kernel, SmoothedCumulative
from slicewise.kernels.smoothers import Smoother, Smoothstep, as_smoother
from slicewise.slices.families import Linear, SliceFamily
from slicewise.slices.nonlinear import Circular, Polynomial
from slicewise.slices.rules import is_tight

# Any step under 1 / L lowers the loss.
SAFE_SHARE = 0.99


@dataclass(frozen=True)
class FlowConstants:
    """What is known about Euler steps on a divergence. A constant that does not exist is None.

    None of it promises that the particles reach the target.

    Attributes:
        lipschitz: L, the largest curvature of the kernel.
        noise_constant: λ, which bounds how fast the kernel's gradient changes.
        safe_step: 0.99 / L. With no noise and fixed slices, each such step lowers the loss.
            The theorem itself asks for less than 1 / (3L).
        paper_lipschitz: L as printed, (G_f² + G_f) G_φ² ‖A‖², where Conditions 1 to 3 hold.
        paper_noise_constant: λ as printed, the root of 2d ‖A‖² G_φ² G_f² (1 + G_f²).
        failures: A sentence for each condition that does not hold.
    """

    lipschitz: float | None = None
    noise_constant: float | None = None
    safe_step: float | None = None
    paper_lipschitz: float | None = None
    paper_noise_constant: float | None = None
    failures: tuple[str, ...] = ()


class _SliceBounds(NamedTuple):
    """Bounds on |g|, ‖∇g‖ and ‖∇²g‖, and on the largest eigenvalue of the mean of ∇g ∇gᵀ."""

    value: float
    gradient: float
    bend: float
    mean_square: float


def flow_constants(
    divergence: Divergence, dim: int, *, radius: float | None = None
) -> FlowConstants:
    """Return the constants of a flow in `dim` dimensions, and which conditions fail.

    The conditions are (1) a bounded operator A, (2) slices with a bounded, Lipschitz gradient, and
    (3) a smoother with a bounded, Lipschitz derivative. For linear slices L = −κ″(0) / d and
    λ² = κ⁗(0) / d, where κ is the kernel on the line. These exist in more cases than the printed
    constants, and are far smaller.

    Args:
        divergence: With its scale given, if it has one.
        dim: The dimension of the points.
        radius: A promise that all points stay within this distance of the origin. Nonlinear slices
            and the cumulative operator meet their conditions only on such a ball.

    Example:
        >>> from slicewise import CramerWold
        >>> found = flow_constants(SquaredMMD(CramerWold(0.5)), dim=2)
        >>> round(found.lipschitz, 2), round(found.paper_lipschitz, 1), found.failures
        (0.56, 20.4, ())
    """
    dim = check_count("dim", dim)
    radius = math.inf if radius is None else check_number("radius", radius, above=0)
    if not isinstance(divergence, Divergence):
        raise InputError(f"divergence must be one such as SquaredMMD(), not {divergence!r}")
    # Constants of extreme scales overflow, and are then reported as missing.
    with np.errstate(all="ignore"):
        if isinstance(divergence, SquaredMMD) and not divergence.unbiased:
            kernel = divergence.kernel
            if isinstance(kernel, SlicedKernel):
                return _of_slices(kernel.metric, kernel._family, dim, radius)
            if isinstance(kernel, Kernel):
                return _of_radial(kernel.in_dimension(dim), dim, radius)
        if isinstance(divergence, Sliced) and (metric := kernel_metric(divergence)):
            return _of_slices(metric, divergence._family, dim, radius)
    failures = ("The theorem is about biased squared MMDs, and this divergence is not one.",)
    if isinstance(divergence, Sliced) and divergence.metric == Wasserstein(divergence._order):
        bounds = _slice_bounds(divergence._family, dim, radius)
        if divergence._order == 2 and isinstance(bounds, _SliceBounds) and not bounds.bend:
            # On linear slices squared W₂ is a least of quadratics, each with this curvature.
            return _constants(bounds.mean_square, math.inf, failures)
    return FlowConstants(failures=failures)


def _constants(
    lipschitz: float,
    noise_square: float,
    failures: tuple[str, ...],
    printed: tuple[float, float] = (math.inf, math.inf),
) -> FlowConstants:
    step = SAFE_SHARE / lipschitz if lipschitz else math.inf
    numbers = lipschitz, np.sqrt(noise_square), step, printed[0], np.sqrt(printed[1])
    a, b, c, d, e = (float(n) if 0 < n < math.inf else None for n in numbers)
    return FlowConstants(a, b, c, d, e, failures)


def _of_radial(kernel: Kernel, dim: int, radius: float) -> FlowConstants:
    length = np.float64(kernel.length)
    if isinstance(kernel, CramerWold | SmoothedCumulative):
        assert kernel.scale is not None
        operator = "identity" if isinstance(kernel, CramerWold) else "cumulative"
        return _of_slices(L2(kernel.scale, operator), Linear(dim), dim, radius)
    if not (kernel.smooth and kernel.positive_definite):
        reason = f"Condition 3 fails: {kernel} is not known to be smooth and positive definite."
        return FlowConstants(failures=(reason,))
    # F′(r)/r = F″(0) + F⁗(0) r²/6 + ..., and λ² = F⁗(0) (d + 2)/3.
    radii = length * np.array([1e-8, 1e-4])
    slopes = kernel.radial_derivative(radii) / radii
    return _constants(-slopes[0], 2 * (dim + 2) * (slopes[1] - slopes[0]) / radii[1] ** 2, ())


def _of_slices(metric: L2 | Cramer, family: SliceFamily, dim: int, radius: float) -> FlowConstants:
    failures, bounds = [], _slice_bounds(family, dim, radius)
    operator = metric.operator if isinstance(metric, L2) else "cumulative"
    if isinstance(operator, IntegralTransform):
        failures.append("Condition 1 is unchecked: the norm of this transform is not known.")
    elif operator == "cumulative" and radius == math.inf:
        failures.append("Condition 1 fails: the cumulative operator is bounded only on a ball.")
    if isinstance(bounds, str):
        failures.append(bounds)
    smoother = None if metric.smoother is None else as_smoother(metric.smoother)
    if smoother is None:
        failures.append("Condition 3 fails: there is no smoother.")
    elif isinstance(smoother, Smoothstep) and smoother.order < 2:
        failures.append("Condition 3 fails: a smoothstep needs an order of at least 2.")
    if smoother is None or isinstance(bounds, str) or isinstance(operator, IntegralTransform):
        return FlowConstants(failures=tuple(failures))

    squares, largest = _smoother_norms(smoother)
    if operator == "cumulative":
        steepest, curvature, fourth = 0.5, squares[0], squares[1]
        norm = 4 * (bounds.value + smoother.reach) / math.pi
    else:
        steepest, curvature, fourth = np.sqrt(squares[0] * squares[1]), squares[1], squares[2]
        norm = 1.0
    lipschitz = curvature * bounds.mean_square + (bounds.bend and steepest * bounds.bend)
    noise_square = math.inf if bounds.bend else fourth * bounds.mean_square * bounds.gradient**2
    if failures:
        return _constants(lipschitz, noise_square, tuple(failures))
    slope, size = np.float64(max(bounds.gradient, bounds.bend)), (largest * norm) ** 2
    printed = (slope**2 + slope) * size, 2 * dim * size * slope**2 * (1 + slope**2)
    return _constants(lipschitz, noise_square, (), printed)


def _slice_bounds(family: SliceFamily, dim: int, radius: float) -> _SliceBounds | str:
    """Return bounds on the ball, or why there are none."""
    rows = None if family.random else family.draw(dim, np.random.default_rng(0))
    longest = 1.0 if rows is None else float(np.linalg.norm(rows, axis=1).max())
    if type(family) is Linear or (type(family) is Polynomial and family.degree == 1):
        if rows is None:
            share = 1 / dim if is_tight(family.count, dim, family.directions) else 1.0
        else:
            share = float(np.linalg.norm(rows, 2)) ** 2 / len(rows)
        return _SliceBounds(longest * radius, longest, 0.0, share)
    if type(family) is Polynomial:
        if radius == math.inf:
            return (
                "Condition 2 fails: the gradient of a polynomial slice is bounded only on a ball."
            )
        degree = family.degree
        value = float(longest * np.float64(radius) ** degree)
        gradient = degree * value / radius
        return _SliceBounds(value, gradient, (degree - 1) * gradient / radius, gradient * gradient)
    if type(family) is Circular:
        shortest = 1.0 if rows is None else float(np.linalg.norm(rows, axis=1).min())
        if family.radius is None or shortest * family.radius <= radius:
            return (
                "Condition 2 fails: circular slices have a kink, unless a ball keeps clear of it."
            )
        bend = 1 / (shortest * family.radius - radius)
        return _SliceBounds(longest * family.radius + radius, 1.0, bend, 1.0)
    return f"Condition 2 is unchecked: no bounds are known for {type(family).__name__}."


def _smoother_norms(smoother: Smoother) -> tuple[list[float], np.float64]:
    """Return the squared L² norms of φ, φ′ and φ″, and the largest value that any of them takes."""
    powers = np.float64(smoother.scale) ** -np.arange(1.0, 4.0)
    if not isinstance(smoother, Smoothstep):
        squares = np.array([1, 1 / 2, 3 / 4]) / (2 * math.sqrt(math.pi))
        peaks = np.array([1, math.exp(-0.5), 1]) / math.sqrt(2 * math.pi)
        return list(squares * powers**2 * smoother.scale), (peaks * powers).max()
    n = smoother.order
    nodes, weights = np.polynomial.legendre.leggauss(2 * n + 1)
    t = np.concatenate([nodes, np.linspace(0, 1, 4097)])
    rest = (1 - t * t) ** np.maximum(n - np.arange(3), 0)[:, None]
    curves = np.array(
        [rest[0], -2 * n * t * rest[1], 4 * n * (n - 1) * t * t * rest[2] - 2 * n * rest[1]]
    )
    curves /= curves[0, : len(nodes)] @ weights
    squares = curves[:, : len(nodes)] ** 2 @ weights
    # A higher derivative than the order has spikes at both ends.
    squares[n + 1 :] = math.inf
    return list(squares * powers**2 * smoother.scale), (np.abs(curves).max(axis=1) * powers).max()
