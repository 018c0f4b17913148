"""Rows beyond memory: `python -m benchmarks.distributed`."""

import tempfile
import tracemalloc
from functools import partial
from pathlib import Path

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster
from scipy.special import gamma, hyp1f1

import slicewise as sw
from benchmarks import datasets
from benchmarks.timing import Table, duration, run_parts, timed

ROWS, DIM, SHIFT = 2_000_000, 16, 0.25
once = partial(timed, seconds=1e-9, warm=False)


def generated(rows: int, chunk: int) -> tuple[da.Array, da.Array]:
    """Two normal samples whose chunks are drawn anew whenever a pass reads them."""
    draw = partial(da.random.default_rng(0).standard_normal, chunks=(chunk, DIM), dtype=np.float32)
    return draw((rows // 2, DIM)), draw((rows // 2, DIM)) + np.float32(SHIFT)


def known_energy_distance() -> float:
    """X − Y is normal with variance 2, so its length is a noncentral chi variable."""
    within = 2 * gamma((DIM + 1) / 2) / gamma(DIM / 2)
    return 2 * within * (hyp1f1(-0.5, DIM / 2, -DIM * SHIFT**2 / 4) - 1)


def traffic(dask_worker) -> int:
    return dask_worker.transfer_outgoing_bytes_total


def peak_memory() -> int:
    status = Path("/proc/self/status").read_text()
    return 1024 * int(status.split("VmHWM:")[1].split()[0])


def cluster() -> None:
    columns = ["rows", "chunks", "time", "error", "sent a chunk", "largest worker"]
    table = Table("Energy distance on two workers of 1 GB, 16 columns of float32", columns)
    options = {"memory_limit": "1GB", "host": "127.0.0.1", "dashboard_address": None}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as local,
        Client(local) as client,
    ):
        sw.energy_distance(*generated(2_200_000, 250_000), rng=0)
        for rows, chunk in [(10**7, 250_000), (4 * 10**7, 10**6)]:
            before = sum(client.run(traffic).values())
            seconds, value = once(partial(sw.energy_distance, *generated(rows, chunk), rng=0))
            sent = (sum(client.run(traffic).values()) - before) / (rows // chunk)
            table.row(
                f"{rows:,}",
                f"{rows // chunk} of {chunk * DIM * 4 / 1e6:.0f} MB",
                duration(seconds),
                f"{abs(value / known_energy_distance() - 1):.2%}",
                f"{sent / 1e6:.2f} MB",
                f"{max(client.run(peak_memory).values()) / 1e6:.0f} MB",
            )


CALLS = {
    "energy_distance": sw.energy_distance,
    "squared_mmd": sw.squared_mmd,
    "kernel_sum": lambda x, y, rng: np.asarray(sw.kernel_sum(x, y, rng=rng)),
    "sliced_wasserstein, 32 slices": partial(sw.sliced_wasserstein, slices=32),
    "two_sample_test": lambda x, y, rng: sw.two_sample_test(x, y, rng=rng).statistic,
}


def against_memory() -> None:
    table = Table(f"2 × {ROWS:,} × {DIM}, float32", ["call", "in memory", "Dask", "ratio"])
    x, y = datasets.normal(ROWS, DIM), datasets.normal(ROWS, DIM, 1) + np.float32(SHIFT)
    chunked = [da.from_array(points, (500_000, DIM), name=False) for points in (x, y)]
    sw.sliced_wasserstein(*chunked, slices=1, rng=0)
    for name, call in CALLS.items():
        call(x[:40_000], y[:40_000], rng=0)
        whole, ours = (once(partial(call, *pair, rng=0))[0] for pair in ((x, y), chunked))
        table.row(name, duration(whole), duration(ours), f"{ours / whole:.2f}×")


def mapped() -> None:
    table = Table(f"Two mapped files of {ROWS:,} × {DIM} float32", ["call", "allocated"])
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, name) for name in ("x.npy", "y.npy")]
        for seed, path in enumerate(paths):
            np.save(path, datasets.normal(ROWS, DIM, seed) + np.float32(SHIFT * seed))
        x, y = (np.load(path, mmap_mode="r") for path in paths)
        for name in ("energy_distance", "kernel_sum"):
            CALLS[name](x[:40_000], y[:40_000], rng=0)
            tracemalloc.start()
            CALLS[name](x, y, rng=0)
            table.row(name, f"{tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB")
            tracemalloc.stop()


PARTS = [cluster, against_memory, mapped]

if __name__ == "__main__":
    run_parts(PARTS)
