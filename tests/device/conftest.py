import os

import pytest

from slicewise._core.devices import SWITCH
from tests.devices import one_torch_thread  # noqa: F401


@pytest.fixture(autouse=True)
def device_path(monkeypatch):
    """Send CPU tensors the way of a GPU's. A switch that is set already is obeyed."""
    monkeypatch.setenv(SWITCH, os.environ.get(SWITCH, "torch"))
