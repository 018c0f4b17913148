"""The exact matrix of an operator, kept where it fits: reading it is quicker than computing it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from slicewise._backends.cpu.compiler import scratch_arrays
from slicewise._backends.cpu.pairs import pair_matrix
from slicewise._backends.cpu.small import is_ordinary, loop_ready
from slicewise._core.devices import on_device
from slicewise._core.threads import blocks, run_jobs, serial_blas
from slicewise._core.types import Floats
from slicewise.sums import costs
from slicewise.sums.plan import Plan
from slicewise.sums.problem import Problem

# A block stays in cache for its mirror image, and its sums are short enough for float32.
SIDE = 768
MOST_BYTES, TINY_ENTRIES = 2**29, 2**16

# The targets, the sources, and their entries.
Block = tuple[slice, slice, Floats]


@dataclass(frozen=True, eq=False)
class StoredMatrix:
    """It is filled by the first product. Of a symmetric matrix, only the upper blocks are kept."""

    problem: Problem

    @classmethod
    def of(cls, plan: Plan) -> "StoredMatrix | None":
        """Return None unless the plan is exact, and storing its matrix pays."""
        x, y = plan.problem.x, plan.problem.y
        if plan.approximation is not None or on_device(x) or on_device(y):
            return None
        size = x.itemsize * len(y) * (min(len(x), (len(x) + SIDE) / 2) if y is x else len(x))
        pays = size <= MOST_BYTES and size * costs.STORED_BYTE < plan.exact.cost(1)
        return cls(plan.problem) if pays else None

    def __reduce__(self) -> tuple[Any, ...]:
        """Leave the entries out of pickles."""
        return StoredMatrix, (self.problem,)

    @cached_property
    def _blocks(self) -> list[Block]:
        x, y, formula = self.problem.x, self.problem.y, self.problem.formula()

        places = [(rows, part) for rows in blocks(len(y), SIDE) for part in blocks(len(x), SIDE)]
        places = [(rows, part) for rows, part in places if y is not x or rows.start <= part.start]
        shapes = [(rows.stop - rows.start, part.stop - part.start) for rows, part in places]
        # One allocation gets large pages, which are quicker to fill and to read.
        arrays = scratch_arrays(x.dtype, *shapes)
        found = [(*place, entries) for place, entries in zip(places, arrays, strict=True)]

        def fill(block: Block) -> None:
            rows, part, entries = block
            entries[:] = pair_matrix(formula, x[part], y[rows])

        run_jobs(fill, found)
        return found

    @cached_property
    def _tiny(self) -> Floats | None:
        """The whole matrix, if it is too small for BLAS to start threads."""
        entries = self._blocks[0][2]
        return entries if len(self._blocks) == 1 and entries.size <= TINY_ENTRIES else None

    def shortcut(self, weights: Floats, transposed: bool) -> Floats | None:
        """Return a tiny product, unless its sizes call for the checks, which take far longer."""
        if self._tiny is None or not is_ordinary(loop_ready(weights)):
            return None
        sums: Floats = weights.dot(self._tiny) if transposed else self._tiny.dot(weights)
        return sums.astype(weights.dtype, copy=False) if is_ordinary(sums) else None

    def product(self, weights: Floats, transposed: bool) -> Floats:
        """Return float64 sums for columns of weights."""
        problem, mirrors = self.problem, self.problem.symmetric
        transposed &= not mirrors
        if self._tiny is not None:
            return (self._tiny.T if transposed else self._tiny) @ weights
        out = np.zeros((len(problem.x if transposed else problem.y), weights.shape[1]))
        weights = weights.astype(problem.x.dtype, copy=False)

        def work(block: Block) -> list[tuple[slice, Floats]]:
            rows, part, entries = block
            found: list[tuple[slice, Floats]] = []
            if not transposed:
                found.append((rows, entries @ weights[part]))
            if transposed or (mirrors and rows != part):
                found.append((part, entries.T @ weights[rows]))
            return found

        def collect(block: Block, found: list[tuple[slice, Floats]]) -> None:
            for rows, sums in found:
                out[rows] += sums

        with serial_blas(), np.errstate(under="ignore"):
            run_jobs(work, self._blocks, collect)
        return out
