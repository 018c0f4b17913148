"""A million rows for each dimension of the table. They are made once, and kept in output/."""

import re
import sysconfig
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial.distance import pdist

from benchmarks.datasets import ROOT

ROWS = 1_000_000
MODEL = "sentence-transformers/all-mpnet-base-v2"
# The second sample is moved by this share of each column's median absolute deviation.
DRIFT = 0.05


def heavy_tailed_table(rng: np.random.Generator) -> np.ndarray:
    """Log-normal amounts in whole cents, and Pareto durations that grow with them."""
    amounts = rng.lognormal(0, 1.5, ROWS)
    return np.stack([amounts.round(2), amounts**0.3 * rng.pareto(1.5, ROWS)], axis=1)


def image_patches(rng: np.random.Generator) -> np.ndarray:
    """Patches of 4 × 8 pixels in one colour channel of scikit-learn's two photographs."""
    from sklearn.datasets import load_sample_images

    images = np.array(load_sample_images().images)
    patches = np.lib.stride_tricks.sliding_window_view(images, (4, 8), axis=(1, 2)).reshape(-1, 32)
    return patches[rng.choice(len(patches), ROWS, replace=False)] / 255


def text_embeddings(rng: np.random.Generator) -> np.ndarray:
    """Passages of Python's standard library, as the normalised mean of their words' embeddings.

    The model's other layers would take hours on a million passages.
    """
    from huggingface_hub import hf_hub_download
    from safetensors import safe_open

    with safe_open(hf_hub_download(MODEL, "model.safetensors"), "numpy") as weights:
        vectors = weights.get_tensor("embeddings.word_embeddings.weight")
    vocabulary = Path(hf_hub_download(MODEL, "vocab.txt")).read_text("utf-8").split("\n")
    numbers = {word: number for number, word in enumerate(vocabulary)}
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    words = re.findall("[a-z]+", " ".join(path.read_text("utf-8") for path in files).lower())
    tokens = np.array([numbers[word] for word in words if word in numbers])
    lengths = rng.integers(8, 40, ROWS)
    bounds = np.concatenate([[0], np.cumsum(lengths)])
    starts = rng.integers(0, len(tokens) - 40, ROWS)
    places = np.arange(bounds[-1]) + np.repeat(starts - bounds[:-1], lengths)
    ones = np.ones(len(places), np.float32)
    sums = csr_array((ones, tokens[places], bounds), (ROWS, len(vectors))) @ vectors
    sums /= np.sqrt(np.einsum("nd,nd->n", sums, sums))[:, None]
    return sums


SOURCES = {2: heavy_tailed_table, 32: image_patches, 768: text_embeddings}


def _stored(dim: int) -> np.ndarray:
    path = ROOT / "output" / f"{SOURCES[dim].__name__}.npy"
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        np.save(path, SOURCES[dim](np.random.default_rng(0)).astype(np.float32, copy=False))
    return np.load(path, mmap_mode="r")


@dataclass(frozen=True)
class Case:
    """`count` points in all. Features of two samples take their halves, `x` and `y`."""

    count: int
    dim: int
    dtype: str

    @property
    def points(self) -> np.ndarray:
        return _points(self)

    @property
    def x(self) -> np.ndarray:
        return self.points[: self.count // 2]

    @property
    def y(self) -> np.ndarray:
        return self.points[self.count // 2 :]

    @property
    def scale(self) -> float:
        """The median distance, which both sides are given, since peers have no default."""
        return _median_distance(self.dim)


@cache
def _points(case: Case) -> np.ndarray:
    stored = _stored(case.dim)
    points, first = np.array(stored[: case.count], case.dtype), stored[:1000]
    points[case.count // 2 :] += DRIFT * np.median(np.abs(first - np.median(first, 0)), 0)
    return points


@cache
def _median_distance(dim: int) -> float:
    return float(np.median(pdist(_stored(dim)[:300])))
