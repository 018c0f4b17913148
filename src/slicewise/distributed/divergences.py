"""Takes any divergence on samples that lie in chunks."""

from collections.abc import Mapping
from dataclasses import astuple
from functools import partial

import numpy as np

from slicewise._core.errors import InputError
from slicewise._core.inputs import ResultType
from slicewise._core.types import Seed, UserArray
from slicewise.distributed.gathering import described, read_if_small
from slicewise.distributed.mmd import chunked_mmd
from slicewise.distributed.pairs import Pair
from slicewise.distributed.sliced import ChunkedPair, best_slice
from slicewise.divergences.base import Divergence, Estimate
from slicewise.divergences.max_sliced import MaxSliced
from slicewise.divergences.mmd import SquaredMMD
from slicewise.divergences.samples import ARGUMENTS
from slicewise.divergences.sliced import Sliced
from slicewise.slices.rules import as_generator


def _estimate(
    divergence: Divergence, pair: Pair, rng: np.random.Generator, error: bool
) -> Estimate:
    if all(side.whole for side in pair.sides):
        if error:
            return divergence._estimate(pair.samples, rng)
        return Estimate(divergence._value(pair.samples, rng), None)
    if isinstance(divergence, SquaredMMD):
        if error:
            return divergence._estimate_by(partial(chunked_mmd, pair), rng)
        return Estimate(chunked_mmd(pair, divergence, rng).value, None)
    if isinstance(divergence, Sliced):
        if error:
            return divergence._estimate_on(ChunkedPair(divergence, pair), rng)
        return Estimate(divergence._value_on(ChunkedPair(divergence, pair), rng), None)
    if isinstance(divergence, MaxSliced):
        return best_slice(divergence, pair, rng)
    raise InputError(
        f"{type(divergence).__name__} needs x and y in memory: pass np.asarray of each"
    )


def chunked_estimate(
    divergence: Divergence, arrays: Mapping[str, UserArray], rng: Seed, *, error: bool
) -> Estimate:
    """Return the divergence in NumPy's types. Its error may take more passes, so it is optional."""
    arrays = described(arrays)
    if (whole := read_if_small(arrays)) is not None:
        if error:
            return divergence.estimate(**whole, rng=rng)
        return Estimate(divergence(**whole, rng=rng), None)
    generator, pair = as_generator(rng), Pair.of(*map(arrays.get, ARGUMENTS))
    found, convert = _estimate(divergence, pair, generator, error), ResultType(pair.dtype).convert
    return Estimate(*(None if field is None else convert(field) for field in astuple(found)))
