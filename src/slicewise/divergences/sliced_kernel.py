"""The kernel whose squared MMD is a squared sliced metric, for any family of slices."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np

from slicewise._backends.cpu.sorting import sort_with_order, unsort
from slicewise._core.errors import InputError
from slicewise._core.threads import run_jobs, serial_blas
from slicewise._core.types import Floats
from slicewise.divergences.projector import Projector, draw_slices, line_jobs, rounds
from slicewise.divergences.smoothed import L2, IntegralTransform
from slicewise.divergences.wasserstein import Cramer
from slicewise.kernels.nonradial import NonRadialKernel
from slicewise.kernels.smoothers import as_smoother
from slicewise.slices.families import Linear, SliceFamily, SlicesLike, as_family


@dataclass(frozen=True)
class SlicedKernel(NonRadialKernel):
    """k(x, y) = mean over slices of κ(g_θ(x), g_θ(y)), where κ is the kernel of a metric.

    With the same `rng`, its squared MMD is the square of `Sliced(metric, slices)`. The slices are
    part of the kernel: sums are exact for those drawn, to about 1e-13 of Σ|weights · κ(0)| or of
    Σ|weights| · range, whatever `tol` is. They take time N log N for each slice.

    Args:
        metric: `L2(smoother, operator)` or `Cramer(2, smoother)`.
        slices: As for `Sliced`.

    Example:
        >>> from slicewise import kernel_sum
        >>> kernel_sum([[0, 0]], [[4, 8]], kernel=SlicedKernel(Cramer(2), np.eye(2)))
        array([-3.])
    """

    metric: L2 | Cramer = field(default_factory=Cramer)
    slices: SlicesLike = field(default_factory=Linear)

    def __post_init__(self) -> None:
        metric = self.metric
        if not (isinstance(metric, L2) or (isinstance(metric, Cramer) and metric.p == 2)):
            raise InputError(
                f"metric must be L2(smoother) or Cramer(2), since no other has a kernel, "
                f"not {metric!r}"
            )
        object.__setattr__(self, "slices", as_family(self.slices))

    @property
    def _family(self) -> SliceFamily:
        return as_family(self.slices)

    @property
    def random(self) -> bool:
        return self._family.random

    def drawn(self, x: Floats, rng: np.random.Generator) -> Self:
        family = self._family.fitted(x)
        if family.random:
            parameters = draw_slices(self.metric, family, x.shape[1], rng)
            family = replace(family, count=len(parameters), directions=parameters)
        return replace(self, slices=family)

    @serial_blas()
    def diagonal(self, points: Floats) -> Floats:
        metric, family, dim = self.metric, self._family, points.shape[1]
        if isinstance(metric, Cramer) or not isinstance(metric.operator, IntegralTransform):
            zero = np.zeros((1, 1))
            at_zero = metric.kernel_sums(zero, np.ones((1, 1)), zero, slopes=False)
            return np.full(len(points), at_zero.item())
        if family.random:
            raise InputError("the kernel's slices are not drawn yet: call drawn(points, rng)")
        projector, total = Projector(family.fitted(points)), np.zeros(len(points))
        parameters = family.draw(dim, np.random.default_rng(0))
        for part in rounds(len(parameters), len(points), dim):
            values = projector.project(points, parameters[part])
            total += metric.operator.squared_norms(as_smoother(metric.smoother), values).sum(axis=0)
        return total / len(parameters)

    @serial_blas()
    def sums(
        self,
        x: Floats,
        y: Floats,
        weights: Floats,
        *,
        gradient: bool,
        rng: np.random.Generator,
    ) -> Floats:
        dim, columns = x.shape[1], np.ascontiguousarray(weights.T, np.float64)
        family = self.drawn(x, rng)._family
        projector = Projector.of(family, (x, y), may_shift=self.metric.invariant)
        parameters = family.draw(dim, rng)
        totals = np.zeros((len(columns), len(y), dim) if gradient else (len(columns), len(y)))
        size = len(x) + len(y) * len(columns)
        for part in rounds(len(parameters), size, dim):
            sources = projector.project(x, parameters[part])
            targets = sources if y is x else projector.project(y, parameters[part])
            found = np.empty((len(columns), *targets.shape))
            work = partial(self._sum_lines, sources, columns, targets, gradient, found)
            run_jobs(work, line_jobs(len(sources), size))
            for total, on_lines in zip(totals, found, strict=True):
                if gradient:
                    projector.add_point_gradient(y, parameters[part], on_lines, total)
                else:
                    total += on_lines.sum(axis=0)
        totals /= len(parameters)
        if not gradient and isinstance(self.metric, L2) and self.metric.nonnegative_kernel:
            # Rounding may leave a sum of densities just under 0.
            np.maximum(totals, 0, out=totals, where=columns.min(axis=1, keepdims=True) >= 0)
        return np.ascontiguousarray(totals.swapaxes(0, 1))

    def _sum_lines(
        self,
        sources: Floats,
        columns: Floats,
        targets: Floats,
        slopes: bool,
        out: Floats,
        job: slice,
    ) -> None:
        points, order = sort_with_order(sources[job])
        places, back = (points, order) if targets is sources else sort_with_order(targets[job])
        for weights, on_lines in zip(columns, out, strict=True):
            sums = self.metric.kernel_sums(points, weights.take(order), places, slopes=slopes)
            unsort(sums[-1], back, on_lines[job])
