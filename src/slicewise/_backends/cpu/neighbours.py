"""Exact sums over the pairs within a radius: points are ordered by cell, and far tiles skipped."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slicewise._backends.cpu.compiler import compiled
from slicewise._backends.cpu.distances import LEAF
from slicewise._backends.cpu.pairs import LARGEST_JOB, BlockSums
from slicewise._core.devices import to_host, widened
from slicewise._core.threads import blocks, map_jobs, run_jobs
from slicewise._core.types import Floats, Indices
from slicewise.kernels.formula import Formula

# Cells in more dimensions than this all touch each other.
CELL_DIMENSIONS = 3
LEAVES_PER_JOB = 32


@dataclass(frozen=True, eq=False)
class Frame:
    """Orthonormal axes along which the points spread most. Projecting shortens distances."""

    origin: Floats
    axes: Floats

    @classmethod
    def of(cls, sample: Floats) -> "Frame":
        origin = np.median(sample, axis=0).astype(np.float64)
        if sample.shape[1] <= CELL_DIMENSIONS:
            return cls(origin, np.eye(sample.shape[1]))
        centred = sample - origin
        # Unit rows, so that outliers do not choose the axes.
        centred /= np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), np.finfo(float).tiny)
        axes = np.cos(np.outer(np.arange(sample.shape[1]) + 0.5, np.arange(CELL_DIMENSIONS) + 1))
        for _ in range(3):
            axes = np.linalg.qr(centred.T @ (centred @ axes) + axes * 1e-3)[0]
        return cls(origin, axes)

    def project(self, points: Floats) -> Floats:
        """Return one row for each axis."""

        def work(part: slice) -> Floats:
            return to_host(self.axes.T @ (points[part] - self.origin).T)

        parts = blocks(len(points), max(1, widened(2**17, points) // points.shape[1]))
        return np.hstack(map_jobs(work, parts, on=points))


def _cell_order(coordinates: Floats, rows: Indices, spreads: Floats) -> Indices:
    """Sort along the first axis, cut into slabs of whole leaves, and do the same in each slab."""
    rows = rows[np.argsort(coordinates[0].take(rows))]
    leaves = len(rows) / LEAF
    if len(coordinates) == 1 or leaves <= 1:
        return rows
    # As many slabs as make the cells about as long as they are wide.
    slabs = max(
        min(leaves, (leaves * np.prod(spreads[0] / spreads[1:used])) ** (1 / used))
        for used in range(2, len(spreads) + 1)
        if used == 2 or spreads[used - 1] * math.sqrt(leaves) > spreads[0]
    )
    parts = blocks(len(rows), LEAF * max(1, round(leaves / max(1, slabs))))
    return np.concatenate([_cell_order(coordinates[1:], rows[part], spreads[1:]) for part in parts])


class Cells:
    """Points in an order that makes each leaf compact, and the leaves' bounding boxes."""

    def __init__(self, points: Floats, frame: Frame) -> None:
        self.points = points
        coordinates = frame.project(points)
        sample = np.sort(coordinates[:, :: max(1, len(points) // 256)], axis=1)
        spreads = sample[:, -1 - sample.shape[1] // 8] - sample[:, sample.shape[1] // 8]
        widest = np.argsort(-spreads, kind="stable")
        spreads = np.maximum(spreads[widest] / (spreads.max() or 1), 1e-9)
        self.order = _cell_order(coordinates[widest], np.arange(len(points)), spreads)
        coordinates = coordinates.take(self.order, axis=1)
        starts = np.arange(0, len(points), LEAF)
        low, high = (
            end.reduceat(coordinates, starts, axis=1).T for end in (np.minimum, np.maximum)
        )
        # Room for the rounding of the projection.
        slack = 1e-14 * np.maximum(-low, high).max(axis=1, keepdims=True)
        self.boxes = np.ascontiguousarray(np.stack([low - slack, high + slack], axis=1))

    @cached_property
    def ordered(self) -> Floats:
        return self.points.take(self.order, axis=0)


@compiled
def _mark_near(sources: Any, targets: Any, square: float, near: Any) -> None:
    for source in range(sources.shape[0]):
        for target in range(targets.shape[0]):
            total = 0.0
            for k in range(sources.shape[2]):
                left = sources[source, 0, k] - targets[target, 1, k]
                right = targets[target, 0, k] - sources[source, 1, k]
                gap = left if left > right else right
                total += gap * gap if gap > 0 else 0.0
            near[source, target] = total <= square


def _near_boxes(sources: Floats, targets: Floats, radius: float) -> NDArray[np.bool_]:
    near = np.empty((len(sources), len(targets)), np.bool_)
    _mark_near(sources, np.ascontiguousarray(targets), float(radius) ** 2, near)
    return near


def near_share(sources: Cells, targets: Cells, radius: float) -> float:
    """Estimate the share of all pairs that `near_sums` visits."""
    sample = targets.boxes[:: max(1, len(targets.boxes) // 61) | 1]
    return float(_near_boxes(sources.boxes, sample, radius).mean())


def near_leaves(sources: Cells, boxes: Floats, radius: float) -> tuple[Indices, NDArray[np.bool_]]:
    """Return the leaves of sources within `radius` of any box, and mark those boxes for each."""
    hull = np.stack([boxes[:, 0].min(axis=0), boxes[:, 1].max(axis=0)])[None]
    candidates = np.flatnonzero(_near_boxes(sources.boxes, hull, radius))
    wanted = _near_boxes(sources.boxes[candidates], boxes, radius)
    used = wanted.any(axis=1)
    return candidates[used], wanted[used]


def near_sums(
    formula: Formula,
    sources: Cells,
    targets: Cells,
    weights: Floats,
    radius: float,
    *,
    gradient: bool = False,
) -> Floats:
    """Like `pair_sums`, over at least the pairs that are within `radius` of each other."""
    x, y = sources.ordered, targets.ordered
    weights = np.ascontiguousarray(weights, x.dtype).take(sources.order, axis=0)
    block_sums = BlockSums(formula, x.dtype, gradient)
    out = np.zeros((len(y), block_sums.entries(x.shape[1], weights.shape[1])))
    # A job ends within a second even if it has to visit every source.
    worst = len(x) * LEAF * block_sums.pair_work(x.shape[1], weights.shape[1])
    size = 1 if block_sums.in_python else int(np.clip(40 * LARGEST_JOB / worst, 1, LEAVES_PER_JOB))

    def work(leaves: slice) -> None:
        near = near_leaves(sources, targets.boxes[leaves], radius)
        if len(near[0]):
            rows = slice(leaves.start * LEAF, leaves.stop * LEAF)
            out[targets.order[rows]] = block_sums(x, y[rows], weights, near=near).out

    run_jobs(work, blocks(len(targets.boxes), size))
    return block_sums.shaped(out, x.shape[1])
