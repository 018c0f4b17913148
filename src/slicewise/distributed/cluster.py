"""Connects a command to a running Dask scheduler."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from slicewise._core.errors import InputError
from slicewise._core.extras import require


@contextmanager
def connected(address: str) -> Iterator[None]:
    """Run all Dask work of the block on the cluster whose scheduler has this address."""
    try:
        # A default client that failed to connect would stay the default, and hang later work.
        client = require("dask.distributed", "dask").Client(address, set_as_default=False)
    except (ImportError, OSError, ValueError) as cause:
        raise InputError(f"--scheduler {address}: {cause}") from None
    with closing(client), require("dask", "dask").config.set(scheduler=client):
        yield
