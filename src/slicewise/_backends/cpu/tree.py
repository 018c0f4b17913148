"""A k-d tree whose leaves are whole tiles, kept as a heap of bounding boxes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from slicewise._backends.cpu.compiler import compiled, read_only, subroutine
from slicewise._backends.cpu.distances import LEAF
from slicewise._core.threads import blocks, map_jobs, run_jobs
from slicewise._core.types import Floats, Indices

# The points of a node that choose the axis along which it is cut.
AXIS_SAMPLE = 24
ROWS_PER_JOB = 2**15


def _halve(points: Floats, rows: Indices, half: int) -> None:
    """Reorder each line of `rows`, so that its first `half` lie low along its widest axis."""
    axes = points[rows[:, :: max(1, rows.shape[1] // AXIS_SAMPLE)]].var(axis=1).argmax(axis=1)
    keys = points.take(rows * points.shape[1] + axes[:, None])
    rows[:] = np.take_along_axis(rows, np.argpartition(keys, half, axis=1), axis=1)


def _tree_order(points: Floats, leaves: int) -> Indices:
    order, size = np.arange(len(points)), leaves * LEAF
    while size > LEAF:
        whole = len(order) - len(order) % size
        nodes = order[:whole].reshape(-1, size)
        jobs = [nodes[part] for part in blocks(len(nodes), max(1, ROWS_PER_JOB // size))]
        size //= 2
        if len(order) - whole > size:
            jobs.append(order[None, whole:])
        run_jobs(lambda rows, half=size: _halve(points, rows, half), jobs)  # type: ignore[misc]
    return order


@compiled
def _bound(points: Any, boxes: Any) -> None:
    leaves = boxes.shape[0] // 2
    for row in range(points.shape[0]):
        node = leaves + row // LEAF
        for k in range(points.shape[1]):
            boxes[node, 0, k] = min(boxes[node, 0, k], points[row, k])
            boxes[node, 1, k] = max(boxes[node, 1, k], points[row, k])
    for node in range(leaves - 1, 0, -1):
        for k in range(points.shape[1]):
            boxes[node, 0, k] = min(boxes[2 * node, 0, k], boxes[2 * node + 1, 0, k])
            boxes[node, 1, k] = max(boxes[2 * node, 1, k], boxes[2 * node + 1, 1, k])


@subroutine
def _squares_to(boxes: Any, node: int, y: Any, row: int) -> tuple[float, float]:
    """Return the squared distances to a box and, four times over, to its centre."""
    outside = off_centre = 0.0
    for k in range(y.shape[1]):
        below, above = boxes[node, 0, k] - y[row, k], y[row, k] - boxes[node, 1, k]
        outside += max(below, above, 0.0) ** 2
        off_centre += (below - above) ** 2
    return outside, off_centre


@compiled
def _descend(boxes: Any, y: Any, homes: Any) -> None:
    leaves = boxes.shape[0] // 2
    for row in range(y.shape[0]):
        node = 1
        while node < leaves:
            left, left_centre = _squares_to(boxes, 2 * node, y, row)
            right, right_centre = _squares_to(boxes, 2 * node + 1, y, row)
            node = 2 * node + ((right < left) | ((right == left) & (right_centre < left_centre)))
        homes[row] = node - leaves


@dataclass(frozen=True, eq=False)
class BoxTree:
    """Float64 points in the order of the leaves, with a box for each node.

    Node k has the children 2k and 2k + 1, the root is 1, and the second half of the nodes are the
    leaves. A node with no point is infinitely far from everything.
    """

    order: Indices
    points: Floats
    boxes: Floats  # (nodes, 2, d): the low and the high corner

    @classmethod
    def of(cls, points: Floats, *, ordered: bool = True) -> "BoxTree":
        """Without `ordered` the points stay as they are: quick to build, but little is skipped."""
        leaves = 1 << ((len(points) - 1) // LEAF).bit_length()
        order = _tree_order(points, leaves) if ordered else np.arange(len(points))
        points = points.take(order, axis=0) if ordered else points
        boxes = np.empty((2 * leaves, 2, points.shape[1]))
        boxes[:] = [[np.inf], [-np.inf]]
        _bound(read_only(points), boxes)
        return cls(order, points, boxes)

    def homes(self, y: Floats) -> Indices:
        """Return for each float64 target a leaf that is near it, if not always the nearest."""

        def descend(part: slice) -> Indices:
            homes = np.empty(part.stop - part.start, np.intp)
            _descend(read_only(self.boxes), read_only(y[part]), homes)
            return homes

        return np.concatenate(map_jobs(descend, blocks(len(y), ROWS_PER_JOB // y.shape[1] + 1)))
