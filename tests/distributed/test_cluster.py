"""Two worker processes on loopback."""

import os
from functools import cache

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest

import slicewise as sw
from slicewise._core.errors import InputError
from tests import brute_force
from tests.distributed.chunkings import CHUNKINGS, even, frame, in_order, normal

X, Y = in_order(normal(16_000)), in_order(normal(12_000, seed=1, shift=0.1))
KERNEL = sw.Gaussian(3.0)


@cache
def truths():
    """The sums at Y, the energy distance, and the sliced distance with seed 0."""
    pooled = np.concatenate([X, Y])
    signs = np.repeat([1 / len(X), -1 / len(Y)], [len(X), len(Y)])
    energy = signs @ brute_force.reference(sw.Energy(), pooled, None, signs)
    return (
        brute_force.reference(KERNEL, X, Y),
        energy,
        sw.sliced_wasserstein(X, Y, slices=16, rng=0),
    )


@pytest.mark.parametrize("chunked", CHUNKINGS)
def test_the_contract_holds_on_sorted_rows_in_any_chunks(cluster, chunked):
    x, y = chunked(X), chunked(Y)
    sums, energy, sliced = truths()
    found, report = sw.kernel_sum_with_report(x, y, kernel=KERNEL, rng=0)
    assert report.method == "landmarks"
    brute_force.assert_contract(found.compute(), sums, 1e-3, nonnegative=True)
    assert sw.energy_distance(x, y, rng=0) == pytest.approx(energy, rel=1e-2)
    assert sw.sliced_wasserstein(x, y, slices=16, rng=0) == pytest.approx(sliced, rel=1e-3)


def test_a_cluster_gives_the_local_result(cluster):
    def results():
        test = sw.two_sample_test(even(X), even(Y), rng=0)
        small = sw.squared_mmd(frame(X[:99]), even(Y[:99]), rng=0)
        return sw.squared_mmd(even(X), even(Y), rng=0), test.statistic, test.pvalue, small

    remote = results()
    with dask.config.set(scheduler="threads"):
        assert remote == results()
    assert remote[2] == 0.001


def test_a_nan_is_named_by_its_chunk_row_and_column(cluster):
    y = Y.copy()
    y[10_001, 2] = np.nan
    with pytest.raises(InputError, match=r"y \(chunk 4\) has NaN at row 10001, column 'c2'"):
        sw.energy_distance(frame(X), frame(y))


def test_an_unreadable_file_is_named(cluster, tmp_path):
    frame(X).to_parquet(tmp_path)
    x = dd.read_parquet(tmp_path)
    (tmp_path / "part.3.parquet").write_bytes(b"no longer Parquet")
    with pytest.raises(
        InputError, match=r"x \(chunk 3\) cannot be read from \S*part\.3\.parquet: "
    ):
        sw.energy_distance(x, Y)


def test_ending_a_worker_changes_nothing(cluster, tmp_path):
    """This comes last, since it leaves the cluster one worker short."""

    def dying(block, block_id=None):
        # The third reading of this chunk is in the middle of the call.
        if block_id == (1, 0):
            with open(tmp_path / "readings", "a") as log:
                log.write(".")
                log.flush()
                if log.tell() == 3:
                    os._exit(1)
        return block

    before = set(cluster.run(os.getpid).values())
    undisturbed = sw.energy_distance(even(X), even(Y), rng=0)
    x = da.map_blocks(dying, even(X), meta=X[:0])
    assert sw.energy_distance(x, even(Y), rng=0) == undisturbed
    assert len((tmp_path / "readings").read_text()) > 3
    assert len(before - set(cluster.run(os.getpid).values())) == 1
