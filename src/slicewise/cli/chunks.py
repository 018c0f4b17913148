"""Hands tables that are larger than memory to the library, part by part."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from slicewise._core.types import Floats, UserArray
from slicewise.tables import PartedTable, Points
from slicewise.tables.points import part_readers


def as_argument(points: Points, *, flat: bool = False) -> UserArray:
    """Return the numbers, or the way to them. `flat` makes one column a vector."""
    flat, table = flat and len(points.columns) == 1, points.table
    if not (points.in_part and isinstance(table, PartedTable)):
        return points.values[:, 0] if flat else points.values
    from slicewise.distributed.stored import Stored

    pieces, dtype = part_readers(points, table), table.dtype(points.values)
    shape = () if flat else (len(points.columns),)
    return Stored(pieces, list(map(len, table.parts)), shape, dtype, on_dask=table.on_dask)


def _moments(block: Any) -> tuple[int, Floats, Floats]:
    # Measured from a row, so that a constant column has no deviation at all.
    offsets = np.subtract(block.points, block.points[0], dtype=np.float64)
    return len(block), block.points[0] + offsets.mean(axis=0), offsets.var(axis=0)


def _pooled(*parts: tuple[int, Floats, Floats]) -> tuple[int, Floats, Floats]:
    (count, mean, variance), (more, other, its_variance) = parts
    share, gap = more / (count + more), other - mean
    within = variance + share * (its_variance - variance)
    return count + more, mean + share * gap, within + share * (1 - share) * gap**2


def _rescaled(mean: Floats, deviation: Floats, piece: Any) -> Floats:
    values: Floats = (piece() if callable(piece) else piece) - mean
    values /= deviation
    return values


def standardized(samples: Sequence[UserArray]) -> list[UserArray]:
    """Scale each column by its deviation in all samples together."""
    from slicewise.distributed.rows import Rows
    from slicewise.distributed.stored import Stored, as_stored

    first, second = (Rows.of(as_stored("the points", sample)) for sample in samples)
    _, mean, variance = (first + second).total(_moments, _pooled)
    rescaled = partial(_rescaled, mean, np.sqrt(np.where(variance > 0, variance, 1)))
    return [
        replace(own, pieces=[partial(rescaled, p) for p in own.pieces], dtype=np.dtype(np.float64))
        if isinstance(own, Stored)
        else rescaled(own)
        for own in samples
    ]
