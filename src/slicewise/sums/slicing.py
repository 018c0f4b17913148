"""Sums by slicing: project on each direction, spread on a grid, convolve with f, read back."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from slicewise._backends.cpu.line_grids import Projection
from slicewise._backends.primitives import read_lines, spread_on_lines
from slicewise._core.devices import widened
from slicewise._core.threads import blocks, map_jobs, run_jobs
from slicewise._core.types import Floats
from slicewise.kernels import Kernel
from slicewise.kernels.formula import Split
from slicewise.sums import costs
from slicewise.sums.approximation import Approximation, Field, Signs, Summary
from slicewise.sums.geometry import Core
from slicewise.sums.problem import Problem

LARGEST_COUNT = 2**16
FEWEST_NODES, MOST_NODES = 64, 2**15
# A vector's projection on a random direction exceeds this many times its length / √d only seven
# times in a million, and then it moves to the grid's end.
PROJECTION_REACH = 4.5
# A singular kernel is summed exactly within this many node spacings, times √d.
NEAR_NODES = 4

DIRECTIONS_PER_JOB = 108
POINTS_PER_JOB = 2**15


def _half_width(radius: float, dim: int) -> float:
    return radius * min(1.0, PROJECTION_REACH / math.sqrt(dim))


def node_spacing(radius: float, dim: int, nodes: int) -> float:
    # The spare nodes leave room for each grid's own shift.
    return 2 * _half_width(radius, dim) / (nodes - 3)


def onto_grids(centre: Floats, directions: Floats, spacing: float, nodes: int) -> Projection:
    """Put the centre anywhere in the two middle cells of each grid, so that no bias is left."""
    shifts = (nodes - 3) / 2 + (directions[:, 0] * 2.0**20) % 2
    return Projection(centre, directions / spacing, shifts)


def node_count(problem: Problem, radius: float, count: int) -> tuple[int, float]:
    """Return a grid's size, and how many times finer it would need to be for the tolerance."""
    # Linear spreading errs by the square of the spacing.
    step = min(0.9 * math.sqrt(problem.tol), 0.0125 if problem.kernel.singular else 0.05)
    wanted = 2 * _half_width(radius, problem.dim) * math.sqrt(problem.dim) / (step * problem.detail)
    most = max(FEWEST_NODES, min(MOST_NODES, costs.GRID_MEMORY // (16 * count)))
    power = 2 ** math.floor(math.log2(min(max(wanted, FEWEST_NODES), most)))
    # Multiples of a quarter of a power of two are quick to transform.
    nodes = next((n for n in (power, power * 5 // 4, power * 3 // 2) if n >= wanted), 2 * power)
    return (nodes, 1.0) if nodes <= most else (power, wanted / power)


def slicing_cost(problem: Problem, core: Core, count: int, columns: int) -> float:
    nodes, _ = node_count(problem, core.radius, count)
    passes = (len(problem.x) + len(problem.y)) * costs.slice_pass(
        problem.dim, problem.x.itemsize, columns
    )
    return count * (passes + nodes * columns * costs.LINE_NODE) + problem.outside_cost(
        core, columns
    )


def slicing_core(problem: Problem, count: int, columns: int) -> Core:
    """Choose the far points to sum exactly, so that they do not stretch the grid."""
    return min(
        problem.cores,
        key=lambda core: (
            node_count(problem, core.radius, count)[1],
            slicing_cost(problem, core, count, columns),
        ),
    )


def _sharpened(values: Floats) -> Floats:
    """Undo the blur of spreading and reading, to second order, for f at nodes 0, 1, 2, ..."""
    left = np.concatenate([values[1:2], values[:-2]])
    sharp: Floats = values[:-1] - (left - 2 * values[:-1] + values[1:]) / 6
    return sharp


def _kernel_of_grid(values: Floats, radii: Floats, dim: int) -> Floats:
    """Return the radial kernel that a grid with these node values sums, at radii in nodes."""
    angles = (np.arange(4096) + 0.5) * _half_width(math.pi / 2, max(1, dim // 4)) / 4096
    density = np.cos(angles) ** (dim - 2)
    gaps = radii[:, None] * np.sin(angles)
    node, u = gaps.astype(int), gaps % 1
    # Two linear interpolations at a random offset amount to the cubic B-spline.
    shares = (1 - u) ** 3, 4 - 6 * u**2 + 3 * u**3, 4 - 6 * (1 - u) ** 2 + 3 * (1 - u) ** 3, u**3
    seen = sum(share * values[np.abs(node + k - 1)] for k, share in enumerate(shares))
    kernel: Floats = seen @ density / (6 * density.sum())
    return kernel


def _regularised(kernel: Kernel, values: Floats, spacing: float, dim: int) -> tuple[Floats, Split]:
    """Give a singular f a finite value at 0, and return the kernel that this makes up close."""
    near = NEAR_NODES * math.sqrt(dim)
    spike = np.zeros_like(values)
    spike[0] = 1
    values, spike = _sharpened(values), _sharpened(spike)
    # The value at 0 stands for the mass of the pole, which is right if F is right further out.
    check = np.array([min(2 * near, len(values) - 3)])
    missing = kernel.radial(check * spacing) - _kernel_of_grid(values, check, dim)
    values += spike * missing / _kernel_of_grid(spike, check, dim)
    near = min(near, len(values) - 3)
    fractions = np.linspace(0, 1, 32)
    inside = _kernel_of_grid(values, near * fractions, dim)
    cap = np.polynomial.polynomial.polyfit(fractions**2, inside, 5, w=1 + 999 * (fractions == 0))
    return values, Split(near * spacing, tuple(cap))


@dataclass(frozen=True, eq=False)
class Slices(Approximation):
    """One grid a direction, all with the same nodes about `centre`."""

    directions: Floats
    centre: Floats
    spacing: float
    values: Floats  # what the grids are convolved with, at nodes 0 to `nodes`
    blur: float
    split: Split | None = None
    method = "slicing"

    @classmethod
    def covering(
        cls, problem: Problem, core: Core, directions: Floats, planned_count: int = 0
    ) -> "Slices | None":
        """Return slices whose grids hold the core, or None if the kernel has no good f."""
        dim, radius = problem.dim, core.radius or problem.spread
        kernel = problem.kernel.sliceable(dim, 2 * radius)
        if kernel is None:
            return None
        nodes, _ = node_count(problem, radius, max(len(directions), planned_count))
        return cls.spaced(
            kernel, problem.centre, directions, node_spacing(radius, dim, nodes), nodes
        )

    @classmethod
    def spaced(
        cls, kernel: Kernel, centre: Floats, directions: Floats, spacing: float, nodes: int
    ) -> Self:
        dim = len(centre)
        values, split = kernel.sliced(spacing * np.arange(nodes + 2), dim), None
        if kernel.singular:
            values, split = _regularised(kernel, values, spacing, dim)
        else:
            values = _sharpened(values)
        return cls(directions, centre, spacing, values, spacing * math.sqrt(dim), split)

    def along(self, directions: Floats) -> Self:
        return replace(self, directions=directions)

    @property
    def nodes(self) -> int:
        return len(self.values) - 1

    @property
    def sizes(self) -> dict[str, int]:
        return {"slices": len(self.directions), "nodes": self.nodes}

    @property
    def column_bytes(self) -> int:
        return 32 * len(self.directions) * self.nodes

    @cached_property
    def spectrum(self) -> Floats:
        """The transform of f, on grids padded to twice their length."""
        return np.fft.hfft(self.values)[: self.nodes + 1]

    def _projection(self, group: slice) -> Projection:
        return onto_grids(self.centre, self.directions[group], self.spacing, self.nodes)

    @property
    def _groups(self) -> list[slice]:
        # An even number of groups, each long enough to pay for packing the points.
        count, most = len(self.directions), DIRECTIONS_PER_JOB * (1 if len(self.centre) < 64 else 3)
        return blocks(count, 6 * math.ceil(count / (12 * math.ceil(count / (2 * most)))))

    def _jobs(self, points: Floats) -> list[tuple[slice, slice]]:
        size = max(POINTS_PER_JOB * 16 // max(16, len(self.centre) // 8), 16 * self.nodes)
        size = math.ceil(len(points) / math.ceil(len(points) / widened(size, points)))
        return [(group, part) for part in blocks(len(points), size) for group in self._groups]

    def summarize(self, x: Floats, weights: Floats) -> Summary:
        grids = np.zeros((len(self.directions), weights.shape[1], self.nodes))

        def spread(job: tuple[slice, slice]) -> Floats:
            group, part = job
            return spread_on_lines(x[part], self._projection(group), weights[part], self.nodes)

        run_jobs(spread, self._jobs(x), lambda job, part: grids[job[0]].__iadd__(part), on=x)
        return [grids]

    def convolved(self, grids: Floats) -> Floats:
        """Return the sum over each grid at its own nodes."""
        from scipy import fft

        transform = fft.rfft(grids, 2 * self.nodes)
        transform *= self.spectrum
        sums: Floats = fft.irfft(transform, overwrite_x=True)[..., : self.nodes]
        return sums

    def field(self, summary: Summary) -> Field:
        (grids,), groups, count = summary, self._groups, len(self.directions)
        sums = map_jobs(lambda group: self.convolved(grids[group]), groups)

        def read(y: Floats, gradient: bool = False, signs: Signs | None = None) -> Floats:
            shape = grids.shape[1], y.shape[1] if gradient else 1, len(y)
            out = np.zeros(shape, like=y if gradient else None)

            def work(job: tuple[slice, slice]) -> Floats:
                group, part = job
                lines = sums[groups.index(group)]
                lines = np.gradient(lines, self.spacing, axis=2) if gradient else lines
                along = self.directions[group] if gradient else None
                return read_lines(y[part], self._projection(group), lines, along)

            run_jobs(work, self._jobs(y), lambda job, part: out[..., job[1]].__iadd__(part), on=y)
            out /= count
            return out.transpose(2, 0, 1) if gradient else out[:, 0].T

        return read
