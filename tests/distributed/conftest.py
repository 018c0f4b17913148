from contextlib import closing, suppress

import dask
import pytest
from distributed import Client, LocalCluster

from slicewise._core import storage
from slicewise.distributed import rows, survey


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    """Make some thousands of rows take the paths of a billion. None may be gathered."""
    monkeypatch.setattr(survey, "SAMPLE_ROWS", 4096)
    monkeypatch.setattr(survey, "GATHERED_NUMBERS", 2**16)
    monkeypatch.setattr(rows, "CHUNK_ROWS", 4096)
    monkeypatch.setattr(storage, "STREAMED_BYTES", 2**14)


@pytest.fixture(scope="package")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 60}
    # Even without a dashboard the scheduler serves HTTP, by default on a fixed port.
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options)
    with closing(Client(cluster, set_as_default=False)) as client:
        yield client
    # After a test has ended a worker, Dask's own shutdown sometimes never finishes.
    with suppress(TimeoutError):
        cluster.close(timeout=10)


@pytest.fixture
def cluster(client):
    """Run the test's Dask work on two worker processes."""
    client.wait_for_workers(2, timeout=20)
    with dask.config.set(scheduler=client):
        yield client


@pytest.fixture
def passes(monkeypatch):
    """List, for each pass, the result of every chunk."""
    found, fold = [], rows.fold

    def recording(job, pieces, merge, on_dask):
        found.append([job(number, *dask.compute(*own)) for number, own in enumerate(pieces)])
        return fold(job, pieces, merge, on_dask)

    monkeypatch.setattr(rows, "fold", recording)
    return found
