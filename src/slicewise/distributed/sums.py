"""`kernel_sum` on rows that lie in chunks."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from slicewise._core.inputs import (
    ResultType,
    Shape,
    check_weight_shape,
    column_order,
    point_counts,
    working_type,
)
from slicewise._core.types import Floats, Seed, UserArray
from slicewise.distributed.gathering import described, read_if_small
from slicewise.distributed.rows import Rows
from slicewise.distributed.running import as_dask_array
from slicewise.distributed.scale import ChunkedPool
from slicewise.distributed.stored import as_stored
from slicewise.distributed.summation import Summation
from slicewise.distributed.survey import Facts, Held, Survey
from slicewise.kernels import NonRadialKernel
from slicewise.slices.rules import as_generator
from slicewise.sums.kernel_sum import kernel_sum
from slicewise.sums.nonradial import check_own_method
from slicewise.sums.solving import Report, column_units, in_units
from slicewise.sums.sum_rule import SumRule


def _result(units: Floats, shape: Shape, kind: ResultType, sums: Floats) -> Floats:
    values: Floats = kind.convert(in_units(sums, units).reshape(len(sums), *shape))
    return values


def _like_targets(sums: Floats, arrays: Mapping[str, UserArray]) -> UserArray:
    y = as_stored("y", arrays.get("y", arrays["x"]))
    return as_dask_array(sums, y.counts)


def chunked_sums(rule: SumRule, arrays: Mapping[str, UserArray], rng: Seed) -> UserArray:
    """Return the sums: as a Dask array, if any argument is on Dask."""
    arrays = described(arrays)
    if (whole := read_if_small(arrays)) is None:
        return _in_passes(rule, arrays, rng, measure=False)[0]
    sums = kernel_sum(**whole, kernel=rule.kernel, tol=rule.tol, method=rule.method, rng=rng)
    return _like_targets(sums, arrays)


def chunked_sums_with_report(
    rule: SumRule, arrays: Mapping[str, UserArray], rng: Seed
) -> tuple[UserArray, Report]:
    arrays = described(arrays)
    if (whole := read_if_small(arrays)) is None:
        return _in_passes(rule, arrays, rng, measure=True)
    sums, result_type, report = rule.on_host(whole, rng, measure=True)
    return _like_targets(result_type.convert(sums), arrays), report


def _in_passes(
    rule: SumRule, arrays: Mapping[str, UserArray], rng: Seed, *, measure: bool
) -> tuple[UserArray, Report]:
    generator, x = as_generator(rng), as_stored("x", arrays["x"])
    y = x if arrays.get("y", arrays["x"]) is arrays["x"] else as_stored("y", arrays["y"])
    point_counts(x.shape, y.shape)
    order = column_order(x, y)
    weights = as_stored("weights", arrays["weights"]) if "weights" in arrays else None
    if weights is not None:
        check_weight_shape("weights", weights.shape, len(x))
    if own_sums := isinstance(rule.kernel, NonRadialKernel):
        check_own_method(rule.kernel, rule.method)

    units: Floats = np.empty(0)

    def unit(facts: Facts) -> Floats:
        nonlocal units
        units = column_units(np.stack([facts.least, facts.most]))
        return units

    sources = Survey.of(Rows.of(x, weights), unit)
    same = y is x and len(sources.rows) == len(x)
    targets = sources if same else Survey.of(Rows.of(y, None, order))
    dtype = np.promote_types(x.dtype, y.dtype)
    working = working_type(dtype, max(sources.magnitude, targets.magnitude))
    held = Held.of(sources, working, longest=own_sums)
    pool = ChunkedPool(held.points, [targets.sample.points.astype(working)], held=held)
    kernel = pool.completed(rule.kernel, generator)
    summation = Summation(held, kernel, rule.tol, rule.method, generator, measure)
    sums = summation.at(targets, held if same else None, keep=True)

    shape = () if weights is None else weights.row_shape
    result = partial(_result, units, shape, ResultType(dtype))
    on_dask = sources.rows.on_dask or y.on_dask
    if sums.whole is not None:
        found = result(sums.whole)
        return as_dask_array(found, y.counts) if on_dask else found, summation.report
    rows = replace(Rows.of(y, None, order), on_dask=on_dask)
    return rows.mapped(lambda block: result(sums(block)), shape, y, dtype), summation.report
