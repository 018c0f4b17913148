"""The classes of the benchmarks' data, in the order of `datasets`."""

import gzip
import os
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.datasets import DEBIAN_FASHION, ROOT


@cache
def letters() -> np.ndarray:
    """20,000 capital letters."""
    return np.loadtxt(ROOT / "data/letters.csv.gz", str, delimiter=",", skiprows=1, usecols=0)


def fashion() -> np.ndarray:
    """60,000 numbers from 0 to 9, from train-labels-idx1-ubyte.gz beside the images."""
    images = Path(os.environ.get("FASHION_MNIST", DEBIAN_FASHION))
    if images.exists():
        packed = images.with_name("train-labels-idx1-ubyte.gz").read_bytes()
        return np.frombuffer(gzip.decompress(packed), np.uint8, offset=8)
    from sklearn.datasets import fetch_openml

    return fetch_openml("Fashion-MNIST", as_frame=False).target[:60_000].astype(np.uint8)
