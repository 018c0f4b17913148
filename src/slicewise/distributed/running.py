"""Runs one job on every chunk: as Dask tasks, or on this process's threads."""

import math
import tempfile
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, TypeAlias, TypeVar

import numpy as np

from slicewise._core.inputs import Shape
from slicewise._core.threads import blocks, run_jobs
from slicewise._core.types import Floats

Result = TypeVar("Result")
# Called with a chunk's number, and then its pieces.
Job: TypeAlias = Callable[..., Result]

MERGED_AT_ONCE = 4
# A larger result lies in a temporary file, and is fetched this much at a time.
RESULT_BYTES = 2**28


def _call(job: Job[Result], *arguments: Any) -> Result:
    return job(*arguments)


def _merged(merge: Callable[[Result, Result], Result], *results: Result) -> Result:
    return reduce(merge, results)


def _shared(function: Callable[..., Any]) -> Any:
    """Return a function as one node of the graph, so that each worker gets it only once."""
    from dask.delayed import delayed

    return delayed(partial(function), traverse=False, pure=False)


def fold(
    job: Job[Result],
    pieces: Sequence[Sequence[Any]],
    merge: Callable[[Result, Result], Result],
    on_dask: bool,
) -> Result:
    """Merge the chunks' results in a fixed order, so that no schedule or retry changes a bit."""
    if not on_dask:
        total: list[Result] = []

        def collect(_: int, result: Result) -> None:
            total[:] = [merge(total[0], result) if total else result]

        run_jobs(lambda number: job(number, *pieces[number]), range(len(pieces)), collect)
        return total[0]

    from dask.delayed import delayed

    call, merged = delayed(_call, pure=False), delayed(_merged, pure=False)
    shared_job, shared_merge = _shared(job), _shared(merge)
    level = [call(shared_job, number, *own) for number, own in enumerate(pieces)]
    while len(level) > 1:
        starts = range(0, len(level), MERGED_AT_ONCE)
        level = [merged(shared_merge, *level[k : k + MERGED_AT_ONCE]) for k in starts]
    result: Result = level[0].compute()
    return result


def lazy_array(
    job: Job[Any], pieces: Sequence[Sequence[Any]], shapes: Sequence[Shape], dtype: np.dtype[Any]
) -> Any:
    """Return the chunks' results, one after another, as a Dask array that is not computed yet."""
    import dask.array as da
    from dask.delayed import delayed

    call, shared_job = delayed(_call, pure=False), _shared(job)
    meta = np.empty((0,) * len(shapes[0]), dtype)
    tasks = (call(shared_job, number, *own) for number, own in enumerate(pieces))
    return da.concatenate(
        [da.from_delayed(t, s, meta=meta) for t, s in zip(tasks, shapes, strict=True)]
    )


def as_dask_array(values: Floats, counts: Sequence[int]) -> Any:
    import dask.array as da

    return da.from_array(values, (tuple(counts), *values.shape[1:]), name=False)


def empty_result(shape: Shape, dtype: np.dtype[Any]) -> Floats:
    if math.prod(shape) * dtype.itemsize <= RESULT_BYTES:
        return np.empty(shape, dtype)
    with tempfile.TemporaryFile() as file:
        return np.asarray(np.memmap(file, dtype, "w+", shape=shape))


def computed(array: Any) -> Floats:
    """Return an array as NumPy's, even if it is a Dask array larger than memory."""
    if isinstance(array, np.ndarray):
        return array
    out = empty_result(array.shape, array.dtype)
    for rows in blocks(len(out), max(1, RESULT_BYTES // out[:1].nbytes)):
        out[rows] = array[rows].compute()
    return out
