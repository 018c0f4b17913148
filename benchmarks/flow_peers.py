"""The loops that flows are raced against. A `Loop` takes (x, target, step size, steps)."""

import warnings
from collections.abc import Callable

import numpy as np
import ot
import torch
from geomloss import SamplesLoss

import slicewise as sw

Loop = Callable[[np.ndarray, np.ndarray, float, int], np.ndarray]


def euler(divergence: sw.Divergence) -> Loop:
    def loop(x, target, step, steps):
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            scheme = sw.Euler(step)
            return sw.flow(
                x, target, divergence=divergence, scheme=scheme, steps=steps, rng=0
            ).particles

    return loop


def descent(loss: Callable[[torch.Tensor, torch.Tensor], torch.Tensor]) -> Loop:
    """The loop of both libraries' tutorials, in float32."""

    def loop(x, target, step, steps):
        torch.manual_seed(0)
        x, target = (torch.tensor(points, dtype=torch.float32) for points in (x, target))
        x.requires_grad_()
        for _ in range(steps):
            (gradient,) = torch.autograd.grad(loss(x, target), x)
            x.data -= step * len(x) * gradient
        return x.detach().numpy()

    return loop


def pot_sliced(slices: int) -> Loop:
    return descent(lambda x, y: ot.sliced_wasserstein_distance(x, y, n_projections=slices) ** 2)


def geomloss(loss: str, **options: float) -> Loop:
    return descent(SamplesLoss(loss, backend="tensorized", **options))


def transfer(x: np.ndarray, target: np.ndarray, steps: int) -> np.ndarray:
    """Match the samples by rank on one random frame after another, as users write it in NumPy."""
    x, rng, dim = x.copy(), np.random.default_rng(0), x.shape[1]
    for _ in range(steps):
        lines = np.linalg.qr(rng.standard_normal((dim, min(dim, 32)), x.dtype)).Q.T
        values = lines @ x.T
        goals = np.empty_like(values)
        np.put_along_axis(goals, values.argsort(), np.sort(lines @ target.T), 1)
        x += (goals - values).T @ lines
    return x


def small_stein_step(x: np.ndarray, scores: np.ndarray, scale: float) -> np.ndarray:
    """The textbook's field, with its whole matrix."""
    norms = np.vecdot(x, x)
    matrix = np.exp((2 * x @ x.T - norms - norms[:, None]) / (2 * scale**2))
    return (matrix @ (scores - x / scale**2) + x * matrix.sum(1)[:, None] / scale**2) / len(x)


def dense_stein_step(x: np.ndarray, scores: np.ndarray, scale: float) -> np.ndarray:
    """The Gaussian SVGD field from all pairs, in float32 blocks that stay in cache."""
    x, scores = (torch.tensor(rows, dtype=torch.float32) for rows in (x, scores))
    norms, ones = x.square().sum(1, keepdim=True), torch.ones(len(x), 1)
    left = torch.cat([x, norms, ones], 1)
    right = torch.cat([x, -ones / 2, -norms / 2], 1).T / scale**2
    columns = torch.cat([scores - x / scale**2, ones], 1)
    buffer = torch.empty(max(100, x.shape[1]), len(x))
    blocks = (torch.mm(rows, right, out=buffer[: len(rows)]) for rows in left.split(len(buffer)))
    sums = torch.cat([block.exp_() @ columns for block in blocks])
    return ((sums[:, :-1] + x * sums[:, -1:] / scale**2) / len(x)).numpy()
