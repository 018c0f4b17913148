"""Where the tests of the device path put tensors: on the CPU, unless TEST_DEVICE names a GPU."""

import os

import numpy as np
import torch

from slicewise._core.device_arrays import DeviceArray

DEVICE = os.environ.get("TEST_DEVICE", "cpu")


def on_test_device(array):
    return DeviceArray(torch.tensor(np.array(array), device=DEVICE))
