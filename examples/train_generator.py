"""A small network learns to draw a ring of eight clusters, once with each of four losses.

Run it as `python -m examples.train_generator`. It needs PyTorch.
"""

import math
import time
from collections.abc import Sequence

import torch
from matplotlib.figure import Figure

import slicewise as sw
from examples.common import parse_options
from slicewise import nn

CLUSTERS, RADIUS, DEVIATION = 8, 2.0, 0.12
NOISE_SIZE, WIDTH, BATCH = 8, 96, 256
TEST_POINTS = 4000


def losses() -> dict[str, torch.nn.Module]:
    return {
        "energy distance": nn.EnergyLoss(),
        "Laplace MMD": nn.MMDLoss(sw.Laplace(1.0)),
        "sliced W₂": nn.SlicedWassersteinLoss(slices=64),
        "sliced Cramér, circles": nn.DivergenceLoss(
            sw.Sliced(sw.Cramer(2), sw.Circular(64, radius=2 * RADIUS))
        ),
    }


def ring(count: int) -> torch.Tensor:
    angles = torch.randint(CLUSTERS, (count,)) * (2 * math.pi / CLUSTERS)
    centres = RADIUS * torch.stack([angles.cos(), angles.sin()], dim=1)
    return centres + DEVIATION * torch.randn(count, 2)


def new_generator() -> torch.nn.Module:
    return torch.nn.Sequential(
        torch.nn.Linear(NOISE_SIZE, WIDTH),
        torch.nn.LeakyReLU(),
        torch.nn.Linear(WIDTH, WIDTH),
        torch.nn.LeakyReLU(),
        torch.nn.Linear(WIDTH, 2),
    )


def train(generator: torch.nn.Module, loss: torch.nn.Module, steps: int) -> None:
    optimiser = torch.optim.Adam(generator.parameters(), lr=5e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    for _ in range(steps):
        optimiser.zero_grad()
        loss(generator(torch.randn(BATCH, NOISE_SIZE)), ring(BATCH)).backward()
        optimiser.step()
        schedule.step()


@torch.no_grad()
def sample(generator: torch.nn.Module) -> torch.Tensor:
    points: torch.Tensor = generator(torch.randn(TEST_POINTS, NOISE_SIZE))
    return points


def draw(target: torch.Tensor, samples: dict[str, torch.Tensor]) -> Figure:
    figure = Figure(figsize=(2.4 * (1 + len(samples)), 2.7), layout="constrained")
    panels = {"target": target, **samples}
    for axes, (name, points) in zip(figure.subplots(1, len(panels)), panels.items(), strict=True):
        axes.scatter(*points.numpy().T, s=2, alpha=0.4, linewidths=0)
        limits = -1.4 * RADIUS, 1.4 * RADIUS
        axes.set(title=name, xlim=limits, ylim=limits, aspect="equal", xticks=[], yticks=[])
    return figure


def main(arguments: Sequence[str] | None = None) -> dict[str, tuple[float, float]]:
    """Return each generator's energy distance from the target, before and after training."""
    options = parse_options(__doc__, arguments)
    torch.manual_seed(0)
    target, samples, distances = ring(TEST_POINTS), {}, {}
    floor = sw.energy_distance(ring(TEST_POINTS), target)
    print(f"Energy distance between two samples of the target: {floor:.4f}\n")
    print("| loss | energy distance before | after | seconds |\n|---|---|---|---|")
    for name, loss in losses().items():
        torch.manual_seed(1)
        generator, start = new_generator(), time.perf_counter()
        before = float(sw.energy_distance(sample(generator), target))
        train(generator, loss, 80 if options.quick else 2000)
        samples[name] = sample(generator)
        distances[name] = before, after = before, float(sw.energy_distance(samples[name], target))
        print(f"| {name} | {before:.4f} | {after:.4f} | {time.perf_counter() - start:.1f} |")
    options.save(draw(target, samples), "train_generator")
    return distances


if __name__ == "__main__":
    main()
