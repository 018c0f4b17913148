"""Connects a command to a running Dask scheduler."""

from collections.abc import Iterator
from contextlib import contextmanager

from slicewise._core.errors import InputError
from slicewise._core.extras import require


@contextmanager
def connected(address: str) -> Iterator[None]:
    """Run all Dask work of the block on the cluster whose scheduler has this address."""
    try:
        client = require("dask.distributed", "dask").Client(address)
    except (ImportError, OSError, ValueError) as cause:
        raise InputError(f"--scheduler {address}: {cause}") from None
    with client:
        yield
