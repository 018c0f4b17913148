"""Where the tests of the device path put tensors: on the CPU, unless TEST_DEVICE names a GPU."""

import os

import numpy as np
import pytest
import torch

from slicewise._core.device_arrays import DeviceArray

DEVICE = os.environ.get("TEST_DEVICE", "cpu")


def on_test_device(array):
    return DeviceArray(torch.tensor(np.array(array), device=DEVICE))


@pytest.fixture(autouse=True)
def one_torch_thread():
    """On busy cores torch's threads wait for each other, which makes small operations very slow."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)
