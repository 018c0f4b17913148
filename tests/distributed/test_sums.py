import pickle
import tracemalloc
from dataclasses import replace
from functools import partial

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import slicewise as sw
from slicewise._core import storage
from slicewise._core.errors import InputError
from slicewise.distributed import running, summation, survey
from tests import brute_force
from tests.distributed.chunkings import even, frame, in_order, normal, uneven, unknown

RNG = np.random.default_rng(0)
X, Y = in_order(normal(14_000)), normal(10_000, seed=1, shift=0.3)


def checked(x, y=None, weights=None, *, kernel="gaussian", tol=1e-3, **options):
    """Assert the contract on chunks, whose weights are cut otherwise than their points."""
    chunks = [None if a is None else cut(a) for a, cut in ((x, uneven), (y, even), (weights, even))]
    found, report = sw.kernel_sum_with_report(*chunks, kernel=kernel, tol=tol, rng=0, **options)
    truth = brute_force.reference(report.kernel, x, y, weights)
    positive = brute_force.nonnegative_columns(report.kernel, weights)
    brute_force.assert_contract(found.compute(), truth, tol or 1e-4, positive)
    return report


def with_outlier(points):
    return np.vstack([points[1:], np.full_like(points[:1], 1e6)])


CASES = {
    "symmetric": (X, None, None, "energy"),
    "signed columns": (X, Y, RNG.normal(size=(len(X), 2)), "gaussian"),
    "heavy weights": (X, Y, RNG.lognormal(0, 3, len(X)), "laplace"),
    "huge weights": (X.astype(float), Y, np.full(len(X), 1e300), "gaussian"),
    "half zero": (X, None, np.arange(len(X)) // 7000, "gaussian"),
    "few weights": (X, Y, 1.0 * (np.arange(len(X)) % 700 == 0), "gaussian"),
    "offset": (X + 1e6, Y + 1e6, None, "gaussian"),
    "tiny": (X * 1e-12, Y * 1e-12, None, "energy"),
    "outliers": (with_outlier(X), with_outlier(Y), None, "energy"),
    "heavy tails": (RNG.standard_t(2, (14_000, 4)).astype("f4"), None, None, "gaussian"),
    "cauchy": (RNG.standard_cauchy((14_000, 4)).astype("f4"), None, None, "energy"),
    "far clusters": (X + 1e4 * (X[:, :1] > 0), None, None, sw.Gaussian(3.0)),
    "far targets": (X, Y + 4, None, "gaussian"),
    "narrow plane": (X[:, :2], Y[:, :2], None, sw.Gaussian(0.1)),
    "line": (X[:, 0], Y[:, 0], None, "energy"),
    "ties": (np.rint(X[:, :4]).astype(int), None, None, "gaussian"),
    "all equal": (np.ones((9000, 3)), None, None, "gaussian"),
    "singular": (X[:9000, :3], Y[:5000, :3], None, sw.Riesz(-0.5)),
}


@pytest.mark.parametrize("case", CASES)
def test_hard_inputs(case):
    *arrays, kernel = CASES[case]
    checked(*arrays, kernel=kernel)


def test_a_rare_cluster_of_targets_is_found_although_the_sample_misses_it():
    # They lie near the centre, in a gap between the sources, so they are not held for being far.
    x = X + np.sign(X[:, :1]) * np.float32([6, 0, 0, 0, 0, 0])
    y = np.vstack([np.tile(x, (3, 1)), np.zeros((1, 6), "f4")])
    found, report = sw.kernel_sum_with_report(even(x), even(y), kernel=sw.Gaussian(2.5), rng=0)
    assert report.method != "exact"
    assert found[-1].compute() == pytest.approx(brute_force.sums(report.kernel, x, y[-1:])[0], 0.1)


def test_the_targets_that_one_plan_leaves_get_another(monkeypatch):
    stages, of = [], summation._Stage.of

    def first_one_short(*given):
        stages.append(of(*given))
        return replace(stages[0], radius=2.7) if len(stages) == 1 else stages[-1]

    monkeypatch.setattr(summation._Stage, "of", first_one_short)
    checked(X, normal(30_000, seed=2), kernel="energy", tol=1e-2)
    assert len(stages) == 2


@pytest.mark.parametrize("gathered", [2**16, 2**25])
def test_exact_sums(gathered, monkeypatch):
    monkeypatch.setattr(survey, "GATHERED_NUMBERS", gathered)
    monkeypatch.setattr(summation, "CARRIED_NUMBERS", 2**14)
    assert checked(X[:9000], Y[:6000], tol=0).method == "exact"


@pytest.mark.parametrize("tol", [0, 1e-2])
def test_a_small_result_is_kept_while_the_plan_is_made(tol, monkeypatch):
    monkeypatch.setattr(storage, "STREAMED_BYTES", 2**17)
    y, readings = with_outlier(Y), []
    lazy = uneven(y).map_blocks(lambda block: readings.append(1) or block, meta=y[:0])
    kept, report = sw.kernel_sum_with_report(X, lazy, kernel="energy", tol=tol, rng=0)
    readings.clear()
    assert (report.method == "exact", kept.chunks[0]) == (tol == 0, lazy.chunks[0])
    assert_allclose(kept.compute()[-300:], brute_force.sums(sw.Energy(), X, y[-300:]), rtol=0.05)
    assert not readings


@pytest.mark.parametrize("method", ["slicing", "landmarks", "features", "fourier"])
def test_a_forced_method_reports_its_error(method):
    x, y = with_outlier(X[:, :3]), Y[:, :3]
    found, report = sw.kernel_sum_with_report(even(x), even(y), method=method, rng=0)
    error = brute_force.relative_error(found.compute(), brute_force.reference(report.kernel, x, y))
    assert report.method == method
    assert error < min(0.05, 3 * report.error + 1e-6)


def test_a_kernel_with_its_own_sums():
    kernel = sw.SlicedKernel(sw.Cramer(2), sw.Circular(4))
    found = sw.kernel_sum(even(X), even(Y), kernel=kernel, rng=0).compute()
    assert_allclose(found, sw.kernel_sum(X, Y, kernel=kernel, rng=0), rtol=1e-4)


def test_the_result_is_lazy_and_has_the_chunks_of_the_targets():
    readings = []
    y = uneven(Y).map_blocks(lambda block: readings.append(1) or block, meta=Y[:0])
    found = sw.kernel_sum(X[:3000], y, np.ones((3000, 2)), rng=0)
    assert (type(found), found.dtype, found.chunks) == (da.Array, np.float32, (y.chunks[0], (2,)))
    readings.clear()
    found[-1].compute()
    assert 0 < len(readings) < y.numblocks[0]
    assert isinstance(sw.kernel_sum(unknown(X), Y[:5]), da.Array)


@pytest.mark.parametrize("chunked", [even, uneven, unknown, frame])
def test_small_collections_are_read_once_and_summed_in_memory(chunked, monkeypatch):
    monkeypatch.setattr(storage, "STREAMED_BYTES", 2**16)
    x, readings = X[:6000, :2], []
    weights = even(x).map_blocks(lambda block: readings.append(1) or block, meta=x[:0])
    found = sw.kernel_sum(chunked(x), weights=weights, rng=0)
    assert_array_equal(found.compute(), sw.kernel_sum(x, weights=x, rng=0))
    assert len(readings) == weights.npartitions


@pytest.mark.parametrize("points", [X, np.rint(X), np.where(X[:, :1] < 1.3, 0, X), X[:, :1] ** 9])
def test_the_default_scale_is_that_of_the_rows_in_memory(points):
    points = np.vstack([points, points * 2, points * 3])
    found, expected = (sw.kernel_sum_with_report(x, points[:1]) for x in (uneven(points), points))
    assert found[1].kernel.scale == pytest.approx(expected[1].kernel.scale, rel=1e-6)


def test_frames_are_matched_by_name():
    y = frame(Y[:3000])
    found = sw.kernel_sum(frame(X), y[list(y.columns[::-1])], rng=0)
    assert_array_equal(found.compute(), sw.kernel_sum(frame(X), y, rng=0).compute())


@pytest.mark.parametrize(
    "call",
    [partial(sw.kernel_sum, kernel=sw.Gaussian(3.0)), sw.energy_distance, sw.two_sample_test],
)
def test_what_a_chunk_sends_does_not_grow_with_its_rows(call, passes):
    largest = []
    for count in (10_000, 40_000):
        passes.clear()
        call(*(da.from_array(normal(2 * count, seed=k, shift=k / 4), count) for k in (0, 1)), rng=0)
        largest.append(max(len(pickle.dumps(result)) for own in passes for result in own))
    assert largest[1] < 1.3 * largest[0]


def test_a_mapped_array_is_not_copied(tmp_path, monkeypatch):
    monkeypatch.setattr(running, "RESULT_BYTES", 2**16)
    np.save(tmp_path / "x.npy", np.asfortranarray(normal(400_000, 16).astype(np.float16)))
    x = np.load(tmp_path / "x.npy", mmap_mode="r")
    calls = (
        lambda x: sw.kernel_sum(x, kernel="energy", tol=1e-2, rng=0),
        lambda x: sw.energy_distance(x[::2], x[1::2], tol=0.1, rng=0),
        lambda x: sw.sliced_wasserstein(x[::2], x[1::2], slices=2, rng=0),
    )
    for call in calls:
        call(x[:20_000])  # Loading the compiled code takes memory too.
        tracemalloc.start()
        found, peak = call(x), tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < x.size * 4 * 0.6
        if found.ndim:
            assert type(found) is np.ndarray
            assert_allclose(found[:4], brute_force.sums(sw.Energy(), x, x[:4]), rtol=0.05)


@pytest.mark.parametrize("y", [Y, Y[:99]], ids=["in passes", "gathered"])
def test_chunks_with_fewer_rows_than_declared_are_refused(y):
    with pytest.raises(InputError, match=r"^y .*gave other rows"):
        sw.kernel_sum(X[:99], even(y).map_blocks(lambda block: block[1:], meta=y[:0]))


def test_rows_that_change_between_passes_are_refused():
    x = even(X).map_blocks(np.random.default_rng(0).permutation, meta=X[:0])
    with pytest.raises(InputError, match="x gave other rows, or another order"):
        sw.kernel_sum(x, Y, kernel="energy")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((even(X), even(Y[:, :1])), "x has 6 dimensions but y has 1"),
        ((even(X)[:0],), "x is empty"),
        ((even(X)[even(X)[:, 0] > 99],), "x is empty"),
        ((even(X)[None],), "must have 1 or 2 axes"),
        ((even(X).astype(complex),), "real numbers"),
        ((frame(X).assign(name="a"),), r"x \(chunk \d\) must be .* in column 'name'"),
        ((frame(X), frame(Y).rename(columns={"c0": "z"})), "different columns"),
        ((even(X), None, np.ones(5)), "one row for each of the 14000 points"),
        (
            (X, None, 1 / even(np.arange(14_000) != 5001).astype(float)),
            r"1\) has infinity at row 5001",
        ),
        ((even(X).astype(float) * 1e200,), "rescale the points"),
    ],
)
@pytest.mark.filterwarnings("ignore:divide by zero")
def test_bad_input(arguments, message):
    with pytest.raises(InputError, match=message):
        sw.kernel_sum(*arguments)
