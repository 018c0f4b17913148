"""The torch modules."""

import copy
import gc
import pickle
import tracemalloc

import numpy as np
import pytest
import torch

import slicewise as sw
from slicewise import nn
from slicewise.sums import methods
from tests.autodiff.cases import arrays, assert_same_gradients, gap, label, leaves

MODULES = [
    (nn.DivergenceLoss(sw.Sliced(sw.Cramer(2), 4)), sw.Sliced(sw.Cramer(2), 4)),
    (nn.MMDLoss("laplace", unbiased=True), sw.SquaredMMD("laplace", unbiased=True)),
    (nn.EnergyLoss(unbiased=True), sw.SquaredMMD("energy", unbiased=True)),
    (nn.SlicedWassersteinLoss(p=3, slices=4), sw.Sliced(sw.Wasserstein(3), 4)),
    (nn.MaxSlicedWassersteinLoss(p=1), sw.MaxSliced(sw.Wasserstein(1))),
]


@pytest.mark.parametrize(("module", "divergence"), MODULES, ids=label)
def test_a_module_and_its_copy_are_their_divergence(module, divergence):
    x, y, a, b = inputs = leaves(*arrays())
    options = {"x_weights": a, "y_weights": b, "rng": 0}
    for loss in (module, pickle.loads(pickle.dumps(module))):
        assert_same_gradients(loss(x, y, **options), divergence(x, y, **options), inputs, 0)
    assert not module.state_dict()
    assert type(divergence).__name__ in repr(module)


def test_reductions():
    x, y = torch.tensor(np.random.default_rng(0).normal(size=(2, 3, 5, 2)))
    values = sw.energy_distance(x, y)
    assert torch.equal(nn.EnergyLoss(reduction="none")(x, y), values)
    assert nn.EnergyLoss(reduction="sum")(x, y) == values.sum()
    assert nn.EnergyLoss()(x, y) == values.mean()


@pytest.mark.parametrize(
    ("module", "function"), [(nn.MMDLoss, sw.squared_mmd), (nn.KernelSum, sw.kernel_sum)]
)
def test_a_learnt_scale(module, function):
    x, y = leaves(*arrays()[:2])
    layer = module(sw.Gaussian(2.0), learn_scale=True).double()
    assert list(layer.state_dict()) == ["log_scale"]
    assert layer.scale.item() == pytest.approx(2.0)
    truth = function(x, y, kernel=sw.Gaussian(layer.log_scale.exp()))
    assert_same_gradients(layer(x, y), truth, (x, layer.log_scale), 0)
    swapped = torch.func.functional_call(layer, {"log_scale": torch.zeros(())}, (x, y))
    assert gap(swapped, function(x, y, kernel=sw.Gaussian(1.0))) < 1e-12


def test_a_scale_that_is_a_parameter_belongs_to_the_module():
    scale = torch.nn.Parameter(torch.tensor(2.0))
    loss = nn.MMDLoss(sw.Gaussian(scale))
    assert list(loss.parameters()) == [scale]
    x, y, _, _ = arrays()
    scale.data.fill_(0.5)
    assert gap(loss(torch.tensor(x), y), sw.squared_mmd(x, y, kernel=sw.Gaussian(0.5))) < 1e-12


class Slices(torch.nn.Linear):
    def forward(self, x, theta):
        return super().forward(x).tanh() @ theta.T


def test_a_network_of_slices_belongs_to_the_module():
    loss = copy.deepcopy(nn.SlicedWassersteinLoss(slices=Slices(3, 3))).double()
    loss(*leaves(*arrays()[:2])).backward()
    assert [name for name, p in loss.named_parameters() if p.grad.any()] == [
        "network.weight",
        "network.bias",
    ]


@pytest.mark.parametrize("module", [nn.EnergyLoss, lambda: nn.KernelSum("energy", tol=1e-2)])
def test_a_loop_does_not_plan_again(module, monkeypatch):
    plan, starts = methods.plan_automatically, []
    monkeypatch.setattr(methods, "plan_automatically", lambda *a: starts.append(a[1]) or plan(*a))
    layer, (x, y) = module(), leaves(*arrays((12_000, 11_000), 5)[:2], dtype=torch.float32)
    layer(x, y.detach()).sum().backward()
    first = len(starts)
    layer(x, y.detach()).sum().backward()
    assert starts[0] is None
    assert starts[first:]
    assert None not in starts[first:]


def test_a_step_frees_its_arrays_without_the_garbage_collector():
    loss, (x, y) = nn.EnergyLoss(), leaves(*arrays((12_000, 11_000), 5)[:2])
    loss(x, y).backward()
    gc.disable()
    tracemalloc.start()
    try:
        loss(x, y).backward()
        held = tracemalloc.take_snapshot().traces
    finally:
        tracemalloc.stop()
        gc.enable()
    assert max(block.size for block in held) < y.nbytes


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.EnergyLoss(reduction="avg"), "reduction must be one of 'mean'"),
        (lambda: nn.DivergenceLoss(sw.energy_distance), "divergence must be one such as"),
        (lambda: nn.MMDLoss(learn_scale=True), "learn_scale needs a kernel with a scale"),
        (lambda: nn.KernelSum("energy", learn_scale=True), "learn_scale needs a kernel"),
        (lambda: nn.EnergyLoss()([0], [1]), "x must be a torch tensor, not list"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(sw.InputError, match=message):
        call()
