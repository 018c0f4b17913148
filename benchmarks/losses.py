"""Losses, forward and backward, beside their peers: `python -m benchmarks.losses [PART ...]`."""

import subprocess
import sys
from collections.abc import Callable
from functools import partial

import torch

import slicewise as sw
from benchmarks import datasets
from benchmarks.mmd_peers import blocked_gradient
from benchmarks.timing import Table, duration, run_parts, timed
from slicewise import nn

Loss = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]

SLICES = 256
# Rounds in which both sides take turns, so that a slow spell of the machine hits them alike.
ROUNDS = 3


def samples(count: int, dim: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Return a generator's output, which needs a gradient, and data from a nearby law."""
    x, y = (torch.from_numpy(datasets.normal(count, dim, seed)) for seed in (0, 1))
    return x.requires_grad_(), y.mul_(1.1).add_(0.1)


def step(loss: Loss, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    return torch.autograd.grad(loss(x, y), x)[0]


def small() -> None:
    import geomloss
    import ot

    columns = ["points", "loss", "slicewise", "peer", "its time", "ratio"]
    table, scale = Table("Forward and backward, d = 64, float32", columns), 128**0.5
    dense = partial(geomloss.SamplesLoss, backend="tensorized")
    pot = partial(ot.sliced_wasserstein_distance, n_projections=SLICES)
    for count in (64, 256, 2048):
        x, y = samples(count, 64)
        for name, ours, peer, theirs in [
            ("energy", nn.EnergyLoss(), "GeomLoss", dense("energy")),
            ("Gaussian", nn.MMDLoss(sw.Gaussian(scale)), "GeomLoss", dense("gaussian", blur=scale)),
            ("sliced W₂", nn.SlicedWassersteinLoss(slices=SLICES), "POT", pot),
        ]:
            rounds = [
                [timed(partial(step, loss, x, y), seconds=0.2)[0] for loss in (ours, theirs)]
                for _ in range(ROUNDS)
            ]
            own, other = torch.tensor(rounds).median(dim=0).values.tolist()
            table.row(
                f"{count:,}", name, duration(own), peer, duration(other), f"{other / own:.1f}×"
            )


def large() -> None:
    columns = ["data", "loss", "slicewise", "error", "blocked torch", "ratio"]
    table = Table("Forward and backward, 50,000 points a sample, d = 16, float32", columns)
    images = torch.from_numpy(datasets.fashion(16))
    for data, (x, y) in [
        ("normal", samples(50_000, 16)),
        ("Fashion-MNIST", (images[:50_000].requires_grad_(), 1.1 * images[-50_000:] + 0.1)),
    ]:
        scale = float(torch.pdist(y[:500]).median())
        for name, kernel in [("energy", sw.Energy()), ("Gaussian", sw.Gaussian(scale))]:
            own, found = timed(partial(step, nn.MMDLoss(kernel), x, y), seconds=0.6)
            other, truth = timed(partial(blocked_gradient, kernel, x, y), seconds=1e-9, warm=False)
            error = (found - truth).norm() / truth.norm()
            table.row(
                data, name, duration(own), f"{error:.1%}", duration(other), f"{other / own:.0f}×"
            )


MEMORY = """
import resource, time, torch, slicewise as sw
x = torch.randn(1_000_000, 16).requires_grad_()
y = torch.randn(1_000_000, 16).mul_(1.1).add_(0.1).requires_grad_()
before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.perf_counter()
{loss}.backward()
print(time.perf_counter() - start, before, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


def memory() -> None:
    columns = ["loss", "time", "torch and the data", "peak of the process"]
    table = Table("Forward and backward, 1,000,000 points a sample, d = 16, float32", columns)
    for loss in [
        "sw.energy_distance(x, y)",
        "sw.squared_mmd(x, y)",
        "sw.sliced_wasserstein(x, y)",
        "sw.kernel_sum(x, y).sum()",
    ]:
        command = [sys.executable, "-c", MEMORY.format(loss=loss)]
        seconds, *sizes = map(float, subprocess.check_output(command).split())
        megabytes = (f"{size * 1024 / 1e6:.0f} MB" for size in sizes)
        table.row(f"`{loss}`", duration(seconds), *megabytes)


# A child process starts with its parent's peak, so memory comes first.
PARTS = [memory, small, large]

if __name__ == "__main__":
    run_parts(PARTS)
