"""The drift of a squared MMD with a radial kernel: the gradient of its witness function."""

import math
from dataclasses import replace

import numpy as np

from slicewise._core.types import Floats
from slicewise.divergences.base import Wanted
from slicewise.divergences.mmd import SquaredMMD
from slicewise.divergences.samples import Samples, masses
from slicewise.flows.drift import Drift, Reading, between, descent
from slicewise.flows.scales import Scales
from slicewise.kernels import Kernel, SmoothedCumulative
from slicewise.kernels.base import ScaledKernel
from slicewise.sums.entry import checked_sums, gradient_tolerance
from slicewise.sums.forms import shares_tiles
from slicewise.sums.methods import Auto, Exact, as_method
from slicewise.sums.problem import Problem

# A curve of losses needs no more accuracy than this, and more is dear once the samples are close.
LOSS_TOLERANCE = 0.05
# A target this many times larger than the particles is worth summing against itself only once.
LARGE_TARGET = 2
# An annealed kernel starts at this many gaps, and ends at this share of the spacing.
WIDEST, NARROWEST = 3.0, 0.5


class KernelDrift(Drift):
    """v(z) = ∇ [mean K(z, y) − mean K(z, x)]."""

    def __init__(
        self, mmd: SquaredMMD, scales: Scales, rng: np.random.Generator, *, anneal: bool
    ) -> None:
        samples = self._samples = scales.samples
        # Float32 is faster in high dimension, and would lose the small steps of far-off data.
        self._dtype = samples.y.dtype
        self._origin = np.median(scales.rows[1], axis=0) if self._dtype == np.float32 else 0.0
        self._pooled = self._local(np.concatenate([samples.x, samples.y]))
        kernel = mmd.kernel_for(self._pooled, rng)
        assert isinstance(kernel, Kernel)
        free = isinstance(mmd.kernel, Kernel) and mmd.kernel.needs_scale
        self._kernel, self._rng = kernel, rng
        self._lengths = _lengths(kernel, scales, free) if anneal else None
        self._method, self._tol = as_method(mmd.method).for_loop(), gradient_tolerance(mmd.tol)
        self.random = not isinstance(self._method, Auto | Exact)
        self.divergence = replace(mmd, kernel=kernel)
        self._loss = _Loss(self.divergence, samples, rng)
        self._weights = np.concatenate([-self._loss.own, self._loss.other])[:, None]
        problem = Problem(self._pooled, self._pooled, kernel, mmd.tol).in_working_precision()
        self._in_one_pass = not self._loss.keeps and shares_tiles(problem, self._method)

    def _local(self, points: Floats) -> Floats:
        return (points - self._origin).astype(self._dtype, copy=False)

    def read(self, x: Floats, sharpness: float = 1.0) -> Reading:
        kernel = self._kernel
        if self._lengths is None:
            return self._read(x, x, kernel)
        assert isinstance(kernel, ScaledKernel)
        length = between(*self._lengths, sharpness)
        kernel = kernel.with_scale((kernel.scale or 0.0) * length / kernel.length)
        found = self._read(x, x, kernel)
        # Every width then pulls equally hard.
        return Reading(found.loss, found.velocity / -kernel.radial_derivative(length))

    def read_at(self, x: Floats, places: Floats) -> Reading:
        return self._read(x, places, self._kernel)

    def _read(self, x: Floats, places: Floats, kernel: Kernel) -> Reading:
        pooled = self._pooled
        pooled[: len(x)] = self._local(x)
        if places is x and kernel == self._kernel and self._in_one_pass:
            samples = replace(self._samples, x=pooled[: len(x)], y=pooled[len(x) :])
            found = self.divergence._gradients(samples, self._rng, Wanted(y=False))
            return descent(found, samples, squared=True)
        at = pooled[: len(x)] if places is x else self._local(places)
        slopes, _ = checked_sums(
            pooled, at, self._weights, kernel, self._tol, self._method, self._rng, gradient=True
        )
        return Reading(self._loss(pooled), slopes[:, 0])


def _lengths(kernel: Kernel, scales: Scales, free: bool) -> tuple[float, float] | None:
    """Return a kernel's first and last length: a narrow one cannot see a target that is far."""
    narrows = kernel.positive_definite or (free and isinstance(kernel, SmoothedCumulative))
    if not (narrows and isinstance(kernel, ScaledKernel) and scales.gap):
        return None
    last = min(kernel.length, NARROWEST * scales.spacing) if free else kernel.length
    return max(WIDEST * scales.gap, last), last


class _Loss:
    """The divergence of pooled rows, of which only the particles' change."""

    def __init__(self, mmd: SquaredMMD, samples: Samples, rng: np.random.Generator) -> None:
        self._mmd = replace(mmd, tol=mmd.tol and max(mmd.tol, LOSS_TOLERANCE)).for_loop()
        self._samples, self._rng, self._method = samples, rng, as_method(mmd.method).for_loop()
        self._masses = masses(samples.x_weights, len(samples.x))
        left_out = float(self._masses @ self._masses) if mmd.unbiased else 0.0
        # One particle has no unbiased value, which the first call reports.
        self.own = self._masses / ((1 - left_out) or 1.0)
        self.other = masses(samples.y_weights, len(samples.y))
        large = len(samples.y) > LARGE_TARGET * len(samples.x)
        self.keeps = large and isinstance(self._method, Auto | Exact)
        self._constant, self._error, self._tol = 0.0, math.inf, 0.0

    def __call__(self, pooled: Floats) -> float:
        count = len(self.own)
        samples = replace(self._samples, x=pooled[:count], y=pooled[count:])
        if not self.keeps:
            return self._mmd._value(samples, self._rng)
        weights = np.concatenate([self.own, -2 * self.other])[:, None]
        kernel = self._mmd.kernel
        assert isinstance(kernel, Kernel)
        wide = pooled if self._tol else pooled.astype(np.float64, copy=False)
        sums, _ = checked_sums(
            wide, wide[:count], weights, kernel, self._tol, self._method, self._rng
        )
        moving = float(self._masses @ sums[:, 0])
        loss = moving + self._constant
        if self._error > self._mmd.tol * abs(loss):
            # The target's own term is known only as well as the value that it was taken from.
            found = self._mmd._estimate(samples, self._rng)
            loss, self._constant = found.value, found.value - moving
            error = found.error + self._tol * abs(moving)
            self._error = 3 * error if error > 1e-12 * abs(moving) and self._mmd.tol else 0.0
        tol = self._mmd.tol * abs(loss) / (20 * abs(moving) or math.inf)
        self._tol = min(tol, 1e-3) if tol > 1e-6 else 0.0
        # Rounding must not make a squared distance negative.
        return 0.0 if -1e-12 * abs(moving) < loss < 0 else loss
