"""The peers of the kernel sum, each at its fastest settings."""

import importlib.util
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from sklearn.kernel_approximation import Nystroem

import slicewise as sw
from benchmarks.timing import timed

HAS_NFFT = importlib.util.find_spec("simple_torch_NFFT") is not None
TORCH_BLOCKS = [(512, 512), (1024, 1024), (2048, 2048), (256, 8192)]
NFFT_BATCHES = (8, 32)


def _in_place(kernel: sw.Kernel) -> Callable[[torch.Tensor], torch.Tensor]:
    match kernel:
        case sw.Gaussian(scale):
            return lambda r: r.square_().mul_(-0.5 / scale**2).exp_()
        case sw.Laplace(scale):
            return lambda r: r.mul_(-1 / scale).exp_()
        case sw.Matern(1.5, scale):
            return lambda r: r.mul_(-(3**0.5) / scale).exp().mul_(r.neg_().add_(1))
        case sw.Energy():
            return lambda r: r  # Its sign goes on the sums.
    raise NotImplementedError(kernel)


def torch_sum(
    x: np.ndarray, y: np.ndarray, kernel: sw.Kernel, blocks: tuple[int, int]
) -> np.ndarray:
    apply = _in_place(kernel)
    parts = [(p, torch.ones(len(p), dtype=p.dtype)) for p in torch.from_numpy(x).split(blocks[1])]
    rows = torch.from_numpy(y).split(blocks[0])
    sums = torch.cat([sum(apply(torch.cdist(row, p)) @ w for p, w in parts) for row in rows])
    return sums.numpy() * (-1 if kernel == sw.Energy() else 1)


def blocked_torch(x: np.ndarray, y: np.ndarray, kernel: sw.Kernel) -> Callable[[], np.ndarray]:
    """Return the exact torch sum with the blocks that are fastest on a part of the problem."""

    def trial(blocks: tuple[int, int]) -> float:
        return timed(partial(torch_sum, x[:8192], y[:2048], kernel, blocks), seconds=0.05)[0]

    return partial(torch_sum, x, y, kernel, min(TORCH_BLOCKS, key=trial))


def nystroem_features(x: np.ndarray, kernel: sw.Gaussian, count: int, seed: int) -> np.ndarray:
    model = Nystroem(gamma=0.5 / kernel.scale**2, n_components=count, random_state=seed)
    return model.fit_transform(x)


def nystroem(x: np.ndarray, kernel: sw.Gaussian, count: int, seed: int) -> np.ndarray:
    features = nystroem_features(x, kernel, count, seed)
    # Summing rows in float32 one by one would be the larger part of its error.
    return features @ features.sum(axis=0, dtype=np.float64).astype(x.dtype)


def nfft_slicing(x: np.ndarray, kernel: sw.Kernel) -> Callable[[int], np.ndarray]:
    """Return simple_torch_NFFT's sum as a function of the count, with the poster's grid sizes."""
    from simple_torch_NFFT import Fastsum

    options = {
        sw.Gaussian: {"kernel": "Gauss", "n_ft": 128, "x_range": 0.3},
        sw.Laplace: {"kernel": "Laplace", "n_ft": 1024, "x_range": 0.1},
        sw.Matern: {"kernel": "Matern", "kernel_params": {"nu": 1.5}, "n_ft": 512, "x_range": 0.2},
        sw.Energy: {"kernel": "energy"},
    }[type(kernel)]
    points = torch.from_numpy(x - x.mean(axis=0))
    weights, scale = torch.ones(len(x), dtype=points.dtype), getattr(kernel, "scale", 1.0)

    def variant(batch: int, compiled: bool) -> Callable[[int], np.ndarray]:
        summation = Fastsum(
            x.shape[1],
            slicing_mode="orthogonal",
            device="cpu",
            batch_size_P=batch,
            batch_size_nfft=batch,
            no_compile=not compiled,
            **options,
        )
        return lambda count: summation(points, points, weights, scale, count).numpy()

    # Its default is to compile, which the sorting for the energy kernel does not use.
    choices = (False,) if kernel == sw.Energy() else (False, True)
    variants = [variant(batch, compiled) for batch in NFFT_BATCHES for compiled in choices]
    return min(variants, key=lambda run: timed(partial(run, 64), seconds=0.2)[0])
