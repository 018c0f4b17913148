"""Runs jobs on threads, with results that do not depend on how many there are."""

import _thread
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import lru_cache
from typing import Any, TypeVar

from threadpoolctl import OpenBLASController, ThreadpoolController

from slicewise._core.devices import on_device

Job = TypeVar("Job")
Result = TypeVar("Result")


def thread_count() -> int:
    """Return the cores that this process may use, or OMP_NUM_THREADS if that is fewer."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return max(1, min(cores or 1, int(asked))) if asked.isdigit() else cores or 1


def blocks(count: int, size: int) -> list[slice]:
    """Cut range(count) into consecutive slices of at most `size`."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


@lru_cache(maxsize=1)
def _blas_libraries(scipy_loaded: bool) -> Any:
    # The scan takes milliseconds, so it is repeated only once SciPy has brought its own BLAS.
    return ThreadpoolController().select(user_api="blas")


class _BlasLimit:
    """The limit is process-wide, so overlapping users are counted and the last one lifts it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.users = 0
        self.limits: dict[Any, Any] = {}

    def enter(self) -> None:
        with self.lock:
            libraries = _blas_libraries("scipy.linalg" in sys.modules)
            if libraries not in self.limits:
                # `libraries.limit` would describe each library, which takes far longer.
                self.limits[libraries] = [(c, c.num_threads) for c in libraries.lib_controllers]
                for controller in libraries.lib_controllers:
                    controller.set_num_threads(1)
                # Or else only this thread could lift the limit, and it may not be the last.
                OpenBLASController.clear_controlling_thread()
            self.users += 1

    def leave(self) -> None:
        with self.lock:
            self.users -= 1
            if self.users == 0:
                self.lift()

    def lift(self) -> None:
        while self.limits:
            for controller, count in self.limits.popitem()[1]:
                controller.set_num_threads(count)
        OpenBLASController.clear_controlling_thread()

    def forget_other_threads(self) -> None:
        self.lock = threading.Lock()
        self.users = 0
        self.lift()


_blas_limit = _BlasLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_blas_limit.forget_other_threads)


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread: its idle threads spin, and would take the cores from ours."""
    _blas_limit.enter()
    try:
        yield
    finally:
        _blas_limit.leave()


_in_job = threading.local()


@contextmanager
def one_thread() -> Iterator[None]:
    """Run this thread's jobs in turn, for a caller whose own tasks already fill the cores."""
    before, _in_job.active = getattr(_in_job, "active", False), True
    try:
        yield
    finally:
        _in_job.active = before


def _started(task: Callable[[], None]) -> _thread.LockType:
    """Run a task on a new thread, and return a lock that is held until it ends.

    `threading.Thread` would wait for the thread to start, which takes as long as a small job.
    """
    running = threading.Lock()
    running.acquire()

    def run() -> None:
        try:
            task()
        finally:
            running.release()

    _thread.start_new_thread(run, ())
    return running


def run_jobs(
    work: Callable[[Job], Result],
    jobs: Sequence[Job],
    collect: Callable[[Job, Result], object] | None = None,
    *,
    uses_blas: bool = True,
    on: object = None,
) -> None:
    """Call `work` on every job in parallel, and `collect` on the results in the jobs' order.

    The threads live for this call only, since a lasting pool hangs after a fork. The caller works
    too, so Ctrl-C takes effect after one job: keep jobs short. Jobs within jobs run in turn.
    Without `uses_blas`, the time that it takes to limit BLAS is saved. Jobs `on` points on a
    device run in turn too, since another thread would queue its work on another CUDA stream.
    """
    if len(jobs) < 2 or getattr(_in_job, "active", False) or on_device(on):
        for job in jobs:
            result = work(job)
            if collect is not None:
                collect(job, result)
        return

    lock = threading.Lock()
    waiting = iter(range(len(jobs)))
    finished: dict[int, Result] = {}
    failures: list[BaseException] = []
    collected = 0

    def serve() -> None:
        nonlocal collected
        _in_job.active = True
        try:
            while not failures:
                with lock:
                    index = next(waiting, None)
                if index is None:
                    return
                result = work(jobs[index])
                if collect is not None:
                    with lock:
                        finished[index] = result
                        while collected in finished:
                            collect(jobs[collected], finished.pop(collected))
                            collected += 1
        except BaseException as failure:
            failures.append(failure)
        finally:
            _in_job.active = False

    with serial_blas() if uses_blas else nullcontext():
        try:
            helpers = [_started(serve) for _ in range(min(thread_count(), len(jobs)) - 1)]
            serve()
            for running in helpers:
                running.acquire()
        except BaseException as failure:
            failures.append(failure)
    if failures:
        raise failures[0]


def map_jobs(
    work: Callable[[Job], Result], jobs: Sequence[Job], *, on: object = None
) -> list[Result]:
    """Return the result of every job, computed in parallel."""
    results: list[Result] = []
    run_jobs(work, jobs, lambda _, result: results.append(result), on=on)
    return results
