"""Fast Fourier summation in one to three dimensions: one spline grid, convolved by FFT."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from slicewise._backends.cpu.distances import LEAF
from slicewise._backends.cpu.splines import SplineGrid, spline_pieces
from slicewise._backends.primitives import grid_beside
from slicewise._core.devices import to_host, widened
from slicewise._core.threads import blocks, run_jobs
from slicewise._core.types import Floats
from slicewise.kernels import Kernel
from slicewise.kernels.formula import Shape, Split
from slicewise.sums import costs
from slicewise.sums.approximation import Approximation, Field, Signs, Summary, smooth_cap
from slicewise.sums.exact import ordering_cost
from slicewise.sums.geometry import Core
from slicewise.sums.problem import Problem

LARGEST_DIMENSION = 3
# Nodes of the padded grid that is transformed.
MOST_NODES = 2**22
POINTS_PER_JOB = 2**14


@dataclass(frozen=True, eq=False)
class FourierGrid(Approximation):
    """A grid of equal `spacing` on the box from `corner`, which is `extent` long."""

    kernel: Kernel
    corner: Floats
    extent: Floats
    spacing: float
    order: int
    # A kink or pole is capped within this radius, and the difference is summed exactly.
    near_radius: float = 0.0
    method = "fourier"

    @property
    def blur(self) -> float:  # type: ignore[override]
        return 0.0 if self.near_radius else self.spacing

    @cached_property
    def split(self) -> Split | None:  # type: ignore[override]
        terms = min(6, round(self.near_radius / self.spacing) + 1)
        return smooth_cap(self.kernel, self.near_radius, terms) if self.near_radius else None

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(int(min(side / self.spacing, 1e9)) + self.order for side in self.extent)

    @cached_property
    def periods(self) -> tuple[int, ...]:
        """Even lengths at which no source wraps around to a target."""
        from scipy.fft import next_fast_len

        reach = max(self.kernel.reach(1e-18), self.near_radius) / self.spacing + 4 * self.order
        # The kernel's mirror image makes a kink, which the splines must not feel.
        lengths = (nodes + int(min(nodes + 2 * self.order, reach)) for nodes in self.shape)
        return tuple(2 * next_fast_len(-(-length // 2), real=True) for length in lengths)

    @property
    def sizes(self) -> dict[str, int]:
        return {"nodes": math.prod(self.shape)}

    @property
    def column_bytes(self) -> int:
        return 24 * math.prod(self.periods)

    @cached_property
    def _spectrum(self) -> Floats:
        from scipy.fft import dctn

        # The kernel is even along every axis, so one octant and a cosine transform give it all.
        steps = np.ix_(*(np.arange(period // 2 + 1) for period in self.periods))
        radii = self.spacing * np.sqrt(sum(step**2 for step in steps))
        values = self.kernel.radial(radii)
        if (split := self.split) is not None:
            inside = radii < split.radius
            squares = (radii[inside] / split.radius) ** 2
            values[inside] = np.polynomial.polynomial.polyval(squares, split.cap)
        spectrum = dctn(values, type=1)
        # Dividing by the spline's own transform, twice, makes both ends interpolate the kernel.
        stencil = spline_pieces(self.order)[0, : self.order - 1]
        offsets = np.arange(self.order - 1) - (self.order // 2 - 1)
        for step, period in zip(steps, self.periods, strict=True):
            spectrum /= (np.cos(2 * np.pi * step[..., None] * offsets / period) @ stencil) ** 2
        mirrored = [np.minimum(np.arange(p), p - np.arange(p)) for p in self.periods[:-1]]
        unfolded: Floats = spectrum[np.ix_(*mirrored)] if mirrored else spectrum
        return unfolded

    def _positions(self, points: Floats) -> Floats:
        return (points - self.corner) / self.spacing

    def summarize(self, x: Floats, weights: Floats) -> Summary:
        total, at_once = np.zeros((weights.shape[1], *self.shape)), widened(POINTS_PER_JOB, x)

        def spread(part: slice) -> Floats:
            grid = grid_beside(SplineGrid(weights.shape[1], self.shape, self.order), x)
            for block in blocks(part.stop - part.start, at_once):
                grid.add(self._positions(x[part][block]), weights[part][block])
            return to_host(grid.nodes)

        # Each job has a grid of its own, so it needs enough points to pay for one.
        size = max(at_once, total[0].size // 2)
        run_jobs(spread, blocks(len(x), size), lambda _, part: total.__iadd__(part), on=x)
        return [total]

    def _convolved(self, grids: Floats) -> Floats:
        from scipy import fft

        # Axis by axis, so that rows of padding are never transformed.
        leading = list(enumerate(zip(self.shape[:-1], self.periods, strict=False), start=1))
        transform = fft.rfft(grids, self.periods[-1])
        for axis, (_, period) in reversed(leading):
            transform = fft.fft(transform, period, axis)
        transform *= self._spectrum
        for axis, (nodes, _) in leading:
            transform = fft.ifft(transform, axis=axis, overwrite_x=True)
            transform = transform[(slice(None),) * axis + (slice(nodes),)]
        sums: Floats = fft.irfft(transform, self.periods[-1])[..., : self.shape[-1]]
        return sums

    def field(self, summary: Summary) -> Field:
        columns, dim = len(summary[0]), len(self.shape)
        grid = SplineGrid(columns, self.shape, self.order)
        grid.nodes[:] = self._convolved(summary[0])

        def read(y: Floats, gradient: bool = False, signs: Signs | None = None) -> Floats:
            out = np.empty((len(y), columns, dim) if gradient else (len(y), columns), like=y)
            own = grid_beside(grid, y)

            def work(part: slice) -> None:
                positions = self._positions(y[part])
                if gradient:
                    for axis in range(dim):
                        out[part, :, axis] = own.read(positions, axis) / self.spacing
                else:
                    out[part] = own.read(positions)

            run_jobs(work, blocks(len(y), widened(POINTS_PER_JOB, y)), on=y)
            return out if gradient else to_host(out)

        return read


def _spacing_for(extent: Floats, nodes: float) -> float:
    """Return the spacing that puts about this many nodes in a box, which may be flat."""
    logs = sorted(map(math.log, extent), reverse=True)
    return math.exp(max((sum(logs[:k]) - math.log(nodes)) / k for k in range(1, len(logs) + 1)))


def _grids_on(
    problem: Problem, corner: Floats, extent: Floats, level: int
) -> Iterator[FourierGrid]:
    """Yield grids that should meet the tolerance. Each level is finer than the one before."""
    kernel, tol, dim = problem.kernel, problem.tol, problem.dim
    order = 6 if tol > 1e-6 else 8
    nodes_per_length = 0.65 * min(tol, 1e-3) ** (-1 / order) * 1.5**level
    if kernel.smooth:
        # Only the Gaussian's spectrum falls faster than exponentially.
        slower = 1.0 if kernel.formula().shape == Shape.EXPONENTIAL else 1.5
        yield FourierGrid(kernel, corner, extent, problem.detail / nodes_per_length / slower, order)
    elif not kernel.singular:
        # A blurred kink errs by the spacing, in each of the pairs that share a cell.
        spacing = problem.detail * (2 * tol) ** (1 / (1 + dim / 2)) / 2**level
        yield FourierGrid(kernel, corner, extent, spacing, order)
    for nodes_per_point in (1 / 64, 1 / 16, 1 / 4, 1, 4) if problem.whole else ():
        nodes = max(nodes_per_point * (len(problem.x) + len(problem.y)), 64)
        spacing = _spacing_for(extent, nodes)
        yield FourierGrid(kernel, corner, extent, spacing, order, 1.5 * nodes_per_length * spacing)


def grid_cost(problem: Problem, grid: FourierGrid, columns: int) -> float:
    """The cost without the near field and the far points."""
    passes = (len(problem.x) + len(problem.y)) * costs.spline_pass(problem.dim, grid.order, columns)
    return passes + math.prod(grid.periods) * costs.FOURIER_NODE * (0.3 + 0.7 * columns)


def _guessed_near_cost(problem: Problem, radius: float, columns: int) -> float:
    if not radius:
        return 0.0
    # As if the points filled a cube evenly.
    leaf = (LEAF / len(problem.x)) ** (1 / problem.dim) + (LEAF / len(problem.y)) ** (
        1 / problem.dim
    )
    pairs = (
        min(1.0, radius / problem.spread + leaf) ** problem.dim * len(problem.x) * len(problem.y)
    )
    return pairs * problem.pair_cost(columns) + ordering_cost(problem)


def cheapest_grid(problem: Problem, level: int, columns: int) -> tuple[FourierGrid, Core] | None:
    """Return the cheapest grid of a level that fits in memory, and the points that it holds."""
    samples = (problem.x,) if problem.symmetric else (problem.x, problem.y)
    low = np.array([min(float(p[:, k].min()) for p in samples) for k in range(problem.dim)])
    high = np.array([max(float(p[:, k].max()) for p in samples) for k in range(problem.dim)])
    centre = problem.centre.astype(np.float64)
    least, cheapest = math.inf, None
    for core in problem.cores:
        if (outside := problem.outside_cost(core, columns)) >= least:
            break
        reach = core.radius * (1 + 1e-6)
        corner = np.maximum(low, centre - reach)
        extent = np.maximum(np.minimum(high, centre + reach) - corner, 1e-9 * problem.detail)
        for grid in _grids_on(problem, corner, extent, level):
            cost = outside + _guessed_near_cost(problem, grid.near_radius, columns)
            if cost >= least or math.prod(grid.shape) > MOST_NODES:
                continue
            cost += grid_cost(problem, grid, columns)
            if cost < least and math.prod(grid.periods) <= MOST_NODES:
                least, cheapest = cost, (grid, core)
    return cheapest
