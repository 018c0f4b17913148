"""The data of the benchmarks.

Fashion-MNIST is read from the file that FASHION_MNIST names (train-images-idx3-ubyte.gz), else
from where Debian's dataset-fashion-mnist puts it, else from OpenML.
"""

import gzip
import os
from functools import cache
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parent.parent
DEBIAN_FASHION = "/usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz"


@cache
def letters() -> np.ndarray:
    """20,000 × 16, float64."""
    return np.loadtxt(ROOT / "data/letters.csv.gz", delimiter=",", skiprows=1, usecols=range(1, 17))


@cache
def fashion(dim: int = 784) -> np.ndarray:
    """The 60,000 training images in float32, whole or on their first principal axes."""
    if dim < 784:
        centred = fashion() - fashion().mean(axis=0)
        axes = np.linalg.eigh((centred.T @ centred).astype(float))[1][:, ::-1][:, :dim]
        return centred @ axes.astype(np.float32)
    path = Path(os.environ.get("FASHION_MNIST", DEBIAN_FASHION))
    if path.exists():
        pixels = np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=16)
    else:
        from sklearn.datasets import fetch_openml

        pixels = fetch_openml("Fashion-MNIST", as_frame=False).data[:60_000]
    return pixels.reshape(-1, 784).astype(np.float32) / 255


def normal(count: int, dim: int, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).standard_normal((count, dim), np.float32)


def heavy_tailed(count: int, dim: int, seed: int = 0) -> np.ndarray:
    """Student's t with two degrees of freedom, which has no variance."""
    return np.random.default_rng(seed).standard_t(2, (count, dim)).astype(np.float32)
