"""One summation problem: the points, the kernel with its scale, and the tolerance."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from slicewise._backends.cpu.neighbours import Cells, Frame
from slicewise._backends.cpu.pairs import pair_matrix
from slicewise._core.devices import to_host
from slicewise._core.inputs import FLOAT32_RANGE, on_both
from slicewise._core.types import Floats
from slicewise.kernels import Kernel
from slicewise.kernels.formula import DISTANCE, Formula, Shape, Split
from slicewise.sums import costs
from slicewise.sums.geometry import (
    Core,
    cores,
    distances_from,
    gaps_underflow,
    median_among,
    spread_rows,
)
from slicewise.sums.rest import Additive, Rest, added

SAMPLE_ROWS = 96
# Float32 work cannot promise less than this.
FLOAT32_TOLERANCE = 1e-5


def suits_float32(formula: Formula, tol: float) -> bool:
    return (
        not 0 < tol < FLOAT32_TOLERANCE
        and FLOAT32_RANGE**-2 < formula.rate < FLOAT32_RANGE**2
        and formula.shape != Shape.CALLBACK
    )


@dataclass(frozen=True, eq=False)
class Problem:
    """Sums at the targets `y` over the sources `x`. They are one array in a symmetric problem.

    Beyond memory, `rest` has the other sources. If `y` is a sample, `stands_for` is the number of
    targets that each of its rows is typical of.
    """

    x: Floats
    y: Floats
    kernel: Kernel
    tol: float
    rest: Rest | None = None
    stands_for: Floats | None = None

    @property
    def whole(self) -> bool:
        """Whether all points are here, as a near field needs."""
        return self.rest is None and self.stands_for is None

    def total(self, work: Additive, weights: Floats) -> Any:
        """Add up `work` over all sources. `weights` are those of `x`."""
        own = work(self.x, weights)
        return own if self.rest is None else added(own, self.rest.total(work, self.x.dtype))

    @property
    def dim(self) -> int:
        return int(self.x.shape[1])

    @property
    def symmetric(self) -> bool:
        return self.y is self.x

    @property
    def tiny(self) -> bool:
        return len(self.x) * len(self.y) * (self.dim + 16) <= costs.TINY_WORK

    @cached_property
    def transposed(self) -> "Problem":
        return self if self.symmetric else replace(self, x=self.y, y=self.x)

    def in_float64(self) -> "Problem":
        x, y = on_both(lambda points: points.astype(np.float64, copy=False), self.x, self.y)
        return Problem(x, y, self.kernel, self.tol, self.rest, self.stands_for)

    def in_working_precision(self) -> "Problem":
        """Return the problem in float64 where float32 would gain nothing or lose the answer."""
        if self.x.dtype == np.float64:
            return self
        suits = not self.tiny and suits_float32(self.kernel.formula(), self.tol)
        return self if suits and not self._loses_gaps else self.in_float64()

    @cached_property
    def _loses_gaps(self) -> bool:
        """Whether the kernel tells apart points that float32's squares would not."""
        return not self.kernel.smooth and gaps_underflow(*(self.x, self.y)[self.symmetric :])

    def formula(self, gradient: bool = False, split: Split | None = None) -> Formula:
        formula = self.kernel.slope_formula() if gradient else self.kernel.formula()
        if split is None:
            return formula
        return replace(formula, split=split.of_slope() if gradient else split)

    @cached_property
    def samples(self) -> tuple[Floats, Floats]:
        """A few sources and a few targets."""
        return on_both(lambda x: to_host(x[spread_rows(len(x), SAMPLE_ROWS)]), self.x, self.y)

    @cached_property
    def pooled_sample(self) -> Floats:
        return self.samples[0] if self.symmetric else np.concatenate(self.samples)

    @cached_property
    def sample_values(self) -> Floats:
        """The kernel between the sampled sources and targets."""
        return pair_matrix(self.formula(), *self.samples).astype(np.float64)

    @cached_property
    def sample_distances(self) -> Floats:
        return pair_matrix(DISTANCE, *self.samples)

    @cached_property
    def nonnegative(self) -> bool:
        return self.kernel.nonnegative or bool(self.sample_values.min() >= 0)

    @cached_property
    def spread(self) -> float:
        """A typical distance between points, which is positive."""
        return median_among(self.pooled_sample, (self.x, self.y)) or 1.0

    @property
    def detail(self) -> float:
        """The length that a grid must resolve."""
        return min(self.kernel.length, self.spread)

    @cached_property
    def centre(self) -> Floats:
        if self.rest is not None:
            return self.rest.centre.astype(self.x.dtype)
        centre: Floats = np.median(self.pooled_sample, axis=0)
        return centre

    @cached_property
    def radii(self) -> tuple[Floats, Floats]:
        """The distances of the sources and of the targets from the centre."""
        return on_both(lambda points: distances_from(self.centre, points), self.x, self.y)

    @cached_property
    def cores(self) -> list[Core]:
        every, *smaller = cores(*self.radii)
        least = 0.0 if self.rest is None else self.rest.radius
        return [every, *(core for core in smaller if core.radius >= least)]

    @cached_property
    def frame(self) -> Frame:
        return Frame.of(self.pooled_sample)

    @cached_property
    def cells(self) -> tuple[Cells, Cells]:
        return on_both(lambda points: Cells(points, self.frame), self.x, self.y)

    def pair_cost(self, columns: float) -> float:
        return costs.pair(self.kernel.formula().shape, self.dim, self.x.itemsize, columns)

    def outside_cost(self, core: Core, columns: float) -> float:
        """The cost of summing exactly the points that a core leaves out."""
        pairs = len(core.far_sources) * len(self.y) + len(core.far_targets) * len(self.x)
        return pairs * self.pair_cost(columns)
