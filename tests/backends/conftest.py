import numpy as np
import pytest

from slicewise._core.devices import SWITCH
from tests.devices import on_test_device, one_torch_thread  # noqa: F401


@pytest.fixture(params=["numba", "torch"], scope="module")
def place(request):
    """Puts points where one set of primitives works on them."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(SWITCH, request.param)
        yield np.asarray if request.param == "numba" else on_test_device
