import _thread
import os
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_info, threadpool_limits

from slicewise._core.threads import blocks, map_jobs, run_jobs, serial_blas, thread_count

PATIENCE = 30


@pytest.fixture
def four_cores(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(4), raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)


@given(st.integers(0, 500), st.integers(1, 600))
def test_blocks_cover_a_range_once(count, size):
    parts = [np.arange(part.start, part.stop) for part in blocks(count, size)]
    assert [int(index) for part in parts for index in part] == list(range(count))
    assert all(0 < len(part) <= size for part in parts)


@pytest.mark.parametrize(
    ("setting", "expected"), [("", 4), ("1", 1), ("3,2", 3), ("64", 4), ("0", 1), ("many", 4)]
)
def test_thread_count_obeys_the_affinity_and_the_environment(
    setting, expected, four_cores, monkeypatch
):
    monkeypatch.setenv("OMP_NUM_THREADS", setting)
    assert thread_count() == expected


def test_results_are_collected_in_order_although_jobs_finish_out_of_it(four_cores):
    finished = [threading.Event() for _ in range(4)]

    def work(job):
        assert job == 3 or finished[job + 1].wait(PATIENCE)
        finished[job].set()
        return job

    assert map_jobs(work, range(4)) == [0, 1, 2, 3]


def test_no_jobs():
    assert map_jobs(str, []) == []


def test_jobs_within_a_job_stay_on_its_thread(four_cores):
    def threads_used(_):
        return {threading.get_ident(), *map_jobs(lambda _: threading.get_ident(), range(50))}

    assert all(len(used) == 1 for used in map_jobs(threads_used, range(6)))


@pytest.mark.parametrize("failure", [ValueError, KeyboardInterrupt])
def test_a_failure_reaches_the_caller_and_stops_the_rest(failure, four_cores):
    started, threads_before = [], _thread._count()

    def work(job):
        started.append(job)
        raise failure

    with pytest.raises(failure):
        run_jobs(work, range(1000))
    assert len(started) <= 4
    assert _thread._count() == threads_before


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.mark.skipif(not blas_threads(), reason="this BLAS has no thread pool to control")
def test_overlapping_limits_on_blas_end_with_the_last_one():
    with threadpool_limits(2, "blas"):
        before = blas_threads()
        first, second = serial_blas(), serial_blas()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        during = blas_threads()
        second.__exit__(None, None, None)
        assert 1 in during
        assert blas_threads() == before
