"""Seeds, threads, forks and Ctrl-C."""

import os
import pickle
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info

import slicewise as sw
from tests.sums.samples import LARGE, METHODS, normal

# Each is large enough to be cut into several jobs.
CALLS = {
    "exact": (normal(3000, 8), {"tol": 0}),
    "narrow": (normal(LARGE, 2), {"tol": 0, "kernel": sw.Gaussian(0.01)}),
    "auto in 2-D": (normal(40_000, 2), {}),
    "auto in 8-D": (normal(15_000, 8).astype(np.float32), {"kernel": "energy", "tol": 1e-2}),
    "slicing": (normal(40_000, 8), {"method": METHODS["both"]}),
    "features": (normal(2000, 8), {"method": METHODS["features"]}),
}


def run(name, rng=0):
    x, options = CALLS[name]
    return sw.kernel_sum(x, rng=rng, **options)


@pytest.mark.parametrize("name", CALLS)
def test_one_seed_gives_one_result_on_any_number_of_threads(name, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    results = []
    for threads in ("1", "2", "5"):
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        results.append(run(name))
    assert_array_equal(results[0], results[1])
    assert_array_equal(results[0], results[2])


@pytest.mark.parametrize("name", ["auto in 8-D", "slicing", "features"])
def test_a_generator_is_used_like_its_seed_and_moves_on(name):
    rng = np.random.default_rng(4)
    first, second = run(name, rng), run(name, rng)
    assert_array_equal(first, run(name, 4))
    assert not np.array_equal(first, second)


def test_asking_for_the_report_does_not_change_the_sums():
    for name, (x, options) in CALLS.items():
        assert_array_equal(sw.kernel_sum_with_report(x, rng=0, **options)[0], run(name))


def test_no_global_state_changes():
    def state():
        legacy = np.random.get_state()  # noqa: NPY002
        return pickle.dumps((legacy, random.getstate(), np.geterr()))

    before = state()
    for name in CALLS:
        run(name, rng=None)
    assert state() == before


def test_calls_from_several_threads_at_once():
    names = list(CALLS)
    alone = [run(name) for name in names]
    blas_before = threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(run, 2 * names))
    for expected, result in zip(2 * alone, together, strict=True):
        assert_array_equal(result, expected)
    assert threadpool_info() == blas_before


@pytest.mark.parametrize("method", METHODS)
def test_one_operator_serves_several_threads(method):
    op = sw.KernelOperator(normal(1500, 2), normal(900, 2, seed=1), method=METHODS[method], rng=0)
    weights = list(normal(6, 900, seed=2))
    with ThreadPoolExecutor(3) as pool:
        together = list(pool.map(lambda w: op.T @ w, weights))
    assert_array_equal(together, [op.T @ w for w in weights])


def run_script(source):
    done = subprocess.run(
        [sys.executable, "-c", source], capture_output=True, text=True, timeout=100
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


FORK = """
import multiprocessing
import numpy as np
import slicewise as sw

x = np.random.default_rng(0).standard_normal((4000, 8))

def sums(method):
    return sw.kernel_sum(x, method=method, rng=0)

methods = ["exact", "slicing", "landmarks"]
before = list(map(sums, methods))
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(np.array_equal(pool.map_async(sums, methods).get(60), before))
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_calls_after_a_fork():
    assert run_script(FORK) == ["True"]


# Left alone, each of these calls would run for minutes.
INTERRUPT = """
import _thread, signal
import numpy as np
import slicewise as sw

signal.signal(signal.SIGALRM, signal.default_int_handler)
x = np.random.default_rng(0).random((1_000_000, 8))
for y, method in [(x, "exact"), (x[1:], "exact"), (x, sw.methods.RandomFeatures(2**16))]:
    sw.kernel_sum(x[:50], method=method)
    signal.setitimer(signal.ITIMER_REAL, 0.3)
    try:
        sw.kernel_sum(x, y, method=method)
    except KeyboardInterrupt:
        print("stopped", 1 + _thread._count())
print(sw.kernel_sum([0, 3], kernel="energy")[0])
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGALRM")
def test_ctrl_c_stops_a_long_call_and_leaves_no_thread():
    assert run_script(INTERRUPT) == [*3 * ["stopped", "1"], "-3.0"]
