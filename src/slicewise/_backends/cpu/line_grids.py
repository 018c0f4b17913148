"""Whole samples onto the grids of several lines, and back, on one thread."""

from typing import NamedTuple

import numpy as np

from slicewise._backends.cpu.lines import LINES_AT_ONCE, LineReader, LineSpreader, projected_blocks
from slicewise._core.types import Floats, Indices


class Projection(NamedTuple):
    """A point lies (point − centre) · direction + shift node spacings from a line's first node."""

    centre: Floats
    directions: Floats
    shifts: Floats


def count_on_lines(
    points: Floats, projection: Projection, weights: Floats, ends: Indices, nodes: int
) -> Floats:
    """Return (groups, lines, nodes) histograms of (N,) weights, for groups that end at `ends`."""
    lines = len(projection.directions)
    grids = np.zeros((len(ends), lines + -lines % LINES_AT_ONCE, nodes))
    for rows, block in projected_blocks(points, *projection):
        block.count_into(grids, weights[rows], ends - rows.start)
    return grids[:, :lines]


def spread_on_lines(
    points: Floats, projection: Projection, weights: Floats, nodes: int, rounded: bool
) -> Floats:
    if rounded:
        ends = np.array([len(points)])
        grids = [count_on_lines(points, projection, own, ends, nodes)[0] for own in weights.T]
        return grids[0][:, None] if len(grids) == 1 else np.stack(grids, axis=1)
    spreader = LineSpreader(len(projection.directions), weights.shape[1], nodes)
    for rows, block in projected_blocks(points, *projection):
        spreader.add(block, weights[rows])
    return spreader.grids()


def read_lines(
    points: Floats, projection: Projection, grids: Floats, along: Floats | None
) -> Floats:
    reader, pieces = LineReader(grids, points.dtype), []
    for _, block in projected_blocks(points, *projection):
        values = reader.read(block, summed=along is None)
        pieces.append(values if along is None else along.T.astype(points.dtype) @ values)
    return np.concatenate(pieces, axis=2)
