"""Brings small Dask collections into memory, where every call is cheaper than in passes."""

import math
from collections.abc import Mapping
from itertools import islice
from typing import Any

import numpy as np

from slicewise._core import storage
from slicewise._core.errors import InputError
from slicewise._core.inputs import as_numbers
from slicewise._core.types import UserArray
from slicewise.distributed.blocks import CHANGED
from slicewise.distributed.stored import Stored, as_stored
from slicewise.distributed.unreadable import naming_unreadable


def described(arrays: Mapping[str, UserArray]) -> dict[str, UserArray]:
    """Describe each Dask collection, once even if it is given twice, and pass the others on."""
    found: dict[int, Stored] = {}
    for name, value in arrays.items():
        if hasattr(type(value), "__dask_graph__") and id(value) not in found:
            found[id(value)] = as_stored(name, value)
    return {name: found.get(id(value), value) for name, value in arrays.items()}


def _is_small(value: UserArray) -> bool:
    if not isinstance(value, Stored):
        return not storage.is_chunked(value)
    size = math.prod(value.shape) * value.dtype.itemsize
    return hasattr(value.pieces[0], "dask") and size <= storage.STREAMED_BYTES


def _computed(pieces: list[Any]) -> Any:
    """The graphs are optimised already, and `dask.compute` would take ten times as long."""
    from dask.base import get_scheduler
    from dask.highlevelgraph import HighLevelGraph

    graph = HighLevelGraph.merge(*{id(piece.dask): piece.dask for piece in pieces}.values())
    return get_scheduler(collections=pieces[:1])(graph, [piece.key for piece in pieces])


def _joined(stored: Stored, parts: list[Any]) -> UserArray:
    if list(map(len, parts)) != list(stored.counts):
        raise InputError(CHANGED.format(stored.name))
    if len(parts) == 1:
        return parts[0]
    if hasattr(parts[0], "columns"):
        from dask.dataframe.dispatch import concat

        return concat(parts)
    return np.concatenate([as_numbers(stored.name, part) for part in parts])


def read_if_small(arrays: Mapping[str, UserArray]) -> dict[str, UserArray] | None:
    """Return `described` arguments in memory, or None if any of them must be read in passes."""
    if not all(map(_is_small, arrays.values())):
        return None
    lazy = {id(value): value for value in arrays.values() if isinstance(value, Stored)}
    named = [
        (f"{own.name} (chunk {k})", piece)
        for own in lazy.values()
        for k, piece in enumerate(own.pieces)
    ]
    with naming_unreadable(named):
        parts = iter(_computed([piece for _, piece in named]))
    read = {k: _joined(own, list(islice(parts, len(own.pieces)))) for k, own in lazy.items()}
    return {name: read.get(id(value), value) for name, value in arrays.items()}
